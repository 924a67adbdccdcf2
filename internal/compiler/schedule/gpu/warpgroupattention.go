package gpu

import (
	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
)

// warpgroupAttention builds attention after FlashAttention-3 (Shah et al., 2024): a persistent,
// warp-specialised kernel on wgmma, in which Q, K and V each have a pipeline.
type warpgroupAttention struct {
	*kernelBuilder
	attention           *attention
	queries, keys       int // in a block
	q, k, v             *stagedOperand
	qPipe, kPipe, vPipe *pipeline
	grid                persistentGrid
}

const attentionStages = 2

// withWarpgroups gives each of one or two consumers 64 queries.
func (a *attention) withWarpgroups() *emit.Launch {
	consumers := 2
	if a.guards.AtMost(a.Query.Size, wgmmaRows) || a.guards.AtMost(a.blockCount(wgmmaRows), a.caps.Multiprocessors) {
		consumers = 1
	}
	// A wide head leaves neither the registers nor the shared memory for long steps.
	isWide := max(a.depth, a.features) > maxHead/2
	keys := a.evenStep(128)
	if isWide || a.guards.AtMost(a.Key.Size, 64) {
		keys = a.evenStep(64)
	}
	queryStages := attentionStages
	if isWide && consumers > 1 {
		queryStages = 1
	}
	k := a.newSpecialisedKernel(a.nest, consumers)
	w := &warpgroupAttention{kernelBuilder: k, attention: a, queries: consumers * wgmmaRows, keys: keys}
	w.q, w.k, w.v = a.stageOperands(k, w.queries, keys, queryStages, attentionStages)
	w.qPipe = w.newPipeline(queryStages, consumers, w.q)
	w.kPipe = w.newPipeline(attentionStages, consumers, w.k)
	w.vPipe = w.newPipeline(attentionStages, consumers, w.v)
	w.grid = a.persistentGrid(w.queries)
	w.specialise(consumers, []*pipeline{w.qPipe, w.kPipe, w.vPipe}, w.produce, w.consume)
	return w.Launch(w.grid.groups)
}

// evenStep returns the keys of a step, at most longest, that cover a fixed number of keys with the least padding.
func (a *attention) evenStep(longest int) int {
	keys, fixed := a.Key.Size.Int()
	// Where the keys are contiguous, a block must be whole panels. A mask's edge is shortest in square blocks.
	if !fixed || a.k.transposed || !a.v.transposed || a.isTriangular() {
		return longest
	}
	return roundUp(ceilDiv(keys, ceilDiv(keys, longest)), mmaDepth)
}

func (w *warpgroupAttention) eachBlock(body blockVisitor) {
	w.attention.eachBlock(w.kernelBuilder, w.grid, w.queries, w.keys, body)
}

func (w *warpgroupAttention) produce(thread sym.Expr) {
	var zero sym.Expr
	w.eachBlock(func(b *queryBlock, round, start sym.Expr) {
		w.qPipe.produce(b.scope, thread, round, zero, b.firstQuery)
		w.Loop(b.steps, func(step sym.Expr) {
			w.kPipe.produce(b.scope, thread, start.Add(step), zero, b.firstKey(step))
			w.vPipe.produce(b.scope, thread, start.Add(step), b.firstKey(step), zero)
		})
	})
}

func (w *warpgroupAttention) consume(consumer sym.Expr) {
	w.eachBlock(func(b *queryBlock, round, start sym.Expr) {
		w.attend(b, consumer.MulInt(wgmmaRows), round, start)
	})
}

// issueQK starts the products of the warpgroup's queries, from row, with the keys at a position.
func (w *warpgroupAttention) issueQK(row, round, position sym.Expr) *ir.Value {
	stage := w.kPipe.acquire(position)
	dots := w.Through(ir.GroupFence, 0, w.zeros(1, w.keys/2)...)[0]
	for depth := 0; depth < w.attention.depth; depth += mmaDepth {
		a, x := w.q.descriptor(w.qPipe.stage(round), row, depth)
		b, y := w.k.descriptor(stage, sym.Expr{}, depth)
		accumulates := w.Int(ir.Bool, int64(depth))
		dots = w.GroupMultiply(ir.GroupProduct{Elem: w.q.elem, A: a, B: b}, dots, accumulates, x, y)
	}
	w.Signal(ir.GroupCommit, 0)
	return dots
}

// issuePV starts to add the weighted values at a position, which has been acquired, to output.
func (w *warpgroupAttention) issuePV(position sym.Expr, output *ir.Value, weights []*ir.Value) *ir.Value {
	stage := w.vPipe.stage(position)
	fenced := w.Through(ir.GroupFence, 0, append([]*ir.Value{output}, weights...)...)
	output = fenced[0]
	for i, x := range fenced[1:] {
		b, y := w.v.descriptor(stage, sym.Expr{}, mmaDepth*i)
		output = w.GroupMultiply(ir.GroupProduct{Elem: w.v.elem, B: b}, output, w.Int(ir.Bool, 1), x, y)
	}
	w.Signal(ir.GroupCommit, 0)
	return output
}

// attend does a consumer's queries, from the block's row top. Each step's softmax
// runs while the tensor cores apply the weights of the step before.
func (w *warpgroupAttention) attend(b *queryBlock, top, round, start sym.Expr) {
	row := top.Add(w.warpRowInWarpgroup())
	// softmax waits for a step's products, while so many later batches of wgmma still run.
	softmax := func(dots *ir.Value, running int, step sym.Expr, old softmaxState) (fragment, softmaxState, perRow) {
		dots = w.Through(ir.GroupWait, running, dots)[0]
		w.kPipe.release(start.Add(step), nil)
		weights, state, correction := b.softmaxStep(w.fragmentOf(dots), row, step, old)
		// Waiting for the values here also keeps ptxas from moving the wait for the output ahead of the softmax.
		w.vPipe.acquire(start.Add(step))
		return weights, state, correction
	}
	awaitPV := func(step sym.Expr, output *ir.Value) *ir.Value {
		output = w.Through(ir.GroupWait, 0, output)[0]
		w.vPipe.release(start.Add(step), nil)
		return output
	}

	w.qPipe.acquire(round)
	weights, state, _ := softmax(w.issueQK(top, round, start), 0, sym.Expr{}, w.newSoftmaxState())
	output := w.zeros(1, w.attention.outputColumns()/2)[0]
	carried := append(state.carriedWith(output), b.asOperands(weights)...)
	lastStep := b.steps.AddInt(-1)
	carried = w.Repeat(lastStep, carried, func(step sym.Expr, carried []*ir.Value) []*ir.Value {
		state, rest := unpackSoftmaxState(carried)
		dots := w.issueQK(top, round, start.Add(step).AddInt(1))
		output := w.issuePV(start.Add(step), rest[0], rest[1:])
		weights, state, correction := softmax(dots, 1, step.AddInt(1), state)
		output = w.scaleRows(awaitPV(step, output), correction)
		return append(state.carriedWith(output), b.asOperands(weights)...)
	})
	w.qPipe.release(round, nil)
	state, rest := unpackSoftmaxState(carried)
	output = w.issuePV(start.Add(lastStep), rest[0], rest[1:])
	b.storeOutput(row, state, awaitPV(lastStep, output))
}
