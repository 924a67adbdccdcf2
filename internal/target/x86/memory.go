package x86

import (
	"math"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/target/machine"
	"github.com/weft/weft/tensor"
)

// access adds an instruction with a memory operand. Its own uses come before those of the address.
func (s *selector) access(a machine.Address, in *instr, emit func(d place, u []place, m operand)) *value {
	if a.Offset != int64(int32(a.Offset)) {
		a.Base, a.Offset = s.Advance(a.Base, s.Constant(ir.I64, uint64(a.Offset)), 1), 0
	}
	own := len(in.Uses)
	for _, v := range []*value{a.Base, a.Index} {
		if v != nil {
			in.Uses = append(in.Uses, v)
		}
	}
	in.Emit = func(d place, u []place) {
		m := inFrame(int(a.Offset))
		if a.Base != nil {
			m.base = number(u[own])
		}
		if a.Index != nil {
			m.index, m.scale = number(u[len(u)-1]), a.Scale
		}
		emit(d, u, m)
	}
	return s.Add(in)
}

// apartFromAll is an Instr.Apart for every use.
const apartFromAll = math.MaxUint8

var (
	scalarLoads = map[tensor.DType]opcode{
		tensor.Int8: movsxByte, tensor.Uint8: movzxByte, tensor.Int16: movsxWord, tensor.Uint16: movzxWord,
		tensor.Int32: mov, tensor.Uint32: mov, tensor.Int64: mov | wide, tensor.Uint64: mov | wide,
	}
	vectorLoads = map[tensor.DType]opcode{
		tensor.Int8: vpmovsxbd, tensor.Uint8: vpmovzxbd, tensor.Int16: vpmovsxwd, tensor.Uint16: vpmovzxwd,
		tensor.Float16: vcvtph2ps, tensor.Int32: vmovups, tensor.Uint32: vmovups, tensor.Float32: vmovups,
	}
	scalarStores = map[int]opcode{8: movStoreByte, 16: movStore | p66, 32: movStore, 64: movStore | wide}
)

func (s *selector) load(in *ir.Instr) *value {
	if in.Args[0].Type.Lanes > 1 {
		return s.gather(in)
	}
	result, stored, address := in.Results[0], in.Access.Elem, s.Address(in.Access, in.Args[0])
	toVector := func(op opcode) *value {
		return s.access(address, &instr{Def: s.New(machine.Vector)}, func(d place, _ []place, m operand) {
			s.asm.vex(op, number(d), 0, m)
		})
	}
	switch {
	case len(in.Args) > 1:
		return s.access(address, &instr{Def: s.New(machine.Vector), Uses: []*value{s.Of(in.Args[1])}},
			func(d place, u []place, m operand) { s.asm.vex(vmaskmovps|ymm, number(d), number(u[0]), m) })
	case result.Type.Lanes > 1:
		return toVector(vectorLoads[stored] | ymm)
	case stored == tensor.Float64:
		return toVector(vmovups | pF2)
	case stored.Bits() == 32:
		s.spread[result] = toVector(vbroadcastss | ymm)
		if stored.IsFloat() {
			return s.spread[result]
		}
	}
	return s.access(address, &instr{Def: s.New(machine.General)}, func(d place, _ []place, m operand) {
		s.asm.legacy(scalarLoads[stored], number(d), m)
	})
}

func (s *selector) gather(in *ir.Instr) *value {
	const pending = VectorRegisters - 1 // The instruction clears its mask as it goes.
	address, mask := s.Address(in.Access, nil), s.Lanes(math.MaxUint32)
	address.Index = s.Of(in.Args[0])
	if len(in.Args) > 1 {
		mask = s.Of(in.Args[1])
	}
	gather := &instr{
		Def: s.New(machine.Vector), Uses: []*value{mask}, Memory: 1,
		Apart: apartFromAll, Clobbers: machine.Register(machine.Vector, pending),
	}
	return s.access(address, gather, func(d place, u []place, m operand) {
		s.asm.vex(vmovups|ymm, pending, 0, at(u[0]))
		s.asm.vex(vxorps, number(d), number(d), at(d))
		s.asm.vex(vgatherdps|ymm, number(d), pending, m)
	})
}

func (s *selector) store(in *ir.Instr) {
	t, stored := in.Args[1].Type, in.Access.Elem
	store := &instr{Effect: true, Uses: []*value{s.Of(in.Args[1])}}
	op := vmovupsStore | formOf(t)
	var immediate []byte
	switch {
	case len(in.Args) > 2:
		op, store.Uses = vmaskmovpsStore|ymm, append(store.Uses, s.Of(in.Args[2]))
	case t.Lanes == 1:
	case stored == tensor.Float16:
		op, immediate = vcvtps2ph|ymm, []byte{nearestEven}
	case stored.Bits() == 16:
		op, store.Uses[0] = vmovupsStore, s.narrowTo16(store.Uses[0])
	case stored.Bits() == 8:
		op, store.Uses[0] = vmovupsStore|pF2, s.narrowTo8(store.Uses[0])
	}
	s.access(s.Address(in.Access, in.Args[0]), store, func(_ place, u []place, m operand) {
		switch {
		case u[0].Class == machine.General:
			s.asm.legacy(scalarStores[stored.Bits()], number(u[0]), m)
		case len(in.Args) > 2:
			s.asm.vex(op, number(u[0]), number(u[1]), m)
		default:
			s.asm.vex(op, number(u[0]), 0, m, immediate...)
		}
	})
}

func (s *selector) atomic(in *ir.Instr) *value {
	size := sizeOf(in.Results[0].Type)
	atomic := &instr{Def: s.New(machine.General), Effect: true, Clobbers: 1 << rax}
	for _, v := range in.Args[1:] {
		atomic.Uses = append(atomic.Uses, s.Of(v))
	}
	return s.access(s.Address(in.Access, in.Args[0]), atomic, func(d place, u []place, m operand) {
		op, operand, first := xadd, rax, u[0]
		if in.Attr == ir.CompareExchange {
			op, operand, first = cmpxchg, number(u[0]), u[1]
		}
		s.asm.legacy(mov|size, rax, at(first))
		s.asm.bytes(lockPrefix)
		s.asm.legacy(op|size, operand, m)
		s.asm.legacy(mov|size, number(d), register(rax))
	})
}
