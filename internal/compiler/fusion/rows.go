package fusion

import (
	"slices"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
)

// reduction returns v's expression if it is one reduction over fixed extents, or else nil.
func (v *Value) reduction() *loop.Expr {
	def, ok := v.Def.(*loop.Mapping)
	if !ok || def.Body.Kind != loop.Fold || !sym.EqualAll(def.Body.Index, sym.Sizes(def.Body.Vars)) {
		return nil
	}
	return def.Body
}

// splitAxes parts the group's axes into those that index moves with and those that it is broadcast along.
func (g *Group) splitAxes(index []sym.Expr) (used, unused []*sym.Var) {
	for _, axis := range g.Axes {
		if slices.ContainsFunc(index, func(i sym.Expr) bool { return i.DependsOn(axis) }) {
			used = append(used, axis)
		} else if !axis.Size.Is(1) {
			unused = append(unused, axis)
		}
	}
	return used, unused
}

// fitsRows reports whether v has one element for each row of the group, were its rows that long.
func (g *Group) fitsRows(v *Value, a access, length sym.Expr) bool {
	used, unused := g.splitAxes(a.index)
	switch {
	case g.awaited != nil || a.guarded || a.folded || !sym.Count(used).Equal(v.Count()):
		return false
	case g.Inner != nil:
		inRow := func(i sym.Expr) bool { return i.DependsOn(g.Inner...) }
		return slices.Equal(used, g.Rows) && sym.Count(g.Inner).Equal(length) && !slices.ContainsFunc(a.index, inRow)
	}
	return len(unused) == 0 || sym.Count(unused).Equal(length)
}

// takeReduction adds a reduction along the group's rows. The first decides what those are.
func (g *Group) takeReduction(v *Value, a access, reduction *loop.Expr) {
	if g.Inner == nil {
		g.Rows, g.Inner = g.splitAxes(a.index)
		if len(g.Inner) == 0 {
			g.Inner = sym.NewIndices("r", reduction.Index)
		}
	}
	g.Reductions = append(g.Reductions, v)
	a.count = v.Count().Mul(sym.Count(g.Inner))
	a.recomputed = 0
	g.add(v, a, reduction.Vars)
}

// AlongRow returns the point of a reduction's indices that the group's inner indices stand for.
func (g *Group) AlongRow(vars []*sym.Var) []sym.Expr {
	inner := sym.Exprs(g.Inner)
	if sym.EqualAll(sym.Sizes(vars), sym.Sizes(g.Inner)) {
		return inner
	}
	return sym.Unflatten(sym.Flatten(inner, sym.Sizes(g.Inner)), sym.Sizes(vars))
}
