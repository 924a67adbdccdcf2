// Package node is the graph of operator nodes. An imported model and a built
// graph are both this. Package lower adds nodes to it, and says what they mean.
package node

import (
	"fmt"

	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/tensor"
)

// Type is an element type and a shape. Rank has no limit and a size may be 0.
type Type struct {
	Elem  tensor.DType
	Shape []sym.Expr
}

func (t Type) String() string { return fmt.Sprintf("%v%v", t.Elem, t.Shape) }

// Value is a graph's input or a node's result. It has no layout.
type Value struct {
	Type
	Name string
	Node *Node // nil for an input
	// Parameter says that it is an input which holds weights, though they may change from run to run.
	Parameter bool
}

// Node applies an operator. Op is a struct of package op or of package lower,
// or one of this package's.
type Node struct {
	Op      any
	Name    string   // appears in errors and profiles
	Inputs  []*Value // nil where an optional input is absent
	Outputs []*Value
	// Declared holds what the caller said of each output, for operators that
	// cannot tell: a zero Elem or a nil Shape leaves that part to the operator.
	Declared []Type
	Regions  []*Graph
}

// Graph is a list of nodes, each after those that it reads. A region reads
// outer values only through its inputs, but shares the outer graph's sizes.
// A node that no output reads still counts: it may give sizes, or check them.
type Graph struct {
	Inputs  []*Input
	Nodes   []*Node
	Outputs []Output
}

// Input is a value that the caller supplies. A size that is a lone unknown, and
// has no value yet, takes it from the tensor supplied; all others are checked.
type Input struct {
	*Value
	Strides []sym.Expr // nil for packed
	// Fixed inputs are given once, at initialisation, and may be repacked then.
	Fixed bool
}

// Output is a value that the caller receives.
type Output struct {
	*Value
	Strides []sym.Expr // nil for packed
	// Replaces, if set, is an input of the same type, shape and strides whose
	// memory receives the output: a parameter, or a cache.
	Replaces *Input
	// Appends says that it changes only a part of that input which is not yet in use.
	Appends bool
}

// Overwrites reports whether the output takes the place of values that a run which fails must keep.
func (o Output) Overwrites() bool { return o.Replaces != nil && !o.Appends }

// AddInput appends a packed input.
func (g *Graph) AddInput(name string, t Type) *Input {
	in := &Input{Value: &Value{Type: t, Name: name}}
	g.Inputs = append(g.Inputs, in)
	return in
}

// AddOutputs appends packed outputs.
func (g *Graph) AddOutputs(values ...*Value) {
	for _, v := range values {
		g.Outputs = append(g.Outputs, Output{Value: v})
	}
}

// Append adds a node whose results have the given types, and returns the results.
func (g *Graph) Append(n *Node, results ...Type) []*Value {
	for _, t := range results {
		n.Outputs = append(n.Outputs, &Value{Type: t, Name: n.Name, Node: n})
	}
	g.Nodes = append(g.Nodes, n)
	return n.Outputs
}

// AddConstant appends packed little-endian elements, which must not change afterwards.
func (g *Graph) AddConstant(name string, t tensor.DType, shape []int, data []byte) *Value {
	return g.Append(&Node{Op: Constant{data}, Name: name}, Type{t, sym.Consts(shape...)})[0]
}

// Constant is the operator of AddConstant.
type Constant struct{ Data []byte }

// IsConstant reports whether n, which may be nil, is a constant.
func (n *Node) IsConstant() bool {
	if n == nil {
		return false
	}
	_, ok := n.Op.(Constant)
	return ok
}

// The operators below are steps of the host: each ends a recorded segment. Add
// them with Append. A size of a result that is a lone unknown, and has no value
// yet, takes it from what the step gives.

// Measure reads its one input, an integer tensor with an element for each of
// Sizes, so that later nodes can use the values as sizes. It has no results.
type Measure struct{ Sizes []*sym.Var }

// If takes a one-element bool and then the inputs of its two regions. It gives
// the outputs of Regions[0] if the bool is true, else those of Regions[1].
type If struct{}

// Loop is ONNX's Loop. It takes an optional int64 trip count, an optional bool,
// Carried values and then values that stay the same. Its region takes the
// int64 turn number, the bool and those same values; it gives the bool, the
// next carried values and then values to keep from each turn. Loop gives the
// last carried values and the kept ones stacked on a new first axis. The
// carried values' sizes may change from turn to turn.
type Loop struct{ Carried int }
