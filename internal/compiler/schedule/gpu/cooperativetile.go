package gpu

import (
	"slices"

	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/tensor"
)

// cooperativeShape is the shape of a tile of cooperative matrices.
type cooperativeShape struct {
	down, across     int     // subgroups in the tile
	high, wide, deep int     // matrices that a subgroup holds, and those of one step along the depth
	rate, latency    float64 // as a tile has them, measured on an H200
	resident         int
}

var cooperativeShapes = []cooperativeShape{
	{2, 4, 4, 4, 3, 690, 2430, 1},
	{4, 2, 3, 4, 4, 690, 2400, 1},
	{4, 2, 2, 4, 4, 615, 1750, 1},
	{2, 2, 4, 4, 2, 510, 1200, 2},
	{2, 2, 4, 2, 2, 400, 870, 3},
	{2, 2, 2, 2, 4, 415, 810, 3},
	{2, 2, 1, 2, 8, 215, 1200, 2},
}

// narrowShapes suit Intel's GPUs, whose subgroups are narrow and have few registers.
// Mesa 25 spills with more matrices than these. Their rates are not measured.
var narrowShapes = []cooperativeShape{
	{8, 4, 1, 3, 1, 400, 900, 2},
	{8, 4, 1, 2, 1, 350, 900, 2},
	{4, 4, 1, 1, 2, 200, 900, 4},
}

// emulatedShape is the only one for a driver that emulates matrices.
var emulatedShape = cooperativeShape{2, 1, 1, 2, 2, 1, 1, 1}

// matrixShape returns the device's largest product of elem.
func matrixShape(caps ir.Capabilities, elem tensor.DType) (best ir.MatrixShape, ok bool) {
	for _, m := range caps.CooperativeMatrix {
		inWholeChunks := m.M%chunkLanes == 0 && m.N%chunkLanes == 0 && m.K%chunkLanes == 0
		if m.Operand != elem || m.Accumulator != tensor.Float32 || !inWholeChunks {
			continue
		}
		if m.M*m.N*m.K > best.M*best.N*best.K {
			best, ok = m, true
		}
	}
	return best, ok
}

// isEmulated reports whether m is shallower than any tensor core. Such a driver
// writes each product out, and would take minutes to compile a large tile.
func isEmulated(m ir.MatrixShape) bool { return m.K == chunkLanes }

// cooperativeTiles is the GEMM on Vulkan's cooperative matrices, whose elements a
// thread reaches only by way of shared memory.
func (p *gemm) cooperativeTiles() []tile {
	m, ok := matrixShape(p.caps, p.elem)
	if !ok {
		return nil
	}
	shapes := cooperativeShapes
	if hasFewRegisters(p.caps) {
		shapes = narrowShapes
	} else if isEmulated(m) {
		shapes = []cooperativeShape{emulatedShape}
	}
	var tiles []tile
	for _, s := range shapes {
		t := tile{
			rows:     s.down * s.high * m.M,
			columns:  s.across * s.wide * m.N,
			depth:    s.deep * m.K,
			rate:     s.rate,
			latency:  s.latency,
			resident: s.resident,
			build:    s.build,
		}
		_, _, bytes := s.layOut(p, t, m)
		threads := s.down * s.across * p.caps.SubgroupSize
		storesWholeChunks := m.M*s.wide*m.N%(p.caps.SubgroupSize*chunkLanes) == 0
		if threads <= p.caps.MaxGroupThreads && bytes <= p.caps.MaxSharedBytes && storesWholeChunks {
			tiles = append(tiles, t)
		}
	}
	return tiles
}

// layOut lays out shared memory, where the results later take the operands' place.
func (s cooperativeShape) layOut(p *gemm, t tile, m ir.MatrixShape) (a, b paddedBlock, bytes int) {
	a = newPaddedBlock(p.a, 0, blockShape{t.rows, t.depth})
	b = newPaddedBlock(p.b, a.size(), blockShape{t.columns, t.depth})
	operandBytes := p.elem.Bytes(a.size() + b.size())
	resultBytes := s.down * s.across * m.Accumulator.Bytes(m.M*scratchPitch(s.wide*m.N))
	return a, b, max(operandBytes, resultBytes)
}

func (s cooperativeShape) build(p *gemm, t tile) *emit.Launch {
	m, _ := matrixShape(p.caps, p.elem)
	k := p.newKernel(p.nest, s.down*s.across*p.caps.SubgroupSize)
	a, b, bytes := s.layOut(p, t, m)
	shared := sharedArray{k, k.Local(ir.Shared, bytes), p.elem}
	a.sharedArray, b.sharedArray = shared, shared
	subgroup := k.thread.DivInt(p.caps.SubgroupSize)
	row := subgroup.DivInt(s.across).MulInt(s.high * m.M)
	column := subgroup.ModInt(s.across).MulInt(s.wide * m.N)
	multiply := func(sums []*ir.Value) {
		for depth := 0; depth < t.depth; depth += m.K {
			var x []*ir.Value
			for i := range s.high {
				x = append(x, a.loadMatrix(m.Type('A'), row.AddInt(i*m.M), depth))
			}
			b.multiply(m, x, column, depth, sums)
		}
		k.Barrier()
	}

	return p.eachTile(k, t, func(at tileOrigin) {
		fetch := func(step sym.Expr) (put func()) {
			depth := at.depth.Add(step.MulInt(t.depth))
			putA := a.fetch(at.scope, at.row, depth)
			putB := b.fetch(at.scope, at.column, depth)
			return func() {
				putA()
				putB()
				k.Barrier()
			}
		}
		putFirst := fetch(sym.Expr{})
		putFirst()
		sums := k.zeroMatrices(m, s.high*s.wide)
		sums = k.Repeat(p.steps(t).AddInt(-1), sums, func(step sym.Expr, sums []*ir.Value) []*ir.Value {
			putNext := fetch(step.AddInt(1))
			multiply(sums)
			putNext()
			return sums
		})
		sums = slices.Clone(sums)
		multiply(sums)

		scratch := accumulatorScratch{
			sharedArray: sharedArray{k, shared.memory, m.Accumulator},
			start:       subgroup.MulInt(m.M * scratchPitch(s.wide*m.N)),
		}
		isLong := p.nest.Epilogue().Contains(loop.Function)
		for i := range s.high {
			finish := p.epilogue(k, at, row.AddInt(i*m.M), column)
			scratch.runEpilogue(sums[i*s.wide:][:s.wide], p.storeLanes(chunkLanes), isLong, finish)
		}
	})
}

func (k *kernelBuilder) zeroMatrices(m ir.MatrixShape, count int) []*ir.Value {
	return slices.Repeat([]*ir.Value{k.CooperativeZero(m.Type('C'))}, count)
}

// paddedBlock is a block of an operand in shared memory, in the order of its own memory. There is
// no second buffer: the next block waits in registers, and more shared memory would mean fewer resident groups.
type paddedBlock struct {
	operand
	sharedArray
	start        int
	lines, width int // its strided and its contiguous size
}

func newPaddedBlock(o operand, start int, size blockShape) paddedBlock {
	b := paddedBlock{operand: o, start: start}
	b.lines, b.width = orient(o, size.outer, size.depth)
	return b
}

// pitch is an odd number of 16-byte chunks, so that a column of them covers all banks.
func (b paddedBlock) pitch() int { return b.width | chunkLanes }

func (b paddedBlock) size() int { return b.lines * b.pitch() }

func (b paddedBlock) offset(outer, depth sym.Expr) sym.Expr {
	line, position := orient(b.operand, outer, depth)
	return line.MulInt(b.pitch()).Add(position).AddInt(b.start)
}

// fetch loads the block at (outer, depth) into registers, and returns the function that puts it in shared memory.
func (b paddedBlock) fetch(scope *emit.Scope, outer, depth sym.Expr) (put func()) {
	k := b.k
	lanes := chunkLanes
	_, contiguous := orient(b.operand, b.outer, b.depth)
	if k.Guards.Alignment(last(contiguous).Size, lanes) == lanes/2 {
		lanes /= 2
	}
	threads := k.Builder.Kernel.GroupSize[0]
	var puts []func()
	for first := 0; first < b.lines*b.width; first += threads * lanes {
		position := k.thread.MulInt(lanes).AddInt(first)
		inside := k.below(position, sym.Const(b.lines*b.width))
		down, in := orient(b.operand, position.DivInt(b.width), position.ModInt(b.width))
		value := b.operand.load(k, scope.Masked(inside), outer.Add(down), depth.Add(in), lanes)
		puts = append(puts, func() {
			k.If(inside, func() { b.store(b.offset(down, in), value) })
		})
	}
	return func() {
		for _, put := range puts {
			put()
		}
	}
}

// multiply adds, to a row of sums for each of x, its product with one matrix's depth of the block.
func (b paddedBlock) multiply(m ir.MatrixShape, x []*ir.Value, outer sym.Expr, depth int, sums []*ir.Value) {
	wide := len(sums) / len(x)
	for j := range wide {
		y := b.loadMatrix(m.Type('B'), outer.AddInt(j*m.N), depth)
		for i := range x {
			sums[i*wide+j] = b.k.CooperativeProduct(x[i], y, sums[i*wide+j])
		}
	}
}

// loadMatrix loads the operand t of a product from (outer, depth).
func (b paddedBlock) loadMatrix(t ir.Type, outer sym.Expr, depth int) *ir.Value {
	at, index, _ := b.k.Address(b.memory, b.elem, b.offset(outer, sym.Const(depth)))
	isFirstOperand := t.Matrix.Use == 'A'
	layout := ir.Cooperative{Stride: b.pitch(), ColumnMajor: b.transposed == isFirstOperand}
	return b.k.CooperativeLoad(t, b.memory, b.k.Convert(index, tensor.Int32), at.Offset, layout)
}

// accumulatorScratch is a subgroup's own shared memory, through which its threads get at a row of accumulators.
type accumulatorScratch struct {
	sharedArray
	start sym.Expr
}

// scratchPitch pads a row of accumulators by 16 bytes, against bank conflicts.
func scratchPitch(columns int) int { return columns + 4 }

// put stores matrices side by side, for the subgroup to read.
func (s accumulatorScratch) put(matrices []*ir.Value) (rows, columns int) {
	k := s.k
	shape := matrices[0].Type.Matrix
	columns = len(matrices) * shape.Columns
	layout := ir.Cooperative{Stride: scratchPitch(columns)}
	for j, matrix := range matrices {
		k.CooperativeStore(matrix, s.memory, k.int32(s.start), j*shape.Columns, layout)
	}
	k.CooperativeBarrier()
	return shape.Rows, columns
}

// runEpilogue hands matrices to an epilogue in vectors of so many columns. A long epilogue is not unrolled.
func (s accumulatorScratch) runEpilogue(matrices []*ir.Value, lanes int, isLong bool, finish epilogue) {
	k := s.k
	threads := k.Caps.SubgroupSize
	rows, columns := s.put(matrices)
	prepare := func(i sym.Expr) []emit.Pending {
		position := i.MulInt(threads).Add(k.thread.ModInt(threads)).MulInt(lanes)
		row, column := position.DivInt(columns), position.ModInt(columns)
		sums := s.load(s.start.Add(row.MulInt(scratchPitch(columns))).Add(column), lanes)
		return finish(row, column, sums)
	}
	vectors := rows * columns / (threads * lanes)
	if isLong || lanes == 1 {
		k.Loop(sym.Const(vectors), func(i sym.Expr) { k.Commit(prepare(i)) })
	} else {
		var pending []emit.Pending
		for i := range vectors {
			pending = append(pending, prepare(sym.Const(i))...)
		}
		k.Commit(pending)
	}
	k.CooperativeBarrier()
}
