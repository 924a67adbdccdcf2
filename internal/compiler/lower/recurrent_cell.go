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
	// feed, if set, takes the place of feedback.
	feed func(h *loop.Tensor, first, count int) *loop.Tensor
}

// block returns the part of x's last axis that belongs to a gate, at an index of the state.
func (s cellStep) block(x *loop.Tensor, gate int, i []sym.Expr) *loop.Expr {
	last := len(i) - 1
	return x.Broadcast(loop.Replace(i, last, s.state[0].Shape[last].MulInt(gate).Add(i[last])))
}

// feedback multiplies h by the recurrence weights of count gates from first, and adds their biases.
func (s cellStep) feedback(h *loop.Tensor, first, count int) *loop.Tensor {
	if s.feed != nil {
		return s.feed(h, first, count)
	}
	last := h.Rank() - 1
	direction := last - 2
	hidden := h.Shape[last]
	skipped := hidden.MulInt(first)
	shape := loop.Replace(h.Shape, last, hidden.MulInt(count))
	weights := s.weights[recurrenceWeights]
	sums := loop.Contract(weights.Type, shape, []sym.Expr{hidden}, func(i, k []sym.Expr) (*loop.Expr, *loop.Expr) {
		return h.At(loop.Replace(i, last, k[0])...), weights.At(i[direction], skipped.Add(i[last]), k[0])
	})
	return loop.Map(h.Type, shape, func(i []sym.Expr) *loop.Expr {
		return sums.At(i...).Add(s.weights[recurrenceBias].At(i[direction], sym.Expr{}, skipped.Add(i[last])))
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
	return cell{
		gates: 1, states: []string{"HiddenInit"}, direction: o.Direction, clip: o.ClipThreshold,
		activations: o.Activations, usual: []op.Activation{op.Tanh{}},
		advance: func(s cellStep) []*loop.Tensor {
			return []*loop.Tensor{s.gate(0, 0, elements(s.feedback(s.state[0], 0, 1)))}
		},
	}
}

// A cell's activations, in the order in which it lists them.
const (
	gateActivation = iota
	candidateActivation
	outputActivation
)

func gruCell(o op.GRU) cell {
	return cell{
		gates: 3, states: []string{"HiddenInit"}, direction: o.Direction, clip: o.ClipThreshold,
		activations: o.Activations, usual: []op.Activation{op.Sigmoid{}, op.Tanh{}},
		advance: func(s cellStep) []*loop.Tensor { return []*loop.Tensor{s.gru(o.LinearBeforeReset)} },
	}
}

// gru returns the next hidden state.
func (s cellStep) gru(linearBeforeReset bool) *loop.Tensor {
	const updateGate, resetGate, hiddenGate = 0, 1, 2
	h := s.state[0]
	gatesInProduct := 2
	if linearBeforeReset {
		gatesInProduct = 3
	}
	fed := s.feedback(h, 0, gatesInProduct)
	update := s.gate(gateActivation, updateGate, s.blockOf(fed, updateGate))
	reset := s.gate(gateActivation, resetGate, s.blockOf(fed, resetGate))
	recalled := func(i []sym.Expr) *loop.Expr { return reset.At(i...).Mul(s.block(fed, hiddenGate, i)) }
	if !linearBeforeReset {
		kept := s.each(func(i []sym.Expr) *loop.Expr { return reset.At(i...).Mul(h.At(i...)) })
		recalled = elements(s.feedback(kept, hiddenGate, 1))
	}
	candidate := s.gate(candidateActivation, hiddenGate, recalled)
	return s.each(func(i []sym.Expr) *loop.Expr {
		z := update.At(i...)
		return z.Like(1).Sub(z).Mul(candidate.At(i...)).Add(z.Mul(h.At(i...)))
	})
}

func lstmCell(o op.LSTM) cell {
	return cell{
		gates: 4, states: []string{"HiddenInit", "CellMemInit"}, direction: o.Direction, clip: o.ClipThreshold,
		activations: o.Activations, usual: []op.Activation{op.Sigmoid{}, op.Tanh{}, op.Tanh{}},
		advance: func(s cellStep) []*loop.Tensor { return s.lstm(o.CoupleInputForget) },
	}
}

// lstm returns the next hidden state and the next memory.
func (s cellStep) lstm(coupleInputForget bool) []*loop.Tensor {
	const inputGate, outputGate, forgetGate, cellGate = 0, 1, 2, 3
	fed := s.feedback(s.state[0], 0, 4)
	peeping := func(gate int, memory *loop.Tensor) *loop.Tensor {
		return s.gate(gateActivation, gate, func(i []sym.Expr) *loop.Expr {
			if len(s.weights) <= peepholeWeights {
				return s.block(fed, gate, i)
			}
			return s.block(fed, gate, i).Add(s.block(s.weights[peepholeWeights], gate, i).Mul(memory.At(i...)))
		})
	}
	memory := s.state[1]
	admit := peeping(inputGate, memory)
	keep := peeping(forgetGate, memory)
	if coupleInputForget {
		keep = mapped(admit, func(v *loop.Expr) *loop.Expr { return v.Like(1).Sub(v) })
	}
	candidate := s.gate(candidateActivation, cellGate, s.blockOf(fed, cellGate))
	next := s.each(func(i []sym.Expr) *loop.Expr {
		return keep.At(i...).Mul(memory.At(i...)).Add(admit.At(i...).Mul(candidate.At(i...)))
	})
	show := peeping(outputGate, next)
	shown := s.c.activate(s.activations[outputActivation], next)
	hidden := s.each(func(i []sym.Expr) *loop.Expr { return show.At(i...).Mul(shown.At(i...)) })
	return []*loop.Tensor{hidden, next}
}
