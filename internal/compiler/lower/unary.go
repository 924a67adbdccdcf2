package lower

import (
	"math"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/ir/maths"
	"github.com/weft/weft/op"
)

// scaledFields is all that most operators of one tensor have.
type scaledFields = struct{ ScaleBias *op.ScaleBias }

func init() {
	defineOne(func(c *Context, o op.Identity) *loop.Tensor {
		if o.ScaleBias == nil {
			return c.Input(0, "Input")
		}
		return c.scaledInput(o.ScaleBias)
	})
	defineOne(func(c *Context, o op.Abs) *loop.Tensor { return mapped(c.scaledInput(o.ScaleBias), (*loop.Expr).Abs) })
	defineOne(func(c *Context, _ op.Negate) *loop.Tensor { return mapped(c.scaledInput(nil), (*loop.Expr).Neg) })
	defineOne(func(c *Context, _ op.Sign) *loop.Tensor { return mapped(rounded(c.scaledInput(nil)), sign) })
	defineOne(func(c *Context, o op.Ceil) *loop.Tensor {
		return wholeNumbers(c.scaledInput(o.ScaleBias), instruction(ir.Ceil))
	})
	defineOne(func(c *Context, o op.Floor) *loop.Tensor {
		return wholeNumbers(c.scaledInput(o.ScaleBias), instruction(ir.Floor))
	})
	defineOne(func(c *Context, o op.Round) *loop.Tensor {
		checkChoice(c, "RoundingMode", o.RoundingMode, op.HalvesAwayFromZero)
		return wholeNumbers(c.scaledInput(nil), []func(*loop.Expr) *loop.Expr{
			op.HalvesToNearestEven: instruction(ir.RoundEven),
			op.TowardZero:          instruction(ir.Trunc),
			op.HalvesAwayFromZero:  halvesAwayFromZero,
		}[o.RoundingMode])
	})
	defineOne(func(c *Context, o op.Clip) *loop.Tensor {
		x := c.scaledInput(o.ScaleBias)
		return mapped(x, func(v *loop.Expr) *loop.Expr { return v.Min(scalar(x.Type, o.Max)).Max(scalar(x.Type, o.Min)) })
	})
	defineOneGradient(clipGradient)
	defineOne(func(c *Context, o op.Threshold) *loop.Tensor {
		x := c.scaledInput(o.ScaleBias)
		return mapped(x, func(v *loop.Expr) *loop.Expr { return v.Max(scalar(x.Type, op.Float(o.Min))) })
	})
	defineOne(func(c *Context, _ op.Cast) *loop.Tensor {
		x, t := c.Input(0, "Input"), c.OutputType(0, 0)
		if t == x.Type {
			return x
		}
		if t.IsMinifloat() {
			return c.Apply(Encode{Type: t}, c.Inputs)[0]
		}
		x = rounded(Decoded(x))
		return loop.Map(t, x.Shape, func(i []sym.Expr) *loop.Expr { return x.At(i...).Cast(t) })
	})

	defineFunction[op.Recip](reciprocal)
	defineFunction[op.Sqrt]((*loop.Expr).Sqrt)
	defineFunction[op.Exp](function(maths.Exp))
	defineFunction[op.Log](function(maths.Log))
	defineFunction[op.Erf](function(maths.Erf))
	defineFunction[op.Sin](function(maths.Sin))
	defineFunction[op.Cos](function(maths.Cos))
	defineFunction[op.Tan](function(maths.Tan))
	defineFunction[op.Asin](function(maths.Asin))
	defineFunction[op.Acos](function(maths.Acos))
	defineFunction[op.Atan](function(maths.Atan))
	defineFunction[op.Sinh](function(maths.Sinh))
	defineFunction[op.Cosh](function(maths.Cosh))
	defineFunction[op.Tanh](function(maths.Tanh))
	defineFunction[op.Asinh](function(maths.Asinh))
	defineFunction[op.Acosh](function(maths.Acosh))
	defineFunction[op.Atanh](function(maths.Atanh))
}

// defineFunction gives the meaning of an operator that applies f, which takes floats, to each element.
func defineFunction[T ~scaledFields](f func(*loop.Expr) *loop.Expr) {
	defineOne(func(c *Context, o T) *loop.Tensor {
		x := c.scaledInput(scaledFields(o).ScaleBias)
		return mapped(x, func(v *loop.Expr) *loop.Expr { return inFloat(x.Type, v, f) })
	})
}

func (c *Context) scaledInput(s *op.ScaleBias) *loop.Tensor {
	return scaled(c.numberInput(0, "Input"), s)
}

// clipGradient reads the result, which the next layer keeps anyway, so that the input of a ReLU6 need not be stored.
// Mixed precision may round the result. So the bounds must survive that, and the input must be an activation, which
// would be rounded too: a parameter just inside a bound has to keep its gradient.
func clipGradient(c *Context, o op.Clip, y, g *loop.Tensor) *loop.Tensor {
	const mostExact = 256 // of the whole numbers in a bfloat16
	isExact := func(bound *loop.Expr) bool {
		value := ir.FloatOf(bound.Type, bound.Bits)
		return math.IsInf(value, 0) || isWhole(value) && math.Abs(value) <= mostExact
	}
	low, high := scalar(y.Type, o.Min), scalar(y.Type, o.Max)
	if o.ScaleBias != nil || !isExact(low) || !isExact(high) || !isActivation(c.Inputs[0], map[*loop.Tensor]bool{}) {
		return c.pullback(c.Inputs, []*loop.Tensor{g}, func(x []*loop.Tensor) []*loop.Tensor { return c.Apply(o, x) })[0]
	}
	return c.zipped(y.Type, y, g, func(y, g *loop.Expr) *loop.Expr {
		return loop.Select(y.Ne(low).And(y.Ne(high)), g, g.Like(0))
	})
}

// isActivation reports whether x takes more than element-wise work and reductions on inputs and constants.
// It passes over the tensors that it has seen.
func isActivation(x *loop.Tensor, seen map[*loop.Tensor]bool) (found bool) {
	seen[x] = true
	switch def := x.Def.(type) {
	case *loop.Input, *loop.Constant:
		return false
	case *loop.Mapping:
		def.Body.Walk(func(e *loop.Expr) {
			found = found || e.Kind == loop.Element && !seen[e.Tensor] && isActivation(e.Tensor, seen)
		})
		return found
	}
	return true
}

func function(f maths.Func) func(*loop.Expr) *loop.Expr {
	return func(x *loop.Expr) *loop.Expr { return loop.Call(f, x) }
}

func instruction(o ir.Op) func(*loop.Expr) *loop.Expr {
	return func(x *loop.Expr) *loop.Expr { return loop.Apply(o, x) }
}

func sign(x *loop.Expr) *loop.Expr {
	zero := x.Like(0)
	return loop.Select(x.Gt(zero), x.Like(1), loop.Select(x.Lt(zero), x.Like(-1), zero))
}

// wholeNumbers rounds x with f, unless it holds integers already.
func wholeNumbers(x *loop.Tensor, f func(*loop.Expr) *loop.Expr) *loop.Tensor {
	if x.Type.IsInteger() {
		return x
	}
	return mapped(rounded(x), f)
}

// halvesAwayFromZero does not add a half first, which would round the number just below it up.
func halvesAwayFromZero(x *loop.Expr) *loop.Expr {
	whole := loop.Apply(ir.Trunc, x)
	return loop.Select(x.Sub(whole).Abs().Ge(x.Like(0.5)), whole.Add(sign(x)), whole)
}
