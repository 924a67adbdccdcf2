package gpu

import (
	"math"
	"slices"

	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/tensor"
)

// problem is a matrix product as the templates see it: for each point of batch,
// a's rows times b's rows. The result runs along b's where it can.
type problem struct {
	job
	nest  *loop.Nest
	elem  tensor.DType // holds the operands' values
	batch []*sym.Var
	a, b  operand
	// part shares the depth among groups. It is the first of batch, or nil.
	part *sym.Var
}

// tile is one way to compute a problem: the block of results that a group takes,
// the depth of one step, and what the cost model must know.
type tile struct {
	rows, columns, depth int
	rate                 float64 // multiply-adds in a cycle of a multiprocessor
	latency              float64 // the fewest cycles of a step
	resident             int     // groups that a multiprocessor holds
	overlapped           bool    // one tile's results are stored while the next is computed
	build                func(*problem, tile) *emit.Launch
}

// tiles returns the choices of the best template that takes the problem.
func (p *problem) tiles() []tile {
	for _, template := range []func() []tile{p.warpgroupTiles, p.warpTiles, p.cooperativeTiles} {
		if tiles := template(); len(tiles) > 0 {
			return tiles
		}
	}
	return p.scalarTiles()
}

func (j job) product(n *loop.Nest) []*emit.Launch {
	const shallow = 4 // a depth that is not worth a tile
	product := n.Product
	if j.guards.AtMost(sym.Count(product.Depth), shallow) {
		return j.schedule(n.WithoutProduct())
	}
	if j.guards.AtMost(sym.Min(sym.Count(product.Rows), sym.Count(product.Columns)), 1) {
		return j.schedule(j.asRows(n))
	}
	p := j.newProblem(n)
	return p.launches(p.cheapest())
}

// asRows returns a product with one row or one column as a reduction, which runs at the speed of memory.
func (j job) asRows(n *loop.Nest) *loop.Nest {
	p := n.Product
	axes := n.Points()
	if j.guards.AtMost(sym.Count(p.Columns), 1) {
		axes = slices.Concat(p.Batch, p.Columns, p.Rows)
	}
	return n.ProductAsRows(axes)
}

func (j job) newProblem(n *loop.Nest) *problem {
	product := n.Product
	p := &problem{
		job: j, nest: n, elem: product.Operand, batch: product.Batch,
		a: newOperand(product.A, product.Rows, product.Depth), b: newOperand(product.B, product.Columns, product.Depth),
	}
	if out := n.Stores[0].Offset; runsAlong(out, product.Rows...) && !runsAlong(out, product.Columns...) {
		p.a, p.b = p.b, p.a
	}
	// A warpgroup takes 64 rows but as few as 32 columns. Beside a long depth, scattered stores cost little.
	if j.caps.GroupMatrix && isHalf(p.elem) && p.class(p.a.outer) <= 32 && p.class(p.b.outer) > 32 && p.class(p.a.depth) >= 512 {
		p.a, p.b = p.b, p.a
	}
	p.a.orderOuter()
	return p
}

// cheapest returns the tile, and the parts to share the depth in, that should take the fewest cycles.
func (p *problem) cheapest() (best tile, parts int) {
	least := math.Inf(1)
	for _, t := range p.tiles() {
		for _, n := range p.partings(t) {
			if cycles := p.cycles(t, n); cycles < least {
				least, best, parts = cycles, t, n
			}
		}
	}
	return best, parts
}

// partings lists the numbers of parts that are worth trying: those that leave no part empty.
func (p *problem) partings(t tile) []int {
	steps := ceilDiv(p.class(p.a.depth), t.depth)
	return slices.DeleteFunc([]int{1, 2, 3, 4, 6, 8, 12, 16, 32, 64, 128}, func(n int) bool {
		return n > 1 && (steps < 2*n || ceilDiv(steps, n)*(n-1) >= steps || p.tileCount(t)*n > 2*p.caps.Multiprocessors*t.resident)
	})
}

func (p *problem) tileCount(t tile) int {
	return p.class(p.batch) * ceilDiv(p.class(p.a.outer), t.rows) * ceilDiv(p.class(p.b.outer), t.columns)
}

// cycles estimates a product's time. The constants were fitted on an H200.
func (p *problem) cycles(t tile, parts int) float64 {
	const (
		fetchRate   = 52.0 // bytes from the cache in a cycle of a multiprocessor
		memoryRate  = 18.0 // bytes from memory, likewise
		cacheBytes  = 64 << 20
		storeRate   = 11.0   // results stored, likewise
		tileCost    = 800.0  // of starting and ending a tile
		partialRate = 1.4    // partial sums stored and read back in a cycle of a multiprocessor
		launchCost  = 2500.0 // of the kernel that sums the parts
	)
	processors := p.caps.Multiprocessors
	tiles := ceilDiv(p.tileCount(t)*parts, processors) // for each multiprocessor
	steps := float64(ceilDiv(p.class(p.a.depth), t.depth*parts))
	results := float64(t.rows * t.columns)
	fetch := float64(p.elem.Bytes((t.rows+t.columns)*t.depth)) / fetchRate
	step := max(results*float64(t.depth)/t.rate+fetch/4, fetch, t.latency/float64(min(tiles, t.resident)))
	multiply, store := steps*step, results/storeRate
	if parts == 1 && p.nest.Epilogue().Contains(loop.Function) {
		store *= 2
	}
	store += tileCost
	total := float64(tiles) * (multiply + store)
	if t.overlapped || t.resident > 1 {
		total = float64(tiles)*max(multiply, store) + min(multiply, store)
	}
	batch, rows, columns := float64(p.class(p.batch)), float64(p.class(p.a.outer)), float64(p.class(p.b.outer))
	bytes := batch * (rows + columns) * float64(p.elem.Bytes(p.class(p.a.depth)))
	if _, when, _ := p.a.value.Read(); when == nil && bytes > cacheBytes { // Below the time that memory takes, little is gained.
		total = max(total, 0.9*bytes/memoryRate/float64(processors)+0.1*total)
	}
	if parts > 1 {
		total += launchCost + float64(parts)*batch*rows*columns/partialRate/float64(processors)
	}
	return total
}

// launches builds the product. With the depth in parts, each part's sums go to
// scratch, and a second kernel adds them in order: the same bits every time.
func (p *problem) launches(t tile, parts int) []*emit.Launch {
	if parts == 1 {
		return []*emit.Launch{t.build(p, t)}
	}
	result, axes := p.nest.Product.Result, slices.Concat(p.batch, p.a.outer, p.b.outer)
	count := sym.Count(axes)
	scratch := loop.NewBuffer("partial sums", result.Type, count.MulInt(parts))
	offset := func(part sym.Expr) sym.Expr {
		return part.Mul(count).Add(sym.Flatten(sym.Exprs(axes), sym.Sizes(axes)))
	}

	partial, nest := *p, *p.nest
	partial.nest, partial.part = &nest, sym.NewIndex("part", sym.Const(parts))
	partial.batch = slices.Concat([]*sym.Var{partial.part}, p.batch)
	nest.Stores = []loop.Store{{Buffer: scratch, Offset: offset(partial.part.Expr()), Value: result}}

	whole := loop.Sum(sym.Consts(parts), func(part []sym.Expr) *loop.Expr { return scratch.At(offset(part[0])) })
	return []*emit.Launch{t.build(&partial, t), p.elementWise(p.nest.StoresWith(axes, result, whole))}
}

// place is one tile of a problem, inside a kernel.
type place struct {
	scope              *emit.Scope // binds the batch
	row, column, depth sym.Expr    // where the tile starts
}

// steps returns how many steps along the depth each tile takes.
func (p *problem) steps(t tile) sym.Expr {
	steps := sym.Count(p.a.depth).CeilDivInt(t.depth)
	if p.part != nil {
		return steps.CeilDiv(p.part.Size)
	}
	return steps
}

// grid orders the tiles: by batch, by band of columns, by row and within the
// band. Tiles that run at the same time then share most of what they read.
func (p *problem) grid(t tile) []sym.Expr {
	const widestBand = 12
	columns := sym.Count(p.b.outer).CeilDivInt(t.columns)
	bands, band := sym.Const(1), columns
	if n, ok := columns.Int(); ok {
		for width := widestBand; width >= 4 && bands.Is(1); width-- {
			if n%width == 0 && n > widestBand {
				bands, band = sym.Const(n/width), sym.Const(width)
			}
		}
	}
	return []sym.Expr{sym.Count(p.batch), bands, sym.Count(p.a.outer).CeilDivInt(t.rows), band}
}

// place returns the tile with the given number.
func (p *problem) place(k *kernel, t tile, number sym.Expr) place {
	grid := p.grid(t)
	index := sym.Unflatten(number, grid)
	at := place{
		scope: k.Scope().WithFlat(p.batch, index[0]),
		row:   index[2].MulInt(t.rows), column: index[1].Mul(grid[3]).Add(index[3]).MulInt(t.columns),
	}
	if p.part != nil {
		at.depth = at.scope.Resolve(p.part.Expr()).Mul(p.steps(t)).MulInt(t.depth)
	}
	return at
}

// eachTile finishes the kernel, with a group for each tile.
func (p *problem) eachTile(k *kernel, t tile, body func(place)) *emit.Launch {
	return k.eachGroup(sym.Product(p.grid(t)), func(group sym.Expr) { body(p.place(k, t, group)) })
}

// results is the store hook. It prepares the nest's stores for sums, which lie along
// a row of the tile from a column that is a multiple of their lanes.
func (p *problem) results(k *kernel, at place, row, column sym.Expr, sums *ir.Value) []emit.Pending {
	s := k.bind(at.scope, p.a.outer, at.row.Add(row), 1)
	s = k.bind(s, p.b.outer, at.column.Add(column), sums.Type.Lanes)
	return s.Given(p.nest.Product.Result, sums).Prepare(p.nest.Stores...)
}
