# shellcheck shell=bash
# The compilers that package shader drives. Slang's makers ship slangc in their slangtorch wheel.
if ! command -v slangc >/dev/null; then
  if [ ! -e "$WEFT_CI_TOOLS/slang/slangtorch/bin/slangc" ]; then
    python -m pip install -q --no-deps --target "$WEFT_CI_TOOLS/slang" slangtorch==1.3.22
  fi
  chmod +x "$WEFT_CI_TOOLS/slang/slangtorch/bin/slangc"
  export PATH="$PATH:$WEFT_CI_TOOLS/slang/slangtorch/bin"
fi
if ! command -v glslangValidator >/dev/null; then
  if [ ! -x "$WEFT_CI_TOOLS/glslang/bin/glslangValidator" ]; then
    micromamba create -q -y -p "$WEFT_CI_TOOLS/glslang" -c conda-forge glslang
  fi
  export PATH="$PATH:$WEFT_CI_TOOLS/glslang/bin"
fi
