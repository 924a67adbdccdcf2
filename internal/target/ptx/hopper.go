package ptx

import (
	"fmt"
	"strconv"

	"github.com/weft/weft/internal/ir"
)

// hopper writes the instructions of Capabilities.GroupMatrix.
func (w *writer) hopper(in *ir.Instr) bool {
	if w.arch != Hopper {
		return false
	}
	switch in.Op {
	case ir.PhaseInit, ir.PhaseArrive, ir.PhaseArriveCopies, ir.PhaseWait:
		w.phase(in)
	case ir.AsyncFence:
		w.line("fence.proxy.async.shared::cta")
	case ir.KeepRegisters:
		w.line("setmaxnreg.dec.sync.aligned.u32", immediate(in))
	case ir.TakeRegisters:
		w.line("setmaxnreg.inc.sync.aligned.u32", immediate(in))
	case ir.Uniform:
		w.values[in.Results[0].ID] = []string{w.shuffle("idx", in.Args[0].Type.Elem, w.scalar(in.Args[0]), "0", allThreads)}
	case ir.TensorLoad:
		w.line(fmt.Sprintf("cp.async.bulk.tensor.%dd.shared::cluster.global.mbarrier::complete_tx::bytes", len(in.Args)-2),
			w.address(in.Access, in.Args[0], 0), w.box(in, in.Args[2:]), w.address(in.Attr.(ir.TensorCopy).Barrier, in.Args[1], 0))
	case ir.GroupMultiply:
		w.groupMultiply(in)
	case ir.GroupFence:
		w.passThrough(in)
		w.line("wgmma.fence.sync.aligned")
	case ir.GroupCommit:
		w.line("wgmma.commit_group.sync.aligned")
	case ir.GroupWait:
		w.line("wgmma.wait_group.sync.aligned", immediate(in))
		w.passThrough(in)
	default:
		return false
	}
	return true
}

func (w *writer) phase(in *ir.Instr) {
	barrier := w.address(in.Access, in.Args[0], 0)
	switch {
	case in.Op == ir.PhaseInit:
		w.line("mbarrier.init.shared.b64", barrier, immediate(in))
	case in.Op == ir.PhaseArriveCopies:
		w.line("cp.async.mbarrier.arrive.noinc.shared.b64", barrier)
	case in.Op == ir.PhaseWait:
		retry := w.newLabel()
		w.mark(retry)
		w.line("@!"+w.compute(predicate, "mbarrier.try_wait.parity.shared.b64", barrier, w.scalar(in.Args[1]))+" bra", retry)
	case in.Imm > 0:
		w.line("mbarrier.arrive.expect_tx.shared.b64", "_", barrier, immediate(in))
	default:
		w.line("mbarrier.arrive.shared.b64", "_", barrier)
	}
}

// box returns the operand that names a box of a tensor map.
func (w *writer) box(in *ir.Instr, coordinates []*ir.Value) string {
	param := w.compute(bits64, "mov.b64", "map"+strconv.Itoa(in.Attr.(ir.TensorCopy).Map))
	var at []string
	for _, v := range coordinates {
		at = append(at, w.scalar(v))
	}
	return "[" + w.compute(bits64, "cvta.param.u64", param) + ", " + braces(at...) + "]"
}

// consume gives result registers that hold v and may be written in place. It
// takes over v's own where it can: a move from a running product would make
// ptxas run the products one after another.
func (w *writer) consume(result, v *ir.Value) {
	owns := v.Def == nil || v.Def.Op == ir.GroupMultiply || v.Def.Op == ir.GroupFence || v.Def.Op == ir.GroupWait || v.Def.Op == ir.For
	if owns && w.uses[v.ID] == 1 && w.home[v.ID] == w.block {
		w.values[result.ID] = w.lanes(v)
		return
	}
	w.define(result)
	w.assign([]*ir.Value{result}, []*ir.Value{v})
}

func (w *writer) passThrough(in *ir.Instr) {
	for i, v := range in.Args {
		w.consume(in.Results[i], v)
	}
}

func (w *writer) groupMultiply(in *ir.Instr) {
	product, sum := in.Attr.(ir.GroupProduct), in.Results[0]
	w.consume(sum, in.Args[0])
	elemBytes := product.Elem.Bytes(1)
	a := braces(w.lanes(in.Args[2])...)
	transposes := []string{transposeFlag(product.B)}
	if product.A.Memory != nil {
		a = w.descriptor(product.A, elemBytes, in.Args[2])
		transposes = []string{transposeFlag(product.A), transposeFlag(product.B)}
	}
	operands := []string{braces(w.lanes(sum)...), a, w.descriptor(product.B, elemBytes, in.Args[3]), w.scalar(in.Args[1])}
	if product.Elem.IsFloat() {
		operands = append(operands, "1", "1") // the operands' signs
		operands = append(operands, transposes...)
	}
	shape := fmt.Sprintf("m64n%dk%d", 2*sum.Type.Lanes, matrixDepth(product.Elem))
	types := fmt.Sprintf("%s.%s.%s", typeOf(sum.Type.Elem), typeOf(product.Elem), typeOf(product.B.Elem))
	w.line("wgmma.mma_async.sync.aligned."+shape+"."+types, operands...)
	if product.Elem != product.B.Elem {
		w.version = mixedSignsVersion
	}
}

func transposeFlag(m ir.SharedMatrix) string {
	if m.Transposed {
		return "1"
	}
	return "0"
}

// descriptor encodes a matrix in shared memory. Its fields count 16 bytes: the
// address, the stride between panels, and the stride between blocks of eight rows.
func (w *writer) descriptor(m ir.SharedMatrix, elemBytes int, index *ir.Value) string {
	const swizzle128 = 1 << 30
	address := w.compute(bits32, "shr.u32", w.pointer(m.Memory, elemBytes, index, 0), "4")
	low := w.compute(bits32, "add.u32", address, strconv.Itoa(m.Offset*elemBytes>>4+max(m.PanelStride*elemBytes>>4, 1)<<16))
	return w.compute(bits64, "mov.b64", braces(low, strconv.Itoa(swizzleAlignment>>4|swizzle128)))
}
