package emit

import (
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
)

// spread reads a vector whose lanes repeat a run of neighbours, as those of
// packed 4-bit numbers do, with one access in place of a gather. It returns nil for any other.
func (s *Scope) spread(buffer *loop.Tensor, offset sym.Expr) *ir.Value {
	k := s.k
	lanes := k.lanesOf(offset)
	mask := s.Mask(lanes)
	if _, plain := k.Consecutive(offset); plain || k.Caps.Model != ir.Threads || k.lanes[lanes] == nil || mask != nil && mask.Type.Lanes > 1 {
		return nil
	}
	at := func(lane int) sym.Expr { return sym.Bindings{k.lanes[lanes]: sym.Const(lane)}.Apply(offset) }
	first, positions := at(0), make([]int, lanes)
	for lane := 1; lane < lanes; lane++ {
		position, fixed := at(lane).Sub(first).Int()
		if positions[lane] = position; !fixed || position != positions[lane-1] && position != positions[lane-1]+1 || k.lanesOf(first) > 1 {
			return nil
		}
	}
	access, index, count := k.Address(k.Memory(buffer), buffer.Type, first.Add(k.Lane(positions[lanes-1]+1)))
	run, values := k.Load(access, count, index, mask), make([]*ir.Value, lanes)
	for lane, position := range positions {
		values[lane] = k.Extract(run, position)
	}
	return k.Pack(values...)
}
