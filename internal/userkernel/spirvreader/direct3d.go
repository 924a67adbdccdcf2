package spirvreader

import (
	"math"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/target/spirv/spv"
	"github.com/weft/weft/internal/userkernel/texture"
)

// Direct3D defines results that SPIR-V leaves open, and HLSL relies on them.
// Sections are those of the Direct3D 11.3 Functional Specification.

// Values of SPIR-V's SourceLanguage.
const (
	unknownLanguage = 0
	hlsl            = 5
	slang           = 11
)

// slangsF32ToF16 is the name that Slang gives the conversion in f32tof16, which is otherwise like a cast.
const slangsF32ToF16 = "__half"

// isHLSL reports whether Direct3D's rules apply. Slang calls all that it compiles Slang.
func (m *module) isHLSL() bool { return m.language == hlsl || m.language == slang }

// direct3DFormula returns the formula of an instruction whose meaning in HLSL is not kernel IR's, or else nil.
func (r *reader) direct3DFormula(op spv.Op) formula {
	if !r.isHLSL() {
		return nil
	}
	switch op {
	case spv.OpUDiv, spv.OpUMod, spv.OpSDiv, spv.OpSRem:
		return onesForZeroDivisor(directs[op].apply)
	case spv.OpShiftLeftLogical, spv.OpShiftRightLogical, spv.OpShiftRightArithmetic:
		return withCountInWidth(formulas[op])
	}
	if r.language != hlsl {
		return nil
	}
	// In HLSL a NaN differs from everything, and a remainder has the sign of
	// its dividend. Some releases of DXC and glslang write other instructions for them.
	switch op {
	case spv.OpFOrdNotEqual:
		return directs[spv.OpFUnordNotEqual].apply
	case spv.OpSMod:
		return r.direct3DFormula(spv.OpSRem)
	case spv.OpFMod:
		return formulas[spv.OpFRem]
	}
	return nil
}

// onesForZeroDivisor gives all ones for a division by zero, as the instruction udiv does.
// Direct3D has no rule for signed division, which gets the same.
func onesForZeroDivisor(divide formula) formula {
	return func(r *reader, from, to *typ, x []scalar) scalar {
		result := divide(r, from, to, x)
		return r.Select(r.OpInt(ir.Eq, x[1], 0), r.Int(result.Type, -1), result)
	}
}

// withCountInWidth takes a shift's count modulo the width. Kernel IR does so itself for 32 and 64 bits.
func withCountInWidth(shift formula) formula {
	return func(r *reader, from, to *typ, x []scalar) scalar {
		if from.bits < 32 {
			x[1] = r.OpInt(ir.And, x[1], from.bits-1)
		}
		return shift(r, from, to, x)
	}
}

// halfTowardZero rounds a float to a float16's value as section 3.2.2 does: no finite number becomes infinite.
func (r *reader) halfTowardZero(x scalar) scalar {
	return r.Op(ir.FromHalf, texture.HalfTowardZero(r.Builder, x))
}

// fraction is x - floor(x), which for a tiny negative x rounds to 1. The instruction frc stays below that.
func (r *reader) fraction(t *typ, x scalar) scalar {
	fraction := r.Sub(x, r.Op(ir.Floor, x))
	if !r.isHLSL() {
		return fraction
	}
	precision := map[int]int{16: 11, 32: 24, 64: 53}[t.bits]
	return r.Op(ir.Min, fraction, r.like(x, 1-math.Ldexp(1, -precision)))
}

// threadInSquareQuads returns a thread's position in its group where each four lanes
// are a square of two by two, as shader model 6.6 has them in a group of even width and height.
func (r *reader) threadInSquareQuads() [3]scalar {
	size := r.Kernel.GroupSize
	index := r.ThreadIndex()
	quad := r.OpInt(ir.Div, index, 4)
	column := r.OpInt(ir.Rem, quad, size[0]/2)
	row := r.OpInt(ir.Rem, r.OpInt(ir.Div, quad, size[0]/2), size[1]/2)
	return [3]scalar{
		r.Add(r.OpInt(ir.Mul, column, 2), r.OpInt(ir.And, index, 1)),
		r.Add(r.OpInt(ir.Mul, row, 2), r.OpInt(ir.And, r.OpInt(ir.Shr, index, 1), 1)),
		r.OpInt(ir.Div, index, size[0]*size[1]),
	}
}
