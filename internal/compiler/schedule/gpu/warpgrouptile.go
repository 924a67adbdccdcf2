package gpu

import (
	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
)

const (
	groupRows    = 64   // of one GroupMultiply
	barrierBytes = 1024 // room for a kernel's phase barriers
)

// warpgroupShape is the results that a warpgroup holds, and how those of a group work together.
type warpgroupShape struct {
	rows, columns int
	stacked       int // warpgroups that share a tile, one under another
	alternating   int // warpgroups that take tiles in turn
}

// warpgroupTiles multiplies 16-bit floats with warpgroups, which a further one
// feeds through a ring. A group stays on its multiprocessor from tile to tile.
func (p *problem) warpgroupTiles() []tile {
	const shallow = lineLength / 2 // a depth that warp tiles do faster
	if !p.caps.GroupMatrix || !isHalf(p.elem) || p.guards.AtMost(sym.Count(p.a.depth), shallow) {
		return nil
	}
	var tiles []tile
	for _, s := range []warpgroupShape{
		{64, 256, 2, 1}, {64, 192, 2, 1}, {64, 128, 2, 1}, {128, 128, 2, 1},
		{128, 128, 1, 2}, {128, 64, 1, 2}, {128, 32, 1, 2}, {64, 256, 1, 2}, {64, 128, 1, 2},
		{64, 128, 1, 1}, {64, 64, 1, 1}, {64, 32, 1, 1},
	} {
		if s.columns%lineLength != 0 && p.b.transposed {
			continue
		}
		tiles = append(tiles, tile{
			rows: s.rows * s.stacked, columns: s.columns, depth: lineLength,
			rate: min(2048, 32*float64(s.columns)), latency: p.a.feedCycles(s.rows*s.stacked) + p.b.feedCycles(s.columns),
			resident: 1, overlapped: s.alternating > 1, build: s.build,
		})
	}
	return tiles
}

// feedCycles estimates how long the producer works on a step of so many rows of an operand.
func (o operand) feedCycles(rows int) float64 {
	if _, when, plain := o.value.Read(); plain && when == nil {
		return 75
	}
	return 75 + 4*float64(rows)
}

// warpgroupKernel is a warpgroup tile being built.
type warpgroupKernel struct {
	*kernel
	warpgroupShape
	problem *problem
	tile    tile
	a, b    *stage
	ring    *ring
	order   *ir.Memory // phase barriers at which alternating warpgroups wait for their turn
	rota
}

func (s warpgroupShape) build(p *problem, t tile) *emit.Launch {
	const mostBuffers = 8
	consumers := s.stacked * s.alternating
	w := &warpgroupKernel{kernel: p.startSpecialised(p.nest, consumers), warpgroupShape: s, problem: p, tile: t}
	buffers := min((p.caps.MaxSharedBytes-barrierBytes)/p.elem.Bytes(t.depth*(t.rows+t.columns)), mostBuffers)
	w.a = w.newStage(p.a, p.elem, block{t.rows, t.depth, buffers}, p.batch, false)
	w.b = w.newStage(p.b, p.elem, block{t.columns, t.depth, buffers}, p.batch, true)
	w.ring = w.newRing(buffers, s.stacked, w.a, w.b)
	if s.alternating > 1 {
		w.order = w.newBarriers(s.alternating, ir.WarpgroupThreads/32)
	}
	w.rota = newRota(sym.Product(p.grid(t)), p.caps.Multiprocessors)
	w.specialise(consumers, []*ring{w.ring}, w.produce, w.consume)
	return w.Launch(w.groups)
}

// eachTile visits every stride-th of the group's tiles from the first-th, and says which of them each is.
func (w *warpgroupKernel) eachTile(first sym.Expr, stride int, body func(at place, round sym.Expr)) {
	w.eachRound(w.rota, first, stride, nil, func(round, item sym.Expr, _ []*ir.Value) []*ir.Value {
		body(w.problem.place(w.kernel, w.tile, item), round)
		return nil
	})
}

func (w *warpgroupKernel) produce(member sym.Expr) {
	steps := w.problem.steps(w.tile)
	w.eachTile(sym.Expr{}, 1, func(at place, round sym.Expr) {
		if !member.Is(0) {
			w.prefetchResults(at, member)
		}
		w.Loop(steps, func(step sym.Expr) {
			w.ring.fill(at.scope, member, round.Mul(steps).Add(step), at.depth.Add(step.MulInt(w.tile.depth)), at.row, at.column)
		})
	})
}

// prefetchResults asks for what the tile's stores will read, such as a residual.
func (w *warpgroupKernel) prefetchResults(at place, member sym.Expr) {
	for _, read := range w.problem.wideReads() {
		read.prefetch(w.kernel, at.scope, crew{member, ir.WarpgroupThreads}, at.row, at.column, block{outer: w.tile.rows, depth: w.columns})
	}
}

func (w *warpgroupKernel) consume(consumer sym.Expr) {
	row, alternate := consumer.ModInt(w.stacked).MulInt(w.rows), consumer.DivInt(w.stacked)
	w.eachTile(alternate, w.alternating, func(at place, round sym.Expr) {
		if !w.ring.needsCrew() {
			w.prefetchResults(at, w.thread.ModInt(ir.WarpgroupThreads))
		}
		if w.order != nil { // The round before must have had its buffers, or their phases would be mistaken for ours.
			w.Phase(ir.PhaseWait, w.order, 0, w.int32(alternate), w.int32(round.AddInt(-1).DivInt(2).ModInt(2)))
		}
		for i, sum := range w.multiply(row, round) {
			first := row.AddInt(i * groupRows).Add(w.thread.DivInt(32).ModInt(4).MulInt(stripRows))
			w.problem.storeStrip(w.kernel, at, first, sym.Expr{}, w.stripOf(sum), w.b.woven)
		}
	})
}

// multiply sums a tile. Each step's products run while the warpgroup waits for the next step's buffers.
func (w *warpgroupKernel) multiply(row, round sym.Expr) []*ir.Value {
	steps := w.problem.steps(w.tile)
	first := round.Mul(steps)
	sums := w.Repeat(steps, w.zeros(w.rows/groupRows, w.columns/2), func(step sym.Expr, sums []*ir.Value) []*ir.Value {
		buffer := w.ring.take(first.Add(step))
		sums = w.Through(ir.GroupFence, 0, sums...)
		for depth := 0; depth < min(w.tile.depth, w.problem.class(w.a.depth)); depth += 16 {
			for i := range sums {
				a, x := w.a.matrix(buffer, row.AddInt(i*groupRows), depth)
				b, y := w.b.matrix(buffer, sym.Expr{}, depth)
				sums[i] = w.GroupMultiply(ir.GroupProduct{Elem: w.a.elem, A: a, B: b}, sums[i], w.Int(ir.Bool, 1), x, y)
			}
		}
		w.Signal(ir.GroupCommit, 0)
		w.Signal(ir.GroupWait, 1)
		w.ring.giveBack(first.Add(step).AddInt(w.ring.buffers-1), w.below(sym.Expr{}, step))
		return sums
	})
	if w.order != nil {
		w.arrive(w.order, round.AddInt(1).ModInt(2), nil)
	}
	sums = w.Through(ir.GroupWait, 0, sums...)
	w.ring.giveBack(first.Add(steps).AddInt(-1), nil)
	return sums
}
