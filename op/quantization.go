package op

// QuantizeLinear gives clamp(round(Input/Scale) + ZeroPoint) in an integer type.
//
// Inputs: Input, Scale and the optional ZeroPoint, which broadcast. In every
// quantised operator halves round to even before the zero point is added, NaN
// becomes the zero point, an absent zero point is 0, and the output has the type
// of its zero point, or the declared one, or else uint8.
type QuantizeLinear struct{}

// DequantizeLinear gives (Input - ZeroPoint)*Scale, in Scale's type unless another
// is declared. Inputs: Input, Scale and the optional ZeroPoint, which broadcast.
type DequantizeLinear struct{}

// Quantize is [QuantizeLinear] with a scale and a zero point for each block of
// Input. Inputs: Input, and Scale and the optional ZeroPoint, of Input's rank.
type Quantize struct {
	// BlockSizes has an entry for each axis, and lets the last block be short. When
	// it is empty, or an entry is 0, Scale's size must divide Input's and gives the block.
	BlockSizes []int
}

// Dequantize is [DequantizeLinear] in blocks, with the inputs and fields of [Quantize].
// A matrix product reads 4-bit and 8-bit weights through it without expanding them in memory.
type Dequantize Quantize

// DynamicQuantizeLinear quantises Input with the scale and zero point that fit its range, widened to hold 0:
//
//	scale = (highest - lowest)/(qmax - qmin), zero = clamp(round(qmin - lowest/scale))
//
// Outputs: Output (uint8 unless declared), Scale (float32 unless declared) and ZeroPoint. The
// last two have one element, and Input's rank unless declared. If Input is all zeros the scale is 1.
type DynamicQuantizeLinear struct{}

// QuantizedLinearAdd dequantises A and B, adds them and quantises the sum.
//
// Inputs: A, AScale, AZeroPoint, B, BScale, BZeroPoint, OutputScale,
// OutputZeroPoint. The zero points are optional. All broadcast.
type QuantizedLinearAdd struct{}

// MatrixMultiplyInteger gives the int32 matrix product of A - AZeroPoint and B - BZeroPoint.
//
// Inputs: A, AZeroPoint, B, BZeroPoint; the zero points are optional. A and B
// broadcast as for [Gemm]. In all quantised products, the parameters of A and of the
// output have one value or one for each row, as [M] or [..., M, 1], and those of B
// one value or one for each column, as [N] or [..., 1, N].
type MatrixMultiplyInteger struct{}

// MatrixMultiplyIntegerToFloat gives [MatrixMultiplyInteger] times both scales,
// plus Bias, in the type of AScale. Operands wider than 8 bits are summed in float64.
//
// Inputs: A, AScale, AZeroPoint, B, BScale, BZeroPoint, Bias. The zero points and Bias are optional.
type MatrixMultiplyIntegerToFloat struct{}

// QuantizedLinearMatrixMultiply quantises [MatrixMultiplyInteger] times both scales.
//
// Inputs: A, AScale, AZeroPoint, B, BScale, BZeroPoint, OutputScale,
// OutputZeroPoint. The zero points are optional.
type QuantizedLinearMatrixMultiply struct{}

// ConvolutionInteger gives the int32 forward [Convolution] of Input - InputZeroPoint
// with Filter - FilterZeroPoint. Padding stands for the zero point.
//
// Inputs: Input, InputZeroPoint, Filter, FilterZeroPoint; the zero points are
// optional. The parameters of the input have one value. Those of the filter have
// one value, or one for each output channel, as [Cout] or [1, Cout, 1...].
type ConvolutionInteger struct {
	Strides, Dilations, StartPadding, EndPadding []int
	// GroupCount is 1 when 0.
	GroupCount int
}

// QuantizedLinearConvolution quantises ([ConvolutionInteger] + Bias)*InputScale*FilterScale.
//
// Inputs: Input, InputScale, InputZeroPoint, Filter, FilterScale, FilterZeroPoint,
// Bias (int32), OutputScale, OutputZeroPoint. The zero points and Bias are optional.
type QuantizedLinearConvolution ConvolutionInteger

// QuantizedLinearAveragePooling dequantises Input, applies [AveragePooling] and quantises the result.
//
// Inputs: Input, InputScale, InputZeroPoint, OutputScale, OutputZeroPoint. The zero
// points are optional. Parameters have one value, or one for each channel.
type QuantizedLinearAveragePooling AveragePooling

func (QuantizeLinear) operator()                {}
func (DequantizeLinear) operator()              {}
func (Quantize) operator()                      {}
func (Dequantize) operator()                    {}
func (DynamicQuantizeLinear) operator()         {}
func (QuantizedLinearAdd) operator()            {}
func (MatrixMultiplyInteger) operator()         {}
func (MatrixMultiplyIntegerToFloat) operator()  {}
func (QuantizedLinearMatrixMultiply) operator() {}
func (ConvolutionInteger) operator()            {}
func (QuantizedLinearConvolution) operator()    {}
func (QuantizedLinearAveragePooling) operator() {}
