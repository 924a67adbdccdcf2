package cpu

import (
	"slices"

	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/schedule"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
)

const (
	widestWindow    = 16 // taps along a row, which are all unrolled
	maxUnrolledTaps = 25 // a 5x5 window
	// The register tile is this many neighbouring outputs. Fewer would wait on the latency of
	// their accumulators, and more would not leave one of 16 registers for each one's input.
	minWindowTile = 4
	maxWindowTile = 7
)

// PrepareWindows has windows read an input where it lies, with vectors along its rows, if those are long
// enough or its channels too few. A copy with the channels last would take two transpositions.
func (s scheduler) PrepareWindows(m *loop.Mapping) {
	if len(m.Axes) < 3 {
		return
	}
	column := m.Axes[len(m.Axes)-2]
	taps := sym.Const(1)
	m.Body.Walk(func(e *loop.Expr) {
		if e.Kind == loop.Fold {
			taps = taps.Mul(sym.Product(e.Index))
		}
	})
	// The more taps there are, the less the transpositions matter beside the lanes that a row's end leaves empty.
	const fewTaps = 9
	shortRow := 3 * s.caps.VectorLanes
	if sym.AtMost(taps, sym.Const(fewTaps)) {
		shortRow = s.caps.VectorLanes * 3 / 4
	}
	isPooling := !sym.AtMost(column.Size, sym.Const(fewChannels)) && anyPart(m.Body, func(e *loop.Expr) bool {
		if e.Kind != loop.Fold {
			return false
		}
		_, ok := separableWindowOf(e, column)
		return ok
	})
	inPlace := loop.Rewriter{Leaf: func(e *loop.Expr, index []sym.Expr) *loop.Expr {
		if e.Kind != loop.Element || len(index) < 3 || slices.ContainsFunc(index, loop.IsComputed) {
			return nil
		}
		input := schedule.CopiedInput(e.Tensor)
		if input == nil || !last(index).DependsOn(column) {
			return nil
		}
		hasLongRows := last(index).MovesByOne(column) && !sym.AtMost(column.Size, sym.Const(shortRow))
		if !hasLongRows && !isPooling && !sym.AtMost(input.Shape[1], sym.Const(fewChannels)) {
			return nil
		}
		return input.At(index...)
	}}
	m.Body = inPlace.Expr(m.Body)
}

// soleFold returns a nest's reduction within an expression, if it has exactly one and always computes it.
func soleFold(n *loop.Nest) *loop.Expr {
	var folds []*loop.Expr
	guarded := false
	n.Walk(func(e *loop.Expr) {
		switch e.Kind {
		case loop.Fold:
			folds = append(folds, e)
		case loop.Branch, loop.Assertion:
			guarded = guarded || e.Contains(loop.Fold)
		}
	})
	scatters := slices.ContainsFunc(n.Stores, func(s loop.Store) bool { return s.When != nil })
	if len(folds) != 1 || guarded || scatters {
		return nil
	}
	return folds[0]
}

// windowOf returns a nest's one reduction, if that is over a small window of an
// image whose channels are the last axis, as in pooling and depthwise convolution.
func windowOf(n *loop.Nest, lanes int) *loop.Expr {
	window := soleFold(n)
	if window == nil || len(n.Axes) < 2 || len(n.Inner)+len(n.Serial) > 0 {
		return nil
	}
	channel := last(n.Axes)
	taps, known := sym.Ints(window.Index)
	if !known || last(taps) > widestWindow {
		return nil
	}
	if !window.DependsOn(channel) || sym.AtMost(channel.Size, sym.Const(min(lanes/2, fewChannels))) {
		return nil
	}
	return window
}

// isStackOfPlanes reports whether a window is rather a short reduction down very long rows, such as the maximum of
// a few planes. slidingWindow shares out pixels and not their channels, so it would have only a work item or two.
func isStackOfPlanes(n *loop.Nest, window *loop.Expr, guards *sym.Guards) bool {
	const (
		usualChannels = 8192 // which few real layers exceed
		fewPixels     = 4 * maxWindowTile
	)
	pixels := sym.Count(n.Axes[:len(n.Axes)-1])
	return len(window.Vars) == 1 && !guards.AtMost(last(n.Axes).Size, usualChannels) && guards.AtMost(pixels, fewPixels)
}

// windowKernel is a direct convolution or a pooling, vectorised along the channels.
type windowKernel struct {
	*builder
	window          *loop.Expr
	column, channel *sym.Var // the output's last two axes
	// inside is the test for padding, if the window has one. rowTests are those of its
	// terms that a whole row of taps shares, for all the outputs of a tile.
	inside   *loop.Expr
	rowTests []*loop.Expr
}

// slidingWindow does a register tile of neighbouring outputs a tap at a time, so that
// they share their weights and most of their inputs. A work item is all the channels of a tile.
func (b *builder) slidingWindow(window *loop.Expr) *emit.Launch {
	axes := b.nest.Axes
	outer := axes[:len(axes)-2]
	w := windowKernel{builder: b, window: window, column: axes[len(axes)-2], channel: last(axes)}
	w.findPaddingTests()
	width := w.column.Size
	tile := windowTile(width)
	wholeTiles := width.DivInt(tile)
	cycles := sym.Product(window.Index).AddInt(2).Mul(w.channel.Size.CeilDivInt(b.lanes)).MulInt(tile)
	counts := append(sym.Sizes(outer), width.CeilDivInt(tile))
	return b.parallelFor(counts, cycles, func(item []sym.Expr) {
		row := b.Scope().WithAll(outer, item[:len(outer)])
		whole := func() {
			// The bound on the first column decides most of the tests for padding along the row.
			first := b.computed(last(item), wholeTiles).MulInt(tile)
			if _, known := width.Int(); !known {
				first = b.computed(first, width.AddInt(1-tile))
			}
			w.tile(row, first, tile)
		}
		remainder := func() {
			b.Between(wholeTiles.MulInt(tile), width, width, func(column sym.Expr) { w.tile(row, column, 1) })
		}
		b.ifLessElse(last(item), wholeTiles, whole, remainder)
	})
}

// windowTile returns the widest tile that leaves the fewest columns over, which are done one at a time.
func windowTile(width sym.Expr) int {
	n, known := width.Int()
	if !known {
		return minWindowTile
	}
	best := minWindowTile
	for tile := minWindowTile; tile <= min(maxWindowTile, n); tile++ {
		if n%tile <= n%best {
			best = tile
		}
	}
	return best
}

func (w *windowKernel) findPaddingTests() {
	var branches []*loop.Expr
	w.window.Walk(func(e *loop.Expr) {
		if e.Kind == loop.Branch {
			branches = append(branches, e)
		}
	})
	if len(branches) != 1 {
		return
	}
	w.inside = branches[0].Args[0]
	for terms := []*loop.Expr{w.inside}; len(terms) > 0; terms = terms[1:] {
		switch term := terms[0]; {
		case term.Kind == loop.Arithmetic && term.Op == ir.And:
			terms = append(terms, term.Args...)
		case term.Kind == loop.NonNegative && !term.DependsOn(w.column, w.channel, last(w.window.Vars)):
			w.rowTests = append(w.rowTests, term)
		}
	}
}

// tile computes and stores all the channels of count outputs, from column first.
func (w windowKernel) tile(s *emit.Scope, first sym.Expr, count int) {
	channels := w.newVectorLoop(w.channel.Size, w.lanes)
	channels.each(s, func(s *emit.Scope, position sym.Expr) {
		s = s.With(w.channel, position)
		totals := slices.Repeat([]*ir.Value{w.Identity(w.window.Op, w.window.Type, w.lanes)}, count)
		totals = w.accumulateTaps(s, 0, first, totals)
		for from := 0; from < count; from += minWindowTile {
			var pending []emit.Pending
			w.interleave(func() {
				for i := from; i < min(from+minWindowTile, count); i++ {
					output := s.With(w.column, first.AddInt(i)).Given(w.window, totals[i])
					pending = append(pending, output.Prepare(w.nest.Stores...)...)
				}
			})
			w.Commit(pending)
		}
	})
}

// accumulateTaps adds, to the totals of the outputs from column first, their taps along the window's axes from axis on.
func (w windowKernel) accumulateTaps(s *emit.Scope, axis int, first sym.Expr, totals []*ir.Value) []*ir.Value {
	window := w.window
	if axis == len(window.Vars)-1 {
		return w.accumulateRow(s, first, totals)
	}
	tap := func(i sym.Expr, totals []*ir.Value) []*ir.Value {
		return w.accumulateTaps(s.With(window.Vars[axis], i), axis+1, first, totals)
	}
	if !sym.AtMost(sym.Product(window.Index[axis:]), sym.Const(maxUnrolledTaps)) {
		return w.Repeat(window.Index[axis], totals, tap)
	}
	count, _ := window.Index[axis].Int()
	for i := range count {
		totals = tap(sym.Const(i), totals)
	}
	return totals
}

// accumulateRow adds one row of taps. It tests once whether the row is padding, and not for each tap.
func (w windowKernel) accumulateRow(s *emit.Scope, first sym.Expr, totals []*ir.Value) []*ir.Value {
	taps, _ := last(w.window.Index).Int()
	accumulate := func(s *emit.Scope) []*ir.Value {
		next := slices.Clone(totals)
		for tap := range taps {
			atTap := s.With(last(w.window.Vars), sym.Const(tap))
			for i := range next {
				next[i] = w.accumulate(atTap.With(w.column, first.AddInt(i)), w.window.Op, next[i], w.window.Args[0])
			}
		}
		return next
	}
	isInside, assumed := w.Int(ir.Bool, 1), s
	for _, test := range w.rowTests {
		isInside = w.Both(isInside, s.Value(test))
		assumed = assumed.Given(test, w.Int(ir.Bool, 1))
	}
	return w.IfElse(isInside,
		func() []*ir.Value { return accumulate(assumed) },
		func() []*ir.Value { return accumulate(s.Given(w.inside, w.Int(ir.Bool, 0))) })
}

// interleave is list scheduling: it orders what build adds by the length of the
// chain that leads to it, so that independent chains overlap.
func (b *builder) interleave(build func()) {
	start := len(b.Current().Instrs)
	build()
	added := b.Current().Instrs[start:]
	depth := map[*ir.Instr]int{}
	for _, in := range added {
		if len(in.Blocks) > 0 {
			return // What its blocks use is not among its operands.
		}
		for _, v := range in.Args {
			depth[in] = max(depth[in], depth[v.Def]+1)
		}
	}
	slices.SortStableFunc(added, func(x, y *ir.Instr) int { return depth[x] - depth[y] })
}
