package emit

import (
	"slices"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
)

// loadAndShuffle reads a vector whose lanes repeat a run of neighbours, as those of packed 4-bit
// numbers or of an enlarged image do, with one load and a shuffle in place of a gather. It returns nil for any other.
func (s *Scope) loadAndShuffle(buffer *loop.Tensor, offset sym.Expr) *ir.Value {
	k := s.k
	lanes := k.lanesOf(offset)
	mask := s.Mask(lanes)
	_, consecutive := k.Consecutive(offset)
	maskedByLane := mask != nil && mask.Type.Lanes > 1
	if consecutive || maskedByLane || k.lanes[lanes] == nil {
		return nil
	}
	at := func(lane int) sym.Expr { return sym.Bindings{k.lanes[lanes]: sym.Const(lane)}.Apply(offset) }
	first := at(0)
	if k.lanesOf(first) > 1 {
		return nil
	}
	positions := make([]int, lanes)
	for lane := 1; lane < lanes; lane++ {
		position, fixed := at(lane).Sub(first).Int()
		step := position - positions[lane-1]
		if !fixed || step != 0 && step != 1 {
			return nil
		}
		positions[lane] = position
	}
	if k.Caps.Model == ir.Range {
		return k.broadcastAndBlend(buffer, first, positions, mask)
	}
	runOffset := first.Add(k.Lane(positions[lanes-1] + 1))
	access, index, count := k.Address(k.Memory(buffer), buffer.Type, runOffset)
	run := k.Load(access, count, index, mask)
	values := make([]*ir.Value, lanes)
	for lane, position := range positions {
		values[lane] = k.Extract(run, position)
	}
	return k.Pack(values...)
}

// broadcastAndBlend is loadAndShuffle for a processor, where that beats a gather if each element fills two lanes or more.
func (k *Kernel) broadcastAndBlend(buffer *loop.Tensor, first sym.Expr, positions []int, mask *ir.Value) *ir.Value {
	lanes := len(positions)
	count := positions[lanes-1] + 1
	if 2*count > lanes || lanes > k.Caps.VectorLanes || buffer.Type.Bits() != 32 {
		return nil
	}
	element := func(position int) *ir.Value {
		at, index, _ := k.Address(k.Memory(buffer), buffer.Type, first.AddInt(position))
		return k.Splat(k.Load(at, 1, index, mask), lanes)
	}
	laneNumbers := k.Iota(ir.I32.WithLanes(lanes))
	vector := element(0)
	for position := 1; position < count; position++ {
		isEarlier := k.OpInt(ir.Lt, laneNumbers, slices.Index(positions, position))
		vector = k.Select(isEarlier, vector, element(position))
	}
	return vector
}
