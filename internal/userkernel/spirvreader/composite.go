package spirvreader

import (
	"math"
	"slices"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/target/spirv/spv"
)

// composite computes an instruction that moves or multiplies the parts of
// vectors, matrices and structs, and returns nil for any other.
func (r *reader) composite(op spv.Op, t *typ, x []uint32) []scalar {
	switch op {
	case spv.OpCompositeConstruct:
		parts := []scalar{}
		for _, name := range x {
			parts = append(parts, r.data(name).parts...)
			r.spend(len(r.data(name).parts))
		}
		return parts
	case spv.OpCompositeExtract:
		return r.part(r.data(x[0]), x[1:])
	case spv.OpCompositeInsert:
		into := r.data(x[1])
		into.parts = slices.Clone(into.parts)
		replaced, with := r.part(into, x[2:]), r.data(x[0]).parts
		if len(replaced) != len(with) {
			r.malformed("%%%d does not fit that place", x[0])
		}
		copy(replaced, with)
		return into.parts
	case spv.OpVectorShuffle:
		both := slices.Concat(r.data(x[0]).parts, r.data(x[1]).parts)
		return mapped(x[2:], func(i uint32) scalar {
			if i == math.MaxUint32 {
				return r.zero(both[0].Type)
			} else if int(i) >= len(both) {
				r.malformed("its operands have no component %d", i)
			}
			return both[i]
		})
	case spv.OpVectorExtractDynamic:
		found := r.zeros(t)
		for i, part := range r.data(x[0]).parts {
			found[0] = r.Select(r.OpInt(ir.Eq, r.scalar(x[1]), i), part, found[0])
		}
		return found
	case spv.OpVectorInsertDynamic:
		parts := slices.Clone(r.data(x[0]).parts)
		for i := range parts {
			parts[i] = r.Select(r.OpInt(ir.Eq, r.scalar(x[2]), i), r.scalar(x[1]), parts[i])
		}
		return parts
	case spv.OpSelect:
		cond, a, b := r.data(x[0]).parts, r.data(x[1]).parts, slices.Clone(r.data(x[2]).parts)
		for i := range b {
			b[i] = r.Select(cond[i%len(cond)], a[i], b[i])
		}
		return b
	case spv.OpAny:
		return []scalar{r.fold(ir.Or, r.data(x[0]).parts)}
	case spv.OpAll:
		return []scalar{r.fold(ir.And, r.data(x[0]).parts)}
	case spv.OpBitcast:
		return r.reinterpret(r.data(x[0]), t)
	case spv.OpTranspose:
		return slices.Concat(transposed(r.data(x[0]).columns())...)
	case spv.OpDot, spv.OpVectorTimesMatrix:
		return r.product([][]scalar{r.data(x[0]).parts}, r.data(x[1]).columns(), t)
	case spv.OpMatrixTimesVector, spv.OpMatrixTimesMatrix:
		return r.product(transposed(r.data(x[0]).columns()), r.data(x[1]).columns(), t)
	case spv.OpOuterProduct:
		return r.product(transposed(r.data(x[0]).columns()), transposed(r.data(x[1]).columns()), t)
	case spv.OpSDot, spv.OpUDot, spv.OpSUDot:
		return []scalar{r.fit(t, r.dot(r.factors(r.data(x[0]), t, op != spv.OpUDot), r.factors(r.data(x[1]), t, op == spv.OpSDot)))}
	}
	return nil
}

// part returns the scalars of v, not a copy of them, that a path of indices leads to.
func (r *reader) part(v value, path []uint32) []scalar {
	for _, i := range path {
		if int(i) >= v.count {
			r.malformed("%%%d has no part %d", v.name, i)
		}
		t, offset := v.child(int(i), inValues)
		v = value{typ: t, parts: v.parts[offset:][:t.scalars():t.scalars()]}
	}
	return v.parts
}

// columns returns the columns of a matrix. A vector is one column.
func (v value) columns() [][]scalar {
	if v.op == spv.OpTypeMatrix {
		return slices.Collect(slices.Chunk(v.parts, v.elem.count))
	}
	return [][]scalar{v.parts[:max(v.count, 1)]}
}

func transposed(columns [][]scalar) [][]scalar {
	rows := make([][]scalar, len(columns[0]))
	for i := range rows {
		rows[i] = mapped(columns, func(column []scalar) scalar { return column[i] })
	}
	return rows
}

func (r *reader) fold(op ir.Op, parts []scalar) scalar {
	sum := parts[0]
	for _, part := range parts[1:] {
		sum = r.Op(op, sum, part)
	}
	return sum
}

func (r *reader) dot(x, y []scalar) scalar {
	if len(x) != len(y) {
		r.malformed("its operands differ in length")
	}
	sum := r.Mul(x[0], y[0])
	for i := 1; i < len(x); i++ {
		if sum.Type.Elem.IsFloat() && !r.rounding {
			sum = r.MultiplyAdd(x[i], y[i], sum)
		} else {
			sum = r.Add(sum, r.Mul(x[i], y[i]))
		}
	}
	if r.rounding {
		r.exact[sum] = true
	}
	return sum
}

func (r *reader) product(rows, columns [][]scalar, t *typ) (parts []scalar) {
	for _, column := range columns {
		for _, row := range rows {
			r.spend(1)
			parts = append(parts, r.fit(t.component(), r.dot(row, column)))
		}
	}
	return parts
}

// factors returns an integer vector, or the bytes of a word, extended to type t.
func (r *reader) factors(v value, t *typ, signed bool) []scalar {
	if v.isScalar() {
		bytes := vectorOf(spv.OpTypeInt, 8, 4)
		v = value{typ: bytes, parts: r.reinterpret(v, bytes)}
	}
	return mapped(v.parts, func(x scalar) scalar {
		if signed {
			x = r.signed(v.elem, x)
		}
		return r.Convert(x, t.held().Elem)
	})
}

func vectorOf(op spv.Op, bits, count int) *typ {
	return &typ{op: spv.OpTypeVector, count: count, size: [2]int{count}, elem: &typ{op: op, bits: bits, size: [2]int{1}}}
}

// reinterpret returns the bits of a scalar or vector as another, lowest bits first.
func (r *reader) reinterpret(v value, t *typ) (parts []scalar) {
	from, to := v.component(), t.component()
	words := mapped(v.parts, func(x scalar) scalar { return r.toBits(from, x) })
	for group := range slices.Chunk(words, max(to.bits/from.bits, 1)) {
		joined := r.zero(bitsType(&typ{bits: max(from.bits, to.bits)}))
		for i, word := range group {
			joined = r.or(joined, r.OpInt(ir.Shl, r.Convert(word, joined.Type.Elem), i*from.bits))
		}
		for shift := 0; shift < from.bits; shift += to.bits {
			parts = append(parts, r.fromBits(to, r.OpInt(ir.Shr, joined, shift)))
		}
	}
	return parts
}
