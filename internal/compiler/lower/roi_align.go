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
	defineOne(roiAlign)
	define(roiAlignGrad)
	defineGradient(func(c *Context, o op.ROIAlign, _, g []*loop.Tensor) []*loop.Tensor {
		return c.Apply(op.ROIAlignGrad(o), slices.Insert(slices.Clone(c.Inputs), 1, converted(g[0], c.Inputs[0].Type)))
	})
}

// mostSamples bounds the samples of one output along one axis.
const mostSamples = 4096

// regionSampler is ROIAlign's placing of samples.
type regionSampler struct {
	op.ROIAlign
	rois, batch   *loop.Tensor
	image, pooled []sym.Expr
	real          tensor.DType
}

// regionSampler takes ROI from a slot and BatchIndices from the next. pooled is the forward output's shape, if it is given.
func (c *Context) regionSampler(o op.ROIAlign, slot int, t tensor.DType, image, pooled []sym.Expr) regionSampler {
	checkChoice(c, "ReductionFunction", o.ReductionFunction, op.ROIMax)
	checkChoice(c, "InterpolationMode", o.InterpolationMode, op.InterpolateLinear)
	least := cmp.Or(o.MinimumSamplesPerOutput, 1)
	most := cmp.Or(o.MaximumSamplesPerOutput, mostSamples)
	c.Check(least >= 1 && least <= min(most, mostSamples),
		"MinimumSamplesPerOutput is %d; it must lie in [1, %d] and not exceed MaximumSamplesPerOutput, %d", least, mostSamples, most)
	o.MinimumSamplesPerOutput = least
	o.MaximumSamplesPerOutput = min(most, mostSamples)
	s := regionSampler{ROIAlign: o, rois: rounded(c.regionList(slot, 4)), image: image, real: loop.Widened(t)}
	s.batch = c.fitShape("BatchIndices", c.integerInput(slot+1, "BatchIndices"), s.rois.Shape[0])
	s.pooled = c.pooledShape(image, s.rois, o.PooledSize, pooled)
	return s
}

func (s regionSampler) batchItem(region sym.Expr) sym.Expr {
	return loop.ClampedIndex(s.batch.At(region), s.image[0])
}

// scale returns the spatial scale of the height (axis 2) or the width (3).
func (s regionSampler) scale(axis int) float64 {
	return cmp.Or([]float64{s.SpatialScaleY, s.SpatialScaleX}[axis-2], 1)
}

// extent returns where a region starts along an axis, its length, and the number of samples for each output.
func (s regionSampler) extent(region sym.Expr, axis int) (start, length, samples *loop.Expr) {
	corner := func(column int) *loop.Expr {
		return s.rois.At(region, sym.Const(column)).Convert(s.real).Times(s.scale(axis))
	}
	start = corner(3 - axis)
	length = corner(5 - axis).Sub(start)
	samples = loop.Int(tensor.Int32, int64(s.MinimumSamplesPerOutput))
	if s.MinimumSamplesPerOutput < s.MaximumSamplesPerOutput {
		wanted := loop.Apply(ir.Ceil, length.Abs().Div(loop.Number(s.real, s.pooled[axis]))).Convert(tensor.Int32)
		samples = wanted.Max(samples).Min(samples.Like(float64(s.MaximumSamplesPerOutput)))
	}
	return start, length, samples
}

func (s regionSampler) samples(region sym.Expr, axis int) sym.Expr {
	_, _, n := s.extent(region, axis)
	return loop.AsIndex(n, sym.Const(s.MaximumSamplesPerOutput+1))
}

func (s regionSampler) sampleGrid(region sym.Expr) []sym.Expr {
	return []sym.Expr{s.samples(region, 2), s.samples(region, 3)}
}

// regionSample is a sample's place along one axis.
type regionSample struct {
	cells           [2]sym.Expr   // the two neighbours
	weights         [2]*loop.Expr // and their weights
	inside, clamped *loop.Expr
	progress        *loop.Expr // 0 at the region's first corner, 1 at its second
}

func (s regionSampler) sample(region, output, sample sym.Expr, axis int) regionSample {
	start, length, n := s.extent(region, axis)
	n = n.Convert(s.real)
	j := loop.Number(s.real, output).Mul(n).Add(loop.Number(s.real, sample))
	total := loop.Number(s.real, s.pooled[axis]).Mul(n)
	if s.AlignRegionsToCorners {
		lone := total.Eq(total.Like(1))
		j = loop.Select(lone, j.Like(0.5), j)
		total = loop.Select(lone, total, total.Plus(-1))
	} else {
		j = j.Plus(-valueOr(s.OutputPixelOffset, -0.5))
	}
	at := j.Mul(length).Div(total).Add(start).Plus(-valueOr(s.InputPixelOffset, 0.5))
	size := loop.Number(s.real, s.image[axis])
	held := at.Max(at.Like(0)).Min(size.Plus(-1))
	if s.InterpolationMode == op.InterpolateNearest {
		held = held.Plus(0.5).Floor()
	}
	low := held.Floor()
	return regionSample{
		cells:   [2]sym.Expr{nearestIndex(low, s.image[axis]), nearestIndex(low.Plus(1), s.image[axis])},
		weights: [2]*loop.Expr{low.Plus(1).Sub(held), held.Sub(low)},
		inside:  at.Ge(at.Like(-1)).And(at.Le(size)), clamped: held.Ne(at), progress: j.Div(total),
	}
}

// point returns the two places of a sample of the output at index.
func (s regionSampler) point(index, sample []sym.Expr) (y, x regionSample) {
	return s.sample(index[0], index[2], sample[0], 2), s.sample(index[0], index[3], sample[1], 3)
}

// blend weighs the four neighbours of a point in the channel of the output at index.
func (s regionSampler) blend(image *loop.Tensor, index []sym.Expr, y, x regionSample) *loop.Expr {
	at := func(row, column int) *loop.Expr {
		return image.At(s.batchItem(index[0]), index[1], y.cells[row], x.cells[column])
	}
	if s.InterpolationMode == op.InterpolateNearest {
		return at(0, 0)
	}
	line := func(row int) *loop.Expr { return at(row, 0).Mul(x.weights[0]).Add(at(row, 1).Mul(x.weights[1])) }
	return line(0).Mul(y.weights[0]).Add(line(1).Mul(y.weights[1]))
}

func (s regionSampler) value(image *loop.Tensor, index, sample []sym.Expr) *loop.Expr {
	y, x := s.point(index, sample)
	return loop.Select(y.inside.And(x.inside), s.blend(image, index, y, x), loop.Float(s.real, s.OutOfBoundsInputValue))
}

func (s regionSampler) pool(t tensor.DType, image *loop.Tensor) *loop.Tensor {
	return mapChannelsLast(t, s.pooled, func(i []sym.Expr) *loop.Expr {
		grid := s.sampleGrid(i[0])
		value := func(sample []sym.Expr) *loop.Expr { return s.value(image, i, sample) }
		if s.ReductionFunction == op.ROIMax {
			return loop.Reduce(ir.Max, grid, value)
		}
		return loop.Sum(grid, value).Div(loop.Number(s.real, sym.Product(grid)))
	})
}

func roiAlign(c *Context, o op.ROIAlign) *loop.Tensor {
	x := c.floatInput(0, "Input")
	return c.regionSampler(o, 1, x.Type, x.Shape, c.Declared(0).Shape).pool(x.Type, channelsLast(x))
}

func roiAlignGrad(c *Context, o op.ROIAlignGrad) []*loop.Tensor {
	g := c.floatInput(1, "InputGradient")
	x := c.checkLike("Input", c.Optional(0), g)
	var image []sym.Expr
	if x != nil {
		image = x.Shape
	} else {
		image = c.OutputShape(0, nil)
		c.Check(o.ReductionFunction != op.ROIMax && c.Declared(1).Shape == nil,
			"Input is missing; ROIMax and the gradient of ROI need it")
	}
	s := c.regionSampler(op.ROIAlign(o), 2, g.Type, image, g.Shape)
	c.SameShape("InputGradient", g.Shape, s.pooled)
	if x == nil {
		return []*loop.Tensor{s.spreadAverage(g)}
	}
	x = channelsLast(x)
	dx := s.spreadAverage(g)
	share := func(i, _ []sym.Expr) *loop.Expr {
		return g.At(i...).Div(loop.Number(s.real, sym.Product(s.sampleGrid(i[0]))))
	}
	if o.ReductionFunction == op.ROIMax {
		winners := s.winners(x)
		dx = s.spreadMaxima(g, winners)
		share = func(i, sample []sym.Expr) *loop.Expr {
			return loop.Select(winners.At(i...).Eq(sampleNumber(sample)), g.At(i...), loop.Int(s.real, 0))
		}
	}
	return []*loop.Tensor{dx, loop.Reshape(s.cornerGradients(x, share), c.Inputs[2].Shape)}
}

// spreadAverage is the adjoint of an averaging ROIAlign. The average is separable,
// so it is two matrix products with the weight of each cell in each output.
func (s regionSampler) spreadAverage(g *loop.Tensor) *loop.Tensor {
	weightsAlong := func(axis int) *loop.Tensor {
		return loop.Map(s.real, []sym.Expr{s.pooled[0], s.pooled[axis], s.image[axis]}, func(i []sym.Expr) *loop.Expr {
			n, zero := s.samples(i[0], axis), loop.Int(s.real, 0)
			return loop.Sum([]sym.Expr{n}, func(sample []sym.Expr) *loop.Expr {
				p := s.sample(i[0], i[1], sample[0], axis)
				part := func(side int) *loop.Expr {
					return loop.Select(p.inside.And(loop.Same(p.cells[side], i[2])), p.weights[side], zero)
				}
				return part(0).Add(part(1))
			}).Div(loop.Number(s.real, n))
		})
	}
	rows := weightsAlong(2)
	columns := weightsAlong(3)
	flow := loop.Strided(converted(g, s.real))
	lines := loop.Contract(s.real, loop.Replace(s.pooled, 3, s.image[3]), s.pooled[3:], func(i, k []sym.Expr) (*loop.Expr, *loop.Expr) {
		return flow.At(loop.Replace(i, 3, k[0])...), columns.At(i[0], k[0], i[3])
	})
	depth := []sym.Expr{s.pooled[0], s.pooled[2]}
	own := loop.Map(s.real, slices.Concat([]sym.Expr{s.image[0], s.image[2]}, depth), func(i []sym.Expr) *loop.Expr {
		return loop.Select(loop.Same(s.batchItem(i[2]), i[0]), rows.At(i[2], i[3], i[1]), loop.Int(s.real, 0))
	})
	return converted(loop.Contract(s.real, s.image, depth, func(i, k []sym.Expr) (*loop.Expr, *loop.Expr) {
		return own.At(i[0], i[2], k[0], k[1]), lines.At(k[0], i[1], k[1], i[3])
	}), g.Type)
}

func sampleNumber(sample []sym.Expr) *loop.Expr {
	return loop.Number(tensor.Int32, sample[0].MulInt(mostSamples).Add(sample[1]))
}

// winners returns the sampleNumber of each output's first maximum.
func (s regionSampler) winners(image *loop.Tensor) *loop.Tensor {
	peaks := s.pool(s.real, image)
	return mapChannelsLast(tensor.Int32, s.pooled, func(i []sym.Expr) *loop.Expr {
		return loop.Reduce(ir.Min, s.sampleGrid(i[0]), func(sample []sym.Expr) *loop.Expr {
			return loop.Select(s.value(image, i, sample).Lt(peaks.At(i...)), loop.Highest(tensor.Int32), sampleNumber(sample))
		})
	})
}

// spreadMaxima adds g to the four neighbours of each winning sample. A thread has a channel to itself.
func (s regionSampler) spreadMaxima(g, winners *loop.Tensor) *loop.Tensor {
	steps := slices.Concat(s.pooled[:1], spatial(s.pooled), sym.Consts(2, 2))
	return converted(loop.Updated(zeros(s.real, s.image), s.image[1:2], steps, func(self *loop.Tensor, channel, step []sym.Expr) []loop.Write {
		i := []sym.Expr{step[0], channel[0], step[1], step[2]}
		y, x := s.point(i, sym.Unflatten(loop.ClampedIndex(winners.At(i...), sym.Const(mostSamples*mostSamples)), sym.Consts(mostSamples, mostSamples)))
		at, flow := []sym.Expr{s.batchItem(i[0]), i[1]}, g.At(i...)
		for n, p := range []regionSample{y, x} {
			side := step[3+n]
			at = append(at, sym.Min(p.cells[0].Add(side), s.image[2+n].AddInt(-1)))
			flow = flow.Mul(loop.Select(loop.Same(side, sym.Expr{}), p.weights[0], p.weights[1]))
		}
		return []loop.Write{{Index: at, Value: self.At(at...).Add(flow), When: y.inside.And(x.inside)}}
	}), g.Type)
}

// cornerGradients returns the gradient of the regions, given the share of the output's that each sample gets.
func (s regionSampler) cornerGradients(image *loop.Tensor, share func(index, sample []sym.Expr) *loop.Expr) *loop.Tensor {
	if s.InterpolationMode == op.InterpolateNearest {
		return zeros(s.rois.Type, s.rois.Shape)
	}
	zero := loop.Int(s.real, 0)
	slope := func(p regionSample) regionSample {
		p.weights = [2]*loop.Expr{loop.Select(p.clamped, zero, zero.Like(-1)), loop.Select(p.clamped, zero, zero.Like(1))}
		return p
	}
	return loop.Map(s.rois.Type, s.rois.Shape, func(corner []sym.Expr) *loop.Expr {
		isX := loop.Same(corner[1].ModInt(2), sym.Expr{})
		isFirst := loop.Below(corner[1], sym.Const(2))
		return loop.Sum(slices.Concat(s.pooled[1:], s.sampleGrid(corner[0])), func(k []sym.Expr) *loop.Expr {
			i, sample := slices.Concat(corner[:1], k[:3]), k[3:]
			y, x := s.point(i, sample)
			rate := loop.Select(isX, s.blend(image, i, y, slope(x)).Times(s.scale(3)), s.blend(image, i, slope(y), x).Times(s.scale(2)))
			progress := loop.Select(isX, x.progress, y.progress)
			moved := rate.Mul(loop.Select(isFirst, zero.Like(1).Sub(progress), progress)).Mul(share(i, sample))
			return loop.Select(y.inside.And(x.inside), moved, zero)
		}).Convert(s.rois.Type)
	})
}
