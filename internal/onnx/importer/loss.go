package importer

import (
	"github.com/weft/weft/internal/compiler/lower"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/op"
)

func init() {
	defineOne("NegativeLogLikelihoodLoss", func(c *call) *value { return c.likelihoodLoss(c.ranked(0, 2)) })
	define("SoftmaxCrossEntropyLoss", func(c *call) []*value {
		logarithms := c.apply(op.LogSoftmax{Axes: []int{1}}, c.ranked(0, 2))
		return []*value{c.likelihoodLoss(logarithms), logarithms}
	})
}

func (c *call) likelihoodLoss(logarithms *value) *value {
	targets := c.cast(c.in(1), sizeType)
	t := logarithms.Elem
	isIgnored := scalar(boolType, 0)
	if c.has("ignore_index") {
		isIgnored = c.apply(op.LogicalEquals{}, targets, numbers(nil, sym.Const(c.int("ignore_index", 0))))
	}
	unlessIgnored := func(x *value) *value { return c.apply(op.If{}, isIgnored, scalar(x.Elem, 0), x) }
	targets = unlessIgnored(targets)
	weights := c.fill(targets.Shape, scalar(t, 1))
	if c.optional(2) != nil {
		weights = c.gather(c.ranked(2, 1), targets, 0)
	}
	picked := c.squeeze(c.apply(lower.Checked(op.GatherElements{Axis: 1}, ""), logarithms, c.unsqueeze(targets, 1)), 1)
	losses := unlessIgnored(c.mul(c.apply(op.Negate{}, picked), weights))
	total := func(x *value) *value { return c.reshape(c.reduce(op.ReduceSum, x)) }
	switch c.choice("reduction", "mean", "sum", "none") {
	case "mean":
		return c.div(total(losses), total(unlessIgnored(weights)))
	case "sum":
		return total(losses)
	}
	return losses
}
