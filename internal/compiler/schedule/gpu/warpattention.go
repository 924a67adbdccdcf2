package gpu

import (
	"slices"

	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/tensor"
)

// The sizes of the template.
const (
	warpAttentionKeys               = 64
	fewWarpQueries, manyWarpQueries = 64, 128
)

// residentWarpAttentions returns how many groups with so many queries a multiprocessor's shared memory holds.
func residentWarpAttentions(caps ir.Capabilities, queries, depth, features int) int {
	depth, features = roundUp(depth, swizzleWidth), roundUp(features, swizzleWidth)
	elements := queries*depth + attentionStages*warpAttentionKeys*(depth+features)
	return caps.MaxSharedBytes / tensor.Float16.Bytes(elements)
}

func hasWarpAttention(caps ir.Capabilities, depth, features int) bool {
	return caps.WarpMatrix && caps.AsyncCopy && residentWarpAttentions(caps, fewWarpQueries, depth, features) > 0
}

// warpAttentionShape returns the queries of a group, and how many strips of 16 each of its warps has. Two strips
// share each fragment of K and V. On an H100 that was 1.1 to 1.3 times as fast, and two groups beat one twice as large.
func (a *attention) warpAttentionShape() (queries, strips int) {
	const widestHead = 96    // for which the outputs of two strips fit the registers
	const shortQueries = 256 // which may leave much of a large block empty
	resident := func(queries int) int { return residentWarpAttentions(a.caps, queries, a.depth, a.features) }
	blocks := a.blockCount(manyWarpQueries)
	switch {
	case a.guards.AtMost(a.Query.Size, fewWarpQueries) || a.guards.AtMost(blocks, a.caps.Multiprocessors):
		return fewWarpQueries, 1
	case resident(fewWarpQueries) == 1 && resident(manyWarpQueries) == 1:
		return manyWarpQueries, 1
	case resident(manyWarpQueries) < 2 || max(a.depth, a.features) > widestHead:
		return fewWarpQueries, 1
	case a.guards.AtMost(a.Query.Size, shortQueries) || a.guards.AtMost(blocks, 2*a.caps.Multiprocessors):
		return fewWarpQueries, 1
	}
	return manyWarpQueries, 2
}

// withWarps is FlashAttention-2 (Dao, 2023) on mma.sync: each warp has its own queries, and all share the keys.
func (a *attention) withWarps() *emit.Launch {
	const keys, stages = warpAttentionKeys, attentionStages
	queries, strips := a.warpAttentionShape()
	threads := warpThreads * queries / (strips * mmaRows)
	k := a.newKernel(a.nest, threads)
	k.Caps.GroupMatrix = false // TMA needs the barriers of a warp-specialised kernel.
	q, key, v := a.stageOperands(k, queries, keys, 1, stages)
	everyone := loaders{k.thread, threads}
	top := func(strip int) sym.Expr {
		return k.thread.DivInt(warpThreads).MulInt(strips).AddInt(strip).MulInt(mmaRows)
	}
	var zero sym.Expr
	// The loop carries the softmax state of each strip, and then the outputs of each.
	start := k.newSoftmaxState().carriedWith()
	across := a.outputColumns() / mmaColumns
	ofStrip := func(carried []*ir.Value, strip int) (state, outputs []*ir.Value) {
		return carried[strip*len(start):][:len(start)], carried[strips*len(start)+strip*across:][:across]
	}

	return k.eachGroup(a.blockCount(queries), func(group sym.Expr) {
		b := a.queryBlock(k, group, queries, keys)
		fill := func(step, stage sym.Expr) {
			key.fill(b.scope, everyone, stage, b.firstKey(step), zero)
			v.fill(b.scope, everyone, stage, zero, b.firstKey(step))
		}
		attend := func(step, stage sym.Expr, carried []*ir.Value) []*ir.Value {
			dots := k.zeros(strips*keys/mmaColumns, mmaLanes)
			for depth := 0; depth < a.depth; depth += mmaDepth {
				var x []*ir.Value
				for strip := range strips {
					x = append(x, q.loadFragments(zero, top(strip), sym.Const(depth)))
				}
				key.multiply(key.elem, x, stage, zero, depth, dots)
			}
			operands := make([][]*ir.Value, keys/mmaDepth) // for each mmaDepth keys, the weights of each strip
			for strip, ownDots := range equalShares(dots, strips) {
				kept, outputs := ofStrip(carried, strip)
				old, _ := unpackSoftmaxState(kept)
				weights, state, correction := b.softmaxStep(k.fragmentOf(ownDots...), top(strip), step, old)
				copy(kept, state.carriedWith())
				for i := range outputs {
					outputs[i] = k.scaleRows(outputs[i], correction)
				}
				for i, operand := range b.asOperands(weights) {
					operands[i] = append(operands[i], operand)
				}
			}
			for i, x := range operands {
				v.multiply(v.elem, x, stage, zero, mmaDepth*i, carried[strips*len(start):])
			}
			return carried
		}
		q.fill(b.scope, everyone, zero, b.firstQuery, zero)
		carried := slices.Concat(slices.Repeat(start, strips), k.zeros(strips*across, mmaLanes))
		carried = k.multistage(b.steps, stages, carried, fill, attend)
		for strip := range strips {
			kept, outputs := ofStrip(carried, strip)
			state, _ := unpackSoftmaxState(kept)
			b.storeOutput(top(strip), state, outputs...)
		}
	})
}
