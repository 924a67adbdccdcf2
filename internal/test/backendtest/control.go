package backendtest

import (
	"math/bits"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/tensor"
)

type values = []*ir.Value

func (s suite) control() {
	const items = 100
	b := s.builder()
	out := newTable(b, items)
	l := forItems(b, items, func(item *ir.Value) {
		tryBranches(out, item)
		b.Fence()
		tryWhile(out, item)
		for _, t := range s.types() {
			if t.Elem.IsSigned() {
				tryFor(out, item, t)
			}
			for _, lanes := range s.Lanes {
				tryRotation(out, item, t.WithLanes(lanes))
			}
		}
	})
	s.check(out, l)
}

func tryBranches(out *table, item *ir.Value) {
	b := out.b
	has := func(bit int) *ir.Value { return b.OpInt(ir.Ne, b.OpInt(ir.And, item, bit), 0) }
	chosen := b.IfElse(has(1), func() values {
		b.Pin()
		return b.IfElse(has(2), func() values { return values{b.OpInt(ir.Mul, item, 3)} }, func() values { return values{b.Int(ir.I32, -1)} })
	}, func() values { return values{item} })
	out.addInt("nested if", item, chosen[0], func(i int) int { return []int{i, -1, i, 3 * i}[i&3] })
	b.If(has(4), func() { out.addInt("store under if", item, item, func(i int) int { return i * (i >> 2 & 1) }) })
}

func tryWhile(out *table, item *ir.Value) {
	b := out.b
	last := b.While(values{b.OpInt(ir.Add, item, 1), b.Int(ir.I32, 0)}, func(v values) (*ir.Value, values) {
		n := b.IfElse(b.OpInt(ir.Eq, b.OpInt(ir.And, v[0], 1), 0),
			func() values { return values{b.OpInt(ir.Shr, v[0], 1)} },
			func() values { return values{b.OpInt(ir.Add, b.OpInt(ir.Mul, v[0], 3), 1)} })[0]
		return b.OpInt(ir.Ne, n, 1), values{n, b.OpInt(ir.Add, v[1], 1)}
	})
	out.addInt("while", item, last[1], func(i int) (steps int) {
		for n := i + 1; n != 1 || steps == 0; steps++ {
			n = []int{n / 2, 3*n + 1}[n&1]
		}
		return steps
	})
}

// tryFor has negative bounds, loops that never run, and a step and an inner bound that vary.
func tryFor(out *table, item *ir.Value, t ir.Type) {
	b, n := out.b, out.b.Convert(item, t.Elem)
	begin, end, step := b.OpInt(ir.Sub, b.OpInt(ir.And, n, 7), 5), b.OpInt(ir.Sub, b.OpInt(ir.Shr, n, 3), 2), b.OpInt(ir.Add, b.OpInt(ir.Rem, n, 3), 1)
	sum := b.For(begin, end, step, values{n}, func(i *ir.Value, outer values) values {
		return b.For(b.Int(t, -2), i, b.Int(t, 2), outer, func(j *ir.Value, inner values) values {
			return values{b.Add(b.Add(inner[0], outer[0]), b.Mul(i, j))}
		})
	})
	out.addInt("for over "+t.String(), item, sum[0], func(n int) int {
		sum := n
		for i := n&7 - 5; i < n>>3-2; i += n%3 + 1 {
			for j, outer := -2, sum; j < i; j += 2 {
				sum += outer + i*j
			}
		}
		return sum
	})
}

// tryRotation carries values that change places at each turn.
func tryRotation(out *table, item *ir.Value, t ir.Type) {
	b := out.b
	var carried values
	for k := range 3 {
		carried = append(carried, b.Convert(b.OpInt(ir.Rem, b.Add(b.OpInt(ir.Add, item, k), b.Iota(ir.I32.WithLanes(t.Lanes))), 3), t.Elem))
	}
	carried = b.For(b.Int(ir.I32, 0), b.OpInt(ir.And, item, 7), b.Int(ir.I32, 1), carried, func(_ *ir.Value, v values) values {
		return values{v[1], v[2], v[0]}
	})
	for k, v := range carried {
		out.add("rotation of "+t.String(), item, v, func(row int) uint64 {
			i := row / t.Lanes
			return ir.Eval(ir.Convert, tensor.Int32, t.Elem, uint64((i+k+i&7+row%t.Lanes)%3), 0, 0)
		})
	}
}

func (s suite) positions() {
	size, groups := [3]int{5, 3, 2}, [3]int{3, 2, 4}
	b := s.builder()
	b.Kernel.GroupSize = size
	out := newTable(b, 30*24)
	item := b.Int(ir.I32, 0)
	for axis := 2; axis >= 0; axis-- {
		item = b.Add(b.Mul(item, b.Position(ir.GroupCount, axis)), b.Position(ir.GroupID, axis))
		item = b.Add(b.OpInt(ir.Mul, item, size[axis]), b.Position(ir.ThreadID, axis))
	}
	stride := 1
	for axis := range 3 {
		unit := stride
		out.addInt("thread", item, b.Position(ir.ThreadID, axis), func(i int) int { return i / unit % size[axis] })
		out.addInt("group", item, b.Position(ir.GroupID, axis), func(i int) int { return i / unit / size[axis] % groups[axis] })
		out.addInt("group count", item, b.Position(ir.GroupCount, axis), func(int) int { return groups[axis] })
		stride *= size[axis] * groups[axis]
	}
	s.check(out, launch{b.Finish(), groups})
}

const groupThreads, groupCount = 128, 3

func (s suite) groupKernel() (b *ir.Builder, out *table, thread, item *ir.Value) {
	b = s.builder()
	b.Kernel.GroupSize[0] = groupThreads
	thread = b.Position(ir.ThreadID, 0)
	return b, newTable(b, groupCount*groupThreads), thread, b.Add(b.OpInt(ir.Mul, b.Position(ir.GroupID, 0), groupThreads), thread)
}

func (s suite) barriers() {
	b, out, thread, item := s.groupKernel()
	shared, counter, global := at(b.Local(ir.Shared, 4*groupThreads), ir.I32), at(b.Local(ir.Shared, 4), ir.I32), at(b.Buffer(false), ir.I32)
	zero := b.Int(ir.I32, 0)
	b.Store(counter, zero, zero, b.OpInt(ir.Eq, thread, 0))
	b.Store(global, item, item, nil)
	scan := b.For(zero, b.Int(ir.I32, 7), b.Int(ir.I32, 1), values{item}, func(round *ir.Value, sum values) values {
		b.Store(shared, thread, sum[0], nil)
		b.Barrier()
		other := b.Sub(thread, b.Op(ir.Shl, b.Int(ir.I32, 1), round))
		next := b.Add(sum[0], b.Load(shared, 1, other, b.Op(ir.Le, zero, other)))
		b.Barrier()
		return values{next}
	})
	out.addInt("scan in shared memory", item, scan[0], func(i int) int { return (i%groupThreads + 1) * (2*i - i%groupThreads) / 2 })
	out.addInt("global memory", item, b.Load(global, 1, b.OpInt(ir.Xor, item, groupThreads-1), nil), func(i int) int { return i ^ (groupThreads - 1) })
	b.Atomic(ir.Add, counter, zero, thread)
	b.Barrier()
	out.addInt("shared atomic", item, b.Load(counter, 1, zero, nil), func(int) int { return groupThreads * (groupThreads - 1) / 2 })
	s.check(out, launch{b.Finish(), [3]int{groupCount, 1, 1}}, make([]byte, 4*out.items))
}

func (s suite) subgroups() {
	b, out, thread, item := s.groupKernel()
	size := s.caps.SubgroupSize
	for _, t := range s.types() {
		of := func(i int) uint64 {
			return ir.Eval(ir.Convert, tensor.Int32, t.Elem, uint64(uint32(i%5*-0x1234567)), 0, 0)
		}
		v := b.Convert(b.OpInt(ir.Mul, b.OpInt(ir.Rem, item, 5), -0x1234567), t.Elem)
		for _, flipped := range []int{1 % size, size / 2, size - 1} {
			out.add("shuffle.xor of "+t.String(), item, b.ShuffleXor(v, flipped), func(i int) uint64 { return of(i ^ flipped) })
		}
		next := b.Shuffle(v, b.Convert(b.OpInt(ir.Add, thread, 3), tensor.Uint32), b.Int(ir.U32, 1<<size-1))
		out.add("shuffle of "+t.String(), item, next, func(i int) uint64 { return of(i/size*size + (i+3)%size) })
	}
	third := b.OpInt(ir.Eq, b.OpInt(ir.Rem, item, 3), 0)
	members := b.Ballot(third, b.Int(ir.U32, 1<<size-1))
	ballot := func(i, every int) (mask int) {
		for position := range size {
			if i%3 == 0 && (i/size*size+position)%every == 0 {
				mask |= 1 << position
			}
		}
		return mask
	}
	b.If(third, func() {
		b.Fence()
		out.addInt("divergent ballot", item, b.Ballot(b.OpInt(ir.Eq, b.OpInt(ir.And, item, 1), 0), members), func(i int) int { return ballot(i, 6) })
		last := b.Sub(b.Int(ir.U32, 31), b.Op(ir.LeadingZeros, members))
		out.addInt("divergent shuffle", item, b.Shuffle(item, last, members), func(i int) int {
			return (i/size*size + bits.Len(uint(ballot(i, 3))) - 1) * min(ballot(i, 3), 1)
		})
	})
	s.check(out, launch{b.Finish(), [3]int{groupCount, 1, 1}})
}
