package lower

import (
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/op"
	"github.com/weft/weft/tensor"
)

func init() {
	defineComparison[op.LogicalEquals]((*loop.Expr).Eq)
	defineComparison[op.LogicalGreaterThan]((*loop.Expr).Gt)
	defineComparison[op.LogicalGreaterThanOrEqual]((*loop.Expr).Ge)
	defineComparison[op.LogicalLessThan]((*loop.Expr).Lt)
	defineComparison[op.LogicalLessThanOrEqual]((*loop.Expr).Le)
	defineLogical[op.LogicalAnd](ir.And)
	defineLogical[op.LogicalOr](ir.Or)
	defineLogical[op.LogicalXor](ir.Xor)
	defineOne(func(c *Context, _ op.LogicalNot) *loop.Tensor {
		return c.describeElements(c.Input(0, "Input").Type, func(x *loop.Expr) *loop.Expr { return truth(x).Not() })
	})
	defineOne(func(c *Context, _ op.IsNaN) *loop.Tensor {
		return c.describeElements(tensor.Bool, func(x *loop.Expr) *loop.Expr { return x.Ne(x) })
	})
	defineOne(isInfinity)
	defineOne(choose)

	defineBitwise[op.BitAnd](ir.And)
	defineBitwise[op.BitOr](ir.Or)
	defineBitwise[op.BitXor](ir.Xor)
	defineOne(func(c *Context, _ op.BitNot) *loop.Tensor {
		x := c.Input(0, "Input")
		return mapped(x, func(v *loop.Expr) *loop.Expr {
			if x.Type.IsFloat() {
				return loop.FromBits(x.Type, v.ToBits(x.Type).Not())
			}
			return v.Not()
		})
	})
	defineOne(func(c *Context, _ op.BitCount) *loop.Tensor {
		t := c.Input(0, "Input").Type
		return c.describeElements(tensor.Uint8, func(x *loop.Expr) *loop.Expr {
			return loop.Apply(ir.PopCount, x.ToBits(t))
		})
	})
	defineShift[op.BitShiftLeft](ir.Shl)
	defineShift[op.BitShiftRight](ir.Shr)
}

func truth(x *loop.Expr) *loop.Expr { return x.Convert(tensor.Bool) }

// ordered returns x in a type that has an order.
func ordered(x *loop.Expr) *loop.Expr {
	if x.Type == tensor.Bool {
		return x.Convert(tensor.Int32)
	}
	return x
}

// relate gives the bool that f finds for the inputs A and B, in the declared type or else usual.
func (c *Context) relate(usual tensor.DType, f func(a, b *loop.Expr) *loop.Expr) *loop.Tensor {
	a := c.Input(0, "A")
	b := c.Input(1, "B")
	t := c.OutputType(0, usual)
	c.checkLike("B", b, a)
	return c.zipped(t, rounded(a), rounded(b), func(a, b *loop.Expr) *loop.Expr { return f(a, b).Convert(t) })
}

// describeElements gives what f finds for each element of the input, in the declared type or else usual.
func (c *Context) describeElements(usual tensor.DType, f func(*loop.Expr) *loop.Expr) *loop.Tensor {
	x := rounded(c.Input(0, "Input"))
	t := c.OutputType(0, usual)
	return loop.Map(t, x.Shape, func(i []sym.Expr) *loop.Expr { return f(x.At(i...)).Convert(t) })
}

func defineComparison[T any](compare func(a, b *loop.Expr) *loop.Expr) {
	defineOne(func(c *Context, _ T) *loop.Tensor {
		return c.relate(tensor.Bool, func(a, b *loop.Expr) *loop.Expr { return compare(ordered(a), ordered(b)) })
	})
}

func defineLogical[T any](combine ir.Op) {
	defineOne(func(c *Context, _ T) *loop.Tensor {
		return c.relate(c.Input(0, "A").Type, func(a, b *loop.Expr) *loop.Expr {
			return loop.Apply(combine, truth(a), truth(b))
		})
	})
}

func isInfinity(c *Context, o op.IsInfinity) *loop.Tensor {
	checkChoice(c, "InfinityMode", o.InfinityMode, op.NegativeInfinity)
	return c.describeElements(tensor.Bool, func(x *loop.Expr) *loop.Expr {
		switch {
		case !x.Type.IsFloat():
			return loop.Truth(false)
		case o.InfinityMode == op.NegativeInfinity:
			return x.Eq(loop.Lowest(x.Type))
		case o.InfinityMode == op.EitherInfinity:
			x = x.Abs()
		}
		return x.Eq(loop.Highest(x.Type))
	})
}

func choose(c *Context, _ op.If) *loop.Tensor {
	condition := rounded(c.Input(0, "Condition"))
	a := c.Input(1, "A")
	b := c.Input(2, "B")
	c.checkLike("B", b, a)
	return loop.Map(a.Type, c.BroadcastShape(condition.Shape, a.Shape, b.Shape), func(i []sym.Expr) *loop.Expr {
		return loop.Select(truth(condition.Broadcast(i)), a.Broadcast(i), b.Broadcast(i))
	})
}

func defineBitwise[T any](combine ir.Op) {
	defineOne(func(c *Context, _ T) *loop.Tensor {
		a, b := c.Input(0, "A"), c.Input(1, "B")
		c.checkLike("B", b, a)
		return c.zipped(a.Type, a, b, func(x, y *loop.Expr) *loop.Expr {
			if t := a.Type; t.IsFloat() {
				return loop.FromBits(t, loop.Apply(combine, x.ToBits(t), y.ToBits(t)))
			}
			return loop.Apply(combine, x, y)
		})
	})
}

func defineShift[T any](shift ir.Op) {
	defineOne(func(c *Context, _ T) *loop.Tensor {
		t := c.integerInput(0, "A").Type
		return c.arithmetic(func(x, count *loop.Expr) *loop.Expr {
			width, emptied := float64(t.Bits()), x.Like(0)
			if shift == ir.Shr && t.IsSigned() {
				emptied = loop.Apply(ir.Shr, x, x.Like(width-1))
			}
			unsigned := count.ToBits(t)
			return loop.Select(unsigned.Lt(unsigned.Like(width)), loop.Apply(shift, x, count), emptied)
		})
	})
}
