# shellcheck shell=bash
# Lays the Go files of docs/contributing.md over the tree, and runs their tests.
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
awk -v scratch="$scratch" '
  BEGIN { printf "{\"Replace\": {" }
  /^```$/ { file = "" }
  file { print > file }
  /^```go$/ { getline; file = scratch "/" NR ".go"; printf "%s\"%s\": \"%s\"", comma, $2, file; comma = ", " }
  END { print "}}" }
' docs/contributing.md >"$scratch/overlay.json"
go build -overlay "$scratch/overlay.json" ./graph ./onnx
WEFT_TEST_DEVICES=cpu,reference go test -overlay "$scratch/overlay.json" -vet=off -v -run TestManual ./internal/compiler/lower ./internal/verify/operatorcase | tee "$scratch/log"
[ "$(grep -c '^--- PASS: TestManual' "$scratch/log")" = 2 ]
