package importer

import (
	"hash/fnv"
	"math"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir/maths"
	"github.com/weft/weft/op"
	"github.com/weft/weft/tensor"
)

// A node's random numbers depend on its seed, or else on its name, and on the turn or
// call that it is in. Like every other result, they are the same in each run.
func init() {
	for name, draw := range map[string]func(c *call, t tensor.DType, shape []sym.Expr) *value{"RandomUniform": uniform, "RandomNormal": normal} {
		defineOne(name, func(c *call) *value {
			return draw(c, c.elementType("dtype", tensor.Float32), sym.Consts(c.required("shape").Ints...))
		})
		defineOne(name+"Like", func(c *call) *value { return draw(c, c.elementType("dtype", c.in(0).Elem), c.in(0).Shape) })
	}
	defineOne("Bernoulli", func(c *call) *value {
		p := c.in(0)
		return c.cast(c.apply(op.LogicalLessThan{}, c.fractions(p.Shape, 0), c.cast(p, tensor.Float32)), c.elementType("dtype", p.Elem))
	})
	defineOne("Multinomial", func(c *call) *value {
		x := c.cast(c.ranked(0, 2), tensor.Float32)
		// The greatest of the logits plus Gumbel noise is a sample of their softmax.
		noise := c.fractions([]sym.Expr{x.Shape[0], sym.Const(c.int("sample_size", 1)), x.Shape[1]}, 0)
		noise = c.apply(op.Log{}, c.apply(op.Negate{}, c.apply(op.Log{}, noise)))
		return c.squeeze(c.applyAs(c.elementType("dtype", tensor.Int32), nil, op.ArgMax{Axes: []int{2}}, c.sub(c.unsqueeze(x, 1), noise)), 2)
	})
	define("Dropout", dropout)
}

// hash returns a number that stands for the node's name.
func (c *call) hash() uint64 {
	name := fnv.New64a()
	_, _ = name.Write([]byte(c.label())) // A hash cannot fail.
	return name.Sum64()
}

// fractions returns float32 numbers spread evenly over (0, 1). Each stream is independent of the others.
func (c *call) fractions(shape []sym.Expr, stream int) *value {
	key := c.hash()
	if seed := c.attribute("seed"); seed != nil {
		key = math.Float64bits(float64(entry(seed.Floats, 0, 0))) ^ uint64(entry(seed.Ints, 0, 0))
	}
	words := func(numbers ...uint64) *value {
		var elements []*loop.Expr
		for _, n := range numbers {
			elements = append(elements, loop.Bits(tensor.Uint32, n&math.MaxUint32))
		}
		return known(tensor.Uint32, []int{len(elements)}, elements...)
	}
	state := words(0, 0, 0, uint64(stream), key, key>>32)
	for _, occasion := range c.occasion { // Each draws a new state from the one before.
		state = c.plus(state, c.mul(c.cast(occasion, tensor.Uint32), words(0, 0, 1, 0, 0, 0)))
		state = c.applyAs(0, state.Shape, op.RandomGenerator{}, state)
	}
	bits := c.applyAs(tensor.Uint32, append([]sym.Expr{}, shape...), op.RandomGenerator{}, state)
	return c.each(tensor.Float32, func(x ...*loop.Expr) *loop.Expr {
		return x[0].Div(x[0].Like(1 << 9)).Convert(tensor.Float32).Plus(0.5).Times(1.0 / (1 << 23))
	}, bits)
}

func uniform(c *call, t tensor.DType, shape []sym.Expr) *value {
	low := c.float("low", 0)
	return c.cast(c.apply(op.Linear{Alpha: c.float("high", 1) - low, Beta: low}, c.fractions(shape, 0)), t)
}

func normal(c *call, t tensor.DType, shape []sym.Expr) *value {
	mean, scale := c.float("mean", 0), c.float("scale", 1)
	return c.each(t, func(u ...*loop.Expr) *loop.Expr {
		radius := loop.Call(maths.Log, u[0]).Times(-2).Sqrt()
		return radius.Mul(loop.Call(maths.Cos, u[1].Times(2*math.Pi))).Times(scale).Plus(mean).Cast(t)
	}, c.fractions(shape, 0), c.fractions(shape, 1))
}

func dropout(c *call) []*value {
	x, ratio := c.in(0), c.setting(1, scalar(tensor.Float32, 0.5))
	if c.optional(2) == nil || only(c, 2, c.intsOf(c.in(2))) == 0 {
		if c.version < 10 {
			return []*value{x, c.fill(x.Shape, scalar(x.Elem, 1))}
		}
		return []*value{x, c.fill(x.Shape, scalar(boolType, 1))}
	}
	isKept := c.apply(op.LogicalGreaterThan{}, c.fractions(x.Shape, 0), ratio)
	scaled := c.div(x, c.cast(c.sub(scalar(tensor.Float32, 1), ratio), x.Elem))
	return []*value{c.apply(op.If{}, isKept, scaled, scalar(x.Elem, 0)), isKept}
}
