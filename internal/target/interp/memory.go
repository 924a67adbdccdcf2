package interp

import (
	"encoding/binary"
	"fmt"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/tensor"
)

func describe(m *ir.Memory) string {
	if m.Name != "" {
		return fmt.Sprintf("%q", m.Name)
	}
	return m.String()
}

// locate checks that size bytes at offset lie in m, and returns where they are for thread t.
func (b *Batch) locate(m *ir.Memory, t int32, verb string, offset, size int) (*Memory, int) {
	var memory *Memory
	base, limit := 0, m.Bytes
	switch m.Space {
	case ir.Global:
		memory = &b.machine.Buffers[m.Index]
		limit = len(memory.Bytes)
	case ir.Private:
		base = (b.First + int(t)) * m.Bytes
		fallthrough
	default:
		memory = &b.machine.Locals[m.Index]
	}
	if offset < 0 || offset > limit-size {
		b.Fault(t, "out of range: %s of %d bytes at byte %d of %s, which has %d", verb, size, offset, describe(m), limit)
	}
	return memory, base + offset
}

func (b *Batch) refuse(m *ir.Memory, t int32, verb string, offset int, err error) {
	if err != nil {
		b.Fault(t, "%s at byte %d of %s: %w", verb, offset, describe(m), err)
	}
}

// Read returns bytes of m for thread t to read.
func (b *Batch) Read(m *ir.Memory, t int32, offset, size int) []byte {
	memory, at := b.locate(m, t, "read", offset, size)
	if memory.Watcher != nil {
		b.refuse(m, t, "read", offset, memory.Watcher.Read(b.First+int(t), at, size))
	}
	return memory.Bytes[at : at+size]
}

// Write stores data in m for thread t.
func (b *Batch) Write(m *ir.Memory, t int32, offset int, data []byte) {
	memory, at := b.locate(m, t, "write", offset, len(data))
	if memory.Watcher != nil {
		b.refuse(m, t, "write", offset, memory.Watcher.Write(b.First+int(t), at, data))
	}
	copy(memory.Bytes[at:], data)
}

// Invalidate makes bytes of m undefined until they are written, as an asynchronous copy does when it starts.
func (b *Batch) Invalidate(m *ir.Memory, t int32, offset, size int) {
	if memory, at := b.locate(m, t, "write", offset, size); memory.Watcher != nil {
		b.refuse(m, t, "write", offset, memory.Watcher.Invalidate(b.First+int(t), at, size))
	}
}

// Size returns the bytes that m has.
func (b *Batch) Size(m *ir.Memory) int {
	if m.Space == ir.Global {
		return len(b.machine.Buffers[m.Index].Bytes)
	}
	return m.Bytes
}

// Offset returns the byte that an index, of the given type, stands for. It checks the promised alignment.
func (b *Batch) Offset(at ir.Access, t int32, indexType tensor.DType, index uint64) int {
	const far = 1 << 56 // outside any memory, yet safe to scale
	element := int(min(max(ir.IntOf(indexType, index), -far), far)) + at.Offset
	if at.Align > 1 && element%at.Align != 0 {
		b.Fault(t, "misaligned: element %d of %s is no multiple of %d", element, describe(at.Memory), at.Align)
	}
	return element * (at.Elem.Bits() / 8)
}

// access is a compiled load or store.
type access struct {
	at                 ir.Access
	size               int
	indexType          tensor.DType
	index, value, mask Register // mask has no lanes if there is none
}

func (c *Compiler) access(in *ir.Instr, value *ir.Value, mask []*ir.Value) *access {
	a := &access{
		at: in.Access, size: in.Access.Elem.Bits() / 8, indexType: in.Args[0].Type.Elem,
		index: c.Register(in.Args[0]), value: c.Register(value),
	}
	if len(mask) > 0 {
		a.mask = c.Register(mask[0])
	}
	if a.index.lanes > 1 {
		a.at.Align = 0
	}
	return a
}

// runs visits each run of lanes that is turned on and consecutive in memory.
// word is the place of the run's first lane in a register.
func (a *access) runs(b *Batch, visit func(t int32, word, lanes, offset int)) {
	index, mask, lanes := b.Lanes(a.index), b.Lanes(a.mask), a.value.lanes
	for _, t := range b.Active {
		if a.mask.lanes == 1 && mask[t] == 0 {
			continue
		}
		if a.index.lanes == 1 && a.mask.lanes <= 1 {
			visit(t, int(t), lanes, b.Offset(a.at, t, a.indexType, index[t]))
			continue
		}
		for lane := 0; lane < lanes; lane++ {
			switch word := lane*b.Threads + int(t); {
			case a.mask.lanes > 1 && mask[word] == 0:
			case a.index.lanes > 1:
				visit(t, word, 1, b.Offset(a.at, t, a.indexType, index[word]))
			default:
				first := lane
				for lane+1 < lanes && mask[(lane+1)*b.Threads+int(t)] != 0 {
					lane++
				}
				visit(t, word, lane+1-first, b.Offset(a.at, t, a.indexType, index[t])+first*a.size)
			}
		}
	}
}

func (a *access) load(b *Batch) {
	dst := b.Lanes(a.value)
	if a.mask.lanes > 0 || a.size < 4 {
		clear(dst)
	}
	a.runs(b, func(t int32, word, lanes, offset int) {
		data := b.Read(a.at.Memory, t, offset, lanes*a.size)
		for i := 0; i < len(data); i, word = i+a.size, word+b.Threads {
			dst[word] = getWord(data[i:], a.size)
		}
	})
	if a.size < 4 {
		for i, stored := range dst {
			dst[i] = ir.Widen(a.at.Elem, stored)
		}
	}
}

func (a *access) store(b *Batch) {
	src := b.Lanes(a.value)
	a.runs(b, func(t int32, word, lanes, offset int) {
		data := b.scratch[:0]
		for range lanes {
			value := src[word]
			if a.size < 4 {
				value = ir.Narrow(a.at.Elem, value)
			}
			data = appendWord(data, a.size, value)
			word += b.Threads
		}
		b.scratch = data
		b.Write(a.at.Memory, t, offset, data)
	})
}

func getWord(data []byte, size int) uint64 {
	switch size {
	case 4:
		return uint64(binary.LittleEndian.Uint32(data))
	case 8:
		return binary.LittleEndian.Uint64(data)
	case 2:
		return uint64(binary.LittleEndian.Uint16(data))
	}
	return uint64(data[0])
}

func appendWord(data []byte, size int, word uint64) []byte {
	return binary.LittleEndian.AppendUint64(data, word)[:len(data)+size]
}
