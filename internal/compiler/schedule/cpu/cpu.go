// Package cpu holds the schedules for processors. Each cuts a nest into work
// items, and runs a vector along the index that memory is consecutive in.
package cpu

import (
	"slices"

	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/schedule"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/tensor"
)

type scheduler struct{ caps ir.Capabilities }

// New returns the scheduler for a device whose model is ir.Range.
func New(caps ir.Capabilities) schedule.Scheduler { return scheduler{caps} }

func (s scheduler) Schedule(n *loop.Nest, guards *sym.Guards) []*emit.Launch {
	if a := n.Attention; a != nil && !guards.AtMost(a.Query.Size, fewQueries) {
		return []*emit.Launch{s.start(n, guards).attention()}
	} else if a != nil {
		var launches []*emit.Launch
		for _, step := range attendInSteps(n) {
			launches = append(launches, s.Schedule(step, guards)...)
		}
		return launches
	}
	if p := n.Product; p != nil {
		switch attr := p.Attr.(type) {
		case panels:
			return []*emit.Launch{s.start(n, guards).product(attr)}
		case winograd:
			return s.patches(n, guards, attr)
		}
		n = n.ProductAsRows(n.Points())
	}
	switch window := windowOf(n, s.caps.VectorLanes); {
	case isWideAndCostly(n):
	case window != nil:
		return []*emit.Launch{s.start(n, guards).windows(window)}
	case len(n.Inner) > 0 && runsAlongRows(n):
		return []*emit.Launch{s.start(n, guards).rows()}
	case len(n.Axes) > 0 && (len(n.Serial) == 0 || storesConsecutively(n)):
		return []*emit.Launch{s.start(n, guards).points()}
	}
	return schedule.Plain(s.caps).Schedule(n, guards)
}

// isWideAndCostly reports whether n calls functions of 64-bit values, which
// targets do one lane at a time, so that vectors would only multiply the code.
func isWideAndCostly(n *loop.Nest) (found bool) {
	n.Walk(func(e *loop.Expr) { found = found || e.Kind == loop.Function && e.Type.Bits() == 64 })
	return found
}

func storesConsecutively(n *loop.Nest) bool {
	return !slices.ContainsFunc(n.Stores, func(s loop.Store) bool { return !s.Offset.MovesByOne(last(n.Axes)) })
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }

func last[T any](items []T) T { return items[len(items)-1] }

// kernel is a nest's kernel while it is built.
type kernel struct {
	*emit.Kernel
	nest  *loop.Nest
	lanes int // in one register
}

func (s scheduler) start(n *loop.Nest, guards *sym.Guards) *kernel {
	return &kernel{emit.New(n, s.caps, guards), n, s.caps.VectorLanes}
}

// eachItem makes the kernel run body for each work item, an index below counts, and finishes it.
func (k *kernel) eachItem(counts []sym.Expr, cycles sym.Expr, body func(index []sym.Expr)) *emit.Launch {
	items := sym.Product(counts)
	begin, end := k.Chunk(k.IndexType.Elem)
	k.Each(begin, end, 1, func(item *ir.Value) {
		index := sym.Unflatten(k.Wrap(item, items), counts)
		for i, x := range index {
			index[i] = k.Wrap(k.Index(x), counts[i])
		}
		body(index)
	})
	launch := k.Launch(items)
	launch.ItemCost = cycles
	return launch
}

// stretch runs body for the indices below size in stretch i of a given length.
func (k *kernel) stretch(i sym.Expr, length int, size sym.Expr, body func(i sym.Expr)) {
	if length == 1 && sym.AtMost(i.AddInt(1), size) {
		body(i)
		return
	}
	k.Between(i.MulInt(length), sym.Min(i.AddInt(1).MulInt(length), size), size, body)
}

// either runs then if a < b, and otherwise if not.
func (k *kernel) either(a, b sym.Expr, then, otherwise func()) {
	k.Branch(k.NonNegative(b.Sub(a).AddInt(-1)), then, otherwise)
}

// firstLanes returns the mask of the first count lanes of a vector.
func (k *kernel) firstLanes(lanes int, count sym.Expr) *ir.Value {
	if n, ok := count.Int(); ok && n >= lanes {
		return nil
	}
	return k.Op(ir.Lt, k.Iota(ir.I32.WithLanes(lanes)), k.Convert(k.Index(sym.Min(count, sym.Const(lanes))), ir.I32.Elem))
}

// array is memory that the schedule addresses itself.
type array struct {
	k      *kernel
	memory *ir.Memory
	elem   tensor.DType
}

// newScratch returns an array that belongs to the running chunk.
func (k *kernel) newScratch(elem tensor.DType, elements int) array {
	return array{k, k.Local(ir.Shared, elem.Bytes(elements)), elem}
}

func (s array) load(offset sym.Expr) *ir.Value {
	at, index, lanes := s.k.Address(s.memory, s.elem, offset)
	return s.k.Load(at, lanes, index, nil)
}

func (s array) store(offset sym.Expr, v *ir.Value) {
	at, index, lanes := s.k.Address(s.memory, s.elem, offset)
	s.k.Store(at, index, s.k.Splat(v, lanes), nil)
}

func (s array) prefetch(offset sym.Expr) {
	at, index, _ := s.k.Address(s.memory, s.elem, offset)
	s.k.Prefetch(at, index)
}
