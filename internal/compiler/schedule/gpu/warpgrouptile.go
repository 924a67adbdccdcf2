package gpu

import (
	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
)

const (
	wgmmaRows      = 64
	warpgroupWarps = ir.WarpgroupThreads / warpThreads
	barrierBytes   = 1024 // room for a kernel's mbarriers
)

// warpgroupShape is the results that a consumer warpgroup holds, and how the consumers of a group work together.
type warpgroupShape struct {
	rows, columns int
	cooperating   int // consumers that share a tile, one under another
	pingPong      int // consumers that take tiles in turn, so that one's epilogue hides behind the other's products
}

var warpgroupShapes = []warpgroupShape{
	{64, 256, 2, 1}, {64, 192, 2, 1}, {64, 128, 2, 1}, {128, 128, 2, 1}, {128, 96, 2, 1},
	{128, 128, 1, 2}, {128, 96, 1, 2}, {128, 64, 1, 2}, {128, 32, 1, 2}, {64, 256, 1, 2}, {64, 128, 1, 2},
	{64, 128, 1, 1}, {64, 64, 1, 1}, {64, 32, 1, 1},
}

// warpgroupTiles is Hopper's GEMM of 16-bit floats or bytes: wgmma in a warp-specialised, persistent kernel.
func (p *gemm) warpgroupTiles() []tile {
	wgmma, ok := p.instruction(ir.GroupMultiply)
	if !ok {
		return nil
	}
	shallowDepth := lineLanes(p.elem) / 2 // which warp tiles do faster
	// For the cost model: a narrow tile cannot keep the tensor cores busy.
	const fullRateColumns = 64
	if p.guards.AtMost(sym.Count(p.a.depth), shallowDepth) {
		return nil
	}
	var tiles []tile
	for _, s := range warpgroupShapes {
		if !p.allowsColumns(s.columns) {
			continue
		}
		rows := s.rows * s.cooperating
		tiles = append(tiles, tile{
			rows:       rows,
			columns:    s.columns,
			depth:      lineLanes(p.elem),
			rate:       wgmma.Rate * min(1, float64(s.columns)/fullRateColumns),
			latency:    p.a.producerCycles(rows) + p.b.producerCycles(s.columns),
			resident:   1,
			overlapped: s.pingPong > 1,
			build:      s.build,
		})
	}
	return tiles
}

// producerCycles estimates how long the producer works on a step of so many rows of an operand.
func (o operand) producerCycles(rows int) float64 {
	const issueCycles, cyclesPerRow = 75, 4 // fitted with the cost model
	if _, mask, plain := o.value.Read(); plain && mask == nil {
		return issueCycles
	}
	return issueCycles + cyclesPerRow*float64(rows)
}

// warpgroupGemm builds the kernel of a warpgroup tile.
type warpgroupGemm struct {
	*kernelBuilder
	warpgroupShape
	gemm     *gemm
	tile     tile
	a, b     *stagedOperand
	pipeline *pipeline
	order    *ir.Memory // barriers at which ping-pong consumers wait for their turn
	grid     persistentGrid
}

func (s warpgroupShape) build(p *gemm, t tile) *emit.Launch {
	const maxStages = 8
	consumers := s.cooperating * s.pingPong
	stages := min((p.caps.MaxSharedBytes-barrierBytes)/p.stageBytes(t), maxStages)

	w := &warpgroupGemm{kernelBuilder: p.newSpecialisedKernel(p.nest, consumers), warpgroupShape: s, gemm: p, tile: t}
	w.run = p.resultRun(s.columns)
	w.a = w.stage(p.a, p.stagedType(p.a), p.batch, staging{blockShape{t.rows, t.depth}, stages, false})
	w.b = w.stage(p.b, p.stagedType(p.b), p.batch, staging{blockShape{t.columns, t.depth}, stages, true})
	w.pipeline = w.newPipeline(stages, s.cooperating, w.a, w.b)
	if s.pingPong > 1 {
		w.order = w.newBarriers(s.pingPong, warpgroupWarps)
	}
	w.grid = newPersistentGrid(sym.Product(p.grid(t)), p.caps.Multiprocessors)
	w.specialise(consumers, []*pipeline{w.pipeline}, w.produce, w.consume)
	return w.Launch(w.grid.groups)
}

// eachTile visits every stride-th of the group's tiles from the first-th, and says which of them each is.
func (w *warpgroupGemm) eachTile(first sym.Expr, stride int, body func(at tileOrigin, round sym.Expr)) {
	w.eachRound(w.grid, first, stride, nil, func(round, item sym.Expr, _ []*ir.Value) []*ir.Value {
		body(w.gemm.origin(w.kernelBuilder, w.tile, item), round)
		return nil
	})
}

func (w *warpgroupGemm) produce(thread sym.Expr) {
	steps := w.gemm.steps(w.tile)
	w.eachTile(sym.Expr{}, 1, func(at tileOrigin, round sym.Expr) {
		if w.pipeline.needsAllProducers() {
			w.prefetchEpilogue(at, thread)
		}
		w.Loop(steps, func(step sym.Expr) {
			depth := w.gemm.depthAt(w.tile, at, step)
			w.pipeline.produce(at.scope, thread, round.Mul(steps).Add(step), depth, at.row, at.column)
		})
	})
}

// prefetchEpilogue has a warpgroup ask for what the tile's epilogue will read.
func (w *warpgroupGemm) prefetchEpilogue(at tileOrigin, thread sym.Expr) {
	warpgroup := loaders{thread, ir.WarpgroupThreads}
	for _, read := range w.gemm.epilogueOperands() {
		read.prefetch(w.kernelBuilder, at.scope, warpgroup, at.row, at.column, blockShape{w.tile.rows, w.columns})
	}
}

func (w *warpgroupGemm) consume(consumer sym.Expr) {
	row := consumer.ModInt(w.cooperating).MulInt(w.rows)
	turn := consumer.DivInt(w.cooperating)
	w.eachTile(turn, w.pingPong, func(at tileOrigin, round sym.Expr) {
		if !w.pipeline.needsAllProducers() {
			w.prefetchEpilogue(at, w.thread.ModInt(ir.WarpgroupThreads))
		}
		if w.order != nil {
			// The round before must have had its stages, or their phases would be mistaken for ours.
			parity := round.AddInt(-1).DivInt(2).ModInt(2)
			w.Phase(ir.PhaseWait, w.order, 0, w.int32(turn), w.int32(parity))
		}
		var results []fragment
		for _, sum := range w.mainLoop(row, round) {
			results = append(results, w.fragmentOf(sum))
		}
		finish := w.gemm.fragmentEpilogue(w.kernelBuilder, at, row.Add(w.warpRowInWarpgroup()), sym.Expr{})
		w.storeFragments(results, wgmmaRows, w.b.permuted, w.gemm.storeLanes(w.run), finish)
	})
}

// mainLoop sums a tile. Each step's products run while the warpgroup waits for the next stage.
func (w *warpgroupGemm) mainLoop(row, round sym.Expr) []*ir.Value {
	steps := w.gemm.steps(w.tile)
	first := round.Mul(steps)
	stepDepth := min(w.tile.depth, w.gemm.sizeClass(w.a.depth))
	sums := w.zerosOf(ir.SumType(w.a.elem), w.rows/wgmmaRows, w.columns/2)
	sums = w.Repeat(steps, sums, func(step sym.Expr, sums []*ir.Value) []*ir.Value {
		position := first.Add(step)
		stage := w.pipeline.acquire(position)
		sums = w.Through(ir.GroupFence, 0, sums...)
		for depth := 0; depth < stepDepth; depth += matrixDepth(w.a.elem) {
			for i := range sums {
				a, x := w.a.descriptor(stage, row.AddInt(i*wgmmaRows), depth)
				b, y := w.b.descriptor(stage, sym.Expr{}, depth)
				product := ir.GroupProduct{Elem: w.a.elem, A: a, B: b}
				sums[i] = w.GroupMultiply(product, sums[i], w.Int(ir.Bool, 1), x, y)
			}
		}
		w.Signal(ir.GroupCommit, 0)
		// Once the step before has ended, its stage is free.
		w.Signal(ir.GroupWait, 1)
		w.pipeline.release(position.AddInt(w.pipeline.stages-1), w.below(sym.Expr{}, step))
		return sums
	})
	if w.order != nil {
		w.arrive(w.order, round.AddInt(1).ModInt(2), nil)
	}
	sums = w.Through(ir.GroupWait, 0, sums...)
	w.pipeline.release(first.Add(steps).AddInt(-1), nil)
	return sums
}
