package cpu

import (
	"math"

	"github.com/weft/weft/internal/compiler/sym"
)

// blocking cuts a matrix product into work items. A work item is one row tile times a column block,
// which is as many column tiles as stay in L2. The row tiles of a row block meet one column block
// before any meets the next, and a tile's part of A stays in L1 along the block.
//
// No choice here changes the order of a sum, so the results are the same for any number of threads.
type blocking struct {
	rowTiling
	columns       sym.Expr
	tileWidth     int
	tilesPerBlock int // column tiles
	rowBlocks     sym.Expr
}

// operandBytes are the sizes of one row of A and of one column of B, and of one result.
type operandBytes struct{ row, column, result int }

const (
	// minItemsPerThread lets threads even out their work, by stealing, to within a small part.
	minItemsPerThread = 6
	// minRowBlockTiles is how many row tiles repay reading B once more.
	minRowBlockTiles = 32
	// largestEstimate is the size past which a symbolic size no longer changes the blocking.
	largestEstimate = 4096
)

func (k blocking) columnTiles() sym.Expr      { return k.columns.CeilDivInt(k.tileWidth) }
func (k blocking) columnBlocks() sym.Expr     { return k.columnTiles().CeilDivInt(k.tilesPerBlock) }
func (k blocking) blockWidth() int            { return k.tilesPerBlock * k.tileWidth }
func (k blocking) tilesPerRowBlock() sym.Expr { return k.tiles.CeilDiv(k.rowBlocks) }

// firstTile returns the first row tile of a row block. The blocks differ by at most one tile.
func (k blocking) firstTile(rowBlock sym.Expr) sym.Expr {
	return rowBlock.Mul(k.tiles.Div(k.rowBlocks)).Add(sym.Min(rowBlock, k.tiles.Mod(k.rowBlocks)))
}

// newBlocking blocks each of a batch of products. A column block has at most maxBlockBytes of B.
func (b *builder) newBlocking(
	batch sym.Expr, rows rowTiling, columns sym.Expr, tileWidth int, bytes operandBytes, maxBlockBytes int,
) blocking {
	k := blocking{rowTiling: rows, columns: columns, tileWidth: tileWidth}
	rowTiles := ceilDiv(b.estimate(rows.rows, largestEstimate), rows.height)
	columnTiles := ceilDiv(b.estimate(columns, largestEstimate), tileWidth)
	threads := 1
	if b.threads() > 1 {
		threads = ceilDiv(b.threads(), b.estimate(batch, b.threads()))
	}
	down := threadsDown(threads, rowTiles, columnTiles, rows.height, tileWidth, bytes)

	blocks := ceilDiv(columnTiles, max(1, maxBlockBytes/max(tileWidth*bytes.column, 1)))
	blocks = max(blocks, threads/down)
	if threads > 1 {
		blocks = max(blocks, ceilDiv(minItemsPerThread*threads, rowTiles))
	}
	k.tilesPerBlock = ceilDiv(columnTiles, roundUp(blocks, threads/down))
	if k.tilesPerBlock > 2 && tileWidth < 4*b.lanes {
		k.tilesPerBlock = roundUp(k.tilesPerBlock, 2) // The epilogue takes two narrow tiles at once.
	}

	k.rowBlocks = sym.Const(1)
	if !k.columnBlocks().Is(1) {
		k.rowBlocks = sym.Max(rows.tiles.CeilDivInt(down*b.tilesInCache(rows, bytes)), sym.Const(1)).MulInt(down)
	}
	return k
}

// tilesInCache returns how many row tiles of A stay in L2 beside a column block.
func (b *builder) tilesInCache(rows rowTiling, bytes operandBytes) int {
	return max(minRowBlockTiles, b.Caps.CacheBytes[1]/3/max(rows.height*bytes.row, 1))
}

// newPanelBlocking is for work items that are one panel times a whole row block. Each fetches
// its panel, so the rows are cut no further than the cache and the threads need.
func (b *builder) newPanelBlocking(
	batch sym.Expr, rows rowTiling, columns sym.Expr, width int, bytes operandBytes,
) blocking {
	const minRowsToRepayPanel, itemsPerThread = 48, 3
	panels := b.estimate(batch, itemsPerThread*b.threads()) * ceilDiv(b.estimate(columns, largestEstimate), width)
	rowBlocks := 1
	if panels%b.threads() != 0 {
		most := b.estimate(rows.rows, largestEstimate) / minRowsToRepayPanel
		if panels < b.threads() {
			most *= 2 // An idle thread costs more than a panel.
		}
		rowBlocks = max(min(ceilDiv(itemsPerThread*b.threads(), panels), most), 1)
	}
	k := blocking{rowTiling: rows, columns: columns, tileWidth: width, tilesPerBlock: 1}
	k.rowBlocks = sym.Max(rows.tiles.CeilDivInt(2*b.tilesInCache(rows, bytes)), sym.Const(rowBlocks))
	return k
}

// threadsDown lays the threads out as a grid over the result, and returns the rows of the grid in
// which a thread fetches the fewest bytes. The pool gives each thread a run of consecutive work items.
func threadsDown(threads, rowTiles, columnTiles, tileHeight, tileWidth int, bytes operandBytes) int {
	// Neighbouring kernels share out rows too, so a thread with whole rows finds most of them in its own cache.
	const wholeRowsDiscount = 4
	best, least := threads, math.MaxInt
	for down := 1; down <= threads; down++ {
		across := threads / down
		if threads%down != 0 || across > columnTiles && down < threads {
			continue
		}
		rows := ceilDiv(rowTiles, down) * tileHeight
		columns := ceilDiv(columnTiles, across) * tileWidth
		activations := rows * (bytes.row + columns*bytes.result)
		if across == 1 {
			activations /= wholeRowsDiscount
		}
		if fetched := activations + columns*bytes.column; fetched < least {
			best = down
			least = fetched
		}
	}
	return best
}

// threads returns how many threads share a kernel's work items.
func (b *builder) threads() int { return max(b.Caps.Multiprocessors, 1) }

// estimate returns a size, at least 1. A symbolic one is rounded up to a power of 4, or down to
// about limit, so that few variants of a kernel serve all sizes.
func (b *builder) estimate(size sym.Expr, limit int) int {
	if n, known := size.Int(); known {
		return max(n, 1)
	}
	n := 1
	for n < limit && !b.Guards.AtMost(size, n) {
		n *= 4
	}
	return n
}
