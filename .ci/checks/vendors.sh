# shellcheck shell=bash
# Mesa's driver for AMD compiles well-known models for pretended cards, and SPIRV-Cross writes Apple's Metal.
[ "$(uname -m)" = x86_64 ] || exit 0
if ! dpkg -s debian-archive-keyring >/dev/null 2>&1; then # Ubuntu lacks it.
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends debian-archive-keyring >/dev/null
fi
scripts/vendors/fetch.sh "$WEFT_CI_TOOLS/mesa"
go build -o "$WEFT_CI_TOOLS/weft" ./cmd/weft
python -B scripts/vendors/compile.py --weft "$WEFT_CI_TOOLS/weft" --mesa "$WEFT_CI_TOOLS/mesa" --cards renoir navi31 apple
