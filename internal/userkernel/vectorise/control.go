package vectorise

import (
	"slices"

	"github.com/weft/weft/internal/ir"
)

func (v *vectoriser) under(mask *ir.Value, build func()) {
	outer := v.mask
	v.mask = mask
	build()
	v.mask = outer
}

// sideMask returns the lanes that take side k of a branch on a varying condition.
func (v *vectoriser) sideMask(cond *ir.Value, k int) *ir.Value {
	if k == 1 {
		cond = v.Op(ir.Not, cond)
	}
	return v.Both(v.mask, cond)
}

func (v *vectoriser) branch(in *ir.Instr) {
	side := func(k int) func() values {
		return func() values {
			v.run(in.Blocks[k].Instrs)
			return v.allLike(in.Blocks[k].Yield, in.Results)
		}
	}
	cond := v.compact(in.Args[0])
	if v.isUniform(in.Args[0]) {
		v.bind(in.Results, v.IfElse(cond, side(0), side(1)))
		return
	}
	var yields [2]values
	for k := range yields {
		v.under(v.sideMask(cond, k), func() {
			if len(in.Blocks[k].Instrs) == 0 {
				yields[k] = side(k)()
			} else {
				yields[k] = v.IfElse(v.anyLane(v.mask), side(k), func() values { return v.zeros(in.Results) })
			}
		})
	}
	for i, result := range in.Results {
		v.mapping[result.ID] = values{v.Select(cond, yields[0][i], yields[1][i])}
	}
}

func (v *vectoriser) allLanes() *ir.Value {
	return v.Both(v.mask, v.Bits(ir.Bool.WithLanes(v.lanes), 1))
}

func (v *vectoriser) loop(in *ir.Instr) {
	body, start := in.Blocks[0], v.allLike(in.Args, in.Blocks[0].Params)
	turn := func(carried values) (again *ir.Value, next values) {
		v.bind(body.Params, carried)
		v.run(body.Instrs)
		return v.compact(body.Yield[0]), v.allLike(body.Yield[1:], body.Params)
	}
	if v.isUniform(body.Yield[0]) {
		v.bind(in.Results, v.While(start, turn))
		return
	}
	// Lanes that have left carry on with values that nobody reads. Their results are kept apart.
	n, wanted := len(start), slices.DeleteFunc(slices.Clone(in.Results), func(x *ir.Value) bool { return !v.used[x.ID] })
	last := v.While(slices.Concat(start, v.zeros(wanted), values{v.allLanes()}), func(carried values) (*ir.Value, values) {
		outer := v.mask
		v.mask = carried[len(carried)-1]
		again, next := turn(carried[:n])
		for k, result := range wanted {
			next = append(next, v.Select(v.mask, v.spread(body.Yield[1+result.Place()], 0), carried[n+k]))
		}
		again, v.mask = v.Both(v.mask, again), outer
		return v.anyLane(again), append(next, again)
	})
	v.bind(wanted, last[n:])
}

// usedValues marks the values that an instruction takes or a block yields.
func usedValues(k *ir.Kernel) []bool {
	used := make([]bool, k.NumValues)
	mark := func(all values) {
		for _, x := range all {
			used[x.ID] = true
		}
	}
	k.Body.Walk(func(in *ir.Instr) {
		mark(in.Args)
		for _, inner := range in.Blocks {
			mark(inner.Yield)
		}
	})
	return used
}
