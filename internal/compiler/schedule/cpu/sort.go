package cpu

import (
	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/tensor"
)

const (
	// longestCountedVectors is the longest line, in registers, that is sorted by counting. An element then
	// takes about as many cycles as in the four passes of a radix sort.
	longestCountedVectors = 24
	// longestUnsharedSort is the longest line that one thread sorts while others are idle: about 0.2 ms of work.
	longestUnsharedSort = 1 << 14
	// longestCachedSort is the longest line whose two copies, of 8 bytes an element, fit a server's second-level cache.
	longestCachedSort = 1 << 17
)

// scheduleSort chooses the algorithm by the length of the lines. All of them are stable.
func (s scheduler) scheduleSort(n *loop.Nest, guards *sym.Guards) []*emit.Launch {
	length := n.Serial[0].Size
	leavesThreadsIdle := func() bool { return guards.AtMost(sym.Count(n.Axes), s.caps.Multiprocessors-1) }
	switch {
	case guards.AtMost(length, longestCountedVectors*s.caps.VectorLanes):
		return []*emit.Launch{s.newBuilder(n, guards).countingSort()}
	case guards.AtMost(length, longestUnsharedSort), guards.AtMost(length, longestCachedSort) && !leavesThreadsIdle():
		return []*emit.Launch{s.newBuilder(n, guards).radixSort()}
	}
	return s.scheduleSampleSort(n, guards)
}

// eachKey runs body for each vector of count keys of a line, from first on. Lanes past the end hold the highest key.
func (b *builder) eachKey(line *emit.Scope, first, count sym.Expr, body func(positions sym.Expr, keys *ir.Value)) {
	n := b.nest
	highest := b.Identity(ir.Min, n.Sort.Key.Type, b.lanes)
	b.newVectorLoop(count, b.lanes).each(line, func(s *emit.Scope, offsets sym.Expr) {
		positions := first.Add(offsets)
		keys := b.Splat(s.With(n.Serial[0], positions).Value(n.Sort.Key), b.lanes)
		if mask := s.Mask(b.lanes); mask != nil {
			keys = b.Select(mask, keys, highest)
		}
		body(positions, keys)
	})
}

// countingSort finds the ranks of a vector of keys by comparing it with every key of the line. It has no branches.
func (b *builder) countingSort() *emit.Launch {
	n := b.nest
	length := n.Serial[0].Size
	room := sym.Const((longestCountedVectors + 1) * b.lanes)
	keys := b.newScratch(n.Sort.Key.Type, (longestCountedVectors+1)*b.lanes)
	vectors := length.CeilDivInt(b.lanes)
	return b.parallelFor(sym.Sizes(n.Axes), vectors.Mul(length).MulInt(2), func(item []sym.Expr) {
		line := b.Scope().WithAll(n.Axes, item)
		b.eachKey(line, sym.Expr{}, length, keys.store)
		b.Loop(vectors, func(vector sym.Expr) {
			first := vector.MulInt(b.lanes)
			end := sym.Min(first.AddInt(b.lanes), length)
			own := keys.load(first.Add(b.Lane(b.lanes)))
			positions := b.int32(first.Add(b.Lane(b.lanes)))
			ranks := b.zeros(ir.I32.WithLanes(b.lanes), 1)
			count := func(from, to sym.Expr, precedes func(rival *ir.Value, at sym.Expr) *ir.Value) {
				ranks = b.Carry(from, to, room, ranks, func(at sym.Expr, ranks []*ir.Value) []*ir.Value {
					return []*ir.Value{b.Add(ranks[0], b.Convert(precedes(keys.load(at), at), tensor.Int32))}
				})
			}
			// An earlier key wins a tie.
			count(sym.Expr{}, first, func(rival *ir.Value, _ sym.Expr) *ir.Value { return b.Op(ir.Le, rival, own) })
			count(first, end, func(rival *ir.Value, at sym.Expr) *ir.Value {
				winsTie := b.Both(b.Op(ir.Eq, rival, own), b.Op(ir.Lt, b.int32(at), positions))
				return b.Op(ir.Or, b.Op(ir.Lt, rival, own), winsTie)
			})
			count(end, length, func(rival *ir.Value, _ sym.Expr) *ir.Value { return b.Op(ir.Lt, rival, own) })
			// A lane past the end comes after every key, so its rank is not wanted.
			line.StoreSorted(n, ranks[0], own, positions)
		})
	})
}

func (b *builder) int32(index sym.Expr) *ir.Value { return b.Convert(b.Index(index), tensor.Int32) }
