package importer

import (
	"slices"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
)

// Sequences and optionals exist only while importing: their lengths and positions must be known then.
func init() {
	defineOne("SequenceEmpty", func(*call) *value { return &value{} })
	defineOne("SequenceConstruct", func(c *call) *value { return c.sequenceOf(c.inputs) })
	defineOne("SequenceLength", func(c *call) *value { return scalar(sizeType, float64(len(c.sequence(0)))) })
	defineOne("SequenceAt", func(c *call) *value { return c.sequence(0)[c.position(1, -1)] })
	defineOne("SequenceInsert", func(c *call) *value {
		return c.sequenceOf(slices.Insert(c.sequence(0), c.position(2, 0), c.in(1)))
	})
	defineOne("SequenceErase", func(c *call) *value {
		at := c.position(1, -1)
		return c.sequenceOf(slices.Delete(c.sequence(0), at, at+1))
	})
	defineOne("ConcatFromSequence", func(c *call) *value {
		items, axis := c.sequence(0), c.requiredInt("axis")
		for i, item := range items {
			if c.flag("new_axis") {
				items[i] = c.unsqueeze(item, axis)
			}
		}
		return c.concat(axis, items...)
	})
	defineOne("SplitToSequence", splitToSequence)
	define("SequenceMap", mapSequence)

	defineOne("Optional", func(c *call) *value { return c.optional(0) })
	defineOne("OptionalGetElement", func(c *call) *value { return c.in(0) })
	defineOne("OptionalHasElement", func(c *call) *value { return known(boolType, nil, loop.Truth(c.optional(0) != nil)) })
}

func (c *call) sequenceOf(items []*value) *value {
	c.check(allTensors(items), "a sequence may hold only tensors")
	return &value{name: c.label(), items: items}
}

func (c *call) sequence(slot int) []*value {
	c.check(!isTensor(c.in(slot)), "input %d is %v; it must be a sequence", slot, c.in(slot).Type)
	return slices.Clone(c.in(slot).items)
}

// position returns a place in the sequence of input 0. The last allowed, which is also the usual one, is its length plus reach.
func (c *call) position(slot, reach int) int {
	length := len(c.sequence(0))
	at := length + reach
	if c.optional(slot) != nil {
		at = only(c, slot, c.intsOf(c.in(slot)))
	}
	c.check(at >= -length && at <= length+reach, "position %d lies outside a sequence of %d", at, length)
	if at < 0 {
		at += length
	}
	return at
}

func splitToSequence(c *call) *value {
	x, sizes, each := c.in(0), []sym.Expr{}, 1
	axis := c.axis(c.int("axis", 0), x.rank())
	if split := c.optional(1); split != nil && split.rank() > 0 {
		return c.sequenceOf(c.pieces(x, axis, c.sizesOf(split)...))
	} else if split != nil {
		each = only(c, 1, c.intsOf(split))
	}
	length := c.static(x.Shape[axis])[0]
	c.check(each > 0 && length/each <= maxUnrolledSequence, "split is %d; it must be positive, and give at most %d pieces", each, maxUnrolledSequence)
	for left := length; left > 0; left -= each {
		sizes = append(sizes, sym.Const(min(each, left)))
	}
	items := c.pieces(x, axis, sizes...)
	for i, item := range items {
		if c.optional(1) == nil {
			items[i] = c.keepingAxes(item, []int{axis})
		}
	}
	return c.sequenceOf(items)
}

func mapSequence(c *call) []*value {
	g, count := c.graph("body"), len(c.sequence(0))
	mapped := make([][]*value, len(g.Outputs))
	for i := range count {
		arguments := slices.Clone(c.inputs)
		for slot, v := range arguments {
			if !isTensor(v) {
				c.check(len(c.sequence(slot)) == count, "its sequences differ in length")
				arguments[slot] = v.items[i]
			}
		}
		for slot, v := range c.runTurn(scalar(sizeType, float64(i)), c.region, g, arguments...) {
			mapped[slot] = append(mapped[slot], v)
		}
	}
	results := make([]*value, len(mapped))
	for slot, items := range mapped {
		results[slot] = c.sequenceOf(items)
	}
	return results
}
