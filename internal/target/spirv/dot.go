package spirv

import (
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/target/spirv/spv"
)

// dot adds to sum the products of the bytes or halves of two words.
func (e *emitter) dot(op ir.Op, x, y, sum id) id {
	if op != ir.DotS16 && e.target.ByteDots {
		e.Extension("SPV_KHR_integer_dot_product")
		e.Require(spv.CapabilityDotProduct)
		e.Require(spv.CapabilityDotProductInput4x8BitPacked)
		const packedBytes = 0 // the only PackedVectorFormat
		if op == ir.DotU8S8 {
			return e.op(spv.OpIAdd, word, sum, e.op(spv.OpSUDot, word, y, x, packedBytes))
		}
		return e.op(spv.OpIAdd, word, sum, e.op(spv.OpSDot, word, x, y, packedBytes))
	}
	width, extractX := 8, spv.OpBitFieldSExtract
	switch op {
	case ir.DotS16:
		width = 16
	case ir.DotU8S8:
		extractX = spv.OpBitFieldUExtract
	}
	for shift := 0; shift < 32; shift += width {
		left := e.op(extractX, word, x, e.number(shift), e.number(width))
		right := e.op(spv.OpBitFieldSExtract, word, y, e.number(shift), e.number(width))
		sum = e.op(spv.OpIAdd, word, sum, e.op(spv.OpIMul, word, left, right))
	}
	return sum
}
