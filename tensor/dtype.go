package tensor

import "fmt"

// DType is the type of a tensor's elements. The zero value is no type.
type DType uint8

// The element types. Bool takes one byte, 0 or 1. Int4 and Uint4 pack two
// elements into a byte, the earlier one in the low four bits.
const (
	Float32 DType = iota + 1
	Float16
	BFloat16
	Float64
	Int8
	Int16
	Int32
	Int64
	Uint8
	Uint16
	Uint32
	Uint64
	Int4
	Uint4
	Bool
)

var dtypes = [...]struct {
	name string
	bits int
}{
	Float32: {"float32", 32}, Float16: {"float16", 16}, BFloat16: {"bfloat16", 16}, Float64: {"float64", 64},
	Int8: {"int8", 8}, Int16: {"int16", 16}, Int32: {"int32", 32}, Int64: {"int64", 64},
	Uint8: {"uint8", 8}, Uint16: {"uint16", 16}, Uint32: {"uint32", 32}, Uint64: {"uint64", 64},
	Int4: {"int4", 4}, Uint4: {"uint4", 4}, Bool: {"bool", 8},
}

// String returns the type's name as numpy spells it, such as "float32".
func (t DType) String() string {
	if t.Bits() == 0 {
		return fmt.Sprintf("DType(%d)", uint8(t))
	}
	return dtypes[t].name
}

// Bits returns the width of one element in memory, or 0 if t is no type.
func (t DType) Bits() int {
	if int(t) >= len(dtypes) {
		return 0
	}
	return dtypes[t].bits
}

// Bytes returns the memory that n packed elements take.
func (t DType) Bytes(n int) int { return (n*t.Bits() + 7) / 8 }

// IsFloat reports whether t is a floating-point type.
func (t DType) IsFloat() bool { return t >= Float32 && t <= Float64 }

// IsSigned reports whether t is a signed integer type.
func (t DType) IsSigned() bool { return t >= Int8 && t <= Int64 || t == Int4 }

// IsUnsigned reports whether t is an unsigned integer type. Bool is not one.
func (t DType) IsUnsigned() bool { return t >= Uint8 && t <= Uint64 || t == Uint4 }

// IsInteger reports whether t is a signed or unsigned integer type.
func (t DType) IsInteger() bool { return t.IsSigned() || t.IsUnsigned() }
