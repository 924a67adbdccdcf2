package spirvreader

import (
	"math"
	"slices"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/ir/maths"
	"github.com/weft/weft/internal/target/spirv/spv"
)

var glslDirects = map[spv.GLSL]direct{
	spv.GLSLRound: {ir.RoundEven, 0}, spv.GLSLRoundEven: {ir.RoundEven, 0}, spv.GLSLTrunc: {ir.Trunc, 0},
	spv.GLSLFloor: {ir.Floor, 0}, spv.GLSLCeil: {ir.Ceil, 0}, spv.GLSLSqrt: {ir.Sqrt, 0},
	spv.GLSLFAbs: {ir.Abs, 0}, spv.GLSLSAbs: {ir.Abs, onSigned},
	spv.GLSLFMin: {ir.Min, 0}, spv.GLSLNMin: {ir.Min, 0}, spv.GLSLUMin: {ir.Min, 0}, spv.GLSLSMin: {ir.Min, onSigned},
	spv.GLSLFMax: {ir.Max, 0}, spv.GLSLNMax: {ir.Max, 0}, spv.GLSLUMax: {ir.Max, 0}, spv.GLSLSMax: {ir.Max, onSigned},
}

var glslMaths = map[spv.GLSL]maths.Func{
	spv.GLSLSin: maths.Sin, spv.GLSLCos: maths.Cos, spv.GLSLTan: maths.Tan, spv.GLSLAsin: maths.Asin, spv.GLSLAcos: maths.Acos,
	spv.GLSLAtan: maths.Atan, spv.GLSLSinh: maths.Sinh, spv.GLSLCosh: maths.Cosh, spv.GLSLTanh: maths.Tanh,
	spv.GLSLAsinh: maths.Asinh, spv.GLSLAcosh: maths.Acosh, spv.GLSLAtanh: maths.Atanh, spv.GLSLAtan2: maths.Atan2,
	spv.GLSLPow: maths.Pow, spv.GLSLExp: maths.Exp, spv.GLSLLog: maths.Log, spv.GLSLExp2: maths.Exp2, spv.GLSLLog2: maths.Log2,
}

var glslFormulas = map[spv.GLSL]formula{
	spv.GLSLFSign: func(r *reader, _, _ *typ, x []scalar) scalar { return r.sign(x[0]) },
	spv.GLSLSSign: func(r *reader, t, _ *typ, x []scalar) scalar { return r.sign(r.signed(t, x[0])) },
	spv.GLSLFract: func(r *reader, t, _ *typ, x []scalar) scalar { return r.fraction(t, x[0]) },
	spv.GLSLFma:   multiplyAdd,

	spv.GLSLRadians:     func(r *reader, _, _ *typ, x []scalar) scalar { return r.scaled(x[0], math.Pi/180) },
	spv.GLSLDegrees:     func(r *reader, _, _ *typ, x []scalar) scalar { return r.scaled(x[0], 180/math.Pi) },
	spv.GLSLInverseSqrt: func(r *reader, _, _ *typ, x []scalar) scalar { return r.rsqrt(x[0]) },

	spv.GLSLFClamp: clamp, spv.GLSLNClamp: clamp, spv.GLSLUClamp: clamp,
	spv.GLSLSClamp: func(r *reader, t, _ *typ, x []scalar) scalar {
		return clamp(r, t, t, mapped(x, func(v scalar) scalar { return r.signed(t, v) }))
	},
	spv.GLSLFMix: func(r *reader, _, _ *typ, x []scalar) scalar {
		return r.MultiplyAdd(x[1], x[2], r.Mul(x[0], r.Sub(r.like(x[0], 1), x[2])))
	},
	spv.GLSLStep: func(r *reader, _, _ *typ, x []scalar) scalar {
		return r.Select(r.less(x[1], x[0]), r.like(x[0], 0), r.like(x[0], 1))
	},
	spv.GLSLSmoothStep: func(r *reader, _, _ *typ, x []scalar) scalar {
		t := clamp(r, nil, nil, []scalar{r.Op(ir.Div, r.Sub(x[2], x[0]), r.Sub(x[1], x[0])), r.like(x[0], 0), r.like(x[0], 1)})
		return r.Mul(r.Mul(t, t), r.MultiplyAdd(t, r.like(t, -2), r.like(t, 3)))
	},
	spv.GLSLLdexp: func(r *reader, _, _ *typ, x []scalar) scalar { return r.ldexp(x[0], r.Convert(x[1], ir.I32.Elem)) },

	spv.GLSLFindUMsb: func(r *reader, _, _ *typ, x []scalar) scalar { return r.highestBit(x[0]) },
	spv.GLSLFindILsb: func(r *reader, _, _ *typ, x []scalar) scalar { return r.lowestBit(x[0]) },
	spv.GLSLFindSMsb: func(r *reader, t, _ *typ, x []scalar) scalar {
		v := r.signed(t, x[0])
		return r.highestBit(r.Op(ir.Xor, v, r.OpInt(ir.Shr, v, t.bits-1)))
	},
}

// packing is how fractions are stored as integers.
type packing struct {
	channels, bits int
	signed         bool
}

func (p packing) channel() *typ {
	return &typ{op: spv.OpTypeInt, bits: p.bits, signed: p.signed, size: [2]int{1, p.bits / 8}}
}

// packings holds the formats of the instructions that pack a vector into a word, or unpack it.
var packings = map[spv.GLSL]struct {
	packing
	packs bool
}{
	spv.GLSLPackSnorm4x8: {packing{4, 8, true}, true}, spv.GLSLUnpackSnorm4x8: {packing{4, 8, true}, false},
	spv.GLSLPackUnorm4x8: {packing{4, 8, false}, true}, spv.GLSLUnpackUnorm4x8: {packing{4, 8, false}, false},
	spv.GLSLPackSnorm2x16: {packing{2, 16, true}, true}, spv.GLSLUnpackSnorm2x16: {packing{2, 16, true}, false},
	spv.GLSLPackUnorm2x16: {packing{2, 16, false}, true}, spv.GLSLUnpackUnorm2x16: {packing{2, 16, false}, false},
}

// multiplyAdd also takes integers, against SPIR-V's rules, as Slang writes it for HLSL's mad.
func multiplyAdd(r *reader, from, to *typ, x []scalar) scalar {
	if from.op == spv.OpTypeInt && len(x) == 3 {
		product := direct{op: ir.Mul}.apply(r, from, to, x[:2])
		return direct{op: ir.Add}.apply(r, from, to, []scalar{product, x[2]})
	}
	if r.Builder.Caps.SplitsFMA && from.bits < 64 { // Shaders ask only for speed. Go's math.FMA is of float64.
		return direct{op: ir.MultiplyAdd}.apply(r, from, to, x)
	}
	return direct{op: ir.FMA}.apply(r, from, to, x)
}

func clamp(r *reader, _, _ *typ, x []scalar) scalar {
	return r.combine(ir.Min, r.combine(ir.Max, x[0], x[1]), x[2])
}

func (r *reader) sign(x scalar) scalar {
	zero := r.zero(x.Type)
	return r.Select(r.less(zero, x), r.like(x, 1), r.Select(r.less(x, zero), r.like(x, -1), zero))
}

func (r *reader) rsqrt(x scalar) scalar {
	if r.Options.Caps.Estimates && x.Type == ir.F32 && !r.floats.preserving {
		return r.Op(ir.RsqrtEstimate, x)
	}
	return maths.Call(r.Builder, maths.Rsqrt, x)
}

// highestBit and lowestBit return -1 for 0.
func (r *reader) highestBit(x scalar) scalar {
	return r.Sub(r.Int(x.Type, int64(x.Type.Elem.Bits()-1)), r.Op(ir.LeadingZeros, x))
}

func (r *reader) lowestBit(x scalar) scalar { return r.highestBit(r.and(x, r.Op(ir.Neg, x))) }

// floatFields returns the unsigned type of a float's bits, the width of its fraction and its bias.
func floatFields(x scalar) (bits ir.Type, fraction, bias int) {
	if x.Type == ir.F64 {
		return ir.U64, 52, 1023
	}
	return ir.U32, 23, 127
}

// ldexp scales in three steps, each by a normal number.
func (r *reader) ldexp(x, exponent scalar) scalar {
	bits, fraction, bias := floatFields(x)
	for range 3 {
		step := r.OpInt(ir.Max, r.OpInt(ir.Min, exponent, bias), 1-bias)
		x = r.Mul(x, r.Bitcast(r.OpInt(ir.Shl, r.Convert(r.OpInt(ir.Add, step, bias), bits.Elem), fraction), x.Type.Elem))
		exponent = r.Sub(exponent, step)
	}
	return x
}

// exponent returns the power of two that brings x between 0.5 and 1, or 0 for zero.
func (r *reader) exponent(x scalar) scalar {
	bits, fraction, bias := floatFields(x)
	small := r.less(r.Op(ir.Abs, x), r.like(x, 1))
	normal := r.Op(ir.Abs, r.Select(small, r.scaled(x, math.Ldexp(1, fraction)), x))
	field := r.Convert(r.OpInt(ir.Shr, r.Bitcast(normal, bits.Elem), fraction), ir.I32.Elem)
	exponent := r.Sub(field, r.Select(small, r.Int(ir.I32, int64(bias-1+fraction)), r.Int(ir.I32, int64(bias-1))))
	return r.Select(r.Op(ir.Eq, x, r.like(x, 0)), r.zero(ir.I32), exponent)
}

// extended computes an instruction of GLSL.std.450.
func (r *reader) extended(op spv.GLSL, t *typ, x []id) []scalar {
	if op == spv.GLSLFindUMsb && r.language == hlsl && r.data(x[0]).component().signed {
		op = spv.GLSLFindSMsb // Older releases of DXC write the unsigned one for every firstbithigh.
	}
	if op == spv.GLSLSAbs && r.language == slang && !t.component().signed {
		return r.data(x[0]).parts // Slang writes it for unsigned numbers too.
	}
	if d, ok := glslDirects[op]; ok {
		return r.eachComponent(t, x, d.apply)
	} else if f := glslFormulas[op]; f != nil {
		return r.eachComponent(t, x, f)
	} else if f, ok := glslMaths[op]; ok {
		return r.eachComponent(t, x, func(r *reader, _, _ *typ, x []scalar) scalar { return maths.Call(r.Builder, f, x...) })
	}
	if glslSignatures[op] == nil {
		unsupported("%v of GLSL.std.450", op)
	}
	v := r.data(x[0])
	if p, ok := packings[op]; ok {
		packed := vectorOf(spv.OpTypeInt, p.bits, p.channels)
		if !p.packs {
			return mapped(r.reinterpret(v, packed), func(x scalar) scalar { return r.fromNormalised(p.channel(), x) })
		}
		return r.reinterpret(value{typ: packed, parts: mapped(v.parts, func(x scalar) scalar { return r.toNormalised(p.channel(), x) })}, t)
	}
	switch halves := vectorOf(spv.OpTypeFloat, 16, 2); op {
	case spv.GLSLPackHalf2x16:
		if r.isHLSL() {
			v.parts = mapped(v.parts, r.halfTowardZero)
		}
		return r.reinterpret(value{typ: halves, parts: v.parts}, t)
	case spv.GLSLUnpackHalf2x16:
		return r.reinterpret(v, halves)
	case spv.GLSLPackDouble2x32, spv.GLSLUnpackDouble2x32:
		return r.reinterpret(v, t)
	case spv.GLSLModf, spv.GLSLModfStruct, spv.GLSLFrexp, spv.GLSLFrexpStruct:
		return r.split(op, t, v, x[1:])
	}
	return mapped(r.geometry(op, v, mapped(x[1:], r.data)), func(x scalar) scalar { return r.fit(t.component(), x) })
}

// split computes Modf and Frexp, whose second result is a member of t or is stored through a pointer.
func (r *reader) split(op spv.GLSL, t *typ, v value, pointers []id) []scalar {
	var first, second []scalar
	for _, x := range v.parts {
		if op == spv.GLSLModf || op == spv.GLSLModfStruct {
			first, second = append(first, r.Sub(x, r.Op(ir.Trunc, x))), append(second, r.Op(ir.Trunc, x))
		} else {
			first, second = append(first, r.ldexp(x, r.Op(ir.Neg, r.exponent(x)))), append(second, r.toWord(r.exponent(x)))
		}
	}
	if t.op == spv.OpTypeStruct {
		return append(first, second...)
	}
	r.store(r.pointerTo(pointers[0]), value{parts: second})
	return first
}

func (r *reader) geometry(op spv.GLSL, v value, others []value) []scalar {
	x := v.parts
	each := func(f func(i int) scalar) []scalar {
		parts := make([]scalar, len(x))
		for i := range parts {
			parts[i] = f(i)
		}
		return parts
	}
	switch op {
	case spv.GLSLDistance:
		x = each(func(i int) scalar { return r.Sub(x[i], others[0].parts[i]) })
		fallthrough
	case spv.GLSLLength:
		if len(x) == 1 {
			return []scalar{r.Op(ir.Abs, x[0])}
		}
		return []scalar{r.Op(ir.Sqrt, r.dot(x, x))}
	case spv.GLSLNormalize:
		return each(func(i int) scalar { return r.Mul(x[i], r.rsqrt(r.dot(x, x))) })
	case spv.GLSLCross:
		y := others[0].parts
		return each(func(i int) scalar { return r.Sub(r.Mul(x[(i+1)%3], y[(i+2)%3]), r.Mul(x[(i+2)%3], y[(i+1)%3])) })
	case spv.GLSLFaceForward:
		facing := r.less(r.dot(others[1].parts, others[0].parts), r.like(x[0], 0))
		return each(func(i int) scalar { return r.Select(facing, x[i], r.Op(ir.Neg, x[i])) })
	case spv.GLSLReflect:
		normal := others[0].parts
		return each(func(i int) scalar { return r.MultiplyAdd(r.scaled(r.dot(normal, x), -2), normal[i], x[i]) })
	case spv.GLSLRefract:
		normal, ratio, one := others[0].parts, r.Convert(others[1].parts[0], x[0].Type.Elem), r.like(x[0], 1)
		cos := r.dot(normal, x)
		k := r.Sub(one, r.Mul(r.Mul(ratio, ratio), r.Sub(one, r.Mul(cos, cos))))
		bend := r.MultiplyAdd(ratio, cos, r.Op(ir.Sqrt, k))
		return each(func(i int) scalar {
			return r.Select(r.less(k, r.like(k, 0)), r.like(k, 0), r.Sub(r.Mul(ratio, x[i]), r.Mul(bend, normal[i])))
		})
	case spv.GLSLDeterminant:
		return []scalar{r.determinant(v.columns())}
	case spv.GLSLMatrixInverse:
		m := v.columns()
		return each(func(i int) scalar { return r.Op(ir.Div, r.cofactor(m, i%len(m), i/len(m)), r.determinant(m)) })
	}
	unsupported("%v of GLSL.std.450", op)
	return nil
}

func (r *reader) determinant(m [][]scalar) scalar {
	if len(m) == 1 {
		return m[0][0]
	}
	cofactors := make([]scalar, len(m))
	for row := range cofactors {
		cofactors[row] = r.cofactor(m, 0, row)
	}
	return r.dot(m[0], cofactors)
}

func (r *reader) cofactor(m [][]scalar, column, row int) scalar {
	minor := mapped(slices.Concat(m[:column], m[column+1:]), func(c []scalar) []scalar { return slices.Concat(c[:row], c[row+1:]) })
	if (column+row)%2 == 1 {
		return r.Op(ir.Neg, r.determinant(minor))
	}
	return r.determinant(minor)
}

// normalisedOne returns the integer of type t that stands for 1.
func normalisedOne(t *typ) float64 {
	if t.signed {
		return float64(int(1)<<(t.bits-1) - 1)
	}
	return float64(int(1)<<t.bits - 1)
}

func (r *reader) fromNormalised(t *typ, x scalar) scalar {
	if t.signed {
		x = r.signed(t, x)
	}
	x = r.Convert(x, ir.F32.Elem)
	return r.combine(ir.Max, r.Op(ir.Div, x, r.like(x, normalisedOne(t))), r.like(x, -1))
}

func (r *reader) toNormalised(t *typ, x scalar) scalar {
	low := r.like(x, 0)
	if t.signed {
		low = r.like(x, -1)
	}
	x = r.Op(ir.Min, r.Op(ir.Max, x, low), r.like(x, 1)) // NaN stays, and converts to 0.
	return r.fit(t, r.Convert(r.Op(ir.RoundEven, r.scaled(x, normalisedOne(t))), ir.I32.Elem))
}
