package golang

import (
	"go/types"

	"github.com/weft/weft/internal/target/spirv/spv"
)

// textureKinds holds the Dim and Arrayed operands of each of package shader's textures.
var textureKinds = map[string][2]uint32{
	"Texture2D": {spv.Dim2D, 0}, "Texture2DArray": {spv.Dim2D, 1}, "Texture3D": {spv.Dim3D, 0}, "TextureCube": {spv.DimCube, 0},
}

// nameInShader returns the name of a type of package shader, and "" for any other.
func nameInShader(t types.Type) string {
	if named, ok := types.Unalias(t).(*types.Named); ok && named.Obj().Pkg() != nil && named.Obj().Pkg().Path() == shaderPackage {
		return named.Obj().Name()
	}
	return ""
}

// IsTexture reports whether t is one of package shader's textures.
func IsTexture(t types.Type) bool {
	_, ok := textureKinds[nameInShader(t)]
	return ok
}

// IsSampler reports whether t is shader.Sampler.
func IsSampler(t types.Type) bool { return nameInShader(t) == "Sampler" }

func channelOf(texture types.Type) types.Type {
	return types.Unalias(texture).(*types.Named).TypeArgs().At(0)
}

// handleType returns the type of a texture or a sampler. Whether an image is sampled or stored to is left open.
func (c *compiler) handleType(t types.Type) id {
	if IsSampler(t) {
		return c.Type(spv.OpTypeSampler)
	}
	kind := textureKinds[nameInShader(t)]
	return c.Type(spv.OpTypeImage, c.typeOf(channelOf(t)), kind[0], 0, kind[1], 0, 0, 0)
}

func (c *compiler) handle(x operand) id { return c.Emit(spv.OpLoad, c.handleType(x.t), x.place.root) }

// vectorOf makes one of SPIR-V's vectors of some scalars.
func (c *compiler) vectorOf(scalars []operand) id {
	t := c.Type(spv.OpTypeVector, c.typeOf(scalars[0].t), uint32(len(scalars)))
	return c.Emit(spv.OpCompositeConstruct, t, ids(scalars)...)
}

// components returns the parts of a struct or a vector.
func (c *compiler) components(composite id, parts []types.Type) (scalars []operand) {
	for i, t := range parts {
		scalars = append(scalars, c.op(spv.OpCompositeExtract, t, composite, uint32(i)))
	}
	return scalars
}

// textureMethod takes the type of the results, and the texture before the other arguments.
func (c *compiler) textureMethod(name string, t types.Type, x []operand) []operand {
	const lodOperand = 2
	image := c.handle(x[0])
	texelType := c.Type(spv.OpTypeVector, c.typeOf(channelOf(x[0].t)), 4)
	last := x[len(x)-1]
	var texel id
	switch name {
	case "Size":
		c.Require(spv.CapabilityImageQuery)
		sizes := make([]types.Type, t.(*types.Tuple).Len())
		for i := range sizes {
			sizes[i] = intType
		}
		return c.components(c.Emit(spv.OpImageQuerySize, c.Type(spv.OpTypeVector, c.typeOf(intType), uint32(len(sizes))), image), sizes)
	case "Store":
		c.Code.Add(spv.OpImageWrite, image, c.vectorOf(x[1:len(x)-1]), c.vectorOf(c.components(last.id, c.parts(last.t))))
		return []operand{}
	case "Load":
		texel = c.Emit(spv.OpImageRead, texelType, image, c.vectorOf(x[1:]))
	default:
		sampled := c.Emit(spv.OpSampledImage, c.Type(spv.OpTypeSampledImage, c.handleType(x[0].t)), image, c.handle(x[1]))
		at := c.vectorOf(c.components(x[2].id, c.parts(x[2].t)))
		texel = c.Emit(spv.OpImageSampleExplicitLod, texelType, sampled, at, lodOperand, last.id)
	}
	return []operand{c.op(spv.OpCompositeConstruct, t, ids(c.components(texel, c.parts(t)))...)}
}
