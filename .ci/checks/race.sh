# shellcheck shell=bash
# The race detector needs cgo, so it has a run of its own.
CGO_ENABLED=1 WEFT_TEST_DEVICES=cpu,vulkan go test -race -run 'Concurrent|Misuse|Cancel|Foreseen' ./internal/reliability ./internal/exec
