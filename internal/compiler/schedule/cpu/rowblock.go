package cpu

import (
	"slices"

	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
)

// Two kinds of product keep the sums of a whole row block and one panel in scratch. If the panel is too deep for L2, the
// depth is cut into slices, each of which serves all the rows before the next is read. And if the result lies
// with its rows consecutive, as an image with the channels first does, the sums are transposed before the epilogue.

const (
	// deepBlockRows share each slice of a deep panel, so that fetching it is a small part of the time.
	deepBlockRows = 384
	// transposedBlockRows keep a block's sums and their transpose in L1.
	transposedBlockRows = 96
)

// isDeep reports whether a panel would not stay in L2 from one row tile to the next.
func (b *builder) isDeep(plan panelLayout) bool {
	const fewRows = 16 // They read each panel only once or twice anyway.
	p := b.nest.Product
	if plan.packsInKernel || b.Guards.AtMost(sym.Count(p.Depth), b.Caps.CacheBytes[1]/2/p.B.Tensor.Type.Bytes(plan.width)) {
		return false
	}
	return !b.Guards.AtMost(sym.Count(p.Rows), fewRows)
}

// withRowsConsecutive returns n with only those rows that lie together in its result, the others as batch
// indices. It returns nil unless there are many, and B is small enough to be read again for every few rows.
func (s scheduler) withRowsConsecutive(n *loop.Nest, plan panelLayout) *loop.Nest {
	p := *n.Product
	_, hasFixedDepth := sym.Count(p.Depth).Int()
	if !hasFixedDepth || plan.packsInKernel || plan.lanes > lineFloats || p.Result.Type.Bits() != 32 {
		return nil
	}
	first, run := consecutiveSuffix(p.Rows, n.Stores[0].Offset)
	isSmall := sym.AtMost(sym.Count(p.Depth).Mul(sym.Count(p.Columns)), sym.Const(s.caps.CacheBytes[1]/2/wordBytes))
	if !isSmall || sym.AtMost(run, sym.Const(transposedBlockRows/2)) {
		return nil
	}
	p.Batch = slices.Concat(p.Batch, p.Rows[:first])
	p.Rows = p.Rows[first:]
	m := *n
	m.Product = &p
	return &m
}

// consecutiveSuffix returns the position from which vars move through offset as one index, and that one's size.
func consecutiveSuffix(vars []*sym.Var, offset sym.Expr) (first int, run sym.Expr) {
	run = sym.Const(1)
	for first = len(vars); first > 0; first-- {
		step, _, linear := offset.Linear(vars[first-1])
		if !linear || !step.Equal(run) {
			break
		}
		run = run.Mul(vars[first-1].Size)
	}
	return first, run
}

// rowBlockKernel is a product whose work item is a row block times one panel.
type rowBlockKernel struct {
	*gemmKernel
	batch               *emit.Scope
	panel               sym.Expr
	startTile, endTile  sym.Expr
	startRow, blockRows sym.Expr
	maxRows             int
	sums                array // [row in the block, column in the panel]
}

// rowBlockGemm finishes the kernel. A row block has up to maxRows rows.
func (g *gemmKernel) rowBlockGemm(maxRows int, epilogue func(rowBlockKernel)) *emit.Launch {
	p := g.product
	maxTiles := max(maxRows/g.height, 1)
	g.rowBlocks = sym.Max(g.rowBlocks, g.tiles.CeilDivInt(maxTiles))
	r := rowBlockKernel{gemmKernel: g, maxRows: roundUp(maxTiles*g.height, g.lanes)}
	r.sums = g.newScratch(p.Result.Type, r.maxRows*g.panelWidth)
	cycles := g.tileCycles(sym.Count(p.Depth)).Mul(g.tilesPerRowBlock())
	counts := append(sym.Sizes(p.Batch), g.rowBlocks, g.columnTiles())
	return g.parallelFor(counts, cycles, func(item []sym.Expr) {
		rowBlock := item[len(p.Batch)]
		r.batch = g.Scope().WithAll(p.Batch, item[:len(p.Batch)])
		r.panel = last(item)
		r.startTile = g.computed(g.firstTile(rowBlock), g.tiles.AddInt(1))
		r.endTile = g.computed(g.firstTile(rowBlock.AddInt(1)), g.tiles.AddInt(1))
		r.startRow = g.computed(g.firstRow(r.startTile), g.rows.AddInt(1))
		r.blockRows = g.computed(g.firstRow(r.endTile).Sub(r.startRow), sym.Const(r.maxRows+1))
		r.multiplyInSlices()
		epilogue(r)
	})
}

// sumAt returns the offsets in sums of one vector of a row.
func (r rowBlockKernel) sumAt(row sym.Expr, vector int) sym.Expr {
	return row.MulInt(r.panelWidth).AddInt(vector * r.lanes).Add(r.Lane(r.lanes))
}

// multiplyInSlices fills sums. A slice is a range of the depth's first index, and takes up to a quarter of L2.
func (r rowBlockKernel) multiplyInSlices() {
	p, vectors := r.product, r.tileVectors()
	depth := sym.Sizes(p.Depth)
	innerSteps := sym.Product(depth[1:])
	sliceLength := max(r.Caps.CacheBytes[1]/4/p.B.Tensor.Type.Bytes(r.Guards.Class(innerSteps)*r.panelWidth), 1)
	isSliced := true
	if length, known := depth[0].Int(); known {
		sliceLength = ceilDiv(length, ceilDiv(length, sliceLength)) // as even as can be
		isSliced = sliceLength < length
	}

	// The rows that only fill up the last vector must be defined too.
	cleared := r.blockRows
	if isSliced {
		cleared = sym.Expr{}
	}
	r.Between(cleared, r.blockRows.CeilDivInt(r.lanes).MulInt(r.lanes), sym.Const(r.maxRows), func(row sym.Expr) {
		for v := range vectors {
			r.sums.store(r.sumAt(row, v), r.Bits(ir.Scalar(p.Result.Type), 0))
		}
	})
	panels := r.panelsOf(p.B, sym.Product(depth), r.batch, r.panel)
	r.Loop(depth[0].CeilDivInt(sliceLength), func(slice sym.Expr) {
		start := slice.MulInt(sliceLength)
		r.Between(r.startTile, r.endTile, r.tiles, func(tile sym.Expr) {
			r.withHeight(r.rowTiling, tile, func(first sym.Expr, height int) {
				m := r.elementMicrokernel(r.newRegisterTile(r.batch, first, height), panels, start)
				m.depth = loop.Replace(depth, 0, sym.Min(depth[0].Sub(start), sym.Const(sliceLength)))
				if isSliced {
					next := panels.offset(start.AddInt(sliceLength).Mul(innerSteps), 0)
					prefetch := panels.sharedPrefetcher(depthUnroll, next, innerSteps.MulInt(sliceLength), tile.Sub(r.startTile))
					m.prefetch = atFlatStep(depth, prefetch)
				}
				at := func(i int) sym.Expr { return r.sumAt(first.Sub(r.startRow).AddInt(i/vectors), i%vectors) }
				sums := r.zeros(m.accumulator, height*vectors)
				if isSliced {
					for i := range sums {
						sums[i] = r.sums.load(at(i))
					}
				}
				for i, sum := range r.depthLoops(m, nil, sums) {
					r.sums.store(at(i), sum)
				}
			})
		})
	})
}

// epilogueAlongColumns runs the epilogue on the sums as they lie.
func (r rowBlockKernel) epilogueAlongColumns() {
	r.epilogueOfRows(r.batch, r.sums, r.startRow, r.startRow.Add(r.blockRows), r.panel.MulInt(r.panelWidth), r.panelWidth)
}

// epilogueAlongRows transposes the sums, and runs the epilogue with vectors along the rows.
func (r rowBlockKernel) epilogueAlongRows() {
	p := r.product
	firstColumn := r.panel.MulInt(r.panelWidth)
	columns := sym.Min(r.columns.Sub(firstColumn), sym.Const(r.panelWidth))
	transposed := r.newScratch(p.Result.Type, r.panelWidth*r.maxRows)
	r.transposeArray(transposed, r.maxRows, r.sums, r.panelWidth, r.blockRows, columns)
	r.Between(sym.Expr{}, columns, sym.Const(r.panelWidth), func(j sym.Expr) {
		column := r.batch.WithFlat(p.Columns, r.computed(firstColumn.Add(j), r.columns))
		r.newVectorLoop(r.blockRows, r.lanes).each(column, func(s *emit.Scope, i sym.Expr) {
			sum := transposed.load(j.MulInt(r.maxRows).Add(i))
			s.WithFlat(p.Rows, r.startRow.Add(i)).Given(p.Result, sum).Store(r.nest.Stores...)
		})
	})
}
