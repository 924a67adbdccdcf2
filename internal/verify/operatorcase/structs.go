package operatorcase

import "github.com/weft/weft/op"

// structs holds one of each operator, so that a name can find its type.
var structs = []op.Operator{
	op.Abs{}, op.Acos{}, op.Acosh{}, op.AdamOptimizer{}, op.Add{}, op.ArgMax{}, op.ArgMin{}, op.Asin{},
	op.Asinh{}, op.Atan{}, op.AtanYX{}, op.Atanh{}, op.AveragePooling{}, op.AveragePoolingGrad{},
	op.BatchNormalization{}, op.BatchNormalizationGrad{}, op.BatchNormalizationTraining{},
	op.BatchNormalizationTrainingGrad{}, op.BitAnd{}, op.BitCount{}, op.BitNot{}, op.BitOr{}, op.BitShiftLeft{},
	op.BitShiftRight{}, op.BitXor{}, op.Cast{}, op.Ceil{}, op.Celu{}, op.Clip{}, op.ClipGrad{}, op.ConstantPow{},
	op.Convolution{}, op.ConvolutionInteger{}, op.Cos{}, op.Cosh{}, op.CumulativeProduct{},
	op.CumulativeSummation{}, op.DepthToSpace{}, op.Dequantize{}, op.DequantizeLinear{}, op.DiagonalMatrix{},
	op.DifferenceSquare{}, op.Divide{}, op.DynamicQuantizeLinear{}, op.Elu{}, op.Erf{}, op.Exp{},
	op.FillValueConstant{}, op.FillValueSequence{}, op.Floor{}, op.Fold{}, op.GRU{}, op.Gather{},
	op.GatherElements{}, op.GatherND{}, op.Gelu{}, op.Gemm{}, op.HardSigmoid{}, op.HardSwish{}, op.Hardmax{},
	op.Identity{}, op.If{}, op.IsInfinity{}, op.IsNaN{}, op.Join{}, op.LSTM{}, op.LeakyRelu{}, op.Linear{},
	op.LocalResponseNormalization{}, op.LocalResponseNormalizationGrad{}, op.Log{}, op.LogSoftmax{},
	op.LogicalAnd{}, op.LogicalEquals{}, op.LogicalGreaterThan{}, op.LogicalGreaterThanOrEqual{},
	op.LogicalLessThan{}, op.LogicalLessThanOrEqual{}, op.LogicalNot{}, op.LogicalOr{}, op.LogicalXor{},
	op.LpNormalization{}, op.LpPooling{}, op.MatrixMultiplyInteger{}, op.MatrixMultiplyIntegerToFloat{}, op.Max{},
	op.MaxPooling{}, op.MaxPoolingGrad{}, op.MaxUnpooling{}, op.Mean{}, op.MeanVarianceNormalization{}, op.Min{},
	op.ModulusFloor{}, op.ModulusTruncate{}, op.MultiheadAttention{}, op.Multiply{}, op.Negate{},
	op.NonZeroCoordinates{}, op.OneHot{}, op.Padding{}, op.ParameterizedRelu{}, op.ParametricSoftplus{}, op.Pow{},
	op.Quantize{}, op.QuantizeLinear{}, op.QuantizedLinearAdd{}, op.QuantizedLinearAveragePooling{},
	op.QuantizedLinearConvolution{}, op.QuantizedLinearMatrixMultiply{}, op.RNN{}, op.ROIAlign{},
	op.ROIAlignGrad{}, op.ROIPooling{}, op.RandomGenerator{}, op.Recip{}, op.Reduce{}, op.Relu{}, op.ReluGrad{},
	op.Resample{}, op.ResampleGrad{}, op.ReverseSubsequences{}, op.Round{}, op.ScaledElu{}, op.ScaledTanh{},
	op.ScatterElements{}, op.ScatterND{}, op.Shrink{}, op.Sigmoid{}, op.Sign{}, op.Sin{}, op.Sinh{}, op.Slice{},
	op.SliceGrad{}, op.Softmax{}, op.Softplus{}, op.Softsign{}, op.SpaceToDepth{}, op.Split{}, op.Sqrt{},
	op.Subtract{}, op.Swish{}, op.Tan{}, op.Tanh{}, op.Threshold{}, op.ThresholdedRelu{}, op.Tile{}, op.TopK{},
	op.Unfold{}, op.Upsample2D{}, op.ValueScale2D{},
}
