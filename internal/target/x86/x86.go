// Package x86 turns Range kernels into x86-64 code for processors with AVX2,
// FMA, F16C and BMI2, and with the extensions that Features names.
//
// The code takes its frame in rbp. It keeps rbp and rsp, and no other register.
package x86

import (
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/target/machine"
	"github.com/weft/weft/tensor"
)

// Features says which extensions the code may use.
type Features struct {
	AVX512 bool // its parts F, BW, DQ and VL
	VNNI   bool // AVX512-VNNI with AVX512, and AVX-VNNI without
	AMX    bool // its parts TILE, INT8 and BF16; only with AVX512
}

const (
	generalRegisters = 16
	maskRegisters    = 8
	tileRegisters    = 8
)

// Capabilities returns what kernels may use, but for the sizes of the caches.
func (f Features) Capabilities() ir.Capabilities {
	caps := ir.Capabilities{Model: ir.Range, VectorLanes: 8, VectorRegisters: 16, Vectors64: true}
	if f.AVX512 {
		caps.VectorLanes = 16
		caps.VectorRegisters = 32
		caps.MaskRegisters = true
	}
	if f.VNNI {
		caps.ByteDot = ir.DotU8S8
	}
	if f.AMX {
		caps.TileRegisters = tileRegisters
		caps.TileProducts = ir.AMXProducts()
	}
	return caps
}

func (f Features) rules() machine.Rules {
	if f.AVX512 {
		return machine.Rules{Lanes: 16, FewestLanes: 4, Vectors64: true, Masks: true, MaskRegisters: true, Expand: f.expand}
	}
	return machine.Rules{
		Lanes: 8, FewestLanes: 8, Vectors64: true, Masks: true, Gathers: true, IsScalar: lacksConversion, Expand: f.expand,
	}
}

func (f Features) registers() machine.RegisterFile {
	file := machine.RegisterFile{
		machine.General: machine.FirstRegisters(machine.General, generalRegisters) &^ (1<<rsp | 1<<frame),
		machine.Vector:  machine.FirstRegisters(machine.Vector, 16),
	}
	if f.AVX512 {
		file[machine.Vector] = machine.FirstRegisters(machine.Vector, 32)
		// As an instruction's mask, k0 means "none".
		file[machine.Mask] = machine.FirstRegisters(machine.Mask, maskRegisters) &^ machine.Register(machine.Mask, 0)
	}
	return file
}

type (
	value = machine.Value
	place = machine.Place
	instr = machine.Instr
)

// selector chooses the instructions for one kernel.
type selector struct {
	*machine.Function
	Features
	asm   assembler
	pause machine.Label
	tiles []ir.Tile // those that the kernel names

	// spread holds, for a loaded scalar, the same load into every lane.
	spread map[*ir.Value]*value
	// foldable holds the addresses of the loads since memory last changed.
	foldable map[*ir.Value]machine.Address
	uses     []int // by ir.Value.ID
}

// Compile returns the code of a Range kernel.
func (f Features) Compile(k *ir.Kernel) (*machine.Program, error) {
	s := &selector{Features: f, spread: map[*ir.Value]*value{}, foldable: map[*ir.Value]machine.Address{}}
	s.Function = machine.NewFunction(k, f.rules(), s)
	s.survey()
	s.pause = s.asm.NewLabel()
	saved := s.Reserve(s.savedBytes())

	p, err := s.Function.Compile(&s.asm, f.registers())
	if err != nil {
		return nil, err
	}
	p.Continue = s.writePause(saved)
	p.Code = s.asm.link()
	return p, nil
}

// survey notes what the selector must know of the whole kernel.
func (s *selector) survey() {
	s.asm.evex = s.AVX512
	s.asm.longest = ymm
	if !s.AVX512 {
		return
	}
	s.uses = make([]int, s.Kernel().NumValues)
	count := func(values []*ir.Value) {
		for _, v := range values {
			s.uses[v.ID]++
		}
	}
	s.Kernel().Body.Walk(func(in *ir.Instr) {
		count(in.Args)
		for _, block := range in.Blocks {
			count(block.Yield)
		}
		for _, v := range in.Results {
			s.asm.longest = max(s.asm.longest, lengthOf(v.Type))
		}
		if use, ok := in.Attr.(ir.TileUse); ok {
			s.noteTiles(use)
		}
	})
	s.asm.tileShapes = s.tileShapes()
}

// Select implements machine.Target.
func (s *selector) Select(in *ir.Instr) *value {
	switch in.Op {
	case machine.Tick, ir.Store, ir.Fence, ir.Atomic, ir.TileStore:
		clear(s.foldable)
	}
	switch in.Op {
	case machine.Tick:
		return s.tick()
	case ir.Store:
		return s.store(in)
	case ir.Prefetch:
		return s.access(s.Address(in.Access, in.Args[0]), &instr{Effect: true}, func(_ place, _ []place, m operand) {
			s.asm.legacy(prefetch, 1+int(in.Imm), m) // prefetcht0 or prefetcht1
		})
	case ir.Fence:
		return s.Add(&instr{Effect: true, Emit: func(place, []place) {
			s.asm.bytes(lockPrefix) // Any locked instruction is a fence, and quicker than mfence.
			s.asm.arithmetic(or, inFrame(machine.BudgetOffset), 0)
		}})
	case ir.Load:
		return s.load(in)
	case ir.Atomic:
		return s.atomic(in)
	case ir.TileZero, ir.TileLoad, ir.TileStore, ir.TileMultiply:
		return s.tile(in)
	case ir.Splat, ir.Extract, ir.Pack, ir.SwapLanes, machine.Half, machine.Join, machine.LaneBits:
		if in.Args[0].Type.Elem == tensor.Bool {
			return s.arrangeBools(in)
		}
		return s.arrange(in)
	case ir.Convert, ir.Bitcast, ir.ToHalf, ir.FromHalf, truncate:
		return s.convert(in)
	}
	if len(in.Args) == 0 {
		return s.Refuse(in)
	}
	switch t := in.Args[len(in.Args)-1].Type; {
	case t.Elem.IsFloat():
		return s.float(in, t)
	case t.Lanes == 1:
		return s.integer(in, t)
	case t.Elem == tensor.Bool && s.AVX512:
		return s.maskLogic(in)
	default:
		return s.integerVector(in, t)
	}
}
