package dxbc

import (
	"fmt"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/target/dxbc/bytecode"
)

// UsualUAVs is how many UAV registers a shader has unless it asks for 64.
const UsualUAVs = 8

// finish allocates the registers, and puts the declarations before the code in the order of Microsoft's compiler.
func (e *emitter) finish() error {
	body := e.code
	temps := allocate(body, e.registers)
	e.code = nil

	e.declareFlags()
	grid := bytecode.Register(bytecode.ConstantBuffer, 0, GridWords/registerWords)
	e.add(bytecode.DclConstantBuffer, 0, grid.WithSwizzle(bytecode.Identity))
	for _, m := range e.shader.Buffers {
		var flags uint32
		if e.hasFence && !m.ReadOnly { // Without it a fence reaches only the group.
			flags = bytecode.GloballyCoherent
		}
		e.add(bytecode.DclUAVRaw, flags, e.registerOf(m))
	}
	for _, file := range []bytecode.File{bytecode.GroupID, bytecode.ThreadIDInGroup} {
		if mask := e.inputs[file]; mask != 0 {
			e.add(bytecode.DclInput, 0, bytecode.Register(file).WithMask(mask))
		}
	}
	if temps > 0 {
		e.declare(bytecode.DclTemps, nil, int(temps))
	}
	if err := e.declareLocals(int(temps)); err != nil {
		return err
	}
	size := e.groupSize()
	e.declare(bytecode.DclThreadGroup, nil, size[:]...)

	e.shader.Program.Instructions = append(e.code, body...)
	return nil
}

func (e *emitter) declare(opcode bytecode.Opcode, operands []operand, numbers ...int) {
	in := bytecode.Instruction{Opcode: opcode, Operands: operands}
	for _, n := range numbers {
		in.Words = append(in.Words, uint32(n))
	}
	e.code = append(e.code, in)
}

// declareFlags allows refactoring, and each instruction then forbids it. That is how HLSL's
// precise is compiled, so drivers heed it; vkd3d 1.6 ignores the absence of the flag.
func (e *emitter) declareFlags() {
	flags := uint32(bytecode.RefactoringAllowed)
	if e.hasDoubles {
		flags |= bytecode.Doubles | bytecode.DoubleExtensions
		e.shader.Features |= bytecode.FeatureDoubles | bytecode.FeatureDoubleExtensions
	}
	if len(e.shader.Buffers) > UsualUAVs {
		e.shader.Features |= bytecode.Feature64UAVs
	}
	e.add(bytecode.DclGlobalFlags, flags)
}

func (e *emitter) declareLocals(registers int) error {
	for _, m := range e.kernel.Locals {
		if m.Space == ir.Private {
			e.declare(bytecode.DclIndexableTemp, nil, int(e.registerOf(m).Indices[0].Offset), wordsOf(m), registerWords)
			registers += wordsOf(m)
		}
	}
	shared := 0
	for _, m := range e.kernel.Locals {
		if m.Space == ir.Shared {
			e.declare(bytecode.DclTGSMRaw, []operand{e.registerOf(m)}, wordsOf(m)*wordBytes)
			shared += wordsOf(m) * wordBytes
		}
	}
	switch threads := e.kernel.GroupThreads(); {
	case registers > bytecode.MaxTemps:
		return pastLimit("words of a thread's own", registers, bytecode.MaxTemps)
	case shared > bytecode.MaxSharedBytes:
		return pastLimit("bytes of shared memory", shared, bytecode.MaxSharedBytes)
	case threads > bytecode.MaxGroupThreads:
		return pastLimit("threads in a group", threads, bytecode.MaxGroupThreads)
	}
	return nil
}

func pastLimit(what string, count, limit int) error {
	return bytecode.Unsupported(fmt.Sprintf("%d %s (shader model 5 allows %d)", count, what, limit))
}
