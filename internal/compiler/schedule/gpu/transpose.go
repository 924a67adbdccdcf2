package gpu

import (
	"slices"

	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
)

// transposedReads returns an axis other than the last, and the reads that are
// contiguous along it and strided along the last.
func (j job) transposedReads(n *loop.Nest) (*sym.Var, []*loop.Expr) {
	const minSide = 8 // Caches absorb the strides of shorter axes.
	isConditional := func(s loop.Store) bool { return s.When != nil }
	if len(n.Axes) < 2 || n.Contains(loop.Branch) || n.Contains(loop.Fold) {
		return nil, nil
	}
	if slices.ContainsFunc(n.Stores, isConditional) {
		return nil, nil
	}
	across := last(n.Axes)
	for _, axis := range n.Axes[:len(n.Axes)-1] {
		var reads []*loop.Expr
		for _, read := range n.Reads() {
			offset := read.Index[0]
			if isContiguous(offset, axis) && read.DependsOn(across) && !isContiguous(offset, across) {
				reads = append(reads, read)
			}
		}
		if len(reads) > 0 && !j.guards.AtMost(sym.Min(axis.Size, across.Size), minSide-1) {
			return axis, reads
		}
	}
	return nil, nil
}

// transpose turns square tiles in shared memory, so that both reads and writes
// are coalesced. It returns nil for a nest that has no need.
func (j job) transpose(n *loop.Nest) *emit.Launch {
	const smallSide, largeSide, wantedThreads = 32, 64, 256
	down, reads := j.transposedReads(n)
	elementBytes := 0
	for _, read := range reads {
		elementBytes += read.Type.Bytes(1)
	}
	fits := func(side int) bool { return elementBytes*side*(side+1) <= j.caps.MaxSharedBytes }
	if len(reads) == 0 || !fits(smallSide) {
		return nil
	}
	across := last(n.Axes)
	side := smallSide
	if fits(largeSide) && !j.guards.AtMost(sym.Min(down.Size, across.Size), smallSide) {
		side = largeSide
	}
	others := slices.DeleteFunc(slices.Clone(n.Axes), func(v *sym.Var) bool { return v == down || v == across })
	grid := []sym.Expr{sym.Count(others), down.Size.CeilDivInt(side), across.Size.CeilDivInt(side)}
	pitch := side + 1 // The padding puts a column in different banks.
	threads := j.groupThreads(wantedThreads)

	k := j.newKernel(n, threads)
	return k.eachGroup(sym.Product(grid), func(group sym.Expr) {
		tile := sym.Unflatten(group, grid)
		origin := map[*sym.Var]sym.Expr{down: tile[1].MulInt(side), across: tile[2].MulInt(side)}
		// eachVector covers the tile with vectors along one axis. Each starts at first in its line.
		eachVector := func(along, other *sym.Var, visit func(s *emit.Scope, first, line sym.Expr, lanes int)) {
			lanes := min(j.alignedLanes(n, []*sym.Var{along}), side*side/threads)
			for i := range side * side / lanes / threads {
				position := k.thread.AddInt(i * threads).MulInt(lanes)
				first := position.ModInt(side)
				line := position.DivInt(side)
				s := k.Scope().WithFlat(others, tile[0])
				s = k.bind(s, []*sym.Var{other}, origin[other].Add(line), 1)
				s = k.bind(s, []*sym.Var{along}, origin[along].Add(first), lanes)
				visit(s, first, line, lanes)
			}
		}
		tiles := make([]sharedArray, len(reads))
		for i, read := range reads {
			tiles[i] = k.newSharedArray(read.Type, side*pitch)
			eachVector(down, across, func(s *emit.Scope, first, line sym.Expr, _ int) {
				tiles[i].scatter(first.MulInt(pitch).Add(line), pitch, s.Value(read))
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
