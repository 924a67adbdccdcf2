package interp

import (
	"sync/atomic"
	"unsafe"

	"github.com/weft/weft/internal/ir"
)

// Atomics are real ones, because several machines may share a buffer.
func (c *Compiler) atomic(in *ir.Instr) Step {
	at, indexType, combine := in.Access, in.Args[0].Type.Elem, in.Attr.(ir.Op)
	result, args, size := c.Register(in.Results[0]), c.Registers(in.Args), at.Elem.Bits()/8
	return func(b *Batch) {
		dst, index, value, expected := b.Lanes(result), b.Lanes(args[0]), b.Lanes(args[1]), b.Lanes(args[len(args)-1])
		for _, t := range b.Active {
			offset := b.Offset(at, t, indexType, index[t])
			memory, place := b.locate(at.Memory, t, "atomic", offset, size)
			if memory.Watcher != nil {
				b.refuse(at.Memory, t, "atomic", offset, memory.Watcher.Atomic(b.First+int(t), place, size))
			}
			next := func(old uint64) uint64 {
				switch {
				case combine == ir.CompareExchange && old != expected[t]:
					return old
				case combine == ir.CompareExchange || combine == ir.Exchange:
					return value[t]
				}
				return ir.Eval(combine, at.Elem, at.Elem, old, value[t], 0)
			}
			if word := unsafe.Pointer(&memory.Bytes[place]); size == 4 {
				dst[t] = update((*uint32)(word), atomic.LoadUint32, atomic.CompareAndSwapUint32, next)
			} else {
				dst[t] = update((*uint64)(word), atomic.LoadUint64, atomic.CompareAndSwapUint64, next)
			}
		}
	}
}

func update[T uint32 | uint64](word *T, load func(*T) T, swap func(*T, T, T) bool, next func(uint64) uint64) uint64 {
	for {
		if old := load(word); swap(word, old, T(next(uint64(old)))) {
			return uint64(old)
		}
	}
}

// fence orders the accesses around it, as a pair of Go's atomics does on every processor.
func fence(b *Batch) {
	b.fences.Add(1)
	b.fences.Add(1)
}
