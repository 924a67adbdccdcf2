package op

// ConvolutionMode says whether a filter is applied as stored or reversed.
type ConvolutionMode uint8

// The modes. Unlike in DirectML, the zero value is the one that networks use.
const (
	CrossCorrelation ConvolutionMode = iota
	// TrueConvolution reverses the filter along every spatial axis.
	TrueConvolution
)

// Direction is the direction of a convolution or of a recurrent network.
type Direction uint8

// The directions. Only recurrent networks can be Bidirectional.
const (
	Forward Direction = iota
	Backward
	Bidirectional
)

// Convolution slides a filter over any number of spatial axes.
//
// Inputs: Input [N, Cin, spatial...], Filter, and the optional Bias, which is
// [Cout] or broadcasts to the output, as [1, Cout, 1...] does. Along each axis
// let s be the stride, d the dilation, k the filter's size and e = (k-1)*d + 1.
//
// Forward, Filter is [Cout, Cin/GroupCount, k...] and
//
//	Output[o] = sum over j of Input[o*s + j*d - StartPadding] * Filter[j]
//	size      = (in + StartPadding + EndPadding - e)/s + 1 + OutputPadding
//
// where the sums in the output padding are 0.
//
// Backward is the transposed convolution. Filter is [Cin, Cout/GroupCount, k...] and
//
//	Output[i*s + j*d - StartPadding] += Input[i] * Filter[j]
//	size = (in-1)*s + e - StartPadding - EndPadding + OutputPadding
//
// Bias is added next, and FusedActivation comes last.
type Convolution struct {
	Mode      ConvolutionMode
	Direction Direction
	// These have an entry for each spatial axis, or none.
	Strides, Dilations, StartPadding, EndPadding, OutputPadding []int
	// GroupCount is 1 when 0. Equal to Cin, it makes the convolution depthwise.
	GroupCount      int
	FusedActivation Activation
}

// Unfold (im2col) copies each window of Input [N, C, spatial...] to a column of
// Output [N, C*product(WindowSizes), windows]. Rows run over the channel, then
// the place in the window. Windows are placed as by a forward [Convolution], and
// padding reads 0. A declared output may have leading sizes of 1.
type Unfold struct {
	WindowSizes, Strides, Dilations, StartPadding, EndPadding []int
}

// Fold (col2im) is the adjoint of the [Unfold] with the same fields: it adds the
// columns of Input back into an image, whose sizes must be declared.
type Fold Unfold

func (Convolution) operator() {}
func (Unfold) operator()      {}
func (Fold) operator()        {}
