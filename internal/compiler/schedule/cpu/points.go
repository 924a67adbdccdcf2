package cpu

import (
	"slices"

	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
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
	k      *kernel
	size   sym.Expr
	wide   int
	ragged bool // the last register may be partly filled
}

func (k *kernel) newLine(size sym.Expr, wide int) line {
	return line{k, size, wide, !size.ModInt(k.lanes).Is(0)}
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
	if l.ragged {
		s = s.Tail(k.firstLanes(k.lanes, l.size.Sub(i.MulInt(k.lanes))))
	}
	return s, i.MulInt(k.lanes).Add(k.Lane(k.lanes))
}

func (l line) eachInTail(s *emit.Scope, body func(s *emit.Scope, position sym.Expr)) {
	if first, end := l.tail(); l.hasTail() {
		l.k.Between(first, end, end, func(i sym.Expr) { body(l.inTail(s, i)) })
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

// points gives each lane a point of its own. A work item is a stretch of the last
// axis, in each of some steps down another axis.
func (k *kernel) points() *emit.Launch {
	const mostSteps, gatheredLanes = 32, 32
	n := k.nest
	outer, along := k.splitShort(n.Axes)
	registers := 2
	if len(n.Inner) > 0 || n.Contains(loop.Fold) {
		registers = 4
	}
	l := k.newLine(sym.Count(along), k.wideLanes(sym.Count(along), registers))
	vectorCycles := emit.Cost(n).MulInt(l.wide / k.lanes).CeilDivInt(2)
	room := 1 // for wide vectors in a work item
	if cycles, ok := vectorCycles.Int(); ok {
		room = max(1, itemCycles/max(cycles, 1))
	}

	stride := readStrides(n)
	down, stretch, steps := sym.NewIndex("i", sym.Const(1)), room, 1
	if i := slices.IndexFunc(outer, func(v *sym.Var) bool { return stride(v) == 1 }); i >= 0 && stride(last(along)) > 1 {
		// In a transposition, the steps use up the cache lines that the first one gathers from.
		down, stretch, steps, vectorCycles = outer[i], ceilDiv(gatheredLanes, l.wide), mostSteps, vectorCycles.AddInt(l.wide)
	} else if vectors, ok := l.size.CeilDivInt(l.wide).Int(); ok && len(outer) > 0 {
		down, steps = last(outer), min(max(room/vectors, 1), mostSteps)
	}
	var slower, faster []*sym.Var // than down, through what is read
	for _, v := range outer {
		if s := stride(v); v != down && steps > 1 && s > 0 && s < stride(down) {
			faster = append(faster, v)
		} else if v != down {
			slower = append(slower, v)
		}
	}
	outer = append(slower, faster...)
	stretches := l.size.CeilDivInt(stretch * l.wide)
	counts := append(sym.Sizes(outer), stretches)
	counts = slices.Insert(counts, len(outer)-len(faster), down.Size.CeilDivInt(steps))
	cycles := vectorCycles.Mul(sym.Min(l.size.CeilDivInt(l.wide), sym.Const(stretch))).Mul(sym.Min(down.Size, sym.Const(steps))).AddInt(10)
	point := func(s *emit.Scope, position sym.Expr) { s.WithFlat(along, position).Point(n) }

	return k.eachItem(counts, cycles, func(item []sym.Expr) {
		at := len(outer) - len(faster)
		others := k.Scope().WithAll(outer, slices.Concat(item[:at], item[at+1:len(item)-1]))
		k.stretch(item[at], steps, down.Size, func(step sym.Expr) {
			s := others.With(down, step)
			k.stretch(last(item), stretch, l.wideVectors(), func(i sym.Expr) { point(s, l.at(i)) })
			k.either(stretches.AddInt(-2), last(item), func() { l.eachInTail(s, point) }, func() {})
		})
	})
}

// readStrides returns how far a step along an index moves through the nest's first read that has them all.
func readStrides(n *loop.Nest) func(*sym.Var) int {
	const far = 1 << 30
	reads := n.Reads()
	i := slices.IndexFunc(reads, func(e *loop.Expr) bool {
		return !slices.ContainsFunc(n.Axes, func(v *sym.Var) bool { return !e.DependsOn(v) })
	})
	return func(v *sym.Var) int {
		if i < 0 {
			return 0
		}
		step, _, linear := reads[i].Index[0].Linear(v)
		if stride, known := step.Int(); linear && known {
			return max(stride, -stride)
		}
		return far
	}
}
