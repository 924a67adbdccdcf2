package lower

import (
	"slices"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
)

func isAttention(x *loop.Tensor) bool {
	_, ok := x.Def.(*loop.Attention)
	return ok
}

// attentionSources returns what an attention's gradient flows to. Where only Q, K and V vary it stays
// whole. A bias of the scores needs their gradient in memory, so then the attention is decomposed.
func (r *reversal) attentionSources(x *loop.Tensor, a *loop.Attention) []*loop.Tensor {
	if slices.ContainsFunc(readsOf(a.Score), func(read *loop.Expr) bool { return r.visit(read.Tensor) }) {
		r.decomposed[x] = withOwnOperands(a).Decompose()
		return []*loop.Tensor{r.decomposed[x]}
	}
	var sources []*loop.Tensor
	for _, read := range readsOf(a.Q, a.K, a.V) {
		sources = append(sources, read.Tensor)
	}
	return sources
}

// withOwnOperands returns the attention over copies of Q, K and V that have its axes. Their gradients are then
// batches of matrix products, which they would not be if one axis held both the head and the depth.
func withOwnOperands(a *loop.Attention) *loop.Attention {
	copied := *a
	for n, operand := range []**loop.Expr{&copied.Q, &copied.K, &copied.V} {
		axes := a.OperandAxes()[n]
		elements := loop.Map(a.Operand, sym.Sizes(axes), func(i []sym.Expr) *loop.Expr {
			return (*operand).Substitute(sym.Bind(axes, i))
		})
		*operand = loop.Copy(elements).At(sym.Exprs(axes)...)
	}
	return &copied
}

// noteKept records that the forward pass has x's elements in kept. If x only rearranges another tensor, it has that one's too.
func (r *reversal) noteKept(x, kept *loop.Tensor) {
	r.kept[x] = kept
	def, isMapping := x.Def.(*loop.Mapping)
	if !isMapping || def.Body.Kind != loop.Element {
		return
	}
	source := def.Body.Tensor
	if !r.varies[source] || !source.Count().Equal(x.Count()) || slices.ContainsFunc(def.Body.Index, loop.IsComputed) {
		return
	}
	back := flow{vars: def.Axes, index: def.Body.Index, when: loop.Truth(true)}
	r.noteKept(source, back.carrying(kept.At(sym.Exprs(def.Axes)...)).into(source.Shape))
}

// throughAttention is FlashAttention's backward pass.
func (r *reversal) throughAttention(x *loop.Tensor, a *loop.Attention, g *loop.Tensor) {
	result := r.kept[x]
	if result == nil {
		result = x // It is computed again.
	}
	arriving := converted(g, a.Operand)
	delta := loop.ReduceAxes(ir.Add, x.Shape, []int{x.Rank() - 1}, func(i []sym.Expr) *loop.Expr {
		return arriving.At(i...).Mul(result.At(i...))
	})
	delta = loop.Stored(delta, loop.RowMajor(delta.Rank()))
	d := differentiator{Context: r.Context, read: a.Dot, slopes: map[sym.Key]*loop.Expr{}, opened: sym.Bindings{}}
	slope := d.slope(a.Score)
	if slope == nil {
		slope = a.Dot.Like(0)
	}
	reading := *a
	for _, e := range []**loop.Expr{&reading.Q, &reading.K, &reading.V, &reading.Score} {
		*e = r.fromOriginals(*e)
	}
	for n, gradient := range reading.Gradients(arriving, delta, slope) {
		axes := a.OperandAxes()[n]
		r.throughReads(a.Operands()[n], axes, true, func(f flow, slope *loop.Expr) flow {
			return f.carrying(chain(gradient.At(sym.Exprs(axes)...), slope))
		})
	}
}
