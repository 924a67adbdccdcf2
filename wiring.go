package weft

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/weft/weft/internal/compiler/node"
	"github.com/weft/weft/internal/directml"
	"github.com/weft/weft/internal/runtime/lifetime"
	"github.com/weft/weft/tensor"
)

// maxGraphInputs keeps a wild InputCount from exhausting memory.
const maxGraphInputs = 1 << 20

// port is an input or an output of a node.
type port struct{ node, slot int }

// feed is where a node's input comes from: a node's output, or input slot of the graph if node is graphInput.
type feed port

const graphInput = -1

// wiring turns a GraphDesc into a graph of nodes.
type wiring struct {
	GraphDesc
	device          *Device
	graph           *node.Graph
	inputs, outputs []slot
	feeds           map[port]feed
	results         []port              // where each output of the graph comes from
	caches          map[int]*node.Input // by output of the graph
}

func (w *wiring) label(n int) string {
	label := lifetime.Label(fmt.Sprint("node ", n), w.Nodes[n].Name)
	if operator := w.Nodes[n].Operator; operator != nil {
		return fmt.Sprintf("%s (%v)", label, operator)
	}
	return label
}

func (w *wiring) checkNodes() error {
	if w.InputCount < 0 || w.InputCount > maxGraphInputs {
		return invalid("InputCount is %d; it must lie in [0, %d]", w.InputCount, maxGraphInputs)
	} else if w.OutputCount < 1 || w.OutputCount != len(w.OutputEdges) {
		return invalid("OutputCount is %d; it must be at least 1, and the number of OutputEdges, %d", w.OutputCount, len(w.OutputEdges))
	}
	for n, item := range w.Nodes {
		switch {
		case (item.Operator == nil) == (len(item.Constant) == 0):
			return invalid("%s must have either an Operator or a Constant", w.label(n))
		case item.Operator == nil:
			if err := w.device.needLevel("constant "+w.label(n), Level6_2); err != nil {
				return err
			}
		case item.Operator.device != w.device:
			return invalid("%s belongs to another device; objects of two devices must not be mixed", w.label(n))
		}
	}
	return w.device.needLevel("CompileGraph", Level2_1)
}

// end returns the slot at one end of an edge. side is "To" or "From".
func (w *wiring) end(edge, side string, p port) (slot, error) {
	if p.node < 0 || p.node >= len(w.Nodes) {
		return slot{}, invalid("%s: %sNode is %d; the graph has %d nodes", edge, side, p.node, len(w.Nodes))
	}
	var slots []slot
	field := "FromOutput"
	switch item := w.Nodes[p.node]; {
	case side == "To" && item.Operator != nil:
		slots, field = item.Operator.inputs, "ToInput"
	case side == "To":
		field = "ToInput"
	case item.Operator != nil:
		slots = item.Operator.outputs
	default:
		slots = []slot{{tensor.Describe(tensor.Uint8, len(item.Constant)), "the data"}}
	}
	if p.slot < 0 || p.slot >= len(slots) || slots[p.slot].absent() {
		return slot{}, invalid("%s: %s is %d; %s has no such tensor", edge, field, p.slot, w.label(p.node))
	}
	s := slots[p.slot]
	s.label += " of " + w.label(p.node)
	return s, nil
}

func (w *wiring) connect(edge string, to port, from feed) (slot, error) {
	s, err := w.end(edge, "To", to)
	if _, taken := w.feeds[to]; err == nil && taken {
		err = invalid("%s: %s is fed already; an input takes one edge", edge, s.label)
	}
	w.feeds[to] = from
	return s, err
}

func sameBytes(edge string, a, b slot) error {
	if a.Bytes() != b.Bytes() {
		return invalid("%s: %s has %d bytes and %s has %d; they must be equal", edge, a.label, a.Bytes(), b.label, b.Bytes())
	}
	return nil
}

func (w *wiring) connectInputs() error {
	w.inputs = make([]slot, w.InputCount)
	for i, e := range w.InputEdges {
		edge := lifetime.Label(fmt.Sprint("input edge ", i), e.Name)
		if e.GraphInput < 0 || e.GraphInput >= w.InputCount {
			return invalid("%s: GraphInput is %d; InputCount is %d", edge, e.GraphInput, w.InputCount)
		}
		to, err := w.connect(edge, port{e.ToNode, e.ToInput}, feed{graphInput, e.GraphInput})
		input := &w.inputs[e.GraphInput]
		if err != nil {
			return err
		} else if input.absent() {
			*input = to
		}
		if err := sameBytes(edge, *input, to); err != nil {
			return err
		} else if input.Owned != to.Owned {
			return invalid("%s: Owned is %t for %s and %t for %s; they must agree", edge, input.Owned, input.label, to.Owned, to.label)
		}
		if !directml.SameLayout(input.Desc, to.Desc) { // One user may read what are gaps to another.
			narrower := slices.MinFunc([]tensor.DType{input.Type, to.Type}, func(a, b tensor.DType) int { return a.Bits() - b.Bits() })
			input.Desc = directml.Flat(input.Desc, narrower)
		}
		input.Alignment = max(input.Alignment, to.Alignment)
	}
	for i := range w.inputs {
		w.inputs[i].label = fmt.Sprint("input ", i)
	}
	return nil
}

func (w *wiring) connectNodes() error {
	for i, e := range w.IntermediateEdges {
		edge := lifetime.Label(fmt.Sprint("intermediate edge ", i), e.Name)
		from, fromErr := w.end(edge, "From", port{e.FromNode, e.FromOutput})
		to, toErr := w.connect(edge, port{e.ToNode, e.ToInput}, feed{e.FromNode, e.FromOutput})
		if err := cmp.Or(fromErr, toErr, sameBytes(edge, from, to)); err != nil {
			return err
		} else if to.Owned {
			return invalid("%s: Owned is true for %s; an owned input must come straight from an input of the graph", edge, to.label)
		}
	}
	return nil
}

func (w *wiring) connectOutputs() error {
	w.outputs, w.results = make([]slot, w.OutputCount), make([]port, w.OutputCount)
	for i, e := range w.OutputEdges {
		edge := lifetime.Label(fmt.Sprint("output edge ", i), e.Name)
		from, err := w.end(edge, "From", port{e.FromNode, e.FromOutput})
		if err != nil {
			return err
		} else if e.GraphOutput < 0 || e.GraphOutput >= w.OutputCount || !w.outputs[e.GraphOutput].absent() {
			return invalid("%s: GraphOutput is %d; each of the %d outputs takes one edge", edge, e.GraphOutput, w.OutputCount)
		}
		w.outputs[e.GraphOutput] = slot{from.Desc, fmt.Sprint("output ", e.GraphOutput)}
		w.results[e.GraphOutput] = port{e.FromNode, e.FromOutput}
	}
	return nil
}

func (w *wiring) checkConnected() error {
	read := map[int]bool{}
	for _, from := range w.feeds {
		read[from.node] = true
	}
	for _, from := range w.results {
		read[from.node] = true
	}
	for n, item := range w.Nodes {
		if !read[n] {
			return invalid("no edge leaves %s; its output must be connected", w.label(n))
		} else if item.Operator == nil {
			continue
		}
		for i, s := range item.Operator.inputs {
			if _, fed := w.feeds[port{n, i}]; !fed && !s.absent() {
				return invalid("no edge feeds %s of %s; it must be connected", s.label, w.label(n))
			}
		}
	}
	return nil
}

// build adds each node after those that feed it.
func (w *wiring) build() error {
	inputs := addInputs(w.graph, w.inputs)
	values, entered := make([][]*node.Value, len(w.Nodes)), make([]bool, len(w.Nodes))
	var add func(n int) error
	read := func(from feed, as tensor.Desc) (*node.Value, error) {
		if from.node == graphInput {
			return directml.View(w.graph, inputs[from.slot], w.inputs[from.slot].Desc, as)
		}
		source := w.Nodes[from.node]
		if source.Operator == nil {
			flat := directml.Flat(as, as.Type)
			data := make([]byte, flat.Type.Bytes(flat.Sizes[0]))
			copy(data, source.Constant)
			return directml.View(w.graph, w.graph.AddConstant(source.Name, flat.Type, flat.Sizes, data), flat, as)
		} else if err := add(from.node); err != nil {
			return nil, err
		}
		return directml.View(w.graph, values[from.node][from.slot], source.Operator.outputs[from.slot].Desc, as)
	}
	add = func(n int) (err error) {
		if values[n] != nil || w.Nodes[n].Operator == nil {
			return nil
		} else if entered[n] {
			return invalid("%s feeds itself; the graph must have no cycle", w.label(n))
		}
		entered[n] = true
		operator := w.Nodes[n].Operator
		operands := make([]*node.Value, len(operator.inputs))
		for i, s := range operator.inputs {
			if s.absent() {
				continue
			}
			if operands[i], err = read(w.feeds[port{n, i}], s.Desc); err != nil {
				return err
			}
		}
		for output, cache := range operator.addCaches(w.graph, operands) {
			result := slices.Index(w.results, port{n, output})
			if result < 0 {
				return invalid("%s keeps its cache in its Present outputs, so they must be outputs of the graph", w.label(n))
			}
			w.caches[result] = cache
		}
		values[n], err = operator.add(w.graph, cmp.Or(w.Nodes[n].Name, operator.Name()), operands)
		return err
	}
	for n := range w.Nodes {
		if err := add(n); err != nil {
			return err
		}
	}
	results := make([]*node.Value, len(w.results))
	for i, from := range w.results {
		var err error
		if results[i], err = read(feed(from), w.outputs[i].Desc); err != nil {
			return err
		}
	}
	return addOutputs(w.graph, w.outputs, results, w.caches)
}
