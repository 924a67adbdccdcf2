package lower

import (
	"math"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/op"
	"github.com/weft/weft/tensor"
)

// elementAt gives an element at each index of some shape.
type elementAt func(index []sym.Expr) *loop.Expr

func elements(x *loop.Tensor) elementAt {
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

func asItIs(x *loop.Expr) *loop.Expr { return x }

func squared(x *loop.Expr) *loop.Expr { return x.Mul(x) }

func reciprocal(x *loop.Expr) *loop.Expr { return x.Like(1).Div(x) }
