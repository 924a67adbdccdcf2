package gpu

import (
	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/tensor"
)

// NVIDIA's tensor cores read shared memory in the 128-byte swizzle, which
// exchanges the 16-byte chunks of each line to avoid bank conflicts.
const (
	chunkBytes   = 16
	swizzleLines = 8 // after which the pattern repeats

	swizzleWidth = ir.SwizzleBytes / 2 // 16-bit floats in a line
	chunkLanes   = chunkBytes / 2      // 16-bit floats in a chunk
)

// lineLanes returns how many elements a line of the swizzle holds.
func lineLanes(elem tensor.DType) int { return ir.SwizzleBytes / elem.Bytes(1) }

// matrixDepth returns the depth of one matrix instruction.
func matrixDepth(elem tensor.DType) int { return ir.MatrixDepthBytes / elem.Bytes(1) }

// chunkOf returns how many elements a chunk holds.
func chunkOf(elem tensor.DType) int { return chunkBytes / elem.Bytes(1) }

// copyMethod is how an operand reaches shared memory.
type copyMethod int

const (
	viaRegisters copyMethod = iota // any expression
	viaCopyAsync                   // cp.async: an element that may be masked, in aligned runs
	viaTMA                         // the tensor memory accelerator: a tensor with fixed strides
)

// stagedOperand is an operand on its way through shared memory. It has a buffer for each
// stage of a pipeline, which holds one block. A block is cut into panels that are one line of the swizzle wide.
type stagedOperand struct {
	operand
	k            *kernelBuilder
	memory       *ir.Memory
	elem         tensor.DType
	lines, width int // of a block: its strided and its contiguous size
	method       copyMethod
	lanes        int  // of one copy
	permuted     bool // the lines are in the order of permutedRow
	tensorMap    int
	firstLine    sym.Expr   // the coordinate in the tensor map of the operand's first line
	batch        []sym.Expr // its further coordinates
}

// blockShape is the size of a block of an operand.
type blockShape struct{ outer, depth int }

// staging says how an operand is to be staged.
type staging struct {
	blockShape
	stages  int
	permute bool // the lines, if that costs nothing
}

// stage allocates an operand's buffers, and chooses the best method of copying that it allows.
func (k *kernelBuilder) stage(o operand, elem tensor.DType, batch []*sym.Var, how staging) *stagedOperand {
	s := &stagedOperand{operand: o, k: k, elem: elem, lanes: chunkOf(elem), permuted: how.permute && !o.transposed}
	s.memory = k.Local(ir.Shared, elem.Bytes(how.outer*how.depth*how.stages))
	s.lines, s.width = orient(o, how.outer, how.depth)
	if lanes := o.copyLanes(k.Guards, elem); lanes > 0 {
		s.method = viaCopyAsync
		s.lanes = lanes
	}
	if s.method == viaCopyAsync && k.Caps.GroupMatrix {
		s.tryTMA(batch)
	}
	return s
}

// copyLanes returns how many elements an asynchronous copy can move at once, or 0.
func (o operand) copyLanes(guards *sym.Guards, elem tensor.DType) int {
	element, mask, plain := o.value.Read()
	_, along := orient(o, o.outer, o.depth)
	if !plain || element.Tensor.Type != elem || !isContiguous(element.Index[0], along...) {
		return 0
	}
	if mask != nil && mask.DependsOn(last(along)) {
		return 0
	}
	_, start, _ := element.Index[0].Linear(last(along))
	lanes := guards.Alignment(last(along).Size, chunkOf(elem))
	lanes = guards.Alignment(start, lanes)
	if lanes < chunkOf(elem)/2 {
		return 0
	}
	return lanes
}

// permutedLines returns how many lines permutedRow mixes.
func (k *kernelBuilder) permutedLines() int { return quadThreads * k.run }

// permutedRow returns the row of the second operand that a permuted line holds. Tensor cores leave
// a thread with a pair of columns out of every eight. In this order its pairs make runs of
// neighbouring columns, which the epilogue reads and writes as vectors.
func (k *kernelBuilder) permutedRow(line sym.Expr) sym.Expr {
	first := line.DivInt(k.permutedLines()).MulInt(k.permutedLines())
	owner := line.DivInt(2).ModInt(quadThreads) // the thread of a quad that gets the column
	pair := line.DivInt(mmaColumns).ModInt(k.run / 2)
	return first.Add(owner.MulInt(k.run)).Add(pair.MulInt(2)).Add(line.ModInt(2))
}

// blockBytes returns the size of one stage's buffer.
func (s *stagedOperand) blockBytes() int { return s.elem.Bytes(s.lines * s.width) }

// lineStart returns where a line of a panel starts.
func (s *stagedOperand) lineStart(stage, panel, line sym.Expr) sym.Expr {
	panels := s.width / lineLanes(s.elem)
	return stage.MulInt(panels).Add(panel).MulInt(s.lines).Add(line).MulInt(lineLanes(s.elem))
}

// address returns where lanes elements of a line are kept, after the swizzle.
func (s *stagedOperand) address(stage, line, position sym.Expr, lanes int) (ir.Access, *ir.Value) {
	k := s.k
	chunk := position.ModInt(lineLanes(s.elem)).DivInt(chunkOf(s.elem))
	swizzled := k.Wrap(k.Op(ir.Xor, k.Index(chunk), k.Index(line.ModInt(swizzleLines))), sym.Const(swizzleLines))
	offset := s.lineStart(stage, position.DivInt(lineLanes(s.elem)), line)
	offset = offset.Add(swizzled.MulInt(chunkOf(s.elem))).Add(position.ModInt(chunkOf(s.elem)))
	at, index, _ := k.Address(s.memory, s.elem, offset.Add(k.Lane(lanes)))
	return at, k.Convert(index, tensor.Int32)
}

// loaders are the threads that copy a block together.
type loaders struct {
	thread sym.Expr // which of them this is
	count  int
}

// fill copies the block that starts at (outer, depth) into a stage, by any method but viaTMA.
func (s *stagedOperand) fill(scope *emit.Scope, by loaders, stage, outer, depth sym.Expr) {
	if s.gathered {
		s.gather(scope, by, stage, outer, depth)
		return
	}
	k := s.k
	threadsPerLine := lineLanes(s.elem) / s.lanes
	var stores []func() // wait until all the loads have started
	for first := 0; first < s.lines*s.width/lineLanes(s.elem); first += by.count / threadsPerLine {
		amongPanels := by.thread.DivInt(threadsPerLine).AddInt(first)
		panel, line := amongPanels.DivInt(s.lines), amongPanels.ModInt(s.lines)
		position := by.thread.ModInt(threadsPerLine).MulInt(s.lanes).Add(panel.MulInt(lineLanes(s.elem)))
		to, index := s.address(stage, line, position, s.lanes)
		if s.permuted {
			line = k.permutedRow(line)
		}
		down, in := orient(s.operand, line, position)
		if s.method == viaCopyAsync {
			s.copyAsync(s.at(k, scope, outer.Add(down), depth.Add(in), s.lanes), to, index)
			continue
		}
		value := s.load(k, scope, outer.Add(down), depth.Add(in), s.lanes)
		stores = append(stores, func() { k.Store(to, index, value, nil) })
	}
	for _, store := range stores {
		store()
	}
}

func (s *stagedOperand) copyAsync(scope *emit.Scope, to ir.Access, index *ir.Value) {
	element, mask, _ := s.value.Read()
	if mask != nil {
		scope = scope.Masked(scope.Value(mask))
	}
	at, from, _ := s.k.Address(s.k.Memory(element.Tensor), s.elem, scope.Resolve(element.Index[0]))
	s.k.CopyAsync(ir.AsyncCopy{To: to, Lanes: s.lanes, Reused: s.reused}, index, at, from, scope.Mask(1))
}

// loadFragments is ldmatrix. It loads 16 rows of 32 bytes from (outer, depth)
// as four matrices of 8 by 8, in the order that mma.sync takes its first operand.
func (s *stagedOperand) loadFragments(stage, outer, depth sym.Expr) *ir.Value {
	matrix := s.k.thread.ModInt(warpThreads).DivInt(8)
	return s.loadMatrices(stage, outer, depth, matrix.ModInt(2), matrix.DivInt(2))
}

// loadColumnPair is loadFragments for the second operands of two mma.sync. Each
// has its words in neighbouring registers, or else ptxas would move them there.
func (s *stagedOperand) loadColumnPair(stage, outer, depth sym.Expr) *ir.Value {
	matrix := s.k.thread.ModInt(warpThreads).DivInt(8)
	return s.loadMatrices(stage, outer, depth, matrix.DivInt(2), matrix.ModInt(2))
}

// loadMatrices has each eight threads name the rows of the matrix that lies so many down and in from (outer, depth).
func (s *stagedOperand) loadMatrices(stage, outer, depth, down, in sym.Expr) *ir.Value {
	line, position := orient(s.operand, outer.Add(down.MulInt(8)), depth.Add(in.MulInt(chunkOf(s.elem))))
	at, index := s.address(stage, line.Add(s.k.thread.ModInt(8)), position, chunkOf(s.elem))
	return s.k.LoadFragments(at, 4, index, s.transposed)
}

// loadPair loads two neighbours along the depth.
func (s *stagedOperand) loadPair(stage, outer, depth sym.Expr) *ir.Value {
	load := func(line, position sym.Expr, lanes int) *ir.Value {
		at, index := s.address(stage, line, position, lanes)
		return s.k.Load(at, lanes, index, nil)
	}
	if s.transposed {
		return s.k.Pack(load(depth, outer, 1), load(depth.AddInt(1), outer, 1))
	}
	return load(outer, depth, 2)
}

// descriptor describes the operand of a wgmma from (outer, depth). outer is a multiple of 64.
func (s *stagedOperand) descriptor(stage, outer sym.Expr, depth int) (ir.SharedMatrix, *ir.Value) {
	line, position := orient(s.operand, outer, sym.Const(depth))
	offset := s.lineStart(stage, position.DivInt(lineLanes(s.elem)), line).Add(position.ModInt(lineLanes(s.elem)))
	m := ir.SharedMatrix{Memory: s.memory, Elem: s.elem, Transposed: s.transposed}
	m.Offset, _ = offset.Terms()
	if s.transposed {
		m.PanelStride = s.lines * lineLanes(s.elem)
	}
	return m, s.k.int32(offset.AddInt(-m.Offset))
}
