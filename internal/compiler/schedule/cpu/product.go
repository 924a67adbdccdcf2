package cpu

import (
	"slices"

	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
)

// lightEpilogue is the weight up to which the stores are written out for each of a tile's registers.
const lightEpilogue = 16

// product is the matrix template. A is read where it lies, a scalar at a time,
// and B from panels. A work item is one band of rows times a block of panels.
// The bands of a block follow each other, so the block stays in the second
// cache while a band's part of A stays in the first.
type product struct {
	*kernel
	panels
	bands
	columns            sym.Expr
	depth              []sym.Expr
	group              int      // panels in one tile: several if the tile is low
	inPart, bandInPart sym.Expr // how many bands meet a block in a row, and which of them this is
	block              int      // groups in a work item
}

func (k *kernel) product(layout panels) *emit.Launch {
	n := k.nest.Product
	k.lanes = layout.lanes
	p := product{kernel: k, panels: layout, columns: sym.Count(n.Columns), depth: sym.Sizes(n.Depth), group: 1}
	if p.pairs {
		p.depth[len(p.depth)-1] = last(p.depth).DivInt(2)
	}
	most := tallest(k.Caps, p.width/p.panels.lanes)
	p.bands = k.newBands(sym.Count(n.Rows), most)
	if count, ok := p.columns.CeilDivInt(p.width).Int(); ok {
		widest := 4
		if p.decodes {
			widest = 2 // Each register of B needs three more to decode it.
		}
		for p.group = min(most/p.height, widest); count%p.group != 0; {
			p.group--
		}
	}
	groups := p.columns.CeilDivInt(p.group * p.width)
	p.chooseBlock(groups)

	stepCycles := max(p.height*p.group*p.width/p.panels.lanes/2, 4)
	cycles := sym.Product(p.depth).AddInt(4).MulInt(stepCycles).Mul(sym.Min(groups, sym.Const(p.block)))
	parts := p.chooseParts(groups)
	p.inPart = p.count.CeilDiv(parts)
	at := len(n.Batch)
	if at > 0 && p.sharesCacheLines(last(n.Batch)) {
		at--
	}
	counts := append(sym.Sizes(n.Batch[:at]), parts, groups.CeilDivInt(p.block), p.inPart)
	return k.eachItem(counts, cycles.Mul(sym.Count(n.Batch[at:])), func(item []sym.Expr) {
		batch, item := k.Scope().WithAll(n.Batch[:at], item[:at]), item[at:]
		band := item[0].Mul(p.inPart).Add(item[2])
		p.bandInPart = item[2]
		k.either(band, p.count, func() {
			batch.Loops(n.Batch[at:], func(batch *emit.Scope) { p.item(batch, item[1], k.Wrap(k.Index(band), p.count)) })
		}, func() {})
	})
}

// sharesCacheLines reports whether the results of neighbours along a batch index,
// such as the groups of a convolution, lie so close that they belong in one work item.
func (p *product) sharesCacheLines(v *sym.Var) bool {
	step, _, linear := p.nest.Stores[0].Offset.Linear(v)
	return linear && sym.AtMost(step, sym.Const(usualWidth))
}

// chooseParts returns into how many parts the bands are cut, each of which meets all the blocks.
// Threads then share out rows, as those of the neighbouring kernels do, but each reads all of B.
func (p *product) chooseParts(groups sym.Expr) sym.Expr {
	const fewestBands, usualBands = 8, 32
	depth := sym.Product(p.depth)
	if groups.CeilDivInt(p.block).Is(1) || p.Guards.AtMost(p.count, fewestBands) ||
		p.Guards.AtMost(p.bands.rows.Mul(depth.Add(p.columns)).Sub(depth.Mul(p.columns)), 0) {
		return sym.Const(1)
	}
	return p.count.CeilDivInt(2 * usualBands).MulInt(2)
}

// chooseBlock fills a third of the second cache, which leaves room for the next block and for A.
func (p *product) chooseBlock(groups sym.Expr) {
	const fewestItems, usualDepth = 16, 256
	depth, ok := sym.Product(p.depth).Int()
	if !ok {
		depth = usualDepth
		for !p.Guards.AtMost(sym.Product(p.depth), depth) {
			depth *= 4
		}
	}
	p.block = max(1, p.Caps.CacheBytes[1]/3/p.stored.Bytes(max(depth, 1)*p.group*p.width))
	if total, ok := groups.Int(); ok {
		blocks := ceilDiv(total, p.block)
		if p.Guards.AtMost(p.count.Mul(sym.Count(p.nest.Product.Batch)), fewestItems/2) {
			blocks = max(blocks, fewestItems/2)
		}
		p.block = ceilDiv(total, blocks)
	}
	if p.block > 2 {
		p.block += p.block % 2 // The stores take two panels at once.
	}
}

func (p *product) item(batch *emit.Scope, block, band sym.Expr) {
	n, lanes, width := p.nest.Product, p.panels.lanes, p.group*p.width
	vectors := width / lanes
	eachGroup := func(body func(group sym.Expr)) { p.stretch(block, p.block, p.columns.CeilDivInt(width), body) }
	rowsFrom := func(first sym.Expr, height int) []*emit.Scope {
		rows := make([]*emit.Scope, height)
		for r := range rows {
			rows[r] = batch.WithFlat(n.Rows, first.AddInt(r))
		}
		return rows
	}
	if p.columns.ModInt(width).Is(0) && weight(p.nest.Epilogue()) <= lightEpilogue {
		p.withHeight(p.bands, band, func(first sym.Expr, height int) {
			rows := rowsFrom(first, height)
			eachGroup(func(group sym.Expr) {
				p.prefetchNextBand(batch, first, height, group)
				for i, sum := range p.sums(batch, rows, group) {
					p.finish(rows[i/vectors], p.columnsOf(group, i%vectors), sum)
				}
			})
		})
		return
	}

	// The sums of the whole item wait in scratch, so that the stores are written only once.
	stride := p.block * width
	sums := p.newScratch(n.Result.Type, p.height*stride)
	p.withHeight(p.bands, band, func(first sym.Expr, height int) {
		rows := rowsFrom(first, height)
		eachGroup(func(group sym.Expr) {
			p.prefetchNextBand(batch, first, height, group)
			for i, sum := range p.sums(batch, rows, group) {
				sums.store(group.Sub(block.MulInt(p.block)).MulInt(width).AddInt(i/vectors*stride+i%vectors*lanes).Add(p.Lane(lanes)), sum)
			}
		})
	})
	first, start := p.Wrap(p.Index(p.first(band)), p.bands.rows), block.MulInt(stride)
	columns := p.newLine(sym.Min(p.columns.Sub(start), sym.Const(stride)), p.wideLanes(sym.Const(stride), 4))
	if p.columns.ModInt(stride).Is(0) {
		columns.size = sym.Const(stride)
	}
	for columns.wide > lanes && !p.storesConsecutively(start.Add(columns.at(sym.NewIndex("i", columns.wideVectors()).Expr()))) {
		columns.wide /= 2
	}
	columns.ragged = !p.columns.ModInt(lanes).Is(0)
	p.Between(first, p.first(band.AddInt(1)), p.bands.rows, func(r sym.Expr) {
		columns.each(batch.WithFlat(n.Rows, r), func(row *emit.Scope, column sym.Expr) {
			p.finish(row, start.Add(column), sums.load(r.Sub(first).MulInt(stride).Add(column)))
		})
	})
}

// storesConsecutively reports whether a vector of columns lies together wherever it is stored.
func (p *product) storesConsecutively(columns sym.Expr) bool {
	s := p.Scope().WithFlat(p.nest.Product.Columns, columns)
	return !slices.ContainsFunc(p.nest.Stores, func(store loop.Store) bool {
		_, ok := p.Consecutive(s.Resolve(store.Offset))
		return !ok
	})
}

// prefetchNextBand asks for what the stores of the same tile in the next band read and write.
func (p *product) prefetchNextBand(batch *emit.Scope, first sym.Expr, height int, group sym.Expr) {
	n := p.nest.Product
	if len(n.Rows) == 0 || p.Guards.AtMost(sym.Count(p.nest.Points()), p.Caps.CacheBytes[1]/8) {
		return
	}
	elements := p.nest.Epilogue().Reads()
	for _, store := range p.nest.Stores {
		elements = append(elements, store.Buffer.At(store.Offset))
	}
	for _, e := range elements {
		if e.Kind != loop.Element || !e.DependsOn(n.Rows...) || !e.DependsOn(n.Columns...) || !e.Index[0].IsAffine() {
			continue
		}
		for row := range height {
			for column := 0; column < p.group*p.width; column += usualWidth {
				s := batch.WithFlat(n.Rows, first.AddInt(height+row)).WithFlat(n.Columns, group.MulInt(p.group*p.width).AddInt(column))
				array{p.kernel, p.Memory(e.Tensor), e.Tensor.Type}.prefetch(s.Resolve(e.Index[0]))
			}
		}
	}
}

func (p *product) finish(row *emit.Scope, column sym.Expr, sum *ir.Value) {
	n := p.nest.Product
	row.WithFlat(n.Columns, column).Given(n.Result, sum).Store(p.nest.Stores...)
}

// atDepth binds the depth of a tile in s. Of a pair, step is 0 or 1.
func (p *product) atDepth(s *emit.Scope, depth []sym.Expr, step int) *emit.Scope {
	if p.pairs {
		depth = loop.Replace(depth, len(depth)-1, last(depth).MulInt(2).AddInt(step))
	}
	return s.WithAll(p.nest.Product.Depth, depth)
}

// columnsOf returns the columns in register v of a tile's row.
func (p *product) columnsOf(group sym.Expr, v int) sym.Expr {
	return group.MulInt(p.group * p.width).AddInt(v * p.panels.lanes).Add(p.Lane(p.panels.lanes))
}

func (p *product) sums(batch *emit.Scope, rows []*emit.Scope, group sym.Expr) []*ir.Value {
	if p.decodes && len(rows) == 1 {
		return p.decodeRow(rows[0], group)
	}
	return p.multiply(p.tile(batch, rows, group))
}

func (p *product) tile(batch *emit.Scope, rows []*emit.Scope, group sym.Expr) tile {
	n, lanes := p.nest.Product, p.panels.lanes
	perPanel := p.width / lanes
	t := tile{rows: len(rows), vectors: p.group * perPanel, sum: ir.Scalar(n.Result.Type).WithLanes(lanes), depth: p.depth, pairs: p.pairs}
	t.a = func(row int, depth []sym.Expr) *ir.Value {
		if p.pairs {
			return p.pairOfA(func(step int) *emit.Scope { return p.atDepth(rows[row], depth, step) })
		}
		return p.atDepth(rows[row], depth, 0).Value(n.A)
	}
	if p.decodes {
		t.b = func(v int, depth []sym.Expr) *ir.Value {
			return p.atDepth(batch.WithFlat(n.Columns, p.columnsOf(group, v)), depth, 0).Value(n.B)
		}
		return t
	}
	packed, panelSize := array{p.kernel, p.Memory(n.B.Tensor), p.stored}, sym.Product(p.depth).MulInt(p.width)
	// Past the last column B is zero, which its own expression does not know.
	firstColumn := batch.WithAll(n.Columns, make([]sym.Expr, len(n.Columns)))
	offset := func(depth []sym.Expr) sym.Expr {
		return p.atDepth(firstColumn, depth, 0).Resolve(n.B.Index[0]).Add(group.MulInt(p.group).Mul(panelSize))
	}
	t.b = func(v int, depth []sym.Expr) *ir.Value {
		return packed.load(offset(depth).Add(panelSize.MulInt(v / perPanel)).AddInt(v % perPanel * lanes).Add(p.Lane(lanes)))
	}
	if share := p.prefetchShare(); share > 0 {
		// The first bands fetch a part each of the same panel in the next block.
		part := sym.Min(p.bandInPart, sym.Const(ceilDiv(p.width, share)-1)).Mul(sym.Product(p.depth))
		next := offset(make([]sym.Expr, len(p.depth))).Add(panelSize.MulInt(p.block))
		t.prefetch = func(depth []sym.Expr) {
			packed.prefetch(next.Add(part.Add(sym.Flatten(depth, p.depth)).MulInt(share)))
		}
	}
	return t
}

// prefetchShare returns how many elements of the next block a tile fetches for each step of its depth, or 0.
func (p *product) prefetchShare() int {
	const mostBands = 64 // With more, the first band's wait is nothing beside the others' work.
	if p.group > 1 || p.columns.CeilDivInt(p.block*p.width).Is(1) || !p.Guards.AtMost(p.inPart, mostBands) {
		return 0
	}
	shares := []int{1, 2, 4}
	i := slices.IndexFunc(shares, func(share int) bool { return !p.Guards.AtMost(p.inPart, ceilDiv(p.width, share)-1) })
	if i < 0 {
		return 0
	}
	return shares[i]
}
