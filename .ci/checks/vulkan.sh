# shellcheck shell=bash
# The tests ran on the system's lavapipe with subgroups of 8. These are the other ways to run, under validation.
go build -o "$WEFT_CI_TOOLS/weft" ./cmd/weft
go test -c -o "$WEFT_CI_TOOLS/vulkan.test" ./internal/backend/vulkan
go test -c -o "$WEFT_CI_TOOLS/gpu.test" ./internal/compiler/schedule/gpu
export WEFT="$WEFT_CI_TOOLS/weft"

WAYS="4 bare" scripts/verify-vulkan.sh &
old=$!
export VK_DRIVER_FILES="$WEFT_NEW_LAVAPIPE/share/vulkan/icd.d/lvp_icd.$(uname -m).json"
export VK_LAYER_PATH="$WEFT_NEW_LAVAPIPE/share/vulkan/explicit_layer.d" LD_LIBRARY_PATH="$WEFT_NEW_LAVAPIPE/lib"
LP_NATIVE_VECTOR_WIDTH=512 "$WEFT_CI_TOOLS/vulkan.test"
"$WEFT_CI_TOOLS/gpu.test" -test.run 'Cooperative/vulkan'
WAYS=8 scripts/verify-vulkan.sh
wait "$old"
