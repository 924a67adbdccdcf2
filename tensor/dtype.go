package tensor

import (
	"fmt"

	"github.com/weft/weft/internal/ir/minifloat"
)

// DType is the type of a tensor's elements. The zero value is no type.
type DType uint8

// The element types. Bool takes one byte, 0 or 1. Types of 4 and 2 bits pack their
// elements into bytes, the earliest in the low bits.
//
// The float8 and float4 types are those of ONNX, and are for storage: operators move and cast
// them, but compute nothing in them.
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
	Float8E4M3FN
	Float8E4M3FNUZ
	Float8E5M2
	Float8E5M2FNUZ
	Float8E8M0
	Float4E2M1
	Int2
	Uint2
)

var dtypes = [...]struct {
	name string
	bits int
}{
	Float32: {"float32", 32}, Float16: {"float16", 16}, BFloat16: {"bfloat16", 16}, Float64: {"float64", 64},
	Int8: {"int8", 8}, Int16: {"int16", 16}, Int32: {"int32", 32}, Int64: {"int64", 64},
	Uint8: {"uint8", 8}, Uint16: {"uint16", 16}, Uint32: {"uint32", 32}, Uint64: {"uint64", 64},
	Int4: {"int4", 4}, Uint4: {"uint4", 4}, Int2: {"int2", 2}, Uint2: {"uint2", 2}, Bool: {"bool", 8},
	Float8E4M3FN: {"float8e4m3fn", 8}, Float8E4M3FNUZ: {"float8e4m3fnuz", 8}, Float8E8M0: {"float8e8m0", 8},
	Float8E5M2: {"float8e5m2", 8}, Float8E5M2FNUZ: {"float8e5m2fnuz", 8}, Float4E2M1: {"float4e2m1", 4},
}

// String returns the type's name as numpy or ONNX spells it, such as "float32".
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

// IsFloat reports whether t is a floating-point type of 16 bits or more.
func (t DType) IsFloat() bool { return t >= Float32 && t <= Float64 }

// IsMinifloat reports whether t is a float8 or float4 type.
func (t DType) IsMinifloat() bool { return t >= Float8E4M3FN && t <= Float4E2M1 }

func (t DType) minifloat() *minifloat.Format { return minifloat.Named(t.String()) }

// hasFractions reports whether t is a floating-point type of any width.
func (t DType) hasFractions() bool { return t.IsFloat() || t.IsMinifloat() }

// IsSigned reports whether t is a signed integer type.
func (t DType) IsSigned() bool { return t >= Int8 && t <= Int64 || t == Int4 || t == Int2 }

// IsUnsigned reports whether t is an unsigned integer type. Bool is not one.
func (t DType) IsUnsigned() bool { return t >= Uint8 && t <= Uint64 || t == Uint4 || t == Uint2 }

// IsInteger reports whether t is a signed or unsigned integer type.
func (t DType) IsInteger() bool { return t.IsSigned() || t.IsUnsigned() }
