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
		a.Base = s.Advance(a.Base, s.Constant(ir.I64, uint64(a.Offset)), 1)
		a.Offset = 0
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
			m.index = number(u[len(u)-1])
			m.scale = a.Scale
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
	wideningLoads = map[tensor.DType]opcode{
		tensor.Int8: vpmovsxbd, tensor.Uint8: vpmovzxbd, tensor.Int16: vpmovsxwd, tensor.Uint16: vpmovzxwd,
		tensor.Float16: vcvtph2ps,
	}
	scalarStores = map[int]opcode{8: movStoreByte, 16: movStore | p66, 32: movStore, 64: movStore | wide}
)

func (s *selector) loadIntoVector(op opcode, address machine.Address) *value {
	return s.access(address, &instr{Def: s.New(machine.Vector)}, func(d place, _ []place, m operand) {
		s.asm.simd(op, number(d), 0, m)
	})
}

func (s *selector) loadIntoGeneral(op opcode, address machine.Address) *value {
	return s.access(address, &instr{Def: s.New(machine.General)}, func(d place, _ []place, m operand) {
		s.asm.legacy(op, number(d), m)
	})
}

func (s *selector) load(in *ir.Instr) *value {
	if in.Args[0].Type.Lanes > 1 {
		return s.gather(in)
	}
	result := in.Results[0]
	stored := in.Access.Elem
	address := s.Address(in.Access, in.Args[0])
	if len(in.Args) == 1 && stored.Bits() >= 32 {
		s.foldable[result] = address
	}
	if result.Type.Lanes > 1 {
		return s.loadLanes(in, address)
	}
	if stored.Bits() >= 32 {
		s.spread[result] = s.loadIntoVector(broadcastOf(result.Type)|s.asm.longest, address)
		if stored.IsFloat() {
			return s.spread[result]
		}
	}
	return s.loadIntoGeneral(scalarLoads[stored], address)
}

func (s *selector) loadLanes(in *ir.Instr, address machine.Address) *value {
	t := in.Results[0].Type
	op := maskedMove(vmovups, t)
	if widening, ok := wideningLoads[in.Access.Elem]; ok {
		op = widening | lengthOf(t)
	}
	if len(in.Args) == 1 {
		return s.loadIntoVector(op, address)
	}
	load := &instr{Def: s.New(machine.Vector), Uses: s.All(in.Args[1:])}
	return s.access(address, load, func(d place, u []place, m operand) {
		if s.AVX512 {
			s.asm.simd(op|under(u[0])|zeroing, number(d), 0, m)
		} else {
			s.asm.vex(vmaskmovps|ymm, number(d), number(u[0]), m)
		}
	})
}

// indexedOperands is what a gather or scatter needs beside its data.
type indexedOperands struct {
	memory  operand
	form    opcode // the bits for the types of the data and the indices
	pending place  // a copy of the mask, because the instruction clears it as it goes
}

// indexed adds a gather or scatter of a t, whose mask is masks[0] if there is one.
// emit is given the register of the data.
func (s *selector) indexed(in *ir.Instr, t ir.Type, masks []*ir.Value, move *instr, emit func(place, indexedOperands)) *value {
	index := in.Args[0]
	form := max(lengthOf(t), lengthOf(index.Type)) | sizeOf(t) | elementOf(t)
	if index.Type.Elem == tensor.Int64 {
		form++
	}
	pending := place{Storage: machine.InRegister, Class: machine.Vector, At: 15}
	if s.AVX512 {
		pending.Class = machine.Mask
		pending.At = maskRegisters - 1
	}
	mask := s.Constant(t.WithElem(tensor.Bool), 1)
	if len(masks) > 0 {
		mask = s.Of(masks[0])
	}
	move.Uses = append([]*value{mask}, move.Uses...)
	move.Memory = 1
	move.Clobbers = machine.Register(pending.Class, number(pending))
	address := s.Address(in.Access, nil)
	address.Index = s.Of(index)
	return s.access(address, move, func(d place, u []place, m operand) {
		s.asm.Move(pending, u[0])
		if move.Def == nil {
			d = u[1]
		}
		emit(d, indexedOperands{m, form, pending})
	})
}

func (s *selector) gather(in *ir.Instr) *value {
	gather := &instr{Def: s.New(machine.Vector), Apart: apartFromAll}
	return s.indexed(in, in.Results[0].Type, in.Args[1:], gather, func(d place, o indexedOperands) {
		s.asm.Move(d, machine.ZeroVector)
		if s.AVX512 {
			s.asm.simd(vgatherdps|o.form|under(o.pending), number(d), 0, o.memory)
		} else {
			s.asm.vex(vgatherdps|o.form, number(d), number(o.pending), o.memory)
		}
	})
}

func (s *selector) scatter(in *ir.Instr) *value {
	scatter := &instr{Effect: true, Uses: []*value{s.Of(in.Args[1])}}
	return s.indexed(in, in.Args[1].Type, in.Args[2:], scatter, func(data place, o indexedOperands) {
		s.asm.simd(vscatterdps|o.form|under(o.pending), number(data), 0, o.memory)
	})
}

func (s *selector) store(in *ir.Instr) *value {
	if in.Args[0].Type.Lanes > 1 {
		return s.scatter(in)
	}
	t := in.Args[1].Type
	stored := in.Access.Elem
	store := &instr{Effect: true, Uses: s.All(in.Args[1:])}
	op := maskedMove(vmovupsStore, t)
	var immediate []byte
	switch {
	case t.Lanes == 1:
		op = vmovupsStore | formOf(t)
	case stored == tensor.Float16:
		op = vcvtps2ph | lengthOf(t)
		immediate = []byte{nearestEven}
	case stored.Bits() == 16 && s.AVX512:
		op = vpmovdw | lengthOf(t)
	case stored.Bits() == 8 && s.AVX512:
		op = vpmovdb | lengthOf(t)
	case stored.Bits() == 16:
		op = vmovupsStore
		store.Uses[0] = s.narrowTo16(store.Uses[0], ymm)
	case stored.Bits() == 8:
		op = vmovupsStore | pF2
		store.Uses[0] = s.narrowTo8(store.Uses[0])
	}
	masked := len(in.Args) > 2
	return s.access(s.Address(in.Access, in.Args[0]), store, func(_ place, u []place, m operand) {
		switch {
		case u[0].Class == machine.General:
			s.asm.legacy(scalarStores[stored.Bits()], number(u[0]), m)
		case !masked:
			s.asm.simd(op, number(u[0]), 0, m, immediate...)
		case s.AVX512:
			s.asm.simd(op|under(u[1]), number(u[0]), 0, m, immediate...)
		default:
			s.asm.vex(vmaskmovpsStore|ymm, number(u[0]), number(u[1]), m)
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
		op := xadd
		operand := rax
		first := u[0]
		if in.Attr == ir.CompareExchange {
			op = cmpxchg
			operand = number(u[0])
			first = u[1]
		}
		s.asm.legacy(mov|size, rax, at(first))
		s.asm.bytes(lockPrefix)
		s.asm.legacy(op|size, operand, m)
		s.asm.legacy(mov|size, number(d), register(rax))
	})
}
