package lower

import (
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/ir/maths"
	"github.com/weft/weft/op"
	"github.com/weft/weft/tensor"
)

func init() {
	defineOne(func(c *Context, o op.Add) *loop.Tensor {
		return c.activate(o.FusedActivation, c.arithmetic((*loop.Expr).Add))
	})
	defineArithmetic[op.Subtract]((*loop.Expr).Sub)
	defineArithmetic[op.Multiply]((*loop.Expr).Mul)
	defineArithmetic[op.Divide]((*loop.Expr).Div)
	defineArithmetic[op.Max]((*loop.Expr).Max)
	defineArithmetic[op.Min]((*loop.Expr).Min)
	defineArithmetic[op.Mean](midpoint)
	defineArithmetic[op.DifferenceSquare](func(a, b *loop.Expr) *loop.Expr { return squared(a.Sub(b)) })
	defineArithmetic[op.ModulusTruncate](truncatedRemainder)
	defineArithmetic[op.ModulusFloor](flooredRemainder)
	defineOne(func(c *Context, _ op.AtanYX) *loop.Tensor {
		c.floatInput(0, "A")
		return c.arithmetic(func(a, b *loop.Expr) *loop.Expr { return loop.Call(maths.Atan2, a, b) })
	})
	defineOne(func(c *Context, o op.Pow) *loop.Tensor {
		x := c.scaledInput(o.ScaleBias)
		exponent := c.numberInput(1, "Exponent")
		return c.zipped(x.Type, x, exponent, func(v, e *loop.Expr) *loop.Expr { return power(x.Type, v, e) })
	})
	defineOne(func(c *Context, o op.ConstantPow) *loop.Tensor {
		x := c.scaledInput(o.ScaleBias)
		return mapped(x, func(v *loop.Expr) *loop.Expr { return power(x.Type, v, loop.Float(tensor.Float64, o.Exponent)) })
	})
}

func defineArithmetic[T any](f func(a, b *loop.Expr) *loop.Expr) {
	defineOne(func(c *Context, _ T) *loop.Tensor { return c.arithmetic(f) })
}

// arithmetic applies f to the inputs A and B.
func (c *Context) arithmetic(f func(a, b *loop.Expr) *loop.Expr) *loop.Tensor {
	a, b := c.numberInput(0, "A"), c.Input(1, "B")
	c.checkLike("B", b, a)
	return c.zipped(a.Type, a, b, f)
}

func midpoint(a, b *loop.Expr) *loop.Expr {
	if a.Type.IsFloat() {
		return a.Add(b).Times(0.5)
	}
	differing := loop.Apply(ir.Xor, a, b)
	floor := a.And(b).Add(loop.Apply(ir.Shr, differing, a.Like(1)))
	return floor.Add(differing.And(floor.Lt(a.Like(0)).Convert(a.Type)))
}

func truncatedRemainder(a, b *loop.Expr) *loop.Expr {
	if a.Type.IsFloat() {
		return loop.Call(maths.FMod, a, b)
	}
	return loop.Apply(ir.Rem, a, b)
}

func flooredRemainder(a, b *loop.Expr) *loop.Expr {
	r, zero := truncatedRemainder(a, b), a.Like(0)
	if a.Type.IsUnsigned() {
		return r
	}
	return loop.Select(r.Ne(zero).And(r.Lt(zero).Ne(b.Lt(zero))), r.Add(b), r)
}

// power raises an element of type t to an exponent of any type.
func power(t tensor.DType, x, exponent *loop.Expr) *loop.Expr {
	switch {
	case t.IsFloat():
		return floatPower(x, exponent.Convert(t))
	case exponent.Type.IsInteger():
		return integerPower(x, exponent)
	}
	inexact := inFloat(t, x, func(x *loop.Expr) *loop.Expr { return floatPower(x, exponent.Convert(x.Type)) })
	return loop.Select(exponent.Floor().Eq(exponent), integerPower(x, exponent.Convert(tensor.Int32)), inexact)
}

// floatPower spares the exponents that models use most the cost of a logarithm.
func floatPower(x, exponent *loop.Expr) *loop.Expr {
	if exponent.Kind == loop.Literal {
		switch ir.FloatOf(exponent.Type, exponent.Bits) {
		case 0:
			return x.Like(1)
		case 1:
			return x
		case 2:
			return squared(x)
		case 3:
			return squared(x).Mul(x)
		case -1:
			return reciprocal(x)
		case 0.5:
			return x.Sqrt()
		case -0.5:
			return loop.Call(maths.Rsqrt, x)
		}
	}
	return loop.Call(maths.Pow, x, exponent)
}

func raiseTo(x *loop.Expr, p float64) *loop.Expr { return floatPower(x, x.Like(p)) }

// integerPower squares and multiplies, once for each bit of the exponent.
func integerPower(x, exponent *loop.Expr) *loop.Expr {
	result, factor, zero := x.Like(1), x, exponent.Like(0)
	for bit := range exponent.Type.Bits() {
		result = result.Mul(loop.Select(exponent.And(loop.Int(exponent.Type, 1<<bit)).Ne(zero), factor, x.Like(1)))
		factor = squared(factor)
	}
	return loop.Select(exponent.Lt(zero).And(x.Abs().Ne(x.Like(1))), x.Like(0), result)
}
