package simplify

import (
	"slices"

	"github.com/weft/weft/internal/ir"
)

// Limits of unrolling: turns, instructions for one loop, and values in the kernel.
const (
	maxUnrolledTurns = 64
	maxUnrolledSize  = 1200
	maxKernelSize    = 20000
)

// loop is a While that is being rebuilt.
type loop struct {
	*simplifier
	in      *ir.Instr
	body    *ir.Block
	carried []int // the parameters that are used and that change
}

func (s *simplifier) loop(in *ir.Instr) {
	l := loop{simplifier: s, in: in, body: in.Blocks[0]}
	var start values
	for i, param := range l.body.Params {
		switch {
		case !s.isLive(param):
		case l.body.Yield[1+i] == param:
			s.mapping[param.ID] = s.of(in.Args[i])
		default:
			l.carried, start = append(l.carried, i), append(start, s.of(in.Args[i]))
		}
	}
	if l.body.Yield[0].Is(ir.Const) && l.body.Yield[0].Def.Imm == 0 {
		l.finish(start)
	} else if s.reshapesLoops && l.isTestedFirst() {
		l.finish(l.reshape(start))
	} else {
		l.keep(start)
	}
}

func (l loop) bind(carried values) {
	for k, i := range l.carried {
		l.mapping[l.body.Params[i].ID] = carried[k]
	}
}

// turn builds the body once, and returns what it carries on.
func (l loop) turn(carried values) (next values) {
	l.bind(carried)
	l.block(l.body)
	for _, i := range l.carried {
		next = append(next, l.of(l.body.Yield[1+i]))
	}
	return next
}

// finish builds the turn that ends the loop.
func (l loop) finish(carried values) {
	l.bind(carried)
	l.assuming(l.evaluate(l.body.Yield[0]), false, func() {
		l.block(l.body)
		for i, result := range l.in.Results {
			if l.isLive(result) {
				l.mapping[result.ID] = l.of(l.body.Yield[1+i])
			}
		}
	})
}

func (l loop) keep(start values) {
	// A result whose parameter is not used is carried only to be a result.
	places := slices.Clone(l.carried)
	for i, result := range l.in.Results {
		switch {
		case !l.isLive(result) || slices.Contains(l.carried, i):
		case l.isLive(l.body.Params[i]):
			l.mapping[result.ID] = l.mapping[l.body.Params[i].ID]
		default:
			places, start = append(places, i), append(start, l.Bits(result.Type, 0))
		}
	}
	outer := l.members
	counted := outer != nil && l.in.Contains(ir.Members)
	if counted {
		start = append(start, outer)
	}
	results := l.While(start, func(carried values) (*ir.Value, values) {
		if counted {
			l.members = carried[len(places)]
		}
		next := l.turn(carried)
		for _, i := range places[len(next):] {
			next = append(next, l.of(l.body.Yield[1+i]))
		}
		again := l.of(l.body.Yield[0])
		if counted {
			next = append(next, l.Ballot(again, l.members))
		}
		return again, next
	})
	l.members = outer
	for k, i := range places {
		l.mapping[l.in.Results[i].ID] = results[k]
	}
}

func (l loop) defines(v *ir.Value) bool { return v.Def != nil && slices.Contains(l.body.Instrs, v.Def) }

// isTestedFirst reports whether the loop is `for test { body }`: the test is a
// little arithmetic on the parameters, and a turn that fails it has no effect.
func (l loop) isTestedFirst() bool {
	test, budget := l.body.Yield[0], 16
	var isArithmetic func(v *ir.Value) bool
	isArithmetic = func(v *ir.Value) bool {
		budget--
		return !l.defines(v) || budget > 0 && v.Def.Op.IsLaneWise() &&
			!slices.ContainsFunc(v.Def.Args, func(arg *ir.Value) bool { return !isArithmetic(arg) })
	}
	return isArithmetic(test) && !slices.ContainsFunc(l.body.Instrs, func(in *ir.Instr) bool {
		switch {
		case in.Op != ir.If:
		case in.Args[0] == test:
			return slices.ContainsFunc(in.Blocks[1].Instrs, hasEffect)
		case opposite(in.Args[0], test):
			return slices.ContainsFunc(in.Blocks[0].Instrs, hasEffect)
		}
		return hasEffect(in)
	})
}

// evaluate builds a part of the test from the parameters as they are bound.
func (l loop) evaluate(v *ir.Value) *ir.Value {
	if !l.defines(v) {
		return l.of(v)
	}
	args := make(values, len(v.Def.Args))
	for i, arg := range v.Def.Args {
		args[i] = l.evaluate(arg)
	}
	return l.laneWise(v.Def, args)
}

func (l loop) test(carried values) *ir.Value {
	l.bind(carried)
	return l.evaluate(l.body.Yield[0])
}

// reshape builds the turns that pass the test, unrolled or with the test at their end.
func (l loop) reshape(carried values) values {
	if turns, ok := l.countTurns(carried); ok && turns*size(l.body) <= maxUnrolledSize && l.Kernel.NumValues < maxKernelSize {
		for range turns {
			carried = l.passingTurn(carried)
		}
		return carried
	}
	return l.IfElse(l.test(carried), func() values {
		return l.While(carried, func(carried values) (*ir.Value, values) {
			next := l.passingTurn(carried)
			return l.test(next), next
		})
	}, func() values { return carried })
}

func (l loop) passingTurn(carried values) (next values) {
	l.assuming(l.test(carried), true, func() { next = l.turn(carried) })
	return next
}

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
	inside := map[*ir.Value]bool{}
	for _, i := range l.carried {
		inside[l.body.Params[i]] = true
	}
	l.body.Walk(func(in *ir.Instr) {
		for _, v := range in.Results {
			inside[v] = true
		}
	})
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
