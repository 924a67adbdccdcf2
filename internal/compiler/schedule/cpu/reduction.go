package cpu

import (
	"slices"

	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
)

const (
	// longestCachedRow is the longest row whose costly values wait in scratch for a later pass.
	longestCachedRow = 1 << 16
	// longestRowInOneLane is the longest row that is too short to fill a vector.
	longestRowInOneLane = 4
	// horizontalCycles is an estimate of combining a vector's lanes into a scalar.
	horizontalCycles = 30
)

// vectorisesAlongRows reports whether vectors do better along a nest's rows than across them.
func vectorisesAlongRows(n *loop.Nest) bool {
	if len(n.Axes) == 0 {
		return true
	}
	if length, known := sym.Count(n.Inner).Int(); known && length <= longestRowInOneLane {
		return false
	}
	gathers := func(along *sym.Var) int {
		count := 0
		for _, e := range n.Reads() {
			if e.DependsOn(along) && e.DependsOn(n.Inner...) && !e.Index[0].MovesByOne(along) {
				count++
			}
		}
		return count
	}
	return gathers(last(n.Inner)) <= gathers(last(n.Axes))
}

// rowPasses is the state of the passes over one row.
type rowPasses struct {
	vectorLoop
	outer, vectorised []*sym.Var // the nest's Inner
	cached            []cachedTerms
}

// cachedTerms are an expression's values along the row, such as a softmax's exponentials.
type cachedTerms struct {
	of *loop.Expr
	in array
}

// rowReduction makes one vectorised pass over each row for each reduction, and one for the stores.
// A work item is a row.
func (b *builder) rowReduction() *emit.Launch {
	const maxRegisters = 4
	n := b.nest
	var r rowPasses
	r.outer, r.vectorised = b.splitVectorised(n.Inner)
	length := sym.Count(r.vectorised)
	r.vectorLoop = b.newVectorLoop(length, b.unrolledLanes(length, maxRegisters))
	cycles := emit.Cost(n).CeilDivInt(2 * b.lanes).AddInt(horizontalCycles * len(n.Reductions))
	return b.parallelFor(sym.Sizes(n.Axes), cycles, func(item []sym.Expr) {
		s := b.Scope().WithAll(n.Axes, item)
		for i, reduction := range n.Reductions {
			cache := r.newCache(i)
			s = s.Given(reduction.Result, r.reduce(s, reduction, cache))
		}
		once, along := emit.SplitStores(n)
		pending := s.Prepare(once...)
		if len(along) > 0 {
			s.Loops(r.outer, func(s *emit.Scope) {
				r.each(s, func(s *emit.Scope, position sym.Expr) { r.scopeAt(s, position).Store(along...) })
			})
		}
		b.Commit(pending)
	})
}

// scopeAt returns the scope of some positions in the row.
func (r *rowPasses) scopeAt(s *emit.Scope, position sym.Expr) *emit.Scope {
	s = s.WithFlat(r.vectorised, position)
	for _, terms := range r.cached {
		s = s.Given(terms.of, terms.in.load(position))
	}
	return s
}

// newCache returns room for the terms of reduction i, if they are costly and needed again, or else nil.
func (r *rowPasses) newCache(i int) *array {
	b := r.b
	body := b.nest.Reductions[i].Body
	later := &loop.Nest{Reductions: b.nest.Reductions[i+1:], Stores: b.nest.Stores}
	costly := body.Contains(loop.Function) || body.Contains(loop.Fold)
	neededAgain := anyPart(later, func(e *loop.Expr) bool { return e.Key() == body.Key() })
	if !costly || !neededAgain || len(r.outer) > 0 || !body.DependsOn(r.vectorised...) {
		return nil
	}
	if !b.Guards.AtMost(r.size, longestCachedRow) {
		return nil
	}
	length, known := r.size.Int()
	if !known {
		length = longestCachedRow
	}
	cache := b.newScratch(body.Type, length+b.lanes)
	return &cache
}

// reduce makes one pass and returns the reduction's result. It leaves the terms in cache, unless that is nil.
func (r *rowPasses) reduce(s *emit.Scope, reduction loop.Reduction, cache *array) *ir.Value {
	main, tail := r.accumulate(s, reduction, cache)
	if cache != nil {
		r.cached = append(r.cached, cachedTerms{reduction.Body, *cache})
	}
	if !r.hasTail() {
		return r.b.ReduceLanes(reduction.Op, main)
	}
	if main.Type == tail.Type {
		return r.b.ReduceLanes(reduction.Op, r.b.Op(reduction.Op, main, tail))
	}
	return r.b.Op(reduction.Op, r.b.ReduceLanes(reduction.Op, main), r.b.ReduceLanes(reduction.Op, tail))
}

// accumulate makes one pass, and returns the accumulators of the main loop and of the tail.
func (r *rowPasses) accumulate(s *emit.Scope, reduction loop.Reduction, cache *array) (main, tail *ir.Value) {
	b, combine, body := r.b, reduction.Op, reduction.Body
	accumulate := func(s *emit.Scope, position sym.Expr, total *ir.Value) *ir.Value {
		s = r.scopeAt(s, position)
		if cache != nil {
			cache.store(position, s.Value(body))
		}
		return s.Accumulate(combine, total, body)
	}
	totals := []*ir.Value{b.Identity(combine, body.Type, r.unrolled), b.Identity(combine, body.Type, b.lanes)}
	totals = b.carryOver(s, r.outer, totals, func(s *emit.Scope, totals []*ir.Value) []*ir.Value {
		main := b.Repeat(r.turns(), totals[:1], func(turn sym.Expr, total []*ir.Value) []*ir.Value {
			return []*ir.Value{accumulate(s, r.at(turn), total[0])}
		})
		first, end := r.tail()
		tail := b.Carry(first, end, end, totals[1:], func(register sym.Expr, total []*ir.Value) []*ir.Value {
			s, position := r.inTail(s, register)
			next := accumulate(s, position, total[0])
			if mask := s.Mask(b.lanes); mask != nil {
				next = b.Select(mask, next, total[0])
			}
			return []*ir.Value{next}
		})
		return slices.Concat(main, tail)
	})
	return totals[0], totals[1]
}

// hasShortRows reports whether n only reduces each row to one value, and combining the lanes would be much of the work.
func hasShortRows(n *loop.Nest, lanes int) bool {
	const maxRegisters = 16 // in a row
	_, along := emit.SplitStores(n)
	if len(n.Reductions) != 1 || len(along) > 0 || len(n.Axes) == 0 || lanes > lineFloats {
		return false
	}
	hasManyRows := !sym.AtMost(last(n.Axes).Size, sym.Const(lanes-1))
	isShort := sym.AtMost(sym.Count(n.Inner), sym.Const(maxRegisters*lanes))
	return hasManyRows && isShort && n.Reductions[0].Body.Type.Bits() == 32
}

// shortRowReduction combines the lanes of a vector's worth of rows at once, which leaves each row's result in a lane.
func (b *builder) shortRowReduction() *emit.Launch {
	n := b.nest
	reduction := n.Reductions[0]
	var r rowPasses
	r.outer, r.vectorised = b.splitVectorised(n.Inner)
	r.vectorLoop = b.newVectorLoop(sym.Count(r.vectorised), b.lanes)
	outer, axis := n.Axes[:len(n.Axes)-1], last(n.Axes)
	rows := b.newVectorLoop(axis.Size, b.lanes)
	partial := b.newScratch(reduction.Body.Type, b.lanes*b.lanes)
	at := func(row sym.Expr) sym.Expr { return row.MulInt(b.lanes).Add(b.Lane(b.lanes)) }
	// A loop over rows of one register would take longer than their terms.
	isTiny := sym.AtMost(sym.Count(n.Inner), sym.Const(b.lanes)) && instructionCount(n) <= functionInstructions
	cycles := emit.Cost(n).CeilDivInt(2).AddInt(2 * horizontalCycles)
	return b.parallelFor(append(sym.Sizes(outer), axis.Size.CeilDivInt(b.lanes)), cycles, func(item []sym.Expr) {
		s := b.Scope().WithAll(outer, item[:len(outer)])
		first := last(item).MulInt(b.lanes)
		total := func(row sym.Expr) *ir.Value {
			main, tail := r.accumulate(s.With(axis, row), reduction, nil)
			return b.Op(reduction.Op, main, tail)
		}
		throughScratch := func() []*ir.Value {
			b.Loop(sym.Const(b.lanes), func(i sym.Expr) {
				row := sym.Min(first.Add(i), axis.Size.AddInt(-1)) // Rows past the last repeat it.
				partial.store(at(i), total(b.computed(row, axis.Size)))
			})
			return b.forEachLane(func(i int) *ir.Value { return partial.load(at(sym.Const(i))) })
		}
		unrolled := func() []*ir.Value {
			return b.forEachLane(func(i int) *ir.Value { return total(first.AddInt(i)) })
		}
		var totals []*ir.Value
		if isTiny {
			totals = b.IfElse(b.NonNegative(axis.Size.Sub(first).AddInt(-b.lanes)), unrolled, throughScratch)
		} else {
			totals = throughScratch()
		}
		s, positions := rows.inTail(s, last(item))
		s.With(axis, positions).Given(reduction.Result, b.reduceEach(reduction.Op, totals)).Store(n.Stores...)
	})
}

// forEachLane returns as many values as a register has lanes.
func (b *builder) forEachLane(value func(i int) *ir.Value) []*ir.Value {
	values := make([]*ir.Value, b.lanes)
	for i := range values {
		values[i] = value(i)
	}
	return values
}

// reduceEach returns the vector whose lane i combines the lanes of vectors[i]. Each stage halves the vectors.
func (b *builder) reduceEach(combine ir.Op, vectors []*ir.Value) *ir.Value {
	for bit := 1; len(vectors) > 1; bit *= 2 {
		isLow := b.lanesWithout(bit)
		var merged []*ir.Value
		for pair := range slices.Chunk(vectors, 2) {
			partners := b.SwapLanes(b.Select(isLow, pair[1], pair[0]), bit)
			merged = append(merged, b.Op(combine, b.Select(isLow, pair[0], pair[1]), partners))
		}
		vectors = merged
	}
	return vectors[0]
}
