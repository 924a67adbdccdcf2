package spirv

import (
	"math"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/target/spirv/spv"
	"github.com/weft/weft/tensor"
)

const (
	single = tensor.Float32
	double = tensor.Float64
)

// exact forbids the driver to fuse or reorder the instruction that gave x.
func (e *emitter) exact(x id) id {
	if !e.target.TrustsOrder {
		e.Decorate(x, spv.DecorationNoContraction)
	}
	return x
}

func (e *emitter) add(t tensor.DType, a, b id) id { return e.exact(e.op(spv.OpFAdd, t, a, b)) }
func (e *emitter) sub(t tensor.DType, a, b id) id { return e.exact(e.op(spv.OpFSub, t, a, b)) }
func (e *emitter) neg(t tensor.DType, a id) id    { return e.exact(e.op(spv.OpFNegate, t, a)) }
func (e *emitter) isNaN(a id) id                  { return e.compare(spv.OpIsNan, a) }

func (e *emitter) mul(t tensor.DType, a, b id) id {
	if e.target.TrustsOrder { // Metal may fuse a product into the sum of the same statement. Adding -0 changes nothing.
		return e.glsl(spv.GLSLFma, t, a, b, e.float(t, math.Copysign(0, -1)))
	}
	return e.exact(e.op(spv.OpFMul, t, a, b))
}

func (e *emitter) floating(op ir.Op, t tensor.DType, args []operand) id {
	a, b := args[0].id, args[len(args)-1].id
	switch op {
	case ir.Add:
		return e.add(t, a, b)
	case ir.Sub:
		return e.sub(t, a, b)
	case ir.Mul:
		return e.mul(t, a, b)
	case ir.Div:
		return e.divide(t, a, b)
	case ir.Min, ir.Max:
		return e.extreme(op, t, a, args[1])
	case ir.MaxNumber:
		return e.glsl(spv.GLSLNMax, t, a, b)
	case ir.Neg:
		return e.neg(t, a)
	case ir.Abs:
		return e.glsl(spv.GLSLFAbs, t, a)
	case ir.FMA:
		return e.fma(t, a, args[1].id, b)
	case ir.MultiplyAdd:
		return e.multiplyAdd(t, a, args[1].id, b)
	case ir.Sqrt:
		return e.sqrt(t, a)
	case ir.Floor:
		return e.round(spv.GLSLFloor, t, a)
	case ir.Ceil:
		return e.round(spv.GLSLCeil, t, a)
	case ir.Trunc:
		return e.round(spv.GLSLTrunc, t, a)
	case ir.RoundEven:
		return e.round(spv.GLSLRoundEven, t, a)
	case ir.Eq:
		return e.compare(spv.OpFOrdEqual, a, b)
	case ir.Ne:
		return e.compare(spv.OpFUnordNotEqual, a, b)
	case ir.Lt:
		return e.compare(spv.OpFOrdLessThan, a, b)
	case ir.Le:
		return e.compare(spv.OpFOrdLessThanEqual, a, b)
	case ir.ToHalf:
		return e.toHalves(a)
	case ir.Exp2Estimate:
		return e.glsl(spv.GLSLExp2, t, a)
	case ir.RecipEstimate:
		return e.exact(e.op(spv.OpFDiv, t, e.float(t, 1), a))
	}
	return e.glsl(spv.GLSLInverseSqrt, t, a)
}

// round trusts a driver only with what its hardware has an instruction for. Mesa's
// emulations have been wrong by one, and have dropped the sign of a zero.
func (e *emitter) round(how spv.GLSL, t tensor.DType, x id) id {
	if t == single && !e.target.EmulatesRounding {
		return e.glsl(how, t, x)
	}
	var whole id
	switch size := e.glsl(spv.GLSLFAbs, t, x); how {
	case spv.GLSLFloor, spv.GLSLCeil:
		whole = e.glsl(how, t, x)
	case spv.GLSLTrunc:
		whole = e.glsl(spv.GLSLFloor, t, size)
	default: // From big on, every number is whole.
		big := e.float(t, map[tensor.DType]float64{single: 0x1p23, double: 0x1p52}[t])
		whole = e.choose(t, e.compare(spv.OpFOrdLessThan, size, big), e.sub(t, e.add(t, size, big), big), size)
	}
	words, original := e.encode(t, []id{whole}), e.encode(t, []id{x})
	top := len(words) - 1
	words[top] = e.op(spv.OpBitwiseOr, word, words[top], e.opNumber(spv.OpBitwiseAnd, original[top], math.MinInt32))
	return e.decode(t, words, 1)[0]
}

// extreme is Min or Max. SPIR-V's own ones drop a NaN.
func (e *emitter) extreme(op ir.Op, t tensor.DType, a id, b operand) id {
	beats := spv.OpFOrdLessThan
	if op == ir.Max {
		beats = spv.OpFOrdGreaterThan
	}
	takeB := e.compare(beats, b.id, a)
	if !b.known || math.IsNaN(ir.FloatOf(t, b.bits)) {
		takeB = e.compare(spv.OpLogicalOr, takeB, e.isNaN(b.id))
	}
	return e.choose(t, takeB, b.id, a)
}

// correctsInDouble reports whether float32 quotients and roots are made right in float64.
// On the other drivers that do not round them correctly, legalise.RefineEstimates has replaced them.
func (t Target) correctsInDouble() bool { return !t.DividesExactly && t.SplitsFMA32 && t.Float64 }

func (e *emitter) divide(t tensor.DType, a, b id) id {
	if t == single && e.target.correctsInDouble() {
		return e.divideInDouble(a, e.hideDivisor(b))
	}
	return e.exact(e.op(spv.OpFDiv, t, a, b))
}

// hideDivisor is for a driver that would turn a division by a constant infinity into a product with a zero that it knows.
func (e *emitter) hideDivisor(x id) id {
	if !e.target.FoldsZeros {
		return x
	}
	return e.bitcast(word, single, e.hide(e.bitcast(single, word, x)))
}

func (e *emitter) sqrt(t tensor.DType, x id) id {
	if t == single && e.target.correctsInDouble() {
		return e.sqrtInDouble(x)
	}
	return e.glsl(spv.GLSLSqrt, t, x)
}

// isOwnRoot returns whether a float32 is a zero or infinity, where Newton's method gives NaN.
func (e *emitter) isOwnRoot(x id) id {
	isZero := e.compare(spv.OpFOrdEqual, x, e.float(single, 0))
	return e.compare(spv.OpLogicalOr, isZero, e.compare(spv.OpFOrdEqual, x, e.float(single, math.Inf(1))))
}
