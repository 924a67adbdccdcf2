package maths

import (
	"math"

	"github.com/weft/weft/internal/ir"
)

func (c *calculator) expm1Small(r value) value {
	return c.fma(c.Mul(r, r), c.polynomial(r, c.expm1Fit), r)
}

// scaledExp returns eʳ·2ⁿ for a small r, where word holds n plus twice the bias.
// It scales in two steps, so that it overflows and underflows where it should.
func (c *calculator) scaledExp(r, word value) value {
	half := c.OpInt(ir.Shr, word, 1)
	small := c.polynomial(r, append([]float64{1, 1}, c.expm1Fit...))
	return c.Mul(c.Mul(small, c.powerOfTwo(half)), c.powerOfTwo(c.Sub(word, half)))
}

// reduceExp splits x into n·ln(2) + r. The low bits of word hold n+offset.
func (c *calculator) reduceExp(x value, offset int) (r, word value) {
	n, word := c.roundProduct(x, math.Log2E, offset)
	return c.subtractMultiple(x, n, c.ln2), word
}

// expTimes returns eˣ·2^shift.
func (c *calculator) expTimes(x value, shift int) value {
	// At the lower bound both scales are exactly 0. A masked score then gives 0 without
	// underflowing, which Intel's processors do in microcode.
	lowest := -float64(2*c.bias+shift) * math.Ln2
	return c.scaledExp(c.reduceExp(c.clamp(x, lowest, c.expLimit), 2*c.bias+shift))
}

func (c *calculator) exp(x value) value {
	if !c.estimates {
		return c.expTimes(x, 0)
	}
	// The rounding of the product would cost tens of ULPs, so it is put back.
	x = c.clamp(x, -c.expLimit, c.expLimit)
	t := c.times(x, math.Log2E)
	ln2 := float64(float32(math.Ln2))
	lost := c.subtractMultiple(x, t, []float64{ln2, math.Ln2 - ln2})
	return c.Mul(c.Op(ir.Exp2Estimate, t), c.plus(lost, 1))
}

// softmaxExp scales in one step, by exactly 0 where the result would be subnormal. Intel's
// processors would compute such a weight, and each product with it, in microcode.
func (c *calculator) softmaxExp(x value) value {
	if c.estimates {
		return c.exp(x)
	}
	return c.flushingExp(x)
}

// flushingExp is exp for an x of at most (bias+1)·ln(2). It gives 0 or infinity a little before they are due.
func (c *calculator) flushingExp(x value) value {
	r, word := c.reduceExp(c.Op(ir.Max, x, c.num(-float64(c.bias)*math.Ln2)), c.bias)
	return c.Mul(c.polynomial(r, append([]float64{1, 1}, c.expm1Fit...)), c.powerOfTwo(word))
}

func (c *calculator) exp2(x value) value {
	if c.estimates {
		return c.Op(ir.Exp2Estimate, x)
	}
	x = c.clamp(x, -c.expLimit*math.Log2E, c.expLimit*math.Log2E)
	n, word := c.roundProduct(x, 1, 2*c.bias)
	return c.scaledExp(c.times(c.Sub(x, n), math.Ln2), word)
}

// expm1Moderate is expm1 for an x whose exponential is a normal number far from overflow.
func (c *calculator) expm1Moderate(x value) value {
	r, word := c.reduceExp(x, c.bias)
	scale := c.powerOfTwo(word)
	return c.fma(scale, c.expm1Small(r), c.plus(scale, -1))
}

func (c *calculator) expm1(x value) value {
	moderate := c.Select(c.equals(x, 0), x, c.expm1Moderate(c.Op(ir.Max, x, c.num(-2*c.saturation))))
	return c.Select(c.above(x, 2*c.saturation), c.expTimes(x, 0), moderate)
}

func (c *calculator) sigmoid(x value) value {
	if c.estimates {
		return c.Op(ir.RecipEstimate, c.plus(c.exp(c.neg(x)), 1))
	}
	sum := c.plus(c.flushingExp(c.atMost(c.neg(x), float64(c.bias+1)*math.Ln2)), 1)
	return c.div(c.num(1), sum)
}

func (c *calculator) tanh(x value) value {
	a := c.abs(x)
	if c.estimates {
		sum := c.plus(c.exp2(c.times(a, 2*math.Log2E)), 1)
		large := c.fma(c.Op(ir.RecipEstimate, sum), c.num(-2), c.num(1))
		return c.flipSign(c.Select(c.below(a, tanhFitLimit), c.oddSeries(a, tanhFit), large), x)
	}
	t := c.expm1Moderate(c.atMost(c.Add(a, a), 2*c.saturation))
	return c.flipSign(c.div(t, c.plus(t, 2)), x)
}

func (c *calculator) sinh(x value) value {
	a := c.abs(x)
	t := c.expm1Moderate(a)
	moderate := c.times(c.Add(t, c.div(t, c.plus(t, 1))), 0.5)
	return c.flipSign(c.Select(c.below(a, c.saturation), moderate, c.expTimes(a, -1)), x)
}

func (c *calculator) cosh(x value) value {
	half := c.expTimes(c.abs(x), -1)
	return c.Add(half, c.div(c.num(0.25), half))
}

func (c *calculator) erf(x value) value {
	a := c.abs(x)
	small := c.fma(c.polynomial(c.Mul(a, a), c.erfSmallFit), a, a)
	exponent := c.polynomial(c.plus(c.atMost(a, c.erfLimit), -1), c.erfLargeFit)
	var large value
	if c.estimates {
		large = c.Sub(c.num(1), c.exp2(exponent))
	} else {
		n, word := c.roundProduct(exponent, 1, c.bias)
		power := c.polynomial(c.Sub(exponent, n), c.exp2Fit())
		large = c.fma(power, c.neg(c.powerOfTwo(word)), c.num(1))
	}
	return c.flipSign(c.Select(c.below(a, 1), small, large), x)
}

// exp2Fit returns 2ʳ for |r| ≤ 1/2.
func (f *format) exp2Fit() []float64 {
	fit := append([]float64{1, 1}, f.expm1Fit...)
	for i := range fit {
		fit[i] *= math.Pow(math.Ln2, float64(i))
	}
	return fit
}

func (c *calculator) rsqrt(x value) value {
	if !c.estimates {
		return c.div(c.num(1), c.sqrt(x))
	}
	// The estimate may take a subnormal number for zero.
	scale := c.Select(c.below(x, 0x1p-126), c.num(0x1p12), c.num(1))
	return c.Mul(c.Op(ir.RsqrtEstimate, c.Mul(c.Mul(x, scale), scale)), scale)
}
