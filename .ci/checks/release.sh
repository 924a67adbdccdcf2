# shellcheck shell=bash
# Tries weft as a new user would: from release archives.
repository=$PWD
scratch=$(mktemp -d)
trap 'chmod -R u+w "$scratch"; rm -rf "$scratch"' EXIT
export CGO_ENABLED=0 WEFT_DEVICE=cpu
target="linux-$(go env GOARCH)"
scripts/release.sh "$scratch" "$target" "$target-nogpu"
cd "$scratch"
for archive in *.tar.gz; do tar -xzf "$archive"; done

full=$(echo weft-*-"$target")
"$full/weft" bench "$full/digit.onnx" --runs 1
size=$(wc -c <"$full/weft")
echo "the command takes $size bytes"
[ "$size" -lt 30000000 ]

mkdir empty
cp weft-*-nogpu/{weft,digit.onnx} empty
as_root=()
[ "$(id -u)" = 0 ] || as_root=(unshare --map-root-user)
"${as_root[@]}" chroot empty /weft bench /digit.onnx --runs 1

cd "$repository"
if go list -deps . ./graph ./onnx | grep -E 'cobra|pflag|progressbar|flock|jinja|uax29|x/(image|tools|term)|connectrpc|prometheus'; then
  echo "the library links a dependency of the command, the server, the tokenizer or the examples"
  exit 1
fi
