package lower

import (
	"cmp"
	"slices"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/op"
	"github.com/weft/weft/tensor"
)

func init() {
	defineOne(func(c *Context, o op.ROIPooling) *loop.Tensor { return c.regionBins(o).maxima() })
	defineOneGradient(func(c *Context, o op.ROIPooling, y, g *loop.Tensor) *loop.Tensor {
		return c.regionBins(o).toMaxima(y, g)
	})
}

// regionList returns the regions as a matrix of the given width.
func (c *Context) regionList(slot, width int) *loop.Tensor {
	rois := c.fitRank("ROI", c.floatInput(slot, "ROI"), 2)
	c.Equal(rois.Shape[1], sym.Const(width), "ROI has rows of %v numbers; they must have %d", rois.Shape[1], width)
	return rois
}

// pooledShape returns the shape [regions, channels, height, width]. given, if not nil, stands in for a zero size.
func (c *Context) pooledShape(image []sym.Expr, rois *loop.Tensor, size op.Size2D, given []sym.Expr) []sym.Expr {
	c.Check(len(image) == 4, "the image has sizes %v; they must be [batch, channels, height, width]", image)
	c.AtMost(sym.Min(rois.Shape[0], sym.Const(1)), image[0].Mul(image[2]).Mul(image[3]),
		"the image has sizes %v; it must not be empty", image)
	if size == (op.Size2D{}) && len(given) == 4 {
		return []sym.Expr{rois.Shape[0], image[1], given[2], given[3]}
	}
	return append([]sym.Expr{rois.Shape[0], image[1]}, sym.Consts(c.spatialField("PooledSize", []int{size.Height, size.Width}, 2, 1)...)...)
}

// regionBins is ROIPooling's division of regions.
type regionBins struct {
	image, rois *loop.Tensor
	scale       float64
	shape       []sym.Expr
}

func (c *Context) regionBins(o op.ROIPooling) regionBins {
	x := c.floatInput(0, "Input")
	rois := rounded(c.regionList(1, 5))
	shape := c.pooledShape(x.Shape, rois, o.PooledSize, c.Declared(0).Shape)
	return regionBins{channelsLast(x), rois, cmp.Or(o.SpatialScale, 1), shape}
}

// farthestCorner keeps the arithmetic of bins within 32 bits.
const farthestCorner = 1 << 19

// bin returns the first cell and the number of cells of the bin at index, along the height (axis 2) or the width (3).
func (b regionBins) bin(index []sym.Expr, axis int) (first, count *loop.Expr) {
	corner := func(column int) *loop.Expr {
		v := b.rois.At(index[0], sym.Const(column)).Times(b.scale)
		v = loop.Apply(ir.Trunc, v.Add(loop.Select(v.Lt(v.Like(0)), v.Like(-0.5), v.Like(0.5))))
		return v.Max(v.Like(-farthestCorner)).Min(v.Like(farthestCorner)).Convert(tensor.Int32)
	}
	low, high := corner(4-axis), corner(6-axis)
	length := high.Sub(low).Plus(1).Max(low.Like(1))
	bins := loop.Number(low.Type, b.shape[axis])
	n := loop.Number(low.Type, index[axis])
	clip := func(v *loop.Expr) *loop.Expr {
		return low.Add(v).Max(v.Like(0)).Min(loop.Number(v.Type, b.image.Shape[axis]))
	}
	first = clip(n.Mul(length).Div(bins))
	return first, clip(n.Plus(1).Mul(length).Add(bins).Plus(-1).Div(bins)).Sub(first)
}

func (b regionBins) batchItem(region sym.Expr) sym.Expr {
	return nearestIndex(b.rois.At(region, sym.Expr{}), b.image.Shape[0])
}

// reduce combines term over the cells of the bin at index, and says whether the bin is empty.
func (b regionBins) reduce(combine ir.Op, index []sym.Expr, term elementAt) (value, empty *loop.Expr) {
	top, height := b.bin(index, 2)
	left, width := b.bin(index, 3)
	size := spatial(b.image.Shape)
	counts := []sym.Expr{loop.ClampedIndex(height, size[0].AddInt(1)), loop.ClampedIndex(width, size[1].AddInt(1))}
	return loop.Reduce(combine, counts, func(cell []sym.Expr) *loop.Expr {
		y := top.Add(loop.Number(top.Type, cell[0]))
		x := left.Add(loop.Number(left.Type, cell[1]))
		return term([]sym.Expr{b.batchItem(index[0]), index[1], loop.ClampedIndex(y, size[0]), loop.ClampedIndex(x, size[1])})
	}), height.Min(width).Le(height.Like(0))
}

func (b regionBins) maxima() *loop.Tensor {
	return mapChannelsLast(b.image.Type, b.shape, func(i []sym.Expr) *loop.Expr {
		peak, empty := b.reduce(ir.Max, i, elements(b.image))
		return loop.Select(empty, peak.Like(0), peak)
	})
}

// toMaxima adds each element of g where its bin's first maximum lies. A thread has a channel to itself.
func (b regionBins) toMaxima(maxima, g *loop.Tensor) *loop.Tensor {
	size := spatial(b.image.Shape)
	none := loop.Highest(tensor.Int32)
	winners := mapChannelsLast(tensor.Int32, b.shape, func(i []sym.Expr) *loop.Expr {
		first, _ := b.reduce(ir.Min, i, func(cell []sym.Expr) *loop.Expr {
			return loop.Select(b.image.At(cell...).Lt(maxima.At(i...)), none, loop.Number(tensor.Int32, sym.Flatten(spatial(cell), size)))
		})
		return first
	})
	start := zeros(loop.Widened(g.Type), b.image.Shape)
	steps := slices.Concat(b.shape[:1], spatial(b.shape))
	return loop.Updated(start, b.shape[1:2], steps, func(self *loop.Tensor, channel, step []sym.Expr) []loop.Write {
		i := []sym.Expr{step[0], channel[0], step[1], step[2]}
		at := append([]sym.Expr{b.batchItem(i[0]), i[1]}, sym.Unflatten(loop.ClampedIndex(winners.At(i...), sym.Product(size)), size)...)
		return []loop.Write{{Index: at, Value: self.At(at...).Add(g.At(i...)), When: winners.At(i...).Ne(none)}}
	})
}
