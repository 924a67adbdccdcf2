package importer

import (
	"math"
	"slices"

	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/onnx/format"
	"github.com/weft/weft/tensor"
)

func (c *call) attribute(name string) *format.Attribute {
	find := func(list []*format.Attribute, name string) *format.Attribute {
		if i := slices.IndexFunc(list, func(a *format.Attribute) bool { return a.Name == name }); i >= 0 {
			return list[i]
		}
		return nil
	}
	a := find(c.node.Attributes, name)
	if a != nil && a.Reference != "" {
		return find(c.arguments, a.Reference)
	}
	return a
}

func (c *call) has(name string) bool { return c.attribute(name) != nil }

func (c *call) required(name string) *format.Attribute {
	a := c.attribute(name)
	c.check(a != nil, "attribute %s is missing", name)
	return a
}

func (c *call) int(name string, usual int) int {
	if a := c.attribute(name); a != nil {
		c.check(len(a.Ints) == 1, "attribute %s must be one integer", name)
		return a.Ints[0]
	}
	return usual
}

func (c *call) requiredInt(name string) int { return c.int(c.required(name).Name, 0) }

// positive returns a required integer attribute.
func (c *call) positive(name string) int {
	n := c.requiredInt(name)
	c.check(n > 0, "attribute %s is %d; it must be positive", name, n)
	return n
}

// extent returns a required attribute that is a size, and small enough to multiply by another.
func (c *call) extent(name string) int {
	n := c.positive(name)
	c.check(n <= math.MaxInt32, "attribute %s has the impossible size %d", name, n)
	return n
}

func (c *call) flag(name string) bool { return c.int(name, 0) != 0 }

func (c *call) float(name string, usual float32) float64 {
	if a := c.attribute(name); a != nil {
		c.check(len(a.Floats) == 1, "attribute %s must be one float", name)
		return float64(a.Floats[0])
	}
	return float64(usual)
}

// ints returns a list attribute, or nil.
func (c *call) ints(name string) []int {
	if a := c.attribute(name); a != nil {
		return slices.Clone(a.Ints)
	}
	return nil
}

func (c *call) floats(name string) (floats []float64) {
	if a := c.attribute(name); a != nil {
		for _, x := range a.Floats {
			floats = append(floats, float64(x))
		}
	}
	return floats
}

// choice returns a text attribute that is one of choices, or else the first of them.
func (c *call) choice(name string, choices ...string) string {
	a := c.attribute(name)
	if a == nil || slices.Equal(a.Texts, []string{""}) {
		return choices[0]
	}
	c.check(len(a.Texts) == 1 && slices.Contains(choices, a.Texts[0]), "attribute %s is %q; it must be one of %q", name, a.Texts, choices)
	return a.Texts[0]
}

// elementType returns the type that an attribute names.
func (c *call) elementType(name string, usual tensor.DType) tensor.DType {
	code := c.int(name, 0)
	if code == 0 && usual != 0 {
		return usual
	}
	t, foreign := format.ElementType(code)
	if foreign != "" {
		c.refuse(ErrUnsupported, "attribute %s is %s", name, foreign)
	}
	return t
}

// listed returns integers that older versions of an operator take as an attribute and newer ones as an input.
func (c *call) listed(name string, slot int) []int {
	if v := c.optional(slot); v != nil {
		return c.intsOf(v)
	}
	return c.ints(name)
}

// listedSizes is listed for integers that may be symbolic.
func (c *call) listedSizes(name string, slot int) []sym.Expr {
	if v := c.optional(slot); v != nil {
		return c.sizesOf(v)
	}
	return sym.Consts(c.ints(name)...)
}

func (c *call) graph(name string) *format.Graph {
	g := c.required(name).Graph
	c.check(g != nil, "attribute %s must be a graph", name)
	return g
}

func (c *call) tensorAttribute(a *format.Attribute) *value {
	c.check(a.Tensor != nil, "attribute %s must be a tensor", a.Name)
	return constant(c.label(), a.Tensor.Elem, a.Tensor.Shape, a.Tensor.Data)
}

// without refuses a node that sets any of the given flags.
func (c *call) without(flags ...string) {
	for _, name := range flags {
		if c.int(name, 0) > 0 {
			c.refuse(ErrUnsupported, "attribute %s", name)
		}
	}
}

// entry returns an item of a list attribute that may be left out.
func entry[T any](list []T, i int, usual T) T {
	if i < len(list) {
		return list[i]
	}
	return usual
}
