package ir

import (
	"slices"

	"github.com/weft/weft/tensor"
)

// Launch is the Kernel.Attr of a kernel that asks more of its launch than buffers.
type Launch struct {
	// Resident hints how many groups should fit on a multiprocessor at once,
	// which caps the registers of a thread. 0 leaves the choice to the target.
	Resident   int
	TensorMaps []TensorMap
	// Settled lists the buffers that an overlapping kernel may read at once. A back end
	// must not let it overlap a kernel that writes one of them.
	Settled []int
	// Streamed hints that the kernel reads these buffers only once.
	Streamed []int
}

// LaunchOf returns what k asks of its launch.
func LaunchOf(k *Kernel) Launch {
	launch, _ := k.Attr.(Launch)
	return launch
}

// TensorMap describes a strided tensor of up to five axes, the fastest first,
// and the box of it that one TensorLoad moves. In Shared memory a
// box is packed, has rows of SwizzleBytes, starts at a multiple of eight rows,
// and is permuted by Swizzle. Addresses are computed modulo 2⁶⁴.
type TensorMap struct {
	Buffer              int // position in Kernel.Buffers
	Elem                tensor.DType
	Offset              int // in elements, like Strides; all but Strides[0], which is 1, make multiples of 16 bytes
	Sizes, Strides, Box []int
}

// SwizzleBytes is the length of a row that Swizzle permutes. Shared memory
// whose size is a multiple of eight such rows also starts at one.
const SwizzleBytes = 128

// Swizzle returns where a byte of a swizzled tile is kept: the 16-byte pieces of
// each row change places so that eight rows of one column lie in different banks.
func Swizzle(offset int) int { return offset ^ offset>>3&0x70 }

// The instructions from here on need Capabilities.GroupMatrix.
//
// A phase barrier is a uint64 in Shared memory, named by Access and an index. Its
// phase ends when all arrivals have come and all expected bytes have been copied.
const (
	PhaseInit Op = "phase.init" // (index) sets the arrivals of each phase to Imm
	// PhaseArrive (index) arrives, and expects Imm more bytes from TensorLoads.
	PhaseArrive Op = "phase.arrive"
	// PhaseArriveCopies (index) arrives once the thread's CopyAsyncs so far are done.
	PhaseArriveCopies Op = "phase.arrive.copies"
	// PhaseWait (index, parity) waits while the count of ended phases, modulo 2, is parity.
	PhaseWait Op = "phase.wait"

	// AsyncFence orders ordinary reads and writes of Shared memory before those of a later TensorLoad or GroupMultiply.
	AsyncFence Op = "async.fence"
	// KeepRegisters and TakeRegisters lower and raise the registers of each thread of a warpgroup to Imm.
	KeepRegisters Op = "registers.keep"
	TakeRegisters Op = "registers.take"
	// Uniform (int32) gives its operand, which all threads of the subgroup agree on, as a value known to be so.
	Uniform Op = "uniform"
)

// TensorLoad (index, barrier, coordinates...) starts to copy a box of a tensor
// to Access, in Shared memory, with zeros for what lies outside the tensor. The
// box's bytes count at a phase barrier. Attr is a TensorCopy.
const TensorLoad Op = "tensor.load"

// TensorCopy names the map and the barriers of a TensorLoad.
type TensorCopy struct {
	Map     int // position in Launch.TensorMaps
	Barrier Access
}

// TensorLoad starts to copy a box.
func (b *Builder) TensorLoad(tensorMap int, to Access, barriers *Memory, args ...*Value) {
	b.Append(&Instr{Op: TensorLoad, Args: args, Access: to, Attr: TensorCopy{tensorMap, Access{Memory: barriers, Elem: tensor.Uint64}}})
}

// Matrix instructions of a warpgroup: WarpgroupThreads consecutive threads, all of which take part.
const (
	// GroupMultiply (sum, keep, a, b) starts a·bᵀ, plus sum if keep holds, as Attr,
	// a GroupProduct, says. a is 64 by 16 and b is N by 16, or by 32 for bytes. Subgroup s holds rows 16s
	// to 16s+15 of sum, as N/8 of WarpMultiply's results. b is an index into Shared
	// memory; a is one too, or else the subgroup's rows as WarpMultiply takes them.
	// Only another GroupMultiply may use the result before a GroupWait has covered it.
	GroupMultiply Op = "group.multiply"
	// GroupFence (values...) gives its operands. It comes between other uses of
	// registers and their use by a GroupMultiply.
	GroupFence Op = "group.fence"
	// GroupCommit closes a batch of GroupMultiplys.
	GroupCommit Op = "group.commit"
	// GroupWait (values...) gives its operands once at most the newest Imm batches are unfinished.
	GroupWait Op = "group.wait"
)

// WarpgroupThreads is the size of a warpgroup.
const WarpgroupThreads = 128

// GroupProduct describes the operands of a GroupMultiply. A.Memory is nil when a is in registers.
type GroupProduct struct {
	Elem tensor.DType // of a
	A, B SharedMatrix
}

// SharedMatrix is an operand in swizzled Shared memory. Before Swizzle, element
// (i, k) lies 64i+k elements after index+Offset. If Transposed, it lies
// (i/64)·PanelStride + 64k + i%64 elements after it. Bytes have 128 for 64, and are never Transposed.
type SharedMatrix struct {
	Memory      *Memory
	Elem        tensor.DType
	Offset      int
	Transposed  bool
	PanelStride int
}

// Phase appends an instruction on the phase barrier at index.
func (b *Builder) Phase(op Op, barriers *Memory, imm int, args ...*Value) {
	b.Append(&Instr{Op: op, Args: args, Imm: uint64(imm), Access: Access{Memory: barriers, Elem: tensor.Uint64}, Attr: Gate{}})
}

// Uniform marks v as the same in the whole subgroup.
func (b *Builder) Uniform(v *Value) *Value {
	return b.Append(&Instr{Op: Uniform, Args: []*Value{v}, Attr: Gate{}}, v.Type)[0]
}

// GroupMultiply starts a product and returns the new sum.
func (b *Builder) GroupMultiply(product GroupProduct, sum, keep, x, y *Value) *Value {
	return b.Append(&Instr{Op: GroupMultiply, Args: []*Value{sum, keep, x, y}, Attr: product}, sum.Type)[0]
}

// Through passes values through a GroupFence or GroupWait.
func (b *Builder) Through(op Op, imm int, values ...*Value) []*Value {
	return slices.Clone(b.Append(&Instr{Op: op, Args: slices.Clone(values), Imm: uint64(imm), Attr: Gate{}}, typesOf(values)...))
}
