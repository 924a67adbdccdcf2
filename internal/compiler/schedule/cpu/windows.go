package cpu

import (
	"slices"

	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
)

const (
	widestWindow  = 16
	unrolledTaps  = 25
	fewestAbreast = 4 // neighbours; fewer would wait on the latency of their totals
	mostAbreast   = 7 // more would not leave a register for each one's element
)

// windowOf returns a nest's one reduction, if that is over a small window of an
// image whose channels are the last axis, as in pooling and depthwise convolution.
func windowOf(n *loop.Nest, lanes int) *loop.Expr {
	var folds []*loop.Expr
	guarded := false
	n.Walk(func(e *loop.Expr) {
		if e.Kind == loop.Fold {
			folds = append(folds, e)
		}
		guarded = guarded || len(folds) > 0 && (e.Kind == loop.Branch || e.Kind == loop.Assertion)
	})
	if len(folds) != 1 || guarded || len(n.Axes) < 2 || len(n.Inner)+len(n.Serial) > 0 || slices.ContainsFunc(n.Stores, func(s loop.Store) bool { return s.When != nil }) {
		return nil
	}
	taps, known := sym.Ints(folds[0].Index)
	if !known || last(taps) > widestWindow || !folds[0].DependsOn(last(n.Axes)) || sym.AtMost(last(n.Axes).Size, sym.Const(lanes/2)) {
		return nil
	}
	return folds[0]
}

// windows does several neighbouring windows abreast, a tap at a time, so that
// they share their weights and most of their elements. A work item is all their channels.
func (k *kernel) windows(window *loop.Expr) *emit.Launch {
	n := k.nest
	at := len(n.Axes) - 2
	outer, across, channel := n.Axes[:at], n.Axes[at], n.Axes[at+1]
	abreast := mostAbreast
	for abreast > fewestAbreast && !across.Size.ModInt(abreast).Is(0) {
		abreast--
	}
	channels := k.newLine(channel.Size, k.lanes)
	do := func(s *emit.Scope, first sym.Expr, count int) {
		channels.each(s, func(s *emit.Scope, position sym.Expr) {
			s = s.With(channel, position)
			totals := slices.Repeat([]*ir.Value{k.Identity(window.Op, window.Type, k.lanes)}, count)
			totals = k.slide(s, window, 0, across, first, totals)
			for from := 0; from < count; from += fewestAbreast {
				var pending []emit.Pending
				k.interleave(func() {
					for i := from; i < min(from+fewestAbreast, count); i++ {
						pending = append(pending, s.With(across, first.AddInt(i)).Given(window, totals[i]).Prepare(n.Stores...)...)
					}
				})
				k.Commit(pending)
			}
		})
	}
	whole := across.Size.DivInt(abreast)
	cycles := sym.Product(window.Index).AddInt(2).Mul(channel.Size.CeilDivInt(k.lanes)).MulInt(abreast)
	return k.eachItem(append(sym.Sizes(outer), across.Size.CeilDivInt(abreast)), cycles, func(item []sym.Expr) {
		k.either(last(item), whole, func() {
			first := k.Wrap(k.Index(last(item)), whole).MulInt(abreast)
			k.withInterior(outer, item[:at], func(s *emit.Scope) { do(s, first, abreast) })
		}, func() {
			k.Between(whole.MulInt(abreast), across.Size, across.Size, func(i sym.Expr) { do(k.Scope().WithAll(outer, item[:at]), i, 1) })
		})
	})
}

// interleave orders what build adds by the length of the chain that leads to it, so that independent chains overlap.
func (k *kernel) interleave(build func()) {
	start := len(k.Current().Instrs)
	build()
	added, depth := k.Current().Instrs[start:], map[*ir.Instr]int{}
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

// slide adds to the totals of the windows from first on their taps along the axes from axis on.
func (k *kernel) slide(s *emit.Scope, window *loop.Expr, axis int, across *sym.Var, first sym.Expr, totals []*ir.Value) []*ir.Value {
	if axis == len(window.Vars) {
		next := make([]*ir.Value, len(totals))
		for i, total := range totals {
			next[i] = s.With(across, first.AddInt(i)).Accumulate(window.Op, total, window.Args[0])
		}
		return next
	}
	tap := func(i sym.Expr, totals []*ir.Value) []*ir.Value {
		return k.slide(s.With(window.Vars[axis], i), window, axis+1, across, first, totals)
	}
	if !sym.AtMost(sym.Product(window.Index[axis:]), sym.Const(unrolledTaps)) {
		return k.Repeat(window.Index[axis], totals, tap)
	}
	count, _ := window.Index[axis].Int()
	for i := range count {
		totals = tap(sym.Const(i), totals)
	}
	return totals
}

// withInterior runs body with vars bound to index. Where a window is wholly
// inside its tensor, a second copy of body runs, in which ranges decide its tests.
func (k *kernel) withInterior(vars []*sym.Var, index []sym.Expr, body func(*emit.Scope)) {
	inside, narrowed := k.Int(ir.Bool, 1), slices.Clone(index)
	for i, v := range vars {
		if lo, hi, ok := interior(k.nest, v); ok {
			inside = k.Both(inside, k.Both(k.NonNegative(index[i].AddInt(-lo)), k.NonNegative(sym.Const(hi).Sub(index[i]))))
			narrowed[i] = k.Wrap(k.Index(index[i].AddInt(-lo)), sym.Const(hi-lo+1)).AddInt(lo)
		}
	}
	k.Branch(inside, func() { body(k.Scope().WithAll(vars, narrowed)) }, func() { body(k.Scope().WithAll(vars, index)) })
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
		symbolic, rest, linear := e.Index[0].Linear(v)
		step, known := symbolic.Int()
		if !linear || !known || rest.DependsOn(n.Axes...) {
			return
		}
		if least, _ := rest.Range(); step > 0 {
			lo = max(lo, (step-1-least)/step)
		} else if step < 0 {
			hi = min(hi, (least-step)/-step-1)
		}
	})
	return lo, hi, hi-lo+1 < size && 2*(hi-lo+1) >= size
}
