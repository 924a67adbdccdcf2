package shader

import "github.com/x448/float16"

// Float16 is how a float16 is stored, as in a tensor of that type. Arithmetic happens in float32.
type Float16 struct{ Bits uint16 }

// ToFloat16 rounds to the nearest.
func ToFloat16(x float32) Float16 { return Float16{halfBits(x)} }

// Float32 returns h exactly.
func (h Float16) Float32() float32 { return halfValue(h.Bits) }

// In a kernel these two are instructions.

func halfBits(x float32) uint16     { return float16.Fromfloat32(x).Bits() }
func halfValue(bits uint16) float32 { return float16.Frombits(bits).Float32() }
