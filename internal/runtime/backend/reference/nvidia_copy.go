package reference

import (
	"slices"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/target/interp"
	"github.com/weft/weft/tensor"
)

// lateWrite ends a copy. An asynchronous one spoils its target when it starts and
// writes it as late as the kernel allows, so a read that comes too soon is reported.
type lateWrite func()

func startWrite(b *interp.Batch, m *ir.Memory, t int32, offset int, data []byte) lateWrite {
	b.Invalidate(m, t, offset, len(data))
	return func() { b.Write(m, t, offset, data) }
}

func finish(writes []lateWrite) {
	for _, write := range writes {
		write()
	}
}

type threadCopies struct {
	open    []lateWrite
	batches [][]lateWrite
}

func copiesOf(b *interp.Batch, t int32) *threadCopies {
	return entry(interp.State[map[int]*threadCopies](b), b.First+int(t))
}

// entry returns the value for key, which is made, like the map, at first need.
func entry[K comparable, V any](table *map[K]*V, key K) *V {
	if *table == nil {
		*table = map[K]*V{}
	}
	if (*table)[key] == nil {
		(*table)[key] = new(V)
	}
	return (*table)[key]
}

func commitCopies(*interp.Compiler, *ir.Instr) interp.Step {
	return func(b *interp.Batch) {
		for _, t := range b.Active {
			own := copiesOf(b, t)
			own.batches, own.open = append(own.batches, own.open), nil
		}
	}
}

func waitForCopies(_ *interp.Compiler, in *ir.Instr) interp.Step {
	return func(b *interp.Batch) {
		for _, t := range b.Active {
			for own := copiesOf(b, t); len(own.batches) > int(in.Imm); own.batches = own.batches[1:] {
				finish(own.batches[0])
			}
		}
	}
}

func copyAsync(c *interp.Compiler, in *ir.Instr) interp.Step {
	copying, args := in.Attr.(ir.AsyncCopy), c.Registers(in.Args)
	from, to := in.Access, copying.To
	from.Align, to.Align = copying.Lanes, copying.Lanes
	return func(b *interp.Batch) {
		for _, t := range b.Active {
			data := make([]byte, from.Elem.Bytes(copying.Lanes))
			if len(args) < 3 || b.Lanes(args[2])[t] != 0 {
				copy(data, b.Read(from.Memory, t, b.Offset(from, t, in.Args[1].Type.Elem, b.Lanes(args[1])[t]), len(data)))
			}
			own := copiesOf(b, t)
			own.open = append(own.open, startWrite(b, to.Memory, t, b.Offset(to, t, tensor.Int32, b.Lanes(args[0])[t]), data))
		}
	}
}

// phaseBarrier is the state of an mbarrier.
type phaseBarrier struct {
	arrivals, missing, bytes, ended int
	writes                          []lateWrite // that end with the current phase
	ready                           []lateWrite // of ended phases, for which no one has waited
}

type barrierPlace struct {
	memory *ir.Memory
	offset int
}

func barrierAt(b *interp.Batch, at ir.Access, t int32, index uint64) *phaseBarrier {
	offset := b.Offset(at, t, tensor.Int32, index)
	if offset < 0 || offset >= b.Size(at.Memory) {
		b.Fault(t, "out of range: a phase barrier at byte %d of %v", offset, at.Memory)
	}
	return entry(interp.State[map[barrierPlace]*phaseBarrier](b), barrierPlace{at.Memory, offset})
}

func (p *phaseBarrier) count(b *interp.Batch, t int32, arrivals, bytes int) {
	if p.missing, p.bytes = p.missing-arrivals, p.bytes+bytes; p.missing < 0 {
		b.Fault(t, "more than the %d arrivals that a phase barrier expects", p.arrivals)
	}
	if p.missing == 0 && p.bytes == 0 {
		p.missing, p.ended, p.ready, p.writes = p.arrivals, p.ended+1, append(p.ready, p.writes...), nil
	}
}

func phaseStep(c *interp.Compiler, in *ir.Instr) interp.Step {
	c.SplitGroup(ir.WarpgroupThreads)
	args := c.Registers(in.Args)
	return func(b *interp.Batch) {
		for _, t := range b.Active {
			p := barrierAt(b, in.Access, t, b.Lanes(args[0])[t])
			switch in.Op {
			case ir.PhaseInit:
				*p = phaseBarrier{arrivals: int(in.Imm), missing: int(in.Imm)}
			case ir.PhaseArriveCopies:
				own := copiesOf(b, t)
				p.writes, *own = slices.Concat(p.writes, slices.Concat(own.batches...), own.open), threadCopies{}
				p.count(b, t, 1, 0)
			case ir.PhaseArrive:
				p.count(b, t, 1, int(in.Imm))
			default:
				b.Wait("a phase barrier", func() bool { return p.ended%2 != int(b.Lanes(args[1])[t]) })
				b.Synchronise()
				finish(p.ready)
				p.ready = nil
				b.Synchronise()
			}
		}
	}
}

func tensorLoad(c *interp.Compiler, in *ir.Instr) interp.Step {
	copying, args := in.Attr.(ir.TensorCopy), c.Registers(in.Args)
	m := ir.LaunchOf(c.Kernel).TensorMaps[copying.Map]
	source, size, to := c.Kernel.Buffers[m.Buffer], m.Elem.Bytes(1), in.Access
	to.Align = 8 * ir.SwizzleBytes / size
	lines := 1
	for _, n := range m.Box[1:] {
		lines *= n
	}
	return func(b *interp.Batch) {
		for _, t := range b.Active {
			corner := func(axis int) int { return int(int32(b.Lanes(args[2+axis])[t])) }
			box := make([]byte, lines*ir.SwizzleBytes)
			for line := range lines {
				offset, inside := m.Offset, true
				for axis, rest := 1, line; axis < len(m.Box); axis, rest = axis+1, rest/m.Box[axis] {
					i := corner(axis) + rest%m.Box[axis]
					offset, inside = offset+i*m.Strides[axis], inside && i >= 0 && i < m.Sizes[axis]
				}
				if first, end := max(corner(0), 0), min(corner(0)+m.Box[0], m.Sizes[0]); inside && first < end {
					for i, value := range b.Read(source, t, (offset+first)*size, (end-first)*size) {
						box[ir.Swizzle(line*ir.SwizzleBytes+(first-corner(0))*size+i)] = value
					}
				}
			}
			p := barrierAt(b, copying.Barrier, t, b.Lanes(args[1])[t])
			p.writes = append(p.writes, startWrite(b, to.Memory, t, b.Offset(to, t, tensor.Int32, b.Lanes(args[0])[t]), box))
			p.count(b, t, 0, -len(box))
		}
	}
}
