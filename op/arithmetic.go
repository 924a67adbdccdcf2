package op

// Add gives A + B, and then applies FusedActivation if there is one. Integers wrap.
type Add struct{ FusedActivation Activation }

// Subtract gives A - B. Integers wrap.
type Subtract struct{}

// Multiply gives A * B. Integers wrap.
type Multiply struct{}

// Divide gives A / B. Integers truncate toward zero; an integer divided by 0 is 0, and the least
// one divided by -1 is itself.
type Divide struct{}

// Max gives the larger of A and B, or NaN if either is NaN.
type Max struct{}

// Min gives the smaller of A and B, or NaN if either is NaN.
type Min struct{}

// Mean gives (A + B) / 2. Integers truncate toward zero, and their sum cannot overflow.
type Mean struct{}

// DifferenceSquare gives (A - B) squared.
type DifferenceSquare struct{}

// ModulusTruncate gives the remainder of A / B with the sign of A, as Go and C do. An integer
// modulo 0 is 0.
type ModulusTruncate struct{}

// ModulusFloor gives the remainder of A / B with the sign of B, as Python does. An integer modulo
// 0 is 0.
type ModulusFloor struct{}

// AtanYX gives the angle of the point with y = A and x = B, as [math.Atan2] does.
type AtanYX struct{}

// Pow raises Input to Exponent, which may have another type. A negative float needs a whole
// exponent, or gives NaN. An integer raised to a whole exponent is exact and wraps; a negative
// exponent gives the truncated reciprocal. ScaleBias acts on Input alone.
type Pow struct{ ScaleBias *ScaleBias }

func (Add) operator()              {}
func (Subtract) operator()         {}
func (Multiply) operator()         {}
func (Divide) operator()           {}
func (Max) operator()              {}
func (Min) operator()              {}
func (Mean) operator()             {}
func (DifferenceSquare) operator() {}
func (ModulusTruncate) operator()  {}
func (ModulusFloor) operator()     {}
func (AtanYX) operator()           {}
func (Pow) operator()              {}
