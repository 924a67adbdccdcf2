package gpu

import (
	"slices"

	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
)

const (
	// minInFlight is how many elements a thread should load before it waits for one.
	minInFlight = 4
	// minPeeledPoints is the length from which an axis that is no whole number of
	// vectors gets vectors anyway, and a scalar loop for its tail.
	minPeeledPoints = 1 << 16
)

// elementWise gives each thread a vector of points, or a few narrower ones.
// It also takes rows that are too short to share among threads.
func (j job) elementWise(n *loop.Nest) *emit.Launch {
	points := sym.Count(n.Axes)
	reduces := hasRows(n) || n.Contains(loop.Fold)
	lanes := vectorLanes(n, n.Axes)
	peelsTail := len(n.Axes) == 1 && !reduces &&
		!j.guards.AtMost(points, minPeeledPoints) && !j.guards.Divides(lanes, points)
	if !peelsTail {
		lanes = j.alignedLanes(n, n.Axes)
	}
	if reduces && lanes > 2 && !j.fillsDevice(points.DivInt(lanes), 4) {
		lanes = 2 // The work is short of threads, not of bandwidth.
	}
	if n.Step != nil && !j.fillsDevice(points, 1) {
		lanes = 1 // A step of a recurrence takes as long as one thread does.
	}
	if readsShortRows(n) {
		lanes = 1 // Each scalar load of a subgroup then covers a few cache lines, and not one for each thread.
	}
	unroll := 1
	if !reduces {
		unroll = j.vectorsPerThread(n, lanes)
	}
	threads := j.groupThreads(usualGroupThreads)
	if !reduces || readsShortRows(n) {
		threads = j.lightGroupThreads(points.DivInt(lanes * unroll))
	}
	if count, fixed := points.Int(); fixed {
		threads = min(threads, ceilDiv(count, lanes))
	}

	k := j.newKernel(n, threads)
	if slices.ContainsFunc(n.IndexExprs(), loop.IsComputed) {
		k.shortenLookups(n)
	}
	return k.eachGroup(points.CeilDivInt(threads*lanes*unroll), func(group sym.Expr) {
		var pending []emit.Pending
		for i := range unroll {
			vector := group.MulInt(unroll).AddInt(i).MulInt(threads).Add(k.thread)
			first := vector.MulInt(lanes)
			switch {
			case peelsTail:
				k.vectorOrTail(n, first, lanes)
			case hasRows(n):
				k.bind(k.Scope(), n.Axes, first, lanes).Point(n)
			default:
				scope := k.bind(k.Scope(), n.Axes, first, lanes)
				pending = append(pending, scope.Prepare(n.Stores...)...)
			}
		}
		k.Commit(pending)
	})
}

// readsShortRows reports whether each point reduces a contiguous row of its own.
func readsShortRows(n *loop.Nest) (found bool) {
	n.Walk(func(fold *loop.Expr) {
		if fold.Kind != loop.Fold || len(fold.Vars) != 1 {
			return
		}
		fold.Walk(func(e *loop.Expr) {
			isShared := slices.ContainsFunc(n.Axes, func(axis *sym.Var) bool { return !e.DependsOn(axis) })
			if e.Kind == loop.Element && !isShared && isContiguous(e.Index[0], fold.Vars...) {
				found = found || !isContiguous(e.Index[0], n.Axes...)
			}
		})
	})
	return found
}

// vectorsPerThread returns how many vectors a thread takes to have enough loads in flight.
func (j job) vectorsPerThread(n *loop.Nest, lanes int) int {
	if !j.fillsDevice(sym.Count(n.Axes).DivInt(lanes*minInFlight), 1) {
		return 1
	}
	for _, read := range n.Reads() {
		if isContiguous(read.Index[0], n.Axes...) {
			return max(minInFlight/lanes, 1)
		}
	}
	return minInFlight
}

// vectorOrTail does a vector of the only axis, or element by element what is left of that axis.
func (k *kernelBuilder) vectorOrTail(n *loop.Nest, first sym.Expr, lanes int) {
	axis := n.Axes[0]
	isWhole := k.NonNegative(axis.Size.Sub(first).AddInt(-lanes))
	k.Branch(isWhole, func() {
		k.Scope().With(axis, first.Add(k.Lane(lanes))).Store(n.Stores...)
	}, func() {
		k.Between(first, axis.Size, axis.Size, func(i sym.Expr) {
			k.Scope().With(axis, i).Store(n.Stores...)
		})
	})
}
