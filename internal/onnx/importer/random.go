package importer

import (
	"hash/fnv"
	"math"
	"strings"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir/maths"
	"github.com/weft/weft/op"
	"github.com/weft/weft/tensor"
)

// Random operators draw from Philox, a generator that turns a counter and a key into numbers and
// keeps no state. The counter holds the run's number, and the key the node's seed, or else the
// model's seed and the node's name. Each loop turn and function call around the node mixes them anew.

// RandomInput names the extra input of a graph that draws random numbers. Its value is a
// [RandomState]. No model has the name, which is not valid UTF-8.
const RandomInput = "random state\xff"

// RandomState returns the value of RandomInput for the run with the given number.
func RandomState(seed, run uint64) *tensor.Tensor {
	return tensor.Vector(philoxWords(0, run, seed)...)
}

// philoxWords lays out op.RandomGenerator's state. The elements drawn count in the first word.
func philoxWords(stream uint32, run, key uint64) []uint32 {
	return []uint32{0, stream, uint32(run), uint32(run >> 32), uint32(key), uint32(key >> 32)}
}

// Draws reports whether Graph takes RandomInput.
func (r *Result) Draws() bool { return r.draws }

func init() {
	defineDistribution("RandomUniform", uniform)
	defineDistribution("RandomNormal", normal)
	defineOne("Bernoulli", bernoulli)
	defineOne("Multinomial", multinomial)
	define("Dropout", dropout)
}

// defineDistribution defines an operator that takes its shape as an attribute, and its twin that copies an input's.
func defineDistribution(name string, draw func(c *call, t tensor.DType, shape []sym.Expr) *value) {
	defineOne(name, func(c *call) *value {
		return draw(c, c.elementType("dtype", tensor.Float32), sym.Consts(c.required("shape").Ints...))
	})
	defineOne(name+"Like", func(c *call) *value { return draw(c, c.elementType("dtype", c.in(0).Elem), c.in(0).Shape) })
}

func bernoulli(c *call) *value {
	p := c.in(0)
	isOne := c.apply(op.LogicalLessThan{}, c.fractions(p.Shape, 0), c.cast(p, tensor.Float32))
	return c.cast(isOne, c.elementType("dtype", p.Elem))
}

// multinomial takes the greatest of the logits plus Gumbel noise, which is a sample of their softmax.
func multinomial(c *call) *value {
	logits := c.cast(c.ranked(0, 2), tensor.Float32)
	samples := sym.Const(c.int("sample_size", 1))
	noise := c.fractions([]sym.Expr{logits.Shape[0], samples, logits.Shape[1]}, 0)
	noise = c.apply(op.Log{}, c.apply(op.Negate{}, c.apply(op.Log{}, noise)))
	noisy := c.sub(c.unsqueeze(logits, 1), noise)
	return c.squeeze(c.applyAs(c.elementType("dtype", tensor.Int32), nil, op.ArgMax{Axes: []int{2}}, noisy), 2)
}

// hash returns a number that sets the node apart from the others of its graph, whose outputs have other names.
func (c *call) hash() uint64 {
	names := fnv.New64a()
	_, _ = names.Write([]byte(strings.Join(c.node.Outputs, "\x00"))) // A hash cannot fail.
	return names.Sum64()
}

// identity returns the node's hash as a part of an occasion.
func (c *call) identity() *value { return known(sizeType, nil, loop.Bits(sizeType, c.hash())) }

func philoxValue(stream uint32, run, key uint64) *value {
	words := tensor.Vector(philoxWords(stream, run, key)...)
	return constant("", tensor.Uint32, words.Shape(), words.Bytes())
}

// generatorState returns the state from which the node draws one stream of numbers.
func (c *call) generatorState(stream uint32) *value {
	if c.randomInput == nil {
		c.randomInput = &value{Type: philoxValue(0, 0, 0).Type, name: RandomInput, home: c.top}
		c.result.draws = true
	}
	state := c.randomInput
	key := c.hash()
	if seed := c.attribute("seed"); seed != nil {
		state = c.apply(op.BitAnd{}, state, philoxValue(0, math.MaxUint64, 0)) // It overrules the model's.
		key = math.Float64bits(float64(entry(seed.Floats, 0, 0))) ^ uint64(entry(seed.Ints, 0, 0))
	}
	state = c.apply(op.BitXor{}, state, philoxValue(stream, 0, key))
	for _, occasion := range c.occasion {
		// Mixing comes first, or turn 1 of run 0 would repeat turn 0 of run 1.
		state = c.applyAs(0, state.Shape, op.RandomGenerator{}, state)
		state = c.plus(state, c.mul(c.cast(occasion, tensor.Uint32), philoxValue(0, 1, 0)))
	}
	return state
}

// fractions returns float32 numbers spread evenly over (0, 1). Each stream is independent of the others.
func (c *call) fractions(shape []sym.Expr, stream uint32) *value {
	state := c.generatorState(stream)
	bits := c.applyAs(tensor.Uint32, append([]sym.Expr{}, shape...), op.RandomGenerator{}, state)
	return c.each(tensor.Float32, func(x ...*loop.Expr) *loop.Expr {
		return x[0].Div(x[0].Like(1 << 9)).Convert(tensor.Float32).Plus(0.5).Times(1.0 / (1 << 23))
	}, bits)
}

func uniform(c *call, t tensor.DType, shape []sym.Expr) *value {
	low := c.float("low", 0)
	high := c.float("high", 1)
	drawn := c.cast(c.apply(op.Linear{Alpha: high - low, Beta: low}, c.fractions(shape, 0)), t)
	// Rounding can reach high, which is outside the range. PyTorch gives low in its place too.
	return c.apply(op.If{}, c.apply(op.LogicalEquals{}, drawn, scalar(t, high)), scalar(t, low), drawn)
}

func normal(c *call, t tensor.DType, shape []sym.Expr) *value {
	mean, scale := c.float("mean", 0), c.float("scale", 1)
	return c.each(t, func(u ...*loop.Expr) *loop.Expr {
		radius := loop.Call(maths.Log, u[0]).Times(-2).Sqrt()
		return radius.Mul(loop.Call(maths.Cos, u[1].Times(2*math.Pi))).Times(scale).Plus(mean).Cast(t)
	}, c.fractions(shape, 0), c.fractions(shape, 1))
}

func dropout(c *call) []*value {
	x := c.in(0)
	ratio := c.setting(1, scalar(tensor.Float32, 0.5))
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
