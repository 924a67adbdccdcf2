package loop

import (
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/tensor"
)

// Rounding is the last step of quantising: the code that lies nearest to Steps from Zero, saturated to Type.
type Rounding struct {
	Type  tensor.DType // an integer type of at most 16 bits
	Steps *Expr        // a float32 that is not NaN
	Zero  *Expr        // int32
}

// Adding rounder, 1.5 × 2²³, rounds a small float32 to the nearest even integer, and leaves that in its low bits.
const rounder = 3 << 22

// Expr returns the code, in the widened form of Type.
func (r Rounding) Expr() *Expr {
	excess := r.Steps.Like(rounder).Bitcast(tensor.Int32)
	return r.raised().Bitcast(tensor.Int32).Add(r.Zero.Sub(excess)).Convert(r.Type)
}

// raised returns the rounded and saturated steps, plus rounder.
func (r Rounding) raised() *Expr {
	limit := func(code *Expr) *Expr { return code.Convert(tensor.Int32).Sub(r.Zero).Convert(tensor.Float32) }
	return r.Steps.Max(limit(Lowest(r.Type))).Min(limit(Highest(r.Type))).Plus(rounder)
}

// Rounding returns the parts of e, if it is the element of a Map that rounds to bytes with a constant zero point.
// e may have been converted to int32.
func (e *Expr) Rounding() (Rounding, bool) {
	core := e
	for core.Kind == Arithmetic && core.Type.IsInteger() && core.Op != ir.Add {
		core = core.Args[0] // past the cast to the byte
	}
	steps := core
	for _, op := range []ir.Op{ir.Add, ir.Bitcast, ir.Add, ir.Min, ir.Max} {
		if steps.Op != op || steps.Kind != Arithmetic {
			return Rounding{}, false
		}
		steps = steps.Args[0]
	}
	if steps.Type != tensor.Float32 || core.Type != tensor.Int32 || core.Args[1].Kind != Literal {
		return Rounding{}, false
	}
	zero := core.Args[1].Add(steps.Like(rounder).Bitcast(tensor.Int32))
	for _, t := range []tensor.DType{tensor.Uint8, tensor.Int8} {
		r := Rounding{Type: t, Steps: steps, Zero: zero}
		if code := r.Expr().Cast(t); code.key == e.key || code.Convert(tensor.Int32).key == e.key {
			return r, true
		}
	}
	return Rounding{}, false
}
