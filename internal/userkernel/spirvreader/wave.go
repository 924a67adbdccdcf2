package spirvreader

import (
	"math"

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

func (r *reader) members() scalar {
	r.shader.UsesWaves = true
	return r.Members()
}

func (r *reader) lane() scalar {
	r.shader.UsesWaves = true
	return r.OpInt(ir.And, r.ThreadIndex(), r.WaveSize-1)
}

func (r *reader) laneBit() scalar    { return r.Op(ir.Shl, r.word(1), r.lane()) }
func (r *reader) lanesBelow() scalar { return r.OpInt(ir.Sub, r.laneBit(), 1) }
func (r *reader) allLanes() scalar   { return r.word(1<<r.WaveSize - 1) }

func (r *reader) ballotOf(mask scalar) []scalar {
	return []scalar{r.and(mask, r.allLanes()), r.word(0), r.word(0), r.word(0)}
}

func (r *reader) waveBuiltIn(which uint32) []scalar {
	upToHere := r.or(r.lanesBelow(), r.laneBit())
	switch which {
	case spv.BuiltInSubgroupSize:
		return []scalar{r.word(r.WaveSize)}
	case spv.BuiltInNumSubgroups:
		return []scalar{r.word((r.Kernel.GroupThreads() + r.WaveSize - 1) / r.WaveSize)}
	case spv.BuiltInSubgroupId:
		return []scalar{r.OpInt(ir.Div, r.ThreadIndex(), r.WaveSize)}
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
		return mapped(r.data(x[0]).parts, func(v scalar) scalar { return r.Shuffle(v, position, members) })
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
		return r.ballotOf(r.Ballot(r.scalar(x[0]), members))
	case spv.OpGroupNonUniformElect:
		result = r.OpInt(ir.Eq, r.and(members, r.lanesBelow()), 0)
	case spv.OpGroupNonUniformAll:
		result = r.Op(ir.Eq, r.Ballot(r.scalar(x[0]), members), members)
	case spv.OpGroupNonUniformAny:
		result = r.OpInt(ir.Ne, r.Ballot(r.scalar(x[0]), members), 0)
	case spv.OpGroupNonUniformAllEqual:
		same := r.truth(true)
		for i, first := range from(r.lowestBit(members)) {
			same = r.and(same, r.Op(ir.Eq, first, r.data(x[0]).parts[i]))
		}
		result = r.Op(ir.Eq, r.Ballot(same, members), members)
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
	peers, size := members, r.WaveSize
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
		v = r.Select(exists(link), r.combine(op, r.Shuffle(v, link, members), v), v)
		if 2*reach < size {
			link = r.Select(exists(link), r.Shuffle(link, link, members), link)
		}
	}
	switch x[0] {
	case spv.GroupOperationInclusiveScan:
		return v
	case spv.GroupOperationExclusiveScan:
		return r.Select(exists(previous), r.Shuffle(v, previous, members), r.identity(op, t, v.Type))
	}
	return r.Shuffle(v, r.highestBit(peers), members)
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
