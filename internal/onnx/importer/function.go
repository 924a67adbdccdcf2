package importer

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/lower"
	"github.com/weft/weft/internal/compiler/node"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/onnx/format"
)

// Splice appends the model to another graph, and returns its outputs. arguments stand
// for its inputs, and for those of its initializers that are not to be constants.
func Splice(m *format.Model, g *node.Graph, arguments map[string]*node.Value) ([]*node.Value, error) {
	o := Options{arguments: map[string]node.Type{}}
	for name, v := range arguments {
		o.arguments[name] = v.Type
	}
	if err := checkArguments(m, o.arguments); err != nil {
		return nil, err
	}
	r, err := Import(m, o)
	if errors.Is(err, ErrNeedsInputs) || err == nil && len(r.conditions) > 0 {
		return nil, fmt.Errorf("%w: the model's structure depends on a size that is Dynamic here, or on the value of "+
			"an input or a chosen weight; inside a graph it must not", ErrUnsupported)
	}
	if err == nil {
		err = r.checkSpliceable()
	}
	if err != nil {
		return nil, err
	}
	outer := map[*node.Value]*node.Value{}
	for _, in := range r.Graph.Inputs {
		outer[in.Value] = arguments[in.Name]
	}
	within := func(v *node.Value) *node.Value {
		if argument := outer[v]; argument != nil {
			return argument
		}
		return v
	}
	for _, n := range r.Graph.Nodes {
		for i, v := range n.Inputs {
			n.Inputs[i] = within(v)
		}
	}
	g.Nodes = append(g.Nodes, r.Graph.Nodes...)
	// A graph leaves out what no output reads, so each output carries the assumptions.
	var outputs []*node.Value
	for _, out := range r.Graph.Outputs {
		checked, err := lower.Add(g, &node.Node{Op: r.assuming(), Name: out.Name, Inputs: []*node.Value{within(out.Value)}})
		if err != nil {
			return nil, err
		}
		outputs = append(outputs, checked[0])
	}
	return outputs, nil
}

func (r *Result) checkSpliceable() error {
	if r.draws {
		return fmt.Errorf("%w: a model inside a graph cannot draw random numbers; export it without dropout", ErrUnsupported)
	}
	for _, n := range r.Graph.Nodes {
		switch n.Op.(type) {
		case node.If, node.Loop, node.Measure:
			return fmt.Errorf("%w: %q decides on a branch, a loop or a size during the run; inside a graph a model cannot",
				ErrUnsupported, n.Name)
		}
	}
	return nil
}

// assuming returns an operator that passes its input on, and has each run check what the import assumed of its sizes.
func (r *Result) assuming() lower.Formula {
	margins := slices.SortedFunc(maps.Values(r.margins), func(a, b sym.Expr) int { return strings.Compare(a.String(), b.String()) })
	return lower.Formula{Name: "Model", Rule: func(c *lower.Context) []*loop.Tensor {
		for _, margin := range margins {
			c.AtMost(sym.Expr{}, margin, "%v is negative; either the sizes do not suit the model, or it needs them fixed", margin)
		}
		return c.Inputs
	}}
}

func checkArguments(m *format.Model, arguments map[string]node.Type) error {
	inputs, outputs := m.Graph.Ports()
	for _, port := range slices.Concat(inputs, outputs) {
		if port.Sequence {
			return fmt.Errorf("%w: %q is a sequence; inside a graph a model takes and gives only tensors", ErrUnsupported, port.Name)
		}
	}
	expected := map[string]format.Port{}
	for _, t := range m.Graph.Initializers {
		port := format.Port{Name: t.Name, Elem: t.Elem, Dims: []format.Dim{}}
		for _, size := range t.Shape {
			port.Dims = append(port.Dims, format.Dim{Size: size})
		}
		expected[t.Name] = port
	}
	for _, port := range inputs {
		expected[port.Name] = port
		if _, isGiven := arguments[port.Name]; !isGiven && !port.Optional {
			return fmt.Errorf("%w: %q is missing; the model expects %v", ErrInput, port.Name, port)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(arguments)) {
		port, isKnown := expected[name]
		if !isKnown {
			return fmt.Errorf("%w: the model has no input %q; it has %s", ErrInput, name, format.Names(inputs))
		}
		t := arguments[name]
		suits := func(dim format.Dim, size sym.Expr) bool { return dim.Size < 0 || size.Is(dim.Size) }
		if port.Elem != 0 && port.Elem != t.Elem || port.Dims != nil && !slices.EqualFunc(port.Dims, t.Shape, suits) {
			return fmt.Errorf("%w: %q is %v; the model expects %v", ErrInput, name, t, port)
		}
	}
	return nil
}

// bindArguments is bindInputs for Splice. The model takes the other graph's sizes for its own.
func (c *call) bindArguments() (inputs []*value) {
	b, s := c.builder, c.scope
	ports, _ := b.model.Graph.Ports()
	for _, port := range ports {
		if s.constants[port.Name] == nil {
			s.values[port.Name] = nil // unless it is given
		}
	}
	for _, name := range slices.Sorted(maps.Keys(b.options.arguments)) {
		v := &value{Type: b.options.arguments[name], name: name, home: s.region, isInput: true}
		for _, size := range unknownsOf(v.Shape...) {
			b.names[size] = size.Name
			b.result.Sizes[size] = typicalSize
		}
		s.values[name] = v
		inputs = append(inputs, v)
	}
	return inputs
}
