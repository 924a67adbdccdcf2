# shellcheck shell=bash
# The Windows build on Direct3D 12, under Wine. These are cross-build.sh's flags, so its packages need no compiling again.
GOFLAGS="${GOFLAGS:-} '-gcflags=all=-N -l -dwarf=false'" scripts/verify-d3d12.sh
