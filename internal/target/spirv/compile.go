// Package spirv turns kernel IR into SPIR-V 1.5 for Vulkan.
//
// Every lane of a vector becomes a scalar, as it does in the hardware; vectors
// survive only as wide memory accesses. All integer types are unsigned in the
// module, where the opcode carries the sign. Package legalise first replaces
// the types that a driver lacks.
package spirv

import (
	"errors"
	"fmt"
	"slices"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/ir/legalise"
	"github.com/weft/weft/internal/target/spirv/spv"
	"github.com/weft/weft/tensor"
)

// Target says what a driver offers. The zero value is the least that Vulkan 1.2 promises.
type Target struct {
	SubgroupSize   int  // as in the Capabilities that kernels are built for
	ExactSubgroups bool // the driver's are that size, and no multiple of it

	Addresses    bool // buffers are reached by their addresses, not through descriptors
	Int64        bool // 64-bit integers
	Int64Atomics bool
	Float64      bool
	Float16      bool // conversion to float16, rounded to nearest even
	Narrow       bool // 8 and 16-bit integers, in buffers too
	SharedViews  bool // VK_KHR_workgroup_memory_explicit_layout, with narrow accesses
	ByteDots     bool // dot products of the bytes of words

	// Controls lists, for each float width, the execution modes of
	// SPV_KHR_float_controls that the driver takes.
	Controls []FloatControl

	// Vulkan lets a driver round Fma twice, as Mesa's does for AMD's GPUs before RDNA2. FMA is then emulated.
	SplitsFMA32, SplitsFMA64 bool
	// NeverFuses is for tests. It writes each Fma as a product and a sum, as such a driver would.
	NeverFuses bool
	// DividesExactly says that quotients and roots are rounded correctly. Vulkan lets them be several ULPs off.
	DividesExactly bool
	// TrustsOrder leaves out NoContraction, for a driver that keeps to the order of arithmetic
	// anyway. MoltenVK makes each operation that has it a call to an unoptimised function.
	TrustsOrder bool
	// CallsMulExtended says that OpUMulExtended too becomes such a call.
	CallsMulExtended bool
	// FoldsZeros says that the driver takes x*0 and x/0 for 0, and x+0 for x, whatever the controls say.
	FoldsZeros bool
	// EmulatesRounding says that float32 Floor and its kin may be no single instruction.
	EmulatesRounding bool
	// CannotJoinWords says that the driver crashes on making a 64-bit value of two
	// words, which is also what it turns some shifts and masks by constants into.
	CannotJoinWords bool
	// Lockstep says that a subgroup's threads never part, and that the driver would
	// count a barrier of one subgroup among those of the group.
	Lockstep bool
	// MiscompilesLongs says that the driver may get a 64-bit division wrong, and also arithmetic
	// whose constants leave few bits of a 64-bit value in play, such as (x & 1) * y.
	MiscompilesLongs bool
	// CutsLoops says that the driver may end all of a thread's loops early, once they have turned too often.
	CutsLoops bool

	PushConstantMax int // bytes; 0 for 128
}

// FloatControl is an execution mode for floats of one width.
type FloatControl struct{ Mode, Bits uint32 }

// Module is a compiled kernel, whose entry point is "main".
//
// Its push constants start with GridWords words: the ID of the dispatch's first
// group along each axis, then the count of groups in the whole grid. So a grid
// can be cut into dispatches that the driver accepts. What follows them depends
// on Binding.
type Module struct {
	Words     []uint32
	GroupSize [3]int // the kernel's, or one row of as many threads
	Binding   Binding
	PushBytes int
	// UsesSubgroups says that the pipeline needs subgroups of the size that the kernel was built for.
	UsesSubgroups bool
	// Buffers are the kernel's. With ReportsCut one more follows, whose first word
	// becomes 1 if the driver cut a loop short.
	Buffers    []*ir.Memory
	ReportsCut bool
}

// GridWords counts the push constants that describe the grid.
const GridWords = 6

// Binding is a way for buffers to reach a module.
type Binding uint8

const (
	// ByDescriptor binds buffer i at binding i of set 0. A push constant for each
	// gives the bytes from the start of the descriptor's range to the buffer.
	ByDescriptor Binding = iota
	// ByAddress pushes the 64-bit address of each buffer.
	ByAddress
	// ByTable pushes the address of an array of those addresses.
	ByTable
)

// Compile translates a verified kernel of the Threads model. An error that
// wraps errors.ErrUnsupported names what the target lacks.
func Compile(k *ir.Kernel, target Target) (*Module, error) {
	if err := target.check(k); err != nil {
		return nil, err
	}
	k, err := target.legalise(k)
	if err != nil {
		return nil, err
	}
	e := &emitter{
		target: target, kernel: k, values: make([][]id, k.NumValues),
		fragmented: map[[4]id]id{},
		masked:     map[id]bool{},
		origins:    map[id]origin{}, builtIns: map[uint32]id{}, views: map[viewKey]id{}, pointers: map[viewKey]id{},
	}
	if target.CutsLoops {
		e.addCutFlag()
	}
	e.survey()
	e.arrangeThreads()
	if e.function(); e.err != nil {
		return nil, e.err
	}
	return &Module{
		Words: e.Module(5), GroupSize: e.groupSize, Binding: e.binding, PushBytes: e.pushBytes,
		UsesSubgroups: e.usesSubgroups, Buffers: e.kernel.Buffers, ReportsCut: e.cutFlag != nil,
	}, nil
}

// legalise emulates the types that the driver lacks, and corrects its quotients and roots.
// Without that 6/3 need not be 2, which floor and quantisation would show.
func (t Target) legalise(k *ir.Kernel) (_ *ir.Kernel, err error) {
	if !t.Int64 {
		if k, err = legalise.SplitInt64(k); err != nil {
			return nil, err
		}
	}
	if !t.Narrow {
		k = legalise.WidenAccesses(k)
	}
	if !t.Float16 {
		k = legalise.SoftenToHalf(k)
	}
	if !t.DividesExactly && !t.correctsInDouble() {
		k = legalise.RefineEstimates(k, t.SplitsFMA32)
	}
	return k, nil
}

type unsupported string

func (u unsupported) Error() string      { return string(u) }
func (unsupported) Is(target error) bool { return target == errors.ErrUnsupported }

func (t Target) check(k *ir.Kernel) (err error) {
	if k.Model != ir.Threads {
		return unsupported("a kernel without threads")
	}
	k.Body.Walk(func(in *ir.Instr) {
		if !t.Float64 && slices.ContainsFunc(in.Results, func(v *ir.Value) bool { return v.Type.Elem == tensor.Float64 }) {
			err = unsupported("float64 (the driver lacks shaderFloat64)")
		}
		if in.Op == ir.Atomic && in.Access.Elem.Bits() == 64 && (!t.Int64 || !t.Int64Atomics) {
			err = unsupported(fmt.Sprintf("atomics on %v (the driver lacks shaderBufferInt64Atomics)", in.Access.Elem))
		}
	})
	return err
}

type id = spv.ID

type emitter struct {
	spv.Assembler
	target Target
	kernel *ir.Kernel
	err    error

	values     [][]id // by Value.ID, then by lane
	origins    map[id]origin
	fragmented map[[4]id]id // the matrix that four words were taken from
	masked     map[id]bool  // the words that were loaded under a mask
	label      id           // of the block being written
	types      [tensor.Bool + 1]id
	builtIns   map[uint32]id
	globals    []id // the entry point's interface

	binding   Binding
	pushBytes int
	push      id
	regions   map[*ir.Memory]*region
	cutFlag   *ir.Memory
	arena     int // bytes of all shared memories
	views     map[viewKey]id
	pointers  map[viewKey]id

	groupSize     [3]int // as the module declares it
	usesSubgroups bool
	usesMatrices  bool // which need Vulkan's memory model
	wroteGlobal   bool // a store to a buffer can come before the current instruction
}

func (e *emitter) function() {
	main, void := e.NewID(), e.Type(spv.OpTypeVoid)
	e.Code.Add(spv.OpFunction, void, main, 0, e.Type(spv.OpTypeFunction, void))
	e.begin(e.NewID())
	e.bindBuffers()
	e.block(e.kernel.Body)
	if e.cutFlag != nil {
		e.reportCut()
	}
	e.Code.Add(spv.OpReturn)
	e.Code.Add(spv.OpFunctionEnd)

	e.Require(spv.CapabilityShader)
	addressing, model := uint32(spv.AddressingModelLogical), uint32(spv.MemoryModelGLSL450)
	if e.target.Addresses {
		e.Require(spv.CapabilityPhysicalStorageBufferAddresses)
		addressing = spv.AddressingModelPhysicalStorageBuffer64
	}
	if e.usesMatrices {
		e.Require(spv.CapabilityVulkanMemoryModel)
		model = spv.MemoryModelVulkan
	}
	e.Entry.Add(spv.OpMemoryModel, addressing, model)
	e.Entry.Add(spv.OpEntryPoint, slices.Concat([]uint32{spv.ExecutionModelGLCompute, main}, spv.EncodeString("main"), e.globals)...)
	size := e.groupSize
	e.Entry.Add(spv.OpExecutionMode, main, spv.ExecutionModeLocalSize, uint32(size[0]), uint32(size[1]), uint32(size[2]))
	for _, c := range e.target.Controls {
		e.Require(capabilityOfControl(c.Mode))
		e.Entry.Add(spv.OpExecutionMode, main, c.Mode, c.Bits)
	}
}

func capabilityOfControl(mode uint32) uint32 {
	switch mode {
	case spv.ExecutionModeDenormPreserve:
		return spv.CapabilityDenormPreserve
	case spv.ExecutionModeRoundingModeRTE:
		return spv.CapabilityRoundingModeRTE
	}
	return spv.CapabilitySignedZeroInfNanPreserve
}

func (e *emitter) block(b *ir.Block) {
	for _, in := range b.Instrs {
		switch in.Op {
		case ir.If:
			e.conditional(in)
		case ir.For, ir.While:
			e.loop(in)
		case ir.Store:
			e.store(in)
		case ir.Barrier:
			e.barrier(spv.ScopeWorkgroup, e.wroteGlobal)
		case ir.Fence:
			e.Code.Add(spv.OpMemoryBarrier, e.scope(ir.Global), e.semantics(true))
		case ir.Prefetch:
		default:
			if layout, ok := in.Attr.(ir.Cooperative); ok {
				e.cooperative(in, layout)
			} else if len(in.Results) == 1 {
				e.values[in.Results[0].ID] = e.value(in, in.Results[0].Type)
			} else {
				e.refuse("the instruction %s", in.Op)
			}
		}
		if e.err != nil {
			return
		}
	}
}

func (e *emitter) refuse(format string, args ...any) {
	e.err = unsupported(fmt.Sprintf(format, args...))
}

// scalar returns the first lane of v.
func (e *emitter) scalar(v *ir.Value) id { return e.values[v.ID][0] }

// value returns the lanes of an instruction's one result.
func (e *emitter) value(in *ir.Instr, t ir.Type) []id {
	switch in.Op {
	case ir.Load:
		return e.load(in)
	case ir.WarpMultiply:
		return e.warpMultiply(in)
	case ir.PackPair:
		return e.encode(in.Attr.(ir.Gate).Elem, e.flatten(in.Args)) // NVIDIA's conversion to bfloat16 does not round to nearest.
	case ir.PairFMA:
		return []id{e.pairFMA(e.flatten(in.Args))}
	case ir.SpreadHalf:
		return []id{e.spreadHalf(e.scalar(in.Args[0]), uint32(in.Imm))}
	case ir.Pack:
		return e.flatten(in.Args)
	}
	lanes := make([]id, t.Lanes)
	for i := range lanes {
		lanes[i] = e.lane(in, t.Elem, i)
	}
	return lanes
}

func (e *emitter) lane(in *ir.Instr, t tensor.DType, lane int) id {
	switch in.Op {
	case ir.Const:
		if in.Imm == 0 && t.IsFloat() && e.target.FoldsZeros {
			return e.convert(tensor.Int32, t, e.hiddenZero())
		} else if e.hidesConstants(t) {
			return e.hideLong(t, e.constant(t, in.Imm), true)
		}
		return e.constant(t, in.Imm)
	case ir.Iota:
		return e.constant(t, uint64(lane))
	case ir.Splat:
		return e.scalar(in.Args[0])
	case ir.Extract:
		return e.values[in.Args[0].ID][in.Imm]
	case ir.ReduceLanes:
		lanes := slices.Clone(e.values[in.Args[0].ID])
		for n := len(lanes) / 2; n > 0; n /= 2 {
			for i := range n {
				lanes[i] = e.arithmetic(in.Attr.(ir.Op), t, operand{id: lanes[i]}, operand{id: lanes[i+n]})
			}
		}
		return lanes[0]
	case ir.Atomic:
		return e.atomic(in)
	case ir.ThreadID:
		return e.threadID(in.Imm)
	case ir.GroupID:
		return e.op(spv.OpIAdd, word, e.alongAxis(spv.BuiltInWorkgroupId, in.Imm), e.pushed(int(in.Imm)))
	case ir.GroupCount:
		return e.pushed(3 + int(in.Imm))
	case ir.ShuffleXor:
		return e.shuffle(spv.OpGroupNonUniformShuffleXor, t, e.scalar(in.Args[0]), e.number(int(in.Imm)))
	case ir.Shuffle:
		position := e.opNumber(spv.OpBitwiseAnd, e.scalar(in.Args[1]), min(e.target.SubgroupSize, 32)-1)
		return e.shuffle(spv.OpGroupNonUniformShuffle, t, e.scalar(in.Args[0]), e.op(spv.OpIAdd, word, position, e.firstOfWave()))
	case ir.Ballot:
		return e.op(spv.OpBitwiseAnd, word, e.ballot(e.scalar(in.Args[0])), e.scalar(in.Args[1]))
	case ir.LowWord:
		return e.split(e.values[in.Args[0].ID][lane])[0]
	case ir.HighWord:
		return e.split(e.values[in.Args[0].ID][lane])[1]
	case ir.JoinWords:
		return e.join(t, e.values[in.Args[0].ID][lane], e.values[in.Args[1].ID][lane])
	}
	if !in.Op.IsLaneWise() {
		e.refuse("the instruction %s", in.Op)
		return 0
	}
	args := make([]operand, len(in.Args))
	for i, v := range in.Args {
		args[i].id = e.values[v.ID][lane]
		args[i].bits, args[i].known = v.Constant()
	}
	if e.usesMatrices && setsBitsOfField(in) {
		args[1] = operand{id: e.hideInteger(t, args[1].id)}
	}
	from := in.Args[len(args)-1].Type.Elem
	switch in.Op {
	case ir.Convert:
		return e.convert(from, t, args[0].id)
	case ir.Bitcast:
		return e.bitcast(from, t, args[0].id)
	}
	result := e.arithmetic(in.Op, from, args...)
	if in.FeedsFaultyExtreme() {
		return e.hide(result)
	}
	return result
}

func (e *emitter) variable(storageClass uint32, typ id) id {
	v := e.Variable(storageClass, typ)
	e.globals = append(e.globals, v)
	return v
}
