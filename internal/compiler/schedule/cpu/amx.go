package cpu

import (
	"slices"

	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
)

// fewRowsForTiles are too few to repay configuring the matrix tiles: vectors keep up with memory.
const fewRowsForTiles = 3

// useTiles makes the plan one for matrix tiles, with panels that are two tiles wide.
func (w *wordPlan) useTiles(product ir.TileProduct, columns sym.Expr) {
	w.tiles = product
	w.width = 2 * product.N
	if sym.AtMost(columns, sym.Const(product.N)) {
		w.width = product.N
	}
}

// tileWords returns how much of a depth one matrix instruction takes.
func tileWords(words sym.Expr) int {
	if n, known := words.Int(); known {
		return min(n, ir.MaxTileWords)
	}
	return ir.MaxTileWords
}

// matrixTiles is the usual assignment of AMX's eight registers: up to 2x2 tiles of sums, two of A and two of B.
type matrixTiles struct {
	a, b []ir.Tile
	sums [][]ir.Tile // [tile of A][tile of B]
}

func (w *wordGemmKernel) assignTiles() matrixTiles {
	var t matrixTiles
	register := 0
	newTile := func(rows, words int) ir.Tile {
		register++
		return ir.Tile{Register: register - 1, Rows: rows, Words: words}
	}
	words := tileWords(w.words)
	for range w.width / w.tiles.N {
		t.b = append(t.b, newTile(words, w.tiles.N))
	}
	for first := 0; first < w.height; first += w.tiles.M {
		rows := min(w.height-first, w.tiles.M)
		t.a = append(t.a, newTile(rows, words))
		var sums []ir.Tile
		for range t.b {
			sums = append(sums, newTile(rows, w.tiles.N))
		}
		t.sums = append(t.sums, sums)
	}
	return t
}

// matrixTileCycles estimates a column tile: a matrix instruction takes a cycle for each row.
func (w *wordGemmKernel) matrixTileCycles() sym.Expr {
	const epilogueCycles = 6 // for each vector
	return w.words.CeilDivInt(ir.MaxTileWords).AddInt(epilogueCycles).MulInt(w.height * w.tileVectors())
}

// eachMatrixTile does a work item with matrix instructions. The loop is software-pipelined: the epilogue
// of one column tile follows the products of the next, so that the vector units work while those finish.
func (w *wordGemmKernel) eachMatrixTile(item gemmItem) {
	tiles := w.assignTiles()
	sums := w.newScratch(w.tiles.Sum, w.height*w.width)
	first := item.block.MulInt(w.tilesPerBlock)
	end := sym.Min(first.AddInt(w.tilesPerBlock), w.columnTiles())
	w.Between(first, end.AddInt(1), w.columnTiles().AddInt(1), func(columnTile sym.Expr) {
		w.ifLess(columnTile, end, func() { w.multiplyTiles(tiles, item.batch, columnTile) })
		w.ifLess(first, columnTile, func() {
			previous := w.computed(columnTile.AddInt(-1), w.columnTiles())
			w.epilogueFromScratch(item, sums, previous.MulInt(w.width), w.width)
		})
		w.ifLess(columnTile, end, func() {
			for i, row := range tiles.sums {
				for j, tile := range row {
					sums.storeTile(tile, sym.Const(i*w.tiles.M*w.width+j*w.tiles.N), w.width)
				}
			}
		})
	})
}

// multiplyTiles is the microkernel of matrix instructions.
func (w *wordGemmKernel) multiplyTiles(tiles matrixTiles, batch *emit.Scope, columnTile sym.Expr) {
	panels := w.panelsOf(w.product.B, w.words, batch, columnTile)
	words := tileWords(w.words)
	prefetch := panels.prefetcher(words)
	for _, tile := range slices.Concat(tiles.sums...) {
		w.TileZero(tile)
	}
	w.Loop(w.words.DivInt(words), func(turn sym.Expr) {
		word := turn.MulInt(words)
		if prefetch != nil {
			prefetch(word)
		}
		for i, a := range tiles.a {
			w.packedA.loadTile(a, word.AddInt(i*w.tiles.M*w.rowStride), w.rowStride)
			for j, b := range tiles.b {
				if i == 0 {
					panels.loadTile(b, panels.offset(word, j*w.tiles.N), w.width)
				}
				w.TileMultiply(w.tiles, tiles.sums[i][j], a, b)
			}
		}
	})
}

func (a array) loadTile(tile ir.Tile, offset sym.Expr, stride int) {
	at, index, _ := a.b.Address(a.memory, a.elem, offset)
	a.b.TileLoad(tile, at, index, a.b.Index(sym.Const(stride)))
}

func (a array) storeTile(tile ir.Tile, offset sym.Expr, stride int) {
	at, index, _ := a.b.Address(a.memory, a.elem, offset)
	a.b.TileStore(tile, at, index, a.b.Index(sym.Const(stride)))
}
