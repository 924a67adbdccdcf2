package spirvreader

import (
	"slices"

	"github.com/weft/weft/internal/ir"
)

// state holds what changes as a thread runs: variables, phis, results that
// outlive their block, and flags for where the thread is to go on. Each scalar
// has a slot, and a branch or loop yields the slots that it changes.
type state struct {
	slots   []scalar // nil where nothing was put yet
	carried []bool   // a loop's next turn may read the slot
}

// allocate returns the first of n new slots.
func (s *state) allocate(n int, carried bool) int {
	s.carried = append(s.carried, slices.Repeat([]bool{carried}, n)...)
	s.restore(s.slots)
	return len(s.slots) - n
}

func (s *state) restore(slots []scalar) {
	s.slots = append(slots, make([]scalar, len(s.carried)-len(slots))...)
}

func (s *state) release(first int) { s.slots, s.carried = s.slots[:first], s.carried[:first] }

func (r *reader) enter() (leave func()) {
	r.spend(1 + len(r.state.slots)/32)
	if r.nesting++; r.nesting > maxNesting {
		unsupported("control flow nested more than %d deep", maxNesting)
	}
	return func() { r.nesting-- }
}

func (r *reader) zero(t ir.Type) scalar { return r.Bits(t, 0) }

func (r *reader) branch(cond scalar, then, otherwise func()) {
	if cond.Type != ir.Bool {
		r.malformed("its condition is no bool")
	}
	defer r.enter()()
	if bits, ok := cond.Constant(); ok {
		[]func(){otherwise, then}[bits]()
		return
	}
	s, in := &r.state, &ir.Instr{Op: ir.If, Args: []scalar{cond}}
	before := slices.Clone(s.slots)
	in.Blocks = append(in.Blocks, r.Nested(nil, func([]scalar) []scalar { then(); return nil }))
	afterThen := s.slots
	s.restore(slices.Clone(before))
	in.Blocks = append(in.Blocks, r.Nested(nil, func([]scalar) []scalar { otherwise(); return nil }))
	afterThen = append(afterThen, make([]scalar, len(s.slots)-len(afterThen))...)

	var changed []int
	var types []ir.Type
	for i, x := range afterThen {
		y := s.slots[i]
		if x == nil && y != nil {
			x = r.zero(y.Type)
		} else if y == nil && x != nil {
			y = r.zero(x.Type)
		}
		if s.slots[i] = x; x != y {
			changed, types = append(changed, i), append(types, x.Type)
			in.Blocks[0].Yield, in.Blocks[1].Yield = append(in.Blocks[0].Yield, x), append(in.Blocks[1].Yield, y)
		}
	}
	for k, result := range r.Append(in, types...) {
		s.slots[changed[k]] = result
	}
}

// repeat runs body until it returns false.
func (r *reader) repeat(body func() (again scalar)) {
	defer r.enter()()
	s, in := &r.state, &ir.Instr{Op: ir.While}
	var passed []int
	var types []ir.Type
	for i, v := range s.slots {
		if v != nil && s.carried[i] {
			passed, types, in.Args = append(passed, i), append(types, v.Type), append(in.Args, v)
		}
	}
	var atStart []scalar
	block := r.Nested(types, func(params []scalar) []scalar {
		for k, i := range passed {
			s.slots[i] = params[k]
		}
		atStart = slices.Clone(s.slots)
		return []scalar{body()}
	})
	// The other slots that changed are carried only so that they are results.
	for i, v := range s.slots {
		if v != nil && (i >= len(atStart) || atStart[i] == nil || !s.carried[i] && atStart[i] != v) {
			passed, types, in.Args = append(passed, i), append(types, v.Type), append(in.Args, r.zero(v.Type))
			block.Params = append(block.Params, &ir.Value{ID: r.Kernel.NumValues, Type: v.Type})
			r.Kernel.NumValues++
		}
	}
	for _, i := range passed {
		block.Yield = append(block.Yield, s.slots[i])
	}
	in.Blocks = []*ir.Block{block}
	for k, result := range r.Append(in, types...) {
		if s.slots[passed[k]] = result; block.Yield[k+1] == block.Params[k] {
			s.slots[passed[k]] = in.Args[k]
		}
	}
}
