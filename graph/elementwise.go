package graph

import (
	"math"

	"github.com/weft/weft/internal/compiler/node"
	"github.com/weft/weft/op"
	"github.com/weft/weft/tensor"
)

// Scalar returns a constant of no axes. A float type rounds value; any other must hold it exactly.
func (g *Graph) Scalar(t tensor.DType, value float64) Expr {
	x, err := tensor.Scalar(value).Convert(t)
	if err != nil {
		return g.failf("the scalar is %v; it must be a value of type %v", value, t)
	}
	return g.Constant(x)
}

// Like returns value as a scalar of x's type. It gives every operator a scalar
// form, as in x.Less(x.Like(0.5)) or x.Like(1).Div(x).
func (x Expr) Like(value float64) Expr {
	g, ok := graphOf(x)
	if !ok {
		return Expr{graph: g}
	}
	return g.Scalar(x.value.Elem, value)
}

// Scale returns x * factor.
func (x Expr) Scale(factor float64) Expr { return x.ScaleBias(factor, math.Copysign(0, -1)) } // Adding -0 changes no bits.

// Offset returns x + bias.
func (x Expr) Offset(bias float64) Expr { return x.ScaleBias(1, bias) }

// ScaleBias returns x*scale + bias. It fuses into the operator that follows, as [op.ScaleBias] does.
func (x Expr) ScaleBias(scale, bias float64) Expr {
	return x.apply(op.Identity{ScaleBias: &op.ScaleBias{Scale: scale, Bias: bias}})
}

// Cast converts x to type t, as [op.Cast] says.
func (x Expr) Cast(t tensor.DType) Expr { return x.applyAs(node.Type{Elem: t}, op.Cast{}) }

// Where returns a where x is true or non-zero, and b elsewhere.
func (x Expr) Where(a, b Expr) Expr { return x.apply(op.If{}, a, b) }

// Clip returns x held within [low, high].
func (x Expr) Clip(low, high float64) Expr {
	return x.apply(op.Clip{Min: op.Float(low), Max: op.Float(high)})
}

// Threshold returns x, but no less than low.
func (x Expr) Threshold(low float64) Expr { return x.apply(op.Threshold{Min: low}) }

// PowScalar returns x to the power of exponent.
func (x Expr) PowScalar(exponent float64) Expr { return x.apply(op.ConstantPow{Exponent: exponent}) }

// Round returns x rounded to a whole number.
func (x Expr) Round(mode op.RoundingMode) Expr { return x.apply(op.Round{RoundingMode: mode}) }

// IsInfinity returns whether x is one of the infinities that mode names.
func (x Expr) IsInfinity(mode op.InfinityMode) Expr {
	return x.apply(op.IsInfinity{InfinityMode: mode})
}

// NotEqual returns whether x != y, which holds for NaN.
func (x Expr) NotEqual(y Expr) Expr { return x.Equal(y).Not() }

// Add returns x + y.
func (x Expr) Add(y Expr) Expr { return x.apply(op.Add{}, y) }

// Sub returns x - y.
func (x Expr) Sub(y Expr) Expr { return x.apply(op.Subtract{}, y) }

// Mul returns x * y.
func (x Expr) Mul(y Expr) Expr { return x.apply(op.Multiply{}, y) }

// Div returns x / y. Integers truncate toward zero.
func (x Expr) Div(y Expr) Expr { return x.apply(op.Divide{}, y) }

// Mod returns the remainder of x / y with the sign of x, as Go's % does.
func (x Expr) Mod(y Expr) Expr { return x.apply(op.ModulusTruncate{}, y) }

// ModFloor returns the remainder of x / y with the sign of y, as Python's % does.
func (x Expr) ModFloor(y Expr) Expr { return x.apply(op.ModulusFloor{}, y) }

// Pow returns x to the power of y.
func (x Expr) Pow(y Expr) Expr { return x.apply(op.Pow{}, y) }

// Max returns the larger of x and y, or NaN if either is.
func (x Expr) Max(y Expr) Expr { return x.apply(op.Max{}, y) }

// Min returns the smaller of x and y, or NaN if either is.
func (x Expr) Min(y Expr) Expr { return x.apply(op.Min{}, y) }

// Midpoint returns (x + y) / 2.
func (x Expr) Midpoint(y Expr) Expr { return x.apply(op.Mean{}, y) }

// DifferenceSquare returns (x - y) squared.
func (x Expr) DifferenceSquare(y Expr) Expr { return x.apply(op.DifferenceSquare{}, y) }

// Atan2 returns the inverse tangent of x / y, in the quadrant that math.Atan2(x, y) gives.
func (x Expr) Atan2(y Expr) Expr { return x.apply(op.AtanYX{}, y) }

// Equal returns whether x == y.
func (x Expr) Equal(y Expr) Expr { return x.apply(op.LogicalEquals{}, y) }

// Less returns whether x < y.
func (x Expr) Less(y Expr) Expr { return x.apply(op.LogicalLessThan{}, y) }

// LessOrEqual returns whether x <= y.
func (x Expr) LessOrEqual(y Expr) Expr { return x.apply(op.LogicalLessThanOrEqual{}, y) }

// Greater returns whether x > y.
func (x Expr) Greater(y Expr) Expr { return x.apply(op.LogicalGreaterThan{}, y) }

// GreaterOrEqual returns whether x >= y.
func (x Expr) GreaterOrEqual(y Expr) Expr { return x.apply(op.LogicalGreaterThanOrEqual{}, y) }

// And returns whether x and y are both true, or non-zero.
func (x Expr) And(y Expr) Expr { return x.apply(op.LogicalAnd{}, y) }

// Or returns whether x or y is true, or non-zero.
func (x Expr) Or(y Expr) Expr { return x.apply(op.LogicalOr{}, y) }

// Xor returns whether exactly one of x and y is true, or non-zero.
func (x Expr) Xor(y Expr) Expr { return x.apply(op.LogicalXor{}, y) }

// BitAnd returns x & y.
func (x Expr) BitAnd(y Expr) Expr { return x.apply(op.BitAnd{}, y) }

// BitOr returns x | y.
func (x Expr) BitOr(y Expr) Expr { return x.apply(op.BitOr{}, y) }

// BitXor returns x ^ y.
func (x Expr) BitXor(y Expr) Expr { return x.apply(op.BitXor{}, y) }

// ShiftLeft returns x << y.
func (x Expr) ShiftLeft(y Expr) Expr { return x.apply(op.BitShiftLeft{}, y) }

// ShiftRight returns x >> y.
func (x Expr) ShiftRight(y Expr) Expr { return x.apply(op.BitShiftRight{}, y) }

// Identity returns a copy of x, with the layout that the graph's policy chooses.
func (x Expr) Identity() Expr { return x.apply(op.Identity{}) }

// Neg returns -x.
func (x Expr) Neg() Expr { return x.apply(op.Negate{}) }

// Abs returns the magnitude of x.
func (x Expr) Abs() Expr { return x.apply(op.Abs{}) }

// Sign returns -1, 0 or 1 by the sign of x.
func (x Expr) Sign() Expr { return x.apply(op.Sign{}) }

// Ceil returns x rounded up.
func (x Expr) Ceil() Expr { return x.apply(op.Ceil{}) }

// Floor returns x rounded down.
func (x Expr) Floor() Expr { return x.apply(op.Floor{}) }

// Recip returns 1 / x.
func (x Expr) Recip() Expr { return x.apply(op.Recip{}) }

// Sqrt returns the square root of x.
func (x Expr) Sqrt() Expr { return x.apply(op.Sqrt{}) }

// Exp returns e to the power of x.
func (x Expr) Exp() Expr { return x.apply(op.Exp{}) }

// Log returns the natural logarithm of x.
func (x Expr) Log() Expr { return x.apply(op.Log{}) }

// Erf returns the error function of x.
func (x Expr) Erf() Expr { return x.apply(op.Erf{}) }

// Sin returns the sine of x.
func (x Expr) Sin() Expr { return x.apply(op.Sin{}) }

// Asin returns the inverse sine of x.
func (x Expr) Asin() Expr { return x.apply(op.Asin{}) }

// Sinh returns the hyperbolic sine of x.
func (x Expr) Sinh() Expr { return x.apply(op.Sinh{}) }

// Asinh returns the inverse hyperbolic sine of x.
func (x Expr) Asinh() Expr { return x.apply(op.Asinh{}) }

// Cos returns the cosine of x.
func (x Expr) Cos() Expr { return x.apply(op.Cos{}) }

// Acos returns the inverse cosine of x.
func (x Expr) Acos() Expr { return x.apply(op.Acos{}) }

// Cosh returns the hyperbolic cosine of x.
func (x Expr) Cosh() Expr { return x.apply(op.Cosh{}) }

// Acosh returns the inverse hyperbolic cosine of x.
func (x Expr) Acosh() Expr { return x.apply(op.Acosh{}) }

// Tan returns the tangent of x.
func (x Expr) Tan() Expr { return x.apply(op.Tan{}) }

// Atan returns the inverse tangent of x.
func (x Expr) Atan() Expr { return x.apply(op.Atan{}) }

// Tanh returns the hyperbolic tangent of x.
func (x Expr) Tanh() Expr { return x.apply(op.Tanh{}) }

// Atanh returns the inverse hyperbolic tangent of x.
func (x Expr) Atanh() Expr { return x.apply(op.Atanh{}) }

// IsNaN returns whether x is NaN.
func (x Expr) IsNaN() Expr { return x.apply(op.IsNaN{}) }

// Not returns whether x is false, or zero.
func (x Expr) Not() Expr { return x.apply(op.LogicalNot{}) }

// BitNot returns x with every bit inverted.
func (x Expr) BitNot() Expr { return x.apply(op.BitNot{}) }

// BitCount returns how many bits of x are 1, as uint8.
func (x Expr) BitCount() Expr { return x.apply(op.BitCount{}) }
