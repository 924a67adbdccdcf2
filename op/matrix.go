package op

// Gemm is the matrix product with scaling, a bias and an activation:
//
//	Output = FusedActivation(Alpha*A*B + Beta*C)
//
// Inputs: A [batch..., M, K], B [batch..., K, N] and the optional C. Batch axes
// broadcast against each other, and C to the output. As in numpy's matmul, a
// vector A is one row and a vector B one column, and the output lacks that axis.
// The zero Gemm is therefore numpy's matmul. Integers wrap; with an Alpha or Beta
// that is no whole number they are scaled in float64 and truncated.
type Gemm struct {
	// TransA and TransB say that the operand is given with its last two axes exchanged.
	TransA, TransB bool
	// Alpha and Beta are 1 when nil. Write new(0.5) for another value. With Beta 0, C is not read.
	Alpha, Beta     *float64
	FusedActivation Activation
}

// MaskType says how the Mask of a [MultiheadAttention] is read. Key positions
// count from the first past key.
type MaskType uint8

// The kinds of mask, for a batch of B.
const (
	// MaskNone takes no Mask.
	MaskNone MaskType = iota
	// MaskKeySequenceLength is [B]: how many keys each item keeps.
	MaskKeySequenceLength
	// MaskKeySequenceEndStart is [2, B]: each item's exclusive end, then its inclusive start.
	MaskKeySequenceEndStart
	// MaskKeyQuerySequenceLengthStartEnd is [3B+2]: B key lengths, then B+1 query
	// and B+1 key offsets. Only the lengths have an effect.
	MaskKeyQuerySequenceLengthStartEnd
	// MaskBoolean broadcasts to the scores; 0 masks a score.
	MaskBoolean
)

// MultiheadAttention is scaled dot-product attention over several heads, without projections:
//
//	Output = softmax(Scale*Q*K' + RelativePositionBias + masked*MaskFilterValue) * V
//
// With batch B, S queries, L new keys, P past keys, N heads (Nkv for keys and
// values) and head sizes d and dv, the inputs, all optional, are:
//
//	 0 Query                 [B, S, N*d]
//	 1 Key                   [B, L, Nkv*d]
//	 2 Value                 [B, L, Nkv*dv]
//	 3 StackedQueryKey       [B, S, N, 2, d]
//	 4 StackedKeyValue       [B, L, Nkv, 2, d]
//	 5 StackedQueryKeyValue  [B, S, N, 3, d]
//	 6 Bias                  [N*d + Nkv*d + Nkv*dv], added to Q, K and V
//	 7 Mask                  integers or bools; see MaskType
//	 8 RelativePositionBias  broadcasts to [B, N, S, P+L]
//	 9 PastKey               [B, Nkv, P, d]
//	10 PastValue             [B, Nkv, P, dv]
//	11 PastSequenceLengths   integers [B]
//
// Q, K and V must each have exactly one source. Leading sizes of 1 may be added
// to any tensor. The outputs are Output [B, S, N*dv], and PresentKey and
// PresentValue, which are the past followed by the new keys and values.
//
// With PastSequenceLengths the Present outputs are a cache of fixed capacity.
// They start as PastKey and PastValue, or without those as zeros of the declared
// size; the new keys and values land at each item's length, and those that do not
// fit are dropped. Query i then sees the keys up to that length plus i.
type MultiheadAttention struct {
	// Scale is 1/sqrt(d) when 0.
	Scale float64
	// MaskFilterValue is added to the scores that Mask masks. It is -10000 when 0.
	MaskFilterValue float64
	// HeadCount is N, which is 1 when 0. It is DirectML's QueryHeadCount too.
	HeadCount int
	// KeyValueHeadCount is Nkv, which is N when 0. Query head n uses head n/(N/Nkv).
	KeyValueHeadCount int
	MaskType          MaskType
	// Causal lets query i see only the keys up to P+i. DirectML has no such field.
	Causal bool
}

func (Gemm) operator()               {}
func (MultiheadAttention) operator() {}
