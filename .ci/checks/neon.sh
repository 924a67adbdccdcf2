# shellcheck shell=bash
# The NEON target, under emulation: the IR's conformance suite, the operator suite, and the integer products.
export GOARCH=arm64 WEFT_TEST_DEVICES=cpu
emulate() { go test -tags nogpu -exec qemu-aarch64 "$@"; }
emulate -skip 'TestConformance/interpreted|Test(Conformance|Chains|RandomKernels)/^neon$' ./internal/runtime/backend/cpu
emulate -run 'TestConformance/^neon$/Dots' ./internal/runtime/backend/cpu # all else is the same as with neondot
emulate -run 'TestOperators|TestLayersAgreeWithPyTorch|TestInteger|TestExtremeBytes|TestInt8Activations' ./internal/verify/operatorcase ./internal/compiler/lower ./internal/compiler/schedule/cpu
WEFT_CPU_ISA=neon emulate -run 'TestIntegerProducts|TestExtremeBytes' ./internal/compiler/schedule/cpu # without dot products
