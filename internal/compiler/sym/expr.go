// Package sym is integer arithmetic on unknowns, for sizes and for indices.
//
// An expression is kept as a sum of products in one canonical order, and
// division and remainder are simplified with what is known of each unknown's
// range. That is what lets a chain of reshapes and transposes cost nothing.
package sym

import (
	"cmp"
	"slices"
)

// Expr is an immutable integer expression. The zero value is 0.
type Expr struct {
	constant int
	terms    []Term
}

// Term is a coefficient times a product of atoms.
type Term struct {
	Coefficient int
	Factors     []*Atom
}

// Const returns n as an expression.
func Const(n int) Expr { return Expr{constant: n} }

// Consts returns each n as an expression. The result is never nil.
func Consts(ns ...int) []Expr {
	es := make([]Expr, len(ns))
	for i, n := range ns {
		es[i] = Const(n)
	}
	return es
}

// Ints returns the values of es, if all are constant.
func Ints(es []Expr) ([]int, bool) {
	ns := make([]int, len(es))
	for i, e := range es {
		if len(e.terms) > 0 {
			return nil, false
		}
		ns[i] = e.constant
	}
	return ns, true
}

// Int returns e's value, if it is constant.
func (e Expr) Int() (int, bool) { return e.constant, len(e.terms) == 0 }

// Is reports whether e is the constant n.
func (e Expr) Is(n int) bool { return len(e.terms) == 0 && e.constant == n }

// Terms returns e as constant plus the sum of terms. The caller must not change them.
func (e Expr) Terms() (constant int, terms []Term) { return e.constant, e.terms }

// Expr returns the term alone.
func (t Term) Expr() Expr {
	if len(t.Factors) == 0 || t.Coefficient == 0 {
		return Const(t.Coefficient)
	}
	return Expr{terms: []Term{t}}
}

// atom returns the atom that e is, or nil.
func (e Expr) atom() *Atom {
	if e.constant == 0 && len(e.terms) == 1 && e.terms[0].Coefficient == 1 && len(e.terms[0].Factors) == 1 {
		return e.terms[0].Factors[0]
	}
	return nil
}

// Var returns the unknown that e is, or nil.
func (e Expr) Var() *Var {
	if a := e.atom(); a != nil {
		return a.Var
	}
	return nil
}

// allTerms returns the terms with the constant as a last one.
func (e Expr) allTerms() []Term {
	if e.constant == 0 {
		return e.terms
	}
	return append(slices.Clip(e.terms), Term{Coefficient: e.constant})
}

// Equal reports whether e and f are the same expression.
func (e Expr) Equal(f Expr) bool { return compare(e, f) == 0 }

// EqualAll reports whether two lists hold the same expressions.
func EqualAll(a, b []Expr) bool { return slices.EqualFunc(a, b, Expr.Equal) }

func compare(e, f Expr) int {
	byTerm := func(s, t Term) int {
		return cmp.Or(compareFactors(s.Factors, t.Factors), cmp.Compare(s.Coefficient, t.Coefficient))
	}
	return cmp.Or(slices.CompareFunc(e.terms, f.terms, byTerm), cmp.Compare(e.constant, f.constant))
}

func compareFactors(a, b []*Atom) int { return slices.CompareFunc(a, b, compareAtoms) }

// Add returns e+f.
func (e Expr) Add(f Expr) Expr { return e.plus(f).recombined() }

// Sub returns e-f.
func (e Expr) Sub(f Expr) Expr { return e.Add(f.MulInt(-1)) }

// AddInt returns e+n.
func (e Expr) AddInt(n int) Expr { return Expr{e.constant + n, e.terms} }

func (e Expr) minus(f Expr) Expr { return e.plus(f.MulInt(-1)) }

// plus merges the terms without looking for quotients and remainders that cancel.
func (e Expr) plus(f Expr) Expr {
	a, b := e.terms, f.terms
	if len(a) == 0 {
		return f.AddInt(e.constant)
	}
	if len(b) == 0 {
		return e.AddInt(f.constant)
	}
	terms := make([]Term, 0, len(a)+len(b))
	for len(a) > 0 && len(b) > 0 {
		switch order := compareFactors(a[0].Factors, b[0].Factors); {
		case order < 0:
			terms = append(terms, a[0])
			a = a[1:]
		case order > 0:
			terms = append(terms, b[0])
			b = b[1:]
		default:
			if c := a[0].Coefficient + b[0].Coefficient; c != 0 {
				terms = append(terms, Term{c, a[0].Factors})
			}
			a, b = a[1:], b[1:]
		}
	}
	return Expr{e.constant + f.constant, append(append(terms, a...), b...)}
}

// MulInt returns e*n.
func (e Expr) MulInt(n int) Expr {
	if n == 1 {
		return e
	}
	r := Const(mulSaturating(e.constant, n)) // A count that wrapped could pass for a small one.
	for _, t := range e.terms {
		if c := mulSaturating(t.Coefficient, n); c != 0 {
			r.terms = append(r.terms, Term{c, t.Factors})
		}
	}
	return r
}

// Mul returns e*f.
func (e Expr) Mul(f Expr) Expr {
	r := e.MulInt(f.constant)
	for _, t := range f.terms {
		for _, s := range e.allTerms() {
			factors := slices.Concat(s.Factors, t.Factors)
			slices.SortFunc(factors, compareAtoms)
			r = r.plus(Term{mulSaturating(s.Coefficient, t.Coefficient), factors}.Expr())
		}
	}
	return r
}

// Product multiplies es. For a shape that is its number of elements.
func Product(es []Expr) Expr {
	r := Const(1)
	for _, e := range es {
		r = r.Mul(e)
	}
	return r
}

// Min returns the smaller of a and b.
func Min(a, b Expr) Expr { return extreme(Minimum, a, b) }

// Max returns the larger of a and b.
func Max(a, b Expr) Expr { return extreme(Maximum, a, b) }

// Clamp returns e held within [lo, hi]; lo wins if they cross.
func Clamp(e, lo, hi Expr) Expr { return Max(Min(e, hi), lo) }

func extreme(kind Kind, a, b Expr) Expr {
	for range 2 {
		if AtMost(a, b) {
			if kind == Minimum {
				return a
			}
			return b
		}
		a, b = b, a
	}
	if compare(a, b) > 0 {
		a, b = b, a
	}
	return newAtom(kind, a, b).Expr()
}

// Strides returns the strides of a packed row-major tensor.
func Strides(shape []Expr) []Expr {
	strides := make([]Expr, len(shape))
	step := Const(1)
	for i, size := range slices.Backward(shape) {
		strides[i] = step
		step = step.Mul(size)
	}
	return strides
}

// Dot returns the sum of index[i]*strides[i].
func Dot(index, strides []Expr) Expr {
	var r Expr
	for i, e := range index {
		r = r.plus(e.Mul(strides[i]))
	}
	return r.recombined()
}

// Flatten returns the row-major position of index in shape.
func Flatten(index, shape []Expr) Expr { return Dot(index, Strides(shape)) }

// Unflatten returns the index of a row-major position in shape.
func Unflatten(flat Expr, shape []Expr) []Expr {
	index := make([]Expr, len(shape))
	first := slices.IndexFunc(shape, func(size Expr) bool { return !size.Is(1) })
	for i := len(shape) - 1; i > first && first >= 0; i-- {
		index[i] = flat.Mod(shape[i])
		flat = flat.Div(shape[i])
	}
	if first >= 0 {
		index[first] = flat
	}
	return index
}
