package cpu_test

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/weft/weft/internal/compiler/lower"
	"github.com/weft/weft/internal/runtime/exec"
	"github.com/weft/weft/internal/test/require"
	"github.com/weft/weft/op"
	"github.com/weft/weft/tensor"
)

const u8, s8 = tensor.Uint8, tensor.Int8

func TestIntegerProducts(t *testing.T) {
	cases := map[string]func(*model) value{}
	sizes := [][3]int{{1, 64, 64}, {3, 9, 7}, {7, 16, 24}, {35, 130, 100}, {-1, 8, 32}, {-9, -7, -19}, {-38, -72, 40}}
	for i, s := range sizes {
		rows, depth, columns := s[0], s[1], s[2]
		a, b := []tensor.DType{u8, s8}[i%2], []tensor.DType{s8, u8}[i/2%2]
		cases[fmt.Sprint("inputs", a, b, s)] = func(m *model) value {
			return m.apply(op.MatrixMultiplyInteger{},
				m.input(a, 2, rows, depth), m.input(a, rows), m.input(b, 2, depth, columns), m.input(b, columns))
		}
		depth, columns = abs(depth), abs(columns)
		cases[fmt.Sprint("weights", b, s)] = func(m *model) value {
			return m.apply(op.MatrixMultiplyInteger{}, m.input(b, rows, depth), m.constant(b), m.constant(s8, depth, columns))
		}
	}
	agree(t, cases)
}

func TestIntegerConvolutions(t *testing.T) {
	cases := map[string]func(*model) value{}
	for i, c := range []convolution{
		{1, 3, 16, 12, 11, 7, 2, 3, 1}, {2, 8, 24, 5, 6, 1, 1, 0, 1}, {1, 16, 20, -7, -6, 3, 2, 1, 2},
		{1, 64, 48, 6, 7, 3, 1, 1, 1}, {2, 15, 12, 5, 7, 3, 1, 1, 3}, {-1, 4, 8, -9, -5, 3, 1, 1, 1},
		{1, 24, 24, 9, 14, 3, 1, 1, 24}, {1, 32, 32, -9, -8, 3, 2, 1, 32},
	} {
		cases[fmt.Sprint(c)] = func(m *model) value {
			o := c.operator()
			conv := op.ConvolutionInteger{
				Strides: o.Strides, StartPadding: o.StartPadding, EndPadding: o.EndPadding, GroupCount: c.groups,
			}
			input := []tensor.DType{u8, s8}[i%2]
			var filterZero value
			if i%3 == 0 {
				filterZero = m.constant(s8, c.out)
			}
			return m.apply(conv, m.input(input, c.inputShape()...), m.constant(input), m.constant(s8, c.filterShape()...), filterZero)
		}
	}
	agree(t, cases)
}

// A dot product that saturates at 16 bits, as one of x86's does, cannot hold two of these products.
func TestExtremeBytesDoNotSaturate(t *testing.T) {
	const rows, depth, columns = 5, 128, 32
	m := newModel(t, func(m *model) value {
		weights := m.graph.AddConstant("w", s8, []int{depth, columns}, slices.Repeat([]byte{0x80}, depth*columns))
		return m.apply(op.MatrixMultiplyInteger{}, m.input(u8, rows, depth), nil, weights)
	})
	m.inputs[0] = require.Must(tensor.FromBytes(u8, []int{rows, depth}, slices.Repeat([]byte{255}, rows*depth)))
	want := slices.Repeat([]float64{255 * -128 * depth}, rows*columns)
	for name, driver := range processors {
		if got := m.run(driver, exec.Options{}); !slices.Equal(got, want) {
			t.Errorf("%s: got %v, want %v in each", name, got, want[0])
		}
	}
}

func TestBFloat16Convolution(t *testing.T) {
	c := convolution{1, 10, 40, 6, 7, 3, 1, 1, 1}
	agree(t, map[string]func(*model) value{"padded": func(m *model) value {
		return m.apply(c.operator(), m.input(tensor.BFloat16, c.inputShape()...), m.constant(tensor.BFloat16, c.filterShape()...))
	}})
}

// blockProducts returns products by weights in three blocks of 32.
func blockProducts(operator any) map[string]func(*model) value {
	cases := map[string]func(*model) value{}
	for _, t := range []tensor.DType{tensor.Uint4, tensor.Int4, s8} {
		for _, s := range [][2]int{{1, 64}, {-7, 21}, {30, 40}} {
			cases[fmt.Sprint(t, s)] = func(m *model) value {
				var zero value
				if t != tensor.Int4 {
					zero = m.constant(t, s[1], 3)
				}
				weights := m.apply(op.Dequantize{}, m.constant(t, s[1], 96), m.constant(f32, s[1], 3), zero)
				return m.apply(operator, m.input(f32, s[0], 96), weights)
			}
		}
	}
	return cases
}

func TestBlockQuantisedWeights(t *testing.T) { agree(t, blockProducts(op.Gemm{TransB: true})) }

// Rounding normal numbers to 127 steps of the largest of 32 gives an error of about 0.5%.
func TestInt8Activations(t *testing.T) {
	agreeWithin(t, 1e-2, blockProducts(lower.WithInt8Activations{Gemm: op.Gemm{TransB: true}}))
}

func TestAnInfinityStaysOneThroughQuantisedWeights(t *testing.T) {
	const depth, columns = 32, 16
	m := newModel(t, func(m *model) value {
		codes := m.graph.AddConstant("codes", u8, []int{columns, depth}, slices.Repeat([]byte{9}, depth*columns))
		zero := m.graph.AddConstant("zero", u8, []int{columns, 1}, slices.Repeat([]byte{8}, columns))
		weights := m.apply(op.Dequantize{}, codes, m.constant(f32, columns, 1), zero)
		return m.apply(op.Gemm{TransB: true}, m.input(f32, 1, depth), weights)
	})
	m.set(0, 3, math.Inf(1))
	for name, driver := range processors {
		if got := m.run(driver, exec.Options{}); slices.ContainsFunc(got, func(y float64) bool { return !math.IsInf(y, 0) }) {
			t.Errorf("%s: got %v, want infinities", name, got)
		}
	}
}
