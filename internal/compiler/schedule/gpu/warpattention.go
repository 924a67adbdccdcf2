package gpu

import (
	"slices"

	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
)

// withWarps gives each subgroup a strip of queries.
func (a *attention) withWarps() *emit.Launch {
	const keys, buffers = 64, 2
	queries := 128
	if a.guards.AtMost(a.blocks(queries), a.caps.Multiprocessors) {
		queries = 64
	}
	threads := 32 * queries / stripRows
	k := a.start(a.nest, threads)
	q, key, v := a.newStages(k, queries, keys, 1, buffers)
	all, row, start := crew{k.thread, threads}, k.thread.DivInt(32).MulInt(stripRows), sym.Expr{}

	return k.eachGroup(a.blocks(queries), func(group sym.Expr) {
		s := a.sweep(k, group, queries, keys)
		q.fill(s.scope, all, start, s.first, start)
		fill := func(step, buffer sym.Expr) {
			key.fill(s.scope, all, buffer, s.firstKey(step), start)
			v.fill(s.scope, all, buffer, start, s.firstKey(step))
		}
		carried := slices.Concat(k.newTally(), k.zeros(roundUp(a.features, 32)/8, 4))
		carried = k.pipeline(s.steps, buffers, carried, fill, func(step, buffer sym.Expr, carried []*ir.Value) []*ir.Value {
			dots := k.zeros(keys/8, 4)
			for depth := 0; depth < a.depth; depth += 16 {
				key.multiply([]*ir.Value{q.fragments(start, row, sym.Const(depth))}, buffer, start, depth, dots)
			}
			weights, after, shrink := s.weigh(k.stripOf(dots...), row, step, carried[:tallySize])
			sums := carried[tallySize:]
			for i := range sums {
				sums[i] = k.scaleRows(sums[i], shrink)
			}
			for i, x := range s.asOperands(weights) {
				v.multiply([]*ir.Value{x}, buffer, start, 16*i, sums)
			}
			return slices.Concat(after, sums)
		})
		s.store(row, carried[:tallySize], carried[tallySize:]...)
	})
}
