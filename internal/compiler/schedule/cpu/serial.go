package cpu

import (
	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/schedule"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
)

// A line of more than longScan elements is scanned in blocks. That costs a second
// reading, but threads share the line, and rounding errors grow more slowly.
const (
	scanBlock = 2048
	longScan  = 8 * scanBlock
)

// scheduleSerial takes the nests whose points each take steps in order: sorts, scans, searches and scatters.
func (s scheduler) scheduleSerial(n *loop.Nest, guards *sym.Guards) []*emit.Launch {
	switch {
	case n.Sort != nil:
		return s.scheduleSort(n, guards)
	case n.While != nil:
		return []*emit.Launch{s.newBuilder(n, guards).search()}
	case n.Scan != nil && !guards.AtMost(n.Serial[0].Size, longScan):
		var launches []*emit.Launch
		for _, part := range n.ScanInBlocks(scanBlock) {
			launches = append(launches, s.Schedule(part, guards)...)
		}
		return launches
	case isScatterOfRows(n) && !guards.AtMost(last(n.Axes).Size, 1):
		return []*emit.Launch{s.newBuilder(n, guards).rowScatter()}
	case len(n.Axes) > 0 && storesConsecutively(n) && !callsFunctionOf64Bits(n):
		return []*emit.Launch{s.newBuilder(n, guards).elementwise()}
	}
	return schedule.Plain(s.caps).Schedule(n, guards)
}

// search gives each search a thread, and runs a vector along the reductions of its steps.
func (b *builder) search() *emit.Launch {
	n := b.nest
	return b.parallelFor(sym.Sizes(n.Axes), emit.Cost(n), func(item []sym.Expr) {
		b.Scope().WithAll(n.Axes, item).Search(n, func(step *emit.Scope) {
			for _, fold := range n.StepFolds() {
				step = step.Given(fold, b.foldInVectors(step, fold))
			}
			step.Store(n.Stores...)
		})
	})
}

// foldInVectors computes a reduction over one index, whose count may come from data.
func (b *builder) foldInVectors(s *emit.Scope, fold *loop.Expr) *ir.Value {
	count := s.Resolve(fold.Index[0])
	start := []*ir.Value{b.Identity(fold.Op, fold.Type, b.lanes)}
	totals := b.Repeat(count.CeilDivInt(b.lanes), start, func(vector sym.Expr, totals []*ir.Value) []*ir.Value {
		first := vector.MulInt(b.lanes)
		inside := b.firstLanes(b.lanes, count.Sub(first))
		terms := s.Tail(inside).With(fold.Vars[0], first.Add(b.Lane(b.lanes)))
		next := terms.Accumulate(fold.Op, totals[0], fold.Args[0])
		if inside != nil {
			next = b.Select(inside, next, totals[0])
		}
		return []*ir.Value{next}
	})
	return b.ReduceLanes(fold.Op, totals[0])
}
