package importer

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/lower"
	"github.com/weft/weft/internal/compiler/node"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/onnx/format"
	"github.com/weft/weft/tensor"
)

const (
	sizeType   = tensor.Int64 // of ONNX's sizes and indices
	boolType   = tensor.Bool
	lengthType = tensor.Uint8 // of LengthInput
)

// converters, by full operator name, is filled by the families' init functions, and only read afterwards.
var converters = map[string]func(c *call) []*value{}

func define(name string, convert func(c *call) []*value) { converters[name] = convert }

func defineOne(name string, convert func(c *call) *value) {
	define(name, func(c *call) []*value { return []*value{convert(c)} })
}

// call is a node that is being converted. Its checks do not return when they fail.
type call struct {
	*scope
	node    *format.Node
	version int // of the node's operator set
	inputs  []*value
}

func (c *call) label() string {
	if c.node.Name == "" && len(c.node.Outputs) > 0 {
		return cmp.Or(c.node.Outputs...)
	}
	return c.node.Name
}

func (c *call) String() string {
	if c == nil {
		return "the graph"
	}
	return fmt.Sprintf("%s node %q", c.node.FullName(), c.label())
}

func (c *call) in(slot int) *value {
	v := c.optional(slot)
	c.check(v != nil, "input %d is missing", slot)
	return v
}

func (c *call) optional(slot int) *value {
	if slot >= len(c.inputs) {
		return nil
	}
	return c.inputs[slot]
}

// ranked returns an input that has at least the given rank.
func (c *call) ranked(slot, rank int) *value {
	v := c.in(slot)
	c.check(v.rank() >= rank, "input %d is %v; it must have at least %d axes", slot, v.Type, rank)
	return v
}

// floating returns an input that must be of a floating-point type.
func (c *call) floating(slot int) *value {
	x := c.in(slot)
	c.check(x.Elem.IsFloat(), "input %d is %v; it must hold floats", slot, x.Type)
	return x
}

// setting returns a one-element input as a scalar, or usual if it is absent.
func (c *call) setting(slot int, usual *value) *value {
	if v := c.optional(slot); v != nil && !v.count().Is(0) {
		return c.cast(c.reshape(v), usual.Elem)
	}
	return usual
}

// slots returns the node's inputs in another order.
func (c *call) slots(order ...int) []*value {
	inputs := make([]*value, len(order))
	for i, slot := range order {
		inputs[i] = c.optional(slot)
	}
	return inputs
}

// wants reports whether the node names an output.
func (c *call) wants(slot int) bool { return slot < len(c.node.Outputs) && c.node.Outputs[slot] != "" }

// size returns an input that holds one integer.
func (c *call) size(slot int) sym.Expr { return only(c, slot, c.sizesOf(c.in(slot))) }

func only[T any](c *call, slot int, items []T) T {
	c.check(len(items) == 1, "input %d has %d elements; it must have one", slot, len(items))
	return items[0]
}

func (c *call) axis(axis, rank int) int {
	c.check(axis >= -rank && axis < rank, "axis %d must lie in [%d, %d)", axis, -rank, rank)
	return (axis + rank) % rank
}

// axes returns distinct axes in the order given, or every axis for none.
func (c *call) axes(axes []int, rank int) []int {
	if len(axes) == 0 {
		return loop.RowMajor(rank)
	}
	var found []int
	for _, axis := range axes {
		c.check(!slices.Contains(found, c.axis(axis, rank)), "axes %v name an axis twice", axes)
		found = append(found, c.axis(axis, rank))
	}
	return found
}

// apply returns an operator's first result.
func (c *call) apply(operator any, inputs ...*value) *value {
	return c.add(operator, nil, inputs...)[0]
}

// applyAs is apply with the result's type, its shape or both declared.
func (c *call) applyAs(t tensor.DType, shape []sym.Expr, operator any, inputs ...*value) *value {
	return c.add(operator, []node.Type{{Elem: t, Shape: shape}}, inputs...)[0]
}

// formula applies a rule that no operator of package op has. The rule runs again
// at compilation, so it must not use c.
func (c *call) formula(rule func(l *lower.Context, x []*loop.Tensor) *loop.Tensor, inputs ...*value) *value {
	return c.apply(lower.Formula{Name: c.node.Operator, Rule: func(l *lower.Context) []*loop.Tensor {
		return []*loop.Tensor{rule(l, l.Inputs)}
	}}, inputs...)
}

// each applies a formula to the elements of inputs, broadcast together.
func (c *call) each(t tensor.DType, body func(x ...*loop.Expr) *loop.Expr, inputs ...*value) *value {
	return c.formula(func(l *lower.Context, xs []*loop.Tensor) *loop.Tensor {
		shapes := make([][]sym.Expr, len(xs))
		for n, x := range xs {
			shapes[n] = x.Shape
		}
		return loop.Map(t, l.BroadcastShape(shapes...), func(i []sym.Expr) *loop.Expr {
			elements := make([]*loop.Expr, len(xs))
			for n, x := range xs {
				elements[n] = x.Broadcast(i)
			}
			return body(elements...)
		})
	}, inputs...)
}

// generate returns the tensor whose elements body gives.
func (c *call) generate(t tensor.DType, shape []sym.Expr, body func(i []sym.Expr) *loop.Expr) *value {
	return c.formula(func(l *lower.Context, _ []*loop.Tensor) *loop.Tensor {
		for _, size := range shape {
			l.AtMost(sym.Expr{}, size, "the shape is %v; no size may be negative", shape)
		}
		return loop.Map(t, shape, body)
	})
}

// view returns the tensor whose element at each index is x's at source(index).
func (c *call) view(x *value, shape []sym.Expr, source func(i []sym.Expr) []sym.Expr) *value {
	return c.formula(func(_ *lower.Context, x []*loop.Tensor) *loop.Tensor { return loop.View(x[0], shape, source) }, x)
}

// atMost requires that one size does not exceed another.
func (c *call) atMost(low, high sym.Expr, text string, args ...any) {
	if !sym.AtMost(low, high) {
		c.add(lower.Formula{Name: c.node.Operator, Rule: func(l *lower.Context) []*loop.Tensor {
			l.AtMost(low, high, text, args...)
			return nil
		}}, nil)
	}
}

// agree requires that two sizes are equal.
func (c *call) agree(a, b sym.Expr, text string, args ...any) {
	c.atMost(a, b, text, args...)
	c.atMost(b, a, text, args...)
}
