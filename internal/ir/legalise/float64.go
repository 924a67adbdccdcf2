package legalise

import (
	"math"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/tensor"
)

// The layout of a float64's high word.
const (
	highFractionBits = 20
	doubleBias       = 1023
)

// SoftenFloat64 returns k with sums, products and words in place of each float64 Sqrt, Floor, Ceil, Trunc and RoundEven.
func SoftenFloat64(k *ir.Kernel) *ir.Kernel {
	rounding := func(op ir.Op) func(*rewriter, ...*ir.Value) *ir.Value {
		return func(r *rewriter, x ...*ir.Value) *ir.Value { return r.roundDouble(op, x[0]) }
	}
	return expand(k, tensor.Float64, rules{
		ir.Sqrt:      (*rewriter).doubleRoot,
		ir.Floor:     rounding(ir.Floor),
		ir.Ceil:      rounding(ir.Ceil),
		ir.Trunc:     rounding(ir.Trunc),
		ir.RoundEven: rounding(ir.RoundEven),
	})
}

func (r *rewriter) roundDouble(op ir.Op, x *ir.Value) *ir.Value {
	const allWhole = 0x1p52 // Beside it a sum has no fraction, so the addition does the rounding.
	size := r.Op(ir.Abs, x)
	big := r.Float(x.Type, allWhole)
	one := r.Float(x.Type, 1)
	whole := r.Select(r.below(size, allWhole), r.Sub(r.Add(size, big), big), size)
	down := r.Select(r.Op(ir.Lt, size, whole), r.Sub(whole, one), whole)
	up := r.Select(r.Op(ir.Lt, whole, size), r.Add(whole, one), whole)
	switch op {
	case ir.Trunc:
		whole = down
	case ir.Floor:
		whole = r.Select(r.below(x, 0), up, down)
	case ir.Ceil:
		whole = r.Select(r.below(x, 0), down, up)
	}
	sign := r.OpInt(ir.And, r.Op(ir.HighWord, x), math.MinInt32)
	return r.Op(ir.JoinWords, r.Op(ir.LowWord, whole), r.Op(ir.Or, r.Op(ir.HighWord, whole), sign))
}

// doubleRoot brings x to [1, 4), refines float32's estimate by Goldschmidt's iteration, and corrects it by its residual.
func (r *rewriter) doubleRoot(args ...*ir.Value) *ir.Value {
	tiny := r.below(args[0], 0x1p-900)
	x := r.scaleIf(tiny, args[0], 0x1p200)
	high := r.Bitcast(r.Op(ir.HighWord, x), tensor.Int32)
	half := r.OpInt(ir.Shr, r.OpInt(ir.Sub, r.OpInt(ir.Shr, high, highFractionBits), doubleBias), 1)
	timesPowerOfTwo := func(x, exponent *ir.Value) *ir.Value {
		step := r.Bitcast(r.OpInt(ir.Shl, exponent, highFractionBits), word)
		return r.Op(ir.JoinWords, r.Op(ir.LowWord, x), r.Add(r.Op(ir.HighWord, x), step))
	}
	m := timesPowerOfTwo(x, r.OpInt(ir.Mul, half, -2))

	inverse := r.Convert(r.Op(ir.RsqrtEstimate, r.Convert(m, tensor.Float32)), tensor.Float64)
	root := r.Mul(m, inverse)
	halfInverse := r.times(inverse, 0.5)
	for range 2 { // Each doubles the 22 bits that are right.
		lacking := r.Sub(r.Float(x.Type, 0.5), r.Mul(root, halfInverse))
		root = r.Add(root, r.Mul(root, lacking))
		halfInverse = r.Add(halfInverse, r.Mul(halfInverse, lacking))
	}
	root = r.Add(root, r.Mul(r.fma(r.neg(root), root, m), halfInverse))

	root = r.scaleIf(tiny, timesPowerOfTwo(root, half), 0x1p-100)
	root = r.Select(r.Op(ir.Lt, r.Float(x.Type, 0), x), root, r.Float(x.Type, math.NaN()))
	return r.Select(r.isOwnRoot(x), x, root)
}
