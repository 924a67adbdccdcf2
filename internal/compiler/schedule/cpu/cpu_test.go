package cpu_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/lower"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/runtime/backend/cpu"
	"github.com/weft/weft/internal/runtime/exec"
	"github.com/weft/weft/internal/test/require"
	"github.com/weft/weft/op"
	"github.com/weft/weft/tensor"
)

const f32 = tensor.Float32

func abs(n int) int { return max(n, -n) }

func TestPointsAndRows(t *testing.T) {
	cases := map[string]func(*model) value{}
	for _, shape := range [][2]int{{1, 3}, {5, 3}, {3, 8}, {2, 37}, {-3, -75}, {2, 2500}, {40, 64}, {-35, -21}} {
		for name, operator := range map[string]any{
			"gelu": op.Gelu{}, "softmax": op.Softmax{}, "softmax down": op.Softmax{Axes: []int{0}},
			"transpose": lower.Transpose{Order: []int{1, 0}}, "normalise": op.MeanVarianceNormalization{Axes: []int{1}},
			"sum":           op.Reduce{Function: op.ReduceSum, Axes: []int{1}},
			"normalise all": op.MeanVarianceNormalization{Axes: []int{0, 1}},
		} {
			cases[fmt.Sprint(name, shape)] = func(m *model) value { return m.apply(operator, m.input(f32, shape[0], shape[1])) }
		}
	}
	for _, stride := range []int{1, 2} {
		strides, padding := []int{stride, stride}, []int{1, 1}
		for _, channels := range []int{3, 24, 32} {
			cases[fmt.Sprint("depthwise", stride, channels)] = func(m *model) value {
				conv := op.Convolution{Strides: strides, StartPadding: padding, EndPadding: padding, GroupCount: channels}
				return m.apply(conv, m.input(f32, 2, channels, 9, 14), m.constant(f32, channels, 1, 3, 3))
			}
		}
		cases[fmt.Sprint("depthwise, then normalised", stride)] = func(m *model) value {
			conv := op.Convolution{Strides: strides, StartPadding: []int{3, 3}, EndPadding: []int{3, 3}, GroupCount: 40}
			y := m.apply(conv, m.input(f32, 1, 40, 5, 9), m.constant(f32, 40, 1, 7, 7))
			return m.apply(op.MeanVarianceNormalization{Axes: []int{3}}, m.apply(lower.Transpose{Order: []int{0, 2, 3, 1}}, y))
		}
		cases[fmt.Sprint("pooling", stride)] = func(m *model) value {
			pool := op.MaxPooling{WindowSize: []int{3, 3}, Strides: strides, StartPadding: padding}
			return m.apply(pool, m.input(f32, 1, 20, 9, -8))
		}
	}
	agree(t, cases)
}

func TestProducts(t *testing.T) {
	cases := map[string]func(*model) value{}
	for _, s := range [][3]int{
		{1, 33, 64}, {2, 5, 1}, {3, 9, 7}, {7, 16, 24}, {13, 130, 100}, {-1, 8, 32}, {-9, -7, -19}, {-38, 70, 96},
		{20, 301, 40},
	} {
		rows, depth, columns := s[0], s[1], s[2]
		cases[fmt.Sprint("inputs", s)] = func(m *model) value {
			return m.apply(op.Gemm{}, m.input(f32, 2, rows, depth), m.input(f32, 2, depth, columns))
		}
		cases[fmt.Sprint("transposed inputs", s)] = func(m *model) value {
			return m.apply(op.Gemm{TransB: true}, m.input(f32, rows, depth), m.input(f32, 2, columns, depth))
		}
		depth, columns = abs(depth), abs(columns)
		for _, t := range []tensor.DType{f32, tensor.Float16, tensor.BFloat16, tensor.Float64} {
			cases[fmt.Sprint("layer", t, s)] = func(m *model) value {
				layer := op.Gemm{TransB: true, FusedActivation: op.Gelu{}}
				return m.apply(layer, m.input(t, rows, depth), m.constant(t, columns, depth), m.constant(t, columns))
			}
		}
	}
	agree(t, cases)
}

// At these depths, each pretended cache holds a panel of B only if that is narrowed.
func TestFewRowsTimesADeepInput(t *testing.T) {
	cases := map[string]func(*model) value{}
	for _, depth := range []int{100, 200, 400} {
		cases[fmt.Sprint("plain ", depth)] = func(m *model) value {
			return m.apply(op.Gemm{}, m.input(f32, 5, depth), m.input(f32, depth, 187))
		}
		cases[fmt.Sprint("transposed ", depth)] = func(m *model) value {
			return m.apply(op.Gemm{TransB: true}, m.input(f32, 5, depth), m.input(f32, 187, depth))
		}
	}
	agree(t, cases)
}

// This depth is known to be small, though not how small.
func TestProductWithABoundedDepth(t *testing.T) {
	agree(t, map[string]func(*model) value{"transposed": func(m *model) value {
		m.sizes[-40] = sym.NewBounded("depth", 0, 64).Expr()
		y := m.apply(op.Gemm{}, m.input(f32, 130, -40), m.input(f32, -40, 20))
		return m.apply(lower.Transpose{Order: []int{1, 0}}, y)
	}})
}

func TestAttention(t *testing.T) {
	cases := map[string]func(*model) value{}
	for _, s := range [][4]int{
		{1, 9, 8, 8}, {-2, -40, 20, 12}, {5, 5, 1, 3}, {-19, -19, 16, 32}, {33, 250, 8, 9}, {50, 53, 64, 70},
	} {
		for _, causal := range []bool{false, true} {
			cases[fmt.Sprint(s, causal)] = func(m *model) value {
				attend := lower.Formula{Name: "attend", Rule: func(c *lower.Context) []*loop.Tensor {
					q, k, bias := c.Inputs[0], c.Inputs[1], c.Inputs[3]
					scoring := loop.Scoring{Score: func(dot *loop.Expr, _ []sym.Expr, query, key sym.Expr) *loop.Expr {
						return dot.Times(0.3).Add(bias.At(query, key))
					}}
					if causal {
						scoring.Keys = func(_ []sym.Expr, query sym.Expr) sym.Expr {
							return sym.Clamp(query.Add(k.Shape[1]).Sub(q.Shape[1]).AddInt(1), sym.Expr{}, k.Shape[1])
						}
					}
					return []*loop.Tensor{loop.Attend(q, k, c.Inputs[2], scoring)}
				}}
				return m.apply(attend, m.input(f32, 2, s[0], s[2]), m.input(f32, 2, s[1], s[2]), m.input(f32, 2, s[1], s[3]), m.input(f32, s[0], s[1]))
			}
		}
	}
	agree(t, cases)
}

func TestAttentionInASlidingWindow(t *testing.T) {
	attend := lower.Formula{Name: "attend", Rule: func(c *lower.Context) []*loop.Tensor {
		q, k := c.Inputs[0], c.Inputs[1]
		behind := func(distance int) func([]sym.Expr, sym.Expr) sym.Expr {
			return func(_ []sym.Expr, query sym.Expr) sym.Expr {
				return sym.Max(query.Add(k.Shape[1]).Sub(q.Shape[1]).AddInt(1-distance), sym.Expr{})
			}
		}
		return []*loop.Tensor{loop.Attend(q, k, c.Inputs[2], loop.Scoring{FirstKey: behind(70), Keys: behind(0)})}
	}}
	cases := map[string]func(*model) value{}
	for _, s := range [][4]int{{1, 150, 20, 150}, {-2, -40, 8, 3}, {40, 130, 8, 8}} {
		queries, keys, depth, features := s[0], s[1], s[2], s[3]
		cases[fmt.Sprint(s)] = func(m *model) value {
			return m.apply(attend, m.input(f32, 2, queries, depth), m.input(f32, 2, keys, depth), m.input(f32, 2, keys, features))
		}
	}
	agree(t, cases)
}

func TestAttentionWithoutKeysIsAnEmptySum(t *testing.T) {
	for _, queries := range []int{1, 5} {
		m := newModel(t, func(m *model) value {
			attend := lower.Formula{Name: "attend", Rule: func(c *lower.Context) []*loop.Tensor {
				return []*loop.Tensor{loop.Attend(c.Inputs[0], c.Inputs[1], c.Inputs[1], loop.Scoring{})}
			}}
			return m.apply(attend, m.input(f32, queries, 8), m.input(f32, -1, 8))
		})
		m.inputs[1], _ = tensor.Zeros(f32, 0, 8)
		if got := m.run(cpu.Driver{}, exec.Options{}); !slices.Equal(got, make([]float64, queries*8)) {
			t.Errorf("%d queries: got %v, want zeros", queries, got)
		}
	}
}

func TestShortSymbolicAxes(t *testing.T) {
	const rows = 1031
	cases := map[string]func(*model) value{}
	for _, short := range []int{-1, -3} {
		for name, operator := range map[string]any{
			"softmax":   op.Softmax{},
			"normalise": op.MeanVarianceNormalization{Axes: []int{1}, Epsilon: 1e-5, FusedActivation: op.Sigmoid{}},
			"sum":       op.Reduce{Function: op.ReduceSum, Axes: []int{1}},
			"sum down":  op.Reduce{Function: op.ReduceSum, Axes: []int{0}},
			"transpose": lower.Transpose{Order: []int{1, 0}},
		} {
			cases[fmt.Sprint(name, short)] = func(m *model) value { return m.apply(operator, m.input(f32, -rows, short)) }
		}
		cases[fmt.Sprint("a bias for each channel", short)] = func(m *model) value {
			return m.apply(op.Add{}, m.input(f32, rows, -2, short), m.input(f32, rows, 1, 1))
		}
	}
	agree(t, cases)
}

func TestOneProgramAsAnAxisShrinks(t *testing.T) {
	const rows = 1031
	m := newModel(t, func(m *model) value { return m.apply(op.Add{}, m.input(f32, rows, -5), m.input(f32, rows, 1)) })
	program := m.compile(cpu.Driver{}, exec.Options{})
	bias := require.Must(m.inputs[1].Float64s())
	for _, columns := range []int{1, 2, 9, 0, 4, 1, 3} {
		x := require.Must(tensor.Zeros(f32, rows, columns))
		outputs := require.Must(program.Run(t.Context(), []*tensor.Tensor{x, m.inputs[1]}, exec.RunOptions{}))
		var want []float64
		for _, b := range bias {
			want = append(want, slices.Repeat([]float64{b}, columns)...)
		}
		if !slices.Equal(require.Must(outputs[0].Float64s()), want) {
			t.Errorf("the sums of %d columns are wrong", columns)
		}
	}
}

// reading returns an operator whose result has the given columns, each a copy of the column of its input that source gives.
func reading(columns func(n sym.Expr) sym.Expr, source func(column, n sym.Expr) sym.Expr) lower.Formula {
	return lower.Formula{Name: "reading", Rule: func(c *lower.Context) []*loop.Tensor {
		x := c.Inputs[0]
		n := x.Shape[1]
		return []*loop.Tensor{loop.Map(x.Type, []sym.Expr{x.Shape[0], columns(n)}, func(i []sym.Expr) *loop.Expr {
			return x.At(i[0], source(i[1], n))
		})}
	}}
}

func TestReadsThatNeedNoGather(t *testing.T) {
	padded := func(n sym.Expr) sym.Expr { return n.AddInt(6) }
	operators := map[string]lower.Formula{
		"wrap": reading(padded, func(i, n sym.Expr) sym.Expr { return i.Add(n).AddInt(-3).Mod(n) }),
		"edge": reading(padded, func(i, n sym.Expr) sym.Expr { return sym.Clamp(i.AddInt(-3), sym.Expr{}, n.AddInt(-1)) }),
	}
	for _, times := range []int{2, 3, 4} {
		enlarged := func(n sym.Expr) sym.Expr { return n.MulInt(times) }
		operators[fmt.Sprint("repeat", times)] = reading(enlarged, func(i, _ sym.Expr) sym.Expr { return i.DivInt(times) })
	}
	cases := map[string]func(*model) value{}
	for name, operator := range operators {
		for _, columns := range []int{5, 26, 66, -5, -77} {
			cases[fmt.Sprint(name, columns)] = func(m *model) value { return m.apply(operator, m.input(f32, 3, columns)) }
		}
	}
	for _, columns := range []int{8, 14, 17} {
		cases[fmt.Sprint("maxima of", columns)] = func(m *model) value {
			return m.apply(op.ArgMax{Axes: []int{1}}, m.input(f32, -37, columns))
		}
	}
	agree(t, cases)
}

func TestColumnsOfALargeMatrix(t *testing.T) {
	cases := map[string]func(*model) value{}
	for _, s := range [][2]int{{67, 131}, {-3, -3001}, {-1030, 257}} {
		cases[fmt.Sprint("product", s)] = func(m *model) value {
			return m.apply(op.Gemm{}, m.input(f32, 2, 1, s[0]), m.input(f32, 2, s[0], s[1]))
		}
		cases[fmt.Sprint("maximum", s)] = func(m *model) value {
			return m.apply(op.Reduce{Function: op.ReduceMax, Axes: []int{0}}, m.input(tensor.Int64, s[0], s[1]))
		}
	}
	agree(t, cases)
}

// Each channel is read at places that take long to compute.
func TestWorkThatChannelsShare(t *testing.T) {
	sample := lower.Formula{Name: "sample", Rule: func(c *lower.Context) []*loop.Tensor {
		x, places := c.Inputs[0], c.Inputs[1]
		return []*loop.Tensor{loop.Map(f32, []sym.Expr{x.Shape[0], places.Shape[0]}, func(i []sym.Expr) *loop.Expr {
			place := places.At(i[1])
			for range 15 {
				place = place.Abs().Plus(1)
			}
			return x.At(i[0], loop.ClampedIndex(place.Convert(tensor.Int32), x.Shape[1])).Mul(place)
		})}
	}}
	cases := map[string]func(*model) value{}
	for _, s := range [][2]int{{3, 5}, {8, 256}, {-19, -301}} {
		cases[fmt.Sprint(s)] = func(m *model) value { return m.apply(sample, m.input(f32, s[0], 18), m.input(f32, s[1])) }
	}
	agree(t, cases)
}
