package op

// AveragePooling gives the mean of each window of Input [N, C, spatial...].
//
// All pooling operators place windows as a forward [Convolution] does. An empty
// WindowSize means the whole image. A declared output may be one larger than that
// on any spatial axis, as ONNX's ceil_mode makes it; cells beyond EndPadding then
// never count. A window with no cell that counts gives 0.
type AveragePooling struct {
	WindowSize, Strides, Dilations, StartPadding, EndPadding []int
	// IncludePadding counts padded cells in the divisor.
	IncludePadding bool
}

// AveragePoolingGrad is the adjoint of the [AveragePooling] with the same
// fields. Its input is the gradient of that operator's output. The sizes of its
// output, which are those of the forward input, must be declared.
type AveragePoolingGrad AveragePooling

// LpPooling gives (sum of |x|^P)^(1/P) for each window of Input, placed as by [AveragePooling].
type LpPooling struct {
	WindowSize, Strides, Dilations, StartPadding, EndPadding []int
	// P is 2 when 0.
	P int
}

// MaxPooling gives the greatest element of each window of Input, placed as by [AveragePooling].
//
// Outputs: Output, and OutputIndices (uint32 unless declared), the row-major
// position in the whole of Input of each window's first maximum. NaN wins and
// padding never does. A window of padding alone gives the type's lowest value,
// and the index 0.
type MaxPooling struct {
	WindowSize, Strides, Dilations, StartPadding, EndPadding []int
}

// MaxPoolingGrad adds each element of InputGradient where the [MaxPooling] with
// the same fields finds that window's first maximum. Inputs: Input, InputGradient.
type MaxPoolingGrad MaxPooling

// MaxUnpooling stores each element of Input at the row-major position that
// Indices gives, in a tensor of zeros whose sizes must be declared. A position
// out of range is skipped. Of several elements with one position, the last wins.
type MaxUnpooling struct{}

func (AveragePooling) operator()     {}
func (AveragePoolingGrad) operator() {}
func (LpPooling) operator()          {}
func (MaxPooling) operator()         {}
func (MaxPoolingGrad) operator()     {}
func (MaxUnpooling) operator()       {}
