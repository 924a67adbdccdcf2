package gpu

import (
	"slices"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
)

// This file has what the templates for NVIDIA's tensor cores share: the online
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

// outputColumns returns the features, rounded up so that each thread of a quad stores whole vectors.
func (a *attention) outputColumns() int { return roundUp(a.features, quadThreads*chunkLanes) }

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

// fragmentScores is scores for a fragment whose first row in the block is top.
func (b *queryBlock) fragmentScores(dots fragment, top, step sym.Expr) fragment {
	k := b.builder
	var pairs []*ir.Value
	for pair := range slices.Chunk(dots, 2) {
		pairs = append(pairs, k.Pack(pair...))
	}
	return k.fragmentOf(b.scores(step, pairs, func(i int) (row, column sym.Expr) {
		return top.Add(k.fragmentRow(i % 2)), k.fragmentColumn(2 * i)
	})...)
}

// reduceRow combines the thread's elements in a fragment's upper (0) or lower (1) row, pairwise.
func (k *kernelBuilder) reduceRow(op ir.Op, f fragment, half int) *ir.Value {
	if len(f) == mmaLanes {
		return k.Op(op, f[2*half], f[2*half+1])
	}
	middle := len(f) / mmaLanes / 2 * mmaLanes
	return k.Op(op, k.reduceRow(op, f[:middle], half), k.reduceRow(op, f[middle:], half))
}

// softmaxStep takes in a fragment of products. It returns their weights, the new
// state, and the correction that each row's earlier sums must be multiplied by.
func (b *queryBlock) softmaxStep(dots fragment, row, step sym.Expr, old softmaxState) (fragment, softmaxState, perRow) {
	k := b.builder
	scores := b.fragmentScores(dots, row, step)
	weights := make(fragment, len(scores))
	var state softmaxState
	var correction perRow
	for half := range 2 {
		ownMax := k.reduceRow(ir.Max, scores, half)
		state.max[half] = k.Op(ir.Max, old.max[half], k.butterfly(ir.Max, ownMax, quadThreads))
		for i := 2 * half; i < len(scores); i += mmaLanes {
			weights[i] = b.weight(scores[i], state.max[half])
			weights[i+1] = b.weight(scores[i+1], state.max[half])
		}
		correction[half] = b.weight(old.max[half], state.max[half])
		ownSum := k.reduceRow(ir.Add, weights, half)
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
	if !isHalf(b.Operand) {
		factors = perRow{k.Op(ir.Div, k.Float(ir.F32, 1), sums[0]), k.Op(ir.Div, k.Float(ir.F32, 1), sums[1])}
	}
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
	if slices.ContainsFunc(b.outputStores(), func(s loop.Store) bool { return s.Buffer.Type.Bits() < 32 }) {
		k.storeFragment(results, false, chunkLanes, b.epilogue(row, 0))
	} else {
		k.storePairs(results, b.epilogue(row, 0))
	}
}
