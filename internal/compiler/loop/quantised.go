package loop

import (
	"github.com/weft/weft/tensor"
)

// Quantisation is the value (Code - Zero) * Scale, where Code is a narrow integer. As an
// expression it survives views and inlining, so a product's schedule can ask an operand for
// its parts, and multiply the codes themselves. Any other schedule just computes it.
type Quantisation struct {
	Type       tensor.DType // that holds Code and Zero: an integer type of at most 8 bits
	Code, Zero *Expr        // int32
	// Scale is a float, usually one for each block of codes. Without it the value is an int32.
	Scale *Expr
	// Levels, if there are any, are a codebook: the value is then Levels[Code] * Scale, and Zero is 0.
	// There is one constant of Scale's type for each code of an unsigned Type.
	Levels []*Expr
}

// Expr returns the value as an expression that keeps its parts.
func (q Quantisation) Expr() *Expr {
	if q.Code.Kind == Literal {
		return q.Arithmetic()
	}
	e := Expr{Kind: Quantised, Type: tensor.Int32, Bits: uint64(q.Type), Args: []*Expr{q.Code, q.Zero}}
	if q.Scale != nil {
		e.Type = q.Scale.Type
		e.Args = append(append(e.Args, q.Scale), q.Levels...)
	}
	return build(e)
}

// Arithmetic returns the value as plain arithmetic.
func (q Quantisation) Arithmetic() *Expr {
	if len(q.Levels) > 0 {
		return LookUp(q.Levels, q.Code).Mul(q.Scale)
	}
	centred := q.Code.Sub(q.Zero)
	if q.Scale == nil {
		return centred
	}
	return centred.Convert(q.Scale.Type).Mul(q.Scale)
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

func quantisationOf(codeType uint64, args []*Expr) Quantisation {
	q := Quantisation{Type: tensor.DType(codeType), Code: args[0], Zero: args[1]}
	if len(args) > 2 {
		q.Scale = args[2]
		q.Levels = args[3:]
	}
	return q
}
