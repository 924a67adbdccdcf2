# shellcheck shell=bash
# Python gives the outside right values (ONNX's node tests) and its own linters.
[ -x "$WEFT_CI_TOOLS/python/bin/python" ] || python3 -m venv "$WEFT_CI_TOOLS/python"
export PATH="$WEFT_CI_TOOLS/python/bin:$PATH"
python -m pip install --quiet --disable-pip-version-check numpy 'onnx==1.21.*' 'onnxruntime==1.24.*' ruff mypy
