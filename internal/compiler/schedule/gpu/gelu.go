package gpu

import (
	"slices"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/ir/maths"
	"github.com/weft/weft/tensor"
)

// withQuickGelu returns n with each c·erf(x)+c on its way to a 16-bit float
// computed from one short polynomial. In an epilogue the full erf takes longer than the product.
func withQuickGelu(n *loop.Nest) *loop.Nest {
	done := map[sym.Key]*loop.Expr{}
	quick := *n
	quick.Stores = slices.Clone(n.Stores)
	for i, store := range n.Stores {
		if isHalf(store.Buffer.Type) {
			quick.Stores[i].Value = replaceErf(store.Value, done)
		}
	}
	return &quick
}

// replaceErf looks only through sums and products, where an error stays small.
func replaceErf(e *loop.Expr, done map[sym.Key]*loop.Expr) *loop.Expr {
	isSumOrProduct := e.Kind == loop.Arithmetic && (e.Op == ir.Add || e.Op == ir.Mul || e.Op == ir.FMA)
	if !isSumOrProduct || e.Type != tensor.Float32 {
		return e
	}
	if done[e.Key()] == nil {
		if x, scale := matchOnePlusErf(e); x != nil {
			done[e.Key()] = onePlusErf(x).Mul(scale)
		} else {
			args := make([]*loop.Expr, len(e.Args))
			for i, arg := range e.Args {
				args[i] = replaceErf(arg, done)
			}
			done[e.Key()] = loop.Apply(e.Op, args...)
		}
	}
	return done[e.Key()]
}

// matchOnePlusErf returns x and c if e is c·erf(x)+c for a constant c.
func matchOnePlusErf(e *loop.Expr) (x, c *loop.Expr) {
	erf, c := e.Args[0], last(e.Args)
	scale := e.Like(1)
	switch {
	case e.Op == ir.FMA:
		scale = e.Args[1]
	case e.Op == ir.Add && erf.Kind == loop.Literal:
		erf, c = c, erf
	}
	isErf := erf.Kind == loop.Function && erf.Func == maths.Erf
	if e.Op == ir.Mul || !isErf || c.Kind != loop.Literal || c.Key() != scale.Key() {
		return nil, nil
	}
	return erf.Args[0], c
}

// onePlusErf is within 3e-6 of 1+erf(x). For x above -3 that is a twentieth of
// a float16's last place; below, it is closer than float32's own sum.
func onePlusErf(x *loop.Expr) *loop.Expr {
	if x.Kind == loop.Arithmetic && x.Op == ir.Div && x.Args[1].Kind == loop.Literal {
		x = x.Args[0].Mul(x.Like(1).Div(x.Args[1]))
	}
	// log2(erfc(a))/a, fitted up to 4. Further on it only falls.
	a := x.Abs()
	fit := x.Like(-1.0684636e-05)
	for _, c := range []float64{0.00038075844, -0.004781599, 0.033016197, -0.15153639, -0.91748088, -1.6280058} {
		fit = loop.Apply(ir.FMA, fit, a, x.Like(c))
	}
	tail := loop.Call(maths.Exp2, fit.Mul(a))
	return loop.Select(x.Lt(x.Like(0)), tail, x.Like(2).Sub(tail))
}
