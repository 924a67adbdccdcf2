package gpu

import (
	"slices"

	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
)

// shortLines is a transposed read of 16-bit floats whose lines are too unaligned for vectors, but short and end to
// end, as the channels of a 7 by 7 image are. A group loads some whole lines as one run of vectors.
// On an H200 that was 1.2 to 1.3 times as fast as square tiles.
type shortLines struct {
	job
	nest         *loop.Nest
	read         *loop.Expr
	down, across *sym.Var // move along a line, and from one to the next
	start        sym.Expr // the offset of the first line
	length       int      // of a line
}

// asShortLines returns what transposedReads found as shortLines, or nil.
func (j job) asShortLines(n *loop.Nest, down *sym.Var, across []*sym.Var, reads []*loop.Expr) *shortLines {
	const longestLine = 384 // which makes a group's lines 48 KiB
	const minLanes = 4      // with which square tiles do well
	read := reads[0]
	if len(reads) > 1 || len(across) > 1 || read.Kind != loop.Element || !hasGatheringTiles(j.caps, read.Tensor.Type) {
		return nil
	}
	length, fixed := down.Size.Int()
	if !fixed || length > longestLine || length%minLanes == 0 {
		return nil
	}
	start := read.Index[0].Sub(across[0].Expr().MulInt(length)).Sub(down.Expr())
	if start.DependsOn(across[0], down) || loop.IsComputed(start) {
		return nil
	}
	if !j.guards.Divides(chunkLanes, across[0].Size) || !j.guards.Divides(chunkLanes, start) {
		return nil
	}
	return &shortLines{job: j, nest: n, read: read, down: down, across: across[0], start: start, length: length}
}

func (t *shortLines) transpose() *emit.Launch {
	const vectorsPerThread, mostThreads = 2, 256
	lines := min(swizzleWidth, t.guards.Class(t.across.Size)) // of a group, which then writes whole cache lines
	vectors := lines * t.length / chunkLanes
	threads := min(roundUp(ceilDiv(vectors, vectorsPerThread), warpThreads), mostThreads)
	others := slices.DeleteFunc(slices.Clone(t.nest.Axes), func(v *sym.Var) bool { return v == t.down || v == t.across })
	grid := []sym.Expr{sym.Count(others), t.across.Size.CeilDivInt(lines)}

	k := t.newKernel(t.nest, threads)
	tile := k.newSharedArray(t.read.Tensor.Type, roundUp(vectors, threads)*chunkLanes)
	return k.eachGroupBackwards(sym.Product(grid), func(group sym.Expr) {
		at := sym.Unflatten(group, grid)
		scope := k.Scope().WithFlat(others, at[0])
		firstLine := at[1].MulInt(lines)
		eachVector := func(visit func(s *emit.Scope, vector sym.Expr)) {
			for first := 0; first < vectors; first += threads {
				vector := k.thread.AddInt(first)
				visit(scope.Masked(k.below(vector, sym.Const(vectors))), vector)
			}
		}
		run := sym.NewIndex("run", t.across.Size.MulInt(t.length))
		element := t.read.Tensor.At(t.start.Add(run.Expr()))
		eachVector(func(s *emit.Scope, vector sym.Expr) {
			first := vector.MulInt(chunkLanes)
			s = k.bind(s, []*sym.Var{run}, firstLine.MulInt(t.length).Add(first), chunkLanes)
			tile.store(first, s.Value(element))
		})
		k.Barrier()
		var pending []emit.Pending
		eachVector(func(s *emit.Scope, vector sym.Expr) {
			position := vector.DivInt(lines / chunkLanes).ModInt(t.length)
			line := vector.ModInt(lines / chunkLanes).MulInt(chunkLanes)
			values := make([]*ir.Value, chunkLanes)
			for lane := range values {
				values[lane] = tile.load(line.AddInt(lane).MulInt(t.length).Add(position), 1)
			}
			s = k.bind(s.With(t.down, position), []*sym.Var{t.across}, firstLine.Add(line), chunkLanes)
			pending = append(pending, s.Given(t.read, k.Pack(values...)).Prepare(t.nest.Stores...)...)
		})
		k.Commit(pending)
	})
}
