package x86

import (
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/target/machine"
	"github.com/weft/weft/tensor"
)

// These extend the signed bytes 0 and 2 of each lane, or 1 and 3, to its two halves.
const (
	evenBytes ir.Op = "x86.evenbytes"
	oddBytes  ir.Op = "x86.oddbytes"
)

// expandDot leaves DotS16 and DotU7S8, and with VNNI DotU8S8. Without VNNI bytes
// are widened, since vpmaddubsw saturates when both operands use all their bits.
func (f Features) expandDot(b *ir.Builder, op ir.Op, x, y, sum *ir.Value) *ir.Value {
	switch {
	case op == ir.DotS16, op == ir.DotU7S8, op == ir.DotU8S8 && f.VNNI:
		return nil
	case f.VNNI:
		return machine.DotByOtherSign(b, ir.DotU8S8, x, y, sum)
	}
	for _, which := range []ir.Op{evenBytes, oddBytes} {
		left := widenBytes(b, which, x, op == ir.DotS8S8)
		sum = b.Op(ir.DotS16, left, widenBytes(b, which, y, true), sum)
	}
	return sum
}

func widenBytes(b *ir.Builder, which ir.Op, x *ir.Value, signed bool) *ir.Value {
	switch {
	case signed && x.Is(ir.Const): // The builder could not fold it.
		return primitive(b, which, x.Type, x)
	case signed:
		return b.Op(which, x)
	case which == oddBytes:
		x = b.Bitcast(b.OpInt(ir.Shr, b.Bitcast(x, tensor.Uint32), 8), tensor.Int32)
	}
	return b.OpInt(ir.And, x, 0x00ff00ff)
}

func (v integers) dot(in *ir.Instr) *value {
	args := v.All(in.Args)
	switch {
	case in.Op == evenBytes:
		return v.shifted(vpshiftwBy|v.length, digitPsra, v.shifted(vpshiftwBy|v.length, digitPsll, args[0], 8), 8)
	case in.Op == oddBytes:
		return v.shifted(vpshiftwBy|v.length, digitPsra, args[0], 8)
	case v.VNNI:
		return v.dotWithVNNI(in)
	case in.Op == ir.DotS16:
		return v.add(args[2], v.commutative(vpmaddwd|v.length, args[0], args[1]))
	}
	const onesIn16Bits = 0x00010001
	pairs := v.binary(vpmaddubsw|v.length, args[0], args[1])
	return v.add(args[2], v.commutative(vpmaddwd|v.length, pairs, v.Lanes(onesIn16Bits)))
}

func (v integers) dotWithVNNI(in *ir.Instr) *value {
	op := vpdpbusd | v.length
	x := in.Args[0]
	y := in.Args[1]
	sum := v.Of(in.Args[2])
	if in.Op == ir.DotS16 {
		op = vpdpwssd | v.length
		if _, _, ok := v.folded(x); ok {
			x, y = y, x
		}
	}
	if address, spread, ok := v.folded(y); ok {
		return v.accumulateFrom(op|spread, sum, v.Of(x), address)
	}
	return v.Add(&instr{
		Def: v.New(machine.Vector), Uses: []*value{sum, v.Of(x), v.Of(y)}, Memory: 4, Apart: 6,
		Emit: func(d place, u []place) {
			v.asm.Move(d, u[0])
			v.asm.simd(op, number(d), number(u[1]), at(u[2]))
		},
	})
}
