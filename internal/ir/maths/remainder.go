package maths

import (
	"math"

	"github.com/weft/weft/internal/ir"
)

// unpack returns the unsigned integers for which a = significand·2^(exponent-bias-fraction).
func (c *calculator) unpack(a value) (significand, exponent value) {
	word := c.Bitcast(a, c.unsigned)
	exponent = c.OpInt(ir.Max, c.OpInt(ir.Shr, word, c.fraction), 1)
	return c.Sub(word, c.OpInt(ir.Shl, c.OpInt(ir.Sub, exponent, 1), c.fraction)), exponent
}

// fmod is long division of the significands, by as many bits a turn as a word has to spare.
func (c *calculator) fmod(x, y value) value {
	ax, ay := c.abs(x), c.abs(y)
	dividend, from := c.unpack(ax)
	divisor, to := c.unpack(ay)
	defined := c.Both(c.isFinite(ax), c.above(ay, 0))
	distance := c.Select(defined, c.Sub(c.Op(ir.Max, from, to), to), c.Int(to.Type, 0))
	remainder := c.While([]value{dividend, distance}, func(carried []value) (value, []value) {
		step := c.OpInt(ir.Min, carried[1], c.width-c.fraction-1)
		left := c.Sub(carried[1], step)
		return c.anyLane(c.OpInt(ir.Ne, left, 0)), []value{c.Op(ir.Rem, c.Op(ir.Shl, carried[0], step), divisor), left}
	})[0]
	result := c.Mul(c.times(c.Convert(c.bits(remainder), c.float.Elem), math.Ldexp(1, -c.fraction)), c.powerOfTwo(to))
	return c.Select(defined, c.Select(c.Op(ir.Lt, ax, ay), x, c.flipSign(result, x)), c.nan())
}
