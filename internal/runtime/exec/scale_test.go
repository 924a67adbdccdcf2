package exec_test

import (
	"fmt"
	"testing"

	"github.com/weft/weft/internal/compiler/node"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/runtime/backend"
	"github.com/weft/weft/internal/runtime/backend/cpu"
	"github.com/weft/weft/internal/runtime/exec"
	"github.com/weft/weft/internal/test/require"
	"github.com/weft/weft/op"
	"github.com/weft/weft/tensor"
)

// BenchmarkFirstResult builds, compiles and runs deep graphs. Time and memory should grow as the nodes do.
func BenchmarkFirstResult(b *testing.B) {
	for _, nodes := range []int{5000, 50000} {
		b.Run(fmt.Sprint(nodes), func(b *testing.B) {
			b.ReportAllocs()
			d := exec.NewDevice(require.Must(cpu.Driver{}.Open(0, backend.Options{})))
			defer d.Close()
			for b.Loop() {
				g := &node.Graph{}
				x := g.AddInput("x", floats(sym.NewSize("n").Expr(), sym.Const(16))).Value
				skip := x
				for len(g.Nodes) < nodes {
					weights := g.AddConstant("w", tensor.Float32, []int{16, 16}, make([]byte, 1024))
					x = apply(g, op.Softmax{}, apply(g, op.Add{}, apply(g, op.Relu{}, apply(g, op.Gemm{}, x, weights)), skip))
				}
				g.AddOutputs(x)
				p := require.Must(exec.Compile(d, g, exec.Options{}))
				require.Must(p.Run(b.Context(), []*tensor.Tensor{require.Must(tensor.Zeros(tensor.Float32, 4, 16))}, exec.RunOptions{}))
				p.Close()
			}
		})
	}
}
