# shellcheck shell=bash
# Tries weft as a new user would: from release archives, and from a new module that requires the last commit.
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

module=$(cd "$repository" && go list -m)
mkdir user
cd user
cat >main.go <<END
package main

import (
	"context"
	"fmt"
	"os"

	"$module"
	"$module/graph"
	"$module/onnx"
	"$module/tensor"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func main() {
	dev, ctx := must(weft.Open()), context.Background()
	image := must(tensor.Zeros(tensor.Float32, 1, 1, 28, 28))
	outputs := must(must(onnx.Load(dev, os.Args[1])).Run(ctx, map[string]*tensor.Tensor{"image": image}))
	g := graph.New(dev)
	total := must(must(g.Compile(g.Constant(outputs["probabilities"]).Sum())).Run(ctx))
	fmt.Printf("%.3f\n", must(total[0].Float64s()))
}
END
go mod init user
GONOPROXY=$module GONOSUMDB=$module GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0="url.file://$repository.insteadOf" GIT_CONFIG_VALUE_0="https://$module" \
  go get "$module/onnx@$(git -C "$repository" rev-parse HEAD)" "$module/graph"
go build
[ "$(./user "$repository/examples/digit/digit.onnx")" = "[1.000]" ]
go version -m user | awk '$1 == "dep" { print $2 }' | tee linked
if grep -E 'cobra|pflag|progressbar|x/(image|tools|term)|tokenizer' linked; then
  echo "the library links a dependency of the command or of the examples"
  exit 1
fi
