package spirvreader

import (
	"slices"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/target/spirv/spv"
)

// floatModes say how the entry point wants its floats treated.
type floatModes struct {
	unfused    bool         // no product is fused with a sum
	flushed    map[int]bool // by width: arithmetic takes and gives subnormal numbers as zeros
	preserving bool         // arithmetic keeps subnormal float32 numbers
}

// Values of SPIR-V's FPFastMathMode and FPRoundingMode.
const (
	allowsContraction = 0x10000 | 0x10 // AllowContract, or Fast
	roundToNearest    = 0
	roundTowardZero   = 1
)

// applyModes honours each execution mode of the entry point, or refuses it.
func (r *reader) applyModes(e entry) {
	r.floats = floatModes{
		unfused:    r.notes.Unfused,
		flushed:    map[int]bool{32: r.notes.FlushSubnormals},
		preserving: r.notes.KeepSubnormals,
	}
	waveSizes := r.notes.WaveSizes
	squareQuads := r.isHLSL() && r.hasQuadOperations
	for _, r.current = range r.modes {
		x := r.current.Operands
		if x[0] != e.function {
			continue
		}
		switch x[1] {
		case spv.ExecutionModeContractionOff:
			r.floats.unfused = true
		case spv.ExecutionModeFPFastMathDefault:
			r.floats.unfused = r.floats.unfused || r.literal(r.modeOperand(1))&allowsContraction == 0
		case spv.ExecutionModeDenormFlushToZero:
			r.floats.flushed[int(r.modeOperand(0))] = true
		case spv.ExecutionModeDenormPreserve:
			r.floats.preserving = r.floats.preserving || r.modeOperand(0) == 32
			r.needFloatControl(x[1], int(r.modeOperand(0)))
		case spv.ExecutionModeSignedZeroInfNanPreserve, spv.ExecutionModeRoundingModeRTE:
			r.needFloatControl(x[1], int(r.modeOperand(0)))
		case spv.ExecutionModeSubgroupSize:
			waveSizes = []int{int(r.modeOperand(0))}
		case spv.ExecutionModeDerivativeGroupQuadsKHR:
			squareQuads = true
		case spv.ExecutionModeDerivativeGroupLinearKHR:
			squareQuads = false
		case spv.ExecutionModeLocalSize, spv.ExecutionModeLocalSizeId:
			// setGroupSize has taken it.
		case spv.ExecutionModeMaximallyReconvergesKHR, spv.ExecutionModeSubgroupUniformControlFlowKHR:
			// Threads always meet again after a branch or a loop.
		case spv.ExecutionModeLocalSizeHint, spv.ExecutionModeLocalSizeHintId, spv.ExecutionModeVecTypeHint,
			spv.ExecutionModeArithmeticPoisonKHR, spv.ExecutionModeShader64BitIndexingEXT:
			// These ask for nothing, or for more than a buffer can hold.
		default:
			unsupported("the execution mode %s", spv.ExecutionModeName(x[1]))
		}
	}
	if r.notes.KeepSubnormals {
		r.needFloatControl(spv.ExecutionModeDenormPreserve, 32)
	}
	size := r.Kernel.GroupSize
	r.squareQuads = squareQuads && size[0]%2 == 0 && size[1]%2 == 0
	r.chooseWaveSize(waveSizes)
}

// modeOperand returns an operand of the current execution mode.
func (r *reader) modeOperand(i int) uint32 {
	operands := r.current.Operands[2:]
	if i >= len(operands) {
		r.malformed("it lacks an operand")
	}
	return operands[i]
}

// needFloatControl refuses a mode that the device's driver does not promise.
func (r *reader) needFloatControl(mode uint32, bits int) {
	// A float16 is held in a float32, where it is never subnormal.
	if bits == 16 || r.HasFloatControl == nil || r.HasFloatControl(mode, bits) {
		return
	}
	unsupported("the execution mode %s for %d bits, which this device lacks", spv.ExecutionModeName(mode), bits)
}

// isExact reports whether an instruction's products must be rounded by themselves.
func (r *reader) isExact(result id) bool {
	if allowed, ok := r.decoration(result, whole, spv.DecorationFPFastMathMode); ok && allowed&allowsContraction == 0 {
		return true
	}
	return r.floats.unfused || r.has(result, whole, spv.DecorationNoContraction)
}

// movesData reports whether an instruction passes floats on with no arithmetic, and so never flushes them.
func movesData(op spv.Op, x []uint32) bool {
	switch op {
	case spv.OpCompositeConstruct, spv.OpCompositeExtract, spv.OpCompositeInsert, spv.OpVectorShuffle,
		spv.OpVectorExtractDynamic, spv.OpVectorInsertDynamic, spv.OpSelect, spv.OpBitcast, spv.OpTranspose,
		spv.OpImageFetch, spv.OpImageRead, spv.OpAtomicLoad, spv.OpAtomicExchange,
		spv.OpGroupNonUniformBroadcast, spv.OpGroupNonUniformBroadcastFirst, spv.OpGroupNonUniformShuffle,
		spv.OpGroupNonUniformShuffleXor, spv.OpGroupNonUniformShuffleUp, spv.OpGroupNonUniformShuffleDown,
		spv.OpGroupNonUniformQuadBroadcast, spv.OpGroupNonUniformQuadSwap:
		return true
	case spv.OpExtInst:
		return len(x) > 1 && slices.Contains([]spv.GLSL{spv.GLSLPackDouble2x32, spv.GLSLUnpackDouble2x32}, spv.GLSL(x[1]))
	}
	return false
}

// computeInModes is compute, under the entry point's float modes and the result's decorations.
func (r *reader) computeInModes(op spv.Op, t *typ, result id, x []uint32) []scalar {
	r.rounding = r.isExact(result)
	r.flushing = !movesData(op, x)
	var parts []scalar
	if r.truncatesToHalf(op, t, result) {
		r.checkSignature(signatures[op], t, x)
		parts = r.eachComponent(t, x, func(r *reader, _, _ *typ, x []scalar) scalar { return r.halfTowardZero(x[0]) })
	} else {
		parts = r.compute(op, t, x)
	}
	parts = r.flush(t, parts)
	r.flushing = false
	return parts
}

// truncatesToHalf reports whether an instruction converts to float16 by rounding toward zero.
func (r *reader) truncatesToHalf(op spv.Op, t *typ, result id) bool {
	toHalf := op == spv.OpFConvert && t.holds(spv.OpTypeFloat) && t.component().bits == 16
	mode, decorated := r.decoration(result, whole, spv.DecorationFPRoundingMode)
	switch {
	case !decorated:
		return toHalf && r.language == slang && r.names[result] == slangsF32ToF16
	case mode == roundToNearest:
		return false
	case mode != roundTowardZero || !toHalf:
		unsupported("the decoration FPRoundingMode %d on %v", mode, op)
	}
	return true
}

// flush makes zeros of a value's subnormal floats, if the instruction in hand is to do so.
func (r *reader) flush(t *typ, parts []scalar) []scalar {
	flushed := r.floats.flushed
	if !r.flushing || !flushed[16] && !flushed[32] && !flushed[64] {
		return parts
	}
	smallestNormal := map[int]float64{16: 0x1p-14, 32: 0x1p-126, 64: 0x1p-1022}
	r.check(t, parts)
	parts = slices.Clone(parts)
	for i, leaf := range r.leaves(t) {
		if !leaf.isFloat() || !flushed[leaf.bits] {
			continue
		}
		x := parts[i]
		bits, _, _ := floatFields(x)
		sign := r.and(r.Bitcast(x, bits.Elem), r.Bits(bits, 1<<(bits.Elem.Bits()-1)))
		subnormal := r.less(r.Op(ir.Abs, x), r.like(x, smallestNormal[leaf.bits]))
		parts[i] = r.Select(subnormal, r.Bitcast(sign, x.Type.Elem), x)
	}
	return parts
}
