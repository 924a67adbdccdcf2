package simplify

import (
	"slices"

	"github.com/weft/weft/internal/ir"
)

// How many instructions cost less than a branch around them, and less than one that is tested at every turn and taken once.
const (
	maxSpeculated       = 6
	maxSpeculatedAtExit = 40
)

func (s *simplifier) isCheap(in *ir.Instr) bool {
	cost := 0
	for _, inner := range slices.Concat(in.Blocks[0].Instrs, in.Blocks[1].Instrs) {
		switch {
		case !inner.Op.IsLaneWise():
			return false
		case !s.isLive(inner.Results[0]) || inner.Op == ir.Bitcast:
		case inner.Op == ir.Div || inner.Op == ir.Rem || inner.Op == ir.Sqrt:
			return false
		default:
			cost++
		}
	}
	return cost <= maxSpeculated || in == s.exit && cost <= maxSpeculatedAtExit
}

// side builds one side of a branch, and returns what it yields for each live result.
func (s *simplifier) side(in *ir.Instr, cond *ir.Value, holds bool) values {
	block, yield := in.Blocks[1], make(values, len(in.Results))
	if holds {
		block = in.Blocks[0]
	}
	s.assuming(cond, holds, func() {
		s.block(block)
		for i, v := range in.Results {
			if s.isLive(v) {
				yield[i] = s.of(block.Yield[i])
			}
		}
	})
	return yield
}

func (s *simplifier) branch(in *ir.Instr) {
	cond := s.of(in.Args[0])
	if bits, ok := cond.Constant(); ok {
		for i, v := range s.side(in, cond, bits != 0) {
			s.mapping[in.Results[i].ID] = v
		}
		return
	}
	if s.isCheap(in) {
		x, y := s.side(in, cond, true), s.side(in, cond, false)
		for i, v := range in.Results {
			if s.isLive(v) {
				s.mapping[v.ID] = s.choose(cond, x[i], y[i])
			}
		}
		return
	}

	outer, members := s.members, [2]*ir.Value{s.members, s.members}
	if outer != nil && in.Contains(ir.Members) {
		members[0] = s.Ballot(cond, outer)
		members[1] = s.Op(ir.Xor, outer, members[0])
	}
	var yields [2]values
	rebuilt := &ir.Instr{Op: ir.If, Args: values{cond}}
	for k := range yields {
		s.members = members[k]
		rebuilt.Blocks = append(rebuilt.Blocks, s.Nested(nil, func(values) values { yields[k] = s.side(in, cond, k == 0); return nil }))
	}
	s.members = outer

	var kept values
	var types []ir.Type
	for i, v := range in.Results {
		switch x, y := yields[0][i], yields[1][i]; {
		case !s.isLive(v):
		case x == y, v.Type == ir.Bool && x.Is(ir.Const) && y.Is(ir.Const):
			s.mapping[v.ID] = s.choose(cond, x, y)
		default:
			kept, types = append(kept, v), append(types, v.Type)
			rebuilt.Blocks[0].Yield, rebuilt.Blocks[1].Yield = append(rebuilt.Blocks[0].Yield, x), append(rebuilt.Blocks[1].Yield, y)
		}
	}
	for i, v := range s.Append(rebuilt, types...) {
		s.mapping[kept[i].ID] = v
	}
}

// ThreadMembers replaces ir.Members by ballots at the branches and loops around it.
func ThreadMembers(k *ir.Kernel, caps ir.Capabilities, waveSize int) *ir.Kernel {
	s := newSimplifier(k, caps)
	threads := k.GroupThreads()
	whole := s.OpInt(ir.Lt, s.ThreadIndex(), threads/waveSize*waveSize)
	if threads%waveSize == 0 {
		whole = s.truth(true)
	}
	s.members = s.Select(whole, s.Int(ir.U32, 1<<waveSize-1), s.Int(ir.U32, 1<<(threads%waveSize)-1))
	s.block(k.Body)
	return s.Finish()
}
