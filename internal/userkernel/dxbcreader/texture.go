package dxbcreader

import (
	"cmp"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/target/dxbc/bytecode"
	"github.com/weft/weft/internal/userkernel/spirvreader"
	"github.com/weft/weft/internal/userkernel/texture"
	"github.com/weft/weft/tensor"
)

// usualFormat returns the format that a typed buffer's declaration implies, as package shader has it for HLSL.
func usualFormat(f *form) string {
	if f.returns == bytecode.Mixed {
		return "rgba32ui"
	}
	if f.channels == 0 {
		return ""
	}
	return "rgba"[:f.channels] + suffixes[f.returns]
}

var suffixes = map[bytecode.ReturnType]string{
	bytecode.Float: "32f", bytecode.SInt: "32i", bytecode.UInt: "32ui", bytecode.UNorm: "8", bytecode.SNorm: "8_snorm",
}

// format returns how a typed buffer is stored.
func (r *reader) format(res *resource) texture.Format {
	described := r.described(res)
	name := cmp.Or(r.givenFormats[res.index], usualFormat(res.form))
	if name == "" {
		fail("the shader does not say how the typed buffer %q is stored; give it a format, such as r32f or rgba8", described.Name)
	}
	f, err := texture.ParseFormat(name)
	if err != nil {
		fail("%q: %w", described.Name, err)
	} else if stored, _ := f.Stored(); !f.Suits(described.Class) || stored.Bits() == 64 {
		fail("the format %s does not suit the typed buffer %q", name, described.Name)
	}
	return f
}

func (r *reader) typedLength(res *resource) scalar {
	return r.OpInt(ir.Div, r.bytes(r.memory(res)), r.format(res).Bytes())
}

func (r *reader) typedPlace(res *resource, address operand, verb string) (texels texture.Texels, index, inRange scalar) {
	texels = texture.Texels{Builder: r.Builder, Memory: r.memory(res), Format: r.format(res)}
	index = r.read(address, 0)
	inRange = r.Op(ir.Lt, index, r.typedLength(res))
	r.remark(texels.Memory, verb, inRange, index)
	return texels, index, inRange
}

func (r *reader) texture(res *resource) *texture.Texture {
	described := r.described(res)
	if !described.Kind.IsTexture() {
		r.malformed("%q is no texture", described.Name)
	}
	m := r.memory(res)
	view := r.Bound.View(res.index, described.Class)
	if view.Format.ChannelType().Elem.Bits() != 32 {
		fail("the format %v does not suit the texture %q", view.Format, described.Name)
	}
	if described.Descriptor == 0 {
		described.Descriptor = max(r.descriptorsEnd, spirvreader.FirstDescriptorWord(len(r.shader.Resources)))
		r.descriptorsEnd = described.Descriptor + view.DescriptorWords()
	}
	return texture.New(r.Builder, described.Shape, view, m, r.Kernel.Buffers[spirvreader.ParameterSlot], described.Descriptor)
}

// texelPlace returns the word of a texel, for an atomic.
func (r *reader) texelPlace(res *resource, address operand) (index, inRange scalar) {
	var err error
	if r.described(res).Typed {
		err = r.format(res).CheckAtomics(32)
		_, index, inRange = r.typedPlace(res, address, "atomic")
	} else {
		t := r.texture(res)
		index, inRange, err = t.Place(r.readSome(word, address, t.Indices()), 32)
	}
	if err != nil {
		fail("%q: %w", r.described(res).Name, err)
	}
	return index, inRange
}

func (r *reader) textureAccess(in *instruction) {
	if in.Opcode == bytecode.StoreUAVTyped {
		r.storeTexel(in.Operands[0], in.Operands[1], in.Operands[2])
		return
	}
	source := in.Operands[2]
	if in.Opcode == bytecode.Gather4PO || in.Opcode == bytecode.Gather4POC {
		source = in.Operands[3]
	}
	res := r.resourceOf(source)
	var texel texture.Texel
	switch in.Opcode {
	case bytecode.Ld, bytecode.LdUAVTyped:
		texel = r.loadTexel(in, res)
	case bytecode.ResInfo:
		texel = r.sizes(in, r.texture(res))
	case bytecode.LdMS:
		r.malformed("%q is not multisampled", r.described(res).Name)
	default:
		texel = r.sample(in, res)
	}
	var words [4]scalar
	for c, chosen := range source.Swizzle {
		words[c] = texel[chosen]
		if in.Controls&bytecode.Saturate != 0 && words[c].Type == ir.F32 {
			words[c] = r.saturate(words[c])
		}
		words[c] = r.Bitcast(words[c], word)
	}
	r.write(in.Operands[0], words)
}

// offsets returns an instruction's immediate offsets along some axes, or nil.
func (r *reader) offsets(in *instruction, axes int) (offsets []scalar) {
	const firstShift, width = 9, 4
	for _, token := range in.Extended {
		if token&63 != bytecode.ExtendedOffsets {
			continue
		}
		for axis := range axes {
			offsets = append(offsets, r.word(uint32(int32(token)<<(32-firstShift-width*(axis+1))>>(32-width))))
		}
		break
	}
	return offsets
}

func (r *reader) loadTexel(in *instruction, res *resource) texture.Texel {
	address := in.Operands[1]
	if res.isCoherent {
		r.Fence()
	}
	if r.described(res).Typed {
		texels, index, inRange := r.typedPlace(res, address, "read")
		texel := texels.Read(index, inRange)
		const alpha = 3
		if !texels.Format.Has(alpha) {
			texel[alpha] = r.Convert(inRange, texel[alpha].Type.Elem)
		}
		return texel
	}
	t := r.texture(res)
	indices := r.readSome(word, address, t.Indices())
	for axis, offset := range r.offsets(in, t.Axes) {
		indices[axis] = r.Add(indices[axis], offset)
	}
	var level scalar
	if in.Opcode == bytecode.Ld {
		level = r.read(address, 3)
	}
	return t.Load(indices, level)
}

func (r *reader) storeTexel(target, address, value operand) {
	r.checkWritable(target)
	res := r.resourceOf(target)
	texelOf := func(f texture.Format) texture.Texel { return texture.Texel(r.readSome(f.ChannelType().Elem, value, 4)) }
	if r.described(res).Typed {
		texels, index, inRange := r.typedPlace(res, address, "write")
		texels.Write(index, texelOf(texels.Format), inRange)
		return
	}
	t := r.texture(res)
	t.Store(r.readSome(word, address, t.Indices()), texelOf(t.Format))
}

// sizes gives those of a level, and last the count of levels.
func (r *reader) sizes(in *instruction, t *texture.Texture) texture.Texel {
	const modeShift, asReciprocals, asIntegers = 11, 1, 2
	sizes := texture.Texel{r.word(0), r.word(0), r.word(0), t.Levels()}
	copy(sizes[:3], t.Size(r.read(in.Operands[1], 0)))
	mode := in.Controls >> modeShift & 3
	if mode == asIntegers {
		return sizes
	}
	for c := range sizes {
		sizes[c] = r.Convert(sizes[c], tensor.Float32)
		if mode == asReciprocals && c < t.Axes {
			sizes[c] = reciprocal(r, sizes[c:])
		}
	}
	return sizes
}

// sample does the instructions whose operands are an output, coordinates, perhaps offsets, a texture, a sampler and more.
func (r *reader) sample(in *instruction, res *resource) texture.Texel {
	t := r.texture(res)
	lookup := texture.Lookup{Coordinates: r.readSome(tensor.Float32, in.Operands[1], t.Coordinates()), Offsets: r.offsets(in, t.Axes)}
	sampler, rest := in.Operands[3], in.Operands[4:]
	if in.Opcode == bytecode.Gather4PO || in.Opcode == bytecode.Gather4POC {
		const unused = 32 - 6 // Six bits of each count.
		lookup.Offsets = nil
		for _, offset := range r.readSome(tensor.Int32, in.Operands[2], t.Axes) {
			lookup.Offsets = append(lookup.Offsets, r.Bitcast(r.OpInt(ir.Shr, r.OpInt(ir.Shl, offset, unused), unused), word))
		}
		sampler, rest = rest[0], rest[1:]
	}
	lookup.Sampler = r.sampler(sampler)
	switch in.Opcode {
	case bytecode.SampleL:
		lookup.Level = r.readAs(tensor.Float32, rest[0], 0)
	case bytecode.SampleD:
		across := r.readSome(tensor.Float32, rest[0], t.Directions())
		down := r.readSome(tensor.Float32, rest[1], t.Directions())
		lookup.Level = t.LevelOf(lookup.Coordinates, across, down)
	case bytecode.SampleCLZ, bytecode.Gather4C, bytecode.Gather4POC:
		lookup.Reference = r.readAs(tensor.Float32, rest[0], 0)
	}
	var texel texture.Texel
	var err error
	switch {
	case in.Opcode == bytecode.SampleL, in.Opcode == bytecode.SampleD, in.Opcode == bytecode.SampleCLZ:
		texel, err = t.Sample(lookup)
	case t.Axes != 2:
		r.malformed("%q has not two axes", r.described(res).Name)
	default:
		texel, err = t.Gather(lookup, int(sampler.Swizzle[0]))
	}
	if err != nil {
		fail("%q: %w", r.described(res).Name, err)
	}
	return texel
}

func (r *reader) sampler(o operand) texture.Sampler {
	if o.File != bytecode.Sampler {
		r.malformed("%v is no sampler", o.File)
	}
	res := r.resourceOf(o)
	r.described(res).Consulted = true
	return r.Bound.Sampler(res.index)
}
