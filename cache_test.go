package weft_test

import (
	"testing"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/wefttest"
	"github.com/weft/weft/op"
	"github.com/weft/weft/tensor"
)

func TestAttentionKeepsItsCache(t *testing.T) {
	eachRig(t, func(r rig) {
		inputs, bound := make([]tensor.Desc, 12), make([]weft.Range, 12)
		inputs[0], inputs[1], inputs[2], inputs[11] = f32(1, 1, 1), f32(1, 1, 1), f32(1, 1, 1), tensor.Describe(tensor.Int32, 1)
		operator := must(r.dev.NewOperator(op.MultiheadAttention{}, inputs, descs(f32(1, 1, 1), f32(1, 1, 4, 1), f32(1, 1, 4, 1))))
		// A query of 0 weighs the keys that it sees equally.
		bound[0], bound[1], bound[2], bound[11] = r.upload(0), r.upload(7), r.upload(50), r.upload(0)
		wefttest.Check(r.T, bound[11].Buffer.Write(0, tensor.Vector[int32](1).Bytes()))
		output, keys, values := r.upload(0), r.upload(1, 2, 3, 4), r.upload(10, 20, 30, 40)
		table := r.ready(wefttest.Closing(r.T, must(operator.Compile(0))), bound, output, keys, values)
		wefttest.Check(r.T, r.list(table).Run(r.Context()))
		r.expect(output, 30)
		r.expect(keys, 1, 7, 3, 4)
		r.expect(values, 10, 50, 30, 40)
	})
}
