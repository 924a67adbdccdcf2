package lower

import (
	"slices"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/op"
)

// These two operators are attention written out, for callers that change its weights, as dropout does.
// A softmax along the last axis goes between them.

// AttentionScores gives the scores of an op.MultiheadAttention or a CausalAttention, as [batch, key heads, group, queries,
// keys]. Those of keys that a query cannot see are the lowest. It takes Query, Key and Value, and for the first also
// Mask and RelativePositionBias, which may be absent.
type AttentionScores struct{ Of any }

// MixValues takes weights with the sizes of those scores, and Value, [batch, keys, key heads * size].
// It gives the attention's result.
type MixValues struct{}

func init() {
	defineOne(attentionScores)
	defineOne(mixValues)
}

// groupedHeads is the operands of an attention as [batch, key heads, group, length, size]. The query
// heads that share keys and values are a group, so for those that axis has size 1.
type groupedHeads struct {
	q, k, v *loop.Tensor
	scoring loop.Scoring
}

// attend returns the attention's result, with the heads merged.
func (h groupedHeads) attend() *loop.Tensor {
	return mergedHeads(loop.Attend(h.q, h.k, h.v, h.scoring), h.q)
}

// mergedHeads returns grouped heads as [batch, length, width], in the type of like.
func mergedHeads(x, like *loop.Tensor) *loop.Tensor {
	merged := loop.Map(like.Type, loop.Pick(x.Shape, []int{0, 3, 1, 2, 4}), func(i []sym.Expr) *loop.Expr {
		return x.At(i[0], i[2], i[3], i[1], i[4])
	})
	return loop.Reshape(merged, []sym.Expr{merged.Shape[0], merged.Shape[1], sym.Product(merged.Shape[2:])})
}

// splitHeads is the inverse of mergedHeads.
func splitHeads(x *loop.Tensor, keyHeads, group, size sym.Expr) *loop.Tensor {
	shape := slices.Concat(x.Shape[:2], []sym.Expr{keyHeads, group, size})
	return loop.Transpose(loop.Reshape(x, shape), []int{0, 2, 3, 1, 4})
}

func attentionScores(c *Context, o AttentionScores) *loop.Tensor {
	var h groupedHeads
	switch of := o.Of.(type) {
	case op.MultiheadAttention:
		c.Inputs = slices.Insert(slices.Clone(c.Inputs), slotStackedQueryKey, make([]*loop.Tensor, slotMask-slotStackedQueryKey)...)
		q, k, v := c.attentionOperands(of)
		h = c.groupHeads(of, q, k, v, func(sym.Expr) sym.Expr { return sym.Expr{} })
	case CausalAttention:
		h = c.causalHeads(of)
	default:
		c.Fail("%T is no attention", of)
	}
	// The copies make the gradients matrix products too: see withOwnOperands.
	dots := c.Apply(op.Gemm{TransB: true}, []*loop.Tensor{loop.Copy(h.q), loop.Copy(h.k)})[0]
	return loop.Map(dots.Type, dots.Shape, func(i []sym.Expr) *loop.Expr {
		batch, query, key := i[:3], i[3], i[4]
		sees := loop.Truth(true)
		if h.scoring.FirstKey != nil {
			sees = loop.AtMost(h.scoring.FirstKey(batch, query), key)
		}
		if h.scoring.Keys != nil {
			sees = sees.And(loop.Below(key, h.scoring.Keys(batch, query)))
		}
		return loop.Select(sees, h.scoring.Score(dots.At(i...), batch, query, key), loop.Lowest(dots.Type))
	})
}

func mixValues(c *Context, _ MixValues) *loop.Tensor {
	weights := c.floatInput(0, "Weights")
	value := c.checkLike("Value", c.Input(1, "Value"), weights)
	keyHeads := weights.Shape[1]
	heads := splitHeads(value, keyHeads, sym.Const(1), value.Shape[2].Div(keyHeads))
	return mergedHeads(c.Apply(op.Gemm{}, []*loop.Tensor{weights, loop.Copy(heads)})[0], value)
}
