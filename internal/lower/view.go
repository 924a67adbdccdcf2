package lower

import (
	"slices"

	"github.com/weft/weft/internal/loop"
	"github.com/weft/weft/internal/sym"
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

// Numbers makes a tensor of sizes, or of arithmetic on them, given in row-major order.
type Numbers struct {
	Type   tensor.DType
	Shape  []int
	Values []sym.Expr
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
	defineOne(func(_ *Context, o Numbers) *loop.Tensor {
		shape := sym.Consts(o.Shape...)
		return loop.Map(o.Type, shape, func(i []sym.Expr) *loop.Expr {
			value := loop.Int(o.Type, 0)
			for n, number := range o.Values {
				value = loop.Select(loop.Same(sym.Flatten(i, shape), sym.Const(n)), loop.Number(o.Type, number), value)
			}
			return value
		})
	})
}

func (c *Context) checkSizes(name string, shape []sym.Expr) {
	for _, size := range shape {
		c.AtMost(sym.Expr{}, size, "%s is %v; no size may be negative", name, shape)
	}
}

func window(c *Context, o Window) *loop.Tensor {
	x := c.Input(0, "Input")
	c.Check(len(o.Starts) == x.Rank() && len(o.Shape) == x.Rank() && len(o.Steps) == x.Rank(), "the window must have the input's %d axes", x.Rank())
	c.checkSizes("Shape", o.Shape)
	for axis, size := range o.Shape {
		used := sym.Min(size, sym.Const(1)) // An empty window may start anywhere.
		for _, end := range []sym.Expr{o.Starts[axis], o.Starts[axis].Add(size.AddInt(-1).MulInt(o.Steps[axis]))} {
			const outside = "the window reaches index %v of axis %d; it must stay below %v"
			c.AtMost(sym.Expr{}, end.Mul(used), outside, end, axis, x.Shape[axis])
			c.AtMost(end.AddInt(1).Mul(used), x.Shape[axis], outside, end, axis, x.Shape[axis])
		}
	}
	return loop.View(x, o.Shape, func(i []sym.Expr) []sym.Expr {
		source := make([]sym.Expr, len(i))
		for axis := range i {
			source[axis] = o.Starts[axis].Add(i[axis].MulInt(o.Steps[axis]))
		}
		return source
	})
}
