package gpu

import (
	"maps"
	"math"
	"slices"

	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
)

// mappedTensor is an operand as the tensor memory accelerator sees it. The axes are its contiguous and its
// strided one, each flattened, and then one for each further coordinate, such as a head's group.
type mappedTensor struct {
	ir.TensorMap
	firstLine   sym.Expr
	coordinates []sym.Expr
}

// addAxis reports false if a tensor map can have no such axis.
func (m *mappedTensor) addAxis(count sym.Expr, stride int) bool {
	const maxAxes = 5
	size, fixed := count.Int()
	isAligned := len(m.Sizes) == 0 || stride%chunkOf(m.Elem) == 0
	m.Sizes = append(m.Sizes, size)
	m.Strides = append(m.Strides, stride)
	m.Box = append(m.Box, 1)
	return fixed && stride > 0 && size <= math.MaxInt32 && isAligned && len(m.Sizes) <= maxAxes
}

// One map serves a symbolic count of lines, in the manner of Triton's ragged descriptors. The operand's lines are the
// last of raggedLines, so that those beyond them read as zero. Two more axes move them to where they lie: one forward
// by their count, and one back by raggedLines. A stride is never negative, so that one goes round the address space.
const (
	raggedLines = 1 << 30
	wrapStride  = 1 << 34       // raggedLines of these are 2⁶⁴
	openAxis    = 1<<31 - 1<<16 // the size of an axis whose coordinates have no fixed bound
)

// describeTensor returns the operand as a strided tensor, if it is one.
func (s *stagedOperand) describeTensor(batch []*sym.Var) (m mappedTensor, ok bool) {
	element, mask, _ := s.value.Read()
	strided, contiguous := orient(s.operand, s.outer, s.depth)
	if mask != nil || len(strided) == 0 {
		return m, false
	}
	flat := func(vars []*sym.Var) sym.Expr { return sym.Flatten(sym.Exprs(vars), sym.Sizes(vars)) }
	step, _, _ := element.Index[0].Linear(last(strided))
	rest := element.Index[0].Sub(flat(contiguous)).Sub(flat(strided).Mul(step))
	isOutsideBatch := func(v *sym.Var) bool { return !slices.Contains(batch, v) }
	stride, fixedStride := step.Int()
	if !fixedStride || loop.IsComputed(rest) || slices.ContainsFunc(rest.AppendIndices(nil), isOutsideBatch) {
		return m, false
	}
	offset, terms := rest.Terms()
	coordinates := map[int]sym.Expr{} // by their strides
	for _, term := range terms {
		coordinate := sym.Term{Coefficient: 1, Factors: term.Factors}.Expr()
		coordinates[term.Coefficient] = coordinates[term.Coefficient].Add(coordinate)
	}
	lines := sym.Count(strided)
	if _, fixed := lines.Int(); !fixed && s.k.Guards.AtMost(lines, raggedLines) {
		coordinates[stride] = coordinates[stride].Add(lines)
		coordinates[wrapStride-stride] = sym.Const(raggedLines)
		m.firstLine = sym.Const(raggedLines).Sub(lines)
		lines = sym.Const(raggedLines)
	}
	m.Elem, m.Offset = s.elem, offset
	ok = m.addAxis(sym.Count(contiguous), 1) && m.addAxis(lines, stride)
	for _, stride := range slices.Sorted(maps.Keys(coordinates)) {
		coordinate := coordinates[stride]
		count := coordinate.Upper().AddInt(1)
		if _, fixed := count.Int(); !fixed && s.k.Guards.AtMost(count, openAxis) {
			count = sym.Const(openAxis)
		}
		ok = ok && coordinate.IsNonNegative() && m.addAxis(count, stride)
		m.coordinates = append(m.coordinates, coordinate)
	}
	return m, ok && offset >= 0 && offset%chunkOf(s.elem) == 0
}

// tryTMA changes the method to viaTMA if a tensor map can describe the operand.
func (s *stagedOperand) tryTMA(batch []*sym.Var) {
	m, ok := s.describeTensor(batch)
	if !ok {
		return
	}
	m.Box[0] = lineLanes(s.elem)
	m.Box[1] = s.lines
	s.permuted = s.permuted && len(m.coordinates) == 0 && m.Sizes[1]%s.k.permutedLines() == 0
	if s.permuted {
		// The digits of permutedRow become axes, so that the copy itself permutes.
		line, run, mixed := m.Strides[1], s.k.run, s.k.permutedLines()
		m.Sizes = []int{m.Sizes[0], 2, quadThreads, run / 2, m.Sizes[1] / mixed}
		m.Strides = []int{1, line, run * line, 2 * line, mixed * line}
		m.Box = []int{lineLanes(s.elem), 2, quadThreads, run / 2, s.lines / mixed}
	}
	element, _, _ := s.value.Read()
	m.Buffer = s.k.Memory(element.Tensor).Index
	launch := ir.LaunchOf(s.k.Builder.Kernel)
	s.method = viaTMA
	s.tensorMap = len(launch.TensorMaps)
	s.firstLine = m.firstLine
	s.batch = m.coordinates
	launch.TensorMaps = append(launch.TensorMaps, m.TensorMap)
	s.k.Builder.Kernel.Attr = launch
}

// issueTMA has one thread start the copies of the block at (outer, depth). They end at the stage's barrier.
func (s *stagedOperand) issueTMA(scope *emit.Scope, barriers *ir.Memory, stage, outer, depth sym.Expr) {
	k := s.k
	line, position := orient(s.operand, outer, depth)
	for panel := range s.width / lineLanes(s.elem) {
		coordinates := []sym.Expr{position.AddInt(panel * lineLanes(s.elem)), line.Add(s.firstLine)}
		if s.permuted {
			coordinates = []sym.Expr{coordinates[0], {}, {}, {}, line.DivInt(k.permutedLines())}
		}
		args := []*ir.Value{k.int32(s.lineStart(stage, sym.Const(panel), sym.Expr{})), k.int32(stage)}
		for _, c := range append(coordinates, s.batch...) {
			args = append(args, k.int32(scope.Resolve(c)))
		}
		k.TensorLoad(s.tensorMap, ir.Access{Memory: s.memory, Elem: s.elem}, barriers, args...)
	}
}
