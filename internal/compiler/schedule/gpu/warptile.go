package gpu

import (
	"slices"

	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/tensor"
)

// warpShape is the warps of a tile, down and across, the results of each warp, and the stages of the pipeline.
type warpShape struct{ down, across, rows, columns, stages int }

var warpShapes = []warpShape{
	{2, 4, 64, 64, 3}, {2, 2, 64, 64, 3}, {4, 1, 64, 64, 2}, {4, 1, 32, 96, 3}, {2, 2, 64, 32, 3}, {2, 2, 32, 32, 4},
}

// float64Shapes are smaller, since each sum takes two registers.
var float64Shapes = []warpShape{{2, 4, 64, 32, 4}, {2, 2, 32, 32, 4}, {2, 1, 16, 32, 4}}

// warpTiles is Ampere's GEMM of 16-bit floats, bytes or float64: mma.sync, fed by a multistage pipeline of cp.async.
func (p *gemm) warpTiles() []tile {
	// For the cost model: loads from shared memory limit a small warp tile's rate, and the tensor cores a large one's.
	const sharedBytesRate, latency = 88, 400
	mma, ok := p.instruction(ir.WarpMultiply)
	if !ok || !p.caps.AsyncCopy {
		return nil
	}
	sharedRate := sharedBytesRate / float64(p.elem.Bytes(1))
	shapes := warpShapes
	if p.elem == tensor.Float64 {
		shapes = float64Shapes
	}
	var tiles []tile
	for _, s := range shapes {
		s.stages = min(s.stages, max(ceilDiv(p.sizeClass(p.a.depth), lineLanes(p.elem)), 2))
		t := tile{
			rows:    s.down * s.rows,
			columns: s.across * s.columns,
			depth:   lineLanes(p.elem),
			rate:    min(sharedRate*float64(s.rows*s.columns)/float64(s.rows+s.columns), mma.Rate),
			latency: latency,
			build:   s.build,
		}
		t.resident = p.caps.MaxSharedBytes / (s.stages * p.stageBytes(t))
		if t.resident > 0 && p.allowsColumns(t.columns) {
			tiles = append(tiles, t)
		}
	}
	return tiles
}

// allowsColumns reports whether a tile may have so many columns. Those of a transposed b lie in whole lines of
// the swizzle. A tile of one and a half lines is only for widths that it pads less than whole lines do.
func (p *gemm) allowsColumns(columns int) bool {
	if columns%swizzleWidth == 0 || p.elem == tensor.Float64 {
		return true
	}
	width := p.sizeClass(p.b.outer)
	return !p.b.transposed && (columns < swizzleWidth || roundUp(width, columns) < roundUp(width, swizzleWidth))
}

// warpGemm builds the kernel of a tile on mma.sync.
type warpGemm struct {
	*kernelBuilder
	warpShape
	gemm        *gemm
	tile        tile
	a, b        *stagedOperand
	everyone    loaders
	row, column sym.Expr // where the warp's results start in the tile
}

func (s warpShape) newWarpGemm(p *gemm, t tile, a, b operand) *warpGemm {
	threads := warpThreads * s.down * s.across
	k := p.newKernel(p.nest, threads)
	k.Caps.GroupMatrix = false // TMA needs the barriers of a warp-specialised kernel.
	k.run = p.resultRun(s.columns)
	w := &warpGemm{kernelBuilder: k, warpShape: s, gemm: p, tile: t, everyone: loaders{k.thread, threads}}
	w.a = k.stage(a, p.stagedType(a), p.batch, staging{blockShape{t.rows, t.depth}, s.stages, false})
	w.b = k.stage(b, p.stagedType(b), p.batch, staging{blockShape{t.columns, t.depth}, s.stages, true})
	warp := k.thread.DivInt(warpThreads)
	w.row = warp.DivInt(s.across).MulInt(s.rows)
	w.column = warp.ModInt(s.across).MulInt(s.columns)
	return w
}

func (s warpShape) build(p *gemm, t tile) *emit.Launch { return s.newWarpGemm(p, t, p.a, p.b).finish() }

// finish writes the main loop and the epilogue.
func (w *warpGemm) finish() *emit.Launch {
	p, t := w.gemm, w.tile
	return p.eachTile(w.kernelBuilder, t, func(at tileOrigin) {
		fill := func(step, stage sym.Expr) {
			depth := p.depthAt(t, at, step)
			w.a.fill(at.scope, w.everyone, stage, at.row, depth)
			w.b.fill(at.scope, w.everyone, stage, at.column, depth)
		}
		if w.loadsAhead() {
			w.storeSums(at, w.loadingAhead(fill))
			return
		}
		multiply := func(_, stage sym.Expr, sums []*ir.Value) []*ir.Value { return w.multiply(stage, sums) }
		w.storeSums(at, w.multistage(p.steps(t), w.stages, w.zeroSums(), fill, multiply))
	})
}

// loadSlice loads the warp's fragments for one instruction's depth of a stage: those of a, and then those of b.
func (w *warpGemm) loadSlice(stage sym.Expr, depth int) (fragments []*ir.Value) {
	for i := 0; i < w.rows; i += mmaRows {
		fragments = append(fragments, w.a.loadFragments(stage, w.row.AddInt(i), sym.Const(depth)))
	}
	for j := 0; j < w.columns; j += 2 * mmaColumns {
		fragments = append(fragments, w.b.loadColumnPair(stage, w.column.AddInt(j), sym.Const(depth)))
	}
	return fragments
}

// multiplySlice adds the products of what loadSlice gave to the warp's sums.
func (w *warpGemm) multiplySlice(fragments, sums []*ir.Value) {
	down, across := w.rows/mmaRows, w.columns/mmaColumns
	for j, y := range fragments[down:] {
		for i, x := range fragments[:down] {
			w.multiplyPair(ir.WarpProduct{A: w.a.elem, B: w.b.elem}, x, y, sums[i*across+2*j:])
		}
	}
}

// loadsAhead reports whether the main loop is long, and has registers to spare for loadingAhead.
func (w *warpGemm) loadsAhead() bool {
	p := w.gemm
	isAsync := w.a.method == viaCopyAsync && w.b.method == viaCopyAsync
	return isAsync && p.elem != tensor.Float64 && p.sizeClass(p.a.depth) > w.tile.depth
}

// loadingAhead is multistage with double-buffered registers. It loads each slice during the products of the one before,
// even across the barrier, so that one warp keeps its tensor core busy. On an H200 that was 1.15 times as fast,
// and 1.6 times with one group of four warps on a multiprocessor, which is all that a GeForce card has room for.
func (w *warpGemm) loadingAhead(fill func(step, stage sym.Expr)) []*ir.Value {
	steps := w.gemm.steps(w.tile)
	sliceDepth := matrixDepth(w.gemm.elem)
	startCopies := func(step sym.Expr) { w.startCopies(step, steps, w.stages, fill) }
	w.Loop(sym.Const(w.stages), startCopies)
	w.awaitCopies(w.stages - 1)
	zeros := w.zeroSums()
	carried := slices.Concat(zeros, w.loadSlice(sym.Expr{}, 0))
	carried = w.Repeat(steps, carried, func(step sym.Expr, carried []*ir.Value) []*ir.Value {
		sums, fragments := carried[:len(zeros)], carried[len(zeros):]
		for depth := sliceDepth; depth < w.tile.depth; depth += sliceDepth {
			next := w.loadSlice(step.ModInt(w.stages), depth)
			w.multiplySlice(fragments, sums)
			fragments = next
		}
		w.awaitCopies(w.stages - 2) // Every warp now has the last of this stage in its registers.
		next := w.loadSlice(w.nextStep(step, steps, steps.Upper()).ModInt(w.stages), 0)
		startCopies(step.AddInt(w.stages))
		w.multiplySlice(fragments, sums)
		return slices.Concat(sums, next)
	})
	return carried[:len(zeros)]
}

func (w *warpGemm) zeroSums() []*ir.Value {
	return w.zerosOf(ir.SumType(w.gemm.elem), w.rows/mmaRows*w.columns/mmaColumns, mmaLanes)
}

// multiply adds a stage's products to the warp's sums.
func (w *warpGemm) multiply(stage sym.Expr, sums []*ir.Value) []*ir.Value {
	p := w.gemm
	if p.elem == tensor.Float64 {
		return w.multiplyFloat64(w.a, w.b, stage, w.row, w.column, sums)
	}
	for depth := 0; depth < min(w.tile.depth, p.sizeClass(p.a.depth)); depth += matrixDepth(p.elem) {
		w.multiplySlice(w.loadSlice(stage, depth), sums)
	}
	return sums
}

func (w *warpGemm) storeSums(at tileOrigin, sums []*ir.Value) {
	var results []fragment
	for line := range slices.Chunk(sums, w.columns/mmaColumns) {
		results = append(results, w.fragmentOf(line...))
	}
	finish := w.gemm.fragmentEpilogue(w.kernelBuilder, at, w.row, w.column)
	w.storeFragments(results, mmaRows, w.b.permuted, w.gemm.storeLanes(w.run), finish)
}

// multiply adds, to a row of sums for each of x, its product with one instruction's depth of the stage.
func (s *stagedOperand) multiply(xElem tensor.DType, x []*ir.Value, stage, outer sym.Expr, depth int, sums []*ir.Value) {
	k := s.k
	across := len(sums) / len(x)
	for j := 0; j < across; j += 2 { // One ldmatrix serves two mma.sync.
		y := s.loadColumnPair(stage, outer.AddInt(mmaColumns*j), sym.Const(depth))
		for i := range x {
			k.multiplyPair(ir.WarpProduct{A: xElem, B: s.elem}, x[i], y, sums[i*across+j:])
		}
	}
}

// multiplyFloat64 adds a stage's products to the sums of the warp that starts at (row, column).
// ldmatrix cannot load float64. Each thread of a quad takes a quarter of the depth, two neighbours at a time.
func (s warpShape) multiplyFloat64(a, b *stagedOperand, stage, row, column sym.Expr, sums []*ir.Value) []*ir.Value {
	const quarter = ir.SwizzleBytes / 8 / quadThreads
	k := a.k
	for first := 0; first < quarter; first += 2 {
		depth := k.thread.ModInt(quadThreads).MulInt(quarter).AddInt(first)
		loadPairs := func(o *stagedOperand, outer sym.Expr, count int) (pairs []*ir.Value) {
			for i := 0; i < count; i += mmaColumns {
				pairs = append(pairs, o.loadPair(stage, outer.AddInt(i).Add(k.fragmentRow(0)), depth))
			}
			return pairs
		}
		x, y := loadPairs(a, row, s.rows), loadPairs(b, column, s.columns)
		for lane := range 2 {
			for n, sum := range sums {
				i, j := n/len(y), n%len(y)
				rows := k.Pack(k.Extract(x[2*i], lane), k.Extract(x[2*i+1], lane))
				sums[n] = k.WarpMultiply(ir.WarpProduct{A: a.elem, B: b.elem}, rows, k.Extract(y[j], lane), sum)
			}
		}
	}
	return sums
}

// multiplyPair adds to two sums the products of x with the two halves of what loadColumnPair gave.
func (k *kernelBuilder) multiplyPair(types ir.WarpProduct, x, y *ir.Value, sums []*ir.Value) {
	for half := range 2 {
		columns := k.Pack(k.Extract(y, 2*half), k.Extract(y, 2*half+1))
		sums[half] = k.WarpMultiply(types, x, columns, sums[half])
	}
}

// multistage is the multistage pipeline: the whole group uses each step's stage
// while its asynchronous copies fill the other stages.
func (k *kernelBuilder) multistage(
	steps sym.Expr, stages int, carried []*ir.Value,
	fill func(step, stage sym.Expr),
	use func(step, stage sym.Expr, carried []*ir.Value) []*ir.Value,
) []*ir.Value {
	k.Loop(sym.Const(stages-1), func(step sym.Expr) { k.startCopies(step, steps, stages, fill) })
	return k.Repeat(steps, carried, func(step sym.Expr, carried []*ir.Value) []*ir.Value {
		k.awaitCopies(stages - 2)
		k.startCopies(step.AddInt(stages-1), steps, stages, fill)
		return use(step, step.ModInt(stages), carried)
	})
}

// startCopies fills the stage of a step, if that is one of steps.
func (k *kernelBuilder) startCopies(step, steps sym.Expr, stages int, fill func(step, stage sym.Expr)) {
	k.If(k.below(step, steps), func() {
		fill(k.Wrap(k.Index(step), steps.Upper()), step.ModInt(stages))
	})
	k.Signal(ir.CopyCommit, 0) // even of nothing, so that awaitCopies can count
}

// awaitCopies waits until the whole group has filled the stages of all but the latest so many steps.
func (k *kernelBuilder) awaitCopies(pending int) {
	k.Signal(ir.CopyWait, pending)
	k.Barrier()
}
