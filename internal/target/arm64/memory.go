package arm64

import (
	"math"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/target/machine"
	"github.com/weft/weft/tensor"
)

// access adds a load into transfer's Def, or a store of its one use.
func (s *selector) access(in *ir.Instr, op opcode, transfer *instr) *value {
	a := s.WithoutIndex(s.Address(in.Access, in.Args[0]))
	stores := len(transfer.Uses) > 0
	if a.Base != nil {
		transfer.Uses = append(transfer.Uses, a.Base)
	}
	transfer.Emit = func(data place, u []place) {
		base := frame
		if a.Base != nil {
			base = number(u[len(u)-1])
		}
		if stores {
			data = u[0]
		}
		s.asm.transfer(op, number(data), base, a.Offset)
	}
	return s.Add(transfer)
}

// stores holds the instruction for each class of register and number of bytes.
var stores = [...]map[int]opcode{
	machine.General: {1: strB, 2: strH, 4: strW, 8: strX},
	machine.Vector:  {4: strS, 8: strD, 16: strQ},
}

func (s *selector) load(in *ir.Instr) *value {
	t := in.Results[0].Type
	stored := in.Access.Elem
	op := stores[machine.ClassOf(t)][stored.Bytes(t.Lanes)] | isLoad
	if t.Lanes == 1 && stored == tensor.Int8 {
		op = ldrsb
	} else if t.Lanes == 1 && stored == tensor.Int16 {
		op = ldrsh
	}
	v := s.access(in, op, &instr{Def: s.New(machine.ClassOf(t))})
	switch {
	case t.Lanes == 1 || stored.Bits() == 32:
		return v
	case stored == tensor.Float16:
		return s.vector(fcvtl, v)
	case stored.Bits() == 8:
		v = s.vector(sxtlFromB|signOf(t), v)
	}
	return s.vector(sxtlFromH|signOf(t), v)
}

func (s *selector) store(in *ir.Instr) *value {
	t := in.Args[1].Type
	stored := in.Access.Elem
	v := s.Of(in.Args[1])
	switch {
	case t.Lanes == 1:
	case stored == tensor.Float16:
		v = s.vector(fcvtn, v)
	case stored.Bits() == 16:
		v = s.vector(xtnToH, v)
	case stored.Bits() == 8:
		v = s.vector(xtnToB, s.vector(xtnToH, v))
	}
	return s.access(in, stores[v.Class][stored.Bytes(t.Lanes)], &instr{Effect: true, Uses: []*value{v}})
}

func (s *selector) atomic(in *ir.Instr) *value {
	size := sizeOf(in.Results[0].Type)
	at := s.WithoutIndex(s.Address(in.Access, in.Args[0]))
	pointer := s.Advance(at.Base, s.Constant(ir.I64, uint64(at.Offset)), 1)
	uses := append([]*value{pointer}, s.All(in.Args[1:])...)
	return s.Add(&instr{Def: s.New(machine.General), Uses: uses, Apart: math.MaxUint8, Effect: true, Emit: func(old place, u []place) {
		a := &s.asm
		next := number(u[1])
		again, done := a.NewLabel(), a.NewLabel()
		a.Bind(again, false)
		a.op(ldaxr|size>>1, number(old), number(u[0]))
		if in.Attr == ir.CompareExchange {
			a.op(subs|size, zero, number(old), number(u[2]))
			a.JumpIf(notEqual, true, done)
		} else {
			a.op(add|size, scratch, number(old), next)
			next = scratch
		}
		a.op(stlxr|size>>1, next, number(u[0]), scratch2)
		a.near(cbnz|scratch2, again)
		a.Bind(done, false)
	}})
}
