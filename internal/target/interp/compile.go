// Package interp interprets kernel IR. A kernel is compiled to a list of
// closures, each of which does one instruction for all the lanes of all the
// threads of a group, so the cost of interpreting is shared between them.
//
// An access outside a memory, a broken promise of alignment and a divergent
// barrier are always faults. A Watcher adds checks of its own.
package interp

import (
	"fmt"
	"sync"

	"github.com/weft/weft/internal/ir"
)

// Step does one instruction for the active threads of a batch. A step without
// side effects may compute its results for the other threads too.
type Step func(*Batch)

// Extension compiles a gated instruction.
type Extension func(*Compiler, *ir.Instr) Step

// Register says where a batch keeps a value.
type Register struct{ first, lanes int }

// Program is a compiled kernel. It is safe for concurrent use.
type Program struct {
	kernel       *ir.Kernel
	body         Step
	registers    int // lanes that a thread needs
	masks        int // lists of threads that nested control flow needs
	batchThreads int
	subgroup     int
	idle         sync.Pool
}

// Compiler gives registers to values, reusing those of values that are dead.
type Compiler struct {
	Kernel *ir.Kernel
	Caps   ir.Capabilities

	program    *Program
	extensions map[ir.Op]Extension
	registers  []Register
	free       map[int][]Register // by lanes
	dying      map[*ir.Instr][]*ir.Value
	depth      int
	err        error
}

// Compile verifies and compiles k. extensions may be nil.
func Compile(k *ir.Kernel, caps ir.Capabilities, extensions map[ir.Op]Extension) (*Program, error) {
	if err := ir.Verify(k, caps); err != nil {
		return nil, err
	}
	p := &Program{kernel: k, batchThreads: groupThreads(k), subgroup: max(caps.SubgroupSize, 1)}
	c := &Compiler{
		Kernel: k, Caps: caps, program: p, extensions: extensions,
		registers: make([]Register, k.NumValues), free: map[int][]Register{}, dying: lastUses(k),
	}
	p.body = c.block(k.Body)
	return p, c.err
}

func groupThreads(k *ir.Kernel) int {
	if k.Model == ir.Range {
		return 1
	}
	return k.GroupThreads()
}

// lastUses lists, for each instruction, the results from its own block that are dead after it.
// What a block yields lives until the block's owner is done.
func lastUses(k *ir.Kernel) map[*ir.Instr][]*ir.Value {
	depth, last := make([]int, k.NumValues), make([]*ir.Instr, k.NumValues)
	dying := map[*ir.Instr][]*ir.Value{}
	var visit func(b *ir.Block, path []*ir.Instr)
	visit = func(b *ir.Block, path []*ir.Instr) {
		here := len(path)
		path = append(path, nil)
		use := func(values []*ir.Value) {
			for _, v := range values {
				last[v.ID] = path[depth[v.ID]]
			}
		}
		for _, v := range b.Params {
			depth[v.ID] = here
		}
		for _, in := range b.Instrs {
			path[here] = in
			use(in.Args)
			for _, inner := range in.Blocks {
				visit(inner, path)
			}
			for _, v := range in.Results {
				depth[v.ID], last[v.ID] = here, in
			}
		}
		if here > 0 {
			path[here] = path[here-1]
			use(b.Yield)
			dying[path[here]] = append(dying[path[here]], b.Params...)
		}
		for _, in := range b.Instrs {
			for _, v := range in.Results {
				dying[last[v.ID]] = append(dying[last[v.ID]], v)
			}
		}
	}
	visit(k.Body, nil)
	return dying
}

// Register returns the place of an operand or result of the instruction being compiled.
// A result never shares its place with an operand.
func (c *Compiler) Register(v *ir.Value) Register { return c.registers[v.ID] }

// Registers is Register for each value.
func (c *Compiler) Registers(values []*ir.Value) []Register {
	registers := make([]Register, len(values))
	for i, v := range values {
		registers[i] = c.Register(v)
	}
	return registers
}

// SplitGroup makes the kernel's groups run as batches of at most this many
// consecutive threads, a multiple of the subgroup's size, which take turns when
// one of them waits. An instruction that calls Batch.Wait needs it.
func (c *Compiler) SplitGroup(threads int) {
	c.program.batchThreads = min(c.program.batchThreads, threads)
}

func (c *Compiler) allocate(values []*ir.Value) {
	for _, v := range values {
		lanes := v.Type.Lanes
		if m := v.Type.Matrix; m != (ir.Matrix{}) {
			lanes = (m.Rows*m.Columns + c.program.subgroup - 1) / c.program.subgroup
		}
		if free := c.free[lanes]; len(free) > 0 {
			c.registers[v.ID], c.free[lanes] = free[len(free)-1], free[:len(free)-1]
			continue
		}
		c.registers[v.ID] = Register{c.program.registers, lanes}
		c.program.registers += lanes
	}
}

func (c *Compiler) block(block *ir.Block) Step {
	c.depth++
	c.program.masks = max(c.program.masks, c.depth)
	c.allocate(block.Params)
	steps := make([]Step, len(block.Instrs))
	for i, in := range block.Instrs {
		c.allocate(in.Results)
		steps[i] = c.instruction(in)
		for _, v := range c.dying[in] {
			r := c.Register(v)
			c.free[r.lanes] = append(c.free[r.lanes], r)
		}
	}
	c.depth--
	return func(b *Batch) {
		for _, step := range steps {
			step(b)
		}
	}
}

func (c *Compiler) instruction(in *ir.Instr) Step {
	if extension := c.extensions[in.Op]; extension != nil {
		return extension(c, in)
	}
	switch in.Op {
	case ir.Const, ir.Splat, ir.Iota, ir.Extract, ir.Pack, ir.ReduceLanes, ir.SwapLanes:
		return c.vector(in)
	case ir.Load:
		return c.access(in, in.Results[0], in.Args[1:]).load
	case ir.Store:
		return c.access(in, in.Args[1], in.Args[2:]).store
	case ir.Atomic:
		return c.atomic(in)
	case ir.TileZero, ir.TileLoad, ir.TileStore, ir.TileMultiply:
		return c.tile(in)
	case ir.Fence:
		return fence
	case ir.Prefetch:
		return func(*Batch) {}
	case ir.If:
		return c.branch(in)
	case ir.For:
		return c.countedLoop(in)
	case ir.While:
		return c.whileLoop(in)
	case ir.RangeBegin, ir.RangeEnd, ir.ThreadID, ir.GroupID, ir.GroupCount:
		return c.position(in)
	case ir.Barrier:
		return (*Batch).barrier
	case ir.ShuffleXor:
		return c.shuffleXor(in)
	case ir.Ballot, ir.Shuffle:
		return c.amongMembers(in)
	}
	if in.Op.IsLaneWise() {
		return c.laneWise(in)
	}
	c.err = fmt.Errorf("the interpreter has no instruction %s", in.Op)
	return nil
}
