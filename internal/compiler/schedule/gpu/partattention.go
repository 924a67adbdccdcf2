package gpu

import (
	"slices"

	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/tensor"
)

// partAttention builds float32 attention on tensor cores, from the bfloat16 parts of parts.go. Q, K and V
// are split on their way to shared memory, and the weights in registers. Each warp has 16 queries.
type partAttention struct {
	*kernelBuilder
	attention     *attention
	queries, keys int              // in a block
	q, k, v       []*stagedOperand // their parts
	// For wgmma. A stage of Q holds the queries of one consumer.
	qPipe, kPipe, vPipe *pipeline
	grid                persistentGrid
}

// widestPartHead is the widest whose outputs and one step's share of them fit the registers.
const widestPartHead = 128

func (a *attention) canUseParts() bool {
	return a.Operand == tensor.Float32 && a.caps.AsyncCopy && a.gainsFromParts(partCount(a.AllowTF32))
}

// suitsParts reports whether withParts takes the attention, and should be faster than multiply-adds.
func (a *attention) suitsParts() bool {
	const narrowestHead = 32 // In a shallower sum, multiply-adds are the more accurate.
	const fewRows = 32       // of queries or keys, which leave most of a block empty
	if !a.canUseParts() || a.depth < narrowestHead || max(a.depth, a.features) > widestPartHead {
		return false
	}
	return a.partBytes(partConsumers*wgmmaRows, 1) <= a.caps.MaxSharedBytes &&
		!a.guards.AtMost(sym.Min(a.Query.Size, a.Key.Size), fewRows)
}

// partKeys returns the keys of a step. Wide heads leave shared memory no room for long steps.
func (a *attention) partKeys() int {
	if max(a.depth, a.features) > swizzleWidth {
		return swizzleWidth / 2
	}
	return swizzleWidth
}

// partBytes returns the shared memory for the parts of so many queries, and of so many stages of keys and values.
func (a *attention) partBytes(queries, stages int) int {
	depth, features := roundUp(a.depth, swizzleWidth), roundUp(a.features, swizzleWidth)
	return partType.Bytes(partCount(a.AllowTF32) * (queries*depth + stages*a.partKeys()*(depth+features)))
}

func (a *attention) withParts() *emit.Launch {
	queries := partConsumers * wgmmaRows
	if a.guards.AtMost(a.Query.Size, wgmmaRows) || a.guards.AtMost(a.blockCount(wgmmaRows), a.caps.Multiprocessors) {
		queries = wgmmaRows
	}
	w := &partAttention{attention: a, queries: queries, keys: a.partKeys()}
	if a.caps.GroupMatrix {
		return w.withWarpgroups()
	}
	return w.withWarps()
}

// stageOperands allocates the parts' shared memory.
func (w *partAttention) stageOperands(queries, queryStages, keyStages int) {
	a := w.attention
	stageParts := func(o operand, block blockShape, stages int) (parts []*stagedOperand) {
		if _, width := orient(o, block.outer, block.depth); width < swizzleWidth {
			o.transposed = !o.transposed // A short step's keys make no whole line.
		}
		for _, part := range partsOf(o.value, partCount(a.AllowTF32)) {
			o.value = part
			parts = append(parts, w.stage(o, partType, a.Batch, staging{block, stages, false}))
		}
		return parts
	}
	depth, features := roundUp(a.depth, swizzleWidth), roundUp(a.features, swizzleWidth)
	w.q = stageParts(a.q, blockShape{queries, depth}, queryStages)
	w.k = stageParts(a.k, blockShape{w.keys, depth}, keyStages)
	w.v = stageParts(a.v, blockShape{features, w.keys}, keyStages)
}

// withWarps uses mma.sync. The whole group splits each step's keys and values, and then multiplies them.
func (w *partAttention) withWarps() *emit.Launch {
	a := w.attention
	threads := w.queries / mmaRows * warpThreads
	w.kernelBuilder = a.newKernel(a.nest, threads)
	w.stageOperands(w.queries, 1, 1)
	row := w.thread.DivInt(warpThreads).MulInt(mmaRows)
	var zero sym.Expr
	return w.eachGroup(a.blockCount(w.queries), func(group sym.Expr) {
		b := a.queryBlock(w.kernelBuilder, group, w.queries, w.keys)
		fill := func(parts []*stagedOperand, outer, depth sym.Expr) {
			for _, part := range parts {
				part.fill(b.scope, loaders{w.thread, threads}, zero, outer, depth)
			}
		}
		multiplyQK := func(step sym.Expr) fragment {
			w.Barrier()
			fill(w.k, b.firstKey(step), zero)
			fill(w.v, zero, b.firstKey(step))
			w.Barrier()
			x := make(partOperand, ceilDiv(a.depth, mmaDepth))
			for block := range x {
				for _, part := range w.q {
					x[block] = append(x[block], part.loadFragments(zero, row, sym.Const(block*mmaDepth)))
				}
			}
			return w.warpMultiplyParts(x, w.k, zero, w.keys)
		}
		multiplyPV := func(_ sym.Expr, weights partOperand) fragment {
			return w.warpMultiplyParts(weights, w.v, zero, a.outputColumns())
		}
		fill(w.q, b.firstQuery, zero)
		w.attend(b, row, multiplyQK, multiplyPV)
	})
}

// withWarpgroups uses wgmma in a persistent kernel, whose producer does the splitting.
func (w *partAttention) withWarpgroups() *emit.Launch {
	a := w.attention
	consumers := w.queries / wgmmaRows
	queryStages := consumers
	if a.partBytes(2*w.queries, attentionStages) <= a.caps.MaxSharedBytes-barrierBytes {
		queryStages *= 2
	}
	w.kernelBuilder = a.newSpecialisedKernel(a.nest, consumers)
	w.stageOperands(wgmmaRows, queryStages, attentionStages)
	w.qPipe = w.newPipeline(queryStages, 1, w.q...)
	w.kPipe = w.newPipeline(attentionStages, consumers, w.k...)
	w.vPipe = w.newPipeline(attentionStages, consumers, w.v...)
	w.grid = a.persistentGrid(w.queries)
	w.specialise(consumers, []*pipeline{w.qPipe, w.kPipe, w.vPipe}, w.produce, w.consume)
	return w.Launch(w.grid.groups)
}

func (w *partAttention) eachBlock(body blockVisitor) {
	w.attention.eachBlock(w.kernelBuilder, w.grid, w.queries, w.keys, body)
}

func (w *partAttention) produce(thread sym.Expr) {
	var zero sym.Expr
	consumers := w.queries / wgmmaRows
	w.eachBlock(func(b *queryBlock, round, start sym.Expr) {
		fill := func(p *pipeline, position, outer, depth sym.Expr) {
			w.Pin() // There are no registers to keep addresses in.
			p.produce(b.scope, thread, position, depth, slices.Repeat([]sym.Expr{outer}, len(p.operands))...)
		}
		// The loads pass through registers, so the producer waits for each: it asks the cache a step ahead.
		prefetch := func(step sym.Expr) {
			a, warpgroup := w.attention, loaders{thread, ir.WarpgroupThreads}
			a.k.prefetch(w.kernelBuilder, b.scope, warpgroup, b.firstKey(step), zero, blockShape{w.keys, a.depth})
			a.v.prefetch(w.kernelBuilder, b.scope, warpgroup, zero, b.firstKey(step), blockShape{a.features, w.keys})
		}
		prefetch(zero)
		w.Loop(sym.Const(consumers), func(consumer sym.Expr) {
			fill(w.qPipe, round.MulInt(consumers).Add(consumer), b.firstQuery.Add(consumer.MulInt(wgmmaRows)), zero)
		})
		w.Loop(b.steps, func(step sym.Expr) {
			prefetch(step.AddInt(1))
			fill(w.kPipe, start.Add(step), b.firstKey(step), zero)
			fill(w.vPipe, start.Add(step), zero, b.firstKey(step))
		})
	})
}

func (w *partAttention) consume(consumer sym.Expr) {
	w.eachBlock(func(b *queryBlock, round, start sym.Expr) {
		own := round.MulInt(w.queries / wgmmaRows).Add(consumer)
		queryStage := w.qPipe.acquire(own)
		multiplyQK := func(step sym.Expr) fragment {
			dots := w.groupMultiplyQK(queryStage, w.kPipe.acquire(start.Add(step)))
			w.kPipe.release(start.Add(step), nil)
			isLast := w.below(b.steps.AddInt(-1), step.AddInt(1))
			w.qPipe.release(own, isLast)
			return dots
		}
		multiplyPV := func(step sym.Expr, weights partOperand) fragment {
			stage := w.vPipe.acquire(start.Add(step))
			products := w.groupMultiplyParts(weights, w.v, stage, b.outputColumns(), func() {})
			w.vPipe.release(start.Add(step), nil)
			return products
		}
		w.attend(b, consumer.MulInt(wgmmaRows).Add(w.warpRowInWarpgroup()), multiplyQK, multiplyPV)
	})
}

// groupMultiplyQK returns the scaled products of a stage of queries with one of keys.
func (w *partAttention) groupMultiplyQK(queryStage, keyStage sym.Expr) fragment {
	dots := w.Through(ir.GroupFence, 0, w.zeros(1, w.keys/2)...)[0]
	accumulates := w.Int(ir.Bool, 0)
	eachPartPair(len(w.q), ceilDiv(w.attention.depth, mmaDepth), func(block, first, second int) {
		a, x := w.q[first].descriptor(queryStage, sym.Expr{}, block*mmaDepth)
		b, y := w.k[second].descriptor(keyStage, sym.Expr{}, block*mmaDepth)
		dots = w.GroupMultiply(ir.GroupProduct{Elem: partType, A: a, B: b}, dots, accumulates, x, y)
		accumulates = w.Int(ir.Bool, 1)
	})
	w.Signal(ir.GroupCommit, 0)
	return w.fragmentOf(w.Through(ir.GroupWait, 0, dots)...)
}

// attend does the warp's queries, from a row of the block, given the scaled products of a step.
// Tensor cores truncate their sums, so the running outputs are kept outside them.
func (w *partAttention) attend(
	b *queryBlock, row sym.Expr,
	multiplyQK func(step sym.Expr) fragment, multiplyPV func(step sym.Expr, weights partOperand) fragment,
) {
	carried := w.newSoftmaxState().carriedWith(w.zeros(b.outputColumns()/2, 1)...)
	carried = w.Repeat(b.steps, carried, func(step sym.Expr, carried []*ir.Value) []*ir.Value {
		state, outputs := unpackSoftmaxState(carried)
		dots := w.mendOverflows(w.unscaled(multiplyQK(step)), func(block sym.Expr) []*ir.Value {
			return w.exactDots(b, row, b.firstKey(step).Add(block.MulInt(mmaColumns)))
		})
		weights, state, correction := b.softmaxStep(dots, row, step, state)
		shares := w.unscaled(multiplyPV(step, w.splitFragment(weights, len(w.v))))
		shares = w.mendOverflows(shares, func(block sym.Expr) []*ir.Value {
			return w.exactShares(b, weights, b.firstKey(step), block.MulInt(mmaColumns))
		})
		for i, share := range shares {
			outputs[i] = w.MultiplyAdd(outputs[i], correction[i/2%2], share)
		}
		return state.carriedWith(outputs...)
	})
	state, outputs := unpackSoftmaxState(carried)
	b.storeOutput(row, state, w.Pack(outputs...))
}

// exactDots computes the thread's products with mmaColumns keys by multiply-adds, straight from device memory.
func (w *partAttention) exactDots(b *queryBlock, row, firstKey sym.Expr) []*ir.Value {
	return w.Repeat(sym.Const(b.depth), w.zeros(mmaLanes, 1), func(depth sym.Expr, sums []*ir.Value) []*ir.Value {
		for i, sum := range sums {
			query := b.q.load(w.kernelBuilder, b.scope, b.firstQuery.Add(row).Add(w.fragmentRow(i/2)), depth, 1)
			key := b.k.load(w.kernelBuilder, b.scope, firstKey.Add(w.fragmentColumn(i)), depth, 1)
			sums[i] = w.MultiplyAdd(query, key, sum)
		}
		return sums
	})
}

// exactShares is exactDots for a step's weighted values in mmaColumns features.
// The threads of a quad lend their weights in turn.
func (w *partAttention) exactShares(b *queryBlock, weights fragment, firstKey, firstFeature sym.Expr) []*ir.Value {
	quad := w.thread.ModInt(warpThreads).DivInt(quadThreads).MulInt(quadThreads)
	everyThread := w.Int(ir.U32, 1<<warpThreads-1)
	return w.Repeat(sym.Const(quadThreads), w.zeros(mmaLanes, 1), func(lender sym.Expr, sums []*ir.Value) []*ir.Value {
		for i, own := range weights {
			weight := w.Shuffle(own, w.Convert(w.Index(quad.Add(lender)), tensor.Uint32), everyThread)
			key := firstKey.Add(lender.MulInt(2)).AddInt(i/mmaLanes*mmaColumns + i%2)
			for column := range 2 {
				value := b.v.load(w.kernelBuilder, b.scope, firstFeature.Add(w.fragmentColumn(column)), key, 1)
				at := i/2%2*2 + column
				sums[at] = w.MultiplyAdd(weight, value, sums[at])
			}
		}
		return sums
	})
}
