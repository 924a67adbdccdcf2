package ir

import (
	"math/bits"

	"github.com/weft/weft/tensor"
)

// Quotient divides unsigned integers whose top bit is clear. A 32-bit one is
// divided by a constant with one multiplication and a shift, which GPU drivers
// do not all find by themselves.
func (b *Builder) Quotient(x, divisor *Value) *Value {
	d, constant := divisor.Constant()
	if !constant || d < 2 || x.Type.Elem != tensor.Uint32 || d >= 1<<31 {
		return b.Op(Div, x, divisor)
	}
	shift := bits.Len64(d-1) - 1
	return b.OpInt(Shr, b.Op(MulHi, x, b.Bits(x.Type, (1<<(32+shift)+d-1)/d)), shift)
}
