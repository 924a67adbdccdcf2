package graph

import (
	"github.com/weft/weft/internal/compiler/node"
	"github.com/weft/weft/op"
	"github.com/weft/weft/tensor"
)

// Quantization says how numbers become integers: round(x/Scale) + ZeroPoint, held within their type.
type Quantization struct {
	Scale Expr
	// ZeroPoint is optional.
	ZeroPoint Expr
	// Type is the integers' type where there is no ZeroPoint to give it. It is uint8 when 0.
	Type tensor.DType
}

// Quantized is a tensor of integers that stand for (Values - ZeroPoint)*Scale.
// ZeroPoint is optional, and so is Scale for the methods that return int32.
type Quantized struct{ Values, Scale, ZeroPoint Expr }

// quantize applies an operator whose last operands are the scale and zero point of its result.
func (x Expr) quantize(to Quantization, operator any, more ...Expr) Quantized {
	return Quantized{x.applyAs(node.Type{Elem: to.Type}, operator, append(more, to.Scale, to.ZeroPoint)...), to.Scale, to.ZeroPoint}
}

// Quantize returns x as integers. The scale and the zero point broadcast.
func (x Expr) Quantize(to Quantization) Quantized { return x.quantize(to, op.QuantizeLinear{}) }

// QuantizeBlocks is [Expr.Quantize] with a scale and a zero point for each block
// of x. Without blockSizes, the scale's sizes must divide x's.
func (x Expr) QuantizeBlocks(to Quantization, blockSizes ...int) Quantized {
	return x.quantize(to, op.Quantize{BlockSizes: blockSizes})
}

// QuantizeDynamically returns x as integers of type t, with the scale and zero point that fit its range.
func (x Expr) QuantizeDynamically(t tensor.DType) Quantized {
	results := x.applyAll([]node.Type{{Elem: t}, {}, {}}, op.DynamicQuantizeLinear{})
	return Quantized{results[0], results[1], results[2]}
}

// Dequantize returns the numbers that q stands for, in the type of its scale.
func (q Quantized) Dequantize() Expr {
	return q.Values.apply(op.DequantizeLinear{}, q.Scale, q.ZeroPoint)
}

// DequantizeBlocks undoes [Expr.QuantizeBlocks]. A matrix product reads the result without expanding it in memory.
func (q Quantized) DequantizeBlocks(blockSizes ...int) Expr {
	return q.Values.apply(op.Dequantize{BlockSizes: blockSizes}, q.Scale, q.ZeroPoint)
}

// Add returns q + r.
func (q Quantized) Add(r Quantized, to Quantization) Quantized {
	return q.Values.quantize(to, op.QuantizedLinearAdd{}, q.Scale, q.ZeroPoint, r.Values, r.Scale, r.ZeroPoint)
}

// MatMul returns the matrix product of q and r. See [op.MatrixMultiplyInteger] for the sizes of their parameters.
func (q Quantized) MatMul(r Quantized, to Quantization) Quantized {
	return q.Values.quantize(to, op.QuantizedLinearMatrixMultiply{}, q.Scale, q.ZeroPoint, r.Values, r.Scale, r.ZeroPoint)
}

// MatMulFloat returns the matrix product of q and r as floats, plus the optional bias.
func (q Quantized) MatMulFloat(r Quantized, bias Expr) Expr {
	return q.Values.apply(op.MatrixMultiplyIntegerToFloat{}, q.Scale, q.ZeroPoint, r.Values, r.Scale, r.ZeroPoint, bias)
}

// MatMulInteger returns the int32 matrix product of q and r, without their scales.
func (q Quantized) MatMulInteger(r Quantized) Expr {
	return q.Values.apply(op.MatrixMultiplyInteger{}, q.ZeroPoint, r.Values, r.ZeroPoint)
}

// Convolution convolves the image q with filter. The optional int32 bias is in units of the product of their scales.
func (q Quantized) Convolution(filter Quantized, bias Expr, to Quantization, o op.QuantizedLinearConvolution) Quantized {
	return q.Values.quantize(to, o, q.Scale, q.ZeroPoint, filter.Values, filter.Scale, filter.ZeroPoint, bias)
}

// ConvolutionInteger returns the int32 convolution of the image q with filter, without their scales.
func (q Quantized) ConvolutionInteger(filter Quantized, o op.ConvolutionInteger) Expr {
	return q.Values.apply(o, q.ZeroPoint, filter.Values, filter.ZeroPoint)
}

// AveragePooling returns the mean of each window of the image q.
func (q Quantized) AveragePooling(to Quantization, o op.QuantizedLinearAveragePooling) Quantized {
	return q.Values.quantize(to, o, q.Scale, q.ZeroPoint)
}
