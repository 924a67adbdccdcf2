package cpu

import (
	"slices"

	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
)

// transposeTileSide is the side of a work item: two whole cache lines of float32 in each direction.
const transposeTileSide = 2 * lineFloats

// transposition is an element-wise nest that stores along its last axis, the columns,
// while some parts of its values are read along another axis, the rows.
type transposition struct {
	row, column *sym.Var
	parts       []*loop.Expr
}

// transpositionOf returns n as a transposition, if both axes are long enough to fill most of a vector.
func transpositionOf(n *loop.Nest, lanes int) (t transposition, ok bool) {
	const maxParts = 4 // Each has its own code and scratch.
	isShort := func(v *sym.Var) bool { return sym.AtMost(v.Size, sym.Const(max(lanes/2-1, fewChannels))) }
	hasCondition := slices.ContainsFunc(n.Stores, func(s loop.Store) bool { return s.When != nil })
	if len(n.Axes) < 2 || len(n.Inner)+len(n.Serial) > 0 || lanes > lineFloats || hasCondition {
		return t, false
	}
	t.column = last(n.Axes)
	if isShort(t.column) || !storesConsecutively(n) {
		return t, false
	}
	for _, row := range slices.Backward(n.Axes[:len(n.Axes)-1]) {
		if isShort(row) {
			continue
		}
		t.row = row
		seen := map[sym.Key]bool{}
		for _, store := range n.Stores {
			t.findParts(store.Value, seen)
		}
		if len(t.parts) > 0 {
			return t, len(t.parts) <= maxParts
		}
	}
	return t, false
}

// findParts adds the largest parts of e that read along the rows and nowhere along the columns.
func (t *transposition) findParts(e *loop.Expr, seen map[sym.Key]bool) {
	if seen[e.Key()] || !e.DependsOn(t.row) || !e.DependsOn(t.column) {
		return
	}
	seen[e.Key()] = true
	readsTileAlong := func(v *sym.Var) bool {
		return anyPart(e, func(part *loop.Expr) bool {
			return part.Kind == loop.Element && part.DependsOn(t.row) && part.DependsOn(t.column) && part.Index[0].MovesByOne(v)
		})
	}
	switch {
	case !readsTileAlong(t.row):
	case !readsTileAlong(t.column) && e.Type.Bits() == 32:
		t.parts = append(t.parts, e)
	case e.Kind != loop.Branch && e.Kind != loop.Fold: // Their operands cannot be computed by themselves.
		for _, arg := range e.Args {
			t.findParts(arg, seen)
		}
	}
}

// transpose computes the parts with vectors along the rows, turns them in
// registers, and then does the rest with vectors along the columns. A work item is a square tile.
func (b *builder) transpose(t transposition) *emit.Launch {
	n, side := b.nest, transposeTileSide
	others := slices.DeleteFunc(slices.Clone(n.Axes), func(v *sym.Var) bool { return v == t.row || v == t.column })
	// A thread goes through its tiles along the shorter axis, so that few streams of memory are open at once.
	counts := append(sym.Sizes(others), t.row.Size.CeilDivInt(side), t.column.Size.CeilDivInt(side))
	rowsAt, columnsAt := len(others), len(others)+1
	if sym.AtMost(t.row.Size, t.column.Size) {
		counts[rowsAt], counts[columnsAt] = counts[columnsAt], counts[rowsAt]
		rowsAt, columnsAt = columnsAt, rowsAt
	}
	const shuffleCycles = 8 // for each vector
	cycles := emit.Cost(n).AddInt(shuffleCycles).MulInt(side * side / b.lanes)
	return b.parallelFor(counts, cycles, func(item []sym.Expr) {
		s := b.Scope().WithAll(others, item[:len(others)])
		firstRow := item[rowsAt].MulInt(side)
		firstColumn := item[columnsAt].MulInt(side)
		rows := b.tileLoop(t.row, firstRow)
		columns := b.tileLoop(t.column, firstColumn)
		tiles := make([]array, len(t.parts))
		for i, part := range t.parts {
			tiles[i] = b.newScratch(part.Type, side*side)
		}
		// Columns past the last repeat it, so that whole squares can be turned.
		paddedColumns := columns.size.CeilDivInt(b.lanes).MulInt(b.lanes)
		b.Between(sym.Expr{}, paddedColumns, sym.Const(side), func(j sym.Expr) {
			column := b.computed(sym.Min(firstColumn.Add(j), t.column.Size.AddInt(-1)), t.column.Size)
			rows.each(s.With(t.column, column), func(s *emit.Scope, i sym.Expr) {
				for p, part := range t.parts {
					tiles[p].store(j.MulInt(side).Add(i), s.With(t.row, firstRow.Add(i)).Value(part))
				}
			})
		})
		for p, tile := range tiles {
			tiles[p] = b.newScratch(tile.elem, side*side)
			b.transposeArray(tiles[p], side, tile, side, columns.size, rows.size)
		}
		b.Between(sym.Expr{}, rows.size, sym.Const(side), func(i sym.Expr) {
			columns.each(s.With(t.row, firstRow.Add(i)), func(s *emit.Scope, j sym.Expr) {
				s = s.With(t.column, firstColumn.Add(j))
				for p, part := range t.parts {
					s = s.Given(part, tiles[p].load(i.MulInt(side).Add(j)))
				}
				s.Store(n.Stores...)
			})
		})
	})
}

// tileLoop returns the loop along an axis within the tile that starts at first.
func (b *builder) tileLoop(axis *sym.Var, first sym.Expr) vectorLoop {
	size := sym.Const(transposeTileSide)
	if !axis.Size.ModInt(transposeTileSide).Is(0) {
		size = b.computed(sym.Min(axis.Size.Sub(first), size), size.AddInt(1))
	}
	l := b.newVectorLoop(size, max(b.lanes, b.unrolledLanes(sym.Const(transposeTileSide), transposeTileSide/b.lanes)))
	l.masked = !axis.Size.ModInt(b.lanes).Is(0)
	return l
}

// transposeArray transposes the first rows and columns of an array, rounded up to whole vectors.
func (b *builder) transposeArray(to array, toStride int, from array, fromStride int, rows, columns sym.Expr) {
	at := func(stride int, row, column sym.Expr, i int) sym.Expr {
		return row.MulInt(b.lanes).AddInt(i).MulInt(stride).Add(column.MulInt(b.lanes)).Add(b.Lane(b.lanes))
	}
	b.Between(sym.Expr{}, rows.CeilDivInt(b.lanes), sym.Const(toStride/b.lanes), func(row sym.Expr) {
		b.Between(sym.Expr{}, columns.CeilDivInt(b.lanes), sym.Const(fromStride/b.lanes), func(column sym.Expr) {
			square := make([]*ir.Value, b.lanes)
			for i := range square {
				square[i] = from.load(at(fromStride, row, column, i))
			}
			b.transposeRegisters(square)
			for i, v := range square {
				to.store(at(toStride, column, row, i), v)
			}
		})
	})
}

// transposeRegisters is Eklundh's transposition: each stage exchanges
// one bit of the lane's number with that bit of the register's.
func (b *builder) transposeRegisters(square []*ir.Value) {
	for bit := 1; bit < b.lanes; bit *= 2 {
		stays := b.lanesWithout(bit) // in the lower register of a pair
		for low := range square {
			if high := low | bit; high != low {
				moved := b.SwapLanes(b.Select(stays, square[high], square[low]), bit)
				square[low] = b.Select(stays, square[low], moved)
				square[high] = b.Select(stays, moved, square[high])
			}
		}
	}
}

// lanesWithout returns the mask of the lanes whose numbers lack a bit.
func (b *builder) lanesWithout(bit int) *ir.Value {
	return b.OpInt(ir.Eq, b.OpInt(ir.And, b.Iota(ir.I32.WithLanes(b.lanes)), bit), 0)
}

// readsAlong reports whether e reads an element that moves by one with v.
func readsAlong(e *loop.Expr, v *sym.Var) bool {
	return anyPart(e, func(part *loop.Expr) bool { return part.Kind == loop.Element && part.Index[0].MovesByOne(v) })
}

// clampedScopes returns a scope for each lane, with vars at a position from first on. Those past the last repeat it.
func (b *builder) clampedScopes(s *emit.Scope, vars []*sym.Var, first sym.Expr) []*emit.Scope {
	count := sym.Count(vars)
	scopes := make([]*emit.Scope, b.lanes)
	for i := range scopes {
		position := sym.Min(first.AddInt(i), count.AddInt(-1))
		if !position.IsAffine() {
			position = b.computed(position, count)
		}
		scopes[i] = s.WithFlat(vars, position)
	}
	return scopes
}

// storeTransposed stores e, at position k of along and in scopes[i], at offset + k*stride + i. It reads with
// vectors along that index, and stores whole squares, so to needs room for a multiple of the lanes.
func (b *builder) storeTransposed(
	to array, offset sym.Expr, stride int, scopes []*emit.Scope, along *sym.Var, e *loop.Expr,
) {
	b.Loop(along.Size.CeilDivInt(b.lanes), func(register sym.Expr) {
		first := register.MulInt(b.lanes)
		var mask *ir.Value
		if !along.Size.ModInt(b.lanes).Is(0) {
			mask = b.firstLanes(b.lanes, along.Size.Sub(first))
		}
		square := make([]*ir.Value, b.lanes)
		for i, s := range scopes {
			square[i] = b.Splat(s.Tail(mask).With(along, first.Add(b.Lane(b.lanes))).Value(e), b.lanes)
		}
		b.transposeRegisters(square)
		for k, v := range square {
			to.store(offset.Add(first.AddInt(k).MulInt(stride)).Add(b.Lane(b.lanes)), v)
		}
	})
}

// withoutLoneItem returns n without an axis whose symbolic size is now 1, if n would transpose along it.
// That is a batch of one, innermost in memory, along which vectors would have one lane. Otherwise it returns nil.
func withoutLoneItem(n *loop.Nest, guards *sym.Guards) *loop.Nest {
	if len(n.Axes) < 2 || len(n.Inner) > 0 {
		return nil
	}
	for i, item := range n.Axes {
		size := item.Size.Var()
		others := slices.Delete(slices.Clone(n.Axes), i, i+1)
		if size == nil || !transposesAlong(n, item, last(others)) || !guards.AtMost(item.Size, 1) {
			continue
		}
		keep := func(*loop.Expr, []sym.Expr) *loop.Expr { return nil } // With a Leaf, every part is visited.
		n = n.Rewrite(&loop.Rewriter{Bindings: sym.Bindings{item: {}, size: sym.Const(1)}, Leaf: keep})
		n.Axes = others
		return n
	}
	return nil
}

// transposesAlong reports whether item is innermost in a read or a store, and the two differ in their steps along next.
func transposesAlong(n *loop.Nest, item, next *sym.Var) bool {
	stored := n.Stores[0].Offset
	storedStep, _, _ := stored.Linear(next)
	return slices.ContainsFunc(n.Reads(), func(e *loop.Expr) bool {
		read := e.Index[0]
		step, _, linear := read.Linear(next)
		differs := linear && e.DependsOn(item) && e.DependsOn(next) && !step.Equal(storedStep)
		return differs && (read.MovesByOne(item) || stored.MovesByOne(item))
	})
}
