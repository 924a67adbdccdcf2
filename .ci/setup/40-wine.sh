# shellcheck shell=bash
# Wine runs the Windows build. Its Direct3D 12 is vkd3d, which here stands on lavapipe.
wine_packages=(wine wine64 xvfb xauth gcc-mingw-w64-x86-64-win32)
if ! dpkg -s "${wine_packages[@]}" >/dev/null 2>&1; then
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${wine_packages[@]}" >/dev/null
fi
