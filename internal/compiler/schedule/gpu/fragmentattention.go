package gpu

import (
	"slices"

	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/tensor"
)

// fragmentAttentionShape is a size of FlashAttention-2 on bare mma.sync.
type fragmentAttentionShape struct {
	warps int
	high  int // blocks of mmaRows queries that a warp takes
	keys  int // in a step
}

// chooseFragmentShape returns a shape whose keys and values fit the 48 KiB of shared memory that NVIDIA's driver allows.
func (a *attention) chooseFragmentShape() fragmentAttentionShape {
	const narrowHead, usualHead = 64, 128
	const fewQueries, manyQueries = 64, 128 // of a group
	const fewKeys, usualKeys, manyKeys = 32, 64, 128
	head := max(a.depth, a.features)
	isSmall := a.guards.AtMost(a.Query.Size, fewQueries) ||
		a.guards.AtMost(a.blockCount(manyQueries), a.caps.Multiprocessors)
	s := fragmentAttentionShape{warps: 8, high: 1, keys: usualKeys}
	switch {
	case head > usualHead || a.guards.AtMost(a.Key.Size, fewKeys):
		s.keys = fewKeys
	case isSmall && head <= narrowHead && !a.guards.AtMost(a.Key.Size, usualKeys): // Few groups want few steps.
		s.keys = manyKeys
	}
	if isSmall {
		s.warps = 4
	} else if head <= narrowHead { // The registers hold twice the queries, which share each load of a key.
		s.warps = 4
		s.high = 2
	}
	return s
}

// fragmentAttention builds the kernel of a block of queries.
type fragmentAttention struct {
	*queryBlock
	shape        fragmentAttentionShape
	keys, values *fragmentBlock
}

// withFragments keeps each warp's queries in its registers. Shared memory holds one
// block of keys and one of values, and each is fetched while the other is multiplied.
func (a *attention) withFragments() *emit.Launch {
	s := a.chooseFragmentShape()
	groupQueries := s.warps * s.high * mmaRows
	depth := roundUp(a.depth, sliceOf(a.Operand))
	k := a.newKernel(a.nest, s.warps*warpThreads)
	keys := newFragmentBlock(a.k, a.Operand, blockShape{s.keys, depth}, chunkOrder)
	values := newFragmentBlock(a.v, a.Operand, blockShape{a.outputColumns(), s.keys}, plainOrder)
	// On an H200 this form was 4 to 8% faster with one block of queries, but no faster with two. bfloat16 has no halves.
	if s.high == 1 && a.Operand == tensor.Float16 {
		keys.order = plainOrder
		keys.inHalves = true
		values.inHalves = true
	}
	keys.place(k, 1)
	values.place(k, 1)
	var zero sym.Expr

	return k.eachGroup(a.blockCount(groupQueries), func(group sym.Expr) {
		f := &fragmentAttention{a.queryBlock(k, group, groupQueries, s.keys), s, keys, values}
		putFirst := keys.fetch(f.scope, f.firstKey(zero), zero)
		queries := f.loadQueries(depth)
		putFirst(zero)

		// The loop carries, for each 16 queries, their softmax state and their outputs.
		fresh := k.newSoftmaxState().carriedWith(k.zeros(a.outputColumns()/wideColumns, wideLanes)...)
		carried := k.Repeat(f.steps, slices.Repeat(fresh, s.high), func(step sym.Expr, carried []*ir.Value) []*ir.Value {
			return f.takeStep(step, queries, carried)
		})
		for i, own := range equalShares(carried, s.high) {
			state, outputs := unpackSoftmaxState(own)
			f.storeOutput(f.top(i), state, outputs...)
		}
	})
}

// top returns where the warp's i-th 16 queries start in the block.
func (f *fragmentAttention) top(i int) sym.Expr {
	warp := f.builder.thread.DivInt(warpThreads)
	return warp.MulInt(f.shape.high).AddInt(i).MulInt(mmaRows)
}

// loadQueries returns the warp's queries: for each slice of the depth, each 16 of them.
func (f *fragmentAttention) loadQueries(depth int) [][]sliceOperands {
	k := f.builder
	slice := sliceOf(f.Operand)
	q := f.q
	q.transposed = false // Each is read once, so it may be read across its memory.
	queries := make([][]sliceOperands, depth/slice)
	for n := range queries {
		for i := range f.shape.high {
			rows := q.loadSlice(k, f.scope, f.Operand, f.firstQuery.Add(f.top(i)), sym.Const(n*slice))
			if f.keys.order == plainOrder {
				rows = []*ir.Value{k.inPlainOrder(rows[0]), k.inPlainOrder(rows[1])}
			}
			queries[n] = append(queries[n], k.interleave(rows[0], rows[1]))
		}
	}
	return queries
}

// takeStep takes in the keys that shared memory holds, and leaves the next step's there.
func (f *fragmentAttention) takeStep(step sym.Expr, queries [][]sliceOperands, carried []*ir.Value) []*ir.Value {
	k, s := f.builder, f.shape
	var zero sym.Expr
	putValues := f.values.fetch(f.scope, zero, f.firstKey(step))
	k.Barrier() // The keys are whole, and the last step's values have been read.
	dots := k.zeros(s.high*s.keys/wideColumns, wideLanes)
	for slice, x := range queries {
		f.keys.multiply(x, zero, slice, dots)
	}
	putValues(zero)
	nextKey := f.firstKey(k.nextStep(step, f.steps, f.steps.Upper()))
	putKeys := f.keys.fetch(f.scope, nextKey, zero)
	k.Barrier() // The values are whole, and the keys have been read.

	var states []softmaxState
	var outputs []*ir.Value
	weights := make([][]sliceOperands, s.keys/sliceOf(f.Operand)) // for each slice of the keys, each 16 queries
	for i, ownDots := range equalShares(dots, s.high) {
		old, ownOutputs := unpackSoftmaxState(equalShares(carried, s.high)[i])
		scores := f.fragmentScores(k.fragmentOf(ownDots...), f.top(i), step)
		state, ownOutputs := f.raiseMaxima(scores, old, ownOutputs)
		ownWeights, state := f.weigh(scores, state)
		states = append(states, state)
		outputs = append(outputs, ownOutputs...)
		for slice, operands := range equalShares(f.asOperands(ownWeights), len(weights)) {
			weights[slice] = append(weights[slice], sliceOperands(operands))
		}
	}
	for slice, x := range weights {
		f.values.multiply(x, zero, slice, outputs)
	}
	putKeys(zero)

	var next []*ir.Value
	for i, own := range equalShares(outputs, s.high) {
		next = append(next, states[i].carriedWith(own...)...)
	}
	return next
}

// raiseMaxima brings the rows' maxima up to the scores, and scales the sums and the outputs to match.
// It is lazy: they lag until some weight of the warp would pass 2^maxLazyExponent.
func (f *fragmentAttention) raiseMaxima(
	scores fragment, old softmaxState, outputs []*ir.Value,
) (softmaxState, []*ir.Value) {
	k := f.builder
	var ownMax perRow
	var reasons []*ir.Value
	for half := range 2 {
		// A NaN need not reach the maximum, for its weight spoils the row anyway.
		ownMax[half] = k.reduceRow(ir.MaxNumber, scores, half)
		reasons = append(reasons, f.outgrows(ownMax[half], old.max[half]))
	}
	raise := func() []*ir.Value {
		k.Pin()
		var state softmaxState
		var correction perRow
		for half := range 2 {
			state.max[half] = k.Op(ir.MaxNumber, old.max[half], k.butterfly(ir.MaxNumber, ownMax[half], quadThreads))
			correction[half] = f.weight(old.max[half], state.max[half])
			state.sum[half] = k.Mul(old.sum[half], correction[half])
		}
		var scaled []*ir.Value
		for _, output := range outputs {
			scaled = append(scaled, k.scaleRows(output, correction))
		}
		return state.carriedWith(scaled...)
	}
	keep := func() []*ir.Value { return old.carriedWith(outputs...) }
	return unpackSoftmaxState(k.IfElse(k.anyInSubgroup(k.combine(ir.Or, reasons)), raise, keep))
}

// weigh returns the scores' weights, and the state with those in its sums.
func (f *fragmentAttention) weigh(scores fragment, state softmaxState) (fragment, softmaxState) {
	k := f.builder
	weights := make(fragment, len(scores))
	for i, score := range scores {
		half := i / 2 % 2
		weights[i] = f.weight(score, state.max[half])
	}
	for half := range 2 {
		state.sum[half] = k.Add(state.sum[half], k.reduceRow(ir.Add, weights, half))
	}
	return weights, state
}
