package gpu

import (
	"slices"

	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
)

const (
	smallTransposeSide, largeTransposeSide = 32, 64
	// minTransposedAxis is the shortest axis that is worth turning. Caches absorb the strides of shorter ones.
	minTransposedAxis = 8
	// shortTransposedAxis is the length up to which an axis may waste much of its last tile.
	shortTransposedAxis = 3 * largeTransposeSide
)

// transposedReads returns an axis other than the last, the reads that are contiguous along it and
// strided along the last, and the last axis with, if it is short, some before it.
func (j job) transposedReads(n *loop.Nest) (down *sym.Var, across []*sym.Var, reads []*loop.Expr) {
	isConditional := func(s loop.Store) bool { return s.When != nil }
	if len(n.Axes) < 2 || n.Contains(loop.Fold) {
		return nil, nil, nil
	}
	if slices.ContainsFunc(n.Stores, isConditional) {
		return nil, nil, nil
	}
	for at, axis := range n.Axes[:len(n.Axes)-1] {
		reads = slices.DeleteFunc(n.Reads(), func(read *loop.Expr) bool {
			offset := read.Index[0]
			isDense := isContiguous(offset, axis) || isSubsampled(offset, axis, n.Axes)
			return !isDense || !read.DependsOn(last(n.Axes)) || isContiguous(offset, n.Axes...)
		})
		if len(reads) == 0 {
			continue
		}
		if n.Contains(loop.Branch) {
			// Reads may be valid only in their branches, so the whole value is computed in their order.
			isCoalesced := func(read *loop.Expr) bool { return isContiguous(read.Index[0], n.Axes...) }
			if len(n.Stores) > 1 || slices.ContainsFunc(n.Reads(), isCoalesced) {
				return nil, nil, nil
			}
			reads = []*loop.Expr{n.Stores[0].Value}
		}
		first := len(n.Axes) - 1
		for first-1 > at && j.guards.AtMost(sym.Count(n.Axes[first:]), shortTransposedAxis) {
			first--
		}
		across = n.Axes[first:]
		if !j.guards.AtMost(sym.Min(axis.Size, sym.Count(across)), minTransposedAxis-1) {
			return axis, across, reads
		}
	}
	return nil, nil, nil
}

// isSubsampled reports whether offset takes every second to fourth element along axis, and
// moves further along all the other axes, as a convolution with a stride does.
func isSubsampled(offset sym.Expr, axis *sym.Var, axes []*sym.Var) bool {
	const maxStep = 4
	movesLittle := func(v *sym.Var) bool {
		step, _, linear := offset.Linear(v)
		n, fixed := step.Int()
		return !linear || fixed && n != 0 && max(n, -n) <= maxStep
	}
	_, _, linear := offset.Linear(axis)
	return linear && !slices.ContainsFunc(axes, func(v *sym.Var) bool { return movesLittle(v) != (v == axis) })
}

// eachGroupBackwards is eachGroup from the last. A copy then starts with what the kernel before it has left in the
// cache, and leaves there what the next one starts with.
func (k *kernelBuilder) eachGroupBackwards(count sym.Expr, body func(group sym.Expr)) *emit.Launch {
	return k.eachGroup(count, func(group sym.Expr) { body(k.Wrap(k.Index(count.AddInt(-1).Sub(group)), count)) })
}

// transpose turns square tiles in shared memory, so that both reads and writes
// are coalesced. It returns nil for a nest that has no need.
func (j job) transpose(n *loop.Nest) *emit.Launch {
	const wantedThreads = 256
	downAxis, across, reads := j.transposedReads(n)
	elementBytes := 0
	for _, read := range reads {
		elementBytes += read.Type.Bytes(1)
	}
	fits := func(side int) bool { return elementBytes*side*(side+1) <= j.caps.MaxSharedBytes }
	if len(reads) == 0 || !fits(smallTransposeSide) {
		return nil
	}
	if lines := j.asShortLines(n, downAxis, across, reads); lines != nil {
		return lines.transpose()
	}
	down := []*sym.Var{downAxis}
	side := smallTransposeSide
	if fits(largeTransposeSide) && !j.guards.AtMost(sym.Min(downAxis.Size, sym.Count(across)), side) {
		side = largeTransposeSide
	}
	others := slices.Clone(n.Axes[:len(n.Axes)-len(across)])
	others = slices.DeleteFunc(others, func(v *sym.Var) bool { return v == downAxis })
	grid := []sym.Expr{sym.Count(others), downAxis.Size.CeilDivInt(side), sym.Count(across).CeilDivInt(side)}
	pitch := side + 1 // The padding puts a column in different banks.
	threads := j.groupThreads(wantedThreads)

	k := j.newKernel(n, threads)
	return k.eachGroupBackwards(sym.Product(grid), func(group sym.Expr) {
		tile := sym.Unflatten(group, grid)
		origin := map[*sym.Var]sym.Expr{downAxis: tile[1].MulInt(side), across[0]: tile[2].MulInt(side)}
		// eachVector covers the tile with vectors along one side. Each starts at first in its line.
		eachVector := func(along, other []*sym.Var, visit func(s *emit.Scope, first, line sym.Expr, lanes int)) {
			lanes := min(j.alignedLanes(n, along), side*side/threads)
			for i := range side * side / lanes / threads {
				position := k.thread.AddInt(i * threads).MulInt(lanes)
				first := position.ModInt(side)
				line := position.DivInt(side)
				s := k.Scope().WithFlat(others, tile[0])
				s = k.bind(s, other, origin[other[0]].Add(line), 1)
				s = k.bind(s, along, origin[along[0]].Add(first), lanes)
				visit(s, first, line, lanes)
			}
		}
		tiles := make([]sharedArray, len(reads))
		for i, read := range reads {
			tiles[i] = k.newSharedArray(read.Type, side*pitch)
			eachVector(down, across, func(s *emit.Scope, first, line sym.Expr, lanes int) {
				tiles[i].scatter(first.MulInt(pitch).Add(line), pitch, k.Splat(s.Value(read), lanes))
			})
		}
		k.Barrier()
		var pending []emit.Pending
		eachVector(across, down, func(s *emit.Scope, first, line sym.Expr, lanes int) {
			for i, read := range reads {
				values := make([]*ir.Value, lanes)
				for lane := range values {
					values[lane] = tiles[i].load(line.MulInt(pitch).Add(first).AddInt(lane), 1)
				}
				s = s.Given(read, k.Pack(values...))
			}
			pending = append(pending, s.Prepare(n.Stores...)...)
		})
		k.Commit(pending)
	})
}
