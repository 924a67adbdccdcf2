package tensor

import (
	"encoding/binary"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/x448/float16"
)

// bits returns element i of a host tensor as it lies in memory.
func (x *Tensor) bits(i int) uint64 {
	switch width := x.dtype.Bits(); width {
	case 2, 4:
		return uint64(x.data[i*width/8] >> (i * width % 8) & (1<<width - 1))
	case 8:
		return uint64(x.data[i])
	case 16:
		return uint64(binary.LittleEndian.Uint16(x.data[2*i:]))
	case 32:
		return uint64(binary.LittleEndian.Uint32(x.data[4*i:]))
	}
	return binary.LittleEndian.Uint64(x.data[8*i:])
}

func (x *Tensor) setBits(i int, bits uint64) {
	switch width := x.dtype.Bits(); width {
	case 2, 4:
		at, shift := i*width/8, i*width%8
		mask := byte(1<<width-1) << shift
		x.data[at] = x.data[at]&^mask | byte(bits)<<shift&mask
	case 8:
		x.data[i] = byte(bits)
	case 16:
		binary.LittleEndian.PutUint16(x.data[2*i:], uint16(bits))
	case 32:
		binary.LittleEndian.PutUint32(x.data[4*i:], uint32(bits))
	default:
		binary.LittleEndian.PutUint64(x.data[8*i:], bits)
	}
}

// integer returns element i of an integer or bool tensor in two's complement, and its sign.
func (x *Tensor) integer(i int) (bits uint64, negative bool) {
	if !x.dtype.IsSigned() {
		return x.bits(i), false
	}
	unused := 64 - x.dtype.Bits()
	n := int64(x.bits(i)) << unused >> unused
	return uint64(n), n < 0
}

func (x *Tensor) float(i int) float64 {
	switch x.dtype {
	case Float64:
		return math.Float64frombits(x.bits(i))
	case Float32:
		return float64(math.Float32frombits(uint32(x.bits(i))))
	case Float16:
		return float64(float16.Frombits(uint16(x.bits(i))).Float32())
	case BFloat16:
		return float64(math.Float32frombits(uint32(x.bits(i)) << 16))
	}
	if x.dtype.IsMinifloat() {
		return x.dtype.minifloat().Decode(x.bits(i))
	}
	n, negative := x.integer(i)
	if negative {
		return float64(int64(n))
	}
	return float64(n)
}

// setFloat rounds f into element i of a float tensor, and reports whether it stayed in range.
func (x *Tensor) setFloat(i int, f float64) bool {
	if x.dtype.IsMinifloat() {
		code, ok := x.dtype.minifloat().Encode(f)
		x.setBits(i, code)
		return ok
	}
	switch x.dtype {
	case Float64:
		x.setBits(i, math.Float64bits(f))
	case Float32:
		x.setBits(i, uint64(math.Float32bits(float32(f))))
	case Float16:
		x.setBits(i, uint64(float16.Fromfloat32(math.Float32frombits(roundToOdd(f))).Bits()))
	default:
		bits := roundToOdd(f)
		x.setBits(i, uint64((bits+0x7fff+bits>>16&1)>>16))
	}
	return math.IsInf(f, 0) || !math.IsInf(x.float(i), 0)
}

// roundToOdd returns the bits of a float32 that rounds to 16 bits as f itself would.
func roundToOdd(f float64) uint32 {
	near := float32(f)
	bits := math.Float32bits(near)
	switch {
	case math.IsNaN(f):
		return 0x7fc00000
	case float64(near) == f:
		return bits
	case math.Abs(float64(near)) > math.Abs(f):
		bits--
	}
	return bits | 1
}

// setInteger sets element i of an integer or bool tensor, and reports whether the value fitted.
func (x *Tensor) setInteger(i int, n uint64, negative bool) bool {
	x.setBits(i, n)
	kept, keptNegative := x.integer(i)
	return kept == n && keptNegative == negative && (x.dtype != Bool || n <= 1)
}

func (x *Tensor) set(i int, from *Tensor) bool {
	if x.dtype.hasFractions() {
		return x.setFloat(i, from.float(i))
	} else if !from.dtype.hasFractions() {
		n, negative := from.integer(i)
		return x.setInteger(i, n, negative)
	}
	switch f := from.float(i); {
	case f != math.Trunc(f) || f < -(1<<63) || f >= 1<<64:
		return false
	case f < 0:
		return x.setInteger(i, uint64(int64(f)), true)
	default:
		return x.setInteger(i, uint64(f), false)
	}
}

// Convert returns a host tensor with x's values in type t, which is x itself if
// nothing changes. A float type rounds to nearest. Any greater change is an
// error: a value out of t's range, or a fraction for an integer type.
func (x *Tensor) Convert(t DType) (*Tensor, error) {
	x, err := x.Host()
	if err != nil || x.dtype == t {
		return x, err
	}
	y, err := Zeros(t, x.shape...)
	if err != nil {
		return nil, err
	}
	for i := range x.Len() {
		if !y.set(i, x) {
			return nil, fmt.Errorf("tensor: element %d of %v is %s, which %v cannot hold", i, x.Desc(), x.format(i), t)
		}
	}
	return y, nil
}

// Float64s returns a copy of x's elements, whatever their type, in row-major order.
func (x *Tensor) Float64s() ([]float64, error) {
	x, err := x.Host()
	if err != nil {
		return nil, err
	}
	values := make([]float64, x.Len())
	for i := range values {
		values[i] = x.float(i)
	}
	return values, nil
}

func (x *Tensor) format(i int) string {
	switch {
	case x.dtype == Bool:
		return strconv.FormatBool(x.bits(i) != 0)
	case x.dtype.hasFractions():
		return strconv.FormatFloat(x.float(i), 'g', -1, max(x.dtype.Bits(), 32))
	}
	n, negative := x.integer(i)
	if negative {
		return strconv.FormatInt(int64(n), 10)
	}
	return strconv.FormatUint(n, 10)
}

// String returns x's type and shape, and the first and last elements of a host tensor.
func (x *Tensor) String() string {
	const head, tail = 8, 4
	if x == nil {
		return "<nil>"
	} else if x.storage != nil || x.dtype.Bits() == 0 {
		return x.Desc().String() + " (not on the host)"
	}
	var values []string
	for i, n := 0, x.Len(); i < n; i++ {
		if i == head && n > head+tail {
			values, i = append(values, "..."), n-tail
		}
		values = append(values, x.format(i))
	}
	return fmt.Sprintf("%v{%s}", x.Desc(), strings.Join(values, " "))
}
