// Package emit turns the expressions of a loop nest into kernel IR. A schedule
// decides which thread or lane takes which index, and leaves the rest to it.
package emit

import (
	"slices"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/tensor"
)

// maxIndex32 is the largest index computed in 32 bits. It leaves room for a
// schedule to round up to whole tiles.
const maxIndex32 = 1<<31 - 1<<26

// Launch is a kernel and how to dispatch it.
type Launch struct {
	Kernel *ir.Kernel
	// Buffers has an entry for each of the kernel's. A buffer that the nest did
	// not name is scratch, which lives through the launches of one nest. The
	// entries at ParamsAt and StatusAt, unless those are -1, are nil.
	Buffers []*loop.Tensor
	// Params are written, as int64, to the buffer at ParamsAt.
	Params   []sym.Expr
	ParamsAt int
	// The kernel raises Faults[i] by setting the uint32 at StatusAt to i+1.
	Faults   []*loop.Fault
	StatusAt int

	Groups   [3]sym.Expr
	ItemCost sym.Expr // as backend.Dispatch has it
}

// Kernel is a kernel being built for a nest.
type Kernel struct {
	*ir.Builder
	Guards *sym.Guards
	// IndexType is the type of all indices: int32 where the guards prove it enough, else int64.
	IndexType ir.Type

	launch   Launch
	step     *sym.Var
	written  []*loop.Tensor
	placed   map[*loop.Tensor]*ir.Memory
	wrapped  map[*sym.Var]*ir.Value // the value behind each index from Wrap or Lane
	wrappers map[wrapping]*sym.Var  // the inverse, so that one value is one index
	lanes    map[int]*sym.Var       // the index from Lane, by the vector's width
	ones     sym.Bindings           // the sizes that are known to be 1
	stores   int                    // counts stores, which make remembered loads stale
}

type wrapping struct {
	value *ir.Value
	size  sym.Key
}

func newKernel(name string, caps ir.Capabilities, guards *sym.Guards) *Kernel {
	return &Kernel{
		Builder:   ir.NewBuilder(name, caps.Model, caps),
		Guards:    guards,
		IndexType: ir.I64,
		launch:    Launch{ParamsAt: -1, StatusAt: -1},
		wrapped:   map[*sym.Var]*ir.Value{},
		wrappers:  map[wrapping]*sym.Var{},
		lanes:     map[int]*sym.Var{},
	}
}

// New starts a kernel for n, in the model of caps.
func New(n *loop.Nest, caps ir.Capabilities, guards *sym.Guards) *Kernel {
	k := newKernel(n.Name, caps, guards)
	k.step = n.Step
	for _, s := range n.Stores {
		k.Writes(s.Buffer)
	}
	if indicesFit32Bits(n, guards) {
		k.IndexType = ir.I32
	}
	return k
}

func indicesFit32Bits(n *loop.Nest, guards *sym.Guards) bool {
	bounds := []sym.Expr{sym.Count(n.Points()), sym.Count(n.Inner), sym.Count(n.Serial)}
	if n.Product != nil {
		bounds = append(bounds, sym.Count(n.Product.Depth))
	}
	for _, e := range n.IndexExprs() {
		bounds = append(bounds, e.Magnitude())
		for a := range e.Atoms() {
			if a.HasIndex() { // The host computes the others.
				bounds = append(bounds, a.A.Magnitude(), a.B.Magnitude())
			}
		}
	}
	return !slices.ContainsFunc(bounds, func(e sym.Expr) bool { return !guards.AtMost(e, maxIndex32) })
}

// Writes says, before its first use, that the kernel stores to a buffer that the nest's stores do not name.
func (k *Kernel) Writes(buffer *loop.Tensor) { k.written = append(k.written, buffer) }

// Place says that a buffer of the schedule's own lies in local memory, and needs no binding.
func (k *Kernel) Place(buffer *loop.Tensor, local *ir.Memory) {
	if k.placed == nil {
		k.placed = map[*loop.Tensor]*ir.Memory{}
	}
	k.placed[buffer] = local
}

// Memory returns the binding of a buffer.
func (k *Kernel) Memory(buffer *loop.Tensor) *ir.Memory {
	if local := k.placed[buffer]; local != nil {
		return local
	}
	if i := slices.Index(k.launch.Buffers, buffer); i >= 0 {
		return k.Kernel.Buffers[i]
	}
	k.launch.Buffers = append(k.launch.Buffers, buffer)
	return k.Buffer(!slices.Contains(k.written, buffer))
}

// special returns the binding of the parameters or of the error word, which it adds at the first use.
func (k *Kernel) special(at *int, readOnly bool) *ir.Memory {
	if *at < 0 {
		*at = len(k.launch.Buffers)
		k.launch.Buffers = append(k.launch.Buffers, nil)
		k.Buffer(readOnly)
	}
	return k.Kernel.Buffers[*at]
}

// param returns a number that the host computes for each run.
func (k *Kernel) param(e sym.Expr) *ir.Value { return k.LoadOnce(k.paramAccess(e, k.IndexType.Elem)) }

// paramAccess returns where a parameter lies. A 32-bit one is the low half of its int64.
func (k *Kernel) paramAccess(e sym.Expr, elem tensor.DType) ir.Access {
	i := slices.IndexFunc(k.launch.Params, e.Equal)
	if i < 0 {
		i = len(k.launch.Params)
		k.launch.Params = append(k.launch.Params, e)
	}
	params := k.special(&k.launch.ParamsAt, true)
	return ir.Access{Memory: params, Elem: elem, Offset: i * tensor.Int64.Bits() / elem.Bits()}
}

// raise sets the error word where the scalar cond holds.
func (k *Kernel) raise(cond *ir.Value, fault *loop.Fault) {
	k.If(cond, func() {
		i := slices.Index(k.launch.Faults, fault)
		if i < 0 {
			i = len(k.launch.Faults)
			k.launch.Faults = append(k.launch.Faults, fault)
		}
		status := ir.Access{Memory: k.special(&k.launch.StatusAt, false), Elem: tensor.Uint32}
		k.Atomic(ir.Max, status, k.Int(ir.I32, 0), k.Int(ir.U32, int64(i+1)))
	})
}

// Wrap returns an integer of the kernel, scalar or vector, as an index that can
// be bound. It must lie in [0, size) wherever it matters: expressions are
// simplified on that promise, so test it for range before it is wrapped.
func (k *Kernel) Wrap(v *ir.Value, size sym.Expr) sym.Expr {
	v = k.Convert(v, k.IndexType.Elem)
	if bits, ok := v.Constant(); ok {
		return sym.Const(int(ir.IntOf(v.Type.Elem, bits)))
	}
	key := wrapping{v, size.Key()}
	if k.wrappers[key] == nil {
		index := sym.NewIndex("v", size)
		k.wrappers[key] = index
		k.wrapped[index] = v
	}
	return k.wrappers[key].Expr()
}

// Lane returns the index of each lane of an n-lane vector. An offset that moves
// by one with it becomes a vector load or store.
func (k *Kernel) Lane(n int) sym.Expr {
	if k.lanes[n] == nil {
		k.lanes[n] = sym.NewIndex("lane", sym.Const(n))
		k.wrapped[k.lanes[n]] = k.Iota(k.IndexType.WithLanes(n))
	}
	return k.lanes[n].Expr()
}

// LoopBody is one turn of a loop. It takes the loop-carried values, and returns those of the next turn.
type LoopBody func(i sym.Expr, carried []*ir.Value) []*ir.Value

// Carry runs body for each index from first up to end, which is at most size, and carries values through.
func (k *Kernel) Carry(first, end, size sym.Expr, carried []*ir.Value, body LoopBody) []*ir.Value {
	turn := func(i *ir.Value, carried []*ir.Value) []*ir.Value { return body(k.Wrap(i, size), carried) }
	return k.For(k.Index(first), k.Index(end), k.Index(sym.Const(1)), carried, turn)
}

// Between is Carry with nothing carried.
func (k *Kernel) Between(first, end, size sym.Expr, body func(i sym.Expr)) {
	k.Carry(first, end, size, nil, func(i sym.Expr, _ []*ir.Value) []*ir.Value {
		body(i)
		return nil
	})
}

// Repeat is Carry for each index below count.
func (k *Kernel) Repeat(count sym.Expr, carried []*ir.Value, body LoopBody) []*ir.Value {
	return k.Carry(sym.Expr{}, count, count, carried, body)
}

// Loop runs body for each index below count.
func (k *Kernel) Loop(count sym.Expr, body func(i sym.Expr)) {
	k.Between(sym.Expr{}, count, count, body)
}

// Branch is IfElse for branches that give no values.
func (k *Kernel) Branch(cond *ir.Value, then, otherwise func()) {
	withoutValues := func(side func()) func() []*ir.Value {
		return func() []*ir.Value {
			side()
			return nil
		}
	}
	k.IfElse(cond, withoutValues(then), withoutValues(otherwise))
}

// Launch finishes the kernel. Counts of groups that are left out are 1.
func (k *Kernel) Launch(groups ...sym.Expr) *Launch {
	launch := k.launch
	launch.Kernel = k.Finish()
	copy(launch.Groups[:], slices.Concat(groups, sym.Consts(1, 1, 1)))
	return &launch
}
