package gpu

import (
	"iter"
	"slices"

	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/tensor"
)

// Vulkan reaches NVIDIA's mma.sync, but not cp.async, and has little shared memory. So the templates for it take
// the first operand from device memory straight to registers, and share only the second. This file has those loads.
//
// The order of a sum is free. A slice of the depth is two instructions deep, and each thread of a quad takes
// one 16-byte chunk of it from every row, in place of the four scattered words that mma.sync would have it take.

const (
	wordBytes  = 4
	chunkWords = chunkBytes / wordBytes

	sliceInstructions = 2 // along the depth

	// A wide instruction is two mma.sync side by side.
	wideColumns = 2 * mmaColumns
	wideLanes   = 2 * mmaLanes // results of each thread
)

// depthOrder is the order in which a product takes the elements of a slice.
type depthOrder int

const (
	plainOrder depthOrder = iota // as they lie in memory
	chunkOrder                   // as operand.loadSlice gives them, a chunk to each thread of a quad
)

// sliceOf returns how many elements a slice of the depth has.
func sliceOf(elem tensor.DType) int { return quadThreads * chunkOf(elem) }

// equalShares cuts values into so many lists of one length.
func equalShares(values []*ir.Value, count int) [][]*ir.Value {
	return slices.Collect(slices.Chunk(values, len(values)/count))
}

// hasBareMMA reports whether the device has mma.sync for elem, and no asynchronous copies to feed it.
func hasBareMMA(caps ir.Capabilities, elem tensor.DType) bool {
	_, ok := caps.Matrix(ir.WarpMultiply, elem, elem)
	return ok && !caps.AsyncCopy && elem.Bits() <= 16
}

// suitsDirectLoads reports whether a thread can load its own part of each row, in at least half chunks.
func (o operand) suitsDirectLoads(guards *sym.Guards) bool {
	return !o.transposed && !o.isUnaligned(guards, chunkLanes/2)
}

// loadChunk returns, as words of elem, the 16 contiguous bytes of an operand from (outer, depth), with zeros outside it.
func (o operand) loadChunk(k *kernelBuilder, scope *emit.Scope, elem tensor.DType, outer, depth sym.Expr) *ir.Value {
	lanes := o.copyLanes(k.Guards, elem)
	var words []*ir.Value
	if lanes == 0 { // The elements are computed or unaligned, as only those of 16-bit floats may be.
		for _, run := range o.loadRuns(k, scope, outer, depth, chunkLanes) {
			for lane := 0; lane < run.Type.Lanes; lane += 2 {
				words = append(words, k.PackPair(elem, k.Extract(run, lane), k.Extract(run, lane+1)))
			}
		}
		return k.Pack(words...)
	}
	element, mask, _ := o.value.Read()
	perWord := wordBytes / elem.Bytes(1)
	for first := 0; first < chunkOf(elem); first += lanes {
		down, in := orient(o, 0, first)
		s := o.at(k, scope, outer.AddInt(down), depth.AddInt(in), lanes)
		if mask != nil {
			s = s.Masked(s.Value(mask))
		}
		start, _ := k.Consecutive(s.Resolve(element.Index[0]))
		at, index, _ := k.Address(k.Memory(element.Tensor), tensor.Uint32, start.DivInt(perWord))
		at.Align = lanes / perWord
		words = append(words, k.fragmentOf(k.Load(at, at.Align, index, s.Mask(1)))...)
	}
	return k.Pack(words...)
}

// loadRuns computes so many contiguous elements, in one vector, or in two if the operand's lines hold only whole halves.
func (o operand) loadRuns(k *kernelBuilder, scope *emit.Scope, outer, depth sym.Expr, count int) []*ir.Value {
	lanes := count
	_, contiguous := orient(o, o.outer, o.depth)
	if k.Guards.Alignment(last(contiguous).Size, count) == count/2 {
		lanes /= 2
	}
	var runs []*ir.Value
	for first := 0; first < count; first += lanes {
		down, in := orient(o, 0, first)
		runs = append(runs, o.load(k, scope, outer.AddInt(down), depth.AddInt(in), lanes))
	}
	return runs
}

// loadSlice returns the thread's chunks of the upper and the lower row, among the 16 from top, in the slice from depth.
func (o operand) loadSlice(k *kernelBuilder, scope *emit.Scope, elem tensor.DType, top, depth sym.Expr) []*ir.Value {
	depth = depth.Add(k.thread.ModInt(quadThreads).MulInt(chunkOf(elem)))
	return []*ir.Value{
		o.loadChunk(k, scope, elem, top.Add(k.fragmentRow(0)), depth),
		o.loadChunk(k, scope, elem, top.Add(k.fragmentRow(1)), depth),
	}
}

// sliceOperands has one operand for each of a slice's instructions.
type sliceOperands = [sliceInstructions]*ir.Value

// interleave turns the chunks of an upper and a lower row into operands.
func (k *kernelBuilder) interleave(upper, lower *ir.Value) (x sliceOperands) {
	for i := range x {
		x[i] = k.Pack(k.Extract(upper, 2*i), k.Extract(lower, 2*i), k.Extract(upper, 2*i+1), k.Extract(lower, 2*i+1))
	}
	return x
}

// inPlainOrder trades the words of a quad's chunks, so that each thread has those that plainOrder gives it.
func (k *kernelBuilder) inPlainOrder(chunk *ir.Value) *ir.Value {
	words := k.fragmentOf(chunk)
	k.exchange(words, 1, 1)
	k.exchange(words, 2, 2)
	return k.Pack(words...)
}

// fragmentBlock is a second operand on its way through registers to shared memory, which holds a block for each stage.
type fragmentBlock struct {
	operand
	k            *kernelBuilder
	memory       *ir.Memory
	elem         tensor.DType
	multipliedAs tensor.DType // differs for bytes that are flipped as they are put
	lines, width int          // its strided and its contiguous size
	order        depthOrder   // that of the first operand
	inHalves     bool         // each wide instruction is written as its two mma.sync
	// source, if set, says which line of the operand a line of the block holds.
	source func(line sym.Expr) sym.Expr
}

func newFragmentBlock(o operand, elem tensor.DType, size blockShape, order depthOrder) *fragmentBlock {
	b := &fragmentBlock{operand: o, elem: elem, multipliedAs: elem, order: order}
	b.lines, b.width = orient(o, size.outer, size.depth)
	return b
}

// place gives the block its shared memory.
func (b *fragmentBlock) place(k *kernelBuilder, stages int) *fragmentBlock {
	b.k = k
	b.memory = k.Local(ir.Shared, stages*b.bytes())
	return b
}

// isReadInChunks reports whether threads load their own chunks. If not, the warp loads cooperative matrices.
func (b *fragmentBlock) isReadInChunks() bool { return b.order == chunkOrder && !b.transposed }

// pitch returns the chunks from one line to the next. It keeps the 8 chunks that are read together in different banks.
func (b *fragmentBlock) pitch() int {
	chunks := b.width / chunkOf(b.elem)
	if b.isReadInChunks() {
		return chunks | quadThreads // an odd number of slices, for two quads read 4 chunks of a line each
	}
	return chunks | 1 // odd, for a matrix is read a chunk from each of 8 lines
}

func (b *fragmentBlock) bytes() int { return b.lines * b.pitch() * chunkBytes }

func (b *fragmentBlock) words() sharedArray { return sharedArray{b.k, b.memory, tensor.Uint32} }

// chunkAt returns the number of a chunk in shared memory.
func (b *fragmentBlock) chunkAt(stage, line, chunk sym.Expr) sym.Expr {
	return stage.MulInt(b.lines).Add(line).MulInt(b.pitch()).Add(chunk)
}

// eachChunk visits the thread's share of a block. inside is nil where every thread has a chunk.
func (b *fragmentBlock) eachChunk(visit func(i int, line, chunk sym.Expr, inside *ir.Value)) {
	threads := b.k.Builder.Kernel.GroupSize[0]
	perLine := b.width / chunkOf(b.elem)
	for i := range ceilDiv(b.lines*perLine, threads) {
		position := b.k.thread.AddInt(i * threads)
		visit(i, position.DivInt(perLine), position.ModInt(perLine), b.k.below(position, sym.Const(b.lines*perLine)))
	}
}

// sourceLine returns which line of the operand a line of the block holds.
func (b *fragmentBlock) sourceLine(line sym.Expr) sym.Expr {
	if b.source != nil {
		return b.source(line)
	}
	if !b.transposed || b.order == plainOrder {
		return line
	}
	// The lines are the depth. Each thread of a quad meets a pair from each 8 of them, which are to make its chunk.
	pair := line.DivInt(2 * quadThreads).ModInt(chunkWords)
	owner := line.DivInt(2).ModInt(quadThreads)
	first := line.DivInt(sliceOf(b.elem)).MulInt(sliceOf(b.elem))
	return first.Add(owner.MulInt(chunkLanes)).Add(pair.MulInt(2)).Add(line.ModInt(2))
}

// load returns the thread's chunks of the block at (outer, depth).
func (b *fragmentBlock) load(scope *emit.Scope, outer, depth sym.Expr) (chunks []*ir.Value) {
	b.eachChunk(func(_ int, line, chunk sym.Expr, inside *ir.Value) {
		down, in := orient(b.operand, b.sourceLine(line), chunk.MulInt(chunkOf(b.elem)))
		chunks = append(chunks, b.loadChunk(b.k, scope.Masked(inside), b.elem, outer.Add(down), depth.Add(in)))
	})
	return chunks
}

// put stores what load gave in a stage.
func (b *fragmentBlock) put(chunks []*ir.Value, stage sym.Expr) {
	b.eachChunk(func(i int, line, chunk sym.Expr, inside *ir.Value) {
		words := chunks[i]
		if b.multipliedAs != b.elem {
			words = b.k.flip(words)
		}
		b.k.If(inside, func() { b.words().store(b.chunkAt(stage, line, chunk).MulInt(chunkWords), words) })
	})
}

// fetch loads the block at (outer, depth) into registers, and returns the function that puts it in a stage.
func (b *fragmentBlock) fetch(scope *emit.Scope, outer, depth sym.Expr) (put func(stage sym.Expr)) {
	chunks := b.load(scope, outer, depth)
	return func(stage sym.Expr) { b.put(chunks, stage) }
}

func (b *fragmentBlock) readChunk(stage, line, chunk sym.Expr) *ir.Value {
	return b.words().load(b.chunkAt(stage, line, chunk).MulInt(chunkWords), chunkWords)
}

// loadSlice returns the second operands of a slice's two wide instructions, for 16 rows from outer.
func (b *fragmentBlock) loadSlice(stage sym.Expr, outer, slice int) sliceOperands {
	k := b.k
	if b.isReadInChunks() {
		chunk := k.thread.ModInt(quadThreads).AddInt(slice * quadThreads)
		upper := b.readChunk(stage, k.fragmentRow(0).AddInt(outer), chunk)
		lower := b.readChunk(stage, k.fragmentRow(1).AddInt(outer), chunk)
		return k.interleave(upper, lower)
	}
	depth := slice * sliceOf(b.elem)
	return sliceOperands{b.loadMatrix(stage, outer, depth), b.loadMatrix(stage, outer, depth+mmaDepth)}
}

// loadMatrix is ldmatrix. It returns the second operand of a wide instruction from (outer, depth).
func (b *fragmentBlock) loadMatrix(stage sym.Expr, outer, depth int) *ir.Value {
	k := b.k
	line, position := orient(b.operand, outer, depth)
	start := b.chunkAt(stage, sym.Const(line), sym.Expr{}).MulInt(chunkLanes).AddInt(position)
	at, index, _ := k.Address(b.memory, b.elem, start)
	layout := ir.Cooperative{Stride: b.pitch() * chunkLanes, ColumnMajor: !b.transposed}
	matrix := k.CooperativeLoad(ir.FragmentMatrix(b.elem), b.memory, k.Convert(index, tensor.Int32), at.Offset, layout)
	return k.CooperativeFragments(matrix)
}

// wideOperand is the second operand of a wide instruction.
type wideOperand struct {
	words       *ir.Value
	across      int // which of the instructions that lie side by side takes it
	instruction int // and which of its slice's
}

// operands loads, one at a time, the second operands of a slice of a stage, for so many instructions side by side.
func (b *fragmentBlock) operands(stage sym.Expr, slice, across int) iter.Seq[wideOperand] {
	return func(yield func(wideOperand) bool) {
		var loaded sliceOperands
		for n := range across * sliceInstructions {
			var y wideOperand
			if b.isReadInChunks() { // One load serves all of the slice's instructions.
				y.across, y.instruction = n/sliceInstructions, n%sliceInstructions
				if y.instruction == 0 {
					loaded = b.loadSlice(stage, y.across*wideColumns, slice)
				}
				y.words = loaded[y.instruction]
			} else { // In the other order, NVIDIA's compiler spills.
				y.instruction, y.across = n/across, n%across
				y.words = b.loadMatrix(stage, y.across*wideColumns, slice*sliceOf(b.elem)+y.instruction*mmaDepth)
			}
			if !yield(y) {
				return
			}
		}
	}
}

// addProducts adds, to a row of wide sums for each of x, its product with y.
func (b *fragmentBlock) addProducts(x []sliceOperands, y wideOperand, sums []*ir.Value) {
	for i, row := range equalShares(sums, len(x)) {
		row[y.across] = b.multiplyWide(x[i][y.instruction], y.words, row[y.across])
	}
}

// multiplyWide returns sum plus the product of x and y.
func (b *fragmentBlock) multiplyWide(x, y, sum *ir.Value) *ir.Value {
	k := b.k
	types := ir.WarpProduct{A: b.multipliedAs, B: b.multipliedAs}
	if !b.inHalves {
		return k.WarpMultiply(types, x, y, sum)
	}
	var halves []*ir.Value
	for i, own := range equalShares(k.fragmentOf(sum), 2) {
		halves = append(halves, k.WarpMultiply(types, x, k.Pack(k.Extract(y, i), k.Extract(y, i+2)), k.Pack(own...)))
	}
	return k.Pack(k.fragmentOf(halves...)...)
}

// multiply is addProducts for a whole slice of a stage.
func (b *fragmentBlock) multiply(x []sliceOperands, stage sym.Expr, slice int, sums []*ir.Value) {
	for y := range b.operands(stage, slice, len(sums)/len(x)) {
		b.addProducts(x, y, sums)
	}
}
