package lower

import (
	"slices"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/tensor"
)

// flow is a read run backwards: at every point of vars where when holds, the product of factors is
// added to the element at index.
type flow struct {
	vars    []*sym.Var
	index   []sym.Expr
	when    *loop.Expr
	factors []*loop.Expr
	operand tensor.DType // of the matrix product that two factors come from
}

func (f flow) carrying(factors ...*loop.Expr) flow {
	f.factors = factors
	return f
}

func (f flow) value() *loop.Expr {
	value := f.factors[0]
	if len(f.factors) > 1 {
		value = chain(value, f.factors[1])
	}
	return loop.If(f.when, value, value.Like(0))
}

// into returns the sums in a tensor of the given shape. Where the index can be solved for the
// points that reach an element, each element gathers its own sum. Otherwise the points scatter.
func (f flow) into(shape []sym.Expr) *loop.Tensor {
	f.vars = slices.DeleteFunc(slices.Clone(f.vars), func(v *sym.Var) bool { return v.Size.Is(1) })
	if sym.Count(f.vars).Is(0) {
		return zeros(f.factors[0].Type, shape)
	}
	axes := sym.NewIndices("j", shape)
	if matched, ok := f.matching(axes); ok {
		return matched.gather(axes)
	}
	solved, targets := f, sym.Exprs(axes)
	if flat := sym.Flatten(f.index, shape); flat.IsAffine() && slices.ContainsFunc(f.index, func(i sym.Expr) bool { return !i.IsAffine() }) {
		solved.index = []sym.Expr{flat}
		targets = []sym.Expr{sym.Flatten(targets, shape)}
	}
	solved = solved.withoutDivisions()
	for n, target := range targets {
		var ok bool
		solved, ok = solved.solve(solved.index[n], target)
		if !ok {
			return f.scatter(shape)
		}
	}
	return solved.gather(axes)
}

// bind replaces v with an expression, over the other vars and any new ones, that may lie outside its range.
func (f flow) bind(v *sym.Var, with sym.Expr, fresh ...*sym.Var) flow {
	r := loop.Rewriter{Bindings: sym.Bindings{v: with}}
	f.vars = slices.DeleteFunc(slices.Concat(f.vars, fresh), func(u *sym.Var) bool { return u == v })
	f.index = r.Indices(f.index)
	f.factors = slices.Clone(f.factors)
	f.when = r.Expr(f.when).And(loop.Inside([]sym.Expr{with}, []sym.Expr{v.Size}))
	for n, factor := range f.factors {
		f.factors[n] = r.Expr(factor)
	}
	return f
}

// withoutDivisions splits each variable that the index divides into its quotient and its remainder.
func (f flow) withoutDivisions() flow {
	for _, index := range f.index {
		for a := range index.Atoms() {
			if (a.Kind == sym.Quotient || a.Kind == sym.Remainder) && slices.Contains(f.vars, a.A.Var()) && !a.B.HasIndex() {
				v := a.A.Var()
				high := sym.NewIndex("high", v.Size.CeilDiv(a.B))
				low := sym.NewIndex("low", a.B)
				return f.bind(v, high.Expr().Mul(a.B).Add(low.Expr()), high, low).withoutDivisions()
			}
		}
	}
	return f
}

// solve keeps only the points at which index equals target, and removes the variables that this fixes.
func (f flow) solve(index, target sym.Expr) (flow, bool) {
	var moving sym.Expr
	_, terms := index.Terms()
	for _, term := range terms {
		if term.Expr().DependsOn(f.vars...) {
			moving = moving.Add(term.Expr())
		}
	}
	target = target.Sub(index.Sub(moving))
	if moving.Is(0) {
		f.when = f.when.And(loop.Same(target, moving))
		return f, true
	}
	var widest *sym.Var
	for _, v := range f.vars {
		step, rest, goal, ok := risingIn(v, moving, target)
		if !ok {
			continue
		}
		// If the other terms cannot make up one step, v is a digit of the target.
		if least := rest.Lower(); sym.AtMost(rest.Upper().Sub(least).AddInt(1), step) {
			return f.bind(v, goal.Sub(least).Div(step)).solve(rest.Sub(least), goal.Sub(least).Mod(step))
		}
		if _, fixed := step.Int(); fixed && (widest == nil || !sym.AtMost(v.Size, widest.Size)) {
			widest = v
		}
	}
	if widest == nil {
		return f, false
	}
	step, rest, goal, _ := risingIn(widest, moving, target)
	f = f.bind(widest, goal.Sub(rest).Div(step))
	f.when = f.when.And(loop.AtMost(goal.Sub(rest).Mod(step), sym.Expr{}))
	return f, true
}

// risingIn writes the equation index = target as step*v + rest = goal, with a step that is not negative.
func risingIn(v *sym.Var, index, target sym.Expr) (step, rest, goal sym.Expr, ok bool) {
	step, rest, ok = index.Linear(v)
	if !ok || step.Is(0) || step.HasIndex() {
		return step, rest, target, false
	}
	if step.IsNonNegative() {
		return step, rest, target, true
	}
	return step.MulInt(-1), rest.MulInt(-1), target.MulInt(-1), step.MulInt(-1).IsNonNegative()
}

// gather sums a solved flow over the variables that are left.
func (f flow) gather(axes []*sym.Var) *loop.Tensor {
	shape, all := sym.Sizes(axes), slices.Concat(axes, f.vars)
	if len(f.factors) == 2 && f.when.Key() == loop.Truth(true).Key() {
		return loop.Contract(f.operand, shape, sym.Sizes(f.vars), func(i, k []sym.Expr) (a, b *loop.Expr) {
			at := sym.Bind(all, slices.Concat(i, k))
			a, b = f.factors[0], f.factors[1]
			if len(axes) > 0 && a.DependsOn(axes[len(axes)-1]) {
				a, b = b, a // The templates want the last axis to move b.
			}
			return a.Substitute(at), b.Substitute(at)
		})
	}
	value := f.value()
	at := func(i []sym.Expr) *loop.Expr { return value.Substitute(sym.Bind(all, i)) }
	if len(f.vars) == 0 {
		return loop.Map(value.Type, shape, at)
	}
	return loop.Reshape(loop.ReduceAxes(ir.Add, sym.Sizes(all), loop.RowMajor(len(all))[len(axes):], at), shape)
}

// matching returns the flow as a gather, if it has just one point for each line of the axes that data chooses
// along, as a label has for its row. Each element then compares its place with the choice, and can fuse.
func (f flow) matching(axes []*sym.Var) (flow, bool) {
	if !slices.ContainsFunc(f.index, loop.IsComputed) {
		return f, false
	}
	var chosen []int
	for n, axis := range axes {
		if loop.IsComputed(f.index[n]) {
			chosen = append(chosen, n)
			continue
		}
		var ok bool
		f, ok = f.solve(f.index[n], axis.Expr())
		if !ok {
			return f, false
		}
	}
	for _, n := range chosen {
		// The choice may be read only where the point exists.
		f.when = loop.If(f.when, loop.Same(f.index[n], axes[n].Expr()), loop.Truth(false))
	}
	return f, len(f.vars) == 0
}

// scatter adds point by point. Only variables that have an axis to themselves run side by side.
func (f flow) scatter(shape []sym.Expr) *loop.Tensor {
	var serial []int
	for n, v := range f.vars {
		if !slices.ContainsFunc(f.index, func(index sym.Expr) bool {
			step, rest, _, ok := risingIn(v, index, sym.Expr{})
			return ok && sym.AtMost(sym.Const(1), step) && !rest.HasIndex()
		}) {
			serial = append(serial, n)
		}
	}
	value := f.value()
	return inOrder(zeros(value.Type, shape), sym.Sizes(f.vars), serial, func(self *loop.Tensor, i []sym.Expr) loop.Write {
		at := loop.Rewriter{Bindings: sym.Bind(f.vars, i)}
		index, share := at.Indices(f.index), at.Expr(value)
		// Where the read did not happen its index may be anything, and the share is zero.
		return loop.Write{Index: index, Value: self.At(index...).Add(share), When: loop.Inside(index, shape)}
	})
}
