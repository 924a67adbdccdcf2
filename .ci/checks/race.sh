# shellcheck shell=bash
# The race detector needs cgo, so it has a run of its own.
CGO_ENABLED=1 go test -race . ./internal/test/reliability ./internal/runtime/exec
WEFT_TEST_DEVICES=cpu CGO_ENABLED=1 go test -race ./text ./internal/language/engine ./internal/server/...
