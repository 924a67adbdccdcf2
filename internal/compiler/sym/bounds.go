package sym

import (
	"math"
	"math/bits"
)

// unbounded stands for any value too large to track, in either direction.
const unbounded = math.MaxInt

// maxSafeConstant is the magnitude up to which two constants can be subtracted.
const maxSafeConstant = 1 << 62

// Range returns the least and greatest value that e can take, by interval arithmetic.
func (e Expr) Range() (lo, hi int) {
	lo, hi = e.constant, e.constant
	for _, t := range e.terms {
		a, b := t.numericRange()
		lo, hi = addSaturating(lo, a), addSaturating(hi, b)
		if a == -unbounded {
			lo = -unbounded
		}
		if b == unbounded {
			hi = unbounded
		}
	}
	return lo, hi
}

func (t Term) numericRange() (lo, hi int) {
	lo, hi = t.Coefficient, t.Coefficient
	for _, f := range t.Factors {
		a, b := mulSaturating(lo, f.lo), mulSaturating(lo, f.hi)
		c, d := mulSaturating(hi, f.lo), mulSaturating(hi, f.hi)
		lo, hi = min(a, b, c, d), max(a, b, c, d)
	}
	return lo, hi
}

func addSaturating(a, b int) int {
	sum := a + b
	switch {
	case a == unbounded, a > 0 && b > 0 && sum < 0:
		return unbounded
	case a <= -unbounded, a < 0 && b < 0 && sum >= 0:
		return -unbounded
	default:
		return sum
	}
}

func mulSaturating(a, b int) int {
	if hi, lo := bits.Mul64(uint64(max(a, -a)), uint64(max(b, -b))); hi == 0 && lo < unbounded {
		return a * b
	}
	if (a < 0) != (b < 0) {
		return -unbounded
	}
	return unbounded
}

// bound works out the range of a new atom from its operands'.
func (a *Atom) bound() {
	alo, ahi := a.A.Range()
	blo, bhi := a.B.Range()
	switch a.Kind {
	case Quotient:
		blo, bhi = max(blo, 1), max(bhi, 1)
		a.lo = min(floorDiv(alo, blo), floorDiv(alo, bhi))
		a.hi = max(floorDiv(ahi, blo), floorDiv(ahi, bhi))
		if ahi == unbounded {
			a.hi = unbounded
		}
		if alo <= -unbounded {
			a.lo = -unbounded
		}
	case Remainder:
		a.lo, a.hi = 0, max(bhi-1, 0)
	case Minimum:
		a.lo, a.hi = min(alo, blo), min(ahi, bhi)
	case Maximum:
		a.lo, a.hi = max(alo, blo), max(ahi, bhi)
	}
	if !a.indexed {
		return
	}
	switch {
	case a.Kind == Remainder:
		a.upper = a.B.Upper().AddInt(-1)
	case a.Kind == Minimum:
		a.lower = Min(a.A.Lower(), a.B.Lower())
		a.upper = Min(a.A.Upper(), a.B.Upper())
	case a.Kind == Maximum:
		a.lower = Max(a.A.Lower(), a.B.Lower())
		a.upper = Max(a.A.Upper(), a.B.Upper())
	case a.B.HasIndex():
		a.lower = Min(a.A.Lower(), Expr{})
		a.upper = Max(a.A.Upper(), Expr{})
	default:
		a.lower = a.A.Lower().Div(a.B)
		a.upper = a.A.Upper().Div(a.B)
	}
	if a.lo < 0 && a.lower.IsNonNegative() {
		a.lo = 0
	}
}

// Upper returns a bound from above that holds for every index, in sizes alone.
func (e Expr) Upper() Expr {
	r := Const(e.constant)
	for _, t := range e.terms {
		r = r.plus(t.upper())
	}
	return r
}

// Lower returns a bound from below that holds for every index, in sizes alone.
func (e Expr) Lower() Expr { return e.MulInt(-1).Upper().MulInt(-1) }

func (t Term) upper() Expr {
	if !t.Expr().HasIndex() {
		return t.Expr()
	}
	lower, upper := Const(t.Coefficient), Const(t.Coefficient)
	signed := 0
	for _, f := range t.Factors {
		lo, hi := f.symbolicRange()
		if f.lo < 0 {
			signed++
		}
		lower, upper = lower.Mul(lo), upper.Mul(hi)
	}
	switch {
	case signed > 0 && len(t.Factors) > 1:
		return t.Expr().Magnitude()
	case t.Coefficient < 0:
		return lower
	}
	return upper
}

func (a *Atom) symbolicRange() (lower, upper Expr) {
	switch {
	case !a.indexed:
		return a.Expr(), a.Expr()
	case a.Kind == Unknown:
		return Expr{}, a.Var.Size.AddInt(-1)
	case a.lo >= 0 && !a.lower.IsNonNegative():
		return Const(a.lo), a.upper
	}
	return a.lower, a.upper
}

// Magnitude bounds, in sizes alone, the absolute value of e and of every partial sum of its terms.
func (e Expr) Magnitude() Expr {
	r := Const(max(e.constant, mulSaturating(e.constant, -1)))
	for _, t := range e.terms {
		product := Const(max(t.Coefficient, -t.Coefficient))
		for _, f := range t.Factors {
			lower, upper := f.symbolicRange()
			if f.lo < 0 {
				upper = Max(upper, lower.MulInt(-1))
			}
			product = product.Mul(upper)
		}
		r = Expr{addSaturating(r.constant, product.constant), r.plus(product).terms}
	}
	return r
}

// IsNonNegative reports whether e >= 0 can be proved.
func (e Expr) IsNonNegative() bool {
	cases := maxCases
	return e.isNonNegative(&cases)
}

// maxCases bounds a proof, which would otherwise double with each minimum or maximum in a sum.
const maxCases = 256

func (e Expr) isNonNegative(cases *int) bool {
	if lo, hi := e.Range(); lo >= 0 || hi < 0 {
		return lo >= 0
	}
	*cases--
	if *cases < 0 {
		return false
	}
	if e.HasIndex() && e.Lower().isNonNegative(cases) {
		return true
	}
	// A minimum is at most either operand, and a maximum at least either.
	for _, t := range e.terms {
		if a := t.Factors[0]; len(t.Factors) == 1 && (a.Kind == Minimum || a.Kind == Maximum) {
			rest := e.minus(t.Expr())
			with := func(x Expr) bool { return rest.plus(x.MulInt(t.Coefficient)).isNonNegative(cases) }
			if (a.Kind == Minimum) == (t.Coefficient < 0) {
				return with(a.A) || with(a.B)
			}
			return with(a.A) && with(a.B)
		}
	}
	return false
}

// AtMost reports whether a <= b can be proved.
func AtMost(a, b Expr) bool {
	alo, ahi := a.Range()
	blo, bhi := b.Range()
	if ahi <= blo && ahi != unbounded || len(a.terms) == 0 && alo <= blo {
		return true
	}
	// Constants near the ends of int64, as ONNX uses for "no bound", would wrap in a difference.
	if alo > bhi || max(a.constant, b.constant) > maxSafeConstant || min(a.constant, b.constant) < -maxSafeConstant {
		return a.Equal(b) || b.Is(unbounded)
	}
	return b.minus(a).IsNonNegative()
}
