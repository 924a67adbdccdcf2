package x86

import (
	"math"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/target/machine"
	"github.com/weft/weft/tensor"
)

// With AVX-512 a vector of bools is the first bits of a mask register, whose other bits hold anything.
// With AVX2 it fills a ymm register with eight lanes of 32 bits or four of 64, and a true lane has all its bits set.

func isBools(t ir.Type) bool { return t.Elem == tensor.Bool && t.Lanes > 1 }

// mask adds an instruction that defines a mask register.
func (s *selector) mask(memory uint8, emit func(d place, u []place), uses ...*value) *value {
	return s.Add(&instr{Def: s.New(machine.Mask), Uses: uses, Memory: memory, Emit: emit})
}

func (s *selector) maskFromOne(op opcode, x *value, immediate ...byte) *value {
	return s.mask(0, func(d place, u []place) { s.asm.vex(op, number(d), 0, at(u[0]), immediate...) }, x)
}

func (s *selector) maskFromTwo(op opcode, x, y *value) *value {
	return s.mask(0, func(d place, u []place) { s.asm.vex(op, number(d), number(u[0]), at(u[1])) }, x, y)
}

// comparison adds an instruction that compares lanes by a predicate.
func (s *selector) comparison(op opcode, x, y *value, predicate byte) *value {
	if !s.AVX512 {
		return s.binary(op, x, y, predicate)
	}
	return s.mask(2, func(d place, u []place) { s.asm.simd(op, number(d), number(u[0]), at(u[1]), predicate) }, x, y)
}

// firstBool returns the result of a scalar comparison as a scalar bool.
func (s *selector) firstBool(mask *value) *value {
	if s.AVX512 {
		return s.laneBits(mask, 1) // The comparison has cleared the other bits.
	}
	return s.withImmediate(and, s.toGeneral(0, mask), 1)
}

func (s *selector) laneBits(mask *value, lanes int) *value {
	op := vmovmskps | ymm
	if s.AVX512 {
		op = kmovwToGeneral
	} else if lanes == 4 {
		op |= p66
	}
	return s.general(instr{}, func(d place, u []place) { s.asm.vex(op, number(d), 0, at(u[0])) }, mask)
}

// negate turns a scalar bool into all ones or zero.
func (s *selector) negate(x *value) *value {
	return s.general(instr{Memory: 1}, func(d place, u []place) {
		s.asm.Move(d, u[0])
		s.asm.legacy(unaryGroup|wide, digitNeg, at(d))
	}, x)
}

func (s *selector) not(t ir.Type, x *value) *value {
	return s.commutative(vxorps|lengthOf(t), x, s.Lanes(math.MaxUint32))
}

// maskLogic selects a lane-wise instruction on mask registers.
func (s *selector) maskLogic(in *ir.Instr) *value {
	args := s.All(in.Args)
	switch in.Op {
	case ir.And:
		return s.maskFromTwo(kandw, args[0], args[1])
	case ir.Or:
		return s.maskFromTwo(korw, args[0], args[1])
	case ir.Xor, ir.Ne:
		return s.maskFromTwo(kxorw, args[0], args[1])
	case ir.Eq:
		return s.maskFromTwo(kxnorw, args[0], args[1])
	case ir.Not:
		return s.maskFromOne(knotw, args[0])
	case ir.Select:
		return s.maskFromTwo(korw, s.maskFromTwo(kandw, args[0], args[1]), s.maskFromTwo(kandnw, args[0], args[2]))
	}
	return s.Refuse(in)
}

func (s *selector) selectLanes(in *ir.Instr, t ir.Type) *value {
	cond, x, y := in.Args[0], in.Args[1], in.Args[2]
	mask := s.Of(cond)
	switch def := cond.Def; {
	case t.Lanes > 1:
	case def != nil && def.Op.IsComparison() && def.Args[0].Type == t:
		mask = s.comparison(vcmpps|formOf(t), s.Of(def.Args[0]), s.Of(def.Args[1]), predicates[def.Op])
	case s.AVX512:
		mask = s.maskFromOne(kmovwFromGeneral, mask)
	default:
		mask = s.toVector(wide, s.negate(mask))
	}
	switch {
	case isZero(y) && s.AVX512:
		return s.vector(1, func(d place, u []place) {
			s.asm.simd(maskedMove(vmovups, t)|under(u[1])|zeroing, number(d), 0, at(u[0]))
		}, s.Of(x), mask)
	case isZero(y):
		return s.commutative(vandps|lengthOf(t), mask, s.Of(x))
	case isZero(x) && !s.AVX512:
		return s.binary(vandnps|lengthOf(t), mask, s.Of(y))
	}
	return s.blend(t, mask, s.Of(x), s.Of(y))
}

func isZero(v *ir.Value) bool {
	bits, ok := v.Constant()
	return ok && bits == 0
}

// maskedMove returns the form of vmovups or its store that has a mask bit for each of t's lanes.
func maskedMove(op opcode, t ir.Type) opcode {
	if t.Elem.Bits() == 64 {
		op |= p66 | evexWide
	}
	return op | lengthOf(t)
}

// blend gives x in the lanes where mask holds, and y in the others.
func (s *selector) blend(t ir.Type, mask, x, y *value) *value {
	return s.vector(2, func(d place, u []place) {
		if s.AVX512 {
			s.asm.simd(vblendmps|lengthOf(t)|sizeOf(t)|under(u[2]), number(d), number(u[0]), at(u[1]))
		} else {
			s.asm.vex(vblendvps|lengthOf(t), number(d), number(u[0]), at(u[1]), byte(number(u[2])<<4))
		}
	}, y, x, mask)
}

// arrangeBools is arrange for bools.
func (s *selector) arrangeBools(in *ir.Instr) *value {
	x := s.Of(in.Args[0])
	lanes := in.Args[0].Type.Lanes
	switch {
	case in.Op == machine.LaneBits:
		return s.laneBits(x, lanes)
	case in.Op == ir.Extract:
		return s.withImmediate(and, s.shiftBy(0, digitShr, s.laneBits(x, lanes), int(in.Imm)), 1)
	case s.AVX512:
		return s.arrangeMask(in)
	case in.Op == machine.Half:
		return s.unary(vpmovsxdq|ymm, s.half(x, ymm, in.Imm))
	case in.Op == machine.Join:
		const evenLanes, interleavedQuarters = 0x88, 0xd8
		return s.unary(vpermq, s.binary(vshufps|ymm, x, s.Of(in.Args[1]), evenLanes), interleavedQuarters)
	}
	return s.arrange(in)
}

func (s *selector) arrangeMask(in *ir.Instr) *value {
	x := s.Of(in.Args[0])
	switch in.Op {
	case ir.Splat:
		return s.maskFromOne(kmovwFromGeneral, s.negate(x))
	case ir.Pack:
		for i, lane := range in.Args[1:] {
			x = s.twoAddress(or, x, s.shiftBy(0, digitShl, s.Of(lane), i+1))
		}
		return s.maskFromOne(kmovwFromGeneral, x)
	case machine.Join:
		return s.maskFromTwo(kunpckbw, s.Of(in.Args[1]), x)
	}
	if in.Imm == 0 {
		return x
	}
	return s.maskFromOne(kshiftrw, x, byte(in.Results[0].Type.Lanes))
}
