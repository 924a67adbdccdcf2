package graph

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/weft/weft/internal/compiler/lower"
	"github.com/weft/weft/internal/compiler/node"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/directml"
	"github.com/weft/weft/op"
	"github.com/weft/weft/tensor"
)

// Expr is a tensor that a graph computes. The zero Expr stands for an optional operand that is absent.
type Expr struct {
	graph   *Graph
	value   *node.Value  // nil once the graph has failed
	layout  *tensor.Desc // nil for packed
	viewOf  *Expr        // for a Reinterpret, the expression whose memory it reads
	assigns *source      // for an Assign, the parameter
}

// Graph returns the graph that x belongs to.
func (x Expr) Graph() *Graph { return x.graph }

// Desc returns x's type, sizes and layout. A size that depends on the inputs is
// Dynamic, with a formula as its symbol. After an error it is the zero Desc.
func (x Expr) Desc() tensor.Desc {
	if x.value == nil {
		return tensor.Desc{}
	} else if x.layout != nil {
		return directml.CloneDesc(*x.layout)
	}
	return directml.DescOf(x.value.Type)
}

// String returns x's descriptor as text.
func (x Expr) String() string { return x.Desc().String() }

// WithPolicy returns x with the layout that policy chooses; see [Graph.SetPolicy].
// An expression with Dynamic sizes stays packed.
func (x Expr) WithPolicy(policy tensor.Policy) Expr {
	g, ok := graphOf(x)
	if !ok {
		return Expr{graph: g}
	}
	x.layout, x.viewOf = nil, nil
	packed := x.Desc()
	if policy == nil || !packed.IsFixed() {
		return x
	}
	return x.withLayout(policy(packed))
}

func (x Expr) withLayout(layout tensor.Desc) Expr {
	packed := directml.DescOf(x.value.Type)
	if err := layout.Validate(); err != nil {
		return x.graph.failf("the layout of %v: %v", packed, err)
	} else if layout.Type != packed.Type || !slices.Equal(layout.Sizes, packed.Sizes) {
		return x.graph.failf("the layout of %v is that of %v; a policy must keep Type and Sizes", packed, layout)
	}
	x.layout = new(directml.CloneDesc(layout))
	return x
}

// graphOf returns the graph of some operands, of which any but the first may be
// absent, and whether it can take another node.
func graphOf(first Expr, others ...Expr) (*Graph, bool) {
	g := first.graph
	if g == nil {
		// The error must be kept somewhere: in another operand's graph, or in one that passes it on when it is used.
		g = &Graph{}
		if i := slices.IndexFunc(others, func(x Expr) bool { return x.graph != nil }); i >= 0 {
			g = others[i].graph
		}
		g.failf("the first operand is the zero Expr; it must come from a Graph")
	}
	return g, g.accepts(others)
}

// accepts reports whether g has no error, and makes it one if an operand is not its own.
func (g *Graph) accepts(operands []Expr) bool {
	for i, x := range operands {
		switch {
		case g.err != nil || x.graph == nil || x.graph == g:
		case x.graph.err != nil:
			g.err = x.graph.err
		default:
			g.failf("expression %d, %v, belongs to another graph", i, x)
		}
	}
	return g.err == nil
}

// apply returns the first result of an operator, of package op or lower, on x and more operands.
func (x Expr) apply(operator any, more ...Expr) Expr {
	return x.applyAs(node.Type{}, operator, more...)
}

// applyAs is apply for an operator that is told its result's element type, or shape, or both.
func (x Expr) applyAs(declared node.Type, operator any, more ...Expr) Expr {
	return x.applyAll([]node.Type{declared}, operator, more...)[0]
}

// applyAll returns a result for each of declared, whose zero parts are inferred.
func (x Expr) applyAll(declared []node.Type, operator any, more ...Expr) []Expr {
	g, _ := graphOf(x, more...)
	return g.add(declared, operator, append([]Expr{x}, more...)...)
}

// add is applyAll for any operands. A result that the operator does not give is the zero Expr.
func (g *Graph) add(declared []node.Type, operator any, operands ...Expr) []Expr {
	results := slices.Repeat([]Expr{{graph: g}}, len(declared))
	if !g.accepts(operands) {
		return results
	}
	if built, ok := operator.(directml.Built); ok {
		return g.splice(built, results, operands)
	}
	if internal, ok := operator.(lower.Internal); ok {
		if x, isConstant := internal.Op.(*tensor.Tensor); isConstant {
			if internal.Spent != nil {
				g.shared.Weights.Spent = internal.Spent
			}
			return []Expr{g.wrap(g.nodes.AddConstant(g.name(), x.DType(), x.Shape(), x.Bytes()))}
		}
		operator = internal.Op
	} else if public, ok := operator.(op.Operator); ok {
		operator = directml.CloneOperator(public)
	}
	n := &node.Node{Op: operator, Name: g.name(), Declared: declared}
	for _, x := range operands {
		n.Inputs = append(n.Inputs, x.value)
	}
	values, err := lower.Add(&g.nodes, n)
	if err == nil {
		err = g.core().MaxLevel().CheckNode(n)
	}
	if err != nil {
		g.fail(err)
	} else if len(values) < len(declared) {
		g.failf("%d outputs were asked of %s, which has %d", len(declared), lower.OperatorName(operator), len(values))
	}
	for i := 0; g.err == nil && i < len(results); i++ {
		results[i] = g.wrap(values[i])
	}
	return results
}

// splice adds the nodes that another of weft's packages builds, such as a whole model, and fills results with theirs.
func (g *Graph) splice(built directml.Built, results, operands []Expr) []Expr {
	inputs := make([]*node.Value, len(operands))
	for i, x := range operands {
		inputs[i] = x.value
	}
	first := len(g.nodes.Nodes)
	values, err := built.Add(&g.nodes, inputs)
	if err != nil {
		g.fail(err)
		return results
	}
	for _, n := range g.nodes.Nodes[first:] {
		n.Name = strings.Trim(g.name()+"/"+n.Name, "/")
	}
	for i := range results {
		results[i] = g.wrap(values[i])
	}
	return results
}

// wrap returns the expression for a value of g's nodes, with the present policy's layout.
func (g *Graph) wrap(value *node.Value) Expr {
	if value == nil || value.Elem == 0 {
		return Expr{}
	} else if g.policy == nil {
		return Expr{graph: g, value: value}
	}
	return Expr{graph: g, value: value}.WithPolicy(g.policy)
}

// Apply returns the first result of any operator on its inputs, given in the
// order that its documentation lists them.
func (g *Graph) Apply(operator op.Operator, inputs ...Expr) Expr {
	return g.ApplyAll(operator, []tensor.Desc{{}}, inputs...)[0]
}

// ApplyAll is Apply for an operator that has several results, or that must be
// told about them. It returns one result for each of outputs. Where a Desc has
// no Type, or nil Sizes, that part is inferred; one with Strides or TotalBytes
// sets the result's layout. A Dynamic size is named by the symbol of an input.
func (g *Graph) ApplyAll(operator op.Operator, outputs []tensor.Desc, inputs ...Expr) []Expr {
	if reflect.ValueOf(operator).Kind() != reflect.Struct {
		g.failf("the operator is %T; it must be a struct of package op, not a pointer to one", operator)
	}
	declared := make([]node.Type, len(outputs))
	for i, desc := range outputs {
		if declared[i].Elem = desc.Type; desc.Sizes != nil {
			declared[i].Shape = g.shapeOf(fmt.Sprint("output ", i), desc)
		}
	}
	results := g.add(declared, operator, inputs...)
	for i, desc := range outputs {
		if x := results[i]; x.value != nil && (desc.Strides != nil || desc.TotalBytes != 0 || desc.Alignment != 0) {
			packed := directml.DescOf(x.value.Type)
			desc.Type, desc.Sizes = packed.Type, packed.Sizes
			results[i] = x.withLayout(desc)
		}
	}
	return results
}

// shapeOf returns a descriptor's sizes, of which the Dynamic ones have symbols that inputs gave.
func (g *Graph) shapeOf(what string, desc tensor.Desc) []sym.Expr {
	if err := (tensor.Desc{Type: tensor.Bool, Sizes: desc.Sizes, Symbols: desc.Symbols}).Validate(); err != nil {
		g.failf("%s: %v", what, err)
	}
	shape := sym.Consts(desc.Sizes...)
	for axis, size := range desc.Sizes {
		if size != tensor.Dynamic {
			continue
		}
		if known := g.symbol(desc.Symbol(axis)); known != nil {
			shape[axis] = known.Expr()
		} else {
			g.failf("%s: axis %d is Dynamic with the symbol %q; it must be one that an input has", what, axis, desc.Symbol(axis))
		}
	}
	return shape
}

func (g *Graph) symbol(name string) *sym.Var {
	for _, input := range g.inputs {
		for _, size := range input.value.Shape {
			if v := size.Var(); v != nil && v.Name == name {
				return v
			}
		}
	}
	return nil
}
