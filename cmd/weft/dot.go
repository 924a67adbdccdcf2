package main

import (
	"fmt"
	"io"
	"maps"
	"strings"

	"github.com/weft/weft/internal/onnx/format"
	"github.com/weft/weft/tensor"
)

// drawing writes a model's graph in DOT. Nodes are numbered, so that names appear only inside labels.
type drawing struct {
	w     io.Writer
	nodes int
}

func printDOT(w io.Writer, g *format.Graph) {
	printf(w, "digraph model {\nnode [shape=box, fontname=Helvetica];\n")
	(&drawing{w: w}).graph(g, map[string]int{})
	printf(w, "}\n")
}

// dotLabel returns lines as one quoted string, in which nothing is an escape or an entity.
func dotLabel(lines ...string) string {
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "&", "&amp;")
	var kept []string
	for _, line := range lines {
		if line != "" {
			kept = append(kept, escape.Replace(printable(strings.ToValidUTF8(line, "\ufffd"))))
		}
	}
	return `"` + strings.Join(kept, `\n`) + `"`
}

func (d *drawing) node(shape string, lines ...string) int {
	d.nodes++
	printf(d.w, "n%d [shape=%s, label=%s];\n", d.nodes, shape, dotLabel(lines...))
	return d.nodes
}

// graph draws g, which may read the values whose makers outer gives, and returns the nodes of its outputs.
func (d *drawing) graph(g *format.Graph, outer map[string]int) (outputs []int) {
	makers, weights := maps.Clone(outer), map[string]string{}
	for _, t := range g.Initializers {
		weights[t.Name] = tensor.Describe(t.Elem, t.Shape...).String()
	}
	for _, port := range g.Inputs {
		if weights[port.Name] == "" {
			makers[port.Name] = d.node("ellipse", port.Name, port.String())
		}
	}
	ids := make([]int, len(g.Nodes))
	for i, n := range g.Nodes {
		lines := []string{n.FullName(), n.Name}
		for _, input := range n.Inputs {
			lines = append(lines, weights[input])
		}
		ids[i] = d.node("box", lines...)
		for _, output := range n.Outputs {
			makers[output] = ids[i]
		}
	}
	edge := func(value string, to int) {
		if from := makers[value]; value != "" && from != 0 {
			printf(d.w, "n%d -> n%d;\n", from, to)
		}
	}
	for i, n := range g.Nodes {
		for _, input := range n.Inputs {
			edge(input, ids[i])
		}
		for k, attribute := range n.Attributes {
			if attribute.Graph != nil {
				d.region(fmt.Sprintf("%d_%d", ids[i], k), attribute, makers, ids[i])
			}
		}
	}
	for _, port := range g.Outputs {
		outputs = append(outputs, d.node("ellipse", port.Name, port.String()))
		edge(port.Name, d.nodes)
	}
	return outputs
}

// region draws the graph that an attribute of the node owner holds.
func (d *drawing) region(id string, attribute *format.Attribute, makers map[string]int, owner int) {
	printf(d.w, "subgraph cluster_%s {\nlabel=%s;\n", id, dotLabel(attribute.Name))
	outputs := d.graph(attribute.Graph, makers)
	printf(d.w, "}\n")
	for _, output := range outputs {
		printf(d.w, "n%d -> n%d [style=dashed];\n", output, owner)
	}
}
