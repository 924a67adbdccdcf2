package machine

import (
	"math/bits"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/tensor"
)

// divideByConstant does Div or Rem with a multiplication by the reciprocal, after
// Granlund and Montgomery, "Division by invariant integers using multiplication".
func divideByConstant(b *ir.Builder, op ir.Op, x *ir.Value, divisor uint64) *ir.Value {
	if divisor == 0 {
		return b.Bits(x.Type, 0)
	}
	var q *ir.Value
	switch d := ir.IntOf(x.Type.Elem, divisor); {
	case x.Type.Elem.IsUnsigned():
		q = unsignedQuotient(b, x, divisor)
	case d < 0:
		q = b.Sub(b.Bits(x.Type, 0), signedQuotient(b, x, uint64(-d)))
	default:
		q = signedQuotient(b, x, uint64(d))
	}
	if op == ir.Rem {
		return b.Sub(x, b.Mul(q, b.Bits(x.Type, divisor)))
	}
	return q
}

// reciprocal returns the low 64 bits of 2^power / d + 1.
func reciprocal(power int, d uint64) uint64 {
	hi := uint64(0)
	lo := uint64(1) << power
	if power >= 64 {
		hi = 1 << (power - 64)
	}
	if power == 128 {
		hi = -d
	}
	q, _ := bits.Div64(hi%d, lo, d)
	return q + 1
}

func unsignedQuotient(b *ir.Builder, x *ir.Value, d uint64) *ir.Value {
	log := bits.Len64(d - 1)
	if d&(d-1) == 0 {
		return b.OpInt(ir.Shr, x, log)
	}
	high := b.Op(ir.MulHi, x, b.Bits(x.Type, reciprocal(x.Type.Elem.Bits()+log, d)))
	return b.OpInt(ir.Shr, b.Add(high, b.OpInt(ir.Shr, b.Sub(x, high), 1)), log-1)
}

func signedQuotient(b *ir.Builder, x *ir.Value, d uint64) *ir.Value {
	if d == 1 {
		return x
	}
	width := x.Type.Elem.Bits()
	log := bits.Len64(d - 1)
	sign := b.OpInt(ir.Shr, x, width-1)
	if d&(d-1) == 0 {
		unsigned := tensor.Uint32
		if width == 64 {
			unsigned = tensor.Uint64
		}
		bias := b.Bitcast(b.OpInt(ir.Shr, b.Bitcast(sign, unsigned), width-log), x.Type.Elem)
		return b.OpInt(ir.Shr, b.Add(x, bias), log)
	}
	high := b.Op(ir.MulHi, x, b.Bits(x.Type, reciprocal(width+log-1, d)))
	return b.Sub(b.OpInt(ir.Shr, b.Add(x, high), log-1), sign)
}
