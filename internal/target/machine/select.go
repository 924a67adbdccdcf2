package machine

import (
	"fmt"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/tensor"
)

// Target chooses one processor's instructions for legal IR, and adds them to a Function.
type Target interface {
	// Select returns the value of an instruction that has no blocks, or nil if it has none.
	Select(in *ir.Instr) *Value
	// Test adds an Instr that sets the flags from a scalar bool.
	Test(cond *ir.Value) Condition
	// Widen returns an int32 as an int64.
	Widen(v *Value) *Value
	// Advance returns pointer + index*scale.
	Advance(pointer, index *Value, scale int) *Value
}

// Function is a kernel on its way to machine code.
type Function struct {
	target     Target
	kernel     *ir.Kernel
	values     []*Value // by ir.Value.ID
	natural    []bool   // by ir.Value.ID: known not to be negative
	open       []*block
	level      int // the open block that Add appends to
	fixed      map[Place]*Value
	derived    map[derivation]*Value
	locals     []int // frame offsets
	frameBytes int
	rules      Rules
	constants  []byte
	vectors    map[string]int64 // where each is in constants, by its bytes
	err        error
}

type derivation struct {
	pointer, index *Value
	scale          int
}

// NewFunction legalises a Range kernel and lays out its frame.
func NewFunction(kernel *ir.Kernel, rules Rules, target Target) *Function {
	kernel = legalise(kernel, rules)
	f := &Function{
		target:     target,
		kernel:     kernel,
		rules:      rules,
		level:      -1,
		vectors:    map[string]int64{},
		values:     make([]*Value, kernel.NumValues),
		natural:    make([]bool, kernel.NumValues),
		fixed:      map[Place]*Value{},
		derived:    map[derivation]*Value{},
		frameBytes: BuffersOffset + 8*len(kernel.Buffers),
	}
	f.Lanes(0) // ZeroVector
	for _, m := range kernel.Locals {
		f.locals = append(f.locals, f.Reserve(m.Bytes))
	}
	return f
}

// Reserve returns the offset of new room in the frame.
func (f *Function) Reserve(bytes int) int {
	at := alignUp(f.frameBytes, FrameAlign)
	f.frameBytes = at + bytes
	return at
}

// maxFrameBytes keeps frame offsets well inside 32 bits.
const maxFrameBytes = 1 << 30

// Compile selects instructions and writes them with asm. The program lacks the
// code, which asm holds, and the entry for a kernel that has paused.
func (f *Function) Compile(asm Assembler, file RegisterFile) (*Program, error) {
	if f.frameBytes > maxFrameBytes {
		return nil, fmt.Errorf("it needs %d bytes of local memory, and the most is %d", f.frameBytes, maxFrameBytes)
	}
	body := f.block(f.kernel.Body, nil)
	if f.err != nil {
		return nil, f.err
	}
	prune(body)
	analyse(body)
	a := allocator{asm: asm, file: file, vectorBytes: 4 * f.rules.Lanes, frameBytes: f.frameBytes}
	a.spare = [2]Place{a.newSlot(Vector), a.newSlot(Vector)}
	a.block(body)
	asm.Start(f.constants)
	a.write(a.steps)
	asm.Return()
	a.write(a.aside)
	return &Program{Entry: len(f.constants), FrameBytes: a.frameBytes}, nil
}

// Refuse makes Compile fail for an instruction that the target does not have.
func (f *Function) Refuse(in *ir.Instr) *Value {
	f.err = fmt.Errorf("a processor has no instruction %q", in.Op)
	return f.New(Vector)
}

// Kernel returns the legal kernel.
func (f *Function) Kernel() *ir.Kernel { return f.kernel }

// ClassOf returns the kind of register that holds a type, on a target without mask registers.
func ClassOf(t ir.Type) Class {
	if t.Lanes > 1 || t.Elem.IsFloat() {
		return Vector
	}
	return General
}

func (f *Function) classOf(t ir.Type) Class {
	if f.rules.MaskRegisters && t.Lanes > 1 && t.Elem == tensor.Bool {
		return Mask
	}
	return ClassOf(t)
}

// Of returns the value that was selected for v.
func (f *Function) Of(v *ir.Value) *Value { return f.values[v.ID] }

// New returns a value for an Instr to define.
func (f *Function) New(c Class) *Value { return &Value{Class: c, level: f.level, register: -1} }

// Fixed returns the value that is always to be found in a constant or in the frame's header.
func (f *Function) Fixed(p Place) *Value {
	if f.fixed[p] == nil {
		f.fixed[p] = &Value{Class: p.Class, home: p, register: -1}
	}
	return f.fixed[p]
}

// Add appends an instruction and returns its Def.
func (f *Function) Add(in *Instr) *Value {
	b := f.open[f.level]
	b.instrs = append(b.instrs, in)
	return in.Def
}

// IsLocal reports whether v was computed in the current block.
func (f *Function) IsLocal(v *ir.Value) bool { return f.Of(v).level == f.level }

// block selects a block's instructions. end, if not nil, adds the last ones and returns what is yielded.
func (f *Function) block(from *ir.Block, end func() []*ir.Value) *block {
	b := &block{}
	f.open = append(f.open, b)
	f.level++
	for _, in := range from.Instrs {
		f.instr(in)
	}
	yield := from.Yield
	if end != nil {
		yield = end()
	}
	b.yield = f.All(yield)
	f.open = f.open[:f.level]
	f.level--
	return b
}

// All is Of for each value.
func (f *Function) All(values []*ir.Value) []*Value {
	all := make([]*Value, len(values))
	for i, v := range values {
		all[i] = f.Of(v)
	}
	return all
}

func (f *Function) declare(values []*ir.Value, level int) []*Value {
	for _, v := range values {
		f.values[v.ID] = &Value{Class: f.classOf(v.Type), level: level, register: -1}
	}
	return f.All(values)
}

func (f *Function) instr(in *ir.Instr) {
	c := &control{}
	switch in.Op {
	case ir.If:
		// The blocks come first, as they may hoist instructions that would spoil the flags.
		c.blocks = []*block{f.block(in.Blocks[0], nil), f.block(in.Blocks[1], nil)}
		c.condition = f.target.Test(in.Args[0])
	case ir.While:
		body := in.Blocks[0]
		c.inits = f.All(in.Args)
		c.params = f.declare(body.Params, f.level+1)
		if in.Attr == (counted{}) {
			f.natural[body.Params[0].ID] = f.natural[in.Args[0].ID]
		}
		c.blocks = []*block{f.block(body, func() []*ir.Value {
			c.condition = f.target.Test(body.Yield[0])
			return body.Yield[1:]
		})}
	default:
		if v := f.choose(in); len(in.Results) > 0 {
			f.values[in.Results[0].ID] = v
			f.natural[in.Results[0].ID] = isNatural(in)
		}
		return
	}
	c.results = f.declare(in.Results, f.level)
	f.Add(&Instr{control: c})
}

func (f *Function) choose(in *ir.Instr) *Value {
	switch in.Op {
	case ir.RangeBegin:
		return f.Fixed(Place{InFrame, General, beginOffset})
	case ir.RangeEnd:
		return f.Fixed(Place{InFrame, General, endOffset})
	case ir.Const:
		return f.Constant(in.Results[0].Type, in.Imm)
	case ir.Iota:
		return f.iota(in.Results[0].Type)
	}
	return f.target.Select(in)
}

func isNatural(in *ir.Instr) bool {
	if in.Op == ir.Convert {
		return in.Args[0].Is(ir.RangeBegin)
	}
	return in.Op == ir.Const && ir.IntOf(in.Results[0].Type.Elem, in.Imm) >= 0
}
