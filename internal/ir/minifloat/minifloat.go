// Package minifloat describes the floats of 8 bits and fewer, as the Open Compute Project and ONNX define them.
package minifloat

import (
	"math"
	"sort"
)

// Format is a float with a sign bit, an exponent and a mantissa, from the high bit down.
// Its codes without the sign count up through the magnitudes, from 0 to Largest.
type Format struct {
	ExponentBits, MantissaBits, Bias int
	Largest                          uint64 // the code of the greatest finite value
	// HasInfinity says that the code after Largest is infinity. Any other code above Largest is NaN.
	HasInfinity bool
	// NaN is the code that NaN is written as. If that is the sign bit alone, there is no negative zero.
	// It is 0 in a format that has no NaN.
	NaN uint64
}

// The formats. E8M0 is a power of two alone: it has no sign, no zero and no subnormals.
var (
	E4M3FN   = &Format{ExponentBits: 4, MantissaBits: 3, Bias: 7, Largest: 0x7E, NaN: 0x7F}
	E4M3FNUZ = &Format{ExponentBits: 4, MantissaBits: 3, Bias: 8, Largest: 0x7F, NaN: 0x80}
	E5M2     = &Format{ExponentBits: 5, MantissaBits: 2, Bias: 15, Largest: 0x7B, NaN: 0x7E, HasInfinity: true}
	E5M2FNUZ = &Format{ExponentBits: 5, MantissaBits: 2, Bias: 16, Largest: 0x7F, NaN: 0x80}
	E8M0     = &Format{ExponentBits: 8, Bias: 127, Largest: 0xFE, NaN: 0xFF}
	E2M1     = &Format{ExponentBits: 2, MantissaBits: 1, Bias: 1, Largest: 7}
)

// Named returns the format of the element type with the given name, or nil.
func Named(name string) *Format { return byName[name] }

var byName = map[string]*Format{
	"float8e4m3fn": E4M3FN, "float8e4m3fnuz": E4M3FNUZ, "float8e5m2": E5M2, "float8e5m2fnuz": E5M2FNUZ,
	"float8e8m0": E8M0, "float4e2m1": E2M1,
}

// Sign returns the sign bit.
func (f *Format) Sign() uint64 { return 1 << (f.ExponentBits + f.MantissaBits) }

// Decode returns the value of a code.
func (f *Format) Decode(code uint64) float64 {
	magnitude := code &^ f.Sign()
	x := f.magnitude(magnitude)
	switch {
	case f.HasInfinity && magnitude == f.Largest+1:
		x = math.Inf(1)
	case magnitude > f.Largest || code == f.NaN && code != 0:
		return math.NaN()
	}
	if code != magnitude {
		return -x
	}
	return x
}

// magnitude returns the value of a code without a sign, as if none stood for infinity or NaN.
func (f *Format) magnitude(code uint64) float64 {
	exponent := int(code >> f.MantissaBits)
	significand := code&(1<<f.MantissaBits-1) | 1<<f.MantissaBits
	if exponent == 0 && f != E8M0 {
		exponent = 1
		significand = code
	}
	return math.Ldexp(float64(significand), exponent-f.Bias-f.MantissaBits)
}

// Encode returns the code nearest to x, or of two the even one, and whether x lies in the format's range.
func (f *Format) Encode(x float64) (code uint64, ok bool) {
	if math.IsNaN(x) {
		return f.NaN, f.NaN != 0
	}
	code = uint64(sort.Search(int(f.Largest)+1, func(n int) bool {
		halfway := (f.magnitude(uint64(n)) + f.magnitude(uint64(n)+1)) / 2
		return math.Abs(x) < halfway || math.Abs(x) == halfway && n%2 == 0
	}))
	ok = code <= f.Largest || f.HasInfinity && math.IsInf(x, 0)
	switch {
	case f == E8M0:
		return code, ok && x > 0
	case math.Signbit(x) && (code != 0 || f.NaN != f.Sign()):
		code |= f.Sign()
	}
	return code, ok
}
