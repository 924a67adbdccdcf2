package emit

import (
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
)

// unrollLimit is the most turns of a reduction that are written out: a 5x5 window.
const unrollLimit = 25

// Accumulate returns total combined with body's value. A sum of products becomes fused multiply-adds.
func (s *Scope) Accumulate(op ir.Op, total *ir.Value, body *loop.Expr) *ir.Value {
	if op == ir.Add && body.Type.IsFloat() && body.Kind == loop.Arithmetic && body.Op == ir.Mul && !s.isGiven(body) {
		return s.k.MultiplyAdd(s.Value(body.Args[0]), s.Value(body.Args[1]), total)
	}
	return s.k.Op(op, total, s.Value(body))
}

// fold computes a reduction serially, with its innermost loops unrolled as far as unrollLimit allows.
func (s *Scope) fold(e *loop.Expr) *ir.Value {
	unrolledFrom := len(e.Vars)
	if !e.Args[0].Contains(loop.Fold) {
		for turns := 1; unrolledFrom > 0; unrolledFrom-- {
			n, ok := e.Index[unrolledFrom-1].Int()
			turns *= n
			if !ok || turns > unrollLimit {
				break
			}
		}
	}
	return s.foldFrom(e, 0, unrolledFrom, s.k.Identity(e.Op, e.Type, s.Lanes(e)))
}

func (s *Scope) foldFrom(e *loop.Expr, axis, unrolledFrom int, total *ir.Value) *ir.Value {
	k := s.k
	if axis == len(e.Vars) {
		return s.Accumulate(e.Op, total, e.Args[0])
	}
	v := e.Vars[axis]
	if axis >= unrolledFrom {
		n, _ := e.Index[axis].Int()
		for i := range n {
			total = s.With(v, sym.Const(i)).foldFrom(e, axis+1, unrolledFrom, total)
		}
		return total
	}
	count := s.Index(e.Index[axis])
	if mask := s.Mask(count.Type.Lanes); mask != nil && e.Index[axis].HasIndex() {
		count = k.Select(mask, count, k.Int(count.Type, 0)) // Where it is masked off, a computed count may be huge.
	}
	zero, one := k.Int(k.IndexType, 0), k.Int(k.IndexType, 1)
	longest := k.ReduceLanes(ir.Max, count)
	return k.For(zero, longest, one, []*ir.Value{total}, func(i *ir.Value, carried []*ir.Value) []*ir.Value {
		turn := s.With(v, k.Wrap(i, v.Size))
		if count.Type.Lanes == 1 {
			return []*ir.Value{turn.foldFrom(e, axis+1, unrolledFrom, carried[0])}
		}
		active := k.Op(ir.Lt, i, count)
		next := turn.Masked(active).foldFrom(e, axis+1, unrolledFrom, carried[0])
		return []*ir.Value{k.Select(active, next, carried[0])}
	})[0]
}

// Loops runs body at each point of vars, in row-major order.
func (s *Scope) Loops(vars []*sym.Var, body func(*Scope)) {
	if len(vars) == 0 {
		body(s)
		return
	}
	s.k.Loop(vars[0].Size, func(i sym.Expr) { s.With(vars[0], i).Loops(vars[1:], body) })
}

// Point does all of a nest's work at the point, or lanes of points, that its Axes are bound to.
func (s *Scope) Point(n *loop.Nest) {
	if n.Scan != nil {
		s.scan(n)
		return
	}
	if n.While != nil {
		s.Search(n, func(step *Scope) { step.Store(n.Stores...) })
		return
	}
	for _, r := range n.Reductions {
		s = s.Given(r.Result, s.Value(r.Fold(n.Inner)))
	}
	once, along := SplitStores(n)
	if len(once) > 0 {
		s.Loops(n.Serial, func(step *Scope) { step.Store(once...) })
	}
	if len(along) > 0 {
		s.Loops(n.Inner, func(element *Scope) { element.Store(along...) })
	}
}

// SplitStores parts a nest's stores into those done once for a row and those done along it.
func SplitStores(n *loop.Nest) (once, along []loop.Store) {
	for _, store := range n.Stores {
		if store.Offset.DependsOn(n.Inner...) {
			along = append(along, store)
		} else {
			once = append(once, store)
		}
	}
	return once, along
}
