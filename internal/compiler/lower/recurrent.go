package lower

import (
	"reflect"
	"slices"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/op"
	"github.com/weft/weft/tensor"
)

func init() {
	define(func(c *Context, o op.RNN) []*loop.Tensor { return c.recurrent(rnnCell(o)).outputs() })
	define(func(c *Context, o op.GRU) []*loop.Tensor { return c.recurrent(gruCell(o)).outputs() })
	define(func(c *Context, o op.LSTM) []*loop.Tensor { return c.recurrent(lstmCell(o)).outputs() })
	defineGradient(func(c *Context, o op.RNN, y, g []*loop.Tensor) []*loop.Tensor {
		return c.recurrent(rnnCell(o)).gradients(y[0], g)
	})
	defineGradient(func(c *Context, o op.GRU, y, g []*loop.Tensor) []*loop.Tensor {
		return c.recurrent(gruCell(o)).gradients(y[0], g)
	})
	defineGradient(func(c *Context, o op.LSTM, y, g []*loop.Tensor) []*loop.Tensor {
		return c.recurrent(lstmCell(o)).gradients(y[0], g)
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
	r.steps, r.batch = r.x.Shape[0], r.x.Shape[1]
	r.hidden = c.fitRank("Recurrence", c.Input(2, "Recurrence"), 3).Shape[2]
	directions := sym.Const(r.directions)
	width := r.hidden.MulInt(r.gates)
	take := func(name string, x *loop.Tensor, shape ...sym.Expr) *loop.Tensor {
		return c.fitShape(name, c.checkLike(name, x, r.x), slices.Insert(shape, 0, directions)...)
	}
	r.weight = take("Weight", c.Input(1, "Weight"), width, r.x.Shape[2])
	r.recurrence = take("Recurrence", c.Inputs[2], width, r.hidden)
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

// pass is a range of directions whose steps are taken together. Its tensors have an axis of directions.
type pass struct{ first, count int }

// passes returns one pass for all directions, unless their activations differ.
func (r *recurrent) passes() []pass {
	each := len(r.usual)
	if r.directions == 1 || reflect.DeepEqual(r.activations[:each], r.activations[each:]) {
		return []pass{{0, r.directions}}
	}
	return []pass{{0, 1}, {1, 1}}
}

// passOperands holds what the steps of a pass read, in the widened type but for the recurrence weights.
type passOperands struct {
	inputs         *loop.Tensor // [steps, directions, batch, gates*hidden], in order of time
	start, weights []*loop.Tensor
}

func (o passOperands) list() []*loop.Tensor {
	return slices.Concat([]*loop.Tensor{o.inputs}, o.start, o.weights)
}

// operands multiplies the input of every step by Weight at once, which leaves little for the steps to do.
func (r *recurrent) operands(p pass, recurrenceType tensor.DType) passOperands {
	t := loop.Widened(r.x.Type)
	width := r.hidden.MulInt(r.gates)
	directions := sym.Const(p.count)
	own := func(x *loop.Tensor) *loop.Tensor { return piece(x, 0, sym.Const(p.first), directions) }
	// row returns a stretch of each direction's vector, shaped to broadcast over the batch.
	row := func(x *loop.Tensor, skipped, length sym.Expr) *loop.Tensor {
		shape := []sym.Expr{directions, sym.Const(1), length}
		if x == nil {
			return zeros(t, shape)
		}
		return loop.Map(t, shape, func(i []sym.Expr) *loop.Expr { return own(x).At(i[0], skipped.Add(i[2])) })
	}

	x := loop.Strided(r.x)
	weight := loop.Strided(own(r.weight))
	shape := []sym.Expr{r.steps, r.batch, directions, width}
	sums := loop.Contract(x.Type, shape, x.Shape[2:], func(i, k []sym.Expr) (*loop.Expr, *loop.Expr) {
		return x.At(i[0], i[1], k[0]), weight.At(i[2], i[3], k[0])
	})
	bias := row(r.bias, sym.Expr{}, width)
	inputs := loop.Map(t, shape, func(i []sym.Expr) *loop.Expr { return sums.At(i...).Add(bias.At(i[2], sym.Expr{}, i[3])) })
	o := passOperands{
		inputs:  loop.Transpose(inputs, []int{0, 2, 1, 3}),
		weights: []*loop.Tensor{loop.Strided(converted(own(r.recurrence), recurrenceType)), row(r.bias, width, width)},
	}
	if r.peephole != nil {
		o.weights = append(o.weights, row(r.peephole, sym.Expr{}, r.hidden.MulInt(3)))
	}
	for _, start := range r.starts {
		if start == nil {
			o.start = append(o.start, zeros(t, []sym.Expr{directions, r.batch, r.hidden}))
		} else {
			o.start = append(o.start, converted(own(start), t))
		}
	}
	return o
}

func (r *recurrent) length(item sym.Expr) sym.Expr {
	if r.lengths == nil {
		return r.steps
	}
	return loop.ClampedIndex(r.lengths.At(item), r.steps.AddInt(1))
}

// reordered takes x [steps, directions, batch, width] from the order of time to
// the order of each direction's steps, or back. Past an item's length it is 0.
func (r *recurrent) reordered(p pass, x *loop.Tensor) *loop.Tensor {
	return loop.Inline(x.Type, x.Shape, func(i []sym.Expr) *loop.Expr {
		step := i[0]
		length := r.length(i[2])
		isBackward := i[1].AddInt(p.first) // 0 or 1
		if r.direction == op.Backward {
			isBackward = sym.Const(1)
		}
		mirrored := length.AddInt(-1).Sub(step)
		at := step.Add(isBackward.Mul(mirrored.Sub(step)))
		return loop.If(loop.Below(step, length), x.At(loop.Replace(i, 0, at)...), loop.Int(x.Type, 0))
	})
}

func (r *recurrent) newStep(p pass, input *loop.Tensor, state, weights []*loop.Tensor) cellStep {
	return cellStep{
		c: r.c, input: input, state: state, weights: weights,
		activations: r.activations[p.first*len(r.usual):], clip: r.clip,
	}
}

// take returns the state after s, which has the given number. Items that have ended keep theirs.
func (r *recurrent) take(s cellStep, step sym.Expr) []*loop.Tensor {
	next := r.advance(s)
	for n, x := range next {
		next[n] = s.each(func(i []sym.Expr) *loop.Expr {
			return loop.Select(loop.Below(step, r.length(i[1])), x.At(i...), s.state[n].At(i...))
		})
	}
	return next
}

// forwardPass is what a pass saves for its gradient. It costs nothing unless that asks the steps to keep something.
type forwardPass struct {
	inputs    *loop.Tensor // in the order of the steps
	steps     *loop.Recurrence
	feedbacks []feedback // in the order in which a step makes them, which is that of their gates
}

// feedback is one of a cell's products with the recurrence weights.
type feedback struct {
	operand, result *loop.Tensor
	firstGate       int
}

func (r *recurrent) outputs() []*loop.Tensor {
	saved := map[pass]*forwardPass{}
	parts := make([][]*loop.Tensor, 1+len(r.states))
	for _, p := range r.passes() {
		o := r.operands(p, r.x.Type)
		forward := &forwardPass{inputs: r.reordered(p, o.inputs)}
		last, hidden := loop.Repeat(r.steps, o.start, func(step sym.Expr, state []*loop.Tensor) (next, each []*loop.Tensor) {
			s := r.newStep(p, subtensor(forward.inputs, step), state, o.weights)
			noting := s
			noting.feed = func(operand *loop.Tensor, first, count int) *loop.Tensor {
				result := s.feedback(operand, first, count)
				forward.feedbacks = append(forward.feedbacks, feedback{operand, result, first})
				return result
			}
			next = r.take(noting, step)
			return next, next[:1]
		})
		forward.steps = hidden[0].Def.(*loop.Repeated).Of
		saved[p] = forward
		for n, x := range append([]*loop.Tensor{r.reordered(p, hidden[0])}, last...) {
			parts[n] = append(parts[n], x)
		}
	}
	outputs := make([]*loop.Tensor, len(parts))
	for n, part := range parts {
		y := part[0]
		if len(part) > 1 {
			y = r.c.Apply(op.Join{Axis: y.Rank() - 3}, part)[0]
		}
		y = converted(y, r.x.Type)
		outputs[n] = r.c.fit(n, withRank(y, max(y.Rank(), r.c.Inputs[0].Rank())))
	}
	outputs[0].Saved = saved
	return outputs
}
