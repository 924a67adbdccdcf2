package ir

import "github.com/weft/weft/tensor"

// Op names an instruction.
type Op string

// Lane-wise arithmetic. Operands have one type unless stated. Eval defines the
// results exactly. A target never contracts or reassociates float arithmetic,
// and keeps subnormal numbers where its hardware can.
const (
	Const Op = "const" // Imm holds the bits of every lane, zero-extended

	Add   Op = "add" // integers wrap
	Sub   Op = "sub"
	Mul   Op = "mul"
	Div   Op = "div"   // integers truncate; x/0 is 0 and MIN/-1 is MIN
	Rem   Op = "rem"   // integers only; sign of the dividend; x%0 is 0
	MulHi Op = "mulhi" // integers only: the upper half of the full product
	Min   Op = "min"   // NaN if either is; either zero when they differ only in sign
	Max   Op = "max"
	// MaxNumber is Max for floats, but may pass over a NaN. Only Vulkan has it, where Max takes three instructions.
	MaxNumber Op = "maxnumber"
	Neg       Op = "neg"
	Abs       Op = "abs"
	FMA       Op = "fma" // floats only: a*b+c, rounded once
	// MultiplyAdd is a*b+c, rounded once or twice as suits the device. Eval rounds twice. It needs Capabilities.SplitsFMA.
	MultiplyAdd Op = "multiplyadd"

	Sqrt      Op = "sqrt"
	Floor     Op = "floor"
	Ceil      Op = "ceil"
	Trunc     Op = "trunc"
	RoundEven Op = "roundeven"

	And          Op = "and" // And, Or, Xor and Not take integers or bools
	Or           Op = "or"
	Xor          Op = "xor"
	Not          Op = "not"
	Shl          Op = "shl" // the count is taken modulo the width
	Shr          Op = "shr" // arithmetic for signed types
	PopCount     Op = "popcount"
	LeadingZeros Op = "leadingzeros" // the width for 0

	Eq Op = "eq" // comparisons give bools; only Ne holds for NaN; Eq and Ne also take bools
	Ne Op = "ne"
	Lt Op = "lt"
	Le Op = "le"

	Select Op = "select" // (bool, a, b), all with the same lanes

	// Convert keeps the value. Float to integer truncates and saturates, with
	// NaN to 0; between integers it extends by the source's sign or keeps the
	// low bits; to float it rounds to nearest even; to bool it is x != 0.
	Convert Op = "convert"
	Bitcast Op = "bitcast" // between types of one width, bool aside

	ToHalf   Op = "tohalf"   // float32 to the bits of the nearest float16, as a uint32
	FromHalf Op = "fromhalf" // the low 16 bits of a uint32, as a float16, to float32

	// The bits of a float64 as uint32 words, where no 64-bit integer can hold them. They need Capabilities.NoInt64.
	LowWord   Op = "word.low"
	HighWord  Op = "word.high"
	JoinWords Op = "word.join" // (low, high)

	// The hardware's float32 estimates, within 2 ULPs or so, which may flush
	// subnormal numbers to zero. They need Capabilities.Estimates.
	Exp2Estimate  Op = "exp2.estimate"
	RecipEstimate Op = "recip.estimate"
	RsqrtEstimate Op = "rsqrt.estimate"
)

// Vectors.
const (
	Splat   Op = "splat"   // a scalar in every lane
	Iota    Op = "iota"    // the integers 0, 1, 2...
	Extract Op = "extract" // lane Imm, as a scalar
	Pack    Op = "pack"    // one scalar for each lane
	// ReduceLanes combines the lanes with Attr (Add, Mul, Min, Max, And or Or)
	// into a scalar, by halves: lane i with lane i+n/2, until one is left.
	ReduceLanes Op = "reducelanes"
	// SwapLanes exchanges the lanes whose numbers differ by the bit Imm. Range only; not for bools.
	SwapLanes Op = "swaplanes"
)

// Memory. An index is an int32 or int64. A scalar index addresses consecutive
// elements, one for each lane; a vector index gathers or scatters. The optional
// mask is a bool with one lane or with the value's lanes. Lanes that it turns
// off touch no memory, and load as zero.
const (
	Load  Op = "load"  // (index, mask?); widens as Scalar says; a stored bool is any non-zero byte
	Store Op = "store" // (index, value, mask?); floats round to nearest even, integers keep their low bits
	// Atomic (index, value) combines a scalar 32 or 64-bit integer into memory
	// with Attr (Add, Min, Max, And, Or, Xor or Exchange) and gives the old value.
	// With Attr CompareExchange it takes (index, value, expected).
	Atomic          Op = "atomic"
	Exchange        Op = "exchange"
	CompareExchange Op = "compareexchange"
	Prefetch        Op = "prefetch" // (index); a hint that may point anywhere, for the cache of level Imm+1
	// Fence makes the thread's earlier stores visible to the whole device before its later ones.
	Fence Op = "fence"
)

// Control. Conditions and bounds are scalars.
const (
	// If (condition) runs Blocks[0] or Blocks[1] and gives what that yields.
	If Op = "if"
	// For (begin, end, step, carried...) runs Blocks[0] with parameters
	// (i, carried...) while i < end, and gives the last values yielded. The
	// bounds are signed, and step is positive.
	For Op = "for"
	// While (carried...) runs Blocks[0] with parameters (carried...), which
	// yields (again, carried...), until again is false. It runs at least once. On
	// the CPU a cancelled run leaves the kernel at its back edge.
	While Op = "while"
)

// Where the code runs.
const (
	RangeBegin Op = "range.begin" // int64; Range only
	RangeEnd   Op = "range.end"

	ThreadID   Op = "thread.id" // int32, along axis Imm; Threads only, like all below
	GroupID    Op = "group.id"
	GroupCount Op = "group.count"

	// Barrier waits for the whole group, and orders its Shared and Global accesses.
	Barrier Op = "barrier"
	// ShuffleXor gives the scalar of the thread whose position in the subgroup
	// differs by the bits Imm. A subgroup is Capabilities.SubgroupSize threads that
	// are consecutive along axis 0; all of them must take part.
	ShuffleXor Op = "shuffle.xor"
)

// IsLaneWise reports whether Eval defines op.
func (op Op) IsLaneWise() bool {
	switch op {
	case Add, Sub, Mul, Div, Rem, MulHi, Min, Max, MaxNumber, Neg, Abs, FMA, MultiplyAdd, Sqrt, Floor, Ceil, Trunc, RoundEven,
		And, Or, Xor, Not, Shl, Shr, PopCount, LeadingZeros, Eq, Ne, Lt, Le, Select, Convert, Bitcast,
		LowWord, HighWord, JoinWords,
		ToHalf, FromHalf, Exp2Estimate, RecipEstimate, RsqrtEstimate, DotS16, DotU8S8, DotS8S8, DotU7S8:
		return true
	}
	return false
}

// IsComparison reports whether op gives bools from operands of any type.
func (op Op) IsComparison() bool { return op == Eq || op == Ne || op == Lt || op == Le }

// Arity returns how many operands a lane-wise instruction takes.
func (op Op) Arity() int {
	switch op {
	case FMA, MultiplyAdd, Select, DotS16, DotU8S8, DotS8S8, DotU7S8:
		return 3
	case Add, Sub, Mul, Div, Rem, MulHi, Min, Max, MaxNumber, And, Or, Xor, Shl, Shr, Eq, Ne, Lt, Le, JoinWords:
		return 2
	}
	return 1
}

// Takes reports whether a lane-wise instruction is defined when its last operand has type t.
func (op Op) Takes(t tensor.DType) bool {
	switch op {
	case Eq, Ne, Select, Convert:
		return true
	case Rem, MulHi, Shl, Shr, PopCount, LeadingZeros:
		return t.IsInteger()
	case And, Or, Xor, Not:
		return !t.IsFloat()
	case FMA, MultiplyAdd, MaxNumber, Sqrt, Floor, Ceil, Trunc, RoundEven:
		return t.IsFloat()
	case ToHalf, Exp2Estimate, RecipEstimate, RsqrtEstimate:
		return t == tensor.Float32
	case FromHalf, JoinWords:
		return t == tensor.Uint32
	case LowWord, HighWord:
		return t == tensor.Float64
	case DotS16, DotU8S8, DotS8S8, DotU7S8:
		return t == tensor.Int32
	}
	return t != tensor.Bool
}

// gives returns the type that op, which is no Convert or Bitcast, makes of a last operand of type t.
func (op Op) gives(t tensor.DType) tensor.DType {
	switch {
	case op.IsComparison():
		return tensor.Bool
	case op == ToHalf, op == LowWord, op == HighWord:
		return tensor.Uint32
	case op == JoinWords:
		return tensor.Float64
	case op == FromHalf:
		return tensor.Float32
	}
	return t
}

// HasEffect reports whether an instruction must run even if nothing uses its results. Control flow counts as having one.
func (op Op) HasEffect() bool {
	switch op {
	case Const, Splat, Iota, Extract, Pack, ReduceLanes, SwapLanes, Load,
		RangeBegin, RangeEnd, ThreadID, GroupID, GroupCount:
		return false
	}
	return !op.IsLaneWise()
}
