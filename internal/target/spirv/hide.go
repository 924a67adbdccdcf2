package spirv

import (
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/target/spirv/spv"
	"github.com/weft/weft/tensor"
)

// Drivers' optimisers get some valid code wrong. What is here keeps them from recognising it.

// hiddenZero is a word of which the driver can fold no bit: it does not know that a count of groups is below 2³¹.
func (e *emitter) hiddenZero() id { return e.opNumber(spv.OpShiftRightArithmetic, e.pushed(3), 31) }

// hide returns a word that the driver cannot trace. NVIDIA's would drop a
// rounding that is widened again, NoContraction or not.
func (e *emitter) hide(x id) id { return e.hideInteger(word, x) }

func (e *emitter) hideInteger(t tensor.DType, x id) id {
	return e.op(spv.OpBitwiseXor, t, x, e.convert(word, t, e.hiddenZero()))
}

// hideLong keeps the driver from seeing a 64-bit constant. Mesa 22 narrows a
// comparison of one with a widened integer, wrongly. NVIDIA's driver 580 takes 4*x < -4 to be true for 0.
func (e *emitter) hideLong(t tensor.DType, x id, constant bool) id {
	if !constant || t.Bits() != 64 {
		return x
	}
	return e.op(spv.OpIAdd, t, x, e.convert(word, t, e.hiddenZero()))
}

// hidesConstants reports whether the driver is to see no constant of a type, nor any count that it is shifted by.
func (e *emitter) hidesConstants(t tensor.DType) bool {
	return t.IsInteger() && t.Bits() == 64 && (e.target.CannotJoinWords || e.target.MiscompilesLongs)
}

// absolute does without SAbs, for whose result NVIDIA's driver 580 assumes wrong bounds.
func (e *emitter) absolute(t tensor.DType, x id) id {
	if !t.IsSigned() {
		return x
	}
	return e.negateWhere(t, e.signOf(t, x), x)
}

// signOf returns copies of x's top bit, untraceably.
func (e *emitter) signOf(t tensor.DType, x id) id {
	words := e.encode(t, []id{x})
	return e.convert(tensor.Int32, t, e.hide(e.opNumber(spv.OpShiftRightArithmetic, words[len(words)-1], 31)))
}

func (e *emitter) negateWhere(t tensor.DType, sign, x id) id {
	return e.op(spv.OpISub, t, e.op(spv.OpBitwiseXor, t, x, sign), sign)
}

// chooseOperand hides a choice between two integer constants. NVIDIA's driver 580
// goes wrong once it knows a value for -1, 0 or 1 and then takes its magnitude. It also joins
// such choices into a three-way comparison, and then may fail to compile the kernel.
func (e *emitter) chooseOperand(t tensor.DType, cond id, x, y operand) id {
	chosen := e.choose(t, cond, x.id, y.id)
	if t.IsInteger() && x.known && y.known {
		return e.hideInteger(t, chosen)
	}
	return chosen
}

// setsBitsOfField matches x&a | b for constants a and b, as in decoding quantised weights.
// NVIDIA has one instruction for that, but its driver uses it only if a constant is in a register.
func setsBitsOfField(in *ir.Instr) bool {
	hasConstant := func(in *ir.Instr, op ir.Op) bool {
		if in == nil || in.Op != op || in.Results[0].Type != ir.U32 {
			return false
		}
		_, isConstant := in.Args[1].Constant()
		return isConstant
	}
	return hasConstant(in, ir.Or) && hasConstant(in.Args[0].Def, ir.And)
}
