package interp

import (
	"math/bits"

	"github.com/weft/weft/internal/ir"
)

func (c *Compiler) position(in *ir.Instr) Step {
	result, axis := c.Register(in.Results[0]), in.Imm
	if in.Op == ir.ThreadID {
		size := c.Kernel.GroupSize
		stride := [3]int{1, size[0], size[0] * size[1]}[axis]
		ids := make([]uint64, groupThreads(c.Kernel))
		for t := range ids {
			ids[t] = uint64(t / stride % size[axis])
		}
		return func(b *Batch) { copy(b.Lanes(result), ids[b.First:]) }
	}
	return func(b *Batch) {
		switch m := b.machine; in.Op {
		case ir.RangeBegin:
			fill(b.Lanes(result), uint64(m.chunk[0]))
		case ir.RangeEnd:
			fill(b.Lanes(result), uint64(m.chunk[1]))
		case ir.GroupID:
			fill(b.Lanes(result), uint64(m.group[axis]))
		default:
			fill(b.Lanes(result), uint64(m.groups[axis]))
		}
	}
}

func (b *Batch) barrier() {
	if len(b.Active) < b.Threads {
		missing := 0
		for missing < len(b.Active) && int(b.Active[missing]) == missing {
			missing++
		}
		b.Fault(b.Active[0], "divergent barrier: thread %v does not reach it", b.machine.ThreadPosition(b.First+missing))
	}
	m := b.machine
	passed := m.barriers
	if m.arrived++; m.arrived == len(m.batches) {
		m.arrived = 0
		m.barriers++
		b.Synchronise()
		return
	}
	b.Wait("the rest of its group at a divergent barrier", func() bool { return m.barriers > passed })
}

// Together returns the first thread of each active run of size threads, such as
// a subgroup, for an instruction op that a run does as one. It is a fault if
// only a part of a run is active.
func (b *Batch) Together(op ir.Op, size int) []int32 {
	var firsts []int32
	for i := 0; i < len(b.Active); i += size {
		first := b.Active[i]
		if int(first)%size != 0 || i+size > len(b.Active) || int(b.Active[i+size-1]-first) != size-1 {
			b.Fault(first, "divergent %s: all %d threads must take part", op, size)
		}
		firsts = append(firsts, first)
	}
	return firsts
}

func (c *Compiler) shuffleXor(in *ir.Instr) Step {
	result, value, subgroup := c.Register(in.Results[0]), c.Register(in.Args[0]), c.program.subgroup
	return func(b *Batch) {
		b.Together(in.Op, subgroup)
		dst, src := b.Lanes(result), b.Lanes(value)
		for _, t := range b.Active {
			dst[t] = src[t^int32(in.Imm)]
		}
	}
}

func (c *Compiler) amongMembers(in *ir.Instr) Step {
	result, args, subgroup := c.Register(in.Results[0]), c.Registers(in.Args), int32(c.program.subgroup)
	return func(b *Batch) {
		dst, src, members := b.Lanes(result), b.Lanes(args[0]), b.Lanes(args[len(args)-1])
		active := make([]uint64, int32(b.Threads)/subgroup+1)
		for _, t := range b.Active {
			active[t/subgroup] |= 1 << (t % subgroup)
		}
		for _, t := range b.Active {
			first := t - t%subgroup
			if members[t]&^active[t/subgroup] != 0 || members[t]>>(t-first)&1 == 0 {
				b.Fault(t, "divergent %s: its members are %#x, and the threads %#x run it", in.Op, members[t], active[t/subgroup])
			}
			dst[t] = 0
			if in.Op == ir.Ballot {
				for left := members[t]; left != 0; left &= left - 1 {
					position := bits.TrailingZeros64(left)
					dst[t] |= src[int(first)+position] << position
				}
			} else if position := b.Lanes(args[1])[t] % uint64(subgroup); members[t]>>position&1 != 0 {
				dst[t] = src[first+int32(position)]
			}
		}
	}
}
