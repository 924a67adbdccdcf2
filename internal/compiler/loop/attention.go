package loop

import (
	"slices"

	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/ir/maths"
	"github.com/weft/weft/tensor"
)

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
	// A query sees the keys from FirstKey up to Keys. Both are over Batch and Query, and never
	// fall as Query grows. Other keys have no weight, and those that no query sees may hold anything.
	FirstKey, Keys sym.Expr
	Blocks         *BlockMask // may be nil; is nil unless each query sees every key
	Operand        tensor.DType
	AllowTF32      bool  // as a Product has it
	Result         *Expr // stands for the sum in a Nest's stores
	// Gradient is set in a Backward and its nest.
	Gradient *AttentionGradient
}

// Scoring adjusts attention. Any field may be nil.
type Scoring struct {
	// Score scales and masks the product of one query and one key.
	Score func(dot *Expr, batch []sym.Expr, query, key sym.Expr) *Expr
	// Keys returns how many keys the query sees, at most all of them.
	Keys func(batch []sym.Expr, query sym.Expr) sym.Expr
	// FirstKey returns the first key that the query sees, as in a sliding window.
	FirstKey func(batch []sym.Expr, query sym.Expr) sym.Expr
	// Mask summarises a mask that Score adds. It does not go with Keys or FirstKey.
	Mask *MaskSummary
	// InPlace has the keys and values read where they lie, however they are indexed, and never from a copy.
	InPlace bool
}

// Attend returns attention over q [batch..., queries, depth], k [batch..., keys,
// depth] and v [batch..., keys, features], as [batch..., queries, features] in
// the widened type. Batch axes of k and v that have size 1 are broadcast.
func Attend(q, k, v *Tensor, scoring Scoring) *Tensor {
	q = stridedMatrices(q)
	if !scoring.InPlace {
		k = stridedMatrices(k)
		v = stridedMatrices(v)
	}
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
	if scoring.FirstKey != nil {
		a.FirstKey = scoring.FirstKey(batch, a.Query.Expr())
	}
	if scoring.Mask != nil {
		a.Blocks = scoring.Mask.over(a)
	}
	return New(a.Q.Type, sym.Sizes(a.Axes()), a)
}

// stridedMatrices is Strided for the last two axes alone. Heads that are repeated, as
// exporters write grouped-query attention, are then read where they lie.
func stridedMatrices(x *Tensor) *Tensor {
	def, ok := x.Def.(*Mapping)
	if !ok || !def.inline || x.Strides != nil || def.Body.Kind != Element {
		return x
	}
	matrix := def.Axes[x.Rank()-2:]
	for _, i := range def.Body.Index {
		if i.DependsOn(matrix...) && !i.IsAffine() {
			return Strided(x)
		}
	}
	return x
}

// Exprs returns the expressions that a schedule computes for the attention.
func (a *Attention) Exprs() []*Expr {
	exprs := []*Expr{a.Q, a.K, a.V, a.Score}
	if a.Blocks != nil {
		exprs = append(exprs, a.Blocks.Gap, a.Blocks.Peak)
	}
	if g := a.Gradient; g != nil {
		exprs = append(exprs, g.Arriving, g.Delta, g.Slope)
	}
	return exprs
}

func (a *Attention) rewrite(r *Rewriter) *Attention {
	b := *a
	b.Q, b.K, b.V = r.Expr(a.Q), r.Expr(a.K), r.Expr(a.V)
	b.FirstKey, b.Keys = r.Index(a.FirstKey), r.Index(a.Keys)
	b.Dot = r.Expr(a.Dot)
	b.Score = r.Expr(a.Score)
	b.Result = r.Expr(a.Result)
	if a.Blocks != nil {
		blocks := *a.Blocks
		blocks.Gap = r.Expr(blocks.Gap)
		blocks.Peak = r.Expr(blocks.Peak)
		b.Blocks = &blocks
	}
	if a.Gradient != nil {
		g := *a.Gradient
		g.Arriving = r.Expr(g.Arriving)
		g.Delta = r.Expr(g.Delta)
		g.Slope = r.Expr(g.Slope)
		b.Gradient = &g
	}
	return &b
}

// Sees returns whether Query sees Key.
func (a *Attention) Sees() *Expr {
	return AtMost(a.FirstKey, a.Key.Expr()).And(Below(a.Key.Expr(), a.Keys))
}

func (a *Attention) with(vars ...*sym.Var) []*sym.Var { return slices.Concat(a.Batch, vars) }

// Axes returns the result's axes.
func (a *Attention) Axes() []*sym.Var { return a.with(a.Query, a.Feature) }

// WhereSeen returns e, which is K or V, but 0 for the keys that no query sees: those may hold anything, even NaN.
func (a *Attention) WhereSeen(e *Expr) *Expr {
	lastQuery := Rewriter{Bindings: sym.Bindings{a.Query: a.Query.Size.AddInt(-1)}}
	firstQuery := Rewriter{Bindings: sym.Bindings{a.Query: {}}}
	isSeen := AtMost(firstQuery.Index(a.FirstKey), a.Key.Expr()).And(Below(a.Key.Expr(), lastQuery.Index(a.Keys)))
	return If(isSeen, e, e.Like(0))
}

// Decompose returns the same result from two products and a softmax, for schedules without a template.
func (a *Attention) Decompose() *Tensor {
	_, weights := a.decomposeWeights()
	return a.contract(a.Axes(), a.Key, weights.At(sym.Exprs(a.with(a.Query, a.Key))...), a.WhereSeen(a.V))
}

// decomposeWeights returns the products of Q and K, and the softmax of their scores.
func (a *Attention) decomposeWeights() (dots, weights *Tensor) {
	grid := a.with(a.Query, a.Key)
	last := len(grid) - 1
	dots = a.contract(grid, a.Depth, a.Q, a.K)
	scores := Map(dots.Type, dots.Shape, func(i []sym.Expr) *Expr {
		r := Replacing(a.Dot, dots.At(i...))
		r.Bindings = sym.Bind(grid, i)
		return Select(r.Expr(a.Sees()), r.Expr(a.Score), Lowest(dots.Type))
	})
	peak := ReduceAxes(ir.Max, scores.Shape, []int{last}, func(i []sym.Expr) *Expr { return scores.At(i...) })
	raised := Map(dots.Type, dots.Shape, func(i []sym.Expr) *Expr {
		return Call(maths.Exp, scores.At(i...).Sub(peak.Broadcast(i)))
	})
	total := ReduceAxes(ir.Add, scores.Shape, []int{last}, func(i []sym.Expr) *Expr { return raised.At(i...) })
	weights = Map(a.Operand, dots.Shape, func(i []sym.Expr) *Expr {
		return raised.At(i...).Mul(Float(dots.Type, 1).Div(total.Broadcast(i)))
	})
	return dots, weights
}
