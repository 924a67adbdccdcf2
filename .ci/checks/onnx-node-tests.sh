# shellcheck shell=bash
# ONNX's own node tests pass, but for those that the script lists with reasons.
go build -o "$WEFT_CI_TOOLS/weft" ./cmd/weft
python onnx/testdata/node_tests.py "$WEFT_CI_TOOLS/weft" cpu
python onnx/testdata/missing_operators.py "$WEFT_CI_TOOLS/weft"
