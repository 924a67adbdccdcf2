package spirv

import (
	"github.com/weft/weft/internal/target/spirv/spv"
	"github.com/weft/weft/tensor"
)

// multiplyAdd leaves it to the driver whether the product is rounded. Mesa splits
// an Fma for AMD's older GPUs, but makes one instruction of a plain product and sum.
func (e *emitter) multiplyAdd(t tensor.DType, a, b, c id) id {
	if e.target.NeverFuses {
		return e.add(t, e.mul(t, a, b), c)
	}
	return e.op(spv.OpFAdd, t, e.op(spv.OpFMul, t, a, b), c)
}

// fma keeps the product exact even where the driver would not, for division
// and the maths library's argument reductions rest on that.
func (e *emitter) fma(t tensor.DType, a, b, c id) id {
	splits := t == single && e.target.SplitsFMA32 || t == double && e.target.SplitsFMA64
	switch {
	case !splits && e.target.NeverFuses:
		return e.multiplyAdd(t, a, b, c)
	case !splits:
		return e.exact(e.glsl(spv.GLSLFma, t, a, b, c))
	case t == single && e.target.Float64:
		// The product is exact. The sum is rounded twice, which changes about one result in 2²⁹, by a last place.
		return e.toSingle(e.multiplyAdd(double, e.toDouble(a), e.toDouble(b), e.toDouble(c)))
	}
	// Dekker's product and Knuth's sum give the two rounding errors.
	aHigh, aLow := e.halves(t, a)
	bHigh, bLow := e.halves(t, b)
	product := e.mul(t, a, b)
	productError := e.sub(t, e.mul(t, aHigh, bHigh), product)
	for _, pair := range [][2]id{{aHigh, bLow}, {aLow, bHigh}, {aLow, bLow}} {
		productError = e.add(t, productError, e.mul(t, pair[0], pair[1]))
	}
	sum, sumError := e.twoSum(t, product, c)
	lost := e.addToOdd(t, productError, sumError)
	sum = e.choose(t, e.compare(spv.OpFOrdNotEqual, lost, e.float(t, 0)), e.add(t, sum, lost), sum)
	// A product that only overflowed cannot cancel an infinity.
	finite := e.compare(spv.OpFOrdEqual, e.sub(t, a, a), e.sub(t, b, b))
	return e.choose(t, e.compare(spv.OpLogicalAnd, finite, e.compare(spv.OpIsInf, c)), c, sum)
}

func (e *emitter) toDouble(x id) id { return e.exact(e.op(spv.OpFConvert, double, x)) }
func (e *emitter) toSingle(x id) id { return e.exact(e.op(spv.OpFConvert, single, x)) }

// newtonSteps take an estimate of float32's precision, which is all that Vulkan promises, to float64's.
const newtonSteps = 2

// divideInDouble divides float32 numbers without Fma. No such quotient is so near a tie that rounding twice shows.
func (e *emitter) divideInDouble(a, b id) id {
	a, b = e.toDouble(a), e.toDouble(b)
	reciprocal := e.exact(e.op(spv.OpFDiv, double, e.float(double, 1), b))
	rough := e.mul(double, a, reciprocal)
	quotient := rough
	for range newtonSteps {
		quotient = e.multiplyAdd(double, e.multiplyAdd(double, e.neg(double, b), quotient, a), reciprocal, quotient)
	}
	// Zeros and infinities leave a NaN or lose their sign above.
	return e.toSingle(e.choose(double, e.compare(spv.OpFOrdNotEqual, quotient, e.float(double, 0)), quotient, rough))
}

// sqrtInDouble is the same for a square root.
func (e *emitter) sqrtInDouble(x id) id {
	wide := e.toDouble(x)
	inverse := e.glsl(spv.GLSLInverseSqrt, double, wide)
	slope := e.mul(double, inverse, e.float(double, 0.5))
	root := e.mul(double, wide, inverse)
	for range newtonSteps {
		root = e.multiplyAdd(double, e.multiplyAdd(double, e.neg(double, root), root, wide), slope, root)
	}
	return e.choose(single, e.isOwnRoot(x), x, e.toSingle(root))
}

// halves splits x into two numbers so short that the products of such numbers are exact.
func (e *emitter) halves(t tensor.DType, x id) (high, low id) {
	if t == single { // Its 24 bits part evenly, and a mask cannot overflow.
		high = e.bitcast(word, t, e.opNumber(spv.OpBitwiseAnd, e.bitcast(t, word, x), -1<<12))
	} else { // Veltkamp's way
		spread := e.mul(t, x, e.float(t, 1<<27+1))
		high = e.sub(t, spread, e.sub(t, spread, x))
	}
	return high, e.sub(t, x, high)
}

// twoSum returns a+b, and what its rounding lost.
func (e *emitter) twoSum(t tensor.DType, a, b id) (sum, lost id) {
	sum = e.add(t, a, b)
	part := e.sub(t, sum, a)
	return sum, e.add(t, e.sub(t, a, e.sub(t, sum, part)), e.sub(t, b, part))
}

// addToOdd rounds a float32 sum to odd, after which a coarser rounding is right (Boldo and
// Melquiond, 2008). In float64 that matters too seldom to pay for, and the sum is the usual one.
func (e *emitter) addToOdd(t tensor.DType, a, b id) id {
	if t == double {
		return e.add(t, a, b)
	}
	sum, lost := e.twoSum(t, a, b)
	bits := e.bitcast(t, word, sum)
	overshoots := e.opNumber(spv.OpShiftRightLogical, e.op(spv.OpBitwiseXor, word, bits, e.bitcast(t, word, lost)), 31)
	odd := e.opNumber(spv.OpBitwiseOr, e.op(spv.OpISub, word, bits, overshoots), 1)
	return e.choose(t, e.compare(spv.OpFOrdNotEqual, lost, e.float(t, 0)), e.bitcast(word, t, odd), sum)
}
