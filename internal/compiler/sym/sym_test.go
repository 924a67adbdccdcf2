package sym

import (
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

// formula is an expression beside the same arithmetic done in plain integers.
type formula struct {
	expr  Expr
	plain func(Values) int
}

func leaf(v *Var) formula { return formula{v.Expr(), func(at Values) int { return at[v] }} }

func number(n int) formula { return formula{Const(n), func(Values) int { return n }} }

func combine(a, b formula, symbolic func(a, b Expr) Expr, plain func(a, b int) int) formula {
	return formula{symbolic(a.expr, b.expr), func(at Values) int { return plain(a.plain(at), b.plain(at)) }}
}

func floored(a, b int) int { return int(math.Floor(float64(a) / float64(b))) }

func add(a, b formula) formula { return combine(a, b, Expr.Add, func(a, b int) int { return a + b }) }
func mul(a, b formula) formula { return combine(a, b, Expr.Mul, func(a, b int) int { return a * b }) }
func div(a, b formula) formula { return combine(a, b, Expr.Div, floored) }
func mod(a, b formula) formula {
	return combine(a, b, Expr.Mod, func(a, b int) int { return a - b*floored(a, b) })
}

func TestSimplificationKeepsValuesAndBounds(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	s, p, signed := NewSize("s"), NewSize("p"), NewBounded("signed", -MaxSize, MaxSize)
	positives := []formula{number(2), number(3), number(4), number(8), number(12), leaf(s), mul(leaf(s), number(4)), add(leaf(s), leaf(p)), add(leaf(p), number(1)), mul(leaf(s), leaf(p))}
	var indices []*Var
	for _, size := range positives {
		indices = append(indices, NewIndex("i", size.expr))
	}
	unknowns := append([]*Var{s, p, signed}, indices...)
	positives = append(positives, add(leaf(indices[5]), number(1)))
	var random func(depth int) formula
	random = func(depth int) formula {
		positive := positives[rng.IntN(len(positives))]
		if depth == 0 {
			return leaf(unknowns[rng.IntN(len(unknowns))])
		}
		a, b := random(depth-1), random(rng.IntN(depth))
		switch rng.IntN(12) {
		case 0:
			return add(mul(a, number(rng.IntN(7)-3)), number(rng.IntN(21)-10))
		case 1, 2:
			return add(mul(a, positive), b)
		case 3:
			return div(a, positive)
		case 4:
			return mod(a, positive)
		case 5:
			return add(mul(div(a, positive), positive), mod(b, positive))
		case 6:
			return add(mul(mod(div(a, positive), positives[rng.IntN(len(positives))]), positive), mod(a, positive))
		case 7:
			return combine(a, positive, Min, func(a, b int) int { return min(a, b) })
		case 8:
			return add(a, mul(b, number(-1)))
		case 9:
			return mul(a, random(0))
		case 10: // A view of a view.
			v := indices[rng.IntN(len(indices))]
			at := mod(b, positives[slices.Index(indices, v)])
			return formula{Bindings{v: at.expr}.Apply(a.expr), func(values Values) int {
				inner := maps.Clone(values)
				inner[v] = at.plain(values)
				return a.plain(inner)
			}}
		}
		return combine(a, b, Max, func(a, b int) int { return max(a, b) })
	}
	for range 6000 {
		f := random(1 + rng.IntN(4))
		lo, hi := f.expr.Range()
		lower, upper, magnitude, nonNegative := f.expr.Lower(), f.expr.Upper(), f.expr.Magnitude(), f.expr.IsNonNegative()
		for range 12 {
			at := Values{s: 1 + rng.IntN(7), p: 1 + rng.IntN(7), signed: rng.IntN(15) - 7}
			for _, v := range indices {
				last := at.Of(v.Size) - 1
				at[v] = []int{0, last, rng.IntN(last + 1)}[rng.IntN(3)]
			}
			want := f.plain(at)
			if got := at.Of(f.expr); got != want {
				t.Fatalf("%v is %d, want %d", f.expr, got, want)
			}
			if want < max(lo, at.Of(lower), -at.Of(magnitude)) || want > min(hi, at.Of(upper), at.Of(magnitude)) || nonNegative && want < 0 {
				t.Fatalf("%v is %d with s=%d, p=%d: outside [%d, %d], [%v, %v] or ±%v", f.expr, want, at[s], at[p], lo, hi, lower, upper, magnitude)
			}
		}
	}
}

func TestReshapesCancel(t *testing.T) {
	b, s, p := NewSize("b").Expr(), NewSize("s").Expr(), NewSize("p").Expr()
	for _, shape := range [][]Expr{
		Consts(2, 3, 4, 5),
		{b, s, Const(12), Const(64)},
		{b, Const(12), s.Add(p), Const(64)},
		{b, s.AddInt(-1).DivInt(2).AddInt(1), p.AddInt(1), Const(3)},
	} {
		index := Exprs(NewIndices("i", shape))
		if got := Unflatten(Flatten(index, shape), shape); !EqualAll(got, index) {
			t.Errorf("%v in %v comes back as %v", index, shape, got)
		}
		flat := NewIndex("f", Product(shape)).Expr()
		if got := Flatten(Unflatten(flat, shape), shape); !got.Equal(flat) {
			t.Errorf("%v in %v comes back as %v", flat, shape, got)
		}
	}
}

func TestSentinelBoundsFoldAway(t *testing.T) {
	s := NewSize("s").Expr()
	if got := Min(Const(math.MaxInt64), s); !got.Equal(s) {
		t.Errorf("min(MaxInt64, s) = %v", got)
	}
	if got := Max(s.AddInt(math.MinInt64), Const(-1)); !got.Is(-1) {
		t.Errorf("max(s+MinInt64, -1) = %v", got)
	}
}

func TestGuardsHoldForOneClassOfSizes(t *testing.T) {
	s := NewSize("s")
	g := NewGuards(Values{s: 96})
	row := NewIndex("i", Const(5)).Expr().Mul(s.Expr())
	if class, alignment := g.Class(s.Expr()), g.Alignment(row, 8); class != 128 || alignment != 8 {
		t.Fatalf("class %d and alignment %d, want 128 and 8", class, alignment)
	}
	for n, want := range map[int]bool{72: true, 128: true, 64: false, 100: false, 136: false} {
		if got := g.Hold(Values{s: n}); got != want {
			t.Errorf("Hold(%d) = %v", n, got)
		}
	}
}

func TestGuardsRememberRefusals(t *testing.T) {
	s := NewSize("s")
	g := NewGuards(Values{s: 7})
	if g.Divides(8, NewIndex("i", Const(5)).Expr().Mul(s.Expr())) || !g.Hold(Values{s: 9}) || g.Hold(Values{s: 16}) {
		t.Error("a kernel for unaligned rows must serve unaligned rows only")
	}
}

func TestProofsAboutLongSumsOfExtremesEnd(t *testing.T) {
	s := NewSize("s").Expr()
	var joined Expr // the length of s[1:], s[2:] and so on, joined
	for start := 1; start <= 100; start++ {
		joined = joined.Add(Max(s.AddInt(-start), Expr{}))
	}
	if AtMost(Const(1), joined) || !AtMost(s.AddInt(-1), joined) {
		t.Error("the length is 0 for s = 0, and never below s-1")
	}
}

func TestMagnitudeDoesNotWrap(t *testing.T) {
	i := NewIndex("i", Const(5)).Expr()
	for _, e := range []Expr{Const(math.MaxInt64).Sub(i), i.AddInt(math.MinInt64)} {
		if got := e.Magnitude(); !got.Is(math.MaxInt64) {
			t.Errorf("the magnitude of %v is %v", e, got)
		}
	}
}
