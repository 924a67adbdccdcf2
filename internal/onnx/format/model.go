// Package format reads ONNX's files. Tensors point into the bytes of the
// file, and only the fields that running a model needs are decoded.
package format

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/weft/weft/tensor"
)

// Model is an open ONNX file. Its tensors are valid until Close.
type Model struct {
	Graph     *Graph
	Opsets    map[string]int // by domain; the standard one is ""
	Functions []*Function

	files *files
}

// Graph is a model's graph, or one that an attribute holds.
type Graph struct {
	Nodes           []*Node
	Initializers    []*Tensor
	Inputs, Outputs []Port
}

// Function is an operator that the model itself defines.
type Function struct {
	Domain, Name, Overload string
	Inputs, Outputs        []string
	Defaults               []*Attribute
	Nodes                  []*Node
	Opsets                 map[string]int // the model's, where it names none
}

// Node applies an operator. An empty name among its inputs or outputs leaves that one out.
type Node struct {
	Name, Domain, Operator, Overload string
	Inputs, Outputs                  []string
	Attributes                       []*Attribute
}

// FullName returns the operator's name, after its domain unless that is the standard one.
func (n *Node) FullName() string {
	if n.Domain == "" {
		return n.Operator
	}
	return n.Domain + "." + n.Operator
}

// Attribute is a named constant of a node. A single number or text is a list of one.
type Attribute struct {
	Name string
	// Reference, in a function's body, names the caller's attribute that gives the value.
	Reference string
	Ints      []int
	Floats    []float32
	Texts     []string
	Tensor    *Tensor
	Graph     *Graph
}

// Port is an input or output of a graph.
type Port struct {
	Name string
	Elem tensor.DType // 0 if the model does not say, or if Foreign is set
	Dims []Dim        // nil if the rank is unknown
	// Optional says that a run may leave the input out.
	Optional bool
	// Sequence says that the port is a list of tensors, each of which Elem and Dims describe.
	Sequence bool
	// Labels or TextLabels name the columns of an output that a ZipMap gives.
	Labels     []int64
	TextLabels []string
	// Foreign names a type that no tensor can hold, such as "string" or "map".
	Foreign string
}

// Dim is the size of one axis of a port.
type Dim struct {
	Size int    // -1 if symbolic
	Name string // of a symbolic size; may be empty
}

func (d Dim) String() string {
	switch {
	case d.Size >= 0:
		return strconv.Itoa(d.Size)
	case d.Name != "":
		return d.Name
	}
	return "?"
}

// String returns the port's type, such as "float32[batch 3 224 224]".
func (p Port) String() string {
	switch {
	case p.Foreign != "":
		return p.Foreign
	case p.Sequence:
		p.Sequence = false
		return "sequence of " + p.String()
	case p.Elem == 0:
		return "any tensor"
	case p.Dims == nil:
		return p.Elem.String() + " of any shape"
	}
	return fmt.Sprintf("%v%v", p.Elem, p.Dims)
}

// Ports returns the inputs that a run must give, then those that it may give, and the outputs.
func (g *Graph) Ports() (inputs, outputs []Port) {
	var optional []Port
	for _, p := range g.Inputs {
		if slices.ContainsFunc(g.Initializers, func(t *Tensor) bool { return t.Name == p.Name }) {
			p.Optional = true
			optional = append(optional, p)
		} else {
			inputs = append(inputs, p)
		}
	}
	return append(inputs, optional...), g.Outputs
}

// Names returns the ports' names, quoted, for messages.
func Names(ports []Port) string {
	names := make([]string, len(ports))
	for i, p := range ports {
		names[i] = strconv.Quote(p.Name)
	}
	return strings.Join(names, ", ")
}

// Release lets the pages of a tensor's data leave memory, if they are mapped from a file. They stay readable.
func (m *Model) Release(data []byte) {
	for _, c := range m.files.contents {
		c.Release(data)
	}
}

// Close frees the model's files.
func (m *Model) Close() error { return m.files.close() }
