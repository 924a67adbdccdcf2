package dxbc

import (
	"math"

	"github.com/weft/weft/internal/target/dxbc/bytecode"
	"github.com/weft/weft/tensor"
)

// The masks of one word and of a float64.
const (
	maskX  = 1
	maskXY = 3
)

var (
	swizzleXYXY = [4]uint8{0, 1, 0, 1}
	null        = bytecode.Register(bytecode.Null)
)

func (e *emitter) add(opcode bytecode.Opcode, controls uint32, operands ...operand) {
	e.code = append(e.code, bytecode.Instruction{Opcode: opcode, Controls: controls, Operands: operands})
}

func (e *emitter) newRegister() operand {
	e.registers++
	return bytecode.Register(bytecode.Temp, e.registers-1)
}

// newLane returns a lane in a register of its own.
func (e *emitter) newLane(t tensor.DType) operand {
	if t == tensor.Float64 {
		return e.newRegister().WithSwizzle(swizzleXYXY)
	}
	return e.newRegister().Component(0)
}

func isDouble(lane operand) bool { return lane.Selection == bytecode.Swizzled }

// output returns the operand that writes a lane.
func output(lane operand) operand {
	if isDouble(lane) {
		return lane.WithMask(maskXY)
	}
	return lane.WithMask(1 << lane.Swizzle[0])
}

// op adds an instruction with one output, and returns that.
func (e *emitter) op(opcode bytecode.Opcode, inputs ...operand) operand {
	form := opcode.Form()
	var controls uint32
	if form.Takes.IsFloat() && e.isPrecise(opcode) {
		controls = bytecode.Precise
	}
	result := e.newLane(form.Gives)
	controls &= uint32(output(result).Mask) * (bytecode.Precise / 15)
	e.hasDoubles = e.hasDoubles || form.Takes == tensor.Float64 || form.Gives == tensor.Float64
	e.add(opcode, controls, append([]operand{output(result)}, inputs...)...)
	return result
}

// isPrecise reports whether the driver is forbidden to fuse or reorder an instruction on floats.
func (e *emitter) isPrecise(opcode bytecode.Opcode) bool {
	switch opcode {
	case bytecode.Mov, bytecode.MovC, bytecode.DMov, bytecode.DMovC:
		return false
	case bytecode.Mad:
		return e.target.FMA != PlainMad
	}
	return true
}

// second adds an instruction with two outputs, and returns the second alone.
func (e *emitter) second(opcode bytecode.Opcode, inputs ...operand) operand {
	result := e.newLane(tensor.Uint32)
	e.add(opcode, 0, append([]operand{null, output(result)}, inputs...)...)
	return result
}

// first is the same for the first output.
func (e *emitter) first(opcode bytecode.Opcode, inputs ...operand) operand {
	result := e.newLane(tensor.Uint32)
	e.add(opcode, 0, append([]operand{output(result), null}, inputs...)...)
	return result
}

func (e *emitter) move(to, from operand) { e.add(bytecode.Mov, 0, output(to), from) }

// choose returns x where cond is not zero, and else y.
func (e *emitter) choose(cond, x, y operand) operand {
	if !isDouble(x) {
		return e.op(bytecode.MovC, cond, x, y)
	}
	return e.join(e.choose(cond, low(x), low(y)), e.choose(cond, high(x), high(y)))
}

func low(double operand) operand  { return double.Component(0) }
func high(double operand) operand { return double.Component(1) }

// join makes a float64 of its words.
func (e *emitter) join(lowWord, highWord operand) operand {
	result := e.newLane(tensor.Float64)
	e.move(low(result), lowWord)
	e.move(high(result), highWord)
	return result
}

func number(n int) operand { return bytecode.Literal(uint32(n)) }

// literal returns the bits of a lane that is a constant word.
func literal(lane operand) (uint32, bool) { return lane.Values[0], lane.File == bytecode.Immediate32 }

// constant hides a float's zero, which drivers take to swallow a product even with NaN, or to leave a sum as it is.
func (e *emitter) constant(t tensor.DType, bits uint64) operand {
	switch {
	case t == tensor.Bool:
		return bytecode.Literal(-uint32(bits))
	case t == tensor.Float64 && bits == 0:
		return e.join(gridWord(zeroWord), gridWord(zeroWord))
	case t == tensor.Float64:
		return e.join(e.word(uint32(bits)), e.word(uint32(bits>>32)))
	case t == tensor.Float32 && bits == 0:
		return e.op(bytecode.Mov, gridWord(zeroWord))
	}
	return e.word(uint32(bits))
}

// word hides the bits of a signalling NaN. vkd3d moves a literal as a float, and NVIDIA's driver makes that quiet.
func (e *emitter) word(bits uint32) operand {
	const quietBit = 1 << 22
	if isNaN(bits) && bits&quietBit == 0 {
		return e.op(bytecode.Xor, gridWord(zeroWord), bytecode.Literal(bits))
	}
	return bytecode.Literal(bits)
}

func isNaN(bits uint32) bool { return math.IsNaN(float64(math.Float32frombits(bits))) }

func (e *emitter) float(t tensor.DType, x float64) operand {
	if t == tensor.Float64 {
		return e.constant(t, math.Float64bits(x))
	}
	return e.constant(t, uint64(math.Float32bits(float32(x))))
}
