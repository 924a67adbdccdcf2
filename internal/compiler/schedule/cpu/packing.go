package cpu

import (
	"cmp"
	"slices"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/tensor"
)

// panelLayout is the Attr of a product whose B has been packed into panels: B is an element of a
// copy that is laid out as [batch..., panel, depth..., column in the panel], and padded with zeros.
type panelLayout struct {
	width       int // columns in a panel
	lanes       int // in one register
	stored      tensor.DType
	pairs       bool // an element holds the int16 of two steps of the last depth
	dequantises bool // B is not an element, but is computed from several such copies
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
	layout := panelLayout{width: 2, lanes: 1, stored: p.B.Type} // for 64-bit types, which have no vectors
	if p.B.Type.Bits() <= 32 {
		layout.lanes = s.caps.VectorLanes
		layout.width = s.panelWidth(sym.Count(p.Columns))
	}
	if p.Operand == tensor.Int16 && last(p.Depth).Size.ModInt(2).Is(0) {
		layout.pairs = true
		p.A = materialise(p.A, p.Operand)
		p.B = packPairs(p, layout)
		p.Attr = layout
		return
	}
	p.A = materialise(p.A, p.A.Type)
	if prepareBlockQuantised(p, layout) {
		return
	}
	if p.B.Kind == loop.Element && p.B.Tensor.Type == p.Operand {
		layout.stored = p.Operand
	}
	p.B = packPanels(p, layout)
	p.Attr = layout
}

// panelWidth returns the width that takes the least time for some columns, padding included.
func (s scheduler) panelWidth(columns sym.Expr) int {
	const (
		usual, wide = lineFloats, 24
		widePenalty = 1.05 // The wide tile is taken only where it saves more than this in padding.
	)
	lanes := s.caps.VectorLanes
	n, known := columns.Int()
	switch {
	case lanes >= usual:
		return lanes
	case known && n <= usual/2:
		return max(usual/2, lanes)
	case known && widePenalty*float64(roundUp(n, wide)) < float64(roundUp(n, usual)):
		return wide
	}
	return usual
}

// packPanels returns B as an element of its packed copy.
func packPanels(p *loop.Product, layout panelLayout) *loop.Expr {
	columns := sym.Count(p.Columns)
	width := sym.Const(layout.width)
	b := p.B
	if b.Kind == loop.Element && b.IsConstant() {
		b = cmp.Or(b.Tensor.Copied(), b.Tensor).At(b.Index...)
	}
	shape := slices.Concat(sym.Sizes(p.Batch), []sym.Expr{columns.CeilDiv(width)}, sym.Sizes(p.Depth), []sym.Expr{width})
	packed := loop.Map(layout.stored, shape, func(i []sym.Expr) *loop.Expr {
		batch, panel, depth := i[:len(p.Batch)], i[len(p.Batch)], i[len(p.Batch)+1:len(i)-1]
		column := panel.Mul(width).Add(last(i))
		point := slices.Concat(batch, sym.Unflatten(column, sym.Sizes(p.Columns)), depth)
		value := b.Substitute(sym.Bind(slices.Concat(p.Batch, p.Columns, p.Depth), point))
		if value.Type == tensor.Float32 && p.B.IsConstant() {
			value = loop.FlushSubnormal(value)
		}
		return loop.If(loop.Below(column, columns), value, value.Like(0))
	})
	packed.Name = "packed"
	column := sym.Flatten(sym.Exprs(p.Columns), sym.Sizes(p.Columns))
	panel, inPanel := []sym.Expr{column.Div(width)}, []sym.Expr{column.Mod(width)}
	index := slices.Concat(sym.Exprs(p.Batch), panel, sym.Exprs(p.Depth), inPanel)
	return loop.Stored(packed, loop.RowMajor(len(shape))).At(index...)
}

// materialise returns a as one unmasked element of type t, which the microkernel can broadcast from
// memory. That is possible if a is computed from one element, perhaps under the test that this lies
// inside its tensor. A copy then holds the computed values, with the padding written out as zeros.
func materialise(a *loop.Expr, t tensor.DType) *loop.Expr {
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
	valueOf := func(other *loop.Expr) *loop.Expr { return loop.Replacing(element, other).Expr(value) }
	if len(valueOf(loop.NewPlaceholder(element.Type, nil)).Indices()) > 0 {
		return a // It varies by more than the one element.
	}
	if when != nil && when.Key() != loop.Inside(element.Index, x.Shape).Key() {
		return a
	}
	shape := slices.Clone(x.Shape)
	index := slices.Clone(element.Index)
	padding := make([]sym.Expr, x.Rank()) // before the first element
	if when != nil {
		for axis, i := range index {
			padding[axis] = sym.Max(i.Lower().MulInt(-1), sym.Expr{})
			index[axis] = i.Add(padding[axis])
			shape[axis] = sym.Max(shape[axis], i.Upper().AddInt(1)).Add(padding[axis])
		}
	}
	order := memoryOrder(x)
	// Runs cannot see the source of a constant, which may be a Fixed input.
	if value.IsConstant() || !element.IsConstant() {
		x = cmp.Or(x.Copied(), x)
	}
	const fewChannels = 4 // Interleaving so few, as an image's three, would cost more than it saves.
	if x.Rank() > 0 && x.Strides != nil && sym.AtMost(x.Shape[last(order)], sym.Const(fewChannels)) {
		order = memoryOrder(x)
	}
	padded := loop.Map(t, shape, func(i []sym.Expr) *loop.Expr {
		source := make([]sym.Expr, len(i))
		for axis := range i {
			source[axis] = i[axis].Sub(padding[axis])
		}
		return loop.If(loop.Inside(source, x.Shape), valueOf(x.At(source...)), a.Like(0))
	})
	padded.Name = "padded"
	return loop.Stored(padded, order).At(index...)
}

// memoryOrder returns x's axes from the outermost in memory, as far as that is known.
func memoryOrder(x *loop.Tensor) []int {
	if x.Rank() > 2 && sym.EqualAll(x.Strides, loop.OrderedStrides(x.Shape, loop.ChannelsLast(x.Rank()))) {
		return loop.ChannelsLast(x.Rank())
	}
	return loop.RowMajor(x.Rank())
}
