package op

// ReduceFunction says how elements are combined.
type ReduceFunction uint8

// The reduce functions.
const (
	ReduceSum ReduceFunction = iota
	ReduceAverage
	ReduceMax // NaN if any element is
	ReduceMin // NaN if any element is
	ReduceMultiply
	ReduceL1        // the sum of magnitudes
	ReduceL2        // the square root of ReduceSumSquare
	ReduceSumSquare // the sum of squares
	ReduceLogSum    // the logarithm of the sum
	ReduceLogSumExp // the logarithm of the sum of exponentials
	ReduceArgMax    // as [ArgMax] with Increasing
	ReduceArgMin    // as [ArgMin] with Increasing
)

// Reduce combines its Input over Axes, which keep a size of 1. No Axes means all of them.
// 16-bit floats accumulate in float32, and integers wrap.
type Reduce struct {
	Function ReduceFunction
	Axes     []int
}

// ArgMax gives the row-major position, within Axes, of the largest element of its Input.
// Axes keep a size of 1, and none means all of them. NaN counts as the largest. The result is
// uint32 unless another type is declared.
type ArgMax struct {
	Axes []int
	// AxisDirection picks the first of equal elements if Increasing, and the last if Decreasing.
	AxisDirection AxisDirection
}

// ArgMin is [ArgMax] for the smallest element. NaN counts as the smallest.
type ArgMin struct {
	Axes          []int
	AxisDirection AxisDirection
}

// CumulativeSummation gives the running sum of its Input along Axis.
type CumulativeSummation struct {
	Axis          int
	AxisDirection AxisDirection
	// HasExclusiveSum leaves each element out of its own sum, so the first is 0.
	HasExclusiveSum bool
}

// CumulativeProduct gives the running product of its Input along Axis.
type CumulativeProduct struct {
	Axis          int
	AxisDirection AxisDirection
	// HasExclusiveProduct leaves each element out of its own product, so the first is 1.
	HasExclusiveProduct bool
}

// TopK gives the K largest elements of its Input along Axis, largest first, as OutputValue, and
// their positions as OutputIndex, which is uint32 unless another type is declared. Equal elements
// keep their order. NaN is larger than any number.
type TopK struct {
	Axis, K int
	// Smallest asks for the K smallest, smallest first: DirectML's AxisDirection INCREASING.
	Smallest bool
}

// NonZeroCoordinates finds the elements of its Input that are not zero. OutputCount is one number,
// how many there are. OutputCoordinates has a row for each element of the input and a column for
// each axis; a narrower one leaves out leading axes of size 1. The first OutputCount rows hold the
// coordinates, in row-major order, and the rest are zero. Both are uint32 unless another type is
// declared.
type NonZeroCoordinates struct{}

func (Reduce) operator()              {}
func (ArgMax) operator()              {}
func (ArgMin) operator()              {}
func (CumulativeSummation) operator() {}
func (CumulativeProduct) operator()   {}
func (TopK) operator()                {}
func (NonZeroCoordinates) operator()  {}
