package loop

import (
	"math"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/tensor"
)

// Like returns x as a constant of e's type.
func (e *Expr) Like(x float64) *Expr { return Float(e.Type, x) }

// Add returns e+f.
func (e *Expr) Add(f *Expr) *Expr { return Apply(ir.Add, e, f) }

// Sub returns e-f.
func (e *Expr) Sub(f *Expr) *Expr { return Apply(ir.Sub, e, f) }

// Mul returns e*f.
func (e *Expr) Mul(f *Expr) *Expr { return Apply(ir.Mul, e, f) }

// Div returns e/f. Integers truncate, and give 0 for f == 0.
func (e *Expr) Div(f *Expr) *Expr { return Apply(ir.Div, e, f) }

// Min returns the smaller of e and f, or NaN if either is.
func (e *Expr) Min(f *Expr) *Expr { return Apply(ir.Min, e, f) }

// Max returns the larger of e and f, or NaN if either is.
func (e *Expr) Max(f *Expr) *Expr { return Apply(ir.Max, e, f) }

// Neg returns -e.
func (e *Expr) Neg() *Expr { return Apply(ir.Neg, e) }

// Abs returns |e|.
func (e *Expr) Abs() *Expr { return Apply(ir.Abs, e) }

// Sqrt returns the square root of e.
func (e *Expr) Sqrt() *Expr { return Apply(ir.Sqrt, e) }

// Floor rounds a float down.
func (e *Expr) Floor() *Expr { return Apply(ir.Floor, e) }

// Plus returns e+x.
func (e *Expr) Plus(x float64) *Expr { return e.Add(e.Like(x)) }

// Times returns e*x.
func (e *Expr) Times(x float64) *Expr { return e.Mul(e.Like(x)) }

// Eq returns whether e == f.
func (e *Expr) Eq(f *Expr) *Expr { return Apply(ir.Eq, e, f) }

// Ne returns whether e != f, which holds for NaN.
func (e *Expr) Ne(f *Expr) *Expr { return Apply(ir.Ne, e, f) }

// Lt returns whether e < f.
func (e *Expr) Lt(f *Expr) *Expr { return Apply(ir.Lt, e, f) }

// Le returns whether e <= f.
func (e *Expr) Le(f *Expr) *Expr { return Apply(ir.Le, e, f) }

// Gt returns whether e > f.
func (e *Expr) Gt(f *Expr) *Expr { return f.Lt(e) }

// Ge returns whether e >= f.
func (e *Expr) Ge(f *Expr) *Expr { return f.Le(e) }

// And returns e&f, of bools or integers.
func (e *Expr) And(f *Expr) *Expr { return Apply(ir.And, e, f) }

// Or returns e|f, of bools or integers.
func (e *Expr) Or(f *Expr) *Expr { return Apply(ir.Or, e, f) }

// Not inverts a bool, or every bit of an integer.
func (e *Expr) Not() *Expr { return Apply(ir.Not, e) }

// Convert returns e's value in the widened form of t, as ir.Convert defines it.
func (e *Expr) Convert(t tensor.DType) *Expr {
	t = Widened(t)
	if t == e.Type {
		return e
	}
	return arithmetic(ir.Convert, t, e)
}

// Bitcast returns e's bits as t, which is as wide as e's type.
func (e *Expr) Bitcast(t tensor.DType) *Expr {
	if t == e.Type {
		return e
	}
	return arithmetic(ir.Bitcast, t, e)
}

// Cast returns the value that e has once it is converted to t, stored and
// loaded again. Floats round to nearest even, and saturate on their way to
// integers; integers keep their low bits.
func (e *Expr) Cast(t tensor.DType) *Expr {
	switch {
	case t == Widened(t):
		return e.Convert(t)
	case e.Kind == Element && e.Tensor.Type == t && e.Tensor.Strides != nil: // Memory has rounded it.
		return e
	case t.IsFloat():
		return FromBits(t, e.ToSingle().ToBits(t))
	case e.Type.IsFloat():
		return e.Convert(t).Max(Lowest(t)).Min(Highest(t))
	}
	return FromBits(t, e.Convert(tensor.Uint32))
}

// ToSingle converts to float32 by rounding to odd, so that a second rounding, to 16 bits or fewer, gives the nearest value.
func (e *Expr) ToSingle() *Expr {
	single := e.Convert(tensor.Float32)
	if e.Type != tensor.Float64 {
		return single
	}
	back := single.Convert(tensor.Float64)
	roundedUp := back.Abs().Gt(e.Abs()).Convert(tensor.Uint32)
	inexact := back.Ne(e).Convert(tensor.Uint32)
	truncated := single.Bitcast(tensor.Uint32).Sub(roundedUp)
	return truncated.Or(inexact).Bitcast(tensor.Float32)
}

// ToBits returns the bits that e is stored with as type t, as an unsigned integer.
func (e *Expr) ToBits(t tensor.DType) *Expr {
	switch {
	case t == tensor.Bool:
		return e.Convert(tensor.Uint32)
	case t == tensor.Float16:
		return Apply(ir.ToHalf, e)
	case t == tensor.BFloat16:
		return e.toBFloat16()
	case t.Bits() == 64:
		return e.Bitcast(tensor.Uint64)
	case t.Bits() == 32:
		return e.Bitcast(tensor.Uint32)
	}
	return e.Bitcast(tensor.Uint32).And(Int(tensor.Uint32, 1<<t.Bits()-1))
}

// toBFloat16 rounds a float32 to its high 16 bits, to nearest even.
func (e *Expr) toBFloat16() *Expr {
	const (
		belowHalf = 0x7FFF // of the last place that is kept
		quietBit  = 0x40   // keeps a NaN from becoming infinity when its low bits go
	)
	bits := e.Bitcast(tensor.Uint32)
	high := Apply(ir.Shr, bits, bits.Like(16))
	odd := high.And(bits.Like(1))
	rounded := Apply(ir.Shr, bits.Plus(belowHalf).Add(odd), bits.Like(16))
	return Select(e.Ne(e), high.Or(bits.Like(quietBit)), rounded)
}

// FromBits returns the element of type t that the low bits of an unsigned integer hold.
func FromBits(t tensor.DType, bits *Expr) *Expr {
	spare := Int(t, int64(32-t.Bits()))
	switch {
	case t == tensor.Bool:
		return bits.And(bits.Like(0xFF)).Convert(t)
	case t == tensor.Float16:
		return Apply(ir.FromHalf, bits)
	case t == tensor.BFloat16:
		return Apply(ir.Shl, bits, bits.Like(16)).Bitcast(tensor.Float32)
	case t.Bits() >= 32:
		return bits.Bitcast(t)
	case t.IsSigned():
		return Apply(ir.Shr, Apply(ir.Shl, bits.Bitcast(tensor.Int32), spare), spare)
	}
	return bits.And(Int(t, 1<<t.Bits()-1))
}

// Lowest returns the least value of type t: minus infinity for a float.
func Lowest(t tensor.DType) *Expr {
	switch {
	case t.IsFloat():
		return Float(t, math.Inf(-1))
	case t.IsSigned():
		return Int(t, -1<<(t.Bits()-1))
	}
	return Int(t, 0)
}

// Highest returns the greatest value of type t: infinity for a float.
func Highest(t tensor.DType) *Expr {
	switch {
	case t.IsFloat():
		return Float(t, math.Inf(1))
	case t.IsSigned():
		return Int(t, 1<<(t.Bits()-1)-1)
	}
	return Int(t, 1<<t.Bits()-1)
}

// Identity returns what a reduction with op gives for no elements.
func Identity(op ir.Op, t tensor.DType) *Expr {
	switch op {
	case ir.Mul:
		return Int(t, 1)
	case ir.Min:
		return Highest(t)
	case ir.Max:
		return Lowest(t)
	case ir.And:
		return Int(t, -1)
	}
	return Int(t, 0)
}
