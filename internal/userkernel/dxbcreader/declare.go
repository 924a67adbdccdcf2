package dxbcreader

import (
	"slices"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/target/dxbc/bytecode"
)

// local is shared memory, or an array of a thread's own.
type local struct {
	memory *ir.Memory
	stride int // the bytes of an element; 0 if it is raw
}

// declareAll takes in the declarations, and returns the other instructions.
func (r *reader) declareAll() (code []*instruction) {
	var declarations []*instruction
	counted := map[register]bool{}
	for i := range r.program.Instructions {
		in := &r.program.Instructions[i]
		r.current = in
		switch {
		case in.Opcode.Form().Class == bytecode.Declaration:
			declarations = append(declarations, in)
			continue
		case in.Opcode == bytecode.ImmAtomicAlloc, in.Opcode == bytecode.ImmAtomicConsume:
			counted[r.registerOf(in.Operands[1])] = true
		}
		code = append(code, in)
	}
	for _, r.current = range declarations {
		r.spend(1)
		r.declare(r.current, counted)
	}
	r.current = nil
	if !slices.ContainsFunc(declarations, func(in *instruction) bool { return in.Opcode == bytecode.DclThreadGroup }) {
		r.malformed("it declares no size of a group")
	}
	r.checkLengths()
	r.checkLocals()
	return code
}

func (r *reader) registerOf(o operand) register {
	if len(o.Indices) == 0 || o.Indices[0].Relative != nil {
		r.malformed("%v is no register with a number", o.File)
	}
	return register{o.File, o.Indices[0].Offset}
}

// numbers returns the first n words that follow a declaration's operand.
func (r *reader) numbers(in *instruction, n int) []int {
	if len(in.Words) < n {
		r.malformed("it is cut short")
	}
	numbers := make([]int, n)
	for i := range numbers {
		numbers[i] = int(in.Words[i])
	}
	return numbers
}

func (r *reader) declare(in *instruction, counted map[register]bool) {
	switch in.Opcode {
	case bytecode.DclGlobalFlags, bytecode.DclInput:
	case bytecode.DclThreadGroup:
		size := [3]int(r.numbers(in, 3))
		if slices.Min(size[:]) < 1 || slices.Max(size[:]) > bytecode.MaxGroupThreads || size[0]*size[1]*size[2] > bytecode.MaxGroupThreads {
			r.malformed("its groups have %v threads, and may have 1 to %d in all", size, bytecode.MaxGroupThreads)
		}
		r.Kernel.GroupSize = size
	case bytecode.DclTemps:
		r.temps = r.numbers(in, 1)[0]
	case bytecode.DclIndexableTemp:
		n := r.numbers(in, 3)
		if n[2] < 1 || n[2] > 4 {
			r.malformed("its registers have %d components", n[2])
		}
		r.declareLocal(register{bytecode.IndexableTemp, uint32(n[0])}, ir.Private, 4*n[2], n[1])
	case bytecode.DclTGSMRaw:
		l := r.declareLocal(r.declared(in, bytecode.Shared), ir.Shared, 4, r.numbers(in, 1)[0]/4)
		l.stride = 0
	case bytecode.DclTGSMStructured:
		n := r.numbers(in, 2)
		r.declareLocal(r.declared(in, bytecode.Shared), ir.Shared, r.stride(n[0]), n[1])
	case bytecode.CustomData:
		const classShift, constantsClass = 11, 3
		if in.Controls>>classShift == constantsClass {
			r.table.words = in.Words[:len(in.Words)&^3]
		}
	default:
		r.declareRange(in, counted)
	}
}

// declared returns the register of a declaration, which must be of a file.
func (r *reader) declared(in *instruction, file bytecode.File) register {
	at := r.registerOf(in.Operands[0])
	if at.file != file || r.ranges[at] != nil {
		r.malformed("%v%d is declared twice, or as what it is not", at.file, at.number)
	}
	return at
}

func (r *reader) stride(bytes int) int {
	if bytes == 0 || bytes%4 != 0 || bytes > bytecode.MaxSharedBytes {
		r.malformed("its elements have %d bytes", bytes)
	}
	return bytes
}

func (r *reader) declareLocal(at register, space ir.Space, stride, count int) *local {
	if r.locals[at] != nil {
		r.malformed("%v%d is declared twice", at.file, at.number)
	}
	l := &local{memory: r.Local(space, stride*count), stride: stride}
	l.memory.Name = bytecode.Register(at.file, at.number).String()
	r.locals[at] = l
	return l
}

func (r *reader) checkLocals() {
	registers, shared := r.temps, 0
	for _, l := range r.locals {
		if l.memory.Space == ir.Shared {
			shared += l.memory.Bytes
		} else {
			registers += l.memory.Bytes / l.stride
		}
	}
	switch {
	case registers > bytecode.MaxTemps:
		r.malformed("it has %d temporary registers, and may have %d", registers, bytecode.MaxTemps)
	case shared > bytecode.MaxSharedBytes:
		r.malformed("it has %d bytes of shared memory, and may have %d", shared, bytecode.MaxSharedBytes)
	case r.table.rows() > bytecode.MaxConstantRows:
		r.malformed("its table of constants has %d rows, and may have %d", r.table.rows(), bytecode.MaxConstantRows)
	}
}
