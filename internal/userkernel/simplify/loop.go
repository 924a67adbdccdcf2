package simplify

import (
	"slices"

	"github.com/weft/weft/internal/ir"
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
		if again := l.body.Yield[0]; again.Is(ir.If) && len(again.Def.Blocks[0].Instrs)*len(again.Def.Blocks[1].Instrs) == 0 {
			l.exit = again.Def
		}
		next := l.turn(carried)
		for _, i := range places[len(next):] {
			next = append(next, l.of(l.body.Yield[1+i]))
		}
		again := l.of(l.body.Yield[0])
		l.assuming(again, true, func() {
			for k, i := range places {
				if !l.isLive(l.in.Results[i]) { // It matters only to the next turn.
					next[k] = l.decided(next[k])
				}
			}
		})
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
			carried = l.passingTurn(carried, nil)
		}
		return carried
	}
	rotated := func(checks []*ir.Instr) func() values {
		return func() values {
			return l.While(carried, func(carried values) (*ir.Value, values) {
				next := l.passingTurn(carried, checks)
				return l.test(next), next
			})
		}
	}
	return l.IfElse(l.test(carried), func() values {
		checks, allPass := l.counterChecks()
		return l.IfElse(allPass, rotated(checks), rotated(nil))
	}, func() values { return carried })
}

// counterChecks finds, in an innermost loop over i < n, the bounds checks i <
// length. It returns them with the condition under which all of them always pass.
func (l loop) counterChecks() (checks []*ir.Instr, allPass *ir.Value) {
	test, inside := l.body.Yield[0], l.inside()
	allPass = l.truth(true)
	if !test.Is(ir.Lt) || inside[test.Def.Args[1]] || !l.mayBeDoubled() {
		return nil, allPass
	}
	counter := test.Def.Args[0]
	if counter.Type == ir.I32 && counter.Is(ir.Bitcast) && l.countsUp(counter.Def.Args[0]) {
		allPass = l.Op(ir.Le, l.Bits(ir.I32, 0), l.evaluate(counter))
		counter = counter.Def.Args[0]
	}
	l.body.Walk(func(in *ir.Instr) {
		if in.Access.Memory == nil || counter.Def != nil || counter.Type != ir.U32 {
			return
		}
		mask := in.Args[len(in.Args)-1]
		if l.isLive(mask) && mask.Is(ir.Lt) && mask.Def.Args[0] == counter && !inside[mask.Def.Args[1]] && !slices.Contains(checks, mask.Def) {
			checks = append(checks, mask.Def)
			allPass = l.logical(ir.And, allPass, l.Op(ir.Le, l.Bitcast(l.of(test.Def.Args[1]), ir.U32.Elem), l.of(mask.Def.Args[1])))
		}
	})
	if checks == nil {
		return nil, l.truth(true)
	}
	return checks, allPass
}

// mayBeDoubled reports whether the loop is innermost and its threads do nothing
// together, so that each may choose between two copies of it.
func (l loop) mayBeDoubled() bool {
	may := true
	l.body.Walk(func(in *ir.Instr) {
		switch in.Op {
		case ir.While, ir.Barrier, ir.Members, ir.Ballot, ir.Shuffle, ir.ShuffleXor:
			may = false
		}
	})
	return may
}

// countsUp reports whether each turn that passes the test adds one to a parameter.
func (l loop) countsUp(param *ir.Value) bool {
	i := slices.Index(l.body.Params, param)
	if i < 0 {
		return false
	}
	next, test := l.body.Yield[1+i], l.body.Yield[0]
	if next.Is(ir.If) && next.Def.Args[0] == test {
		next = next.Def.Blocks[0].Yield[next.Place()]
	} else if next.Is(ir.Select) && next.Def.Args[0] == test {
		next = next.Def.Args[1]
	}
	return next.Is(ir.Add) && next.Def.Args[0] == param && next.Def.Args[1].Is(ir.Const) && next.Def.Args[1].Def.Imm == 1
}

// inside returns the values that may differ from turn to turn.
func (l loop) inside() map[*ir.Value]bool {
	inside := map[*ir.Value]bool{}
	for _, i := range l.carried {
		inside[l.body.Params[i]] = true
	}
	l.body.Walk(func(in *ir.Instr) {
		for _, v := range in.Results {
			inside[v] = true
		}
	})
	return inside
}

func (l loop) passingTurn(carried values, checks []*ir.Instr) (next values) {
	known := l.test(carried)
	for _, check := range checks {
		known = l.Op(ir.And, known, l.laneWise(check, l.all(check.Args)))
	}
	l.assuming(known, true, func() { next = l.turn(carried) })
	return next
}
