package texture

import (
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/ir/maths"
	"github.com/weft/weft/tensor"
)

// Texel is red, green, blue and alpha: float32s, or for integers of either sign uint32s.
// Channels of 64 bits are float64s or uint64s.
type Texel [4]*ir.Value

// Texels reads and writes an array of texels, such as a typed buffer, with the
// conversions of section 3.2 of the Direct3D 11.3 Functional Specification.
type Texels struct {
	*ir.Builder
	Memory *ir.Memory
	Format Format
	// NearestHalves rounds to the nearest float16, where Direct3D rounds toward zero.
	NearestHalves bool
	// linear, if it has a Memory, holds the float32 that each sRGB byte stands for. Otherwise that is computed.
	linear ir.Access
	// undivided makes Read give unorm channels as whole numbers, for a filter that divides once, afterwards.
	undivided bool
}

// unit returns the unsigned type that a texel is moved in, and how many of them it takes.
func (f Format) unit() (t tensor.DType, count int) {
	bytes := 4
	if f.fields[0].bits == 64 {
		bytes = 8
	}
	for f.bytes%bytes != 0 {
		bytes /= 2
	}
	return unsignedType(8 * bytes), f.bytes / bytes
}

// access returns the place of a texel's first unit, and how many units one access can move.
func (t Texels) access(index *ir.Value) (at ir.Access, first *ir.Value, lanes int) {
	unit, count := t.Format.unit()
	lanes = count
	if count == 3 || t.Format.bytes > 16 {
		lanes = 1
	}
	first = t.Bitcast(t.OpInt(ir.Mul, index, count), tensor.Int32)
	return ir.Access{Memory: t.Memory, Elem: unit, Align: lanes}, first, lanes
}

// Read returns the texel at a uint32 index. Where mask, which may be nil, is
// false, the stored channels are 0. Those that the format lacks are 0, or 1 for alpha.
func (t Texels) Read(index, mask *ir.Value) (texel Texel) {
	unit, count := t.Format.unit()
	at, first, lanes := t.access(index)
	var units []*ir.Value
	for ; at.Offset < count; at.Offset += lanes {
		loaded := t.Load(at, lanes, first, mask)
		for lane := range lanes {
			units = append(units, t.Extract(loaded, lane))
		}
	}
	for c, f := range t.Format.fields {
		if f.bits == 0 {
			texel[c] = t.absent(c)
		} else {
			texel[c] = t.decode(c, units[f.offset/unit.Bits()], f.offset%unit.Bits())
		}
	}
	return texel
}

// ChannelType returns the type of the values in a Texel.
func (f Format) ChannelType() ir.Type {
	switch wide := f.fields[0].bits == 64; {
	case f.Class() == Float && wide:
		return ir.F64
	case f.Class() == Float:
		return ir.F32
	case wide:
		return ir.U64
	}
	return ir.U32
}

func (t Texels) absent(channel int) *ir.Value {
	if channel == alpha {
		return t.Int(t.Format.ChannelType(), 1)
	}
	return t.Int(t.Format.ChannelType(), 0)
}

const (
	halfBits = 16
	// The shared exponent has five bits and a bias of 15, and the mantissas nine bits with no hidden one.
	exponentOffset = 27
	exponentBias   = 15 + 9
	// The fields of a float32.
	mantissaBits = 23
	float32Bias  = 127
)

// decode returns the channel that starts at a bit of word.
func (t Texels) decode(channel int, word *ir.Value, start int) *ir.Value {
	bits := t.Format.fields[channel].bits
	if bits >= 32 {
		return t.Bitcast(word, t.Format.ChannelType().Elem)
	}
	shifted := t.OpInt(ir.Shr, word, start)
	plain := t.OpInt(ir.And, shifted, 1<<bits-1)
	extended := t.OpInt(ir.Shr, t.OpInt(ir.Shl, t.Bitcast(word, tensor.Int32), 32-start-bits), 32-bits)
	switch t.Format.encodingOf(channel) {
	case unorm:
		if t.undivided {
			return t.wholeNumber(word, start, bits)
		}
		return t.fraction(t.wholeNumber(word, start, bits), channel)
	case snorm:
		return t.Op(ir.Max, t.fraction(t.Convert(extended, tensor.Float32), channel), t.float(-1))
	case srgb:
		if t.linear.Memory != nil {
			return t.Load(t.linear, 1, t.Bitcast(plain, tensor.Int32), nil)
		}
		return t.fromSRGB(t.fraction(t.wholeNumber(word, start, bits), channel))
	case sharedExponent:
		exponent := t.OpInt(ir.Add, t.OpInt(ir.Shr, word, exponentOffset), float32Bias-exponentBias)
		return t.Mul(t.Convert(plain, tensor.Float32), t.powerOfTwo(exponent))
	case signed:
		return t.Bitcast(extended, tensor.Uint32)
	case unsigned:
		return plain
	}
	if bits == halfBits {
		return t.Op(ir.FromHalf, shifted)
	}
	return t.Op(ir.FromHalf, t.OpInt(ir.Shl, plain, halfBits-1-bits))
}

func (t Texels) float(x float64) *ir.Value { return t.Float(ir.F32, x) }

// powerOfTwo returns the float32 with a biased exponent and no fraction.
func (t Texels) powerOfTwo(exponent *ir.Value) *ir.Value {
	return t.Bitcast(t.OpInt(ir.Shl, exponent, mantissaBits), tensor.Float32)
}

// wholeNumber returns up to 16 bits of a word as a float32. GPUs convert slowly. So bits that lie in a
// float's mantissa get the exponent at which their last place counts 1, and that power of two is taken away.
func (t Texels) wholeNumber(word *ir.Value, start, bits int) *ir.Value {
	if start+bits > mantissaBits {
		return t.Convert(t.OpInt(ir.And, t.OpInt(ir.Shr, word, start), 1<<bits-1), tensor.Float32)
	}
	power := t.powerOfTwo(t.Int(ir.U32, int64(float32Bias+mantissaBits-start)))
	sum := t.Op(ir.Or, t.OpInt(ir.And, word, (1<<bits-1)<<start), t.Bitcast(power, tensor.Uint32))
	return t.Sub(t.Bitcast(sum, tensor.Float32), power)
}

// fraction divides a whole number by the channel's largest. With the reciprocal in two parts, that is correctly rounded.
func (t Texels) fraction(x *ir.Value, channel int) *ir.Value {
	reciprocal := 1 / float64(t.Format.largest(channel))
	high := float64(float32(reciprocal))
	return t.Op(ir.FMA, x, t.float(high), t.Mul(x, t.float(reciprocal-high)))
}

// The sRGB curve of IEC 61966-2-1: a straight piece, and then a power.
const (
	srgbLinearEnd  = 0.0031308
	srgbEncodedEnd = 0.04045
	srgbSlope      = 12.92
	srgbOffset     = 0.055
	srgbPower      = 2.4
)

func (t Texels) power(x *ir.Value, exponent float64) *ir.Value {
	return maths.Call(t.Builder, maths.Exp2, t.Mul(maths.Call(t.Builder, maths.Log2, x), t.float(exponent)))
}

func (t Texels) fromSRGB(x *ir.Value) *ir.Value {
	base := t.Op(ir.Div, t.Add(x, t.float(srgbOffset)), t.float(1+srgbOffset))
	isStraight := t.Op(ir.Le, x, t.float(srgbEncodedEnd))
	return t.Select(isStraight, t.Mul(x, t.float(1/srgbSlope)), t.power(base, srgbPower))
}

func (t Texels) toSRGB(x *ir.Value) *ir.Value {
	curved := t.Op(ir.FMA, t.power(x, 1/srgbPower), t.float(1+srgbOffset), t.float(-srgbOffset))
	return t.Select(t.Op(ir.Le, x, t.float(srgbLinearEnd)), t.Mul(x, t.float(srgbSlope)), curved)
}

// Write stores a texel at a uint32 index, unless mask, which may be nil, is false.
func (t Texels) Write(index *ir.Value, texel Texel, mask *ir.Value) {
	unit, count := t.Format.unit()
	units := make([]*ir.Value, count)
	for i := range units {
		units[i] = t.Bits(ir.Scalar(unit), 0)
	}
	if t.Format.encoding == sharedExponent {
		units[0] = t.encodeSharedExponent(texel)
	}
	for c, f := range t.Format.fields {
		if f.bits > 0 && t.Format.encoding != sharedExponent {
			i := f.offset / unit.Bits()
			units[i] = t.Op(ir.Or, units[i], t.OpInt(ir.Shl, t.encode(c, texel[c]), f.offset%unit.Bits()))
		}
	}
	at, first, lanes := t.access(index)
	for ; at.Offset < count; at.Offset += lanes {
		t.Store(at, first, t.Pack(units[at.Offset:][:lanes]...), mask)
	}
}

// clamp passes a NaN on, which later converts to the integer 0.
func (t Texels) clamp(x *ir.Value, low, high float64) *ir.Value {
	return t.Op(ir.Min, t.Op(ir.Max, x, t.Float(x.Type, low)), t.Float(x.Type, high))
}

// encode returns the bits of a channel, with zeros above them.
func (t Texels) encode(channel int, x *ir.Value) *ir.Value {
	bits := t.Format.fields[channel].bits
	if bits >= 32 {
		return t.Bitcast(x, unsignedType(bits))
	}
	largest := float64(t.Format.largest(channel))
	quantise := func(x *ir.Value) *ir.Value {
		return t.Bitcast(t.Convert(t.Op(ir.RoundEven, t.Mul(x, t.float(largest))), tensor.Int32), tensor.Uint32)
	}
	switch t.Format.encodingOf(channel) {
	case unorm:
		return quantise(t.clamp(x, 0, 1))
	case snorm:
		return t.OpInt(ir.And, quantise(t.clamp(x, -1, 1)), 1<<bits-1)
	case srgb:
		return quantise(t.toSRGB(t.clamp(x, 0, 1)))
	case signed:
		clamped := t.clamp(t.Bitcast(x, tensor.Int32), -largest-1, largest)
		return t.OpInt(ir.And, t.Bitcast(clamped, tensor.Uint32), 1<<bits-1)
	case unsigned:
		return t.OpInt(ir.Min, x, int(largest))
	}
	if bits == halfBits && t.NearestHalves {
		return t.Op(ir.ToHalf, x)
	} else if bits == halfBits {
		return HalfTowardZero(t.Builder, x)
	}
	positive := t.Select(t.Op(ir.Lt, t.float(0), x), x, t.float(0))
	small := t.OpInt(ir.Shr, HalfTowardZero(t.Builder, positive), halfBits-1-bits)
	return t.Select(t.Op(ir.Ne, x, x), t.Int(ir.U32, 1<<bits-1), small)
}

// HalfTowardZero returns the bits of a float as a float16, rounded so that no finite number becomes infinite.
func HalfTowardZero(b *ir.Builder, x *ir.Value) *ir.Value {
	bits := b.Op(ir.ToHalf, b.Convert(x, tensor.Float32))
	nearest := b.Convert(b.Op(ir.FromHalf, bits), x.Type.Elem)
	wentOutward := b.Op(ir.Lt, b.Op(ir.Abs, x), b.Op(ir.Abs, nearest))
	return b.Select(wentOutward, b.OpInt(ir.Sub, bits, 1), bits)
}

// largestShared is the largest number of rgb9_e5.
const largestShared = 511 << (31 - exponentBias)

// encodeSharedExponent rounds to nearest, at the exponent that the largest channel needs.
func (t Texels) encodeSharedExponent(texel Texel) *ir.Value {
	largest := t.float(1.0 / (1 << 16)) // The exponent can be no less than this number's.
	for c, x := range texel[:alpha] {
		texel[c] = t.Select(t.Op(ir.Lt, t.float(0), x), t.Op(ir.Min, x, t.float(largestShared)), t.float(0))
		largest = t.Op(ir.Max, largest, texel[c])
	}
	// Adding half of the mantissa's last place first lets a carry reach the exponent.
	rounded := t.OpInt(ir.Add, t.Bitcast(largest, tensor.Uint32), 1<<(mantissaBits-9))
	exponent := t.OpInt(ir.Sub, t.OpInt(ir.Shr, rounded, mantissaBits), float32Bias-16)
	scale := t.powerOfTwo(t.Sub(t.Int(ir.U32, float32Bias+exponentBias), exponent))
	word := t.OpInt(ir.Shl, exponent, exponentOffset)
	for c, x := range texel[:alpha] {
		mantissa := t.Convert(t.Op(ir.RoundEven, t.Mul(x, scale)), tensor.Uint32)
		word = t.Op(ir.Or, word, t.OpInt(ir.Shl, mantissa, t.Format.fields[c].offset))
	}
	return word
}
