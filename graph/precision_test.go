package graph_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/weft/weft"
	"github.com/weft/weft/graph"
	"github.com/weft/weft/internal/test/wefttest"
	"github.com/weft/weft/op"
	"github.com/weft/weft/tensor"
)

// seeded builds a graph whose input and weights are the same each time.
type seeded struct {
	*graph.Graph
	random *rand.Rand
	inputs []*tensor.Tensor
}

func (s *seeded) numbers(deviation float64, sizes ...int) *tensor.Tensor {
	x := must(tensor.Zeros(tensor.Float32, sizes...))
	values := must(tensor.Values[float32](x))
	for i := range values {
		values[i] = float32(s.random.NormFloat64() * deviation)
	}
	return x
}

func (s *seeded) given(x *tensor.Tensor) graph.Expr {
	s.inputs = append(s.inputs, x)
	return s.Input(fmt.Sprint("x", len(s.inputs)), x.Desc())
}

func (s *seeded) input(sizes ...int) graph.Expr { return s.given(s.numbers(1, sizes...)) }

const layerWidth = 32

func (s *seeded) linear(x graph.Expr) graph.Expr {
	weights := s.numbers(1/math.Sqrt(layerWidth), layerWidth, layerWidth)
	return x.MatMul(s.Constant(weights)).Add(s.Constant(s.numbers(0.1, layerWidth)))
}

func (s *seeded) hidden() graph.Expr { return s.linear(s.input(24, layerWidth)) }

// centred returns x less the means of its columns and rows. Two kernels read x, so it must reach memory.
func centred(x graph.Expr) graph.Expr { return x.Sub(x.Mean(0)).Sub(x.Mean(1)) }

// errorAt returns the largest difference from float32 that a precision makes, as a share of the largest result.
func errorAt(t *testing.T, dev *weft.Device, p weft.Precision, build func(*seeded) graph.Expr) float64 {
	run := func(p weft.Precision) []float64 {
		s := &seeded{Graph: graph.New(dev), random: rand.New(rand.NewPCG(1, 2))}
		s.SetPrecision(p)
		y := build(s)
		result := must(compiled(t, y).Run(t.Context(), s.inputs...))[0]
		if result.DType() != y.Desc().Type {
			t.Errorf("the result is %v; it must be %v", result.DType(), y.Desc().Type)
		}
		return must(result.Float64s())
	}
	want, got := run(weft.Float32Precision), run(p)
	var largest, worst float64
	for i := range want {
		largest = max(largest, math.Abs(want[i]))
		worst = max(worst, math.Abs(got[i]-want[i]))
	}
	return worst / largest
}

// roundedCases have layers, and between them what 16 bits would ruin.
var roundedCases = map[string]func(s *seeded) graph.Expr{
	"layers": func(s *seeded) graph.Expr { return s.linear(s.hidden().Gelu()) },
	"convolutions": func(s *seeded) graph.Expr {
		padded := op.Convolution{StartPadding: []int{1, 1}, EndPadding: []int{1, 1}}
		x := s.input(1, 3, 8, 8).Convolution(s.Constant(s.numbers(0.2, 16, 3, 3, 3)), graph.None(), padded).Relu()
		x = x.Convolution(s.Constant(s.numbers(0.3, 16, 1, 3, 3)), graph.None(), op.Convolution{GroupCount: 16})
		transposed := op.Convolution{Direction: op.Backward, Strides: []int{2, 2}}
		return x.Convolution(s.Constant(s.numbers(0.2, 16, 8, 2, 2)), graph.None(), transposed)
	},
	"attention": func(s *seeded) graph.Expr {
		x := s.input(1, 24, layerWidth)
		in := graph.AttentionInputs{Query: s.linear(x), Key: s.linear(x), Value: s.linear(x)}
		y, _, _ := s.Attention(in, op.MultiheadAttention{HeadCount: 2, Causal: true})
		return s.linear(y)
	},
	"a row that is all masked": func(s *seeded) graph.Expr {
		mask := s.Constant(tensor.Vector[float32](-math.MaxFloat32, 0)).Reshape(2, 1).Tile(12, 1)
		scores := s.hidden().Add(mask)
		return s.linear(scores.Softmax(1).Add(scores.Softmax(0)))
	},
	"positions": func(s *seeded) graph.Expr {
		positions := s.given(counting(24, layerWidth))
		x := s.hidden().Add(positions)
		return s.linear(centred(x).Sub(centred(positions)))
	},
	"squares and sums": func(s *seeded) graph.Expr {
		x := s.hidden().Scale(500)
		squares := x.Mul(x)
		return s.linear(squares.Div(squares.Sum(0).Add(squares.Sum(1))))
	},
	"angles": func(s *seeded) graph.Expr {
		angles := s.given(counting(24, layerWidth)).Scale(1.0 / 7)
		return s.linear(angles).Scale(0.01).Add(s.linear(angles.Scale(50).Sin()))
	},
	"a gradient": func(s *seeded) graph.Expr {
		weights := s.given(s.numbers(0.2, layerWidth, layerWidth))
		y := s.linear(s.input(24, layerWidth).MatMul(weights).Tanh())
		return graph.Grad(y.Mul(y).Sum(0, 1), weights)[0]
	},
}

func TestLessPrecisionRoundsLayersAndRuinsNothing(t *testing.T) {
	// Each limit is eight roundings to the type.
	limits := map[weft.Precision]float64{weft.Float16Precision: 0x1p-8, weft.BFloat16Precision: 0x1p-5}
	wefttest.Each(t, func(t *testing.T, dev *weft.Device) {
		for name, build := range roundedCases {
			for p, limit := range limits {
				const float32Noise = 1e-5
				if e := errorAt(t, dev, p, build); !(e > float32Noise && e < limit) {
					t.Errorf("%s in %s: the error is %g; it must lie between %g and %g", name, p, e, float32Noise, limit)
				}
			}
		}
	})
}

func TestLessPrecisionLeavesIndicesAndCoordinates(t *testing.T) {
	cases := map[string]func(s *seeded) graph.Expr{
		"indices":     func(s *seeded) graph.Expr { return s.hidden().Scale(5000).Cast(tensor.Int32) },
		"coordinates": func(s *seeded) graph.Expr { return s.input(24, 3).MatMul(s.input(3, 2)) },
		"no layer":    func(s *seeded) graph.Expr { return centred(s.input(24, layerWidth).Softmax(1)) },
	}
	wefttest.Each(t, func(t *testing.T, dev *weft.Device) {
		for name, build := range cases {
			if e := errorAt(t, dev, weft.Float16Precision, build); e != 0 {
				t.Errorf("%s: the error is %g; there must be none", name, e)
			}
		}
	})
}

func TestTF32KeepsElevenBits(t *testing.T) {
	wefttest.Each(t, func(t *testing.T, dev *weft.Device) {
		side := 64
		if dev.Adapter().Backend == "cuda" {
			side = 1024 // enough to repay tensor cores
		}
		build := func(s *seeded) graph.Expr { return s.input(side, side).MatMul(s.Constant(s.numbers(1, side, side))) }
		if e := errorAt(t, dev, weft.TF32Precision, build); !(e < 0x1p-11) {
			t.Errorf("the error is %g", e)
		}
	})
}

func TestAnUnknownPrecisionIsRefused(t *testing.T) {
	g := graph.New(wefttest.Open(t, "cpu"))
	g.SetPrecision("half")
	wefttest.Refused(t, g.Err(), weft.ErrInvalid, `"half"`, "float16")
}

// The layer's copy of the weights rounds to the bound, but they themselves lie inside it.
func TestClippedWeightsKeepTheirGradientInLessPrecision(t *testing.T) {
	const count = layerWidth * layerWidth
	s := &seeded{Graph: graph.New(wefttest.Open(t, "reference"))}
	s.SetPrecision(weft.BFloat16Precision)
	filled := func(value float32) graph.Expr {
		return s.given(must(tensor.FromSlice(slices.Repeat([]float32{value}, count), layerWidth, layerWidth)))
	}
	x, weights := filled(1), filled(0.4995)
	y := x.MatMul(weights.Scale(2).Clip(-1, 1))
	results := must(compiled(t, append(graph.Grad(y, weights, x), y)...).Run(t.Context(), s.inputs...))
	wefttest.Holds(t, results[0], slices.Repeat([]float64{2 * layerWidth}, count), layerWidth, layerWidth)
}
