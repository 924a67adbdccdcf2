package importer

import (
	"github.com/weft/weft/internal/compiler/lower"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/op"
)

// microsoft starts the full names of ONNX Runtime's own operators.
const microsoft = "com.microsoft."

// These are the operators that ONNX Runtime's optimisers write into models.
func init() {
	defineOne(microsoft+"Gelu", func(c *call) *value { return c.gelu(c.in(0), false) })
	defineOne(microsoft+"BiasGelu", func(c *call) *value { return c.gelu(c.plus(c.in(0), c.in(1)), false) })
	defineOne(microsoft+"FastGelu", func(c *call) *value { return c.gelu(c.plus(c.in(0), c.optional(1)), true) })
	defineOne(microsoft+"QuickGelu", func(c *call) *value {
		return c.apply(lower.Literally(op.Swish{SigmoidInputScale: c.float("alpha", 1.702)}), c.in(0))
	})
	define(microsoft+"SkipLayerNormalization", func(c *call) []*value { return c.skipNormalization(c.optional(3), c.optional(4), false) })
	define(microsoft+"SkipSimplifiedLayerNormalization", func(c *call) []*value { return c.skipNormalization(nil, c.optional(3), true) })
	define(microsoft+"EmbedLayerNormalization", embedAndNormalize)
	defineOne(microsoft+"RotaryEmbedding", microsoftRotation)
	define(microsoft+"Attention", projectedAttention)
	define(microsoft+"MultiHeadAttention", multiHeadAttention)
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
	lengths := c.maskLengths(ids, c.optional(7))
	return []*value{c.apply(op.MeanVarianceNormalization{Epsilon: c.float("epsilon", 1e-12)}, sum, c.in(5), c.in(6)), lengths, sum}
}

// maskLengths returns how many tokens of each item a mask keeps, or zeros if there is none.
func (c *call) maskLengths(ids, mask *value) *value {
	if mask == nil {
		return c.fill(ids.Shape[:1], scalar(ids.Elem, 0))
	}
	return c.flat(c.reduce(op.ReduceSum, mask, 1))
}

func microsoftRotation(c *call) *value {
	c.without("is_packed_batching")
	x := c.ranked(0, 3)
	positions := c.in(1)
	cos := c.ranked(2, 2)
	heads := c.int("num_heads", 0)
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
func (c *call) attendWithPadding(q, k, v *value, fresh sym.Expr, padding, bias *value) (y, scores *value) {
	s := c.score(q, k)
	s.bias(bias)
	if padding != nil {
		padding = s.unpadded(c.cast(padding, sizeType))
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
	y, _ = s.weigh(v)
	return c.joinHeads(y), s.ungrouped(s.scores)
}

// unpadded returns, for a mask in any of ONNX Runtime's forms, what is not 0 where a query sees a key.
func (s *scoring) unpadded(mask *value) *value {
	batch, queries, keys := s.scores.Shape[0], s.scores.Shape[3], s.scores.Shape[4]
	switch mask.rank() {
	case 1: // Each item's end comes first. A mask of twice that length goes on with each item's start.
		bound := func(first sym.Expr) *value { return s.along(s.narrow(mask, 0, first, batch), 0, 4) }
		isKept := s.apply(op.LogicalLessThan{}, s.keyPositions(), bound(sym.Expr{}))
		if hasEndsAlone, _ := s.compare(mask.Shape[0], batch); hasEndsAlone {
			return isKept
		}
		if hasStarts, _ := s.compare(mask.Shape[0], batch.MulInt(2)); !hasStarts {
			s.agree(mask.Shape[0], batch.MulInt(3).AddInt(2), "a mask of one axis must hold a length for each item")
			return isKept
		}
		return s.apply(op.LogicalAnd{}, isKept, s.apply(op.LogicalGreaterThanOrEqual{}, s.keyPositions(), bound(batch)))
	case 2:
		return s.unsqueeze(mask, 1, 2)
	case 4: // It is made for the longest sequence.
		return s.narrow(s.narrow(mask, 2, keys.Sub(queries), queries), 3, sym.Expr{}, keys)
	}
	return s.unsqueeze(mask, 1)
}

func projectedAttention(c *call) []*value {
	projected := c.apply(op.Gemm{}, c.ranked(0, 3), c.ranked(1, 2), c.optional(2))
	return c.attendToProjected(projected, c.optional(3), c.optional(4), c.optional(5))
}

// attendToProjected is the rest of Attention and QAttention, once queries, keys and values lie side by side.
func (c *call) attendToProjected(projected, padding, past, bias *value) []*value {
	c.without("do_rotary", "past_present_share_buffer")
	heads := c.positive("num_heads")
	widths := sym.Consts(c.ints("qkv_hidden_sizes")...)
	if third := projected.Shape[2].DivInt(3); len(widths) != 3 {
		widths = []sym.Expr{third, third, third}
	}
	parts := c.pieces(projected, 2, widths...)
	q := c.heads(parts[0], heads)
	k := c.heads(parts[1], heads)
	v := c.heads(parts[2], heads)
	if past != nil {
		c.check(past.rank() == 5, "past is %v; it must have 5 axes", past.Type)
		k = c.afterPast(c.pick(past, 0, sym.Expr{}), k)
		v = c.afterPast(c.pick(past, 0, sym.Const(1)), v)
	}
	y, _ := c.attendWithPadding(q, k, v, q.Shape[2], padding, bias)
	results := []*value{y, nil}
	if c.wants(1) {
		results[1] = c.concat(0, c.unsqueeze(k, 0), c.unsqueeze(v, 0))
	}
	return results
}

func multiHeadAttention(c *call) []*value {
	heads := c.positive("num_heads")
	parts := []*value{c.ranked(0, 3), c.optional(1), c.optional(2)}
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
	k := c.afterPast(c.optional(6), parts[1])
	v := c.afterPast(c.optional(7), parts[2])
	y, scores := c.attendWithPadding(parts[0], k, v, parts[1].Shape[2], c.optional(4), c.optional(5))
	return []*value{y, k, v, scores}
}
