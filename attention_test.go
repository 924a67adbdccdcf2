package weft_test

import (
	"testing"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/test/require"
	"github.com/weft/weft/internal/test/wefttest"
	"github.com/weft/weft/op"
	"github.com/weft/weft/tensor"
)

// cachedAttention has one head of width 1, and a cache of four positions.
func (r rig) cachedAttention() *weft.Operator {
	inputs := make([]tensor.Desc, 12)
	inputs[0], inputs[1], inputs[2], inputs[11] = f32(1, 1, 1), f32(1, 1, 1), f32(1, 1, 1), tensor.Describe(tensor.Int32, 1)
	return must(r.dev.NewOperator(op.MultiheadAttention{}, inputs, descs(f32(1, 1, 1), f32(1, 1, 4, 1), f32(1, 1, 4, 1))))
}

// attentionGraph has the operator's input slots, and the given ones of its outputs.
func (r rig) attentionGraph(outputs ...int) weft.GraphDesc {
	desc := weft.GraphDesc{InputCount: 12, OutputCount: len(outputs), Nodes: []weft.GraphNode{{Operator: r.cachedAttention()}}}
	for _, slot := range []int{0, 1, 2, 11} {
		desc.InputEdges = append(desc.InputEdges, weft.InputEdge{GraphInput: slot, ToInput: slot})
	}
	for i, slot := range outputs {
		desc.OutputEdges = append(desc.OutputEdges, weft.OutputEdge{FromOutput: slot, GraphOutput: i})
	}
	return desc
}

func TestAttentionKeepsItsCache(t *testing.T) {
	eachRig(t, func(r rig) {
		bound := make([]weft.Range, 12)
		// A query of 0 weighs the keys that it sees equally.
		bound[0], bound[1], bound[2], bound[11] = r.upload(0), r.upload(7), r.upload(50), r.upload(0)
		require.NoError(r.T, bound[11].Buffer.Write(0, tensor.Vector[int32](1).Bytes()))
		for _, inGraph := range []bool{false, true} {
			output, keys, values := r.upload(0), r.upload(1, 2, 3, 4), r.upload(10, 20, 30, 40)
			var table *weft.BindingTable
			if inGraph {
				table = r.ready(wefttest.Closing(r.T, must(r.dev.CompileGraph(r.attentionGraph(2, 0, 1), 0))), bound, values, output, keys)
			} else {
				table = r.ready(wefttest.Closing(r.T, must(r.cachedAttention().Compile(0))), bound, output, keys, values)
			}
			require.NoError(r.T, r.list(table).Run(r.Context()))
			r.expect(output, 30)
			r.expect(keys, 1, 7, 3, 4)
			r.expect(values, 10, 50, 30, 40)
		}
		wefttest.Refused(r.T, errorOf(r.dev.CompileGraph(r.attentionGraph(0, 1), 0)), weft.ErrInvalid, "Present", "outputs of the graph")
	})
}
