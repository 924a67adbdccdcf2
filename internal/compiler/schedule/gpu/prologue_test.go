package gpu_test

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/weft/weft/internal/compiler/lower"
	"github.com/weft/weft/internal/compiler/node"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/runtime/backend/reference"
	"github.com/weft/weft/internal/runtime/exec"
	"github.com/weft/weft/internal/test/require"
	"github.com/weft/weft/op"
	"github.com/weft/weft/tensor"
)

// normalised returns a row with its mean taken out, over its standard deviation.
func normalised(row []float64) []float64 {
	var mean, variance float64
	for _, x := range row {
		mean += x / float64(len(row))
	}
	for _, x := range row {
		variance += (x - mean) * (x - mean) / float64(len(row))
	}
	result := make([]float64, len(row))
	for i, x := range row {
		result[i] = (x - mean) / math.Sqrt(variance)
	}
	return result
}

func dot(x, y []float64) (sum float64) {
	for i := range x {
		sum += x[i] * y[i]
	}
	return sum
}

func TestANormalisedRowNeedsNoKernelOfItsOwn(t *testing.T) {
	const columns = 21
	cases := []struct {
		depth, subgroup    int
		threads, sharedKiB int
		normalisations     int // in a row, which change nothing after the first
		isGated            bool
	}{
		{520, 32, 128, 48, 1, true},
		{333, 8, 128, 48, 1, false},
		{4400, 64, 128, 48, 1, false},
		{5, 1, 128, 48, 1, true},
		{2048, 1, 256, 4, 5, true}, // There is no room for each reduction to have its own partial sums.
	}
	for _, c := range cases {
		random := rand.New(rand.NewPCG(1, 2))
		draw := func(rows int) (*tensor.Tensor, []float64) {
			values := make([]float32, rows*c.depth)
			for i := range values {
				values[i] = random.Float32() - 0.4
			}
			x := require.Must(tensor.FromSlice(values, rows, c.depth))
			return x, require.Must(x.Float64s())
		}
		g := &node.Graph{}
		apply := func(operator any, inputs ...*node.Value) *node.Value {
			return require.Must(lower.Add(g, &node.Node{Op: operator, Inputs: inputs}))[0]
		}
		shape := []sym.Expr{sym.NewSize("rows").Expr(), sym.Const(c.depth)}
		x := g.AddInput("x", node.Type{Elem: tensor.Float32, Shape: shape}).Value
		for range c.normalisations {
			x = apply(op.MeanVarianceNormalization{}, x)
		}
		layer := func() (*node.Value, []float64) {
			weights, values := draw(columns)
			return apply(op.Gemm{TransB: true}, x, g.AddConstant("w", tensor.Float32, weights.Shape(), weights.Bytes())), values
		}
		y, weights := layer()
		var upWeights []float64
		if c.isGated {
			var up *node.Value
			up, upWeights = layer()
			y = apply(op.Multiply{}, y, up)
		}
		g.AddOutputs(y)
		device := exec.NewDevice(reference.New(ir.Capabilities{
			Model: ir.Threads, SubgroupSize: c.subgroup, MaxGroupThreads: c.threads, MaxSharedBytes: c.sharedKiB << 10,
			MaxGroups: [3]int{65535, 65535, 65535}, Multiprocessors: 1,
		}))
		program := require.Must(exec.Compile(device, g, exec.Options{}))
		defer program.Close()

		for _, rows := range []int{1, 0, 3, 1} {
			input, values := draw(rows)
			kernels := 0
			options := exec.RunOptions{Profile: func(exec.KernelRun) { kernels++ }}
			got := require.Must(require.Must(program.Run(t.Context(), []*tensor.Tensor{input}, options))[0].Float64s())
			hasShuffles := c.subgroup > 1 // Without them the normalisation keeps its kernel.
			if rows == 1 && (kernels == 1) != hasShuffles {
				t.Errorf("%+v: one row took %d kernels", c, kernels)
			}
			for i := range got {
				row := normalised(values[i/columns*c.depth:][:c.depth])
				want := dot(row, weights[i%columns*c.depth:])
				if c.isGated {
					want *= dot(row, upWeights[i%columns*c.depth:])
				}
				if !(math.Abs(got[i]-want) <= 1e-4*(1+math.Abs(want))) {
					t.Errorf("%+v: of %d rows, element %d is %v; want %v", c, rows, i, got[i], want)
				}
			}
		}
	}
}
