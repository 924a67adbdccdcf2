package gpu

import (
	"slices"

	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
)

// fragmentAttentionShape is a size of FlashAttention-2 on bare mma.sync.
type fragmentAttentionShape struct {
	warps, high int // high counts the 16 queries that a warp takes
	keys        int // in a step
}

func (a *attention) chooseFragmentShape() fragmentAttentionShape {
	const narrowHead, usualHead = 64, 128
	const fewQueries, manyQueries = 64, 128 // of a group
	head := max(a.depth, a.features)
	isSmall := a.guards.AtMost(a.Query.Size, fewQueries) || a.guards.AtMost(a.blockCount(manyQueries), a.caps.Multiprocessors)
	s := fragmentAttentionShape{warps: 8, high: 1, keys: 64}
	switch {
	case head > usualHead || a.guards.AtMost(a.Key.Size, 32):
		s.keys = 32
	case isSmall && head <= narrowHead && !a.guards.AtMost(a.Key.Size, 64): // Few groups want few steps.
		s.keys = 128
	}
	if isSmall {
		s.warps = 4
	} else if head <= narrowHead { // The registers hold twice the queries, which share each load of a key.
		s.warps, s.high = 4, 2
	}
	return s
}

// withFragments keeps each warp's queries in its registers. Shared memory holds one
// block of keys and one of values, and each is fetched while the other is multiplied.
func (a *attention) withFragments() *emit.Launch {
	s := a.chooseFragmentShape()
	queries := s.warps * s.high * mmaRows
	slice := sliceOf(a.Operand)
	depth := roundUp(a.depth, slice)
	k := a.newKernel(a.nest, s.warps*warpThreads)
	key := newFragmentBlock(a.k, a.Operand, blockShape{s.keys, depth}, true).place(k, 1)
	v := newFragmentBlock(a.v, a.Operand, blockShape{a.outputColumns(), s.keys}, false).place(k, 1)
	q := a.q
	q.transposed = false // Each is read once.
	top := func(i int) sym.Expr { return k.thread.DivInt(warpThreads).MulInt(s.high).AddInt(i).MulInt(mmaRows) }
	var zero sym.Expr

	return k.eachGroup(a.blockCount(queries), func(group sym.Expr) {
		b := a.queryBlock(k, group, queries, s.keys)
		putFirst := key.fetch(b.scope, b.firstKey(zero), zero)
		x := make([][]sliceOperands, depth/slice)
		for n := range x {
			for i := range s.high {
				rows := q.loadSlice(k, b.scope, a.Operand, b.firstQuery.Add(top(i)), sym.Const(n*slice))
				x[n] = append(x[n], k.interleave(rows[0], rows[1]))
			}
		}
		putFirst(zero)

		// The loop carries, for each 16 queries, their softmax state and their outputs.
		fresh := k.newSoftmaxState().carriedWith(k.zeros(a.outputColumns()/mmaRows, wideLanes)...)
		carried := k.Repeat(b.steps, slices.Repeat(fresh, s.high), func(step sym.Expr, carried []*ir.Value) []*ir.Value {
			putValues := v.fetch(b.scope, zero, b.firstKey(step))
			k.Barrier()
			dots := k.zeros(s.high*s.keys/mmaRows, wideLanes)
			for n := range x {
				key.multiply(x[n], zero, n, dots)
			}
			putValues(zero)
			putKeys := key.fetch(b.scope, b.firstKey(k.nextStep(step, b.steps, b.steps.Upper())), zero)
			k.Barrier()

			var states []softmaxState
			var outputs []*ir.Value
			weights := make([][]sliceOperands, s.keys/slice)
			for i := range s.high {
				state, own := unpackSoftmaxState(carried[i*len(fresh):][:len(fresh)])
				ownDots := k.fragmentOf(dots[i*len(dots)/s.high:][:len(dots)/s.high]...)
				ownWeights, state, correction := b.softmaxStep(ownDots, top(i), step, state)
				states = append(states, state)
				for _, output := range own {
					outputs = append(outputs, k.scaleRows(output, correction))
				}
				operands := b.asOperands(ownWeights)
				for n := range weights {
					weights[n] = append(weights[n], sliceOperands(operands[2*n:]))
				}
			}
			for n := range weights {
				v.multiply(weights[n], zero, n, outputs)
			}
			putKeys(zero)
			carried = nil
			for own := range slices.Chunk(outputs, len(outputs)/s.high) {
				carried = append(carried, states[len(carried)/len(fresh)].carriedWith(own...)...)
			}
			return carried
		})
		for i := range s.high {
			state, outputs := unpackSoftmaxState(carried[i*len(fresh):][:len(fresh)])
			b.storeOutput(top(i), state, outputs...)
		}
	})
}
