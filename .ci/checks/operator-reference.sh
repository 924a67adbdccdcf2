# shellcheck shell=bash
# docs/operators.md is what `go generate ./internal/catalogue` writes.
fresh=$(mktemp)
trap 'rm -f "$fresh"' EXIT
go run ./internal/catalogue/generate op "$fresh"
diff docs/operators.md "$fresh"
