// Package dxbc turns kernel IR into DXBC of shader model 5.0, for Direct3D 12.
//
// Every lane of a vector becomes a scalar, and vectors survive only as wide memory accesses.
// The shader model has only 32-bit values and float64, so package legalise first replaces the
// other types. It has no waves either: a subgroup is one thread.
package dxbc

import (
	"fmt"
	"slices"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/ir/legalise"
	"github.com/weft/weft/internal/target/dxbc/bytecode"
	"github.com/weft/weft/tensor"
)

// Target says what a driver offers, and where it departs from the usual.
type Target struct {
	Float64 bool
	// FMA says how to get a float32 multiply-add that rounds once. Direct3D lets mad round twice.
	FMA FMA
	// SplitsDoubleFMA says that dfma rounds twice.
	SplitsDoubleFMA bool
	// NoMulHi says that imul and umul give only the low word, as in vkd3d 1.6.
	NoMulHi bool
	// CutsLoops says that the driver may end all of a thread's loops early, once they have turned too often.
	CutsLoops bool
}

// FMA is a way to a fused multiply-add.
type FMA uint8

// The ways, best first.
const (
	PreciseMad FMA = iota
	PlainMad       // for a driver that takes "precise" to forbid fusing
	EmulatedFMA
)

// Shader is a compiled kernel. Buffer i is the raw UAV in register ui. Register b0 holds GridWords words.
type Shader struct {
	Program  bytecode.Program
	Features uint64 // the bits of the container's bytecode.FeaturesPart
	// Buffers are the kernel's. With ReportsCut one more follows, whose first word
	// becomes 1 if the driver cut a loop short.
	Buffers    []*ir.Memory
	ReportsCut bool
}

// Bytes returns the container that Direct3D takes.
func (s *Shader) Bytes() []byte { return s.Program.Container(s.Features).Bytes() }

// The words of register b0. With them a grid can be cut into dispatches that Direct3D accepts.
const (
	FirstGroupWord = 0 // the ID of the dispatch's first group, along three axes
	zeroWord       = 3 // 0, which the driver cannot know
	GroupCountWord = 4 // the groups of the whole grid, along three axes
	GridWords      = 8
)

// Compile translates a verified kernel of the Threads model. An error that
// wraps errors.ErrUnsupported names what the target lacks.
func Compile(k *ir.Kernel, target Target) (*Shader, error) {
	if k.Model != ir.Threads {
		return nil, bytecode.Unsupported("a kernel without threads")
	}
	k, err := target.legalise(k)
	if err != nil {
		return nil, err
	}
	e := &emitter{target: target, kernel: k, values: make([][]operand, k.NumValues), inputs: map[bytecode.File]uint8{}}
	e.shader.Buffers = k.Buffers
	e.block(k.Body)
	if target.CutsLoops && e.hasLoops {
		e.reportCut()
	}
	e.add(bytecode.Ret, 0)
	if e.err != nil {
		return nil, e.err
	}
	if err := e.finish(); err != nil {
		return nil, err
	}
	return &e.shader, nil
}

// legalise emulates what the shader model or the driver lacks. Later passes take what earlier ones bring in.
func (t Target) legalise(k *ir.Kernel) (*ir.Kernel, error) {
	k, err := legalise.SplitInt64(k)
	if err != nil {
		return nil, bytecode.Unsupported(fmt.Sprintf("%v (shader model 5 has none)", err))
	}
	k = legalise.WidenAccesses(k)
	k = legalise.SoftenToHalf(k)
	k = legalise.SoftenFloat64(k)
	k = legalise.RefineEstimates(k, t.FMA == EmulatedFMA && !t.Float64)
	switch {
	case t.FMA == EmulatedFMA && t.Float64:
		k = legalise.WidenFMA(k)
	case t.FMA == EmulatedFMA:
		k = legalise.SplitFMA(k, tensor.Float32)
	}
	if t.SplitsDoubleFMA {
		k = legalise.SplitFMA(k, tensor.Float64)
	}
	return k, nil
}

// An operand is a lane: one component or a literal, or for a float64 the components x and y of a register.
type operand = bytecode.Operand

// emitter writes instructions that have a virtual register for each result.
type emitter struct {
	target Target
	kernel *ir.Kernel
	shader Shader
	err    error

	code      []bytecode.Instruction
	values    [][]operand // by Value.ID, then by lane
	registers uint32      // how many virtual ones there are
	depth     int         // of nesting

	inputs      map[bytecode.File]uint8 // the components that are read of each
	hasLoops    bool
	hasFence    bool
	hasDoubles  bool
	wroteGlobal bool // a store to a buffer can come before the current instruction
}

func (e *emitter) refuse(format string, args ...any) {
	if e.err == nil {
		e.err = bytecode.Unsupported(fmt.Sprintf(format, args...))
	}
}

func (e *emitter) block(b *ir.Block) {
	for _, in := range b.Instrs {
		if e.err != nil {
			return
		}
		switch in.Op {
		case ir.If:
			e.conditional(in)
		case ir.For, ir.While:
			e.loop(in)
		case ir.Store:
			e.store(in)
		case ir.Barrier:
			e.barrier()
		case ir.Fence:
			e.hasFence = true
			e.add(bytecode.Sync, bytecode.SyncDeviceMemory|bytecode.SyncShared)
		case ir.Prefetch:
		default:
			e.define(in)
		}
	}
}

// barrier orders buffers only where it must, for that empties caches on some GPUs.
func (e *emitter) barrier() {
	flags := uint32(bytecode.SyncThreads | bytecode.SyncShared)
	if e.wroteGlobal {
		flags |= bytecode.SyncDeviceMemory
	}
	e.add(bytecode.Sync, flags)
}

// define computes the lanes of an instruction's one result.
func (e *emitter) define(in *ir.Instr) {
	if len(in.Results) != 1 {
		e.refuse("the instruction %s", in.Op)
		return
	}
	result := in.Results[0]
	if result.Type.Elem == tensor.Float64 && !e.target.Float64 {
		e.refuse("float64 (the driver lacks DoublePrecisionFloatShaderOps)")
	}
	var lanes []operand
	switch in.Op {
	case ir.Load:
		lanes = e.load(in)
	case ir.Pack:
		lanes = e.flatten(in.Args)
	default:
		for i := range result.Type.Lanes {
			lanes = append(lanes, e.lane(in, result.Type.Elem, i))
		}
	}
	e.values[result.ID] = lanes
}

// scalar returns the first lane of v.
func (e *emitter) scalar(v *ir.Value) operand { return e.values[v.ID][0] }

func (e *emitter) flatten(values []*ir.Value) (lanes []operand) {
	for _, v := range values {
		lanes = append(lanes, e.values[v.ID]...)
	}
	return lanes
}

func (e *emitter) lane(in *ir.Instr, t tensor.DType, lane int) operand {
	switch in.Op {
	case ir.Const:
		return e.constant(t, in.Imm)
	case ir.Iota:
		return number(lane)
	case ir.Splat, ir.ShuffleXor, ir.Shuffle:
		return e.scalar(in.Args[0])
	case ir.Ballot:
		return e.op(bytecode.And, e.op(bytecode.And, e.scalar(in.Args[0]), number(1)), e.scalar(in.Args[1]))
	case ir.Extract:
		return e.values[in.Args[0].ID][in.Imm]
	case ir.ReduceLanes:
		lanes := slices.Clone(e.values[in.Args[0].ID])
		for n := len(lanes) / 2; n > 0; n /= 2 {
			for i := range n {
				lanes[i] = e.arithmetic(in.Attr.(ir.Op), t, t, lanes[i], lanes[i+n])
			}
		}
		return lanes[0]
	case ir.Atomic:
		return e.atomic(in)
	case ir.ThreadID:
		return e.threadID(int(in.Imm))
	case ir.GroupID:
		return e.op(bytecode.IAdd, e.input(bytecode.GroupID, int(in.Imm)), gridWord(FirstGroupWord+int(in.Imm)))
	case ir.GroupCount:
		return e.op(bytecode.Mov, gridWord(GroupCountWord+int(in.Imm)))
	}
	if !in.Op.IsLaneWise() {
		e.refuse("the instruction %s", in.Op)
		return number(0)
	}
	args := make([]operand, len(in.Args))
	for i, v := range in.Args {
		args[i] = e.values[v.ID][lane]
	}
	return e.arithmetic(in.Op, in.Args[len(args)-1].Type.Elem, t, args...)
}

func gridWord(word int) operand {
	return bytecode.Register(bytecode.ConstantBuffer, 0, uint32(word/4)).Component(uint8(word % 4))
}

// input copies a system value, since not every instruction may read one.
func (e *emitter) input(file bytecode.File, axis int) operand {
	e.inputs[file] |= 1 << axis
	return e.op(bytecode.Mov, bytecode.Register(file).Component(uint8(axis)))
}

// groupSize is the kernel's, or one row of as many threads if it is too deep.
func (e *emitter) groupSize() [3]int {
	if e.kernel.GroupSize[2] > bytecode.MaxGroupDepth {
		return [3]int{e.kernel.GroupThreads(), 1, 1}
	}
	return e.kernel.GroupSize
}

func (e *emitter) threadID(axis int) operand {
	size := e.kernel.GroupSize
	if e.groupSize() == size {
		return e.input(bytecode.ThreadIDInGroup, axis)
	}
	stride := [3]int{1, size[0], size[0] * size[1]}[axis]
	rows := e.divideWords(ir.Div, e.input(bytecode.ThreadIDInGroup, 0), number(stride))
	return e.divideWords(ir.Rem, rows, number(size[axis]))
}
