package cpu_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/lower"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/runtime/exec"
	"github.com/weft/weft/internal/test/require"
	"github.com/weft/weft/op"
	"github.com/weft/weft/tensor"
)

func TestColumnTotalsOfEachWidth(t *testing.T) {
	cases := map[string]func(*model) value{}
	for _, elem := range []tensor.DType{tensor.Int8, tensor.Uint16, tensor.Uint64, tensor.Float16, tensor.Float64} {
		for _, function := range []op.ReduceFunction{op.ReduceSum, op.ReduceMax} {
			cases[fmt.Sprint(elem, function)] = func(m *model) value {
				return m.apply(op.Reduce{Function: function, Axes: []int{0}}, m.input(elem, 35, 1001))
			}
		}
	}
	agree(t, cases)
}

func TestShortReductionDownLongRows(t *testing.T) {
	maximum := op.Reduce{Function: op.ReduceMax, Axes: []int{1}}
	agree(t, map[string]func(*model) value{
		"fixed":    func(m *model) value { return m.apply(maximum, m.input(f32, 2, 3, 8201)) },
		"symbolic": func(m *model) value { return m.apply(maximum, m.input(f32, -2, 3, -8201)) },
	})
}

// The width of a strip follows the number of threads, and would be 0 for a matrix with no columns.
func TestColumnSumsAsSizesAndThreadsChange(t *testing.T) {
	m := newModel(t, func(m *model) value {
		return m.apply(op.Reduce{Function: op.ReduceSum, Axes: []int{0}}, m.input(f32, -2, -3))
	})
	var programs []*exec.Program
	for _, threads := range []int{1, 3, 64} {
		programs = append(programs, m.compile(pretended(8, 16, threads, "", nil), exec.Options{}))
	}
	for _, shape := range [][]int{{9, 2049}, {9, 0}, {0, 2049}, {1, 9000}, {70, 128}, {0, 0}, {67, 127}, {6, 3072}} {
		x := require.Must(tensor.FromBytes(f32, shape, m.data(f32, shape)))
		want := make([]float64, shape[1])
		for i, term := range require.Must(x.Float64s()) {
			column := i % shape[1]
			want[column] = float64(float32(want[column]) + float32(term))
		}
		for i, program := range programs {
			outputs := require.Must(program.Run(t.Context(), []*tensor.Tensor{x}, exec.RunOptions{}))
			if !slices.Equal(require.Must(outputs[0].Float64s()), want) {
				t.Errorf("shape %v, program %d: the sums are not those of adding in order", shape, i)
			}
		}
	}
}

func TestColumnTotalsOfBools(t *testing.T) {
	const rare = 2 // standard deviations, which about half of the columns exceed somewhere
	anyLarge := lower.Formula{Name: "any", Rule: func(c *lower.Context) []*loop.Tensor {
		x := c.Inputs[0]
		isLarge := func(i []sym.Expr) *loop.Expr {
			element := x.At(i...)
			return loop.Apply(ir.Lt, element.Like(rare), element)
		}
		found := loop.ReduceAxes(ir.Or, x.Shape, []int{0}, isLarge)
		return []*loop.Tensor{loop.Map(f32, found.Shape, func(i []sym.Expr) *loop.Expr { return found.At(i...).Convert(f32) })}
	}}
	agree(t, map[string]func(*model) value{
		"fixed":    func(m *model) value { return m.apply(anyLarge, m.input(f32, 35, 1001)) },
		"symbolic": func(m *model) value { return m.apply(anyLarge, m.input(f32, -35, -1001)) },
	})
}
