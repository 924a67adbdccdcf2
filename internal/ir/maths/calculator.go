package maths

import (
	"math"
	"slices"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/tensor"
)

type value = *ir.Value

// calculator builds arithmetic on one float type.
type calculator struct {
	*ir.Builder
	*format
	float     ir.Type
	estimates bool
}

func newCalculator(b *ir.Builder, t ir.Type) *calculator {
	if t.Elem == tensor.Float32 {
		return &calculator{b, &single, t, b.Caps.Estimates}
	}
	return &calculator{b, &double, t, false}
}

func (c *calculator) num(x float64) value     { return c.Float(c.float, x) }
func (c *calculator) inf() value              { return c.num(math.Inf(1)) }
func (c *calculator) nan() value              { return c.num(math.NaN()) }
func (c *calculator) abs(x value) value       { return c.Op(ir.Abs, x) }
func (c *calculator) neg(x value) value       { return c.Op(ir.Neg, x) }
func (c *calculator) sqrt(x value) value      { return c.Op(ir.Sqrt, x) }
func (c *calculator) div(x, y value) value    { return c.Op(ir.Div, x, y) }
func (c *calculator) fma(x, y, z value) value { return c.Op(ir.FMA, x, y, z) }

func (c *calculator) plus(x value, y float64) value   { return c.Add(x, c.num(y)) }
func (c *calculator) times(x value, y float64) value  { return c.Mul(x, c.num(y)) }
func (c *calculator) equals(x value, y float64) value { return c.Op(ir.Eq, x, c.num(y)) }
func (c *calculator) below(x value, y float64) value  { return c.Op(ir.Lt, x, c.num(y)) }
func (c *calculator) above(x value, y float64) value  { return c.Op(ir.Lt, c.num(y), x) }
func (c *calculator) atMost(x value, y float64) value { return c.Op(ir.Min, x, c.num(y)) }
func (c *calculator) isFinite(magnitude value) value  { return c.Op(ir.Lt, magnitude, c.inf()) }
func (c *calculator) either(x, y value) value         { return c.Op(ir.Or, x, y) }

func (c *calculator) clamp(x value, low, high float64) value {
	return c.atMost(c.Op(ir.Max, x, c.num(low)), high)
}

// bits returns a float's bits as a signed integer, and fromBits undoes that.
func (c *calculator) bits(x value) value     { return c.Bitcast(x, c.signed) }
func (c *calculator) fromBits(x value) value { return c.Bitcast(x, c.float.Elem) }

func (c *calculator) integer(x int64) value { return c.Int(c.float.WithElem(c.signed), x) }

func (c *calculator) hasSignBit(x value) value { return c.OpInt(ir.Lt, c.bits(x), 0) }

// flipSign negates x where the top bit of sign, a float or an integer, is set.
func (c *calculator) flipSign(x, sign value) value {
	top := c.Op(ir.And, c.bits(sign), c.integer(-1<<(c.width-1)))
	return c.fromBits(c.Op(ir.Xor, c.bits(x), top))
}

// powerOfTwo returns the float whose exponent field is the low bits of biased.
func (c *calculator) powerOfTwo(biased value) value {
	return c.fromBits(c.OpInt(ir.Shl, biased, c.fraction))
}

// roundProduct rounds x*y to an integer n. The low bits of word hold n+offset.
func (c *calculator) roundProduct(x value, y float64, offset int) (n, word value) {
	shifter := math.Ldexp(1.5, c.fraction) + float64(offset)
	sum := c.fma(x, c.num(y), c.num(shifter))
	return c.plus(sum, -shifter), c.bits(sum)
}

// subtractMultiple returns x - n*y, for a constant y that is given as a sum of pieces.
func (c *calculator) subtractMultiple(x, n value, pieces []float64) value {
	for _, piece := range pieces {
		x = c.fma(n, c.num(-piece), x)
	}
	return x
}

// polynomial takes its coefficients from the constant term upwards. Where FMA is
// dear only the last step has it, for the earlier ones' roundings weigh little.
func (c *calculator) polynomial(x value, coefficients []float64) value {
	last := len(coefficients) - 1
	sum := c.num(coefficients[last])
	for _, coefficient := range slices.Backward(coefficients[1:last]) {
		sum = c.MultiplyAdd(sum, x, c.num(coefficient))
	}
	return c.fma(sum, x, c.num(coefficients[0]))
}

// oddSeries returns x + x³·p(x²).
func (c *calculator) oddSeries(x value, p []float64) value {
	square := c.Mul(x, x)
	return c.fma(c.Mul(square, c.polynomial(square, p)), x, x)
}

func (c *calculator) anyLane(cond value) value {
	if lanes := cond.Type.Lanes; lanes&(lanes-1) == 0 {
		return c.ReduceLanes(ir.Or, cond)
	}
	found := c.Extract(cond, 0)
	for lane := 1; lane < cond.Type.Lanes; lane++ {
		found = c.either(found, c.Extract(cond, lane))
	}
	return found
}

// pair is an unevaluated sum that carries about twice the precision of a float.
type pair struct{ high, low value }

func (c *calculator) pairProduct(x, y pair) pair {
	high := c.Mul(x.high, y.high)
	return pair{high, c.fma(x.high, y.low, c.fma(x.low, y.high, c.fma(x.high, y.high, c.neg(high))))}
}

// pairSum adds y to an x that is zero or larger in magnitude.
func (c *calculator) pairSum(x, y pair) pair {
	high := c.Add(x.high, y.high)
	return pair{high, c.Add(c.Add(c.Sub(x.high, high), y.high), c.Add(x.low, y.low))}
}
