package spirv

import (
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/target/spirv/spv"
	"github.com/weft/weft/tensor"
)

const (
	word = tensor.Uint32
	long = tensor.Uint64
)

// typeOf declares a scalar type, and the capability that it needs.
func (e *emitter) typeOf(t tensor.DType) id {
	if e.types[t] != 0 {
		return e.types[t]
	}
	switch t {
	case tensor.Float16:
		e.Require(spv.CapabilityFloat16)
	case tensor.BFloat16:
		e.Extension("SPV_KHR_bfloat16")
		e.Require(spv.CapabilityBFloat16TypeKHR)
	case tensor.Float64:
		e.Require(spv.CapabilityFloat64)
	case tensor.Int8, tensor.Uint8:
		e.Require(spv.CapabilityInt8)
	case tensor.Int16, tensor.Uint16:
		e.Require(spv.CapabilityInt16)
	case tensor.Int64, tensor.Uint64:
		e.Require(spv.CapabilityInt64)
	}
	switch {
	case t == tensor.Bool:
		e.types[t] = e.Type(spv.OpTypeBool)
	case t == tensor.BFloat16:
		const encoding = 0 // BFloat16KHR
		e.types[t] = e.Type(spv.OpTypeFloat, uint32(t.Bits()), encoding)
	case t.IsFloat():
		e.types[t] = e.Type(spv.OpTypeFloat, uint32(t.Bits()))
	default:
		e.types[t] = e.Type(spv.OpTypeInt, uint32(t.Bits()), 0)
	}
	return e.types[t]
}

// laneType returns the type of one lane of a value.
func (e *emitter) laneType(t ir.Type) id {
	if t.Matrix != (ir.Matrix{}) {
		return e.matrixType(t)
	}
	return e.typeOf(t.Elem)
}

func (e *emitter) words(n int) id { return e.Type(spv.OpTypeVector, e.typeOf(word), uint32(n)) }

func (e *emitter) constant(t tensor.DType, bits uint64) id {
	switch {
	case t == tensor.Bool && bits != 0:
		return e.Constant(spv.OpConstantTrue, e.typeOf(t))
	case t == tensor.Bool:
		return e.Constant(spv.OpConstantFalse, e.typeOf(t))
	case t.Bits() == 64:
		return e.Constant(spv.OpConstant, e.typeOf(t), uint32(bits), uint32(bits>>32))
	}
	return e.Constant(spv.OpConstant, e.typeOf(t), uint32(bits))
}

func (e *emitter) number(n int) id { return e.constant(word, uint64(n)) }

func (e *emitter) float(t tensor.DType, x float64) id { return e.constant(t, ir.FloatBits(t, x)) }

func (e *emitter) op(op spv.Op, t tensor.DType, operands ...id) id {
	return e.Emit(op, e.typeOf(t), operands...)
}

// opNumber applies op to a word and a constant, unless that is a 0 which changes nothing.
func (e *emitter) opNumber(op spv.Op, x id, n int) id {
	if n == 0 && op != spv.OpBitwiseAnd && op != spv.OpIMul {
		return x
	}
	return e.op(op, word, x, e.number(n))
}

func (e *emitter) glsl(instruction spv.GLSL, t tensor.DType, operands ...id) id {
	return e.EmitGLSL(instruction, e.typeOf(t), operands...)
}

func (e *emitter) compare(op spv.Op, operands ...id) id { return e.op(op, tensor.Bool, operands...) }

func (e *emitter) choose(t tensor.DType, cond, x, y id) id { return e.op(spv.OpSelect, t, cond, x, y) }

func (e *emitter) bitcast(from, to tensor.DType, x id) id {
	if e.typeOf(from) == e.typeOf(to) {
		return x
	}
	return e.op(spv.OpBitcast, to, x)
}

// split returns the low and high words of a 64-bit value.
func (e *emitter) split(x id) []id { return e.components(e.Emit(spv.OpBitcast, e.words(2), x), 2) }

func (e *emitter) join(t tensor.DType, low, high id) id {
	if e.target.CannotJoinWords && e.target.Int64 {
		high = e.op(spv.OpShiftLeftLogical, long, e.convert(word, long, high), e.number(32))
		return e.bitcast(long, t, e.op(spv.OpIAdd, long, high, e.convert(word, long, low)))
	}
	return e.op(spv.OpBitcast, t, e.Emit(spv.OpCompositeConstruct, e.words(2), low, high))
}

func (e *emitter) components(vector id, n int) []id {
	words := make([]id, n)
	for i := range words {
		words[i] = e.op(spv.OpCompositeExtract, word, vector, uint32(i))
	}
	return words
}

// withCarry returns the two halves of OpIAddCarry, OpUMulExtended or OpSMulExtended on words.
func (e *emitter) withCarry(op spv.Op, x, y id) []id {
	return e.components(e.Emit(op, e.Type(spv.OpTypeStruct, e.typeOf(word), e.typeOf(word)), x, y), 2)
}

// flatten returns all lanes of the values, in order.
func (e *emitter) flatten(values []*ir.Value) []id {
	var lanes []id
	for _, v := range values {
		lanes = append(lanes, e.values[v.ID]...)
	}
	return lanes
}

// assign shares lanes out among values. It undoes flatten.
func (e *emitter) assign(values []*ir.Value, lanes []id) {
	for _, v := range values {
		e.values[v.ID], lanes = lanes[:v.Type.Lanes], lanes[v.Type.Lanes:]
	}
}

func (e *emitter) laneTypes(values []*ir.Value) []id {
	var types []id
	for _, v := range values {
		for range v.Type.Lanes {
			types = append(types, e.laneType(v.Type))
		}
	}
	return types
}
