package loop

import (
	"slices"

	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
)

// A reduction with fewer results than fewResults, over more elements than
// longReduction, is a split reduction: one kernel reduces parts of partLength
// elements and a second combines them, so that every processor has work.
// The numbers are orders of magnitude, and not tuned to any device.
const (
	fewResults    = 256
	longReduction = 1 << 15
	partLength    = 1 << 12
	shortRun      = 128 // elements, which do not repay a total of their own
)

// ReduceAxes combines body over the given axes of shape. The result has size 1
// on those axes, and body's type. A tensor that reads it back through Broadcast
// can share its kernel.
func ReduceAxes(op ir.Op, shape []sym.Expr, axes []int, body func(index []sym.Expr) *Expr) *Tensor {
	axes = slices.Sorted(slices.Values(axes))
	counts := Pick(shape, axes)
	kept := slices.Clone(shape)
	for _, axis := range axes {
		kept[axis] = sym.Const(1)
	}
	at := func(i, r []sym.Expr) *Expr {
		i = slices.Clone(i)
		for n, axis := range axes {
			i[axis] = r[n]
		}
		return body(i)
	}
	results, resultsKnown := sym.Product(kept).Int()
	length, lengthKnown := sym.Product(counts).Int()
	if !resultsKnown || !lengthKnown || results >= fewResults || length <= longReduction {
		return mapOwnType(kept, func(i []sym.Expr) *Expr {
			return Reduce(op, counts, func(r []sym.Expr) *Expr { return at(i, r) })
		})
	}
	if gap := lastGap(axes); gap > 0 && !sym.AtMost(sym.Product(counts[gap:]), sym.Const(shortRun)) {
		// The last axes lie together, so their totals are the parts, and no index need be taken apart.
		runs := ReduceAxes(op, shape, axes[gap:], body)
		runs = Stored(runs, RowMajor(runs.Rank()))
		return ReduceAxes(op, runs.Shape, axes[:gap], func(i []sym.Expr) *Expr { return runs.At(i...) })
	}
	parts := sym.Const(length).CeilDivInt(partLength)
	partial := mapOwnType(append(slices.Clone(kept), parts), func(i []sym.Expr) *Expr {
		return Reduce(op, sym.Consts(partLength), func(r []sym.Expr) *Expr {
			flat := i[len(kept)].MulInt(partLength).Add(r[0])
			value := at(i[:len(kept)], sym.Unflatten(flat, counts))
			return If(Below(flat, sym.Const(length)), value, Identity(op, value.Type))
		})
	})
	partial = Stored(partial, RowMajor(partial.Rank()))
	whole := ReduceAxes(op, partial.Shape, []int{len(kept)}, func(i []sym.Expr) *Expr { return partial.At(i...) })
	return Stored(Reshape(whole, kept), RowMajor(len(kept)))
}

// lastGap returns the position from which sorted axes are neighbours.
func lastGap(axes []int) int {
	gap := len(axes) - 1
	for gap > 0 && axes[gap-1] == axes[gap]-1 {
		gap--
	}
	return gap
}

// mapOwnType is Map for a tensor of body's own type.
func mapOwnType(shape []sym.Expr, body func(index []sym.Expr) *Expr) *Tensor {
	axes := sym.NewIndices("i", shape)
	e := body(sym.Exprs(axes))
	return New(e.Type, shape, &Mapping{Axes: axes, Body: e, inline: isView(e, e.Type)})
}
