# shellcheck shell=bash
# docs/operators.md is what `go generate ./internal/directml` writes.
fresh=$(mktemp)
trap 'rm -f "$fresh"' EXIT
go run ./internal/directml/generate op "$fresh"
diff docs/operators.md "$fresh"
