package ir

import (
	"math"

	"github.com/weft/weft/tensor"
)

// Widen returns the value that Load gives for an element with these bits in memory.
func Widen(elem tensor.DType, stored uint64) uint64 {
	switch elem {
	case tensor.Bool:
		return truth(stored != 0)
	case tensor.Int8:
		return uint64(uint32(int8(stored)))
	case tensor.Int16:
		return uint64(uint32(int16(stored)))
	case tensor.BFloat16:
		return stored << 16
	case tensor.Float16:
		return Eval(FromHalf, tensor.Uint32, tensor.Float32, stored, 0, 0)
	}
	return stored
}

// Narrow returns the bits that Store leaves in memory for a value.
func Narrow(elem tensor.DType, value uint64) uint64 {
	switch {
	case elem == tensor.Float16:
		return Eval(ToHalf, tensor.Float32, tensor.Uint32, value, 0, 0)
	case elem == tensor.BFloat16 && math.IsNaN(FloatOf(tensor.Float32, value)):
		return value>>16 | 0x40
	case elem == tensor.BFloat16:
		return (value + 0x7fff + value>>16&1) >> 16
	}
	return value & widthMask(elem)
}
