package loop

import (
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/tensor"
)

// Quantisation is the value (Code - Zero) * Scale - Offset, where Code is a narrow integer. As an
// expression it survives views and inlining, so a product's schedule can ask an operand for
// its parts, and multiply the codes themselves. Any other schedule just computes it.
type Quantisation struct {
	Type       tensor.DType // that holds Code and Zero: an integer type of at most 8 bits
	Code, Zero *Expr        // int32
	// Scale is a float, usually one for each block of codes. Without it the value is an int32.
	Scale *Expr
	// Offset may be nil. It has Scale's type and blocks, and does not go with Levels.
	Offset *Expr
	// SpareBits counts the high bits of an unsigned Type that are 0 in Code and Zero: 2 for codes of 6 bits.
	SpareBits int
	// Levels, if there are any, are a codebook: the value is then Levels[Code] * Scale, and Zero is 0.
	// There is one constant of Scale's type for each code of an unsigned Type.
	Levels []*Expr
}

// spareBitsAt is where SpareBits lies in the Bits of an expression, above the Type.
const spareBitsAt = 32

// CodeBits returns how many bits a code needs.
func (q Quantisation) CodeBits() int { return q.Type.Bits() - q.SpareBits }

// Expr returns the value as an expression that keeps its parts.
func (q Quantisation) Expr() *Expr {
	if q.Code.Kind == Literal {
		return q.Arithmetic()
	}
	e := Expr{Kind: Quantised, Type: tensor.Int32, Bits: uint64(q.Type) | uint64(q.SpareBits)<<spareBitsAt, Args: []*Expr{q.Code, q.Zero}}
	if q.Scale != nil {
		e.Type = q.Scale.Type
		e.Args = append(append(e.Args, q.Scale), q.Levels...)
	}
	if q.Offset != nil {
		e.Args = append(e.Args, q.Offset)
	}
	return build(e)
}

// Arithmetic returns the value as plain arithmetic.
func (q Quantisation) Arithmetic() *Expr {
	if len(q.Levels) > 0 {
		return LookUp(q.Levels, q.Code).Mul(q.Scale)
	}
	if r, ok := q.Code.Rounding(); ok && q.Scale != nil && r.Zero.key == q.Zero.key {
		return r.raised().Plus(-rounder).Convert(q.Scale.Type).Mul(q.Scale) // It need never become an integer.
	}
	centred := q.Code.Sub(q.Zero)
	if q.Scale == nil {
		return centred
	}
	scaled := centred.Convert(q.Scale.Type).Mul(q.Scale)
	if q.Offset != nil {
		return scaled.Sub(q.Offset)
	}
	return scaled
}

// LookUp returns levels[code], for a power of two of levels. It selects by each bit in turn, and reads no memory.
func LookUp(levels []*Expr, code *Expr) *Expr {
	half := len(levels) / 2
	if half == 0 {
		return levels[0]
	}
	isHigh := code.And(code.Like(float64(half))).Ne(code.Like(0))
	return Select(isHigh, LookUp(levels[half:], code), LookUp(levels[:half], code))
}

// Quantisation returns the parts of e, if it is Quantised.
func (e *Expr) Quantisation() (q Quantisation, ok bool) {
	if e.Kind != Quantised {
		return q, false
	}
	return quantisationOf(e.Bits, e.Args), true
}

func quantisationOf(bits uint64, args []*Expr) Quantisation {
	q := Quantisation{Type: tensor.DType(uint32(bits)), SpareBits: int(bits >> spareBitsAt), Code: args[0], Zero: args[1]}
	if len(args) == 2 {
		return q
	}
	q.Scale = args[2]
	if rest := args[3:]; len(rest) == 1 { // A codebook has at least two levels.
		q.Offset = rest[0]
	} else {
		q.Levels = rest
	}
	return q
}

// BlockSize returns the largest power of two, up to most, that cuts a depth into blocks with one scale and zero point each.
func (q Quantisation) BlockSize(depth *sym.Var, most int) int {
	length, known := depth.Size.Int()
	for size := most; known && size > 1; size /= 2 {
		if length%size != 0 {
			continue
		}
		block := sym.NewIndex("block", sym.Const(length/size))
		within := sym.NewIndex("k", sym.Const(size))
		split := sym.Bindings{depth: block.Expr().MulInt(size).Add(within.Expr())}
		varies := func(e *Expr) bool { return e != nil && e.Substitute(split).DependsOn(within) }
		if !varies(q.Scale) && !varies(q.Zero) && !varies(q.Offset) {
			return size
		}
	}
	return 1
}
