package gpu

import (
	"slices"

	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/tensor"
)

// A product that ends within microseconds spends them waiting: for each step of a tile's main loop in turn, and then
// for the second kernel of split-K. Under sliced-K the warps of one group share the depth instead. Each loads both its
// operands straight to registers, much of its share at once, and they add up their sums through shared memory.

// slicedShape is the shape of a sliced-K tile on bare mma.sync.
type slicedShape struct {
	high, wide         int // a warp's wide instructions, one under another and side by side
	down, across, deep int // warps
	inFlight           int // slices that a warp loads at once
}

func (s slicedShape) warps() int { return s.down * s.across * s.deep }

// slicedShapes are the few of 18 that did best over the layers of BERT and ResNet-50 at a batch of 1, on an H200.
var slicedShapes = []slicedShape{
	{1, 1, 1, 1, 4, 6},
	{2, 1, 1, 1, 16, 3},
	{2, 1, 1, 1, 4, 6},
	{2, 2, 1, 1, 8, 4},
	{1, 2, 2, 1, 2, 4},
	{2, 3, 1, 1, 8, 3},
	{2, 3, 2, 1, 4, 3},
}

// slicedRun is how many neighbouring results a thread holds of a wide instruction, in each of two rows.
const slicedRun = wideLanes / 2

// slicedTiles returns the sliced-K tiles, for 16-bit floats that lie along the depth.
func (p *gemm) slicedTiles() []tile {
	if p.parts != nil || !isHalf(p.elem) || !hasBareMMA(p.caps, p.elem) {
		return nil
	}
	if !p.a.suitsDirectLoads(p.guards) || !p.b.suitsDirectLoads(p.guards) {
		return nil
	}
	var tiles []tile
	for _, s := range slicedShapes {
		each := max(ceilDiv(p.sizeClass(p.a.depth), s.deep*sliceOf(p.elem)), 1)
		s.inFlight = ceilDiv(each, ceilDiv(each, s.inFlight)) // The steps are as even as can be.
		t := tile{
			rows:    s.down * s.high * mmaRows,
			columns: s.across * s.wide * wideColumns,
			depth:   s.deep * s.inFlight * sliceOf(p.elem),
			build:   s.build,
		}
		t.ownCycles = s.cycles(p, t)
		if tensor.Float32.Bytes(s.deep*t.rows*t.columns) <= p.caps.MaxSharedBytes {
			tiles = append(tiles, t)
		}
	}
	return tiles
}

// cycles estimates the whole product's time. The constants were fitted with the shapes.
func (s slicedShape) cycles(p *gemm, t tile) float64 {
	const (
		startCycles    = 1800.0
		stepCycles     = 830.0    // of waiting for loads
		groupLoadRate  = 190.0    // bytes of the tile's operands
		warpLoadRate   = 106.0    // bytes again, as often as warps load them
		sharedSumRate  = 20.0     // sums through shared memory
		registers      = 64 << 10 // of a multiprocessor
		otherRegisters = 32       // of a thread, beside its sums and chunks
		mostWarps      = 64       // of a multiprocessor
	)
	depth := p.sizeClass(p.a.depth)
	loaded := p.elem.Bytes(depth * s.down * s.across * (s.high*mmaRows + s.wide*wideColumns))
	busy := float64(p.elem.Bytes(depth*(t.rows+t.columns)))/groupLoadRate + float64(loaded)/warpLoadRate
	busy += float64(s.deep*t.rows*t.columns) / sharedSumRate

	held := s.high*s.wide*wideLanes + 2*s.inFlight*(s.high+s.wide)*chunkWords + otherRegisters
	resident := max(min(registers/(held*warpThreads), mostWarps)/s.warps(), 1)
	groups := ceilDiv(p.tileCount(t), p.caps.Multiprocessors)
	steps := ceilDiv(groups, resident) * ceilDiv(depth, t.depth)
	cycles := startCycles + float64(groups)*busy + float64(steps)*stepCycles

	// The other tiles' estimates assume warm caches. In those models they fell short by this factor, or by so many cycles.
	const coldFactor, coldCycles = 1.6, 6500
	cycles = max(cycles/coldFactor, cycles-coldCycles)
	if len(p.epilogueOperands()) > 0 {
		const residualCycles = 800 // that the other tiles wait for a residual, which this one reads ahead
		cycles -= residualCycles
	}
	return cycles
}

// slicedGemm builds the kernel of a sliced-K tile.
type slicedGemm struct {
	*kernelBuilder
	slicedShape
	gemm  *gemm
	tile  tile
	at    tileOrigin
	place sym.Expr // which of the tile's blocks of results the warp has
	share sym.Expr // and which share of each step
}

func (s slicedShape) build(p *gemm, t tile) *emit.Launch {
	k := p.newKernel(p.nest, s.warps()*warpThreads)
	g := &slicedGemm{kernelBuilder: k, slicedShape: s, gemm: p, tile: t}
	g.place = k.thread.DivInt(warpThreads).ModInt(s.down * s.across)
	g.share = k.thread.DivInt(warpThreads * s.down * s.across)
	return p.eachTile(k, t, func(at tileOrigin) {
		g.at = at
		var loaded []*ir.Value
		for slice := range s.inFlight {
			loaded = append(loaded, g.load(sym.Expr{}, slice)...)
		}
		results := g.resultScopes()
		var pending []emit.Pending
		for i, sums := range g.addShares(g.mainLoop(loaded)) {
			pending = append(pending, results[i].Given(p.nest.Product.Result, sums).Prepare(p.nest.Stores...)...)
		}
		k.Commit(pending)
	})
}

// corner returns the first row and column of one of the blocks that the warps have.
func (g *slicedGemm) corner(place sym.Expr) (row, column sym.Expr) {
	row = g.at.row.Add(place.DivInt(g.across).MulInt(g.high * mmaRows))
	column = g.at.column.Add(place.ModInt(g.across).MulInt(g.wide * wideColumns))
	return row, column
}

// load returns the thread's chunks of a slice: two for each 16 rows of a, and then two for each 16 of b.
// Those of b are taken in the order that leaves a thread with neighbouring results.
func (g *slicedGemm) load(step sym.Expr, slice int) (chunks []*ir.Value) {
	p, k := g.gemm, g.kernelBuilder
	top, left := g.corner(g.place)
	inStep := g.share.MulInt(g.inFlight).AddInt(slice).MulInt(sliceOf(p.elem))
	depth := g.at.depth.Add(step.MulInt(g.tile.depth)).Add(inStep)
	// A line past the end gives results that are never stored. Reading the last again spares a mask and its zeros.
	read := func(o operand, line sym.Expr) *ir.Value {
		count := sym.Count(o.outer)
		if !sym.AtMost(line.AddInt(1), count) {
			line = k.Wrap(k.Index(sym.Min(line, count.AddInt(-1))), count)
		}
		return o.loadChunk(k, g.at.scope, p.elem, line, depth.Add(k.runInSlice()))
	}
	for i := range 2 * g.high {
		chunks = append(chunks, read(p.a, top.AddInt(i/2*mmaRows).Add(k.fragmentRow(i%2))))
	}
	quad := k.fragmentRow(0)
	column := left.Add(quad.DivInt(2).MulInt(slicedRun)).Add(quad.ModInt(2))
	for j := range 2 * g.wide {
		chunks = append(chunks, read(p.b, column.AddInt(j/2*wideColumns+j%2*2)))
	}
	return chunks
}

// mainLoop starts with the chunks of the first step, and returns the warp's sums.
func (g *slicedGemm) mainLoop(loaded []*ir.Value) []*ir.Value {
	count := g.high * g.wide
	multiply := func(step sym.Expr, carried []*ir.Value, isLast bool) []*ir.Value {
		sums := slices.Clone(carried[:count])
		var next []*ir.Value
		for slice, chunks := range equalShares(carried[count:], g.inFlight) {
			g.multiplySlice(chunks, sums)
			if !isLast {
				next = append(next, g.load(step.AddInt(1), slice)...)
			}
		}
		return append(sums, next...)
	}
	lastStep := g.gemm.steps(g.tile).AddInt(-1)
	carried := append(g.zeros(count, wideLanes), loaded...)
	carried = g.Repeat(lastStep, carried, func(step sym.Expr, carried []*ir.Value) []*ir.Value {
		return multiply(step, carried, false)
	})
	return multiply(lastStep, carried, true)
}

func (g *slicedGemm) multiplySlice(chunks, sums []*ir.Value) {
	var operands []sliceOperands
	for pair := range slices.Chunk(chunks, 2) {
		operands = append(operands, g.interleave(pair[0], pair[1]))
	}
	types := ir.WarpProduct{A: g.gemm.elem, B: g.gemm.elem}
	for instruction := range sliceInstructions {
		for n, sum := range sums {
			x, y := operands[n/g.wide], operands[g.high+n%g.wide]
			sums[n] = g.WarpMultiply(types, x[instruction], y[instruction], sum)
		}
	}
}

// warpRuns returns how many runs of results each thread of a warp has summed.
func (g *slicedGemm) warpRuns() int { return 2 * g.high * g.wide }

// eachFinishedRun visits those of its warp's runs that the thread finishes. The warps of one block take turns.
func (g *slicedGemm) eachFinishedRun(visit func(run sym.Expr, inside *ir.Value)) {
	for first := 0; first < g.warpRuns(); first += g.deep {
		run := g.share.AddInt(first)
		visit(run.ModInt(g.warpRuns()), g.below(run, sym.Const(g.warpRuns())))
	}
}

// resultScopes returns the scope of each run that the thread finishes, with what the epilogue reads on its way.
func (g *slicedGemm) resultScopes() (scopes []*emit.Scope) {
	top, left := g.corner(g.place)
	g.eachFinishedRun(func(run sym.Expr, inside *ir.Value) {
		block, half := run.DivInt(2), run.ModInt(2)
		row := top.Add(block.DivInt(g.wide).MulInt(mmaRows)).Add(half.MulInt(mmaRows / 2)).Add(g.fragmentRow(0))
		column := left.Add(block.ModInt(g.wide).MulInt(wideColumns)).Add(g.thread.ModInt(quadThreads).MulInt(slicedRun))
		s := g.bind(g.at.scope.Masked(inside), g.gemm.a.outer, row, 1)
		s = g.bind(s, g.gemm.b.outer, column, slicedRun)
		for _, read := range certainReads(g.gemm.nest.Stores) {
			s = s.Given(read, s.Value(read))
		}
		scopes = append(scopes, s)
	})
	return scopes
}

// addShares adds up the sums of the warps that share the depth, and returns the runs that the thread finishes.
func (g *slicedGemm) addShares(sums []*ir.Value) (totals []*ir.Value) {
	var runs []*ir.Value
	for _, sum := range sums {
		for half := range 2 {
			runs = append(runs, g.Pack(g.fragmentOf(sum).run(0, half, slicedRun)...))
		}
	}
	if g.deep == 1 {
		return runs
	}
	partials := g.newSharedArray(tensor.Float32, g.deep*g.tile.rows*g.tile.columns)
	blockThreads := g.down * g.across * warpThreads
	slot := func(share, run sym.Expr) sym.Expr {
		return share.MulInt(len(runs)).Add(run).MulInt(blockThreads).Add(g.thread.ModInt(blockThreads)).MulInt(slicedRun)
	}
	for i, run := range runs {
		partials.store(slot(g.share, sym.Const(i)), run)
	}
	g.Barrier()
	g.eachFinishedRun(func(run sym.Expr, _ *ir.Value) {
		shares := make([]*ir.Value, g.deep)
		for i := range shares {
			shares[i] = partials.load(slot(sym.Const(i), run), slicedRun)
		}
		totals = append(totals, g.combine(ir.Add, shares))
	})
	return totals
}
