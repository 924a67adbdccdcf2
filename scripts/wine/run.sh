#!/usr/bin/env bash
# Runs a Windows program under Wine, with Vulkan passed through to this machine's driver:
#   GOOS=windows go test -exec "$PWD/scripts/wine/run.sh" ./internal/runtime/backend/vulkan
# Needs Debian's wine, wine64, xvfb, xauth and gcc-mingw-w64-x86-64-win32.
set -euo pipefail

if [ -z "${DISPLAY:-}" ]; then # Wine's Vulkan needs a display even to compute.
  exec xvfb-run -a "$0" "$@"
fi
export WINEPREFIX="${WINEPREFIX:-${XDG_CACHE_HOME:-$HOME/.cache}/weft-wine}"
export WINEDEBUG="${WINEDEBUG:--all}" WINEDLLOVERRIDES="mscoree,mshtml="
library="$WINEPREFIX/drive_c/windows/system32/bcryptprimitives.dll"
if [ ! -e "$library" ]; then
  mkdir -p "$WINEPREFIX"
  wineboot --init >&2
  [ -e "$library" ] || x86_64-w64-mingw32-gcc -shared -o "$library" "$(dirname "$0")/bcryptprimitives.c" -ladvapi32
fi
trap 'wineserver --wait' EXIT # or the next run would meet a server whose display is gone
wine "$@"
