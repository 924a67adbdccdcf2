package ir

import (
	"slices"

	"github.com/weft/weft/tensor"
)

// Builder writes a kernel. It folds constants, shares equal expressions, and
// places each pure instruction in the outermost block that sees its operands,
// so no later pass has to.
type Builder struct {
	Caps   Capabilities
	Kernel *Kernel
	// OnlyOutOfLoops moves an instruction no further than out of the loops that
	// it does not depend on. It suits code whose branches were chosen by a person.
	OnlyOutOfLoops bool
	open           []*openBlock
	startsLoop     bool // the next block is a loop's
	// constants saves hashing a whole instrKey for the commonest instruction.
	constants map[constantKey]*Value
}

type constantKey struct {
	elem  tensor.DType
	lanes int
	bits  uint64
}

type openBlock struct {
	block *Block
	known map[instrKey]*Value
	// pinned keeps instructions made inside this block from moving out of it.
	pinned bool
	loop   bool
}

type instrKey struct {
	op     Op
	typ    Type
	args   [3]*Value
	imm    uint64
	access Access
}

// NewBuilder starts a kernel in the given model.
func NewBuilder(name string, model Model, caps Capabilities) *Builder {
	b := &Builder{Caps: caps, Kernel: &Kernel{Name: name, Model: model, GroupSize: [3]int{1, 1, 1}}}
	b.Kernel.Body, b.constants = b.enter(), map[constantKey]*Value{}
	return b
}

// Finish drops the instructions that nothing uses and returns the kernel.
func (b *Builder) Finish() *Kernel {
	prune(b.Kernel.Body, make([]bool, b.Kernel.NumValues))
	return b.Kernel
}

func prune(block *Block, used []bool) {
	for _, v := range block.Yield {
		used[v.ID] = true
	}
	for i, in := range slices.Backward(block.Instrs) {
		if !in.Op.HasEffect() && !used[in.Results[0].ID] {
			block.Instrs[i] = nil
			continue
		}
		for _, inner := range in.Blocks {
			prune(inner, used)
		}
		for _, v := range in.Args {
			used[v.ID] = true
		}
	}
	block.Instrs = slices.DeleteFunc(block.Instrs, func(in *Instr) bool { return in == nil })
}

// Buffer adds the next binding.
func (b *Builder) Buffer(readOnly bool) *Memory {
	m := &Memory{Space: Global, Index: len(b.Kernel.Buffers), ReadOnly: readOnly}
	b.Kernel.Buffers = append(b.Kernel.Buffers, m)
	return m
}

// Local adds Shared or Private memory.
func (b *Builder) Local(space Space, bytes int) *Memory {
	m := &Memory{Space: space, Index: len(b.Kernel.Locals), Bytes: bytes}
	b.Kernel.Locals = append(b.Kernel.Locals, m)
	return m
}

// Append adds an instruction at the end of the current block, with results of the given types.
func (b *Builder) Append(in *Instr, results ...Type) []*Value {
	return b.place(len(b.open)-1, in, results...)
}

func (b *Builder) place(depth int, in *Instr, results ...Type) []*Value {
	for _, t := range results {
		in.Results = append(in.Results, b.newValue(t, in, depth))
	}
	block := b.open[depth].block
	block.Instrs = append(block.Instrs, in)
	return in.Results
}

func (b *Builder) newValue(t Type, def *Instr, depth int) *Value {
	b.Kernel.NumValues++
	return &Value{ID: b.Kernel.NumValues - 1, Type: t, Def: def, depth: depth}
}

// shared returns the visible value that in would repeat, or else adds in at depth.
func (b *Builder) shared(depth int, in *Instr, t Type) *Value {
	key := instrKey{op: in.Op, typ: t, imm: in.Imm, access: in.Access}
	if len(in.Args) > len(key.args) || in.Attr != nil {
		return b.place(depth, in, t)[0]
	}
	copy(key.args[:], in.Args)
	defined := 0 // It cannot be known further out than its operands.
	for _, v := range in.Args {
		defined = max(defined, v.depth)
	}
	for _, open := range b.open[defined:] {
		if v := open.known[key]; v != nil {
			return v
		}
	}
	v := b.place(depth, in, t)[0]
	b.open[depth].known[key] = v
	return v
}

func (b *Builder) pure(in *Instr, t Type) *Value {
	depth := 0
	for _, v := range in.Args {
		depth = max(depth, v.depth)
	}
	for d := depth; d < len(b.open) && len(in.Args) > 0; d++ {
		if b.open[d].pinned {
			depth = d
		}
	}
	for b.OnlyOutOfLoops && len(in.Args) > 0 && depth+1 < len(b.open) && !b.open[depth+1].loop {
		depth++
	}
	return b.shared(depth, in, t)
}

// Pin keeps what is built from now on inside the current block from moving out
// of it. It suits code that rarely runs, or whose values would crowd the registers.
func (b *Builder) Pin() { b.open[len(b.open)-1].pinned = true }

// IsOpen reports whether block encloses the current position, so that its values can be used here.
func (b *Builder) IsOpen(block *Block) bool {
	return slices.ContainsFunc(b.open, func(o *openBlock) bool { return o.block == block })
}

// Current returns the block that is being written.
func (b *Builder) Current() *Block { return b.open[len(b.open)-1].block }

// Load reads lanes elements. mask may be nil.
func (b *Builder) Load(at Access, lanes int, index, mask *Value) *Value {
	switch in, t := newLoad(at, lanes, index, mask); {
	case in == nil:
		return b.Bits(t, 0)
	case at.Memory.ReadOnly:
		return b.shared(len(b.open)-1, in, t)
	default:
		return b.Append(in, t)[0]
	}
}

// LoadAnywhere is Load for read-only memory, where the access is valid at any
// place that sees its operands, so that it can move as arithmetic does.
func (b *Builder) LoadAnywhere(at Access, lanes int, index, mask *Value) *Value {
	in, t := newLoad(at, lanes, index, mask)
	if in == nil {
		return b.Bits(t, 0)
	}
	return b.pure(in, t)
}

// LoadOnce reads the scalar at at.Offset of read-only memory in the kernel's
// outermost block, whatever the current position. The element must exist.
func (b *Builder) LoadOnce(at Access) *Value {
	return b.shared(0, &Instr{Op: Load, Args: []*Value{b.Int(I32, 0)}, Access: at}, Scalar(at.Elem))
}

// newLoad returns a load and its type. The load is nil if its mask never holds.
func newLoad(at Access, lanes int, index, mask *Value) (in *Instr, t Type) {
	if args, active := withMask([]*Value{index}, mask); active {
		in = &Instr{Op: Load, Args: args, Access: at}
	}
	return in, Scalar(at.Elem).WithLanes(lanes)
}

// Store writes the lanes of value. mask may be nil.
func (b *Builder) Store(at Access, index, value, mask *Value) {
	if args, active := withMask([]*Value{index, value}, mask); active {
		b.Append(&Instr{Op: Store, Args: args, Access: at})
	}
}

func withMask(args []*Value, mask *Value) (_ []*Value, active bool) {
	if mask == nil {
		return args, true
	}
	if bits, ok := mask.Constant(); ok {
		return args, bits != 0
	}
	if mask.Is(Splat) {
		mask = mask.Def.Args[0]
	}
	return append(args, mask), true
}

// Atomic combines operands into memory and returns the old value.
func (b *Builder) Atomic(combine Op, at Access, index *Value, operands ...*Value) *Value {
	in := &Instr{Op: Atomic, Args: append([]*Value{index}, operands...), Access: at, Attr: combine}
	return b.Append(in, Scalar(at.Elem))[0]
}

// Prefetch asks for an element to be brought into the cache.
func (b *Builder) Prefetch(at Access, index *Value) { b.PrefetchTo(1, at, index) }

// PrefetchTo is Prefetch into the cache of level 1 or 2. A target may ignore the level.
func (b *Builder) PrefetchTo(level int, at Access, index *Value) {
	b.Append(&Instr{Op: Prefetch, Args: []*Value{index}, Access: at, Imm: uint64(level - 1)})
}

// Fence orders the thread's stores.
func (b *Builder) Fence() { b.Append(&Instr{Op: Fence}) }

// Barrier waits for the group.
func (b *Builder) Barrier() { b.Append(&Instr{Op: Barrier}) }

// ShuffleXor exchanges a scalar within the subgroup.
func (b *Builder) ShuffleXor(v *Value, bits int) *Value {
	return b.Append(&Instr{Op: ShuffleXor, Args: []*Value{v}, Imm: uint64(bits)}, v.Type)[0]
}

// Position returns ThreadID, GroupID or GroupCount along an axis.
func (b *Builder) Position(op Op, axis int) *Value {
	return b.pure(&Instr{Op: op, Imm: uint64(axis)}, I32)
}

// Chunk returns the work items that a Range kernel is to do, in an integer type.
func (b *Builder) Chunk(t tensor.DType) (begin, end *Value) {
	return b.Convert(b.pure(&Instr{Op: RangeBegin}, I64), t), b.Convert(b.pure(&Instr{Op: RangeEnd}, I64), t)
}
