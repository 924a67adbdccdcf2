package op

// Slice reads a window of its Input. On each axis it starts at the window's first element if the
// stride is positive, and at its last if negative. The output takes as many elements as the window
// holds at that stride, or fewer if it is declared so.
type Slice struct {
	InputWindowOffsets []int // none means 0s
	InputWindowSizes   []int // extents in the input; none means up to its end
	InputWindowStrides []int // none means 1s
}

// Split cuts its Input along Axis into consecutive pieces, one for each output.
type Split struct {
	Axis int
	// Sizes gives each piece's size along Axis. Without it the outputs' sizes must be declared.
	Sizes []int
}

// Join puts its inputs end to end along Axis.
type Join struct{ Axis int }

// Tile repeats its Input along each axis.
type Tile struct{ Repeats []int }

// PaddingMode says what [Padding] puts outside its input.
type PaddingMode uint8

// The padding modes, with what each puts before the elements a b c.
const (
	PadConstant   PaddingMode = iota // the padding value
	PadEdge                          // a a a
	PadReflection                    // b c b; a lone element is repeated
	PadSymmetric                     // c b a
	PadWrap                          // a b c
)

// Padding lengthens each axis of its Input at both ends, by any amount.
type Padding struct {
	PaddingMode PaddingMode
	// PaddingValue is what PadConstant pads with. The other modes do not read it.
	PaddingValue Scalar
	// These have an entry for each axis, or none.
	StartPadding, EndPadding []int
}

// DepthSpaceOrder says which channel holds row y and column x of a block of channel c, with C
// channels on the space side and blocks of b by b.
type DepthSpaceOrder uint8

// The orders.
const (
	DepthColumnRow DepthSpaceOrder = iota // (y*b + x)*C + c
	ColumnRowDepth                        // (c*b + y)*b + x
)

// DepthToSpace turns its Input [N, C*b*b, H, W] into [N, C, H*b, W*b], where b is BlockSize.
type DepthToSpace struct {
	BlockSize int
	Order     DepthSpaceOrder
}

// SpaceToDepth turns its Input [N, C, H*b, W*b] into [N, C*b*b, H, W], where b is BlockSize.
type SpaceToDepth struct {
	BlockSize int
	Order     DepthSpaceOrder
}

// ReverseSubsequences takes Input and SequenceLengths, which has size 1 along Axis. It reverses as
// many leading elements of each line as that line's length says, and copies the rest.
type ReverseSubsequences struct{ Axis int }

// FillValueConstant has no input, and gives Value everywhere. Its output's type and sizes must be
// declared.
type FillValueConstant struct{ Value Scalar }

// FillValueSequence has no input, and gives ValueStart + i*ValueDelta at row-major position i.
// Integers wrap. Its output's type and sizes must be declared.
type FillValueSequence struct{ ValueStart, ValueDelta Scalar }

// DiagonalMatrix gives Value on a band of diagonals of the last two axes, and elsewhere its
// optional Input, or 0. A diagonal's number is the column less the row. The band runs from
// DiagonalFillBegin up to, but without, DiagonalFillEnd. If the end is below the beginning, the
// band is everything outside the two. Without Input, the output's type and sizes must be declared.
type DiagonalMatrix struct {
	Value                              Scalar
	DiagonalFillBegin, DiagonalFillEnd int
}

// RandomGenerator gives random uint32 bits by Philox4x32-10. InputState is six uint32 words: a
// 128-bit counter, lowest word first, and then a 64-bit key. Each value of the counter gives four
// elements of Output, whose sizes must be declared. The optional OutputState is the state with the
// counter moved past them.
type RandomGenerator struct{}

func (Slice) operator()               {}
func (Split) operator()               {}
func (Join) operator()                {}
func (Tile) operator()                {}
func (Padding) operator()             {}
func (DepthToSpace) operator()        {}
func (SpaceToDepth) operator()        {}
func (ReverseSubsequences) operator() {}
func (FillValueConstant) operator()   {}
func (FillValueSequence) operator()   {}
func (DiagonalMatrix) operator()      {}
func (RandomGenerator) operator()     {}
