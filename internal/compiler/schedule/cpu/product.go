package cpu

import (
	"slices"

	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/loop"
	"github.com/weft/weft/internal/sym"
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
	columns sym.Expr
	depth   []sym.Expr
	group   int // panels in one tile: several if the tile is low
	block   int // groups in a work item
}

func (k *kernel) product(layout panels) *emit.Launch {
	n := k.nest.Product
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
	counts := append(sym.Sizes(n.Batch), groups.CeilDivInt(p.block), p.count)
	return k.eachItem(counts, cycles, func(item []sym.Expr) {
		batch, band := k.Scope().WithAll(n.Batch, item[:len(n.Batch)]), last(item)
		p.item(batch, band, func(body func(group sym.Expr)) { k.stretch(item[len(n.Batch)], p.block, groups, body) })
	})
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
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }

func (p *product) item(batch *emit.Scope, band sym.Expr, eachGroup func(func(group sym.Expr))) {
	n, lanes, width := p.nest.Product, p.panels.lanes, p.group*p.width
	vectors := width / lanes
	rowsFrom := func(first sym.Expr, height int) []*emit.Scope {
		rows := make([]*emit.Scope, height)
		for r := range rows {
			rows[r] = batch.WithFlat(n.Rows, first.AddInt(r))
		}
		return rows
	}
	if p.columns.ModInt(width).Is(0) && p.epilogueWeight() <= lightEpilogue {
		p.withHeight(p.bands, band, func(first sym.Expr, height int) {
			rows := rowsFrom(first, height)
			eachGroup(func(group sym.Expr) {
				for i, sum := range p.sums(batch, rows, band, group) {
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
			for i, sum := range p.sums(batch, rows, band, group) {
				sums.store(group.ModInt(p.block).MulInt(width).AddInt(i/vectors*stride+i%vectors*lanes).Add(p.Lane(lanes)), sum)
			}
		})
	})
	first := p.Wrap(p.Index(p.first(band)), p.bands.rows)
	p.between(first, p.first(band.AddInt(1)), p.bands.rows, func(r sym.Expr) {
		row := batch.WithFlat(n.Rows, r)
		eachGroup(func(group sym.Expr) {
			start, waiting := group.MulInt(width), r.Sub(first).MulInt(stride).Add(group.ModInt(p.block).MulInt(width))
			finish := func(s *emit.Scope, column sym.Expr) { p.finish(s, start.Add(column), sums.load(waiting.Add(column))) }
			whole := func() {
				wide := lanes
				if width%(2*lanes) == 0 && p.consecutive(2*lanes) {
					wide *= 2
				}
				p.Loop(sym.Const(width/wide), func(i sym.Expr) { finish(row, i.MulInt(wide).Add(p.Lane(wide))) })
			}
			p.either(group, p.columns.DivInt(width), whole, func() {
				left := p.columns.ModInt(width)
				p.Loop(left.CeilDivInt(lanes), func(i sym.Expr) {
					finish(row.Tail(p.firstLanes(lanes, left.Sub(i.MulInt(lanes)))), i.MulInt(lanes).Add(p.Lane(lanes)))
				})
			})
		})
	})
}

// consecutive reports whether vectors of columns stay within the last of their indices.
func (p *product) consecutive(lanes int) bool {
	columns := p.nest.Product.Columns
	return len(columns) == 1 || last(columns).Size.ModInt(lanes).Is(0)
}

func (p *product) epilogueWeight() int {
	stores := *p.nest
	stores.Product = nil
	return weight(&stores)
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

func (p *product) sums(batch *emit.Scope, rows []*emit.Scope, band, group sym.Expr) []*ir.Value {
	if p.decodes && len(rows) == 1 {
		return p.decodeRow(rows[0], group)
	}
	return p.multiply(p.tile(batch, rows, band, group))
}

func (p *product) tile(batch *emit.Scope, rows []*emit.Scope, band, group sym.Expr) tile {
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
		part := sym.Min(band, sym.Const(ceilDiv(p.width, share)-1)).Mul(sym.Product(p.depth))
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
	if p.group > 1 || p.columns.CeilDivInt(p.block*p.width).Is(1) || !p.Guards.AtMost(p.count, mostBands) {
		return 0
	}
	shares := []int{1, 2, 4}
	i := slices.IndexFunc(shares, func(share int) bool { return !p.Guards.AtMost(p.count, ceilDiv(p.width, share)-1) })
	if i < 0 {
		return 0
	}
	return shares[i]
}
