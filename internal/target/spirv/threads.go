package spirv

import (
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/target/spirv/spv"
	"github.com/weft/weft/tensor"
)

func (e *emitter) builtIn(which uint32, typ id) id {
	if e.builtIns[which] == 0 {
		e.builtIns[which] = e.variable(spv.StorageClassInput, typ)
		e.Decorate(e.builtIns[which], spv.DecorationBuiltIn, which)
	}
	return e.Emit(spv.OpLoad, typ, e.builtIns[which])
}

func (e *emitter) alongAxis(builtIn uint32, axis uint64) id {
	return e.op(spv.OpCompositeExtract, word, e.builtIn(builtIn, e.words(3)), uint32(axis))
}

// arrangeThreads makes one row of a group whose subgroups would span its rows.
// Vulkan fills subgroups only along a row, and lavapipe starts a new one for each.
func (e *emitter) arrangeThreads() {
	e.groupSize, e.usesSubgroups = e.kernel.GroupSize, e.usesMatrices
	e.kernel.Body.Walk(func(in *ir.Instr) {
		if e.target.SubgroupSize > 1 && (in.Op == ir.ShuffleXor || in.Op == ir.Shuffle || in.Op == ir.Ballot) {
			e.usesSubgroups = true
		}
	})
	if e.usesSubgroups && e.groupSize[0]%max(e.target.SubgroupSize, 1) != 0 {
		e.groupSize = [3]int{e.kernel.GroupThreads(), 1, 1}
	}
}

func (e *emitter) threadID(axis uint64) id {
	size := e.kernel.GroupSize
	if e.groupSize == size {
		return e.alongAxis(spv.BuiltInLocalInvocationId, axis)
	}
	stride := [3]int{1, size[0], size[0] * size[1]}[axis]
	return e.opNumber(spv.OpUMod, e.opNumber(spv.OpUDiv, e.alongAxis(spv.BuiltInLocalInvocationId, 0), stride), size[axis])
}

func (e *emitter) shuffle(op spv.Op, t tensor.DType, x, from id) id {
	switch {
	case e.target.SubgroupSize <= 1:
		return x
	case t.Bits() == 64: // Wider shuffles are an optional feature.
		halves := e.split(x)
		return e.join(t, e.shuffle(op, word, halves[0], from), e.shuffle(op, word, halves[1], from))
	}
	e.Require(spv.CapabilityGroupNonUniformShuffle)
	return e.op(op, t, e.number(spv.ScopeSubgroup), x, from)
}

// firstOfWave returns the lane where the threads that share a Ballot start. They
// are at most 32, and the driver's subgroup may hold several such waves.
func (e *emitter) firstOfWave() id {
	if e.target.ExactSubgroups && e.target.SubgroupSize <= 32 {
		return e.number(0) // The driver can then tell that a branch on a ballot is uniform.
	}
	e.Require(spv.CapabilityGroupNonUniform)
	return e.opNumber(spv.OpBitwiseAnd, e.builtIn(spv.BuiltInSubgroupLocalInvocationId, e.typeOf(word)), -min(e.target.SubgroupSize, 32))
}

func (e *emitter) ballot(cond id) id {
	if e.target.SubgroupSize <= 1 {
		return e.convert(tensor.Bool, word, cond)
	}
	e.Require(spv.CapabilityGroupNonUniformBallot)
	votes, first := e.Emit(spv.OpGroupNonUniformBallot, e.words(4), e.number(spv.ScopeSubgroup), cond), e.firstOfWave()
	own := e.op(spv.OpVectorExtractDynamic, word, votes, e.opNumber(spv.OpShiftRightLogical, first, 5))
	return e.op(spv.OpShiftRightLogical, word, own, e.opNumber(spv.OpBitwiseAnd, first, 31))
}

// barrier orders buffers only where it must, for that empties caches on some GPUs.
func (e *emitter) barrier(scope int, buffers bool) {
	e.Code.Add(spv.OpControlBarrier, e.number(scope), e.number(scope), e.semantics(buffers))
}

func (e *emitter) semantics(buffers bool) id {
	bits := spv.MemorySemanticsAcquireRelease | spv.MemorySemanticsWorkgroupMemory
	if buffers {
		bits |= spv.MemorySemanticsUniformMemory
	}
	if e.usesMatrices {
		bits |= spv.MemorySemanticsMakeAvailable | spv.MemorySemanticsMakeVisible
	}
	return e.number(bits)
}
