package lower

import (
	"math"
	"reflect"
	"slices"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/op"
	"github.com/weft/weft/tensor"
)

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

// checkLike requires that x, unless it is nil, has the type of like, and returns it.
func (c *Context) checkLike(name string, x, like *loop.Tensor) *loop.Tensor {
	if x != nil {
		c.Check(x.Type == like.Type, "%s has type %v; it must be %v", name, x.Type, like.Type)
	}
	return x
}

// floatInput returns a required input of a floating-point type.
func (c *Context) floatInput(slot int, name string) *loop.Tensor {
	return c.checkFloat(name, c.Input(slot, name))
}

// integerInput returns a required input of an integer type.
func (c *Context) integerInput(slot int, name string) *loop.Tensor {
	return c.checkInteger(name, c.Input(slot, name))
}

// numberInput returns a required input that arithmetic can be done on.
func (c *Context) numberInput(slot int, name string) *loop.Tensor {
	x := c.Input(slot, name)
	c.Check(x.Type != tensor.Bool, "%s has type bool; it must be a numeric type", name)
	return x
}

// onlyElement returns the value of an input that has one element.
func (c *Context) onlyElement(slot int, name string) *loop.Expr {
	x := c.Input(slot, name)
	c.SameShape(name, x.Shape, ones(x.Rank()))
	return x.At(make([]sym.Expr, x.Rank())...)
}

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
	x = c.fitRank(name, x, len(shape))
	if x != nil {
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

// stretchable is checkStretches for an x that is read at the indices of a shape larger than
// the one given. It returns x with a fixed 1 wherever shape has one, as only that broadcasts.
func (c *Context) stretchable(name string, x *loop.Tensor, shape []sym.Expr) *loop.Tensor {
	c.checkStretches(name, x, shape)
	for axis, size := range shape[len(shape)-x.Rank():] {
		if size.Is(1) && !x.Shape[axis].Is(1) {
			x = piece(x, axis, sym.Expr{}, size)
		}
	}
	return x
}

// parameter checks a float tensor that broadcasts to x, unless it is nil, and returns it.
func (c *Context) parameter(name string, p, x *loop.Tensor) *loop.Tensor {
	c.checkStretches(name, c.checkFloat(name, p), x.Shape)
	return p
}

func (c *Context) checkSizes(name string, shape []sym.Expr) {
	for _, size := range shape {
		c.AtMost(sym.Expr{}, size, "%s is %v; no size may be negative", name, shape)
	}
}

// indexType returns the integer type of an output that holds positions.
func (c *Context) indexType(output int) tensor.DType {
	t := c.OutputType(output, tensor.Uint32)
	c.Check(t.IsInteger(), "output %d has type %v; it must be an integer type", output, t)
	return t
}

// fit returns x with the leading 1s that its declared shape has.
func (c *Context) fit(output int, x *loop.Tensor) *loop.Tensor {
	declared := c.Declared(output).Shape
	if declared == nil {
		return x
	}
	return withRank(x, len(declared))
}

// perAxis returns a field that has a number for each axis. An empty one means usual for all.
func perAxis[T any](c *Context, name string, values []T, rank int, usual T) []T {
	if len(values) == 0 {
		return slices.Repeat([]T{usual}, rank)
	}
	c.Check(len(values) == rank, "%s is %v; it must have %d numbers", name, values, rank)
	return values
}

// checkChoice requires that an enumerated field is one of the constants up to last.
func checkChoice[T ~uint8](c *Context, name string, value, last T) {
	c.Check(value <= last, "%s is %d; it must be one of the constants of %T", name, value, value)
}

// checkFieldRanges holds the whole numbers of a public operator to DirectML's 32 bits, so that no
// rule has to fear overflow. A diagonal's bounds may be anything, since they are only compared.
func (c *Context) checkFieldRanges() {
	if _, diagonal := c.operator.(op.DiagonalMatrix); diagonal {
		return
	}
	for description, field := range reflect.ValueOf(c.operator).Fields() {
		var numbers []int
		switch value := field.Interface().(type) {
		case int:
			numbers = []int{value}
		case []int:
			numbers = value
		case op.Size2D:
			numbers = []int{value.Width, value.Height}
		}
		for _, n := range numbers {
			c.Check(n >= math.MinInt32 && n <= math.MaxUint32, "%s is %v; it must fit in 32 bits", description.Name, field)
		}
	}
}
