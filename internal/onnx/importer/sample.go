package importer

import (
	"cmp"
	"slices"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/lower"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/op"
	"github.com/weft/weft/tensor"
)

// These operators read an image at places that the run computes.
func init() {
	defineOne("GridSample", gridSample)
	defineOne("com.microsoft.GridSample", gridSample)
	defineOne("AffineGrid", affineGrid)
	defineOne("DeformConv", deformedConvolution)
	defineOne("RoiAlign", alignRegions)
	defineOne("MaxRoiPool", func(c *call) *value {
		size := c.required("pooled_shape").Ints
		c.check(len(size) == 2, "pooled_shape is %v; it must have 2 numbers", size)
		return c.apply(op.ROIPooling{SpatialScale: c.float("spatial_scale", 1), PooledSize: op.Size2D{Height: size[0], Width: size[1]}}, c.inputs...)
	})
}

// sampler interpolates between an image's elements.
type sampler struct {
	mode, padding string
	alignsCorners bool
}

// at returns x at index, which goes on with the given coordinates for its last axes.
func (s sampler) at(x *loop.Tensor, index []sym.Expr, coordinates []*loop.Expr) *loop.Expr {
	if len(coordinates) == 0 {
		return x.At(index...).Convert(lower.InterpolatedType(x.Type))
	}
	p, size := coordinates[0], x.Shape[len(index)]
	first, fraction := p.Floor(), p.Sub(p.Floor())
	weights := []*loop.Expr{fraction.Neg().Plus(1), fraction}
	switch s.mode {
	case "nearest":
		first = loop.Apply(ir.RoundEven, p)
		weights = []*loop.Expr{p.Like(1)}
	case "cubic", "bicubic":
		first = first.Plus(-1)
		weights = []*loop.Expr{
			cubicWeight(fraction.Plus(1), -0.75, false), cubicWeight(fraction, -0.75, true),
			cubicWeight(weights[0], -0.75, true), cubicWeight(weights[0].Plus(1), -0.75, false),
		}
	}
	sum := p.Like(0)
	for tap, weight := range weights {
		place := first.Plus(float64(tap)).Convert(tensor.Int32)
		n := loop.Number(tensor.Int32, size)
		if s.padding == "reflection" {
			place = s.reflect(place, n)
		}
		term := s.at(x, append(slices.Clone(index), loop.ClampedIndex(place, size)), coordinates[1:]).Mul(weight)
		if s.padding == "zeros" {
			term = loop.Select(place.Ge(place.Like(0)).And(place.Lt(n)), term, term.Like(0))
		}
		sum = sum.Add(term)
	}
	return sum
}

func (s sampler) reflect(place, size *loop.Expr) *loop.Expr {
	period, last := size.Times(2), size.Times(2).Plus(-1)
	if s.alignsCorners {
		period, last = period.Plus(-2), period.Plus(-2)
	}
	place = loop.Apply(ir.Rem, place, period)
	place = loop.Select(place.Lt(place.Like(0)), place.Add(period), place)
	return place.Min(last.Sub(place))
}

func gridSample(c *call) *value {
	s := sampler{c.choice("mode", "linear", "nearest", "cubic", "bilinear", "bicubic"), c.choice("padding_mode", "zeros", "border", "reflection"), c.flag("align_corners")}
	x, grid := c.ranked(0, 3), c.floating(1)
	spatial := x.rank() - 2
	c.check(spatial <= 4 && grid.rank() == x.rank(), "a grid of %v does not fit %v", grid.Type, x.Type)
	c.agree(grid.Shape[spatial+1], sym.Const(spatial), "the grid is %v; it must have %d coordinates for each point", grid.Type, spatial)
	c.agree(x.Shape[0], grid.Shape[0], "the image and the grid differ in batch size")
	c.atMost(sym.Const(1), sym.Product(x.Shape[2:]), "the image is empty")
	return c.formula(func(_ *lower.Context, in []*loop.Tensor) *loop.Tensor {
		return loop.Map(x.Elem, slices.Concat(x.Shape[:2], grid.Shape[1:spatial+1]), func(i []sym.Expr) *loop.Expr {
			coordinates := make([]*loop.Expr, spatial)
			t := lower.InterpolatedType(x.Elem)
			for axis := range coordinates {
				p := in[1].At(slices.Concat(i[:1], i[2:], sym.Consts(spatial-1-axis))...).Convert(t).Plus(1)
				size := loop.Number(t, x.Shape[2+axis])
				coordinates[axis] = p.Mul(size).Plus(-1).Times(0.5)
				if s.alignsCorners {
					coordinates[axis] = p.Times(0.5).Mul(size.Plus(-1))
				}
			}
			return s.at(in[0], i[:2], coordinates).Cast(x.Elem)
		})
	}, x, grid)
}

func affineGrid(c *call) *value {
	theta := c.floating(0)
	size := c.sizesOf(c.in(1))
	alignsCorners := c.flag("align_corners")
	spatial := len(size) - 2
	const misfit = "theta of %v does not fit the size %v"
	c.check(spatial > 0 && theta.rank() == 3, misfit, theta.Type, size)
	c.agree(theta.Shape[1], sym.Const(spatial), misfit, theta.Type, size)
	c.agree(theta.Shape[2], sym.Const(spatial+1), misfit, theta.Type, size)
	for _, n := range size {
		c.atMost(sym.Expr{}, n, "the size %v is negative", size)
	}
	return c.formula(func(_ *lower.Context, in []*loop.Tensor) *loop.Tensor {
		return loop.Map(theta.Elem, slices.Concat(theta.Shape[:1], size[2:], sym.Consts(spatial)), func(i []sym.Expr) *loop.Expr {
			sum := in[0].At(i[0], i[spatial+1], sym.Const(spatial))
			for axis, n := range size[2:] {
				offset, span := i[1+axis].MulInt(2).AddInt(1).Sub(n), n
				if alignsCorners {
					span = sym.Max(n.AddInt(-1), sym.Const(1))
				}
				p := loop.Number(sum.Type, offset).Div(loop.Number(sum.Type, span))
				sum = loop.Apply(ir.FMA, p, in[0].At(i[0], i[spatial+1], sym.Const(spatial-1-axis)), sum)
			}
			return sum
		})
	}, theta)
}

func deformedConvolution(c *call) *value {
	x := c.ranked(0, 3)
	filter := c.in(1)
	offsets := c.in(2)
	o := c.convolution()
	c.check(x.Elem.IsFloat() && x.rank() <= 5 && filter.rank() == x.rank() && offsets.rank() == x.rank(), "its image, filter and offsets must be floats of one rank, up to 5")
	spatial := x.rank() - 2
	window := filter.Shape[2:]
	groups := max(c.int("offset_group", 1), 1)
	taps := sym.Product(window)
	c.agree(offsets.Shape[0], x.Shape[0], "the image and the offsets differ in batch size")
	c.agree(offsets.Shape[1], taps.MulInt(groups*spatial), "the offsets must have a channel for each axis of each tap of each group")
	c.agree(x.Shape[1], x.Shape[1].DivInt(groups).MulInt(groups), "offset_group must divide the channels")
	c.atMost(sym.Const(1), sym.Product(x.Shape[2:]), "the image is empty")
	mask := c.fill(loop.Replace(offsets.Shape, 1, taps.MulInt(groups)), cmp.Or(c.optional(4), scalar(x.Elem, 1)))
	c.check(offsets.Elem == x.Elem && mask.Elem == x.Elem, "its offsets are %v and its mask %v; both must be %v, as its image is", offsets.Elem, mask.Elem, x.Elem)
	// With each tap as a channel, what is left is a convolution of size 1.
	columns := c.formula(func(_ *lower.Context, in []*loop.Tensor) *loop.Tensor {
		return loop.Map(x.Elem, loop.Replace(offsets.Shape, 1, x.Shape[1].Mul(taps)), func(i []sym.Expr) *loop.Expr {
			channel := i[1].Div(taps)
			tap := i[1].Mod(taps)
			coordinates := make([]*loop.Expr, spatial)
			grouped := channel.Div(x.Shape[1].DivInt(groups)).Mul(taps).Add(tap)
			for axis, k := range sym.Unflatten(tap, window) {
				regular := i[2+axis].MulInt(entry(o.Strides, axis, 1)).Add(k.MulInt(entry(o.Dilations, axis, 1))).AddInt(-entry(o.StartPadding, axis, 0))
				coordinates[axis] = in[1].At(loop.Replace(i, 1, grouped.MulInt(spatial).AddInt(axis))...).Add(loop.Number(x.Elem, regular))
			}
			return sampler{padding: "zeros"}.at(in[0], []sym.Expr{i[0], channel}, coordinates).Mul(in[2].At(loop.Replace(i, 1, grouped)...))
		})
	}, x, offsets, mask)
	filter = c.reshape(filter, append([]sym.Expr{filter.Shape[0], filter.Shape[1].Mul(taps)}, ones(spatial)...)...)
	return c.apply(op.Convolution{GroupCount: o.GroupCount}, columns, filter, c.optional(3))
}

func alignRegions(c *call) *value {
	if c.choice("mode", "avg", "max") == "max" {
		c.refuse(ErrUnsupported, "mode max, which ONNX defines as the greatest weighted corner, not the greatest sample")
	}
	regions := c.ranked(1, 2)
	scale := c.float("spatial_scale", 1)
	samples := c.int("sampling_ratio", 0)
	o := op.ROIAlign{
		InterpolationMode: op.InterpolateLinear, SpatialScaleX: scale, SpatialScaleY: scale,
		MinimumSamplesPerOutput: samples, MaximumSamplesPerOutput: samples,
		PooledSize: op.Size2D{Width: c.int("output_width", 1), Height: c.int("output_height", 1)},
	}
	corners := c.pieces(regions, 1, sym.Consts(2, 2)...)
	if c.version < 16 || c.choice("coordinate_transformation_mode", "half_pixel", "output_half_pixel") != "half_pixel" {
		// The old mode makes a region at least one pixel wide.
		regions = c.concat(1, corners[0], c.apply(op.Max{}, corners[1], c.plus(corners[0], scalar(regions.Elem, 1/scale))))
		o.InputPixelOffset = new(0.0)
	} else if samples == 0 { // A region without an area then gets no samples.
		hasArea := c.reduce(op.ReduceMin, c.apply(op.LogicalLessThan{}, corners[0], corners[1]), 1)
		return c.apply(op.If{}, c.along(hasArea, 0, 4), c.apply(o, c.in(0), regions, c.in(2)), scalar(c.in(0).Elem, 0))
	}
	return c.apply(o, c.in(0), regions, c.in(2))
}

// cubicWeight is Keys's kernel at a distance d that is at most 1 if near, and else from 1 to 2.
func cubicWeight(d *loop.Expr, a float64, near bool) *loop.Expr {
	if near {
		return d.Times(a + 2).Plus(-a - 3).Mul(d).Mul(d).Plus(1)
	}
	return d.Plus(-2).Mul(d.Plus(-2)).Mul(d.Plus(-1)).Times(a)
}
