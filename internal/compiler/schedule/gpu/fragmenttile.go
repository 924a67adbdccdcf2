package gpu

import (
	"slices"
	"sync"

	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/tensor"
)

// fragmentShape is the shape of a tile on bare mma.sync. Its warps lie one under another.
type fragmentShape struct {
	warps         int
	high          int // blocks of mmaRows rows that a warp takes
	columns       int
	slices        int     // of the depth, in a step
	rate, latency float64 // as a tile of 16-bit floats has them, measured on an H100
	resident      int
}

// across returns how many wide instructions lie side by side in the tile.
func (s fragmentShape) across() int { return s.columns / wideColumns }

// fragmentShapes has the largest first.
var fragmentShapes = []fragmentShape{
	{8, 2, 128, 2, 910, 1200, 1},
	{4, 2, 128, 1, 720, 900, 2},
	{4, 2, 96, 2, 780, 900, 2},
	{4, 3, 64, 2, 820, 900, 2},
	{4, 2, 64, 2, 710, 900, 3},
	{4, 1, 64, 2, 480, 700, 4},
	{4, 2, 32, 2, 430, 700, 4},
	{4, 1, 32, 4, 300, 750, 3},
	{2, 1, 32, 4, 250, 750, 3},
}

// partShapes multiply float32 in bfloat16 parts. Their rates are of the parts' products.
var partShapes = []fragmentShape{
	{8, 1, 128, 1, 850, 1500, 1},
	{4, 2, 64, 1, 760, 1200, 2},
	{4, 1, 64, 1, 720, 900, 2},
	{4, 1, 32, 1, 550, 700, 4},
}

// fragmentStages counts the blocks of b in shared memory: one is multiplied while the next is put.
const fragmentStages = 2

// fragmentTiles is the GEMM of 16-bit floats, bytes or parts of float32 on bare mma.sync. Each warp
// loads its own rows of a. b is double-buffered in shared memory, and what comes next of both waits in registers.
func (p *gemm) fragmentTiles() []tile {
	shapes, elem, speed := p.fragmentChoices()
	if !hasBareMMA(p.caps, elem) || !p.a.suitsDirectLoads(p.guards) {
		return nil
	}
	var tiles []tile
	for _, s := range shapes {
		s.slices = min(s.slices, ceilDiv(p.sizeClass(p.a.depth), sliceOf(elem)))
		t := tile{
			rows:     s.warps * s.high * mmaRows,
			columns:  s.columns,
			depth:    s.slices * sliceOf(elem),
			rate:     s.rate * speed,
			latency:  s.latency,
			resident: s.resident,
			build:    s.build,
		}
		blocks := p.fragmentBlocks(t)
		if fragmentStages*len(blocks)*blocks[0].bytes() <= p.caps.MaxSharedBytes {
			tiles = append(tiles, t)
		}
	}
	return tiles
}

// fragmentChoices returns the shapes that suit the operands, if any do, the type
// that the instructions multiply, and the factor for the shapes' rates.
func (p *gemm) fragmentChoices() (shapes []fragmentShape, elem tensor.DType, speed float64) {
	const byteSpeed = 2 // An instruction on bytes is twice as deep.
	if p.parts != nil {
		count := len(p.parts.operands)
		products := count * (count + 1) / 2 // those of eachPartPair
		return partShapes, partType, 1 / float64(products)
	}
	elem = p.multipliedType(p.b)
	_, isRaw := p.nest.Product.Attr.(rawCodes)
	switch {
	case isRaw && p.multipliedType(p.a) == elem: // layOut leaves no bytes transposed.
		return fragmentShapes, elem, byteSpeed
	case !isHalf(elem):
		return nil, elem, 0
	}
	return fragmentShapes, elem, 1
}

// fragmentBlocks returns the block of b, or one for each of its parts.
func (p *gemm) fragmentBlocks(t tile) (blocks []*fragmentBlock) {
	if p.parts == nil {
		return []*fragmentBlock{p.blockOf(p.b, t.columns, t, chunkOrder)}
	}
	for _, part := range p.parts.operands {
		blocks = append(blocks, newFragmentBlock(part, partType, blockShape{t.columns, t.depth}, chunkOrder))
	}
	return blocks
}

// fragmentGemm builds the kernel of a fragment tile.
type fragmentGemm struct {
	*kernelBuilder
	fragmentShape
	gemm *gemm
	tile tile
	b    []*fragmentBlock
	top  sym.Expr // the warp's first row in the tile
}

func (s fragmentShape) build(p *gemm, t tile) *emit.Launch {
	k := p.newKernel(p.nest, s.warps*warpThreads)
	k.run = p.resultRun(s.columns)
	g := &fragmentGemm{kernelBuilder: k, fragmentShape: s, gemm: p, tile: t, b: p.fragmentBlocks(t)}
	g.top = k.thread.DivInt(warpThreads).MulInt(s.high * mmaRows)
	stages := fragmentStages
	if p.steps(t).Is(1) {
		stages = 1
	}
	for _, b := range g.b {
		b.place(k, stages)
		if !b.transposed {
			b.source = k.permutedRow // The epilogue then needs no shuffles.
		}
	}
	return p.eachTile(k, t, func(at tileOrigin) {
		var results []fragment
		for line := range slices.Chunk(g.mainLoop(at), s.across()) {
			result := k.fragmentOf(line...)
			if p.parts != nil {
				top := g.top.AddInt(len(results) * mmaRows)
				result = k.mendOverflows(result, func(block sym.Expr) []*ir.Value { return g.multiplyAdds(at, top, block) })
			}
			results = append(results, result)
		}
		finish := p.fragmentEpilogue(k, at, g.top, sym.Expr{})
		isPermuted := !g.b[0].transposed
		k.storeFragments(results, mmaRows, isPermuted, p.storeLanes(k.run), finish)
	})
}

// fragmentStep is what the main loop carries from step to step.
type fragmentStep struct {
	sums []*ir.Value // by the warp's rows of instructions, and then across
	a    []*ir.Value // what loadA gave for each slice of the step
	b    []*ir.Value // the thread's chunks of the next step
}

func (s fragmentStep) values() []*ir.Value { return slices.Concat(s.sums, s.a, s.b) }

// withValues undoes values.
func (s fragmentStep) withValues(values []*ir.Value) fragmentStep {
	values = slices.Clone(values)
	sums, rest := values[:len(s.sums)], values[len(s.sums):]
	return fragmentStep{sums: sums, a: rest[:len(s.a)], b: rest[len(s.a):]}
}

// mainLoop returns the sums. The last steps load what they do not need, as the others do. With a last
// step of its own, NVIDIA's compiler orders the loop worse: on an H100 a large product took a fifth longer.
func (g *fragmentGemm) mainLoop(at tileOrigin) []*ir.Value {
	var zero sym.Expr
	steps := g.gemm.steps(g.tile)
	after := func(step sym.Expr) sym.Expr { return g.nextStep(step, steps, steps.Upper()) }

	firstB := g.loadB(at, zero)
	first := fragmentStep{sums: g.zerosOf(ir.SumType(g.b[0].elem), g.high*g.across(), wideLanes)}
	for slice := range g.slices {
		first.a = append(first.a, g.loadA(at, zero, slice)...)
	}
	if steps.Is(1) {
		g.putB(firstB, zero)
		g.Barrier()
		for slice, a := range equalShares(first.a, g.slices) {
			g.multiplySlice(a, zero, slice, first.sums, func() {})
		}
		return first.sums
	}
	first.b = g.loadB(at, after(zero))
	g.putB(firstB, zero)

	carried := g.Repeat(steps, first.values(), func(step sym.Expr, carried []*ir.Value) []*ir.Value {
		s := first.withValues(carried)
		refill := sync.OnceFunc(func() {
			g.putB(s.b, step.AddInt(1))
			s.b = g.loadB(at, after(step.AddInt(1)))
		})
		// After it this step's stage is whole, and no warp still reads the other, which refill overwrites.
		g.Barrier()
		for slice, a := range equalShares(s.a, g.slices) {
			g.multiplySlice(a, step.ModInt(fragmentStages), slice, s.sums, refill)
			// Any sooner, the loads would need registers of their own, and the kernel would spill.
			copy(a, g.loadA(at, after(step), slice))
		}
		return s.values()
	})
	return first.withValues(carried).sums
}

// loadB returns the thread's chunks of a step of b, part by part.
func (g *fragmentGemm) loadB(at tileOrigin, step sym.Expr) (chunks []*ir.Value) {
	for _, b := range g.b {
		chunks = append(chunks, b.load(at.scope, at.column, g.gemm.depthAt(g.tile, at, step))...)
	}
	return chunks
}

// putB stores what loadB gave in the stage of its step.
func (g *fragmentGemm) putB(chunks []*ir.Value, step sym.Expr) {
	for part, own := range equalShares(chunks, len(g.b)) {
		g.b[part].put(own, step.ModInt(fragmentStages))
	}
}

// loadA returns the thread's share of a slice of a, row by row: chunks, or else runs of float32.
func (g *fragmentGemm) loadA(at tileOrigin, step sym.Expr, slice int) (loaded []*ir.Value) {
	p := g.gemm
	depth := p.depthAt(g.tile, at, step).AddInt(slice * sliceOf(g.b[0].elem))
	for i := range g.high {
		top := at.row.Add(g.top).AddInt(i * mmaRows)
		if p.parts == nil {
			loaded = append(loaded, p.a.loadSlice(g.kernelBuilder, at.scope, p.stagedType(p.a), top, depth)...)
			continue
		}
		own := depth.Add(g.thread.ModInt(quadThreads).MulInt(chunkLanes))
		for half := range 2 {
			runs := p.a.loadRuns(g.kernelBuilder, at.scope, top.Add(g.fragmentRow(half)), own, chunkLanes)
			loaded = append(loaded, g.Pack(g.fragmentOf(runs...)...))
		}
	}
	return loaded
}

// multiplySlice adds to sums the product of what loadA gave with a slice of a stage of b.
// It calls meanwhile once, at a point where other work hides it.
func (g *fragmentGemm) multiplySlice(a []*ir.Value, stage sym.Expr, slice int, sums []*ir.Value, meanwhile func()) {
	if g.gemm.parts != nil {
		g.multiplyParts(a, stage, slice, sums, meanwhile)
		return
	}
	var x []sliceOperands
	for rows := range slices.Chunk(a, 2) {
		upper, lower := rows[0], rows[1]
		if g.gemm.isFlipped(g.gemm.a) {
			upper, lower = g.flip(upper), g.flip(lower)
		}
		x = append(x, g.interleave(upper, lower))
	}
	const shareBefore = 5.0 / 16 // On an H100 the largest tile did well after 4 to 7 of 16 instructions, and best after 5.
	before := max(int(shareBefore*float64(g.across()*sliceInstructions)), 1)
	done := 0
	for y := range g.b[0].operands(stage, slice, g.across()) {
		g.b[0].addProducts(x, y, sums)
		done++
		if done == before {
			meanwhile()
		}
	}
}

// multiplyParts is multiplySlice for float32. Tensor cores truncate, so the running sums are kept outside them.
func (g *fragmentGemm) multiplyParts(a []*ir.Value, stage sym.Expr, slice int, sums []*ir.Value, meanwhile func()) {
	var x [][]sliceOperands // for each 16 rows, each part
	for rows := range slices.Chunk(a, 2) {
		var parts []sliceOperands
		lower := g.splitRun(rows[1], len(g.b))
		for part, upper := range g.splitRun(rows[0], len(g.b)) {
			parts = append(parts, g.interleave(upper, lower[part]))
		}
		x = append(x, parts)
	}
	meanwhile()
	types := ir.WarpProduct{A: partType, B: partType}
	const together = 2 // blocks of columns, whose chains of instructions hide each other's latency
	for first := 0; first < g.across(); first += together {
		var y [together][]sliceOperands
		for j := range y {
			for _, part := range g.b {
				y[j] = append(y[j], part.loadSlice(stage, (first+j)*wideColumns, slice))
			}
		}
		products := g.zeros(together*len(x), wideLanes)
		eachPartPair(len(g.b), sliceInstructions, func(instruction, ofA, ofB int) {
			for n, product := range products {
				i, j := n/together, n%together
				products[n] = g.WarpMultiply(types, x[i][ofA][instruction], y[j][ofB][instruction], product)
			}
		})
		for n, product := range products {
			i, j := n/together, n%together
			at := i*g.across() + first + j
			sums[at] = g.Pack(g.addUnscaled(g.fragmentOf(product), g.fragmentOf(sums[at]))...)
		}
	}
}

// splitRun returns so many parts of a run of float32, each as a chunk. It rounds as roundToPart does,
// for Vulkan has no such instruction. The last part is only cut short, which keeps a NaN.
func (k *kernelBuilder) splitRun(run *ir.Value, count int) (chunks []*ir.Value) {
	rest := k.Mul(run, k.Float(ir.F32, partScale))
	for part := range count {
		bits := k.Bitcast(rest, tensor.Uint32)
		if part < count-1 {
			bits = k.OpInt(ir.Add, bits, 1<<(partBits-1))
		}
		bits = k.Op(ir.And, bits, k.Bits(ir.U32, partMask))
		rest = k.Sub(rest, k.Bitcast(bits, tensor.Float32))
		var words []*ir.Value
		for pair := range slices.Chunk(k.fragmentOf(bits), 2) {
			words = append(words, k.Op(ir.Or, k.OpInt(ir.Shr, pair[0], partBits), pair[1]))
		}
		chunks = append(chunks, k.Pack(words...))
	}
	return chunks
}

// multiplyAdds computes the thread's sums in one block of mmaColumns, straight from device memory.
func (g *fragmentGemm) multiplyAdds(at tileOrigin, top, block sym.Expr) []*ir.Value {
	p, k := g.gemm, g.kernelBuilder
	count := p.steps(g.tile).MulInt(g.tile.depth)
	return k.Repeat(count, k.zerosOf(tensor.Float32, mmaLanes, 1), func(n sym.Expr, sums []*ir.Value) []*ir.Value {
		depth := p.depthAt(g.tile, at, n.DivInt(g.tile.depth)).Add(n.ModInt(g.tile.depth))
		for i, sum := range sums {
			column := k.permutedRow(block.MulInt(mmaColumns).Add(k.fragmentColumn(i)))
			x := p.a.load(k, at.scope, at.row.Add(top).Add(k.fragmentRow(i/2)), depth, 1)
			y := p.b.load(k, at.scope, at.column.Add(column), depth, 1)
			sums[i] = k.MultiplyAdd(x, y, sum)
		}
		return sums
	})
}
