#!/usr/bin/env bash
# Builds release archives of the weft command, and their checksums.
#
#   scripts/release.sh FOLDER [SYSTEM-PROCESSOR[-nogpu]]...
#
# It needs Go, tar, zip and shasum. The version is Go's own: the commit's tag, if it has one.
set -euo pipefail
[ $# -ge 1 ] || { echo "usage: $0 FOLDER [SYSTEM-PROCESSOR[-nogpu]]..." >&2; exit 2; }
mkdir -p "$1"
out=$(cd "$1" && pwd)
shift
[ $# -ge 1 ] || set -- {linux,windows,darwin}-{amd64,arm64} linux-{amd64,arm64}-nogpu
cd "$(dirname "$0")/.."
export CGO_ENABLED=0
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT

go build -trimpath -o "$stage/host" ./cmd/weft
version=$("$stage/host" version --short)

# licences copies, for each module that the command links, the notices that must travel with it.
licences() {
  mkdir -p "$1/go"
  install -m 644 "$(go env GOROOT)/LICENSE" "$1/go"
  go list -deps -tags "$tags" -f '{{with .Module}}{{if not .Main}}{{.Path}} {{.Dir}}{{end}}{{end}}' ./cmd/weft | sort -u |
    while read -r module folder; do
      mkdir -p "$1/$module"
      find "$folder" -maxdepth 1 -type f \( -iname 'licen[cs]e*' -o -iname 'copying*' -o -iname 'notice*' \) -exec install -m 644 {} "$1/$module" \;
    done
}

archives=()
for target in "$@"; do
  IFS=- read -r system processor tags <<<"$target"
  name="weft-$version-$target"
  root="$stage/$name"
  mkdir -p "$root/completions"
  (
    export GOOS=$system GOARCH=$processor
    go build -trimpath -ldflags=-s -tags "$tags" -o "$root/" ./cmd/weft
    licences "$root/licences"
  )
  cp -R LICENSE README.md docs examples/digit/digit.onnx "$root"
  for shell in bash zsh fish powershell; do
    "$stage/host" completion "$shell" >"$root/completions/weft.${shell/powershell/ps1}"
  done
  if [ "$system" = windows ]; then
    archives+=("$name.zip")
    (cd "$stage" && zip -qr "$name.zip" "$name" && mv "$name.zip" "$out")
  else
    archives+=("$name.tar.gz")
    tar -C "$stage" -czf "$out/$name.tar.gz" "$name"
  fi
done
cd "$out"
shasum -a 256 "${archives[@]}" | tee SHA256SUMS
