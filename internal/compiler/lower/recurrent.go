package lower

import (
	"slices"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/op"
)

func init() {
	define(func(c *Context, o op.RNN) []*loop.Tensor { return c.recurrent(rnnCell(o)).outputs() })
	define(func(c *Context, o op.GRU) []*loop.Tensor { return c.recurrent(gruCell(o)).outputs() })
	define(func(c *Context, o op.LSTM) []*loop.Tensor { return c.recurrent(lstmCell(o)).outputs() })
	defineGradient(func(c *Context, o op.RNN, _, g []*loop.Tensor) []*loop.Tensor {
		return c.recurrent(rnnCell(o)).gradients(g)
	})
	defineGradient(func(c *Context, o op.GRU, _, g []*loop.Tensor) []*loop.Tensor {
		return c.recurrent(gruCell(o)).gradients(g)
	})
	defineGradient(func(c *Context, o op.LSTM, _, g []*loop.Tensor) []*loop.Tensor {
		return c.recurrent(lstmCell(o)).gradients(g)
	})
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
	r.bias = take("Bias", c.Optional(3), width.MulInt(2))
	if len(r.states) > 1 { // Peepholes look at LSTM's second state.
		r.peephole = take("Peephole", c.Optional(7), r.hidden.MulInt(3))
	}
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

// operands lists the tensors of a sweep.
func (s sweep) operands() []*loop.Tensor {
	return slices.Concat([]*loop.Tensor{s.inputs}, s.start, s.weights)
}

// gradients is backpropagation through time. The steps run again to keep their
// states, and then backwards; what comes before them is differentiated as usual.
func (r *recurrent) gradients(g []*loop.Tensor) []*loop.Tensor {
	var operands []*loop.Tensor
	for direction := range r.directions {
		d, t := sym.Const(direction), loop.Widened(r.x.Type)
		sequence := subtensor(loop.Transpose(withRank(g[0], 4), []int{1, 0, 2, 3}), d)
		var last []*loop.Tensor
		for _, state := range g[1:] {
			last = append(last, converted(subtensor(withRank(state, 3), d), t))
		}
		operands = append(operands, r.sweepBack(direction, converted(sequence, t), last)...)
	}
	return r.c.pullback(r.c.Inputs, operands, func(inputs []*loop.Tensor) (operands []*loop.Tensor) {
		again := (&Context{Inputs: inputs, requirements: r.c.requirements, outer: r.c}).recurrent(r.cell)
		for direction := range r.directions {
			operands = append(operands, again.sweep(direction).operands()...)
		}
		return operands
	})
}

// sweepBack returns the gradients of a sweep's operands, from those of its hidden states and its last state.
func (r *recurrent) sweepBack(direction int, sequence *loop.Tensor, last []*loop.Tensor) []*loop.Tensor {
	s, states := r.sweep(direction), len(r.states)
	inputs, arriving := r.reordered(direction, s.inputs), r.reordered(direction, sequence)
	_, before := loop.Repeat(r.steps, s.start, func(step sym.Expr, state []*loop.Tensor) (next, each []*loop.Tensor) {
		return r.step(direction, step, subtensor(inputs, step), state, s.weights), state
	})
	carried := slices.Clone(last)
	for _, w := range s.weights {
		carried = append(carried, zeros(w.Type, w.Shape))
	}
	plus := func(a, b *loop.Tensor) *loop.Tensor { return r.c.zipped(a.Type, a, b, (*loop.Expr).Add) }
	totals, dInputs := loop.Repeat(r.steps, carried, func(turn sym.Expr, carried []*loop.Tensor) (next, each []*loop.Tensor) {
		step := r.steps.AddInt(-1).Sub(turn)
		operands := []*loop.Tensor{subtensor(inputs, step)}
		for _, state := range before {
			operands = append(operands, subtensor(state, step))
		}
		dNext := append([]*loop.Tensor{plus(carried[0], subtensor(arriving, step))}, carried[1:states]...)
		found := r.c.pullback(append(operands, s.weights...), dNext, func(x []*loop.Tensor) []*loop.Tensor {
			return r.step(direction, step, x[0], x[1:1+states], x[1+states:])
		})
		for n := states; n < len(carried); n++ {
			found[1+n] = plus(found[1+n], carried[n])
		}
		return found[1:], found[:1]
	})
	return append([]*loop.Tensor{r.reordered(direction, reversed(dInputs[0], 0))}, totals...)
}
