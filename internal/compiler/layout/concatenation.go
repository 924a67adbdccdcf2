package layout

import (
	"slices"

	"github.com/weft/weft/internal/compiler/fusion"
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
)

// piece is a stored value that a concatenation holds whole, perhaps with its axes in another order.
type piece struct {
	value  *fusion.Value
	corner []sym.Expr // where it starts in the concatenation
	axes   []int      // for each of its axes, the concatenation's, or -1 for one of size 1
}

// indexInWhole returns where an element of the piece lies in the concatenation.
func (p piece) indexInWhole(index []sym.Expr) []sym.Expr {
	whole := slices.Clone(p.corner)
	for own, axis := range p.axes {
		if axis >= 0 {
			whole[axis] = whole[axis].Add(index[own])
		}
	}
	return whole
}

// elideConcatenation has the pieces of v computed in their places, if v is a
// concatenation that a reader wants in memory and all its pieces are stored anyway.
func (l *Layout) elideConcatenation(v *fusion.Value) {
	def, ok := v.Def.(*loop.Mapping)
	if !ok || def.Body.Kind != loop.Branch || !v.Stored || v.Strides == nil || v.Output > 0 || v.Into != nil {
		return
	}
	if v.Group == nil || len(v.Group.Roots) > 1 {
		return
	}
	axis := slices.IndexFunc(def.Axes, func(i *sym.Var) bool { return def.Body.Args[0].DependsOn(i) })
	if axis < 0 {
		return
	}
	pieces := l.piecesOf(v, def.Body, axis, sym.Expr{}, v.Shape[axis])
	if pieces == nil || !areIndependent(pieces) {
		return
	}
	for _, p := range pieces {
		p.value.Into = v
		l.pieces[p.value] = p
	}
	v.Group = nil
}

// piecesOf returns the pieces that e, which gives v from start to end along an axis, chooses among.
// It returns nil if e does anything else.
func (l *Layout) piecesOf(v *fusion.Value, e *loop.Expr, axis int, start, end sym.Expr) []piece {
	along := v.Def.(*loop.Mapping).Axes[axis]
	if e.Kind != loop.Branch {
		return l.onePiece(v, e, axis, start, end)
	}
	cond := e.Args[0]
	if cond.Kind != loop.NonNegative {
		return nil
	}
	middle := cond.Index[0].Add(along.Expr()).AddInt(1) // if cond is along < middle
	if middle.HasIndex() || !sym.AtMost(start, middle) || !sym.AtMost(middle, end) {
		return nil
	}
	before := l.piecesOf(v, e.Args[1], axis, start, middle)
	after := l.piecesOf(v, e.Args[2], axis, middle, end)
	if before == nil || after == nil {
		return nil
	}
	return append(before, after...)
}

func (l *Layout) onePiece(v *fusion.Value, e *loop.Expr, axis int, start, end sym.Expr) []piece {
	if e.Kind != loop.Element || e.Tensor.Type != v.Type {
		return nil
	}
	p := piece{value: l.graph.Of(e.Tensor), corner: loop.Replace(make([]sym.Expr, v.Rank()), axis, start)}
	if !canLieInAnother(p.value) || !p.value.RunsWith(v) {
		return nil
	}
	own := sym.NewIndices("i", loop.Replace(v.Shape, axis, end.Sub(start)))
	point := loop.Replace(sym.Exprs(own), axis, own[axis].Expr().Add(start))
	r := loop.Rewriter{Bindings: sym.Bind(v.Def.(*loop.Mapping).Axes, point)}
	unused := sym.Varying(own)
	for n, i := range r.Indices(e.Index) {
		size := p.value.Shape[n]
		if size.Is(1) && i.Is(0) {
			p.axes = append(p.axes, -1)
			continue
		}
		at := slices.Index(unused, i.Var())
		if at < 0 || !unused[at].Size.Equal(size) {
			return nil
		}
		whole := slices.Index(own, unused[at])
		// A reader that has chosen the piece's layout must still find its innermost axis contiguous.
		if p.value.Strides != nil && p.value.Strides[n].Is(1) && !v.Strides[whole].Is(1) {
			return nil
		}
		p.axes = append(p.axes, whole)
		unused = slices.Delete(unused, at, at+1)
	}
	if len(unused) > 0 {
		return nil
	}
	return []piece{p}
}

// canLieInAnother reports whether v is stored by a kernel, and all that touch it take any offsets.
func canLieInAnother(v *fusion.Value) bool {
	takesOffsets := func(v *fusion.Value) bool {
		switch v.Def.(type) {
		case *loop.Mapping, *loop.Product:
			return true
		}
		return false
	}
	if !v.Stored || v.Group == nil || v.Into != nil || v.Output > 0 || !takesOffsets(v) {
		return false
	}
	return !slices.ContainsFunc(v.Readers, func(reader *fusion.Value) bool { return !takesOffsets(reader) })
}

// areIndependent reports whether the pieces are distinct, and no kernel would
// read the memory that it writes, which keeps a compiler from moving its loads.
func areIndependent(pieces []piece) bool {
	for i, p := range pieces {
		for j, other := range pieces {
			isInOther := func(reader *fusion.Value) bool { return reader.Group == other.value.Group }
			if i != j && (p.value == other.value || slices.ContainsFunc(p.value.Readers, isInOther)) {
				return false
			}
		}
	}
	return true
}
