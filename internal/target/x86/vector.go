package x86

import (
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/target/machine"
)

// A scalar float is lane 0 of a vector register, and a short vector its first lanes. The other lanes hold anything.

// vector adds an instruction that defines a vector register.
func (s *selector) vector(memory uint8, emit func(d place, u []place), uses ...*value) *value {
	return s.Add(&instr{Def: s.New(machine.Vector), Uses: uses, Memory: memory, Emit: emit})
}

func (s *selector) unary(op opcode, x *value, immediate ...byte) *value {
	return s.vector(1, func(d place, u []place) { s.asm.simd(op, number(d), 0, at(u[0]), immediate...) }, x)
}

// reversed adds an instruction whose result is its second operand.
func (s *selector) reversed(op opcode, x *value, immediate ...byte) *value {
	return s.vector(0, func(d place, u []place) { s.asm.simd(op, number(u[0]), 0, at(d), immediate...) }, x)
}

func (s *selector) binary(op opcode, x, y *value, immediate ...byte) *value {
	return s.vector(2, func(d place, u []place) { s.asm.simd(op, number(d), number(u[0]), at(u[1]), immediate...) }, x, y)
}

func (s *selector) commutative(op opcode, x, y *value) *value {
	return s.vector(3, func(d place, u []place) {
		if u[0].Storage != machine.InRegister {
			u[0], u[1] = u[1], u[0]
		}
		s.asm.simd(op, number(d), number(u[0]), at(u[1]))
	}, x, y)
}

// shifted adds a shift of every lane by a constant.
func (s *selector) shifted(op opcode, digit int, x *value, count byte) *value {
	return s.vector(0, func(d place, u []place) { s.asm.simd(op, digit, number(d), at(u[0]), count) }, x)
}

// lengthOf returns the shortest register that holds a t.
func lengthOf(t ir.Type) opcode {
	if isBools(t) {
		return ymm // Only AVX2 keeps them in a vector register.
	}
	switch bytes := t.Elem.Bytes(t.Lanes); {
	case bytes > 32:
		return zmm
	case bytes > 16:
		return ymm
	}
	return xmm
}

// folded returns the address of v, and the bit that broadcasts it if it needs that, if v is a load
// that its one user can do itself. AVX2 cannot broadcast in this way, and is left to load by itself.
func (s *selector) folded(v *ir.Value) (a machine.Address, form opcode, ok bool) {
	if !s.AVX512 || v.Type.Lanes == 1 || s.uses[v.ID] > 1 {
		return a, 0, false
	}
	if v.Is(ir.Splat) {
		form = broadcast | elementOf(v.Type)
		v = v.Def.Args[0]
	}
	a, ok = s.foldable[v]
	return a, form, ok && s.uses[v.ID] == 1 && s.IsLocal(v)
}

// elementOf returns the size of a memory operand that is one lane of t.
func elementOf(t ir.Type) opcode {
	if t.Elem.Bits() == 64 {
		return memory8
	}
	return memory4
}

// accumulateFrom adds an instruction that adds to sum some product of x and what is at an address.
func (s *selector) accumulateFrom(op opcode, sum, x *value, y machine.Address) *value {
	in := &instr{Def: s.New(machine.Vector), Uses: []*value{sum, x}, Apart: 2}
	return s.access(y, in, func(d place, u []place, m operand) {
		s.asm.Move(d, u[0])
		s.asm.simd(op, number(d), number(u[1]), m)
	})
}
