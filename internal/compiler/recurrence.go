package compiler

import (
	"slices"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/schedule"
	"github.com/weft/weft/internal/compiler/sym"
)

// maxMergedStores bounds a merged nest, whose values all wait in registers until they are stored.
const maxMergedStores = 12

// mergeRecurrentSteps is loop fusion for the bodies of recurrences, where a launch costs more than
// its work. A cell's new states, and their copies into the state and the results, become one nest.
func (p *Plan) mergeRecurrentSteps(bufferLimit int) {
	for i, step := range p.Run {
		var body []Step
		for _, next := range step.Body {
			if last := len(body) - 1; last >= 0 {
				if both := merged(body[last].Nest, next.Nest, bufferLimit); both != nil {
					body[last].Nest = both
					continue
				}
			}
			body = append(body, next)
		}
		p.Run[i].Body = body
	}
	// What only the merged nests read no longer needs to be stored.
	reads := usesOf(p.Run).reads
	isDead := func(store loop.Store) bool {
		_, housed := p.Homes[store.Buffer]
		return !housed && len(reads[store.Buffer]) == 0
	}
	for _, step := range p.Run {
		for _, n := range Nests(step.Body) {
			if live := slices.DeleteFunc(slices.Clone(n.Stores), isDead); len(live) > 0 {
				n.Stores = live
			}
		}
	}
}

// keepRecurrencesWhole makes one nest of each recurrence that the scheduler can do in one kernel.
func (p *Plan) keepRecurrencesWhole(scheduler schedule.Scheduler) {
	repeater, ok := scheduler.(schedule.Repeater)
	if !ok {
		return
	}
	for i, step := range p.Run {
		r := &loop.Repetition{Counter: step.Counter, Body: Nests(step.Body)}
		if len(r.Body) > 0 && canBind(r.Nest(), scheduler.BufferLimit()) && repeater.RepeatsWhole(r) {
			p.Run[i] = Step{Nest: r.Nest()}
		}
	}
}

func canBind(n *loop.Nest, bufferLimit int) bool {
	const otherBindings = 2 // the parameters and the error word
	return bufferLimit == 0 || len(n.Buffers())+otherBindings <= bufferLimit
}

// storesEveryPoint reports whether n is element-wise, with a place of its own for each point.
func storesEveryPoint(n *loop.Nest) bool {
	scatters := slices.ContainsFunc(n.Stores, func(s loop.Store) bool { return s.When != nil || loop.IsComputed(s.Offset) })
	return isElementWise(n) && len(n.Reductions) == 0 && !scatters
}

// merged returns one nest that does first and then second, or nil unless
// each point of second depends on just the same point of first.
func merged(first, second *loop.Nest, bufferLimit int) *loop.Nest {
	if !storesEveryPoint(first) || !storesEveryPoint(second) || !sym.Count(first.Axes).Equal(sym.Count(second.Axes)) {
		return nil
	}
	axes := first.Axes
	if len(second.Axes) > len(axes) {
		axes = second.Axes
	}
	first = over(first, axes)
	second = over(second, axes)
	if conflicts(first, second) || conflicts(second, first) {
		return nil
	}
	second = second.Rewrite(&loop.Rewriter{Leaf: func(e *loop.Expr, _ []sym.Expr) *loop.Expr {
		if i := slices.IndexFunc(first.Stores, func(s loop.Store) bool { return s.Buffer == e.Tensor }); i >= 0 {
			return first.Stores[i].Value.Cast(e.Tensor.Type)
		}
		return nil
	}})
	first.Stores = append(first.Stores, second.Stores...)
	if len(first.Stores) > maxMergedStores || !canBind(first, bufferLimit) {
		return nil
	}
	return first
}

// over returns a copy of n that counts its points, in the same order, with other indices.
func over(n *loop.Nest, axes []*sym.Var) *loop.Nest {
	point := sym.Unflatten(sym.Flatten(sym.Exprs(axes), sym.Sizes(axes)), sym.Sizes(n.Axes))
	if sym.EqualAll(sym.Sizes(axes), sym.Sizes(n.Axes)) {
		point = sym.Exprs(axes)
	}
	moved := n.Rewrite(&loop.Rewriter{Bindings: sym.Bind(n.Axes, point)})
	moved.Axes = axes
	return moved
}

// conflicts reports whether other writes a buffer that writer writes, or reads it at another point.
func conflicts(writer, other *loop.Nest) bool {
	reads := other.Reads()
	for _, store := range writer.Stores {
		writesToo := func(s loop.Store) bool { return s.Buffer == store.Buffer }
		readsElsewhere := func(e *loop.Expr) bool { return e.Tensor == store.Buffer && !e.Index[0].Equal(store.Offset) }
		if slices.ContainsFunc(other.Stores, writesToo) || slices.ContainsFunc(reads, readsElsewhere) {
			return true
		}
	}
	return false
}
