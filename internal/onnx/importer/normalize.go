package importer

import (
	"slices"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/op"
	"github.com/weft/weft/tensor"
)

func init() {
	define("BatchNormalization", batchNormalization)
	define("LayerNormalization", func(c *call) []*value {
		y, mean, scale := c.normalizeRows(c.in(0), c.in(1), c.optional(2), false, c.epsilon())
		return []*value{y, mean, scale}
	})
	// ONNX Runtime's tools write SimplifiedLayerNormalization into the standard domain.
	for _, name := range []string{"RMSNormalization", "SimplifiedLayerNormalization", "com.microsoft.SimplifiedLayerNormalization"} {
		define(name, func(c *call) []*value {
			y, _, scale := c.normalizeRows(c.in(0), c.in(1), nil, true, c.epsilon())
			return []*value{c.cast(y, c.in(1).Elem), scale}
		})
	}
	defineOne("InstanceNormalization", func(c *call) *value {
		x := c.ranked(0, 3)
		o := op.MeanVarianceNormalization{Axes: loop.RowMajor(x.rank())[2:], Epsilon: c.epsilon()}
		return c.apply(o, x, c.along(c.in(1), 1, x.rank()), c.along(c.in(2), 1, x.rank()))
	})
	defineOne("GroupNormalization", groupNormalization)
	defineOne("MeanVarianceNormalization", func(c *call) *value {
		axes := c.ints("axes")
		if axes == nil {
			axes = []int{0, 2, 3}
		}
		// ONNX adds 1e-9 to the deviation, not to the variance.
		return c.apply(op.MeanVarianceNormalization{Axes: axes, Epsilon: 1e-18}, c.in(0))
	})
	defineOne("LpNormalization", func(c *call) *value {
		return c.apply(op.LpNormalization{Axis: c.int("axis", -1), P: c.int("p", 2)}, c.in(0))
	})
	defineOne("LRN", func(c *call) *value {
		return c.apply(op.LocalResponseNormalization{
			CrossChannel: true, LocalSize: c.positive("size"),
			Alpha: c.float("alpha", 1e-4), Beta: c.float("beta", 0.75), Bias: c.float("bias", 1),
		}, c.in(0))
	})
}

func (c *call) epsilon() float64 { return c.float("epsilon", 1e-5) }

// normalizeRows is layer or RMS normalisation from the axis attribute on. It also returns the mean and 1/deviation.
func (c *call) normalizeRows(x, scale, bias *value, isRMS bool, epsilon float64) (y, mean, inverse *value) {
	axes := loop.RowMajor(x.rank())[c.axis(c.int("axis", -1), x.rank()):]
	y = c.apply(op.MeanVarianceNormalization{Axes: axes, SkipMean: isRMS, Epsilon: epsilon}, x, scale, bias)
	if !c.wants(1) && !c.wants(2) {
		return y, nil, nil
	}
	x = c.cast(x, c.elementType("stash_type", tensor.Float32))
	mean = c.reduce(op.ReduceAverage, x, axes...)
	if !isRMS {
		x = c.sub(x, mean)
	}
	variance := c.plus(c.reduce(op.ReduceAverage, c.mul(x, x), axes...), scalar(x.Elem, epsilon))
	return y, mean, c.apply(op.Recip{}, c.apply(op.Sqrt{}, variance))
}

func batchNormalization(c *call) []*value {
	x := c.ranked(0, 2)
	var p [5]*value // scale, bias, mean and variance, from 1
	for slot := 1; slot < len(p); slot++ {
		p[slot] = c.in(slot)
		if c.int("spatial", 1) != 0 {
			p[slot] = c.along(p[slot], 1, x.rank())
		}
	}
	if !c.flag("training_mode") && !c.wants(1) {
		if folded := c.foldIntoConvolution(x, p[1], p[2], p[3], p[4]); folded != nil {
			return []*value{folded}
		}
		return []*value{c.apply(op.BatchNormalization{Epsilon: c.epsilon()}, x, p[3], p[4], p[1], p[2])}
	}
	results := c.add(op.BatchNormalizationTraining{Epsilon: c.epsilon()}, nil, x, p[1], p[2])
	momentum := c.float("momentum", 0.9)
	running := func(old, now *value) *value {
		now = c.cast(c.reshape(now, old.Shape...), old.Elem)
		return c.plus(c.mul(old, scalar(old.Elem, momentum)), c.mul(now, scalar(old.Elem, 1-momentum)))
	}
	return []*value{results[0], running(c.in(3), results[1]), running(c.in(4), results[2])}
}

func groupNormalization(c *call) *value {
	x := c.ranked(0, 2)
	groups := sym.Const(c.positive("num_groups"))
	grouped := c.reshape(x, slices.Concat([]sym.Expr{x.Shape[0], groups, x.Shape[1].Div(groups)}, x.Shape[2:])...)
	parameters := ones(grouped.rank() - 1)
	parameters[0] = groups
	if c.version >= 21 { // Before, the scale and bias were those of a whole group.
		parameters[1] = grouped.Shape[2]
	}
	o := op.MeanVarianceNormalization{Axes: loop.RowMajor(grouped.rank())[2:], Epsilon: c.epsilon()}
	return c.reshape(c.apply(o, grouped, c.reshape(c.in(1), parameters...), c.reshape(c.in(2), parameters...)), x.Shape...)
}
