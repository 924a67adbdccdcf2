# shellcheck shell=bash
# The tests ran on the system's lavapipe. The newer one has cooperative matrices, and runs under validation.
go test -c -o "$WEFT_CI_TOOLS/vulkan.test" ./internal/runtime/backend/vulkan
go test -c -o "$WEFT_CI_TOOLS/gpu.test" ./internal/compiler/schedule/gpu
VK_DRIVER_FILES="$WEFT_NEW_LAVAPIPE/share/vulkan/icd.d/lvp_icd.$(uname -m).json"
export VK_DRIVER_FILES VK_LAYER_PATH="$WEFT_NEW_LAVAPIPE/share/vulkan/explicit_layer.d" LD_LIBRARY_PATH="$WEFT_NEW_LAVAPIPE/lib"

WAYS=8 scripts/verify-vulkan.sh &
operators=$!
for subgroup in 4 16; do
  LP_NATIVE_VECTOR_WIDTH=$((32 * subgroup)) "$WEFT_CI_TOOLS/vulkan.test" -test.run Conformance
done
"$WEFT_CI_TOOLS/vulkan.test" -test.run EveryFmaIsSplit # This driver flushes subnormal numbers, as GPUs do.
"$WEFT_CI_TOOLS/gpu.test" -test.run 'Cooperative/vulkan'
wait "$operators"
WAYS=4 scripts/verify-vulkan.sh shader/testdata/cases # Their groups hold more subgroups than a driver can fix the size of.
