package cpu

import (
	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/tensor"
)

// winogradKernel does a convolution as one matrix product for each transformed point, whose
// rows are the patches. The transformed input is laid out as [row tile, point, line of
// channels, row in the tile, channel in the line].
type winogradKernel struct {
	*builder
	winogradPlan
	rowTiling
	grid   []sym.Expr // images, patches down, patches across
	panels sym.Expr
}

func (s scheduler) newWinogradKernel(n *loop.Nest, guards *sym.Guards, plan winogradPlan) *winogradKernel {
	rows := n.Product.Rows
	heightAt := len(rows) - 2
	w := &winogradKernel{builder: s.newBuilder(n, guards), winogradPlan: plan}
	w.panels = sym.Count(n.Product.Columns).DivInt(w.width)
	w.grid = []sym.Expr{
		sym.Count(rows[:heightAt]),
		rows[heightAt].Size.CeilDivInt(w.outputSide()),
		last(rows).Size.CeilDivInt(w.outputSide()),
	}
	w.rowTiling = w.newRowTiling(sym.Product(w.grid), maxTileHeight(w.Caps, w.width/w.lanes))
	return w
}

func (s scheduler) scheduleWinograd(n *loop.Nest, guards *sym.Guards, plan winogradPlan) []*emit.Launch {
	w := s.newWinogradKernel(n, guards, plan)
	if !guards.AtMost(w.tiles, w.minTilesToFuse()-1) {
		return []*emit.Launch{w.fused()}
	}
	// The guard keeps this small enough for any type of index.
	transformed := loop.NewBuffer("patches", tensor.Float32, w.tiles.MulInt(w.tileSize()))
	return []*emit.Launch{
		w.inputKernel(transformed),
		s.newWinogradKernel(n, guards, plan).productKernel(transformed),
	}
}

// minTilesToFuse returns from how many row tiles on each work item transforms its own input, and keeps
// it in its cache. Row tiles alone must then give every thread work, and each item reads the whole filter.
func (w *winogradKernel) minTilesToFuse() int {
	const tilesPerThread, fewestForLargeFilter, most = 4, 32, 128
	tiles := min(tilesPerThread*w.threads(), most)
	filter := w.panels.MulInt(tensor.Float32.Bytes(w.points() * w.channels * w.width))
	if sym.AtMost(filter, sym.Const(w.Caps.CacheBytes[1]/2)) {
		return tiles
	}
	return max(tiles, fewestForLargeFilter)
}

// tileSize counts the transformed inputs of a row tile.
func (w *winogradKernel) tileSize() int { return w.points() * w.channels * w.height }

// productCycles and transformCycles estimate the time of a row tile, the first for one panel.
func (w *winogradKernel) productCycles() int   { return w.tileSize() * w.width / w.lanes / 2 }
func (w *winogradKernel) transformCycles() int { return w.tileSize() * 4 / w.lanes }

// fused does everything in one kernel. A work item is a few row tiles.
func (w *winogradKernel) fused() *emit.Launch {
	tilesPerItem := 2
	if w.Guards.AtMost(w.tiles, 2*minItemsPerThread*w.threads()) {
		tilesPerItem = 1
	}
	transformed := w.newScratch(tensor.Float32, tilesPerItem*w.tileSize())
	cycles := w.panels.MulInt(w.productCycles()).AddInt(w.transformCycles()).MulInt(tilesPerItem)
	return w.parallelFor([]sym.Expr{w.tiles.CeilDivInt(tilesPerItem)}, cycles, func(item []sym.Expr) {
		first := item[0].MulInt(tilesPerItem)
		w.eachTile(first, tilesPerItem, func(i, tile sym.Expr) {
			w.eachPatch(tile, func(row, patch sym.Expr) { w.transformInput(transformed, i, row, patch) })
		})
		w.Loop(w.panels, func(panel sym.Expr) { w.convolve(transformed, sym.Expr{}, first, tilesPerItem, panel) })
	})
}

// inputKernel transforms the input. A work item is a patch.
func (w *winogradKernel) inputKernel(transformed *loop.Tensor) *emit.Launch {
	w.Writes(transformed)
	counts := []sym.Expr{w.tiles, sym.Const(w.height)}
	return w.parallelFor(counts, sym.Const(w.transformCycles()/w.height), func(item []sym.Expr) {
		tile, row := item[0], item[1]
		patch := w.firstRow(tile).Add(row)
		w.ifLess(patch, w.firstRow(tile.AddInt(1)), func() {
			w.transformInput(w.arrayOf(transformed, tensor.Float32), tile, row, patch)
		})
	})
}

// productKernel does the rest. A work item is one panel for a few row tiles.
func (w *winogradKernel) productKernel(transformed *loop.Tensor) *emit.Launch {
	const maxTilesPerItem = 4
	tiles := w.estimate(w.tiles, largestEstimate)
	panels, _ := w.panels.Int()
	itemsPerPanel := max(ceilDiv(tiles, maxTilesPerItem), ceilDiv(w.threads(), panels))
	if w.threads()%panels == 0 {
		itemsPerPanel = roundUp(itemsPerPanel, w.threads()/panels) // Each thread gets as many.
	}
	tilesPerItem := ceilDiv(tiles, itemsPerPanel)
	counts := []sym.Expr{w.panels, w.tiles.CeilDivInt(tilesPerItem)}
	return w.parallelFor(counts, sym.Const(tilesPerItem*w.productCycles()), func(item []sym.Expr) {
		first := item[1].MulInt(tilesPerItem)
		w.convolve(w.arrayOf(transformed, tensor.Float32), first, first, tilesPerItem, item[0])
	})
}

// inputOffset returns the offset in the transformed input of a line's first channel.
func (w *winogradKernel) inputOffset(tile, point, line, row sym.Expr) sym.Expr {
	strides := sym.Consts(w.tileSize(), w.channels*w.height, lineFloats*w.height, lineFloats)
	return sym.Dot([]sym.Expr{tile, point, line, row}, strides)
}

// eachTile runs body for up to count row tiles, from first. i counts them from 0.
func (w *winogradKernel) eachTile(first sym.Expr, count int, body func(i, tile sym.Expr)) {
	end := sym.Min(w.tiles.Sub(first), sym.Const(count))
	w.Between(sym.Expr{}, end, sym.Const(count), func(i sym.Expr) { body(i, first.Add(i)) })
}

func (w *winogradKernel) eachPatch(tile sym.Expr, body func(row, patch sym.Expr)) {
	first := w.firstRow(tile)
	end := w.firstRow(tile.AddInt(1)).Sub(first)
	w.Between(sym.Expr{}, end, sym.Const(w.height), func(row sym.Expr) { body(row, first.Add(row)) })
}

// locate returns the scope of a patch's image, and the place of the patch's first output.
func (w *winogradKernel) locate(patch sym.Expr) (image *emit.Scope, origin [2]sym.Expr) {
	rows := w.nest.Product.Rows
	place := sym.Unflatten(w.computed(patch, w.rows), w.grid)
	for axis := range origin {
		origin[axis] = w.computed(place[1+axis], w.grid[1+axis]).MulInt(w.outputSide())
	}
	return w.Scope().WithFlat(rows[:len(rows)-2], w.computed(place[0], w.grid[0])), origin
}

// pixel binds an output's place in its image.
func (w *winogradKernel) pixel(image *emit.Scope, y, x sym.Expr) *emit.Scope {
	rows := w.nest.Product.Rows
	return image.WithAll(rows[len(rows)-2:], []sym.Expr{y, x})
}

// inside returns whether the first tap of an output lies in the image along an axis.
func (w *winogradKernel) inside(axis int, output sym.Expr) *ir.Value {
	at := output.Add(w.start[axis])
	return w.Both(w.NonNegative(at), w.NonNegative(w.image[axis].AddInt(-1).Sub(at)))
}

// transform2D computes matrix × square × matrixᵀ for vectors of the given lanes: down the columns, and then
// along the rows.
func (w *winogradKernel) transform2D(
	matrix [][]float64, lanes int, column func(x sym.Expr) []*ir.Value, useRow func(y sym.Expr, values []*ir.Value),
) {
	side := w.inputSide()
	halfway := w.newScratch(tensor.Float32, len(matrix)*side*lanes)
	at := func(y, x sym.Expr) sym.Expr { return y.MulInt(side).Add(x).MulInt(lanes).Add(w.Lane(lanes)) }
	w.Loop(sym.Const(side), func(x sym.Expr) {
		for y, v := range w.applyMatrix(matrix, column(x)) {
			halfway.store(at(sym.Const(y), x), v)
		}
	})
	w.Loop(sym.Const(len(matrix)), func(y sym.Expr) {
		values := make([]*ir.Value, side)
		for x := range values {
			values[x] = halfway.load(at(y, sym.Const(x)))
		}
		useRow(y, w.applyMatrix(matrix, values))
	})
}

// transformInput puts a patch's transformed input in a row of a tile.
func (w *winogradKernel) transformInput(to array, tile, row, patch sym.Expr) {
	p, side := w.nest.Product, w.inputSide()
	element, _, _ := p.A.Read()
	image, origin := w.locate(patch)
	w.Loop(sym.Const(w.channels/lineFloats), func(line sym.Expr) {
		// Each input is the first tap of some output, which may lie past the last one.
		firstTap := image.WithFlat(p.Depth, line.MulInt(lineFloats).Add(w.Lane(lineFloats)))
		column := func(i sym.Expr) []*ir.Value {
			x := origin[1].Add(i)
			padding := func() []*ir.Value { return w.zeros(ir.F32.WithLanes(lineFloats), side) }
			return w.IfElse(w.inside(1, x), func() []*ir.Value {
				values := padding()
				for j := range values {
					y := origin[0].AddInt(j)
					values[j] = w.Splat(w.pixel(firstTap, y, x).Masked(w.inside(0, y)).Value(element), lineFloats)
				}
				return values
			}, padding)
		}
		w.transform2D(w.input, lineFloats, column, func(y sym.Expr, values []*ir.Value) {
			for x, v := range values {
				to.store(w.inputOffset(tile, y.MulInt(side).AddInt(x), line, row).Add(w.Lane(lineFloats)), v)
			}
		})
	})
}

// weights returns the array that e is an element of, and the offset of its first panel.
func (w *winogradKernel) weights(e *loop.Expr) (panels array, start sym.Expr) {
	p := w.nest.Product
	origin := w.Scope().WithFlat(p.Columns, sym.Expr{}).WithFlat(p.Depth, sym.Expr{})
	return w.arrayOf(e.Tensor, tensor.Float32), origin.Resolve(e.Index[0])
}

// vectorAt returns the offsets of row i of an array that is one panel wide.
func (w *winogradKernel) vectorAt(i sym.Expr) sym.Expr { return i.MulInt(w.width).Add(w.Lane(w.width)) }

// convolve does one panel for count row tiles from first, whose inputs start at tile firstInput of from.
func (w *winogradKernel) convolve(from array, firstInput, first sym.Expr, count int, panel sym.Expr) {
	filter, filterStart := w.weights(w.nest.Product.B)
	// One spare row for each patch keeps the patches' points out of each other's sets of L1.
	patchRows := w.points() + 1
	sums := w.newScratch(tensor.Float32, count*w.height*patchRows*w.width)
	sumOffset := func(i, row, point sym.Expr) sym.Expr {
		return w.vectorAt(i.MulInt(w.height).Add(row).MulInt(patchRows).Add(point))
	}
	pointSize := w.channels * w.width // of the panel's weights
	channel := func(depth []sym.Expr) sym.Expr { return depth[0].MulInt(lineFloats).Add(depth[1]) }
	w.Loop(sym.Const(w.points()), func(point sym.Expr) {
		weights := filterStart.Add(panel.MulInt(w.points()).Add(point).MulInt(pointSize))
		m := microkernel{
			vectors:     1,
			accumulator: ir.F32.WithLanes(w.width),
			depth:       sym.Consts(w.channels/lineFloats, lineFloats),
		}
		m.b = func(_ int, depth []sym.Expr) *ir.Value {
			return filter.load(weights.Add(w.vectorAt(channel(depth))))
		}
		w.eachTile(first, count, func(i, tile sym.Expr) {
			m.a = func(row int, depth []sym.Expr) *ir.Value {
				return from.load(w.inputOffset(firstInput.Add(i), point, depth[0], sym.Const(row)).Add(depth[1]))
			}
			m.prefetch = func(depth []sym.Expr) { // Each tile fetches its share of the next point's weights.
				share := ceilDiv(w.width, count)
				ahead := weights.AddInt(pointSize).Add(i.MulInt(w.channels).Add(channel(depth)).MulInt(share))
				filter.prefetchRun(ahead, share*depthUnroll)
			}
			w.withHeight(w.rowTiling, tile, func(_ sym.Expr, height int) {
				m.rows = height
				for row, sum := range w.multiply(m) {
					sums.store(sumOffset(i, sym.Const(row), point), sum)
				}
			})
		})
	})
	w.eachTile(first, count, func(i, tile sym.Expr) {
		w.eachPatch(tile, func(row, patch sym.Expr) {
			w.transformOutput(patch, panel, func(point sym.Expr) *ir.Value { return sums.load(sumOffset(i, row, point)) })
		})
	})
}

// transformOutput turns a patch's sums into outputs, and runs the epilogue on them.
func (w *winogradKernel) transformOutput(patch, panel sym.Expr, sum func(point sym.Expr) *ir.Value) {
	p, side := w.nest.Product, w.outputSide()
	outputs := w.newScratch(tensor.Float32, side*side*w.width)
	magnitude := w.newScratch(tensor.Float32, w.width)
	magnitude.store(w.Lane(w.width), w.Bits(ir.F32, 0))
	column := func(x sym.Expr) []*ir.Value {
		values := make([]*ir.Value, w.inputSide())
		for y := range values {
			values[y] = sum(x.AddInt(y * w.inputSide()))
		}
		total := w.Op(ir.Abs, values[0])
		for _, v := range values[1:] {
			total = w.Add(total, w.Op(ir.Abs, v))
		}
		magnitude.store(w.Lane(w.width), w.Add(magnitude.load(w.Lane(w.width)), total))
		return values
	}
	w.transform2D(w.output, w.width, column, func(y sym.Expr, values []*ir.Value) {
		for x, v := range values {
			outputs.store(w.vectorAt(y.MulInt(side).AddInt(x)), v)
		}
	})

	image, origin := w.locate(patch)
	height := p.Rows[len(p.Rows)-2].Size
	width := last(p.Rows).Size
	rows := sym.Min(height.Sub(origin[0]), sym.Const(side))
	columns := sym.Min(width.Sub(origin[1]), sym.Const(side))
	accurate := w.isAccurate(magnitude.load(w.Lane(w.width)), outputs, rows, columns)
	w.If(w.Op(ir.Not, accurate), func() {
		w.Pin()
		w.convolveDirectly(image, origin, panel, outputs)
	})

	image = image.WithFlat(p.Columns, w.vectorAt(panel))
	w.Between(sym.Expr{}, rows, sym.Const(side), func(y sym.Expr) {
		w.Between(sym.Expr{}, columns, sym.Const(side), func(x sym.Expr) {
			output := outputs.load(w.vectorAt(y.MulInt(side).Add(x)))
			w.pixel(image, origin[0].Add(y), origin[1].Add(x)).Given(p.Result, output).Store(w.nest.Stores...)
		})
	})
}
