package lower

import (
	"math"
	"slices"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/op"
	"github.com/weft/weft/tensor"
)

// Rescale turns the int32 sums of an integer product into float32: Sums*Multiplier + Bias.
// Inputs: Sums, Multiplier and the optional Bias, which broadcast to Sums.
type Rescale struct{}

// Requantize is Rescale followed by rounding, adding a fourth input, ZeroPoint, and saturating to that one's type.
type Requantize struct{}

// WithInt8Activations is a Gemm whose B is quantised in blocks, and whose A a schedule may round to int8.
type WithInt8Activations struct{ op.Gemm }

func init() {
	defineOne(func(c *Context, _ Rescale) *loop.Tensor {
		sums, multiplier, bias := c.rescaleInputs()
		return loop.Map(tensor.Float32, sums.Shape, func(i []sym.Expr) *loop.Expr {
			return rescaled(sums.At(i...), multiplier, bias, i)
		})
	})
	defineOne(func(c *Context, _ Requantize) *loop.Tensor {
		sums, multiplier, bias := c.rescaleInputs()
		out := quantization{zero: c.integerInput(3, "ZeroPoint")}
		multiplier, bias = finite(multiplier), finite(bias)
		return loop.Map(out.zero.Type, sums.Shape, func(i []sym.Expr) *loop.Expr {
			return out.round(out.zero.Type, rescaled(sums.At(i...), multiplier, bias, i), i)
		})
	})
	defineOne(func(c *Context, o WithInt8Activations) *loop.Tensor { return gemm(c, o.Gemm) })
}

func (c *Context) rescaleInputs() (sums, multiplier, bias *loop.Tensor) {
	sums = c.integerInput(0, "Sums")
	multiplier = c.floatInput(1, "Multiplier")
	bias = c.checkLike("Bias", c.Optional(2), multiplier)
	c.checkStretches("Multiplier", multiplier, sums.Shape)
	c.checkStretches("Bias", bias, sums.Shape)
	return sums, multiplier, bias
}

func rescaled(sum *loop.Expr, multiplier, bias *loop.Tensor, index []sym.Expr) *loop.Expr {
	sum = sum.Convert(tensor.Float32)
	if bias == nil {
		return sum.Mul(multiplier.Broadcast(index))
	}
	return loop.Apply(ir.FMA, sum, multiplier.Broadcast(index), bias.Broadcast(index))
}

// finite returns x, which may be nil, with 0 for NaN and the largest float32 for an infinity.
// What is rescaled by finite numbers is never NaN, so no element needs that test.
func finite(x *loop.Tensor) *loop.Tensor {
	if x == nil {
		return nil
	}
	return mapped(x, func(v *loop.Expr) *loop.Expr {
		return zeroForNaN(v).Max(v.Like(-math.MaxFloat32)).Min(v.Like(math.MaxFloat32))
	})
}

func zeroForNaN(x *loop.Expr) *loop.Expr { return loop.Select(x.Eq(x), x, x.Like(0)) }

// requantizer returns the epilogue that turns a sum of products of a and b into out's integers of type t.
// Like ONNX Runtime, it multiplies by one ratio of the three scales.
func (c *Context) requantizer(t tensor.DType, a, b, out quantization) epilogue {
	float := loop.Widened(out.scale.Type)
	shape := c.BroadcastShape(a.scale.Shape, b.scale.Shape, out.scale.Shape)
	// Scales for both rows and columns would make a table as large as the output.
	isSmall := slices.ContainsFunc([]quantization{a, b, out}, func(q quantization) bool {
		return q.scale.Count().Equal(sym.Product(shape))
	})
	if float != tensor.Float32 || !isSmall {
		return func(sum *loop.Expr, i []sym.Expr) *loop.Expr {
			return out.integer(t, scaledSum(float, sum, a, b, i), i)
		}
	}
	multiplier := finite(loop.Map(float, shape, func(i []sym.Expr) *loop.Expr {
		return mulOptional(a.scale.Broadcast(i).Convert(float), b.scale, i).Div(out.scale.Broadcast(i))
	}))
	return func(sum *loop.Expr, i []sym.Expr) *loop.Expr {
		return out.round(t, rescaled(sum, multiplier, nil, i), i)
	}
}

// round returns the element of type t that is nearest to steps from the zero point. steps is not NaN.
func (q quantization) round(t tensor.DType, steps *loop.Expr, index []sym.Expr) *loop.Expr {
	if steps.Type != tensor.Float32 || t.Bits() > 16 {
		return addOptional(loop.Apply(ir.RoundEven, steps), q.zero, index).Cast(t)
	}
	return loop.Rounding{Type: t, Steps: steps, Zero: q.zeroAt(index)}.Expr()
}
