package cpu

import (
	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
)

const (
	// widestStrip is the most columns whose totals a work item keeps: one page of float32 from each row.
	widestStrip = 1024
	// narrowestStrip is twice what registers hold. Below it, totals in scratch gain nothing.
	narrowestStrip = 64
	// rowsAtOnce is how many rows are added to the totals between a load and a store of them.
	rowsAtOnce = 4
)

// reducesWideMatrix reports whether n reduces the columns of a row-major matrix that is larger than a core's cache.
// Going down a few columns at a time would then wait for memory at each row.
func (b *builder) reducesWideMatrix() bool {
	n := b.nest
	_, along := emit.SplitStores(n)
	if len(n.Reductions) != 1 || len(n.Inner) != 1 || len(along) > 0 || n.Contains(loop.Fold) {
		return false
	}
	column, body := last(n.Axes), n.Reductions[0].Body
	readsRows := anyPart(body, func(e *loop.Expr) bool {
		return e.Kind == loop.Element && e.DependsOn(n.Inner...) && e.Index[0].MovesByOne(column)
	})
	cached := b.Caps.CacheBytes[1] / body.Type.Bytes(1)
	return readsRows && instructionCount(n) <= 2*functionInstructions &&
		!b.Guards.AtMost(column.Size, 2*narrowestStrip-1) && !b.Guards.AtMost(column.Size.Mul(n.Inner[0].Size), cached)
}

// columnReduction reads a strip of the matrix row by row, and keeps the strip's totals in scratch.
// Each column's terms are combined in order, whatever the strip's width.
func (b *builder) columnReduction() *emit.Launch {
	n := b.nest
	reduction := n.Reductions[0]
	outer, column, row := n.Axes[:len(n.Axes)-1], last(n.Axes), n.Inner[0]
	strips := column.Size.CeilDivInt(widestStrip * b.threads()).MulInt(b.threads())
	width := column.Size.CeilDiv(strips.MulInt(narrowestStrip)).MulInt(narrowestStrip)
	totals := b.newScratch(reduction.Body.Type, widestStrip)
	cycles := emit.Cost(n).Mul(width.DivInt(b.lanes))
	return b.parallelFor(append(sym.Sizes(outer), column.Size.CeilDiv(width)), cycles, func(item []sym.Expr) {
		s := b.Scope().WithAll(outer, item[:len(outer)])
		first := last(item).Mul(width)
		count := b.computed(sym.Min(column.Size.Sub(first), width), sym.Const(widestStrip+1))
		strip := b.newVectorLoop(count, b.lanes)
		add := func(firstRow sym.Expr, rows int) {
			strip.each(s, func(s *emit.Scope, j sym.Expr) {
				total := totals.load(j)
				for i := range rows {
					total = s.With(column, first.Add(j)).With(row, firstRow.AddInt(i)).Accumulate(reduction.Op, total, reduction.Body)
				}
				totals.store(j, total)
			})
		}

		strip.each(s, func(_ *emit.Scope, j sym.Expr) { totals.store(j, b.Identity(reduction.Op, totals.elem, b.lanes)) })
		turns := row.Size.DivInt(rowsAtOnce)
		b.Loop(turns, func(turn sym.Expr) { add(turn.MulInt(rowsAtOnce), rowsAtOnce) })
		b.Between(turns.MulInt(rowsAtOnce), row.Size, row.Size, func(i sym.Expr) { add(i, 1) })
		strip.each(s, func(s *emit.Scope, j sym.Expr) {
			s.With(column, first.Add(j)).Given(reduction.Result, totals.load(j)).Store(n.Stores...)
		})
	})
}
