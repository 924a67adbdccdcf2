package gpu

import (
	"slices"

	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
)

// partConsumers is the warpgroups of a part tile. One splits and adds while the other's products run.
const partConsumers = 2

// partTiles is the GEMM of float32 in bfloat16 parts. Each warp has 16 rows of a, which it splits in its registers.
func (p *gemm) partTiles() []tile {
	const splitCycles = 700 // for the cost model: in which a consumer splits a step of a
	var tiles []tile
	for _, columns := range []int{128, 96, 64, 32} {
		t := tile{
			rows:     partConsumers * wgmmaRows,
			columns:  columns,
			depth:    swizzleWidth,
			rate:     p.partRate(len(p.parts.operands)),
			resident: 1,
			build:    buildWarpgroupPartTile,
		}
		t.latency = splitCycles + float64(wgmmaRows*columns*t.depth)/t.rate
		if !p.caps.GroupMatrix {
			t.build = buildWarpPartTile
		}
		if warpPartStages*p.stageBytes(t) <= p.caps.MaxSharedBytes {
			tiles = append(tiles, t)
		}
	}
	return tiles
}

// partGemm builds the kernel of a part tile.
type partGemm struct {
	*kernelBuilder
	gemm *gemm
	tile tile
	a    *stagedOperand
	b    []*stagedOperand // its parts
	// For wgmma, each operand has a pipeline of its own, since a stage of a is free as soon as it is in registers.
	aPipe, bPipe *pipeline
	grid         persistentGrid
}

func (p *gemm) newPartGemm(k *kernelBuilder, t tile, aStages, bStages int) *partGemm {
	k.run = p.resultRun(t.columns)
	w := &partGemm{kernelBuilder: k, gemm: p, tile: t}
	w.a = w.stage(p.a, p.elem, p.batch, staging{blockShape{t.rows, t.depth}, aStages, false})
	for _, part := range p.parts.operands {
		w.b = append(w.b, w.stage(part, partType, p.batch, staging{blockShape{t.columns, t.depth}, bStages, true}))
	}
	return w
}

// warpPartStages is all that an A100 has room for. A step's products take longer than memory's latency.
const warpPartStages = 2

// buildWarpPartTile uses mma.sync and cp.async.
func buildWarpPartTile(p *gemm, t tile) *emit.Launch {
	threads := t.rows / mmaRows * warpThreads
	w := p.newPartGemm(p.newKernel(p.nest, threads), t, warpPartStages, warpPartStages)
	everyone := loaders{w.thread, threads}
	top := w.thread.DivInt(warpThreads).MulInt(mmaRows)
	return p.eachTile(w.kernelBuilder, t, func(at tileOrigin) {
		fill := func(step, stage sym.Expr) {
			depth := p.depthAt(t, at, step)
			w.a.fill(at.scope, everyone, stage, at.row, depth)
			for _, part := range w.b {
				part.fill(at.scope, everyone, stage, at.column, depth)
			}
		}
		multiply := func(_, stage sym.Expr, sums []*ir.Value) []*ir.Value {
			a := w.splitA(stage, top)
			var totals fragment
			for before := range slices.Chunk(sums, 2*mmaLanes) { // Adding each at once keeps few products in registers.
				column := len(totals) / mmaLanes * mmaColumns
				totals = append(totals, w.addUnscaled(w.multiplyColumnPair(a, w.b, stage, column), before)...)
			}
			return totals
		}
		w.finish(at, top, w.multistage(p.steps(t), warpPartStages, w.zeros(t.columns/2, 1), fill, multiply))
	})
}

// buildWarpgroupPartTile uses wgmma in a warp-specialised, persistent kernel.
func buildWarpgroupPartTile(p *gemm, t tile) *emit.Launch {
	const stages = 3
	aStages := stages
	if stages*p.stageBytes(t) > p.caps.MaxSharedBytes-barrierBytes {
		aStages--
	}
	w := p.newPartGemm(p.newSpecialisedKernel(p.nest, partConsumers), t, aStages, stages)
	w.aPipe = w.newLoadedPipeline(aStages, partConsumers, w.a)
	w.bPipe = w.newPipeline(stages, partConsumers, w.b...)
	w.grid = newPersistentGrid(sym.Product(p.grid(t)), p.caps.Multiprocessors)
	w.specialise(partConsumers, []*pipeline{w.aPipe, w.bPipe}, w.produce, w.consume)
	return w.Launch(w.grid.groups)
}

// eachTile visits the group's tiles, and gives the position in the pipelines of each one's first step.
func (w *partGemm) eachTile(body func(at tileOrigin, first sym.Expr)) {
	w.eachRound(w.grid, sym.Expr{}, 1, nil, func(round, item sym.Expr, _ []*ir.Value) []*ir.Value {
		body(w.gemm.origin(w.kernelBuilder, w.tile, item), round.Mul(w.gemm.steps(w.tile)))
		return nil
	})
}

func (w *partGemm) produce(thread sym.Expr) {
	w.eachTile(func(at tileOrigin, first sym.Expr) {
		w.Loop(w.gemm.steps(w.tile), func(step sym.Expr) {
			depth := w.gemm.depthAt(w.tile, at, step)
			fill := func(p *pipeline, outer sym.Expr) {
				var takesPart *ir.Value // A thread with nothing to copy could fall behind, and miss a phase.
				if !p.needsAllProducers() {
					takesPart = w.isZero(thread)
				}
				outers := slices.Repeat([]sym.Expr{outer}, len(p.operands))
				w.If(takesPart, func() { p.produce(at.scope, thread, first.Add(step), depth, outers...) })
			}
			fill(w.bPipe, at.column)
			fill(w.aPipe, at.row)
		})
	})
}

// rowOf returns which of a warp's rows of a becomes a row of its fragments.
// In this order the loads of half a warp fall in different banks.
func (w *partGemm) rowOf(row sym.Expr) sym.Expr {
	if w.a.transposed {
		return row
	}
	return row.DivInt(8).MulInt(8).Add(row.ModInt(4).MulInt(2)).Add(row.DivInt(4).ModInt(2))
}

func (w *partGemm) consume(consumer sym.Expr) {
	p := w.gemm
	top := consumer.MulInt(wgmmaRows).Add(w.warpRowInWarpgroup())
	w.eachTile(func(at tileOrigin, first sym.Expr) {
		warpgroup := loaders{w.thread.ModInt(ir.WarpgroupThreads), ir.WarpgroupThreads}
		for _, read := range p.epilogueOperands() {
			row := at.row.Add(consumer.MulInt(wgmmaRows))
			read.prefetch(w.kernelBuilder, at.scope, warpgroup, row, at.column, blockShape{wgmmaRows, w.tile.columns})
		}
		multiply := func(step sym.Expr, sums []*ir.Value) []*ir.Value {
			position := first.Add(step)
			a := w.splitA(w.aPipe.acquire(position), top)
			// By then the loads have arrived, so the release does not wait for them.
			releaseA := func() { w.aPipe.release(position, nil) }
			products := w.groupMultiplyParts(a, w.b, w.bPipe.acquire(position), w.tile.columns, releaseA)
			w.bPipe.release(position, nil)
			return w.addUnscaled(products, sums) // Tensor cores truncate, so the running sum is kept outside them.
		}
		w.finish(at, top, w.Repeat(p.steps(w.tile), w.zeros(w.tile.columns/2, 1), multiply))
	})
}

// finish runs the epilogue on the sums of the warp whose first row in the tile is top.
func (w *partGemm) finish(at tileOrigin, top sym.Expr, sums fragment) {
	sums = w.mendOverflows(sums, func(block sym.Expr) []*ir.Value { return w.multiplyAdds(at, top, block) })
	finish := w.gemm.fragmentEpilogue(w.kernelBuilder, at, top, sym.Expr{})
	inOrder := func(row, column sym.Expr, sums *ir.Value) []emit.Pending { return finish(w.rowOf(row), column, sums) }
	w.storeFragment(sums, w.b[0].permuted, w.gemm.storeLanes(w.run), inOrder)
}

// splitA returns the parts of the warp's rows in a stage of a.
func (w *partGemm) splitA(stage, top sym.Expr) partOperand {
	var a fragment
	for i := 0; i < w.tile.depth/2; i += 2 {
		row := top.Add(w.rowOf(w.fragmentRow(i / 2 % 2)))
		a = append(a, w.fragmentOf(w.a.loadPair(stage, row, w.fragmentColumn(i)))...)
	}
	return w.splitFragment(a, len(w.b))
}

// multiplyAdds computes the thread's sums in one block of mmaColumns, straight from device memory.
func (w *partGemm) multiplyAdds(at tileOrigin, top, block sym.Expr) []*ir.Value {
	p := w.gemm
	count := p.steps(w.tile).MulInt(w.tile.depth)
	return w.Repeat(count, w.zeros(mmaLanes, 1), func(n sym.Expr, sums []*ir.Value) []*ir.Value {
		depth := p.depthAt(w.tile, at, n.DivInt(w.tile.depth)).Add(n.ModInt(w.tile.depth))
		var x, y [2]*ir.Value
		for i := range 2 {
			row := top.Add(w.rowOf(w.fragmentRow(i)))
			column := block.MulInt(mmaColumns).Add(w.fragmentColumn(i))
			if w.b[0].permuted {
				column = w.permutedRow(column)
			}
			x[i] = p.a.load(w.kernelBuilder, at.scope, at.row.Add(row), depth, 1)
			y[i] = p.b.load(w.kernelBuilder, at.scope, at.column.Add(column), depth, 1)
		}
		for i, sum := range sums {
			sums[i] = w.MultiplyAdd(x[i/2], y[i%2], sum)
		}
		return sums
	})
}
