package gpu

import (
	"cmp"
	"slices"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/tensor"
)

// prepareBytes does once, for a quantised product with constant weights, what
// byteGemm would do in each run: it lays the weights along the depth, and sums them.
func (s scheduler) prepareBytes(p *loop.Product) {
	a, b, ok := byteOperands(s.caps, p)
	if !ok || len(p.Rows) == 0 || len(p.Columns) == 0 || !p.B.IsConstant() || !slices.Equal(b.outer, p.Columns) {
		return
	}
	image, _, isPlain := a.stored().Read()
	weights := b.stored()
	size, fixed := last(p.Depth).Size.Int()
	if !isPlain || weights.Kind != loop.Element || !fixed {
		return
	}
	if size%(chunkBytes/2) != 0 {
		if blocks, ok := newSpaceToDepth(a, image, p.Depth); ok {
			a, b = blocks.image(a), blocks.weights(p, b)
			p.Depth = blocks.depth()
		}
	} else if !isStoredAlong(weights, last(p.Depth)) {
		b.Code = tabulate(b.Type, slices.Concat(p.Batch, p.Columns, p.Depth), b.uncopied())
	}
	p.A = masked(a.mask, a.Expr())
	p.B = b.Expr()
	order := slices.Concat(p.Depth, p.Batch, p.Rows, p.Columns)
	if !isZeroLiteral(a.Zero) {
		p.Auxiliary = []*loop.Expr{sumUnderMask(a, b, p.Depth, func(value *loop.Expr, over []*sym.Var) *loop.Expr {
			return tabulateSum(order, value, over)
		})}
	}
	if a.isFlipped {
		p.Auxiliary = append(p.Auxiliary, tabulateSum(order, b.Code, p.Depth))
	}
}

// uncopied returns the code of constant weights, read from the original if they are a copy, which is then not made.
func (o byteOperand) uncopied() *loop.Expr {
	element := o.stored()
	return cmp.Or(element.Tensor.Copied(), element.Tensor).At(element.Index...).Convert(tensor.Int32)
}

// tabulate returns the int32 value, read from a packed tensor of type t that has an axis for each of vars.
func tabulate(t tensor.DType, vars []*sym.Var, value *loop.Expr) *loop.Expr {
	table := loop.Map(t, sym.Sizes(vars), func(i []sym.Expr) *loop.Expr {
		return value.Substitute(sym.Bind(vars, i)).Convert(t)
	})
	return loop.Stored(table, loop.RowMajor(len(vars))).At(sym.Exprs(vars)...).Convert(tensor.Int32)
}

// tabulateSum returns the sum of value over some indices, read from a tensor that has the others in the given order.
func tabulateSum(order []*sym.Var, value *loop.Expr, over []*sym.Var) *loop.Expr {
	if len(over) == 0 {
		return value
	}
	sum := loop.Sum(sym.Sizes(over), func(k []sym.Expr) *loop.Expr { return value.Substitute(sym.Bind(over, k)) })
	isUnused := func(v *sym.Var) bool { return !sum.DependsOn(v) }
	return tabulate(tensor.Int32, slices.DeleteFunc(slices.Clone(order), isUnused), sum)
}

// spaceToDepth regroups an image whose channels make no aligned run, such as the three of a
// photograph. The channels of as many pixels as a window strides over become those of one pixel,
// padded to whole chunks: a 7x7 window with a stride of 2 becomes a 4x4 one over 16 channels.
// The copy has its borders written out as the zero point, so the product needs no mask.
type spaceToDepth struct {
	element *loop.Expr
	cuts    []depthCut
	channel *sym.Var // of the new pixel
}

// depthCut writes an index of the depth as step*block + within, where within is below count.
type depthCut struct {
	index, block *sym.Var
	axis         int // of the image, which index moves along
	step, count  int
}

// newSpaceToDepth reports false if the image is not read in windows, or if the depth would more than double.
func newSpaceToDepth(a byteOperand, element *loop.Expr, depth []*sym.Var) (s spaceToDepth, ok bool) {
	const mostGrowth = 2
	sizes, fixed := sym.Ints(sym.Sizes(depth))
	isPadding := a.mask == nil || a.mask.Key() == loop.Inside(element.Index, element.Tensor.Shape).Key()
	if !fixed || !isPadding || len(a.Zero.Indices()) > 0 || slices.ContainsFunc(element.Index, isIrregular) {
		return s, false
	}
	s.element = element
	terms, blocks, channels := 1, 1, 1
	for i, index := range depth {
		cut, ok := cutDepth(element, index, sizes[i], depth)
		if !ok {
			return s, false
		}
		if i < len(depth)-1 && last(sizes) > chunkBytes/2 { // The channels alone nearly fill their chunks.
			cut.step, cut.count = 1, 1
		}
		cut.block = sym.NewIndex("block", sym.Const(ceilDiv(sizes[i], cut.step)))
		s.cuts = append(s.cuts, cut)
		terms *= sizes[i]
		blocks *= ceilDiv(sizes[i], cut.step)
		channels *= cut.count
	}
	channels = roundUp(channels, chunkBytes)
	s.channel = sym.NewIndex("channel", sym.Const(channels))
	return s, blocks*channels <= mostGrowth*roundUp(terms, chunkBytes)
}

// cutDepth cuts index at the stride of the windows. It must move along one axis of the element, by single steps.
func cutDepth(element *loop.Expr, index *sym.Var, size int, depth []*sym.Var) (cut depthCut, ok bool) {
	moves := func(i sym.Expr) bool { return i.DependsOn(index) }
	axis := slices.IndexFunc(element.Index, moves)
	if axis < 0 || slices.ContainsFunc(element.Index[axis+1:], moves) {
		return cut, false
	}
	step, rest, linear := element.Index[axis].Linear(index)
	_, terms := rest.Terms()
	if !linear || !step.Is(1) || rest.DependsOn(depth...) || len(terms) > 1 {
		return cut, false
	}
	stride := size
	if len(terms) == 1 {
		stride = terms[0].Coefficient
	}
	return depthCut{index: index, axis: axis, step: stride, count: min(stride, size)}, true
}

// isIrregular reports whether an index comes from data, or may fall below its constant term.
func isIrregular(index sym.Expr) bool {
	origin, _ := index.Terms()
	return loop.IsComputed(index) || !index.AddInt(-origin).IsNonNegative()
}

func (s spaceToDepth) depth() []*sym.Var {
	var depth []*sym.Var
	for _, cut := range s.cuts {
		depth = append(depth, cut.block)
	}
	return sym.Varying(append(depth, s.channel))
}

// within returns where a channel of the new pixel lies along each cut, and whether it is more than padding.
// The image's own channels go first, so that neighbouring threads read neighbouring pixels of a plane.
func (s spaceToDepth) within(channel sym.Expr) (within []sym.Expr, isUsed *loop.Expr) {
	own := last(s.cuts)
	counts := sym.Consts(own.count)
	for _, cut := range s.cuts[:len(s.cuts)-1] {
		counts = append(counts, sym.Const(cut.count))
	}
	within = sym.Unflatten(channel, counts)
	return append(within[1:], within[0]), loop.Below(channel, sym.Product(counts))
}

// image returns a, read from the regrouped copy.
func (s spaceToDepth) image(a byteOperand) byteOperand {
	x := s.element.Tensor
	index := slices.Clone(s.element.Index)
	shape := slices.Clone(x.Shape)
	origins := make([]int, len(index))
	for axis := range index { // A window of one tap has no cut, but may lie in the border too.
		origins[axis], _ = index[axis].Terms()
		index[axis] = index[axis].AddInt(-origins[axis])
	}
	for _, cut := range s.cuts {
		index[cut.axis] = index[cut.axis].Sub(cut.index.Expr()).DivInt(cut.step).Add(cut.block.Expr())
	}
	for axis := range index {
		shape[axis] = index[axis].Upper().AddInt(1)
	}
	regrouped := loop.Map(a.Type, append(shape, s.channel.Size), func(i []sym.Expr) *loop.Expr {
		from := slices.Clone(i[:len(shape)])
		within, isUsed := s.within(last(i))
		for n, cut := range s.cuts {
			from[cut.axis] = from[cut.axis].MulInt(cut.step).Add(within[n])
		}
		for axis, origin := range origins {
			from[axis] = from[axis].AddInt(origin)
		}
		return loop.If(isUsed.And(loop.Inside(from, x.Shape)), fromInputs(x, from), a.Zero.Convert(a.Type))
	})
	regrouped = loop.Stored(regrouped, loop.RowMajor(regrouped.Rank()))
	a.Code = regrouped.At(append(index, s.channel.Expr())...).Convert(tensor.Int32)
	a.mask = nil
	return a
}

// fromInputs returns an element of x. If that follows from the program's inputs alone,
// it is computed afresh, so that x need not be stored.
func fromInputs(x *loop.Tensor, index []sym.Expr) *loop.Expr {
	def, ok := x.Def.(*loop.Mapping)
	if !ok || def.Body.Contains(loop.Fold) {
		return x.At(index...)
	}
	def.Body.Walk(func(e *loop.Expr) {
		if e.Kind == loop.Element {
			_, isInput := e.Tensor.Def.(*loop.Input)
			ok = ok && isInput
		}
	})
	if !ok {
		return x.At(index...)
	}
	return def.Body.Substitute(sym.Bind(def.Axes, index))
}

// weights returns b over the new depth, with the zero point for the terms that were added.
func (s spaceToDepth) weights(p *loop.Product, b byteOperand) byteOperand {
	within, isUsed := s.within(s.channel.Expr())
	old := sym.Bindings{}
	for n, cut := range s.cuts {
		old[cut.index] = cut.block.Expr().MulInt(cut.step).Add(within[n])
		isUsed = isUsed.And(loop.Below(old[cut.index], cut.index.Size))
	}
	code := loop.If(isUsed, b.uncopied().Substitute(old), b.Zero)
	b.Code = tabulate(b.Type, slices.Concat(p.Batch, p.Columns, s.depth()), code)
	return b
}
