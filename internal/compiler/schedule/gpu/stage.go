package gpu

import (
	"slices"

	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/tensor"
)

// Tensor cores read 16-bit floats from swizzled lines in shared memory.
const (
	lineLength = ir.SwizzleBytes / 2
	pieceLanes = 8 // the elements that swizzling keeps together
)

// route is how an operand reaches shared memory.
type route int

const (
	throughRegisters route = iota // any expression
	byAsyncCopy                   // an element that may be masked, in aligned runs
	byTensorMap                   // a strided tensor of fixed sizes
)

// stage is a ring of buffers in shared memory, each of which holds a block of an
// operand. A block is cut into panels of one line's length along memory.
type stage struct {
	operand
	k            *kernel
	memory       *ir.Memory
	elem         tensor.DType
	lines, width int // of a block, across and along memory
	route        route
	lanes        int // of one copy
	// woven says that each 32 lines are so ordered that a thread's results come in runs of eight columns.
	woven     bool
	tensorMap int
	batch     []*sym.Var // the further axes of the tensor map
}

// block is the size of what a stage holds, and how many it holds.
type block struct{ outer, depth, count int }

func isHalf(t tensor.DType) bool { return t == tensor.Float16 || t == tensor.BFloat16 }

// newStage takes the best route that the operand allows. With weave, it is woven if that costs nothing.
func (k *kernel) newStage(o operand, elem tensor.DType, size block, batch []*sym.Var, weave bool) *stage {
	s := &stage{operand: o, k: k, elem: elem, lanes: pieceLanes, woven: weave && !o.transposed}
	s.memory = k.Local(ir.Shared, elem.Bytes(size.outer*size.depth*size.count))
	s.lines, s.width = orient(o, size.outer, size.depth)
	if lanes := o.copyLanes(k.Guards, elem); lanes > 0 {
		s.route, s.lanes = byAsyncCopy, lanes
	}
	if s.route == byAsyncCopy && k.Caps.GroupMatrix {
		s.mapTensor(batch)
	}
	return s
}

// copyLanes returns how many elements an asynchronous copy can move at once, or 0.
func (o operand) copyLanes(guards *sym.Guards, elem tensor.DType) int {
	element, when, ok := o.value.Read()
	_, along := orient(o, o.outer, o.depth)
	if !ok || element.Tensor.Type != elem || !runsAlong(element.Index[0], along...) || when != nil && when.DependsOn(last(along)) {
		return 0
	}
	_, start, _ := element.Index[0].Linear(last(along))
	if lanes := guards.Alignment(start, guards.Alignment(last(along).Size, pieceLanes)); lanes >= pieceLanes/2 {
		return lanes
	}
	return 0
}

// mapTensor takes the route byTensorMap if it is open.
func (s *stage) mapTensor(batch []*sym.Var) {
	const mostAxes, weaveLines = 5, 32
	element, when, _ := s.value.Read()
	across, along := orient(s.operand, s.outer, s.depth)
	batch = slices.DeleteFunc(slices.Clone(batch), func(v *sym.Var) bool { return !element.DependsOn(v) })
	if when != nil || 2+len(batch) > mostAxes {
		return
	}
	m, rest := ir.TensorMap{Elem: s.elem}, element.Index[0]
	for axis, vars := range slices.Concat([][]*sym.Var{along, across}, slices.Collect(slices.Chunk(batch, 1))) {
		if len(vars) == 0 {
			return
		}
		step, _, _ := rest.Linear(last(vars))
		stride, fixedStride := step.Int()
		size, fixedSize := sym.Count(vars).Int()
		rest = rest.Sub(sym.Flatten(sym.Exprs(vars), sym.Sizes(vars)).Mul(step))
		if !fixedStride || !fixedSize || stride <= 0 || size >= 1<<31 || axis > 0 && stride%pieceLanes != 0 {
			return
		}
		m.Sizes, m.Strides, m.Box = append(m.Sizes, size), append(m.Strides, stride), append(m.Box, 1)
	}
	var fixed bool
	if m.Offset, fixed = rest.Int(); !fixed || m.Offset%pieceLanes != 0 {
		return
	}
	m.Box[0], m.Box[1] = lineLength, s.lines
	if s.woven = s.woven && len(batch) == 0 && m.Sizes[1]%weaveLines == 0; s.woven {
		line := m.Strides[1]
		m.Sizes = []int{m.Sizes[0], 2, 4, 4, m.Sizes[1] / weaveLines}
		m.Strides = []int{1, line, 8 * line, 2 * line, weaveLines * line}
		m.Box = []int{lineLength, 2, 4, 4, s.lines / weaveLines}
	}
	m.Buffer = s.k.Memory(element.Tensor).Index
	launch := ir.LaunchOf(s.k.Builder.Kernel)
	s.route, s.tensorMap, s.batch = byTensorMap, len(launch.TensorMaps), batch
	launch.TensorMaps = append(launch.TensorMaps, m)
	s.k.Builder.Kernel.Attr = launch
}

// weave returns the row of the operand that a line of a woven stage holds.
func weave(line sym.Expr) sym.Expr {
	return line.DivInt(32).MulInt(32).Add(line.DivInt(2).ModInt(4).MulInt(8)).Add(line.DivInt(8).ModInt(4).MulInt(2)).Add(line.ModInt(2))
}

func (s *stage) bytes() int { return s.elem.Bytes(s.lines * s.width) }

// start returns where a line of a panel starts.
func (s *stage) start(buffer, panel, line sym.Expr) sym.Expr {
	return buffer.MulInt(s.width / lineLength).Add(panel).MulInt(s.lines).Add(line).MulInt(lineLength)
}

// address returns where lanes elements of a line are kept.
func (s *stage) address(buffer, line, position sym.Expr, lanes int) (ir.Access, *ir.Value) {
	k := s.k
	piece := k.Op(ir.Xor, k.Index(position.ModInt(lineLength).DivInt(pieceLanes)), k.Index(line.ModInt(8)))
	offset := s.start(buffer, position.DivInt(lineLength), line).Add(k.Wrap(piece, sym.Const(8)).MulInt(pieceLanes)).Add(position.ModInt(pieceLanes))
	at, index, _ := k.Address(s.memory, s.elem, offset.Add(k.Lane(lanes)))
	return at, k.Convert(index, tensor.Int32)
}

// crew is the threads that fill a stage together.
type crew struct {
	member sym.Expr
	size   int
}

// fill moves the block that starts at (outer, depth) into a buffer, by any route but byTensorMap.
func (s *stage) fill(scope *emit.Scope, c crew, buffer, outer, depth sym.Expr) {
	k, perLine := s.k, lineLength/s.lanes
	var stores []func()
	for panel := 0; panel < s.width; panel += lineLength {
		for first := 0; first < s.lines; first += c.size / perLine {
			line, position := c.member.DivInt(perLine).AddInt(first), c.member.ModInt(perLine).MulInt(s.lanes).AddInt(panel)
			to, index := s.address(buffer, line, position, s.lanes)
			if s.woven {
				line = weave(line)
			}
			down, in := orient(s.operand, line, position)
			if s.route == byAsyncCopy {
				s.copy(s.at(k, scope, outer.Add(down), depth.Add(in), s.lanes), to, index)
				continue
			}
			value := s.load(k, scope, outer.Add(down), depth.Add(in), s.lanes)
			stores = append(stores, func() { k.Store(to, index, value, nil) })
		}
	}
	for _, store := range stores {
		store()
	}
}

func (s *stage) copy(scope *emit.Scope, to ir.Access, index *ir.Value) {
	element, when, _ := s.value.Read()
	if when != nil {
		scope = scope.Masked(scope.Value(when))
	}
	at, from, _ := s.k.Address(s.k.Memory(element.Tensor), s.elem, scope.Resolve(element.Index[0]))
	s.k.CopyAsync(ir.AsyncCopy{To: to, Lanes: s.lanes}, index, at, from, scope.Mask(1))
}

// request has one thread start the copies of a block by the route byTensorMap.
func (s *stage) request(scope *emit.Scope, barriers *ir.Memory, buffer, outer, depth sym.Expr) {
	k := s.k
	across, along := orient(s.operand, outer, depth)
	for panel := range s.width / lineLength {
		coordinates := []sym.Expr{along.AddInt(panel * lineLength), across}
		if s.woven {
			coordinates = []sym.Expr{coordinates[0], {}, {}, {}, across.DivInt(32)}
		}
		args := []*ir.Value{k.int32(s.start(buffer, sym.Const(panel), sym.Expr{})), k.int32(buffer)}
		for _, c := range append(coordinates, sym.Exprs(s.batch)...) {
			args = append(args, k.int32(scope.Resolve(c)))
		}
		k.TensorLoad(s.tensorMap, ir.Access{Memory: s.memory, Elem: s.elem}, barriers, args...)
	}
}

// fragments loads the 16 by 16 elements from (outer, depth), as WarpMultiply takes its first operand.
func (s *stage) fragments(buffer, outer, depth sym.Expr) *ir.Value {
	lane := s.k.thread.ModInt(32)
	line, position := orient(s.operand, outer.Add(lane.DivInt(8).ModInt(2).MulInt(8)), depth.Add(lane.DivInt(16).MulInt(8)))
	at, index := s.address(buffer, line.Add(lane.ModInt(8)), position, pieceLanes)
	return s.k.LoadFragments(at, 4, index, s.transposed)
}

// matrix describes the operand of a GroupMultiply from (outer, depth). outer is a multiple of 64.
func (s *stage) matrix(buffer, outer sym.Expr, depth int) (ir.SharedMatrix, *ir.Value) {
	line, position := orient(s.operand, outer, sym.Const(depth))
	offset := s.start(buffer, position.DivInt(lineLength), line).Add(position.ModInt(lineLength))
	m := ir.SharedMatrix{Memory: s.memory, Transposed: s.transposed}
	if m.Offset, _ = offset.Terms(); s.transposed {
		m.PanelStride = s.lines * lineLength
	}
	return m, s.k.int32(offset.AddInt(-m.Offset))
}

// prefetch asks the cache for a block of a plain operand, a line for each thread in a turn.
func (o operand) prefetch(k *kernel, scope *emit.Scope, c crew, outer, depth sym.Expr, size block) {
	element, when, ok := o.value.Read()
	if !ok || when != nil || loop.IsComputed(element.Index[0]) {
		return
	}
	lines, width := orient(o, size.outer, size.depth)
	length := ir.SwizzleBytes / element.Tensor.Type.Bytes(1)
	perLine := ceilDiv(width, length)
	for first := 0; first < lines*perLine; first += c.size {
		number := c.member.AddInt(first).ModInt(lines * perLine)
		down, in := orient(o, number.DivInt(perLine), number.ModInt(perLine).MulInt(length))
		s := o.at(k, scope, outer.Add(down), depth.Add(in), 1)
		at, index, _ := k.Address(k.Memory(element.Tensor), element.Tensor.Type, s.Resolve(element.Index[0]))
		k.If(s.Mask(1), func() { k.Prefetch(at, index) })
	}
}

// wideReads returns, as operands, the elements that the stores read afresh for each result.
func (p *problem) wideReads() (reads []operand) {
	stores := p.nest.Epilogue()
	for _, read := range stores.Reads() {
		if !stores.Contains(loop.Fold) && read.DependsOn(p.a.outer...) && runsAlong(read.Index[0], p.b.outer...) {
			reads = append(reads, operand{value: read, outer: p.a.outer, depth: p.b.outer})
		}
	}
	return reads
}
