package lower

import (
	"slices"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/tensor"
)

// Reshape gives its input's elements, in row-major order, another shape.
type Reshape struct{ Shape []sym.Expr }

// Transpose makes axis Order[i] of its input axis i.
type Transpose struct{ Order []int }

// Expand broadcasts its input against Shape.
type Expand struct{ Shape []sym.Expr }

// Window takes Shape elements of its input from Starts, in Steps that may be negative.
type Window struct {
	Starts, Shape []sym.Expr
	Steps         []int
}

// Number makes a scalar of a size, or of arithmetic on sizes.
type Number struct {
	Type  tensor.DType
	Value sym.Expr
}

func init() {
	defineOne(func(c *Context, o Reshape) *loop.Tensor {
		x := c.Input(0, "Input")
		c.checkSizes("Shape", o.Shape)
		c.Equal(x.Count(), sym.Product(o.Shape), "Shape is %v; it must have the input's %v elements", o.Shape, x.Count())
		return loop.Reshape(x, o.Shape)
	})
	defineOne(func(c *Context, o Transpose) *loop.Tensor {
		x := c.Input(0, "Input")
		c.Check(slices.Equal(slices.Sorted(slices.Values(o.Order)), loop.RowMajor(x.Rank())),
			"Order is %v; it must hold each of the %d axes once", o.Order, x.Rank())
		return loop.Transpose(x, o.Order)
	})
	defineOne(func(c *Context, o Expand) *loop.Tensor {
		x := c.Input(0, "Input")
		c.checkSizes("Shape", o.Shape)
		return loop.Expand(x, c.BroadcastShape(x.Shape, o.Shape))
	})
	defineOne(window)
	defineOne(func(_ *Context, o Number) *loop.Tensor { return filled(o.Type, nil, loop.Number(o.Type, o.Value)) })
}

func window(c *Context, o Window) *loop.Tensor {
	x := c.Input(0, "Input")
	c.Check(len(o.Starts) == x.Rank() && len(o.Shape) == x.Rank() && len(o.Steps) == x.Rank(),
		"the window must have the input's %d axes", x.Rank())
	c.checkSizes("Shape", o.Shape)
	for axis, size := range o.Shape {
		used := sym.Min(size, sym.Const(1)) // An empty window may start anywhere.
		for _, end := range []sym.Expr{o.Starts[axis], o.Starts[axis].Add(size.AddInt(-1).MulInt(o.Steps[axis]))} {
			const outside = "the window reaches index %v of axis %d; it must stay below %v"
			c.AtMost(sym.Expr{}, end.Mul(used), outside, end, axis, x.Shape[axis])
			c.AtMost(end.AddInt(1).Mul(used), x.Shape[axis], outside, end, axis, x.Shape[axis])
		}
	}
	return loop.View(x, o.Shape, o.Source)
}

// Source returns the index of the input that an index of the window reads.
func (w Window) Source(index []sym.Expr) []sym.Expr {
	source := make([]sym.Expr, len(index))
	for axis, i := range index {
		source[axis] = w.Starts[axis].Add(i.MulInt(w.Steps[axis]))
	}
	return source
}

// withRank adds leading 1s to x, or drops as many as it can, to bring it to the given rank.
func withRank(x *loop.Tensor, rank int) *loop.Tensor {
	shape := x.Shape
	for len(shape) > rank && shape[0].Is(1) {
		shape = shape[1:]
	}
	return loop.Reshape(x, append(ones(max(rank-len(shape), 0)), shape...))
}

func ones(rank int) []sym.Expr { return sym.Consts(slices.Repeat([]int{1}, rank)...) }

func flattened(x *loop.Tensor) *loop.Tensor { return loop.Reshape(x, []sym.Expr{x.Count()}) }

// alongAxis returns a vector as a tensor of the given rank that varies along one axis. Other tensors, and nil, stay as they are.
func alongAxis(x *loop.Tensor, axis, rank int) *loop.Tensor {
	if x == nil || x.Rank() != 1 {
		return x
	}
	return loop.Reshape(x, loop.Replace(ones(rank), axis, x.Shape[0]))
}

// piece returns size elements of x along an axis, from start on.
func piece(x *loop.Tensor, axis int, start, size sym.Expr) *loop.Tensor {
	return loop.View(x, loop.Replace(x.Shape, axis, size), func(i []sym.Expr) []sym.Expr {
		return loop.Replace(i, axis, i[axis].Add(start))
	})
}

// subtensor returns x at one index of its first axis.
func subtensor(x *loop.Tensor, at sym.Expr) *loop.Tensor {
	return loop.View(x, x.Shape[1:], func(i []sym.Expr) []sym.Expr { return slices.Concat([]sym.Expr{at}, i) })
}

// reversed returns x with the given axes read from their ends.
func reversed(x *loop.Tensor, axes ...int) *loop.Tensor {
	return loop.View(x, x.Shape, func(i []sym.Expr) []sym.Expr {
		for _, axis := range axes {
			i = loop.Replace(i, axis, x.Shape[axis].AddInt(-1).Sub(i[axis]))
		}
		return i
	})
}
