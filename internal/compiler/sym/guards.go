package sym

import (
	"math/bits"
	"slices"
)

// Guards answers a schedule's questions about sizes with this run's values, and
// remembers the answers. The schedule's kernels serve every later run for which
// the answers hold, so it should ask only what changes its code.
type Guards struct {
	values Values
	ranges []guard
}

type guard struct {
	of     Expr
	lo, hi int
}

// NewGuards starts with no questions asked.
func NewGuards(values Values) *Guards { return &Guards{values: values} }

// Hold reports whether values would have given the same answers.
func (g *Guards) Hold(values Values) bool {
	for _, r := range g.ranges {
		if n := values.Of(r.of); n < r.lo || n > r.hi {
			return false
		}
	}
	return true
}

func (g *Guards) keep(e Expr, lo, hi int) {
	if len(e.terms) == 0 {
		return
	}
	if i := slices.IndexFunc(g.ranges, func(r guard) bool { return r.of.Equal(e) }); i >= 0 {
		g.ranges[i].lo = max(lo, g.ranges[i].lo)
		g.ranges[i].hi = min(hi, g.ranges[i].hi)
		return
	}
	g.ranges = append(g.ranges, guard{e, lo, hi})
}

// AtMost reports whether size <= n.
func (g *Guards) AtMost(size Expr, n int) bool {
	if g.values.Of(size) <= n {
		g.keep(size, -unbounded, n)
		return true
	}
	g.keep(size, n+1, unbounded)
	return false
}

// Class returns a constant size as it is, and a symbolic one rounded up to a power of two.
func (g *Guards) Class(size Expr) int {
	n := g.values.Of(size)
	if len(size.terms) == 0 {
		return n
	}
	if n <= 1 {
		g.keep(size, -unbounded, 1)
		return 1
	}
	const largestPower = 62 // of two that an int holds
	class := 1 << min(bits.Len(uint(n-1)), largestPower)
	g.keep(size, class/2+1, class)
	return class
}

// Divides reports whether e is a multiple of n at every index.
func (g *Guards) Divides(n int, e Expr) bool {
	// Terms with the same indices are tested together: i*past + i*new is i*(past+new).
	keys := []Key{{}}
	groups := []Expr{Const(e.constant)}
	for _, t := range e.terms {
		var key Key
		sizes := Term{Coefficient: t.Coefficient}
		for _, a := range t.Factors {
			if a.indexed {
				key = key.WithKey(a.key)
			} else {
				sizes.Factors = append(sizes.Factors, a)
			}
		}
		i := slices.Index(keys, key)
		if i < 0 {
			i = len(keys)
			keys = append(keys, key)
			groups = append(groups, Expr{})
		}
		groups[i] = groups[i].plus(sizes.Expr())
	}
	var misses Expr
	for _, sizes := range groups {
		misses = misses.plus(sizes.ModInt(n))
	}
	// "No" is remembered too. Code for it would be right for all sizes, but then
	// a run's kernels, and so its rounding, would depend on the runs before it.
	return misses.Is(0) || !AtMost(Const(1), misses) && g.AtMost(misses, 0)
}

// Alignment returns the largest power of two up to limit that divides e at every index.
func (g *Guards) Alignment(e Expr, limit int) int {
	n := 1 << (bits.Len(uint(limit)) - 1)
	for n > 1 && !g.Divides(n, e) {
		n /= 2
	}
	return n
}
