package texture

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/weft/weft/tensor"
)

// Class is what a shader sees a texel's channels as.
type Class uint8

// The classes. Normalised integers are floats to a shader.
const (
	Float Class = iota
	Unsigned
	Signed
)

func (c Class) String() string {
	return [...]string{"floats", "unsigned integers", "signed integers"}[c]
}

// encoding is what the bits of a channel mean.
type encoding uint8

const (
	floating       encoding = iota // IEEE 754; with 10 or 11 bits, the top of a float16 with no sign
	unorm                          // 0 to 1
	snorm                          // -1 to 1
	srgb                           // unorm, on the sRGB curve but for alpha
	sharedExponent                 // a mantissa, scaled by the texel's last five bits
	unsigned
	signed
)

const alpha = 3

// field is where a channel lies in a texel. One of no bits is absent.
type field struct{ offset, bits int }

// Format is how a texel is stored. The zero Format is none.
type Format struct {
	name     string
	encoding encoding
	bytes    int
	fields   [4]field // red, green, blue and alpha
}

// packedFormats holds those whose channels are not equal and in order.
var packedFormats = map[string]Format{
	"bgra8":          {encoding: unorm, bytes: 4, fields: [4]field{{16, 8}, {8, 8}, {0, 8}, {24, 8}}},
	"bgra8_srgb":     {encoding: srgb, bytes: 4, fields: [4]field{{16, 8}, {8, 8}, {0, 8}, {24, 8}}},
	"rgb10_a2":       {encoding: unorm, bytes: 4, fields: [4]field{{0, 10}, {10, 10}, {20, 10}, {30, 2}}},
	"rgb10_a2ui":     {encoding: unsigned, bytes: 4, fields: [4]field{{0, 10}, {10, 10}, {20, 10}, {30, 2}}},
	"r11f_g11f_b10f": {encoding: floating, bytes: 4, fields: [4]field{{0, 11}, {11, 11}, {22, 10}}},
	"rgb9_e5":        {encoding: sharedExponent, bytes: 4, fields: [4]field{{0, 9}, {9, 9}, {18, 9}}},
	"b5g6r5":         {encoding: unorm, bytes: 2, fields: [4]field{{11, 5}, {5, 6}, {0, 5}}},
	"bgr5_a1":        {encoding: unorm, bytes: 2, fields: [4]field{{10, 5}, {5, 5}, {0, 5}, {15, 1}}},
	"bgra4":          {encoding: unorm, bytes: 2, fields: [4]field{{8, 4}, {4, 4}, {0, 4}, {12, 4}}},
	"a8":             {encoding: unorm, bytes: 1, fields: [4]field{alpha: {0, 8}}},
}

var (
	plainName = regexp.MustCompile(`^(r|rg|rgb|rgba)(8|16|32|64)(f|i|ui|_snorm|_srgb|)$`)
	encodings = map[string]encoding{"f": floating, "i": signed, "ui": unsigned, "_snorm": snorm, "_srgb": srgb, "": unorm}

	plainDXGIName = regexp.MustCompile(`^[rd](8|16|32)(g\d+)?(b\d+)?(a\d+)?_(\w+)$`)
	dxgiSuffixes  = map[string]string{
		"float": "f", "sint": "i", "uint": "ui", "snorm": "_snorm", "unorm_srgb": "_srgb", "unorm": "",
	}
	packedDXGINames = map[string]string{
		"b8g8r8a8_unorm": "bgra8", "b8g8r8a8_unorm_srgb": "bgra8_srgb", "a8_unorm": "a8",
		"r10g10b10a2_unorm": "rgb10_a2", "r10g10b10a2_uint": "rgb10_a2ui",
		"r11g11b10_float": "r11f_g11f_b10f", "r9g9b9e5_sharedexp": "rgb9_e5",
		"b5g6r5_unorm": "b5g6r5", "b5g5r5a1_unorm": "bgr5_a1", "b4g4r4a4_unorm": "bgra4",
	}
)

// ParseFormat takes GLSL's name for a format, such as rgba8, or DXGI's, such as R8G8B8A8_UNORM.
func ParseFormat(given string) (Format, error) {
	name := glslName(strings.TrimPrefix(strings.ToLower(given), "dxgi_format_"))
	if f, ok := packedFormats[name]; ok {
		f.name = name
		return f, nil
	}
	if match := plainName.FindStringSubmatch(name); match != nil {
		bits, _ := strconv.Atoi(match[2])
		f := Format{name: name, encoding: encodings[match[3]], bytes: len(match[1]) * bits / 8}
		for i := range match[1] {
			f.fields[i] = field{i * bits, bits}
		}
		if f.encoding.allows(bits) {
			return f, nil
		}
	}
	return Format{}, fmt.Errorf("%w: the format %q; formats are such as rgba8, rgba8_srgb, rg16f, r32ui and R11G11B10_FLOAT",
		errors.ErrUnsupported, given)
}

func (e encoding) allows(bits int) bool {
	switch e {
	case floating:
		return bits >= 16
	case srgb:
		return bits == 8
	case unorm, snorm:
		return bits <= 16
	}
	return true
}

// glslName translates one of DXGI's names, and returns any other as it is.
func glslName(name string) string {
	if packed, ok := packedDXGINames[name]; ok {
		return packed
	}
	match := plainDXGIName.FindStringSubmatch(name)
	if match == nil {
		return name
	}
	channels := "r"
	for _, channel := range match[2:5] {
		if channel == "" {
			continue
		} else if channel[1:] != match[1] {
			return name
		}
		channels += channel[:1]
	}
	if suffix, ok := dxgiSuffixes[match[5]]; ok {
		return channels + match[1] + suffix
	}
	return name
}

// plainFormat returns a format that is known to exist.
func plainFormat(channels, bits int, suffix string) Format {
	f, _ := ParseFormat(fmt.Sprint("rgba"[:channels], bits, suffix))
	return f
}

// Widest returns the format with four channels of 32 bits.
func (c Class) Widest() Format { return plainFormat(4, 32, [...]string{"f", "ui", "i"}[c]) }

// String returns GLSL's name for f.
func (f Format) String() string { return f.name }

// Bytes returns the size of a texel.
func (f Format) Bytes() int { return f.bytes }

// Class returns what a shader sees the channels as.
func (f Format) Class() Class {
	switch f.encoding {
	case unsigned:
		return Unsigned
	case signed:
		return Signed
	}
	return Float
}

// Suits reports whether a shader that declares a class can use f. The sign of integers is left to the format.
func (f Format) Suits(c Class) bool { return (f.Class() == Float) == (c == Float) }

// Normalised reports whether integers stand for fractions.
func (f Format) Normalised() bool { return f.Class() == Float && f.encoding != floating }

// CheckAtomics returns an error unless a texel is one number of some bits.
func (f Format) CheckAtomics(bits int) error {
	if f.fields[0].bits != bits || f.Has(1) {
		return fmt.Errorf("its atomics need a format with one channel of %d bits, not %v", bits, f)
	}
	return nil
}

// Has reports whether a channel is stored.
func (f Format) Has(channel int) bool { return f.fields[channel].bits > 0 }

// Stored returns a texel as the elements of a tensor: one for each channel, or one for them all if they are packed.
func (f Format) Stored() (t tensor.DType, count int) {
	bits := f.fields[0].bits
	if f == (Format{}) {
		return 0, 0
	} else if bits == 0 || bits%8 != 0 {
		return unsignedType(8 * f.bytes), 1
	}
	count = 8 * f.bytes / bits
	switch f.encoding {
	case floating:
		return map[int]tensor.DType{16: tensor.Float16, 32: tensor.Float32, 64: tensor.Float64}[bits], count
	case signed, snorm:
		return map[int]tensor.DType{8: tensor.Int8, 16: tensor.Int16, 32: tensor.Int32, 64: tensor.Int64}[bits], count
	}
	return unsignedType(bits), count
}

func unsignedType(bits int) tensor.DType {
	return map[int]tensor.DType{8: tensor.Uint8, 16: tensor.Uint16, 32: tensor.Uint32, 64: tensor.Uint64}[bits]
}

// encodingOf returns the encoding of one channel.
func (f Format) encodingOf(channel int) encoding {
	if f.encoding == srgb && channel == alpha {
		return unorm
	}
	return f.encoding
}

// largest returns the largest integer of a channel, which is also the one that stands for 1.
func (f Format) largest(channel int) uint64 {
	bits := f.fields[channel].bits
	if f.encoding == signed || f.encoding == snorm {
		bits--
	}
	return 1<<bits - 1
}
