package x86

import (
	"math"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/tensor"
)

// Instructions that do less than their namesakes in the IR.
const (
	// truncate converts a float to a signed integer, and gives the least integer for what does not fit.
	truncate ir.Op = "x86.truncate"
	// quotient and remainder divide by anything but 0 and -1.
	quotient  ir.Op = "x86.quotient"
	remainder ir.Op = "x86.remainder"
)

func primitive(b *ir.Builder, op ir.Op, t ir.Type, args ...*ir.Value) *ir.Value {
	return b.Append(&ir.Instr{Op: op, Args: args}, t)[0]
}

// expand implements machine.Rules.Expand.
func (f Features) expand(b *ir.Builder, op ir.Op, to ir.Type, args []*ir.Value) *ir.Value {
	x := args[0]
	switch from := x.Type.Elem; {
	case op.IsDot():
		return f.expandDot(b, op, x, args[1], args[2])
	case op == ir.Convert:
		return f.expandConvert(b, x, to)
	case from.IsInteger() && (op == ir.Div || op == ir.Rem):
		return expandDivide(b, op, x, args[1])
	}
	return nil
}

func expandDivide(b *ir.Builder, op ir.Op, x, y *ir.Value) *ir.Value {
	t := x.Type
	zero := b.Bits(t, 0)
	traps := b.OpInt(ir.Eq, y, 0)
	if t.Elem.IsSigned() {
		traps = b.Op(ir.Or, traps, b.OpInt(ir.Eq, y, -1))
	}
	safe := b.Select(traps, b.Bits(t, 1), y)
	if op == ir.Rem {
		return primitive(b, remainder, t, x, safe)
	}
	// Where the division would trap, y is a mask that picks -x or 0.
	return b.Select(traps, b.Op(ir.And, b.Sub(zero, x), y), primitive(b, quotient, t, x, safe))
}

func (f Features) expandConvert(b *ir.Builder, x *ir.Value, to ir.Type) *ir.Value {
	switch from := x.Type.Elem; {
	case from == tensor.Float64 && to.Elem == tensor.Int32 && to.Lanes > 1:
		// The limits are exact in float64, so that no bool has to pass between lanes of two widths.
		x = b.Select(b.Op(ir.Eq, x, x), x, b.Bits(x.Type, 0))
		x = b.OpInt(ir.Max, b.OpInt(ir.Min, x, math.MaxInt32), math.MinInt32)
		return primitive(b, truncate, to, x)
	case from.IsFloat() && to.Elem.IsInteger():
		return saturate(b, x, to)
	case !to.Elem.IsFloat(), f.AVX512 && to.Lanes > 1:
	case from == tensor.Uint32 && to.Lanes == 1:
		return b.Convert(b.Convert(x, tensor.Int64), to.Elem)
	case from == tensor.Uint32:
		half := func(v *ir.Value) *ir.Value { return b.Convert(b.Bitcast(v, tensor.Int32), to.Elem) }
		return b.Op(ir.FMA, half(b.OpInt(ir.Shr, x, 16)), b.Int(to, 1<<16), half(b.OpInt(ir.And, x, 0xffff)))
	case from == tensor.Uint64:
		// Halving keeps the lowest bit, so that the rounding still sees it.
		signed := b.Bitcast(x, tensor.Int64)
		half := b.Convert(b.Bitcast(b.Op(ir.Or, b.OpInt(ir.Shr, x, 1), b.OpInt(ir.And, x, 1)), tensor.Int64), to.Elem)
		return b.Select(b.OpInt(ir.Lt, signed, 0), b.Add(half, half), b.Convert(signed, to.Elem))
	}
	return nil
}

func saturate(b *ir.Builder, x *ir.Value, to ir.Type) *ir.Value {
	width := to.Elem.Bits()
	signed := to.WithElem(tensor.Int32)
	if width == 64 {
		signed.Elem = tensor.Int64
	}
	signBit := uint64(1) << (width - 1)
	zero := b.Bits(to, 0)
	half := b.Float(x.Type, math.Ldexp(1, width-1))
	large := b.Op(ir.Le, half, x)
	if to.Elem.IsSigned() {
		fits := b.Select(large, b.Bits(to, signBit-1), primitive(b, truncate, to, x))
		return b.Select(b.Op(ir.Eq, x, x), fits, zero)
	}
	low := b.Bitcast(primitive(b, truncate, signed, b.Select(large, b.Sub(x, half), x)), to.Elem)
	fits := b.Op(ir.Or, low, b.Select(large, b.Bits(to, signBit), zero))
	fits = b.Select(b.Op(ir.Le, b.Add(half, half), x), b.Bits(to, math.MaxUint64), fits)
	return b.Select(b.Op(ir.Lt, b.Bits(x.Type, 0), x), fits, zero)
}
