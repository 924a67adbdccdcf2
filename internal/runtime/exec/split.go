package exec

import (
	"slices"

	"github.com/weft/weft/internal/compiler/node"
)

func isHostStep(n *node.Node) bool {
	switch n.Op.(type) {
	case node.Measure, node.If, node.Loop:
		return true
	}
	return false
}

// splitter cuts a graph at its host steps.
type splitter struct {
	graphs   []*node.Graph
	madeIn   map[*node.Node]int
	imported map[crossing]*node.Input
	exported map[*node.Value]bool
}

type crossing struct {
	graph int
	value *node.Value
}

// split returns the graphs that the device runs, and the host step after each; after the last it is nil.
func split(g *node.Graph) ([]*node.Graph, []*node.Node) {
	s := &splitter{
		graphs:   []*node.Graph{{}},
		madeIn:   map[*node.Node]int{},
		imported: map[crossing]*node.Input{},
		exported: map[*node.Value]bool{},
	}
	var steps []*node.Node
	for _, n := range g.Nodes {
		last := len(s.graphs) - 1
		switch {
		case n.IsConstant():
		case isHostStep(n):
			for _, v := range n.Inputs {
				if v != nil && v.Node.IsConstant() {
					s.bring(v)
				}
				s.export(v)
			}
			s.graphs = append(s.graphs, &node.Graph{})
			steps = append(steps, n)
		default:
			for _, v := range n.Inputs {
				s.bring(v)
			}
			s.graphs[last].Nodes = append(s.graphs[last].Nodes, n)
			s.madeIn[n] = last
		}
	}
	for _, out := range g.Outputs {
		s.bring(out.Value)
		if out.Replaces != nil {
			out.Replaces = s.bring(out.Replaces.Value)
		}
		out.Strides = nil
		last := s.graphs[len(s.graphs)-1]
		last.Outputs = append(last.Outputs, out)
	}
	return s.graphs, append(slices.Clip(steps), nil)
}

// bring makes v readable in the last graph. A constant appears in each graph that reads it, so that it can be packed there.
func (s *splitter) bring(v *node.Value) *node.Input {
	last := len(s.graphs) - 1
	g := s.graphs[last]
	key := crossing{last, v}
	if v == nil {
		return nil
	}
	if at, ok := s.madeIn[v.Node]; ok && at == last {
		return nil
	}
	if v.Node.IsConstant() {
		g.Nodes = append(g.Nodes, v.Node)
		s.madeIn[v.Node] = last
	} else if s.imported[key] == nil {
		s.export(v)
		s.imported[key] = &node.Input{Value: v}
		g.Inputs = append(g.Inputs, s.imported[key])
	}
	return s.imported[key]
}

// export makes v an output of the graph that computes it, if one does.
func (s *splitter) export(v *node.Value) {
	if v == nil || s.exported[v] {
		return
	}
	if at, ok := s.madeIn[v.Node]; ok {
		s.graphs[at].AddOutputs(v)
		s.exported[v] = true
	}
}
