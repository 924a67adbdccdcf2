package spirv

import (
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/target/spirv/spv"
	"github.com/weft/weft/tensor"
)

// operand is a lane, with its bits if it is a constant.
type operand struct {
	id    id
	bits  uint64
	known bool
}

// arithmetic computes one lane of an instruction whose last operand has type t.
func (e *emitter) arithmetic(op ir.Op, t tensor.DType, args ...operand) id {
	x, y := args[0], args[len(args)-1]
	switch {
	case op == ir.Select:
		return e.chooseOperand(t, x.id, args[1], y)
	case op == ir.FromHalf:
		return e.fromHalves(e.hide(x.id), 1)[0]
	case op.IsDot():
		return e.dot(op, x.id, args[1].id, y.id)
	case t.IsFloat():
		return e.floating(op, t, args)
	case t != tensor.Bool:
		return e.integer(op, t, x, y)
	}
	switch op {
	case ir.Not:
		return e.compare(spv.OpLogicalNot, x.id)
	case ir.And:
		return e.compare(spv.OpLogicalAnd, x.id, y.id)
	case ir.Or:
		return e.compare(spv.OpLogicalOr, x.id, y.id)
	case ir.Eq:
		return e.compare(spv.OpLogicalEqual, x.id, y.id)
	}
	return e.compare(spv.OpLogicalNotEqual, x.id, y.id)
}

func bySign[T any](t tensor.DType, signed, unsigned T) T {
	if t.IsSigned() {
		return signed
	}
	return unsigned
}

func (e *emitter) integer(op ir.Op, t tensor.DType, x, y operand) id {
	a, b := x.id, y.id
	if op.IsComparison() {
		a, b = e.hideLong(t, a, x.known), e.hideLong(t, b, y.known)
	}
	switch op {
	case ir.Add:
		return e.op(spv.OpIAdd, t, a, b)
	case ir.Sub:
		return e.op(spv.OpISub, t, a, b)
	case ir.Mul:
		return e.op(spv.OpIMul, t, a, b)
	case ir.Div, ir.Rem:
		return e.divideIntegers(op, t, a, y)
	case ir.MulHi:
		return e.multiplyHigh(t, a, b)
	case ir.Min:
		return e.glsl(bySign(t, spv.GLSLSMin, spv.GLSLUMin), t, a, b)
	case ir.Max:
		return e.glsl(bySign(t, spv.GLSLSMax, spv.GLSLUMax), t, a, b)
	case ir.Neg:
		return e.op(spv.OpSNegate, t, a)
	case ir.Abs:
		return e.absolute(t, a)
	case ir.And:
		return e.op(spv.OpBitwiseAnd, t, a, b)
	case ir.Or:
		return e.op(spv.OpBitwiseOr, t, a, b)
	case ir.Xor:
		return e.op(spv.OpBitwiseXor, t, a, b)
	case ir.Not:
		return e.op(spv.OpNot, t, a)
	case ir.Shl:
		return e.op(spv.OpShiftLeftLogical, t, a, e.shiftCount(t, y))
	case ir.Shr:
		return e.op(bySign(t, spv.OpShiftRightArithmetic, spv.OpShiftRightLogical), t, a, e.shiftCount(t, y))
	case ir.PopCount, ir.LeadingZeros:
		return e.countBits(op, t, a)
	case ir.Eq:
		return e.compare(spv.OpIEqual, a, b)
	case ir.Ne:
		return e.compare(spv.OpINotEqual, a, b)
	case ir.Lt:
		return e.compare(bySign(t, spv.OpSLessThan, spv.OpULessThan), a, b)
	}
	return e.compare(bySign(t, spv.OpSLessThanEqual, spv.OpULessThanEqual), a, b)
}

func (e *emitter) shiftCount(t tensor.DType, count operand) id {
	if count.known && !e.hidesConstants(t) {
		return e.number(int(count.bits % uint64(t.Bits())))
	}
	return e.opNumber(spv.OpBitwiseAnd, e.convert(t, word, count.id), t.Bits()-1)
}

func (e *emitter) multiplyHigh(t tensor.DType, a, b id) id {
	var high id
	switch {
	case t.Bits() == 32 && e.target.CallsMulExtended && e.target.Int64:
		high = e.split(e.op(spv.OpIMul, long, e.convert(word, long, a), e.convert(word, long, b)))[1]
	case t.Bits() == 32:
		high = e.withCarry(spv.OpUMulExtended, a, b)[1]
	default:
		top := func(x id) id { return e.convert(word, t, e.split(x)[1]) }
		bottom := func(x id) id { return e.convert(word, t, e.split(x)[0]) }
		multiplyAdd := func(x, y, z id) id { return e.op(spv.OpIAdd, t, e.op(spv.OpIMul, t, x, y), z) }
		first := multiplyAdd(top(a), bottom(b), top(e.op(spv.OpIMul, t, bottom(a), bottom(b))))
		second := multiplyAdd(bottom(a), top(b), bottom(first))
		high = multiplyAdd(top(a), top(b), e.op(spv.OpIAdd, t, top(first), top(second)))
	}
	if t.IsSigned() {
		for _, pair := range [][2]id{{a, b}, {b, a}} {
			negative := e.op(spv.OpShiftRightArithmetic, t, pair[0], e.number(t.Bits()-1))
			high = e.op(spv.OpISub, t, high, e.op(spv.OpBitwiseAnd, t, negative, pair[1]))
		}
	}
	return high
}

// countBits goes by words, as Vulkan demands.
func (e *emitter) countBits(op ir.Op, t tensor.DType, x id) id {
	if t.Bits() == 32 && op == ir.PopCount {
		return e.op(spv.OpBitCount, t, x)
	} else if t.Bits() == 32 {
		return e.op(spv.OpISub, t, e.number(31), e.glsl(spv.GLSLFindUMsb, t, x))
	}
	halves := e.split(x)
	low, high := e.countBits(op, word, halves[0]), e.countBits(op, word, halves[1])
	if op == ir.LeadingZeros {
		low = e.choose(word, e.compare(spv.OpIEqual, halves[1], e.number(0)), low, e.number(0))
	}
	return e.op(spv.OpUConvert, t, e.op(spv.OpIAdd, word, low, high))
}
