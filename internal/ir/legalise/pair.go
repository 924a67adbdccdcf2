package legalise

import (
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/tensor"
)

// pair is a 64-bit integer as two uint32 values.
type pair struct{ low, high *ir.Value }

func (x pair) values() []*ir.Value { return []*ir.Value{x.low, x.high} }

// extend returns a word as an unsigned pair.
func (s *splitter) extend(low *ir.Value) pair { return pair{low, s.Bits(low.Type, 0)} }

func (s *splitter) lanes(x pair) []pair {
	lanes := make([]pair, x.low.Type.Lanes)
	for i := range lanes {
		lanes[i] = pair{s.Extract(x.low, i), s.Extract(x.high, i)}
	}
	return lanes
}

func (s *splitter) choose(cond *ir.Value, x, y pair) pair {
	return pair{s.Select(cond, x.low, y.low), s.Select(cond, x.high, y.high)}
}

// carry returns 1 where small < large, and else 0.
func (s *splitter) carry(small, large *ir.Value) *ir.Value {
	return s.Convert(s.Op(ir.Lt, small, large), word)
}

func (s *splitter) add(x, y pair) pair {
	low := s.Add(x.low, y.low)
	return pair{low, s.Add(s.Add(x.high, y.high), s.carry(low, x.low))}
}

func (s *splitter) subtract(x, y pair) pair {
	return pair{s.Sub(x.low, y.low), s.Sub(s.Sub(x.high, y.high), s.carry(x.low, y.low))}
}

func (s *splitter) negate(x pair) pair { return s.subtract(s.extend(s.Bits(x.low.Type, 0)), x) }

func (s *splitter) negateIf(cond *ir.Value, x pair) pair { return s.choose(cond, s.negate(x), x) }

func (s *splitter) isNegative(signed bool, x pair) *ir.Value {
	if !signed {
		return s.Bits(x.high.Type.WithElem(tensor.Bool), 0)
	}
	return s.OpInt(ir.Lt, s.Bitcast(x.high, tensor.Int32), 0)
}

func (s *splitter) isZero(x pair) *ir.Value { return s.OpInt(ir.Eq, s.Op(ir.Or, x.low, x.high), 0) }

func (s *splitter) less(signed bool, x, y pair) *ir.Value {
	t := word
	if signed {
		t = tensor.Int32
	}
	tie := s.Op(ir.Eq, x.high, y.high)
	byLow := s.Op(ir.Lt, x.low, y.low)
	byHigh := s.Op(ir.Lt, s.Bitcast(x.high, t), s.Bitcast(y.high, t))
	return s.Select(tie, byLow, byHigh)
}

func (s *splitter) compare(op ir.Op, signed bool, x, y pair) *ir.Value {
	switch op {
	case ir.Eq:
		return s.isZero(s.binary(ir.Xor, signed, x, y))
	case ir.Ne:
		return s.Op(ir.Not, s.compare(ir.Eq, signed, x, y))
	case ir.Le:
		return s.Op(ir.Not, s.less(signed, y, x))
	}
	return s.less(signed, x, y)
}

func (s *splitter) unary(op ir.Op, signed bool, x pair) pair {
	switch op {
	case ir.Neg:
		return s.negate(x)
	case ir.Abs:
		return s.negateIf(s.isNegative(signed, x), x)
	case ir.Not:
		return pair{s.Op(op, x.low), s.Op(op, x.high)}
	case ir.PopCount:
		return s.extend(s.Add(s.Op(op, x.low), s.Op(op, x.high)))
	case ir.LeadingZeros:
		intoLow := s.OpInt(ir.Add, s.Op(op, x.low), wordBits)
		return s.extend(s.Select(s.OpInt(ir.Eq, x.high, 0), intoLow, s.Op(op, x.high)))
	}
	return x // A Convert or a Bitcast between the two 64-bit integers.
}

func (s *splitter) binary(op ir.Op, signed bool, x, y pair) pair {
	switch op {
	case ir.Add:
		return s.add(x, y)
	case ir.Sub:
		return s.subtract(x, y)
	case ir.Mul:
		p := s.product(x.low, y.low)
		return pair{p.low, s.Add(p.high, s.Add(s.Mul(x.low, y.high), s.Mul(x.high, y.low)))}
	case ir.MulHi:
		return s.multiplyHigh(signed, x, y)
	case ir.Div, ir.Rem:
		var low, high []*ir.Value
		divisors := s.lanes(y)
		for i, dividend := range s.lanes(x) {
			lane := s.divide(op, signed, dividend, divisors[i])
			low = append(low, lane.low)
			high = append(high, lane.high)
		}
		return pair{s.Pack(low...), s.Pack(high...)}
	case ir.Min:
		return s.choose(s.less(signed, x, y), x, y)
	case ir.Max:
		return s.choose(s.less(signed, x, y), y, x)
	case ir.Shl, ir.Shr:
		return s.shift(op, signed, x, y.low)
	}
	return pair{s.Op(op, x.low, y.low), s.Op(op, x.high, y.high)}
}

func (s *splitter) product(x, y *ir.Value) pair { return pair{s.Mul(x, y), s.Op(ir.MulHi, x, y)} }

// multiplyHigh is schoolbook multiplication. Read as unsigned, a negative
// factor is 2⁶⁴ too large, and so the high half by the other factor.
func (s *splitter) multiplyHigh(signed bool, x, y pair) pair {
	first := s.add(s.product(x.high, y.low), s.extend(s.Op(ir.MulHi, x.low, y.low)))
	second := s.add(s.product(x.low, y.high), s.extend(first.low))
	high := s.add(s.product(x.high, y.high), s.extend(first.high))
	high = s.add(high, s.extend(second.high))
	high = s.choose(s.isNegative(signed, x), s.subtract(high, y), high)
	return s.choose(s.isNegative(signed, y), s.subtract(high, x), high)
}

// shift relies on a word's shifts taking their count modulo 32. The bits that
// cross between the words move in two steps, so that a count of 0 moves none.
func (s *splitter) shift(op ir.Op, signed bool, x pair, count *ir.Value) pair {
	far := s.OpInt(ir.Ne, s.OpInt(ir.And, count, wordBits), 0)
	rest := s.Op(ir.Not, count) // 31 - count, modulo 32
	zero := s.Bits(count.Type, 0)
	if op == ir.Shl {
		low := s.Op(op, x.low, count)
		high := s.Op(ir.Or, s.Op(op, x.high, count), s.Op(ir.Shr, s.OpInt(ir.Shr, x.low, 1), rest))
		return s.choose(far, pair{zero, low}, pair{low, high})
	}
	high := s.Op(op, x.high, count)
	fill := zero
	if signed {
		high = s.Bitcast(s.Op(op, s.Bitcast(x.high, tensor.Int32), s.Bitcast(count, tensor.Int32)), word)
		fill = s.signOf(x.high)
	}
	low := s.Op(ir.Or, s.Op(op, x.low, count), s.Op(ir.Shl, s.OpInt(ir.Shl, x.high, 1), rest))
	return s.choose(far, pair{high, fill}, pair{low, high})
}

// signOf returns a word of copies of x's top bit.
func (s *splitter) signOf(x *ir.Value) *ir.Value {
	return s.Bitcast(s.OpInt(ir.Shr, s.Bitcast(x, tensor.Int32), wordBits-1), word)
}

// divide takes scalars. Indices and sizes nearly always fit a word, and skip the long division.
func (s *splitter) divide(op ir.Op, signed bool, x, y pair) pair {
	negative := s.isNegative(signed, x)
	if op == ir.Div {
		negative = s.Op(ir.Xor, negative, s.isNegative(signed, y))
	}
	x, y = s.unary(ir.Abs, signed, x), s.unary(ir.Abs, signed, y)
	short := s.Op(ir.Or, s.isZero(pair{x.high, y.high}), s.isZero(y))
	byWords := func() []*ir.Value { return s.extend(s.Op(op, x.low, y.low)).values() }
	byBits := func() []*ir.Value {
		quotient, remainder := s.longDivision(x, y)
		if op == ir.Div {
			return quotient.values()
		}
		return remainder.values()
	}
	result := s.IfElse(short, byWords, byBits)
	return s.negateIf(negative, pair{result[0], result[1]})
}

// longDivision is restoring division of unsigned numbers, a bit at a time.
// The dividend's bits leave at the top as the quotient's come in below.
func (s *splitter) longDivision(x, y pair) (quotient, remainder pair) {
	zero, one := s.Bits(ir.U32, 0), s.Bits(ir.U32, 1)
	step := func(_ *ir.Value, v []*ir.Value) []*ir.Value {
		quotient := s.shift(ir.Shl, false, pair{v[0], v[1]}, one)
		remainder := s.shift(ir.Shl, false, pair{v[2], v[3]}, one)
		remainder.low = s.Op(ir.Or, remainder.low, s.OpInt(ir.Shr, v[1], wordBits-1))
		fits := s.compare(ir.Le, false, y, remainder)
		quotient.low = s.Op(ir.Or, quotient.low, s.Convert(fits, word))
		remainder = s.choose(fits, s.subtract(remainder, y), remainder)
		return append(quotient.values(), remainder.values()...)
	}
	start := []*ir.Value{x.low, x.high, zero, zero}
	v := s.For(s.Int(ir.I32, 0), s.Int(ir.I32, 2*wordBits), s.Int(ir.I32, 1), start, step)
	return pair{v[0], v[1]}, pair{v[2], v[3]}
}
