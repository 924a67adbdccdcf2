package graph_test

import (
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/weft/weft"
	"github.com/weft/weft/graph"
	"github.com/weft/weft/internal/test/require"
	"github.com/weft/weft/internal/test/wefttest"
	"github.com/weft/weft/op"
	"github.com/weft/weft/tensor"
)

func zeroParameter(t *testing.T, dev *weft.Device, g *graph.Graph, sizes ...int) graph.Expr {
	return g.Parameter("w", wefttest.Closing(t, require.Must(dev.Upload(require.Must(tensor.Zeros(tensor.Float32, sizes...))))))
}

// stepOf runs one step of gradient descent, and returns the loss, the new weights and the kernels.
func stepOf(t *testing.T, loss graph.Expr, weights ...graph.Expr) (results []*tensor.Tensor, kernels []weft.KernelRun) {
	outputs := []graph.Expr{loss}
	for i, gradient := range graph.Grad(loss, weights...) {
		outputs = append(outputs, weights[i].Assign(weights[i].Sub(gradient)))
	}
	step := wefttest.Closing(t, require.Must(loss.Graph().Compile(outputs...)))
	options := weft.RunOptions{Profile: func(k weft.KernelRun) { kernels = append(kernels, k) }}
	return require.Must(step.RunWith(t.Context(), options)), kernels
}

// Keeping each layer's gradient, as well as its activation, would take twice the budget's worth.
func TestBackwardPassFreesActivations(t *testing.T) {
	const layers, rows, width = 16, 4096, 16
	dev := wefttest.Open(t, "cpu", weft.WithMemoryBudget((layers+8)*rows*width*4))
	g := graph.New(dev)
	x := zeroParameter(t, dev, g, rows, width)
	var weights []graph.Expr
	for range layers {
		weights = append(weights, zeroParameter(t, dev, g, width, width))
		x = x.MatMul(weights[len(weights)-1]).Relu()
	}
	results, _ := stepOf(t, x.Offset(1).Mean(), weights...)
	wefttest.Holds(t, results[0], []float64{1}, 1, 1)
}

func TestGradientOfAttentionStoresNoScores(t *testing.T) {
	const length = 1024
	dev := wefttest.Open(t, "cpu", weft.WithMemoryBudget(length*length))
	g := graph.New(dev)
	x := zeroParameter(t, dev, g, 1, length, 4)
	y, _, _ := g.Attention(graph.AttentionInputs{Query: x, Key: x, Value: x}, op.MultiheadAttention{Causal: true})
	results, _ := stepOf(t, y.Sum(), x)
	// Equal scores share each query evenly, so the first value's gradient is a harmonic number.
	const harmonic = 7.509176
	if got := require.Must(results[1].Float64s())[0]; math.Abs(got+harmonic) > 1e-4 {
		t.Errorf("the first element moved to %v, want %v", got, -harmonic)
	}
}

// The vocabulary is no multiple of 8, so the layer is padded.
func TestCrossEntropyStoresOnlyLogitsAndTheirGradient(t *testing.T) {
	const rows, classes = 512, 1001
	for _, oneHot := range []bool{false, true} {
		dev := wefttest.Open(t, "cpu", weft.WithMemoryBudget(rows*classes*4*5/2))
		g := graph.New(dev)
		weight, bias := zeroParameter(t, dev, g, 2, classes), zeroParameter(t, dev, g, classes)
		logs := zeroParameter(t, dev, g, rows, 2).Offset(1).Gemm(weight, bias, op.Gemm{}).LogSoftmax()
		labels := zeroParameter(t, dev, g, rows).Offset(classes - 1).Cast(tensor.Int32)
		picked := logs.GatherElements(1, labels.Unsqueeze(1))
		if oneHot {
			picked = logs.Mul(labels.OneHot(classes, tensor.Float32)).Sum(1)
		}
		results, _ := stepOf(t, picked.Mean().Neg(), weight, bias)
		for _, moved := range results[1:] {
			values := require.Must(moved.Float64s())
			if math.Abs(values[0]+1.0/classes) > 1e-6 || math.Abs(values[len(values)-1]-1+1.0/classes) > 1e-4 {
				t.Errorf("the first and last weights moved to %v and %v", values[0], values[len(values)-1])
			}
		}
	}
}

func TestNormalisationsAndSmallUpdatesShareKernels(t *testing.T) {
	const layers = 6
	dev := wefttest.Open(t, "cpu")
	g := graph.New(dev)
	x := zeroParameter(t, dev, g, 1024, 64)
	var weights []graph.Expr
	for range layers {
		scale, bias := zeroParameter(t, dev, g, 64), zeroParameter(t, dev, g, 64)
		weights = append(weights, scale, bias)
		x = x.MeanVarianceNormalization(scale, bias, op.MeanVarianceNormalization{Epsilon: 1})
	}
	_, kernels := stepOf(t, x.Sin().Sum(), weights...)
	// A layer has one kernel forwards, one for its input's gradient, and one for its weights'.
	if len(kernels) > 3*layers+5 {
		var summaries []string
		for _, k := range kernels {
			summary, _, _ := strings.Cut(k.Loops, "\n")
			summaries = append(summaries, summary)
		}
		t.Errorf("the step has %d kernels: %q", len(kernels), summaries)
	}
}

func TestOptimiserTakesOneLaunchOnAGPU(t *testing.T) {
	const tensors = 20
	dev := wefttest.Open(t, "reference")
	g := graph.New(dev)
	var weights, sums []graph.Expr
	for i := range tensors {
		weights = append(weights, zeroParameter(t, dev, g, 1+i*i*i))
		sums = append(sums, weights[i].Offset(float64(i)).PowScalar(2).Sum().Reshape(1))
	}
	results, kernels := stepOf(t, sums[0].Join(0, sums[1:]...).Sum(), weights...)
	for i, moved := range results[1:] {
		wefttest.Holds(t, moved, slices.Repeat([]float64{float64(-2 * i)}, 1+i*i*i), 1+i*i*i)
	}
	updates := slices.DeleteFunc(kernels, func(k weft.KernelRun) bool { return !strings.Contains(k.Loops, "= sub(") })
	if len(updates) != 1 {
		t.Errorf("%d launches update the weights, want 1", len(updates))
	}
}

// A step forwards is a product and the cell, and so is a step backwards.
func TestRecurrentLayerTakesFourKernelsAStep(t *testing.T) {
	const batch, hidden = 3, 16
	dev := wefttest.Open(t, "cpu")
	kernelsFor := func(steps int) int {
		g := graph.New(dev)
		in := graph.RecurrentInputs{
			Weight:     zeroParameter(t, dev, g, 1, 4*hidden, 8),
			Recurrence: zeroParameter(t, dev, g, 1, 4*hidden, hidden),
		}
		y, _, _ := zeroParameter(t, dev, g, steps, batch, 8).LSTM(in, op.LSTM{})
		_, kernels := stepOf(t, y.Sin().Sum(), in.Weight, in.Recurrence)
		return len(kernels)
	}
	if each := kernelsFor(6) - kernelsFor(5); each != 4 {
		t.Errorf("a step takes %d kernels, want 4", each)
	}
}

// After a layer, the gradient of Clip reads its result.
func TestGradientOfAClippedLayer(t *testing.T) {
	g := graph.New(wefttest.Open(t, "cpu"))
	values := require.Must(tensor.FromSlice([]float32{-1, 0, 3, 6, 7, 5}, 3, 2))
	x := g.Input("x", values.Desc())
	identity := g.Constant(require.Must(tensor.FromSlice([]float32{1, 0, 0, 1}, 2, 2)))
	program := compiled(t, graph.Grad(x.MatMul(identity).Clip(0, 6), x)...)
	wefttest.Holds(t, require.Must(program.Run(t.Context(), values))[0], []float64{0, 0, 1, 0, 0, 1}, 3, 2)
}
