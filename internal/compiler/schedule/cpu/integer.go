package cpu

import (
	"cmp"
	"math"
	"slices"

	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/tensor"
)

// wordBytes is the size of a lane, in which a dot product finds several steps of the depth.
const wordBytes = 4

// integerOperand is one side of a product of integers: code - zero where inside holds, and 0 elsewhere.
type integerOperand struct {
	loop.Quantisation
	inside *loop.Expr // nil for everywhere
}

func asIntegerOperand(e *loop.Expr, depth []*sym.Var) (o integerOperand, ok bool) {
	e, o.inside, _ = e.Read()
	o.Quantisation, ok = e.Quantisation()
	return o, ok && o.Scale == nil && !o.Zero.DependsOn(depth...)
}

// shiftTo returns what must be added to the codes for them to fit an 8-bit type.
func (o integerOperand) shiftTo(t tensor.DType) *loop.Expr {
	switch {
	case o.Type.IsSigned() == t.IsSigned():
		return int32Of(0)
	case t.IsSigned():
		return int32Of(math.MinInt8)
	}
	return int32Of(-math.MinInt8)
}

// storedCode returns the code without the conversion that makes an unsigned element an int32.
func (o integerOperand) storedCode() *loop.Expr {
	if o.Code.Kind == loop.Arithmetic && o.Code.Op == ir.Convert {
		return o.Code.Args[0]
	}
	return o.Code
}

func int32Of(n int) *loop.Expr { return loop.Int(tensor.Int32, int64(n)) }

func isZero(e *loop.Expr) bool { return e.Kind == loop.Literal && e.Bits == 0 }

// prepareIntegers reports whether p multiplies 8-bit integers, and if so prepares it for dot products
// of the codes themselves. As in gemmlowp, the zero points za and zb are taken out of the inner loop:
//
//	Σ (a - za)(b - zb) = Σ ab - za Σ b - zb Σ (a - za)
//
// Every sum is exact modulo 2³².
func (s scheduler) prepareIntegers(p *loop.Product) bool {
	a, aIsInteger := asIntegerOperand(p.A, p.Depth)
	b, bIsInteger := asIntegerOperand(p.B, p.Depth)
	if !aIsInteger || !bIsInteger || b.inside != nil {
		return false
	}
	plan := s.integerPlan(p)
	packedA := tensor.Uint8
	if plan.dot == ir.DotS8S8 {
		packedA = tensor.Int8
	}
	aShift := a.shiftTo(packedA)
	plan.flipsSigns = !isZero(aShift)
	bShift := b.shiftTo(tensor.Int8)
	if plan.dot == ir.DotS16 {
		bShift = b.Zero.Neg() // 16 bits have room for the difference.
	}
	bCode := b.storedCode()
	if bShift.IsConstant() {
		bCode = withoutCopy(bCode)
	}
	bCode = bCode.Convert(tensor.Int32).Add(bShift)

	correction := int32Of(0)
	if za := a.Zero.Add(aShift); !isZero(za) {
		correction = timesSums(za.Neg(), bCode, slices.Concat(p.Batch, p.Columns), p.Depth)
	}
	if zb := b.Zero.Add(bShift); plan.dot != ir.DotS16 && !isZero(zb) {
		correction = correction.Add(timesSums(zb.Neg(), p.A, slices.Concat(p.Batch, p.Rows), p.Depth))
	}

	depth := p.Depth
	depthSizes := sym.Sizes(depth)
	if pixels := pixelsAsWords(a, depth); pixels != nil {
		plan.element = tensor.Int32
		depthSizes[len(depth)-1] = sym.Const(wordBytes)
		p.A = pixels
		p.Depth = depth[:len(depth)-1]
	} else {
		p.A = alongMemory(a.storedCode(), last(depth))
		if a.inside != nil {
			p.A = loop.If(a.inside, p.A, p.A.Like(0))
		}
	}
	p.B = packWords(p, plan, func(k sym.Expr) *loop.Expr { return atDepthOrZero(bCode, depth, depthSizes, k) })
	p.Auxiliary = []*loop.Expr{paddingAt: a.Zero, correctionAt: correction}
	p.Attr = plan
	return true
}

// integerPlan chooses the instructions for a product of bytes.
func (s scheduler) integerPlan(p *loop.Product) wordPlan {
	// Without a dot product of bytes, x86 has only one that saturates, so the bytes are widened.
	plan := wordPlan{element: tensor.Uint8, dot: cmp.Or(s.caps.ByteDot, ir.DotS16)}
	plan.width = s.panelWidth(sym.Count(p.Columns))
	product, hasTiles := s.caps.TileProductOf(tensor.Uint8, tensor.Int8)
	// On a Xeon, a depth of one matrix instruction did not repay the trip of the sums through memory.
	if hasTiles && plan.dot == ir.DotU8S8 && !sym.AtMost(sym.Count(p.Depth), sym.Const(product.K)) {
		plan.useTiles(product, sym.Count(p.Columns))
	}
	return plan
}

// atDepthOrZero returns e at position k of the depth, once that is padded with zeros to the given sizes and beyond.
func atDepthOrZero(e *loop.Expr, depth []*sym.Var, sizes []sym.Expr, k sym.Expr) *loop.Expr {
	point := make([]sym.Expr, len(sizes))
	for axis := len(sizes) - 1; axis > 0; axis-- {
		point[axis] = k.Mod(sizes[axis])
		k = k.Div(sizes[axis])
	}
	point[0] = k
	return loop.If(loop.Inside(point, sym.Sizes(depth)), e.Substitute(sym.Bind(depth, point)), e.Like(0))
}

// timesSums returns factor times the sum of e over the depth, at the point of vars. The sums are stored,
// and so is the whole if it is constant.
func timesSums(factor, e *loop.Expr, vars, depth []*sym.Var) *loop.Expr {
	sums := loop.Map(tensor.Int32, sym.Sizes(vars), func(i []sym.Expr) *loop.Expr {
		return loop.Sum(sym.Sizes(depth), func(k []sym.Expr) *loop.Expr {
			return e.Substitute(sym.Bind(slices.Concat(vars, depth), slices.Concat(i, k)))
		})
	})
	sums.Name = "sums"
	if factor.Kind != loop.Literal {
		return loop.Stored(sums, loop.RowMajor(len(vars))).At(sym.Exprs(vars)...).Mul(factor)
	}
	scaled := loop.Map(tensor.Int32, sums.Shape, func(i []sym.Expr) *loop.Expr { return sums.At(i...).Mul(factor) })
	scaled.Name = sums.Name
	return loop.Stored(scaled, loop.RowMajor(len(vars))).At(sym.Exprs(vars)...)
}

// alongMemory returns e. If that is an element of a tensor with no layout yet, the depth becomes its innermost axis.
func alongMemory(e *loop.Expr, depth *sym.Var) *loop.Expr {
	if e.Kind != loop.Element || e.Tensor.Strides != nil {
		return e
	}
	axis := slices.IndexFunc(e.Index, func(i sym.Expr) bool { return i.MovesByOne(depth) })
	if _, computed := e.Tensor.Def.(*loop.Mapping); computed && axis >= 0 {
		others := slices.Delete(loop.RowMajor(e.Tensor.Rank()), axis, axis+1)
		loop.Stored(e.Tensor, append(others, axis))
	}
	return e
}

// pixelsAsWords returns A as an element of a padded copy with one word for each pixel, if it is an
// image of a few channels. A row of taps is then one run of words. It returns nil for any other A.
func pixelsAsWords(a integerOperand, depth []*sym.Var) *loop.Expr {
	element, channel := a.storedCode(), last(depth)
	channels, known := channel.Size.Int()
	if element.Kind != loop.Element || len(depth) < 2 || !known || channels > wordBytes || len(a.Zero.Indices()) > 0 {
		return nil
	}
	x := element.Tensor
	axis := slices.IndexFunc(element.Index, channel.Expr().Equal)
	if axis < 0 || !x.Shape[axis].Is(channels) || !isZeroPadding(a.inside, element) {
		return nil
	}
	code := x.At
	if def, computed := x.Def.(*loop.Mapping); computed && !element.IsConstant() {
		// x need not be stored, which would interleave its channels a byte at a time.
		code = func(i ...sym.Expr) *loop.Expr { return def.Body.Substitute(sym.Bind(def.Axes, i)) }
	}
	word := func(pixel []sym.Expr) *loop.Expr {
		return joinFields(channels, 8, func(c int) *loop.Expr { return code(loop.Replace(pixel, axis, sym.Const(c))...) })
	}
	padding := joinFields(channels, 8, func(int) *loop.Expr { return a.Zero })
	shape := loop.Replace(x.Shape, axis, sym.Const(1))
	index := loop.Replace(element.Index, axis, sym.Expr{})
	return paddedCopy(tensor.Int32, shape, loop.RowMajor(x.Rank()), index, word, padding)
}

// joinFields returns the word that holds the low bits of count integers, the first lowest.
func joinFields(count, bits int, field func(i int) *loop.Expr) *loop.Expr {
	word := int32Of(0)
	for i := range count {
		low := field(i).Convert(tensor.Int32).And(int32Of(1<<bits - 1))
		word = word.Or(loop.Apply(ir.Shl, low, int32Of(i*bits)))
	}
	return word
}

// accumulate is Scope.Accumulate, but multiplies two 8-bit integers less their zero points with
// a dot product of int16, which is quicker than a multiplication of int32 and an addition.
func (b *builder) accumulate(s *emit.Scope, combine ir.Op, total *ir.Value, term *loop.Expr) *ir.Value {
	if combine != ir.Add || term.Kind != loop.Arithmetic || term.Op != ir.Mul {
		return s.Accumulate(combine, total, term)
	}
	x, y := term.Args[0], term.Args[1]
	_, xIsInteger := asIntegerOperand(x, nil)
	_, yIsInteger := asIntegerOperand(y, nil)
	if !xIsInteger || !yIsInteger {
		return s.Accumulate(combine, total, term)
	}
	return b.Op(ir.DotS16, s.Value(x), b.OpInt(ir.And, s.Value(y), math.MaxUint16), total)
}
