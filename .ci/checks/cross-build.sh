# shellcheck shell=bash
# Everything builds for each system without cgo, and without GPU support as a static binary.
for system in linux windows darwin; do
  for processor in amd64 arm64; do
    echo "$system/$processor"
    GOOS=$system GOARCH=$processor go build -gcflags='all=-N -l -dwarf=false' ./... # Nothing runs these, so spare the optimiser.
  done
done
go build -tags nogpu -o "$WEFT_CI_TOOLS/weft-nogpu" ./cmd/weft
if ldd "$WEFT_CI_TOOLS/weft-nogpu" 2>/dev/null; then
  echo "the nogpu binary is not static"
  exit 1
fi
