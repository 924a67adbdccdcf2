package format

import "github.com/weft/weft/tensor"

// sequenceOfMaps is the type of a ZipMap's result.
const sequenceOfMaps = "sequence of maps"

// unzip declares each output that a ZipMap gives as the tensor of that node's input, with its labels.
func (g *Graph) unzip() {
	for i, port := range g.Outputs {
		if port.Foreign != sequenceOfMaps && (port.Foreign != "" || port.Elem != 0) {
			continue
		}
		zip := g.origin(port.Name)
		if zip == nil || zip.FullName() != "ai.onnx.ml.ZipMap" {
			continue
		}
		port = Port{Name: port.Name, Elem: tensor.Float32}
		for _, a := range zip.Attributes {
			for _, label := range a.Ints {
				port.Labels = append(port.Labels, int64(label))
			}
			port.TextLabels = append(port.TextLabels, a.Texts...)
		}
		port.Dims = []Dim{{Size: -1}, {Size: len(port.Labels) + len(port.TextLabels)}}
		g.Outputs[i] = port
	}
}

// origin returns the node that computes a value, looking through Identity, or nil.
func (g *Graph) origin(name string) *Node {
	// Nodes come after those that they read, so one pass from the end follows the chain.
	for i := len(g.Nodes) - 1; i >= 0; i-- {
		n := g.Nodes[i]
		if len(n.Outputs) == 0 || n.Outputs[0] != name {
			continue
		}
		if n.FullName() != "Identity" || len(n.Inputs) == 0 {
			return n
		}
		name = n.Inputs[0]
	}
	return nil
}
