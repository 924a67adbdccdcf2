package lower_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/weft/weft/internal/compiler/lower"
	"github.com/weft/weft/internal/compiler/node"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/runtime/exec"
	"github.com/weft/weft/internal/test/devicetest"
	"github.com/weft/weft/internal/test/require"
	"github.com/weft/weft/internal/verify/operatorcase"
	"github.com/weft/weft/op"
	"github.com/weft/weft/tensor"
)

// TestGradientsOfCases compares the gradient of every operator case that has float inputs and
// outputs with finite differences.
func TestGradientsOfCases(t *testing.T) {
	cases := require.Must(operatorcase.Load("../../verify/operatorcase/testdata/cases.json"))
	devicetest.Each(t, func(t *testing.T, d *exec.Device) {
		for _, c := range cases {
			isFloat := func(x operatorcase.Tensor) bool { return x.Type.IsFloat() }
			// The operators on stored bits give floats that are no function of numbers.
			if slices.ContainsFunc(c.Inputs, isFloat) && slices.ContainsFunc(c.Outputs, isFloat) && !strings.Contains(c.Type.Name, "_BIT_") {
				devicetest.Sampled(t, c.Name, func(t *testing.T) { checkGradient(t, d, inFloat64(c), false) })
			}
		}
	})
}

// inFloat64 returns a case in float64, with its inputs nudged off the kinks and ties that it may aim at.
func inFloat64(c *operatorcase.Case) trial {
	r, random := trial{op: c.Op}, rand.New(rand.NewPCG(1, 2))
	widened := func(t tensor.DType) tensor.DType {
		if t.IsFloat() {
			return tensor.Float64
		}
		return t
	}
	for _, x := range c.Inputs {
		if r.inputs = append(r.inputs, nil); x.Type == 0 {
			continue
		}
		values := x.Elements()
		for i, v := range values {
			if math.IsNaN(v) || math.IsInf(v, 0) {
				v = 0.5
			}
			if x.Type.IsFloat() {
				values[i] = v*(1-0.004*random.Float64()) + 0.001*random.Float64()
			}
		}
		r.inputs[len(r.inputs)-1] = as(widened(x.Type), shaped(values, x.Sizes...))
	}
	for _, x := range c.Outputs {
		r = r.giving(widened(x.Type), x.Sizes...)
	}
	return r
}

func TestGradientsOfOtherForms(t *testing.T) {
	x, rows := noise(2, 3, 4), shaped([]int64{2, 0, 2, -1}, 2, 2)
	withZeros := shaped([]float64{2, 0, 3, -1, 0, 5, 0, 2, 1, 2, 3, 4}, 3, 4)
	trials := map[string]trial{
		"broadcast":             on(op.Multiply{}, x, noise(3, 1)),
		"broadcast, unknown":    on(op.Divide{}, x, noise(1, 3, 4)).withUnknown(0, 1),
		"scalar":                on(op.Add{FusedActivation: op.Tanh{}}, x, noise()),
		"reshape":               on(lower.Reshape{Shape: sym.Consts(4, 6)}, x),
		"transpose":             on(lower.Transpose{Order: []int{2, 0, 1}}, x).withUnknown(0),
		"expand":                on(lower.Expand{Shape: sym.Consts(2, 5, 3, 4)}, noise(3, 1)),
		"reinterpret":           on(lower.Reinterpret{Type: tensor.Float64, Shape: sym.Consts(4, 5, 6), Strides: sym.Consts(1, 0, 4)}, x),
		"overlapping windows":   on(lower.Reinterpret{Type: tensor.Float64, Shape: sym.Consts(7, 5), Strides: sym.Consts(3, 1)}, x),
		"interleaved":           on(lower.Reinterpret{From: sym.Consts(12, 1, 3), Type: tensor.Float64, Shape: sym.Consts(3, 8)}, x),
		"padding value":         on(lower.Pad{Start: sym.Consts(0, -1, 2), End: sym.Consts(1, 0, 0)}, x, noise()),
		"join, unknown":         on(op.Join{Axis: 1}, x, noise(2, 5, 4), x).withUnknown(1),
		"tile, unknown":         on(op.Tile{Repeats: []int{2, 1, 3}}, x).withUnknown(0, 2),
		"mean, unknown":         on(op.Reduce{Function: op.ReduceAverage}, x).withUnknown(0),
		"long sum":              on(op.Reduce{Function: op.ReduceL2}, noise(200, 201)),
		"product of zeros":      on(op.Reduce{Function: op.ReduceMultiply, Axes: []int{1}}, withZeros),
		"running zeros":         on(op.CumulativeProduct{Axis: 1}, withZeros),
		"softplus at 0":         on(op.Softplus{}, withZeros),
		"repeated rows":         on(lower.Checked(op.Gather{Axis: 1}, ""), x, rows).withUnknown(2),
		"adding scatter":        on(lower.Checked(op.ScatterElements{}, ir.Add), noise(3, 2), rows, noise(2, 2)),
		"batched product":       on(op.Gemm{}, x, noise(4, 5)).withUnknown(0),
		"layer norm":            on(op.MeanVarianceNormalization{Epsilon: 1e-3}, x, noise(4), noise(4)).withUnknown(0, 1),
		"group norm":            on(op.MeanVarianceNormalization{Axes: []int{2, 3, 4}, Epsilon: 1e-3}, noise(2, 2, 3, 2, 4), noise(2, 3, 1, 1)).withUnknown(0, 3),
		"resize, unknown":       on(op.Resample{InterpolationMode: op.InterpolateLinear, Scales: []float64{1, 2.5, 0.25}}, x).withUnknown(1, 2),
		"resize, many channels": on(op.Resample{InterpolationMode: op.InterpolateLinear, Scales: []float64{1, 1, 2, 1.5}}, noise(2, 5, 3, 4)).withUnknown(0),
		"causal attention":      on(op.MultiheadAttention{HeadCount: 2, Causal: true}, x, noise(2, 3, 4), x),
	}
	devicetest.Each(t, func(t *testing.T, d *exec.Device) {
		for name, r := range trials {
			devicetest.Sampled(t, name, func(t *testing.T) { checkGradient(t, d, r, false) })
			if _, scan := r.op.(op.CumulativeProduct); !scan && name != "product of zeros" {
				devicetest.Sampled(t, name+", twice", func(t *testing.T) { checkGradient(t, d, r, true) })
			}
		}
	})
}

// The items have every kind of length, and the layers every optional input.
func TestGradientsOfRecurrentLayers(t *testing.T) {
	const steps, batch, width, hidden = 5, 4, 3, 7
	lengths := shaped([]int32{steps, 0, 1, steps - 1}, batch)
	layer := func(o op.Operator, gates int, more ...*tensor.Tensor) trial {
		weights := []*tensor.Tensor{noise(2, gates*hidden, width), noise(2, gates*hidden, hidden), noise(2, 2*gates*hidden)}
		x, start := noise(steps, batch, width), noise(2, batch, hidden)
		return on(o, slices.Concat([]*tensor.Tensor{x}, weights, []*tensor.Tensor{start}, more)...)
	}
	both := op.Bidirectional
	unlike := []op.Activation{op.Sigmoid{}, op.Tanh{}, op.Sigmoid{}, op.Softsign{}}
	memory, peepholes := noise(2, batch, hidden), noise(2, 3*hidden)
	trials := map[string]trial{
		"clipped RNN":       layer(op.RNN{Direction: both, ClipThreshold: 0.7}, 1, lengths),
		"GRU of two passes": layer(op.GRU{Direction: both, Activations: unlike}, 3, lengths),
		"PyTorch's GRU":     layer(op.GRU{Direction: both, LinearBeforeReset: true}, 3, lengths),
		"peeping LSTM":      layer(op.LSTM{Direction: both, ClipThreshold: 2}, 4, memory, lengths, peepholes),
		"coupled LSTM":      layer(op.LSTM{Direction: both, CoupleInputForget: true}, 4),
		"unknown steps":     on(op.LSTM{Direction: op.Backward}, noise(steps, batch, width), noise(1, 8, width), noise(1, 8, 2)).withUnknown(0),
	}
	devicetest.Each(t, func(t *testing.T, d *exec.Device) {
		for name, r := range trials {
			devicetest.Sampled(t, name, func(t *testing.T) { checkGradient(t, d, r, false) })
		}
	})
}

// checkGradient takes a random weighted sum of the float results as the loss, and compares its
// gradient in up to 16 elements of each float input with central differences. twice does that to the
// gradient of the first result's squares.
func checkGradient(t *testing.T, d *exec.Device, r trial, twice bool) {
	g, results, err := r.build()
	if err != nil {
		t.Fatal(err)
	}
	results = slices.DeleteFunc(results, func(v *node.Value) bool { return !v.Elem.IsFloat() })
	var xs []*node.Value
	var varied, weights []*tensor.Tensor
	inputs := r.present()
	for i, in := range g.Inputs {
		if in.Elem.IsFloat() {
			inputs[i] = shaped(require.Must(inputs[i].Float64s()), inputs[i].Shape()...)
			xs, varied = append(xs, in.Value), append(varied, inputs[i])
		}
	}
	if twice {
		results = require.Must(lower.Grad(g, results[0], results[0], xs))
	}
	forward := &node.Graph{Inputs: slices.Clone(g.Inputs), Nodes: slices.Clone(g.Nodes)}
	forward.AddOutputs(results...)
	program := compiled(t, d, forward)
	evaluate := func() []*tensor.Tensor { return require.Must(program.Run(t.Context(), inputs, exec.RunOptions{})) }

	for i, y := range evaluate() {
		weights = append(weights, noise(y.Shape()...))
		gradients, err := lower.Grad(g, results[i], g.AddInput("weights", results[i].Type).Value, xs)
		if err != nil {
			t.Fatal(err)
		}
		g.AddOutputs(gradients...)
	}
	gradients := require.Must(compiled(t, d, g).Run(t.Context(), slices.Concat(inputs, weights), exec.RunOptions{}))

	const step = 1e-6
	for n, x := range varied {
		values := require.Must(tensor.Values[float64](x))
		order := rand.New(rand.NewPCG(3, 4)).Perm(len(values))
		for _, i := range order[:min(len(order), 16)] {
			centre := values[i]
			values[i] = centre + step
			above := evaluate()
			values[i] = centre - step
			below := evaluate()
			values[i] = centre
			var got, want float64
			for k, weight := range weights {
				got += require.Must(tensor.Values[float64](gradients[k*len(xs)+n]))[i]
				want += weightedChange(weight, above[k], below[k]) / (2 * step)
			}
			if !(math.Abs(got-want) <= 1e-5*(1+math.Abs(want))) && !math.IsNaN(want) {
				t.Fatalf("the gradient in element %d of float input %d, at %v, is %v; finite differences give %v", i, n, centre, got, want)
			}
		}
	}
}

func weightedChange(weight, above, below *tensor.Tensor) (sum float64) {
	a, b := require.Must(above.Float64s()), require.Must(below.Float64s())
	for i, w := range require.Must(weight.Float64s()) {
		sum += w * (a[i] - b[i])
	}
	return sum
}

func TestKernelsHaveNoGradient(t *testing.T) {
	g, results, err := on(lower.Dispatch{Kernel: &ir.Kernel{Buffers: []*ir.Memory{{}}}}, f32(1)).build()
	if err == nil {
		_, err = lower.Grad(g, results[0], nil, []*node.Value{g.Inputs[0].Value})
	}
	if err == nil || !strings.Contains(err.Error(), "a kernel has no gradient") {
		t.Errorf("got %v", err)
	}
}

// In float32 the gradient of attention has kernels of its own. In float64, which finite differences check, it is decomposed.
func TestFusedGradientsOfAttention(t *testing.T) {
	q, k, v := noise(2, 70, 24), noise(2, 75, 12), noise(2, 75, 10)
	grouped := op.MultiheadAttention{HeadCount: 4, KeyValueHeadCount: 2}
	causal, padded := grouped, grouped
	causal.Causal = true
	padded.MaskType = op.MaskKeySequenceLength
	lengths := shaped([]int32{75, 20}, 2)
	trials := map[string]trial{
		"causal":        on(causal, q, k, v),
		"unknown sizes": on(padded, q, k, v, nil, nil, nil, nil, lengths).withUnknown(0, 1),
		"varying bias":  on(grouped, q, k, v, nil, nil, nil, nil, nil, noise(4, 1, 75)),
	}
	devicetest.Each(t, func(t *testing.T, d *exec.Device) {
		for name, r := range trials {
			devicetest.Sampled(t, name, func(t *testing.T) {
				want := gradientsIn(t, d, r, tensor.Float64)
				for i, got := range gradientsIn(t, d, r, tensor.Float32) {
					isNear := func(a, b float64) bool { return math.Abs(a-b) <= 1e-4*(1+math.Abs(b)) }
					if !slices.EqualFunc(require.Must(got.Float64s()), require.Must(want[i].Float64s()), isNear) {
						t.Errorf("gradient %d is %v, want %v", i, got, want[i])
					}
				}
			})
		}
	})
}

// gradientsIn returns those of half the first result's squares, with the float inputs in the given type.
func gradientsIn(t *testing.T, d *exec.Device, r trial, elem tensor.DType) []*tensor.Tensor {
	r.inputs = slices.Clone(r.inputs)
	for i, x := range r.inputs {
		if x != nil && x.DType().IsFloat() {
			r.inputs[i] = as(elem, x)
		}
	}
	g, results, err := r.build()
	require.NoError(t, err)
	var xs []*node.Value
	for _, in := range g.Inputs {
		if in.Elem.IsFloat() {
			xs = append(xs, in.Value)
		}
	}
	g.AddOutputs(require.Must(lower.Grad(g, results[0], results[0], xs))...)
	return require.Must(compiled(t, d, g).Run(t.Context(), r.present(), exec.RunOptions{}))
}
