package ptx

import (
	"fmt"
	"strconv"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/tensor"
)

// ampere writes the instructions of Capabilities.AsyncCopy and WarpMatrix.
func (w *writer) ampere(in *ir.Instr) bool {
	if w.arch < Ampere {
		return false
	}
	switch in.Op {
	case ir.CopyAsync:
		w.copyAsync(in)
	case ir.CopyCommit:
		w.line("cp.async.commit_group")
	case ir.CopyWait:
		w.line("cp.async.wait_group", immediate(in))
	case ir.LoadFragments:
		w.line("ldmatrix"+fragmentForm(in, in.Results[0]), braces(w.define(in.Results[0])...), w.address(in.Access, in.Args[0], 0))
	case ir.WarpMultiply:
		w.warpMultiply(in)
	case ir.PackPair:
		w.values[in.Results[0].ID] = []string{w.pack(in.Attr.(ir.Gate).Elem, []string{w.scalar(in.Args[0]), w.scalar(in.Args[1])})}
	case ir.PairFMA:
		op := "fma.rn." + typeOf(in.Attr.(ir.Gate).Elem) + "x2"
		w.line(op, w.define(in.Results[0])[0], w.inRegister(in.Args[0]), w.inRegister(in.Args[1]), w.inRegister(in.Args[2]))
	case ir.SpreadHalf:
		halves := w.fresh(bits16, 2)
		w.line("mov.b32", braces(halves...), w.inRegister(in.Args[0]))
		w.line("mov.b32", w.define(in.Results[0])[0], braces(halves[in.Imm], halves[in.Imm]))
	default:
		return false
	}
	return true
}

func (w *writer) warpMultiply(in *ir.Instr) {
	product := in.Attr.(ir.WarpProduct)
	sum := typeOf(ir.SumType(product.A))
	multiply := func(rows int, result, a, c []string) {
		shape := fmt.Sprintf("m%dn8k%d", rows, matrixDepth(product.A))
		types := fmt.Sprintf("%s.%s.%s.%s", sum, typeOf(product.A), typeOf(product.B), sum)
		b := w.lanes(in.Args[1])
		w.line("mma.sync.aligned."+shape+".row.col."+types, braces(result...), braces(a...), braces(b...), braces(c...))
	}
	result, a, c := w.define(in.Results[0]), w.lanes(in.Args[0]), w.lanes(in.Args[2])
	if product.A == tensor.Float64 && w.arch < Hopper { // Ampere takes eight rows at a time.
		multiply(8, result[:2], a[:1], c[:2])
		multiply(8, result[2:], a[1:], c[2:])
		return
	}
	multiply(16, result, a, c)
}

// inRegister returns a scalar for an instruction that takes no constants.
func (w *writer) inRegister(v *ir.Value) string { return w.compute(bits32, "mov.b32", w.scalar(v)) }

func matrixDepth(operand tensor.DType) int { return ir.MatrixDepthBytes / operand.Bytes(1) }

func fragmentForm(in *ir.Instr, fragments *ir.Value) string {
	form := ".sync.aligned.m8n8.x" + strconv.Itoa(fragments.Type.Lanes)
	if in.Imm != 0 {
		form += ".trans"
	}
	return form + ".shared.b16"
}

func (w *writer) copyAsync(in *ir.Instr) {
	copying := in.Attr.(ir.AsyncCopy)
	bytes := in.Access.Elem.Bytes(copying.Lanes)
	op := "cp.async.ca.shared.global"
	if bytes == widestAccess && !copying.Reused {
		op = "cp.async.cg.shared.global"
	}
	operands := []string{w.address(copying.To, in.Args[0], 0), w.address(in.Access, in.Args[1], 0), strconv.Itoa(bytes)}
	if mask := optional(in, 2); mask != nil {
		operands = append(operands, w.choose(tensor.Uint32, w.scalar(mask), strconv.Itoa(bytes), "0"))
	}
	w.line(op, operands...)
}
