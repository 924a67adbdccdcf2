package lower

import (
	"slices"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/op"
)

func init() {
	defineOne(unfold)
	defineOne(fold)
	defineOneGradient(func(c *Context, o op.Unfold, _, g *loop.Tensor) *loop.Tensor { return c.applyAdjoint(op.Fold(o), g) })
	defineOneGradient(func(c *Context, o op.Fold, _, g *loop.Tensor) *loop.Tensor { return c.applyAdjoint(op.Unfold(o), g) })
}

// unfolding places Unfold's windows on an image, and returns the sizes that make up a row of the columns.
func (c *Context) unfolding(o op.Unfold, image []sym.Expr) (s *sliding, rows []sym.Expr) {
	c.Check(len(o.WindowSizes) > 0, "WindowSizes is empty; it must have an entry for each spatial axis")
	taps := sym.Consts(c.spatialField("WindowSizes", o.WindowSizes, len(image)-2, 1)...)
	s = c.slideOver(spatial(image), taps, windowFields{o.Strides, o.Dilations, o.StartPadding, o.EndPadding})
	return s, slices.Concat(image[1:2], taps)
}

func unfold(c *Context, o op.Unfold) *loop.Tensor {
	x := c.imageInput(0, "Input")
	s, rows := c.unfolding(o, x.Shape)
	return c.fit(0, loop.Map(x.Type, []sym.Expr{x.Shape[0], sym.Product(rows), sym.Product(s.windows)}, func(i []sym.Expr) *loop.Expr {
		row := sym.Unflatten(i[1], rows)
		return s.read(x, loop.Int(x.Type, 0), slices.Concat(i[:1], row[:1], sym.Unflatten(i[2], s.windows)), row[1:])
	}))
}

func fold(c *Context, o op.Fold) *loop.Tensor {
	image := c.OutputShape(0, nil)
	c.Check(len(image) >= 3, "Output has sizes %v; they must be [batch, channels, spatial...]", image)
	s, rows := c.unfolding(op.Unfold(o), image)
	columns := c.fitShape("Input", c.numberInput(0, "Input"), image[0], sym.Product(rows), sym.Product(s.windows))
	return loop.Map(columns.Type, image, func(i []sym.Expr) *loop.Expr {
		return s.sumCovering(spatial(i), func(window, tap []sym.Expr) *loop.Expr {
			return columns.At(i[0], sym.Flatten(slices.Concat(i[1:2], tap), rows), sym.Flatten(window, s.windows))
		})
	})
}
