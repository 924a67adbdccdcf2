package machine

import (
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/tensor"
)

// field returns each lane's bits [at, at+width) as an int32.
func field(b *ir.Builder, x *ir.Value, at, width int, signed bool) *ir.Value {
	x = b.OpInt(ir.Shl, x, 32-at-width)
	if !signed {
		x = b.Bitcast(x, tensor.Uint32)
	}
	return b.Bitcast(b.OpInt(ir.Shr, x, 32-width), tensor.Int32)
}

// dotByFields computes a dot product with one multiplication for each pair of its elements.
func dotByFields(b *ir.Builder, op ir.Op, x, y, sum *ir.Value) *ir.Value {
	width := 8
	if op == ir.DotS16 {
		width = 16
	}
	for at := 0; at < 32; at += width {
		sum = b.Add(sum, b.Mul(field(b, x, at, width, op != ir.DotU8S8), field(b, y, at, width, true)))
	}
	return sum
}

// DotByOtherSign computes DotU8S8 with DotS8S8, or the reverse. Flipping a byte's top bit turns it
// into one of the other signedness, plus what a lone top bit means there.
func DotByOtherSign(b *ir.Builder, other ir.Op, x, y, sum *ir.Value) *ir.Value {
	topBits := b.Bits(x.Type, 0x80808080)
	excess := b.Op(other, topBits, y, b.Bits(x.Type, 0))
	return b.Sub(b.Op(other, b.Op(ir.Xor, x, topBits), y, sum), excess)
}
