package importer

import (
	"slices"

	"github.com/weft/weft/internal/onnx/format"
)

// Limits, far above what real models reach.
const (
	maxConversions = 1 << 21 // nodes, once functions are expanded and loops unrolled
	maxChain       = 1 << 17 // nodes, each reading the one before
	maxNesting     = 64      // graphs and function calls within each other
)

// scope holds the names of one graph, or of one call of a function. A node is
// converted when its result is first needed, so the file's order does not matter.
type scope struct {
	*region
	parent  *scope
	nesting int
	opsets  map[string]int
	// arguments are the attributes that a function was called with.
	arguments []*format.Attribute
	// occasion tells this run of the graph from others: an int64 for each node, and each turn, that it lies in.
	occasion []*value

	values    map[string]*value
	constants map[string]*format.Tensor
	producers map[string]*format.Node
	readers   map[string]int
	started   map[*format.Node]bool
}

func newScope(r *region, parent *scope, g *format.Graph, opsets map[string]int) *scope {
	s := &scope{
		region: r, parent: parent, opsets: opsets, values: map[string]*value{"": nil},
		constants: map[string]*format.Tensor{}, producers: map[string]*format.Node{}, readers: map[string]int{},
		started: map[*format.Node]bool{},
	}
	for _, t := range g.Initializers {
		s.constants[t.Name] = t
	}
	for _, n := range g.Nodes {
		for _, name := range n.Inputs {
			s.readers[name]++
		}
		for _, name := range n.Outputs {
			r.check(name == "" || s.producers[name] == nil, "two nodes compute %q", name)
			s.producers[name] = n
		}
	}
	return s
}

// run converts a graph that a node holds, into region r, and returns its outputs.
func (c *call) run(r *region, g *format.Graph, inputs ...*value) []*value {
	return c.runOn(append(slices.Clip(c.occasion), c.identity()), r, g, inputs)
}

// runTurn is run for one turn of a loop.
func (c *call) runTurn(turn *value, r *region, g *format.Graph, inputs ...*value) []*value {
	return c.runOn(append(slices.Clip(c.occasion), c.identity(), turn), r, g, inputs)
}

func (s *scope) runOn(occasion []*value, r *region, g *format.Graph, inputs []*value) []*value {
	inner := newScope(r, s, g, s.opsets)
	inner.nesting, inner.arguments, inner.occasion = s.nesting+1, s.arguments, occasion
	s.check(len(inputs) <= len(g.Inputs), "its graph takes %d inputs; it must take %d", len(g.Inputs), len(inputs))
	for i, v := range inputs {
		inner.values[g.Inputs[i].Name] = v
	}
	outputs := inner.outputs(g)
	failIfLost(outputs)
	return outputs
}

func (s *scope) outputs(g *format.Graph) []*value {
	outputs := make([]*value, len(g.Outputs))
	for i, port := range g.Outputs {
		outputs[i] = s.lookUp(port.Name)
	}
	return outputs
}

func (s *scope) lookUp(name string) *value {
	if v, ok := s.values[name]; ok {
		return v
	}
	if n := s.producers[name]; n != nil && s.survey != nil {
		s.surveyNode(n)
	} else if n != nil {
		s.convert(n)
	} else if t := s.constants[name]; t != nil {
		s.values[name] = constant(name, t.Elem, t.Shape, t.Data)
	} else {
		s.check(s.parent != nil, "nothing defines %q", name)
		return s.parent.lookUp(name)
	}
	return s.values[name]
}

func (s *scope) convert(n *format.Node) {
	c := &call{scope: s, node: n, version: s.opsets[n.Domain]}
	caller := s.current
	s.current = c
	s.check(!s.started[n], "it depends on its own result")
	s.started[n] = true
	defer delete(s.started, n) // A detour may bring it here again.
	s.conversions++
	s.depth++
	if s.depth > maxChain || s.conversions > maxConversions || s.nesting > maxNesting {
		s.isPastLimits = true
		s.refuse(ErrUnsupported,
			"a model may have %d nodes, in chains of %d, nested %d deep", maxConversions, maxChain, maxNesting)
	}
	for _, name := range n.Inputs {
		c.inputs = append(c.inputs, s.lookUp(name))
	}
	failIfLost(c.inputs)
	c.fixOnes()
	var results []*value
	if f := findFunction(s.model, n); f != nil {
		results = c.expand(f)
	} else {
		results = converters[n.FullName()](c)
	}
	for i, name := range n.Outputs {
		if name != "" {
			s.check(i < len(results), "it names %d outputs, but has %d", len(n.Outputs), len(results))
			s.values[name] = results[i]
		}
	}
	s.depth--
	s.current = caller
}

// findFunction returns the model's own definition of a node's operator, if the importer has none.
func findFunction(m *format.Model, n *format.Node) *format.Function {
	if converters[n.FullName()] != nil {
		return nil
	}
	for _, f := range m.Functions {
		if f.Domain == n.Domain && f.Name == n.Operator && f.Overload == n.Overload {
			return f
		}
	}
	return nil
}

func (c *call) expand(f *format.Function) []*value {
	body := &format.Graph{Nodes: f.Nodes}
	for _, name := range f.Outputs {
		body.Outputs = append(body.Outputs, format.Port{Name: name})
	}
	inner := newScope(c.region, nil, body, f.Opsets)
	inner.nesting = c.nesting + 1
	inner.occasion = append(slices.Clip(c.occasion), c.identity())
	for _, a := range c.node.Attributes {
		if given := c.attribute(a.Name); given != nil {
			named := *given
			named.Name = a.Name
			inner.arguments = append(inner.arguments, &named)
		}
	}
	inner.arguments = slices.Concat(inner.arguments, f.Defaults)
	for i, name := range f.Inputs {
		inner.values[name] = c.optional(i)
	}
	return inner.outputs(body)
}
