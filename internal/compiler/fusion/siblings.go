package fusion

import (
	"slices"

	"github.com/weft/weft/internal/compiler/lower"
	"github.com/weft/weft/internal/compiler/node"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/op"
)

// fewestSiblings is how many layers over one input become one wider layer, as
// a query, a key and a value do. Two are left apart: they are often a gate and
// what it gates, which meet in the second one's epilogue.
const fewestSiblings = 3

// layer is a product with constant weights, plus a constant bias or nil.
type layer struct {
	weights, bias, result *node.Value
}

// siblings is what layers must have in common to merge.
type siblings struct {
	input              *node.Value
	transposed, biased bool
}

// MergeSiblings returns nodes for g in which the layers that share an input are
// slices of one product (horizontal fusion). g is left as it is.
func MergeSiblings(g *node.Graph) []*node.Node {
	nodes := g.Nodes
	readers := map[*node.Value][]*node.Node{}
	for _, out := range g.Outputs {
		readers[out.Value] = append(readers[out.Value], nil)
	}
	for _, n := range nodes {
		for _, v := range n.Inputs {
			readers[v] = append(readers[v], n)
		}
	}
	families := map[siblings][]layer{}
	familyOf := map[*node.Node]siblings{}
	for _, n := range nodes {
		if l, key, ok := layerOf(n, readers); ok && hasNoEpilogue(l.result, readers) {
			families[key] = append(families[key], l)
			familyOf[l.result.Node] = key
		}
	}
	// Constants go first, since a merged product needs its later siblings' weights.
	constants := slices.DeleteFunc(slices.Clone(nodes), func(n *node.Node) bool { return !n.IsConstant() })
	merged := &node.Graph{Nodes: constants}
	done := map[siblings]bool{}
	for _, n := range nodes {
		key, ok := familyOf[n]
		switch {
		case n.IsConstant():
		case !ok || len(families[key]) < fewestSiblings:
			merged.Nodes = append(merged.Nodes, n)
		case !done[key]:
			done[key] = true
			addMerged(merged, n.Name, key, families[key])
		}
	}
	return merged.Nodes
}

// layerOf recognises a plain product with constant weights, and a bias that it or the next node adds.
func layerOf(n *node.Node, readers map[*node.Value][]*node.Node) (l layer, key siblings, ok bool) {
	gemm, ok := n.Op.(op.Gemm)
	isOne := func(x *float64) bool { return x == nil || *x == 1 }
	plain := !gemm.TransA && isOne(gemm.Alpha) && isOne(gemm.Beta) && gemm.FusedActivation == nil
	if !ok || !plain || len(n.Declared) > 0 {
		return l, key, false
	}
	l = layer{weights: n.Inputs[1], result: n.Outputs[0]}
	if !l.weights.Node.IsConstant() || len(l.weights.Shape) != 2 || !l.weights.Elem.IsFloat() {
		return l, key, false
	}
	isBias := func(v *node.Value) bool {
		return v.Node.IsConstant() && sym.EqualAll(v.Shape, l.result.Shape[len(l.result.Shape)-1:])
	}
	if len(n.Inputs) > 2 && n.Inputs[2] != nil {
		l.bias = n.Inputs[2]
		ok = isBias(l.bias)
	} else if next := readers[l.result]; len(next) == 1 && next[0] != nil {
		if add, isAdd := next[0].Op.(op.Add); isAdd && add.FusedActivation == nil {
			if i := slices.IndexFunc(next[0].Inputs, isBias); i >= 0 {
				l.bias = next[0].Inputs[i]
				l.result = next[0].Outputs[0]
			}
		}
	}
	return l, siblings{n.Inputs[0], gemm.TransB, l.bias != nil}, ok
}

// hasNoEpilogue reports whether v would be stored as it is. Element-wise work on
// one layer fuses into that layer's product, but not into a slice of a wider one.
func hasNoEpilogue(v *node.Value, readers map[*node.Value][]*node.Node) bool {
	return !slices.ContainsFunc(readers[v], func(n *node.Node) bool {
		if n == nil {
			return true
		}
		switch n.Op.(type) {
		case lower.Reshape, lower.Transpose, lower.Expand:
			return !hasNoEpilogue(n.Outputs[0], readers)
		case op.Gemm, op.MultiheadAttention, lower.Formula:
			return false
		}
		return true
	})
}

func addMerged(g *node.Graph, name string, key siblings, layers []layer) {
	add := func(operator any, inputs ...*node.Value) *node.Value {
		results, err := lower.Add(g, &node.Node{Op: operator, Name: name, Inputs: inputs})
		if err != nil {
			panic(err) // Each layer was valid alone.
		}
		return results[0]
	}
	var weights, biases []*node.Value
	for _, l := range layers {
		weights = append(weights, l.weights)
		biases = append(biases, l.bias)
	}
	columns := op.Join{Axis: 1}
	if key.transposed {
		columns.Axis = 0
	}
	wide := add(op.Gemm{TransB: key.transposed}, key.input, add(columns, weights...))
	if key.biased {
		wide = add(op.Add{}, wide, add(op.Join{}, biases...))
	}
	last := len(wide.Shape) - 1
	starts := make([]sym.Expr, last+1)
	for _, l := range layers {
		steps := slices.Repeat([]int{1}, last+1)
		g.Nodes = append(g.Nodes, &node.Node{
			Op:      lower.Window{Starts: slices.Clone(starts), Shape: l.result.Shape, Steps: steps},
			Name:    l.result.Name,
			Inputs:  []*node.Value{wide},
			Outputs: []*node.Value{l.result},
		})
		starts[last] = starts[last].Add(l.result.Shape[last])
	}
}
