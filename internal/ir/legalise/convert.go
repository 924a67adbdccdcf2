package legalise

import (
	"math"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/tensor"
)

// The layout of a float32.
const (
	fractionBits = 23
	exponentBias = 127
)

// widen is Convert or Bitcast to a 64-bit integer.
func (s *splitter) widen(op ir.Op, x *ir.Value, signed bool) pair {
	switch {
	case op == ir.Bitcast:
		return pair{s.Op(ir.LowWord, x), s.Op(ir.HighWord, x)}
	case x.Type.Elem.IsFloat():
		return s.fromFloat(x, signed)
	case x.Type.Elem.IsSigned():
		return pair{s.Bitcast(x, word), s.signOf(x)}
	}
	return s.extend(s.Convert(x, word))
}

// fromFloat truncates and saturates. It leaves NaN, and what is negative
// for an unsigned result, to the words' conversions.
func (s *splitter) fromFloat(x *ir.Value, signed bool) pair {
	t := x.Type.WithElem(word)
	size := x
	limit := 0x1p64
	greatest := pair{s.Bits(t, math.MaxUint32), s.Bits(t, math.MaxUint32)}
	if signed {
		size = s.Op(ir.Abs, x)
		limit = 0x1p63
		greatest.high = s.Bits(t, math.MaxInt32)
	}
	high := s.Convert(s.Mul(size, s.Float(x.Type, 0x1p-32)), word)
	taken := s.Mul(s.Convert(high, x.Type.Elem), s.Float(x.Type, 0x1p32))
	low := s.Convert(s.Sub(size, taken), word)
	over := s.Op(ir.Le, s.Float(x.Type, limit), size)
	negative := s.OpInt(ir.Lt, x, 0)
	saturated := s.choose(negative, s.unary(ir.Not, signed, greatest), greatest)
	return s.choose(over, saturated, s.negateIf(negative, pair{low, high}))
}

// narrow is Convert or Bitcast from a 64-bit integer.
func (s *splitter) narrow(op ir.Op, x pair, signed bool, to tensor.DType) *ir.Value {
	switch {
	case op == ir.Bitcast:
		return s.Op(ir.JoinWords, x.low, x.high)
	case to == tensor.Bool:
		return s.Op(ir.Not, s.isZero(x))
	case to.IsInteger():
		return s.Bitcast(x.low, to)
	}
	negative := s.isNegative(signed, x)
	size := s.toFloat(s.negateIf(negative, x), to)
	return s.Select(negative, s.Op(ir.Neg, size), size)
}

// toFloat rounds an unsigned number once.
func (s *splitter) toFloat(x pair, to tensor.DType) *ir.Value {
	if to == tensor.Float64 { // Both words convert exactly, so only the sum rounds.
		high := s.Convert(x.high, to)
		return s.Add(s.Mul(high, s.Float(high.Type, 0x1p32)), s.Convert(x.low, to))
	}
	// The top 32 bits, with a sticky last bit that is set if any below is, round as the whole would.
	dropped := s.Sub(s.Int(x.low.Type, wordBits), s.Op(ir.LeadingZeros, x.high))
	top := s.shift(ir.Shr, false, x, dropped)
	inexact := s.compare(ir.Ne, false, s.shift(ir.Shl, false, top, dropped), x)
	rounded := s.Convert(s.Op(ir.Or, top.low, s.Convert(inexact, word)), to)
	scale := s.OpInt(ir.Shl, s.OpInt(ir.Add, dropped, exponentBias), fractionBits)
	return s.Mul(rounded, s.Bitcast(scale, to))
}
