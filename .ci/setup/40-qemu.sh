# shellcheck shell=bash
# qemu runs the NEON target's tests on an x86-64 machine.
command -v qemu-aarch64 >/dev/null || { apt-get -qq update && apt-get -qq install -y --no-install-recommends qemu-user; }
