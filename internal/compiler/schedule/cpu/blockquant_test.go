package cpu_test

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/lower"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/runtime/exec"
	"github.com/weft/weft/op"
	"github.com/weft/weft/tensor"
)

var (
	floatProduct = op.Gemm{TransB: true}
	int8Product  = lower.WithInt8Activations{Gemm: floatProduct}
)

// wholeSteps adds an input that rounding to 8 bits leaves as it is, in blocks of any multiple of 16.
func (m *model) wholeSteps(rows, depth int, step float64) value {
	x := m.input(f32, rows, depth)
	for i := range abs(rows) * depth {
		steps := m.random.IntN(2*math.MaxInt8+1) - math.MaxInt8
		if i%16 == 0 {
			steps = math.MaxInt8
		}
		m.set(len(m.inputs)-1, i, float64(steps)*step)
	}
	return x
}

// narrowWeights adds a matrix as GGUF has them: codes of 4 to 8 bits, and a scale and an offset for each block.
func (m *model) narrowWeights(bits, columns, blocks, blockSize int) value {
	rule := func(c *lower.Context) []*loop.Tensor {
		codes, scales, offsets := c.Inputs[0], c.Inputs[1], c.Inputs[2]
		return []*loop.Tensor{loop.Inline(f32, codes.Shape, func(i []sym.Expr) *loop.Expr {
			code := codes.At(i...).Convert(tensor.Int32)
			block := i[1].DivInt(blockSize)
			return loop.Quantisation{
				Type: u8, SpareBits: 8 - bits, Code: code.And(loop.Int(tensor.Int32, 1<<bits-1)), Zero: code.Like(3),
				Scale: scales.At(i[0], block), Offset: offsets.At(i[0], block),
			}.Expr()
		})}
	}
	return m.apply(lower.Formula{Name: "weights", Rule: rule},
		m.constant(u8, columns, blocks*blockSize), m.constant(f32, columns, blocks), m.constant(f32, columns, blocks))
}

func TestNarrowCodesWithOffsets(t *testing.T) {
	cases := map[string]func(*model) value{}
	for _, c := range []struct{ bits, rows, columns, blocks, blockSize int }{
		{5, 1, 17, 3, 32}, {5, -25, 33, 1, 256}, {5, 2, 1, 5, 16}, {6, 1, 65, 5, 16}, {6, -7, 15, 2, 48}, {8, 3, 2, 1, 512},
	} {
		for name, product := range map[string]any{"float": floatProduct, "int8": int8Product} {
			cases[fmt.Sprint(name, c)] = func(m *model) value {
				x := m.wholeSteps(c.rows, c.blocks*c.blockSize, 0x1p-6)
				return m.apply(product, x, m.narrowWeights(c.bits, c.columns, c.blocks, c.blockSize))
			}
		}
	}
	agree(t, cases)
}

// 127 divided by the largest of these is infinite. They get half of the steps, so rounding errs by about 1%.
func TestTinyActivationsRoundToInt8(t *testing.T) {
	agreeWithin(t, 2e-2, map[string]func(*model) value{"tiny": func(m *model) value {
		return m.apply(int8Product, m.wholeSteps(2, 64, 0x1p-129), m.narrowWeights(5, 16, 2, 32))
	}})
}

func TestANaNSurvivesRoundingToInt8(t *testing.T) {
	for _, at := range []int{0, 13, 63} {
		m := newModel(t, func(m *model) value {
			return m.apply(int8Product, m.input(f32, 1, 64), m.narrowWeights(5, 16, 2, 32))
		})
		m.set(0, at, math.NaN())
		for name, driver := range processors {
			if got := m.run(driver, exec.Options{}); slices.ContainsFunc(got, func(y float64) bool { return !math.IsNaN(y) }) {
				t.Errorf("%s, with NaN at %d: got %v", name, at, got)
			}
		}
	}
}
