package gpu

import (
	"slices"

	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/tensor"
)

// kernelBuilder builds a kernel whose groups have their threads along one axis.
type kernelBuilder struct {
	*emit.Kernel
	thread sym.Expr // the index of the thread in its group
	run    int      // the neighbouring results that tensor cores leave a thread, where an operand is permuted
}

func (j job) newKernel(n *loop.Nest, threads int) *kernelBuilder {
	k := &kernelBuilder{Kernel: emit.New(n, j.caps, j.guards), run: chunkLanes}
	k.Builder.Kernel.GroupSize[0] = threads
	k.thread = k.Wrap(k.Position(ir.ThreadID, 0), sym.Const(threads))
	return k
}

// eachGroup finishes the kernel, with a group for each index below count.
func (k *kernelBuilder) eachGroup(count sym.Expr, body func(group sym.Expr)) *emit.Launch {
	widest := k.Caps.MaxGroups[0]
	if k.Guards.AtMost(count, widest) {
		body(k.Wrap(k.Position(ir.GroupID, 0), count))
		return k.Launch(count)
	}
	// There are too many groups for one axis of the grid, so they take two.
	groupID := func(axis int) *ir.Value { return k.Convert(k.Position(ir.GroupID, axis), k.IndexType.Elem) }
	group := k.Add(k.OpInt(ir.Mul, groupID(1), widest), groupID(0))
	k.If(k.Op(ir.Lt, group, k.Index(count)), func() { body(k.Wrap(group, count)) })
	return k.Launch(sym.Const(widest), count.CeilDivInt(widest))
}

// below returns whether i < n, or nil if it always is.
func (k *kernelBuilder) below(i, n sym.Expr) *ir.Value {
	inside := k.NonNegative(n.Sub(i).AddInt(-1))
	if always, _ := inside.Constant(); always != 0 {
		return nil
	}
	return inside
}

// isZero returns whether i, which is not negative, is 0, or nil if it always is.
func (k *kernelBuilder) isZero(i sym.Expr) *ir.Value { return k.below(i, sym.Const(1)) }

// int32 computes an index that is known to be small.
func (k *kernelBuilder) int32(e sym.Expr) *ir.Value { return k.Convert(k.Index(e), tensor.Int32) }

// nextStep returns step+1, or step again if that is the last of steps. size bounds the result.
// A loop that prefetches the next step then fetches the last twice, which is cheaper than a test.
func (k *kernelBuilder) nextStep(step, steps, size sym.Expr) sym.Expr {
	next := k.Op(ir.Min, k.Index(step.AddInt(1)), k.Index(steps.AddInt(-1)))
	return k.Wrap(next, size)
}

// lane returns the index of each of n lanes.
func (k *kernelBuilder) lane(n int) sym.Expr {
	if n == 1 {
		return sym.Expr{}
	}
	return k.Lane(n)
}

// zeros returns count vectors of float32 zeros, to start sums from.
func (k *kernelBuilder) zeros(count, lanes int) []*ir.Value {
	return k.zerosOf(tensor.Float32, count, lanes)
}

func (k *kernelBuilder) zerosOf(t tensor.DType, count, lanes int) []*ir.Value {
	return slices.Repeat([]*ir.Value{k.Bits(ir.Scalar(t).WithLanes(lanes), 0)}, count)
}

// bind binds vars to lanes consecutive points from the row-major position first,
// a multiple of lanes, and masks those that lie past the end.
func (k *kernelBuilder) bind(s *emit.Scope, vars []*sym.Var, first sym.Expr, lanes int) *emit.Scope {
	if lanes == 1 || len(vars) == 0 || !k.Guards.Divides(lanes, last(vars).Size) {
		position := first.Add(k.lane(lanes))
		return s.Masked(k.below(position, sym.Count(vars))).WithFlat(vars, position)
	}
	// No vector straddles two rows, so the divisions and the mask are the same for all its lanes.
	vectors := sym.Sizes(vars)
	vectors[len(vectors)-1] = last(vectors).DivInt(lanes)
	vector := first.DivInt(lanes)
	index := sym.Unflatten(vector, vectors)
	index[len(index)-1] = last(index).MulInt(lanes).Add(k.Lane(lanes))
	return s.Masked(k.below(vector, sym.Product(vectors))).WithAll(vars, index)
}

// keepResident caps a thread's registers, so that a multiprocessor holds so many threads.
func (k *kernelBuilder) keepResident(threads int) {
	launch := ir.LaunchOf(k.Builder.Kernel)
	launch.Resident = max(threads/k.Builder.Kernel.GroupThreads(), 1)
	k.Builder.Kernel.Attr = launch
}

// markStreamed says that the kernel reads a buffer once, so that it should not push other data out of the caches.
func (k *kernelBuilder) markStreamed(buffer *loop.Tensor) {
	launch := ir.LaunchOf(k.Builder.Kernel)
	launch.Streamed = append(launch.Streamed, k.Memory(buffer).Index)
	k.Builder.Kernel.Attr = launch
}

// shortenLookups is for a kernel that is mostly a chain of loads, each waiting for the last, as in a step of decoding.
// The sizes are the first link, unless the kernel can read them while the one ahead still runs.
func (k *kernelBuilder) shortenLookups(n *loop.Nest) {
	if !k.Caps.Overlap {
		k.SpecialiseOnOnes(n)
	}
}

// prefetch asks the cache for an element, where the scope's mask holds.
func (k *kernelBuilder) prefetch(s *emit.Scope, element *loop.Expr) {
	at, index, _ := k.Address(k.Memory(element.Tensor), element.Tensor.Type, s.Resolve(element.Index[0]))
	k.If(s.Mask(1), func() { k.Prefetch(at, index) })
}

// combine returns op over values, in order.
func (k *kernelBuilder) combine(op ir.Op, values []*ir.Value) *ir.Value {
	total := values[0]
	for _, v := range values[1:] {
		total = k.Op(op, total, v)
	}
	return total
}

// butterfly is an all-reduce by shuffles: each of width neighbouring threads
// in a subgroup gets the combination of their scalars.
func (k *kernelBuilder) butterfly(op ir.Op, v *ir.Value, width int) *ir.Value {
	for distance := width / 2; distance > 0; distance /= 2 {
		v = k.Op(op, v, k.ShuffleXor(v, distance))
	}
	return v
}

// anyInSubgroup returns whether cond holds in any thread of the subgroup.
func (k *kernelBuilder) anyInSubgroup(cond *ir.Value) *ir.Value {
	const ballotBits = 32
	size := k.Caps.SubgroupSize
	if size > ballotBits {
		return k.butterfly(ir.Or, cond, size)
	}
	everyThread := k.Int(ir.U32, 1<<size-1)
	return k.OpInt(ir.Ne, k.Ballot(cond, everyThread), 0)
}

// sharedArray is typed shared memory.
type sharedArray struct {
	k      *kernelBuilder
	memory *ir.Memory
	elem   tensor.DType
}

func (k *kernelBuilder) newSharedArray(elem tensor.DType, count int) sharedArray {
	return sharedArray{k, k.Local(ir.Shared, elem.Bytes(count)), elem}
}

func (a sharedArray) load(first sym.Expr, lanes int) *ir.Value {
	at, index, _ := a.k.Address(a.memory, a.elem, first.Add(a.k.lane(lanes)))
	return a.k.Load(at, lanes, index, nil)
}

func (a sharedArray) store(first sym.Expr, value *ir.Value) {
	at, index, _ := a.k.Address(a.memory, a.elem, first.Add(a.k.lane(value.Type.Lanes)))
	a.k.Store(at, index, value, nil)
}

// scatter stores each lane stride elements after the one before.
func (a sharedArray) scatter(first sym.Expr, stride int, value *ir.Value) {
	for lane := range value.Type.Lanes {
		a.store(first.AddInt(lane*stride), a.k.Extract(value, lane))
	}
}
