package gpu

import (
	"slices"

	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
)

// operand is one side of a product: a matrix of outer by depth, each flattened.
// A convolution's input is one whose value reads a shifted, masked element.
type operand struct {
	value        *loop.Expr
	outer, depth []*sym.Var
	transposed   bool // its memory is contiguous along outer, not along depth
	reused       bool // it is loaded again and again, and should stay in the first-level cache
	strided      bool // it is a convolution's image, whose windows overlap too little for that
	gathered     bool // it is staged by coalesced scalar loads
}

func newOperand(value *loop.Expr, outer, depth []*sym.Var) operand {
	contiguousAlong := func(vars []*sym.Var) (found bool) {
		value.Walk(func(e *loop.Expr) {
			isMatrix := e.Kind == loop.Element && e.DependsOn(outer...) && e.DependsOn(depth...)
			found = found || isMatrix && isContiguous(e.Index[0], vars...)
		})
		return found
	}
	transposed := contiguousAlong(outer) && !contiguousAlong(depth)
	return operand{value: value, outer: outer, depth: depth, transposed: transposed}
}

// sortOuterByStride puts the outer indices in the order of the operand's memory, where
// they may then be one axis. The order of a result's rows costs nothing.
func (o *operand) sortOuterByStride() {
	element, _, plain := o.value.Read()
	if !plain || o.transposed {
		return
	}
	strides := map[*sym.Var]int{}
	for _, v := range o.outer {
		step, _, linear := element.Index[0].Linear(v)
		stride, fixed := step.Int()
		if !linear || !fixed || stride <= 0 {
			return
		}
		strides[v] = stride
	}
	o.outer = slices.Clone(o.outer)
	slices.SortStableFunc(o.outer, func(v, w *sym.Var) int { return strides[w] - strides[v] })
}

// orient swaps a pair between the orders (outer, depth) and (strided, contiguous).
func orient[T any](o operand, first, second T) (T, T) {
	if o.transposed {
		return second, first
	}
	return first, second
}

// at returns the scope of lanes contiguous elements, from a multiple of lanes.
func (o operand) at(k *kernelBuilder, s *emit.Scope, outer, depth sym.Expr, lanes int) *emit.Scope {
	outerLanes, depthLanes := orient(o, 1, lanes)
	s = k.bind(s, o.outer, outer, outerLanes)
	return k.bind(s, o.depth, depth, depthLanes)
}

// load computes lanes contiguous elements, with zeros outside the matrix.
func (o operand) load(k *kernelBuilder, s *emit.Scope, outer, depth sym.Expr, lanes int) *ir.Value {
	s = o.at(k, s, outer, depth, lanes)
	value := k.Splat(s.Value(o.value), lanes)
	mask := s.Mask(lanes)
	if mask == nil || o.isPlainLoad() {
		return value // A masked load is zero already.
	}
	return k.Select(mask, value, k.Bits(value.Type, 0))
}

// isUnaligned reports whether the operand is a plain matrix whose lines are no whole number of vectors.
func (o operand) isUnaligned(guards *sym.Guards, lanes int) bool {
	_, contiguous := orient(o, o.outer, o.depth)
	return o.value.Kind == loop.Element && len(contiguous) > 0 && !guards.Divides(lanes, last(contiguous).Size)
}

// isPlainLoad reports whether the operand is one element that moves with every index.
func (o operand) isPlainLoad() bool {
	element, _, plain := o.value.Read()
	isBroadcast := func(v *sym.Var) bool { return !element.DependsOn(v) }
	return plain && !slices.ContainsFunc(slices.Concat(o.outer, o.depth), isBroadcast)
}

// prefetch asks the cache for a block of a plain operand. Each thread asks for whole cache lines.
func (o operand) prefetch(k *kernelBuilder, scope *emit.Scope, by loaders, outer, depth sym.Expr, size blockShape) {
	const cacheLineBytes = 128
	element, mask, plain := o.value.Read()
	if !plain || mask != nil || loop.IsComputed(element.Index[0]) {
		return
	}
	rows, width := orient(o, size.outer, size.depth)
	lineLength := cacheLineBytes / element.Tensor.Type.Bytes(1)
	linesPerRow := ceilDiv(width, lineLength)
	for first := 0; first < rows*linesPerRow; first += by.count {
		line := by.thread.AddInt(first).ModInt(rows * linesPerRow)
		down, in := orient(o, line.DivInt(linesPerRow), line.ModInt(linesPerRow).MulInt(lineLength))
		s := o.at(k, scope, outer.Add(down), depth.Add(in), 1)
		at, index, _ := k.Address(k.Memory(element.Tensor), element.Tensor.Type, s.Resolve(element.Index[0]))
		k.If(s.Mask(1), func() { k.Prefetch(at, index) })
	}
}
