package gpu

import (
	"slices"

	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/tensor"
)

// gemm is a matrix product as the tiles see it: for each point of batch, a's rows
// times b's rows. The result is contiguous along b's where it can be. A convolution
// is an implicit GEMM: its a computes the address of each pixel as it is loaded.
type gemm struct {
	job
	nest  *loop.Nest
	elem  tensor.DType // holds the operands' values
	batch []*sym.Var
	a, b  operand
	// split counts the shares of the depth under split-K. It is the first of batch, or nil.
	split *sym.Var
	// parts is set if float32 operands are multiplied as sums of bfloat16 parts. It holds b's.
	parts *operandParts
}

// tile is one way to compute a gemm: the block of results that a group takes,
// the depth of one step of its main loop, and what the cost model must know.
type tile struct {
	rows, columns, depth int
	rate                 float64 // multiply-adds in a cycle of a multiprocessor
	latency              float64 // the fewest cycles of a step
	scattersStores       bool    // to an unaligned output, its stores are not coalesced
	resident             int     // groups that a multiprocessor holds
	overlapped           bool    // one tile's epilogue runs during the next one's main loop
	ownCycles            float64 // of the whole product, for a tile that has its own cost model and takes no split-K
	build                func(*gemm, tile) *emit.Launch
}

// stagedType returns the type in which tensor cores read an operand.
func (p *gemm) stagedType(o operand) tensor.DType {
	if _, raw := p.nest.Product.Attr.(rawCodes); raw {
		element, _, _ := o.value.Read()
		return element.Tensor.Type
	}
	return p.elem
}

// instruction returns the form of a matrix instruction that multiplies the operands as they are, if there is one.
func (p *gemm) instruction(op ir.Op) (ir.MatrixInstruction, bool) {
	_, raw := p.nest.Product.Attr.(rawCodes)
	in, ok := p.caps.Matrix(op, p.stagedType(p.a), p.stagedType(p.b))
	return in, ok && (raw || p.elem.IsFloat())
}

// tiles returns the choices of the best kind of tile that takes the product.
func (p *gemm) tiles() []tile {
	if p.wastesMatrices() {
		return p.scalarTiles()
	}
	if tiles := p.fragmentTiles(); len(tiles) > 0 || p.parts != nil && !p.caps.AsyncCopy {
		return slices.Concat(tiles, p.cooperativeTiles(), p.slicedTiles())
	}
	if p.parts != nil {
		return p.partTiles()
	}
	kinds := []func() []tile{p.gatheringTiles, p.warpgroupTiles, p.warpTiles, p.cooperativeTiles, p.dotTiles}
	for _, kind := range kinds {
		if tiles := kind(); len(tiles) > 0 {
			return tiles
		}
	}
	return p.scalarTiles()
}

// wastesMatrices reports whether a product of 16-bit floats has a side so short, and rows so unaligned or few, that
// multiply-adds beat Vulkan's matrices. On an H100 they were up to 5 times as fast, and at worst 1.3 times as slow.
func (p *gemm) wastesMatrices() bool {
	const short, narrow = chunkLanes, 64
	if !hasTensorCores(p.caps, p.elem) || hasGatheringTiles(p.caps, p.elem) {
		return false
	}
	if p.sizeClass(p.a.depth) <= short {
		return p.storeLanes(chunkLanes) == 1 || p.sizeClass(p.a.outer) <= narrow
	}
	small, large := p.a, p.b
	if p.sizeClass(small.outer) > p.sizeClass(large.outer) {
		small, large = large, small
	}
	isThin := p.sizeClass(small.outer) <= short && p.sizeClass(large.outer) > narrow
	return isThin && large.isUnaligned(p.guards, chunkLanes/2)
}

func (j job) product(n *loop.Nest) []*emit.Launch {
	const shallowDepth = 4     // not worth a tile
	const shallowGemvDepth = 7 // less than a vector, and so not worth sharing among threads
	product := n.Product
	if launches := j.withFewRows(n); launches != nil {
		return launches
	}
	if weights := packedWeightsOf(product); weights != nil {
		return j.expandedProduct(n, weights)
	}
	isGemv := j.guards.AtMost(sym.Min(sym.Count(product.Rows), sym.Count(product.Columns)), 1)
	depth := sym.Count(product.Depth)
	if j.guards.AtMost(depth, shallowDepth) || isGemv && j.guards.AtMost(depth, shallowGemvDepth) {
		return j.schedule(n.StoresWith(inOutputOrder(n), product.Result, product.Sum()))
	}
	if isGemv {
		return j.schedule(j.asGemv(n))
	}
	p := j.newGemm(n)
	if p.isSmallBatched() {
		return []*emit.Launch{p.smallBatched()}
	}
	if launches := j.onBytes(n); launches != nil {
		return launches
	}
	p = p.orInParts()
	if other := j.asKn2row(n); other != nil && other.cycles() < p.cycles(p.cheapest()) {
		return other.launches()
	}
	return p.launches(p.cheapest())
}

// orInParts returns the cheapest of p and its forms in bfloat16 parts.
func (p *gemm) orInParts() *gemm {
	best := p
	for _, other := range p.inParts() {
		if other.cycles(other.cheapest()) < best.cycles(best.cheapest()) {
			best = other
		}
	}
	return best
}

// inOutputOrder returns the points of a product with the one that the output is contiguous along last.
func inOutputOrder(n *loop.Nest) []*sym.Var {
	p := n.Product
	if !isContiguous(n.Stores[0].Offset, p.Rows...) {
		return n.Points()
	}
	inner := len(p.Rows) - 1
	return slices.Concat(p.Batch, p.Rows[:inner], p.Columns, p.Rows[inner:])
}

// asGemv returns a product with one row or one column as a reduction, which runs at the speed of memory.
func (j job) asGemv(n *loop.Nest) *loop.Nest {
	p := n.Product
	if j.guards.AtMost(sym.Count(p.Columns), 1) {
		return n.ProductAsRows(slices.Concat(p.Batch, p.Columns, p.Rows))
	}
	return oneRow(n)
}

func (j job) newGemm(n *loop.Nest) *gemm {
	product := n.Product
	p := &gemm{
		job:   j,
		nest:  n,
		elem:  product.Operand,
		batch: product.Batch,
		a:     newOperand(product.A, product.Rows, product.Depth),
		b:     newOperand(product.B, product.Columns, product.Depth),
	}
	out := n.Stores[0].Offset
	if isContiguous(out, product.Rows...) && !isContiguous(out, product.Columns...) {
		p.a, p.b = p.b, p.a
	}
	if p.wantsRowsAsColumns() {
		p.a, p.b = p.b, p.a
	}
	p.a.sortOuterByStride()
	p.noteReuse(&p.a, p.b)
	p.noteReuse(&p.b, p.a)
	return p
}

// noteReuse marks o if it is a convolution's image, which neighbouring taps read again. It is reused if it is so large
// a share of what the product loads that it should stay in the first-level cache. On an H200 that made 7x7 windows and
// narrow outputs up to 1.6 times as fast. It made ResNet-50 1% slower, and a 3x3 window of stride 2 up to 18%.
func (p *gemm) noteReuse(o *operand, other operand) {
	const smallWindow, narrow = 9, 96
	const fewLoads = 3 // of each element
	element, mask, plain := o.value.Read()
	if !plain || len(o.depth) < 2 {
		return
	}
	loaded := sym.Count(o.outer).Mul(sym.Count(o.depth))
	if mask == nil && p.guards.AtMost(loaded.Sub(element.Tensor.Count()), 0) {
		return
	}
	beyondFew := loaded.Mul(sym.Count(p.batch)).Sub(element.Tensor.Count().MulInt(fewLoads))
	if p.hasWidePixels() && p.guards.AtMost(beyondFew, 0) {
		o.strided = true
		return
	}
	taps := sym.Count(o.depth[:len(o.depth)-1])
	o.reused = !p.guards.AtMost(taps, smallWindow) || p.guards.AtMost(sym.Count(other.outer), narrow)
}

// hasWidePixels reports whether a convolution's channels fill a cache line.
func (p *gemm) hasWidePixels() bool {
	return !p.guards.AtMost(last(p.a.depth).Size, lineLanes(p.elem)-1)
}

// wantsRowsAsColumns reports whether there are so few rows that they belong on the narrow
// side of a warpgroup's tile, which has 64 rows but as few as 32 columns.
func (p *gemm) wantsRowsAsColumns() bool {
	const fewRows = 32
	const longDepth = 512 // beside which scattered stores cost little
	if _, ok := p.instruction(ir.GroupMultiply); !ok {
		return false
	}
	isNarrow := p.sizeClass(p.a.outer) <= fewRows && p.sizeClass(p.b.outer) > fewRows
	return (isNarrow || p.hasAwkwardFilters()) && p.sizeClass(p.a.depth) >= longDepth
}

// hasAwkwardFilters reports whether a is 65 to 96 filters of a convolution. They suit a tile of 96 columns, and as rows
// would be padded to 128. With a stride of 2, the columns were 1.2 to 1.3 times as fast on an H100.
func (p *gemm) hasAwkwardFilters() bool {
	const mostFilters = 96
	filters := p.sizeClass(p.a.outer)
	isAwkward := filters > wgmmaRows && filters <= mostFilters && p.sizeClass(p.b.outer) > mostFilters
	return isAwkward && len(p.a.depth) > 1 && !p.a.transposed && p.hasWidePixels()
}

// launches builds the product.
func (p *gemm) launches(t tile, splits int) []*emit.Launch {
	if p.parts != nil {
		return append(p.schedule(p.parts.nest), p.multiply(t, splits)...)
	}
	return p.multiply(t, splits)
}

// multiply builds the tile's kernel. Under split-K each split's sums go to scratch, and a
// second kernel adds them in order, which unlike atomics gives the same bits every time.
func (p *gemm) multiply(t tile, splits int) []*emit.Launch {
	if splits == 1 {
		return []*emit.Launch{t.build(p, t)}
	}
	result := p.nest.Product.Result
	axes := slices.Concat(p.batch, p.a.outer, p.b.outer)
	count := sym.Count(axes)
	scratch := loop.NewBuffer("partial sums", result.Type, count.MulInt(splits))
	offset := func(split sym.Expr) sym.Expr {
		return split.Mul(count).Add(sym.Flatten(sym.Exprs(axes), sym.Sizes(axes)))
	}

	partial := *p
	partial.split = sym.NewIndex("split", sym.Const(splits))
	partial.batch = slices.Concat([]*sym.Var{partial.split}, p.batch)
	nest := *p.nest
	nest.Stores = []loop.Store{{Buffer: scratch, Offset: offset(partial.split.Expr()), Value: result}}
	partial.nest = &nest

	whole := loop.Sum(sym.Consts(splits), func(split []sym.Expr) *loop.Expr { return scratch.At(offset(split[0])) })
	return []*emit.Launch{t.build(&partial, t), p.elementWise(p.nest.StoresWith(axes, result, whole))}
}

// tileOrigin is where one tile of a gemm starts, inside a kernel.
type tileOrigin struct {
	scope              *emit.Scope // binds the batch
	row, column, depth sym.Expr
}

// steps returns how many steps along the depth each tile takes.
func (p *gemm) steps(t tile) sym.Expr {
	steps := sym.Count(p.a.depth).CeilDivInt(t.depth)
	if p.split != nil {
		return steps.CeilDiv(p.split.Size)
	}
	return steps
}

// depthAt returns where a step of a tile starts. A convolution with many channels takes each block
// of them through all the taps before the next block, so that the pixels are still in the cache.
func (p *gemm) depthAt(t tile, at tileOrigin, step sym.Expr) sym.Expr {
	inOrder := at.depth.Add(step.MulInt(t.depth))
	if !p.a.reused && !p.b.reused && !p.a.strided && !p.b.strided {
		return inOrder
	}
	channels := last(p.a.depth)
	sizes, fixed := sym.Ints([]sym.Expr{sym.Count(p.a.depth[:len(p.a.depth)-1]), channels.Size})
	if !fixed || sizes[1]%t.depth != 0 {
		return inOrder
	}
	taps, blocks := sizes[0], sizes[1]/t.depth
	step = inOrder.DivInt(t.depth)
	excess := step.DivInt(taps * blocks) // Under split-K, the last steps may lie past the end.
	block, tap := step.DivInt(taps).ModInt(blocks), step.ModInt(taps)
	return excess.MulInt(taps).Add(tap).MulInt(blocks).Add(block).MulInt(t.depth)
}

// grid gives the order of the tiles (their rasterisation): by batch, by band of columns, by row
// and within the band. Tiles that run at the same time then share most of what they read in the cache.
func (p *gemm) grid(t tile) []sym.Expr {
	const widestBand, narrowestBand = 12, 4 // in tiles
	batch := sym.Count(p.batch)
	rows := sym.Count(p.a.outer).CeilDivInt(t.rows)
	columns := sym.Count(p.b.outer).CeilDivInt(t.columns)
	if n, fixed := columns.Int(); fixed && n > widestBand {
		for width := widestBand; width >= narrowestBand; width-- {
			if n%width == 0 {
				return []sym.Expr{batch, sym.Const(n / width), rows, sym.Const(width)}
			}
		}
	}
	return []sym.Expr{batch, sym.Const(1), rows, columns}
}

// origin returns where the tile with the given number starts.
func (p *gemm) origin(k *kernelBuilder, t tile, number sym.Expr) tileOrigin {
	grid := p.grid(t)
	index := sym.Unflatten(number, grid)
	at := tileOrigin{
		scope:  k.Scope().WithFlat(p.batch, index[0]),
		row:    index[2].MulInt(t.rows),
		column: index[1].Mul(grid[3]).Add(index[3]).MulInt(t.columns),
	}
	if p.split != nil {
		at.depth = at.scope.Resolve(p.split.Expr()).Mul(p.steps(t)).MulInt(t.depth)
	}
	return at
}

// eachTile finishes the kernel, with a group for each tile.
func (p *gemm) eachTile(k *kernelBuilder, t tile, body func(tileOrigin)) *emit.Launch {
	return k.eachGroup(sym.Product(p.grid(t)), func(group sym.Expr) { body(p.origin(k, t, group)) })
}
