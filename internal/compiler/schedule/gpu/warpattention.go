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

// warpAttention builds the kernel of a block of queries.
type warpAttention struct {
	*queryBlock
	strips                int // of a warp
	queries, keys, values *stagedOperand
}

// stripSums is what the main loop carries for a warp's strips.
type stripSums struct {
	states  []softmaxState
	outputs []*ir.Value // strip after strip
}

func (s stripSums) values() (carried []*ir.Value) {
	for _, state := range s.states {
		carried = append(carried, state.carriedWith()...)
	}
	return append(carried, s.outputs...)
}

// unpack undoes stripSums.values.
func (w *warpAttention) unpack(carried []*ir.Value) stripSums {
	s := stripSums{states: make([]softmaxState, w.strips)}
	for i := range s.states {
		s.states[i], carried = unpackSoftmaxState(carried)
	}
	s.outputs = carried
	return s
}

// withWarps is FlashAttention-2 (Dao, 2023) on mma.sync: each warp has its own queries, and all share the keys.
func (a *attention) withWarps() *emit.Launch {
	const keys, stages = warpAttentionKeys, attentionStages
	queries, strips := a.warpAttentionShape()
	threads := warpThreads * queries / (strips * mmaRows)
	k := a.newKernel(a.nest, threads)
	k.Caps.GroupMatrix = false // TMA needs the barriers of a warp-specialised kernel.
	w := &warpAttention{strips: strips}
	w.queries, w.keys, w.values = a.stageOperands(k, queries, keys, 1, stages)
	everyone := loaders{k.thread, threads}
	first := stripSums{states: slices.Repeat([]softmaxState{k.newSoftmaxState()}, strips)}
	var zero sym.Expr

	return k.eachGroup(a.blockCount(queries), func(group sym.Expr) {
		w.queryBlock = a.queryBlock(k, group, queries, keys)
		fill := func(step, stage sym.Expr) {
			w.keys.fill(w.scope, everyone, stage, w.firstKey(step), zero)
			w.values.fill(w.scope, everyone, stage, zero, w.firstKey(step))
		}
		w.queries.fill(w.scope, everyone, zero, w.firstQuery, zero)
		first.outputs = k.zeros(strips*a.outputColumns()/mmaColumns, mmaLanes)
		sums := w.unpack(k.multistage(w.steps, stages, first.values(), fill, w.takeStep))
		for strip, outputs := range equalShares(sums.outputs, strips) {
			w.storeOutput(w.top(strip), sums.states[strip], outputs...)
		}
	})
}

// top returns where one of the warp's strips starts in the block.
func (w *warpAttention) top(strip int) sym.Expr {
	warp := w.builder.thread.DivInt(warpThreads)
	return warp.MulInt(w.strips).AddInt(strip).MulInt(mmaRows)
}

// dots returns the products of each strip with the keys in a stage.
func (w *warpAttention) dots(stage sym.Expr) [][]*ir.Value {
	var zero sym.Expr
	dots := w.builder.zeros(w.strips*warpAttentionKeys/mmaColumns, mmaLanes)
	for depth := 0; depth < w.depth; depth += mmaDepth {
		var x []*ir.Value
		for strip := range w.strips {
			x = append(x, w.queries.loadFragments(zero, w.top(strip), sym.Const(depth)))
		}
		w.keys.multiply(w.keys.elem, x, stage, zero, depth, dots)
	}
	return equalShares(dots, w.strips)
}

// takeStep takes in the keys and values in a stage.
func (w *warpAttention) takeStep(step, stage sym.Expr, carried []*ir.Value) []*ir.Value {
	k := w.builder
	sums := w.unpack(carried)
	outputs := equalShares(sums.outputs, w.strips)
	operands := make([][]*ir.Value, warpAttentionKeys/mmaDepth) // for each mmaDepth keys, the weights of each strip
	for strip, dots := range w.dots(stage) {
		weights, state, correction := w.softmaxStep(k.fragmentOf(dots...), w.top(strip), step, sums.states[strip])
		sums.states[strip] = state
		for i, output := range outputs[strip] {
			outputs[strip][i] = k.scaleRows(output, correction)
		}
		for i, operand := range w.asOperands(weights) {
			operands[i] = append(operands[i], operand)
		}
	}
	for i, x := range operands {
		w.values.multiply(w.values.elem, x, stage, sym.Expr{}, mmaDepth*i, sums.outputs)
	}
	return sums.values()
}
