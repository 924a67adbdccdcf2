package gpu

import (
	"slices"

	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
)

// rowParts returns how many groups should share each row. There are more than
// one when the rows are so few and long that most multiprocessors would idle.
func (j job) rowParts(n *loop.Nest, l rowLayout) int {
	const leastTurns = 16 // of a thread in a part
	groups := sym.Count(n.Axes).CeilDivInt(l.across * l.rowLanes)
	turns := j.class(n.Inner) / (l.along * l.innerLanes)
	if turns < 4*leastTurns || !j.guards.AtMost(groups, j.caps.Multiprocessors/2) {
		return 1
	}
	return floorPower(min(turns/leastTurns, 4*j.caps.Multiprocessors/j.guards.Class(groups), j.guards.Class(n.Inner[0].Size)))
}

// rowsInParts gives each reduction two kernels, one for the parts and one that
// combines them, and then does the stores element by element.
func (j job) rowsInParts(n *loop.Nest, l rowLayout, parts int) (launches []*emit.Launch) {
	// The outermost index is cut, between whole vectors.
	cut, part := n.Inner[0], sym.NewIndex("part", sym.Const(parts))
	unit := j.guards.Alignment(cut.Size, mostLanes)
	if len(n.Inner) > 1 {
		unit = 1
	}
	within := sym.NewIndex(cut.Name, cut.Size.CeilDivInt(unit*parts).MulInt(unit))
	position := part.Expr().Mul(within.Size).Add(within.Expr())
	inside := loop.Below(position.DivInt(unit), cut.Size.DivInt(unit))

	known := map[sym.Key]*loop.Expr{}
	resolved := func(bindings sym.Bindings) *loop.Rewriter {
		return &loop.Rewriter{Bindings: bindings, Leaf: func(e *loop.Expr, _ []sym.Expr) *loop.Expr { return known[e.Key()] }}
	}
	reduce := func(r loop.Reduction, axes, inner []*sym.Var, body *loop.Expr) *loop.Expr {
		result := loop.NewPlaceholder(body.Type, axes)
		store := loop.Store{Buffer: loop.NewBuffer("partial results", body.Type, sym.Count(axes)), Offset: sym.Flatten(sym.Exprs(axes), sym.Sizes(axes)), Value: result}
		step := &loop.Nest{Name: n.Name, Step: n.Step, Axes: axes, Inner: inner, Stores: []loop.Store{store}}
		step.Reductions = []loop.Reduction{{Op: r.Op, Body: body, Result: result}}
		launches = append(launches, j.sharedRows(step, j.layOutRows(step)))
		return store.Buffer.At(store.Offset)
	}
	for _, r := range n.Reductions {
		body := loop.If(inside, resolved(sym.Bindings{cut: position}).Expr(r.Body), loop.Identity(r.Op, r.Body.Type))
		partial := reduce(r, slices.Concat([]*sym.Var{part}, n.Axes), slices.Concat([]*sym.Var{within}, n.Inner[1:]), body)
		known[r.Result.Key()] = reduce(r, n.Axes, []*sym.Var{part}, partial)
	}
	all := slices.Concat(n.Axes, n.Inner)
	if l.sideBySide {
		all = slices.Concat(n.Inner, n.Axes)
	}
	store := func(axes []*sym.Var, stores []loop.Store) {
		if len(stores) > 0 {
			launches = append(launches, j.elementWise((&loop.Nest{Name: n.Name, Step: n.Step, Axes: axes, Stores: stores}).Rewrite(resolved(nil))))
		}
	}
	once, along := emit.SplitStores(n)
	store(n.Axes, once)
	store(all, along)
	return launches
}
