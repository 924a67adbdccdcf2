package spirvreader

import (
	"cmp"
	"regexp"
	"strconv"
	"strings"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/target/spirv/spv"
)

// format is how a typed buffer stores an element.
type format struct {
	channels, bits int
	kind           string // "f", "i", "ui", "_snorm", or "" for unsigned and normalised
}

// formatNames lists SPIR-V's ImageFormats, in order, as GLSL spells them.
var formatNames = strings.Fields(`unknown rgba32f rgba16f r32f rgba8 rgba8_snorm rg32f rg16f r11f_g11f_b10f r16f rgba16
	rgb10_a2 rg16 rg8 r16 r8 rgba16_snorm rg16_snorm rg8_snorm r16_snorm r8_snorm rgba32i rgba16i rgba8i r32i rg32i rg16i rg8i
	r16i r8i rgba32ui rgba16ui rgba8ui r32ui rgb10_a2ui rg32ui rg16ui rg8ui r16ui r8ui r64ui r64i`)

var formatPattern = regexp.MustCompile(`^(r|rg|rgb|rgba)(8|16|32|64)(f|i|ui|_snorm|)$`)

func (r *reader) format(v *variable) format {
	image := cmp.Or(v.typ.image(), v.typ)
	if image.op != spv.OpTypeImage || v.resource < 0 {
		r.malformed("%q is no typed buffer", r.describe(v))
	}
	if int(image.operands[5]) >= len(formatNames) {
		r.malformed("%q has the unknown format %d", r.describe(v), image.operands[5])
	}
	name := formatNames[image.operands[5]]
	if noted := r.notedFormats[r.names[v.name]]; name == "unknown" && noted != "" {
		name = noted
	}
	name = cmp.Or(r.givenFormats[v.resource], r.noteOn(v.name).Format, name)
	match := formatPattern.FindStringSubmatch(name)
	if name == "unknown" {
		fail("the module does not say how the typed buffer %q is stored; give it a format, such as r32f or rgba8", r.describe(v))
	} else if match == nil {
		unsupported("the format %q of %q", name, r.describe(v))
	}
	bits, _ := strconv.Atoi(match[2])
	f := format{len(match[1]), bits, match[3]}
	if strings.HasSuffix(f.kind, "i") == image.elem.isFloat() || f.kind == "f" && bits == 8 || f.normalised() && bits > 16 {
		fail("the format %s does not suit the typed buffer %q", name, r.describe(v))
	}
	return f
}

func (f format) normalised() bool { return f.kind == "" || f.kind == "_snorm" }

// scalarType returns what a shader sees a channel as.
func (f format) scalarType() spv.Op {
	if strings.HasSuffix(f.kind, "i") {
		return spv.OpTypeInt
	}
	return spv.OpTypeFloat
}

func (f format) channel() *typ {
	t := &typ{op: spv.OpTypeInt, bits: f.bits, signed: f.kind == "i" || f.kind == "_snorm", size: [2]int{1, f.bits / 8}}
	if f.kind == "f" {
		t.op = spv.OpTypeFloat
	}
	return t
}

// texels returns an image as a pointer to a runtime array.
func (r *reader) texels(image value) *pointer {
	f := r.format(image.pointer.variable)
	texel := f.channel()
	if f.channels > 1 {
		texel = &typ{op: spv.OpTypeVector, elem: texel, count: f.channels, size: [2]int{f.channels, f.channels * f.bits / 8}}
	}
	return &pointer{variable: image.pointer.variable, to: &typ{op: spv.OpTypeRuntimeArray, elem: texel}, elemStride: texel.size[natural]}
}

func (r *reader) texel(image value, coordinate id) value {
	if image.pointer == nil {
		r.malformed("it needs a typed buffer")
	}
	image.pointer = r.texels(image)
	return r.indexed(image, r.data(coordinate))
}

func (r *reader) readTexel(t *typ, x []uint32) []scalar {
	p := r.texel(r.pointerTo(x[0]), x[1])
	f, stored, parts := r.format(p.pointer.variable), r.load(p), r.zeros(t)
	if len(parts) == 4 {
		parts[3] = r.Convert(p.parts[0], parts[3].Type.Elem)
	}
	for i, channel := range stored.parts[:min(len(parts), f.channels)] {
		if f.normalised() {
			channel = r.fromNormalised(f.channel(), channel)
		} else if f.kind == "i" {
			channel = r.signed(f.channel(), channel)
		}
		parts[i] = r.fit(t.component(), r.Convert(channel, parts[i].Type.Elem))
	}
	return parts
}

func (r *reader) writeTexel(x []uint32) {
	p, from := r.texel(r.pointerTo(x[0]), x[1]), r.data(x[2])
	if texel := r.format(p.pointer.variable); !from.holds(texel.scalarType()) {
		r.malformed("%%%d does not suit the format of %q", x[2], r.describe(p.pointer.variable))
	}
	f, parts := r.format(p.pointer.variable), r.zeros(p.pointer.to)
	for i, channel := range from.parts[:min(len(from.parts), f.channels)] {
		switch narrower := f.bits < from.component().bits; {
		case f.normalised():
			channel = r.toNormalised(f.channel(), channel)
		case f.kind == "i":
			if channel = r.signed(from.component(), channel); narrower {
				channel = r.OpInt(ir.Max, r.OpInt(ir.Min, channel, 1<<(f.bits-1)-1), -1<<(f.bits-1))
			}
		case f.kind == "f" && f.bits == 16 && narrower && r.isHLSL():
			channel = r.halfTowardZero(channel)
		case f.kind == "ui" && narrower:
			channel = r.OpInt(ir.Min, channel, 1<<f.bits-1)
		}
		parts[i] = r.fit(f.channel(), r.Convert(channel, parts[i].Type.Elem))
	}
	r.store(p, value{typ: p.pointer.to, parts: parts})
}

// normalisedOne returns the integer of type t that stands for 1.
func normalisedOne(t *typ) float64 {
	if t.signed {
		return float64(int(1)<<(t.bits-1) - 1)
	}
	return float64(int(1)<<t.bits - 1)
}

func (r *reader) fromNormalised(t *typ, x scalar) scalar {
	if t.signed {
		x = r.signed(t, x)
	}
	x = r.Convert(x, ir.F32.Elem)
	return r.combine(ir.Max, r.Op(ir.Div, x, r.like(x, normalisedOne(t))), r.like(x, -1))
}

func (r *reader) toNormalised(t *typ, x scalar) scalar {
	low := r.like(x, 0)
	if t.signed {
		low = r.like(x, -1)
	}
	x = r.Op(ir.Min, r.Op(ir.Max, x, low), r.like(x, 1)) // NaN stays, and converts to 0.
	return r.fit(t, r.Convert(r.Op(ir.RoundEven, r.scaled(x, normalisedOne(t))), ir.I32.Elem))
}
