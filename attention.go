package weft

import (
	"slices"

	"github.com/weft/weft/internal/compiler/node"
	"github.com/weft/weft/op"
)

// The slots of op.MultiheadAttention that make a cache.
const (
	pastKeySlot, pastLengthsSlot = 9, 11
	presentKeySlot               = 1
)

// addCaches gives attention the old contents of its Present outputs as its past,
// where DirectML says that they keep them: with PastSequenceLengths and no past
// of its own. It returns, by output, the inputs that it adds to g for that.
func (o *Operator) addCaches(g *node.Graph, inputs []*node.Value) map[int]*node.Input {
	_, attends := o.op.(op.MultiheadAttention)
	if !attends || len(inputs) <= pastLengthsSlot || inputs[pastLengthsSlot] == nil || inputs[pastKeySlot] != nil ||
		len(o.outputs) < 3 || slices.ContainsFunc(o.outputs, slot.absent) {
		return nil
	}
	copy(inputs[pastKeySlot:], addInputs(g, o.outputs[presentKeySlot:]))
	added := g.Inputs[len(g.Inputs)-2:]
	return map[int]*node.Input{presentKeySlot: added[0], presentKeySlot + 1: added[1]}
}

// cachesOf returns the outputs of g that are read too, in the order of the inputs that stand for them.
func cachesOf(g *node.Graph) (outputs []int) {
	for _, input := range g.Inputs {
		if i := slices.IndexFunc(g.Outputs, func(o node.Output) bool { return o.Replaces == input }); i >= 0 {
			outputs = append(outputs, i)
		}
	}
	return outputs
}
