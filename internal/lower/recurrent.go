package lower

import (
	"slices"

	"github.com/weft/weft/internal/loop"
	"github.com/weft/weft/internal/sym"
	"github.com/weft/weft/op"
)

func init() {
	define(func(c *Context, o op.RNN) []*loop.Tensor { return c.recurrent(rnnCell(o)).outputs() })
	define(func(c *Context, o op.GRU) []*loop.Tensor { return c.recurrent(gruCell(o)).outputs() })
	define(func(c *Context, o op.LSTM) []*loop.Tensor { return c.recurrent(lstmCell(o)).outputs() })
}

// cell is what sets one kind of recurrent layer apart.
type cell struct {
	gates              int
	states             []string // the names of the initial states; the first is the hidden one
	activations, usual []op.Activation
	direction          op.Direction
	clip               float64
	advance            func(s cellStep) (next []*loop.Tensor)
}

// The weights that every step of a direction uses. The last may be absent.
const (
	recurrenceWeights = iota // [gates*hidden, hidden]
	recurrenceBias           // [gates*hidden]
	peepholeWeights          // [3*hidden]
)

// cellStep is one step of one direction. Its tensors have a row for each item of the batch.
type cellStep struct {
	c              *Context
	input          *loop.Tensor // times Weight, plus that bias
	state, weights []*loop.Tensor
	activations    []op.Activation
	clip           float64
}

// block returns the part of x's last axis that belongs to a gate, at an index of the state.
func (s cellStep) block(x *loop.Tensor, gate int, i []sym.Expr) *loop.Expr {
	return x.Broadcast(loop.Replace(i, 1, s.state[0].Shape[1].MulInt(gate).Add(i[1])))
}

// feedback multiplies h by the recurrence weights of count gates from first, and adds their biases.
func (s cellStep) feedback(h *loop.Tensor, first, count int) *loop.Tensor {
	skipped, shape := h.Shape[1].MulInt(first), loop.Replace(h.Shape, 1, h.Shape[1].MulInt(count))
	sums := loop.Contract(h.Type, shape, h.Shape[1:], func(i, k []sym.Expr) (*loop.Expr, *loop.Expr) {
		return h.At(i[0], k[0]), s.weights[recurrenceWeights].At(skipped.Add(i[1]), k[0])
	})
	return loop.Map(h.Type, shape, func(i []sym.Expr) *loop.Expr {
		return sums.At(i...).Add(s.weights[recurrenceBias].At(skipped.Add(i[1])))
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

// recurrent is a layer with its inputs checked and brought to ONNX's ranks.
type recurrent struct {
	cell
	c                                     *Context
	x, weight, recurrence, bias, peephole *loop.Tensor
	starts                                []*loop.Tensor
	lengths                               *loop.Tensor
	directions                            int
	steps, batch, hidden                  sym.Expr
}

func (c *Context) recurrent(kind cell) *recurrent {
	checkChoice(c, "Direction", kind.direction, op.Bidirectional)
	c.Check(kind.clip >= 0, "ClipThreshold is %v; it must not be negative", kind.clip)
	r := &recurrent{cell: kind, c: c, x: c.fitRank("Input", c.floatInput(0, "Input"), 3), directions: 1}
	if kind.direction == op.Bidirectional {
		r.directions = 2
	}
	if len(r.activations) == 0 {
		r.activations = slices.Repeat(r.usual, r.directions)
	}
	c.Check(len(r.activations) == len(r.usual)*r.directions && !slices.Contains(r.activations, nil),
		"Activations is %v; it must have %d for each direction", r.activations, len(r.usual))
	r.steps, r.batch, r.hidden = r.x.Shape[0], r.x.Shape[1], c.fitRank("Recurrence", c.Input(2, "Recurrence"), 3).Shape[2]
	directions, width := sym.Const(r.directions), r.hidden.MulInt(r.gates)
	take := func(name string, x *loop.Tensor, shape ...sym.Expr) *loop.Tensor {
		return c.fitShape(name, c.checkLike(name, x, r.x), slices.Insert(shape, 0, directions)...)
	}
	r.weight, r.recurrence = take("Weight", c.Input(1, "Weight"), width, r.x.Shape[2]), take("Recurrence", c.Inputs[2], width, r.hidden)
	r.bias, r.peephole = take("Bias", c.Optional(3), width.MulInt(2)), take("Peephole", c.Optional(7), r.hidden.MulInt(3))
	for n, name := range r.states {
		r.starts = append(r.starts, take(name, c.Optional(4+n), r.batch, r.hidden))
	}
	r.lengths = c.fitShape("SequenceLengths", c.checkInteger("SequenceLengths", c.Optional(4+len(r.states))), r.batch)
	return r
}

// sweep holds the operands of one direction, in the widened type.
type sweep struct {
	inputs         *loop.Tensor // [steps, batch, gates*hidden], in order of time
	start, weights []*loop.Tensor
}

// sweep multiplies the input of every step by Weight at once, which leaves little for the steps to do.
func (r *recurrent) sweep(direction int) sweep {
	t, width, d := loop.Widened(r.x.Type), r.hidden.MulInt(r.gates), sym.Const(direction)
	part := func(x *loop.Tensor, skipped sym.Expr, shape ...sym.Expr) *loop.Tensor {
		if x == nil {
			return zeros(t, shape)
		}
		return loop.Map(t, shape, func(i []sym.Expr) *loop.Expr { return x.At(slices.Concat([]sym.Expr{d, i[0].Add(skipped)}, i[1:])...) })
	}
	var none sym.Expr
	x, weight, bias := loop.Strided(r.x), loop.Strided(r.weight), part(r.bias, none, width)
	sums := loop.Contract(x.Type, []sym.Expr{r.steps, r.batch, width}, x.Shape[2:], func(i, k []sym.Expr) (*loop.Expr, *loop.Expr) {
		return x.At(i[0], i[1], k[0]), weight.At(d, i[2], k[0])
	})
	s := sweep{
		inputs:  loop.Map(t, sums.Shape, func(i []sym.Expr) *loop.Expr { return addOptional(sums.At(i...), bias, i) }),
		weights: []*loop.Tensor{loop.Strided(part(r.recurrence, none, width, r.hidden)), part(r.bias, width, width)},
	}
	if r.peephole != nil {
		s.weights = append(s.weights, part(r.peephole, none, r.hidden.MulInt(3)))
	}
	for _, start := range r.starts {
		s.start = append(s.start, part(start, none, r.batch, r.hidden))
	}
	return s
}

func (r *recurrent) length(item sym.Expr) sym.Expr {
	if r.lengths == nil {
		return r.steps
	}
	return loop.ClampedIndex(r.lengths.At(item), r.steps.AddInt(1))
}

// reordered takes x [steps, batch, width] from the order of time to the order of
// a direction's steps, or back. Past an item's length it is 0.
func (r *recurrent) reordered(direction int, x *loop.Tensor) *loop.Tensor {
	return loop.Inline(x.Type, x.Shape, func(i []sym.Expr) *loop.Expr {
		length, at := r.length(i[1]), i[0]
		if direction == 1 || r.direction == op.Backward {
			at = length.AddInt(-1).Sub(at)
		}
		return loop.If(loop.Below(i[0], length), x.At(at, i[1], i[2]), loop.Int(x.Type, 0))
	})
}

// subtensor returns x at one index of its first axis.
func subtensor(x *loop.Tensor, at sym.Expr) *loop.Tensor {
	return loop.View(x, x.Shape[1:], func(i []sym.Expr) []sym.Expr { return slices.Concat([]sym.Expr{at}, i) })
}

// step returns the state after one step. Items that have ended keep theirs.
func (r *recurrent) step(direction int, step sym.Expr, input *loop.Tensor, state, weights []*loop.Tensor) []*loop.Tensor {
	s := cellStep{r.c, input, state, weights, r.activations[direction*len(r.usual):], r.clip}
	next := r.advance(s)
	for n, x := range next {
		next[n] = s.each(func(i []sym.Expr) *loop.Expr {
			return loop.Select(loop.Below(step, r.length(i[0])), x.At(i...), state[n].At(i...))
		})
	}
	return next
}

func (r *recurrent) outputs() []*loop.Tensor {
	parts := make([][]*loop.Tensor, 1+len(r.states))
	for direction := range r.directions {
		s := r.sweep(direction)
		inputs := r.reordered(direction, s.inputs)
		last, hidden := loop.Repeat(r.steps, s.start, func(step sym.Expr, state []*loop.Tensor) (next, each []*loop.Tensor) {
			next = r.step(direction, step, subtensor(inputs, step), state, s.weights)
			return next, next[:1]
		})
		for n, x := range append([]*loop.Tensor{r.reordered(direction, hidden[0])}, last...) {
			parts[n] = append(parts[n], x)
		}
	}
	outputs := make([]*loop.Tensor, len(parts))
	for n, part := range parts {
		axis := part[0].Rank() - 2
		outputs[n] = loop.Map(r.x.Type, slices.Insert(slices.Clone(part[0].Shape), axis, sym.Const(r.directions)), func(i []sym.Expr) *loop.Expr {
			at := slices.Delete(slices.Clone(i), axis, axis+1)
			return loop.If(loop.Same(i[axis], sym.Expr{}), part[0].At(at...), part[len(part)-1].At(at...))
		})
		outputs[n] = r.c.fit(n, withRank(outputs[n], max(outputs[n].Rank(), r.c.Inputs[0].Rank())))
	}
	return outputs
}
