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
		return e.op(spv.OpFDiv, t, e.float(t, 1), a)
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

// divide corrects the hardware's quotient with its exact residual. Without that
// 6/3 need not be 2, which floor and quantisation would show.
func (e *emitter) divide(t tensor.DType, a, b id) id {
	if t == double || e.target.DividesExactly {
		return e.exact(e.op(spv.OpFDiv, t, a, b))
	}
	if e.target.FoldsZeros { // Dividing by a constant infinity would multiply by a zero that it knows.
		b = e.bitcast(word, t, e.hide(e.bitcast(t, word, b)))
	}
	if e.target.SplitsFMA32 && e.target.Float64 {
		return e.divideInDouble(a, b)
	}
	// Scaling keeps the reciprocal and the residual normal, and the rough quotient finite where the exact one is.
	// The scale is undone in one step, so only a subnormal quotient is rounded twice.
	one, up, down := e.float(t, 1), e.float(t, 0x1p64), e.float(t, 0x1p-64)
	lessFarDown := e.float(t, 0x1p-62) // Times down it must still be normal, or a GPU would flush the scale.
	size := e.glsl(spv.GLSLFAbs, t, b)
	scale := e.choose(t, e.compare(spv.OpFOrdGreaterThan, size, e.float(t, 0x1p64)), lessFarDown, one)
	scale = e.choose(t, e.compare(spv.OpFOrdLessThan, size, e.float(t, 0x1p-64)), up, scale)
	b = e.mul(t, b, scale)
	tiny := e.compare(spv.OpFOrdLessThan, e.glsl(spv.GLSLFAbs, t, a), e.float(t, 0x1p-32))
	a = e.mul(t, a, e.choose(t, tiny, up, e.float(t, 0x1p-2)))
	scale = e.mul(t, scale, e.choose(t, tiny, down, e.float(t, 0x1p2)))

	rough, minusB := e.exact(e.op(spv.OpFDiv, t, one, b)), e.neg(t, b)
	reciprocal := rough
	for range 2 { // One of Newton's steps leaves a few reciprocals misrounded.
		reciprocal = e.correctQuotient(reciprocal, e.fma(t, minusB, reciprocal, one), reciprocal)
	}
	// If b's fraction is all ones, those steps may stop at a tie, one place short.
	const fraction = 1<<23 - 1
	allOnes := e.compare(spv.OpIEqual, e.opNumber(spv.OpBitwiseAnd, e.bitcast(t, word, b), fraction), e.number(fraction))
	odd := e.bitcast(word, t, e.opNumber(spv.OpBitwiseOr, e.bitcast(t, word, reciprocal), 1))
	reciprocal = e.choose(t, allOnes, odd, reciprocal)
	quotient := e.mul(t, a, reciprocal)
	quotient = e.correctQuotient(quotient, e.fma(t, minusB, quotient, a), reciprocal)
	// Zeros and infinities leave a NaN or lose their sign above.
	ordinary := e.compare(spv.OpFOrdNotEqual, quotient, e.float(t, 0))
	return e.mul(t, e.choose(t, ordinary, quotient, e.mul(t, a, rough)), scale)
}

// correctQuotient returns quotient + residual*reciprocal, in float32 and rounded once.
func (e *emitter) correctQuotient(quotient, residual, reciprocal id) id {
	if !e.target.SplitsFMA32 {
		return e.fma(single, residual, reciprocal, quotient)
	}
	// An emulated Fma breaks a tie by terms 2⁷² times smaller than the quotient, which a GPU must not flush.
	const smallQuotient, lift = 0x1p-32, 0x1p80
	isSmall := e.compare(spv.OpFOrdLessThan, e.glsl(spv.GLSLFAbs, single, quotient), e.float(single, smallQuotient))
	up := e.choose(single, isSmall, e.float(single, lift), e.float(single, 1))
	down := e.choose(single, isSmall, e.float(single, 1/lift), e.float(single, 1))
	return e.mul(single, e.fma(single, e.mul(single, residual, up), reciprocal, e.mul(single, quotient, up)), down)
}

func (e *emitter) sqrt(t tensor.DType, x id) id {
	if t == double || e.target.DividesExactly {
		return e.glsl(spv.GLSLSqrt, t, x)
	}
	if e.target.SplitsFMA32 && e.target.Float64 {
		return e.sqrtInDouble(x)
	}
	// Scaling keeps the residual normal, and the square finite.
	tiny := e.compare(spv.OpFOrdLessThan, x, e.float(t, 0x1p-64))
	scale := e.choose(t, tiny, e.float(t, 0x1p64), e.float(t, 1))
	unscale := e.choose(t, tiny, e.float(t, 0x1p-32), e.float(t, 1))
	if e.target.SplitsFMA32 {
		huge := e.compare(spv.OpFOrdGreaterThan, x, e.float(t, 0x1p64))
		scale = e.choose(t, huge, e.float(t, 0x1p-64), scale)
		unscale = e.choose(t, huge, e.float(t, 0x1p32), unscale)
	}
	x = e.mul(t, x, scale)
	inverse := e.glsl(spv.GLSLInverseSqrt, t, x)
	root := e.mul(t, x, inverse)
	root = e.fma(t, e.fma(t, e.neg(t, root), root, x), e.mul(t, inverse, e.float(t, 0.5)), root)
	root = e.mul(t, root, unscale)
	return e.choose(t, e.isOwnRoot(x), x, root)
}

// isOwnRoot returns whether a float32 is a zero or infinity, where Newton's method gives NaN.
func (e *emitter) isOwnRoot(x id) id {
	isZero := e.compare(spv.OpFOrdEqual, x, e.float(single, 0))
	return e.compare(spv.OpLogicalOr, isZero, e.compare(spv.OpFOrdEqual, x, e.float(single, math.Inf(1))))
}
