package cpu

import (
	"slices"

	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/tensor"
)

// builder writes the kernel of one nest.
type builder struct {
	*emit.Kernel
	nest  *loop.Nest
	lanes int // in one register
}

func (s scheduler) newBuilder(n *loop.Nest, guards *sym.Guards) *builder {
	return &builder{Kernel: emit.New(n, s.caps, guards), nest: n, lanes: s.caps.VectorLanes}
}

// parallelFor makes the kernel run body for each work item, an index below counts, and finishes it.
// cycles estimates the time of one item, from which the thread pool sizes its chunks.
func (b *builder) parallelFor(counts []sym.Expr, cycles sym.Expr, body func(index []sym.Expr)) *emit.Launch {
	items := sym.Product(counts)
	begin, end := b.Chunk(b.IndexType.Elem)
	b.Each(begin, end, 1, func(item *ir.Value) {
		index := sym.Unflatten(b.Wrap(item, items), counts)
		for axis, i := range index {
			index[axis] = b.computed(i, counts[axis])
		}
		body(index)
	})
	launch := b.Launch(items)
	launch.ItemCost = cycles
	return launch
}

// computed evaluates an index once, and promises that it lies in [0, size).
func (b *builder) computed(index, size sym.Expr) sym.Expr { return b.Wrap(b.Index(index), size) }

// eachInBlock runs body for the indices of one block, where [0, size) is cut into blocks of the given length.
func (b *builder) eachInBlock(block sym.Expr, length int, size sym.Expr, body func(i sym.Expr)) {
	if length == 1 && sym.AtMost(block.AddInt(1), size) {
		body(block)
		return
	}
	first := block.MulInt(length)
	end := sym.Min(first.AddInt(length), size)
	b.Between(first, end, size, body)
}

// ifLess runs then if x < y.
func (b *builder) ifLess(x, y sym.Expr, then func()) { b.ifLessElse(x, y, then, func() {}) }

// ifLessElse runs then if x < y, and otherwise if not.
func (b *builder) ifLessElse(x, y sym.Expr, then, otherwise func()) {
	b.Branch(b.NonNegative(y.Sub(x).AddInt(-1)), then, otherwise)
}

// carryOver runs body at each point of vars, in row-major order, and carries values through.
func (b *builder) carryOver(
	s *emit.Scope, vars []*sym.Var, carried []*ir.Value, body func(*emit.Scope, []*ir.Value) []*ir.Value,
) []*ir.Value {
	if len(vars) == 0 {
		return body(s, carried)
	}
	return b.Repeat(vars[0].Size, carried, func(i sym.Expr, carried []*ir.Value) []*ir.Value {
		return b.carryOver(s.With(vars[0], i), vars[1:], carried, body)
	})
}

// zeros returns count accumulators of type t.
func (b *builder) zeros(t ir.Type, count int) []*ir.Value {
	return slices.Repeat([]*ir.Value{b.Bits(t, 0)}, count)
}

// array is memory that the schedule addresses itself.
type array struct {
	b      *builder
	memory *ir.Memory
	elem   tensor.DType
}

// newScratch returns an array that belongs to the running thread.
func (b *builder) newScratch(elem tensor.DType, elements int) array {
	return array{b, b.Local(ir.Shared, elem.Bytes(elements)), elem}
}

// arrayOf returns a buffer as an array of the given elements.
func (b *builder) arrayOf(buffer *loop.Tensor, elem tensor.DType) array {
	return array{b, b.Memory(buffer), elem}
}

// writableArray returns a buffer that the kernel stores to, though the nest does not.
func (b *builder) writableArray(buffer *loop.Tensor) array {
	b.Writes(buffer)
	return b.arrayOf(buffer, buffer.Type)
}

func (a array) load(offset sym.Expr) *ir.Value {
	at, index, lanes := a.b.Address(a.memory, a.elem, offset)
	return a.b.Load(at, lanes, index, nil)
}

// loadMasked loads only the lanes that are on in s.
func (a array) loadMasked(s *emit.Scope, offset sym.Expr) *ir.Value {
	at, index, lanes := a.b.Address(a.memory, a.elem, offset)
	return a.b.Load(at, lanes, index, s.Mask(lanes))
}

func (a array) store(offset sym.Expr, v *ir.Value) {
	at, index, lanes := a.b.Address(a.memory, a.elem, offset)
	a.b.Store(at, index, a.b.Splat(v, lanes), nil)
}

func (a array) prefetch(offset sym.Expr) {
	at, index, _ := a.b.Address(a.memory, a.elem, offset)
	a.b.Prefetch(at, index)
}

// prefetchRun asks for count elements of a stream to be brought into L2. L1 has room for too few requests.
func (a array) prefetchRun(offset sym.Expr, count int) {
	for i := 0; i < count; i += lineBytes / a.elem.Bytes(1) {
		at, index, _ := a.b.Address(a.memory, a.elem, offset.AddInt(i))
		a.b.PrefetchTo(2, at, index)
	}
}
