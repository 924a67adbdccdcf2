package compiler

import (
	"cmp"
	"math"
	"slices"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
)

// invert returns the point of axes at which index, into shape, equals target. It
// fails unless index reaches every element exactly once, as reshapes and transposes do.
func invert(axes []*sym.Var, index, shape, target []sym.Expr) ([]sym.Expr, bool) {
	point, digits, flat := sym.Exprs(axes), sym.Varying(axes), sym.Flatten(index, shape)
	if sym.EqualAll(index, point) && sym.EqualAll(shape, sym.Sizes(axes)) {
		return target, true
	}
	for {
		finer, parts := splitOne(digits, []sym.Expr{flat}, 1)
		if parts == nil {
			break
		}
		digits, flat, point = finer, parts.Apply(flat), applyAll(parts, point)
	}
	// flat must now be a number written in the digits, in some order.
	values, weight, rest := sym.Bindings{}, sym.Const(1), sym.Flatten(target, shape)
	for len(digits) > 0 {
		i := slices.IndexFunc(digits, func(digit *sym.Var) bool {
			step, _, ok := flat.Linear(digit)
			return ok && step.Equal(weight)
		})
		if i < 0 {
			return nil, false
		}
		digit := digits[i]
		digits, flat = slices.Delete(digits, i, i+1), flat.Sub(digit.Expr().Mul(weight))
		values[digit], rest, weight = rest.Mod(digit.Size), rest.Div(digit.Size), weight.Mul(digit.Size)
	}
	return applyAll(values, point), flat.Is(0) && weight.Equal(sym.Product(shape))
}

func applyAll(b sym.Bindings, exprs []sym.Expr) []sym.Expr {
	applied := make([]sym.Expr, len(exprs))
	for i, e := range exprs {
		applied[i] = b.Apply(e)
	}
	return applied
}

// splitOne makes two indices of one that exprs divide evenly. The innermost keeps at least shortest elements.
func splitOne(vars []*sym.Var, exprs []sym.Expr, shortest int) ([]*sym.Var, sym.Bindings) {
	for _, e := range exprs {
		for a := range e.Atoms() {
			i := slices.Index(vars, a.A.Var())
			if i < 0 || a.Kind != sym.Quotient && a.Kind != sym.Remainder || a.B.HasIndex() {
				continue
			}
			if n, ok := a.B.Int(); ok && n < shortest && i == len(vars)-1 {
				continue
			}
			if outer, ok := vars[i].Size.DivExactly(a.B); ok && !outer.Is(1) {
				high, low := sym.NewIndex("i", outer), sym.NewIndex("i", a.B)
				return slices.Replace(slices.Clone(vars), i, i+1, high, low), sym.Bindings{vars[i]: high.Expr().Mul(a.B).Add(low.Expr())}
			}
		}
	}
	return vars, nil
}

// mergeOne makes one index of two neighbours, if exprs need no more divisions for it.
func mergeOne(vars []*sym.Var, exprs []sym.Expr) ([]*sym.Var, sym.Bindings) {
	for i := len(vars) - 2; i >= 0; i-- {
		high, low := vars[i], vars[i+1]
		both := sym.NewIndex(low.Name, high.Size.Mul(low.Size))
		parts := sym.Bindings{high: both.Expr().Div(low.Size), low: both.Expr().Mod(low.Size)}
		if !slices.ContainsFunc(exprs, func(e sym.Expr) bool { return e.DependsOn(high, low) && divisions(parts.Apply(e)) > divisions(e) }) {
			return slices.Replace(slices.Clone(vars), i, i+2, both), parts
		}
	}
	return vars, nil
}

func divisions(e sym.Expr) (n int) {
	for a := range e.Atoms() {
		if a.HasIndex() && (a.Kind == sym.Quotient || a.Kind == sym.Remainder) {
			n++
		}
	}
	return n
}

// tidy splits a nest's indices where that saves divisions, orders them by memory, and merges neighbours.
func tidy(n *loop.Nest) *loop.Nest {
	change := func(list func(*loop.Nest) *[]*sym.Var, once func([]*sym.Var, []sym.Expr) ([]*sym.Var, sym.Bindings)) {
		for len(*list(n)) > 0 {
			vars, parts := once(*list(n), n.IndexExprs())
			if parts == nil {
				return
			}
			n = n.Rewrite(&loop.Rewriter{Bindings: parts})
			*list(n) = vars
		}
	}
	if n.Product != nil {
		change(func(n *loop.Nest) *[]*sym.Var { return &n.Product.Batch }, mergeOne)
		change(func(n *loop.Nest) *[]*sym.Var { return &n.Product.Rows }, mergeOne)
		change(func(n *loop.Nest) *[]*sym.Var { return &n.Product.Columns }, mergeOne)
		change(func(n *loop.Nest) *[]*sym.Var { return &n.Product.Depth }, mergeOne)
		return n
	}
	const shortestVector = 8
	split := func(vars []*sym.Var, exprs []sym.Expr) ([]*sym.Var, sym.Bindings) {
		return splitOne(vars, exprs, shortestVector)
	}
	for _, list := range []func(*loop.Nest) *[]*sym.Var{
		func(n *loop.Nest) *[]*sym.Var { return &n.Axes },
		func(n *loop.Nest) *[]*sym.Var { return &n.Inner },
	} {
		offsets := []sym.Expr{n.Stores[0].Offset}
		for _, read := range largestFirst(n.Reads()) {
			offsets = append(offsets, read.Index[0])
		}
		*list(n) = loop.Pick(*list(n), memoryOrder(*list(n), offsets))
		change(list, split)
		change(list, mergeOne)
	}
	return n
}

// nominalSize stands for every symbolic size where only an order is wanted.
const nominalSize = 60

func nominal(e sym.Expr, at *sym.Var, position int) int {
	return e.Eval(func(v *sym.Var) int {
		switch {
		case v == at:
			return position
		case v.IsIndex():
			return 0
		}
		return nominalSize
	})
}

func largestFirst(reads []*loop.Expr) []*loop.Expr {
	slices.SortStableFunc(reads, func(a, b *loop.Expr) int {
		return cmp.Compare(nominal(b.Tensor.Count(), nil, 0), nominal(a.Tensor.Count(), nil, 0))
	})
	return reads
}

// memoryOrder returns the positions of vars from outermost to innermost, as
// they move through the first of offsets that all of them move.
func memoryOrder(vars []*sym.Var, offsets []sym.Expr) []int {
	order := loop.RowMajor(len(vars))
	for _, offset := range offsets {
		strides := make([]float64, len(vars))
		for i, v := range vars {
			strides[i] = math.Inf(1)
			if last := nominal(v.Size, nil, 0) - 1; last > 0 {
				strides[i] = math.Abs(float64(nominal(offset, v, last)-nominal(offset, v, 0))) / float64(last)
			}
		}
		if !slices.Contains(strides, 0) {
			slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(strides[b], strides[a]) })
			break
		}
	}
	return order
}
