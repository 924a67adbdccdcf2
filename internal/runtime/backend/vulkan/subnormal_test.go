package vulkan

import (
	"math"
	"slices"
	"testing"
	"unsafe"

	"github.com/weft/weft/internal/runtime/backend/vulkan/vk"
	"github.com/weft/weft/internal/target/spirv/spv"
)

// flushProducts returns a module in which each float32 product that is positive and subnormal becomes zero.
func flushProducts(module []uint32) []uint32 {
	const headerWords, boundAt = 5, 3
	out := slices.Clone(module[:headerWords])
	newID := func() uint32 {
		out[boundAt]++
		return out[boundAt] - 1
	}
	emit := func(op spv.Op, operands ...uint32) {
		out = append(out, uint32(len(operands)+1)<<16|uint32(op))
		out = append(out, operands...)
	}
	zero, leastNormal := newID(), newID()
	var float, boolean uint32
	for rest := module[headerWords:]; len(rest) > 0; rest = rest[rest[0]>>16:] {
		op, operands := spv.Op(rest[0]), rest[1:rest[0]>>16]
		if op == spv.OpFMul && operands[0] == float {
			product, isPositive, isSmall, isSubnormal := newID(), newID(), newID(), newID()
			emit(op, float, product, operands[2], operands[3])
			emit(spv.OpFOrdGreaterThan, boolean, isPositive, product, zero)
			emit(spv.OpFOrdLessThan, boolean, isSmall, product, leastNormal)
			emit(spv.OpLogicalAnd, boolean, isSubnormal, isPositive, isSmall)
			emit(spv.OpSelect, float, operands[1], isSubnormal, zero, product)
			continue
		}
		emit(op, operands...)
		switch {
		case op == spv.OpTypeBool:
			boolean = operands[0]
		case op == spv.OpTypeFloat && operands[1] == 32:
			float = operands[0]
			emit(spv.OpConstant, float, zero, 0)
			emit(spv.OpConstant, float, leastNormal, math.Float32bits(0x1p-126))
		}
	}
	return out
}

// NVIDIA's and Apple's GPUs flush subnormal numbers, and lavapipe does not. No normal result may rest on one.
func TestDivisionAndRootWhereProductsAreFlushed(t *testing.T) {
	d := open(t, "fma,float64")
	d.api = d.api.Through(func(command string, args []uintptr, proceed func() uintptr) uintptr {
		if command == "CreateShaderModule" {
			info := argument[vk.ShaderModuleCreateInfo](args, 1)
			words := flushProducts(unsafe.Slice(info.PCode, info.CodeSize/4))
			info.PCode = &words[0]
			info.CodeSize = uintptr(4 * len(words))
		}
		return proceed()
	})
	checkDivisionAndRoot(t, d)
}
