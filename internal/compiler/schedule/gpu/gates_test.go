package gpu_test

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/weft/weft/internal/compiler/lower"
	"github.com/weft/weft/internal/compiler/node"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/runtime/backend/reference"
	"github.com/weft/weft/internal/runtime/exec"
	"github.com/weft/weft/internal/target/ptx"
	"github.com/weft/weft/internal/test/require"
	"github.com/weft/weft/op"
	"github.com/weft/weft/tensor"
)

func TestAGatedUnitOfOneRowIsOneKernel(t *testing.T) {
	const depth, columns = 520, 70
	random := rand.New(rand.NewPCG(1, 2))
	draw := func(rows int) (*tensor.Tensor, []float64) {
		values := make([]float32, rows*depth)
		for i := range values {
			values[i] = float32(random.IntN(5)-2) / 8 // so that the sums are exact
		}
		x := require.Must(require.Must(tensor.FromSlice(values, rows, depth)).Convert(tensor.Float16))
		return x, require.Must(x.Float64s())
	}
	g := &node.Graph{}
	apply := func(operator any, inputs ...*node.Value) *node.Value {
		return require.Must(lower.Add(g, &node.Node{Op: operator, Inputs: inputs}))[0]
	}
	x := g.AddInput("x", node.Type{Elem: tensor.Float16, Shape: []sym.Expr{sym.NewSize("rows").Expr(), sym.Const(depth)}}).Value
	layer := func() (*node.Value, []float64) {
		weights, values := draw(columns)
		return apply(op.Gemm{TransB: true}, x, g.AddConstant("w", tensor.Float16, weights.Shape(), weights.Bytes())), values
	}
	gate, gateWeights := layer()
	up, upWeights := layer()
	g.AddOutputs(apply(op.Multiply{}, apply(op.Abs{}, gate), up))
	device := exec.NewDevice(reference.New(ptx.Hopper.Capabilities(1, 227<<10)))
	program := require.Must(exec.Compile(device, g, exec.Options{}))
	defer program.Close()

	for rows, leastKernels := range map[int]int{1: 1, 3: 2} {
		input, values := draw(rows)
		kernels := 0
		options := exec.RunOptions{Profile: func(exec.KernelRun) { kernels++ }}
		got := require.Must(require.Must(program.Run(t.Context(), []*tensor.Tensor{input}, options))[0].Float64s())
		if kernels < leastKernels || rows == 1 && kernels > 1 {
			t.Errorf("%d rows took %d kernels", rows, kernels)
		}
		for i := range got {
			var gateSum, upSum float64
			for k, value := range values[i/columns*depth:][:depth] {
				gateSum += value * gateWeights[i%columns*depth+k]
				upSum += value * upWeights[i%columns*depth+k]
			}
			if want := math.Abs(gateSum) * upSum; math.Abs(got[i]-want) > 0x1p-11*math.Abs(want) {
				t.Errorf("of %d rows, element %d is %v; want %v", rows, i, got[i], want)
			}
		}
	}
}
