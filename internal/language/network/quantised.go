package network

import (
	"github.com/weft/weft/graph"
	"github.com/weft/weft/internal/language/gguf"
	"github.com/weft/weft/op"
	"github.com/weft/weft/tensor"
)

// inGroups splits the last axis of x into the groups of q's columns.
func inGroups(x graph.Expr, q gguf.Quantised) graph.Expr {
	groups := q.Scales.Shape()[1]
	return x.Unflatten(-1, groups, width(x)/groups)
}

func (b *builder) embedQuantised(q gguf.Quantised, ids graph.Expr) graph.Expr {
	rowsOf := func(x *tensor.Tensor) graph.Expr { return b.constant(x).Gather(0, ids) }
	x := inGroups(rowsOf(q.Codes).Cast(tensor.Float32), q).Mul(rowsOf(q.Scales).Unsqueeze(-1))
	if q.Offsets != nil {
		x = x.Sub(rowsOf(q.Offsets).Unsqueeze(-1))
	}
	return x.Flatten(-2, -1)
}

// linearQuantised leaves the codes packed. A product can do that only for whole zero points, so the offsets,
// which are the same throughout a group, are a small product of their own, with the sums of x's groups.
func (b *builder) linearQuantised(q gguf.Quantised, x, bias graph.Expr) graph.Expr {
	weight := graph.Quantized{Values: b.constant(q.Codes), Scale: b.constant(q.Scales)}.DequantizeBlocks()
	y := x.Gemm(weight, bias, op.Gemm{TransB: true})
	if q.Offsets != nil {
		y = y.Sub(inGroups(x, q).Sum(-1).Squeeze(-1).Gemm(b.constant(q.Offsets), graph.None(), op.Gemm{TransB: true}))
	}
	return y
}
