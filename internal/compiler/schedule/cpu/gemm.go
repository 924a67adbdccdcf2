package cpu

import (
	"slices"

	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
)

const (
	// maxInlinedEpilogue is the most instructions of an epilogue that is written out for each accumulator.
	maxInlinedEpilogue = 16
	// A column block takes up to a third of L2, which leaves room for the next one and for A. Nothing prefetches a
	// thread's first block, so it is also kept to maxPrefetchedBlock bytes: on a Xeon, MiniLM took 8% longer with 680 KB.
	maxPrefetchedBlock = 170 << 10
)

// gemmKernel is what all matrix products share: the loops over work items and tiles, the
// prefetching of B's panels, and the fused epilogue. They differ in their microkernels.
type gemmKernel struct {
	*builder
	blocking
	product        *loop.Product
	panelWidth     int
	tileInRowBlock sym.Expr // of the current work item
}

// gemmShape describes a microkernel.
type gemmShape struct {
	panelWidth int
	// A tile has up to maxHeight rows. With fewer rows it takes up to maxPanels panels.
	maxHeight, maxPanels int
	bytes                operandBytes
	maxBlockBytes        int
	byRowBlocks          bool // a work item is one panel times a whole row block
}

func (b *builder) newGemm(shape gemmShape) *gemmKernel {
	p := b.nest.Product
	columns := sym.Count(p.Columns)
	rows := b.newRowTiling(sym.Count(p.Rows), shape.maxHeight)
	panelsPerTile := 1
	if panels, known := columns.CeilDivInt(shape.panelWidth).Int(); known && !shape.byRowBlocks {
		panelsPerTile = max(min(shape.maxHeight/rows.height, shape.maxPanels, panels/b.threads()), 1)
		for panels%panelsPerTile != 0 {
			panelsPerTile--
		}
	}
	shape.bytes.result = b.nest.Stores[0].Buffer.Type.Bytes(1)
	tileWidth := panelsPerTile * shape.panelWidth
	g := &gemmKernel{builder: b, product: p, panelWidth: shape.panelWidth}
	if shape.byRowBlocks {
		g.blocking = b.newPanelBlocking(sym.Count(p.Batch), rows, columns, tileWidth, shape.bytes)
	} else {
		g.blocking = b.newBlocking(sym.Count(p.Batch), rows, columns, tileWidth, shape.bytes, shape.maxBlockBytes)
	}
	return g
}

func (g *gemmKernel) tileVectors() int { return g.tileWidth / g.lanes }

// tileCycles estimates the time of a tile of vector accumulators with the given steps.
func (g *gemmKernel) tileCycles(steps sym.Expr) sym.Expr {
	const multiplyAddsPerCycle, multiplyAddLatency, epilogueSteps = 2, 4, 4
	const wordsPerCycle = 8 // of B from the second-level cache, which limits a tile of very few rows
	stepCycles := max(g.height*g.tileVectors()/multiplyAddsPerCycle, multiplyAddLatency, g.tileWidth/wordsPerCycle)
	return steps.AddInt(epilogueSteps).MulInt(stepCycles)
}

// gemmItem is a work item.
type gemmItem struct {
	batch          *emit.Scope
	rowTile, block sym.Expr
}

// eachItem finishes the kernel.
func (g *gemmKernel) eachItem(tileCycles sym.Expr, body func(gemmItem)) *emit.Launch {
	batch := g.product.Batch
	parallel := len(batch)
	if parallel > 0 && g.sharesCacheLines(last(batch)) {
		parallel--
	}
	parallelBatch, serialBatch := batch[:parallel], batch[parallel:]
	cycles := tileCycles.Mul(sym.Min(g.columnTiles(), sym.Const(g.tilesPerBlock))).Mul(sym.Count(serialBatch))
	counts := append(sym.Sizes(parallelBatch), g.rowBlocks, g.columnBlocks(), g.tilesPerRowBlock())
	return g.parallelFor(counts, cycles, func(item []sym.Expr) {
		s := g.Scope().WithAll(parallelBatch, item[:parallel])
		rowBlock, columnBlock := item[parallel], item[parallel+1]
		g.tileInRowBlock = item[parallel+2]
		rowTile := g.firstTile(rowBlock).Add(g.tileInRowBlock)
		g.ifLess(rowTile, g.firstTile(rowBlock.AddInt(1)), func() {
			s.Loops(serialBatch, func(s *emit.Scope) { body(gemmItem{s, g.computed(rowTile, g.tiles), columnBlock}) })
		})
	})
}

// sharesCacheLines reports whether the results of neighbours along a batch index, such
// as the groups of a convolution, lie so close that two threads would falsely share them.
func (g *gemmKernel) sharesCacheLines(v *sym.Var) bool {
	step, _, linear := g.nest.Stores[0].Offset.Linear(v)
	return linear && sym.AtMost(step, sym.Const(lineFloats))
}

// registerTile is one tile of a work item.
type registerTile struct {
	batch      *emit.Scope
	rows       []*emit.Scope
	columnTile sym.Expr
}

// newRegisterTile returns a tile with the given rows. It lacks its columns.
func (g *gemmKernel) newRegisterTile(batch *emit.Scope, first sym.Expr, height int) registerTile {
	t := registerTile{batch: batch, rows: make([]*emit.Scope, height)}
	for r := range t.rows {
		t.rows[r] = batch.WithFlat(g.product.Rows, first.AddInt(r))
	}
	return t
}

// columnsOf returns the columns in one vector of a tile's row.
func (g *gemmKernel) columnsOf(columnTile sym.Expr, vector int) sym.Expr {
	return columnTile.MulInt(g.tileWidth).AddInt(vector * g.lanes).Add(g.Lane(g.lanes))
}

// eachRegisterTile does a work item. sumsOf returns a tile's accumulators, row by row.
func (g *gemmKernel) eachRegisterTile(item gemmItem, sumsOf func(registerTile) []*ir.Value) {
	vectors := g.tileVectors()
	eachSum := func(use func(t registerTile, row int, columns sym.Expr, sum *ir.Value)) {
		g.withHeight(g.rowTiling, item.rowTile, func(first sym.Expr, height int) {
			t := g.newRegisterTile(item.batch, first, height)
			g.eachInBlock(item.block, g.tilesPerBlock, g.columnTiles(), func(columnTile sym.Expr) {
				t.columnTile = columnTile
				g.prefetchNextEpilogue(item.batch, first, height, columnTile)
				for i, sum := range sumsOf(t) {
					use(t, i/vectors, g.columnsOf(columnTile, i%vectors), sum)
				}
			})
		})
	}
	if g.columns.ModInt(g.tileWidth).Is(0) && instructionCount(g.nest.Epilogue()) <= maxInlinedEpilogue {
		eachSum(func(t registerTile, row int, columns sym.Expr, sum *ir.Value) { g.epilogue(t.rows[row], columns, sum) })
		return
	}

	// The sums of the whole item wait in scratch, so that the epilogue's code is written only once.
	width := g.blockWidth()
	firstColumn := item.block.MulInt(width)
	sums := g.newScratch(g.product.Result.Type, g.height*width)
	eachSum(func(_ registerTile, row int, columns sym.Expr, sum *ir.Value) {
		sums.store(columns.Sub(firstColumn).AddInt(row*width), sum)
	})
	g.epilogueFromScratch(item, sums, firstColumn, width)
}

// epilogueFromScratch runs the epilogue on the sums of a row tile and of width columns.
func (g *gemmKernel) epilogueFromScratch(item gemmItem, sums array, firstColumn sym.Expr, width int) {
	firstRow := g.computed(g.firstRow(item.rowTile), g.rows)
	g.epilogueOfRows(item.batch, sums, firstRow, g.firstRow(item.rowTile.AddInt(1)), firstColumn, width)
}

// epilogueOfRows is epilogueFromScratch for any range of rows.
func (g *gemmKernel) epilogueOfRows(batch *emit.Scope, sums array, firstRow, endRow, firstColumn sym.Expr, width int) {
	columns := g.epilogueLoop(firstColumn, width)
	g.Between(firstRow, endRow, g.rows, func(row sym.Expr) {
		columns.each(batch.WithFlat(g.product.Rows, row), func(s *emit.Scope, column sym.Expr) {
			sum := sums.load(row.Sub(firstRow).MulInt(width).Add(column))
			g.epilogue(s, firstColumn.Add(column), sum)
		})
	})
}

// epilogueLoop returns the loop over some columns, unrolled as far as its stores stay consecutive.
func (g *gemmKernel) epilogueLoop(firstColumn sym.Expr, width int) vectorLoop {
	const maxRegisters = 4
	size := sym.Const(width)
	if columns, known := g.columns.Int(); known && columns <= width {
		size = g.columns
	}
	unrolled := g.unrolledLanes(size, maxRegisters)
	if !g.columns.Mod(size).Is(0) {
		size = sym.Min(g.columns.Sub(firstColumn), size)
	}
	columns := g.newVectorLoop(size, unrolled)
	columns.masked = !g.columns.ModInt(g.lanes).Is(0)
	for columns.unrolled > g.lanes {
		anyTurn := sym.NewIndex("i", columns.turns()).Expr()
		if g.storesConsecutively(firstColumn.Add(columns.at(anyTurn))) {
			break
		}
		columns.unrolled /= 2
	}
	return columns
}

// storesConsecutively reports whether a vector of columns lies together wherever it is stored.
func (g *gemmKernel) storesConsecutively(columns sym.Expr) bool {
	s := g.Scope().WithFlat(g.product.Columns, columns)
	for _, store := range g.nest.Stores {
		if _, ok := g.Consecutive(s.Resolve(store.Offset)); !ok {
			return false
		}
	}
	return true
}

func (g *gemmKernel) epilogue(row *emit.Scope, columns sym.Expr, sum *ir.Value) {
	row.WithFlat(g.product.Columns, columns).Given(g.product.Result, sum).Store(g.nest.Stores...)
}

// prefetchNextEpilogue asks for what the epilogue of the tile below this one reads and writes.
func (g *gemmKernel) prefetchNextEpilogue(batch *emit.Scope, first sym.Expr, height int, columnTile sym.Expr) {
	p := g.product
	cachedResults := g.Caps.CacheBytes[1] / 2 / g.nest.Stores[0].Buffer.Type.Bytes(1)
	if len(p.Rows) == 0 || g.Guards.AtMost(sym.Count(g.nest.Points()), cachedResults) {
		return
	}
	elements := g.nest.Epilogue().Reads()
	for _, store := range g.nest.Stores {
		elements = append(elements, store.Buffer.At(store.Offset))
	}
	for _, e := range elements {
		if e.Kind != loop.Element || !e.DependsOn(p.Rows...) || !e.DependsOn(p.Columns...) || !e.Index[0].IsAffine() {
			continue
		}
		for row := range height {
			for column := 0; column < g.tileWidth; column += lineBytes / e.Tensor.Type.Bytes(1) {
				s := batch.WithFlat(p.Rows, first.AddInt(height+row))
				s = s.WithFlat(p.Columns, columnTile.MulInt(g.tileWidth).AddInt(column))
				g.arrayOf(e.Tensor, e.Tensor.Type).prefetch(s.Resolve(e.Index[0]))
			}
		}
	}
}

// panelReader reads a column tile of a packed array, which is laid out as [batch..., panel, step, column].
type panelReader struct {
	g *gemmKernel
	array
	start, steps sym.Expr
}

// panelsOf returns the reader of the array that e, a result of packPanels or packSteps, is an element of.
// The panels are addressed from column 0: past the last column they hold zeros, which e does not know.
func (g *gemmKernel) panelsOf(e *loop.Expr, steps sym.Expr, batch *emit.Scope, columnTile sym.Expr) panelReader {
	inner := slices.Concat(g.product.Columns, g.product.Depth)
	origin := batch.WithAll(inner, make([]sym.Expr, len(inner))).Resolve(e.Index[0])
	start := origin.Add(columnTile.MulInt(g.tileWidth).Mul(steps))
	return panelReader{g: g, array: g.arrayOf(e.Tensor, e.Tensor.Type), start: start, steps: steps}
}

// offset returns the place of a column of the tile, at a step.
func (r panelReader) offset(step sym.Expr, column int) sym.Expr {
	width := r.g.panelWidth
	return r.start.Add(r.steps.MulInt(column / width).Add(step).MulInt(width)).AddInt(column % width)
}

// vector loads one vector of a step.
func (r panelReader) vector(step sym.Expr, vector int) *ir.Value {
	return r.load(r.offset(step, vector*r.g.lanes).Add(r.g.Lane(r.g.lanes)))
}

// streamPrefetcher is prefetcher for panels that are read only once.
func (r panelReader) streamPrefetcher(stride int) func(step sym.Expr) {
	const distance = 4096 // bytes: a few times the latency of memory times one core's bandwidth
	return func(step sym.Expr) {
		for column := 0; column < r.g.tileWidth; column += r.g.panelWidth {
			r.prefetchRun(r.offset(step, column).AddInt(distance/r.elem.Bytes(1)), stride*r.g.panelWidth)
		}
	}
}

// prefetcher returns what to call at one in every stride steps, so that B comes from
// memory while the arithmetic goes on. It returns nil where that would gain nothing.
func (r panelReader) prefetcher(stride int) func(step sym.Expr) {
	g := r.g
	switch {
	case g.Guards.AtMost(g.tilesPerRowBlock(), 1):
		// With AVX2, on a Zen 3, the hardware's prefetcher does better alone: GPT-2 decoded 10% slower with ours.
		if g.Caps.VectorLanes < lineFloats {
			return nil
		}
		return r.streamPrefetcher(stride)
	case g.columnBlocks().Is(1):
		return nil
	}
	inNextBlock := r.start.Add(r.steps.MulInt(g.blockWidth()))
	return r.sharedPrefetcher(stride, inNextBlock, r.steps, g.tileInRowBlock)
}

// sharedPrefetcher is prefetcher for a column tile of the given steps that will be needed
// next. The first row tiles of the row block fetch a part of it each.
func (r panelReader) sharedPrefetcher(stride int, start, steps, tileInRowBlock sym.Expr) func(step sym.Expr) {
	const maxRowTiles = 64 // With more, the first tile's wait is nothing beside the others' work.
	g := r.g
	rowTiles := g.tilesPerRowBlock()
	if !g.Guards.AtMost(rowTiles, maxRowTiles) {
		return nil
	}
	share := ceilDiv(lineBytes/r.elem.Bytes(1), stride) // elements for each step
	for share < g.tileWidth && g.Guards.AtMost(rowTiles, ceilDiv(g.tileWidth, share)-1) {
		share *= 2
	}
	part := sym.Min(tileInRowBlock, sym.Const(ceilDiv(g.tileWidth, share)-1))
	return func(step sym.Expr) { r.prefetchRun(start.Add(part.Mul(steps).Add(step).MulInt(share)), stride*share) }
}
