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
)

// gradientRule gives the gradients of c.Inputs, from an operator's results y and their gradients g.
type gradientRule func(c *Context, operator any, y, g []*loop.Tensor) []*loop.Tensor

// gradientRules is filled as rules is. An operator that is not in it has its loops differentiated.
var gradientRules = map[reflect.Type]gradientRule{}

// defineGradient gives an operator's gradient, where differentiating its loops is slow or cannot be
// done. The rule gives a tensor for each input, or nil for none; it may leave one broadcast, and in
// any float type. It never meets a FusedActivation, and g is zeros for an unused result.
func defineGradient[T any](rule func(c *Context, o T, y, g []*loop.Tensor) []*loop.Tensor) {
	gradientRules[reflect.TypeFor[T]()] = func(c *Context, operator any, y, g []*loop.Tensor) []*loop.Tensor {
		return rule(c, operator.(T), y, g)
	}
}

// defineOneGradient is defineGradient for an operator of one input and one result.
func defineOneGradient[T any](rule func(c *Context, o T, y, g *loop.Tensor) *loop.Tensor) {
	defineGradient(func(c *Context, o T, y, g []*loop.Tensor) []*loop.Tensor {
		return []*loop.Tensor{rule(c, o, y[0], g[0])}
	})
}

// Detach gives its input, and passes no gradient back to it.
type Detach struct{}

func init() {
	defineOne(func(c *Context, _ Detach) *loop.Tensor { return c.Input(0, "Input") })
	defineOneGradient(func(*Context, Detach, *loop.Tensor, *loop.Tensor) *loop.Tensor { return nil })
	defineOneGradient(func(c *Context, _ Reshape, _, g *loop.Tensor) *loop.Tensor {
		return loop.Reshape(g, c.Inputs[0].Shape)
	})
}

// Grad appends the nodes that give, for each of xs, the gradient of the sum of y times seed. A nil
// seed means ones. The gradient of a value that y does not depend on is zeros.
func Grad(g *node.Graph, y, seed *node.Value, xs []*node.Value) ([]*node.Value, error) {
	for _, v := range append([]*node.Value{y}, xs...) {
		if !v.Elem.IsFloat() {
			return nil, fmt.Errorf("%w: Grad: %q is %v; it must have a floating-point type", fault.ErrInvalid, v.Name, v.Type)
		}
	}
	forward := slices.Clone(g.Nodes)
	varies := map[*node.Value]bool{}
	for _, x := range xs {
		varies[x] = true
	}
	for _, n := range forward {
		if slices.ContainsFunc(n.Inputs, func(v *node.Value) bool { return varies[v] }) {
			for _, v := range n.Outputs {
				varies[v] = v.Elem.IsFloat()
			}
		}
	}
	t := tape{graph: g, gradients: map[*node.Value]*node.Value{}}
	if seed == nil {
		t.gradients[y] = t.fill(y, 1)
	} else {
		t.gradients[y] = t.add(&node.Node{Op: op.Identity{}, Name: "seed", Inputs: []*node.Value{seed}, Declared: []node.Type{y.Type}})
	}
	for _, n := range slices.Backward(forward) {
		t.reverse(n, varies)
	}
	results := make([]*node.Value, len(xs))
	for i, x := range xs {
		results[i] = t.gradients[x]
		if results[i] == nil {
			results[i] = t.fill(x, 0)
		}
	}
	if t.err != nil {
		g.Nodes = forward
		return nil, t.err
	}
	return results, nil
}

const gradientPrefix = "gradient of "

// IsGradient reports whether Grad has added n to pass a gradient back.
func IsGradient(n *node.Node) bool { return strings.HasPrefix(OperatorName(n.Op), gradientPrefix) }

// tape holds the gradients found so far, and the first error.
type tape struct {
	graph     *node.Graph
	gradients map[*node.Value]*node.Value
	err       error
}

func (t *tape) addAll(n *node.Node) (results []*node.Value) {
	if t.err == nil {
		results, t.err = Add(t.graph, n)
	}
	return results
}

func (t *tape) add(n *node.Node) *node.Value {
	if results := t.addAll(n); results != nil {
		return results[0]
	}
	return nil
}

func (t *tape) fill(like *node.Value, value int64) *node.Value {
	return t.add(&node.Node{Op: Formula{"Fill", func(*Context) []*loop.Tensor {
		return []*loop.Tensor{filled(like.Elem, like.Shape, loop.Int(like.Elem, value))}
	}}})
}

// reverse passes the gradients of n's results on to those of its inputs that vary.
func (t *tape) reverse(n *node.Node, varies map[*node.Value]bool) {
	wanted := make([]bool, len(n.Inputs))
	for i, v := range n.Inputs {
		wanted[i] = varies[v]
	}
	results := make([]*node.Value, len(n.Outputs))
	arriving := make([]*node.Value, len(n.Outputs))
	for i, v := range n.Outputs {
		arriving[i] = t.gradients[v]
		if v.Elem != 0 {
			results[i] = v
		}
	}
	if !slices.Contains(wanted, true) || !slices.ContainsFunc(arriving, func(v *node.Value) bool { return v != nil }) {
		return
	}
	if len(n.Regions) > 0 && t.err == nil {
		t.err = fmt.Errorf("%w: %s %q has no gradient", fault.ErrInvalid, OperatorName(n.Op), n.Name)
	}
	backward := Formula{gradientPrefix + OperatorName(n.Op), func(c *Context) []*loop.Tensor { return c.backward(n, wanted) }}
	for i, gradient := range t.addAll(&node.Node{Op: backward, Name: n.Name, Inputs: slices.Concat(n.Inputs, results, arriving)}) {
		if gradient.Elem == 0 {
			continue
		}
		if earlier := t.gradients[n.Inputs[i]]; earlier != nil {
			gradient = t.add(&node.Node{Op: op.Add{}, Name: n.Name, Inputs: []*node.Value{earlier, gradient}})
		}
		t.gradients[n.Inputs[i]] = gradient
	}
}

// backward gives the wanted gradients of n's inputs. c has n's inputs, its results and their gradients.
func (c *Context) backward(n *node.Node, wanted []bool) []*loop.Tensor {
	x := c.Inputs[:len(n.Inputs)]
	rest := c.Inputs[len(n.Inputs):]
	y := rest[:len(n.Outputs)]
	g := slices.Clone(rest[len(n.Outputs):])
	var found []*loop.Tensor
	if rule := gradientRules[reflect.TypeOf(n.Op)]; rule == nil {
		found = c.pullbackOf(x, wanted, y, g, func(x []*loop.Tensor) []*loop.Tensor {
			if o, isGemm := n.Op.(op.Gemm); isGemm && hasRaggedColumns(o, x) {
				return []*loop.Tensor{c.alignedGemm(o, x)}
			}
			return c.Apply(n.Op, x, n.Declared...)
		})
	} else {
		for i, result := range y {
			if g[i] == nil && result != nil {
				g[i] = zeros(result.Type, result.Shape)
			}
		}
		operator, activation := withoutActivation(n.Op)
		if activation != nil {
			y = c.Apply(operator, x, n.Declared...)
			g[0] = c.pullback(y[:1], g[:1], func(x []*loop.Tensor) []*loop.Tensor { return c.Apply(activation, x) })[0]
		}
		found = rule(&Context{Inputs: x, operator: operator, declared: n.Declared, requirements: c.requirements, outer: c}, operator, y, g)
	}
	gradients := make([]*loop.Tensor, len(x))
	for i, gradient := range found[:min(len(found), len(x))] {
		if gradient == nil || !wanted[i] {
			continue
		}
		if gradient.Count().Equal(x[i].Count()) {
			gradient = loop.Reshape(gradient, x[i].Shape)
		}
		gradients[i] = rematerialised(converted(sumTo(gradient, x[i].Shape), x[i].Type))
	}
	return gradients
}

// withoutActivation takes the FusedActivation, if any, out of an operator.
func withoutActivation(operator any) (any, op.Activation) {
	plain := reflect.New(reflect.TypeOf(operator)).Elem()
	plain.Set(reflect.ValueOf(operator))
	field := plain.FieldByName("FusedActivation")
	if !field.IsValid() || field.IsNil() {
		return operator, nil
	}
	activation := field.Interface().(op.Activation)
	field.SetZero()
	return plain.Interface(), activation
}

// applyAdjoint returns the result of an operator that is told to give the sizes of c's first input.
func (c *Context) applyAdjoint(operator op.Operator, inputs ...*loop.Tensor) *loop.Tensor {
	return c.Apply(operator, inputs, node.Type{Shape: append([]sym.Expr{}, c.Inputs[0].Shape...)})[0]
}
