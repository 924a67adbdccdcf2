package legalise

import (
	"math"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/tensor"
)

// These passes are for hardware that rounds the product of a multiply-add. Both follow Boldo and
// Melquiond: a sum that was rounded to odd can be rounded again, and gives what one rounding would.

// WidenFMA returns k with each float32 FMA computed in float64, where a product is exact.
func WidenFMA(k *ir.Kernel) *ir.Kernel {
	return expand(k, tensor.Float32, rules{ir.FMA: (*rewriter).wideFMA})
}

// SplitFMA returns k with each FMA of type t made of sums and products that keep their rounding errors.
// It is for want of a wider type. The result may be rounded twice where those errors underflow, or an operand is huge.
func SplitFMA(k *ir.Kernel, t tensor.DType) *ir.Kernel {
	return expand(k, t, rules{ir.FMA: (*rewriter).compensatedFMA})
}

func (r *rewriter) wideFMA(args ...*ir.Value) *ir.Value {
	wide := func(x *ir.Value) *ir.Value { return r.Convert(x, tensor.Float64) }
	return r.Convert(r.sumToOdd(r.Mul(wide(args[0]), wide(args[1])), wide(args[2])), tensor.Float32)
}

func (r *rewriter) compensatedFMA(args ...*ir.Value) *ir.Value {
	a, b, c := args[0], args[1], args[2]
	product, lostInProduct := r.twoProduct(a, b)
	sum, lostInSum := r.twoSum(product, c)
	lost := r.sumToOdd(lostInProduct, lostInSum)
	sum = r.Select(r.Op(ir.And, r.isNonZero(lost), r.isFinite(lost)), r.Add(sum, lost), sum)

	// A product that only overflowed cannot cancel an infinity.
	keepsC := r.Op(ir.And, r.Op(ir.And, r.isFinite(a), r.isFinite(b)), r.equals(r.Op(ir.Abs, c), math.Inf(1)))
	return r.Select(keepsC, c, sum)
}

func (r *rewriter) isFinite(x *ir.Value) *ir.Value { return r.below(r.Op(ir.Abs, x), math.Inf(1)) }

// twoSum is Knuth's: the rounded sum, and exactly what that lacks.
func (r *rewriter) twoSum(x, y *ir.Value) (sum, lost *ir.Value) {
	sum = r.Add(x, y)
	part := r.Sub(sum, x)
	return sum, r.Add(r.Sub(x, r.Sub(sum, part)), r.Sub(y, part))
}

// twoProduct is Dekker's, and does the same for a product.
func (r *rewriter) twoProduct(x, y *ir.Value) (product, lost *ir.Value) {
	xHigh, xLow := r.halves(x)
	yHigh, yLow := r.halves(y)
	product = r.Mul(x, y)
	lost = r.Sub(r.Mul(xHigh, yHigh), product)
	lost = r.Add(lost, r.Mul(xHigh, yLow))
	lost = r.Add(lost, r.Mul(xLow, yHigh))
	return product, r.Add(lost, r.Mul(xLow, yLow))
}

// halves splits x into two numbers whose products are exact.
func (r *rewriter) halves(x *ir.Value) (high, low *ir.Value) {
	if x.Type.Elem == tensor.Float32 {
		high = r.Bitcast(r.OpInt(ir.And, r.Bitcast(x, word), -1<<12), tensor.Float32)
	} else { // Its 53 bits need Veltkamp's way, in which the low half's sign holds one.
		spread := r.times(x, 1<<27+1)
		high = r.Sub(spread, r.Sub(spread, x))
	}
	return high, r.Sub(x, high)
}

// sumToOdd returns x+y if that is exact, and else the neighbour whose last bit is set.
func (r *rewriter) sumToOdd(x, y *ir.Value) *ir.Value {
	sum, lost := r.twoSum(x, y)
	isInexact := r.isNonZero(lost)
	isTooLarge := r.Op(ir.And, isInexact, r.Op(ir.Ne, r.below(sum, 0), r.below(lost, 0)))
	toOdd := func(bits *ir.Value) *ir.Value {
		return r.Op(ir.Or, r.Sub(bits, r.Convert(isTooLarge, word)), r.Convert(isInexact, word))
	}
	if sum.Type.Elem == tensor.Float32 {
		return r.Bitcast(toOdd(r.Bitcast(sum, word)), tensor.Float32)
	}
	low := r.Op(ir.LowWord, sum)
	borrow := r.Convert(r.Op(ir.And, isTooLarge, r.OpInt(ir.Eq, low, 0)), word)
	return r.Op(ir.JoinWords, toOdd(low), r.Sub(r.Op(ir.HighWord, sum), borrow))
}
