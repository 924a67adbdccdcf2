package spirvreader

import (
	"cmp"
	"strings"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/userkernel/texture"
)

// formatNames lists SPIR-V's ImageFormats, in order, as GLSL spells them.
var formatNames = strings.Fields(`unknown rgba32f rgba16f r32f rgba8 rgba8_snorm rg32f rg16f r11f_g11f_b10f r16f rgba16
	rgb10_a2 rg16 rg8 r16 r8 rgba16_snorm rg16_snorm rg8_snorm r16_snorm r8_snorm rgba32i rgba16i rgba8i r32i rg32i rg16i rg8i
	r16i r8i rgba32ui rgba16ui rgba8ui r32ui rgb10_a2ui rg32ui rg16ui rg8ui r16ui r8ui r64ui r64i`)

// declaredFormat returns the format that the module or its notes give an image, or "".
func (r *reader) declaredFormat(v *variable) string {
	number := v.imageType().operands[imageFormat]
	if int(number) >= len(formatNames) {
		r.malformed("%q has the unknown format %d", r.describe(v), number)
	}
	name := formatNames[number]
	if number == 0 {
		name = r.notedFormats[r.names[v.name]]
	}
	return cmp.Or(r.noteOn(v.name).Format, name)
}

// format returns how a typed buffer is stored.
func (r *reader) format(v *variable) texture.Format {
	name := cmp.Or(r.givenFormats[v.resource], r.declaredFormat(v))
	if name == "" {
		fail("the module does not say how the typed buffer %q is stored; give it a format, such as r32f or rgba8", r.describe(v))
	}
	f, err := texture.ParseFormat(name)
	if err != nil {
		fail("%q: %w", r.describe(v), err)
	} else if !f.Suits(classOf(v.imageType())) {
		fail("the format %s does not suit the typed buffer %q", name, r.describe(v))
	}
	return f
}

func (r *reader) texels(v *variable) texture.Texels {
	return texture.Texels{Builder: r.Builder, Memory: r.memory(v), Format: r.format(v), NearestHalves: !r.isHLSL()}
}

func (r *reader) typedLength(v *variable) scalar {
	return r.OpInt(ir.Div, r.bytes(&pointer{variable: v}), r.format(v).Bytes())
}

func (r *reader) typedPlace(v *variable, coordinate value) (index, inRange scalar) {
	index = r.indices(coordinate, 1)[0]
	return index, r.less(index, r.typedLength(v))
}

// typedAccess is typedPlace, with a remark for the reference device.
func (r *reader) typedAccess(v *variable, coordinate value, verb string) (at, inRange scalar) {
	at, inRange = r.typedPlace(v, coordinate)
	p := &pointer{variable: v, indices: make([]index, 1)}
	r.remark(value{pointer: p, parts: []scalar{inRange, at}}, inRange, verb)
	return at, inRange
}

func (r *reader) readTyped(t *typ, v *variable, coordinate value) []scalar {
	const alpha = 3
	texels := r.texels(v)
	index, inRange := r.typedAccess(v, coordinate, "read")
	texel := texels.Read(index, inRange)
	if !texels.Format.Has(alpha) {
		texel[alpha] = r.Convert(inRange, texel[alpha].Type.Elem)
	}
	return r.fromTexel(t, texels.Format, texel)
}

func (r *reader) writeTyped(v *variable, coordinate, from value) {
	texels := r.texels(v)
	index, inRange := r.typedAccess(v, coordinate, "write")
	texels.Write(index, r.toTexel(texels.Format, from), inRange)
}
