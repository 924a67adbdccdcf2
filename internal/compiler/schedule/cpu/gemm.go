package cpu

import (
	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
)

const (
	// maxInlinedEpilogue is the most instructions of an epilogue that is written out for each accumulator.
	maxInlinedEpilogue = 16
	// minGemmItems is how many work items a product with few rows is cut into.
	minGemmItems = 8
)

// gemmKernel is a matrix product with a fused epilogue. A is read where it lies, a
// scalar at a time, which makes a convolution an implicit GEMM: no im2col matrix is
// built. B is read from packed panels.
//
// A work item is one row tile times a cache block of column tiles. The row tiles of a
// block follow each other, so the block stays in L2 while a tile's part of A stays in L1.
type gemmKernel struct {
	*builder
	rowTiling
	product       *loop.Product
	layout        panelLayout
	columns       sym.Expr
	depth         []sym.Expr
	panelsPerTile int // several if the tile has few rows
	tilesPerBlock int // column tiles in a cache block
	// A row block is the row tiles that meet one cache block before any meets the next.
	tilesPerRowBlock sym.Expr
	tileInRowBlock   sym.Expr // of the current work item
}

func (b *builder) gemm(layout panelLayout) *emit.Launch {
	p := b.nest.Product
	b.lanes = layout.lanes
	g := gemmKernel{builder: b, product: p, layout: layout, columns: sym.Count(p.Columns), depth: sym.Sizes(p.Depth)}
	if layout.pairs {
		g.depth[len(g.depth)-1] = last(g.depth).DivInt(2)
	}
	g.chooseRegisterTile()
	g.chooseCacheBlock()

	const multiplyAddsPerCycle, multiplyAddLatency, epilogueSteps = 2, 4, 4
	stepCycles := max(g.height*g.tileVectors()/multiplyAddsPerCycle, multiplyAddLatency)
	tileCycles := sym.Product(g.depth).AddInt(epilogueSteps).MulInt(stepCycles)
	cycles := tileCycles.Mul(sym.Min(g.columnTiles(), sym.Const(g.tilesPerBlock)))

	rowBlocks := g.chooseRowBlocks()
	g.tilesPerRowBlock = g.tiles.CeilDiv(rowBlocks)
	parallel := len(p.Batch)
	if parallel > 0 && g.sharesCacheLines(last(p.Batch)) {
		parallel--
	}
	parallelBatch, serialBatch := p.Batch[:parallel], p.Batch[parallel:]
	counts := append(sym.Sizes(parallelBatch), rowBlocks, g.columnBlocks(), g.tilesPerRowBlock)
	return b.parallelFor(counts, cycles.Mul(sym.Count(serialBatch)), func(item []sym.Expr) {
		batch := b.Scope().WithAll(parallelBatch, item[:parallel])
		rowBlock, columnBlock := item[parallel], item[parallel+1]
		g.tileInRowBlock = item[parallel+2]
		rowTile := rowBlock.Mul(g.tilesPerRowBlock).Add(g.tileInRowBlock)
		b.ifLess(rowTile, g.tiles, func() {
			batch.Loops(serialBatch, func(batch *emit.Scope) {
				g.workItem(batch, b.computed(rowTile, g.tiles), columnBlock)
			})
		})
	})
}

func (g *gemmKernel) tileWidth() int         { return g.panelsPerTile * g.layout.width }
func (g *gemmKernel) tileVectors() int       { return g.tileWidth() / g.lanes }
func (g *gemmKernel) columnTiles() sym.Expr  { return g.columns.CeilDivInt(g.tileWidth()) }
func (g *gemmKernel) columnBlocks() sym.Expr { return g.columnTiles().CeilDivInt(g.tilesPerBlock) }

// chooseRegisterTile takes as many rows as fit the registers. With few rows it takes several panels.
func (g *gemmKernel) chooseRegisterTile() {
	maxHeight := maxTileHeight(g.Caps, g.layout.width/g.lanes)
	g.rowTiling = g.newRowTiling(sym.Count(g.product.Rows), maxHeight)
	g.panelsPerTile = 1
	panels, known := g.columns.CeilDivInt(g.layout.width).Int()
	if !known {
		return
	}
	maxPanels := 4
	if g.layout.dequantises {
		maxPanels = 2 // Each register of B needs three more to decode it.
	}
	g.panelsPerTile = min(maxHeight/g.height, maxPanels)
	for panels%g.panelsPerTile != 0 {
		g.panelsPerTile--
	}
}

// chooseCacheBlock fills a third of L2, which leaves room for the next block and for A.
func (g *gemmKernel) chooseCacheBlock() {
	const smallestDepthClass = 256 // A symbolic depth is rounded up to this times a power of 4.
	steps := sym.Product(g.depth)
	depth, known := steps.Int()
	if !known {
		depth = smallestDepthClass
		for !g.Guards.AtMost(steps, depth) {
			depth *= 4
		}
	}
	tileBytes := g.layout.stored.Bytes(max(depth, 1) * g.tileWidth())
	g.tilesPerBlock = max(1, g.Caps.CacheBytes[1]/3/tileBytes)
	if tiles, known := g.columnTiles().Int(); known {
		blocks := ceilDiv(tiles, g.tilesPerBlock)
		if g.Guards.AtMost(g.tiles.Mul(sym.Count(g.product.Batch)), minGemmItems) {
			blocks = max(blocks, minGemmItems)
		}
		g.tilesPerBlock = ceilDiv(tiles, blocks)
	}
	if g.tilesPerBlock > 2 {
		g.tilesPerBlock = roundUp(g.tilesPerBlock, 2) // The epilogue takes two panels at once.
	}
}

// chooseRowBlocks returns into how many blocks the row tiles are cut. With several, threads
// share out rows, as those of the neighbouring kernels do, but each reads all of B.
func (g *gemmKernel) chooseRowBlocks() sym.Expr {
	const minTiles, usualTiles = 8, 32
	if g.columnBlocks().Is(1) || g.Guards.AtMost(g.tiles, minTiles) {
		return sym.Const(1)
	}
	depth := sym.Product(g.depth)
	activations := g.rows.Mul(depth.Add(g.columns))
	weights := depth.Mul(g.columns)
	if g.Guards.AtMost(activations.Sub(weights), 0) {
		return sym.Const(1)
	}
	return g.tiles.CeilDivInt(2 * usualTiles).MulInt(2)
}

// sharesCacheLines reports whether the results of neighbours along a batch index, such
// as the groups of a convolution, lie so close that two threads would falsely share them.
func (g *gemmKernel) sharesCacheLines(v *sym.Var) bool {
	step, _, linear := g.nest.Stores[0].Offset.Linear(v)
	return linear && sym.AtMost(step, sym.Const(lineFloats))
}

func (g *gemmKernel) workItem(batch *emit.Scope, rowTile, block sym.Expr) {
	vectors := g.tileVectors()
	// eachTile runs the microkernel along the block, and passes on each accumulator.
	eachTile := func(use func(rows []*emit.Scope, row int, columns sym.Expr, sum *ir.Value)) {
		g.withHeight(g.rowTiling, rowTile, func(first sym.Expr, height int) {
			rows := make([]*emit.Scope, height)
			for r := range rows {
				rows[r] = batch.WithFlat(g.product.Rows, first.AddInt(r))
			}
			g.eachInBlock(block, g.tilesPerBlock, g.columnTiles(), func(columnTile sym.Expr) {
				g.prefetchNextEpilogue(batch, first, height, columnTile)
				for i, sum := range g.tileSums(batch, rows, columnTile) {
					use(rows, i/vectors, g.columnsOf(columnTile, i%vectors), sum)
				}
			})
		})
	}
	if g.columns.ModInt(g.tileWidth()).Is(0) && instructionCount(g.nest.Epilogue()) <= maxInlinedEpilogue {
		eachTile(func(rows []*emit.Scope, row int, columns sym.Expr, sum *ir.Value) {
			g.epilogue(rows[row], columns, sum)
		})
		return
	}

	// The sums of the whole item wait in scratch, so that the epilogue's code is written only once.
	blockWidth := g.tilesPerBlock * g.tileWidth()
	firstColumn := block.MulInt(blockWidth)
	sums := g.newScratch(g.product.Result.Type, g.height*blockWidth)
	eachTile(func(_ []*emit.Scope, row int, columns sym.Expr, sum *ir.Value) {
		sums.store(columns.Sub(firstColumn).AddInt(row*blockWidth), sum)
	})
	firstRow := g.computed(g.firstRow(rowTile), g.rows)
	columns := g.epilogueLoop(firstColumn, blockWidth)
	g.Between(firstRow, g.firstRow(rowTile.AddInt(1)), g.rows, func(row sym.Expr) {
		columns.each(batch.WithFlat(g.product.Rows, row), func(s *emit.Scope, column sym.Expr) {
			sum := sums.load(row.Sub(firstRow).MulInt(blockWidth).Add(column))
			g.epilogue(s, firstColumn.Add(column), sum)
		})
	})
}

// epilogueLoop returns the loop over a block's columns, unrolled as far as its stores stay consecutive.
func (g *gemmKernel) epilogueLoop(firstColumn sym.Expr, blockWidth int) vectorLoop {
	const maxRegisters = 4
	size := sym.Const(blockWidth)
	unrolled := g.unrolledLanes(size, maxRegisters)
	if !g.columns.ModInt(blockWidth).Is(0) {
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
	cachedResults := g.Caps.CacheBytes[1] / 8 // float32 in half of L2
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
			for column := 0; column < g.tileWidth(); column += lineFloats {
				s := batch.WithFlat(p.Rows, first.AddInt(height+row))
				s = s.WithFlat(p.Columns, columnTile.MulInt(g.tileWidth()).AddInt(column))
				g.arrayOf(e.Tensor, e.Tensor.Type).prefetch(s.Resolve(e.Index[0]))
			}
		}
	}
}

// atDepth binds the depth of a microkernel's step in s. Of a pair, half is 0 or 1.
func (g *gemmKernel) atDepth(s *emit.Scope, depth []sym.Expr, half int) *emit.Scope {
	if g.layout.pairs {
		depth = loop.Replace(depth, len(depth)-1, last(depth).MulInt(2).AddInt(half))
	}
	return s.WithAll(g.product.Depth, depth)
}

// columnsOf returns the columns in one vector of a tile's row.
func (g *gemmKernel) columnsOf(columnTile sym.Expr, vector int) sym.Expr {
	return columnTile.MulInt(g.tileWidth()).AddInt(vector * g.lanes).Add(g.Lane(g.lanes))
}

func (g *gemmKernel) tileSums(batch *emit.Scope, rows []*emit.Scope, columnTile sym.Expr) []*ir.Value {
	if g.layout.dequantises && len(rows) == 1 {
		return g.quantisedGemv(rows[0], columnTile)
	}
	return g.multiply(g.microkernel(batch, rows, columnTile))
}

func (g *gemmKernel) microkernel(batch *emit.Scope, rows []*emit.Scope, columnTile sym.Expr) microkernel {
	p, width := g.product, g.layout.width
	m := microkernel{
		rows:        len(rows),
		vectors:     g.tileVectors(),
		accumulator: ir.Scalar(p.Result.Type).WithLanes(g.lanes),
		depth:       g.depth,
		pairs:       g.layout.pairs,
	}
	m.a = func(row int, depth []sym.Expr) *ir.Value {
		if g.layout.pairs {
			return g.pairOfA(func(half int) *emit.Scope { return g.atDepth(rows[row], depth, half) })
		}
		return g.atDepth(rows[row], depth, 0).Value(p.A)
	}
	if g.layout.dequantises {
		m.b = func(vector int, depth []sym.Expr) *ir.Value {
			return g.atDepth(batch.WithFlat(p.Columns, g.columnsOf(columnTile, vector)), depth, 0).Value(p.B)
		}
		return m
	}
	packed := g.arrayOf(p.B.Tensor, g.layout.stored)
	steps := sym.Product(g.depth)
	panelSize := steps.MulInt(width)
	// The panels are addressed from column 0: past the last column B is zero, which its own expression does not know.
	columnZero := batch.WithAll(p.Columns, make([]sym.Expr, len(p.Columns)))
	offset := func(depth []sym.Expr) sym.Expr {
		inFirstPanel := g.atDepth(columnZero, depth, 0).Resolve(p.B.Index[0])
		return inFirstPanel.Add(columnTile.MulInt(g.panelsPerTile).Mul(panelSize))
	}
	m.b = func(vector int, depth []sym.Expr) *ir.Value {
		panel, column := vector*g.lanes/width, vector*g.lanes%width
		return packed.load(offset(depth).Add(panelSize.MulInt(panel)).AddInt(column).Add(g.Lane(g.lanes)))
	}
	if share := g.prefetchShare(); share > 0 {
		// The first row tiles fetch a part each of the same panel in the next block.
		part := sym.Min(g.tileInRowBlock, sym.Const(ceilDiv(width, share)-1))
		nextPanel := offset(make([]sym.Expr, len(g.depth))).Add(panelSize.MulInt(g.tilesPerBlock))
		m.prefetch = func(depth []sym.Expr) {
			step := part.Mul(steps).Add(sym.Flatten(depth, g.depth))
			packed.prefetch(nextPanel.Add(step.MulInt(share)))
		}
	}
	return m
}

// prefetchShare returns how many elements of the next block a tile fetches for each step of its depth, or 0.
func (g *gemmKernel) prefetchShare() int {
	const maxRowTiles = 64 // With more, the first tile's wait is nothing beside the others' work.
	if g.panelsPerTile > 1 || g.columnBlocks().Is(1) || !g.Guards.AtMost(g.tilesPerRowBlock, maxRowTiles) {
		return 0
	}
	for share := 1; share*depthUnroll <= lineFloats; share *= 2 {
		tilesNeeded := ceilDiv(g.layout.width, share)
		if !g.Guards.AtMost(g.tilesPerRowBlock, tilesNeeded-1) {
			return share
		}
	}
	return 0
}
