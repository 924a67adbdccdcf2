package x86

import (
	"math"

	"github.com/weft/weft/internal/ir"
)

// integers writes instructions on vectors of one integer type.
type integers struct {
	*selector
	t      ir.Type
	length opcode
}

func (v integers) is64() bool { return v.t.Elem.Bits() == 64 }

// lacks64 reports whether the lanes have 64 bits, for which AVX2 has few instructions.
func (v integers) lacks64() bool { return v.is64() && !v.AVX512 }

// byWidth returns the instruction for the lanes' width.
func (v integers) byWidth(for32, for64 opcode) opcode {
	if v.is64() {
		return for64 | v.length
	}
	return for32 | v.length
}

// bySign returns the instruction for the lanes' sign, of a kind whose W bit says their width.
func (v integers) bySign(signed, unsigned opcode) opcode {
	if v.t.Elem.IsSigned() {
		return signed | v.length | sizeOf(v.t)
	}
	return unsigned | v.length | sizeOf(v.t)
}

func (v integers) add(x, y *value) *value { return v.commutative(v.byWidth(vpaddd, vpaddq), x, y) }
func (v integers) sub(x, y *value) *value { return v.binary(v.byWidth(vpsubd, vpsubq), x, y) }
func (v integers) and(x, y *value) *value { return v.commutative(vandps|v.length, x, y) }
func (v integers) xor(x, y *value) *value { return v.commutative(vxorps|v.length, x, y) }

func (s *selector) integerVector(in *ir.Instr, t ir.Type) *value {
	v := integers{s, t, lengthOf(t)}
	x, y := s.Of(in.Args[0]), s.Of(in.Args[min(1, len(in.Args)-1)])
	switch in.Op {
	case ir.Add:
		return v.add(x, y)
	case ir.Sub:
		return v.sub(x, y)
	case ir.Mul:
		return v.multiply(x, y)
	case ir.MulHi:
		if v.is64() {
			return v.multiplyHigh64(x, y)
		}
		return v.multiplyHigh32(x, y)
	case ir.Min:
		if v.lacks64() {
			return s.blend(t, v.greater(x, y), y, x)
		}
		return s.commutative(v.bySign(vpminsd, vpminud), x, y)
	case ir.Max:
		if v.lacks64() {
			return s.blend(t, v.greater(x, y), x, y)
		}
		return s.commutative(v.bySign(vpmaxsd, vpmaxud), x, y)
	case ir.Abs:
		if v.lacks64() {
			sign := v.sign64(x)
			return v.sub(v.xor(x, sign), sign)
		}
		return s.unary(v.byWidth(vpabsd, vpabsq), x)
	case ir.And:
		return v.and(x, y)
	case ir.Or:
		return s.commutative(vorps|v.length, x, y)
	case ir.Xor:
		return v.xor(x, y)
	case ir.Not:
		return s.not(t, x)
	case ir.Shl:
		return v.shift(vpsllvd, digitPsll, x, in.Args[1])
	case ir.Shr:
		return v.shiftRight(x, in.Args[1])
	case ir.Eq, ir.Ne, ir.Lt, ir.Le:
		return v.compare(in.Op, x, y)
	case ir.Select:
		return s.selectLanes(in, t)
	case ir.DotS16, ir.DotU8S8, ir.DotU7S8, evenBytes, oddBytes:
		return v.dot(in)
	}
	return s.Refuse(in)
}

func (v integers) compare(op ir.Op, x, y *value) *value {
	equal := v.byWidth(vpcmpeqd, vpcmpeqq)
	switch {
	case v.AVX512:
		return v.comparison(v.bySign(vpcmpd, vpcmpud), x, y, predicates[op])
	case op == ir.Eq:
		return v.commutative(equal, x, y)
	case op == ir.Ne:
		return v.not(v.t, v.commutative(equal, x, y))
	case op == ir.Lt:
		return v.greater(y, x)
	case v.is64():
		return v.not(v.t, v.greater(x, y))
	}
	return v.commutative(equal, v.commutative(v.bySign(vpminsd, vpminud), x, y), x)
}

// greater compares with AVX2, which can do so only for signed lanes.
func (v integers) greater(x, y *value) *value {
	switch {
	case v.t.Elem.IsSigned():
	case v.is64():
		signBit := v.Constant(v.t, 1<<63)
		x = v.xor(x, signBit)
		y = v.xor(y, signBit)
	default:
		return v.not(v.t, v.compare(ir.Le, x, y))
	}
	return v.binary(v.byWidth(vpcmpgtd, vpcmpgtq), x, y)
}

// sign64 returns all ones in the lanes whose top bit is set.
func (v integers) sign64(x *value) *value {
	if v.AVX512 {
		return v.shifted(vpshiftdBy|wide|v.length, digitPsra, x, 63)
	}
	return v.binary(vpcmpgtq|v.length, v.Lanes(0), x)
}

func (v integers) shiftRight(x *value, count *ir.Value) *value {
	switch {
	case v.t.Elem.IsUnsigned():
		return v.shift(vpsrlvd, digitPsrl, x, count)
	case v.lacks64():
		sign := v.sign64(x)
		return v.xor(v.shift(vpsrlvd, digitPsrl, v.xor(x, sign), count), sign)
	}
	return v.shift(vpsravd, digitPsra, x, count)
}

// shift takes the instruction for a count in each lane, and the digit of that for a constant count.
func (v integers) shift(variable opcode, digit int, x *value, count *ir.Value) *value {
	most := uint64(v.t.Elem.Bits() - 1)
	c, ok := count.Constant()
	switch {
	case !ok:
		return v.binary(variable|v.length|sizeOf(v.t), x, v.and(v.Of(count), v.Constant(v.t, most)))
	case digit == digitPsra:
		return v.shifted(vpshiftdBy|v.length|sizeOf(v.t), digit, x, byte(c&most))
	}
	return v.shifted(v.byWidth(vpshiftdBy, vpshiftqBy), digit, x, byte(c&most))
}

// upper32 and times32 are the steps of long multiplication in 64-bit lanes. The latter reads only lower halves.
func (v integers) upper32(x *value) *value    { return v.shifted(vpshiftqBy|v.length, digitPsrl, x, 32) }
func (v integers) times32(x, y *value) *value { return v.commutative(vpmuludq|v.length, x, y) }

func (v integers) multiply(x, y *value) *value {
	if !v.lacks64() {
		return v.commutative(vpmulld|v.length|sizeOf(v.t), x, y)
	}
	middle := v.add(v.times32(v.upper32(x), y), v.times32(x, v.upper32(y)))
	return v.add(v.times32(x, y), v.shifted(vpshiftqBy|v.length, digitPsll, middle, 32))
}

// multiplyHigh64 follows Warren, "Hacker's Delight", 8-2 and 8-3.
func (v integers) multiplyHigh64(x, y *value) *value {
	xUpper, yUpper := v.upper32(x), v.upper32(y)
	first := v.add(v.times32(xUpper, y), v.upper32(v.times32(x, y)))
	second := v.add(v.times32(x, yUpper), v.and(first, v.Constant(v.t, math.MaxUint32)))
	high := v.add(v.times32(xUpper, yUpper), v.add(v.upper32(first), v.upper32(second)))
	if v.t.Elem.IsUnsigned() {
		return high
	}
	return v.sub(high, v.add(v.and(v.sign64(x), y), v.and(v.sign64(y), x)))
}

func (v integers) multiplyHigh32(x, y *value) *value {
	const oddDown, oddLanes, upperHalves, interleaved = 0xf5, 0xaa, 0xdd, 0xd8
	multiply := v.bySign(vpmuldq, vpmuludq)
	shuffle := vpshufd | v.length
	even := v.commutative(multiply, x, y)
	odd := v.commutative(multiply, v.unary(shuffle, x, oddDown), v.unary(shuffle, y, oddDown))
	if v.AVX512 {
		return v.unary(shuffle, v.binary(vshufps|v.length, even, odd, upperHalves), interleaved)
	}
	return v.binary(vpblendd|v.length, v.unary(shuffle, even, oddDown), odd, oddLanes)
}
