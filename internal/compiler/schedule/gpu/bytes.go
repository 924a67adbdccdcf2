package gpu

import (
	"slices"

	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/tensor"
)

// byteProduct is a quantised product on tensor cores. They multiply the codes themselves, and
// the epilogue takes out the zero points. Where the sums run over the terms that a's mask keeps,
//
//	Σ (a - za)(b - zb) = Σ ab - zb Σ a - za Σ (b - zb)
type byteProduct struct {
	job
	nest   *loop.Nest
	before []*loop.Nest // the sums for zero points, and copies of operands
}

// byteOperand is an operand of a byteProduct.
type byteOperand struct {
	loop.Quantisation
	mask  *loop.Expr // or nil
	outer []*sym.Var

	isFlipped bool // the tile multiplies its codes as the other type of byte
}

// byteOperandOf returns e's codes, if they are integers of up to 8 bits whose zero point is the same along depth.
func byteOperandOf(e *loop.Expr, outer, depth []*sym.Var) (byteOperand, bool) {
	value, mask, _ := e.Read()
	q, ok := value.Quantisation()
	if !ok || q.Scale != nil || q.Zero.DependsOn(depth...) {
		return byteOperand{}, false
	}
	// The epilogue reads the zero point without the mask.
	return byteOperand{Quantisation: q, mask: mask, outer: outer}, mask == nil || !q.Zero.DependsOn(mask.Indices()...)
}

// byteOperands returns a product's operands, of which only a may be masked, if the device can multiply their codes.
func byteOperands(caps ir.Capabilities, p *loop.Product) (a, b byteOperand, ok bool) {
	a, isA := byteOperandOf(p.A, p.Rows, p.Depth)
	b, isB := byteOperandOf(p.B, p.Columns, p.Depth)
	if b.mask != nil {
		a, b = b, a
	}
	a.isFlipped, ok = multipliesBytes(caps, a.elem(), b.elem())
	return a, b, ok && isA && isB && b.mask == nil
}

// masked returns value, or zero where mask, which may be nil, does not hold.
func masked(mask, value *loop.Expr) *loop.Expr {
	if mask == nil {
		return value
	}
	return loop.If(mask, value, value.Like(0))
}

// elem returns the type of byte that holds the codes.
func (o byteOperand) elem() tensor.DType {
	if o.Type == tensor.Uint8 {
		return tensor.Uint8
	}
	return tensor.Int8
}

// stored returns the masked codes, as a plain element if they are one.
func (o byteOperand) stored() *loop.Expr {
	code := o.Code
	if code.Kind == loop.Arithmetic && code.Op == ir.Convert && code.Args[0].Kind == loop.Element {
		code = code.Args[0]
	}
	return masked(o.mask, code)
}

// onBytes returns the launches of a quantised product on tensor cores, or nil if it is none or too small to gain.
func (j job) onBytes(n *loop.Nest) []*emit.Launch {
	const fewTerms = 1 << 22 // which do not repay the further kernels
	const mostScratch = 5    // three sums and two copies
	terms := sym.Count(n.Points()).Mul(sym.Count(n.Product.Depth))
	if n.Product.Result.Type != tensor.Int32 || j.guards.AtMost(terms, fewTerms) || !j.canBind(n, mostScratch) {
		return nil
	}
	before, p := j.byteGemm(n)
	if p == nil {
		return nil
	}
	return append(before, p.launches(p.cheapest())...)
}

// byteGemm returns the product of n's codes, or nil, and the launches that must come before it.
func (j job) byteGemm(n *loop.Nest) (before []*emit.Launch, _ *gemm) {
	product := *n.Product
	a, b, ok := byteOperands(j.caps, &product)
	if !ok {
		return nil, nil
	}
	p := &byteProduct{job: j, nest: n}
	result := p.withoutZeroPoints(a, b)
	if !p.layOut(&product, a, b) {
		return nil, nil
	}
	for _, nest := range p.before {
		before = append(before, j.schedule(nest)...)
	}
	codes := n.StoresWith(n.Axes, product.Result, result)
	codes.Product = &product
	product.Attr = rawCodes{flipsA: a.isFlipped}
	product.Operand = tensor.Int8
	product.Auxiliary = nil
	return before, j.newGemm(codes)
}

// rawCodes is the Attr of a product whose operands are bytes in memory, laid out for tensor cores.
type rawCodes struct{ flipsA bool }

// withoutZeroPoints returns the true sum, in terms of the product's Result as the sum of the codes' products.
func (p *byteProduct) withoutZeroPoints(a, b byteOperand) *loop.Expr {
	product := p.nest.Product
	result := product.Result
	if !isZeroLiteral(b.Zero) {
		result = result.Sub(b.Zero.Mul(p.sum(masked(a.mask, a.Code), product.Depth)))
	}
	if a.isFlipped { // Even the zeros of a's mask were, so each term lacks the same multiple of b.
		result = result.Add(p.sumOfCodes(b).Times(float64(flipOffset(a.elem()))))
	}
	switch {
	case isZeroLiteral(a.Zero):
	case len(product.Auxiliary) > 0: // from prepareBytes
		result = result.Sub(a.Zero.Mul(product.Auxiliary[0]))
	default:
		result = result.Sub(a.Zero.Mul(sumUnderMask(a, b, product.Depth, p.sum)))
	}
	return result
}

// sumOfCodes returns Σ b over the whole depth, for a product whose a is flipped.
func (p *byteProduct) sumOfCodes(b byteOperand) *loop.Expr {
	if prepared := p.nest.Product.Auxiliary; len(prepared) > 0 {
		return last(prepared)
	}
	return p.sum(b.Code, p.nest.Product.Depth)
}

func isZeroLiteral(e *loop.Expr) bool { return e.Kind == loop.Literal && e.Bits == 0 }

// sumUnderMask returns Σ (b - zb) over the terms that a's mask keeps. A convolution
// sums its channels first, and then for each position the taps that lie in the image.
func sumUnderMask(a, b byteOperand, depth []*sym.Var, sum func(*loop.Expr, []*sym.Var) *loop.Expr) *loop.Expr {
	var taps, channels []*sym.Var
	for _, v := range depth {
		if a.mask != nil && a.mask.DependsOn(v) {
			taps = append(taps, v)
		} else {
			channels = append(channels, v)
		}
	}
	return sum(masked(a.mask, sum(b.Arithmetic(), channels)), taps)
}

// sum returns the sum of value over some of the depth, which a nest of its own computes.
func (p *byteProduct) sum(value *loop.Expr, over []*sym.Var) *loop.Expr {
	if len(over) == 0 {
		return value
	}
	axes := slices.DeleteFunc(slices.Concat(p.nest.Product.Depth, p.nest.Points()), func(v *sym.Var) bool {
		return !value.DependsOn(v) || slices.Contains(over, v)
	})
	total := loop.NewPlaceholder(tensor.Int32, axes)
	nest := &loop.Nest{Axes: axes, Inner: over, Reductions: []loop.Reduction{{Op: ir.Add, Body: value, Result: total}}}
	return p.store(nest, tensor.Int32, total)
}

// store has a nest write value to packed scratch memory before the product, and returns the element.
func (p *byteProduct) store(n *loop.Nest, t tensor.DType, value *loop.Expr) *loop.Expr {
	buffer := loop.NewBuffer("codes", t, sym.Count(n.Axes))
	offset := sym.Flatten(sym.Exprs(n.Axes), sym.Sizes(n.Axes))
	n.Name = p.nest.Name
	n.Step = p.nest.Step
	n.Stores = []loop.Store{{Buffer: buffer, Offset: offset, Value: value}}
	p.before = append(p.before, n)
	return buffer.At(offset)
}

// layOut gives a product its operands: bytes in aligned runs along the depth, from a copy
// if they do not lie so. It reports false if a copy would be too large.
func (p *byteProduct) layOut(product *loop.Product, a, b byteOperand) bool {
	const maxCopy = 1 << 29 // bytes
	values := []*loop.Expr{a.stored(), b.stored()}
	isAligned := p.guards.Divides(chunkBytes/2, last(product.Depth).Size)
	if !isAligned {
		count := sym.Count(product.Depth)
		padded := sym.NewIndex("depth", count.CeilDivInt(chunkBytes).MulInt(chunkBytes))
		flat := sym.Bind(product.Depth, sym.Unflatten(padded.Expr(), sym.Sizes(product.Depth)))
		for i, value := range values {
			values[i] = masked(loop.Below(padded.Expr(), count), value.Substitute(flat))
		}
		product.Depth = []*sym.Var{padded}
	}
	for i, o := range []byteOperand{a, b} {
		inPlace := operand{value: values[i], outer: o.outer, depth: product.Depth}
		if isAligned && inPlace.copyLanes(p.guards, o.elem()) > 0 {
			continue
		}
		axes := slices.Concat(product.Batch, o.outer, product.Depth)
		if !p.guards.AtMost(sym.Count(axes), maxCopy) {
			return false
		}
		values[i] = p.store(&loop.Nest{Axes: axes}, o.elem(), values[i].Convert(o.elem()))
	}
	product.A, product.B = values[0], values[1]
	product.Rows, product.Columns = a.outer, b.outer
	return true
}
