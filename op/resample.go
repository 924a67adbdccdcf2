package op

// InterpolationMode says how a tensor is read between its elements.
type InterpolationMode uint8

// The modes of interpolation.
const (
	InterpolateNearest InterpolationMode = iota
	InterpolateLinear
)

// ResampleRounding says which element nearest-neighbour resampling reads at the coordinate c.
type ResampleRounding uint8

// The roundings.
const (
	// ResampleClosest reads floor(c + 0.5), as DirectML's RESAMPLE and RESAMPLE1 do.
	ResampleClosest ResampleRounding = iota
	// ResampleCeil reads ceil(c). It is DirectML's INCREASING.
	ResampleCeil
	// ResampleFloor reads floor(c). It is DirectML's DECREASING.
	ResampleFloor
)

// Size2D is a width and a height.
type Size2D struct{ Width, Height int }

// Resample resizes Input along any of its axes. Along each, output index o reads the input at
//
//	c = (o - OutputPixelOffset)/Scale - InputPixelOffset
//
// clamped to the edge. Linear results of an integer type are rounded to nearest, halves to even.
type Resample struct {
	InterpolationMode InterpolationMode
	// RoundingDirection is for InterpolateNearest. Linear interpolation rounds no coordinate.
	RoundingDirection ResampleRounding
	// Scales has an entry for each axis. When it is empty the output's sizes must be
	// declared, and it is their ratio to the input's. Sizes left undeclared are floor(size*Scale).
	Scales []float64
	// The offsets have an entry for each axis. When empty they are 0.5 and -0.5, which align pixel centres.
	InputPixelOffsets, OutputPixelOffsets []float64
	// Antialiased widens the linear filter by 1/Scale on axes where that exceeds 2.
	// The weights of the elements inside the input are normalised. It needs InterpolateLinear.
	Antialiased bool
}

// ResampleGrad is the adjoint of the [Resample] with the same fields. Its input is
// the gradient of that operator's output. The sizes of its output must be declared.
type ResampleGrad Resample

// Upsample2D is [Resample] by whole factors along the last two axes of Input.
type Upsample2D struct {
	ScaleSize         Size2D
	InterpolationMode InterpolationMode
}

// ValueScale2D gives Scale*Input + Bias[channel], for Input [N, C, spatial...].
// Bias has one entry for each channel, one for all, or none.
type ValueScale2D struct {
	Scale float64
	Bias  []float64
}

// ROIPooling divides regions of Input [N, C, H, W] into bins, and gives the
// maximum of each as [regions, C, Height, Width].
//
// Inputs: Input, and ROI [regions, 5], whose rows are (batch, x1, y1, x2, y2) with
// inclusive corners. The corners are scaled and rounded, halves away from zero.
// With W = max(x2-x1+1, 1), bin i of P covers x1 + floor(i*W/P) up to x1 +
// ceil((i+1)*W/P), clipped to the image. An empty bin gives 0. A batch index out
// of range is clamped.
type ROIPooling struct {
	// SpatialScale is 1 when 0.
	SpatialScale float64
	// PooledSize may be left zero if the output's sizes are declared.
	PooledSize Size2D
}

// ROIReduction says how [ROIAlign] combines the samples of a bin.
type ROIReduction uint8

// The reductions.
const (
	ROIAverage ROIReduction = iota
	ROIMax
)

// ROIAlign resamples regions of Input [N, C, H, W] to [regions, C, Height, Width].
//
// Inputs: Input, ROI [regions, 4] with rows (x1, y1, x2, y2), and BatchIndices
// [regions], which are clamped into range. Along each axis, with O outputs:
//
//	a = x1*SpatialScale, L = x2*SpatialScale - a
//	n = clamp(ceil(|L|/O), MinimumSamplesPerOutput, MaximumSamplesPerOutput)
//	sample j < O*n lies at (j - OutputPixelOffset)*L/(O*n) + a - InputPixelOffset
//
// Each output reduces its n by n interpolated samples. A sample within [-1, size]
// is clamped to the image, and one beyond that is OutOfBoundsInputValue. A negative
// L mirrors the region. n is also held to 4096, so that a wild region cannot stall the device.
type ROIAlign struct {
	ReductionFunction ROIReduction
	InterpolationMode InterpolationMode
	// The scales are 1 when 0.
	SpatialScaleX, SpatialScaleY float64
	// The offsets are 0.5 and -0.5 when nil, which align pixel centres.
	InputPixelOffset, OutputPixelOffset *float64
	OutOfBoundsInputValue               float64
	// A minimum of 0 is 1, and a maximum of 0 is no limit.
	MinimumSamplesPerOutput, MaximumSamplesPerOutput int
	// AlignRegionsToCorners puts sample j at j*L/(O*n - 1) + a - InputPixelOffset,
	// so that the outermost lie on the corners. A lone sample lies in the middle.
	// OutputPixelOffset then has no part.
	AlignRegionsToCorners bool
	// PooledSize may be left zero if the output's sizes are declared.
	PooledSize Size2D
}

// ROIAlignGrad is the gradient of the [ROIAlign] with the same fields.
//
// Inputs: the optional Input, InputGradient, ROI, BatchIndices. Outputs: the
// gradients of Input and of ROI. Without Input, the sizes of the first output must
// be declared, the reduction must be ROIAverage, and there is no second output. That
// one is the true derivative, which DirectML's description of it is not.
type ROIAlignGrad ROIAlign

func (Resample) operator()     {}
func (ResampleGrad) operator() {}
func (Upsample2D) operator()   {}
func (ValueScale2D) operator() {}
func (ROIPooling) operator()   {}
func (ROIAlign) operator()     {}
func (ROIAlignGrad) operator() {}
