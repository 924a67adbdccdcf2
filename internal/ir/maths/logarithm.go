package maths

import (
	"math"

	"github.com/weft/weft/internal/ir"
)

// reduceLog splits a positive finite x into 2ⁿ·(1+f), with 1+f between √½ and √2.
func (c *calculator) reduceLog(x value) (n, f value) {
	subnormal := c.below(x, math.Ldexp(1, 1-c.bias))
	word := c.bits(c.Select(subnormal, c.times(x, math.Ldexp(1, c.fraction)), x))
	exponent := c.OpInt(ir.Shr, c.Sub(word, c.bits(c.num(math.Sqrt2/2))), c.fraction)
	f = c.plus(c.fromBits(c.Sub(word, c.OpInt(ir.Shl, exponent, c.fraction))), -1)
	n = c.Convert(exponent, c.float.Elem)
	return c.Select(subnormal, c.plus(n, -float64(c.fraction)), n), f
}

// logSpecial replaces result, the logarithm of x, where x is not positive and finite.
func (c *calculator) logSpecial(x, result value) value {
	result = c.Select(c.isFinite(x), result, x)
	return c.Select(c.equals(x, 0), c.neg(c.inf()), c.Select(c.below(x, 0), c.nan(), result))
}

// logExcess returns log(1+f) - f + extra. It uses log(1+f) = 2·atanh(s) with s = f/(2+f), and 2s = f - s·f.
func (c *calculator) logExcess(f, extra value) value {
	s := c.div(f, c.plus(f, 2))
	square := c.Mul(s, s)
	return c.fma(s, c.fma(c.Add(square, square), c.polynomial(square, c.atanhSeries[:len(c.atanhSeries)-1]), c.neg(f)), extra)
}

func (c *calculator) log(x value) value {
	n, f := c.reduceLog(x)
	return c.logSpecial(x, c.fma(n, c.num(c.ln2[0]), c.Add(f, c.logExcess(f, c.times(n, c.ln2[1])))))
}

func (c *calculator) log2(x value) value {
	n, f := c.reduceLog(x)
	return c.logSpecial(x, c.fma(c.Add(f, c.logExcess(f, c.num(0))), c.num(math.Log2E), n))
}

func (c *calculator) log1p(x value) value {
	sum := c.plus(x, 1)
	lost := c.div(c.Sub(x, c.plus(sum, -1)), sum)
	result := c.Add(c.log(sum), c.Select(c.isFinite(c.abs(lost)), lost, c.num(0)))
	return c.Select(c.equals(sum, 1), x, result)
}

// logPair is the logarithm of a positive finite x, exact enough to be multiplied by hundreds.
func (c *calculator) logPair(x value) pair {
	n, f := c.reduceLog(x)
	divisor := c.plus(f, 2)
	quotient := c.div(f, divisor)
	s := pair{quotient, c.div(c.fma(c.neg(quotient), f, c.fma(quotient, c.num(-2), f)), divisor)}
	square := c.pairProduct(s, s)
	rest := c.Mul(c.Add(square.high, square.high), c.polynomial(square.high, c.atanhSeries[1:]))
	factor := c.pairSum(pair{c.num(c.twoThirds[0]), c.num(c.twoThirds[1])}, pair{rest, c.num(0)})
	logarithm := c.pairSum(pair{c.times(s.high, 2), c.times(s.low, 2)}, c.pairProduct(c.pairProduct(square, s), factor))
	return c.pairSum(pair{c.times(n, c.ln2[0]), c.times(n, c.ln2[1])}, logarithm)
}

func (c *calculator) pow(x, y value) value {
	a := c.abs(x)
	logarithm := c.logPair(a)
	logarithm.high = c.logSpecial(a, logarithm.high)
	exponent := c.pairProduct(logarithm, pair{y, c.num(0)})
	r, word := c.reduceExp(c.clamp(exponent.high, -c.expLimit, c.expLimit), 2*c.bias)
	r = c.Select(c.below(c.abs(exponent.high), c.expLimit), c.Add(r, exponent.low), r)
	result := c.Select(c.either(c.equals(a, 1), c.equals(y, 0)), c.num(1), c.scaledExp(r, word))

	whole := c.Op(ir.Eq, c.Op(ir.Trunc, y), y)
	half := c.times(y, 0.5)
	odd := c.Both(whole, c.Op(ir.Ne, c.Op(ir.Trunc, half), half))
	undefined := c.Both(c.Both(c.below(x, 0), c.isFinite(a)), c.Op(ir.Not, whole))
	return c.Select(undefined, c.nan(), c.Select(odd, c.flipSign(result, x), result))
}

// logTwiceOr returns log(2a) where a is so large that a²±1 rounds to a², and log1p(t) elsewhere.
func (c *calculator) logTwiceOr(a, t value) value {
	large := c.above(a, math.Ldexp(1, c.width/2))
	return c.Add(c.log1p(c.Select(large, c.plus(a, -1), t)), c.Select(large, c.num(math.Ln2), c.num(0)))
}

func (c *calculator) asinh(x value) value {
	a := c.abs(x)
	t := c.fma(a, c.div(a, c.plus(c.sqrt(c.fma(a, a, c.num(1))), 1)), a)
	return c.flipSign(c.logTwiceOr(a, t), x)
}

func (c *calculator) acosh(x value) value {
	d := c.plus(x, -1)
	return c.Select(c.below(x, 1), c.nan(), c.logTwiceOr(x, c.Add(d, c.sqrt(c.fma(d, d, c.Add(d, d))))))
}

func (c *calculator) atanh(x value) value {
	a := c.abs(x)
	return c.flipSign(c.times(c.log1p(c.times(c.div(a, c.Sub(c.num(1), a)), 2)), 0.5), x)
}
