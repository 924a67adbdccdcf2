package weft

import (
	"slices"

	"github.com/weft/weft/internal/node"
	"github.com/weft/weft/op"
)

// The slots of op.MultiheadAttention that make a cache.
const (
	pastKeySlot, pastLengthsSlot = 9, 11
	presentKeySlot               = 1
)

// addCaches gives attention the old contents of its Present outputs as its past,
// where DirectML says that they keep them: with PastSequenceLengths and no past
// of its own. The inputs that it adds follow the slots', and are listed by output.
func (o *Operator) addCaches(g *node.Graph, inputs []*node.Value) (caches []*node.Input) {
	_, attends := o.op.(op.MultiheadAttention)
	if !attends || len(inputs) <= pastLengthsSlot || inputs[pastLengthsSlot] == nil || inputs[pastKeySlot] != nil ||
		len(o.outputs) < 3 || slices.ContainsFunc(o.outputs, slot.absent) {
		return nil
	}
	copy(inputs[pastKeySlot:], addInputs(g, o.outputs[presentKeySlot:]))
	return append([]*node.Input{nil}, g.Inputs[len(g.Inputs)-2:]...)
}
