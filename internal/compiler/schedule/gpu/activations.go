package gpu

import (
	"math"
	"slices"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/ir/maths"
	"github.com/weft/weft/tensor"
)

// withQuickActivations returns n with each c·erf(x)+c on its way to a 16-bit float
// computed from one short polynomial. In an epilogue the full erf takes longer than the product.
// Its slope, a Gaussian, gets a plain power of 2, and Mish one exponential in place of three functions.
func withQuickActivations(n *loop.Nest, caps ir.Capabilities) *loop.Nest {
	done := map[sym.Key]*loop.Expr{}
	quick := *n
	quick.Stores = slices.Clone(n.Stores)
	for i, store := range n.Stores {
		if isHalf(store.Buffer.Type) {
			quick.Stores[i].Value = replaceActivations(store.Value, caps, done)
		}
	}
	return &quick
}

// replaceActivations looks only through sums and products, where an error stays small.
func replaceActivations(e *loop.Expr, caps ir.Capabilities, done map[sym.Key]*loop.Expr) *loop.Expr {
	if x := matchTanhOfSoftplus(e); x != nil {
		return tanhOfSoftplus(x)
	}
	if x := matchGaussian(e); x != nil {
		return gaussian(x)
	}
	isSumOrProduct := e.Kind == loop.Arithmetic && (e.Op == ir.Add || e.Op == ir.Mul || e.Op == ir.FMA)
	if !isSumOrProduct || e.Type != tensor.Float32 {
		return e
	}
	if done[e.Key()] == nil {
		if x, scale := matchOnePlusErf(e); x != nil {
			done[e.Key()] = onePlusErf(x, caps).Mul(scale)
		} else {
			args := make([]*loop.Expr, len(e.Args))
			for i, arg := range e.Args {
				args[i] = replaceActivations(arg, caps, done)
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
func onePlusErf(x *loop.Expr, caps ir.Capabilities) *loop.Expr {
	if x.Kind == loop.Arithmetic && x.Op == ir.Div && x.Args[1].Kind == loop.Literal {
		x = x.Args[0].Mul(x.Like(1).Div(x.Args[1]))
	}
	// log2(erfc(a))/a, fitted up to 4. Further on it only falls.
	a := x.Abs()
	fit := x.Like(-1.0684636e-05)
	for _, c := range []float64{0.00038075844, -0.004781599, 0.033016197, -0.15153639, -0.91748088, -1.6280058} {
		if caps.SplitsFMA {
			fit = fit.Mul(a).Plus(c)
		} else {
			fit = loop.Apply(ir.FMA, fit, a, x.Like(c))
		}
	}
	tail := loop.Call(maths.Exp2, fit.Mul(a))
	return loop.Select(x.Lt(x.Like(0)), tail, x.Like(2).Sub(tail))
}

// matchGaussian returns x if e is the float32 exp(-x²), which is the slope of erf.
func matchGaussian(e *loop.Expr) *loop.Expr {
	is := func(e *loop.Expr, op ir.Op) bool { return e.Kind == loop.Arithmetic && e.Op == op }
	if e.Kind != loop.Function || e.Func != maths.Exp || e.Type != tensor.Float32 || !is(e.Args[0], ir.Neg) {
		return nil
	}
	if square := e.Args[0].Args[0]; is(square, ir.Mul) && square.Args[0].Key() == square.Args[1].Key() {
		return square.Args[0]
	}
	return nil
}

// gaussian is within 3e-7 of exp(-x²). It leaves out what exp does to keep the relative error of tiny results small.
func gaussian(x *loop.Expr) *loop.Expr { return loop.Call(maths.Exp2, x.Times(-math.Log2E).Mul(x)) }

// matchTanhOfSoftplus returns x if e is the float32 tanh(softplus(x)) of Mish.
func matchTanhOfSoftplus(e *loop.Expr) *loop.Expr {
	if e.Kind != loop.Function || e.Func != maths.Tanh || e.Type != tensor.Float32 {
		return nil
	}
	for _, term := range e.Args[0].Args {
		if term.Kind != loop.Arithmetic || term.Op != ir.Select {
			continue
		}
		if x := term.Args[1]; x.Type == e.Type && softplus(x).Key() == e.Args[0].Key() {
			return x
		}
	}
	return nil
}

// softplus is the operator as it is lowered: max(x, 0) + log(1 + exp(-|x|)).
func softplus(x *loop.Expr) *loop.Expr {
	positive := x.Gt(x.Like(0))
	tail := loop.Call(maths.Log1p, loop.Call(maths.Exp, loop.Select(positive, x.Neg(), x)))
	return loop.Select(positive, x, x.Like(0)).Add(tail)
}

// tanhOfSoftplus is n/(n+2), where n is (1+exp(x))² - 1.
func tanhOfSoftplus(x *loop.Expr) *loop.Expr {
	const saturated = 20 // from where the result is 1
	raised := loop.Call(maths.Exp, x.Min(x.Like(saturated)))
	n := raised.Mul(raised.Plus(2))
	return n.Div(n.Plus(2))
}
