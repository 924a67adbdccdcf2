package importer

import (
	"slices"

	"github.com/weft/weft/internal/compiler/lower"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/op"
)

func init() {
	defineOne("Gather", func(c *call) *value { return c.gather(c.in(0), c.in(1), c.axis(c.int("axis", 0), c.in(0).rank())) })
	defineOne("GatherElements", func(c *call) *value { return c.indexed(op.GatherElements{Axis: c.int("axis", 0)}) })
	defineOne("GatherND", func(c *call) *value { return c.indexed(op.GatherND{BatchDimensionCount: c.int("batch_dims", 0)}) })
	for _, name := range []string{"Scatter", "ScatterElements"} {
		defineOne(name, func(c *call) *value { return c.indexed(op.ScatterElements{Axis: c.int("axis", 0)}) })
	}
	defineOne("ScatterND", func(c *call) *value { return c.indexed(op.ScatterND{}) })
	defineOne("TensorScatter", tensorScatter)
	defineOne("OneHot", oneHot)
}

func (c *call) gather(x, indices *value, axis int) *value {
	shape := slices.Concat(x.Shape[:axis], indices.Shape, x.Shape[axis+1:])
	if indices.isKnown() && indices.count().Is(1) {
		if index, ok := sizeOf(indices.elements()[0]); ok && !isHuge(index) {
			return c.reshape(c.narrow(x, axis, c.fromEnd(index, x.Shape[axis]), sym.Const(1)), shape...)
		}
	}
	return c.apply(lower.Checked(op.Gather{Axis: axis}, ""), x, indices)
}

// indexed applies a gather or a scatter to the node's inputs.
func (c *call) indexed(operator op.Operator) *value {
	reductions := map[string]ir.Op{"add": ir.Add, "mul": ir.Mul, "max": ir.Max, "min": ir.Min}
	return c.apply(lower.Checked(operator, reductions[c.choice("reduction", "none", "add", "mul", "max", "min")]), c.inputs...)
}

func tensorScatter(c *call) *value {
	cache := c.ranked(0, 2)
	update := c.in(1)
	starts := c.optional(2)
	axis := c.axis(c.int("axis", -2), cache.rank())
	c.check(axis > 0 && update.rank() == cache.rank() && update.Elem == cache.Elem, "an update of %v does not fit a cache of %v", update.Type, cache.Type)
	places := c.plus(c.along(c.positions(update.Shape[axis]), axis, cache.rank()), c.along(starts, 0, cache.rank()))
	if c.choice("mode", "linear", "circular") == "circular" {
		places = c.apply(op.ModulusFloor{}, places, numbers(nil, cache.Shape[axis]))
	}
	return c.apply(lower.Checked(op.ScatterElements{Axis: axis}, ""), cache, c.fill(update.Shape, places), update)
}

func oneHot(c *call) *value {
	indices := c.cast(c.in(0), sizeType)
	values := c.ranked(2, 1)
	axis := c.axis(c.int("axis", -1), indices.rank()+1)
	depth := only(c, 1, c.sizesOf(c.cast(c.in(1), sizeType)))
	if c.version >= 11 {
		indices = c.apply(op.If{}, c.apply(op.LogicalLessThan{}, indices, scalar(sizeType, 0)), c.plus(indices, numbers(nil, depth)), indices)
	}
	isHot := c.apply(op.LogicalEquals{}, c.unsqueeze(indices, axis), c.along(c.positions(depth), axis, indices.rank()+1))
	return c.apply(op.If{}, isHot, c.pick(values, 0, sym.Const(1)), c.pick(values, 0, sym.Expr{}))
}
