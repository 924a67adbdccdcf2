package loop

import (
	"slices"

	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/ir/maths"
	"github.com/weft/weft/tensor"
)

// Product is a tensor contraction, which a schedule computes as a batched GEMM: for
// each point of Batch, Rows (M) and Columns (N), the sum over Depth (K) of A*B. A and
// B are any expressions, so a convolution is an implicit GEMM. Indices of extent 1
// are left out, so any list may be empty.
type Product struct {
	Axes                        []*sym.Var // the result's axes; unused in a Nest
	Batch, Rows, Columns, Depth []*sym.Var // outermost first
	A                           *Expr      // over Batch, Rows and Depth
	B                           *Expr      // over Batch, Columns and Depth
	// Operand is a type that holds the values of A and B, to the precision that matters.
	Operand tensor.DType
	// Result stands for the sum in a Nest's stores.
	Result *Expr
	// Int8Activations allows a schedule to round A to int8, with a scale for each block in which B is quantised.
	Int8Activations bool
	// Attr is the scheduler's own note, from Prepare to Schedule, and Auxiliary
	// holds further values that its kernel needs, such as the scales of packed weights.
	Attr      any
	Auxiliary []*Expr
}

// Contract returns the tensor whose element i is the sum over every k below
// depth of a*b, accumulated in the widened form of operand, which is also the
// result's type. a and b are usually elements of Strided or Stored tensors,
// perhaps masked to zero. The templates are fastest when the result's last axis
// moves b, and the last of depth moves along a's memory.
func Contract(operand tensor.DType, shape, depth []sym.Expr, terms func(i, k []sym.Expr) (a, b *Expr)) *Tensor {
	axes, inner := sym.NewIndices("i", shape), sym.NewIndices("k", depth)
	p := &Product{Axes: axes, Operand: operand, Depth: sym.Varying(inner)}
	p.A, p.B = terms(sym.Exprs(axes), sym.Exprs(inner))
	if len(p.Depth) == 0 || sym.Count(inner).Is(0) {
		return New(p.A.Type, shape, &Mapping{Axes: axes, Body: fold(ir.Add, inner, depth, p.A.Mul(p.B))})
	}
	for _, v := range sym.Varying(axes) {
		inA, inB := p.A.DependsOn(v), p.B.DependsOn(v)
		switch {
		case inA && inB:
			p.Batch = append(p.Batch, v)
		case inB:
			p.Columns = append(p.Columns, v)
		default:
			p.Rows = append(p.Rows, v)
		}
	}
	return New(p.A.Type, shape, p)
}

// Sum returns the product as an ordinary reduction.
func (p *Product) Sum() *Expr { return fold(ir.Add, p.Depth, sym.Sizes(p.Depth), p.A.Mul(p.B)) }

// Attention is, for each point of Batch, Query and Feature, the sum over Key of
// V times the softmax over Key of Score. A row whose scores are all minus
// infinity gives NaN.
type Attention struct {
	Batch                      []*sym.Var
	Query, Key, Depth, Feature *sym.Var
	Q                          *Expr // over Batch, Query and Depth
	K                          *Expr // over Batch, Key and Depth
	V                          *Expr // over Batch, Key and Feature
	Dot                        *Expr // stands for the sum over Depth of Q*K
	Score                      *Expr // over Dot, Batch, Query and Key
	// Keys is how many keys a query sees, over Batch and Query; it never falls as
	// Query grows. Later keys may hold anything, and have no weight.
	Keys    sym.Expr
	Operand tensor.DType
	Result  *Expr // stands for the sum in a Nest's stores
}

// Scoring adjusts attention. Either function may be nil.
type Scoring struct {
	// Score scales and masks the product of one query and one key.
	Score func(dot *Expr, batch []sym.Expr, query, key sym.Expr) *Expr
	// Keys returns how many keys the query sees, at most all of them.
	Keys func(batch []sym.Expr, query sym.Expr) sym.Expr
}

// Attend returns attention over q [batch..., queries, depth], k [batch..., keys,
// depth] and v [batch..., keys, features], as [batch..., queries, features] in
// the widened type. Batch axes of k and v that have size 1 are broadcast.
func Attend(q, k, v *Tensor, scoring Scoring) *Tensor {
	q, k, v = Strided(q), Strided(k), Strided(v)
	n := q.Rank() - 2
	a := &Attention{
		Batch:   sym.NewIndices("b", q.Shape[:n]),
		Query:   sym.NewIndex("q", q.Shape[n]),
		Key:     sym.NewIndex("k", k.Shape[n]),
		Depth:   sym.NewIndex("d", q.Shape[n+1]),
		Feature: sym.NewIndex("f", v.Shape[n+1]),
		Keys:    k.Shape[n],
		Operand: q.Type,
	}
	batch := sym.Exprs(a.Batch)
	a.Q = q.At(sym.Exprs(a.with(a.Query, a.Depth))...)
	a.K = k.Broadcast(sym.Exprs(a.with(a.Key, a.Depth)))
	a.V = v.Broadcast(sym.Exprs(a.with(a.Key, a.Feature)))
	a.Dot = NewPlaceholder(a.Q.Type, a.with(a.Query, a.Key))
	a.Score = a.Dot
	if scoring.Score != nil {
		a.Score = scoring.Score(a.Dot, batch, a.Query.Expr(), a.Key.Expr())
	}
	if scoring.Keys != nil {
		a.Keys = scoring.Keys(batch, a.Query.Expr())
	}
	return New(a.Q.Type, sym.Sizes(a.Axes()), a)
}

func (a *Attention) with(vars ...*sym.Var) []*sym.Var { return slices.Concat(a.Batch, vars) }

// Axes returns the result's axes.
func (a *Attention) Axes() []*sym.Var { return a.with(a.Query, a.Feature) }

// WhereSeen returns e, which is K or V, but 0 for the keys that no query sees: those may hold anything, even NaN.
func (a *Attention) WhereSeen(e *Expr) *Expr {
	lastQuery := Rewriter{Bindings: sym.Bindings{a.Query: a.Query.Size.AddInt(-1)}}
	return If(Below(a.Key.Expr(), lastQuery.Index(a.Keys)), e, e.Like(0))
}

// Decompose returns the same result from two products and a softmax, for schedules without a template.
func (a *Attention) Decompose() *Tensor {
	grid := a.with(a.Query, a.Key)
	last := len(grid) - 1
	dots := Contract(a.Operand, sym.Sizes(grid), []sym.Expr{a.Depth.Size}, func(i, k []sym.Expr) (*Expr, *Expr) {
		at := sym.Bind(a.with(a.Query, a.Key, a.Depth), slices.Concat(i, k))
		return a.Q.Substitute(at), a.K.Substitute(at)
	})
	scores := Map(dots.Type, dots.Shape, func(i []sym.Expr) *Expr {
		r := Replacing(a.Dot, dots.At(i...))
		r.Bindings = sym.Bind(grid, i)
		return Select(Below(i[last], r.Index(a.Keys)), r.Expr(a.Score), Lowest(dots.Type))
	})
	peak := ReduceAxes(ir.Max, scores.Shape, []int{last}, func(i []sym.Expr) *Expr { return scores.At(i...) })
	raised := Map(dots.Type, dots.Shape, func(i []sym.Expr) *Expr {
		return Call(maths.Exp, scores.At(i...).Sub(peak.Broadcast(i)))
	})
	total := ReduceAxes(ir.Add, scores.Shape, []int{last}, func(i []sym.Expr) *Expr { return raised.At(i...) })
	weights := Map(a.Operand, dots.Shape, func(i []sym.Expr) *Expr {
		return raised.At(i...).Mul(Float(dots.Type, 1).Div(total.Broadcast(i)))
	})
	return Contract(a.Operand, sym.Sizes(a.Axes()), []sym.Expr{a.Key.Size}, func(i, k []sym.Expr) (*Expr, *Expr) {
		at := sym.Bind(a.with(a.Query, a.Feature, a.Key), slices.Concat(i, k))
		return weights.At(Replace(i, last, k[0])...), a.WhereSeen(a.V).Substitute(at)
	})
}
