// Package arm64 turns Range kernels into AArch64 code with NEON.
//
// The code takes its frame in x26. It keeps that, x18, x28 to x30 and sp, and no other register.
package arm64

import (
	"encoding/binary"
	"fmt"
	"strings"

	"golang.org/x/arch/arm64/arm64asm"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/target/machine"
)

// The vector registers.
const (
	lanes           = 4
	vectorRegisters = 32
)

// Features says which extensions the code may use.
type Features struct {
	DotProduct bool // sdot
}

// Capabilities returns what kernels may use, but for the sizes of the caches.
func (f Features) Capabilities() ir.Capabilities {
	caps := ir.Capabilities{Model: ir.Range, VectorLanes: lanes, VectorRegisters: vectorRegisters}
	if f.DotProduct {
		caps.ByteDot = ir.DotS8S8
	}
	return caps
}

type (
	value = machine.Value
	place = machine.Place
	instr = machine.Instr
)

var allocatable = machine.RegisterFile{
	machine.General: machine.FirstRegisters(machine.General, goG) &^ (1<<scratch | 1<<scratch2 | 1<<platform | 1<<frame),
	machine.Vector:  machine.FirstRegisters(machine.Vector, vectorRegisters),
}

// selector chooses the instructions for one kernel.
type selector struct {
	*machine.Function
	Features
	asm   assembler
	pause machine.Label
}

// Compile returns the code of a Range kernel.
func (f Features) Compile(k *ir.Kernel) (*machine.Program, error) {
	s := &selector{Features: f}
	s.Function = machine.NewFunction(k, machine.Rules{Lanes: lanes, FewestLanes: lanes, Expand: expand}, s)
	s.pause = s.asm.NewLabel()
	saved := s.Reserve(2 * 32 * vectorBytes)

	p, err := s.Function.Compile(&s.asm, allocatable)
	if err != nil {
		return nil, err
	}
	p.Continue = s.writePause(saved)
	p.Code, err = s.asm.link()
	if err != nil {
		return nil, err
	}
	return p, nil
}

// expand implements machine.Rules.Expand. The processor divides as the IR does, but has no remainder.
func expand(b *ir.Builder, op ir.Op, to ir.Type, args []*ir.Value) *ir.Value {
	if op == ir.DotU8S8 {
		return machine.DotByOtherSign(b, ir.DotS8S8, args[0], args[1], args[2])
	}
	if op != ir.Rem {
		return nil
	}
	x, y := args[0], args[1]
	return b.Select(b.OpInt(ir.Eq, y, 0), b.Bits(to, 0), b.Sub(x, b.Mul(b.Op(ir.Div, x, y), y)))
}

// writePause writes the routine that Tick jumps to, and then the entry that undoes it, whose position it returns.
func (s *selector) writePause(saved int) (entry int) {
	a := &s.asm
	each := func(move func(register, slot place)) {
		for i, register := range allocatable.Places() {
			move(register, place{Storage: machine.InFrame, Class: register.Class, At: int64(saved + i*vectorBytes)})
		}
	}
	a.Bind(s.pause, false)
	a.transfer(strX, scratch2, frame, machine.ResumeOffset)
	each(func(register, slot place) { a.Move(slot, register) })
	a.Return()

	entry = len(a.Code)
	each(a.Move)
	a.transfer(strX|isLoad, scratch2, frame, machine.ResumeOffset)
	a.transfer(strX, zero, frame, machine.ResumeOffset)
	a.op(br, 0, scratch2)
	return entry
}

func (s *selector) tick() {
	s.Add(&instr{Effect: true, Emit: func(place, []place) {
		a := &s.asm
		on := a.NewLabel()
		a.transfer(strX|isLoad, scratch, frame, machine.BudgetOffset)
		a.op(subsBy|wide|1<<10, scratch, scratch)
		a.transfer(strX, scratch, frame, machine.BudgetOffset)
		a.JumpIf(notEqual, true, on)
		a.near(adr|scratch2, on)
		a.Jump(s.pause)
		a.Bind(on, false)
	}})
}

// Select implements machine.Target.
func (s *selector) Select(in *ir.Instr) *value {
	switch in.Op {
	case machine.Tick:
		s.tick()
		return nil
	case ir.Store:
		return s.store(in)
	case ir.Prefetch:
		return s.access(in, prfm, &instr{Effect: true})
	case ir.Fence:
		return s.Add(&instr{Effect: true, Emit: func(place, []place) { s.asm.op(dmbInner) }})
	case ir.Load:
		return s.load(in)
	case ir.Atomic:
		return s.atomic(in)
	case ir.Splat, ir.Extract, ir.Pack, ir.SwapLanes:
		return s.arrange(in)
	case ir.Convert, ir.Bitcast, ir.ToHalf, ir.FromHalf:
		return s.convert(in)
	}
	if len(in.Args) == 0 {
		return s.Refuse(in)
	}
	switch t := in.Args[len(in.Args)-1].Type; {
	case t.Lanes > 1:
		return s.laneWise(in, t)
	case in.Op.IsComparison():
		return s.general(cset | opcode(s.compare(in)^1)<<12)
	case t.Elem.IsFloat():
		return s.float(in, t)
	default:
		return s.integer(in, t)
	}
}

// plain adds one instruction that defines a register from those in its next fields.
func (s *selector) plain(class machine.Class, op opcode, uses ...*value) *value {
	return s.Add(&instr{Def: s.New(class), Uses: uses, Emit: func(d place, u []place) { s.asm.op(op, numbers(d, u)...) }})
}

// numbers returns the registers of a result and of its operands.
func numbers(def place, uses []place) []int {
	registers := []int{number(def)}
	for _, p := range uses {
		registers = append(registers, number(p))
	}
	return registers
}

func (s *selector) general(op opcode, uses ...*value) *value {
	return s.plain(machine.General, op, uses...)
}
func (s *selector) vector(op opcode, uses ...*value) *value {
	return s.plain(machine.Vector, op, uses...)
}

// updated adds a vector instruction that also reads its destination, which starts as first.
func (s *selector) updated(op opcode, first *value, others ...*value) *value {
	uses := append([]*value{first}, others...)
	return s.Add(&instr{Def: s.New(machine.Vector), Uses: uses, Apart: 6, Emit: func(d place, u []place) {
		s.asm.Move(d, u[0])
		s.asm.op(op, numbers(d, u[1:])...)
	}})
}

// Disassemble lists a program's instructions.
func Disassemble(p *machine.Program) string {
	var text strings.Builder
	for pc := p.Entry; pc < len(p.Code); pc += 4 {
		word := binary.LittleEndian.Uint32(p.Code[pc:])
		if opcode(word)&^registerFields == sdot { // arm64asm does not know it.
			fmt.Fprintf(&text, "%6x  sdot v%d.4s, v%d.16b, v%d.16b\n", pc, word&31, word>>5&31, word>>16&31)
		} else if in, err := arm64asm.Decode(p.Code[pc:]); err != nil {
			fmt.Fprintf(&text, "%6x  %v\n", pc, err)
		} else {
			fmt.Fprintf(&text, "%6x  %s\n", pc, arm64asm.GNUSyntax(in))
		}
	}
	return text.String()
}
