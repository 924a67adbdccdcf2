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
}

// LaunchOf returns what k asks of its launch.
func LaunchOf(k *Kernel) Launch {
	launch, _ := k.Attr.(Launch)
	return launch
}

// TensorMap describes a strided tensor of up to five axes, the fastest first,
// and the box of it that one TensorLoad or TensorStore moves. In Shared memory a
// box is packed, has rows of SwizzleBytes, starts at a multiple of eight rows,
// and is permuted by Swizzle.
type TensorMap struct {
	Buffer int // position in Kernel.Buffers
	Elem   tensor.DType
	Offset int // in elements, like Strides; all but Strides[0], which is 1, make multiples of 16 bytes
	// Sizes bounds each axis. A size of 0 stands for as many steps as the bound
	// buffer holds, which suits an outermost size that changes between runs.
	Sizes, Strides, Box []int
}

// SizesIn returns the sizes of the tensor in a buffer of so many bytes.
func (m TensorMap) SizesIn(bytes int) []int {
	spare := bytes/m.Elem.Bytes(1) - m.Offset - 1
	for axis, size := range m.Sizes {
		spare -= max(size-1, 0) * m.Strides[axis]
	}
	sizes := make([]int, len(m.Sizes))
	for axis, size := range m.Sizes {
		if sizes[axis] = size; size == 0 {
			sizes[axis] = max(spare, 0)/m.Strides[axis] + 1
		}
	}
	return sizes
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

	// TeamBarrier (number) is Barrier for Imm threads, in whole subgroups, that name the same number from 1 to 15.
	TeamBarrier Op = "team.barrier"
	// TeamArrive (number) counts towards a TeamBarrier without waiting.
	TeamArrive Op = "team.arrive"
	// AsyncFence makes ordinary writes to Shared memory visible to TensorStore and GroupMultiply.
	AsyncFence Op = "async.fence"
	// KeepRegisters and TakeRegisters lower and raise the registers of each thread of a warpgroup to Imm.
	KeepRegisters Op = "registers.keep"
	TakeRegisters Op = "registers.take"
	// Uniform (int32) gives its operand, which all threads of the subgroup agree on, as a value known to be so.
	Uniform Op = "uniform"
)

// Copies of a box between a tensor and Access, in Shared memory. Attr is a TensorCopy.
const (
	// TensorLoad (index, barrier, coordinates...) reads zeros outside the tensor,
	// and counts the box's bytes at a phase barrier.
	TensorLoad Op = "tensor.load"
	// TensorStore (index, coordinates...) drops what lies outside the tensor.
	TensorStore Op = "tensor.store"
	// TensorCommit closes a batch of the thread's TensorStores.
	TensorCommit Op = "tensor.commit"
	// TensorWait waits until at most the newest Imm batches have still to read Shared memory.
	TensorWait Op = "tensor.wait"
	// StoreFragments (index, fragments) is the reverse of a LoadFragments of four.
	StoreFragments Op = "fragments.store"
)

// TensorCopy names the map of a TensorLoad or TensorStore.
type TensorCopy struct {
	Map     int    // position in Launch.TensorMaps
	Barrier Access // TensorLoad only
}

// Matrix instructions of a warpgroup: WarpgroupThreads consecutive threads, all of which take part.
const (
	// GroupMultiply (sum, keep, a, b) starts a·bᵀ, plus sum if keep holds, as Attr,
	// a GroupProduct, says. a is 64 by 16 and b is N by 16. Subgroup s holds rows 16s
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
	Elem tensor.DType
	A, B SharedMatrix
}

// SharedMatrix is an operand in swizzled Shared memory. Before Swizzle, element
// (i, k) lies 64i+k elements after index+Offset. If Transposed, it lies
// (i/64)·PanelStride + 64k + i%64 elements after it.
type SharedMatrix struct {
	Memory      *Memory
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
	return b.Append(&Instr{Op: op, Args: slices.Clone(values), Imm: uint64(imm), Attr: Gate{}}, typesOf(values)...)
}
