package loop

import (
	"slices"

	"github.com/weft/weft/internal/compiler/sym"
)

// AttentionGradient makes an Attention stand for its backward pass. With P the softmax of the scores:
//
//	dDot = P * (Arriving·V - Delta) * Slope
//	dQ   = dDot·K,  dK = dDot·Q,  dV = P·Arriving
//
// P is computed again, so the forward pass keeps nothing but its result.
type AttentionGradient struct {
	Arriving *Expr // the gradient of the result, over Batch, Query and Feature
	Delta    *Expr // the sum over Feature of Arriving times the result, over Batch and Query
	Slope    *Expr // of Score in Dot, over Dot, Batch, Query and Key
	// Results stand for dQ, dK and dV in a Nest's stores. A nest stores only those that are needed.
	Results [3]*Expr
}

// Backward is the definition of the work that gives attention's three gradients. Its tensor has no elements.
type Backward struct {
	Attention *Attention
	Parts     [3]*Tensor

	decomposed []*Tensor
}

// Part is the definition of dQ, dK or dV, which the nest of another tensor writes.
type Part struct {
	Of     *Tensor // defined by a Backward
	Number int
}

// Operands returns Q, K and V.
func (a *Attention) Operands() [3]*Expr { return [3]*Expr{a.Q, a.K, a.V} }

// OperandAxes returns the indices of Q, K and V.
func (a *Attention) OperandAxes() [3][]*sym.Var {
	return [3][]*sym.Var{a.with(a.Query, a.Depth), a.with(a.Key, a.Depth), a.with(a.Key, a.Feature)}
}

// Gradients returns those of Q, K and V, over OperandAxes, given the gradient of the result.
func (a *Attention) Gradients(arriving, delta *Tensor, slope *Expr) [3]*Tensor {
	backward := *a
	backward.Blocks = nil
	backward.Gradient = &AttentionGradient{
		Arriving: stridedMatrices(arriving).At(sym.Exprs(a.Axes())...),
		Delta:    delta.Broadcast(sym.Exprs(a.Axes())),
		Slope:    slope,
	}
	def := &Backward{Attention: &backward}
	work := New(a.Q.Type, nil, def)
	for n, axes := range a.OperandAxes() {
		backward.Gradient.Results[n] = NewPlaceholder(a.Q.Type, axes)
		def.Parts[n] = New(a.Q.Type, sym.Sizes(axes), &Part{Of: work, Number: n})
	}
	return def.Parts
}

// Decompose returns the part from products and a softmax, for schedules without a template.
// The parts of one Backward share their scores.
func (p *Part) Decompose() *Tensor {
	b := p.Of.Def.(*Backward)
	if b.decomposed == nil {
		b.decomposed = b.Attention.decomposeGradient()
	}
	return b.decomposed[p.Number]
}

func (a *Attention) decomposeGradient() []*Tensor {
	g := a.Gradient
	grid := a.with(a.Query, a.Key)
	here := sym.Exprs(grid)
	dots, weights := a.decomposeWeights()
	flows := a.contract(grid, a.Feature, g.Arriving, a.WhereSeen(a.V))
	slope := Replacing(a.Dot, dots.At(here...)).Expr(g.Slope)
	dDot := weights.At(here...).Mul(flows.At(here...).Sub(g.Delta)).Mul(slope)
	dDots := Map(a.Operand, dots.Shape, func(i []sym.Expr) *Expr { return dDot.Substitute(sym.Bind(grid, i)) })
	axes := a.OperandAxes()
	return []*Tensor{
		a.contract(axes[0], a.Key, dDots.At(here...), a.WhereSeen(a.K)),
		a.contract(axes[1], a.Query, dDots.At(here...), a.Q),
		a.contract(axes[2], a.Query, weights.At(here...), g.Arriving),
	}
}

// contract returns the product of x and y, which are over axes and depth.
func (a *Attention) contract(axes []*sym.Var, depth *sym.Var, x, y *Expr) *Tensor {
	return Contract(a.Operand, sym.Sizes(axes), []sym.Expr{depth.Size}, func(i, k []sym.Expr) (*Expr, *Expr) {
		at := sym.Bind(append(slices.Clip(axes), depth), slices.Concat(i, k))
		return x.Substitute(at), y.Substitute(at)
	})
}
