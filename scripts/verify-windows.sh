#!/usr/bin/env bash
# Builds weft for Windows and runs `weft verify` under Wine, on cpu and on vulkan, on the given paths
# or on the operator suite. wine/run.sh lists what must be installed.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT
[ $# -gt 0 ] || set -- "$root/internal/verify/operatorcase/testdata/cases.json"
CGO_ENABLED=0 GOOS=windows GOARCH=amd64 go build -C "$root" -o "$scratch/weft.exe" ./cmd/weft

"$root/scripts/wine/run.sh" "$scratch/weft.exe" devices
for device in cpu vulkan; do
  echo "== $device"
  "$root/scripts/wine/run.sh" "$scratch/weft.exe" verify --device "$device" "$@"
done
