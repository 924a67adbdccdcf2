package gpu

import (
	"slices"

	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/tensor"
)

// epilogue prepares the stores of a vector of sums. They lie along a row of some
// block of results, from a column that is a multiple of their lanes.
type epilogue func(row, column sym.Expr, sums *ir.Value) []emit.Pending

// epilogue returns the epilogue of the block that starts at (top, left) in a tile.
func (p *gemm) epilogue(k *kernelBuilder, at tileOrigin, top, left sym.Expr) epilogue {
	return func(row, column sym.Expr, sums *ir.Value) []emit.Pending {
		s := k.bind(at.scope, p.a.outer, at.row.Add(top.Add(row)), 1)
		s = k.bind(s, p.b.outer, at.column.Add(left.Add(column)), sums.Type.Lanes)
		return s.Given(p.nest.Product.Result, sums).Prepare(p.nest.Stores...)
	}
}

// fragmentEpilogue is epilogue for storeFragments. It reads a column's bias or scale once for all the thread's rows.
func (p *gemm) fragmentEpilogue(k *kernelBuilder, at tileOrigin, top, left sym.Expr) epilogue {
	reads := p.columnReads()
	columns := map[sym.Key]*emit.Scope{}
	return func(row, column sym.Expr, sums *ir.Value) []emit.Pending {
		s := columns[column.Key()]
		if s == nil {
			s = k.bind(at.scope, p.b.outer, at.column.Add(left.Add(column)), sums.Type.Lanes)
			for _, read := range reads {
				s = s.Given(read, s.Value(read))
			}
			columns[column.Key()] = s
		}
		s = k.bind(s, p.a.outer, at.row.Add(top.Add(row)), 1)
		return s.Given(p.nest.Product.Result, sums).Prepare(p.nest.Stores...)
	}
}

// columnReads returns the elements that the epilogue always reads, and that are the same in every row.
func (p *gemm) columnReads() []*loop.Expr {
	return slices.DeleteFunc(certainReads(p.nest.Stores), func(e *loop.Expr) bool { return e.DependsOn(p.a.outer...) })
}

// certainReads returns the elements that stores always read, from places that no data decides.
func certainReads(stores []loop.Store) []*loop.Expr {
	var reads []*loop.Expr
	seen := map[sym.Key]bool{}
	var visit func(e *loop.Expr)
	visit = func(e *loop.Expr) {
		if seen[e.Key()] || e.Kind == loop.Branch || e.Kind == loop.Fold {
			return
		}
		seen[e.Key()] = true
		if e.Kind == loop.Element && !loop.IsComputed(e.Index[0]) {
			reads = append(reads, e)
		}
		for _, arg := range e.Args {
			visit(arg)
		}
	}
	for _, store := range stores {
		if store.When == nil {
			visit(store.Value)
		}
	}
	return reads
}

// resultRun returns how many neighbouring results a thread should hold, in a warp
// that has so many columns: those of one widest store, so that it fills whole sectors.
func (p *gemm) resultRun(columns int) int {
	isWide := func(s loop.Store) bool { return s.Buffer.Type.Bits() > 8 }
	isNarrow := func(s loop.Store) bool { return s.Buffer.Type.Bits() < 32 }
	if len(p.b.outer) == 0 || p.storeLanes(chunkLanes) == 1 {
		return chunkLanes
	}
	if !slices.ContainsFunc(p.nest.Stores, isNarrow) {
		return chunkOf(tensor.Float32)
	}
	const byteColumns = quadThreads * chunkBytes
	hasWholeRuns := columns%byteColumns == 0 && p.guards.Divides(byteColumns, last(p.b.outer).Size)
	if hasWholeRuns && !slices.ContainsFunc(p.nest.Stores, isWide) {
		return chunkOf(tensor.Uint8)
	}
	return chunkLanes
}

// storeLanes returns the lanes, up to most, of the vectors that the epilogue should get. It is 1 where
// the output's rows are too unaligned for vectors, and the tile should coalesce scalar stores instead.
func (p *gemm) storeLanes(most int) int {
	const minLanes = 4
	if len(p.b.outer) == 0 || !isContiguous(p.nest.Stores[0].Offset, p.b.outer...) {
		return most
	}
	if lanes := p.guards.Alignment(last(p.b.outer).Size, most); lanes >= minLanes {
		return lanes
	}
	return 1
}

// epilogueOperands returns the elements that the epilogue reads afresh for each result, such as a residual.
func (p *gemm) epilogueOperands() []operand {
	stores := p.nest.Epilogue()
	if stores.Contains(loop.Fold) {
		return nil
	}
	var reads []operand
	for _, read := range stores.Reads() {
		if read.DependsOn(p.a.outer...) && isContiguous(read.Index[0], p.b.outer...) {
			reads = append(reads, operand{value: read, outer: p.a.outer, depth: p.b.outer})
		}
	}
	return reads
}
