package x86

import (
	"encoding/binary"
	"math/bits"

	"github.com/weft/weft/internal/target/machine"
)

// The general registers that have a job of their own.
const (
	rax   = 0
	rdx   = 2
	rsp   = 4 // Go's, and left alone
	frame = 5 // rbp
	none  = -1
)

// operand is a register or a place in memory.
type operand struct {
	memory      bool
	base, index int // base is the register if memory is false; none means an offset into the code
	scale       int
	offset      int32
}

func register(n int) operand { return operand{base: n} }

func inFrame(offset int) operand {
	return operand{memory: true, base: frame, index: none, offset: int32(offset)}
}

// at returns a place as an operand. Vector constants lie at the start of the code.
func at(p machine.Place) operand {
	switch p.Storage {
	case machine.InRegister:
		return register(int(p.At))
	case machine.InFrame:
		return inFrame(int(p.At))
	}
	return operand{memory: true, base: none, index: none, offset: int32(p.At)}
}

// number returns the register that a place is.
func number(p machine.Place) int { return int(p.At) }

// extension returns the X and B bits of a REX or VEX prefix.
func (o operand) extension() (xb byte) {
	if o.memory && o.index != none {
		xb = byte(o.index>>3&1) << 1
	}
	if o.base != none {
		xb |= byte(o.base >> 3 & 1)
	}
	return xb
}

type assembler struct {
	machine.Text
	jumps []jump

	evex bool // vector instructions take AVX-512's prefix
	// longest is the length that vector registers are moved at. A kernel without 512-bit
	// values uses none, as they take one of the ports from shorter instructions.
	longest    opcode
	tileShapes *operand // nil if the kernel has no tiles
}

type jump struct {
	end int // of the instruction, whose last four bytes are the distance
	to  machine.Label
}

func (a *assembler) bytes(b ...byte) { a.Code = append(a.Code, b...) }

func dword(x int32) []byte { return binary.LittleEndian.AppendUint32(nil, uint32(x)) }

// legacy writes an instruction without a VEX prefix. reg is a register or the opcode's digit.
func (a *assembler) legacy(op opcode, reg int, rm operand, immediate ...byte) {
	if p := op.prefix(); p != 0 {
		a.bytes([]byte{1: 0x66, 2: 0xf3, 3: 0xf2}[p])
	}
	if rex := op.w()<<3 | byte(reg>>3)<<2 | rm.extension(); rex != 0 || op&byteRegister != 0 {
		a.bytes(0x40 | rex)
	}
	if op.table() != 0 {
		a.bytes(0x0f)
	}
	a.bytes(byte(op))
	a.operands(reg, rm, 1, immediate)
}

// vex writes an instruction with a VEX prefix. second is 0 if it has no such operand.
func (a *assembler) vex(op opcode, reg, second int, rm operand, immediate ...byte) {
	last := byte(^second&15)<<3 | op.prefix()
	if op&ymm != 0 {
		last |= 4
	}
	r := byte(^reg>>3&1) << 7
	if xb := rm.extension(); xb == 0 && op.w() == 0 && op.table() == 1 {
		a.bytes(0xc5, r|last, byte(op))
	} else {
		a.bytes(0xc4, r|(^xb&3)<<5|op.table(), op.w()<<7|last, byte(op))
	}
	a.operands(reg, rm, 1, immediate)
}

// simd writes an instruction on vector registers, with the prefix that the processor's registers need.
func (a *assembler) simd(op opcode, reg, second int, rm operand, immediate ...byte) {
	if !a.evex {
		a.vex(op, reg, second, rm, immediate...)
		return
	}
	// The layout is that of section 2.7 in volume 2 of Intel's manual. Bits of registers' numbers are inverted.
	bit := func(on opcode, at int) byte { return byte(min(op&on, 1)) << at }
	xb := rm.extension()
	if !rm.memory {
		xb |= byte(rm.base>>4) << 1
	}
	fifth := second >> 4
	if rm.memory && rm.index >= 16 { // The index is a vector register.
		fifth = 1
	}
	a.bytes(0x62,
		byte(^reg>>3&1)<<7|(^xb&3)<<5|byte(^reg>>4&1)<<4|op.table(),
		bit(wide|evexWide, 7)|byte(^second&15)<<3|4|op.prefix(),
		bit(zeroing, 7)|bit(zmm, 6)|bit(ymm, 5)|bit(broadcast, 4)|byte(^fifth&1)<<3|op.mask(),
		byte(op))
	a.operands(reg, rm, op.memoryBytes(), immediate)
}

// operands writes what follows the opcode. An offset of one byte counts in units of some bytes.
func (a *assembler) operands(reg int, rm operand, unit int32, immediate []byte) {
	modrm := byte(reg&7) << 3
	switch {
	case !rm.memory:
		a.bytes(0xc0 | modrm | byte(rm.base&7))
	case rm.base == none:
		a.bytes(modrm | 5)
		a.bytes(dword(rm.offset - int32(len(a.Code)+4+len(immediate)))...)
	default:
		offset := dword(rm.offset)
		switch {
		case rm.offset == 0 && rm.base&7 != frame:
			offset = nil
		case rm.offset == int32(int8(rm.offset/unit))*unit:
			modrm |= 0x40
			offset = []byte{byte(rm.offset / unit)}
		default:
			modrm |= 0x80
		}
		switch base := byte(rm.base & 7); {
		case rm.index != none:
			a.bytes(modrm|4, byte(bits.TrailingZeros(uint(rm.scale)))<<6|byte(rm.index&7)<<3|base)
		case base == rsp:
			a.bytes(modrm|4, 0x24)
		default:
			a.bytes(modrm | base)
		}
		a.bytes(offset...)
	}
	a.bytes(immediate...)
}

// arithmetic writes add, cmp or their kin with an immediate operand.
func (a *assembler) arithmetic(op opcode, rm operand, x int32) {
	digit := int(byte(op) >> 3)
	if x == int32(int8(x)) {
		a.legacy(op&wide|0x83, digit, rm, byte(x))
	} else {
		a.legacy(op&wide|0x81, digit, rm, dword(x)...)
	}
}

func (a *assembler) loadImmediate(reg int, x int64) {
	switch {
	case x == int64(uint32(x)):
		a.legacy(movImmediate, 0, register(reg), dword(int32(x))...)
	case x == int64(int32(x)):
		a.legacy(movImmediate|wide, 0, register(reg), dword(int32(x))...)
	default:
		a.bytes(0x48|byte(reg>>3), 0xb8|byte(reg&7))
		a.Code = binary.LittleEndian.AppendUint64(a.Code, uint64(x))
	}
}

// Move implements machine.Assembler.
func (a *assembler) Move(to, from machine.Place) {
	switch {
	case to == from:
	case to.Class == machine.General && to.Storage != machine.InRegister:
		a.legacy(movStore|wide, number(from), at(to))
	case to.Class == machine.General && from.Storage == machine.Constant:
		a.loadImmediate(number(to), from.At)
	case to.Class == machine.General:
		a.legacy(mov|wide, number(to), at(from))
	case to.Class == machine.Mask && to.Storage != machine.InRegister:
		a.vex(kmovwStore, number(from), 0, at(to))
	case to.Class == machine.Mask:
		a.vex(kmovw, number(to), 0, at(from))
	case to.Storage != machine.InRegister:
		a.simd(vmovupsStore|a.longest, number(from), 0, at(to))
	case from == machine.ZeroVector:
		a.simd(vxorps, number(to), number(to), at(to))
	default:
		a.simd(vmovups|a.longest, number(to), 0, at(from))
	}
}

// Bind implements machine.Assembler.
func (a *assembler) Bind(l machine.Label, hot bool) {
	for hot && len(a.Code)%32 != 0 {
		nop := nops[min(32-len(a.Code)%32, len(nops))-1]
		a.Code = append(a.Code, nop...)
	}
	a.Labels[l] = len(a.Code)
}

// nops holds an instruction that does nothing for each length.
var nops = [...]string{
	"\x90", "\x66\x90", "\x0f\x1f\x00", "\x0f\x1f\x40\x00", "\x0f\x1f\x44\x00\x00", "\x66\x0f\x1f\x44\x00\x00",
	"\x0f\x1f\x80\x00\x00\x00\x00", "\x0f\x1f\x84\x00\x00\x00\x00\x00",
}

func (a *assembler) relative(to machine.Label, op ...byte) {
	a.bytes(op...)
	a.bytes(0, 0, 0, 0)
	a.jumps = append(a.jumps, jump{len(a.Code), to})
}

// Jump implements machine.Assembler.
func (a *assembler) Jump(to machine.Label) { a.relative(to, 0xe9) }

// JumpIf implements machine.Assembler.
func (a *assembler) JumpIf(c machine.Condition, want bool, to machine.Label) {
	if !want {
		c ^= 1
	}
	a.relative(to, 0x0f, 0x80|byte(c))
}

func (a *assembler) call(to machine.Label) { a.relative(to, 0xe8) }

// Start implements machine.Assembler.
func (a *assembler) Start(constants []byte) {
	a.Text.Start(constants)
	a.configureTiles()
}

// Return implements machine.Assembler.
func (a *assembler) Return() {
	if a.tileShapes != nil {
		a.vex(tilerelease, 0, 0, register(0))
	}
	a.bytes(0xc5, 0xf8, 0x77) // vzeroupper: Go's SSE code is slow while the upper halves of the vectors are in use.
	a.bytes(0xc3)
}

func (a *assembler) link() []byte {
	for _, j := range a.jumps {
		copy(a.Code[j.end-4:], dword(int32(a.Labels[j.to]-j.end)))
	}
	return a.Code
}
