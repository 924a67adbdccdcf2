package spirv

import (
	"math"
	"math/bits"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/target/spirv/spv"
	"github.com/weft/weft/tensor"
)

func (e *emitter) divideIntegers(op ir.Op, t tensor.DType, a id, divisor operand) id {
	b, zero := divisor.id, e.constant(t, 0)
	safe := divisor.known && ir.IntOf(t, divisor.bits) > 0
	if !safe { // Dividing by 1 stands in for 0 and for -1, and leaves the remainder that both should.
		special := e.compare(spv.OpIEqual, b, zero)
		if t.IsSigned() {
			special = e.compare(spv.OpLogicalOr, special, e.compare(spv.OpIEqual, b, e.constant(t, ^uint64(0))))
		}
		if op == ir.Div {
			a = e.choose(t, special, e.op(spv.OpIMul, t, a, b), a)
		}
		b = e.choose(t, special, e.constant(t, 1), b)
	}
	var quotient id
	if t.Bits() == 64 && e.target.MiscompilesLongs {
		quotient = e.divideLongs(t, a, operand{b, divisor.bits, safe})
	} else {
		quotient = e.op(bySign(t, spv.OpSDiv, spv.OpUDiv), t, a, b)
	}
	if op == ir.Div {
		return quotient
	}
	// Vulkan leaves OpSRem undefined for negative operands.
	return e.op(spv.OpISub, t, a, e.op(spv.OpIMul, t, quotient, b))
}

// divideLongs divides 64-bit integers without the driver's instruction. A known divisor is positive, and none is zero.
func (e *emitter) divideLongs(t tensor.DType, a id, b operand) id {
	if !t.IsSigned() {
		return e.divideMagnitudes(a, b)
	}
	sign := e.signOf(t, a)
	a = e.negateWhere(t, sign, a)
	if !b.known {
		other := e.signOf(t, b.id)
		sign, b.id = e.op(spv.OpBitwiseXor, t, sign, other), e.negateWhere(t, other, b.id)
	}
	return e.negateWhere(t, sign, e.divideMagnitudes(a, b))
}

func (e *emitter) divideMagnitudes(a id, b operand) id {
	switch {
	case b.known && bits.OnesCount64(b.bits) == 1:
		return e.op(spv.OpShiftRightLogical, long, a, e.number(bits.TrailingZeros64(b.bits)))
	case b.known:
		return e.timesReciprocal(a, b.id, e.constant(long, math.MaxUint64/b.bits), 1)
	}
	x, y := e.split(a), e.split(b.id)
	short := e.compare(spv.OpIEqual, e.op(spv.OpBitwiseOr, word, x[1], y[1]), e.number(0)) // as indices and sizes nearly always are
	return e.branch(short, []id{e.typeOf(long)},
		func() []id { return []id{e.convert(word, long, e.op(spv.OpUDiv, word, x[0], y[0]))} },
		func() []id { return []id{e.timesReciprocal(a, b.id, e.reciprocal(b.id), 2)} })[0]
}

// reciprocal returns 2⁶⁴/b, rounded down, or 1 less. The top 16 bits of b give 14
// right bits, each of Newton's steps doubles them, and no estimate is ever too large.
func (e *emitter) reciprocal(b id) id {
	zeros := e.convert(long, word, e.countBits(ir.LeadingZeros, long, b))
	top := e.opNumber(spv.OpShiftRightLogical, e.split(e.op(spv.OpShiftLeftLogical, long, b, zeros))[1], 16)
	rough := e.op(spv.OpUDiv, word, e.number(-1), e.opNumber(spv.OpIAdd, top, 1))
	scaled := e.join(long, e.number(0), e.opNumber(spv.OpShiftLeftLogical, rough, 15))
	r := e.op(spv.OpShiftRightLogical, long, scaled, e.op(spv.OpISub, word, e.number(63), zeros))
	for range 3 {
		lacking := e.op(spv.OpSNegate, long, e.op(spv.OpIMul, long, r, b))
		r = e.op(spv.OpIAdd, long, r, e.multiplyHigh(long, r, lacking))
	}
	return r
}

// timesReciprocal returns a/b from a reciprocal that leaves the quotient short by at most so many.
func (e *emitter) timesReciprocal(a, b, reciprocal id, short int) id {
	q := e.multiplyHigh(long, a, reciprocal)
	for range short {
		rest := e.op(spv.OpISub, long, a, e.op(spv.OpIMul, long, q, b))
		q = e.op(spv.OpIAdd, long, q, e.convert(tensor.Bool, long, e.compare(spv.OpULessThanEqual, b, rest)))
	}
	return q
}
