package gpu

import (
	"slices"

	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/tensor"
)

// vectorAttention builds attention for one query in each group, as in decoding, where the work is
// to read K and V once. A set of neighbouring threads takes a key, with a vector of the head
// in each thread. Every set has its own online softmax, and they are merged at the end.
type vectorAttention struct {
	*queryBlock
	vectorAttentionShape
	set, member sym.Expr
	heads       []*queryBlock // that share the keys and values. The first is the queryBlock.
}

type vectorAttentionShape struct {
	lanes       int
	setThreads  int
	sets        int // in a group
	setKeys     int // that a set takes in a step
	sharedHeads int // that a group takes
}

func (a *attention) vectorShape() vectorAttentionShape {
	const vectorsInFlight = 4 // of K, and as many of V, for each thread
	const mostThreads = 512   // On an H200 half as many were 10% faster than a quarter, where the groups fill the device.
	s := vectorAttentionShape{lanes: vectorBits / a.Operand.Bits(), sharedHeads: a.sharedHeads()}
	vectors := ceilDiv(max(a.depth, a.features), s.lanes)
	threads := a.groupThreads(mostThreads / 2)
	if a.guards.AtMost(a.blockCount(1), a.caps.Multiprocessors) { // What counts is then the time of one group.
		threads = a.groupThreads(mostThreads)
	}
	s.setThreads = min(ceilPower(vectors), a.caps.SubgroupSize, threads)
	setBytes := tensor.Float32.Bytes(s.sharedHeads * (roundUp(vectors, s.setThreads)*s.lanes + 2))
	s.sets = min(threads/s.setThreads, floorPower(a.caps.MaxSharedBytes/setBytes))
	s.setKeys = max(vectorsInFlight/ceilDiv(vectors, s.setThreads), 1)
	return s
}

// sharedHeads returns how many query heads of grouped-query attention a group should take, so as to read their keys once.
func (a *attention) sharedHeads() int {
	const mostHeads = 4 // whose queries and outputs fit the registers
	if len(a.Batch) == 0 || a.ranges != nil || a.caps.SubgroupSize < warpThreads {
		return 1
	}
	head := last(a.Batch)
	count, fixed := head.Size.Int()
	if !fixed || a.K.DependsOn(head) || a.V.DependsOn(head) || a.FirstKey.DependsOn(head) || a.Keys.DependsOn(head) {
		return 1
	}
	for heads := mostHeads; heads > 1; heads-- {
		if count%heads == 0 && !a.guards.AtMost(a.blockCount(1), heads*a.caps.Multiprocessors) {
			return heads
		}
	}
	return 1
}

// suitsVectors reports whether there are too few queries for a tile, and K and V lie head by head.
func (a *attention) suitsVectors() bool {
	const fewQueries = 4
	return a.guards.AtMost(a.Query.Size, fewQueries) && !a.k.transposed && a.v.transposed
}

func (a *attention) withVectors() *emit.Launch {
	s := a.vectorShape()
	k := a.newKernel(a.nest, s.sets*s.setThreads)
	k.shortenLookups(a.nest)
	w := &vectorAttention{vectorAttentionShape: s}
	w.set = k.thread.DivInt(s.setThreads)
	w.member = k.thread.ModInt(s.setThreads)
	return k.eachGroup(a.blockCount(1).DivInt(s.sharedHeads), func(group sym.Expr) {
		w.findHeads(a, k, group)
		w.prefetch()
		// For each head the loop carries the set's maximum, its sum, and the thread's outputs.
		var queries [][]*ir.Value
		var carried []*ir.Value
		for _, head := range w.heads {
			queries = append(queries, w.loadHead(a.Q, head.bindQuery(sym.Expr{}), a.Depth, a.depth))
			carried = append(carried, k.minusInfinity(), k.Float(ir.F32, 0))
			carried = append(carried, k.zeros(len(w.columns(a.features)), s.lanes)...)
		}
		carried = k.Repeat(w.steps, carried, func(step sym.Expr, carried []*ir.Value) (next []*ir.Value) {
			keys, values := w.loadStep(step)
			for i, state := range w.states(carried) {
				next = append(next, w.attend(w.heads[i], step, queries[i], keys, values, state)...)
			}
			return next
		})
		w.mergeSets(w.states(carried))
	})
}

func (w *vectorAttention) states(carried []*ir.Value) [][]*ir.Value {
	return slices.Collect(slices.Chunk(carried, len(carried)/w.sharedHeads))
}

// findHeads sets the heads of a group.
func (w *vectorAttention) findHeads(a *attention, k *kernelBuilder, group sym.Expr) {
	sizes := append(sym.Sizes(a.batchAndSplit()), a.Query.Size)
	if w.sharedHeads > 1 {
		axis := len(a.Batch) - 1
		point := sym.Unflatten(group, loop.Replace(sizes, axis, sizes[axis].DivInt(w.sharedHeads)))
		group = sym.Flatten(loop.Replace(point, axis, point[axis].MulInt(w.sharedHeads)), sizes)
	}
	w.queryBlock = a.queryBlock(k, group, 1, w.sets*w.setKeys)
	if a.split == nil && a.guards.AtMost(a.Key.Size, w.stepKeys) {
		w.steps = sym.Const(1) // With no loop, the loads start sooner, and no page is looked up twice.
	}
	w.heads = []*queryBlock{w.queryBlock}
	for i := 1; i < w.sharedHeads; i++ {
		other := *w.queryBlock
		other.scope = w.scope.With(last(a.Batch), last(a.Batch).Expr().AddInt(i))
		w.heads = append(w.heads, &other)
	}
}

// columns returns where each of the thread's vectors starts in a head of the given size.
func (w *vectorAttention) columns(size int) []sym.Expr {
	var starts []sym.Expr
	for first := 0; first < size; first += w.setThreads * w.lanes {
		starts = append(starts, w.member.MulInt(w.lanes).AddInt(first))
	}
	return starts
}

// loadHead returns the thread's vectors of Q, K or V along a head, with zeros past its end.
func (w *vectorAttention) loadHead(e *loop.Expr, row *emit.Scope, along *sym.Var, size int) (vectors []*ir.Value) {
	k := w.builder
	for _, first := range w.columns(size) {
		s := k.bind(row, []*sym.Var{along}, first, w.lanes)
		value := k.Splat(s.Value(e), w.lanes)
		if mask := s.Mask(w.lanes); mask != nil && (e.Kind != loop.Element || !e.DependsOn(along)) {
			value = k.Select(mask, value, k.Bits(value.Type, 0))
		}
		vectors = append(vectors, value)
	}
	return vectors
}

// column returns the place in a step of the set's i-th key.
func (w *vectorAttention) column(i int) sym.Expr { return w.set.AddInt(i * w.sets) }

func (w *vectorAttention) bindKey(step sym.Expr, i int) *emit.Scope {
	key := w.firstKey(step).Add(w.column(i))
	return w.scope.With(w.Key, key).Masked(w.isSeen(w.firstQuery, key))
}

// prefetch has the cache fetch the keys and values of the first step, while the kernel ahead still makes the queries.
func (w *vectorAttention) prefetch() {
	k := w.builder
	if !k.Caps.Overlap || w.K.Kind != loop.Element || w.V.Kind != loop.Element {
		return
	}
	for i := range w.setKeys {
		key := w.bindKey(sym.Expr{}, i)
		k.prefetch(k.bind(key, []*sym.Var{w.Depth}, w.member.MulInt(w.lanes), 1), w.K)
		k.prefetch(k.bind(key, []*sym.Var{w.Feature}, w.member.MulInt(w.lanes), 1), w.V)
	}
}

func (w *vectorAttention) loadStep(step sym.Expr) (keys, values [][]*ir.Value) {
	for i := range w.setKeys {
		row := w.bindKey(step, i)
		keys = append(keys, w.loadHead(w.K, row, w.Depth, w.depth))
		values = append(values, w.loadHead(w.V, row, w.Feature, w.features))
	}
	return keys, values
}

// attend takes in the set's keys of one step, and returns a head's new maximum, sum and outputs.
func (w *vectorAttention) attend(
	head *queryBlock, step sym.Expr, query []*ir.Value, keys, values [][]*ir.Value, state []*ir.Value,
) []*ir.Value {
	k := w.builder
	rowMax, rowSum, outputs := state[0], state[1], state[2:]
	dots := make([]*ir.Value, w.setKeys)
	for i := range dots {
		sum := k.Float(ir.F32, 0)
		key := k.fragmentOf(keys[i]...)
		for j, x := range k.fragmentOf(query...) {
			sum = k.MultiplyAdd(x, key[j], sum)
		}
		dots[i] = k.butterfly(ir.Add, sum, w.setThreads)
	}
	scores := head.scores(step, dots, func(i int) (sym.Expr, sym.Expr) { return sym.Expr{}, w.column(i) })

	newMax := k.Op(ir.Max, rowMax, k.combine(ir.Max, scores))
	correction := w.weight(rowMax, newMax)
	rowSum = k.Mul(rowSum, correction)
	for j := range outputs {
		outputs[j] = k.Mul(outputs[j], correction)
	}
	for i, score := range scores {
		weight := w.weight(score, newMax)
		rowSum = k.Add(rowSum, weight)
		for j := range outputs {
			outputs[j] = k.MultiplyAdd(weight, values[i][j], outputs[j])
		}
	}
	return append([]*ir.Value{newMax, rowSum}, outputs...)
}

// mergeSets adds up the sets' results: by shuffles within a subgroup, and then through shared memory.
// It stores them with a feature for each thread.
func (w *vectorAttention) mergeSets(states [][]*ir.Value) {
	k := w.builder
	together := min(max(k.Caps.SubgroupSize/w.setThreads, 1), w.sets) // sets
	parts := w.sets / together
	width := len(w.columns(w.features)) * w.setThreads * w.lanes
	maxima := k.newSharedArray(tensor.Float32, len(states)*parts)
	sums := k.newSharedArray(tensor.Float32, len(states)*parts)
	partials := k.newSharedArray(tensor.Float32, len(states)*parts*width)
	for i, state := range states {
		state = w.mergeInSubgroup(state, together)
		part := w.set.DivInt(together).AddInt(i * parts)
		k.If(k.isZero(w.set.ModInt(together)), func() {
			k.If(k.isZero(w.member), func() {
				maxima.store(part, state[0])
				sums.store(part, state[1])
			})
			for j, feature := range w.columns(w.features) {
				partials.store(part.MulInt(width).Add(feature), state[2+j])
			}
		})
	}
	k.Barrier()
	results := len(states) * w.features
	for first := 0; first < results; first += w.sets * w.setThreads {
		result := k.thread.AddInt(first)
		k.If(k.below(result, sym.Const(results)), func() {
			k.Pin()
			i, feature := result.DivInt(w.features).ModInt(len(states)), result.ModInt(w.features)
			partMaxima := k.fragmentOf(maxima.load(i.MulInt(parts), parts))
			partSums := k.fragmentOf(sums.load(i.MulInt(parts), parts))
			rowMax := k.combine(ir.Max, partMaxima)
			rowSum, output := k.Float(ir.F32, 0), k.Float(ir.F32, 0)
			for part := range parts {
				correction := w.weight(partMaxima[part], rowMax)
				rowSum = k.MultiplyAdd(partSums[part], correction, rowSum)
				partial := partials.load(i.MulInt(parts).AddInt(part).MulInt(width).Add(feature), 1)
				output = k.MultiplyAdd(partial, correction, output)
			}
			w.finish(i, feature, rowMax, rowSum, output)
		})
	}
}

// mergeInSubgroup returns the state of some neighbouring sets together.
func (w *vectorAttention) mergeInSubgroup(state []*ir.Value, sets int) []*ir.Value {
	k := w.builder
	overSets := func(op ir.Op, v *ir.Value) *ir.Value {
		for distance := w.setThreads; distance < sets*w.setThreads; distance *= 2 {
			v = k.Op(op, v, k.ShuffleXor(v, distance))
		}
		return v
	}
	merged := []*ir.Value{overSets(ir.Max, state[0])}
	correction := w.weight(state[0], merged[0])
	merged = append(merged, overSets(ir.Add, k.Mul(state[1], correction)))
	for _, output := range state[2:] {
		lanes := k.fragmentOf(k.Mul(output, correction))
		for i := range lanes {
			lanes[i] = overSets(ir.Add, lanes[i])
		}
		merged = append(merged, k.Pack(lanes...))
	}
	return merged
}

// finish stores a feature of the group's i-th head.
func (w *vectorAttention) finish(i, feature sym.Expr, rowMax, rowSum, output *ir.Value) {
	k := w.builder
	head := *w.queryBlock
	if w.sharedHeads > 1 {
		head.scope = w.scope.With(last(w.Batch), last(w.Batch).Expr().Add(i))
	}
	if w.split != nil {
		w.storeSplitState(head.bindQuery(sym.Expr{}).Masked(k.isZero(feature)), rowMax, rowSum)
	} else {
		output = k.Op(ir.Div, output, rowSum)
	}
	k.Commit(head.epilogue(sym.Expr{}, 0)(sym.Expr{}, feature, output))
}
