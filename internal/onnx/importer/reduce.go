package importer

import (
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/lower"
	"github.com/weft/weft/internal/compiler/node"
	"github.com/weft/weft/op"
)

func init() {
	for name, function := range map[string]op.ReduceFunction{
		"ReduceSum": op.ReduceSum, "ReduceMean": op.ReduceAverage, "ReduceMax": op.ReduceMax, "ReduceMin": op.ReduceMin,
		"ReduceProd": op.ReduceMultiply, "ReduceL1": op.ReduceL1, "ReduceL2": op.ReduceL2,
		"ReduceSumSquare": op.ReduceSumSquare, "ReduceLogSum": op.ReduceLogSum, "ReduceLogSumExp": op.ReduceLogSumExp,
	} {
		defineOne(name, func(c *call) *value { return reduction(c, function) })
	}
	defineOne("ArgMax", func(c *call) *value { return c.locate(func(o op.ArgMax) op.Operator { return o }) })
	defineOne("ArgMin", func(c *call) *value { return c.locate(func(o op.ArgMax) op.Operator { return op.ArgMin(o) }) })
	defineOne("Softmax", func(c *call) *value { return c.apply(op.Softmax{Axes: c.softmaxAxes()}, c.in(0)) })
	defineOne("LogSoftmax", func(c *call) *value { return c.apply(op.LogSoftmax{Axes: c.softmaxAxes()}, c.in(0)) })
	defineOne("Hardmax", func(c *call) *value { return c.apply(op.Hardmax{Axes: c.softmaxAxes()}, c.in(0)) })
	defineOne("CumSum", func(c *call) *value { return c.apply(c.cumulation(), c.in(0)) })
	defineOne("CumProd", func(c *call) *value {
		o := c.cumulation()
		return c.apply(op.CumulativeProduct{Axis: o.Axis, AxisDirection: o.AxisDirection, HasExclusiveProduct: o.HasExclusiveSum}, c.in(0))
	})
	define("TopK", func(c *call) []*value {
		k := only(c, 1, c.listedSizes("k", 1))
		o := lower.TopK{Axis: c.int("axis", -1), K: k, Smallest: c.int("largest", 1) == 0}
		return c.add(o, []node.Type{{}, {Elem: sizeType}}, c.in(0))
	})
}

// reduce combines x over axes, which keep size 1; no axes means all.
func (c *call) reduce(function op.ReduceFunction, x *value, axes ...int) *value {
	return c.apply(op.Reduce{Function: function, Axes: axes}, x)
}

func (c *call) keepingAxes(x *value, axes []int) *value {
	if c.int("keepdims", 1) != 0 {
		return x
	}
	return c.squeeze(x, axes...)
}

func reduction(c *call, function op.ReduceFunction) *value {
	x, axes := c.in(0), c.listed("axes", 1)
	if len(axes) == 0 && c.flag("noop_with_empty_axes") {
		// Each element is still squared, or whatever else the function does to one.
		return c.reshape(c.reduce(function, c.unsqueeze(x, 0), 0), x.Shape...)
	}
	axes = c.axes(axes, x.rank())
	return c.keepingAxes(c.reduce(function, x, axes...), axes)
}

func (c *call) direction(reversed string) op.AxisDirection {
	if c.flag(reversed) {
		return op.Decreasing
	}
	return op.Increasing
}

func (c *call) locate(as func(op.ArgMax) op.Operator) *value {
	o := op.ArgMax{Axes: []int{c.axis(c.int("axis", 0), c.in(0).rank())}, AxisDirection: c.direction("select_last_index")}
	return c.keepingAxes(c.applyAs(sizeType, nil, as(o), c.in(0)), o.Axes)
}

func (c *call) softmaxAxes() []int {
	rank := c.in(0).rank()
	if c.version < 13 {
		return loop.RowMajor(rank)[c.axis(c.int("axis", 1), rank):]
	}
	return []int{c.axis(c.int("axis", -1), rank)}
}

func (c *call) cumulation() op.CumulativeSummation {
	axis := only(c, 1, c.intsOf(c.in(1)))
	return op.CumulativeSummation{Axis: axis, AxisDirection: c.direction("reverse"), HasExclusiveSum: c.flag("exclusive")}
}
