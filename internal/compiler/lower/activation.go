package lower

import (
	"cmp"
	"math"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/ir/maths"
	"github.com/weft/weft/op"
)

func init() {
	defineOne(func(c *Context, _ op.Relu) *loop.Tensor {
		return mapped(c.numberInput(0, "Input"), func(x *loop.Expr) *loop.Expr { return x.Max(x.Like(0)) })
	})
	defineOne(func(c *Context, _ op.ParameterizedRelu) *loop.Tensor {
		x, slope := c.numberInput(0, "Input"), c.Input(1, "Slope")
		c.checkLike("Slope", slope, x)
		return c.zipped(x.Type, x, slope, func(x, slope *loop.Expr) *loop.Expr { return whereNegative(x, x.Mul(slope)) })
	})
	defineOne(func(c *Context, o op.Shrink) *loop.Tensor {
		return mapped(rounded(c.numberInput(0, "Input")), func(x *loop.Expr) *loop.Expr {
			below := loop.Select(x.Lt(x.Like(-o.Threshold)), x.Plus(o.Bias), x.Like(0))
			return loop.Select(x.Gt(x.Like(o.Threshold)), x.Sub(x.Like(o.Bias)), below)
		})
	})
	defineOne(func(c *Context, o op.ThresholdedRelu) *loop.Tensor {
		return mapped(rounded(c.numberInput(0, "Input")), func(x *loop.Expr) *loop.Expr {
			return loop.Select(x.Gt(x.Like(o.Alpha)), x, x.Like(0))
		})
	})

	defineActivation(func(o op.LeakyRelu, x *loop.Expr) *loop.Expr { return whereNegative(x, x.Times(o.Alpha)) })
	defineActivation(func(o op.Elu, x *loop.Expr) *loop.Expr { return elu(x, o.Alpha, 1) })
	defineActivation(func(o op.Celu, x *loop.Expr) *loop.Expr { return elu(x, cmp.Or(o.Alpha, 1), 1/cmp.Or(o.Alpha, 1)) })
	defineActivation(func(o op.ScaledElu, x *loop.Expr) *loop.Expr {
		o = cmp.Or(o, op.ScaledElu{Alpha: 1.6732632423543772, Gamma: 1.0507009873554805})
		return elu(x, o.Alpha, 1).Times(o.Gamma)
	})
	defineActivation(func(_ op.Gelu, x *loop.Expr) *loop.Expr {
		return x.Mul(affine(loop.Call(maths.Erf, x.Times(1/math.Sqrt2)), 0.5, 0.5))
	})
	defineActivation(func(o op.Linear, x *loop.Expr) *loop.Expr { return affine(x, o.Alpha, o.Beta) })
	defineActivation(func(_ op.Sigmoid, x *loop.Expr) *loop.Expr { return loop.Call(maths.Sigmoid, x) })
	defineActivation(hardSigmoid)
	defineActivation(func(o op.Swish, x *loop.Expr) *loop.Expr {
		return x.Mul(loop.Call(maths.Sigmoid, x.Times(cmp.Or(o.SigmoidInputScale, 1))))
	})
	defineActivation(func(o op.HardSwish, x *loop.Expr) *loop.Expr {
		return x.Mul(hardSigmoid(cmp.Or(op.HardSigmoid(o), op.HardSigmoid{Alpha: 1.0 / 6, Beta: 0.5}), x))
	})
	defineActivation(func(o op.ScaledTanh, x *loop.Expr) *loop.Expr {
		return loop.Call(maths.Tanh, x.Times(o.Beta)).Times(o.Alpha)
	})
	defineActivation(func(o op.Softplus, x *loop.Expr) *loop.Expr {
		steepness := cmp.Or(o.Steepness, 1)
		return softplus(x.Times(steepness)).Times(1 / steepness)
	})
	defineActivation(func(o op.ParametricSoftplus, x *loop.Expr) *loop.Expr {
		return softplus(x.Times(o.Beta)).Times(o.Alpha)
	})
	defineActivation(func(_ op.Softsign, x *loop.Expr) *loop.Expr { return x.Div(x.Abs().Plus(1)) })

	// From the result, which the next layer keeps anyway, so that the input need not be stored.
	defineOneGradient(func(c *Context, _ op.Relu, y, g *loop.Tensor) *loop.Tensor {
		return c.zipped(y.Type, y, g, func(y, g *loop.Expr) *loop.Expr { return loop.Select(y.Ne(y.Like(0)), g, g.Like(0)) })
	})

	defineOne(softmax)
	defineOneGradient(func(c *Context, o op.Softmax, y, g *loop.Tensor) *loop.Tensor {
		shared := loop.ReduceAxes(ir.Add, y.Shape, c.axesOrLast(o.Axes, y), func(i []sym.Expr) *loop.Expr {
			return g.At(i...).Mul(y.At(i...))
		})
		return loop.Map(y.Type, y.Shape, func(i []sym.Expr) *loop.Expr {
			return g.At(i...).Sub(shared.Broadcast(i)).Mul(y.At(i...))
		})
	})
	defineOne(logSoftmax)
	defineOneGradient(func(c *Context, o op.LogSoftmax, y, g *loop.Tensor) *loop.Tensor {
		total := loop.ReduceAxes(ir.Add, y.Shape, c.axesOrLast(o.Axes, y), elements(g))
		return loop.Map(y.Type, y.Shape, func(i []sym.Expr) *loop.Expr {
			return g.At(i...).Sub(loop.Call(maths.SoftmaxExp, y.At(i...)).Mul(total.Broadcast(i)))
		})
	})
	defineOne(hardmax)
}

// Literally returns the activation that means what a's fields say, even where package op takes
// zeros for the usual values. It is for fields that come from a file.
func Literally(a op.Activation) op.Activation {
	switch a {
	case op.Swish{}:
		return op.Linear{Alpha: 0.5}
	case op.ScaledElu{}, op.HardSigmoid{}, op.HardSwish{}:
		return op.Linear{}
	}
	return a
}

// activate applies a fused activation to x. Nil means none.
func (c *Context) activate(a op.Activation, x *loop.Tensor) *loop.Tensor {
	if a == nil {
		return x
	}
	return c.Apply(a, []*loop.Tensor{x})[0]
}

func defineActivation[T any](f func(o T, x *loop.Expr) *loop.Expr) {
	defineOne(func(c *Context, o T) *loop.Tensor {
		return mapped(c.floatInput(0, "Input"), func(x *loop.Expr) *loop.Expr { return f(o, x) })
	})
}

func whereNegative(x, then *loop.Expr) *loop.Expr { return loop.Select(x.Lt(x.Like(0)), then, x) }

func elu(x *loop.Expr, outer, inner float64) *loop.Expr {
	return whereNegative(x, loop.Call(maths.Expm1, x.Times(inner)).Times(outer))
}

func hardSigmoid(o op.HardSigmoid, x *loop.Expr) *loop.Expr {
	o = cmp.Or(o, op.HardSigmoid{Alpha: 0.2, Beta: 0.5})
	return affine(x, o.Alpha, o.Beta).Min(x.Like(1)).Max(x.Like(0))
}

// softplus raises only numbers below zero, so it cannot overflow. Unlike Max and Abs, the two
// selections agree on which side 0 lies, which keeps the derivative right there.
func softplus(x *loop.Expr) *loop.Expr {
	positive := x.Gt(x.Like(0))
	tail := loop.Call(maths.Log1p, loop.Call(maths.Exp, loop.Select(positive, x.Neg(), x)))
	return loop.Select(positive, x, x.Like(0)).Add(tail)
}

// axesOrLast returns the axes that the softmax family works over.
func (c *Context) axesOrLast(axes []int, x *loop.Tensor) []int {
	if len(axes) == 0 {
		axes = []int{-1}
	}
	return c.Axes("Axes", axes, x.Rank())
}

// lessPeak returns x less its maximum over axes, which exp cannot overflow on.
func lessPeak(x *loop.Tensor, axes []int) elementAt {
	peak := loop.ReduceAxes(ir.Max, x.Shape, axes, elements(x))
	return func(i []sym.Expr) *loop.Expr { return x.At(i...).Sub(peak.Broadcast(i)) }
}

func softmax(c *Context, o op.Softmax) *loop.Tensor {
	x := c.floatInput(0, "Input")
	axes := c.axesOrLast(o.Axes, x)
	shifted := lessPeak(x, axes)
	raised := loop.Map(loop.Widened(x.Type), x.Shape, func(i []sym.Expr) *loop.Expr {
		return loop.Call(maths.SoftmaxExp, shifted(i))
	})
	total := loop.ReduceAxes(ir.Add, x.Shape, axes, elements(raised))
	return loop.Map(x.Type, x.Shape, func(i []sym.Expr) *loop.Expr {
		return raised.At(i...).Mul(reciprocal(total.Broadcast(i)))
	})
}

func logSoftmax(c *Context, o op.LogSoftmax) *loop.Tensor {
	x := c.floatInput(0, "Input")
	axes := c.axesOrLast(o.Axes, x)
	shifted := lessPeak(x, axes)
	total := loop.ReduceAxes(ir.Add, x.Shape, axes, func(i []sym.Expr) *loop.Expr {
		return loop.Call(maths.SoftmaxExp, shifted(i))
	})
	logTotal := mapped(total, func(sum *loop.Expr) *loop.Expr { return loop.Call(maths.Log, sum) })
	// Two subtractions cost less than memory. A loss and its gradient thus share the sums, and store no result.
	return loop.Inline(x.Type, x.Shape, func(i []sym.Expr) *loop.Expr { return shifted(i).Sub(logTotal.Broadcast(i)) })
}

func hardmax(c *Context, o op.Hardmax) *loop.Tensor {
	x := c.numberInput(0, "Input")
	axes := c.axesOrLast(o.Axes, x)
	first := extreme(ir.Max, x, axes, op.Increasing)
	return loop.Map(x.Type, x.Shape, func(i []sym.Expr) *loop.Expr {
		return first.Broadcast(i).Eq(positionWithin(x.Shape, axes, i)).Convert(x.Type)
	})
}
