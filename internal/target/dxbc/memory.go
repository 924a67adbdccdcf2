package dxbc

import (
	"slices"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/target/dxbc/bytecode"
	"github.com/weft/weft/tensor"
)

const (
	wordBytes     = 4
	registerWords = 4
)

// rawTokens are the extended opcode tokens that Microsoft's compiler gives a load from a raw buffer.
var rawTokens = []uint32{
	bytecode.ExtendedDimension | uint32(bytecode.RawBuffer)<<6,
	bytecode.ExtendedReturnType | uint32(bytecode.Mixed)*0x1111<<6,
}

// registerOf returns the register of a memory. Those of one file are numbered from 0 with no gaps.
func (e *emitter) registerOf(m *ir.Memory) operand {
	if m.Space == ir.Global {
		return bytecode.Register(bytecode.UAV, uint32(m.Index))
	}
	var earlier uint32
	for _, other := range e.kernel.Locals[:m.Index] {
		if other.Space == m.Space {
			earlier++
		}
	}
	if m.Space == ir.Shared {
		return bytecode.Register(bytecode.Shared, earlier)
	}
	return bytecode.Register(bytecode.IndexableTemp, earlier)
}

// address returns where an element lies: in bytes, or for Private memory in words.
func (e *emitter) address(at ir.Access, index operand, offset int) operand {
	scale := at.Elem.Bytes(1) / addressUnit(at.Memory)
	if word, known := literal(index); known {
		return number((int(int32(word)) + offset) * scale)
	}
	return e.op(bytecode.IMad, index, number(scale), number(offset*scale))
}

func addressUnit(m *ir.Memory) int {
	if m.Space == ir.Private {
		return wordBytes
	}
	return 1
}

// advance returns the address so many words on.
func (e *emitter) advance(m *ir.Memory, address operand, words int) operand {
	step := words * wordBytes / addressUnit(m)
	if start, known := literal(address); known {
		return number(int(start) + step)
	} else if step == 0 {
		return address
	}
	return e.op(bytecode.IAdd, address, number(step))
}

// privateWord returns a word of Private memory, which has one in each register of its array.
func (e *emitter) privateWord(m *ir.Memory, address operand) operand {
	index := bytecode.Index{Relative: &address}
	if word, known := literal(address); known && int(word) < wordsOf(m) {
		index = bytecode.Index{Offset: word}
	} else if known { // It is never reached, but a constant outside the array would be invalid.
		index.Relative = new(e.op(bytecode.Mov, address))
	}
	array := e.registerOf(m)
	array.Indices = append(array.Indices, index)
	return array.Component(0)
}

func wordsOf(m *ir.Memory) int { return max((m.Bytes+wordBytes-1)/wordBytes, 1) }

// read fills the first count components of registers.
func (e *emitter) read(m *ir.Memory, address operand, registers []operand, count int) {
	if m.Space == ir.Private {
		for i := range count {
			e.move(registers[i/registerWords].Component(uint8(i%registerWords)), e.privateWord(m, e.advance(m, address, i)))
		}
		return
	}
	for i, register := range registers {
		n := min(count-i*registerWords, registerWords)
		from := e.registerOf(m).WithSwizzle(firstComponents(n))
		e.add(bytecode.LdRaw, 0, register.WithMask(1<<n-1), e.advance(m, address, i*registerWords), from)
		if m.Space == ir.Global {
			e.code[len(e.code)-1].Extended = rawTokens
		}
	}
}

// firstComponents is the swizzle that names the first n components and no other.
func firstComponents(n int) (swizzle [4]uint8) {
	copy(swizzle[:n], bytecode.Identity[:])
	return swizzle
}

func (e *emitter) write(m *ir.Memory, address operand, words []operand) {
	if m.Space == ir.Private {
		for i, word := range words {
			e.move(e.privateWord(m, e.advance(m, address, i)), word)
		}
		return
	}
	done := 0
	for piece := range slices.Chunk(words, registerWords) {
		value := piece[0]
		if len(piece) > 1 {
			value = e.newRegister().WithSwizzle(firstComponents(len(piece)))
			for i, word := range piece {
				e.move(value.Component(uint8(i)), word)
			}
		}
		e.add(bytecode.StoreRaw, 0, e.registerOf(m).WithMask(1<<len(piece)-1), e.advance(m, address, done), value)
		done += len(piece)
	}
}

// run is consecutive lanes that a Load or Store moves together.
type run struct {
	first, lanes int
	address      operand
	mask         *operand // nil if there is none
}

// eachRun visits an access whole, or lane by lane if its index or its mask is a vector.
func (e *emitter) eachRun(in *ir.Instr, visit func(run)) {
	value, mask := in.Moved()
	index := e.values[in.Args[0].ID]
	lanes := value.Type.Lanes
	if len(index) > 1 || mask != nil && mask.Type.Lanes > 1 {
		lanes = 1
	}
	for first := 0; first < value.Type.Lanes; first += lanes {
		r := run{first: first, lanes: lanes}
		if len(index) == 1 {
			r.address = e.address(in.Access, index[0], in.Access.Offset+first)
		} else {
			r.address = e.address(in.Access, index[first], in.Access.Offset)
		}
		if mask != nil {
			r.mask = &e.values[mask.ID][first%mask.Type.Lanes]
		}
		visit(r)
	}
}

func (e *emitter) under(mask *operand, body func()) {
	if mask == nil {
		body()
		return
	}
	e.when(*mask, body)
}

func (e *emitter) load(in *ir.Instr) (lanes []operand) {
	zeros := operand{File: bytecode.Immediate32, Selection: bytecode.Masked}
	e.eachRun(in, func(r run) {
		count := in.Access.Elem.Bytes(r.lanes) / wordBytes
		var registers, words []operand
		for i := range count {
			if i%registerWords == 0 {
				registers = append(registers, e.newRegister())
				if r.mask != nil {
					e.add(bytecode.Mov, 0, registers[i/registerWords].WithMask(1<<min(count-i, registerWords)-1), zeros)
				}
			}
			words = append(words, registers[i/registerWords].Component(uint8(i%registerWords)))
		}
		e.under(r.mask, func() { e.read(in.Access.Memory, r.address, registers, count) })
		if in.Access.Elem != tensor.Float64 {
			lanes = append(lanes, words...)
			return
		}
		for pair := range slices.Chunk(words, 2) {
			lanes = append(lanes, e.join(pair[0], pair[1]))
		}
	})
	return lanes
}

func (e *emitter) store(in *ir.Instr) {
	e.noteWrite(in)
	e.eachRun(in, func(r run) {
		var words []operand
		for _, lane := range e.values[in.Args[1].ID][r.first:][:r.lanes] {
			if isDouble(lane) {
				words = append(words, low(lane), high(lane))
			} else {
				words = append(words, lane)
			}
		}
		e.under(r.mask, func() { e.write(in.Access.Memory, r.address, words) })
	})
}

func (e *emitter) noteWrite(in *ir.Instr) {
	if (in.Op == ir.Store || in.Op == ir.Atomic) && in.Access.Memory.Space == ir.Global {
		e.wroteGlobal = true
	}
}

func (e *emitter) atomic(in *ir.Instr) operand {
	e.noteWrite(in)
	m, t, combine := in.Access.Memory, in.Access.Elem, in.Attr.(ir.Op)
	address := e.address(in.Access, e.scalar(in.Args[0]), in.Access.Offset)
	values := e.flatten(in.Args[1:])
	if m.Space == ir.Private {
		return e.privateAtomic(combine, t, e.privateWord(m, address), values)
	}
	slices.Reverse(values) // What is expected comes first.
	opcode, _ := bytecode.Find(bytecode.Atomic, combine, t, t)
	old := e.newLane(t)
	e.add(opcode, 0, append([]operand{output(old), e.registerOf(m), address}, values...)...)
	return old
}

func (e *emitter) privateAtomic(combine ir.Op, t tensor.DType, word operand, values []operand) operand {
	old := e.op(bytecode.Mov, word)
	switch combine {
	case ir.Exchange:
		e.move(word, values[0])
	case ir.CompareExchange:
		e.move(word, e.choose(e.op(bytecode.IEq, old, values[1]), values[0], old))
	default:
		e.move(word, e.direct(combine, t, t, old, values[0]))
	}
	return old
}
