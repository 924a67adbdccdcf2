package sym

import "slices"

// DivInt returns e/n, rounded down.
func (e Expr) DivInt(n int) Expr { return e.Div(Const(n)) }

// ModInt returns e modulo n.
func (e Expr) ModInt(n int) Expr { return e.Mod(Const(n)) }

// CeilDiv returns e/d, rounded up.
func (e Expr) CeilDiv(d Expr) Expr { return e.Add(d).AddInt(-1).Div(d) }

// CeilDivInt returns e/n, rounded up.
func (e Expr) CeilDivInt(n int) Expr { return e.CeilDiv(Const(n)) }

// Div returns e/d, rounded down. A symbolic d is taken to be positive; a
// divisor of 0 arises only for empty tensors, and gives some number.
func (e Expr) Div(d Expr) Expr {
	if d.Is(0) {
		return Expr{}
	}
	if n, ok := d.Int(); ok && n < 0 {
		return e.MulInt(-1).DivInt(-max(n, -unbounded))
	}
	q, r := e.split(d)
	switch {
	case r.Is(0), r.within(d):
		return q
	case r.Is(-1):
		return q.AddInt(-1)
	}
	if f, ok := r.commonFactor(d); ok {
		return q.Add(f.high.Div(f.rest))
	}
	// (x/b + c) / d is (x + b*c) / (b*d).
	if a := (Expr{terms: r.terms}).atom(); a != nil && a.Kind == Quotient {
		return q.Add(a.A.Add(a.B.MulInt(r.constant)).Div(a.B.Mul(d)))
	}
	// x % (d*n) / d is x / d % n.
	if a := r.atom(); a != nil && a.Kind == Remainder {
		if period, ok := a.B.DivExactly(d); ok {
			return q.Add(a.A.Div(d).Mod(period))
		}
	}
	return q.Add(newAtom(Quotient, r, d).Expr())
}

// Mod returns e - d*(e/d), which has the sign of d.
func (e Expr) Mod(d Expr) Expr {
	if d.Is(0) {
		return Expr{}
	}
	if n, ok := d.Int(); ok && n < 0 {
		return e.MulInt(-1).ModInt(-max(n, -unbounded)).MulInt(-1)
	}
	_, r := e.split(d)
	if r.Is(0) || r.within(d) {
		return r
	}
	if f, ok := r.commonFactor(d); ok {
		return f.high.Mod(f.rest).Mul(f.common).Add(f.low)
	}
	// x % (d*n) % d is x % d.
	if a := r.atom(); a != nil && a.Kind == Remainder {
		if _, ok := a.B.DivExactly(d); ok {
			return a.A.Mod(d)
		}
	}
	atom := newAtom(Remainder, r, d)
	atom.quotient = r.Div(d)
	return atom.Expr()
}

// DivExactly returns e/d if d divides e whatever the unknowns are.
func (e Expr) DivExactly(d Expr) (Expr, bool) {
	if d.Is(0) {
		return Expr{}, false
	}
	q, r := e.split(d)
	return q, r.Is(0)
}

func (e Expr) within(d Expr) bool { return e.IsNonNegative() && AtMost(e.AddInt(1), d) }

// split returns q and r with e = d*q + r, where q takes the plain multiples of d.
func (e Expr) split(d Expr) (q, r Expr) {
	if n, ok := d.Int(); ok {
		q.constant = floorDiv(e.constant, n)
		r.constant = e.constant - q.constant*n
		for _, t := range e.terms {
			if t.Coefficient%n == 0 {
				q.terms = append(q.terms, Term{t.Coefficient / n, t.Factors})
			} else {
				r.terms = append(r.terms, t)
			}
		}
		return q, r
	}
	// Polynomial long division, by d's term of the highest degree.
	lead := slices.MaxFunc(d.terms, func(s, t Term) int { return len(s.Factors) - len(t.Factors) })
	r = e
	for again := true; again; {
		again = false
		for _, t := range r.terms {
			if part, ok := t.over(lead); ok && r.contains(part.Expr().Mul(d)) {
				q = q.plus(part.Expr())
				r = r.minus(part.Expr().Mul(d))
				again = true
				break
			}
		}
	}
	return q, r
}

// over returns t/d if that is a term.
func (t Term) over(d Term) (Term, bool) {
	if t.Coefficient%d.Coefficient != 0 {
		return Term{}, false
	}
	factors := slices.Clone(t.Factors)
	for _, f := range d.Factors {
		i := slices.IndexFunc(factors, f.same)
		if i < 0 {
			return Term{}, false
		}
		factors = slices.Delete(factors, i, i+1)
	}
	return Term{t.Coefficient / d.Coefficient, factors}, true
}

func (a *Atom) same(b *Atom) bool { return a.key == b.key }

// contains reports whether taking part from e only shrinks e's terms.
func (e Expr) contains(part Expr) bool {
	for _, p := range part.terms {
		i, found := slices.BinarySearchFunc(e.terms, p, func(s, t Term) int {
			return compareFactors(s.Factors, t.Factors)
		})
		if !found || e.terms[i].Coefficient/p.Coefficient < 1 {
			return false
		}
	}
	return true
}

// factoring says that a divisor is common*rest, and a dividend common*high + low with 0 <= low < common.
type factoring struct{ common, rest, high, low Expr }

// commonFactor finds a factor of d that can be cancelled from e/d.
func (e Expr) commonFactor(d Expr) (factoring, bool) {
	// As for any polynomial, d is its content (the gcd of its terms) times its primitive part.
	content := d.allTerms()[0]
	for _, t := range d.allTerms() {
		content = gcd(content, t)
	}
	primitive, _ := d.DivExactly(content.Expr())
	for _, t := range e.terms {
		shared := gcd(content, t).Expr()
		for _, common := range []Expr{shared.Mul(primitive), shared} {
			if common.Is(1) || common.Equal(d) {
				continue
			}
			high, low := e.split(common)
			if high.Is(0) || !low.Is(0) && !low.within(common) {
				continue
			}
			rest, ok := d.DivExactly(common)
			if ok && (len(common.terms) == 0 || common.IsNonNegative()) {
				return factoring{common, rest, high, low}, true
			}
		}
	}
	return factoring{}, false
}

func gcd(s, t Term) Term {
	a, b := s.Coefficient, t.Coefficient
	for b != 0 {
		a, b = b, a%b
	}
	common := Term{Coefficient: max(a, -a)}
	for _, f := range s.Factors {
		if rest, ok := t.over(Term{1, []*Atom{f}}); ok {
			common.Factors = append(common.Factors, f)
			t = rest
		}
	}
	return common
}

// recombined undoes divisions: d*(x/d) + x%d is x, and d*(x/d%n) + x%d is x%(d*n).
func (e Expr) recombined() Expr {
	for _, t := range e.terms {
		for _, a := range t.Factors {
			if a.Kind != Remainder || len(e.terms) < 2 {
				continue
			}
			rest, _ := t.over(Term{1, []*Atom{a}})
			scale := rest.Expr()
			if high := scale.Mul(a.B).Mul(a.quotient); len(high.terms) > 0 && e.contains(high) {
				return e.minus(high).minus(t.Expr()).Add(scale.Mul(a.A))
			}
			for digit := range e.Atoms() {
				if digit.Kind != Remainder || !digit.A.Equal(a.quotient) {
					continue
				}
				if high := scale.Mul(a.B).Mul(digit.Expr()); e.contains(high) {
					if whole := a.A.Mod(a.B.Mul(digit.B)); whole.atom() != nil {
						return e.minus(high).minus(t.Expr()).Add(scale.Mul(whole))
					}
				}
			}
		}
	}
	return e
}

func floorDiv(a, b int) int {
	if b == 0 {
		return 0
	}
	q := a / b
	if a%b != 0 && (a < 0) != (b < 0) {
		q--
	}
	return q
}
