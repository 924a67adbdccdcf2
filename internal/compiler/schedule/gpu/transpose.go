package gpu

import (
	"slices"

	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
)

// crossReads returns an axis other than the last, and the reads that run along it and jump along the last.
func (j job) crossReads(n *loop.Nest) (*sym.Var, []*loop.Expr) {
	const shortest = 8 // Caches absorb the jumps of shorter axes.
	if len(n.Axes) < 2 || n.Contains(loop.Branch) || n.Contains(loop.Fold) || slices.ContainsFunc(n.Stores, func(s loop.Store) bool { return s.When != nil }) {
		return nil, nil
	}
	for _, axis := range n.Axes[:len(n.Axes)-1] {
		reads := slices.DeleteFunc(n.Reads(), func(read *loop.Expr) bool {
			return !runsAlong(read.Index[0], axis) || !read.DependsOn(last(n.Axes)) || runsAlong(read.Index[0], n.Axes...)
		})
		if len(reads) > 0 && !j.guards.AtMost(sym.Min(axis.Size, last(n.Axes).Size), shortest-1) {
			return axis, reads
		}
	}
	return nil, nil
}

// transpose turns square tiles in shared memory, so that both reads and writes
// run along memory. It returns nil for a nest that has no need.
func (j job) transpose(n *loop.Nest) *emit.Launch {
	down, reads := j.crossReads(n)
	bytes := 0
	for _, read := range reads {
		bytes += read.Type.Bytes(1)
	}
	side, threads := 32, j.groupThreads(256)
	if bytes == 0 || bytes*side*(side+1) > j.caps.MaxSharedBytes {
		return nil
	}
	across := last(n.Axes)
	if wide := 2 * side; bytes*wide*(wide+1) <= j.caps.MaxSharedBytes && !j.guards.AtMost(sym.Min(down.Size, across.Size), side) {
		side = wide
	}
	others := slices.DeleteFunc(slices.Clone(n.Axes), func(v *sym.Var) bool { return v == down || v == across })
	grid := []sym.Expr{sym.Count(others), down.Size.CeilDivInt(side), across.Size.CeilDivInt(side)}
	pitch := side + 1 // puts a column in different banks

	k := j.start(n, threads)
	return k.eachGroup(sym.Product(grid), func(group sym.Expr) {
		place := sym.Unflatten(group, grid)
		corner := map[*sym.Var]sym.Expr{down: place[1].MulInt(side), across: place[2].MulInt(side)}
		// sweep covers the tile with vectors along one axis.
		sweep := func(along, other *sym.Var, visit func(s *emit.Scope, first, line sym.Expr, lanes int)) {
			lanes := min(j.wholeLanes(n, []*sym.Var{along}), side*side/threads)
			for turn := range side * side / lanes / threads {
				position := k.thread.AddInt(turn * threads).MulInt(lanes)
				first, line := position.ModInt(side), position.DivInt(side)
				s := k.bind(k.Scope().WithFlat(others, place[0]), []*sym.Var{other}, corner[other].Add(line), 1)
				visit(k.bind(s, []*sym.Var{along}, corner[along].Add(first), lanes), first, line, lanes)
			}
		}
		tiles := make([]array, len(reads))
		for i, read := range reads {
			tiles[i] = k.shared(read.Type, side*pitch)
			sweep(down, across, func(s *emit.Scope, first, line sym.Expr, _ int) {
				tiles[i].scatter(first.MulInt(pitch).Add(line), pitch, s.Value(read))
			})
		}
		k.Barrier()
		var pending []emit.Pending
		sweep(across, down, func(s *emit.Scope, first, line sym.Expr, lanes int) {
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
