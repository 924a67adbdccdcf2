package gpu

import (
	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
)

// withWarps is FlashAttention-2 (Dao, 2023) on mma.sync: each warp has 16 queries, and all share the keys.
func (a *attention) withWarps() *emit.Launch {
	const keys, stages = 64, 2
	queries := 128
	if a.guards.AtMost(a.blockCount(queries), a.caps.Multiprocessors) {
		queries = 64
	}
	threads := warpThreads * queries / mmaRows
	k := a.newKernel(a.nest, threads)
	q, key, v := a.stageOperands(k, queries, keys, 1, stages)
	everyone := loaders{k.thread, threads}
	row := k.thread.DivInt(warpThreads).MulInt(mmaRows)
	var zero sym.Expr

	return k.eachGroup(a.blockCount(queries), func(group sym.Expr) {
		b := a.queryBlock(k, group, queries, keys)
		fill := func(step, stage sym.Expr) {
			key.fill(b.scope, everyone, stage, b.firstKey(step), zero)
			v.fill(b.scope, everyone, stage, zero, b.firstKey(step))
		}
		attend := func(step, stage sym.Expr, carried []*ir.Value) []*ir.Value {
			state, outputs := unpackSoftmaxState(carried)
			dots := k.zeros(keys/mmaColumns, mmaLanes)
			for depth := 0; depth < a.depth; depth += mmaDepth {
				x := q.loadFragments(zero, row, sym.Const(depth))
				key.multiply([]*ir.Value{x}, stage, zero, depth, dots)
			}
			weights, state, correction := b.softmaxStep(k.fragmentOf(dots...), row, step, state)
			for i := range outputs {
				outputs[i] = k.scaleRows(outputs[i], correction)
			}
			for i, x := range b.asOperands(weights) {
				v.multiply([]*ir.Value{x}, stage, zero, mmaDepth*i, outputs)
			}
			return state.carriedWith(outputs...)
		}
		q.fill(b.scope, everyone, zero, b.firstQuery, zero)
		columns := roundUp(a.features, quadThreads*chunkLanes)
		carried := k.newSoftmaxState().carriedWith(k.zeros(columns/mmaColumns, mmaLanes)...)
		state, outputs := unpackSoftmaxState(k.multistage(b.steps, stages, carried, fill, attend))
		b.storeOutput(row, state, outputs...)
	})
}
