package lower

import (
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/op"
)

// cell is what sets one kind of recurrent layer apart.
type cell struct {
	gates              int
	states             []string // the names of the initial states; the first is the hidden one
	activations, usual []op.Activation
	direction          op.Direction
	clip               float64
	advance            func(s cellStep) (next []*loop.Tensor)
}

// The weights that every step uses. The last may be absent.
const (
	recurrenceWeights = iota // [directions, gates*hidden, hidden]
	recurrenceBias           // [directions, 1, gates*hidden]
	peepholeWeights          // [directions, 1, 3*hidden]
)

// cellStep is one step of a pass. Its input and state are [directions, batch, width].
type cellStep struct {
	c              *Context
	input          *loop.Tensor // times Weight, plus that bias
	state, weights []*loop.Tensor
	activations    []op.Activation
	clip           float64
}

// block returns the part of x's last axis that belongs to a gate, at an index of the state.
func (s cellStep) block(x *loop.Tensor, gate int, i []sym.Expr) *loop.Expr {
	return x.Broadcast(loop.Replace(i, 2, s.state[0].Shape[2].MulInt(gate).Add(i[2])))
}

// feedback multiplies h by the recurrence weights of count gates from first, and adds their biases.
func (s cellStep) feedback(h *loop.Tensor, first, count int) *loop.Tensor {
	hidden := h.Shape[2]
	skipped := hidden.MulInt(first)
	shape := loop.Replace(h.Shape, 2, hidden.MulInt(count))
	weights := s.weights[recurrenceWeights]
	sums := loop.Contract(weights.Type, shape, []sym.Expr{hidden}, func(i, k []sym.Expr) (*loop.Expr, *loop.Expr) {
		return h.At(i[0], i[1], k[0]), weights.At(i[0], skipped.Add(i[2]), k[0])
	})
	return loop.Map(h.Type, shape, func(i []sym.Expr) *loop.Expr {
		return sums.At(i...).Add(s.weights[recurrenceBias].At(i[0], sym.Expr{}, skipped.Add(i[2])))
	})
}

// each returns a tensor like the state.
func (s cellStep) each(body elementAt) *loop.Tensor {
	return loop.Map(s.state[0].Type, s.state[0].Shape, body)
}

// gate applies an activation to a gate's input plus rest.
func (s cellStep) gate(activation, gate int, rest elementAt) *loop.Tensor {
	return s.c.activate(s.activations[activation], s.each(func(i []sym.Expr) *loop.Expr {
		argument := s.block(s.input, gate, i).Add(rest(i))
		if s.clip == 0 {
			return argument
		}
		return argument.Max(argument.Like(-s.clip)).Min(argument.Like(s.clip))
	}))
}

func (s cellStep) blockOf(x *loop.Tensor, gate int) elementAt {
	return func(i []sym.Expr) *loop.Expr { return s.block(x, gate, i) }
}

func rnnCell(o op.RNN) cell {
	return cell{1, []string{"HiddenInit"}, o.Activations, []op.Activation{op.Tanh{}}, o.Direction, o.ClipThreshold, func(s cellStep) []*loop.Tensor {
		return []*loop.Tensor{s.gate(0, 0, elements(s.feedback(s.state[0], 0, 1)))}
	}}
}

func gruCell(o op.GRU) cell {
	usual := []op.Activation{op.Sigmoid{}, op.Tanh{}}
	return cell{3, []string{"HiddenInit"}, o.Activations, usual, o.Direction, o.ClipThreshold, func(s cellStep) []*loop.Tensor {
		h, together := s.state[0], 2
		if o.LinearBeforeReset {
			together = 3
		}
		fed := s.feedback(h, 0, together)
		update, reset := s.gate(0, 0, s.blockOf(fed, 0)), s.gate(0, 1, s.blockOf(fed, 1))
		recalled := func(i []sym.Expr) *loop.Expr { return reset.At(i...).Mul(s.block(fed, 2, i)) }
		if !o.LinearBeforeReset {
			recalled = elements(s.feedback(s.each(func(i []sym.Expr) *loop.Expr { return reset.At(i...).Mul(h.At(i...)) }), 2, 1))
		}
		candidate := s.gate(1, 2, recalled)
		return []*loop.Tensor{s.each(func(i []sym.Expr) *loop.Expr {
			z := update.At(i...)
			return z.Like(1).Sub(z).Mul(candidate.At(i...)).Add(z.Mul(h.At(i...)))
		})}
	}}
}

func lstmCell(o op.LSTM) cell {
	const inputGate, outputGate, forgetGate, cellGate = 0, 1, 2, 3
	usual := []op.Activation{op.Sigmoid{}, op.Tanh{}, op.Tanh{}}
	return cell{4, []string{"HiddenInit", "CellMemInit"}, o.Activations, usual, o.Direction, o.ClipThreshold, func(s cellStep) []*loop.Tensor {
		fed, memory := s.feedback(s.state[0], 0, 4), s.state[1]
		peeping := func(gate int, memory *loop.Tensor) *loop.Tensor {
			return s.gate(0, gate, func(i []sym.Expr) *loop.Expr {
				if len(s.weights) <= peepholeWeights {
					return s.block(fed, gate, i)
				}
				return s.block(fed, gate, i).Add(s.block(s.weights[peepholeWeights], gate, i).Mul(memory.At(i...)))
			})
		}
		admit, keep, candidate := peeping(inputGate, memory), peeping(forgetGate, memory), s.gate(1, cellGate, s.blockOf(fed, cellGate))
		if o.CoupleInputForget {
			keep = mapped(admit, func(v *loop.Expr) *loop.Expr { return v.Like(1).Sub(v) })
		}
		next := s.each(func(i []sym.Expr) *loop.Expr {
			return keep.At(i...).Mul(memory.At(i...)).Add(admit.At(i...).Mul(candidate.At(i...)))
		})
		show, shown := peeping(outputGate, next), s.c.activate(s.activations[2], next)
		return []*loop.Tensor{s.each(func(i []sym.Expr) *loop.Expr { return show.At(i...).Mul(shown.At(i...)) }), next}
	}}
}
