package dxbcreader

import (
	"math"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/ir/maths"
	"github.com/weft/weft/internal/target/dxbc/bytecode"
	"github.com/weft/weft/internal/userkernel/texture"
)

// formula computes one lane of an instruction that is no single one of kernel IR. Section 22 defines each.
type formula func(r *reader, x []scalar) scalar

var formulas = map[bytecode.Opcode]formula{
	bytecode.Mov: same, bytecode.DMov: same,
	bytecode.Mad: multiplyAdd, bytecode.IMad: multiplyAdd, bytecode.UMad: multiplyAdd,
	bytecode.Ge: atLeast, bytecode.DGe: atLeast, bytecode.IGe: atLeast, bytecode.UGe: atLeast,
	bytecode.Min: extreme(ir.Min), bytecode.DMin: extreme(ir.Min),
	bytecode.Max: extreme(ir.Max), bytecode.DMax: extreme(ir.Max),
	bytecode.Rcp: reciprocal, bytecode.DRcp: reciprocal,
	bytecode.Rsq: elementary(maths.Rsqrt), bytecode.Exp: elementary(maths.Exp2), bytecode.Log: elementary(maths.Log2),
	bytecode.Frc:      fraction,
	bytecode.F32ToF16: func(r *reader, x []scalar) scalar { return texture.HalfTowardZero(r.Builder, x[0]) },

	bytecode.FirstBitHi: firstFromTop, bytecode.FirstBitSHi: firstUnlikeSign, bytecode.FirstBitLo: firstFromBottom,
	bytecode.UBFE: extractField, bytecode.IBFE: extractField, bytecode.BFI: insertField,
	bytecode.BFRev: reverse, bytecode.MSAD: maskedDifferences,
}

var twoOutputs = map[bytecode.Opcode][2]formula{
	bytecode.SinCos: {elementary(maths.Sin), elementary(maths.Cos)},
	bytecode.IMul:   {plain(ir.MulHi), plain(ir.Mul)},
	bytecode.UMul:   {plain(ir.MulHi), plain(ir.Mul)},
	bytecode.UDiv:   {onesForZeroDivisor(ir.Div), onesForZeroDivisor(ir.Rem)},
	bytecode.UAddC:  {plain(ir.Add), carry},
	bytecode.USubB:  {plain(ir.Sub), borrow},
}

func same(_ *reader, x []scalar) scalar        { return x[0] }
func multiplyAdd(r *reader, x []scalar) scalar { return r.MultiplyAdd(x[0], x[1], x[2]) }
func atLeast(r *reader, x []scalar) scalar     { return r.Op(ir.Le, x[1], x[0]) }
func reciprocal(r *reader, x []scalar) scalar  { return r.Op(ir.Div, r.Float(x[0].Type, 1), x[0]) }
func carry(r *reader, x []scalar) scalar {
	return r.Convert(r.Op(ir.Lt, r.Add(x[0], x[1]), x[0]), word)
}
func borrow(r *reader, x []scalar) scalar { return r.Convert(r.Op(ir.Lt, x[0], x[1]), word) }

func plain(op ir.Op) formula {
	return func(r *reader, x []scalar) scalar { return r.Op(op, x...) }
}

func elementary(f maths.Func) formula {
	return func(r *reader, x []scalar) scalar { return maths.Call(r.Builder, f, x[0]) }
}

// extreme gives the other operand for a NaN.
func extreme(op ir.Op) formula {
	return func(r *reader, x []scalar) scalar {
		isNaN := func(x scalar) scalar { return r.Op(ir.Ne, x, x) }
		return r.Select(isNaN(x[0]), x[1], r.Select(isNaN(x[1]), x[0], r.Op(op, x...)))
	}
}

// fraction stays below 1, which x - floor(x) rounds to for a tiny negative x.
func fraction(r *reader, x []scalar) scalar {
	return r.Op(ir.Min, r.Sub(x[0], r.Op(ir.Floor, x[0])), r.Float(ir.F32, 1-0x1p-24))
}

// onesFor returns all ones where x is zero, and else result.
func (r *reader) onesFor(x, result scalar) scalar {
	return r.Select(r.OpInt(ir.Eq, x, 0), r.word(math.MaxUint32), result)
}

func onesForZeroDivisor(op ir.Op) formula {
	return func(r *reader, x []scalar) scalar { return r.onesFor(x[1], r.Op(op, x...)) }
}

func firstFromTop(r *reader, x []scalar) scalar { return r.onesFor(x[0], r.Op(ir.LeadingZeros, x[0])) }

func firstUnlikeSign(r *reader, x []scalar) scalar {
	return firstFromTop(r, []scalar{r.Bitcast(r.Op(ir.Xor, x[0], r.OpInt(ir.Shr, x[0], 31)), word)})
}

func firstFromBottom(r *reader, x []scalar) scalar {
	lowest := r.Op(ir.And, x[0], r.Op(ir.Neg, x[0]))
	return r.Sub(r.word(31), r.Op(ir.LeadingZeros, lowest))
}

// extractField takes a width, an offset and a number. The field ends at the top bit at the latest.
func extractField(r *reader, x []scalar) scalar {
	width := r.OpInt(ir.And, x[0], 31)
	offset := r.OpInt(ir.And, x[1], 31)
	all := r.Int(width.Type, 32)
	above := r.Sub(all, r.Op(ir.Min, r.Add(width, offset), all))
	field := r.Op(ir.Shr, r.Op(ir.Shl, x[2], above), r.Add(above, offset))
	return r.Select(r.OpInt(ir.Eq, width, 0), r.Int(width.Type, 0), field)
}

// insertField takes a width, an offset, the field and the number that it goes into.
func insertField(r *reader, x []scalar) scalar {
	mask := r.Op(ir.Shl, r.OpInt(ir.Sub, r.Op(ir.Shl, r.word(1), x[0]), 1), x[1])
	field := r.Op(ir.And, r.Op(ir.Shl, x[2], x[1]), mask)
	return r.Op(ir.Or, field, r.Op(ir.And, x[3], r.Op(ir.Not, mask)))
}

// reverse swaps neighbouring bits, then pairs, and so on.
func reverse(r *reader, x []scalar) scalar {
	bits := x[0]
	for i, lower := range []uint32{0x55555555, 0x33333333, 0x0f0f0f0f, 0x00ff00ff, 0x0000ffff} {
		up := r.OpInt(ir.Shl, r.Op(ir.And, bits, r.word(lower)), 1<<i)
		down := r.Op(ir.And, r.OpInt(ir.Shr, bits, 1<<i), r.word(lower))
		bits = r.Op(ir.Or, up, down)
	}
	return bits
}

// maskedDifferences adds to x[2] how far each byte of x[1] is from that of x[0], unless that is zero.
func maskedDifferences(r *reader, x []scalar) scalar {
	sum := x[2]
	for shift := 0; shift < 32; shift += 8 {
		reference := r.OpInt(ir.And, r.OpInt(ir.Shr, x[0], shift), 0xff)
		source := r.OpInt(ir.And, r.OpInt(ir.Shr, x[1], shift), 0xff)
		distance := r.Sub(r.Op(ir.Max, reference, source), r.Op(ir.Min, reference, source))
		sum = r.Add(sum, r.Select(r.OpInt(ir.Eq, reference, 0), r.word(0), distance))
	}
	return sum
}
