package maths

import (
	"math"

	"github.com/weft/weft/internal/ir"
)

// reduceAngle splits |x| into n·π/2 + r. The low bits of quadrant hold n.
func (c *calculator) reduceAngle(x value) (r, quadrant value) {
	a := c.abs(x)
	n, quadrant := c.roundProduct(a, 2/math.Pi, 0)
	r = c.subtractMultiple(a, n, c.halfPi)
	large := c.Both(c.above(a, c.trigLimit), c.isFinite(a))
	both := c.IfElse(c.anyLane(large), func() []value {
		c.Pin()
		exact, turn := c.reduceLargeAngle(a)
		return []value{c.Select(large, exact, r), c.Select(large, turn, quadrant)}
	}, func() []value { return []value{r, quadrant} })
	return both[0], both[1]
}

// reduceLargeAngle is Payne and Hanek's reduction: the significand times the
// three words of 2/π that matter at a's exponent gives the quadrant in its top
// two bits, and the rest of the angle below them.
func (c *calculator) reduceLargeAngle(a value) (r, quadrant value) {
	significand, exponent := c.unpack(a)
	window := c.twoOverPiWindow(c.OpInt(ir.Add, exponent, 64-2-c.bias-c.fraction))
	partial := c.Mul(significand, window[1])
	low := c.Add(partial, c.Op(ir.MulHi, significand, window[2]))
	carry := c.Convert(c.Op(ir.Lt, low, partial), c.unsigned)
	high := c.Add(c.Add(c.Mul(significand, window[0]), c.Op(ir.MulHi, significand, window[1])), carry)
	quadrant = c.OpInt(ir.Shr, c.OpInt(ir.Add, c.OpInt(ir.Shr, high, c.width-3), 1), 1)

	// Both words are read as signed, so that neither cancels the other.
	high = c.Op(ir.Or, c.OpInt(ir.Shl, high, 2), c.OpInt(ir.Shr, low, c.width-2))
	low = c.OpInt(ir.Shl, low, 2)
	high = c.Add(high, c.OpInt(ir.Shr, low, c.width-1))
	toFloat := func(word value) value { return c.Convert(c.bits(word), c.float.Elem) }
	unit := math.Ldexp(1, -c.width)
	return c.times(c.fma(toFloat(low), c.num(unit), toFloat(high)), math.Pi/2*unit), c.bits(quadrant)
}

// twoOverPiWindow returns three words of twoOverPi, from the given bit onwards.
func (c *calculator) twoOverPiWindow(first value) (window [3]value) {
	word := func(i int) value {
		bit := i * c.width
		return c.Bits(first.Type, twoOverPi[bit/64]<<(bit%64)>>(64-c.width))
	}
	words := [4]value{word(0), word(1), word(2), word(3)}
	for i := 1; i*c.width <= 64-2+c.bias-c.fraction; i++ {
		reached := c.Op(ir.Le, c.Int(first.Type, int64(i*c.width)), first)
		for j := range words {
			words[j] = c.Select(reached, word(i+j), words[j])
		}
	}
	for j := range window {
		// Shift counts wrap at the width, so Not gives width-1-count.
		next := c.Op(ir.Shr, c.OpInt(ir.Shr, words[j+1], 1), c.Op(ir.Not, first))
		window[j] = c.Op(ir.Or, c.Op(ir.Shl, words[j], first), next)
	}
	return window
}

func (c *calculator) sinCosSmall(r value) (sin, cos value) {
	square := c.Mul(r, r)
	return c.oddSeries(r, c.sinSeries), c.fma(square, c.polynomial(square, c.cosSeries), c.num(1))
}

func (c *calculator) isOdd(n value) value { return c.OpInt(ir.Ne, c.OpInt(ir.And, n, 1), 0) }

func (c *calculator) sinInQuadrant(r, quadrant value) value {
	sin, cos := c.sinCosSmall(r)
	return c.flipSign(c.Select(c.isOdd(quadrant), cos, sin), c.OpInt(ir.Shl, quadrant, c.width-2))
}

func (c *calculator) sin(x value) value { return c.flipSign(c.sinInQuadrant(c.reduceAngle(x)), x) }

func (c *calculator) cos(x value) value {
	r, quadrant := c.reduceAngle(x)
	return c.sinInQuadrant(r, c.OpInt(ir.Add, quadrant, 1))
}

func (c *calculator) tan(x value) value {
	r, quadrant := c.reduceAngle(x)
	sin, cos := c.sinCosSmall(r)
	odd := c.isOdd(quadrant)
	return c.flipSign(c.div(c.Select(odd, c.neg(cos), sin), c.Select(odd, sin, cos)), x)
}

func (c *calculator) atan2(y, x value) value {
	ax, ay := c.abs(x), c.abs(y)
	ratio := c.div(c.Op(ir.Min, ax, ay), c.Op(ir.Max, ax, ay))
	ratio = c.Select(c.Op(ir.Eq, ax, ay), c.Select(c.equals(ax, 0), c.num(0), c.num(1)), ratio)
	angle := c.oddSeries(ratio, c.atanFit)
	angle = c.Select(c.Op(ir.Lt, ax, ay), c.Sub(c.num(math.Pi/2), angle), angle)
	return c.flipSign(c.Select(c.hasSignBit(x), c.Sub(c.num(math.Pi), angle), angle), y)
}

func (c *calculator) atan(x value) value { return c.atan2(x, c.num(1)) }

// otherLeg returns √(1-x²).
func (c *calculator) otherLeg(x value) value { return c.sqrt(c.fma(c.neg(x), x, c.num(1))) }

func (c *calculator) asin(x value) value { return c.atan2(x, c.otherLeg(x)) }
func (c *calculator) acos(x value) value { return c.atan2(c.otherLeg(x), x) }
