package ir

import "github.com/weft/weft/tensor"

// Capabilities says what a target's kernels may use. Schedules read nothing
// else about a device, so any device's schedule can be built without it.
type Capabilities struct {
	Model Model // the model that the device is fastest in, and so its schedules

	NoFloat64, NoInt64 bool // the target has no such arithmetic
	Atomics64          bool // Atomic takes 64-bit integers in Global memory
	Estimates          bool // Exp2Estimate and its kin exist
	SplitsFMA          bool // FMA is emulated, and takes many times as long as MultiplyAdd

	// Multiprocessors counts those of a GPU, or the threads that share a Range kernel's work items.
	Multiprocessors int

	// For Range.
	VectorLanes     int    // 32-bit lanes in a vector register
	VectorRegisters int    // how many there are
	CacheBytes      [3]int // data caches: levels 1 and 2 for each core, level 3 in all
	// Vectors64 says that float64 and 64-bit integers are computed in vectors too, of half as many lanes to a register.
	Vectors64 bool
	// MaskRegisters says that a load or store under a vector mask costs no more than a plain one, for any element type.
	MaskRegisters bool
	// ByteDot is the dot product of bytes that takes one instruction: DotU8S8, DotS8S8, or "" for neither. Threads has it too.
	ByteDot Op
	// TileProducts lists what TileMultiply can do, in TileRegisters tiles.
	TileProducts  []TileProduct
	TileRegisters int

	// For Threads.
	SubgroupSize int
	// WideSubgroupSize, unless 0, is the size that a kernel gets in its place if its Attr is WideSubgroups.
	WideSubgroupSize int
	MaxGroupThreads  int
	// MaxThreadsWithoutSubgroups, if greater, is the limit for a kernel that uses no subgroup instruction.
	MaxThreadsWithoutSubgroups int
	MaxSharedBytes             int
	MaxGroups                  [3]int
	// ThreadRegisters is how many 32-bit values a thread holds without spilling, or 0 for the 255 of NVIDIA's and AMD's GPUs.
	ThreadRegisters int
	MaxBuffers      int // bindings of one kernel; 0 for no limit

	// Overlap says that a kernel starts before the one ahead has ended, and runs until it first needs a buffer.
	Overlap bool

	AsyncCopy   bool // cp.async
	WarpMatrix  bool // ldmatrix and mma.sync
	GroupMatrix bool // wgmma, the tensor memory accelerator and mbarrier
	// RoundsToBytes says that a store takes one instruction to round two float32 and to saturate them to bytes.
	RoundsToBytes bool
	// Matrices lists the shapes, types and rates of mma.sync and wgmma.
	Matrices []MatrixInstruction
	// Rates is for cost models.
	Rates Rates
	// CooperativeMatrix lists the products that a subgroup can do on Matrix values.
	CooperativeMatrix []MatrixShape
}

// Rates says how fast a GPU is, in one cycle of one multiprocessor. 0 is unknown.
type Rates struct {
	MultiplyAdds float64 // of float32
	MemoryBytes  float64 // its share of device memory's bandwidth
	CacheBytes   int     // the size of the second-level cache, which all share
}

// MatrixShape is an M by K matrix times a K by N one.
type MatrixShape struct {
	M, N, K              int
	Operand, Accumulator tensor.DType
}
