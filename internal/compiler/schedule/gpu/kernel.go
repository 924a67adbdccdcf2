package gpu

import (
	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/tensor"
)

// kernel is a kernel being built, with groups of threads along one axis.
type kernel struct {
	*emit.Kernel
	thread sym.Expr
}

func (j job) start(n *loop.Nest, threads int) *kernel {
	k := &kernel{Kernel: emit.New(n, j.caps, j.guards)}
	k.Builder.Kernel.GroupSize[0] = threads
	k.thread = k.Wrap(k.Position(ir.ThreadID, 0), sym.Const(threads))
	return k
}

// eachGroup finishes the kernel, with a group for each index below count.
func (k *kernel) eachGroup(count sym.Expr, body func(group sym.Expr)) *emit.Launch {
	widest := k.Caps.MaxGroups[0]
	if k.Guards.AtMost(count, widest) {
		body(k.Wrap(k.Position(ir.GroupID, 0), count))
		return k.Launch(count)
	}
	along := func(axis int) *ir.Value { return k.Convert(k.Position(ir.GroupID, axis), k.IndexType.Elem) }
	group := k.Add(k.OpInt(ir.Mul, along(1), widest), along(0))
	k.If(k.Op(ir.Lt, group, k.Index(count)), func() { body(k.Wrap(group, count)) })
	return k.Launch(sym.Const(widest), count.CeilDivInt(widest))
}

// below returns whether i < n, or nil if it always is.
func (k *kernel) below(i, n sym.Expr) *ir.Value {
	inside := k.NonNegative(n.Sub(i).AddInt(-1))
	if always, _ := inside.Constant(); always != 0 {
		return nil
	}
	return inside
}

// isZero returns whether i, which is not negative, is 0, or nil if it always is.
func (k *kernel) isZero(i sym.Expr) *ir.Value { return k.below(i, sym.Const(1)) }

// int32 computes an index that is known to be small.
func (k *kernel) int32(e sym.Expr) *ir.Value { return k.Convert(k.Index(e), tensor.Int32) }

// lane returns the index of each of n lanes.
func (k *kernel) lane(n int) sym.Expr {
	if n == 1 {
		return sym.Expr{}
	}
	return k.Lane(n)
}

// bind binds vars to lanes consecutive points from the row-major position first,
// a multiple of lanes, and masks those that lie past the end.
func (k *kernel) bind(s *emit.Scope, vars []*sym.Var, first sym.Expr, lanes int) *emit.Scope {
	if lanes == 1 || len(vars) == 0 || !k.Guards.Divides(lanes, last(vars).Size) {
		position := first.Add(k.lane(lanes))
		return s.Masked(k.below(position, sym.Count(vars))).WithFlat(vars, position)
	}
	runs := sym.Sizes(vars)
	runs[len(runs)-1] = last(runs).DivInt(lanes)
	index := sym.Unflatten(first.DivInt(lanes), runs)
	index[len(index)-1] = last(index).MulInt(lanes).Add(k.Lane(lanes))
	return s.Masked(k.below(first.DivInt(lanes), sym.Product(runs))).WithAll(vars, index)
}

// array is typed shared memory.
type array struct {
	k      *kernel
	memory *ir.Memory
	elem   tensor.DType
}

func (k *kernel) shared(elem tensor.DType, count int) array {
	return array{k, k.Local(ir.Shared, elem.Bytes(count)), elem}
}

func (a array) load(first sym.Expr, lanes int) *ir.Value {
	at, index, _ := a.k.Address(a.memory, a.elem, first.Add(a.k.lane(lanes)))
	return a.k.Load(at, lanes, index, nil)
}

func (a array) store(first sym.Expr, value *ir.Value) {
	at, index, _ := a.k.Address(a.memory, a.elem, first.Add(a.k.lane(value.Type.Lanes)))
	a.k.Store(at, index, value, nil)
}

// scatter stores each lane stride elements after the one before.
func (a array) scatter(first sym.Expr, stride int, value *ir.Value) {
	for lane := range value.Type.Lanes {
		a.store(first.AddInt(lane*stride), a.k.Extract(value, lane))
	}
}

// access is an element that a nest reads or writes.
type access struct {
	buffer *loop.Tensor
	offset sym.Expr
}

func accessesOf(n *loop.Nest) []access {
	var all []access
	for _, read := range n.Reads() {
		all = append(all, access{read.Tensor, read.Index[0]})
	}
	for _, store := range n.Stores {
		all = append(all, access{store.Buffer, store.Offset})
	}
	return all
}

// runsAlong reports whether offset moves one element with each step of the last of vars.
func runsAlong(offset sym.Expr, vars ...*sym.Var) bool {
	return len(vars) > 0 && offset.MovesByOne(last(vars))
}

const (
	vectorBits = 128 // the widest access
	mostLanes  = 8
)

// vectorLanes returns the lanes along the last of vars that give the narrowest type in n the widest accesses.
func vectorLanes(n *loop.Nest, vars []*sym.Var) int {
	lanes := 1
	for _, a := range accessesOf(n) {
		// Bytes may hold two elements each, and then advance by half a step.
		if runsAlong(a.offset, vars...) || a.buffer.Type == tensor.Uint8 && len(vars) > 0 && a.offset.DependsOn(last(vars)) {
			lanes = max(lanes, min(vectorBits/a.buffer.Type.Bits(), mostLanes))
		}
	}
	return lanes
}

// wholeLanes is vectorLanes, lessened until the last of vars is a whole number of vectors.
func (j job) wholeLanes(n *loop.Nest, vars []*sym.Var) int {
	const few = 1 << 14 // elements, which are not worth a kernel for each alignment of a symbolic size
	if len(vars) == 0 {
		return 1
	}
	if _, fixed := last(vars).Size.Int(); !fixed && j.guards.AtMost(sym.Count(n.Axes).Mul(sym.Count(n.Inner)), few) {
		return 1
	}
	return j.guards.Alignment(last(vars).Size, vectorLanes(n, vars))
}
