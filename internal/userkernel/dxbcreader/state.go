package dxbcreader

import (
	"slices"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/target/dxbc/bytecode"
)

// A branch or a loop yields the slots that it changes.

// slotsPerStep is how many slots are copied in the time of one instruction.
const slotsPerStep = 32

func (r *reader) when(cond scalar, then func()) { r.branch(cond, then, func() {}) }

func (r *reader) branch(cond scalar, then, otherwise func()) {
	r.spend(1 + len(r.slots)/slotsPerStep)
	if bits, known := cond.Constant(); known && bits != 0 {
		then()
		return
	} else if known {
		otherwise()
		return
	}
	in := &ir.Instr{Op: ir.If, Args: []scalar{cond}}
	before := r.slots
	var after [2][]scalar
	for i, arm := range []func(){then, otherwise} {
		r.slots = slices.Clone(before)
		in.Blocks = append(in.Blocks, r.Nested(nil, func([]scalar) []scalar { arm(); return nil }))
		after[i] = r.slots
	}
	var changed []int
	var types []ir.Type
	for slot := range before {
		if after[0][slot] == after[1][slot] {
			continue
		}
		changed = append(changed, slot)
		types = append(types, before[slot].Type)
		for i, block := range in.Blocks {
			block.Yield = append(block.Yield, after[i][slot])
		}
	}
	for i, result := range r.Append(in, types...) {
		r.slots[changed[i]] = result
	}
}

// loop carries the registers that its body may write, and the flags, which a return clears.
func (r *reader) loop(body []statement) {
	r.spend(1 + len(r.slots)/slotsPerStep)
	isWritten := make([]bool, len(r.slots))
	firstFlag := 4 * r.temps
	returns := r.noteWrites(body, isWritten[:firstFlag])
	var carried []int
	var first []scalar
	for slot, value := range r.slots {
		if isWritten[slot] || returns && slot >= firstFlag {
			carried = append(carried, slot)
			first = append(first, value)
		}
	}
	before := slices.Clone(r.slots)
	last := r.While(first, func(params []scalar) (again scalar, next []scalar) {
		for i, slot := range carried {
			if slot < firstFlag { // A thread that takes a turn is running.
				r.slots[slot] = params[i]
			}
		}
		r.within(loop, func() {
			r.within(turn, func() { r.run(body) })
			again = r.isRunning()
		})
		for _, slot := range carried {
			next = append(next, r.slots[slot])
		}
		return again, next
	})
	r.slots = before
	for i, slot := range carried {
		r.slots[slot] = last[i]
	}
}

// noteWrites marks the components of temporary registers that a block may write, and reports whether it may return.
func (r *reader) noteWrites(block []statement, isWritten []bool) (returns bool) {
	for _, s := range block {
		r.spend(1)
		switch s.Opcode {
		case bytecode.Ret, bytecode.RetC:
			returns = true
		case bytecode.Call, bytecode.CallC:
			r.spend(len(isWritten) / slotsPerStep)
			for i := range isWritten {
				isWritten[i] = true
			}
		}
		for _, o := range s.Operands[:s.Opcode.Form().Outputs] {
			for c := range components(o) {
				if o.File == bytecode.Temp {
					isWritten[r.tempSlot(o, c)] = true
				}
			}
		}
		inBody := r.noteWrites(s.body, isWritten)
		inOtherwise := r.noteWrites(s.otherwise, isWritten)
		returns = returns || inBody || inOtherwise
	}
	return returns
}
