// Package simplify optimises a user's kernel, as the SPIR-V reader leaves it.
// It drops what branches and loops carry in vain, turns small branches into
// selects, removes bounds checks that cannot fail, and unrolls or rotates loops.
//
// The kernel has no For, and no vectors but those of its loads and stores. The
// mask of each load is all that keeps it in range.
package simplify

import (
	"slices"

	"github.com/weft/weft/internal/ir"
)

// Kernel returns a faster kernel that does what k does.
func Kernel(k *ir.Kernel, caps ir.Capabilities) *ir.Kernel {
	// A loop shows its shape only once the flags in it have been cleared away.
	for _, loops := range []bool{false, false, true, false, false} {
		s := newSimplifier(k, caps)
		s.reshapesLoops = loops
		s.block(k.Body)
		k = s.Finish()
	}
	return k
}

type values = []*ir.Value

type simplifier struct {
	*ir.Builder
	live          []bool
	mapping       values             // by the old value's ID
	facts         map[*ir.Value]bool // new conditions that are decided where the builder stands
	bounds        map[*ir.Value]uint64
	reshapesLoops bool
	exit          *ir.Instr // the branch that skips the rest of a loop's last turn
	members       *ir.Value // the threads that are here; nil to leave Members as it is
}

func newSimplifier(k *ir.Kernel, caps ir.Capabilities) *simplifier {
	return &simplifier{
		Builder: ir.Rebuild(k, caps), live: liveValues(k), mapping: make(values, k.NumValues),
		facts: map[*ir.Value]bool{}, bounds: map[*ir.Value]uint64{},
	}
}

// liveValues marks what instructions with effects depend on, also through branches and loops.
func liveValues(k *ir.Kernel) []bool {
	live, needs := make([]bool, k.NumValues), make([]values, k.NumValues)
	var work values
	k.Body.Walk(func(in *ir.Instr) {
		switch {
		case in.Op == ir.If:
			for i, v := range in.Results {
				needs[v.ID] = values{in.Args[0], in.Blocks[0].Yield[i], in.Blocks[1].Yield[i]}
			}
			if hasEffect(in) {
				work = append(work, in.Args[0])
			}
		case in.Op == ir.While:
			body := in.Blocks[0]
			for i, v := range in.Results {
				needs[v.ID], needs[body.Params[i].ID] = values{body.Yield[1+i]}, values{in.Args[i], body.Yield[1+i]}
			}
			work = append(work, body.Yield[0])
		case in.Op.HasEffect():
			work = append(work, in.Args...)
		default:
			needs[in.Results[0].ID] = in.Args
		}
	})
	for len(work) > 0 {
		v := work[len(work)-1]
		if work = work[:len(work)-1]; !live[v.ID] {
			live[v.ID], work = true, append(work, needs[v.ID]...)
		}
	}
	return live
}

// hasEffect counts a loop as having one, since it may never end.
func hasEffect(in *ir.Instr) bool {
	if in.Op != ir.If {
		return in.Op.HasEffect()
	}
	return slices.ContainsFunc(in.Blocks, func(b *ir.Block) bool { return slices.ContainsFunc(b.Instrs, hasEffect) })
}

func (s *simplifier) isLive(v *ir.Value) bool { return s.live[v.ID] }

func (s *simplifier) truth(b bool) *ir.Value {
	if b {
		return s.Bits(ir.Bool, 1)
	}
	return s.Bits(ir.Bool, 0)
}

// of returns the new value for an old one.
func (s *simplifier) of(old *ir.Value) *ir.Value {
	v := s.mapping[old.ID]
	if holds, ok := s.facts[v]; ok {
		return s.truth(holds)
	}
	return v
}

func (s *simplifier) all(old values) values {
	all := make(values, len(old))
	for i, v := range old {
		all[i] = s.of(v)
	}
	return all
}

// assuming builds with the knowledge that cond is as given.
func (s *simplifier) assuming(cond *ir.Value, holds bool, build func()) {
	if _, known := s.facts[cond]; known || cond.Is(ir.Const) {
		build()
		return
	}
	s.facts[cond] = holds
	defer delete(s.facts, cond)
	switch {
	case cond.Is(ir.Not):
		s.assuming(cond.Def.Args[0], !holds, build)
	case cond.Is(ir.And) && holds, cond.Is(ir.Or) && !holds:
		s.assuming(cond.Def.Args[0], holds, func() { s.assuming(cond.Def.Args[1], holds, build) })
	default:
		build()
	}
}

func (s *simplifier) block(b *ir.Block) {
	for _, in := range b.Instrs {
		switch {
		case !slices.ContainsFunc(in.Results, s.isLive) && !hasEffect(in):
		case in.Op == ir.If:
			s.branch(in)
		case in.Op == ir.While:
			s.loop(in)
		default:
			if v := s.instruction(in, s.all(in.Args)); v != nil {
				s.mapping[in.Results[0].ID] = v
			}
		}
	}
}

func optional(args values) *ir.Value {
	if len(args) == 0 {
		return nil
	}
	return args[0]
}

func (s *simplifier) instruction(in *ir.Instr, args values) *ir.Value {
	switch in.Op {
	case ir.Const:
		return s.Bits(in.Results[0].Type, in.Imm)
	case ir.ThreadID, ir.GroupID, ir.GroupCount:
		return s.Position(in.Op, int(in.Imm))
	case ir.Extract:
		return s.Extract(args[0], int(in.Imm))
	case ir.Pack:
		return s.Pack(args...)
	case ir.Load:
		return s.load(in, args[0], optional(args[1:]))
	case ir.Store:
		at, index := s.address(in.Access, args[0])
		s.Store(at, index, args[1], optional(args[2:]))
		return nil
	case ir.Members:
		if s.members != nil {
			return s.members
		}
	}
	if in.Op.IsLaneWise() {
		return s.laneWise(in, args)
	}
	var types []ir.Type
	for _, v := range in.Results {
		types = append(types, v.Type)
	}
	return optional(s.Append(&ir.Instr{Op: in.Op, Args: args, Imm: in.Imm, Access: in.Access, Attr: in.Attr}, types...))
}

// load lets a constant from a buffer leave loops, as long as it still checks its own range.
func (s *simplifier) load(in *ir.Instr, index, mask *ir.Value) *ir.Value {
	at, index := s.address(in.Access, index)
	if at.Memory.ReadOnly && index.Is(ir.Const) && mask != nil && mask.Is(ir.Lt) && in.Args[1].Is(ir.Lt) {
		return s.LoadAnywhere(at, in.Results[0].Type.Lanes, index, mask)
	}
	return s.Load(at, in.Results[0].Type.Lanes, index, mask)
}

// address moves a constant term of an index into the access, where that cannot hide a wrap-around.
func (s *simplifier) address(at ir.Access, index *ir.Value) (ir.Access, *ir.Value) {
	const small = 1 << 24
	if sum := s.Bitcast(index, ir.U32.Elem); sum.Is(ir.Add) && s.bound(sum) < small {
		if c, ok := sum.Def.Args[1].Constant(); ok {
			at.Offset += int(c)
			return at, s.Bitcast(sum.Def.Args[0], ir.I32.Elem)
		}
	}
	return at, index
}
