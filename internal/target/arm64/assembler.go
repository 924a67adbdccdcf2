package arm64

import (
	"encoding/binary"
	"errors"
	"math/bits"

	"github.com/weft/weft/internal/target/machine"
)

// The general registers that have a job of their own.
const (
	scratch  = 16 // these two hold nothing from one Instr to the next
	scratch2 = 17
	platform = 18
	frame    = 26
	goG      = 28 // Go finds its goroutine here when a signal comes; 29 and 30 are its too
	zero     = 31
)

const vectorBytes = 16

// opcode is an instruction with its register fields zero.
type opcode uint32

type assembler struct {
	machine.Text
	jumps []jump
}

type jump struct {
	at          int
	to          machine.Label
	shift, bits int // of the distance in the instruction
}

// number returns the register that a place is.
func number(p machine.Place) int { return int(p.At) }

// op writes an instruction whose registers are in the usual fields: d, n, m and then a.
func (a *assembler) op(op opcode, registers ...int) {
	for i, r := range registers {
		op |= opcode(r) << [...]int{0, 5, 16, 10}[i]
	}
	a.Code = binary.LittleEndian.AppendUint32(a.Code, uint32(op))
}

func (a *assembler) loadImmediate(reg int, x int64) {
	first := movz
	background := uint16(0)
	if x < 0 {
		first = movn
		background = 0xffff
	}
	a.op(first|opcode(uint16(x)^background)<<5, reg)
	for part := 1; part < 4; part++ {
		if half := uint16(x >> (16 * part)); half != background {
			a.op(movk|opcode(part)<<21|opcode(half)<<5, reg)
		}
	}
}

// transfer writes a load or store, given in its form with an unscaled offset.
func (a *assembler) transfer(op opcode, reg, base int, offset int64) {
	size := int64(1) << (op >> 30)
	if op&^isLoad == strQ {
		size = vectorBytes
	}
	switch {
	case offset >= 0 && offset%size == 0 && offset/size < 1<<12:
		a.op(op|scaledOffset|opcode(offset/size)<<10, reg, base)
	case offset >= -256 && offset < 256:
		a.op(op|opcode(offset&0x1ff)<<12, reg, base)
	default:
		a.loadImmediate(scratch, offset)
		a.op(op|registerOffset, reg, base, scratch)
	}
}

func log2(n int) opcode { return opcode(bits.TrailingZeros(uint(n))) }

// Move implements machine.Assembler.
func (a *assembler) Move(to, from machine.Place) {
	store := [...]opcode{machine.General: strX, machine.Vector: strQ}[to.Class]
	switch {
	case to == from:
	case to.Storage == machine.InFrame:
		a.transfer(store, number(from), frame, to.At)
	case from.Storage == machine.InFrame:
		a.transfer(store|isLoad, number(to), frame, from.At)
	case from.Storage == machine.InRegister && to.Class == machine.General:
		a.op(orr|wide, number(to), zero, number(from))
	case from.Storage == machine.InRegister:
		a.op(orrV, number(to), number(from), number(from))
	case to.Class == machine.General:
		a.loadImmediate(number(to), from.At)
	case from == machine.ZeroVector:
		a.op(moviZero, number(to))
	default:
		pages := opcode(int(from.At>>12) - len(a.Code)>>12)
		a.op(adrp|pages&3<<29|pages>>2&0x7ffff<<5, scratch)
		a.transfer(strQ|isLoad, number(to), scratch, from.At&0xfff)
	}
}

// Bind implements machine.Assembler.
func (a *assembler) Bind(l machine.Label, hot bool) {
	for hot && len(a.Code)%16 != 0 {
		a.op(nop)
	}
	a.Labels[l] = len(a.Code)
}

// near writes an instruction that has 19 bits for the distance to a label.
func (a *assembler) near(op opcode, to machine.Label) {
	a.jumps = append(a.jumps, jump{len(a.Code), to, 5, 19})
	a.op(op)
}

// Jump implements machine.Assembler.
func (a *assembler) Jump(to machine.Label) {
	a.jumps = append(a.jumps, jump{len(a.Code), to, 0, 26})
	a.op(branch)
}

// JumpIf implements machine.Assembler.
func (a *assembler) JumpIf(c machine.Condition, want bool, to machine.Label) {
	if !want {
		c ^= 1
	}
	a.near(branchIf|opcode(c), to)
}

// Return implements machine.Assembler.
func (a *assembler) Return() { a.op(ret) }

func (a *assembler) link() ([]byte, error) {
	for _, j := range a.jumps {
		distance := (a.Labels[j.to] - j.at) / 4
		if reach := 1 << (j.bits - 1); distance >= reach || distance < -reach {
			return nil, errors.New("a loop or branch has more than a megabyte of code")
		}
		word := a.Code[j.at:]
		binary.LittleEndian.PutUint32(word, binary.LittleEndian.Uint32(word)|uint32(distance&(1<<j.bits-1))<<j.shift)
	}
	return a.Code, nil
}
