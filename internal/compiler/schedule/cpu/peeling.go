package cpu

import (
	"slices"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
)

// Loop peeling: an index that needs a gather at the ends of a row may be consecutive between them.

// gathersIn counts the reads whose lanes are not consecutive at a turn. It leaves out those whose indices come from data.
func (b *builder) gathersIn(vectorised []*sym.Var, columns vectorLoop, turn sym.Expr) int {
	s := b.Scope().WithFlat(vectorised, columns.at(turn))
	count := 0
	for _, read := range b.nest.Reads() {
		if loop.IsComputed(read.Index[0]) {
			continue
		}
		if _, ok := b.Consecutive(s.Resolve(read.Index[0])); !ok {
			count++
		}
	}
	return count
}

// sparesGathersInOneRegister reports whether a loop that is not unrolled would be peeled, at
// narrower ends, or would read an element for several lanes, which emit does by broadcasts.
func (b *builder) sparesGathersInOneRegister(vectorised []*sym.Var) bool {
	columns := b.newVectorLoop(sym.Count(vectorised), b.lanes)
	first := sym.NewIndex("turn", columns.turns()).Expr().MulInt(b.lanes)
	repeats := slices.ContainsFunc(b.nest.Reads(), func(read *loop.Expr) bool {
		at := func(position sym.Expr) sym.Expr {
			return b.Scope().WithFlat(vectorised, position).Resolve(read.Index[0])
		}
		return read.DependsOn(vectorised...) && !loop.IsComputed(read.Index[0]) && at(first).Equal(at(first.AddInt(1)))
	})
	return repeats || !b.interiorTurns(vectorised, columns).Is(0)
}

// interiorTurns returns how many turns, from the second on, need fewer gathers than those at the ends of
// a row, as in a padding that reflects or wraps. It returns 0 if there are none such.
func (b *builder) interiorTurns(vectorised []*sym.Var, columns vectorLoop) sym.Expr {
	anywhere := b.gathersIn(vectorised, columns, sym.NewIndex("turn", columns.turns()).Expr())
	// The first turn is always peeled off, and the last too if that is not enough.
	for ends := 1; ends <= 2 && anywhere > 0; ends++ {
		count := sym.Max(columns.turns().AddInt(-ends), sym.Expr{})
		if b.gathersIn(vectorised, columns, sym.NewIndex("turn", count).Expr().AddInt(1)) < anywhere {
			return count
		}
	}
	return sym.Expr{}
}

// peelingEnds writes body once for the interior turns, whose known range simplifies their indices, and once for the rest.
func (b *builder) peelingEnds(turn, interior sym.Expr, body func(turn sym.Expr)) {
	if interior.Is(0) {
		body(turn)
		return
	}
	isInterior := b.Both(b.NonNegative(turn.AddInt(-1)), b.NonNegative(interior.Sub(turn)))
	inInterior := func() { body(b.computed(turn.AddInt(-1), interior).AddInt(1)) }
	b.Branch(isInterior, inInterior, func() { body(turn) })
}
