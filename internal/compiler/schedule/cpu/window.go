package cpu

import (
	"slices"

	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/compiler/loop"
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

// windowOf returns a nest's one reduction, if that is over a small window of an
// image whose channels are the last axis, as in pooling and depthwise convolution.
func windowOf(n *loop.Nest, lanes int) *loop.Expr {
	var folds []*loop.Expr
	guarded := false // The reduction may lie in a branch, where it must not always be computed.
	n.Walk(func(e *loop.Expr) {
		switch e.Kind {
		case loop.Fold:
			folds = append(folds, e)
		case loop.Branch, loop.Assertion:
			guarded = guarded || len(folds) > 0
		}
	})
	isElementwise := len(n.Inner) == 0 && len(n.Serial) == 0
	scatters := slices.ContainsFunc(n.Stores, func(s loop.Store) bool { return s.When != nil })
	if len(folds) != 1 || guarded || len(n.Axes) < 2 || !isElementwise || scatters {
		return nil
	}
	window, channel := folds[0], last(n.Axes)
	taps, known := sym.Ints(window.Index)
	if !known || last(taps) > widestWindow {
		return nil
	}
	if !window.DependsOn(channel) || sym.AtMost(channel.Size, sym.Const(min(lanes/2, fewChannels))) {
		return nil
	}
	return window
}

// windowKernel is a direct convolution or a pooling, vectorised along the channels.
type windowKernel struct {
	*builder
	window          *loop.Expr
	column, channel *sym.Var // the output's last two axes
}

// slidingWindow does a register tile of neighbouring outputs a tap at a time, so that
// they share their weights and most of their inputs. A work item is all the channels of a tile.
func (b *builder) slidingWindow(window *loop.Expr) *emit.Launch {
	axes := b.nest.Axes
	outer := axes[:len(axes)-2]
	w := windowKernel{builder: b, window: window, column: axes[len(axes)-2], channel: last(axes)}
	width := w.column.Size
	tile := maxWindowTile
	for tile > minWindowTile && !width.ModInt(tile).Is(0) {
		tile--
	}
	wholeTiles := width.DivInt(tile)
	cycles := sym.Product(window.Index).AddInt(2).Mul(w.channel.Size.CeilDivInt(b.lanes)).MulInt(tile)
	counts := append(sym.Sizes(outer), width.CeilDivInt(tile))
	return b.parallelFor(counts, cycles, func(item []sym.Expr) {
		row := item[:len(outer)]
		whole := func() {
			first := b.computed(last(item), wholeTiles).MulInt(tile)
			b.peelBorder(outer, row, func(s *emit.Scope) { w.tile(s, first, tile) })
		}
		remainder := func() {
			b.Between(wholeTiles.MulInt(tile), width, width, func(column sym.Expr) {
				w.tile(b.Scope().WithAll(outer, row), column, 1)
			})
		}
		b.ifLessElse(last(item), wholeTiles, whole, remainder)
	})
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
	if axis == len(window.Vars) {
		next := make([]*ir.Value, len(totals))
		for i, total := range totals {
			next[i] = w.accumulate(s.With(w.column, first.AddInt(i)), window.Op, total, window.Args[0])
		}
		return next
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

// peelBorder runs body with vars bound to index. Where a window is wholly inside
// its tensor, a second copy of body runs, from which the tests for padding fold away.
func (b *builder) peelBorder(vars []*sym.Var, index []sym.Expr, body func(*emit.Scope)) {
	inside := b.Int(ir.Bool, 1)
	narrowed := slices.Clone(index)
	for i, v := range vars {
		lo, hi, ok := interior(b.nest, v)
		if !ok {
			continue
		}
		fromLow := index[i].AddInt(-lo)
		inside = b.Both(inside, b.Both(b.NonNegative(fromLow), b.NonNegative(sym.Const(hi).Sub(index[i]))))
		narrowed[i] = b.computed(fromLow, sym.Const(hi-lo+1)).AddInt(lo)
	}
	b.Branch(inside,
		func() { body(b.Scope().WithAll(vars, narrowed)) },
		func() { body(b.Scope().WithAll(vars, index)) })
}

// interior returns the values of v, if they are most but not all, for which the
// tests that v shares with a window's indices always hold.
func interior(n *loop.Nest, v *sym.Var) (lo, hi int, ok bool) {
	size, known := v.Size.Int()
	if !known {
		return 0, 0, false
	}
	hi = size - 1
	n.Walk(func(e *loop.Expr) {
		if e.Kind != loop.NonNegative || !e.DependsOn(v) {
			return
		}
		// The test is step*v + rest >= 0.
		coefficient, rest, linear := e.Index[0].Linear(v)
		step, known := coefficient.Int()
		if !linear || !known || rest.DependsOn(n.Axes...) {
			return
		}
		least, _ := rest.Range()
		switch {
		case step > 0:
			lo = max(lo, (step-1-least)/step)
		case step < 0:
			hi = min(hi, (least-step)/-step-1)
		}
	})
	count := hi - lo + 1
	return lo, hi, count < size && 2*count >= size
}
