package gpu

import (
	"slices"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
)

// Prepare lays operands out for tensor cores. Constant weights run along the
// depth. A depth that cannot be copied in aligned runs, such as the three
// channels of an image, is padded in both operands.
func (s scheduler) Prepare(p *loop.Product) {
	if !s.caps.WarpMatrix && len(s.caps.CooperativeMatrix) == 0 || !isHalf(p.Operand) || len(p.Rows) == 0 || len(p.Columns) == 0 {
		return
	}
	depth := last(p.Depth)
	size, fixed := depth.Size.Int()
	padded := roundUp(size, pieceLanes)
	if size <= pieceLanes/2 {
		padded = pieceLanes / 2
	}
	const leastResults = 1 << 12 // that repay the copies
	switch {
	case !fixed:
	case padded == size:
		if b := padAlong(p.B, depth, depth); b != nil && p.B.IsConstant() && !isStoredAlong(p.B, depth) {
			p.B = b
		}
	case !sym.AtMost(sym.Count(p.Rows).Mul(sym.Count(p.Columns)), sym.Const(leastResults)):
		longer := sym.NewIndex(depth.Name, sym.Const(padded))
		if a, b := padAlong(p.A, depth, longer), padAlong(p.B, depth, longer); a != nil && b != nil {
			p.A, p.B, p.Depth = a, b, append(slices.Clone(p.Depth[:len(p.Depth)-1]), longer)
		}
	}
}

func isStoredAlong(e *loop.Expr, index *sym.Var) bool {
	element, _, _ := e.Read()
	return element.Tensor.Strides != nil && runsAlong(sym.Dot(element.Index, element.Tensor.Strides), index)
}

// padAlong returns e over longer in place of index, read from a copy that is padded
// with zeros and runs along it. It returns nil unless index is a whole axis of the element that e is.
func padAlong(e *loop.Expr, index, longer *sym.Var) *loop.Expr {
	element, when, ok := e.Read()
	if !ok || !isHalf(element.Tensor.Type) || when != nil && when.DependsOn(index) {
		return nil
	}
	x, axis := element.Tensor, slices.IndexFunc(element.Index, index.Expr().Equal)
	if axis < 0 || !x.Shape[axis].Equal(index.Size) ||
		slices.ContainsFunc(loop.Replace(element.Index, axis, sym.Expr{}), func(i sym.Expr) bool { return i.DependsOn(index) }) {
		return nil
	}
	source := x.At
	if def, ok := x.Def.(*loop.Mapping); ok && def.Body.Kind == loop.Element && def.Body.Tensor.Type == x.Type {
		// x is itself a copy, which need not be made.
		source = func(i ...sym.Expr) *loop.Expr { return def.Body.Substitute(sym.Bind(def.Axes, i)) }
	}
	copied := loop.Map(x.Type, loop.Replace(x.Shape, axis, longer.Size), func(i []sym.Expr) *loop.Expr {
		return loop.If(loop.Below(i[axis], index.Size), source(i...), element.Like(0))
	})
	order := append(slices.Delete(loop.RowMajor(x.Rank()), axis, axis+1), axis)
	read := loop.Stored(loop.Copy(copied), order).At(loop.Replace(element.Index, axis, longer.Expr())...)
	if when != nil {
		return loop.If(when, read, read.Like(0))
	}
	return read
}
