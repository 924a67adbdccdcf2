package ptx

import (
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/tensor"
)

const (
	widestAccess     = 16 // bytes
	sharedAlignment  = 128
	swizzleAlignment = 8 * ir.SwizzleBytes
)

var spaces = [...]string{ir.Global: "global", ir.Shared: "shared", ir.Private: "local"}

// declareMemories gives each memory an address, and returns the shared bytes that they take.
func (w *writer) declareMemories() (sharedBytes int) {
	for i, m := range w.kernel.Buffers {
		w.bases[m] = w.compute(bits64, "cvta.to.global.u64", w.compute(bits64, "ld.param.u64", fmt.Sprintf("[buffer%d]", i)))
	}
	// Memories that may be swizzled come first, which aligns them with no padding.
	for _, swizzled := range []bool{true, false} {
		for _, m := range w.kernel.Locals {
			if m.Space == ir.Shared && swizzled == (m.Bytes%swizzleAlignment == 0) {
				sharedBytes = (sharedBytes + sharedAlignment - 1) &^ (sharedAlignment - 1)
				w.bases[m] = w.compute(bits32, "add.u32", w.compute(bits32, "mov.u32", "shared"), strconv.Itoa(sharedBytes))
				sharedBytes += m.Bytes
			}
		}
	}
	for i, m := range w.kernel.Locals {
		if m.Space == ir.Private {
			w.line(fmt.Sprintf(".local .align %d .b8 private%d[%d]", widestAccess, i, max(m.Bytes, 1)))
			w.bases[m] = w.compute(bits64, "mov.u64", fmt.Sprintf("private%d", i))
		}
	}
	return sharedBytes
}

type addressKey struct {
	memory *ir.Memory
	index  string
	scale  int
}

// pointer returns a register with the address of one lane of index, in elements of scale bytes.
func (w *writer) pointer(m *ir.Memory, scale int, index *ir.Value, lane int) string {
	key := addressKey{m, w.lane(index, lane), scale}
	if w.addresses[key] == "" {
		c, op, i := bits64, "mad.wide.s32", key.index
		if m.Space == ir.Shared {
			c, op, i = bits32, "mad.lo.s32", w.convert(index.Type.Elem, tensor.Int32, i)
		} else if index.Type.Elem.Bits() == 64 {
			op = "mad.lo.s64"
		}
		w.addresses[key] = w.compute(c, op, i, strconv.Itoa(scale), w.bases[m])
	}
	return w.addresses[key]
}

// address returns the operand that addresses one lane of an access.
func (w *writer) address(at ir.Access, index *ir.Value, lane int) string {
	scale, offset := at.Elem.Bytes(1), at.Offset
	pointer := w.pointer(at.Memory, scale, index, lane)
	if index.Type.Lanes == 1 {
		offset += lane
	}
	if offset *= scale; offset != int(int32(offset)) && at.Memory.Space != ir.Shared {
		return "[" + w.compute(bits64, "add.s64", pointer, strconv.Itoa(offset)) + "]"
	}
	return "[" + pointer + "+" + strconv.Itoa(int(int32(offset))) + "]"
}

func (w *writer) memory(in *ir.Instr) bool {
	switch in.Op {
	case ir.Load:
		w.load(in)
	case ir.Store:
		w.store(in)
	case ir.Atomic:
		w.atomic(in)
	case ir.Prefetch:
		if in.Access.Memory.Space == ir.Global {
			w.line("prefetch.global.L2", w.address(in.Access, in.Args[0], 0))
		}
	default:
		return false
	}
	return true
}

// optional returns argument i, or nil if in has none.
func optional(in *ir.Instr, i int) *ir.Value {
	if i < len(in.Args) {
		return in.Args[i]
	}
	return nil
}

// pieces cuts an access into the widest runs of lanes that one instruction can move.
func pieces(at ir.Access, lanes int, index, mask *ir.Value) iter.Seq2[int, int] {
	widest := 1
	if index.Type.Lanes == 1 && (mask == nil || mask.Type.Lanes == 1) && at.Align > 0 {
		widest = min(at.Align&-at.Align, widestAccess/at.Elem.Bytes(1))
	}
	return func(yield func(first, count int) bool) {
		for first, count := 0, widest; first < lanes; first += count {
			for count > lanes-first {
				count /= 2
			}
			if !yield(first, count) {
				return
			}
		}
	}
}

// transfer returns the suffix of an instruction that moves count elements, and how many registers it takes.
func transfer(t tensor.DType, count int) (suffix string, registers int) {
	bits := t.Bits() * count
	if bits < 32 {
		return ".u" + strconv.Itoa(bits), 1
	}
	word := max(t.Bits(), 32)
	if registers = bits / word; registers > 1 {
		suffix = ".v" + strconv.Itoa(registers)
	}
	return suffix + ".b" + strconv.Itoa(word), registers
}

func braces(registers ...string) string { return "{" + strings.Join(registers, ", ") + "}" }

func (w *writer) guard(mask *ir.Value, lane int) string {
	if mask == nil {
		return ""
	}
	return "@" + w.lane(mask, lane) + " "
}

// isStreamed holds only from Hopper on, as the PTX that older cards are given has no cache policies.
func (w *writer) isStreamed(m *ir.Memory) bool {
	return w.arch >= Hopper && m.Space == ir.Global && slices.Contains(ir.LaunchOf(w.kernel).Streamed, m.Index)
}

func (w *writer) load(in *ir.Instr) {
	at, index, mask := in.Access, in.Args[0], optional(in, 1)
	op := "ld." + spaces[at.Memory.Space]
	// The wait for the kernel ahead does not order non-coherent loads: ptxas moves them across it, both ways.
	if m := at.Memory; m.Space == ir.Global && m.ReadOnly && !w.arch.Overlaps() {
		op += ".nc"
	}
	var policy []string
	if w.isStreamed(at.Memory) {
		op += ".L1::no_allocate.L2::cache_hint"
		policy = append(policy, w.compute(bits64, "createpolicy.fractional.L2::evict_first.b64", "1.0"))
	}
	c := max(classOf(at.Elem), bits32)
	var lanes []string
	for first, count := range pieces(at, in.Results[0].Type.Lanes, index, mask) {
		suffix, registers := transfer(at.Elem, count)
		words := w.fresh(c, registers)
		if mask != nil {
			for _, word := range words {
				w.line("mov."+classes[c].typ, word, "0")
			}
		}
		operands := append([]string{braces(words...), w.address(at, index, first)}, policy...)
		w.line(w.guard(mask, first)+op+suffix, operands...)
		for _, word := range words {
			lanes = append(lanes, w.unpack(at.Elem, word, count/registers)...)
		}
	}
	w.values[in.Results[0].ID] = lanes
}

func (w *writer) store(in *ir.Instr) {
	at, index, lanes, mask := in.Access, in.Args[0], w.lanes(in.Args[1]), optional(in, 2)
	pack := w.pack
	if unrounded := roundedToByte(in.Args[1], at.Elem); unrounded != nil && w.arch > Ampere {
		lanes = w.lanes(unrounded)
		pack = w.packRounded
	}
	for first, count := range pieces(at, len(lanes), index, mask) {
		suffix, registers := transfer(at.Elem, count)
		words, each := make([]string, registers), count/registers
		for i := range words {
			words[i] = pack(at.Elem, lanes[first+i*each:][:each])
		}
		w.line(w.guard(mask, first)+"st."+spaces[at.Memory.Space]+suffix, w.address(at, index, first), braces(words...))
	}
}

func (w *writer) atomic(in *ir.Instr) {
	at, combine := in.Access, in.Attr.(ir.Op)
	name, t := string(combine), bitsOf(at.Elem)
	operands := []string{w.define(in.Results[0])[0], w.address(at, in.Args[0], 0), w.scalar(in.Args[1])}
	switch combine {
	case ir.Add:
		t = "u" + strconv.Itoa(at.Elem.Bits())
	case ir.Min, ir.Max:
		t = typeOf(at.Elem)
	case ir.Exchange:
		name = "exch"
	case ir.CompareExchange:
		name, operands = "cas", append(operands[:2], w.scalar(in.Args[2]), w.scalar(in.Args[1]))
	}
	if at.Memory.Space == ir.Private {
		w.fail("atomic on private memory")
	}
	w.line("atom."+spaces[at.Memory.Space]+"."+name+"."+t, operands...)
}
