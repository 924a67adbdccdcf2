package spirvreader

import (
	"cmp"
	"slices"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/target/spirv/spv"
	"github.com/weft/weft/internal/userkernel/texture"
)

// The operands of OpTypeImage, after its sampled type.
const (
	imageDim          = 0
	imageArrayed      = 2
	imageMultisampled = 3
	imageSampled      = 4 // 1 if it is only read
	imageFormat       = 5
)

// imageType returns the image type of a variable that is an image or a sampled image.
func (v *variable) imageType() *typ { return cmp.Or(v.typ.image(), v.typ) }

// shapeOf returns the zero Shape for an image that is no texture, or one that cannot be bound.
func shapeOf(image *typ) texture.Shape {
	dim := image.operands[imageDim]
	axes := map[uint32]int{spv.Dim1D: 1, spv.Dim2D: 2, spv.Dim3D: 3, spv.DimCube: 2}[dim]
	isArray := image.operands[imageArrayed] != 0
	if axes == 0 || image.operands[imageMultisampled] != 0 || axes == 3 && isArray {
		return texture.Shape{}
	}
	return texture.Shape{Axes: axes, Array: isArray, Cube: dim == spv.DimCube}
}

func classOf(image *typ) texture.Class {
	switch {
	case image.elem.isFloat():
		return texture.Float
	case image.elem.signed:
		return texture.Signed
	}
	return texture.Unsigned
}

// imageOf returns the typed buffer or the texture that an operand names.
func (r *reader) imageOf(name id) *variable {
	if pair, ok := r.frame.sampled[name]; ok {
		name = pair.image
	}
	v := r.pointerTo(name).pointer.variable
	if v.resource < 0 || v.imageType().op != spv.OpTypeImage {
		r.malformed("%%%d is no image", name)
	}
	return v
}

// sampledImage is the operands of an OpSampledImage, which is used only in its own block.
type sampledImage struct{ image, sampler id }

func (r *reader) samplerOf(name id) texture.Sampler {
	if pair, ok := r.frame.sampled[name]; ok {
		name = pair.sampler
	}
	v := r.pointerTo(name).pointer.variable
	v = cmp.Or(v.sampler, v)
	if v.resource < 0 || r.shader.Resources[v.resource].Kind != Sampler {
		r.malformed("%%%d has no sampler", name)
	}
	r.shader.Resources[v.resource].Consulted = true
	return r.Bound.Sampler(v.resource)
}

func (r *reader) isTyped(v *variable) bool { return r.shader.Resources[v.resource].Typed }

func (r *reader) texture(v *variable) *texture.Texture {
	if r.isTyped(v) {
		r.malformed("%q is a typed buffer, and it needs a texture", r.describe(v))
	}
	memory := r.memory(v)
	resource := &r.shader.Resources[v.resource]
	view := r.Bound.View(v.resource, resource.Class)
	if resource.Descriptor == 0 {
		resource.Descriptor = r.reserveParameters(view.DescriptorWords())
	}
	t := texture.New(r.Builder, resource.Shape, view, memory, r.Kernel.Buffers[ParameterSlot], resource.Descriptor)
	t.NearestHalves = !r.isHLSL()
	return t
}

// Bits of SPIR-V's ImageOperands.
const (
	biasOperand = 1 << iota
	lodOperand
	gradOperand
	constOffsetOperand
	offsetOperand
	constOffsetsOperand
	sampleOperand
	minLodOperand
	offsetsOperand = 1 << 16
	// Those between take a scope or nothing, and change no value.
	availableOperand = 1 << 8
	visibleOperand   = 1 << 9
)

// imageOperands holds the optional operands of an instruction. Those that it lacks are 0.
type imageOperands struct{ bias, lod, across, down, offset, offsets, minLod id }

func (r *reader) imageOperands(x []uint32) (operands imageOperands) {
	if len(x) == 0 {
		return operands
	}
	mask, rest := x[0], x[1:]
	var unused id
	for _, operand := range []struct {
		bit uint32
		to  *id
	}{
		{biasOperand, &operands.bias}, {lodOperand, &operands.lod}, {gradOperand, &operands.across},
		{gradOperand, &operands.down}, {constOffsetOperand, &operands.offset}, {offsetOperand, &operands.offset},
		{constOffsetsOperand, &operands.offsets}, {sampleOperand, &unused}, {minLodOperand, &operands.minLod},
		{availableOperand, &unused}, {visibleOperand, &unused}, {offsetsOperand, &operands.offsets},
	} {
		if mask&operand.bit != 0 {
			r.needOperands(rest, 1)
			*operand.to, rest = rest[0], rest[1:]
		}
	}
	return operands
}

// integers returns the first n components of an operand as uint32s, or nil if it is absent.
func (r *reader) integers(name id, n int) []scalar {
	if name == 0 {
		return nil
	}
	return r.indices(r.data(name), n)
}

func (r *reader) indices(v value, n int) []scalar {
	if len(v.parts) < n || slices.ContainsFunc(r.leaves(v.typ), func(t *typ) bool { return t.op != spv.OpTypeInt }) {
		r.malformed("an operand must have %d integers", n)
	}
	t := r.leaves(v.typ)[0]
	return mapped(v.parts[:n], func(x scalar) scalar {
		if t.signed {
			x = r.signed(t, x)
		}
		return r.toWord(x)
	})
}

// reals is integers for float32s.
func (r *reader) reals(name id, n int) []scalar {
	if name == 0 {
		return nil
	}
	v := r.data(name)
	if len(v.parts) < n || !v.holds(spv.OpTypeFloat) {
		r.malformed("%%%d must have %d floats", name, n)
	}
	return mapped(v.parts[:n], func(x scalar) scalar { return r.Convert(x, ir.F32.Elem) })
}

func only(values []scalar) scalar {
	if values == nil {
		return nil
	}
	return values[0]
}

// present returns an operand that is not optional.
func (r *reader) present(name id) id {
	if name == 0 {
		r.malformed("an operand is zero")
	}
	return name
}

// fromTexel returns a texel's first channels as the components of type t.
func (r *reader) fromTexel(t *typ, f texture.Format, texel texture.Texel) []scalar {
	if t.holds(spv.OpTypeFloat) != texel[0].Type.Elem.IsFloat() {
		r.malformed("its result does not suit the image")
	}
	component := t.component()
	return mapped(texel[:t.scalars()], func(x scalar) scalar {
		if f.Class() == texture.Signed && x.Type == ir.U32 {
			x = r.Bitcast(x, ir.I32.Elem)
		}
		return r.fit(component, r.Convert(x, component.held().Elem))
	})
}

func (r *reader) toTexel(f texture.Format, from value) (texel texture.Texel) {
	wanted := f.ChannelType()
	if !from.holds(spv.OpTypeFloat) && !from.holds(spv.OpTypeInt) || from.holds(spv.OpTypeFloat) != wanted.Elem.IsFloat() {
		r.malformed("its texel does not suit the image")
	}
	for c := range texel {
		switch {
		case c >= len(from.parts):
			texel[c] = r.zero(wanted)
		case f.Class() == texture.Signed:
			texel[c] = r.Convert(r.signed(from.component(), from.parts[c]), wanted.Elem)
		default:
			texel[c] = r.Convert(from.parts[c], wanted.Elem)
		}
	}
	return texel
}

// readImage takes the operands of OpImageFetch and OpImageRead.
func (r *reader) readImage(t *typ, x []uint32) []scalar {
	v := r.imageOf(x[0])
	if v.coherent {
		r.Fence()
	}
	if r.isTyped(v) {
		return r.readTyped(t, v, r.data(x[1]))
	}
	image := r.texture(v)
	operands := r.imageOperands(x[2:])
	indices := r.indices(r.data(x[1]), image.Indices())
	for axis, offset := range r.integers(operands.offset, image.Axes) {
		indices[axis] = r.Add(indices[axis], offset)
	}
	return r.fromTexel(t, image.Format, image.Load(indices, only(r.integers(operands.lod, 1))))
}

func (r *reader) writeImage(x []uint32) {
	v := r.imageOf(x[0])
	r.checkWritable(v)
	if r.isTyped(v) {
		r.writeTyped(v, r.data(x[1]), r.data(x[2]))
		return
	} else if r.imageOperands(x[3:]).lod != 0 {
		unsupported("a store to a mip level of %q; bind that level", r.describe(v))
	}
	image := r.texture(v)
	image.Store(r.indices(r.data(x[1]), image.Indices()), r.toTexel(image.Format, r.data(x[2])))
}

// imageAt returns the image in a resource's own variable, or in any other.
func (r *reader) imageAt(p value) value {
	if p.pointer.isResource() {
		return p
	} else if p.pointer.choice != nil || !p.pointer.to.isHandle() {
		r.malformed("it needs a pointer to an image")
	}
	return r.fromHandle(r.load(p))
}

// texelPointer returns a pointer of type t for atomics.
func (r *reader) texelPointer(t *typ, image, coordinate value) value {
	if t.op != spv.OpTypePointer || !t.elem.isScalar() {
		r.malformed("it must point at a scalar of an image")
	}
	if c := image.pointer.choice; c != nil {
		p := *image.pointer
		p.choice = &choice{among: c.among, span: c.span, pending: []*typ{coordinate.typ}, texel: true}
		return value{typ: t, parts: slices.Concat(image.parts[:1], coordinate.parts), pointer: &p}
	}
	v := image.pointer.variable
	if v.resource < 0 || v.imageType().op != spv.OpTypeImage {
		r.malformed("it needs an image")
	}
	var at, inRange scalar
	var err error
	if r.isTyped(v) {
		err = r.format(v).CheckAtomics(t.elem.bits)
		at, inRange = r.typedPlace(v, coordinate)
	} else {
		image := r.texture(v)
		at, inRange, err = image.Place(r.indices(coordinate, image.Indices()), t.elem.bits)
	}
	if err != nil {
		fail("%q: %w", r.describe(v), err)
	}
	size := t.elem.size[natural]
	p := &pointer{variable: v, to: t.elem, indices: []index{{stride: size}}, inElement: true, end: size}
	return value{typ: t, parts: []scalar{inRange, at}, pointer: p}
}

// queryImage gives sizes, or the count of levels.
func (r *reader) queryImage(op spv.Op, t *typ, x []uint32) []scalar {
	var counts []scalar
	switch v := r.imageOf(x[0]); {
	case r.isTyped(v):
		counts = []scalar{r.typedLength(v)}
	case op == spv.OpImageQueryLevels:
		counts = []scalar{r.texture(v).Levels()}
	case op == spv.OpImageQuerySizeLod:
		counts = r.texture(v).Size(only(r.integers(x[1], 1)))
	default:
		counts = r.texture(v).Size(nil)
	}
	return mapped(counts, func(n scalar) scalar { return r.fit(t.component(), n) })
}
