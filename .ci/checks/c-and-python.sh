# shellcheck shell=bash
# Checks the C header and example, then tests the wheel in a new virtual environment.
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export CGO_ENABLED=1
go vet ./capi
cc -std=c99 -Wall -Wextra -Werror -pedantic -fsyntax-only -Icapi capi/example/main.c

python -m pip wheel --quiet --disable-pip-version-check --no-deps --wheel-dir "$scratch" ./python
python -m venv "$scratch/venv"
"$scratch/venv/bin/pip" install --quiet --disable-pip-version-check "$scratch"/weft-*.whl 'onnx==1.21.*' 'onnxruntime==1.24.*' huggingface_hub
"$scratch/venv/bin/python" python/tests/test_weft.py
"$scratch/venv/bin/python" python/tests/onnx_runner.py
"$scratch/venv/bin/python" python/tests/test_hub.py
"$scratch/venv/bin/python" python/tests/test_record.py
