package cpu

import (
	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
)

// longestKept is the longest row whose costly values wait in scratch for a later pass.
const longestKept = 1 << 16

// runsAlongRows reports whether vectors do better along a nest's rows than across them.
func runsAlongRows(n *loop.Nest) bool {
	if len(n.Axes) == 0 {
		return true
	}
	if length, ok := sym.Count(n.Inner).Int(); ok && length <= 4 {
		return false
	}
	gathers := func(v *sym.Var) (count int) {
		for _, e := range n.Reads() {
			if e.DependsOn(v) && e.DependsOn(n.Inner...) && !e.Index[0].MovesByOne(v) {
				count++
			}
		}
		return count
	}
	return gathers(last(n.Inner)) <= gathers(last(n.Axes))
}

// row is the state of one work item of a row nest.
type row struct {
	line
	outer, along []*sym.Var
	kept         []keptValues
}

// keptValues are an expression's values along the row.
type keptValues struct {
	of *loop.Expr
	in array
}

// rows runs vectors along each row, once for each reduction and once for the stores.
func (k *kernel) rows() *emit.Launch {
	n := k.nest
	r := row{}
	r.outer, r.along = k.splitShort(n.Inner)
	r.line = k.newLine(sym.Count(r.along), k.wideLanes(sym.Count(r.along), 4))
	cycles := emit.Cost(n).CeilDivInt(2 * k.lanes).AddInt(30 * len(n.Reductions))
	return k.eachItem(sym.Sizes(n.Axes), cycles, func(item []sym.Expr) {
		s := k.Scope().WithAll(n.Axes, item)
		for i, reduction := range n.Reductions {
			s = s.Given(reduction.Result, r.reduce(s, reduction, r.keep(i)))
		}
		once, along := emit.SplitStores(n)
		pending := s.Prepare(once...)
		if len(along) > 0 {
			s.Loops(r.outer, func(s *emit.Scope) {
				r.each(s, func(s *emit.Scope, position sym.Expr) { r.enter(s, position).Store(along...) })
			})
		}
		k.Commit(pending)
	})
}

// enter returns the scope of some positions in the row.
func (r *row) enter(s *emit.Scope, position sym.Expr) *emit.Scope {
	s = s.WithFlat(r.along, position)
	for _, kept := range r.kept {
		s = s.Given(kept.of, kept.in.load(position))
	}
	return s
}

// keep returns room for the terms of reduction i, if they are costly and needed again.
func (r *row) keep(i int) *array {
	k, n := r.k, r.k.nest
	body := n.Reductions[i].Body
	costly, again := false, false
	body.Walk(func(e *loop.Expr) { costly = costly || e.Kind == loop.Function || e.Kind == loop.Fold })
	later := loop.Nest{Reductions: n.Reductions[i+1:], Stores: n.Stores}
	later.Walk(func(e *loop.Expr) { again = again || e.Key() == body.Key() })
	if !costly || !again || len(r.outer) > 0 || !body.DependsOn(r.along...) {
		return nil
	}
	length, known := r.size.Int()
	if !known {
		length = longestKept
	}
	if !k.Guards.AtMost(r.size, longestKept) {
		return nil
	}
	room := k.newScratch(body.Type, length+k.lanes)
	return &room
}

func (r *row) reduce(s *emit.Scope, reduction loop.Reduction, room *array) *ir.Value {
	k, op, body := r.k, reduction.Op, reduction.Body
	add := func(s *emit.Scope, position sym.Expr, total *ir.Value) *ir.Value {
		s = r.enter(s, position)
		if room != nil {
			room.store(position, s.Value(body))
		}
		return s.Accumulate(op, total, body)
	}
	// The wide vectors and the tail have a total each.
	totals := []*ir.Value{k.Identity(op, body.Type, r.wide), k.Identity(op, body.Type, k.lanes)}
	totals = k.carryOver(s, r.outer, totals, func(s *emit.Scope, totals []*ir.Value) []*ir.Value {
		wide := k.Repeat(r.wideVectors(), totals[:1], func(i sym.Expr, total []*ir.Value) []*ir.Value {
			return []*ir.Value{add(s, r.at(i), total[0])}
		})
		first, end := r.tail()
		return append(wide[:1:1], k.Carry(first, end, end, totals[1:], func(i sym.Expr, total []*ir.Value) []*ir.Value {
			s, position := r.inTail(s, i)
			next := add(s, position, total[0])
			if mask := s.Mask(k.lanes); mask != nil {
				next = k.Select(mask, next, total[0])
			}
			return []*ir.Value{next}
		})...)
	})
	if room != nil {
		r.kept = append(r.kept, keptValues{body, *room})
	}
	total := k.ReduceLanes(op, totals[0])
	if r.hasTail() {
		total = k.Op(op, total, k.ReduceLanes(op, totals[1]))
	}
	return total
}

// carryOver runs body at each point of vars, in row-major order.
func (k *kernel) carryOver(s *emit.Scope, vars []*sym.Var, carried []*ir.Value, body func(*emit.Scope, []*ir.Value) []*ir.Value) []*ir.Value {
	if len(vars) == 0 {
		return body(s, carried)
	}
	return k.Repeat(vars[0].Size, carried, func(i sym.Expr, carried []*ir.Value) []*ir.Value {
		return k.carryOver(s.With(vars[0], i), vars[1:], carried, body)
	})
}
