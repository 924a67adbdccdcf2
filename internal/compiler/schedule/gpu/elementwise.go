package gpu

import (
	"slices"

	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
)

// elementWise gives each thread a vector of points, or a few narrower ones.
// It also takes rows that are too short to share.
func (j job) elementWise(n *loop.Nest) *emit.Launch {
	const leastInFlight = 4 // elements that a thread should load before it waits for one
	points := sym.Count(n.Axes)
	reduces := hasRows(n) || n.Contains(loop.Fold)
	lanes, turns := vectorLanes(n, n.Axes), 1
	ragged := len(n.Axes) == 1 && !reduces && !j.guards.AtMost(points, 1<<16) && !j.guards.Divides(lanes, points)
	if !ragged {
		lanes = j.wholeLanes(n, n.Axes)
	}
	if abreast := j.windowsAbreast(n, lanes); abreast > 1 {
		return j.elementWise(sideBySide(n, abreast))
	}
	if reduces && lanes > 2 && !j.isCrowded(points.DivInt(lanes), 4) {
		lanes = 2 // Work is short of threads, not of bandwidth.
	}
	if !reduces && j.isCrowded(points.DivInt(lanes*leastInFlight), 1) {
		turns = leastInFlight
		if slices.ContainsFunc(n.Reads(), func(read *loop.Expr) bool { return runsAlong(read.Index[0], n.Axes...) }) {
			turns = max(leastInFlight/lanes, 1)
		}
	}
	threads := j.groupThreads(128)
	if count, ok := points.Int(); ok {
		threads = min(threads, ceilDiv(count, lanes))
	}
	k := j.start(n, threads)
	return k.eachGroup(points.CeilDivInt(threads*lanes*turns), func(group sym.Expr) {
		var pending []emit.Pending
		for turn := range turns {
			first := group.MulInt(turns).AddInt(turn).MulInt(threads).Add(k.thread).MulInt(lanes)
			switch {
			case ragged:
				k.raggedVector(n, first, lanes)
			case hasRows(n):
				k.bind(k.Scope(), n.Axes, first, lanes).Point(n)
			default:
				pending = append(pending, k.bind(k.Scope(), n.Axes, first, lanes).Prepare(n.Stores...)...)
			}
		}
		k.Commit(pending)
	})
}

// windowsAbreast returns how many neighbouring windows, as in depthwise
// convolution, a thread should take so that it loads what they share only once.
func (j job) windowsAbreast(n *loop.Nest, lanes int) int {
	const mostTaps = 25
	windows, small := 0, true
	n.Walk(func(e *loop.Expr) {
		if e.Kind == loop.Fold {
			taps, fixed := sym.Product(e.Index).Int()
			windows, small = windows+1, small && fixed && taps <= mostTaps && len(e.Vars) > 1
		}
	})
	if windows != 1 || !small || len(n.Axes) < 2 || hasRows(n) || len(n.Stores) > 1 {
		return 1
	}
	for _, abreast := range []int{4, 2} {
		if j.isCrowded(sym.Count(n.Axes).DivInt(lanes*abreast), 1) && j.guards.Divides(abreast, n.Axes[len(n.Axes)-2].Size) {
			return abreast
		}
	}
	return 1
}

// sideBySide returns n with count neighbours along its last axis but one at each point.
func sideBySide(n *loop.Nest, count int) *loop.Nest {
	wide, at := *n, len(n.Axes)-2
	wide.Axes, wide.Stores = slices.Clone(n.Axes), nil
	wide.Axes[at] = sym.NewIndex(n.Axes[at].Name, n.Axes[at].Size.DivInt(count))
	for i := range count {
		neighbour := n.Rewrite(&loop.Rewriter{Bindings: sym.Bindings{n.Axes[at]: wide.Axes[at].Expr().MulInt(count).AddInt(i)}})
		wide.Stores = append(wide.Stores, neighbour.Stores...)
	}
	return &wide
}

// raggedVector does a vector of the only axis, whose last vector is not whole.
func (k *kernel) raggedVector(n *loop.Nest, first sym.Expr, lanes int) {
	axis := n.Axes[0]
	k.Branch(k.NonNegative(axis.Size.Sub(first).AddInt(-lanes)), func() {
		k.Scope().With(axis, first.Add(k.Lane(lanes))).Store(n.Stores...)
	}, func() {
		k.Between(first, axis.Size, axis.Size, func(i sym.Expr) { k.Scope().With(axis, i).Store(n.Stores...) })
	})
}
