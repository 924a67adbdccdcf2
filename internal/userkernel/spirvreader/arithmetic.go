package spirvreader

import (
	"math"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/ir/maths"
	"github.com/weft/weft/internal/target/spirv/spv"
)

// direct is an instruction that is one of kernel IR's.
type direct struct {
	op    ir.Op
	flags uint8
}

const (
	onSigned = 1 << iota // its integer operands are signed
	swapped
	negated
)

var directs = map[spv.Op]direct{
	spv.OpSNegate: {ir.Neg, 0}, spv.OpFNegate: {ir.Neg, 0}, spv.OpIAdd: {ir.Add, 0}, spv.OpFAdd: {ir.Add, 0},
	spv.OpISub: {ir.Sub, 0}, spv.OpFSub: {ir.Sub, 0}, spv.OpIMul: {ir.Mul, 0}, spv.OpFMul: {ir.Mul, 0},
	spv.OpVectorTimesScalar: {ir.Mul, 0}, spv.OpMatrixTimesScalar: {ir.Mul, 0}, spv.OpFmaKHR: {ir.FMA, 0},
	spv.OpUDiv: {ir.Div, 0}, spv.OpSDiv: {ir.Div, onSigned}, spv.OpFDiv: {ir.Div, 0},
	spv.OpUMod: {ir.Rem, 0}, spv.OpSRem: {ir.Rem, onSigned},
	spv.OpBitwiseAnd: {ir.And, 0}, spv.OpBitwiseOr: {ir.Or, 0}, spv.OpBitwiseXor: {ir.Xor, 0}, spv.OpNot: {ir.Not, 0},
	spv.OpBitCount:   {ir.PopCount, 0},
	spv.OpLogicalAnd: {ir.And, 0}, spv.OpLogicalOr: {ir.Or, 0}, spv.OpLogicalNot: {ir.Not, 0},
	spv.OpLogicalEqual: {ir.Eq, 0}, spv.OpLogicalNotEqual: {ir.Ne, 0}, spv.OpIEqual: {ir.Eq, 0}, spv.OpINotEqual: {ir.Ne, 0},
	spv.OpULessThan: {ir.Lt, 0}, spv.OpULessThanEqual: {ir.Le, 0},
	spv.OpUGreaterThan: {ir.Lt, swapped}, spv.OpUGreaterThanEqual: {ir.Le, swapped},
	spv.OpSLessThan: {ir.Lt, onSigned}, spv.OpSLessThanEqual: {ir.Le, onSigned},
	spv.OpSGreaterThan: {ir.Lt, onSigned | swapped}, spv.OpSGreaterThanEqual: {ir.Le, onSigned | swapped},
	spv.OpFOrdEqual: {ir.Eq, 0}, spv.OpFUnordNotEqual: {ir.Ne, 0},
	spv.OpFOrdLessThan: {ir.Lt, 0}, spv.OpFOrdLessThanEqual: {ir.Le, 0},
	spv.OpFOrdGreaterThan: {ir.Lt, swapped}, spv.OpFOrdGreaterThanEqual: {ir.Le, swapped},
	spv.OpFUnordLessThan: {ir.Le, swapped | negated}, spv.OpFUnordLessThanEqual: {ir.Lt, swapped | negated},
	spv.OpFUnordGreaterThan: {ir.Le, negated}, spv.OpFUnordGreaterThanEqual: {ir.Lt, negated},
}

// formula computes one component of a result of type to, from operands whose first has type from.
type formula func(r *reader, from, to *typ, x []scalar) scalar

var formulas = map[spv.Op]formula{
	spv.OpConvertFToU: convert, spv.OpConvertUToF: convert, spv.OpUConvert: convert, spv.OpFConvert: convert,
	spv.OpConvertSToF: convertSigned, spv.OpSConvert: convertSigned,
	spv.OpConvertFToS: func(r *reader, _, to *typ, x []scalar) scalar {
		return r.Convert(x[0], r.signed(to, r.zero(to.held())).Type.Elem)
	},
	spv.OpQuantizeToF16: func(r *reader, _, _ *typ, x []scalar) scalar {
		half := r.Op(ir.FromHalf, r.Op(ir.ToHalf, x[0]))
		return r.Select(r.less(r.Op(ir.Abs, half), r.like(half, 0x1p-14)), r.scaled(half, 0), half)
	},
	spv.OpSMod: func(r *reader, t, _ *typ, x []scalar) scalar {
		divisor := r.signed(t, x[1])
		return r.withSignOf(divisor, r.Op(ir.Rem, r.signed(t, x[0]), divisor))
	},
	spv.OpFRem: func(r *reader, _, _ *typ, x []scalar) scalar { return maths.Call(r.Builder, maths.FMod, x[0], x[1]) },
	spv.OpFMod: func(r *reader, _, _ *typ, x []scalar) scalar {
		return r.withSignOf(x[1], maths.Call(r.Builder, maths.FMod, x[0], x[1]))
	},
	spv.OpIsNan: func(r *reader, _, _ *typ, x []scalar) scalar { return r.Op(ir.Ne, x[0], x[0]) },
	spv.OpIsInf: func(r *reader, _, _ *typ, x []scalar) scalar {
		return r.Op(ir.Eq, r.Op(ir.Abs, x[0]), r.like(x[0], math.Inf(1)))
	},
	spv.OpFOrdNotEqual: func(r *reader, _, _ *typ, x []scalar) scalar { return r.or(r.less(x[0], x[1]), r.less(x[1], x[0])) },
	spv.OpFUnordEqual: func(r *reader, _, _ *typ, x []scalar) scalar {
		return r.not(r.or(r.less(x[0], x[1]), r.less(x[1], x[0])))
	},
	spv.OpShiftLeftLogical:     func(r *reader, _, _ *typ, x []scalar) scalar { return r.shift(ir.Shl, x[0], x[1]) },
	spv.OpShiftRightLogical:    func(r *reader, _, _ *typ, x []scalar) scalar { return r.shift(ir.Shr, x[0], x[1]) },
	spv.OpShiftRightArithmetic: func(r *reader, t, _ *typ, x []scalar) scalar { return r.shift(ir.Shr, r.signed(t, x[0]), x[1]) },
	spv.OpBitFieldInsert: func(r *reader, _, _ *typ, x []scalar) scalar {
		field := r.shift(ir.Shl, r.lowBits(x[0].Type, x[3]), x[2])
		return r.or(r.and(x[0], r.not(field)), r.and(r.shift(ir.Shl, x[1], x[2]), field))
	},
	spv.OpBitFieldUExtract: func(r *reader, _, _ *typ, x []scalar) scalar {
		return r.and(r.shift(ir.Shr, x[0], x[1]), r.lowBits(x[0].Type, x[2]))
	},
	spv.OpBitFieldSExtract: func(r *reader, _, _ *typ, x []scalar) scalar {
		mask := r.lowBits(x[0].Type, x[2])
		sign := r.Op(ir.Xor, mask, r.OpInt(ir.Shr, mask, 1))
		return r.Sub(r.Op(ir.Xor, r.and(r.shift(ir.Shr, x[0], x[1]), mask), sign), sign)
	},
	spv.OpBitReverse: func(r *reader, t, _ *typ, x []scalar) scalar {
		v := x[0]
		for width := 1; width < t.bits; width *= 2 {
			mask := r.Bits(v.Type, math.MaxUint64/(1<<width+1))
			v = r.or(r.OpInt(ir.Shl, r.and(v, mask), width), r.and(r.OpInt(ir.Shr, v, width), mask))
		}
		return v
	},
}

// pairs holds the instructions that give a struct of two numbers: the first is direct, and the second has a formula.
var pairs = map[spv.Op]struct {
	first  ir.Op
	second formula
}{
	spv.OpIAddCarry: {ir.Add, func(r *reader, t, _ *typ, x []scalar) scalar {
		return r.Convert(r.less(r.fit(t, r.Add(x[0], x[1])), x[0]), x[0].Type.Elem)
	}},
	spv.OpISubBorrow:   {ir.Sub, func(r *reader, _, _ *typ, x []scalar) scalar { return r.Convert(r.less(x[0], x[1]), x[0].Type.Elem) }},
	spv.OpUMulExtended: {ir.Mul, func(r *reader, t, _ *typ, x []scalar) scalar { return r.upperHalf(t, x[0], x[1]) }},
	spv.OpSMulExtended: {ir.Mul, func(r *reader, t, _ *typ, x []scalar) scalar {
		return r.upperHalf(t, r.signed(t, x[0]), r.signed(t, x[1]))
	}},
}

func convert(r *reader, _, to *typ, x []scalar) scalar { return r.Convert(x[0], to.held().Elem) }

func convertSigned(r *reader, from, to *typ, x []scalar) scalar {
	return r.Convert(r.signed(from, x[0]), to.held().Elem)
}

func (r *reader) shift(op ir.Op, x, count scalar) scalar {
	return r.Op(op, x, r.Convert(count, x.Type.Elem))
}

// lowBits returns a mask of count bits, which may be all of them.
func (r *reader) lowBits(t ir.Type, count scalar) scalar {
	ones := r.Int(t, -1)
	return r.Select(r.OpInt(ir.Lt, count, t.Elem.Bits()), r.not(r.shift(ir.Shl, ones, count)), ones)
}

func (r *reader) upperHalf(t *typ, x, y scalar) scalar {
	if t.bits < 32 {
		return r.OpInt(ir.Shr, r.Mul(x, y), t.bits)
	}
	return r.Op(ir.MulHi, x, y)
}

// withSignOf turns a remainder into one with the sign of its divisor.
func (r *reader) withSignOf(divisor, remainder scalar) scalar {
	zero := r.zero(divisor.Type)
	differs := r.and(r.Op(ir.Ne, remainder, zero), r.Op(ir.Ne, r.less(remainder, zero), r.less(divisor, zero)))
	return r.Select(differs, r.Add(remainder, divisor), remainder)
}

// combine is Op, but a float's Min and Max ignore a NaN, as in Direct3D.
func (r *reader) combine(op ir.Op, x, y scalar) scalar {
	if op != ir.Min && op != ir.Max || !x.Type.Elem.IsFloat() {
		return r.Op(op, x, y)
	}
	wins := r.less(x, y)
	if op == ir.Max {
		wins = r.less(y, x)
	}
	return r.Select(r.or(wins, r.Op(ir.Ne, y, y)), x, y)
}

// eachComponent applies f across operands, of which a scalar serves every component.
func (r *reader) eachComponent(t *typ, operands []id, f formula) []scalar {
	args := mapped(operands, r.data)
	parts := r.zeros(t)
	for i := range parts {
		x := mapped(args, func(arg value) scalar {
			if !arg.isScalar() && len(arg.parts) != len(parts) {
				r.malformed("its operands differ in length from its result")
			}
			return arg.parts[i%len(arg.parts)]
		})
		parts[i] = r.fit(t.component(), f(r, args[0].component(), t.component(), x))
	}
	return parts
}

func (d direct) apply(r *reader, from, _ *typ, x []scalar) scalar {
	if len(x) != d.op.Arity() || !d.op.Takes(x[0].Type.Elem) || x[0].Type != x[len(x)-1].Type {
		r.malformed("its operands are of the wrong number or type")
	}
	if d.flags&onSigned != 0 {
		x = mapped(x, func(v scalar) scalar { return r.signed(from, v) })
	}
	if d.flags&swapped != 0 {
		x[0], x[1] = x[1], x[0]
	}
	if d.flags&negated != 0 {
		return r.not(r.combine(d.op, x[0], x[1]))
	} else if len(x) == 2 {
		return r.combine(d.op, x[0], x[1])
	}
	return r.Op(d.op, x...)
}

// arithmetic computes a component-wise instruction. Unless it is exact, a sum
// takes in the product that it adds, as on a GPU.
func (r *reader) arithmetic(op spv.Op, t *typ, x []uint32) []scalar {
	if f := r.direct3DFormula(op); f != nil {
		return r.eachComponent(t, x, f)
	}
	if d, ok := directs[op]; ok {
		parts := r.eachComponent(t, x, d.apply)
		for i, part := range parts {
			if r.rounding {
				r.exact[part] = true
			} else if op == spv.OpFAdd || op == spv.OpFSub {
				parts[i] = r.contracted(part)
			}
		}
		return parts
	}
	if f := formulas[op]; f != nil {
		return r.eachComponent(t, x, f)
	}
	pair, ok := pairs[op]
	if !ok {
		unsupported("%v", op)
	}
	return append(r.eachComponent(t.members[0].typ, x, direct{op: pair.first}.apply), r.eachComponent(t.members[1].typ, x, pair.second)...)
}

func (r *reader) contracted(sum scalar) scalar {
	in := sum.Def
	if in == nil || in.Op != ir.Add && in.Op != ir.Sub {
		return sum
	}
	for side, term := range in.Args {
		if term.Def == nil || term.Def.Op != ir.Mul || r.exact[term] {
			continue
		}
		factor, other := term.Def.Args[1], in.Args[1-side]
		if in.Op == ir.Sub && side == 0 {
			other = r.Op(ir.Neg, other)
		} else if in.Op == ir.Sub {
			factor = r.Op(ir.Neg, factor)
		}
		return r.MultiplyAdd(term.Def.Args[0], factor, other)
	}
	return sum
}
