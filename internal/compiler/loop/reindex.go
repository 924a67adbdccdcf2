package loop

import (
	"slices"

	"github.com/weft/weft/internal/compiler/sym"
)

// SplitIndex does one step of loop splitting: it makes two indices of one of vars that exprs
// divide evenly, so that the division goes. The innermost index keeps at least shortest
// elements. It returns the new list, and the old index in terms of it or nil if none splits.
func SplitIndex(vars []*sym.Var, exprs []sym.Expr, shortest int) ([]*sym.Var, sym.Bindings) {
	for _, e := range exprs {
		for a := range e.Atoms() {
			i := slices.Index(vars, a.A.Var())
			if i < 0 || !isDivision(a) || a.B.HasIndex() {
				continue
			}
			if n, ok := a.B.Int(); ok && n < shortest && i == len(vars)-1 {
				continue
			}
			if outer, ok := vars[i].Size.DivExactly(a.B); ok && !outer.Is(1) {
				high := sym.NewIndex("i", outer)
				low := sym.NewIndex("i", a.B)
				old := sym.Bindings{vars[i]: high.Expr().Mul(a.B).Add(low.Expr())}
				return slices.Replace(slices.Clone(vars), i, i+1, high, low), old
			}
		}
	}
	return vars, nil
}

// CoalesceIndices does one step of loop coalescing: it makes one index of two neighbours
// among vars, if exprs need no more divisions for it. Its results are like SplitIndex's.
func CoalesceIndices(vars []*sym.Var, exprs []sym.Expr) ([]*sym.Var, sym.Bindings) {
	for i := len(vars) - 2; i >= 0; i-- {
		high, low := vars[i], vars[i+1]
		both := sym.NewIndex(low.Name, high.Size.Mul(low.Size))
		old := sym.Bindings{high: both.Expr().Div(low.Size), low: both.Expr().Mod(low.Size)}
		getsDearer := func(e sym.Expr) bool { return e.DependsOn(high, low) && Divisions(old.Apply(e)) > Divisions(e) }
		if !slices.ContainsFunc(exprs, getsDearer) {
			return slices.Replace(slices.Clone(vars), i, i+2, both), old
		}
	}
	return vars, nil
}

// Divisions counts the quotients and remainders that a kernel computes for an index.
func Divisions(index sym.Expr) (n int) {
	for a := range index.Atoms() {
		if a.HasIndex() && isDivision(a) {
			n++
		}
	}
	return n
}

func isDivision(a *sym.Atom) bool { return a.Kind == sym.Quotient || a.Kind == sym.Remainder }

// InvertIndex returns the point of axes at which index, into shape, equals target. It
// fails unless index reaches every element exactly once, as reshapes and transposes do.
func InvertIndex(axes []*sym.Var, index, shape, target []sym.Expr) ([]sym.Expr, bool) {
	point := sym.Exprs(axes)
	if sym.EqualAll(index, point) && sym.EqualAll(shape, sym.Sizes(axes)) {
		return target, true
	}
	digits := sym.Varying(axes)
	flat := sym.Flatten(index, shape)
	for {
		finer, old := SplitIndex(digits, []sym.Expr{flat}, 1)
		if old == nil {
			break
		}
		digits = finer
		flat = old.Apply(flat)
		point = applyAll(old, point)
	}
	// flat must now be a mixed-radix number, with the digits in some order. They are peeled off from the lowest.
	values := sym.Bindings{}
	weight := sym.Const(1)
	rest := sym.Flatten(target, shape)
	for len(digits) > 0 {
		i := slices.IndexFunc(digits, func(digit *sym.Var) bool {
			step, _, ok := flat.Linear(digit)
			return ok && step.Equal(weight)
		})
		if i < 0 {
			return nil, false
		}
		digit := digits[i]
		digits = slices.Delete(digits, i, i+1)
		flat = flat.Sub(digit.Expr().Mul(weight))
		values[digit] = rest.Mod(digit.Size)
		rest = rest.Div(digit.Size)
		weight = weight.Mul(digit.Size)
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

// IndexKey identifies a list of indices or sizes.
func IndexKey(exprs []sym.Expr) sym.Key {
	var key sym.Key
	for _, e := range exprs {
		key = key.WithKey(e.Key())
	}
	return key
}
