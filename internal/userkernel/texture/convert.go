package texture

import (
	"encoding/binary"
	"math"

	"github.com/x448/float16"
)

// This file does on the host what texel.go does in kernels, but rounds floats to the nearest float16.

// convert returns the texels of one format in another.
func convert(data []byte, from, to Format) []byte {
	converted := make([]byte, len(data)/from.bytes*to.bytes)
	for i := range len(data) / from.bytes {
		to.put(converted[i*to.bytes:], from.get(data[i*from.bytes:]))
	}
	return converted
}

// bitsAt returns a field of a texel.
func (f field) bitsAt(texel []byte) uint64 {
	var word [8]byte
	copy(word[:], texel[f.offset/8:(f.offset+f.bits+7)/8])
	return binary.LittleEndian.Uint64(word[:]) >> (f.offset % 8) & (1<<f.bits - 1)
}

// merge puts bits into a field that holds zeros.
func (f field) merge(texel []byte, bits uint64) {
	bits = bits & (1<<f.bits - 1) << (f.offset % 8)
	for i := f.offset / 8; bits != 0; i++ {
		texel[i] |= byte(bits)
		bits >>= 8
	}
}

var exponentField = field{exponentOffset, 5}

func (f Format) get(texel []byte) [4]float64 {
	channels := [4]float64{alpha: 1}
	for c, field := range f.fields {
		if field.bits == 0 {
			continue
		}
		bits := field.bitsAt(texel)
		extended := float64(int64(bits<<(64-field.bits)) >> (64 - field.bits))
		switch f.encodingOf(c) {
		case unorm:
			channels[c] = float64(bits) / float64(f.largest(c))
		case snorm:
			channels[c] = max(extended/float64(f.largest(c)), -1)
		case srgb:
			channels[c] = fromSRGB(float64(bits) / float64(f.largest(c)))
		case sharedExponent:
			channels[c] = math.Ldexp(float64(bits), int(exponentField.bitsAt(texel))-exponentBias)
		case signed:
			channels[c] = extended
		case unsigned:
			channels[c] = float64(bits)
		case floating:
			channels[c] = floatOf(bits, field.bits)
		}
	}
	return channels
}

func floatOf(bits uint64, width int) float64 {
	switch {
	case width == 64:
		return math.Float64frombits(bits)
	case width == 32:
		return float64(math.Float32frombits(uint32(bits)))
	case width < halfBits:
		bits <<= halfBits - 1 - width
	}
	return float64(float16.Frombits(uint16(bits)).Float32())
}

func floatBits(x float64, width int) uint64 {
	const largestHalf = 65504
	switch {
	case width == 64:
		return math.Float64bits(x)
	case width == 32:
		return uint64(math.Float32bits(float32(x)))
	case width == halfBits:
		return uint64(float16.Fromfloat32(float32(x)).Bits())
	case math.IsNaN(x):
		return 1<<width - 1
	case !math.IsInf(x, 1):
		x = max(0, min(x, largestHalf))
	}
	return floatBits(x, halfBits) >> (halfBits - 1 - width)
}

// within takes a NaN for 0.
func within(x, low, high float64) float64 {
	if math.IsNaN(x) {
		return 0
	}
	return max(low, min(x, high))
}

func (f Format) put(texel []byte, channels [4]float64) {
	exponent := 0
	if f.encoding == sharedExponent {
		for c, x := range channels {
			channels[c] = within(x, 0, largestShared)
		}
		for math.Ldexp(max(channels[0], channels[1], channels[2]), exponentBias-exponent) >= float64(f.largest(0))+0.5 {
			exponent++
		}
		exponentField.merge(texel, uint64(exponent))
	}
	for c, field := range f.fields {
		if field.bits == 0 {
			continue
		}
		x := channels[c]
		largest := float64(f.largest(c))
		switch f.encodingOf(c) {
		case unorm:
			x = within(x, 0, 1) * largest
		case snorm:
			x = within(x, -1, 1) * largest
		case srgb:
			x = toSRGB(within(x, 0, 1)) * largest
		case sharedExponent:
			x = math.Ldexp(x, exponentBias-exponent)
		case signed:
			x = within(x, -largest-1, largest)
		case unsigned:
			x = within(x, 0, largest)
		case floating:
			field.merge(texel, floatBits(x, field.bits))
			continue
		}
		field.merge(texel, uint64(int64(math.RoundToEven(x))))
	}
}

func fromSRGB(x float64) float64 {
	if x <= srgbEncodedEnd {
		return x / srgbSlope
	}
	return math.Pow((x+srgbOffset)/(1+srgbOffset), srgbPower)
}

func toSRGB(x float64) float64 {
	if x <= srgbLinearEnd {
		return x * srgbSlope
	}
	return (1+srgbOffset)*math.Pow(x, 1/srgbPower) - srgbOffset
}
