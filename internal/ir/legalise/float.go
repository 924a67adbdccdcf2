package legalise

import (
	"math"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/tensor"
)

// expand returns k with a rule's result in place of each instruction of some ops that gives type t.
func expand(k *ir.Kernel, t tensor.DType, rules rules) *ir.Kernel {
	hasRule := func(in *ir.Instr) bool { return rules[in.Op] != nil && in.Results[0].Type.Elem == t }
	if !uses(k, hasRule) {
		return k
	}
	r := newRewriter(k)
	return r.run(k, func(in *ir.Instr) []*ir.Value {
		if !hasRule(in) {
			return r.copy(in)
		}
		return []*ir.Value{rules[in.Op](r, r.flatten(in.Args)...)}
	})
}

type rules = map[ir.Op]func(*rewriter, ...*ir.Value) *ir.Value

func (r *rewriter) fma(a, b, c *ir.Value) *ir.Value { return r.Op(ir.FMA, a, b, c) }
func (r *rewriter) neg(x *ir.Value) *ir.Value       { return r.Op(ir.Neg, x) }

func (r *rewriter) times(x *ir.Value, c float64) *ir.Value { return r.Mul(x, r.Float(x.Type, c)) }
func (r *rewriter) below(x *ir.Value, c float64) *ir.Value { return r.Op(ir.Lt, x, r.Float(x.Type, c)) }
func (r *rewriter) equals(x *ir.Value, c float64) *ir.Value {
	return r.Op(ir.Eq, x, r.Float(x.Type, c))
}

// isNonZero does not hold for NaN.
func (r *rewriter) isNonZero(x *ir.Value) *ir.Value {
	return r.Op(ir.Lt, r.Float(x.Type, 0), r.Op(ir.Abs, x))
}

// scaleIf returns x*c where cond holds, and else x.
func (r *rewriter) scaleIf(cond, x *ir.Value, c float64) *ir.Value {
	return r.Select(cond, r.times(x, c), x)
}

// RefineEstimates returns k with each float32 Div and Sqrt made of the hardware's estimate and a correction
// by its exact residual, as Markstein showed. Subnormal operands and results may be flushed.
// splitsFMA says that SplitFMA will follow.
func RefineEstimates(k *ir.Kernel, splitsFMA bool) *ir.Kernel {
	quotient := func(r *rewriter, args ...*ir.Value) *ir.Value { return r.quotient(args[0], args[1], splitsFMA) }
	return expand(k, tensor.Float32, rules{ir.Div: quotient, ir.Sqrt: (*rewriter).root})
}

func (r *rewriter) quotient(a, b *ir.Value, splitsFMA bool) *ir.Value {
	number := func(x float64) *ir.Value { return r.Float(a.Type, x) }
	correct := func(q, residual, reciprocal *ir.Value) *ir.Value {
		if !splitsFMA {
			return r.fma(residual, reciprocal, q)
		}
		// A split FMA breaks a tie by terms 2⁷² times smaller than q, which must not be flushed.
		const small, lift = 0x1p-32, 0x1p80
		isSmall := r.below(r.Op(ir.Abs, q), small)
		lifted := r.fma(r.scaleIf(isSmall, residual, lift), reciprocal, r.scaleIf(isSmall, q, lift))
		return r.scaleIf(isSmall, lifted, 1/lift)
	}

	// Scaling keeps the reciprocal and the residual normal, and the rough quotient finite where the exact one is.
	size := r.Op(ir.Abs, b)
	scale := r.Select(r.Op(ir.Lt, number(0x1p64), size), number(0x1p-62), number(1))
	scale = r.Select(r.below(size, 0x1p-64), number(0x1p64), scale)
	b = r.Mul(b, scale)
	tiny := r.below(r.Op(ir.Abs, a), 0x1p-32)
	a = r.Mul(a, r.Select(tiny, number(0x1p64), number(0x1p-2)))
	scale = r.Mul(scale, r.Select(tiny, number(0x1p-64), number(0x1p2)))

	rough := r.Op(ir.RecipEstimate, b)
	reciprocal := rough
	for range 2 { // One of Newton's steps leaves a few reciprocals misrounded.
		reciprocal = correct(reciprocal, r.fma(r.neg(b), reciprocal, number(1)), reciprocal)
	}
	// If b's fraction is all ones, those steps may stop at a tie, one place short.
	const fraction = 1<<fractionBits - 1
	allOnes := r.OpInt(ir.Eq, r.OpInt(ir.And, r.Bitcast(b, word), fraction), fraction)
	reciprocal = r.Bitcast(r.Op(ir.Or, r.Bitcast(reciprocal, word), r.Convert(allOnes, word)), tensor.Float32)
	q := r.Mul(a, reciprocal)
	q = correct(q, r.fma(r.neg(b), q, a), reciprocal)
	// Zeros and infinities leave a NaN above, or lose their sign.
	return r.Mul(r.Select(r.isNonZero(q), q, r.Mul(a, rough)), scale)
}

func (r *rewriter) root(args ...*ir.Value) *ir.Value {
	// Scaling keeps the residual normal, and the root's square finite.
	small := r.below(args[0], 1)
	either := func(ifSmall float64) *ir.Value {
		return r.Select(small, r.Float(args[0].Type, ifSmall), r.Float(args[0].Type, 1/ifSmall))
	}
	x := r.Mul(args[0], either(0x1p64))
	inverse := r.Op(ir.RsqrtEstimate, x)
	root := r.Mul(x, inverse)
	root = r.fma(r.fma(r.neg(root), root, x), r.times(inverse, 0.5), root)
	return r.Select(r.isOwnRoot(x), x, r.Mul(root, either(0x1p-32)))
}

func (r *rewriter) isOwnRoot(x *ir.Value) *ir.Value {
	return r.Op(ir.Or, r.equals(x, 0), r.equals(x, math.Inf(1)))
}
