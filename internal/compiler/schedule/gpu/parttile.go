package gpu

import (
	"math"
	"slices"

	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
)

// partConsumers is the warpgroups of a part tile. One splits and adds while the other's products run.
const partConsumers = 2

// partTiles is Hopper's GEMM of float32 in bfloat16 parts. The consumers split a in their registers.
func (p *gemm) partTiles() []tile {
	const splitCycles = 700 // for the cost model: in which a consumer splits a step of a
	wgmma, _ := p.caps.Matrix(ir.GroupMultiply, partType, partType)
	count := len(p.parts.operands)
	products := count * (count + 1) / 2
	var tiles []tile
	for _, columns := range []int{128, 96, 64, 32} {
		t := tile{
			rows:     partConsumers * wgmmaRows,
			columns:  columns,
			depth:    swizzleWidth,
			rate:     wgmma.Rate / float64(products),
			resident: 1,
			build:    buildPartTile,
		}
		t.latency = splitCycles + float64(wgmmaRows*columns*t.depth)/t.rate
		tiles = append(tiles, t)
	}
	return tiles
}

// partGemm builds the kernel of a part tile. Each operand has a pipeline of its own,
// since a stage of a is free as soon as it is in registers.
type partGemm struct {
	*kernelBuilder
	gemm         *gemm
	tile         tile
	a            *stagedOperand
	b            []*stagedOperand // its parts
	aPipe, bPipe *pipeline
	grid         persistentGrid
}

func buildPartTile(p *gemm, t tile) *emit.Launch {
	const stages = 3
	w := &partGemm{kernelBuilder: p.newSpecialisedKernel(p.nest, partConsumers), gemm: p, tile: t}
	aStages := stages
	if stages*p.stageBytes(t) > p.caps.MaxSharedBytes-barrierBytes {
		aStages--
	}
	w.a = w.stage(p.a, p.elem, p.batch, staging{blockShape{t.rows, t.depth}, aStages, false})
	for _, part := range p.parts.operands {
		w.b = append(w.b, w.stage(part, partType, p.batch, staging{blockShape{t.columns, t.depth}, stages, true}))
	}
	w.aPipe = w.newPipeline(aStages, partConsumers, w.a)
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
		sums := w.Repeat(p.steps(w.tile), w.zeros(1, w.tile.columns/2), func(step sym.Expr, sums []*ir.Value) []*ir.Value {
			// Tensor cores truncate their sums, so the running sum is kept outside them.
			partial := w.multiplyStep(first.Add(step), top)
			unscale := w.Float(partial.Type, 1.0/partScale/partScale)
			return []*ir.Value{w.MultiplyAdd(partial, unscale, sums[0])}
		})
		results := w.mendOverflows(at, top, w.fragmentOf(sums[0]))
		finish := p.epilogue(w.kernelBuilder, at, top, sym.Expr{})
		inOrder := func(row, column sym.Expr, sums *ir.Value) []emit.Pending { return finish(w.rowOf(row), column, sums) }
		w.storeFragment(results, w.b[0].permuted, p.storeLanes(chunkLanes), inOrder)
	})
}

// loadPair loads two neighbours along the depth of a.
func (w *partGemm) loadPair(stage, row, depth sym.Expr) *ir.Value {
	load := func(line, position sym.Expr, lanes int) *ir.Value {
		at, index := w.a.address(stage, line, position, lanes)
		return w.Load(at, lanes, index, nil)
	}
	if w.a.transposed {
		return w.Pack(load(depth, row, 1), load(depth.AddInt(1), row, 1))
	}
	return load(row, depth, 2)
}

// splitA returns the first operands of a step's wgmmas: for each mmaDepth of the depth, each part.
func (w *partGemm) splitA(stage, top sym.Expr) []*ir.Value {
	var operands []*ir.Value
	for depth := 0; depth < w.tile.depth; depth += mmaDepth {
		words := make([][]*ir.Value, len(w.b))
		for i := 0; i < 2*mmaLanes; i += 2 {
			row := top.Add(w.rowOf(w.fragmentRow(i / 2 % 2)))
			pair := w.loadPair(stage, row, w.fragmentColumn(i).AddInt(depth))
			for part, word := range w.splitPair(pair, len(w.b)) {
				words[part] = append(words[part], word)
			}
		}
		for _, part := range words {
			operands = append(operands, w.Pack(part...))
		}
	}
	return operands
}

// multiplyStep returns the scaled sums of one step.
func (w *partGemm) multiplyStep(position, top sym.Expr) *ir.Value {
	parts := len(w.b)
	a := w.splitA(w.aPipe.acquire(position), top)
	stage := w.bPipe.acquire(position)
	fenced := w.Through(ir.GroupFence, 0, append(a, w.zeros(1, w.tile.columns/2)...)...)
	w.aPipe.release(position, nil)
	sum := last(fenced)
	accumulates := w.Int(ir.Bool, 0)
	// The smallest products come first, while the sum that truncates them is small too.
	for order := parts - 1; order >= 0; order-- {
		for i := range order + 1 {
			for block := range w.tile.depth / mmaDepth {
				b, y := w.b[order-i].descriptor(stage, sym.Expr{}, block*mmaDepth)
				sum = w.GroupMultiply(ir.GroupProduct{Elem: partType, B: b}, sum, accumulates, fenced[block*parts+i], y)
				accumulates = w.Int(ir.Bool, 1)
			}
		}
	}
	w.Signal(ir.GroupCommit, 0)
	sum = w.Through(ir.GroupWait, 0, sum)[0]
	w.bPipe.release(position, nil)
	return sum
}

// mendOverflows computes again, with multiply-adds, the sums that are not finite. An infinity
// has no parts, and partScale makes operands from 2¹¹² and sums from 2⁹⁶ overflow.
func (w *partGemm) mendOverflows(at tileOrigin, top sym.Expr, sums fragment) fragment {
	isFinite := func(x *ir.Value) *ir.Value { return w.Op(ir.Lt, w.Op(ir.Abs, x), w.Float(ir.F32, math.Inf(1))) }
	mend := func(block sym.Expr, sums []*ir.Value) []*ir.Value {
		again := w.multiplyAdds(at, top, block)
		mended := make([]*ir.Value, len(sums))
		for i, sum := range sums {
			elsewhere := w.OpInt(ir.Ne, w.int32(block), i/mmaLanes)
			mended[i] = w.Select(w.Op(ir.Or, elsewhere, isFinite(sum)), sum, again[i%mmaLanes])
		}
		return mended
	}
	return w.IfElse(isFinite(w.combine(ir.Add, sums)), func() []*ir.Value { return sums }, func() []*ir.Value {
		w.Pin()
		return w.Repeat(sym.Const(len(sums)/mmaLanes), sums, mend)
	})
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
				column = permutedRow(column)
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
