// Package lower says what each operator means, a file for each family.
//
// A rule turns input tensors into output tensors of package loop. The same rule
// gives an operator's shapes, by running on empty inputs, so the two cannot
// disagree. A rule refuses bad input through its Context.
package lower

import (
	"fmt"
	"reflect"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/node"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/fault"
	"github.com/weft/weft/op"
)

// rules is filled by the families' init functions, and only read afterwards.
var rules = map[reflect.Type]func(c *Context, operator any) []*loop.Tensor{}

// define gives the meaning of an operator with several results. It returns all
// of them, optional ones included; those that nothing uses cost nothing.
func define[T any](rule func(c *Context, o T) []*loop.Tensor) {
	rules[reflect.TypeFor[T]()] = func(c *Context, operator any) []*loop.Tensor { return rule(c, operator.(T)) }
}

// defineOne gives the meaning of an operator with one result.
func defineOne[T any](rule func(c *Context, o T) *loop.Tensor) {
	define(func(c *Context, o T) []*loop.Tensor { return []*loop.Tensor{rule(c, o)} })
}

// Formula is an operator that carries its own rule. It serves importers whose
// operators are no combination of the others.
type Formula struct {
	Name string
	Rule func(c *Context) []*loop.Tensor
}

// Internal carries one of this package's operators through the calls of package graph, which take those of package op.
// Op may also be a host tensor that will never change, which becomes a constant without being copied.
type Internal struct {
	op.Operator // is nil
	Op          any
	// Spent, with such a tensor, is told of the bytes of the graph's constants once they have been copied or packed.
	Spent func(data []byte)
}

func init() {
	define(func(c *Context, o Formula) []*loop.Tensor { return o.Rule(c) })
}

// OperatorName returns the name that errors and drawings give an operator.
func OperatorName(operator any) string {
	if f, ok := operator.(Formula); ok {
		return f.Name
	} else if operator == nil {
		return "nil"
	}
	return reflect.TypeOf(operator).Name()
}

// Add checks n against its inputs, appends it to g and returns its results.
func Add(g *node.Graph, n *node.Node) ([]*node.Value, error) {
	inputs := make([]*loop.Tensor, len(n.Inputs))
	for i, v := range n.Inputs {
		if v != nil {
			inputs[i] = loop.NewInput(v.Elem, v.Shape, nil, loop.Input{})
		}
	}
	outputs, _, err := Node(n, inputs)
	if err != nil {
		return nil, err
	}
	types := make([]node.Type, len(outputs))
	for i, x := range outputs {
		if x != nil {
			types[i] = node.Type{Elem: x.Type, Shape: x.Shape}
		}
	}
	return g.Append(n, types...), nil
}

// Requirement is a condition on symbolic sizes that each run must meet: Low <= High.
type Requirement struct {
	Low, High sym.Expr
	Message   string
}

// Node returns the results of n on the given inputs, and what its sizes must meet.
func Node(n *node.Node, inputs []*loop.Tensor) (outputs []*loop.Tensor, requirements []Requirement, err error) {
	c := &Context{Inputs: inputs, operator: n.Op, name: n.Name, declared: n.Declared, requirements: &requirements}
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case refusal:
			err = cause.error
		default:
			err = fmt.Errorf("%s: %w", c.describe(), fault.Internal(cause))
		}
	}()
	c.checkLimits(inputs)
	outputs = c.run()
	c.checkLimits(outputs)
	for i, x := range outputs {
		if x == nil {
			continue
		}
		if x.Name == "" {
			x.Name = n.Name
		}
		c.checkDeclared(i, x)
	}
	return outputs, requirements, nil
}
