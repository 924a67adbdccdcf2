package spirv

import (
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/target/spirv/spv"
	"github.com/weft/weft/tensor"
)

// Drivers' optimisers get some valid code wrong. What is here keeps them from recognising it.

// hiddenZero is a word that the driver cannot fold: it does not know that a count of groups is below 2³¹.
func (e *emitter) hiddenZero() id { return e.opNumber(spv.OpShiftRightLogical, e.pushed(3), 31) }

// hide returns a word that the driver cannot trace. NVIDIA's would drop a
// rounding that is widened again, NoContraction or not.
func (e *emitter) hide(x id) id { return e.hideInteger(word, x) }

func (e *emitter) hideInteger(t tensor.DType, x id) id {
	return e.op(spv.OpBitwiseXor, t, x, e.convert(word, t, e.hiddenZero()))
}

// hideLong keeps the driver from seeing a 64-bit constant. Mesa 22 narrows a
// comparison of one with a widened integer, wrongly.
func (e *emitter) hideLong(t tensor.DType, x id, constant bool) id {
	if !constant || t.Bits() != 64 {
		return x
	}
	return e.op(spv.OpIAdd, t, x, e.convert(word, t, e.hiddenZero()))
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

// relation is a question about two integers, or its opposite: whether lesser is below the other, or for 0 whether they are equal.
type relation struct{ lesser id }

// comparands returns the operands for a comparison of integers. NVIDIA's driver 580
// joins two relations of one pair into a three-way comparison, and then fails to
// compile a kernel that has some 64-bit arithmetic too. So the second gets a pair of its own.
func (e *emitter) comparands(op ir.Op, t tensor.DType, x, y operand) (a, b id) {
	a, b = e.hideLong(t, x.id, x.known), e.hideLong(t, y.id, y.known)
	pair, asked := [2]id{min(a, b), max(a, b)}, relation{map[ir.Op]id{ir.Lt: a, ir.Le: b}[op]}
	if _, ok := e.compared[pair]; !ok {
		e.compared[pair] = asked
	}
	again := func(v id, constant bool) id {
		if constant && t.Bits() == 64 { // hideInteger would undo the hiding of a zero.
			return e.hideLong(t, v, true)
		}
		return e.hideInteger(t, v)
	}
	switch {
	case op == ir.Lt && t.Bits() == 64: // hideLong gives one constant many IDs, so its pairs go unnoticed.
		return again(a, x.known), b
	case op == ir.Le && t.Bits() == 64:
		return a, again(b, y.known)
	case e.compared[pair] != asked:
		return again(a, x.known), again(b, y.known)
	}
	return a, b
}

// chooseOperand hides a choice between two integer constants. NVIDIA's driver 580
// goes wrong once it knows a value for -1, 0 or 1 and then takes its magnitude. It also builds
// three-way comparisons from such choices, where it sees through comparands, as for two even numbers.
func (e *emitter) chooseOperand(t tensor.DType, cond id, x, y operand) id {
	chosen := e.choose(t, cond, x.id, y.id)
	if t.IsInteger() && x.known && y.known {
		return e.hideInteger(t, chosen)
	}
	return chosen
}
