package importer

import (
	"cmp"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/op"
	"github.com/weft/weft/tensor"
)

func init() {
	for _, domain := range []string{"", "com.microsoft."} {
		defineOne(domain+"QuantizeLinear", func(c *call) *value {
			// 16-bit floats are always divided in float32.
			if precision := c.elementType("precision", tensor.Float32); precision != tensor.Float32 && precision != c.in(1).Elem {
				c.refuse(ErrUnsupported, "precision %v", precision)
			}
			usual := tensor.Uint8
			if zero := c.optional(2); zero != nil {
				usual = zero.Elem
			}
			return c.quantization(c.elementType("output_dtype", usual), c.quantize, func(o op.Quantize) op.Operator { return o })
		})
		defineOne(domain+"DequantizeLinear", func(c *call) *value {
			t := c.elementType("output_dtype", c.in(1).Elem)
			return c.quantization(t, c.dequantize, func(o op.Quantize) op.Operator { return op.Dequantize(o) })
		})
	}
	define("DynamicQuantizeLinear", func(c *call) []*value { return c.quantizeDynamically(c.in(0)) })
	defineOne("MatMulInteger", func(c *call) *value { return c.apply(op.MatrixMultiplyInteger{}, c.slots(0, 2, 1, 3)...) })
	defineOne("QLinearMatMul", func(c *call) *value { return c.apply(op.QuantizedLinearMatrixMultiply{}, c.inputs...) })
	defineOne("ConvInteger", func(c *call) *value { return c.apply(c.fitted(c.integerConvolution()), c.slots(0, 2, 1, 3)...) })
	defineOne("QLinearConv", func(c *call) *value {
		return c.apply(c.fitted(op.QuantizedLinearConvolution(c.integerConvolution())), c.slots(0, 1, 2, 3, 4, 5, 8, 6, 7)...)
	})
	defineOne("com.microsoft.QLinearAdd", func(c *call) *value {
		plain := c.applyAs(c.in(0).Elem, nil, op.QuantizedLinearAdd{}, c.inputs...) // This checks the inputs.
		out := quantized{scale: c.in(6), zero: cmp.Or(c.optional(7), scalar(plain.Elem, 0))}
		sum := c.addInSteps(op.Add{}, quantizedOf(c.slots(0, 1, 2)), quantizedOf(c.slots(3, 4, 5)), out)
		if sum == nil || sum.Elem != plain.Elem || !sym.EqualAll(sum.Shape, plain.Shape) {
			return plain
		}
		return sum
	})
	defineOne("com.microsoft.MatMulIntegerToFloat", func(c *call) *value {
		return c.apply(op.MatrixMultiplyIntegerToFloat{}, c.slots(0, 2, 4, 1, 3, 5, 6)...)
	})
	defineOne("com.microsoft.DynamicQuantizeMatMul", func(c *call) *value {
		return c.apply(op.MatrixMultiplyIntegerToFloat{}, append(c.quantizeDynamically(c.in(0)), c.slots(1, 2, 3, 4)...)...)
	})
}

func (c *call) quantization(
	t tensor.DType, linear func(t tensor.DType, x, scale, zero *value) *value, blocked func(op.Quantize) op.Operator,
) *value {
	if c.hasMinifloats(t) {
		return c.minifloatQuantization(t)
	}
	x, scale, zero := c.in(0), c.in(1), c.optional(2)
	if scale.count().Is(1) {
		return linear(t, x, c.reshape(scale), c.reshape(zero))
	}
	axis := c.axis(c.int("axis", 1), x.rank())
	if block := c.int("block_size", 0); block > 0 {
		return c.applyAs(t, nil, blocked(op.Quantize{BlockSizes: c.static(loop.Replace(ones(x.rank()), axis, sym.Const(block))...)}), x, scale, zero)
	}
	return linear(t, x, c.along(scale, axis, x.rank()), c.along(zero, axis, x.rank()))
}

func (c *call) quantizeDynamically(x *value) []*value {
	results := c.add(op.DynamicQuantizeLinear{}, nil, x)
	return []*value{results[0], c.reshape(results[1]), c.reshape(results[2])}
}

func (c *call) integerConvolution() op.ConvolutionInteger {
	o := c.convolution()
	return op.ConvolutionInteger{Strides: o.Strides, Dilations: o.Dilations, StartPadding: o.StartPadding, EndPadding: o.EndPadding, GroupCount: o.GroupCount}
}
