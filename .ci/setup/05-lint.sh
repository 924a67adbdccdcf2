# shellcheck shell=bash
[ -x "$WEFT_CI_TOOLS/lint/bin/golangci-lint" ] || micromamba create -q -y -p "$WEFT_CI_TOOLS/lint" -c conda-forge 'golangci-lint=2'
export PATH="$PATH:$WEFT_CI_TOOLS/lint/bin"
