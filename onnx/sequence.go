package onnx

import (
	"github.com/weft/weft/internal/onnx/importer"
	"github.com/weft/weft/tensor"
)

// ItemName returns the name under which a run takes or gives item i of a sequence, such as "boxes[2]".
// A sequence is as long as its items run from 0. The model compiles a variant for each length.
func ItemName(sequence string, i int) string { return importer.ItemName(sequence, i) }

// Items returns the items of a sequence from the outputs of [Model.Run].
func Items(outputs map[string]*tensor.Tensor, sequence string) []*tensor.Tensor {
	return importer.Items(outputs, sequence)
}

// OutputNames returns the names of the outputs of a [Model.Run] in the file's order, with the items of a sequence in its place.
func (m *Model) OutputNames(outputs map[string]*tensor.Tensor) (names []string) {
	for _, port := range m.outputs {
		if !port.Sequence {
			names = append(names, port.Name)
			continue
		}
		for i := range Items(outputs, port.Name) {
			names = append(names, ItemName(port.Name, i))
		}
	}
	return names
}

// inputPorts returns the model's inputs, with each sequence replaced by the items that have a shape.
func (m *Model) inputPorts(shapes Shapes) (ports []Port) {
	for _, port := range m.inputs {
		if !port.Sequence {
			ports = append(ports, port)
			continue
		}
		for i := range len(shapes) {
			item := port
			item.Name = ItemName(port.Name, i)
			if _, ok := shapes[item.Name]; ok {
				ports = append(ports, item)
			}
		}
	}
	return ports
}
