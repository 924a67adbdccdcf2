package importer

import (
	"cmp"

	"github.com/weft/weft/internal/compiler/lower"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/op"
)

// These are the operators that ONNX Runtime's optimisers write into models.
func init() {
	const domain = "com.microsoft."
	defineOne(domain+"Gelu", func(c *call) *value { return c.gelu(c.in(0), false) })
	defineOne(domain+"BiasGelu", func(c *call) *value { return c.gelu(c.plus(c.in(0), c.in(1)), false) })
	defineOne(domain+"FastGelu", func(c *call) *value { return c.gelu(c.plus(c.in(0), c.optional(1)), true) })
	defineOne(domain+"QuickGelu", func(c *call) *value {
		return c.apply(lower.Literally(op.Swish{SigmoidInputScale: c.float("alpha", 1.702)}), c.in(0))
	})
	defineOne(domain+"FusedMatMul", func(c *call) *value {
		c.without("transBatchA", "transBatchB")
		return c.apply(op.Gemm{TransA: c.flag("transA"), TransB: c.flag("transB"), Alpha: new(c.float("alpha", 1))}, c.in(0), c.in(1))
	})
	define(domain+"SkipLayerNormalization", func(c *call) []*value { return c.skipNormalization(c.optional(3), c.optional(4), false) })
	define(domain+"SkipSimplifiedLayerNormalization", func(c *call) []*value { return c.skipNormalization(nil, c.optional(3), true) })
	define(domain+"EmbedLayerNormalization", embedAndNormalize)
	defineOne(domain+"RotaryEmbedding", microsoftRotation)
	define(domain+"Attention", projectedAttention)
	define(domain+"MultiHeadAttention", multiHeadAttention)
	define(domain+"GroupQueryAttention", groupQueryAttention)
}

func (c *call) skipNormalization(beta, bias *value, isRMS bool) []*value {
	sum := c.plus(c.plus(c.in(0), c.in(1)), bias)
	y, mean, inverse := c.normalizeRows(sum, c.in(2), beta, isRMS, c.float("epsilon", 1e-12))
	return []*value{y, mean, inverse, sum}
}

func embedAndNormalize(c *call) []*value {
	ids, positions := c.ranked(0, 2), c.optional(8)
	if positions == nil {
		positions = c.positions(ids.Shape[1])
	}
	sum := c.plus(c.gather(c.ranked(2, 2), ids, 0), c.gather(c.ranked(3, 2), positions, 0))
	if c.optional(1) != nil {
		sum = c.plus(sum, c.gather(c.ranked(4, 2), c.in(1), 0))
	}
	lengths := c.fill(ids.Shape[:1], scalar(ids.Elem, 0))
	if c.optional(7) != nil {
		lengths = c.flat(c.reduce(op.ReduceSum, c.in(7), 1))
	}
	return []*value{c.apply(op.MeanVarianceNormalization{Epsilon: c.float("epsilon", 1e-12)}, sum, c.in(5), c.in(6)), lengths, sum}
}

func microsoftRotation(c *call) *value {
	c.without("is_packed_batching")
	x, positions, cos, heads := c.ranked(0, 3), c.in(1), c.ranked(2, 2), c.int("num_heads", 0)
	if heads == 0 && x.rank() == 3 {
		heads = c.static(x.Shape[2].Div(cos.Shape[1].MulInt(2)))[0]
	}
	if positions.rank() < 2 { // It is the first position alone.
		positions = c.unsqueeze(c.plus(c.positions(x.Shape[x.rank()-2]), c.cast(positions, sizeType)), 0)
	}
	return c.embedRotations(x, cos, c.ranked(3, 2), positions, heads)
}

// attendWithPadding is the attention of Attention and MultiHeadAttention. The last
// fresh keys are not of the past. padding is a length for each item, or 0 for each masked key.
func (c *call) attendWithPadding(q, k, v *value, fresh sym.Expr, padding, bias *value) *value {
	s := c.score(q, k)
	s.bias(bias)
	if padding != nil {
		switch padding = c.cast(padding, sizeType); padding.rank() {
		case 1:
			c.agree(padding.Shape[0], q.Shape[0], "a mask of one axis must hold a length for each item")
			padding = c.apply(op.LogicalLessThan{}, s.keyPositions(), c.along(padding, 0, 4))
		case 2:
			padding = c.unsqueeze(padding, 1, 2)
		default:
			padding = c.unsqueeze(padding, 1)
		}
		s.bias(c.apply(op.If{}, c.cast(padding, boolType), scalar(q.Elem, 0), scalar(q.Elem, c.float("mask_filter_value", hiddenScore))))
	}
	if c.flag("unidirectional") {
		past := numbers(nil, k.Shape[2].Sub(fresh))
		if fewKeys, _ := c.compare(fresh, q.Shape[2]); fewKeys {
			s.hideFuture(past)
		} else {
			// Where keys are left over, ONNX Runtime shows them to the last query alone.
			queries := s.along(s.positions(q.Shape[2]), 3, 5)
			isLast := c.apply(op.LogicalEquals{}, queries, numbers(nil, q.Shape[2].AddInt(-1)))
			isPast := c.apply(op.LogicalGreaterThanOrEqual{}, s.distances(past), scalar(sizeType, 0))
			s.keep(c.apply(op.LogicalOr{}, isPast, isLast))
		}
	}
	y, _ := s.weigh(v)
	return c.joinHeads(y)
}

func projectedAttention(c *call) []*value {
	c.without("do_rotary", "past_present_share_buffer")
	weights, heads := c.ranked(1, 2), c.positive("num_heads")
	widths := sym.Consts(c.ints("qkv_hidden_sizes")...)
	if third := weights.Shape[1].DivInt(3); len(widths) != 3 {
		widths = []sym.Expr{third, third, third}
	}
	parts := c.pieces(c.apply(op.Gemm{}, c.ranked(0, 3), weights, c.optional(2)), 2, widths...)
	q, k, v := c.heads(parts[0], heads), c.heads(parts[1], heads), c.heads(parts[2], heads)
	if c.optional(4) != nil {
		k, v = c.afterPast(c.pick(c.ranked(4, 5), 0, sym.Expr{}), k), c.afterPast(c.pick(c.in(4), 0, sym.Const(1)), v)
	}
	results := []*value{c.attendWithPadding(q, k, v, q.Shape[2], c.optional(3), c.optional(5)), nil}
	if c.wants(1) {
		results[1] = c.concat(0, c.unsqueeze(k, 0), c.unsqueeze(v, 0))
	}
	return results
}

func multiHeadAttention(c *call) []*value {
	heads, parts := c.positive("num_heads"), []*value{c.ranked(0, 3), c.optional(1), c.optional(2)}
	for first, packed := range parts[:2] { // [batch, length, heads, 3 or 2, size]
		for i := first; packed != nil && packed.rank() == 5 && i < 3; i++ {
			parts[i] = c.reshape(c.pick(packed, 3, sym.Const(i-first)), packed.Shape[0], packed.Shape[1], packed.Shape[2].Mul(packed.Shape[4]))
		}
	}
	c.check(allTensors(parts), "it lacks a key or a value")
	start := sym.Expr{}
	for i, x := range parts {
		if c.optional(3) != nil && x.rank() == 3 {
			x, start = c.plus(x, c.narrow(c.ranked(3, 1), 0, start, x.Shape[2])), start.Add(x.Shape[2])
		}
		parts[i] = c.heads(x, heads)
	}
	k, v := c.afterPast(c.optional(6), parts[1]), c.afterPast(c.optional(7), parts[2])
	return []*value{c.attendWithPadding(parts[0], k, v, parts[1].Shape[2], c.optional(4), c.optional(5)), k, v}
}

func groupQueryAttention(c *call) []*value {
	c.without("smooth_softmax", "qk_output")
	heads, keyHeads := c.positive("num_heads"), c.positive("kv_num_heads")
	var q, k, v *value
	if c.optional(1) == nil {
		parts := c.pieces(c.heads(c.in(0), heads+2*keyHeads), 1, sym.Consts(heads, keyHeads, keyHeads)...)
		q, k, v = parts[0], parts[1], parts[2]
	} else {
		q, k, v = c.heads(c.in(0), heads), c.heads(c.in(1), keyHeads), c.heads(c.in(2), keyHeads)
	}
	// seqlens_k is each item's length less one. A first prompt that is padded on the right has no past either.
	past := c.once(sharing{"past", [2]*value{c.in(5)}, q.Shape[2].Key()}, func() *value {
		lengths := c.cast(c.flat(c.in(5)), sizeType)
		return c.apply(op.Max{}, c.plus(lengths, numbers(nil, sym.Const(1).Sub(q.Shape[2]))), scalar(sizeType, 0))
	})
	places := c.once(sharing{what: "places", inputs: [2]*value{past}}, func() *value {
		return c.plus(c.unsqueeze(past, 1), c.positions(q.Shape[2]))
	})
	if c.flag("do_rotary") {
		positions := cmp.Or(c.optional(9), places)
		q, k = c.embedRotations(q, c.in(7), c.in(8), positions, 0), c.embedRotations(k, c.in(7), c.in(8), positions, 0)
	}
	if c.optional(3) != nil {
		total, ok := sizeOf(only(c, 6, c.measure(c.in(6)).elements()))
		c.check(ok, "total_sequence_length must be an integer")
		k, v = c.storeAt(c.ranked(3, 4), k, places, total), c.storeAt(c.ranked(4, 4), v, places, total)
	}
	s := c.score(q, k)
	s.softCap()
	s.bias(c.optional(10))
	if window := c.int("local_window_size", -1); window > 0 {
		s.keep(c.apply(op.LogicalLessThan{}, s.distances(past), scalar(sizeType, float64(window))))
	}
	s.hideFuture(past)
	y, _ := s.weigh(v)
	return []*value{c.joinHeads(y), k, v}
}
