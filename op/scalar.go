package op

import "fmt"

// Scalar is a number that is used in a tensor's own type. It holds every value
// of every element type exactly. The zero value is 0.
//
// For a tensor of integers it is truncated toward zero and held within the type's range.
type Scalar struct{ value any }

// Float returns x as a Scalar.
func Float(x float64) Scalar { return Scalar{x} }

// Int returns n as a Scalar.
func Int(n int64) Scalar { return Scalar{n} }

// Uint returns n as a Scalar.
func Uint(n uint64) Scalar { return Scalar{n} }

// Value returns the number as it was given: a float64, an int64 or a uint64.
func (s Scalar) Value() any {
	if s.value == nil {
		return int64(0)
	}
	return s.value
}

// String returns the number in decimal.
func (s Scalar) String() string { return fmt.Sprint(s.Value()) }

// ScaleBias makes an operator read x*Scale + Bias in place of its input x.
//
// On integers it is exact, and wraps, if both numbers are whole. Otherwise the
// value is truncated toward zero and held within the type's range.
type ScaleBias struct{ Scale, Bias float64 }

// AxisDirection is an order of travel along an axis.
type AxisDirection uint8

// The directions.
const (
	Increasing AxisDirection = iota
	Decreasing
)
