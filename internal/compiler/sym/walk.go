package sym

import (
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"
)

// Atoms yields every atom of e, those inside others included. It does not look into a Var's Data.
func (e Expr) Atoms() iter.Seq[*Atom] {
	return func(yield func(*Atom) bool) { e.walk(yield) }
}

func (e Expr) walk(yield func(*Atom) bool) bool {
	for _, t := range e.terms {
		for _, a := range t.Factors {
			if !yield(a) || !a.A.walk(yield) || !a.B.walk(yield) {
				return false
			}
		}
	}
	return true
}

// Exceeds reports whether the expressions, written out, have more than limit atoms. Substitution
// multiplies that number, so whatever substitutes again and again must stop at some limit.
func Exceeds(limit int, es ...Expr) bool {
	for _, e := range es {
		for range e.Atoms() {
			limit--
			if limit < 0 {
				return true
			}
		}
	}
	return false
}

// HasIndex reports whether e varies inside a kernel.
func (e Expr) HasIndex() bool {
	for _, t := range e.terms {
		if slices.ContainsFunc(t.Factors, (*Atom).HasIndex) {
			return true
		}
	}
	return false
}

// AppendIndices adds to vars the indices that e depends on and vars lacks.
// A defined index stands for those that it uses.
func (e Expr) AppendIndices(vars []*Var) []*Var {
	for a := range e.Atoms() {
		switch {
		case a.Kind != Unknown || !a.indexed:
		case a.Var.Data != nil:
			vars = Union(vars, a.Var.uses...)
		default:
			vars = Union(vars, a.Var)
		}
	}
	return vars
}

// Union returns vars followed by those of more that it lacks, and leaves vars as it is.
func Union(vars []*Var, more ...*Var) []*Var {
	for _, v := range more {
		if !slices.Contains(vars, v) {
			vars = append(slices.Clip(vars), v)
		}
	}
	return vars
}

// DependsOn reports whether e changes with any of vars.
func (e Expr) DependsOn(vars ...*Var) bool {
	for a := range e.Atoms() {
		for _, v := range vars {
			if a.Kind == Unknown && (a.Var == v || slices.Contains(a.Var.uses, v)) {
				return true
			}
		}
	}
	return false
}

// Linear returns step and rest with e = step*v + rest, neither depending on v, if e has that form.
func (e Expr) Linear(v *Var) (step, rest Expr, ok bool) {
	rest.constant = e.constant
	for _, t := range e.terms {
		if part, ok := t.over(Term{1, []*Atom{v.self}}); ok {
			step = step.plus(part.Expr())
		} else {
			rest.terms = append(rest.terms, t)
		}
	}
	return step, rest, !step.DependsOn(v) && !rest.DependsOn(v)
}

// MovesByOne reports whether e grows by one with each step of v.
func (e Expr) MovesByOne(v *Var) bool {
	step, _, ok := e.Linear(v)
	return ok && step.Is(1)
}

// IsAffine reports whether e is a sum of indices, each times something that the host knows.
func (e Expr) IsAffine() bool {
	for _, t := range e.terms {
		indices := 0
		for _, a := range t.Factors {
			if a.indexed {
				indices++
				if indices > 1 || a.Kind != Unknown || a.Var.Data != nil {
					return false
				}
			}
		}
	}
	return true
}

// Map returns e with each unknown replaced by what with gives for it, simplified anew.
func (e Expr) Map(with func(*Var) (Expr, bool)) Expr {
	r, _ := e.mapped(with)
	return r
}

func (e Expr) mapped(with func(*Var) (Expr, bool)) (_ Expr, changed bool) {
	kept := Const(e.constant)
	var replaced Expr
	for _, t := range e.terms {
		product := Const(1)
		same := Term{Coefficient: t.Coefficient}
		for _, a := range t.Factors {
			if x, ok := a.mapped(with); ok {
				product = product.Mul(x)
			} else {
				same.Factors = append(same.Factors, a)
			}
		}
		if len(same.Factors) == len(t.Factors) {
			kept.terms = append(kept.terms, t)
		} else {
			replaced = replaced.plus(product.Mul(same.Expr()))
			changed = true
		}
	}
	if !changed {
		return e, false
	}
	return kept.Add(replaced), true
}

func (a *Atom) mapped(with func(*Var) (Expr, bool)) (Expr, bool) {
	if a.Kind == Unknown {
		return with(a.Var)
	}
	x, changedA := a.A.mapped(with)
	y, changedB := a.B.mapped(with)
	switch {
	case !changedA && !changedB:
		return Expr{}, false
	case a.Kind == Quotient:
		return x.Div(y), true
	case a.Kind == Remainder:
		return x.Mod(y), true
	}
	return extreme(a.Kind, x, y), true
}

// Bindings give expressions for unknowns.
type Bindings map[*Var]Expr

// Bind pairs vars with values.
func Bind(vars []*Var, values []Expr) Bindings {
	b := make(Bindings, len(vars))
	for i, v := range vars {
		b[v] = values[i]
	}
	return b
}

// Apply returns e with the bindings put in. It does not look into a Var's Data.
func (b Bindings) Apply(e Expr) Expr {
	return e.Map(func(v *Var) (Expr, bool) {
		x, ok := b[v]
		return x, ok
	})
}

// Values give numbers for unknowns.
type Values map[*Var]int

// Of returns the value of e. An unknown without a value counts as 0.
func (values Values) Of(e Expr) int { return e.Eval(func(v *Var) int { return values[v] }) }

// OfAll returns the value of each expression.
func (values Values) OfAll(es []Expr) []int {
	ns := make([]int, len(es))
	for i, e := range es {
		ns[i] = values.Of(e)
	}
	return ns
}

// Eval returns the value of e. It saturates, so a size too large to allocate never wraps to a small one.
func (e Expr) Eval(value func(*Var) int) int {
	sum := e.constant
	for _, t := range e.terms {
		product := t.Coefficient
		for _, a := range t.Factors {
			product = mulSaturating(product, a.eval(value))
		}
		sum = addSaturating(sum, product)
	}
	return sum
}

func (a *Atom) eval(value func(*Var) int) int {
	if a.Kind == Unknown {
		return value(a.Var)
	}
	x, y := a.A.Eval(value), a.B.Eval(value)
	switch {
	case a.Kind == Minimum:
		return min(x, y)
	case a.Kind == Maximum:
		return max(x, y)
	case a.Kind == Quotient || y == 0:
		return floorDiv(x, y)
	}
	return x - y*floorDiv(x, y)
}

func (e Expr) String() string {
	var parts []string
	for _, t := range e.terms {
		var factors []string
		if t.Coefficient != 1 {
			factors = append(factors, strconv.Itoa(t.Coefficient))
		}
		for _, a := range t.Factors {
			factors = append(factors, a.String())
		}
		parts = append(parts, strings.Join(factors, "*"))
	}
	if e.constant != 0 || len(parts) == 0 {
		parts = append(parts, strconv.Itoa(e.constant))
	}
	return strings.ReplaceAll(strings.Join(parts, "+"), "+-", "-")
}

func (a *Atom) String() string {
	switch {
	case a.Kind != Unknown:
		names := [...]string{Quotient: "div", Remainder: "mod", Minimum: "min", Maximum: "max"}
		return fmt.Sprintf("%s(%v, %v)", names[a.Kind], a.A, a.B)
	case a.indexed:
		return a.Var.Name + strconv.FormatUint(a.Var.id, 10)
	}
	return a.Var.Name
}
