# shellcheck shell=bash
# NVIDIA's assembler checks generated PTX without a GPU.
if ! command -v ptxas >/dev/null; then
  if [ ! -x "$WEFT_CI_TOOLS/ptxas/bin/ptxas" ]; then
    micromamba create -q -y -p "$WEFT_CI_TOOLS/ptxas" -c conda-forge 'cuda-nvcc-tools=12' # Later ones drop the oldest cards.
  fi
  export PATH="$PATH:$WEFT_CI_TOOLS/ptxas/bin"
fi
