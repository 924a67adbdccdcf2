package backendtest

import (
	"cmp"
	"math/bits"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/tensor"
)

type integer interface{ int32 | int64 }

type step = func(b *ir.Builder, x, y *ir.Value) *ir.Value

// link is a step of a chain, as kernel IR and as Go. x is the chain's value so far.
type link[T integer] struct {
	name  string
	build step
	want  func(x, y T) T
}

func instruction(op ir.Op) step {
	return func(b *ir.Builder, x, y *ir.Value) *ir.Value { return b.Op(op, []*ir.Value{x, y}[:op.Arity()]...) }
}

// Kernel IR's quotient and remainder are zero for a divisor of zero.
func remainder[T integer](x, y T) T { return x % cmp.Or(y, 1) }

func quotient[T integer | uint64](x, y T) T {
	if y == 0 {
		return 0
	}
	return x / y
}

func threeWay(b *ir.Builder, x, y *ir.Value) *ir.Value {
	return b.Select(b.Op(ir.Lt, y, x), b.Int(x.Type, 1), b.Select(b.Op(ir.Lt, x, y), b.Int(x.Type, -1), b.Int(x.Type, 0)))
}

// ratio goes through a float and back.
func ratio(float tensor.DType) step {
	return func(b *ir.Builder, x, y *ir.Value) *ir.Value {
		q := b.Op(ir.Div, b.Convert(x, float), b.Convert(b.OpInt(ir.Or, b.OpInt(ir.And, y, 7), 1), float))
		return b.Convert(b.OpInt(ir.Max, b.OpInt(ir.Min, q, 1e9), -1e9), x.Type.Elem)
	}
}

func links[T integer](signed, unsigned tensor.DType) []link[T] {
	width := signed.Bits()
	natural := func(x T) uint64 { return uint64(x) << (64 - width) >> (64 - width) }
	abs, compare := func(x, _ T) T { return max(x, -x) }, func(x, y T) T { return T(cmp.Compare(x, y)) }
	return []link[T]{
		{"abs", instruction(ir.Abs), abs},
		{"neg", instruction(ir.Neg), func(x, _ T) T { return -x }},
		{"add", instruction(ir.Add), func(x, y T) T { return x + y }},
		{"sub", instruction(ir.Sub), func(x, y T) T { return x - y }},
		{"mul", instruction(ir.Mul), func(x, y T) T { return x * y }},
		{"min", instruction(ir.Min), func(x, y T) T { return min(x, y) }},
		{"max", instruction(ir.Max), func(x, y T) T { return max(x, y) }},
		{"xor", instruction(ir.Xor), func(x, y T) T { return x ^ y }},
		{"and", instruction(ir.And), func(x, y T) T { return x & y }},
		{"shl", instruction(ir.Shl), func(x, y T) T { return x << (y & T(width-1)) }},
		{"shr", instruction(ir.Shr), func(x, y T) T { return x >> (y & T(width-1)) }},
		{"ones", instruction(ir.PopCount), func(x, _ T) T { return T(bits.OnesCount64(natural(x))) }},
		{"rem", instruction(ir.Rem), remainder[T]},
		{"div", instruction(ir.Div), quotient[T]},
		{"into", func(b *ir.Builder, x, y *ir.Value) *ir.Value { return b.Op(ir.Div, y, x) }, func(x, y T) T { return quotient(y, x) }},
		{"rest", func(b *ir.Builder, x, y *ir.Value) *ir.Value { // as an index is taken apart
			return b.Sub(x, b.Mul(b.Bitcast(b.Op(ir.Div, b.Bitcast(x, unsigned), b.Bitcast(y, unsigned)), signed), y))
		}, func(x, y T) T { return x - T(quotient(natural(x), natural(y)))*y }},
		{"wide", func(b *ir.Builder, x, y *ir.Value) *ir.Value {
			return b.Convert(b.Op(ir.Div, b.OpInt(ir.Shl, b.Convert(x, tensor.Int64), 20), b.Convert(y, tensor.Int64)), signed)
		}, func(x, y T) T { return T(quotient(int64(x)<<20, int64(y))) }},
		{"floored", func(b *ir.Builder, x, y *ir.Value) *ir.Value {
			r := b.Op(ir.Rem, x, y)
			return b.Select(b.Op(ir.And, b.OpInt(ir.Ne, r, 0), b.Op(ir.Ne, b.OpInt(ir.Lt, r, 0), b.OpInt(ir.Lt, y, 0))), b.Add(r, y), r)
		}, func(x, y T) T {
			if r := remainder(x, y); r != 0 && r < 0 != (y < 0) {
				return r + y
			}
			return remainder(x, y)
		}},
		{"float", func(b *ir.Builder, x, _ *ir.Value) *ir.Value {
			return b.Convert(b.OpInt(ir.Mul, b.Convert(b.OpInt(ir.Max, b.OpInt(ir.Min, x, 4), -4), tensor.Float32), 3), signed)
		}, func(x, _ T) T { return 3 * max(min(x, 4), -4) }},
		{"single", ratio(tensor.Float32), func(x, y T) T { return T(max(min(float32(x)/float32(y&7|1), 1e9), -1e9)) }},
		{"double", ratio(tensor.Float64), func(x, y T) T { return T(max(min(float64(x)/float64(y&7|1), 1e9), -1e9)) }},
		{"word", func(b *ir.Builder, x, _ *ir.Value) *ir.Value {
			return b.Convert(b.Convert(x, tensor.Int32), signed)
		}, func(x, _ T) T { return T(int32(x)) }},
		{"lesser", func(b *ir.Builder, x, y *ir.Value) *ir.Value { return b.Select(b.Op(ir.Lt, x, y), x, y) }, func(x, y T) T { return min(x, y) }},
		{"greater", func(b *ir.Builder, x, y *ir.Value) *ir.Value { // as a shader's if statement
			lanes := make(values, x.Type.Lanes)
			for i := range lanes {
				x, y := b.Extract(x, i), b.Extract(y, i)
				lanes[i] = b.IfElse(b.Op(ir.Le, x, y), func() values { return values{y} }, func() values { return values{x} })[0]
			}
			return b.Pack(lanes...)
		}, func(x, y T) T { return max(x, y) }},
		{"from", func(b *ir.Builder, x, y *ir.Value) *ir.Value { return b.Sub(y, x) }, func(x, y T) T { return y - x }},
		{"flip", func(b *ir.Builder, x, _ *ir.Value) *ir.Value {
			return b.Select(b.OpInt(ir.Lt, x, 0), b.Op(ir.Neg, x), x)
		}, abs},
		{"sign", func(b *ir.Builder, x, _ *ir.Value) *ir.Value { return threeWay(b, x, b.Int(x.Type, 0)) }, func(x, _ T) T { return compare(x, 0) }},
		{"compare", threeWay, compare},
		{"order", func(b *ir.Builder, x, y *ir.Value) *ir.Value {
			return b.Select(b.Op(ir.Eq, x, y), b.Int(x.Type, 0), b.Select(b.Op(ir.Le, x, y), b.Int(x.Type, -1), b.Int(x.Type, 1)))
		}, compare},
		{"count", func(b *ir.Builder, x, y *ir.Value) *ir.Value {
			return b.Sub(b.Convert(b.Op(ir.Lt, y, x), signed), b.Convert(b.Op(ir.Lt, x, y), signed))
		}, compare},
		{"weigh", func(b *ir.Builder, x, y *ir.Value) *ir.Value {
			return b.Convert(b.Sub(b.Convert(b.Op(ir.Lt, y, x), tensor.Float32), b.Convert(b.Op(ir.Lt, x, y), tensor.Float32)), signed)
		}, compare},
		{"direct", func(b *ir.Builder, x, y *ir.Value) *ir.Value {
			return b.Select(b.Op(ir.Lt, x, y), b.Int(x.Type, -1), b.Convert(b.Op(ir.Ne, x, y), signed))
		}, compare},
		{"below", func(b *ir.Builder, x, y *ir.Value) *ir.Value { return b.Convert(b.Op(ir.Lt, x, y), signed) }, func(x, y T) T { return max(compare(y, x), 0) }},
		{"truth", func(b *ir.Builder, x, _ *ir.Value) *ir.Value {
			return b.Convert(b.Convert(x, tensor.Bool), signed)
		}, func(x, _ T) T { return compare(x, 0) & 1 }},
	}
}
