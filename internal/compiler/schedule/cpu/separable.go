package cpu

import (
	"slices"

	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/tensor"
)

const (
	// maxStripColumns bounds the outputs in a row of a work item.
	maxStripColumns = 256
	// stripElements is about how much scratch a work item uses: a quarter of L1.
	stripElements = 2048
)

// separableWindow is a pooling along the rows of an image whose channels come first. Its terms
// depend on the output's column and on the last tap only by the position stride*column + tap.
type separableWindow struct {
	fold         *loop.Expr
	column, tap  *sym.Var
	stride, taps int
}

// separableWindowOf returns a fold as a separable window along column, if it is one.
func separableWindowOf(fold *loop.Expr, column *sym.Var) (w separableWindow, ok bool) {
	w = separableWindow{fold: fold, column: column, tap: last(fold.Vars)}
	counts, known := sym.Ints(fold.Index)
	if !known || fold.Type.Bits() != 32 || fold.Args[0].Contains(loop.Fold) {
		return w, false
	}
	w.taps = last(counts)
	isOther := anyPart(fold.Args[0], func(e *loop.Expr) bool {
		return slices.ContainsFunc(e.Index, func(index sym.Expr) bool { return !w.fits(index) })
	})
	// Windows along one axis that do not overlap are a plain reduction.
	sharesWork := w.stride < w.taps || w.stride == w.taps && len(counts) > 1
	return w, !isOther && w.stride > 0 && w.taps <= widestWindow && sharesWork
}

// fits reports whether an index moves only with the position. The first that does so gives the stride.
func (w *separableWindow) fits(index sym.Expr) bool {
	byColumn, rest, isLinear := index.Linear(w.column)
	byTap, _, isLinearInTap := rest.Linear(w.tap)
	columnStep, isFixed := byColumn.Int()
	tapStep, tapIsFixed := byTap.Int()
	if !isLinear || !isLinearInTap || !isFixed || !tapIsFixed || loop.IsComputed(index) || max(tapStep, -tapStep) > 1 {
		return false
	}
	if w.stride == 0 {
		w.stride = columnStep * tapStep
	}
	isTapAlone := tapStep != 0 && columnStep == 0 // as the index of a filter is
	return columnStep == w.stride*tapStep && !isTapAlone
}

// poolingOf returns a nest's one reduction as a separable window along its last axis.
func poolingOf(n *loop.Nest) (w separableWindow, ok bool) {
	fold := soleFold(n)
	if fold == nil || len(n.Axes) == 0 || len(n.Inner) > 0 {
		return w, false
	}
	return separableWindowOf(fold, last(n.Axes))
}

// span returns how many positions some neighbouring windows cover.
func (w separableWindow) span(columns sym.Expr) sym.Expr {
	return columns.MulInt(w.stride).AddInt(w.taps - w.stride)
}

// separablePooling reduces down the columns of a strip into scratch, and then along its rows. A window of k by k
// thus costs 2k steps, all on consecutive elements. A stride picks from the finished lines.
func (b *builder) separablePooling(w separableWindow) *emit.Launch {
	outer := b.nest.Axes[:len(b.nest.Axes)-1]
	row := sym.NewIndex("i", sym.Const(1))
	if len(outer) > 0 {
		row = last(outer)
		outer = outer[:len(outer)-1]
	}
	width := min(b.estimate(w.column.Size, maxStripColumns), maxStripColumns)
	lineLength := roundUp((width-1)*w.stride+w.taps, b.lanes)
	height := min(max(stripElements/lineLength, 1), b.estimate(row.Size, stripElements))
	// The last window's vector reaches past the last line.
	slack := roundUp(w.taps, b.lanes)
	lines := b.newScratch(w.fold.Type, height*lineLength+slack)

	counts := append(sym.Sizes(outer), row.Size.CeilDivInt(height), w.column.Size.CeilDivInt(width))
	steps := sym.Product(w.fold.Index).DivInt(w.taps).AddInt(w.taps)
	cycles := steps.MulInt(height * lineLength / b.lanes)
	return b.parallelFor(counts, cycles, func(item []sym.Expr) {
		plane := b.Scope().WithAll(outer, item[:len(outer)])
		firstRow := item[len(outer)].MulInt(height)
		firstColumn := last(item).MulInt(width)
		rows := sym.Min(row.Size.Sub(firstRow), sym.Const(height))
		columns := sym.Min(w.column.Size.Sub(firstColumn), sym.Const(width))
		eachRow := func(s *emit.Scope, body func(s *emit.Scope, line sym.Expr)) {
			b.Between(sym.Expr{}, rows, sym.Const(height), func(i sym.Expr) {
				body(s.With(row, b.computed(firstRow.Add(i), row.Size)), i.MulInt(lineLength))
			})
		}

		// The rows are innermost, so that they share the masks for the padding at their ends.
		b.Loop(sym.Const(lineLength/b.lanes), func(register sym.Expr) {
			first := register.MulInt(b.lanes)
			position := first.Add(b.Lane(b.lanes))
			s := plane.With(w.column, sym.Expr{}).With(w.tap, firstColumn.MulInt(w.stride).Add(position))
			b.withoutMasksInside(s, w, b.firstLanes(b.lanes, w.span(columns).Sub(first)), func(s *emit.Scope) {
				eachRow(s, func(s *emit.Scope, line sym.Expr) { lines.store(line.Add(position), b.reduceColumn(s, w, 0)) })
			})
		})
		b.reduceAlongLines(w, lines, rows.MulInt(lineLength/b.lanes), height*lineLength/b.lanes)
		b.newVectorLoop(columns, b.lanes).each(plane, func(s *emit.Scope, j sym.Expr) {
			eachRow(s.With(w.column, firstColumn.Add(j)), func(s *emit.Scope, line sym.Expr) {
				s.Given(w.fold, lines.loadEvery(s, w.stride, line, j)).Store(b.nest.Stores...)
			})
		})
	})
}

// withoutMasksInside writes body twice: for a vector of positions that all lie in the image, and for any other.
func (b *builder) withoutMasksInside(s *emit.Scope, w separableWindow, tail *ir.Value, body func(*emit.Scope)) {
	isInside := b.Both(b.Int(ir.Bool, 1), tail)
	assumed := s
	w.fold.Walk(func(e *loop.Expr) {
		if e.Kind == loop.NonNegative && len(e.Indices()) == 2 && e.DependsOn(w.tap) {
			isInside = b.Both(isInside, s.Value(e))
			assumed = assumed.Given(e, b.Int(ir.Bool, 1))
		}
	})
	b.Branch(b.ReduceLanes(ir.And, isInside), func() { body(assumed) }, func() { body(s.Tail(tail)) })
}

// loadEvery loads the 32-bit elements at start + step*index, where start is even.
func (a array) loadEvery(s *emit.Scope, step int, start, index sym.Expr) *ir.Value {
	if step != 2 {
		return a.loadMasked(s, start.Add(index.MulInt(step)))
	}
	// Narrowing pairs is much quicker than a gather.
	pairs := array{a.b, a.memory, tensor.Uint64}.loadMasked(s, start.DivInt(2).Add(index))
	return a.b.Bitcast(a.b.Convert(pairs, tensor.Uint32), a.elem)
}

// reduceColumn combines the taps along the window's axes from axis on, but for the last.
func (b *builder) reduceColumn(s *emit.Scope, w separableWindow, axis int) *ir.Value {
	if axis == len(w.fold.Vars)-1 {
		return b.Splat(s.Value(w.fold.Args[0]), b.lanes)
	}
	tap := func(i sym.Expr) *ir.Value { return b.reduceColumn(s.With(w.fold.Vars[axis], i), w, axis+1) }
	count, _ := w.fold.Index[axis].Int()
	if axis < len(w.fold.Vars)-2 || count > widestWindow {
		start := []*ir.Value{b.Identity(w.fold.Op, w.fold.Type, b.lanes)}
		return b.Repeat(w.fold.Index[axis], start, func(i sym.Expr, total []*ir.Value) []*ir.Value {
			return []*ir.Value{b.Op(w.fold.Op, total[0], tap(i))}
		})[0]
	}
	total := tap(sym.Expr{})
	for i := 1; i < count; i++ {
		total = b.Op(w.fold.Op, total, tap(sym.Const(i)))
	}
	return total
}

// reduceAlongLines replaces each element in the first registers of lines by the window that starts there.
// Windows that run from one line into the next are never read.
func (b *builder) reduceAlongLines(w separableWindow, lines array, registers sym.Expr, most int) {
	at := func(register sym.Expr) sym.Expr { return register.MulInt(b.lanes).Add(b.Lane(b.lanes)) }
	for i := range ceilDiv(w.taps, b.lanes) {
		lines.store(at(registers.AddInt(i)), b.Identity(w.fold.Op, w.fold.Type, b.lanes))
	}
	b.Between(sym.Expr{}, registers, sym.Const(most), func(register sym.Expr) {
		total := lines.load(at(register))
		for tap := 1; tap < w.taps; tap++ {
			total = b.Op(w.fold.Op, total, lines.load(at(register).AddInt(tap)))
		}
		lines.store(at(register), total)
	})
}
