# shellcheck shell=bash
# Runs the C commands of docs/c-and-python.md, then tests the wheel in a new virtual environment.
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export CGO_ENABLED=1
go vet ./capi
cc -std=c99 -Wall -Wextra -Werror -pedantic -fsyntax-only -Icapi capi/example/main.c
sed -n '/^go build -buildmode=c-shared/,/^dist\/example/p' docs/c-and-python.md | bash -e |
  diff - <(printf '%s\n' 'the digit is 7' 'the squares are 1 4 9 16')

python -m pip wheel --quiet --disable-pip-version-check --no-deps --wheel-dir "$scratch" ./python
python -m venv "$scratch/venv"
"$scratch/venv/bin/pip" install --quiet --disable-pip-version-check "$scratch"/weft-*.whl 'onnx==1.21.*' 'onnxruntime==1.24.*'
"$scratch/venv/bin/python" python/tests/test_weft.py
"$scratch/venv/bin/python" python/tests/onnx_runner.py
