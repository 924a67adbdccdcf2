#!/usr/bin/env bash
# Builds for Windows and tests the d3d12 device under Wine: the conformance suite, the operator and shader cases,
# MiniLM against ONNX Runtime, and last the disassembly of every kernel that those compiled.
# It needs what wine/run.sh lists, and a Python with onnx and onnxruntime.
set -euo pipefail
if [ -z "${DISPLAY:-}" ]; then # All of its programs share one display, and so one Wine server.
  exec xvfb-run -a "$0" "$@"
fi
cd "$(dirname "$0")/.."
wine=$PWD/scripts/wine/run.sh
scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT
export CGO_ENABLED=0 GOOS=windows GOARCH=amd64 WEFT_TEST_DEVICES=d3d12 WEFT_D3D12_DUMP=$scratch/kernels

go build -o "$scratch/weft.exe" ./cmd/weft
go test -vet=off -c -o "$scratch/" . ./shader ./internal/runtime/backend/d3d12
python scripts/wine/minilm_case.py "$scratch/minilm"
"$wine" "$scratch/weft.exe" devices

"$wine" "$scratch/weft.exe" verify --device d3d12 internal/verify/operatorcase/testdata/cases.json shader/testdata/cases &
cases=$!
"$wine" "$scratch/d3d12.test.exe" &
backend=$!
"$wine" "$scratch/weft.exe" verify --device d3d12 "$scratch/minilm" &
model=$!
"$wine" "$scratch/weft.test.exe" -test.run 'Direct3D|Paging' &
api=$!
(
  # Native shaders use tables of descriptors, for which Wine 8 needs a newer lavapipe than Debian 12's.
  if [ -n "${WEFT_NEW_LAVAPIPE:-}" ]; then
    export VK_DRIVER_FILES=$WEFT_NEW_LAVAPIPE/share/vulkan/icd.d/lvp_icd.x86_64.json LD_LIBRARY_PATH=$WEFT_NEW_LAVAPIPE/lib
  fi
  cd shader
  "$wine" "$scratch/shader.test.exe" -test.run 'DXBC|DXIL|Direct3DTakes|Texture|MipLevels|ArraysOfResources'
) &
shaders=$!
status=0
for job in "$cases" "$backend" "$model" "$api" "$shaders"; do
  wait "$job" || status=1
done
"$wine" "$scratch/d3d12.test.exe" -test.v -test.run Disassembler -kernels "$WEFT_D3D12_DUMP"
exit "$status"
