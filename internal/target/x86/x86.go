// Package x86 turns Range kernels into x86-64 code for processors with AVX2,
// FMA, F16C and BMI2.
//
// The code takes its frame in rbp. It keeps rbp and rsp, and no other register.
package x86

import (
	"fmt"
	"strings"

	"golang.org/x/arch/x86/x86asm"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/target/machine"
)

// The vector registers.
const (
	Lanes           = 8
	VectorRegisters = 16
)

type (
	value = machine.Value
	place = machine.Place
	instr = machine.Instr
)

// selector chooses the instructions for one kernel.
type selector struct {
	*machine.Function
	asm   assembler
	pause machine.Label
	// spread holds, for a loaded 32-bit scalar, the same load into every lane.
	spread map[*ir.Value]*value
}

// Compile returns the code of a Range kernel.
func Compile(k *ir.Kernel) (*machine.Program, error) {
	s := &selector{spread: map[*ir.Value]*value{}}
	s.Function = machine.NewFunction(k, machine.Rules{Lanes: Lanes, Masks: true, Gathers: true, Expand: expand}, s)
	s.pause = s.asm.NewLabel()
	saved := s.Reserve(VectorRegisters*vectorBytes + 16*8)
	allocatable := (machine.Register(machine.General, 16)-1)&^(1<<rsp|1<<frame) |
		(machine.Register(machine.Vector, VectorRegisters) - machine.Register(machine.Vector, 0))

	p, err := s.Compile(&s.asm, allocatable)
	if err != nil {
		return nil, err
	}
	p.Continue = s.writePause(saved)
	p.Code = s.asm.link()
	return p, nil
}

// writePause writes the routine that Tick calls, and then the entry that undoes it, whose position it returns.
func (s *selector) writePause(saved int) (entry int) {
	a := &s.asm
	transfer := func(general, vector opcode) {
		for r := range 16 {
			a.vex(vector|ymm, r, 0, inFrame(saved+r*vectorBytes))
			if r != rsp && r != frame {
				a.legacy(general|wide, r, inFrame(saved+VectorRegisters*vectorBytes+8*r))
			}
		}
	}
	a.Bind(s.pause, false)
	a.legacy(pop, 0, inFrame(machine.ResumeOffset))
	transfer(movStore, vmovupsStore)
	a.Return()

	entry = len(a.Code)
	resume := inFrame(saved + VectorRegisters*vectorBytes + 8*rsp)
	a.legacy(mov|wide, rax, inFrame(machine.ResumeOffset))
	a.legacy(movStore|wide, rax, resume)
	a.legacy(movImmediate|wide, 0, inFrame(machine.ResumeOffset), dword(0)...)
	transfer(mov, vmovups)
	a.legacy(jumpThrough, 4, resume)
	return entry
}

func (s *selector) tick() {
	s.Add(&instr{Effect: true, Emit: func(place, []place) {
		on := s.asm.NewLabel()
		s.asm.arithmetic(sub|wide, inFrame(machine.BudgetOffset), 1)
		s.asm.JumpIf(notEqual, true, on)
		s.asm.call(s.pause)
		s.asm.Bind(on, false)
	}})
}

// Select implements machine.Target.
func (s *selector) Select(in *ir.Instr) *value {
	switch in.Op {
	case machine.Tick:
		s.tick()
		return nil
	case ir.Store:
		s.store(in)
		return nil
	case ir.Prefetch:
		s.access(s.Address(in.Access, in.Args[0]), &instr{Effect: true}, func(_ place, _ []place, m operand) {
			s.asm.legacy(prefetch, 1, m)
		})
		return nil
	case ir.Fence:
		return s.Add(&instr{Effect: true, Emit: func(place, []place) {
			s.asm.bytes(lockPrefix) // Any locked instruction is a fence, and quicker than mfence.
			s.asm.arithmetic(or, inFrame(machine.BudgetOffset), 0)
		}})
	case ir.Load:
		return s.load(in)
	case ir.Atomic:
		return s.atomic(in)
	case ir.Splat, ir.Extract, ir.Pack, machine.SwapLanes:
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
	case t.Lanes > 1:
		return s.integerVector(in, t)
	default:
		return s.integer(in, t)
	}
}

// Disassemble lists a program's instructions.
func Disassemble(p *machine.Program) string {
	var text strings.Builder
	for pc := p.Entry; pc < len(p.Code); {
		in, err := x86asm.Decode(p.Code[pc:], 64)
		if err != nil {
			fmt.Fprintf(&text, "%6x  %v\n", pc, err)
			break
		}
		fmt.Fprintf(&text, "%6x  %s\n", pc, x86asm.IntelSyntax(in, uint64(pc), nil))
		pc += in.Len
	}
	return text.String()
}
