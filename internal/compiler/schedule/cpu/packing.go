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
	width int // columns in a panel
	lanes int // in one register
	// packsInKernel says that there is no such copy: B is as it was, and each work item packs a panel for itself.
	packsInKernel bool
}

// fewChannels, such as an image's three, are too few for a vector to run along.
const fewChannels = 4

// Prepare packs B and pads A, unless so few sums share an element of B that the copy cannot pay.
func (s scheduler) Prepare(p *loop.Product) {
	const few = 2
	columns, columnsKnown := sym.Count(p.Columns).Int()
	rows, rowsKnown := sym.Count(p.Rows).Int()
	if columnsKnown && columns <= few || rowsKnown && rows <= few && !p.B.IsConstant() && selectorOf(p.B, p.Batch) == nil {
		return
	}
	for _, prepare := range []func(*loop.Product) bool{
		s.prepareWinograd, s.prepareIntegers, s.prepareBFloat16, s.prepareBlockQuantised, s.prepareSmallGroups,
	} {
		if prepare(p) {
			return
		}
	}
	multiplyPlanes(p)
	readColumnsInPlace(p)
	batchLeadingColumns(p, s.caps.VectorLanes)
	plan := panelLayout{width: 2, lanes: 1} // for 64-bit types that are done a lane at a time
	if p.B.Type.Bits() <= 32 {
		plan = panelLayout{width: s.sharedPanelWidth(p), lanes: s.caps.VectorLanes}
	} else if p.B.Type == tensor.Float64 && s.caps.Vectors64 {
		plan = panelLayout{width: s.caps.VectorLanes, lanes: s.caps.VectorLanes} // two registers
	}
	stored := p.B.Type
	if p.B.Kind == loop.Element && p.B.Tensor.Type == p.Operand {
		stored = p.Operand
	}
	if narrow, ok := widenedFrom(p.B); ok {
		stored = narrow
	}
	if p.A.Kind == loop.Element && p.A.Type == tensor.Float32 && p.A.IsConstant() {
		p.A = loop.FlushSubnormal(p.A)
	}
	p.A = materialise(p.A)
	packTransposed(p)
	plan = s.withPackingInKernel(p, plan)
	if !plan.packsInKernel {
		p.B = packPanels(p, stored, plan.width)
	}
	p.Attr = plan
}

// widenedFrom returns the 16-bit type of weights that have only been cast to float32. That type holds them exactly,
// and a product with few rows is as fast as it can read them.
func widenedFrom(b *loop.Expr) (tensor.DType, bool) {
	if b.Kind != loop.Element || b.Type != tensor.Float32 || !b.IsConstant() {
		return 0, false
	}
	if cast, ok := b.Tensor.Def.(*loop.Mapping); ok && b.Tensor.Type == tensor.Float32 && cast.Body.Kind == loop.Element {
		b = cast.Body
	}
	return b.Tensor.Type, b.Tensor.Type == tensor.Float16 || b.Tensor.Type == tensor.BFloat16
}

// multiplyPlanes exchanges the operands of a pointwise convolution whose input lies with its channels first.
// The filter then multiplies the planes as they are, and the copy with the channels last is not made.
func multiplyPlanes(p *loop.Product) {
	if p.A.Kind != loop.Element || p.B.Kind != loop.Element || len(p.Depth) != 1 || len(p.Rows) == 0 || p.A.IsConstant() {
		return
	}
	planes := p.A.Tensor.Copied()
	if planes == nil || planes.Strides == nil || !sym.Dot(p.A.Index, planes.Strides).MovesByOne(last(p.Rows)) {
		return
	}
	p.A, p.B = p.B, planes.At(p.A.Index...)
	p.Rows, p.Columns = p.Columns, p.Rows
}

// batchLeadingColumns makes batch indices of those columns that B does not have together in memory with
// the last ones, as the items of a batch of images. A vector then never reaches from one into the next.
func batchLeadingColumns(p *loop.Product, lanes int) {
	if p.B.Kind != loop.Element || p.B.Tensor.Strides == nil || p.B.IsConstant() {
		return
	}
	first, run := consecutiveSuffix(p.Columns, sym.Dot(p.B.Index, p.B.Tensor.Strides))
	if !sym.AtMost(run, sym.Const(2*lanes)) {
		p.Batch = slices.Concat(p.Columns[:first], p.Batch)
		p.Columns = p.Columns[first:]
	}
}

// withPackingInKernel has work items pack their own panels where that pays. With few rows, packing
// takes as long as the arithmetic, so it pays too to narrow a deep panel until it fits the cache.
func (s scheduler) withPackingInKernel(p *loop.Product, plan panelLayout) panelLayout {
	const fewRows = 64 // On a Xeon, 7 rows gained 2 to 3 times, and 48 rows up to 1.4 times.
	unit := s.narrowestPanel()
	widths := []int{plan.width}
	if sym.AtMost(sym.Count(p.Rows), sym.Const(fewRows)) {
		widths = append(widths, 2*unit)
		if liesAlong(p.B, p.Depth) { // Else so narrow a panel would take only one cache line from each page.
			widths = append(widths, unit)
		}
	}
	for _, width := range widths {
		if width <= plan.width && s.packsInKernel(p, width) {
			return panelLayout{width: width, lanes: plan.lanes, packsInKernel: true}
		}
	}
	return plan
}

// packsInKernel reports whether B changes with each run, and has so few rows to serve that a pass of
// its own through memory would cost more than packing some panels twice.
func (s scheduler) packsInKernel(p *loop.Product, width int) bool {
	// More threads do not make that pass quicker, as each must take its cache lines from all their last readers.
	const rowsPerThread = 256
	maxRows := rowsPerThread * max(s.caps.Multiprocessors, 2)
	depth, known := sym.Count(p.Depth).Int()
	fits := known && p.B.Type.Bytes(depth*width) <= s.caps.CacheBytes[1]/2
	isFew := sym.AtMost(sym.Count(p.Rows), sym.Const(maxRows))
	changes := !p.B.IsConstant() && selectorOf(p.B, p.Batch) == nil
	return fits && isFew && changes && p.B.Type.Bits() == 32 && len(p.Columns) > 0
}

// sharedPanelWidth is panelWidth, halved where there are few rows and fewer panels than threads.
// Fetching the weights is then most of the time, and no two threads should have to fetch the same.
func (s scheduler) sharedPanelWidth(p *loop.Product) int {
	const columnsPerRow = 8 // from which the rows count as few
	columns := sym.Count(p.Columns)
	width := s.panelWidth(columns)
	hasFewPanels := sym.AtMost(columns.CeilDivInt(width), sym.Const(s.caps.Multiprocessors/2))
	hasFewRows := sym.AtMost(sym.Count(p.Rows).MulInt(columnsPerRow), columns)
	if width == 4*s.caps.VectorLanes && hasFewPanels && hasFewRows {
		return width / 2
	}
	return width
}

func (s scheduler) narrowestPanel() int { return max(s.caps.VectorLanes, lineFloats/2) }

// panelWidth returns the width of the register tile that takes the least time for some columns, padding included.
func (s scheduler) panelWidth(columns sym.Expr) int {
	lanes := s.caps.VectorLanes
	n, known := columns.Int()
	unit := s.narrowestPanel()
	if lanes > lineFloats || known && n <= unit {
		return unit
	}
	// The widths in order of speed. With 16 registers a wider tile is so low that it reads much of B for its
	// arithmetic. With AVX-512, 6x64 has the fewest loads, and on a Xeon was a few per cent ahead of 8x48 and 14x32.
	widths := []int{2 * unit, 3 * unit}
	if lanes == lineFloats {
		widths = []int{4 * unit, 3 * unit, 2 * unit}
	}
	if !known {
		return 2 * unit
	}
	const worthwhileSaving = 0.05 // of the columns, padding included
	best := widths[0]
	for _, width := range widths[1:] {
		if (1+worthwhileSaving)*float64(roundUp(n, width)) < float64(roundUp(n, best)) {
			best = width
		}
	}
	return best
}

// packPanels returns B as an element of its packed copy.
func packPanels(p *loop.Product, stored tensor.DType, width int) *loop.Expr {
	b := withoutCopy(p.B)
	if b.Type == tensor.Float32 && b.IsConstant() {
		b = loop.FlushSubnormal(b)
	}
	panels := newPanels(p, stored, width, sym.Sizes(p.Depth), func(depth []sym.Expr) *loop.Expr {
		return b.Substitute(sym.Bind(p.Depth, depth))
	})
	return panels(sym.Exprs(p.Depth))
}

// packSteps is packPanels for any value over Batch, Columns and steps that are not those of the depth.
// The element that it returns serves only to find the copy, and to bound its offsets.
func packSteps(
	p *loop.Product, stored tensor.DType, width int, steps []sym.Expr, value func(step []sym.Expr) *loop.Expr,
) *loop.Expr {
	k := sym.Flatten(sym.Exprs(p.Depth), sym.Sizes(p.Depth))
	someStep := make([]sym.Expr, len(steps))
	for axis, size := range steps {
		someStep[axis] = sym.Min(k, size.AddInt(-1))
	}
	return newPanels(p, stored, width, steps, value)(someStep)
}

// newPanels defines a copy [batch..., panel, steps..., column in the panel] that is padded with
// zeros, and returns the function that reads it at the product's Batch and Columns.
func newPanels(
	p *loop.Product, stored tensor.DType, width int, steps []sym.Expr, value func(step []sym.Expr) *loop.Expr,
) func(step []sym.Expr) *loop.Expr {
	columns := sym.Count(p.Columns)
	matrices := p.Batch
	selector := selectorOf(value(make([]sym.Expr, len(steps))), p.Batch)
	if selector != nil {
		matrices = []*sym.Var{selector}
	}
	shape := slices.Concat(sym.Sizes(matrices), []sym.Expr{columns.CeilDivInt(width)}, steps, sym.Consts(width))
	packed := loop.Map(stored, shape, func(i []sym.Expr) *loop.Expr {
		batch, panel, step := i[:len(matrices)], i[len(matrices)], i[len(matrices)+1:len(i)-1]
		column := panel.MulInt(width).Add(last(i))
		element := value(step).Substitute(sym.Bind(p.Columns, sym.Unflatten(column, sym.Sizes(p.Columns))))
		if selector != nil {
			element = selecting(element, selector, batch[0])
		} else {
			element = element.Substitute(sym.Bind(p.Batch, batch))
		}
		return loop.If(loop.Below(column, columns), element, element.Like(0))
	})
	packed.Name = "packed"
	packed = loop.Stored(packed, loop.RowMajor(len(shape)))
	column := sym.Flatten(sym.Exprs(p.Columns), sym.Sizes(p.Columns))
	panel, inPanel := []sym.Expr{column.DivInt(width)}, []sym.Expr{column.ModInt(width)}
	return func(step []sym.Expr) *loop.Expr {
		return packed.At(slices.Concat(sym.Exprs(matrices), panel, step, inPanel)...)
	}
}

// selectorOf returns the index by which data picks one of several constant matrices for b, as a mixture
// of experts does, or nil. Those matrices are packed once each, and not for each use in each run.
func selectorOf(b *loop.Expr, batch []*sym.Var) (selector *sym.Var) {
	b.Walk(func(part *loop.Expr) {
		for _, index := range part.Index {
			for a := range index.Atoms() {
				if a.Kind != sym.Unknown {
					continue
				}
				if source, ok := a.Var.Data.(*loop.Expr); ok && source.Kind == loop.Element && isSubset(source.Indices(), batch) {
					selector = a.Var
				}
			}
		}
	})
	if selector == nil {
		return nil
	}
	_, isFixed := selector.Size.Int()
	one := selecting(b, selector, sym.NewIndex("matrix", selector.Size).Expr())
	if !isFixed || !one.IsConstant() || one.DependsOn(batch...) {
		return nil
	}
	return selector
}

func isSubset(some, all []*sym.Var) bool {
	return !slices.ContainsFunc(some, func(v *sym.Var) bool { return !slices.Contains(all, v) })
}

// selecting returns b where its selector has the given value.
func selecting(b *loop.Expr, selector *sym.Var, matrix sym.Expr) *loop.Expr {
	source := selector.Data.(*loop.Expr)
	return loop.Replacing(source, loop.Number(source.Type, matrix)).Expr(b)
}

// withoutCopy returns e, read from the original if it is an element of a constant's copy, which is then not made.
// The original may be a Fixed input, which runs cannot read, so only constants may be computed from the result.
func withoutCopy(e *loop.Expr) *loop.Expr {
	if e.Kind != loop.Element || !e.IsConstant() {
		return e
	}
	return cmp.Or(e.Tensor.Copied(), e.Tensor).At(e.Index...)
}

// isZeroPadding reports whether when, which may be nil, tests only that an element lies inside its tensor.
func isZeroPadding(when, element *loop.Expr) bool {
	return when == nil || when.Key() == loop.Inside(element.Index, element.Tensor.Shape).Key()
}

// materialise returns a as one unmasked element of its own type, which the microkernel can broadcast from
// memory. That is possible if a is computed from one element, perhaps under the test that this lies
// inside its tensor. A copy then holds the computed values, with the padding written out as zeros.
func materialise(a *loop.Expr) *loop.Expr {
	value, when, _ := a.Read()
	var element *loop.Expr
	value.Walk(func(e *loop.Expr) {
		if e.Kind == loop.Element && len(e.Indices()) > 0 {
			element = e
		}
	})
	if element == nil || a == element && element.Tensor.Type == a.Type || !isZeroPadding(when, element) {
		return a
	}
	valueOf := func(other *loop.Expr) *loop.Expr { return loop.Replacing(element, other).Expr(value) }
	if len(valueOf(loop.NewPlaceholder(element.Type, nil)).Indices()) > 0 {
		return a // It varies by more than the one element.
	}
	x := element.Tensor
	order := memoryOrder(x)
	// Runs cannot see the source of a constant, which may be a Fixed input.
	if value.IsConstant() || !element.IsConstant() {
		x = cmp.Or(x.Copied(), x)
	}
	// Interleaving a few channels would cost more than it saves.
	if x.Rank() > 0 && x.Strides != nil && sym.AtMost(x.Shape[last(order)], sym.Const(fewChannels)) {
		order = memoryOrder(x)
	}
	var padding *loop.Expr
	if when != nil {
		padding = a.Like(0)
	}
	return paddedCopy(a.Type, x.Shape, order, element.Index, func(i []sym.Expr) *loop.Expr {
		return valueOf(x.At(i...))
	}, padding)
}

// paddedCopy stores the tensor of the given shape and values, in the given order, and returns its element
// at index. Unless padding is nil, index may lie outside the shape, and the copy holds padding there.
func paddedCopy(
	t tensor.DType, shape []sym.Expr, order []int, index []sym.Expr,
	value func(index []sym.Expr) *loop.Expr, padding *loop.Expr,
) *loop.Expr {
	paddedShape := slices.Clone(shape)
	index = slices.Clone(index)
	before := make([]sym.Expr, len(shape))
	if padding != nil {
		for axis, i := range index {
			before[axis] = sym.Max(i.Lower().MulInt(-1), sym.Expr{})
			index[axis] = i.Add(before[axis])
			paddedShape[axis] = sym.Max(shape[axis], i.Upper().AddInt(1)).Add(before[axis])
		}
	}
	padded := loop.Map(t, paddedShape, func(i []sym.Expr) *loop.Expr {
		if padding == nil {
			return value(i)
		}
		source := make([]sym.Expr, len(i))
		for axis := range i {
			source[axis] = i[axis].Sub(before[axis])
		}
		return loop.If(loop.Inside(source, shape), value(source), padding)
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
