package cpu

import (
	"slices"

	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
)

// scatterStrip is the unit of columns that a thread owns: four cache lines of float32. Threads meet the same
// rows at about the same time, so with narrower strips they would keep taking lines from each other.
const scatterStrip = 64

// isScatterOfRows reports whether a serial nest's steps each read a row along its last axis.
func isScatterOfRows(n *loop.Nest) bool {
	if n.Scan != nil || len(n.Axes) == 0 || len(n.Inner) > 0 || callsFunctionOf64Bits(n) {
		return false
	}
	return slices.ContainsFunc(n.Reads(), func(e *loop.Expr) bool {
		return e.DependsOn(n.Serial...) && e.Index[0].MovesByOne(last(n.Axes))
	})
}

// rowScatter gives each thread a strip of the columns. It takes the steps outermost, so that it
// reads each step's piece of a row at once, and finds the row that it goes to only once.
func (b *builder) rowScatter() *emit.Launch {
	n := b.nest
	outer, column := n.Axes[:len(n.Axes)-1], last(n.Axes)
	width := column.Size.CeilDivInt(scatterStrip * b.threads()).MulInt(scatterStrip)
	cycles := emit.Cost(n).Mul(sym.Min(width, column.Size).CeilDivInt(b.lanes))
	return b.parallelFor(append(sym.Sizes(outer), column.Size.CeilDiv(width)), cycles, func(item []sym.Expr) {
		first := last(item).Mul(width)
		count := sym.Min(column.Size.Sub(first), width)
		store := func(s *emit.Scope, j sym.Expr) { s.With(column, first.Add(j)).Store(n.Stores...) }
		b.Scope().WithAll(outer, item[:len(outer)]).Loops(n.Serial, func(step *emit.Scope) {
			b.withRowFound(step, column, func(step *emit.Scope) {
				if storesConsecutively(n) {
					b.newVectorLoop(count, b.lanes).each(step, store)
				} else {
					b.Between(sym.Expr{}, count, column.Size, func(j sym.Expr) { store(step, j) })
				}
			})
		})
	})
}

// withRowFound runs body with what a step's columns share computed. It may skip a step that stores nothing.
func (b *builder) withRowFound(step *emit.Scope, column *sym.Var, body func(*emit.Scope)) {
	store := b.nest.Stores[0]
	when := store.Condition()
	// Where the condition is false, a store's operands may lie out of bounds.
	if len(b.nest.Stores) > 1 || when.DependsOn(column) {
		body(step)
		return
	}
	b.Branch(step.Value(when), func() {
		taken := step.Given(when, b.Int(ir.Bool, 1))
		taken.ComputeInvariants(store.Value, []*sym.Var{column})
		taken.ComputeInvariants(store.Buffer.At(store.Offset), []*sym.Var{column})
		body(taken)
	}, func() {})
}
