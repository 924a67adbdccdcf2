package spirvreader

import (
	"slices"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/target/spirv/spv"
	"github.com/weft/weft/internal/userkernel/texture"
)

var (
	comparingOps = []spv.Op{
		spv.OpImageSampleDrefImplicitLod, spv.OpImageSampleDrefExplicitLod, spv.OpImageDrefGather,
		spv.OpImageSampleProjDrefImplicitLod, spv.OpImageSampleProjDrefExplicitLod,
	}
	implicitLevelOps = []spv.Op{
		spv.OpImageSampleImplicitLod, spv.OpImageSampleDrefImplicitLod,
		spv.OpImageSampleProjImplicitLod, spv.OpImageSampleProjDrefImplicitLod,
	}
)

func isSample(op spv.Op) bool {
	return op >= spv.OpImageSampleImplicitLod && op <= spv.OpImageSampleProjDrefExplicitLod
}

// sample takes the instructions that filter or gather.
func (r *reader) sample(op spv.Op, t *typ, x []uint32) []scalar {
	v := r.imageOf(x[0])
	image := r.texture(v)
	lookup := texture.Lookup{Sampler: r.samplerOf(x[0]), Coordinates: r.reals(r.present(x[1]), image.Coordinates())}
	rest := x[2:]
	channel := 0
	if op == spv.OpImageGather {
		channel, rest = r.literal(rest[0]), rest[1:]
	} else if slices.Contains(comparingOps, op) {
		lookup.Reference, rest = only(r.reals(r.present(rest[0]), 1)), rest[1:]
	}
	if op >= spv.OpImageSampleProjImplicitLod && op <= spv.OpImageSampleProjDrefExplicitLod {
		r.project(&lookup, r.reals(x[1], image.Coordinates()+1)[image.Coordinates()])
	}
	operands := r.imageOperands(rest)
	lookup.Offsets = r.integers(operands.offset, image.Axes)
	var texel texture.Texel
	var err error
	if isSample(op) {
		lookup.Level = r.levelOfDetail(op, image, lookup.Coordinates, operands)
		lookup.MinLevel = only(r.reals(operands.minLod, 1))
		texel, err = image.Sample(lookup)
	} else {
		texel, err = r.gather(image, lookup, channel, operands.offsets)
	}
	if err != nil {
		fail("%q: %w", r.describe(v), err)
	}
	return r.fromTexel(t, image.Format, texel)
}

func (r *reader) project(lookup *texture.Lookup, divisor scalar) {
	divide := func(x scalar) scalar { return r.Op(ir.Div, x, divisor) }
	lookup.Coordinates = mapped(lookup.Coordinates, divide)
	if lookup.Reference != nil {
		lookup.Reference = divide(lookup.Reference)
	}
}

func (r *reader) levelOfDetail(op spv.Op, image *texture.Texture, coordinates []scalar, operands imageOperands) scalar {
	n := image.Directions()
	switch {
	case operands.across != 0:
		return image.LevelOf(coordinates, r.reals(operands.across, n), r.reals(r.present(operands.down), n))
	case !slices.Contains(implicitLevelOps, op):
		return only(r.reals(operands.lod, 1))
	}
	level := r.levelInQuad(image, coordinates)
	if operands.bias != 0 {
		level = r.Add(level, only(r.reals(operands.bias, 1)))
	}
	return level
}

// levelInQuad takes the changes of the coordinates from the first thread of a quad to the next two.
func (r *reader) levelInQuad(image *texture.Texture, coordinates []scalar) scalar {
	r.members()
	first := r.OpInt(ir.And, r.lane(), ^3)
	toThread := func(k int) []scalar {
		return mapped(coordinates[:image.Directions()], func(x scalar) scalar {
			return r.Sub(r.shuffle(x, r.OpInt(ir.Add, first, k)), r.shuffle(x, first))
		})
	}
	return image.LevelOf(coordinates, toThread(1), toThread(2))
}

// queryLevel gives the level that a sample would use, and the one before any clamp.
func (r *reader) queryLevel(x []uint32) []scalar {
	image := r.texture(r.imageOf(x[0]))
	level := r.levelInQuad(image, r.reals(r.present(x[1]), image.Directions()))
	clamped, unclamped := image.Detail(r.samplerOf(x[0]), level)
	return []scalar{clamped, unclamped}
}

// gather takes the ID of four offsets, or 0. With them each result is the top left texel at its own offset.
func (r *reader) gather(image *texture.Texture, lookup texture.Lookup, channel int, offsets id) (texel texture.Texel, err error) {
	if image.Axes != 2 || channel >= len(texel) {
		r.malformed("it needs a texture of two axes, and a channel from 0 to 3")
	} else if offsets == 0 {
		return image.Gather(lookup, channel)
	}
	const topLeft = 3
	all := r.integers(offsets, 2*len(texel))
	for i := range texel {
		lookup.Offsets = all[2*i:][:2]
		square, err := image.Gather(lookup, channel)
		if err != nil {
			return texel, err
		}
		texel[i] = square[topLeft]
	}
	return texel, nil
}
