package dxbc

import (
	"slices"

	"github.com/weft/weft/internal/target/dxbc/bytecode"
)

// interval is the positions of the instructions during which a register is live.
type interval struct{ first, last int }

// allocate replaces virtual registers by linear scan, and returns how many physical ones it took.
// Drivers allocate again; the aim is only to keep within the shader model's limit.
func allocate(code []bytecode.Instruction, virtuals uint32) (count uint32) {
	starting := make([][]uint32, len(code))
	ending := make([][]uint32, len(code))
	for virtual, live := range intervals(code, virtuals) {
		if live.first >= 0 {
			starting[live.first] = append(starting[live.first], uint32(virtual))
			ending[live.last] = append(ending[live.last], uint32(virtual))
		}
	}
	physical := make([]uint32, virtuals)
	var free []uint32
	for at := range code {
		for _, virtual := range starting[at] {
			if len(free) == 0 {
				free = append(free, count)
				count++
			}
			physical[virtual] = free[len(free)-1]
			free = free[:len(free)-1]
		}
		for i, o := range code[at].Operands {
			code[at].Operands[i] = renamed(o, physical)
		}
		for _, virtual := range ending[at] {
			free = append(free, physical[virtual])
		}
	}
	return count
}

// intervals finds each register's life. One that a loop takes from outside lives until that loop ends.
func intervals(code []bytecode.Instruction, virtuals uint32) []interval {
	ends := map[int]int{} // of each loop, by its start
	var open []int
	for at, in := range code {
		switch in.Opcode {
		case bytecode.Loop:
			open = append(open, at)
		case bytecode.EndLoop:
			ends[open[len(open)-1]] = at
			open = open[:len(open)-1]
		}
	}
	lives := slices.Repeat([]interval{{-1, -1}}, int(virtuals))
	for at, in := range code {
		switch in.Opcode {
		case bytecode.Loop:
			open = append(open, at)
		case bytecode.EndLoop:
			open = open[:len(open)-1]
		}
		eachTemp(in.Operands, func(virtual uint32) {
			live := &lives[virtual]
			if live.first < 0 {
				live.first = at
			}
			live.last = max(live.last, at)
			if outermost, _ := slices.BinarySearch(open, live.first); outermost < len(open) {
				live.last = max(live.last, ends[open[outermost]])
			}
		})
	}
	return lives
}

func eachTemp(operands []operand, visit func(virtual uint32)) {
	for _, o := range operands {
		if o.File == bytecode.Temp {
			visit(o.Indices[0].Offset)
		}
		for _, index := range o.Indices {
			if index.Relative != nil {
				eachTemp([]operand{*index.Relative}, visit)
			}
		}
	}
}

// renamed copies what it changes, since operands share their indices.
func renamed(o operand, physical []uint32) operand {
	o.Indices = slices.Clone(o.Indices)
	if o.File == bytecode.Temp {
		o.Indices[0].Offset = physical[o.Indices[0].Offset]
	}
	for i, index := range o.Indices {
		if index.Relative != nil {
			o.Indices[i].Relative = new(renamed(*index.Relative, physical))
		}
	}
	return o
}
