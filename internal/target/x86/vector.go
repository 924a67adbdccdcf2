package x86

import (
	"math"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/target/machine"
	"github.com/weft/weft/tensor"
)

// A scalar float is lane 0 of a vector register, and a true lane has all its bits set.

// vector adds an instruction that defines a vector register.
func (s *selector) vector(memory uint8, emit func(d place, u []place), uses ...*value) *value {
	return s.Add(&instr{Def: s.New(machine.Vector), Uses: uses, Memory: memory, Emit: emit})
}

func (s *selector) unary(op opcode, x *value, immediate ...byte) *value {
	return s.vector(1, func(d place, u []place) { s.asm.vex(op, number(d), 0, at(u[0]), immediate...) }, x)
}

func (s *selector) binary(op opcode, x, y *value, immediate ...byte) *value {
	return s.vector(2, func(d place, u []place) { s.asm.vex(op, number(d), number(u[0]), at(u[1]), immediate...) }, x, y)
}

func (s *selector) commutative(op opcode, x, y *value) *value {
	return s.vector(3, func(d place, u []place) {
		if u[0].Storage != machine.InRegister {
			u[0], u[1] = u[1], u[0]
		}
		s.asm.vex(op, number(d), number(u[0]), at(u[1]))
	}, x, y)
}

// formOf returns the bits that make an instruction named ps work on t.
func formOf(t ir.Type) opcode {
	switch {
	case t.Lanes > 1:
		return ymm
	case t.Elem == tensor.Float64:
		return pF2
	}
	return pF3
}

var (
	roundings  = map[ir.Op]byte{ir.RoundEven: 8, ir.Floor: 9, ir.Ceil: 10, ir.Trunc: 11}
	predicates = map[ir.Op]byte{ir.Eq: 0, ir.Lt: 1, ir.Le: 2, ir.Ne: 4}
)

const unordered = 3

func (s *selector) float(in *ir.Instr, t ir.Type) *value {
	form, signBit := formOf(t), uint64(1)<<(t.Elem.Bits()-1)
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
		return s.fma(t, x, y, s.Of(in.Args[2]))
	case ir.Min:
		return s.extreme(vminps, in.Args[0], in.Args[1])
	case ir.Max:
		return s.extreme(vmaxps, in.Args[0], in.Args[1])
	case ir.Neg:
		return s.commutative(vxorps|ymm, x, s.Constant(t, signBit))
	case ir.Abs:
		return s.commutative(vandps|ymm, x, s.Constant(t, signBit-1))
	case ir.Sqrt:
		if form == ymm {
			return s.unary(vsqrtps|ymm, x)
		}
		return s.binary(vsqrtps|form, x, x)
	case ir.RoundEven, ir.Floor, ir.Ceil, ir.Trunc:
		if form == ymm {
			return s.unary(vroundps|ymm, x, roundings[in.Op])
		}
		return s.binary(vroundps+opcode(form.prefix()), x, x, roundings[in.Op])
	case ir.Eq, ir.Ne, ir.Lt, ir.Le:
		mask := s.binary(vcmpps|form, x, y, predicates[in.Op])
		if form == ymm {
			return mask
		}
		return s.withImmediate(and, s.toGeneral(0, mask), 1)
	case ir.Select:
		return s.blend(in, t)
	}
	return s.Refuse(in)
}

func (s *selector) fma(t ir.Type, x, y, z *value) *value {
	form := ymm
	if t.Lanes == 1 {
		form = 1 | sizeOf(t)
	}
	return s.vector(7, func(d place, u []place) {
		z, x, y := u[0], u[1], u[2]
		if d == y || x.Storage != machine.InRegister {
			x, y = y, x
		}
		switch {
		case d == z || d != x:
			s.asm.Move(d, z)
			s.asm.vex(vfmadd231ps|form, number(d), number(x), at(y))
		case y.Storage == machine.InRegister:
			s.asm.vex(vfmadd213ps|form, number(d), number(y), at(z))
		default:
			s.asm.vex(vfmadd132ps|form, number(d), number(z), at(y))
		}
	}, z, x, y)
}

// extreme keeps a NaN in either operand, where the instruction keeps only one in its second.
func (s *selector) extreme(op opcode, x, y *ir.Value) *value {
	form := formOf(x.Type)
	v := s.binary(op|form, s.Of(y), s.Of(x))
	if bits, ok := y.Constant(); ok && !math.IsNaN(ir.FloatOf(y.Type.Elem, bits)) {
		return v
	}
	return s.commutative(vorps|ymm, v, s.binary(vcmpps|form, s.Of(y), s.Of(y), unordered))
}

func (s *selector) blend(in *ir.Instr, t ir.Type) *value {
	cond, x, y := in.Args[0], in.Args[1], in.Args[2]
	mask := s.Of(cond)
	if def := cond.Def; t.Lanes == 1 && def != nil && def.Op.IsComparison() && def.Args[0].Type == t {
		mask = s.binary(vcmpps|formOf(t), s.Of(def.Args[0]), s.Of(def.Args[1]), predicates[def.Op])
	} else if t.Lanes == 1 {
		mask = s.toVector(wide, s.negate(mask))
	}
	if bits, ok := y.Constant(); ok && bits == 0 {
		return s.commutative(vandps|ymm, mask, s.Of(x))
	} else if bits, ok := x.Constant(); ok && bits == 0 {
		return s.binary(vandnps|ymm, mask, s.Of(y))
	}
	return s.vector(2, func(d place, u []place) {
		s.asm.vex(vblendvps|ymm, number(d), number(u[0]), at(u[1]), byte(number(u[2])<<4))
	}, s.Of(y), s.Of(x), mask)
}

// negate turns a scalar bool into a lane's mask.
func (s *selector) negate(x *value) *value {
	return s.general(instr{Memory: 1}, func(d place, u []place) {
		s.asm.Move(d, u[0])
		s.asm.legacy(unaryGroup|wide, digitNeg, at(d))
	}, x)
}

func (s *selector) not(x *value) *value {
	return s.commutative(vxorps|ymm, x, s.Lanes(math.MaxUint32))
}

func (s *selector) integerVector(in *ir.Instr, t ir.Type) *value {
	x, y := s.Of(in.Args[0]), s.Of(in.Args[min(1, len(in.Args)-1)])
	bySign := func(signed, unsigned opcode) opcode {
		if t.Elem.IsSigned() {
			return signed | ymm
		}
		return unsigned | ymm
	}
	switch in.Op {
	case ir.Add:
		return s.commutative(vpaddd|ymm, x, y)
	case ir.DotS16:
		return s.commutative(vpaddd|ymm, s.Of(in.Args[2]), s.commutative(vpmaddwd|ymm, x, y))
	case ir.Sub:
		return s.binary(vpsubd|ymm, x, y)
	case ir.Mul:
		return s.commutative(vpmulld|ymm, x, y)
	case ir.MulHi:
		const oddDown, oddLanes = 0xf5, 0xaa
		multiply := bySign(vpmuldq, vpmuludq)
		even := s.unary(vpshufd|ymm, s.commutative(multiply, x, y), oddDown)
		odd := s.commutative(multiply, s.unary(vpshufd|ymm, x, oddDown), s.unary(vpshufd|ymm, y, oddDown))
		return s.binary(vpblendd|ymm, even, odd, oddLanes)
	case ir.Min:
		return s.commutative(bySign(vpminsd, vpminud), x, y)
	case ir.Max:
		return s.commutative(bySign(vpmaxsd, vpmaxud), x, y)
	case ir.Abs:
		return s.unary(vpabsd|ymm, x)
	case ir.And:
		return s.commutative(vandps|ymm, x, y)
	case ir.Or:
		return s.commutative(vorps|ymm, x, y)
	case ir.Xor:
		return s.commutative(vxorps|ymm, x, y)
	case ir.Not:
		return s.not(x)
	case ir.Shl:
		return s.shiftLanes(vpsllvd|ymm, x, in.Args[1])
	case ir.Shr:
		return s.shiftLanes(bySign(vpsravd, vpsrlvd), x, in.Args[1])
	case ir.Eq:
		return s.commutative(vpcmpeqd|ymm, x, y)
	case ir.Ne:
		return s.not(s.commutative(vpcmpeqd|ymm, x, y))
	case ir.Lt:
		if t.Elem.IsSigned() {
			return s.binary(vpcmpgtd|ymm, y, x)
		}
		return s.not(s.commutative(vpcmpeqd|ymm, s.commutative(vpmaxud|ymm, x, y), x))
	case ir.Le:
		return s.commutative(vpcmpeqd|ymm, s.commutative(bySign(vpminsd, vpminud), x, y), x)
	case ir.Select:
		return s.blend(in, t)
	}
	return s.Refuse(in)
}

var shiftDigits = map[opcode]int{vpsllvd | ymm: digitPsll, vpsravd | ymm: digitPsra, vpsrlvd | ymm: digitPsrl}

func (s *selector) shiftLanes(op opcode, x *value, count *ir.Value) *value {
	c, ok := count.Constant()
	if !ok {
		return s.binary(op, x, s.commutative(vandps|ymm, s.Of(count), s.Lanes(31)))
	}
	return s.vector(0, func(d place, u []place) {
		s.asm.vex(vpshiftdBy|ymm, shiftDigits[op], number(d), at(u[0]), byte(c%32))
	}, x)
}
