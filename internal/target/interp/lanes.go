package interp

import (
	"math"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/tensor"
)

type words = []uint64

// loop computes a lane-wise instruction into d. Operands that it lacks repeat the last one.
type loop func(d, a, b, c words)

// laneLoop returns a loop written for a common instruction, or else one around ir.Eval.
func laneLoop(op ir.Op, from, to tensor.DType) loop {
	like := from
	switch {
	case op == ir.Select:
		return choose
	case op == ir.Bitcast:
		return func(d, a, _, _ words) { copy(d, a) }
	case op == ir.FMA && from == tensor.Float32:
		return fma32
	case from.IsFloat():
	case op == ir.And || op == ir.Or || op == ir.Xor || op == ir.Eq || op == ir.Ne:
		like = tensor.Uint64
	case from == tensor.Uint32 && (op == ir.Add || op == ir.Sub || op == ir.Mul || op == ir.Shl):
		like = tensor.Int32
	}
	if written := loops[typedOp{op, like}]; written != nil {
		return written
	}
	return func(d, a, b, c words) {
		for i := range d {
			d[i] = ir.Eval(op, from, to, a[i], b[i], c[i])
		}
	}
}

type typedOp struct {
	op   ir.Op
	elem tensor.DType
}

// Each entry is a function of its own so that the compiler inlines the arithmetic into the loop.
var loops = map[typedOp]loop{
	{ir.Add, tensor.Float32}: func(d, a, b, _ words) { each(d, a, b, func(x, y uint64) uint64 { return bits32(f32(x) + f32(y)) }) },
	{ir.Sub, tensor.Float32}: func(d, a, b, _ words) { each(d, a, b, func(x, y uint64) uint64 { return bits32(f32(x) - f32(y)) }) },
	{ir.Mul, tensor.Float32}: func(d, a, b, _ words) { each(d, a, b, func(x, y uint64) uint64 { return bits32(f32(x) * f32(y)) }) },
	{ir.Div, tensor.Float32}: func(d, a, b, _ words) { each(d, a, b, func(x, y uint64) uint64 { return bits32(f32(x) / f32(y)) }) },
	{ir.Min, tensor.Float32}: func(d, a, b, _ words) { each(d, a, b, func(x, y uint64) uint64 { return bits32(min(f32(x), f32(y))) }) },
	{ir.Max, tensor.Float32}: func(d, a, b, _ words) { each(d, a, b, func(x, y uint64) uint64 { return bits32(max(f32(x), f32(y))) }) },
	{ir.Neg, tensor.Float32}: func(d, a, b, _ words) { each(d, a, b, func(x, _ uint64) uint64 { return x ^ 1<<31 }) },
	{ir.Abs, tensor.Float32}: func(d, a, b, _ words) { each(d, a, b, func(x, _ uint64) uint64 { return x &^ (1 << 31) }) },
	{ir.Eq, tensor.Float32}:  func(d, a, b, _ words) { each(d, a, b, func(x, y uint64) uint64 { return truth(f32(x) == f32(y)) }) },
	{ir.Lt, tensor.Float32}:  func(d, a, b, _ words) { each(d, a, b, func(x, y uint64) uint64 { return truth(f32(x) < f32(y)) }) },
	{ir.Le, tensor.Float32}:  func(d, a, b, _ words) { each(d, a, b, func(x, y uint64) uint64 { return truth(f32(x) <= f32(y)) }) },

	{ir.Add, tensor.Float64}: func(d, a, b, _ words) { each(d, a, b, func(x, y uint64) uint64 { return bits64(f64(x) + f64(y)) }) },
	{ir.Sub, tensor.Float64}: func(d, a, b, _ words) { each(d, a, b, func(x, y uint64) uint64 { return bits64(f64(x) - f64(y)) }) },
	{ir.Mul, tensor.Float64}: func(d, a, b, _ words) { each(d, a, b, func(x, y uint64) uint64 { return bits64(f64(x) * f64(y)) }) },

	{ir.Add, tensor.Int32}: func(d, a, b, _ words) { each(d, a, b, func(x, y uint64) uint64 { return uint64(uint32(x + y)) }) },
	{ir.Sub, tensor.Int32}: func(d, a, b, _ words) { each(d, a, b, func(x, y uint64) uint64 { return uint64(uint32(x - y)) }) },
	{ir.Mul, tensor.Int32}: func(d, a, b, _ words) { each(d, a, b, func(x, y uint64) uint64 { return uint64(uint32(x * y)) }) },
	{ir.Shl, tensor.Int32}: func(d, a, b, _ words) {
		each(d, a, b, func(x, y uint64) uint64 { return uint64(uint32(x) << (y % 32)) })
	},
	{ir.Shr, tensor.Int32}: func(d, a, b, _ words) {
		each(d, a, b, func(x, y uint64) uint64 { return uint64(uint32(int32(x) >> (y % 32))) })
	},
	{ir.Min, tensor.Int32}: func(d, a, b, _ words) {
		each(d, a, b, func(x, y uint64) uint64 { return uint64(uint32(min(int32(x), int32(y)))) })
	},
	{ir.Max, tensor.Int32}: func(d, a, b, _ words) {
		each(d, a, b, func(x, y uint64) uint64 { return uint64(uint32(max(int32(x), int32(y)))) })
	},
	{ir.Lt, tensor.Int32}: func(d, a, b, _ words) { each(d, a, b, func(x, y uint64) uint64 { return truth(int32(x) < int32(y)) }) },
	{ir.Le, tensor.Int32}: func(d, a, b, _ words) { each(d, a, b, func(x, y uint64) uint64 { return truth(int32(x) <= int32(y)) }) },

	{ir.Shr, tensor.Uint32}:   func(d, a, b, _ words) { each(d, a, b, func(x, y uint64) uint64 { return x >> (y % 32) }) },
	{ir.MulHi, tensor.Uint32}: func(d, a, b, _ words) { each(d, a, b, func(x, y uint64) uint64 { return x * y >> 32 }) },
	{ir.Div, tensor.Uint32}: func(d, a, b, _ words) {
		each(d, a, b, func(x, y uint64) uint64 { return uint64(uint32(x)/max(uint32(y), 1)) * min(y, 1) })
	},
	{ir.Rem, tensor.Uint32}: func(d, a, b, _ words) {
		each(d, a, b, func(x, y uint64) uint64 { return uint64(uint32(x) % max(uint32(y), 1)) })
	},
	{ir.Lt, tensor.Uint32}: func(d, a, b, _ words) { each(d, a, b, func(x, y uint64) uint64 { return truth(x < y) }) },

	{ir.Add, tensor.Int64}: func(d, a, b, _ words) { each(d, a, b, func(x, y uint64) uint64 { return x + y }) },
	{ir.Sub, tensor.Int64}: func(d, a, b, _ words) { each(d, a, b, func(x, y uint64) uint64 { return x - y }) },
	{ir.Mul, tensor.Int64}: func(d, a, b, _ words) { each(d, a, b, func(x, y uint64) uint64 { return x * y }) },
	{ir.Lt, tensor.Int64}:  func(d, a, b, _ words) { each(d, a, b, func(x, y uint64) uint64 { return truth(int64(x) < int64(y)) }) },

	{ir.And, tensor.Uint64}: func(d, a, b, _ words) { each(d, a, b, func(x, y uint64) uint64 { return x & y }) },
	{ir.Or, tensor.Uint64}:  func(d, a, b, _ words) { each(d, a, b, func(x, y uint64) uint64 { return x | y }) },
	{ir.Xor, tensor.Uint64}: func(d, a, b, _ words) { each(d, a, b, func(x, y uint64) uint64 { return x ^ y }) },
	{ir.Eq, tensor.Uint64}:  func(d, a, b, _ words) { each(d, a, b, func(x, y uint64) uint64 { return truth(x == y) }) },
	{ir.Ne, tensor.Uint64}:  func(d, a, b, _ words) { each(d, a, b, func(x, y uint64) uint64 { return truth(x != y) }) },
}

func each(d, a, b words, f func(x, y uint64) uint64) {
	a, b = a[:len(d)], b[:len(d)]
	for i := range d {
		d[i] = f(a[i], b[i])
	}
}

func f32(x uint64) float32    { return math.Float32frombits(uint32(x)) }
func f64(x uint64) float64    { return math.Float64frombits(x) }
func bits32(x float32) uint64 { return uint64(math.Float32bits(x)) }
func bits64(x float64) uint64 { return math.Float64bits(x) }

func truth(b bool) uint64 {
	if b {
		return 1
	}
	return 0
}

func choose(d, cond, a, b words) {
	cond, a, b = cond[:len(d)], a[:len(d)], b[:len(d)]
	for i := range d {
		d[i] = b[i] ^ (a[i]^b[i])&-cond[i]
	}
}

// fma32 works in float64. Rounding twice goes wrong only for a sum that lands
// half way between two float32s, or among the subnormal ones.
func fma32(d, a, b, c words) {
	const halfWay, smallestNormal = 1 << 28, (1023 - 126) << 52
	a, b, c = a[:len(d)], b[:len(d)], c[:len(d)]
	for i := range d {
		sum := float64(f32(a[i]))*float64(f32(b[i])) + float64(f32(c[i]))
		if word := bits64(sum); word%(2*halfWay) == halfWay || word<<1-1 < smallestNormal<<1 {
			d[i] = ir.Eval(ir.FMA, tensor.Float32, tensor.Float32, a[i], b[i], c[i])
		} else {
			d[i] = bits32(float32(sum))
		}
	}
}
