package onnx

import (
	"fmt"
	"maps"
	"slices"

	"github.com/weft/weft/graph"
	"github.com/weft/weft/internal/compiler/node"
	"github.com/weft/weft/internal/directml"
	"github.com/weft/weft/internal/onnx/format"
	"github.com/weft/weft/internal/onnx/importer"
	"github.com/weft/weft/tensor"
)

// Apply adds the model at path to g, as a function of some expressions, and returns its outputs by name.
// They fuse with the rest of g, and [graph.Grad] reaches through them. As in all building, an error
// stays in g, and Compile returns it.
//
// weight, unless nil, is called with each of the model's weights. It returns the expression to use in its place,
// which has the same sizes, or [graph.None] to keep it a constant. A weight is a float initializer
// with at least one axis, other than the statistics of a batch normalisation and the scales of a Resize.
//
// The model must have no sequence among its inputs and outputs, draw no random numbers, and have
// no branch, loop or size that only the run decides.
func Apply(
	g *graph.Graph, path string, inputs map[string]graph.Expr, weight func(name string, value *tensor.Tensor) graph.Expr,
) map[string]graph.Expr {
	model, err := format.Read(path)
	if err != nil {
		g.Fail(err)
		return nil
	}
	arguments := map[string]graph.Expr{}
	for _, t := range weightsOf(model.Graph) {
		if _, isGiven := inputs[t.Name]; isGiven || weight == nil {
			continue
		}
		value, err := t.Copy()
		if err != nil {
			g.Fail(fmt.Errorf("%s: %q: %w", path, t.Name, err))
			return nil
		}
		if chosen := weight(t.Name, value); chosen.Graph() != nil {
			arguments[t.Name] = chosen.Cast(t.Elem)
		}
	}
	maps.Copy(arguments, inputs)
	maps.DeleteFunc(arguments, func(_ string, x graph.Expr) bool { return x.Graph() == nil })

	names := slices.Sorted(maps.Keys(arguments))
	operands := make([]graph.Expr, len(names))
	for i, name := range names {
		operands[i] = arguments[name]
	}
	splice := directml.Built{Add: func(nodes *node.Graph, values []*node.Value) ([]*node.Value, error) {
		named := map[string]*node.Value{}
		for i, name := range names {
			named[name] = values[i]
		}
		outputs, err := importer.Splice(model, nodes, named)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		return outputs, nil
	}}
	outputs := map[string]graph.Expr{}
	for i, y := range g.ApplyAll(splice, make([]tensor.Desc, len(model.Graph.Outputs)), operands...) {
		outputs[model.Graph.Outputs[i].Name] = y
	}
	return outputs
}

// firstSetting gives, for some operators, the input from which on all are settings and not weights.
var firstSetting = map[string]int{"BatchNormalization": 3, "Resize": 1, "Upsample": 1, "Pad": 2, "OneHot": 1}

func weightsOf(g *format.Graph) []*format.Tensor {
	isSetting := map[string]bool{}
	for _, n := range g.Nodes {
		if first, hasSettings := firstSetting[n.FullName()]; hasSettings {
			for _, name := range n.Inputs[min(first, len(n.Inputs)):] {
				isSetting[name] = true
			}
		}
	}
	return slices.DeleteFunc(slices.Clone(g.Initializers), func(t *format.Tensor) bool {
		return !t.Elem.IsFloat() || t.Elem.IsMinifloat() || len(t.Shape) == 0 || len(t.Data) == 0 || isSetting[t.Name]
	})
}
