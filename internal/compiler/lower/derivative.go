package lower

import (
	"math"
	"slices"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/ir/maths"
	"github.com/weft/weft/tensor"
)

// differentiator finds the slope of expressions in one of their reads. A nil slope is zero.
//
// A read inside a reduction is another element on each turn. The reduction is therefore opened: its
// index becomes one of vars, and the slope is that in a single turn's element.
type differentiator struct {
	*Context
	read   *loop.Expr
	root   *loop.Expr // an expression that may be computed at every index, or nil
	slopes map[sym.Key]*loop.Expr
	opened sym.Bindings
	vars   []*sym.Var
}

func (d *differentiator) slope(e *loop.Expr) *loop.Expr {
	slope, known := d.slopes[e.Key()]
	if !known && e.Type.IsFloat() {
		slope = d.derive(e)
		d.slopes[e.Key()] = slope
	}
	return slope
}

func (d *differentiator) derive(e *loop.Expr) *loop.Expr {
	switch {
	case e.Key() == d.read.Key():
		return e.Like(1)
	case e.Kind == loop.Assertion:
		return d.slope(e.Args[1])
	case e.Kind == loop.Quantised:
		q, _ := e.Quantisation()
		return d.slope(q.Arithmetic())
	case e.Kind == loop.Fold:
		return d.throughFold(e)
	case isChoice(e):
		then, otherwise := d.slope(e.Args[1]), d.slope(e.Args[2])
		if then == nil && otherwise == nil {
			return nil
		}
		return rechoose(e, then, otherwise)
	case e.Op == ir.Convert || e.Op == ir.FromHalf || e.Op == ir.Bitcast:
		if source := beforeRounding(e); source != nil && d.slope(source) != nil {
			return d.slope(source).Convert(e.Type)
		}
		return nil
	}
	var total *loop.Expr
	for n, arg := range e.Args {
		if inner := d.slope(arg); inner != nil {
			if part := partial(e, n); part != nil && total != nil {
				total = total.Add(chain(part, inner))
			} else if part != nil {
				total = chain(part, inner)
			}
		}
	}
	return total
}

func isChoice(e *loop.Expr) bool {
	return e.Kind == loop.Branch || e.Kind == loop.Arithmetic && e.Op == ir.Select
}

// rechoose makes choice's decision between two other values, of which nil is zero.
func rechoose(choice, then, otherwise *loop.Expr) *loop.Expr {
	if then == nil {
		then = choice.Like(0)
	} else if otherwise == nil {
		otherwise = choice.Like(0)
	}
	if then.Kind == loop.Literal && then.Key() == otherwise.Key() {
		return then
	}
	if choice.Kind == loop.Branch {
		return loop.If(choice.Args[0], then, otherwise)
	}
	return loop.Select(choice.Args[0], then, otherwise)
}

// chain multiplies two slopes. Where one is masked to zero the product is, even if the other is infinite.
func chain(a, b *loop.Expr) *loop.Expr {
	isZero := func(e *loop.Expr) bool { return e.Kind == loop.Literal && e.Bits == 0 }
	for _, pair := range [][2]*loop.Expr{{a, b}, {b, a}} {
		switch other, masked := pair[0], pair[1]; {
		case isChoice(masked) && isZero(masked.Args[2]):
			return rechoose(masked, chain(other, masked.Args[1]), nil)
		case isChoice(masked) && isZero(masked.Args[1]):
			return rechoose(masked, nil, chain(other, masked.Args[2]))
		}
	}
	return a.Mul(b)
}

// beforeRounding returns the float that e is a conversion of, or nil. Rounding counts as no change.
func beforeRounding(e *loop.Expr) (source *loop.Expr) {
	if e.Op == ir.Convert {
		return e.Args[0]
	}
	e.Args[0].Walk(func(part *loop.Expr) {
		if source == nil && part.Type.IsFloat() && (part.Cast(tensor.Float16).Key() == e.Key() || part.Cast(tensor.BFloat16).Key() == e.Key()) {
			source = part
		}
	})
	return source
}

// partial returns the slope of an instruction or a function in its argument n.
func partial(e *loop.Expr, n int) *loop.Expr {
	x, one := e.Args[n], e.Like(1)
	if e.Kind == loop.Function {
		return functionPartial(e, n)
	}
	switch e.Op {
	case ir.Add:
		return one
	case ir.Sub:
		return e.Like(float64(1 - 2*n))
	case ir.Neg:
		return e.Like(-1)
	case ir.Mul, ir.FMA:
		if n == 2 {
			return one
		}
		return e.Args[1-n]
	case ir.Div:
		if n == 0 {
			return reciprocal(e.Args[1])
		}
		return e.Div(x).Neg()
	case ir.Abs:
		return sign(x)
	case ir.Sqrt:
		return e.Like(0.5).Div(e)
	case ir.Min, ir.Max:
		// Equal arguments share the gradient, but a fixed bound takes all of it, as in ReluGrad and ClipGrad.
		other := e.Args[1-n]
		if other.Kind == loop.Literal {
			return loop.Select(e.Ne(other), one, e.Like(0))
		}
		return loop.Select(e.Eq(x), loop.Select(x.Eq(other), e.Like(0.5), one), e.Like(0))
	}
	return nil
}

func functionPartial(y *loop.Expr, n int) *loop.Expr {
	x, one, zero := y.Args[0], y.Like(1), y.Like(0)
	belowOne := one.Sub(x).Mul(x.Plus(1))
	switch y.Func {
	case maths.Exp, maths.SoftmaxExp:
		return y
	case maths.Exp2:
		return y.Times(math.Ln2)
	case maths.Expm1:
		return y.Plus(1)
	case maths.Log:
		return reciprocal(x)
	case maths.Log1p:
		return reciprocal(x.Plus(1))
	case maths.Sin:
		return loop.Call(maths.Cos, x)
	case maths.Cos:
		return loop.Call(maths.Sin, x).Neg()
	case maths.Tan:
		return squared(y).Plus(1)
	case maths.Asin:
		return loop.Call(maths.Rsqrt, belowOne)
	case maths.Acos:
		return loop.Call(maths.Rsqrt, belowOne).Neg()
	case maths.Atan:
		return reciprocal(squared(x).Plus(1))
	case maths.Sinh:
		return loop.Call(maths.Cosh, x)
	case maths.Cosh:
		return loop.Call(maths.Sinh, x)
	case maths.Tanh:
		return one.Sub(squared(y))
	case maths.Asinh:
		return loop.Call(maths.Rsqrt, squared(x).Plus(1))
	case maths.Acosh:
		return loop.Call(maths.Rsqrt, belowOne.Neg())
	case maths.Atanh:
		return reciprocal(belowOne)
	case maths.Erf:
		return loop.Call(maths.Exp, squared(x).Neg()).Times(2 / math.SqrtPi)
	case maths.Sigmoid:
		return y.Mul(one.Sub(y))
	case maths.Rsqrt:
		return y.Div(x).Times(-0.5)
	case maths.Pow:
		if exponent := y.Args[1]; n == 0 {
			return loop.Select(exponent.Ne(zero), exponent.Mul(floatPower(x, exponent.Plus(-1))), zero)
		}
		return loop.Select(x.Ne(zero), y.Mul(loop.Call(maths.Log, x)), zero)
	case maths.Atan2:
		return y.Args[1-n].Times(float64(1 - 2*n)).Div(squared(x).Add(squared(y.Args[1])))
	case maths.FMod:
		if n == 0 {
			return one
		}
		return loop.Apply(ir.RoundEven, y.Sub(x).Div(y.Args[1]))
	}
	panic("no derivative of " + y.Func)
}

func (d *differentiator) throughFold(e *loop.Expr) *loop.Expr {
	slope := d.slope(e.Args[0])
	if slope == nil {
		return nil
	}
	slope = chain(d.foldPartial(e), slope)
	var closed []*sym.Var
	var counts []sym.Expr
	opened := sym.Bindings{}
	for n, v := range e.Vars {
		if !d.read.DependsOn(v) {
			closed = append(closed, v)
			counts = append(counts, e.Index[n])
			continue
		}
		// The opened index runs to its bound, which for a count from data may be vast.
		d.Check(!comesFromData(e.Index[n]), "it has no gradient")
		if _, ok := d.opened[v]; !ok {
			d.vars = append(d.vars, sym.NewIndex("r", v.Size))
			d.opened[v] = d.vars[len(d.vars)-1].Expr()
		}
		slope = loop.If(loop.Below(v.Expr(), e.Index[n]), slope, slope.Like(0))
		opened[v] = d.opened[v]
	}
	slope = slope.Substitute(opened)
	return loop.Sum(counts, func(r []sym.Expr) *loop.Expr { return slope.Substitute(sym.Bind(closed, r)) })
}

func comesFromData(index sym.Expr) (found bool) {
	(&loop.Walker{Visit: func(*loop.Expr) { found = true }}).Index(index)
	return found
}

// foldPartial returns the slope of a reduction in one turn's value.
func (d *differentiator) foldPartial(e *loop.Expr) *loop.Expr {
	turn, one, zero := e.Args[0], e.Like(1), e.Like(0)
	over := func(combine ir.Op, value *loop.Expr) *loop.Expr {
		total := loop.Reduce(combine, e.Index, func(r []sym.Expr) *loop.Expr {
			return value.Substitute(sym.Bind(e.Vars, r))
		})
		if e == d.root {
			return hoisted(total)
		}
		return total
	}
	switch e.Op {
	case ir.Min, ir.Max:
		wins := turn.Eq(over(e.Op, turn))
		return loop.Select(wins, reciprocal(over(ir.Add, wins.Convert(e.Type))), zero)
	case ir.Mul:
		// The product of the others is zero if any of them is, and otherwise needs no division by zero.
		isZero := turn.Eq(zero)
		factor := loop.Select(isZero, one, turn)
		zeroCount := isZero.Convert(e.Type)
		return loop.Select(over(ir.Add, zeroCount).Eq(zeroCount), over(ir.Mul, factor).Div(factor), zero)
	}
	return one
}

// hoisted returns e as a read of its own tensor, so that readers with more indices do not each compute it.
func hoisted(e *loop.Expr) *loop.Expr {
	vars := slices.Clone(e.Indices())
	return loop.Map(e.Type, sym.Sizes(vars), func(i []sym.Expr) *loop.Expr { return e.Substitute(sym.Bind(vars, i)) }).At(sym.Exprs(vars)...)
}
