// Package ir is the kernel IR: structured, typed SSA that every target turns
// into code. It knows nothing of operators.
//
// The ABI is a list of untyped buffers and a count of work, and nothing else.
// Sizes that change between runs and the error word are ordinary buffers. No
// instruction traps; an access outside a buffer is the kernel's own fault, and
// only the reference device looks for it.
package ir

import (
	"fmt"
	"slices"

	"github.com/weft/weft/tensor"
)

// Model says how a kernel's work is handed out.
type Model uint8

const (
	// Threads is the GPU's model: the body runs once for each thread of each group.
	Threads Model = iota
	// Range is the CPU's model: the body runs once for each chunk [RangeBegin,
	// RangeEnd) of the work items, and loops over the chunk itself. Its results
	// must not depend on where the chunks are cut.
	Range
)

// Kernel is one function that a device can dispatch.
type Kernel struct {
	Name      string // for people only; any text
	Model     Model
	GroupSize [3]int    // threads in a group, each at least 1; Threads only
	Buffers   []*Memory // the Global memories, in binding order
	Locals    []*Memory // the Shared and Private memories
	Body      *Block
	NumValues int // every Value.ID is below it
	Attr      any // what a gated instruction needs of the launch, if anything
}

// GroupThreads counts the threads of a group.
func (k *Kernel) GroupThreads() int { return k.GroupSize[0] * k.GroupSize[1] * k.GroupSize[2] }

// SharedBytes adds up the Shared memories, without any padding that a target puts between them.
func (k *Kernel) SharedBytes() (bytes int) {
	for _, m := range k.Locals {
		if m.Space == Shared {
			bytes += m.Bytes
		}
	}
	return bytes
}

// Space is an address space.
type Space uint8

const (
	// Global memory is bound at dispatch. On a GPU it starts at a multiple of
	// 16 bytes. On the CPU it may start at any byte, unless it takes atomics.
	Global Space = iota
	// Shared memory belongs to a group, or under Range to the running chunk.
	// It starts undefined, at a multiple of 128 bytes.
	Shared
	// Private memory belongs to a thread and starts undefined.
	Private
)

// Memory is an untyped run of bytes.
type Memory struct {
	Space Space
	Index int // position in Kernel.Buffers or Kernel.Locals
	Bytes int // Shared and Private only
	// ReadOnly promises that the kernel stores nothing through this memory, and that
	// none of its bytes are bound to a writable one. Drivers move its loads past any store.
	ReadOnly bool
	Name     string // for people only; any text, or none
}

// Type is the type of a value. Arithmetic happens only in bool, float32,
// float64 and the 32 and 64-bit integers; narrower types exist only in memory.
type Type struct {
	Elem   tensor.DType
	Lanes  int    // 1 for a scalar
	Matrix Matrix // zero unless the value is a cooperative matrix
}

// Matrix is the shape of a value that a whole subgroup holds between its threads.
type Matrix struct {
	Rows, Columns int
	Use           byte // 'A', 'B' or 'C'
}

// The scalar types.
var (
	Bool = Scalar(tensor.Bool)
	I32  = Scalar(tensor.Int32)
	U32  = Scalar(tensor.Uint32)
	I64  = Scalar(tensor.Int64)
	U64  = Scalar(tensor.Uint64)
	F32  = Scalar(tensor.Float32)
	F64  = Scalar(tensor.Float64)
)

// Scalar returns the type of the value that a stored element of type t loads as.
func Scalar(t tensor.DType) Type {
	switch {
	case t == tensor.Bool || t.Bits() >= 32:
	case t.IsFloat():
		t = tensor.Float32
	case t.IsSigned():
		t = tensor.Int32
	default:
		t = tensor.Uint32
	}
	return Type{Elem: t, Lanes: 1}
}

// WithLanes returns t with n lanes.
func (t Type) WithLanes(n int) Type { t.Lanes = n; return t }

// WithElem returns t with another element type.
func (t Type) WithElem(e tensor.DType) Type { t.Elem = e; return t }

func (t Type) String() string {
	switch {
	case t.Matrix != Matrix{}:
		return fmt.Sprintf("%v[%c %dx%d]", t.Elem, t.Matrix.Use, t.Matrix.Rows, t.Matrix.Columns)
	case t.Lanes != 1:
		return fmt.Sprintf("%vx%d", t.Elem, t.Lanes)
	}
	return t.Elem.String()
}

// Value is the result of an instruction or a parameter of a block. It is
// visible after its definition, in its own block and those nested in it.
type Value struct {
	ID    int
	Type  Type
	Def   *Instr // nil for a block's parameter
	depth int
}

// Is reports whether v is the result of an op.
func (v *Value) Is(op Op) bool { return v.Def != nil && v.Def.Op == op }

// Place returns the position of a result among its instruction's.
func (v *Value) Place() int { return slices.Index(v.Def.Results, v) }

// Depth returns how many blocks enclose v's definition, the kernel's body aside.
func (v *Value) Depth() int { return v.depth }

// Constant returns the bits that every lane of v holds, if v is a Const.
func (v *Value) Constant() (bits uint64, ok bool) {
	if !v.Is(Const) {
		return 0, false
	}
	return v.Def.Imm, true
}

// Instr is one instruction. Each Op says which fields it uses.
type Instr struct {
	Op      Op
	Args    []*Value
	Results []*Value
	Blocks  []*Block
	Imm     uint64
	Access  Access
	Attr    any
}

// Contains reports whether in, or an instruction nested in it, is an op.
func (in *Instr) Contains(op Op) bool {
	return in.Op == op || slices.ContainsFunc(in.Blocks, func(b *Block) bool {
		return slices.ContainsFunc(b.Instrs, func(inner *Instr) bool { return inner.Contains(op) })
	})
}

// Moved returns the value that a Load gives or a Store takes, and its mask or nil.
func (in *Instr) Moved() (value, mask *Value) {
	rest := slices.Concat(in.Results, in.Args[1:])
	if len(rest) > 1 {
		mask = rest[1]
	}
	return rest[0], mask
}

// Access describes a load, store or atomic. Lane 0 is at element index+Offset,
// counted in units of Elem; index is signed, and may be negative on its own.
type Access struct {
	Memory *Memory
	Elem   tensor.DType // as stored: any type of 8 bits or more
	Offset int
	// Align promises that index+Offset is a multiple of this many elements; 0 means 1.
	Align int
}

// Block is a list of instructions that ends by yielding values to its owner.
type Block struct {
	Params []*Value
	Instrs []*Instr
	Yield  []*Value
}

// Walk calls visit for each instruction of b and of the blocks nested in it, in order.
func (b *Block) Walk(visit func(*Instr)) {
	for _, in := range b.Instrs {
		visit(in)
		for _, inner := range in.Blocks {
			inner.Walk(visit)
		}
	}
}
