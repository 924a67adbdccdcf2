package weft

import "github.com/weft/weft/internal/compiler/node"

// GraphDesc describes a graph by its nodes and edges. Package graph is the easier way to make one.
//
// An edge carries bytes: its two ends may differ in type, sizes and strides, but
// their descriptors must own the same number of bytes. The graph has no cycle,
// and every input and output of a node that is not absent is connected.
type GraphDesc struct {
	InputCount, OutputCount int
	Nodes                   []GraphNode
	InputEdges              []InputEdge
	IntermediateEdges       []IntermediateEdge
	OutputEdges             []OutputEdge
}

// GraphNode is either an operator, or constant bytes that it gives as its output 0.
type GraphNode struct {
	Name     string
	Operator *Operator
	Constant []byte // copied by CompileGraph
}

// InputEdge feeds an input of the graph to an input of a node.
type InputEdge struct {
	GraphInput, ToNode, ToInput int
	Name                        string
}

// IntermediateEdge feeds an output of one node to an input of another.
type IntermediateEdge struct {
	FromNode, FromOutput, ToNode, ToInput int
	Name                                  string
}

// OutputEdge makes an output of a node an output of the graph.
type OutputEdge struct {
	FromNode, FromOutput, GraphOutput int
	Name                              string
}

// CompileGraph compiles a graph as one operator, whose slots are the graph's
// inputs and outputs. An input that feeds no node takes no binding.
func (d *Device) CompileGraph(desc GraphDesc, flags ExecutionFlags) (*CompiledOperator, error) {
	w := &wiring{GraphDesc: desc, device: d, graph: &node.Graph{}, feeds: map[port]feed{}, caches: map[int]*node.Input{}}
	if err := d.core().Object().Check(); err != nil {
		return nil, err
	}
	for _, stage := range []func() error{w.checkNodes, w.connectInputs, w.connectNodes, w.connectOutputs, w.checkConnected, w.build} {
		if err := stage(); err != nil {
			return nil, about("graph", err)
		}
	}
	return d.compile("compiled graph", w.graph, w.inputs, w.outputs, flags)
}
