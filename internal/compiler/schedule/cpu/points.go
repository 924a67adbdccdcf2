package cpu

import (
	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/loop"
	"github.com/weft/weft/internal/sym"
)

// itemCycles is about how long a work item should take: enough to hide finding its indices.
const itemCycles = 2000

// weight returns roughly how many instructions a nest's code has for one vector.
func weight(n *loop.Nest) (instructions int) {
	n.Walk(func(e *loop.Expr) {
		switch {
		case e.Kind == loop.Function:
			instructions += 20
		case e.Kind != loop.Literal:
			instructions++
		}
	})
	return instructions
}

// wideLanes returns how many lanes to do at once along an index. A target splits
// a vector of several registers and interleaves the parts, which hides the
// latency of long chains such as a polynomial or a sum.
func (k *kernel) wideLanes(size sym.Expr, registers int) int {
	const mostLanes, mostInstructions = 32, 400
	wide := k.lanes
	k.nest.Walk(func(e *loop.Expr) {
		if e.Type.Bits() == 64 && e.Kind == loop.Arithmetic {
			registers = 1
		}
	})
	n, known := size.Int()
	for w := weight(k.nest); 2*wide <= min(mostLanes, registers*k.lanes) && 2*wide/k.lanes*w <= mostInstructions; wide *= 2 {
		if known && n%(2*wide) != 0 && n < 16*wide {
			break
		}
	}
	return wide
}

// line is an index, cut into wide vectors and then a tail of masked ones of one register.
type line struct {
	k    *kernel
	size sym.Expr
	wide int
}

func (l line) wideVectors() sym.Expr { return l.size.DivInt(l.wide) }

func (l line) hasTail() bool { return !l.size.ModInt(l.wide).Is(0) }

// at returns the positions in wide vector i.
func (l line) at(i sym.Expr) sym.Expr { return i.MulInt(l.wide).Add(l.k.Lane(l.wide)) }

// tail returns the range of the tail, in registers.
func (l line) tail() (first, end sym.Expr) {
	return l.wideVectors().MulInt(l.wide / l.k.lanes), l.size.CeilDivInt(l.k.lanes)
}

// inTail returns the positions in register i, and s with those past the end turned off.
func (l line) inTail(s *emit.Scope, i sym.Expr) (*emit.Scope, sym.Expr) {
	k := l.k
	if !l.size.ModInt(k.lanes).Is(0) {
		s = s.Tail(k.firstLanes(k.lanes, l.size.Sub(i.MulInt(k.lanes))))
	}
	return s, i.MulInt(k.lanes).Add(k.Lane(k.lanes))
}

func (l line) eachInTail(s *emit.Scope, body func(s *emit.Scope, position sym.Expr)) {
	if first, end := l.tail(); l.hasTail() {
		l.k.between(first, end, end, func(i sym.Expr) { body(l.inTail(s, i)) })
	}
}

// each runs body for all of the line.
func (l line) each(s *emit.Scope, body func(s *emit.Scope, position sym.Expr)) {
	l.k.Loop(l.wideVectors(), func(i sym.Expr) { body(s, l.at(i)) })
	l.eachInTail(s, body)
}

// splitShort parts indices into outer ones and the last few, which together fill most of a vector.
func (k *kernel) splitShort(vars []*sym.Var) (outer, along []*sym.Var) {
	at := len(vars) - 1
	for ; at > 0; at-- {
		if n, ok := sym.Count(vars[at:]).Int(); !ok || n > min(k.lanes, 8)/2 {
			break
		}
	}
	return vars[:at], vars[at:]
}

// points gives each lane a point of its own. A work item is a stretch of the last axis.
func (k *kernel) points() *emit.Launch {
	n := k.nest
	outer, along := k.splitShort(n.Axes)
	registers := 2
	if len(n.Inner) > 0 || hasFold(n) {
		registers = 4
	}
	l := line{k, sym.Count(along), k.wideLanes(sym.Count(along), registers)}
	vectorCycles := emit.Cost(n).MulInt(l.wide / k.lanes).CeilDivInt(2)
	stretch := 1 // in wide vectors
	if cycles, ok := vectorCycles.Int(); ok {
		stretch = max(1, itemCycles/max(cycles, 1))
	}
	stretches := l.size.CeilDivInt(stretch * l.wide)
	cycles := vectorCycles.Mul(sym.Min(l.size.CeilDivInt(l.wide), sym.Const(stretch))).AddInt(10)
	point := func(s *emit.Scope, position sym.Expr) { s.WithFlat(along, position).Point(n) }

	return k.eachItem(append(sym.Sizes(outer), stretches), cycles, func(item []sym.Expr) {
		first := last(item).MulInt(stretch)
		end := sym.Min(first.AddInt(stretch), l.wideVectors())
		s := k.Scope().WithAll(outer, item[:len(outer)])
		k.between(first, end, l.wideVectors(), func(i sym.Expr) { point(s, l.at(i)) })
		k.either(stretches.AddInt(-2), last(item), func() { l.eachInTail(s, point) }, func() {})
	})
}

func hasFold(n *loop.Nest) (found bool) {
	n.Walk(func(e *loop.Expr) { found = found || e.Kind == loop.Fold })
	return found
}
