package cpu

import (
	"math"

	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
)

// elementGemm is the product of operands with one element in each lane. A is read where it lies, a
// scalar at a time, which makes a convolution an implicit GEMM: no im2col matrix is built.
// With transposes, the epilogue's vectors run along the rows.
func (b *builder) elementGemm(plan panelLayout, transposes bool) *emit.Launch {
	p := b.nest.Product
	b.lanes = plan.lanes
	depth := sym.Sizes(p.Depth)
	steps := sym.Product(depth)
	length := b.estimate(steps, largestEstimate)
	registers := plan.width / b.lanes // in a row of a panel
	if b.lanes > 1 && p.B.Type.Bits() == 64 {
		registers *= 2
	}
	isDeep := b.isDeep(plan)
	g := b.newGemm(gemmShape{
		panelWidth:    plan.width,
		maxHeight:     min(maxTileHeight(b.Caps, registers), b.addressableRows()),
		maxPanels:     4,
		bytes:         operandBytes{row: p.A.Type.Bytes(length), column: p.Operand.Bytes(length)},
		maxBlockBytes: min(b.Caps.CacheBytes[1]/3, maxPrefetchedBlock),
		byRowBlocks:   plan.packsInKernel || isDeep || transposes,
	})
	switch {
	case transposes:
		return g.rowBlockGemm(transposedBlockRows, rowBlockKernel.epilogueAlongRows)
	case isDeep:
		return g.rowBlockGemm(deepBlockRows, rowBlockKernel.epilogueAlongColumns)
	case plan.packsInKernel:
		panel := b.newScratch(p.B.Type, roundUp(length, b.lanes)*plan.width)
		return g.withOwnPanels(panel, g.packPanel)
	}
	return g.eachItem(g.tileCycles(steps), func(item gemmItem) {
		g.eachRegisterTile(item, func(t registerTile) []*ir.Value {
			panels := g.panelsOf(p.B, steps, t.batch, t.columnTile)
			return g.multiplyElements(t, panels, panels.prefetcher(depthUnroll))
		})
	})
}

// elementMicrokernel returns the microkernel of a tile, whose first index of the depth counts from start.
func (g *gemmKernel) elementMicrokernel(t registerTile, panels panelReader, start sym.Expr) microkernel {
	p := g.product
	depth := sym.Sizes(p.Depth)
	shifted := func(k []sym.Expr) []sym.Expr { return loop.Replace(k, 0, k[0].Add(start)) }
	return microkernel{
		rows:        len(t.rows),
		vectors:     g.tileVectors(),
		accumulator: ir.Scalar(p.Result.Type).WithLanes(g.lanes),
		depth:       depth,
		a:           func(row int, k []sym.Expr) *ir.Value { return t.rows[row].WithAll(p.Depth, shifted(k)).Value(p.A) },
		b:           func(v int, k []sym.Expr) *ir.Value { return panels.vector(sym.Flatten(shifted(k), depth), v) },
	}
}

// multiplyElements runs the microkernel on a tile. prefetchB may be nil.
func (g *gemmKernel) multiplyElements(t registerTile, panels panelReader, prefetchB func(step sym.Expr)) []*ir.Value {
	m := g.elementMicrokernel(t, panels, sym.Expr{})
	m.prefetch = atFlatStep(m.depth, g.nextRowsPrefetcher(t), prefetchB)
	return g.multiply(m)
}

// rowStride returns the distance between the rows of A, if A is an element and that is a constant.
func rowStride(p *loop.Product) (stride int, ok bool) {
	if len(p.Rows) != 1 || p.A.Kind != loop.Element {
		return 0, false
	}
	step, _, linear := p.A.Index[0].Linear(p.Rows[0])
	stride, known := step.Int()
	return stride, linear && known
}

// addressableRows returns how many rows of A a microkernel can read in place.
func (b *builder) addressableRows() int {
	// Rows that are a multiple of this apart compete for the ways of one or two sets of L1.
	const conflictBytes = 2048
	p := b.nest.Product
	if stride, ok := rowStride(p); !ok || p.A.Tensor.Type.Bytes(stride)%conflictBytes == 0 {
		return maxRowPointers
	}
	return math.MaxInt // They lie at constant offsets from one pointer.
}

// nextRowsPrefetcher returns what fetches the next tile's part of A, if that is one run of memory,
// A is larger than L2 and a vector is a whole cache line, or else nil.
func (g *gemmKernel) nextRowsPrefetcher(t registerTile) func(step sym.Expr) {
	p := g.product
	// With AVX2, on a Zen 3, a product of 1,024 took 4% longer with it.
	if g.Caps.VectorLanes < lineFloats {
		return nil
	}
	stride, ok := rowStride(p)
	if !ok || len(p.Depth) != 1 || !p.Depth[0].Size.Is(stride) {
		return nil
	}
	if g.Guards.AtMost(sym.Count(p.Batch).Mul(g.rows), g.Caps.CacheBytes[1]/p.A.Tensor.Type.Bytes(stride)) {
		return nil
	}
	a := g.arrayOf(p.A.Tensor, p.A.Tensor.Type)
	next := last(t.rows).With(p.Depth[0], sym.Expr{}).Resolve(p.A.Index[0]).AddInt(stride)
	return func(step sym.Expr) { a.prefetchRun(next.Add(step.MulInt(g.height)), depthUnroll*g.height) }
}

// withOwnPanels finishes a kernel whose work items each fill one panel in scratch, and then use it for a row block.
func (g *gemmKernel) withOwnPanels(
	panel array, fill func(batch *emit.Scope, columnTile sym.Expr, panel array),
) *emit.Launch {
	p := g.product
	steps := sym.Count(p.Depth)
	cycles := g.tileCycles(steps).Mul(g.tilesPerRowBlock().AddInt(1))
	counts := append(sym.Sizes(p.Batch), g.rowBlocks, g.columnTiles())
	return g.parallelFor(counts, cycles, func(item []sym.Expr) {
		batch := g.Scope().WithAll(p.Batch, item[:len(p.Batch)])
		rowBlock, columnTile := item[len(p.Batch)], last(item)
		fill(batch, columnTile, panel)
		g.Between(g.firstTile(rowBlock), g.firstTile(rowBlock.AddInt(1)), g.tiles, func(rowTile sym.Expr) {
			g.eachRegisterTile(gemmItem{batch, rowTile, columnTile}, func(t registerTile) []*ir.Value {
				return g.multiplyElements(t, panelReader{g: g, array: panel, steps: steps}, nil)
			})
		})
	})
}

// packPanel copies one panel of B into scratch.
func (g *gemmKernel) packPanel(batch *emit.Scope, columnTile sym.Expr, panel array) {
	p, width := g.product, g.panelWidth
	first := columnTile.MulInt(width)
	if len(p.Depth) == 1 && g.lanes <= lineFloats && readsAlong(p.B, p.Depth[0]) && !readsAlong(p.B, last(p.Columns)) {
		g.Loop(sym.Const(g.tileVectors()), func(vector sym.Expr) {
			offset := vector.MulInt(g.lanes)
			columns := g.clampedScopes(batch, p.Columns, first.Add(offset))
			g.storeTransposed(panel, offset, width, columns, p.Depth[0], p.B)
		})
		return
	}
	batch.Loops(p.Depth, func(s *emit.Scope) {
		step := s.Resolve(sym.Flatten(sym.Exprs(p.Depth), sym.Sizes(p.Depth)))
		for offset := 0; offset < width; offset += g.lanes {
			lane := g.Lane(g.lanes).AddInt(offset)
			vector := s.WithFlat(p.Columns, first.Add(lane))
			if !g.columns.ModInt(width).Is(0) {
				vector = vector.Masked(g.firstLanes(g.lanes, g.columns.Sub(first).AddInt(-offset)))
			}
			panel.store(step.MulInt(width).Add(lane), vector.Value(p.B))
		}
	})
}
