package simplify

import "github.com/weft/weft/internal/ir"

// Limits of unrolling: turns, instructions for one loop, and values in the kernel.
const (
	maxUnrolledTurns = 64
	maxUnrolledSize  = 1200
	maxKernelSize    = 20000
)

// size guesses how many instructions a block will have when its own loops are unrolled.
func size(b *ir.Block) (n int) {
	for _, in := range b.Instrs {
		n++
		for _, inner := range in.Blocks {
			if in.Op == ir.While {
				n += min(16*size(inner), maxUnrolledSize)
			} else {
				n += size(inner)
			}
		}
	}
	return n
}

// countTurns runs the part of the loop that is constant.
func (l loop) countTurns(start values) (turns int, ok bool) {
	known := map[*ir.Value]uint64{}
	for k, i := range l.carried {
		if bits, ok := start[k].Constant(); ok {
			known[l.body.Params[i]] = bits
		}
	}
	inside := l.inside()
	lookUp := func(v *ir.Value) (bits uint64, ok bool) {
		if inside[v] {
			bits, ok = known[v]
		} else if v = l.mapping[v.ID]; v != nil {
			bits, ok = v.Constant()
		}
		return bits, ok
	}
	for ; turns <= maxUnrolledTurns; turns++ {
		simulate(l.body, known, lookUp)
		if again, ok := lookUp(l.body.Yield[0]); !ok || again == 0 {
			return turns, ok
		}
		next := map[*ir.Value]uint64{}
		for _, i := range l.carried {
			if bits, ok := lookUp(l.body.Yield[1+i]); ok {
				next[l.body.Params[i]] = bits
			}
		}
		known = next
	}
	return 0, false
}

// simulate adds to known the results of a block that follow from constants.
func simulate(b *ir.Block, known map[*ir.Value]uint64, lookUp func(*ir.Value) (uint64, bool)) {
	for _, in := range b.Instrs {
		var x [3]uint64
		all := in.Op == ir.If || in.Op.IsLaneWise()
		for i := 0; all && i < len(in.Args); i++ {
			x[i], all = lookUp(in.Args[i])
		}
		switch {
		case !all:
		case in.Op == ir.If:
			taken := in.Blocks[1-x[0]]
			simulate(taken, known, lookUp)
			for i, v := range in.Results {
				if bits, ok := lookUp(taken.Yield[i]); ok {
					known[v] = bits
				}
			}
		default:
			known[in.Results[0]] = ir.Eval(in.Op, in.Args[len(in.Args)-1].Type.Elem, in.Results[0].Type.Elem, x[0], x[1], x[2])
		}
	}
}
