package x86

import (
	"math/bits"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/target/machine"
	"github.com/weft/weft/tensor"
)

// A scalar bool is 0 or 1, and the upper half of a 32-bit integer's register is zero.

func sizeOf(t ir.Type) opcode {
	if t.Elem.Bits() == 64 {
		return wide
	}
	return 0
}

// immediate returns v as the constant operand of an instruction of v's width.
func immediate(v *ir.Value) (int32, bool) {
	bits, ok := v.Constant()
	return int32(bits), ok && (v.Type.Elem.Bits() < 64 || int64(bits) == int64(int32(bits)))
}

// general adds an instruction that defines a general register.
func (s *selector) general(in instr, emit func(d place, u []place), uses ...*value) *value {
	in.Def = s.New(machine.General)
	in.Uses = uses
	in.Emit = emit
	return s.Add(&in)
}

func (s *selector) integer(in *ir.Instr, t ir.Type) *value {
	size := sizeOf(t)
	x := s.Of(in.Args[0])
	switch in.Op {
	case ir.Add:
		return s.sum(size, x, in.Args[1])
	case ir.Sub:
		return s.combine(sub|size, x, in.Args[1])
	case ir.And:
		return s.combine(and|size, x, in.Args[1])
	case ir.Or:
		return s.combine(or|size, x, in.Args[1])
	case ir.Xor:
		return s.combine(xor|size, x, in.Args[1])
	case ir.Not:
		if t.Elem == tensor.Bool {
			return s.withImmediate(xor, x, 1)
		}
		return s.withImmediate(xor|size, x, -1)
	case ir.Mul:
		return s.product(size, x, in.Args[1])
	case ir.MulHi, quotient, remainder:
		return s.doubleWidth(in.Op, t, x, s.Of(in.Args[1]))
	case ir.Shl, ir.Shr:
		return s.shift(in.Op, t, x, in.Args[1])
	case ir.PopCount:
		return s.fromOne(popcnt|size, x)
	case ir.LeadingZeros:
		return s.fromOne(lzcnt|size, x)
	case ir.Min:
		return s.choose(s.compare(ir.Lt, in.Args[0], in.Args[1]), x, s.Of(in.Args[1]))
	case ir.Max:
		return s.choose(s.compare(ir.Lt, in.Args[0], in.Args[1]), s.Of(in.Args[1]), x)
	case ir.Select:
		return s.choose(s.Test(in.Args[0]), s.Of(in.Args[1]), s.Of(in.Args[2]))
	case ir.Eq, ir.Ne, ir.Lt, ir.Le:
		c := s.compare(in.Op, in.Args[0], in.Args[1])
		return s.general(instr{}, func(d place, _ []place) {
			s.asm.legacy(set+opcode(c), 0, at(d))
			s.asm.legacy(movzxByte, number(d), at(d))
		})
	}
	return s.Refuse(in)
}

func (s *selector) fromOne(op opcode, x *value) *value {
	return s.general(instr{Memory: 1}, func(d place, u []place) { s.asm.legacy(op, number(d), at(u[0])) }, x)
}

func (s *selector) withImmediate(op opcode, x *value, c int32) *value {
	return s.general(instr{Memory: 1}, func(d place, u []place) {
		s.asm.Move(d, u[0])
		s.asm.arithmetic(op, at(d), c)
	}, x)
}

func (s *selector) combine(op opcode, x *value, y *ir.Value) *value {
	if c, ok := immediate(y); ok {
		return s.withImmediate(op, x, c)
	}
	return s.twoAddress(op, x, s.Of(y))
}

func (s *selector) twoAddress(op opcode, x, y *value) *value {
	in := instr{Memory: 3}
	if op&^wide == sub {
		in.Apart = 2
	}
	return s.general(in, func(d place, u []place) {
		if d == u[1] {
			u[0], u[1] = u[1], u[0]
		}
		s.asm.Move(d, u[0])
		s.asm.legacy(op, number(d), at(u[1]))
	}, x, y)
}

func (s *selector) sum(size opcode, x *value, y *ir.Value) *value {
	c, ok := immediate(y)
	if !ok {
		return s.twoAddress(add|size, x, s.Of(y))
	}
	return s.general(instr{}, func(d place, u []place) {
		s.asm.legacy(lea|size, number(d), operand{memory: true, base: number(u[0]), index: none, offset: c})
	}, x)
}

func (s *selector) product(size opcode, x *value, y *ir.Value) *value {
	c, ok := immediate(y)
	switch {
	case !ok:
		return s.twoAddress(imul|size, x, s.Of(y))
	case c > 1 && c&(c-1) == 0:
		return s.shiftBy(size, digitShl, x, bits.TrailingZeros32(uint32(c)))
	}
	return s.general(instr{Memory: 1}, func(d place, u []place) {
		s.asm.legacy(imulBy|size, number(d), at(u[0]), dword(c)...)
	}, x)
}

func (s *selector) shiftBy(size opcode, digit int, x *value, count int) *value {
	return s.general(instr{Memory: 1}, func(d place, u []place) {
		s.asm.Move(d, u[0])
		s.asm.legacy(shiftBy|size, digit, at(d), byte(count))
	}, x)
}

func (s *selector) shift(op ir.Op, t ir.Type, x *value, count *ir.Value) *value {
	variable := shlx
	digit := digitShl
	if op == ir.Shr && t.Elem.IsSigned() {
		variable = sarx
		digit = digitSar
	} else if op == ir.Shr {
		variable = shrx
		digit = digitShr
	}
	if c, ok := count.Constant(); ok {
		return s.shiftBy(sizeOf(t), digit, x, int(c%uint64(t.Elem.Bits())))
	}
	return s.general(instr{Memory: 1}, func(d place, u []place) {
		s.asm.vex(variable|sizeOf(t), number(d), number(u[1]), at(u[0]))
	}, x, s.Of(count))
}

// doubleWidth multiplies or divides in rdx and rax.
func (s *selector) doubleWidth(op ir.Op, t ir.Type, x, y *value) *value {
	size := sizeOf(t)
	signed := t.Elem.IsSigned()
	return s.general(instr{Memory: 3, Clobbers: 1<<rax | 1<<rdx}, func(d place, u []place) {
		a := &s.asm
		a.legacy(mov|size, rax, at(u[0]))
		digit := digitDiv
		result := rdx
		switch {
		case op == ir.MulHi && signed:
			digit = digitImul
		case op == ir.MulHi:
			digit = digitMul
		case signed:
			a.bytes(0x40|size.w()<<3, cdq)
			digit = digitIdiv
		default:
			a.legacy(xor, rdx, register(rdx))
		}
		a.legacy(unaryGroup|size, digit, at(u[1]))
		if op == quotient {
			result = rax
		}
		a.legacy(mov|size, number(d), register(result))
	}, x, y)
}

// compare sets the flags from two integers.
func (s *selector) compare(op ir.Op, x, y *ir.Value) machine.Condition {
	size := sizeOf(x.Type)
	if c, ok := immediate(y); ok {
		s.Add(&instr{Flags: true, Uses: []*value{s.Of(x)}, Memory: 1, Emit: func(_ place, u []place) {
			s.asm.arithmetic(cmp|size, at(u[0]), c)
		}})
	} else {
		s.Add(&instr{Flags: true, Uses: []*value{s.Of(x), s.Of(y)}, Memory: 2, Emit: func(_ place, u []place) {
			s.asm.legacy(cmp|size, number(u[0]), at(u[1]))
		}})
	}
	switch signed := x.Type.Elem.IsSigned(); {
	case op == ir.Eq:
		return equal
	case op == ir.Ne:
		return notEqual
	case op == ir.Lt && signed:
		return less
	case op == ir.Lt:
		return below
	case signed:
		return lessOrEqual
	}
	return belowOrEqual
}

// Test implements machine.Target.
func (s *selector) Test(cond *ir.Value) machine.Condition {
	if def := cond.Def; def != nil && def.Op.IsComparison() && !def.Args[0].Type.Elem.IsFloat() && s.IsLocal(cond) {
		return s.compare(def.Op, def.Args[0], def.Args[1])
	}
	s.Add(&instr{Flags: true, Uses: []*value{s.Of(cond)}, Memory: 1, Emit: func(_ place, u []place) {
		s.asm.arithmetic(cmp, at(u[0]), 0)
	}})
	return notEqual
}

// choose gives x if the flags hold c, and y if not.
func (s *selector) choose(c machine.Condition, x, y *value) *value {
	return s.general(instr{Memory: 3}, func(d place, u []place) {
		if d == u[0] {
			s.asm.legacy(cmov+opcode(c^1)|wide, number(d), at(u[1]))
			return
		}
		s.asm.Move(d, u[1])
		s.asm.legacy(cmov+opcode(c)|wide, number(d), at(u[0]))
	}, x, y)
}

// Widen implements machine.Target.
func (s *selector) Widen(v *value) *value { return s.fromOne(movsxd, v) }

// Advance implements machine.Target.
func (s *selector) Advance(pointer, index *value, scale int) *value {
	return s.access(machine.Address{Base: pointer, Index: index, Scale: scale}, &instr{Def: s.New(machine.General)},
		func(d place, _ []place, m operand) { s.asm.legacy(lea|wide, number(d), m) })
}
