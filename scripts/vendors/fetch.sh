#!/usr/bin/env bash
# Unpacks Debian 13's Mesa and SPIRV-Cross into FOLDER/root for compile.py. It installs nothing.
# With --intel it also builds Intel's shim, which Debian does not package. That needs gcc.
#
#   scripts/vendors/fetch.sh FOLDER [--intel]
set -euo pipefail
mkdir -p "$1"/{lists/partial,debs/partial}
cd "$1"
root=$PWD/root

keyring=/usr/share/keyrings/debian-archive-keyring.gpg
[ -e "$keyring" ] || { echo "this needs the package debian-archive-keyring" >&2; exit 1; }
echo "deb [signed-by=$keyring] http://deb.debian.org/debian trixie main" >sources.list
: >status
cat >apt.conf <<EOF
Dir::Etc::SourceList "$PWD/sources.list";
Dir::Etc::SourceParts "/nonexistent";
Dir::State::Lists "$PWD/lists";
Dir::State::Status "$PWD/status";
Dir::Cache "$PWD";
Dir::Cache::Archives "$PWD/debs";
Acquire::Languages "none";
EOF
apt() { apt-get -c apt.conf -qq -y "$@"; }

if [ ! -e unpacked ]; then
  apt update
  apt install --download-only --no-install-recommends mesa-vulkan-drivers mesa-drm-shim spirv-cross
  for package in debs/*.deb; do dpkg -x "$package" "$root"; done
  touch unpacked
fi

shim=$root/usr/lib/x86_64-linux-gnu/libintel_noop_drm_shim.so
if [ "${2-}" != --intel ] || [ -e "$shim" ]; then exit; fi
echo "deb-src [signed-by=$keyring] http://deb.debian.org/debian trixie main" >>sources.list
apt update
apt download libdrm-dev python3-mako python3-markupsafe
for package in ./*.deb; do dpkg -x "$package" "$root"; done
apt source --download-only mesa
mkdir -p source
tar -xf mesa_*.orig.tar.xz -C source --strip-components 1 --wildcards '*/include' \
  '*/src/'{util,c11,drm-shim,intel/dev,intel/common,intel/tools,compiler/shader_enums.h}
cd source
dev=src/intel/dev
export PYTHONPATH=$root/usr/lib/python3/dist-packages
python3 $dev/gen_wa_helpers.py $dev/mesa_defs.json $dev/intel_wa.h $dev/intel_wa.c
python3 $dev/intel_device_info_gen_h.py $dev/intel_device_info_gen.h
# Mesa's own build would compile far more. Reading a card from JSON is left out, as it needs another library.
gcc -w -shared -fPIC -fvisibility=hidden -ffunction-sections -Wl,--gc-sections,-z,defs -o "$shim" \
  -D_GNU_SOURCE -DUSE_GCC_ATOMIC_BUILTINS -Wl,--defsym=intel_device_info_from_json=0 \
  -DHAVE_{PTHREAD,STRUCT_TIMESPEC,ENDIAN_H,LIBDRM,MEMFD_CREATE,LINUX_FUTEX_H,SECURE_GETENV} \
  -DHAVE_{PROGRAM_INVOCATION_NAME,FUNC_ATTRIBUTE_VISIBILITY} \
  -I{include,src,src/intel,"$root/usr/include","$root/usr/include/libdrm"} \
  src/intel/tools/intel_noop_drm_shim.c src/drm-shim/*.c src/c11/impl/threads_posix.c \
  $dev/{intel_device_info,intel_wa,intel_debug,i915/intel_device_info}.c \
  src/util/{vma,set,hash_table,ralloc,anon_file,u_debug,os_misc,log,simple_mtx,futex,u_call_once,u_process}.c
