package spirvreader

import (
	"math"
	"slices"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/target/spirv/spv"
)

// Every wave operation is built from Ballot and Shuffle. A wave has at most 32
// threads, so only the first word of a ballot is used.

var waveArithmetic = map[spv.Op]direct{
	spv.OpGroupNonUniformIAdd: {ir.Add, 0}, spv.OpGroupNonUniformFAdd: {ir.Add, 0},
	spv.OpGroupNonUniformIMul: {ir.Mul, 0}, spv.OpGroupNonUniformFMul: {ir.Mul, 0},
	spv.OpGroupNonUniformSMin: {ir.Min, onSigned}, spv.OpGroupNonUniformUMin: {ir.Min, 0}, spv.OpGroupNonUniformFMin: {ir.Min, 0},
	spv.OpGroupNonUniformSMax: {ir.Max, onSigned}, spv.OpGroupNonUniformUMax: {ir.Max, 0}, spv.OpGroupNonUniformFMax: {ir.Max, 0},
	spv.OpGroupNonUniformBitwiseAnd: {ir.And, 0}, spv.OpGroupNonUniformBitwiseOr: {ir.Or, 0}, spv.OpGroupNonUniformBitwiseXor: {ir.Xor, 0},
	spv.OpGroupNonUniformLogicalAnd: {ir.And, 0}, spv.OpGroupNonUniformLogicalOr: {ir.Or, 0}, spv.OpGroupNonUniformLogicalXor: {ir.Xor, 0},
}

// minWaveSize is the fewest threads in a wave that Direct3D has.
const minWaveSize = 4

func (r *reader) canRunWaves(size int) bool {
	return size >= minWaveSize && size <= r.MaxLanes && size&(size-1) == 0
}

// chooseWaveSize takes the first of the allowed sizes that the device can run. With none, any size will do.
func (r *reader) chooseWaveSize(allowed []int) {
	r.allowedWaveSizes = allowed
	r.shader.WaveSize = r.Lanes
	if i := slices.IndexFunc(allowed, r.canRunWaves); i >= 0 {
		r.shader.WaveSize = allowed[i]
		r.shader.FixesWaveSize = true
	}
	r.shader.Lanes = max(r.Lanes, r.shader.WaveSize)
}

// checkWaveSize refuses a shader that could tell that its waves have another size than it asks for.
func (r *reader) checkWaveSize() {
	if r.shader.UsesWaves && len(r.allowedWaveSizes) > 0 && !r.shader.FixesWaveSize {
		unsupported("WaveSize %v; this device's waves have at most %d threads", r.allowedWaveSizes, r.MaxLanes)
	}
	const quad = 4 // HLSL promises a wave no fewer threads.
	if r.shader.UsesWaves && r.shader.WaveSize < quad && (r.isHLSL() || r.hasQuadOperations) {
		unsupported("waves of %d threads or more; this device's have %d", quad, r.shader.WaveSize)
	}
}

// firstLane returns where the thread's wave starts among the device's lanes.
func (r *reader) firstLane() scalar {
	return r.OpInt(ir.And, r.ThreadIndex(), r.shader.Lanes-r.shader.WaveSize)
}

// inWave returns the part of a mask of the device's lanes that is about the thread's wave.
func (r *reader) inWave(mask scalar) scalar {
	r.shader.UsesWaves = true
	if r.shader.Lanes == r.shader.WaveSize {
		return mask
	}
	return r.and(r.Op(ir.Shr, mask, r.firstLane()), r.allLanes())
}

func (r *reader) ballot(cond scalar) scalar { return r.inWave(r.Ballot(cond, r.together)) }

func (r *reader) shuffle(v, lane scalar) scalar {
	if r.shader.Lanes != r.shader.WaveSize {
		lane = r.or(r.firstLane(), r.OpInt(ir.And, lane, r.shader.WaveSize-1))
	}
	return r.Shuffle(v, lane, r.together)
}

// members returns the threads of the wave that are here together. It comes before a ballot or a shuffle.
func (r *reader) members() scalar {
	r.together = r.Members()
	return r.inWave(r.together)
}

func (r *reader) lane() scalar {
	r.shader.UsesWaves = true
	return r.OpInt(ir.And, r.ThreadIndex(), r.shader.WaveSize-1)
}

func (r *reader) laneBit() scalar    { return r.Op(ir.Shl, r.word(1), r.lane()) }
func (r *reader) lanesBelow() scalar { return r.OpInt(ir.Sub, r.laneBit(), 1) }
func (r *reader) allLanes() scalar   { return r.word(1<<r.shader.WaveSize - 1) }

func (r *reader) ballotOf(mask scalar) []scalar {
	return []scalar{r.and(mask, r.allLanes()), r.word(0), r.word(0), r.word(0)}
}

func (r *reader) waveBuiltIn(which uint32) []scalar {
	upToHere := r.or(r.lanesBelow(), r.laneBit())
	switch which {
	case spv.BuiltInSubgroupSize:
		return []scalar{r.word(r.shader.WaveSize)}
	case spv.BuiltInNumSubgroups:
		return []scalar{r.word((r.Kernel.GroupThreads() + r.shader.WaveSize - 1) / r.shader.WaveSize)}
	case spv.BuiltInSubgroupId:
		return []scalar{r.OpInt(ir.Div, r.ThreadIndex(), r.shader.WaveSize)}
	case spv.BuiltInSubgroupLocalInvocationId:
		return []scalar{r.lane()}
	case spv.BuiltInSubgroupEqMask:
		return r.ballotOf(r.laneBit())
	case spv.BuiltInSubgroupLtMask:
		return r.ballotOf(r.lanesBelow())
	case spv.BuiltInSubgroupLeMask:
		return r.ballotOf(upToHere)
	case spv.BuiltInSubgroupGeMask:
		return r.ballotOf(r.not(r.lanesBelow()))
	case spv.BuiltInSubgroupGtMask:
		return r.ballotOf(r.not(upToHere))
	}
	unsupported("the built-in %s", spv.BuiltInName(which))
	return nil
}

func (r *reader) wave(op spv.Op, t *typ, x []uint32) []scalar {
	if r.literal(x[0]) != spv.ScopeSubgroup {
		unsupported("%v across more than a wave", op)
	}
	x = x[1:]
	members := r.members()
	if d, ok := waveArithmetic[op]; ok {
		return r.eachComponent(t, x[1:2], func(r *reader, t, _ *typ, v []scalar) scalar {
			if d.flags&onSigned != 0 {
				return r.scan(d.op, t, r.signed(t, v[0]), x, members)
			}
			return r.scan(d.op, t, v[0], x, members)
		})
	}
	from := func(position scalar) []scalar {
		return mapped(r.data(x[0]).parts, func(v scalar) scalar { return r.shuffle(v, position) })
	}
	number := func() scalar { return r.toWord(r.scalar(x[1])) }
	mask := func(name id) scalar { return r.and(r.data(name).parts[0], r.allLanes()) }
	var result scalar
	switch op {
	case spv.OpGroupNonUniformBroadcast, spv.OpGroupNonUniformShuffle:
		return from(number())
	case spv.OpGroupNonUniformBroadcastFirst:
		return from(r.lowestBit(members))
	case spv.OpGroupNonUniformShuffleXor:
		return from(r.Op(ir.Xor, r.lane(), number()))
	case spv.OpGroupNonUniformShuffleUp:
		return from(r.Sub(r.lane(), number()))
	case spv.OpGroupNonUniformShuffleDown:
		return from(r.Add(r.lane(), number()))
	case spv.OpGroupNonUniformQuadBroadcast:
		return from(r.Add(r.OpInt(ir.And, r.lane(), ^3), number()))
	case spv.OpGroupNonUniformQuadSwap:
		return from(r.Op(ir.Xor, r.lane(), r.OpInt(ir.Add, number(), 1)))
	case spv.OpGroupNonUniformBallot:
		return r.ballotOf(r.ballot(r.scalar(x[0])))
	case spv.OpGroupNonUniformElect:
		result = r.OpInt(ir.Eq, r.and(members, r.lanesBelow()), 0)
	case spv.OpGroupNonUniformAll:
		result = r.Op(ir.Eq, r.ballot(r.scalar(x[0])), members)
	case spv.OpGroupNonUniformAny:
		result = r.OpInt(ir.Ne, r.ballot(r.scalar(x[0])), 0)
	case spv.OpGroupNonUniformAllEqual:
		same := r.truth(true)
		for i, first := range from(r.lowestBit(members)) {
			same = r.and(same, r.Op(ir.Eq, first, r.data(x[0]).parts[i]))
		}
		result = r.Op(ir.Eq, r.ballot(same), members)
	case spv.OpGroupNonUniformInverseBallot:
		result = r.OpInt(ir.Ne, r.and(mask(x[0]), r.laneBit()), 0)
	case spv.OpGroupNonUniformBallotBitExtract:
		result = r.and(r.OpInt(ir.Lt, number(), 32), r.OpInt(ir.Ne, r.and(mask(x[0]), r.Op(ir.Shl, r.word(1), number())), 0))
	case spv.OpGroupNonUniformBallotBitCount:
		if x[0] > spv.GroupOperationExclusiveScan {
			r.malformed("it must be a reduction or a scan")
		}
		counted := []scalar{r.allLanes(), r.or(r.lanesBelow(), r.laneBit()), r.lanesBelow()}[x[0]]
		result = r.Op(ir.PopCount, r.and(mask(x[1]), counted))
	case spv.OpGroupNonUniformBallotFindLSB:
		result = r.lowestBit(mask(x[0]))
	default:
		result = r.highestBit(mask(x[0]))
	}
	return []scalar{r.fit(t, result)}
}

// scan combines the members' values by pointer jumping, which works whichever threads take part.
// x holds the kind of scan, the value and the size of a cluster.
func (r *reader) scan(op ir.Op, t *typ, v scalar, x []uint32, members scalar) scalar {
	peers, size := members, r.shader.WaveSize
	if x[0] == spv.GroupOperationClusteredReduce {
		r.needOperands(x, 3)
		size = min(r.literal(x[2]), size)
		peers = r.and(members, r.Op(ir.Shl, r.word(1<<size-1), r.OpInt(ir.And, r.lane(), -size)))
	} else if x[0] > spv.GroupOperationClusteredReduce {
		unsupported("partitioned wave operations")
	}
	exists := func(lane scalar) scalar { return r.OpInt(ir.Lt, lane, 32) }
	previous := r.highestBit(r.and(peers, r.lanesBelow()))
	for reach, link := 1, previous; reach < size; reach *= 2 {
		v = r.Select(exists(link), r.combine(op, r.shuffle(v, link), v), v)
		if 2*reach < size {
			link = r.Select(exists(link), r.shuffle(link, link), link)
		}
	}
	switch x[0] {
	case spv.GroupOperationInclusiveScan:
		return v
	case spv.GroupOperationExclusiveScan:
		return r.Select(exists(previous), r.shuffle(v, previous), r.identity(op, t, v.Type))
	}
	return r.shuffle(v, r.highestBit(peers))
}

func (r *reader) identity(op ir.Op, t *typ, held ir.Type) scalar {
	switch {
	case op == ir.Mul:
		return r.Int(held, 1)
	case op == ir.Min && t.isFloat():
		return r.Float(held, math.Inf(1))
	case op == ir.Max && t.isFloat():
		return r.Float(held, math.Inf(-1))
	case op == ir.Min && held.Elem.IsSigned():
		return r.Int(held, 1<<(t.bits-1)-1)
	case op == ir.Max && held.Elem.IsSigned():
		return r.Int(held, -1<<(t.bits-1))
	case op == ir.Min || op == ir.And:
		return r.Int(held, -1)
	}
	return r.zero(held)
}
