package importer

import (
	"slices"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
)

// Sequences and optionals exist only while importing. A sequence is a list of values or, where the run
// computes its length or a position in it, ragged.
func init() {
	defineOne("SequenceEmpty", func(*call) *value { return &value{} })
	defineOne("SequenceConstruct", func(c *call) *value { return c.sequenceOf(c.inputs) })
	defineOne("SequenceLength", func(c *call) *value { return numbers(nil, c.sequenceInput(0).length()) })
	defineOne("SequenceAt", func(c *call) *value {
		at := c.position(1, -1)
		if p := c.raggedFor(at); p != nil {
			return c.itemAt(p, at)
		}
		return c.sequence(0)[c.static(at)[0]]
	})
	defineOne("SequenceInsert", func(c *call) *value { return c.splice(c.position(2, 0), 0, c.in(1)) })
	defineOne("SequenceErase", func(c *call) *value { return c.splice(c.position(1, -1), 1) })
	defineOne("ConcatFromSequence", concatSequence)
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

func (c *call) sequenceInput(slot int) *value {
	c.check(!isTensor(c.in(slot)), "input %d is %v; it must be a sequence", slot, c.in(slot).Type)
	return c.in(slot)
}

func (c *call) sequence(slot int) []*value { return c.itemsOf(c.sequenceInput(slot)) }

// length counts the items of a sequence.
func (v *value) length() sym.Expr {
	if v.ragged != nil {
		return v.ragged.length()
	}
	return sym.Const(len(v.items))
}

// raggedFor returns the sequence of input 0 ragged, with a type that serves more items too,
// if it is so already or the position is no number. It returns nil if there is no such type.
func (c *call) raggedFor(position sym.Expr, more ...*value) *ragged {
	sequence := c.sequenceInput(0)
	if _, isFixed := position.Int(); isFixed && sequence.ragged == nil {
		return nil
	}
	t, ok := c.typeOfItems(itemType{}, &value{items: slices.Concat(sequence.items, more), ragged: sequence.ragged})
	if !ok || t.elem == 0 {
		return nil
	}
	return c.asRagged(t, sequence)
}

// splice returns the sequence of input 0 with a number of items from a position on replaced by others.
func (c *call) splice(at sym.Expr, removed int, items ...*value) *value {
	c.check(allTensors(items), "a sequence may hold only tensors")
	if p := c.raggedFor(at, items...); p != nil {
		return c.spliced(p, at, at.AddInt(removed), items...)
	}
	start := c.static(at)[0]
	return c.sequenceOf(slices.Replace(c.sequence(0), start, start+removed, items...))
}

func concatSequence(c *call) *value {
	axis := c.requiredInt("axis")
	if p := c.sequenceInput(0).ragged; p != nil && c.flag("new_axis") {
		return c.stacked(p, c.axis(axis, len(p.shape)+1))
	} else if p != nil {
		return c.joined(p, c.axis(axis, len(p.shape)))
	}
	items := c.sequence(0)
	for i, item := range items {
		if c.flag("new_axis") {
			items[i] = c.unsqueeze(item, axis)
		}
	}
	return c.concat(axis, items...)
}

// position returns a place in the sequence of input 0. The last allowed, which is also the usual one, is its length plus reach.
func (c *call) position(slot, reach int) sym.Expr {
	length := c.sequenceInput(0).length()
	last := length.AddInt(reach)
	at := last
	if c.optional(slot) != nil {
		at = c.fromEnd(c.size(slot), length)
	}
	const outside = "the position lies outside a sequence of %v"
	c.atMost(sym.Expr{}, at, outside, length)
	c.atMost(at, last, outside, length)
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
	if _, fromInputs := c.unknowns(x.Shape[axis]); !fromInputs && each == 1 {
		shape := loop.Replace(x.Shape, axis, sym.Const(1))
		if c.optional(1) == nil && c.int("keepdims", 1) == 0 {
			shape = slices.Delete(shape, axis, axis+1)
		}
		return c.slicesOf(x, axis, shape)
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
	g := c.graph("body")
	count := c.static(c.sequenceInput(0).length())[0]
	sequences := make([][]*value, len(c.inputs))
	for slot, v := range c.inputs {
		if !isTensor(v) {
			sequences[slot] = c.sequence(slot)
			c.check(len(sequences[slot]) == count, "its sequences differ in length")
		}
	}
	mapped := make([][]*value, len(g.Outputs))
	for i := range count {
		arguments := slices.Clone(c.inputs)
		for slot, items := range sequences {
			if items != nil {
				arguments[slot] = items[i]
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
