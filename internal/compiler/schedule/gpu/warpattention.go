package gpu

import (
	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/tensor"
)

// The sizes of the template. It takes fewer queries where that fills the device, or where more do not fit.
const (
	warpAttentionKeys               = 64
	fewWarpQueries, manyWarpQueries = 64, 128
)

func warpAttentionFits(caps ir.Capabilities, queries, depth, features int) bool {
	depth, features = roundUp(depth, swizzleWidth), roundUp(features, swizzleWidth)
	elements := queries*depth + attentionStages*warpAttentionKeys*(depth+features)
	return tensor.Float16.Bytes(elements) <= caps.MaxSharedBytes
}

func hasWarpAttention(caps ir.Capabilities, depth, features int) bool {
	return caps.WarpMatrix && caps.AsyncCopy && warpAttentionFits(caps, fewWarpQueries, depth, features)
}

// withWarps is FlashAttention-2 (Dao, 2023) on mma.sync: each warp has 16 queries, and all share the keys.
func (a *attention) withWarps() *emit.Launch {
	const keys, stages = warpAttentionKeys, attentionStages
	queries := manyWarpQueries
	isSmall := a.guards.AtMost(a.Query.Size, fewWarpQueries) ||
		a.guards.AtMost(a.blockCount(queries), a.caps.Multiprocessors)
	if isSmall || !warpAttentionFits(a.caps, queries, a.depth, a.features) {
		queries = fewWarpQueries
	}
	threads := warpThreads * queries / mmaRows
	k := a.newKernel(a.nest, threads)
	k.Caps.GroupMatrix = false // TMA needs the barriers of a warp-specialised kernel.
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
				key.multiply(key.elem, []*ir.Value{x}, stage, zero, depth, dots)
			}
			weights, state, correction := b.softmaxStep(k.fragmentOf(dots...), row, step, state)
			for i := range outputs {
				outputs[i] = k.scaleRows(outputs[i], correction)
			}
			for i, x := range b.asOperands(weights) {
				v.multiply(v.elem, []*ir.Value{x}, stage, zero, mmaDepth*i, outputs)
			}
			return state.carriedWith(outputs...)
		}
		q.fill(b.scope, everyone, zero, b.firstQuery, zero)
		carried := k.newSoftmaxState().carriedWith(k.zeros(a.outputColumns()/mmaColumns, mmaLanes)...)
		state, outputs := unpackSoftmaxState(k.multistage(b.steps, stages, carried, fill, attend))
		b.storeOutput(row, state, outputs...)
	})
}
