package lower

import (
	"slices"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/op"
)

// This is backpropagation through time. The steps forwards keep their states and the results of their products. Each
// step backwards has only the product that carries the gradient to the step before. The gradients of the weights are
// made for all steps at once, at the end.

// gradients returns those of the layer's inputs. sequence is its first result.
func (r *recurrent) gradients(sequence *loop.Tensor, g []*loop.Tensor) []*loop.Tensor {
	t := loop.Widened(r.x.Type)
	if sequence.Saved == nil { // Only the shapes are wanted, or the layer lies before a step of the host.
		sequence = r.outputs()[0]
	}
	saved := sequence.Saved.(map[pass]*forwardPass)
	var operands []*loop.Tensor
	for _, p := range r.passes() {
		own := func(x *loop.Tensor, axis int) *loop.Tensor {
			return converted(piece(x, axis, sym.Const(p.first), sym.Const(p.count)), t)
		}
		var last []*loop.Tensor
		for _, state := range g[1:] {
			last = append(last, own(withRank(state, 3), 0))
		}
		h := r.historyOf(p, saved[p])
		operands = append(operands, h.passBack(own(withRank(g[0], 4), 1), last)...)
	}
	return r.c.pullback(r.c.Inputs, operands, func(inputs []*loop.Tensor) (operands []*loop.Tensor) {
		again := (&Context{Inputs: inputs, requirements: r.c.requirements, outer: r.c}).recurrent(r.cell)
		for _, p := range r.passes() {
			operands = append(operands, again.operands(p, t).list()...)
		}
		return operands
	})
}

// history is what the steps of a pass have seen. Its tensors are [steps, directions, batch, width], in the order of the steps.
type history struct {
	*recurrent
	pass
	weights   []*loop.Tensor
	inputs    *loop.Tensor
	before    []*loop.Tensor // each state, as a step finds it
	feedbacks []feedback
}

func (r *recurrent) historyOf(p pass, forward *forwardPass) *history {
	keep := forward.steps.Keep
	h := &history{recurrent: r, pass: p, weights: r.operands(p, loop.Widened(r.x.Type)).weights, inputs: forward.inputs}
	for _, state := range forward.steps.State {
		h.before = append(h.before, keep(state))
	}
	for _, f := range forward.feedbacks {
		h.feedbacks = append(h.feedbacks, feedback{keep(f.operand), keep(f.result), f.firstGate})
	}
	return h
}

// fedAt returns the results of one step's feedbacks.
func (h *history) fedAt(step sym.Expr) (fed []*loop.Tensor) {
	for _, f := range h.feedbacks {
		fed = append(fed, subtensor(f.result, step))
	}
	return fed
}

// retake takes a step whose feedbacks have the results fed. It returns the next state, and their operands.
func (h *history) retake(step sym.Expr, input *loop.Tensor, state, fed, weights []*loop.Tensor) (next, operands []*loop.Tensor) {
	s := h.newStep(h.pass, input, state, weights)
	s.feed = func(operand *loop.Tensor, _, _ int) *loop.Tensor {
		operands = append(operands, operand)
		return fed[len(operands)-1]
	}
	next = h.take(s, step)
	return next, operands
}

// passBack returns the gradients of the pass's operands, from those of its hidden states and its last state.
func (h *history) passBack(sequence *loop.Tensor, last []*loop.Tensor) []*loop.Tensor {
	states := len(h.states)
	arriving := h.reordered(h.pass, sequence)
	carried := slices.Clone(last)
	for _, peephole := range h.weights[peepholeWeights:] {
		carried = append(carried, zeros(peephole.Type, peephole.Shape))
	}
	totals, byTurn := loop.Repeat(h.steps, carried, func(turn sym.Expr, carried []*loop.Tensor) (next, each []*loop.Tensor) {
		step := h.steps.AddInt(-1).Sub(turn)
		dNext := append([]*loop.Tensor{h.plus(carried[0], subtensor(arriving, step))}, carried[1:states]...)
		each, next = h.stepBack(step, dNext)
		for n := states; n < len(carried); n++ {
			next[n] = h.plus(next[n], carried[n])
		}
		return next, each
	})
	dInputs := h.reordered(h.pass, reversed(byTurn[0], 0))
	return slices.Concat([]*loop.Tensor{dInputs}, totals[:states], h.weigh(byTurn[1:]), totals[states:])
}

func (h *history) plus(a, b *loop.Tensor) *loop.Tensor {
	return h.c.zipped(a.Type, a, b, (*loop.Expr).Add)
}

// stepBack returns, from the gradients of a step's next state, those of its input and its feedbacks' results,
// and those of its state and any peepholes.
func (h *history) stepBack(step sym.Expr, dNext []*loop.Tensor) (ofStep, carried []*loop.Tensor) {
	leaves := append([]*loop.Tensor{subtensor(h.inputs, step)}, h.fedAt(step)...)
	stateAt := len(leaves)
	for _, state := range h.before {
		leaves = append(leaves, subtensor(state, step))
	}
	peepholesAt := len(leaves)
	leaves = append(leaves, h.weights[peepholeWeights:]...)
	forward := func(x []*loop.Tensor) []*loop.Tensor {
		weights := slices.Concat(h.weights[:peepholeWeights], x[peepholesAt:])
		next, operands := h.retake(step, x[0], x[stateAt:peepholesAt], x[1:stateAt], weights)
		return append(next, operands...)
	}
	found := h.c.pullback(leaves, dNext, forward)
	for n, f := range slices.Backward(h.feedbacks) { // An operand may depend on the feedbacks before it.
		dOperands := make([]*loop.Tensor, len(dNext)+len(h.feedbacks))
		dOperands[len(dNext)+n] = h.feedBackwards(f, found[1+n])
		for leaf, more := range h.c.pullbackOf(leaves, slices.Repeat([]bool{true}, len(leaves)), nil, dOperands, forward) {
			if more != nil {
				found[leaf] = h.plus(found[leaf], more)
			}
		}
	}
	return found[:stateAt], found[stateAt:]
}

// feedBackwards returns the gradient of a feedback's operand in one step, from that of its result.
func (h *history) feedBackwards(f feedback, dResult *loop.Tensor) *loop.Tensor {
	weights := h.weights[recurrenceWeights]
	skipped := h.hidden.MulInt(f.firstGate)
	dResult = loop.Strided(dResult)
	return loop.Contract(weights.Type, f.operand.Shape[1:], dResult.Shape[2:], func(i, k []sym.Expr) (*loop.Expr, *loop.Expr) {
		return dResult.At(i[0], i[1], k[0]), weights.At(i[0], skipped.Add(k[0]), i[2])
	})
}

// weigh returns the gradients of the recurrence weights and their bias, from those of each feedback's
// results. Those start with the last step.
func (h *history) weigh(dResults []*loop.Tensor) []*loop.Tensor {
	var dWeights, dBiases []*loop.Tensor
	for n, dResult := range dResults {
		operand := reversed(h.feedbacks[n].operand, 0)
		operand = loop.Stored(loop.Copy(operand), loop.RowMajor(operand.Rank()))
		directions, width := dResult.Shape[1], dResult.Shape[3]
		terms := func(i, k []sym.Expr) (*loop.Expr, *loop.Expr) {
			return dResult.At(k[0], i[0], k[1], i[1]), operand.At(k[0], i[0], k[1], i[2])
		}
		dWeights = append(dWeights, loop.Contract(dResult.Type, []sym.Expr{directions, width, h.hidden}, []sym.Expr{h.steps, h.batch}, terms))
		dBiases = append(dBiases, sumTo(dResult, []sym.Expr{directions, sym.Const(1), width}))
	}
	return []*loop.Tensor{h.c.Apply(op.Join{Axis: 1}, dWeights)[0], h.c.Apply(op.Join{Axis: 2}, dBiases)[0]}
}
