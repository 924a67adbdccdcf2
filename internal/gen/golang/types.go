package golang

import (
	"fmt"
	"go/constant"
	"go/types"
	"math"
	"slices"

	"github.com/weft/weft/internal/target/spirv/spv"
)

var (
	boolType    = types.Typ[types.Bool]
	intType     = types.Typ[types.Int]
	uint64Type  = types.Typ[types.Uint64]
	float32Type = types.Typ[types.Float32]
	// hostSizes lays data out as Go does on every processor that weft supports.
	hostSizes = types.SizesFor("gc", "amd64")
)

func is(t types.Type, info types.BasicInfo) bool {
	basic, ok := t.Underlying().(*types.Basic)
	return ok && basic.Info()&info != 0
}

func isSigned(t types.Type) bool { return is(t, types.IsInteger) && !is(t, types.IsUnsigned) }

// bitsOf returns the width of a number in a kernel.
func bitsOf(t types.Type) uint32 {
	if kind := types.Default(t).Underlying().(*types.Basic).Kind(); kind == types.Int || kind == types.Uint {
		return 32
	}
	return uint32(8 * hostSizes.Sizeof(types.Default(t)))
}

// byKind picks the instruction for a float, a signed or an unsigned type.
func byKind[T any](t types.Type, float, signed, unsigned T) T {
	switch {
	case is(t, types.IsFloat):
		return float
	case isSigned(t):
		return signed
	}
	return unsigned
}

func (c *compiler) typeOf(t types.Type) id     { return c.declare(t, false) }
func (c *compiler) storedType(t types.Type) id { return c.declare(t, true) }

// storedScalar returns the type that has, in a kernel, the width that t has in the host's memory.
func storedScalar(t types.Type) types.Type {
	switch t.Underlying().(*types.Basic).Kind() {
	case types.Bool:
		return types.Typ[types.Uint8]
	case types.Int:
		return types.Typ[types.Int64]
	case types.Uint:
		return uint64Type
	}
	return t
}

func (c *compiler) stride(t types.Type) uint32 {
	size := hostSizes.Sizeof(t)
	if size == 0 {
		c.cannot("use the type %v, which has no size", t)
	} else if size < 0 || size > 1<<30 {
		c.cannot("use the type %v, which is larger than 1 GiB", t)
	}
	return uint32(size)
}

// maxParts is the most operands that an instruction has room for, beside its type and result.
const maxParts = 1<<16 - 4

// parts returns the types of the elements or fields of an array or struct, and nil for any other type.
func (c *compiler) parts(t types.Type) (all []types.Type) {
	switch t := t.Underlying().(type) {
	case *types.Array:
		if t.Len() > maxParts {
			c.cannot("use all of a %v at once; the most is %d elements", t, maxParts)
		}
		return slices.Repeat([]types.Type{t.Elem()}, int(t.Len()))
	case *types.Struct:
		for field := range t.Fields() {
			all = append(all, field.Type())
		}
	}
	return all
}

// declare returns t as a value, or as it is stored in a buffer. Integers are unsigned; instructions carry the sign.
func (c *compiler) declare(t types.Type, stored bool) id {
	if is(t, types.IsBoolean) && !stored {
		return c.Type(spv.OpTypeBool)
	} else if is(t, types.IsBoolean|types.IsInteger|types.IsFloat) {
		if stored {
			t = storedScalar(t)
		}
		return c.number(t, stored)
	}
	if IsTexture(t) || IsSampler(t) {
		c.cannot("keep a %v in a struct, an array or a result; it can only be a parameter or be named once with :=", t)
	}
	var operands []id
	var layout []int64
	op := spv.OpTypeStruct
	switch u := t.Underlying().(type) {
	case *types.Array:
		op, operands = spv.OpTypeArray, []id{c.declare(u.Elem(), stored), c.integer(int(u.Len()))}
		layout = []int64{int64(c.stride(u) / uint32(u.Len()))}
	case *types.Struct:
		for _, field := range c.parts(u) {
			operands = append(operands, c.declare(field, stored))
		}
		layout = hostSizes.Offsetsof(slices.Collect(u.Fields()))
	case *types.Slice, *types.Pointer:
		c.cannot("keep a %v in a struct, an array or a result; it can only be a parameter or be named once with :=", t)
	default:
		c.cannot("use the type %v", t)
	}
	if !stored {
		return c.Type(op, operands...)
	}
	key := fmt.Sprint(op, operands)
	if c.composites[key] == 0 {
		c.composites[key] = c.NewType(op, operands...)
		for i, bytes := range layout {
			if op == spv.OpTypeArray {
				c.Decorate(c.composites[key], spv.DecorationArrayStride, uint32(bytes))
			} else {
				c.DecorateMember(c.composites[key], i, spv.DecorationOffset, uint32(bytes))
			}
		}
	}
	return c.composites[key]
}

func (c *compiler) number(t types.Type, stored bool) id {
	bits := bitsOf(t)
	if is(t, types.IsFloat) {
		if bits == 64 {
			c.Require(spv.CapabilityFloat64)
		}
		return c.Type(spv.OpTypeFloat, bits)
	}
	needs := map[uint32][]uint32{
		8:  {spv.CapabilityInt8, spv.CapabilityStorageBuffer8BitAccess},
		16: {spv.CapabilityInt16, spv.CapabilityStorageBuffer16BitAccess},
		64: {spv.CapabilityInt64},
	}
	for i, capability := range needs[bits] {
		if i == 0 || stored {
			c.Require(capability)
		}
	}
	return c.Type(spv.OpTypeInt, bits, 0)
}

// word returns the number of type t with the given bits.
func (c *compiler) word(t types.Type, bits uint64) operand {
	bits &= 1<<bitsOf(t) - 1
	v := c.Constant(spv.OpConstant, c.typeOf(t), []uint32{uint32(bits), uint32(bits >> 32)}[:1+bitsOf(t)/64]...)
	c.constants[v] = true
	return operand{t: t, id: v}
}

func (c *compiler) integer(n int) id { return c.word(intType, uint64(n)).id }

func (c *compiler) zero(t types.Type) operand {
	return operand{t: t, id: c.Constant(spv.OpConstantNull, c.typeOf(t))}
}

func (c *compiler) float(t types.Type, x float64) operand {
	if bitsOf(t) == 32 {
		return c.word(t, uint64(math.Float32bits(float32(x))))
	}
	return c.word(t, math.Float64bits(x))
}

func (c *compiler) constant(t types.Type, v constant.Value) operand {
	t = types.Default(t)
	declared := c.typeOf(t)
	switch {
	case is(t, types.IsBoolean) && constant.BoolVal(v):
		return operand{t: t, id: c.Constant(spv.OpConstantTrue, declared)}
	case is(t, types.IsBoolean):
		return c.zero(t)
	case is(t, types.IsFloat):
		x, _ := constant.Float64Val(v)
		return c.float(t, x)
	case isSigned(t):
		x, _ := constant.Int64Val(constant.ToInt(v))
		if bitsOf(t) == 32 && x != int64(int32(x)) {
			c.refuse("%v overflows int, which has 32 bits in a kernel", v)
		}
		return c.word(t, uint64(x))
	}
	x, _ := constant.Uint64Val(constant.ToInt(v))
	if bitsOf(t) == 32 && x > math.MaxUint32 {
		c.refuse("%v overflows uint, which has 32 bits in a kernel", v)
	}
	return c.word(t, x)
}

// convert is Go's conversion between numbers, or between types that are alike.
func (c *compiler) convert(x operand, to types.Type) operand {
	const number = types.IsInteger | types.IsFloat
	if x.place == nil {
		c.typeOf(to)
	} else if isSlice(x.t) != isSlice(to) || !isReference(to) {
		c.cannot("convert from %v to %v", x.t, to)
	}
	switch fromFloat, toFloat := is(x.t, types.IsFloat), is(to, types.IsFloat); {
	case !is(x.t, number) || !is(to, number) || fromFloat == toFloat && bitsOf(x.t) == bitsOf(to):
		x.t = to
		return x
	case toFloat:
		return c.op(byKind(x.t, spv.OpFConvert, spv.OpConvertSToF, spv.OpConvertUToF), to, x.id)
	case fromFloat:
		return c.op(byKind(to, 0, spv.OpConvertFToS, spv.OpConvertFToU), to, x.id)
	}
	return c.op(byKind(x.t, 0, spv.OpSConvert, spv.OpUConvert), to, x.id)
}
