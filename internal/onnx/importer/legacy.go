package importer

import (
	"slices"

	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/op"
)

// ONNX dropped these experimental operators in version 1.5, but older files have them and ONNX Runtime runs them.
func init() {
	defineOne("Affine", func(c *call) *value {
		return c.apply(op.Linear{Alpha: c.float("alpha", 1), Beta: c.float("beta", 0)}, c.in(0))
	})
	defineOne("Scale", func(c *call) *value { return c.apply(op.Linear{Alpha: c.float("scale", 1)}, c.in(0)) })
	defineOne("ScaledTanh", func(c *call) *value {
		return c.apply(op.ScaledTanh{Alpha: c.float("alpha", 1), Beta: c.float("beta", 1)}, c.in(0))
	})
	defineOne("ParametricSoftplus", func(c *call) *value {
		return c.apply(op.ParametricSoftplus{Alpha: c.float("alpha", 1), Beta: c.float("beta", 1)}, c.in(0))
	})
	defineOne("DynamicSlice", slice)
	defineOne("ImageScaler", func(c *call) *value {
		x := c.ranked(0, 2)
		y := c.apply(op.Linear{Alpha: c.float("scale", 1)}, x)
		if len(c.floats("bias")) == 0 {
			return y
		}
		return c.plus(y, c.along(c.floatAttribute(x.Elem, "bias"), 1, x.rank()))
	})
	defineOne("Crop", crop)
}

func crop(c *call) *value {
	x := c.in(0)
	border := sym.Consts(c.ints("border")...) // left, top, right, bottom
	size := sym.Consts(c.ints("scale")...)    // height, width
	c.check(x.rank() == 4 && len(border) == 4 && (len(size) == 0 || len(size) == 2), "it takes images, four borders, and no size or two")
	if len(size) == 0 {
		size = []sym.Expr{x.Shape[2].Sub(border[1]).Sub(border[3]), x.Shape[3].Sub(border[0]).Sub(border[2])}
	}
	return c.narrow(c.narrow(x, 2, border[1], size[0]), 3, border[0], size[1])
}

// operands returns an element-wise node's inputs, ready to broadcast as numpy does. Before
// opset 7 the second could start at any axis of the first, and PRelu's slopes were the channels'.
func (c *call) operands() []*value {
	if c.version >= 7 || len(c.inputs) != 2 {
		return c.inputs
	}
	a, b := c.in(0), c.in(1)
	first := a.rank() - b.rank()
	switch {
	case b.count().Is(1):
	case c.flag("broadcast") && c.has("axis"):
		first = c.axis(c.requiredInt("axis"), a.rank())
	case c.node.Operator == "PRelu" && b.rank() == 1:
		first = 1
	}
	return []*value{a, c.reshape(b, slices.Concat(b.Shape, ones(max(a.rank()-b.rank()-first, 0)))...)}
}
