package cpu

import (
	"cmp"
	"slices"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/tensor"
)

// panels is the Attr of a product whose B is an element of a copy that is laid
// out as [batch..., panel, depth..., column in the panel], and padded with zeros.
type panels struct {
	width   int // columns in a panel
	lanes   int // in one register
	stored  tensor.DType
	pairs   bool // an element holds the int16 of two steps of the last depth
	decodes bool // B is not an element, but is computed from several such copies
}

// Prepare packs B and pads A, unless so few sums share an element of B that the copy cannot pay.
func (s scheduler) Prepare(p *loop.Product) {
	const few = 2
	columns, columnsKnown := sym.Count(p.Columns).Int()
	rows, rowsKnown := sym.Count(p.Rows).Int()
	if columnsKnown && columns <= few || rowsKnown && rows <= few && !p.B.IsConstant() {
		return
	}
	if s.prepareWinograd(p) {
		return
	}
	layout := panels{width: 2, lanes: 1, stored: p.B.Type}
	if p.B.Type.Bits() <= 32 {
		layout.lanes, layout.width = s.caps.VectorLanes, s.panelWidth(sym.Count(p.Columns))
	}
	if p.Operand == tensor.Int16 && last(p.Depth).Size.ModInt(2).Is(0) {
		layout.pairs = true
		p.A, p.B, p.Attr = direct(p.A, p.Operand), inPairs(p, layout), layout
		return
	}
	if p.A = direct(p.A, p.A.Type); prepareQuantised(p, layout) {
		return
	}
	if p.B.Kind == loop.Element && p.B.Tensor.Type == p.Operand {
		layout.stored = p.Operand
	}
	p.B, p.Attr = pack(p, layout), layout
}

// panelWidth returns the width that takes the least time for some columns, padding included.
func (s scheduler) panelWidth(columns sym.Expr) int {
	lanes := s.caps.VectorLanes
	n, known := columns.Int()
	switch {
	case lanes > usualWidth:
		return lanes
	case known && n <= usualWidth/2:
		return max(usualWidth/2, lanes)
	case known && ceilDiv(n, 24)*24*21 < ceilDiv(n, usualWidth)*usualWidth*20:
		return 24
	}
	return usualWidth
}

func pack(p *loop.Product, layout panels) *loop.Expr {
	columns, width := sym.Count(p.Columns), sym.Const(layout.width)
	shape := slices.Concat(sym.Sizes(p.Batch), []sym.Expr{columns.CeilDiv(width)}, sym.Sizes(p.Depth), []sym.Expr{width})
	panelAt, b := len(p.Batch), p.B
	if b.Kind == loop.Element && b.IsConstant() {
		b = cmp.Or(b.Tensor.Copied(), b.Tensor).At(b.Index...)
	}
	packed := loop.Map(layout.stored, shape, func(i []sym.Expr) *loop.Expr {
		column := i[panelAt].Mul(width).Add(last(i))
		at := slices.Concat(i[:panelAt], sym.Unflatten(column, sym.Sizes(p.Columns)), i[panelAt+1:len(i)-1])
		value := b.Substitute(sym.Bind(slices.Concat(p.Batch, p.Columns, p.Depth), at))
		return loop.If(loop.Below(column, columns), value, value.Like(0))
	})
	packed.Name = "packed"
	column := sym.Flatten(sym.Exprs(p.Columns), sym.Sizes(p.Columns))
	index := slices.Concat(sym.Exprs(p.Batch), []sym.Expr{column.Div(width)}, sym.Exprs(p.Depth), []sym.Expr{column.Mod(width)})
	return loop.Stored(packed, loop.RowMajor(len(shape))).At(index...)
}

// direct returns a as one unmasked element of type t, if it is computed
// from one element, perhaps under the test that this lies inside its tensor.
// A copy then holds the computed values, with a margin of zeros.
func direct(a *loop.Expr, t tensor.DType) *loop.Expr {
	value, when, _ := a.Read()
	var element *loop.Expr
	value.Walk(func(e *loop.Expr) {
		if e.Kind == loop.Element && len(e.Indices()) > 0 {
			element = e
		}
	})
	if element == nil {
		return a
	}
	x := element.Tensor
	if a == element && x.Type == t {
		if _, computed := x.Def.(*loop.Mapping); computed && x.Strides == nil && t == tensor.Int16 {
			loop.Stored(x, loop.RowMajor(x.Rank())) // A pair must lie together.
		}
		return a
	}
	with := func(other *loop.Expr) *loop.Expr { return loop.Replacing(element, other).Expr(value) }
	if len(with(loop.NewPlaceholder(element.Type, nil)).Indices()) > 0 || when != nil && when.Key() != loop.Inside(element.Index, x.Shape).Key() {
		return a
	}
	shape, index, margins := slices.Clone(x.Shape), slices.Clone(element.Index), make([]sym.Expr, x.Rank())
	for axis, i := range index {
		if when != nil {
			margins[axis] = sym.Max(i.Lower().MulInt(-1), sym.Expr{})
			index[axis], shape[axis] = i.Add(margins[axis]), sym.Max(shape[axis], i.Upper().AddInt(1)).Add(margins[axis])
		}
	}
	order := orderOf(x)
	if value.IsConstant() || !element.IsConstant() { // Runs cannot see the source of a constant, which may be a Fixed input.
		x = cmp.Or(x.Copied(), x)
	}
	if x.Rank() > 0 && x.Strides != nil && sym.AtMost(x.Shape[last(order)], sym.Const(4)) {
		order = orderOf(x) // Interleaving a few channels would cost more than it saves.
	}
	copied := loop.Map(t, shape, func(i []sym.Expr) *loop.Expr {
		i = slices.Clone(i)
		for axis := range i {
			i[axis] = i[axis].Sub(margins[axis])
		}
		return loop.If(loop.Inside(i, x.Shape), with(x.At(i...)), a.Like(0))
	})
	copied.Name = "padded"
	return loop.Stored(copied, order).At(index...)
}

// orderOf returns x's axes from the outermost in memory, as far as that is known.
func orderOf(x *loop.Tensor) []int {
	if x.Rank() > 2 && sym.EqualAll(x.Strides, loop.OrderedStrides(x.Shape, loop.ChannelsLast(x.Rank()))) {
		return loop.ChannelsLast(x.Rank())
	}
	return loop.RowMajor(x.Rank())
}
