# shellcheck shell=bash
[ -x "$WEFT_CI_TOOLS/lint/bin/golangci-lint" ] || micromamba create -q -y -p "$WEFT_CI_TOOLS/lint" -c conda-forge 'golangci-lint=2'
[ -x "$WEFT_CI_TOOLS/actionlint/bin/actionlint" ] || micromamba create -q -y -p "$WEFT_CI_TOOLS/actionlint" -c conda-forge actionlint
export PATH="$PATH:$WEFT_CI_TOOLS/lint/bin:$WEFT_CI_TOOLS/actionlint/bin"
