package importer

import (
	"fmt"

	"github.com/weft/weft/internal/onnx/format"
	"github.com/weft/weft/tensor"
)

// Each item of a sequence is an input or an output of the graph by itself.

// ItemName returns the name of item i of a sequence.
func ItemName(sequence string, i int) string { return fmt.Sprintf("%s[%d]", sequence, i) }

// Items returns the items of a sequence from among named tensors.
func Items(tensors map[string]*tensor.Tensor, sequence string) (items []*tensor.Tensor) {
	for {
		item := tensors[ItemName(sequence, len(items))]
		if item == nil {
			return items
		}
		items = append(items, item)
	}
}

// itemized returns the ports with each sequence replaced by the items that a run gives.
func itemized(ports []format.Port, given map[string]*tensor.Tensor) (flat []format.Port) {
	for _, port := range ports {
		if !port.Sequence {
			flat = append(flat, port)
			continue
		}
		for i := range Items(given, port.Name) {
			flat = append(flat, format.Port{Name: ItemName(port.Name, i), Elem: port.Elem, Dims: port.Dims})
		}
	}
	return flat
}

// bindSequences defines the inputs that are sequences, whose items are bound already.
func (c *call) bindSequences(ports []format.Port) {
	for _, port := range ports {
		if !port.Sequence {
			continue
		}
		if c.options.Example == nil {
			panic(refinement{})
		}
		var items []*value
		for i := range Items(c.options.Example, port.Name) {
			items = append(items, c.values[ItemName(port.Name, i)])
		}
		c.values[port.Name] = &value{name: port.Name, items: items}
		if port.Optional && len(items) == 0 {
			c.values[port.Name] = nil
		}
	}
}

// itemizeOutputs returns the model's outputs with each sequence replaced by its items, and notes their names.
func (c *call) itemizeOutputs(outputs []*value) (flat []*value) {
	b := c.builder
	for i, v := range outputs {
		port := b.model.Graph.Outputs[i]
		switch {
		case isTensor(v) && !port.Sequence:
			flat = append(flat, v)
			b.result.OutputNames = append(b.result.OutputNames, port.Name)
		case v == nil || isTensor(v) || !port.Sequence:
			b.refuse(ErrUnsupported, "output %q is absent, or not of its declared kind", port.Name)
		case len(b.options.Cached) > 0:
			b.refuse(ErrUnsupported, "output %q is a sequence, which a model with a cache cannot give", port.Name)
		default:
			items := c.itemsOf(v)
			flat = append(flat, items...)
			for n := range items {
				b.result.OutputNames = append(b.result.OutputNames, ItemName(port.Name, n))
			}
		}
	}
	return flat
}
