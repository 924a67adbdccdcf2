package cpu

import (
	"slices"

	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
)

// sharedPlanes is how many planes use the work that they share once it is done. Each is one more stream of memory.
const sharedPlanes = 8

// sharingAxis returns an outer axis of an element-wise nest along which most of a long computation is
// the same, or nil. The channels of an image that is sampled at computed places are one.
func sharingAxis(n *loop.Nest) *sym.Var {
	if len(n.Axes) < 2 || len(n.Inner)+len(n.Serial) > 0 || n.Contains(loop.Fold) {
		return nil
	}
	column := last(n.Axes)
	if sym.AtMost(column.Size, sym.Const(longestJoined)) {
		return nil
	}
	for _, axis := range slices.Backward(n.Axes[:len(n.Axes)-1]) {
		shared, own := 0, 0
		n.Walk(func(e *loop.Expr) {
			switch {
			case e.DependsOn(column) && e.DependsOn(axis):
				own++
			case e.DependsOn(column):
				shared++
			}
		})
		if shared > max(own, functionInstructions) {
			return axis
		}
	}
	return nil
}

// elementwiseHoisted is elementwise with a short loop over a sharing axis innermost, and its invariants hoisted out of that.
func (b *builder) elementwiseHoisted(axis *sym.Var) *emit.Launch {
	const vectorsInItem = 16
	n := b.nest
	column := last(n.Axes)
	outer := slices.DeleteFunc(slices.Clone(n.Axes), func(v *sym.Var) bool { return v == axis || v == column })
	columns := b.newVectorLoop(column.Size, b.lanes)
	blocksAcross := column.Size.CeilDivInt(vectorsInItem * b.lanes)
	counts := append(sym.Sizes(outer), axis.Size.CeilDivInt(sharedPlanes), blocksAcross)
	return b.parallelFor(counts, emit.Cost(n).MulInt(vectorsInItem*sharedPlanes/2), func(item []sym.Expr) {
		planes, block := item[len(outer)], last(item)
		point := func(s *emit.Scope, position sym.Expr) {
			s = s.With(column, position)
			for _, store := range n.Stores {
				if store.When == nil {
					s.ComputeInvariants(store.Value, []*sym.Var{axis})
				}
			}
			b.eachInBlock(planes, sharedPlanes, axis.Size, func(plane sym.Expr) { s.With(axis, plane).Store(n.Stores...) })
		}
		s := b.Scope().WithAll(outer, item[:len(outer)])
		b.eachInBlock(block, vectorsInItem, columns.turns(), func(turn sym.Expr) { point(s, columns.at(turn)) })
		b.ifLess(blocksAcross.AddInt(-2), block, func() { columns.eachInTail(s, point) })
	})
}
