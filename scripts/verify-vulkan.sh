#!/usr/bin/env bash
# Runs `weft verify --device vulkan` on the given paths, or on the operator suite, and fails if the
# validation layers say anything. VK_DRIVER_FILES picks the driver and WEFT a binary that is already built.
# WAYS lists the runs: lavapipe's subgroup sizes, and "bare" for none of the optional features.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT
[ $# -gt 0 ] || set -- "$root/internal/verify/operatorcase/testdata/cases.json"
if [ -z "${WEFT:-}" ]; then
  WEFT="$scratch/weft"
  CGO_ENABLED=0 go build -C "$root" -o "$WEFT" ./cmd/weft
fi

# Old layers know only this spelling of the setting. New ones obey it too, with a warning that is let pass.
export VK_INSTANCE_LAYERS=VK_LAYER_KHRONOS_validation
export VK_LAYER_ENABLES=VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT
VK_LOADER_DEBUG=layer "$WEFT" devices >"$scratch/log" 2>&1
grep -q "Insert instance layer.*$VK_INSTANCE_LAYERS" "$scratch/log" || { echo "$VK_INSTANCE_LAYERS is not installed" >&2; exit 1; }
for way in ${WAYS:-4 8 16 bare}; do
  if [ "$way" = bare ]; then
    setting=WEFT_VULKAN_DISABLE=addresses,int64,float16,narrow,shared-views,matrices,mapping
  else
    setting=LP_NATIVE_VECTOR_WIDTH=$((32 * way))
  fi
  if ! env "$setting" "$WEFT" verify --device vulkan "$@" >"$scratch/log" 2>&1 || grep -v VALIDATION-SETTINGS "$scratch/log" | grep 'Validation \(Error\|Warning\)' >/dev/null; then
    cat "$scratch/log"
    echo "failed with $setting" >&2
    exit 1
  fi
  echo "$setting: $(tail -n 1 "$scratch/log")"
done
