package lower

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/node"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/fault"
	"github.com/weft/weft/op"
	"github.com/weft/weft/tensor"
)

// Context is what a rule works with. Its checks do not return when they fail:
// they unwind to Node, which returns the error.
type Context struct {
	Inputs []*loop.Tensor // nil where an optional input is absent

	operator     any
	name         string
	declared     []node.Type
	requirements *[]Requirement
	outer        *Context
	asked        map[int]bool // the slots that the rule has asked for
}

type refusal struct{ error }

// SymbolicError says that an operator needs a size that is not known until the run.
type SymbolicError struct {
	Size sym.Expr
	text string
}

func (e *SymbolicError) Error() string { return e.text }

func (c *Context) run() []*loop.Tensor {
	rule := rules[reflect.TypeOf(c.operator)]
	if rule == nil {
		c.Fail("%T is no operator", c.operator)
	}
	if _, public := c.operator.(op.Operator); !public {
		return rule(c, c.operator)
	}
	c.checkFieldRanges()
	c.asked = map[int]bool{}
	c.checkMinifloats(c.Inputs)
	results := rule(c, c.operator)
	c.checkMinifloats(results)
	for slot, x := range c.Inputs {
		c.Check(x == nil || c.asked[slot], "input %d is given; the operator takes no such input", slot)
	}
	return results
}

// Apply returns the results of another operator, for rules that build on it.
func (c *Context) Apply(operator any, inputs []*loop.Tensor, declared ...node.Type) []*loop.Tensor {
	inner := &Context{Inputs: inputs, operator: operator, declared: declared, requirements: c.requirements, outer: c}
	return inner.run()
}

func (c *Context) describe() string {
	if c.outer != nil {
		return c.outer.describe()
	}
	text := OperatorName(c.operator)
	if c.name != "" {
		text += fmt.Sprintf(" %q", c.name)
	}
	var inputs []string
	for _, x := range c.Inputs {
		if x != nil {
			inputs = append(inputs, x.String())
		}
	}
	if len(inputs) > 0 {
		text += " of " + strings.Join(inputs, ", ")
	}
	return text
}

// Fail refuses the operator. The message names the field, its value and the rule that it breaks.
func (c *Context) Fail(format string, args ...any) {
	panic(refusal{fmt.Errorf("%w: %s: %s", fault.ErrInvalid, c.describe(), fmt.Sprintf(format, args...))})
}

// Check refuses the operator unless ok.
func (c *Context) Check(ok bool, format string, args ...any) {
	if !ok {
		c.Fail(format, args...)
	}
}

// AtMost requires low <= high: now if that can be decided, else before each run.
func (c *Context) AtMost(low, high sym.Expr, format string, args ...any) {
	if sym.AtMost(low, high) {
		return
	}
	c.Check(!sym.AtMost(high.AddInt(1), low), format, args...)
	*c.requirements = append(*c.requirements, Requirement{low, high, c.describe() + ": " + fmt.Sprintf(format, args...)})
}

// Equal requires a == b as AtMost does, and returns the simpler of the two.
func (c *Context) Equal(a, b sym.Expr, format string, args ...any) sym.Expr {
	c.AtMost(a, b, format, args...)
	c.AtMost(b, a, format, args...)
	if complexity(b) < complexity(a) {
		return b
	}
	return a
}

func complexity(e sym.Expr) int { return len(slices.Collect(e.Atoms())) }

// SameShape requires that the tensor called name has the given shape.
func (c *Context) SameShape(name string, got, want []sym.Expr) {
	c.Check(len(got) == len(want), "%s has sizes %v; they must be %v", name, got, want)
	for i := range got {
		c.Equal(got[i], want[i], "%s has sizes %v; they must be %v", name, got, want)
	}
}

// Static returns a size that the rule cannot leave symbolic.
func (c *Context) Static(name string, size sym.Expr) int {
	n, ok := size.Int()
	if !ok {
		text := fmt.Sprintf("%s: %s is %v; it must be a fixed number", c.describe(), name, size)
		panic(refusal{&SymbolicError{Size: size, text: text}})
	}
	return n
}

// Input returns a required input.
func (c *Context) Input(slot int, name string) *loop.Tensor {
	x := c.Optional(slot)
	c.Check(x != nil, "%s (input %d) is missing; it is required", name, slot)
	return x
}

// Optional returns an input, or nil if it is absent.
func (c *Context) Optional(slot int) *loop.Tensor {
	if slot >= len(c.Inputs) {
		return nil
	}
	if c.asked != nil {
		c.asked[slot] = true
	}
	return c.Inputs[slot]
}

// Declared returns what the caller said of an output; a zero Elem or a nil Shape was left unsaid.
func (c *Context) Declared(output int) node.Type {
	if output >= len(c.declared) {
		return node.Type{}
	}
	return c.declared[output]
}

// OutputType returns the declared type of an output, or else usual. With usual 0 it is required.
func (c *Context) OutputType(output int, usual tensor.DType) tensor.DType {
	if t := c.Declared(output).Elem; t != 0 {
		return t
	}
	c.Check(usual != 0, "the type of output %d is missing; it is required", output)
	return usual
}

// OutputShape returns the declared shape of an output, or else usual. With usual nil it is required.
func (c *Context) OutputShape(output int, usual []sym.Expr) []sym.Expr {
	if shape := c.Declared(output).Shape; shape != nil {
		return shape
	}
	c.Check(usual != nil, "the sizes of output %d are missing; they are required", output)
	return usual
}

func (c *Context) checkDeclared(output int, x *loop.Tensor) {
	declared := c.Declared(output)
	c.Check(declared.Elem == 0 || declared.Elem == x.Type,
		"output %d has type %v; it must be %v", output, declared.Elem, x.Type)
	if declared.Shape != nil {
		c.SameShape(fmt.Sprintf("output %d", output), declared.Shape, x.Shape)
	}
}

// Axis returns an axis of a tensor of the given rank; a negative one counts from the end.
func (c *Context) Axis(name string, axis, rank int) int {
	c.Check(axis >= -rank && axis < rank, "%s is %d; it must lie in [%d, %d)", name, axis, -rank, rank)
	return (axis + rank) % rank
}

// Axes returns distinct axes as Axis does, in rising order.
func (c *Context) Axes(name string, axes []int, rank int) []int {
	sorted := make([]int, len(axes))
	for i, axis := range axes {
		sorted[i] = c.Axis(name, axis, rank)
	}
	slices.Sort(sorted)
	c.Check(len(slices.Compact(slices.Clone(sorted))) == len(axes), "%s is %v; no axis may appear twice", name, axes)
	return sorted
}

// BroadcastShape returns the shape that numpy would broadcast shapes to. Only a
// fixed size of 1 stretches; symbolic sizes are required to be equal.
func (c *Context) BroadcastShape(shapes ...[]sym.Expr) []sym.Expr {
	result := []sym.Expr{}
	for _, shape := range shapes {
		for len(result) < len(shape) {
			result = slices.Insert(result, 0, sym.Const(1))
		}
		for i, size := range shape {
			switch have := &result[len(result)-len(shape)+i]; {
			case have.Is(1):
				*have = size
			case !size.Is(1):
				*have = c.Equal(*have, size, "sizes %v and %v do not broadcast; they must be equal, or one of them 1", *have, size)
			}
		}
	}
	return result
}

// Fault returns the error that a kernel of this operator raises through loop.Assert.
func (c *Context) Fault(format string, args ...any) *loop.Fault {
	return &loop.Fault{Message: c.describe() + ": " + fmt.Sprintf(format, args...)}
}
