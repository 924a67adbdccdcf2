package graph

import (
	"cmp"
	"slices"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/compiler/lower"
	"github.com/weft/weft/internal/compiler/node"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/directml"
	"github.com/weft/weft/internal/fault"
	"github.com/weft/weft/tensor"
)

// Operator returns the computation of outputs as one operator of the explicit
// layer, to compile, initialise and record there, or to use as a node of a
// [weft.GraphDesc]. Its slots are all the graph's inputs, and the outputs, each
// with its layout. Sizes must be fixed, and an Owned input takes the place of a Parameter.
func (g *Graph) Operator(outputs ...Expr) (*weft.Operator, error) {
	values, err := g.valuesOf(outputs)
	if err != nil {
		return nil, err
	}
	outputDescs := make([]tensor.Desc, len(outputs))
	for i, x := range outputs {
		x = *cmp.Or(x.viewOf, &x) // A Reinterpret is its base's memory, all of which is written.
		values[i], outputDescs[i] = x.value, x.Desc()
		outputDescs[i].Owned = false
	}
	nodes, sources := g.needed(values), slices.Clone(g.inputs)
	read := slices.Clone(values)
	for _, n := range nodes {
		read = append(read, n.Inputs...)
	}
	for _, v := range read {
		if s := g.sources[v]; s != nil && s.tensor != nil {
			return nil, fault.Invalidf("%q is a Parameter; in an operator it must be an Input", v.Name)
		}
	}
	if i := slices.IndexFunc(outputs, func(x Expr) bool { return x.assigns != nil }); i >= 0 {
		return nil, fault.Invalidf("output %d is an Assign; only a program can have one", i)
	}
	// A Reinterpret may read an input's gaps, so such an input is taken as all its memory.
	inputDescs, memories := make([]tensor.Desc, len(sources)), map[*node.Value]*node.Value{}
	for i, s := range sources {
		inputDescs[i] = s.desc
		for n, user := range nodes {
			view, ok := user.Op.(lower.Reinterpret)
			if !ok || user.Inputs[0] != s.value || !sym.EqualAll(view.From, directml.StridesOf(s.desc)) {
				continue
			}
			if inputDescs[i] = directml.Flat(s.desc, s.desc.Type); memories[s.value] == nil {
				memories[s.value] = &node.Value{}
			}
			view.From = nil
			nodes[n] = &node.Node{Op: view, Name: user.Name, Inputs: []*node.Value{memories[s.value]}, Outputs: user.Outputs}
		}
	}
	add := func(into *node.Graph, inputs []*node.Value) (_ []*node.Value, err error) {
		outside := map[*node.Value]*node.Value{}
		for i, s := range sources {
			outside[memories[s.value]] = inputs[i]
			if outside[s.value], err = directml.View(into, inputs[i], inputDescs[i], s.desc); err != nil {
				return nil, err
			}
		}
		return copyNodes(into, nodes, values, func(v *node.Value) *node.Value { return outside[v] }), nil
	}
	return g.device.NewOperator(directml.Built{Add: add}, inputDescs, outputDescs)
}
