package gpu

import (
	"slices"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/tensor"
)

// withQuickRounding returns n with the stores that quantise to bytes in a form
// that takes fewer instructions, where the device has them. No bit changes.
func (j job) withQuickRounding(n *loop.Nest) *loop.Nest {
	if !j.caps.RoundsToBytes {
		return n
	}
	var clamps []*loop.Expr
	n.Epilogue().Walk(func(e *loop.Expr) {
		if r, ok := e.Rounding(); ok && withoutNaNTest(r.Steps) != r.Steps {
			clamps = append(clamps, clampOf(e))
		}
	})
	// The outermost go first, since replacing a part changes all that holds it.
	// Only the clamp to a byte gets the quick quotient: wider codes may come from the same steps.
	for _, clamp := range slices.Backward(clamps) {
		raised, high := clamp.Args[0], clamp.Args[1]
		steps, low := raised.Args[0], raised.Args[1]
		quick := zeroForNaN(quickQuotient(withoutNaNTest(steps)))
		n = n.Rewrite(loop.Replacing(clamp, quick.Max(low).Min(high)))
	}
	quick := *n
	quick.Stores = slices.Clone(n.Stores)
	for i, store := range n.Stores {
		if r, ok := store.Value.Rounding(); ok && r.Type == store.Buffer.Type && isZeroLiteral(r.Zero) {
			quick.Stores[i].Value = saturated(r.Type, withoutNaNTest(r.Steps))
		}
	}
	return &quick
}

// clampOf returns the part of a Rounding's expression that is its steps, clamped from below and then from above.
func clampOf(code *loop.Expr) *loop.Expr {
	for code.Op != ir.Min || code.Type != tensor.Float32 {
		code = code.Args[0]
	}
	return code
}

// saturated returns the value of type t that is nearest to x, or 0 for NaN.
func saturated(t tensor.DType, x *loop.Expr) *loop.Expr {
	low := loop.Lowest(t).Convert(tensor.Int32)
	high := loop.Highest(t).Convert(tensor.Int32)
	return loop.Apply(ir.RoundEven, x).Convert(tensor.Int32).Max(low).Min(high).Convert(t)
}

// withoutNaNTest undoes zeroForNaN.
func withoutNaNTest(e *loop.Expr) *loop.Expr {
	if e.Op == ir.Select && e.Key() == zeroForNaN(e.Args[1]).Key() {
		return e.Args[1]
	}
	return e
}

func zeroForNaN(x *loop.Expr) *loop.Expr { return loop.Select(x.Eq(x), x, x.Like(0)) }

// quickQuotient returns what rounds to the same byte as e. A division by a constant becomes a product and
// a correction, which give the exact quotient (Brisebarre, Muller and Raina, 2004) where nothing overflows.
func quickQuotient(e *loop.Expr) *loop.Expr {
	const beyondBytes = 512   // a quotient that saturates, whatever the zero point
	const plainScale = 0x1p60 // within which no remainder that matters is subnormal
	if e.Kind != loop.Arithmetic || e.Op != ir.Div || e.Args[1].Kind != loop.Literal {
		return e
	}
	divisor := e.Args[1]
	if scale := ir.FloatOf(e.Type, divisor.Bits); !(scale > 1/plainScale && scale < plainScale) {
		return e
	}
	x := e.Args[0].Max(divisor.Times(-beyondBytes)).Min(divisor.Times(beyondBytes))
	reciprocal := e.Like(1).Div(divisor)
	estimate := x.Mul(reciprocal)
	remainder := loop.Apply(ir.FMA, estimate, divisor.Neg(), x)
	return loop.Apply(ir.FMA, remainder, reciprocal, estimate)
}
