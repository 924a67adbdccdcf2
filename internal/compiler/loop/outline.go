package loop

import (
	"slices"

	"github.com/weft/weft/internal/compiler/sym"
)

// Use is an expression and where its value is needed.
type Use struct {
	Expr *Expr      // may be nil
	Over []*sym.Var // the indices that it is computed for
	When *Expr      // nil for "always"; elsewhere Expr may read out of range

	// nonNegative lists expressions of indices that When implies to be at least 0.
	nonNegative []sym.Expr
}

// of returns a use of e in the same place.
func (u Use) of(e *Expr) Use {
	u.Expr = e
	return u
}

func (u Use) condition() *Expr {
	if u.When == nil {
		return Truth(true)
	}
	return u.When
}

// span returns the range of v outside which the use is not needed. The pieces
// of a concatenation so take no more memory together than the whole.
func (u Use) span(v *sym.Var) (first, count sym.Expr) {
	end := v.Size
	for _, e := range u.nonNegative {
		step, rest, ok := e.Linear(v)
		switch {
		case !ok || rest.HasIndex():
		case step.Is(1):
			first = sym.Max(first, rest.MulInt(-1))
		case step.Is(-1):
			end = sym.Min(end, rest.AddInt(1))
		}
	}
	return first, sym.Max(end.Sub(first), sym.Expr{})
}

// Outline is the opposite of inlining. It returns expressions with the values of the given parts of
// owner's definition, which together read at most limit tensors besides owner. To that end it moves
// subexpressions into tensors of their own, of their widened type, so that no rounding is added.
//
// It misses the limit if one operation has more operands than that, or if what is too wide reads owner.
func Outline(owner *Tensor, limit int, uses ...Use) []*Expr {
	o := outliner{owner: owner, limit: limit, done: map[[2]sym.Key]*Expr{}}
	fitted := make([]Use, len(uses))
	for i, u := range uses {
		everywhere := Use{Over: u.Over}
		if u.When != nil {
			u = o.under(everywhere, o.fit(everywhere.of(u.When))).of(u.Expr)
		}
		fitted[i] = u.of(o.fit(u))
	}
	return o.narrow(fitted, limit)
}

// CountTensors returns how many different tensors the expressions read.
func CountTensors(exprs ...*Expr) int { return len(tensorsOf(exprs...)) }

func tensorsOf(exprs ...*Expr) map[*Tensor]bool {
	tensors := map[*Tensor]bool{}
	w := Walker{Visit: func(e *Expr) {
		if e.Kind == Element {
			tensors[e.Tensor] = true
		}
	}}
	for _, e := range exprs {
		w.Expr(e)
	}
	return tensors
}

// outliner keeps the When of each use down to one read, or else conditions would be copied at each level of branches.
type outliner struct {
	owner *Tensor
	limit int
	done  map[[2]sym.Key]*Expr // by expression and condition
}

func (o *outliner) reads(exprs ...*Expr) int {
	tensors := tensorsOf(exprs...)
	delete(tensors, o.owner)
	return len(tensors)
}

// fit returns u's expression with few enough reads to be outlined. It works from
// the leaves up, so that each outlined part is about as wide as the limit allows.
func (o *outliner) fit(u Use) *Expr {
	limit := o.limit - o.reads(u.When)
	if u.Expr == nil || o.reads(u.Expr) <= limit {
		return u.Expr
	}
	key := [2]sym.Key{u.Expr.key, u.condition().key}
	if o.done[key] == nil {
		o.done[key] = o.fitOperands(u, limit)
	}
	return o.done[key]
}

func (o *outliner) fitOperands(u Use, limit int) *Expr {
	e := u.Expr
	// A rewriter that has done the operands already rebuilds just the top.
	r := Rewriter{Leaf: func(*Expr, []sym.Expr) *Expr { return nil }, done: map[sym.Key]*Expr{}}
	var keys []sym.Key
	var operands []Use
	add := func(operand Use) {
		if key := operand.Expr.key; r.done[key] == nil {
			r.done[key] = o.fit(operand)
			keys = append(keys, key)
			operands = append(operands, operand.of(r.done[key]))
		}
	}
	for _, index := range e.Index {
		for source := range Sources(index) {
			add(u.of(source))
		}
	}
	switch {
	case e.Kind == Element:
		limit-- // Its own tensor counts too.
	case e.Kind == Branch && e.Args[1].key != e.Args[2].key:
		add(u.of(e.Args[0]))
		cond := r.Expr(e.Args[0])
		add(o.under(u, cond).of(e.Args[1]))
		add(o.under(u, negation(cond)).of(e.Args[2]))
	case e.Kind == Fold:
		turn := u
		turn.Over = slices.Concat(u.Over, e.Vars)
		for axis, v := range e.Vars {
			turn = o.under(turn, Below(v.Expr(), r.Index(e.Index[axis])))
		}
		add(turn.of(e.Args[0]))
	default:
		for _, arg := range e.Args {
			add(u.of(arg))
		}
	}
	for i, narrowed := range o.narrow(operands, limit) {
		r.done[keys[i]] = narrowed
	}
	return r.rebuild(e)
}

// narrow returns the expressions of uses, with the widest outlined until they read at most limit tensors together.
func (o *outliner) narrow(uses []Use, limit int) []*Expr {
	exprs := make([]*Expr, len(uses))
	widths := make([]int, len(uses))
	for i, u := range uses {
		exprs[i] = u.Expr
		widths[i] = o.reads(u.Expr)
	}
	for len(uses) > 0 && o.reads(exprs...) > limit && slices.Max(widths) > 1 {
		widest := slices.Index(widths, slices.Max(widths))
		widths[widest] = 0
		u := uses[widest]
		if guarded := If(u.condition(), u.Expr, u.Expr.Like(0)); o.canStore(guarded) {
			exprs[widest] = o.store(u.of(guarded))
		}
	}
	return exprs
}

// under returns the use where cond holds too. Like Go's &&, it needs cond only where the use was needed.
func (o *outliner) under(u Use, cond *Expr) Use {
	when := If(u.condition(), cond, Truth(false))
	if o.reads(when) > 1 && o.canStore(when) {
		when = o.store(u.of(when))
	}
	u.When = when
	if cond.Kind == NonNegative {
		u.nonNegative = append(slices.Clip(u.nonNegative), cond.Index[0])
	}
	return u
}

// negation is cond.Not(), but keeps a comparison of indices one.
func negation(cond *Expr) *Expr {
	if cond.Kind == NonNegative {
		return Below(cond.Index[0], sym.Expr{})
	}
	return cond.Not()
}

func (o *outliner) canStore(e *Expr) bool { return !tensorsOf(e)[o.owner] && o.reads(e) <= o.limit }

// store returns a read of a new tensor that holds u's expression, with an axis for each index that it depends on.
func (o *outliner) store(u Use) *Expr {
	var vars []*sym.Var
	var firsts, shape, index []sym.Expr
	for _, v := range u.Over {
		if u.Expr.DependsOn(v) {
			first, count := u.span(v)
			vars = append(vars, v)
			firsts = append(firsts, first)
			shape = append(shape, count)
			index = append(index, v.Expr().Sub(first))
		}
	}
	x := mapOwnType(shape, func(i []sym.Expr) *Expr {
		at := sym.Bindings{}
		for axis, v := range vars {
			at[v] = i[axis].Add(firsts[axis])
		}
		return u.Expr.Substitute(at)
	})
	x.Name = o.owner.Name
	return Stored(x, RowMajor(x.Rank())).At(index...)
}
