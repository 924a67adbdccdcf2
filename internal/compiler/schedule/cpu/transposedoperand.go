package cpu

import (
	"slices"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
)

// liesAlongRows reports whether A changes, and is consecutive along the rows, as in the gradient of a weight.
func liesAlongRows(p *loop.Product) bool { return !p.A.IsConstant() && liesAlong(p.A, p.Rows) }

// liesAlong reports whether an operand is an element that is consecutive along the last of some indices.
func liesAlong(operand *loop.Expr, indices []*sym.Var) bool {
	if operand.Kind != loop.Element || len(indices) == 0 {
		return false
	}
	strides := operand.Tensor.Strides
	if strides == nil {
		strides = sym.Strides(operand.Tensor.Shape)
	}
	return sym.Dot(operand.Index, strides).MovesByOne(last(indices))
}

// packTransposed has a product read an A that lies along its rows from a copy, in strips of one cache line. In
// place each step of the depth would touch another page, and a stride of a power of two few sets of the cache.
func packTransposed(p *loop.Product) {
	const fewRows, shortDepth, fewColumns = 4 * lineFloats, 32, 63 // for which the copy does not pay
	isSmall := func(vars []*sym.Var, most int) bool { return sym.AtMost(sym.Count(vars), sym.Const(most)) }
	if !liesAlongRows(p) || isSmall(p.Rows, fewRows) || isSmall(p.Depth, shortDepth) || isSmall(p.Columns, fewColumns) {
		return
	}
	strips := loop.Product{Batch: p.Batch, Columns: p.Rows, Depth: p.Depth}
	a := p.A
	p.A = newPanels(&strips, a.Type, lineFloats, sym.Sizes(p.Depth), func(depth []sym.Expr) *loop.Expr {
		return a.Substitute(sym.Bind(p.Depth, depth))
	})(sym.Exprs(p.Depth))
}

// alongDepth returns A as an element of a copy that is consecutive along the depth.
func alongDepth(p *loop.Product) *loop.Expr {
	a := p.A
	axes := slices.Concat(p.Batch, p.Rows, p.Depth)
	copied := loop.Map(a.Tensor.Type, sym.Sizes(axes), func(i []sym.Expr) *loop.Expr { return a.Substitute(sym.Bind(axes, i)) })
	copied = loop.Copy(copied)
	copied.Name = "packed"
	return loop.Stored(copied, loop.RowMajor(len(axes))).At(sym.Exprs(axes)...)
}

// readColumnsInPlace has B packed from the tensor that it only rearranges, if that is consecutive along the columns.
// The filter of a convolution's gradient is such a tensor.
func readColumnsInPlace(p *loop.Product) {
	if p.B.Kind != loop.Element || p.B.IsConstant() || len(p.Columns) == 0 {
		return
	}
	def, isMapping := p.B.Tensor.Def.(*loop.Mapping)
	if !isMapping || def.Body.Kind != loop.Element || def.Body.Tensor.Strides == nil || def.Body.Tensor.Type != p.B.Tensor.Type {
		return
	}
	source := def.Body.Substitute(sym.Bind(def.Axes, p.B.Index))
	if liesAlong(source, p.Columns) {
		p.B = source
	}
}
