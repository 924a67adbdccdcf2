package x86

import (
	"math"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/target/machine"
	"github.com/weft/weft/tensor"
)

// formOf returns the bits that make an instruction named ps work on t.
func formOf(t ir.Type) opcode {
	switch {
	case t.Lanes > 1 && t.Elem == tensor.Float64:
		return lengthOf(t) | p66 | evexWide
	case t.Lanes > 1:
		return lengthOf(t)
	case t.Elem == tensor.Float64:
		return pF2 | evexWide | memory8
	}
	return pF3 | memory4
}

var (
	roundings  = map[ir.Op]byte{ir.RoundEven: 8, ir.Floor: 9, ir.Ceil: 10, ir.Trunc: 11}
	predicates = map[ir.Op]byte{ir.Eq: 0, ir.Lt: 1, ir.Le: 2, ir.Ne: 4}
)

const unordered = 3

func (s *selector) float(in *ir.Instr, t ir.Type) *value {
	form := formOf(t)
	signBit := uint64(1) << (t.Elem.Bits() - 1)
	x, y := s.Of(in.Args[0]), s.Of(in.Args[min(1, len(in.Args)-1)])
	switch in.Op {
	case ir.Add:
		return s.commutative(vaddps|form, x, y)
	case ir.Mul:
		return s.commutative(vmulps|form, x, y)
	case ir.Sub:
		return s.binary(vsubps|form, x, y)
	case ir.Div:
		return s.binary(vdivps|form, x, y)
	case ir.FMA:
		return s.fma(in, t)
	case ir.Min:
		return s.extreme(vminps, in.Args[0], in.Args[1])
	case ir.Max:
		return s.extreme(vmaxps, in.Args[0], in.Args[1])
	case ir.Neg:
		return s.commutative(vxorps|lengthOf(t), x, s.Constant(t, signBit))
	case ir.Abs:
		return s.commutative(vandps|lengthOf(t), x, s.Constant(t, signBit-1))
	case ir.Sqrt:
		return s.floatFunction(vsqrtps|form, t, x)
	case ir.RoundEven, ir.Floor, ir.Ceil, ir.Trunc:
		op := vroundps + opcode(form.prefix()) // Its forms differ in the opcode, in the prefixes' order.
		return s.floatFunction(op|form&^prefixBits, t, x, roundings[in.Op])
	case ir.Eq, ir.Ne, ir.Lt, ir.Le:
		mask := s.comparison(vcmpps|form, x, y, predicates[in.Op])
		if t.Lanes > 1 {
			return mask
		}
		return s.firstBool(mask)
	case ir.Select:
		return s.selectLanes(in, t)
	}
	return s.Refuse(in)
}

// floatFunction adds an instruction of one operand, whose scalar form takes another for the lanes that it leaves.
func (s *selector) floatFunction(op opcode, t ir.Type, x *value, immediate ...byte) *value {
	if t.Lanes > 1 {
		return s.unary(op, x, immediate...)
	}
	return s.binary(op, x, x, immediate...)
}

func (s *selector) fma(in *ir.Instr, t ir.Type) *value {
	const scalar = 1
	form := lengthOf(t) | sizeOf(t)
	if t.Lanes == 1 {
		form = scalar | sizeOf(t) | elementOf(t)
	}
	args := s.All(in.Args)
	for i, factor := range in.Args[:2] {
		if address, spread, ok := s.folded(factor); ok {
			return s.accumulateFrom(vfmadd231ps|form|spread, args[2], args[1-i], address)
		}
	}
	return s.vector(7, func(d place, u []place) {
		z, x, y := u[0], u[1], u[2]
		if d == y || x.Storage != machine.InRegister {
			x, y = y, x
		}
		switch {
		case d == z || d != x:
			s.asm.Move(d, z)
			s.asm.simd(vfmadd231ps|form, number(d), number(x), at(y))
		case y.Storage == machine.InRegister:
			s.asm.simd(vfmadd213ps|form, number(d), number(y), at(z))
		default:
			s.asm.simd(vfmadd132ps|form, number(d), number(z), at(y))
		}
	}, args[2], args[0], args[1])
}

// extreme keeps a NaN in either operand, where the instruction keeps only one in its second.
func (s *selector) extreme(op opcode, x, y *ir.Value) *value {
	t := x.Type
	v := s.binary(op|formOf(t), s.Of(y), s.Of(x))
	if bits, ok := y.Constant(); ok && !math.IsNaN(ir.FloatOf(t.Elem, bits)) {
		return v
	}
	isNaN := s.comparison(vcmpps|formOf(t), s.Of(y), s.Of(y), unordered)
	if s.AVX512 {
		return s.blend(t, isNaN, s.Of(y), v)
	}
	return s.commutative(vorps|lengthOf(t), v, isNaN)
}
