package op

// Identity copies its Input, which is how a tensor changes its layout.
type Identity struct{ ScaleBias *ScaleBias }

// Abs gives the magnitude of its Input. The least signed integer stays as it is.
type Abs struct{ ScaleBias *ScaleBias }

// Ceil rounds its Input up.
type Ceil struct{ ScaleBias *ScaleBias }

// Floor rounds its Input down.
type Floor struct{ ScaleBias *ScaleBias }

// Recip gives 1/Input.
type Recip struct{ ScaleBias *ScaleBias }

// Sqrt gives the square root of its Input.
type Sqrt struct{ ScaleBias *ScaleBias }

// Exp gives e to the power of its Input.
type Exp struct{ ScaleBias *ScaleBias }

// Log gives the natural logarithm of its Input, and minus infinity for 0.
type Log struct{ ScaleBias *ScaleBias }

// Erf gives the error function of its Input.
type Erf struct{ ScaleBias *ScaleBias }

// Sin gives the sine of its Input, which is in radians.
type Sin struct{ ScaleBias *ScaleBias }

// Cos gives the cosine of its Input, which is in radians.
type Cos struct{ ScaleBias *ScaleBias }

// Tan gives the tangent of its Input, which is in radians.
type Tan struct{ ScaleBias *ScaleBias }

// Asin gives the inverse sine of its Input.
type Asin struct{ ScaleBias *ScaleBias }

// Acos gives the inverse cosine of its Input.
type Acos struct{ ScaleBias *ScaleBias }

// Atan gives the inverse tangent of its Input.
type Atan struct{ ScaleBias *ScaleBias }

// Sinh gives the hyperbolic sine of its Input.
type Sinh struct{ ScaleBias *ScaleBias }

// Cosh gives the hyperbolic cosine of its Input.
type Cosh struct{ ScaleBias *ScaleBias }

// Tanh gives the hyperbolic tangent of its Input.
type Tanh struct{ ScaleBias *ScaleBias }

// Asinh gives the inverse hyperbolic sine of its Input.
type Asinh struct{ ScaleBias *ScaleBias }

// Acosh gives the inverse hyperbolic cosine of its Input.
type Acosh struct{ ScaleBias *ScaleBias }

// Atanh gives the inverse hyperbolic tangent of its Input.
type Atanh struct{ ScaleBias *ScaleBias }

// Negate gives -Input.
type Negate struct{}

// Sign gives -1, 0 or 1 by the sign of its Input, and 0 for NaN.
type Sign struct{}

// Clip gives max(Min, min(Input, Max)), so Min wins if it exceeds Max. NaN stays NaN. A bound
// that is left out is 0; an infinite one holds nothing back.
type Clip struct {
	ScaleBias *ScaleBias
	Min, Max  Scalar
}

// Threshold gives max(Input, Min). NaN stays NaN.
type Threshold struct {
	ScaleBias *ScaleBias
	Min       float64
}

// ConstantPow raises its Input to Exponent, as [Pow] does.
type ConstantPow struct {
	ScaleBias *ScaleBias
	Exponent  float64
}

// RoundingMode says how [Round] picks a whole number.
type RoundingMode uint8

// The rounding modes.
const (
	HalvesToNearestEven RoundingMode = iota
	TowardZero
	// HalvesAwayFromZero is the mode that DirectML calls TOWARD_INFINITY.
	HalvesAwayFromZero
)

// Round rounds its Input to a whole number.
type Round struct{ RoundingMode RoundingMode }

// Cast converts its Input to the output's type, which must be declared. A float becomes an integer
// by truncation, held within the type's range, and NaN becomes 0. A narrower integer keeps the low
// bits. A narrower float is the nearest, with ties to even. A bool is true for anything but 0.
type Cast struct{}

func (Identity) operator()    {}
func (Abs) operator()         {}
func (Ceil) operator()        {}
func (Floor) operator()       {}
func (Recip) operator()       {}
func (Sqrt) operator()        {}
func (Exp) operator()         {}
func (Log) operator()         {}
func (Erf) operator()         {}
func (Sin) operator()         {}
func (Cos) operator()         {}
func (Tan) operator()         {}
func (Asin) operator()        {}
func (Acos) operator()        {}
func (Atan) operator()        {}
func (Sinh) operator()        {}
func (Cosh) operator()        {}
func (Tanh) operator()        {}
func (Asinh) operator()       {}
func (Acosh) operator()       {}
func (Atanh) operator()       {}
func (Negate) operator()      {}
func (Sign) operator()        {}
func (Clip) operator()        {}
func (Threshold) operator()   {}
func (ConstantPow) operator() {}
func (Round) operator()       {}
func (Cast) operator()        {}

func (Identity) activation() {}
func (Tanh) activation()     {}
func (Clip) activation()     {}
