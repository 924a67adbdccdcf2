package lower

import (
	"math"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/ir/minifloat"
	"github.com/weft/weft/op"
	"github.com/weft/weft/tensor"
)

// A kernel holds a float8 or float4 element as its code, in a uint32. Operators may move codes, and a cast
// turns them into numbers or back. Everything else refuses them.

// The layout of a float32.
const (
	singleMantissaBits = 23
	singleBias         = 127
)

// checkMinifloats refuses an operator that would take codes for numbers.
func (c *Context) checkMinifloats(tensors []*loop.Tensor) {
	switch o := c.operator.(type) {
	case op.Identity:
		if o.ScaleBias == nil {
			return
		}
	case op.Cast, op.Join, op.Split, op.Slice, op.Tile, op.Gather, op.GatherElements, op.GatherND,
		op.ScatterElements, op.ScatterND:
		return
	}
	for _, x := range tensors {
		if x != nil && x.Type.IsMinifloat() {
			c.Fail("%v is a type for storage alone; compute in a wider one, and cast", x.Type)
		}
	}
}

// Decoded returns the float32 values of a float8 or float4 tensor, and any other tensor as it is.
// They are never stored, so weights stay small.
func Decoded(x *loop.Tensor) *loop.Tensor {
	f := minifloat.Named(x.Type.String())
	if f == nil {
		return x
	}
	return loop.Inline(tensor.Float32, x.Shape, func(i []sym.Expr) *loop.Expr { return decode(f, x.At(i...)) })
}

func word(bits uint64) *loop.Expr { return loop.Bits(tensor.Uint32, bits) }

func shifted(direction ir.Op, x *loop.Expr, count int) *loop.Expr {
	return loop.Apply(direction, x, word(uint64(count)))
}

func decode(f *minifloat.Format, code *loop.Expr) *loop.Expr {
	magnitude := code.And(word(f.Sign() - 1))
	rebiased := magnitude.Add(word(uint64(singleBias-f.Bias) << f.MantissaBits))
	x := shifted(ir.Shl, rebiased, singleMantissaBits-f.MantissaBits).Bitcast(tensor.Float32)
	if f == minifloat.E8M0 {
		x = loop.Select(code.Eq(word(0)), x.Like(f.Decode(0)), x)
	} else {
		subnormal := magnitude.Convert(tensor.Float32).Times(f.Decode(1))
		x = loop.Select(magnitude.Lt(word(1<<f.MantissaBits)), subnormal, x)
	}
	if f.NaN != 0 {
		x = loop.Select(magnitude.Gt(word(f.Largest)).Or(code.Eq(word(f.NaN))), x.Like(math.NaN()), x)
	}
	if f.HasInfinity {
		x = loop.Select(magnitude.Eq(word(f.Largest+1)), x.Like(math.Inf(1)), x)
	}
	sign := shifted(ir.Shl, code.And(word(f.Sign())), 31-f.ExponentBits-f.MantissaBits)
	return x.Bitcast(tensor.Uint32).Or(sign).Bitcast(tensor.Float32)
}

// Encode is a cast to a float8 or float4 type, with ONNX's choices. The zero value of each is what op.Cast does.
type Encode struct {
	Type tensor.DType
	// Overflow makes a value out of range infinity or NaN, if the type has one, and not the largest.
	Overflow bool
	// Rounding is for float8e8m0. The other types round to nearest even.
	Rounding PowerRounding
}

// PowerRounding says how a number becomes a power of two.
type PowerRounding uint8

// A tie rounds up.
const (
	NearestPower PowerRounding = iota
	PowerAbove
	PowerBelow
)

func init() {
	defineOne(func(c *Context, o Encode) *loop.Tensor {
		x := rounded(Decoded(c.Input(0, "Input")))
		f := minifloat.Named(o.Type.String())
		return loop.Map(o.Type, x.Shape, func(i []sym.Expr) *loop.Expr {
			single := x.At(i...).ToSingle()
			if f == minifloat.E8M0 {
				return o.power(single)
			}
			return o.code(f, single)
		})
	})
}

func (o Encode) code(f *minifloat.Format, x *loop.Expr) *loop.Expr {
	dropped := singleMantissaBits - f.MantissaBits
	bits := x.Abs().Bitcast(tensor.Uint32)
	odd := shifted(ir.Shr, bits, dropped).And(word(1))
	nearest := shifted(ir.Shr, bits.Add(word(1<<(dropped-1)-1)).Add(odd), dropped)
	normal := nearest.Sub(word(uint64(singleBias-f.Bias) << f.MantissaBits))
	subnormal := loop.Apply(ir.RoundEven, x.Abs().Times(1/f.Decode(1))).Convert(tensor.Uint32)
	magnitude := loop.Select(x.Abs().Lt(x.Like(f.Decode(1<<f.MantissaBits))), subnormal, normal)

	// The code after the largest is infinity or NaN, in each format that has either.
	limit := f.Largest
	if o.Overflow && f.NaN != 0 {
		limit++
	}
	magnitude = loop.Select(x.Ne(x), word(f.NaN), magnitude.Min(word(limit)))
	sign := shifted(ir.Shr, x.Bitcast(tensor.Uint32), 31-f.ExponentBits-f.MantissaBits).And(word(f.Sign()))
	if f.NaN == f.Sign() {
		return loop.Select(magnitude.Eq(word(0)), magnitude, magnitude.Or(sign))
	}
	return magnitude.Or(sign)
}

// power returns the float8e8m0 code of x's magnitude.
func (o Encode) power(x *loop.Expr) *loop.Expr {
	f := minifloat.E8M0
	carries := map[PowerRounding]uint64{NearestPower: 1 << (singleMantissaBits - 1), PowerAbove: 1<<singleMantissaBits - 1}
	bits := x.Bitcast(tensor.Uint32).And(word(math.MaxInt32))
	code := shifted(ir.Shr, bits.Add(word(carries[o.Rounding])), singleMantissaBits)
	// The least power is a subnormal float32, whose exponent's field does not tell it from smaller numbers.
	least := word(uint64(math.Float32bits(float32(f.Decode(0)))))
	code = loop.Select(bits.Le(least), word(0), code)
	if o.Overflow {
		return loop.Select(bits.Lt(least), word(f.NaN), code.Min(word(f.NaN)))
	}
	return loop.Select(x.Ne(x), word(f.NaN), code.Min(word(f.Largest)))
}
