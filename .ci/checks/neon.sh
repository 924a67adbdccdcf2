# shellcheck shell=bash
# The NEON target, under emulation: the IR's conformance suite and then the operators.
GOARCH=arm64 WEFT_TEST_DEVICES=cpu go test -exec qemu-aarch64 ./internal/backend/cpu ./internal/casefile
