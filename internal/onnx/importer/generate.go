package importer

import (
	"math"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/lower"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/tensor"
)

func init() {
	defineOne("Constant", constantNode)
	defineOne("ConstantOfShape", func(c *call) *value {
		element := scalar(tensor.Float32, 0)
		if c.has("value") {
			element = c.reshape(c.tensorAttribute(c.required("value")))
		}
		return c.fill(c.sizesOf(c.in(0)), element)
	})
	defineOne("Range", arange)
	defineOne("EyeLike", func(c *call) *value {
		x, k := c.in(0), c.int("k", 0)
		c.check(x.rank() == 2, "its input is %v; it must be a matrix", x.Type)
		t := c.elementType("dtype", x.Elem)
		return c.generate(t, x.Shape, func(i []sym.Expr) *loop.Expr { return loop.Same(i[0].AddInt(k), i[1]).Convert(t) })
	})
}

func (c *call) fill(shape []sym.Expr, element *value) *value {
	return c.apply(lower.Expand{Shape: shape}, element)
}

// positions returns the int64 vector 0, 1, ... count-1.
func (c *call) positions(count sym.Expr) *value {
	return c.generate(sizeType, []sym.Expr{count}, func(i []sym.Expr) *loop.Expr { return loop.Number(sizeType, i[0]) })
}

func constantNode(c *call) *value {
	c.check(len(c.node.Attributes) == 1, "it must have one attribute")
	switch name := c.node.Attributes[0].Name; name {
	case "value", "sparse_value":
		return c.tensorAttribute(c.required(name))
	case "value_int":
		return numbers(nil, sym.Const(c.requiredInt(name)))
	case "value_ints":
		return numbers([]int{len(c.ints(name))}, sym.Consts(c.ints(name)...)...)
	case "value_float":
		return scalar(tensor.Float32, c.float(c.required(name).Name, 0))
	case "value_floats":
		return floatVector(tensor.Float32, c.floats(name))
	}
	c.refuse(ErrUnsupported, "attribute %s", c.node.Attributes[0].Name)
	return nil
}

func floatVector(t tensor.DType, floats []float64) *value {
	elements := make([]*loop.Expr, len(floats))
	for i, x := range floats {
		elements[i] = loop.Float(t, x)
	}
	return known(t, []int{len(floats)}, elements...)
}

func arange(c *call) *value {
	start := c.reshape(c.in(0))
	limit := c.reshape(c.in(1))
	delta := c.reshape(c.in(2))
	t := start.Elem
	c.check(limit.Elem == t && delta.Elem == t, "its inputs must be of one type, not %v, %v and %v", t, limit.Elem, delta.Elem)
	first := sym.Expr{}
	end := sym.Expr{}
	isWhole := t.IsInteger()
	if step, isFixed := delta.number(); isWhole {
		first, end = c.size(0), c.size(1)
	} else if a, ok := wholeSize(start); ok && isFixed && step == math.Trunc(step) {
		first = a
		end, isWhole = wholeSize(limit)
	}
	if !isWhole {
		c.check(!delta.is(0), "delta is 0")
		steps := c.each(sizeType, func(x ...*loop.Expr) *loop.Expr { return floatSteps(x[0], x[1], x[2]) }, start, limit, delta)
		count := c.max(c.sizesOf(steps)[0], sym.Expr{})
		return c.plus(c.mul(c.cast(c.positions(count), t), delta), start)
	}
	step := c.intsOf(c.cast(delta, sizeType))[0]
	c.check(step != 0, "delta is 0")
	return c.generate(t, []sym.Expr{c.stepsBetween(first, end, step)}, func(i []sym.Expr) *loop.Expr {
		return loop.Number(t, first.Add(i[0].MulInt(step)))
	})
}

// floatSteps returns ceil((limit-start)/delta) as PyTorch and ONNX Runtime find it, in float64.
// Some devices lack that type, so a float32 quotient is corrected by its exact remainder.
func floatSteps(start, limit, delta *loop.Expr) *loop.Expr {
	ceil := func(x *loop.Expr) *loop.Expr { return loop.Apply(ir.Ceil, x).Convert(sizeType) }
	span := limit.Sub(start)
	if span.Type == tensor.Float64 {
		return ceil(span.Div(delta))
	}
	// Knuth's two-sum gives what the subtraction rounded away.
	startPart := limit.Sub(span)
	lost := limit.Sub(span.Add(startPart)).Add(startPart.Sub(start))
	whole := loop.Apply(ir.RoundEven, span.Div(delta))
	remainder := loop.Apply(ir.FMA, whole.Neg(), delta, span).Add(lost)
	return whole.Convert(sizeType).Add(ceil(remainder.Div(delta)))
}

// stepsBetween counts the steps from start that stop short of end.
func (c *call) stepsBetween(start, end sym.Expr, step int) sym.Expr {
	if step < 0 {
		start, end, step = end, start, -step
	}
	return c.max(end.Sub(start), sym.Expr{}).CeilDivInt(step)
}

// wholeSize returns a float scalar that is a whole constant, or a size that has been cast.
func wholeSize(v *value) (sym.Expr, bool) {
	if x, ok := v.number(); ok {
		return sym.Const(int(x)), x == math.Trunc(x) && math.Abs(x) <= sym.MaxSize
	} else if v.symbolic != nil && v.symbolic[0].Op == ir.Convert {
		return sizeOf(v.symbolic[0].Args[0])
	}
	return sym.Expr{}, false
}
