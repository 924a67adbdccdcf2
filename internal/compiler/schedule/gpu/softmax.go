package gpu

import (
	"math"
	"slices"

	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
)

// This file has what the two templates for NVIDIA's tensor cores share: the online
// softmax (Milakov and Gimelshein, 2018) on fragments, which stay in registers.

// stageOperands allocates the shared memory of Q, K and V.
func (a *attention) stageOperands(k *kernelBuilder, queries, keys, queryStages, keyStages int) (q, key, v *stagedOperand) {
	depth := roundUp(a.depth, swizzleWidth)
	features := roundUp(a.features, swizzleWidth)
	q = k.stage(a.q, a.Operand, a.Batch, staging{blockShape{queries, depth}, queryStages, false})
	key = k.stage(a.k, a.Operand, a.Batch, staging{blockShape{keys, depth}, keyStages, false})
	v = k.stage(a.v, a.Operand, a.Batch, staging{blockShape{features, keys}, keyStages, false})
	return q, key, v
}

// perRow has a value for a fragment's upper row and one for its lower.
type perRow = [2]*ir.Value

// softmaxState is the running state of the online softmax.
type softmaxState struct {
	max perRow // the largest score so far
	sum perRow // the thread's share of the weights, which are relative to max
}

func (k *kernelBuilder) newSoftmaxState() softmaxState {
	lowest := k.minusInfinity()
	zero := k.Float(ir.F32, 0)
	return softmaxState{max: perRow{lowest, lowest}, sum: perRow{zero, zero}}
}

// carriedWith returns the state and further values as one list, for a loop to carry.
func (s softmaxState) carriedWith(more ...*ir.Value) []*ir.Value {
	return slices.Concat(s.max[:], s.sum[:], more)
}

// unpackSoftmaxState undoes carriedWith.
func unpackSoftmaxState(carried []*ir.Value) (s softmaxState, more []*ir.Value) {
	return softmaxState{max: perRow(carried[0:2]), sum: perRow(carried[2:4])}, carried[4:]
}

// scores turns a fragment of products into masked scores, but for a plain scale. row is its first in the block.
func (b *queryBlock) scores(dots fragment, row, step sym.Expr) fragment {
	k := b.builder
	query := func(i int) sym.Expr { return b.firstQuery.Add(row).Add(k.fragmentRow(i / 2 % 2)) }
	key := func(i int) sym.Expr { return b.firstKey(step).Add(k.fragmentColumn(i)) }
	if _, plain := b.plainScale(); !plain {
		for i := 0; i < len(dots); i += 2 {
			pair := b.modify(func() *ir.Value { return k.Pack(dots[i], dots[i+1]) }, query(i), key(i), 2)
			dots[i] = k.Extract(pair, 0)
			dots[i+1] = k.Extract(pair, 1)
		}
	}
	return b.maskUnlessAllSeen(step, dots, func(i int) *ir.Value {
		return k.NonNegative(b.seenBy(query(i)).Sub(key(i)).AddInt(-1))
	})
}

// packRow returns the elements of a fragment's upper (0) or lower (1) row as a vector.
func (k *kernelBuilder) packRow(f fragment, half int) *ir.Value {
	var values []*ir.Value
	for i := 2 * half; i < len(f); i += mmaLanes {
		values = append(values, f[i], f[i+1])
	}
	return k.Pack(values...)
}

// softmaxStep takes in a fragment of products. It returns their weights, the new
// state, and the correction that each row's earlier sums must be multiplied by.
func (b *queryBlock) softmaxStep(dots fragment, row, step sym.Expr, old softmaxState) (fragment, softmaxState, perRow) {
	k := b.builder
	scores := b.scores(dots, row, step)
	weights := make(fragment, len(scores))
	var state softmaxState
	var correction perRow
	for half := range 2 {
		ownMax := k.ReduceLanes(ir.Max, k.packRow(scores, half))
		state.max[half] = k.Op(ir.Max, old.max[half], k.butterfly(ir.Max, ownMax, quadThreads))
		finiteMax := k.Op(ir.Max, state.max[half], k.Float(ir.F32, -math.MaxFloat32)) // A row may have seen nothing yet.
		weigh := func(score *ir.Value) *ir.Value {
			return k.Op(ir.Exp2Estimate, k.Mul(k.Sub(score, finiteMax), k.Float(ir.F32, b.log2Scale())))
		}
		for i := 2 * half; i < len(scores); i += mmaLanes {
			weights[i] = weigh(scores[i])
			weights[i+1] = weigh(scores[i+1])
		}
		correction[half] = weigh(old.max[half])
		ownSum := k.ReduceLanes(ir.Add, k.packRow(weights, half))
		state.sum[half] = k.Op(ir.FMA, old.sum[half], correction[half], ownSum)
	}
	return weights, state, correction
}

// asOperands rounds weights into the first operand of a product for each mmaDepth keys.
// Accumulators and first operands have the same layout, so nothing leaves its thread.
func (b *queryBlock) asOperands(weights fragment) []*ir.Value {
	var operands []*ir.Value
	for square := range slices.Chunk(weights, 2*mmaLanes) {
		var words []*ir.Value
		for pair := range slices.Chunk(square, 2) {
			words = append(words, b.builder.PackPair(b.Operand, pair[0], pair[1]))
		}
		operands = append(operands, b.builder.Pack(words...))
	}
	return operands
}

// scaleRows multiplies each row of accumulators by its factor.
func (k *kernelBuilder) scaleRows(sums *ir.Value, factors perRow) *ir.Value {
	ofOneMMA := []*ir.Value{factors[0], factors[0], factors[1], factors[1]}
	return k.Mul(sums, k.Pack(slices.Repeat(ofOneMMA, sums.Type.Lanes/mmaLanes)...))
}

// storeOutput divides the weighted values by the sums of their rows' weights, and runs the epilogue.
func (b *queryBlock) storeOutput(row sym.Expr, state softmaxState, outputs ...*ir.Value) {
	k := b.builder
	sums := perRow{k.butterfly(ir.Add, state.sum[0], quadThreads), k.butterfly(ir.Add, state.sum[1], quadThreads)}
	factors := perRow{k.Op(ir.RecipEstimate, sums[0]), k.Op(ir.RecipEstimate, sums[1])}
	if b.split != nil {
		for half := range 2 {
			scope := b.bindQuery(row.Add(k.fragmentRow(half))).Masked(k.isZero(k.thread.ModInt(quadThreads)))
			b.storeSplitState(scope, state.max[half], sums[half])
		}
		one := k.Float(ir.F32, 1)
		factors = perRow{one, one}
	}
	var results fragment
	for _, output := range outputs {
		results = append(results, k.fragmentOf(k.scaleRows(output, factors))...)
	}
	columns := roundUp(b.features, quadThreads*chunkLanes)
	k.storeFragment(results[:columns/2], false, b.epilogue(row, 0))
}

// bindQuery returns the scope of a row of the block.
func (b *queryBlock) bindQuery(row sym.Expr) *emit.Scope {
	return b.builder.bind(b.scope, b.q.outer, b.firstQuery.Add(row), 1)
}

// epilogue returns the epilogue of the results that start at (top, left) in the block.
func (b *queryBlock) epilogue(top sym.Expr, left int) epilogue {
	return func(row, column sym.Expr, values *ir.Value) []emit.Pending {
		scope := b.builder.bind(b.bindQuery(top.Add(row)), b.v.outer, column.AddInt(left), values.Type.Lanes)
		return scope.Given(b.Result, values).Prepare(b.outputStores()...)
	}
}
