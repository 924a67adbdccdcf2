package gpu

import (
	"slices"
	"testing"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/runtime/backend"
	"github.com/weft/weft/internal/target/ptx"
	"github.com/weft/weft/tensor"
)

// columnStatistics is a maximum and a centred sum of products down each column.
func columnStatistics(t tensor.DType, length, columns any) *loop.Nest {
	inner, axes := indices(length), indices(columns)
	x, g := packed(t, inner, axes), packed(t, inner, axes)
	n := &loop.Nest{Name: "column statistics", Axes: axes, Inner: inner}
	for op, body := range map[ir.Op]*loop.Expr{ir.Max: g, ir.Add: g.Mul(x.Sub(packed(f32, axes).Times(0.1)))} {
		result := loop.NewPlaceholder(f32, axes)
		n.Reductions = append(n.Reductions, loop.Reduction{Op: op, Body: body, Result: result})
		n.Stores = append(n.Stores, storing(f32, result.Times(0.5), axes))
	}
	return n
}

// columnVariance needs the mean first. Its results are stored across the axis that its data lies along.
func columnVariance(t tensor.DType, parts, length, columns int) *loop.Nest {
	part, inner, column := indices(parts), indices(length), indices(columns)
	axes := slices.Concat(column, part)
	x := packed(t, part, inner, column)
	total, squares := loop.NewPlaceholder(f32, axes), loop.NewPlaceholder(f32, axes)
	centred := x.Sub(total.Times(1 / float64(length)))
	return &loop.Nest{
		Name: "column variance", Axes: axes, Inner: inner,
		Reductions: []loop.Reduction{
			{Op: ir.Add, Body: x, Result: total},
			{Op: ir.Add, Body: centred.Mul(centred), Result: squares},
		},
		Stores: []loop.Store{storing(f32, total, axes), storing(f32, squares, axes)},
	}
}

func TestColumnSums(t *testing.T) {
	s := sym.Values{}
	nests := []*loop.Nest{
		columnStatistics(f16, 700, 136),
		columnStatistics(f32, sized(s, 1100), 3),
		columnVariance(f16, 2, 900, 24),
	}
	eachDevice(t, ptx.Ampere, func(t *testing.T, d backend.Device) []*ir.Kernel {
		j := job{d.Adapter().Caps, sym.NewGuards(s)}
		if slices.ContainsFunc(nests, func(n *loop.Nest) bool { return j.columnSums(inReadingOrder(n)) == nil }) {
			t.Error("a nest is not taken")
		}
		return checkScheduled(t, d, s, nests...)
	})
}
