package lower

import (
	"math"
	"slices"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/loop"
	"github.com/weft/weft/internal/sym"
	"github.com/weft/weft/op"
	"github.com/weft/weft/tensor"
)

// floatInput returns a required input of a floating-point type.
func (c *Context) floatInput(slot int, name string) *loop.Tensor {
	x := c.Input(slot, name)
	c.Check(x.Type.IsFloat(), "%s has type %v; it must be a floating-point type", name, x.Type)
	return x
}

// integerInput returns a required input of an integer type.
func (c *Context) integerInput(slot int, name string) *loop.Tensor {
	x := c.Input(slot, name)
	c.Check(x.Type.IsInteger(), "%s has type %v; it must be an integer type", name, x.Type)
	return x
}

// numberInput returns a required input that arithmetic can be done on.
func (c *Context) numberInput(slot int, name string) *loop.Tensor {
	x := c.Input(slot, name)
	c.Check(x.Type != tensor.Bool, "%s has type bool; it must be a numeric type", name)
	return x
}

// sameType requires that x, unless it is absent, has the type of like.
func (c *Context) sameType(name string, x, like *loop.Tensor) {
	if x != nil {
		c.Check(x.Type == like.Type, "%s has type %v; it must be %v", name, x.Type, like.Type)
	}
}

// indexType returns the integer type of an output that holds positions.
func (c *Context) indexType(output int) tensor.DType {
	t := c.OutputType(output, tensor.Uint32)
	c.Check(t.IsInteger(), "output %d has type %v; it must be an integer type", output, t)
	return t
}

// perAxis returns a field that has a number for each axis. An empty one means usual for all.
func (c *Context) perAxis(name string, values []int, rank, usual int) []int {
	if len(values) == 0 {
		return slices.Repeat([]int{usual}, rank)
	}
	c.Check(len(values) == rank, "%s is %v; it must have %d numbers", name, values, rank)
	return values
}

// checkChoice requires that an enumerated field is one of the constants up to last.
func checkChoice[T ~uint8](c *Context, name string, value, last T) {
	c.Check(value <= last, "%s is %d; it must be one of the constants of %T", name, value, value)
}

// fit returns x with the leading 1s that its declared shape has.
func (c *Context) fit(output int, x *loop.Tensor) *loop.Tensor {
	declared := c.Declared(output).Shape
	if declared == nil {
		return x
	}
	return withRank(x, len(declared))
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

func elements(x *loop.Tensor) func([]sym.Expr) *loop.Expr {
	return func(i []sym.Expr) *loop.Expr { return x.At(i...) }
}

func filled(t tensor.DType, shape []sym.Expr, value *loop.Expr) *loop.Tensor {
	return loop.Map(t, shape, func([]sym.Expr) *loop.Expr { return value })
}

func zeros(t tensor.DType, shape []sym.Expr) *loop.Tensor { return filled(t, shape, loop.Int(t, 0)) }

// converted returns x in type t. Unlike a cast, it rounds a 16-bit float only if it reaches memory.
func converted(x *loop.Tensor, t tensor.DType) *loop.Tensor {
	return loop.Map(t, x.Shape, func(i []sym.Expr) *loop.Expr { return x.At(i...).Convert(t) })
}

// rounded returns x with the values that it would have in memory. Operators whose result jumps
// read it, so that fusion cannot move the jump.
func rounded(x *loop.Tensor) *loop.Tensor {
	if !x.Type.IsFloat() || x.Type.Bits() > 16 {
		return x
	}
	return loop.Inline(x.Type, x.Shape, func(i []sym.Expr) *loop.Expr { return x.At(i...).Cast(x.Type) })
}

// sumTo adds x up over the axes that broadcasting would stretch shape along.
func sumTo(x *loop.Tensor, shape []sym.Expr) *loop.Tensor {
	var axes []int
	for axis, size := range append(ones(max(x.Rank()-len(shape), 0)), shape...)[max(len(shape)-x.Rank(), 0):] {
		if size.Is(1) && !x.Shape[axis].Is(1) {
			axes = append(axes, axis)
		}
	}
	if len(axes) > 0 {
		x = converted(loop.ReduceAxes(ir.Add, x.Shape, axes, elements(x)), x.Type)
	}
	return loop.Reshape(x, shape)
}

// scalar returns s as an element of type t.
func scalar(t tensor.DType, s op.Scalar) *loop.Expr {
	switch v := s.Value().(type) {
	case int64:
		if t.IsInteger() && v < 0 {
			return loop.Int(t, max(v, ir.IntOf(loop.Widened(t), loop.Lowest(t).Bits)))
		} else if v < 0 {
			return loop.Int(tensor.Int64, v).Cast(t)
		}
		return scalar(t, op.Uint(uint64(v)))
	case uint64:
		if t.IsInteger() {
			v = min(v, loop.Highest(t).Bits)
		}
		return loop.Bits(tensor.Uint64, v).Cast(t)
	default:
		return loop.Float(tensor.Float64, v.(float64)).Cast(t)
	}
}

func isWhole(x float64) bool { return x == math.Trunc(x) && math.Abs(x) < 1<<63 }

// inFloat applies f, which takes floats, to an element of type t. Integers truncate and saturate on the way back.
func inFloat(t tensor.DType, x *loop.Expr, f func(*loop.Expr) *loop.Expr) *loop.Expr {
	switch {
	case t.IsFloat():
		return f(x)
	case t.Bits() <= 16:
		return f(x.Convert(tensor.Float32)).Cast(t)
	}
	return f(x.Convert(tensor.Float64)).Cast(t)
}

// affine returns x*scale + bias for a float.
func affine(x *loop.Expr, scale, bias float64) *loop.Expr {
	switch {
	case bias == 0:
		return x.Times(scale)
	case scale == 1:
		return x.Plus(bias)
	}
	return loop.Apply(ir.FMA, x, x.Like(scale), x.Like(bias))
}

// scaled returns x with a ScaleBias applied, if there is one.
func scaled(x *loop.Tensor, s *op.ScaleBias) *loop.Tensor {
	if s == nil {
		return x
	}
	return mapped(x, func(v *loop.Expr) *loop.Expr {
		if x.Type.IsInteger() && isWhole(s.Scale) && isWhole(s.Bias) {
			return v.Mul(loop.Int(x.Type, int64(s.Scale))).Add(loop.Int(x.Type, int64(s.Bias)))
		}
		return inFloat(x.Type, v, func(v *loop.Expr) *loop.Expr { return affine(v, s.Scale, s.Bias) })
	})
}

// mapped applies f to each element of x.
func mapped(x *loop.Tensor, f func(*loop.Expr) *loop.Expr) *loop.Tensor {
	return loop.Map(x.Type, x.Shape, func(i []sym.Expr) *loop.Expr { return f(x.At(i...)) })
}

// zipped applies f to the elements of a and b, broadcast against each other.
func (c *Context) zipped(t tensor.DType, a, b *loop.Tensor, f func(a, b *loop.Expr) *loop.Expr) *loop.Tensor {
	return loop.Map(t, c.BroadcastShape(a.Shape, b.Shape), func(i []sym.Expr) *loop.Expr {
		return f(a.Broadcast(i), b.Broadcast(i))
	})
}
