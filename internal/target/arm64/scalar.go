package arm64

import (
	"math"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/target/machine"
	"github.com/weft/weft/tensor"
)

// A scalar bool is 0 or 1, the upper half of a 32-bit integer's register is
// zero, and a scalar float is lane 0 of a vector register.

// sizeOf returns the bit that makes an instruction work on a scalar of type t.
func sizeOf(t ir.Type) opcode {
	switch {
	case t.Elem.Bits() < 64:
		return 0
	case t.Elem.IsFloat():
		return double
	}
	return wide
}

func bySign(t ir.Type, ifSigned, ifUnsigned opcode) opcode {
	if t.Elem.IsSigned() {
		return ifSigned
	}
	return ifUnsigned
}

// immediate returns v as the constant field of an addition or subtraction.
func immediate(v *ir.Value) (opcode, bool) {
	bits, ok := v.Constant()
	return opcode(bits) << 10, ok && bits < 1<<12
}

var (
	integerOps = map[ir.Op][2]opcode{ // signed, unsigned
		ir.Add: {add, add}, ir.Sub: {sub, sub}, ir.Mul: {mul, mul}, ir.Div: {sdiv, udiv}, ir.And: {and, and},
		ir.Or: {orr, orr}, ir.Xor: {eor, eor}, ir.Shl: {lslv, lslv}, ir.Shr: {asrv, lsrv}, ir.LeadingZeros: {clz, clz},
	}
	withImmediate = map[ir.Op]opcode{ir.Add: addBy, ir.Sub: subBy}
	floatOps      = map[ir.Op][2]opcode{ // scalar, vector
		ir.Add: {fadd, faddV}, ir.Sub: {fsub, fsubV}, ir.Mul: {fmul, fmulV}, ir.Div: {fdiv, fdivV},
		ir.Min: {fmin, fminV}, ir.Max: {fmax, fmaxV}, ir.Neg: {fneg, fnegV}, ir.Abs: {fabs, fabsV}, ir.Sqrt: {fsqrt, fsqrtV},
		ir.Floor: {frintm, frintmV}, ir.Ceil: {frintp, frintpV}, ir.Trunc: {frintz, frintzV}, ir.RoundEven: {frintn, frintnV},
	}
)

func (s *selector) integer(in *ir.Instr, t ir.Type) *value {
	size := sizeOf(t)
	args := s.All(in.Args)
	if c, ok := immediate(in.Args[len(in.Args)-1]); ok && withImmediate[in.Op] != 0 {
		return s.general(withImmediate[in.Op]|size|c, args[0])
	}
	if ops, ok := integerOps[in.Op]; ok {
		return s.general(bySign(t, ops[0], ops[1])|size, args...)
	}
	switch in.Op {
	case ir.Not:
		ones := uint64(math.MaxUint64)
		if t.Elem == tensor.Bool {
			ones = 1
		}
		return s.general(eor|size, args[0], s.Constant(ir.U64, ones))
	case ir.MulHi:
		if size == wide {
			return s.general(bySign(t, smulh, umulh), args...)
		}
		return s.general(lsr32, s.general(bySign(t, smull, umull), args...))
	case ir.PopCount:
		return s.general(fmovOut, s.vector(addv, s.vector(cnt, s.vector(fmovIn|wide|double, args[0]))))
	case ir.Min, ir.Max:
		c := s.compare(&ir.Instr{Op: ir.Lt, Args: in.Args})
		if in.Op == ir.Max {
			c ^= 1
		}
		return s.general(csel|size|opcode(c)<<12, args...)
	case ir.Select:
		return s.general(csel|size|opcode(s.Test(in.Args[0]))<<12, args[1:]...)
	}
	return s.Refuse(in)
}

func (s *selector) float(in *ir.Instr, t ir.Type) *value {
	size := sizeOf(t)
	args := s.All(in.Args)
	switch ops, ok := floatOps[in.Op]; {
	case ok:
		return s.vector(ops[0]|size, args...)
	case in.Op == ir.FMA:
		return s.vector(fmadd|size, args...)
	case in.Op == ir.Select:
		return s.vector(fcsel|size|opcode(s.Test(in.Args[0]))<<12, args[1:]...)
	}
	return s.Refuse(in)
}

func (s *selector) setFlags(op opcode, uses ...*value) {
	s.Add(&instr{Flags: true, Uses: uses, Emit: func(_ place, u []place) { s.asm.op(op, numbers(place{}, u)...) }})
}

// compare sets the flags for a comparison of scalars.
func (s *selector) compare(in *ir.Instr) machine.Condition {
	t := in.Args[0].Type
	args := s.All(in.Args)
	switch c, ok := immediate(in.Args[1]); {
	case t.Elem.IsFloat():
		s.setFlags(fcmp|sizeOf(t), args...)
	case ok:
		s.setFlags(subsBy|sizeOf(t)|c|zero, args[0])
	default:
		s.setFlags(subs|sizeOf(t)|zero, args...)
	}
	switch signed := t.Elem.IsSigned(); {
	case in.Op == ir.Eq:
		return equal
	case in.Op == ir.Ne:
		return notEqual
	case in.Op == ir.Lt && signed:
		return less
	case in.Op == ir.Lt:
		return lower
	case signed:
		return lessOrEqual
	}
	return lowerOrSame
}

// Test implements machine.Target.
func (s *selector) Test(cond *ir.Value) machine.Condition {
	if def := cond.Def; def != nil && def.Op.IsComparison() && s.IsLocal(cond) {
		return s.compare(def)
	}
	s.setFlags(subsBy|zero, s.Of(cond))
	return notEqual
}

// Widen implements machine.Target.
func (s *selector) Widen(v *value) *value { return s.general(sxtw, v) }

// Advance implements machine.Target.
func (s *selector) Advance(pointer, index *value, scale int) *value {
	op := add | wide | log2(scale)<<10
	if pointer != nil {
		return s.general(op, pointer, index)
	}
	return s.Add(&instr{Def: s.New(machine.General), Uses: []*value{index}, Emit: func(d place, u []place) {
		s.asm.op(op, number(d), frame, number(u[0]))
	}})
}

func (s *selector) convert(in *ir.Instr) *value {
	x := s.Of(in.Args[0])
	from := in.Args[0].Type
	to := in.Results[0].Type
	if to.Lanes > 1 {
		return s.convertLanes(in.Op, x, from, to)
	}
	switch sizes := sizeOf(from) | sizeOf(to); {
	case in.Op == ir.ToHalf:
		return s.general(umovHalf, s.vector(fcvtToH, x))
	case in.Op == ir.FromHalf:
		return s.vector(fcvtFromH, s.vector(fmovIn, x))
	case in.Op == ir.Bitcast && machine.ClassOf(to) == x.Class:
		return x
	case in.Op == ir.Bitcast && to.Elem.IsFloat():
		return s.vector(fmovIn|sizes, x)
	case in.Op == ir.Bitcast:
		return s.general(fmovOut|sizes, x)
	case from.Elem == tensor.Float32 && to.Elem == tensor.Float64:
		return s.vector(fcvtToD, x)
	case from.Elem == tensor.Float64 && to.Elem == tensor.Float32:
		return s.vector(fcvtFromD, x)
	case from.Elem.IsFloat():
		return s.general(bySign(to, fcvtzs, fcvtzu)|sizes, x)
	case to.Elem.IsFloat():
		return s.vector(bySign(from, scvtf, ucvtf)|sizes, x)
	case from.Elem == tensor.Int32 && sizeOf(to) == wide:
		return s.Widen(x)
	case sizeOf(from) > sizeOf(to):
		return s.general(orr, x, x)
	}
	return x
}
