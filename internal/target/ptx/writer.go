package ptx

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/tensor"
)

// class is a kind of register.
type class int

const (
	predicate class = iota
	bits16
	bits32
	bits64
)

var classes = [...]struct{ typ, prefix string }{{"pred", "%p"}, {"b16", "%h"}, {"b32", "%r"}, {"b64", "%d"}}

func classOf(t tensor.DType) class {
	switch {
	case t == tensor.Bool:
		return predicate
	case t.Bits() == 64:
		return bits64
	}
	return bits32
}

// bitsOf returns the untyped PTX type of t's registers.
func bitsOf(t tensor.DType) string { return classes[classOf(t)].typ }

// typeOf returns the PTX type of t.
func typeOf(t tensor.DType) string {
	switch {
	case t == tensor.Bool:
		return "pred"
	case t == tensor.BFloat16:
		return "bf16"
	case t.IsFloat():
		return "f" + strconv.Itoa(t.Bits())
	case t.IsSigned():
		return "s" + strconv.Itoa(t.Bits())
	}
	return "u" + strconv.Itoa(t.Bits())
}

type writer struct {
	kernel    *ir.Kernel
	arch      Arch
	version   string // of PTX: the oldest that has all that was written
	text      []byte
	registers [len(classes)]int
	labels    int
	values    [][]string            // the register of each lane, by Value.ID
	uses      []int                 // by Value.ID
	home      []*ir.Block           // the block that defines a value, by Value.ID
	block     *ir.Block             // the one being written
	bases     map[*ir.Memory]string // the register that holds a memory's address
	addresses map[addressKey]string // those computed in the enclosing blocks
	unpacked  map[string]packedLane // where a register was unpacked from
	err       error
}

func newWriter(k *ir.Kernel, arch Arch) *writer {
	w := &writer{
		kernel: k, arch: arch,
		values: make([][]string, k.NumValues), uses: make([]int, k.NumValues), home: make([]*ir.Block, k.NumValues),
		bases: map[*ir.Memory]string{}, addresses: map[addressKey]string{}, unpacked: map[string]packedLane{},
	}
	_, w.version = arch.Target()
	w.countUses(k.Body)
	return w
}

func (w *writer) countUses(block *ir.Block) {
	for _, v := range block.Params {
		w.home[v.ID] = block
	}
	for _, v := range block.Yield {
		w.uses[v.ID]++
	}
	for _, in := range block.Instrs {
		for _, v := range in.Args {
			w.uses[v.ID]++
		}
		for _, v := range in.Results {
			w.home[v.ID] = block
		}
		for _, inner := range in.Blocks {
			w.countUses(inner)
		}
	}
}

func (w *writer) fail(format string, args ...any) {
	if w.err == nil {
		w.err = fmt.Errorf(format, args...)
	}
}

// line writes one instruction.
func (w *writer) line(op string, operands ...string) {
	w.text = append(append(w.text, '\t'), op...)
	for i, operand := range operands {
		if i > 0 {
			w.text = append(w.text, ',')
		}
		w.text = append(append(w.text, ' '), operand...)
	}
	w.text = append(w.text, ";\n"...)
}

func (w *writer) register(c class) string {
	w.registers[c]++
	return classes[c].prefix + strconv.Itoa(w.registers[c])
}

func (w *writer) fresh(c class, count int) []string {
	registers := make([]string, count)
	for i := range registers {
		registers[i] = w.register(c)
	}
	return registers
}

// compute writes an instruction whose result is a new register.
func (w *writer) compute(c class, op string, operands ...string) string {
	result := w.register(c)
	w.line(op, append([]string{result}, operands...)...)
	return result
}

// define gives v registers of its own.
func (w *writer) define(v *ir.Value) []string {
	w.values[v.ID] = w.fresh(classOf(v.Type.Elem), v.Type.Lanes)
	return w.values[v.ID]
}

func (w *writer) lanes(v *ir.Value) []string { return w.values[v.ID] }

// lane returns one lane of v. Every lane of a scalar is the scalar.
func (w *writer) lane(v *ir.Value, i int) string { return w.values[v.ID][i%v.Type.Lanes] }

func (w *writer) scalar(v *ir.Value) string { return w.lane(v, 0) }

func (w *writer) constant(t tensor.DType, bits uint64) string {
	return w.compute(classOf(t), "mov."+bitsOf(t), "0x"+strconv.FormatUint(bits, 16))
}

// body writes the kernel. Where launches overlap, it lets the next start at once, and runs on until it first needs
// a buffer that the kernels ahead may write.
func (w *writer) body() {
	w.block = w.kernel.Body
	early := w.arch.Overlaps()
	if early {
		w.line("griddepcontrol.launch_dependents")
	}
	for _, in := range w.kernel.Body.Instrs {
		if early && w.touchesBuffer(in) {
			w.line("griddepcontrol.wait")
			early = false
		}
		w.instruction(in)
	}
	if early { // The next kernel waits for this one alone.
		w.line("griddepcontrol.wait")
	}
}

func (w *writer) isSettled(m *ir.Memory) bool {
	return slices.Contains(ir.LaunchOf(w.kernel).Settled, m.Index)
}

func (w *writer) touchesBuffer(in *ir.Instr) bool {
	m := in.Access.Memory
	global := m != nil && m.Space == ir.Global && !w.isSettled(m)
	return global && in.Op != ir.Prefetch || in.Op == ir.TensorLoad ||
		slices.ContainsFunc(in.Blocks, func(b *ir.Block) bool { return slices.ContainsFunc(b.Instrs, w.touchesBuffer) })
}

func (w *writer) instruction(in *ir.Instr) {
	if len(in.Results) > 0 && in.Results[0].Type.Matrix != (ir.Matrix{}) {
		w.fail("%s: cooperative matrices are not supported", in.Op)
	}
	switch {
	case w.err != nil:
	case in.Op.IsLaneWise():
		w.laneWise(in)
	case w.vector(in), w.memory(in), w.control(in), w.group(in), w.ampere(in), w.hopper(in):
	default:
		target, _ := w.arch.Target()
		w.fail("%s has no instruction %s", target, in.Op)
	}
}

func (w *writer) vector(in *ir.Instr) bool {
	var lanes []string
	switch in.Op {
	case ir.Const:
		t := in.Results[0].Type
		lanes = slices.Repeat([]string{w.constant(t.Elem, in.Imm)}, t.Lanes)
	case ir.Splat:
		lanes = slices.Repeat(w.lanes(in.Args[0]), in.Results[0].Type.Lanes)
	case ir.Iota:
		t := in.Results[0].Type
		for i := range t.Lanes {
			lanes = append(lanes, w.constant(t.Elem, ir.Eval(ir.Convert, tensor.Int32, t.Elem, uint64(i), 0, 0)))
		}
	case ir.Extract:
		lanes = []string{w.lane(in.Args[0], int(in.Imm))}
	case ir.Pack:
		for _, v := range in.Args {
			lanes = append(lanes, w.scalar(v))
		}
	case ir.ReduceLanes:
		t := in.Args[0].Type.Elem
		lanes = slices.Clone(w.lanes(in.Args[0]))
		for len(lanes) > 1 {
			half := (len(lanes) + 1) / 2
			for i, upper := range lanes[half:] {
				lanes[i] = w.arithmetic(in.Attr.(ir.Op), t, lanes[i], upper)
			}
			lanes = lanes[:half]
		}
	default:
		return false
	}
	w.values[in.Results[0].ID] = lanes
	return true
}

func (w *writer) group(in *ir.Instr) bool {
	position := func(name string) {
		w.line("mov.u32", w.define(in.Results[0])[0], name+"."+"xyz"[in.Imm:in.Imm+1])
	}
	switch in.Op {
	case ir.ThreadID:
		position("%tid")
	case ir.GroupID:
		position("%ctaid")
	case ir.GroupCount:
		position("%nctaid")
	case ir.Barrier:
		w.line("bar.sync 0")
	case ir.Fence:
		w.line("membar.gl")
	case ir.Ballot:
		w.line("vote.sync.ballot.b32", w.define(in.Results[0])[0], w.scalar(in.Args[0]), w.scalar(in.Args[1]))
	case ir.Shuffle:
		w.values[in.Results[0].ID] = []string{w.shuffle("idx", in.Args[0].Type.Elem, w.scalar(in.Args[0]), w.scalar(in.Args[1]), w.scalar(in.Args[2]))}
	case ir.ShuffleXor:
		w.values[in.Results[0].ID] = []string{w.shuffle("bfly", in.Args[0].Type.Elem, w.scalar(in.Args[0]), immediate(in), allThreads)}
	default:
		return false
	}
	return true
}

const allThreads = "0xffffffff"

func immediate(in *ir.Instr) string { return strconv.FormatUint(in.Imm, 10) }

// shuffle exchanges a scalar of any type, 32 bits at a time.
func (w *writer) shuffle(mode string, t tensor.DType, x, source, members string) string {
	word := func(x string) string { return w.compute(bits32, "shfl.sync."+mode+".b32", x, source, "31", members) }
	switch classOf(t) {
	case predicate:
		return w.convert(tensor.Uint32, t, word(w.convert(t, tensor.Uint32, x)))
	case bits64:
		halves := w.fresh(bits32, 2)
		w.line("mov.b64", braces(halves...), x)
		return w.compute(bits64, "mov.b64", braces(word(halves[0]), word(halves[1])))
	}
	return word(x)
}
