package gpu

import (
	"slices"

	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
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
	keys := newFragmentBlock(a.k, a.Operand, blockShape{s.keys, depth}, chunkOrder).place(k, 1)
	values := newFragmentBlock(a.v, a.Operand, blockShape{a.outputColumns(), s.keys}, plainOrder).place(k, 1)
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
		ownWeights, state, correction := f.softmaxStep(k.fragmentOf(ownDots...), f.top(i), step, old)
		states = append(states, state)
		for _, output := range ownOutputs {
			outputs = append(outputs, k.scaleRows(output, correction))
		}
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
