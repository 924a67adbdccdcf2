package op

// LogicalEquals gives 1 where A == B, and 0 elsewhere. The result is bool unless another type is
// declared.
type LogicalEquals struct{}

// LogicalGreaterThan gives 1 where A > B, and 0 elsewhere. The result is bool unless another type
// is declared.
type LogicalGreaterThan struct{}

// LogicalGreaterThanOrEqual gives 1 where A >= B, and 0 elsewhere. The result is bool unless
// another type is declared.
type LogicalGreaterThanOrEqual struct{}

// LogicalLessThan gives 1 where A < B, and 0 elsewhere. The result is bool unless another type is
// declared.
type LogicalLessThan struct{}

// LogicalLessThanOrEqual gives 1 where A <= B, and 0 elsewhere. The result is bool unless another
// type is declared.
type LogicalLessThanOrEqual struct{}

// LogicalAnd gives 1 where both A and B are non-zero, and 0 elsewhere.
type LogicalAnd struct{}

// LogicalOr gives 1 where A or B is non-zero, and 0 elsewhere.
type LogicalOr struct{}

// LogicalXor gives 1 where exactly one of A and B is non-zero, and 0 elsewhere.
type LogicalXor struct{}

// LogicalNot gives 1 where its Input is zero, and 0 elsewhere.
type LogicalNot struct{}

// IsNaN gives 1 where its Input is NaN, and 0 elsewhere. The result is bool unless another type is
// declared.
type IsNaN struct{}

// InfinityMode says which infinities [IsInfinity] looks for.
type InfinityMode uint8

// The infinity modes.
const (
	EitherInfinity InfinityMode = iota
	PositiveInfinity
	NegativeInfinity
)

// IsInfinity gives 1 where its Input is infinite, and 0 elsewhere. The result is bool unless
// another type is declared.
type IsInfinity struct{ InfinityMode InfinityMode }

// If takes Condition, A and B, and gives A where Condition is non-zero and B elsewhere.
type If struct{}

// BitAnd gives A & B, on the stored bits of any type.
type BitAnd struct{}

// BitOr gives A | B, on the stored bits of any type.
type BitOr struct{}

// BitXor gives A ^ B, on the stored bits of any type.
type BitXor struct{}

// BitNot inverts the stored bits of its Input.
type BitNot struct{}

// BitCount counts the stored bits of its Input that are 1. The result is uint8 unless another type
// is declared.
type BitCount struct{}

// BitShiftLeft gives A << B. As in Go, a count at or above the type's width shifts every bit out.
type BitShiftLeft struct{}

// BitShiftRight gives A >> B. As in Go, a count at or above the type's width shifts every bit out,
// and a signed A keeps its sign.
type BitShiftRight struct{}

func (LogicalEquals) operator()             {}
func (LogicalGreaterThan) operator()        {}
func (LogicalGreaterThanOrEqual) operator() {}
func (LogicalLessThan) operator()           {}
func (LogicalLessThanOrEqual) operator()    {}
func (LogicalAnd) operator()                {}
func (LogicalOr) operator()                 {}
func (LogicalXor) operator()                {}
func (LogicalNot) operator()                {}
func (IsNaN) operator()                     {}
func (IsInfinity) operator()                {}
func (If) operator()                        {}
func (BitAnd) operator()                    {}
func (BitOr) operator()                     {}
func (BitXor) operator()                    {}
func (BitNot) operator()                    {}
func (BitCount) operator()                  {}
func (BitShiftLeft) operator()              {}
func (BitShiftRight) operator()             {}
