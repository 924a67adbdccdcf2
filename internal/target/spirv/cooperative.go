package spirv

import (
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/target/spirv/spv"
	"github.com/weft/weft/tensor"
)

func (e *emitter) matrixType(t ir.Type) id {
	e.Extension("SPV_KHR_cooperative_matrix")
	e.Require(spv.CapabilityCooperativeMatrixKHR)
	if t.Elem == tensor.BFloat16 {
		e.Require(spv.CapabilityBFloat16CooperativeMatrixKHR)
	}
	use := spv.CooperativeMatrixUseMatrixAKHR + int(t.Matrix.Use-'A')
	return e.Type(spv.OpTypeCooperativeMatrixKHR, e.typeOf(t.Elem), e.number(spv.ScopeSubgroup),
		e.number(t.Matrix.Rows), e.number(t.Matrix.Columns), e.number(use))
}

// matrixProduct returns a*b+c. As everywhere, the instruction and not the type says that integers are signed.
func (e *emitter) matrixProduct(result ir.Type, elem tensor.DType, operands ...id) id {
	const allSigned = 0xf // the Cooperative Matrix Operands for A, B, C and the result
	if elem == tensor.Int8 {
		operands = append(operands, allSigned)
	}
	return e.Emit(spv.OpCooperativeMatrixMulAddKHR, e.matrixType(result), operands...)
}

func (e *emitter) cooperative(in *ir.Instr, layout ir.Cooperative) {
	var pointer id
	var placement []uint32
	if m := in.Access.Memory; m != nil {
		u := e.regions[m].only
		if u.bytes == 0 {
			u.bytes = 16
		}
		order := spv.CooperativeMatrixLayoutRowMajorKHR
		if layout.ColumnMajor {
			order = spv.CooperativeMatrixLayoutColumnMajorKHR
		}
		pointer = e.pointer(place{in.Access, e.scalar(in.Args[0]), in.Args[0].Type.Elem}, 0, u)
		placement = append([]id{e.number(order), e.number(in.Access.Elem.Bytes(layout.Stride) / u.bytes)}, e.memoryOperands(m, 16)...)
	}
	give := func(op spv.Op, operands ...id) {
		e.assign(in.Results, []id{e.Emit(op, e.matrixType(in.Results[0].Type), operands...)})
	}
	switch in.Op {
	case ir.CooperativeZero:
		give(spv.OpCompositeConstruct, e.constant(in.Results[0].Type.Elem, 0))
	case ir.CooperativeLoad:
		give(spv.OpCooperativeMatrixLoadKHR, append([]id{pointer}, placement...)...)
	case ir.CooperativeProduct:
		e.assign(in.Results, []id{e.matrixProduct(in.Results[0].Type, in.Args[0].Type.Elem, e.flatten(in.Args)...)})
	case ir.CooperativeFragments:
		e.assign(in.Results, e.fragmentsOf(in.Args[0]))
	case ir.CooperativeScale:
		give(spv.OpFMul, e.flatten(in.Args)...)
	case ir.CooperativeStore:
		e.Code.Add(spv.OpCooperativeMatrixStoreKHR, append([]id{pointer, e.scalar(in.Args[1])}, placement...)...)
	case ir.CooperativeBarrier:
		e.Require(spv.CapabilityGroupNonUniform) // for the scope of a subgroup
		if e.target.Lockstep {
			e.Code.Add(spv.OpMemoryBarrier, e.number(spv.ScopeSubgroup), e.semantics(false))
		} else {
			e.barrier(spv.ScopeSubgroup, false)
		}
	}
}
