package lower

import (
	"github.com/weft/weft/internal/loop"
	"github.com/weft/weft/internal/sym"
)

// fitRank adds or drops leading sizes of 1, as DirectML's fixed ranks call for. x may be nil.
func (c *Context) fitRank(name string, x *loop.Tensor, rank int) *loop.Tensor {
	if x == nil {
		return nil
	}
	fitted := withRank(x, rank)
	c.Check(fitted.Rank() == rank, "%s has sizes %v; all but the last %d must be 1", name, x.Shape, rank)
	return fitted
}

// fitShape is fitRank for a tensor whose sizes are known.
func (c *Context) fitShape(name string, x *loop.Tensor, shape ...sym.Expr) *loop.Tensor {
	if x = c.fitRank(name, x, len(shape)); x != nil {
		c.SameShape(name, x.Shape, shape)
	}
	return x
}

// checkStretches requires that x, unless it is nil, broadcasts to shape.
func (c *Context) checkStretches(name string, x *loop.Tensor, shape []sym.Expr) {
	if x == nil {
		return
	}
	const rule = "%s has sizes %v; they must broadcast to %v"
	c.Check(x.Rank() <= len(shape), rule, name, x.Shape, shape)
	for axis, size := range x.Shape {
		if !size.Is(1) {
			c.Equal(size, shape[len(shape)-x.Rank()+axis], rule, name, x.Shape, shape)
		}
	}
}

// checkFloat requires that x, unless it is nil, holds floats, and returns it.
func (c *Context) checkFloat(name string, x *loop.Tensor) *loop.Tensor {
	if x != nil {
		c.Check(x.Type.IsFloat(), "%s has type %v; it must be a floating-point type", name, x.Type)
	}
	return x
}

// checkInteger requires that x, unless it is nil, holds integers, and returns it.
func (c *Context) checkInteger(name string, x *loop.Tensor) *loop.Tensor {
	if x != nil {
		c.Check(x.Type.IsInteger(), "%s has type %v; it must be an integer type", name, x.Type)
	}
	return x
}

// checkLike requires that x, unless it is nil, has the type of the first operand, and returns it.
func (c *Context) checkLike(name string, x, first *loop.Tensor) *loop.Tensor {
	c.sameType(name, x, first)
	return x
}

// alongAxis returns a vector as a tensor of the given rank that varies along one axis. Other tensors, and nil, stay as they are.
func alongAxis(x *loop.Tensor, axis, rank int) *loop.Tensor {
	if x == nil || x.Rank() != 1 {
		return x
	}
	return loop.Reshape(x, loop.Replace(ones(rank), axis, x.Shape[0]))
}

// addOptional adds the element of term that index picks by broadcasting, unless term is nil.
func addOptional(value *loop.Expr, term *loop.Tensor, index []sym.Expr) *loop.Expr {
	if term == nil {
		return value
	}
	return value.Add(term.Broadcast(index).Convert(value.Type))
}

// mulOptional is addOptional for a factor.
func mulOptional(value *loop.Expr, factor *loop.Tensor, index []sym.Expr) *loop.Expr {
	if factor == nil {
		return value
	}
	return value.Mul(factor.Broadcast(index).Convert(value.Type))
}

// valueOr returns the value of a field that is usual when nil.
func valueOr(field *float64, usual float64) float64 {
	if field == nil {
		return usual
	}
	return *field
}
