# shellcheck shell=bash
# Two ages of lavapipe, Mesa's Vulkan driver for the processor. The tests use the system's.
WEFT_OLD_LAVAPIPE=/usr/share/vulkan/icd.d/lvp_icd.$(uname -m).json
if ! dpkg -s libvulkan1 mesa-vulkan-drivers vulkan-validationlayers spirv-tools >/dev/null 2>&1; then
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
    libvulkan1 mesa-vulkan-drivers vulkan-validationlayers spirv-tools >/dev/null
fi
export WEFT_NEW_LAVAPIPE="$WEFT_CI_TOOLS/lavapipe"
[ -d "$WEFT_NEW_LAVAPIPE/share/vulkan/explicit_layer.d" ] ||
  micromamba create -q -y -p "$WEFT_NEW_LAVAPIPE" -c conda-forge 'mesa-lavapipe=26' vulkan-validation-layers
export VK_DRIVER_FILES="$WEFT_OLD_LAVAPIPE"
export GALLIVM_PERF=nopt # The tests' time goes into compiling kernels, not into running them.
