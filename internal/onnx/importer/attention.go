package importer

import (
	"math"
	"slices"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/lower"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/op"
	"github.com/weft/weft/tensor"
)

func init() {
	define("Attention", standardAttention)
	defineOne("RotaryEmbedding", func(c *call) *value {
		return c.embedRotations(c.ranked(0, 3), c.ranked(1, 2), c.ranked(2, 2), c.optional(3), c.int("num_heads", 0))
	})
}

// heads returns x [batch, length, count*size] as [batch, count, length, size]. Rank 4 is taken to be that already.
func (c *call) heads(x *value, count int) *value {
	if x.rank() == 4 {
		return x
	}
	c.check(x.rank() == 3 && count > 0, "%q is %v; it must have rank 4, or rank 3 and a count of heads", x.name, x.Type)
	return c.transpose(c.reshape(x, x.Shape[0], x.Shape[1], sym.Const(count), x.Shape[2].DivInt(count)), 0, 2, 1, 3)
}

func (c *call) joinHeads(x *value) *value {
	return c.reshape(c.transpose(x, 0, 2, 1, 3), x.Shape[0], x.Shape[2], x.Shape[1].Mul(x.Shape[3]))
}

// afterPast returns new keys or values appended to those of the past, if there is one.
func (c *call) afterPast(past, x *value) *value {
	if past == nil {
		return x
	}
	return c.concat(2, past, x)
}

// scoring builds attention step by step, as a model would write it out, and leaves
// it to fuseAttention to make one step of that. Query heads that share keys
// get an axis of their own: scores are [batch, key heads, group, queries, keys].
type scoring struct {
	*call
	scores *value
	// isBlind marks the queries that see no key, and get zeros in place of NaN. It may be nil.
	isBlind *value
}

// score starts with the scaled products of q and k, which have an axis of heads.
func (c *call) score(q, k *value) *scoring {
	scale := c.float("scale", 0)
	if scale == 0 {
		scale = 1 / math.Sqrt(float64(c.static(q.Shape[3])[0]))
	}
	q = c.reshape(q, q.Shape[0], k.Shape[1], q.Shape[1].Div(k.Shape[1]), q.Shape[2], q.Shape[3])
	dots := c.apply(op.Gemm{}, q, c.moveAxis(c.unsqueeze(k, 2), 3, 4))
	return &scoring{call: c, scores: c.mul(dots, scalar(q.Elem, scale))}
}

// grouped returns x, which broadcasts to [batch, heads, queries, keys], with the axes of the scores.
func (s *scoring) grouped(x *value) *value {
	s.check(x.rank() <= 4, "%q is %v; it must have at most 4 axes", x.name, x.Type)
	shape := slices.Concat(ones(4-x.rank()), x.Shape)
	heads := s.scores.Shape[1:3]
	if shape[1].Is(1) {
		heads = ones(2)
	}
	return s.reshape(x, slices.Concat(shape[:1], heads, shape[2:])...)
}

func (s *scoring) ungrouped(x *value) *value {
	return s.reshape(x, x.Shape[0], x.Shape[1].Mul(x.Shape[2]), x.Shape[3], x.Shape[4])
}

func (s *scoring) bias(x *value) {
	if x != nil {
		s.scores = s.plus(s.scores, s.grouped(s.cast(x, s.scores.Elem)))
	}
}

func (s *scoring) keep(isKept *value) {
	s.scores = s.apply(op.If{}, isKept, s.scores, scalar(s.scores.Elem, math.Inf(-1)))
}

func (s *scoring) softCap() {
	if limit := scalar(s.scores.Elem, s.float("softcap", 0)); !limit.is(0) {
		s.scores = s.mul(s.apply(op.Tanh{}, s.div(s.scores, limit)), limit)
	}
}

func (s *scoring) keyPositions() *value { return s.positions(s.scores.Shape[4]) }

// distances returns how far each key lies before each query, when past keys precede the first query.
func (s *scoring) distances(past *value) *value {
	return s.sub(s.plus(s.along(s.positions(s.scores.Shape[3]), 3, 5), s.along(past, 0, 5)), s.keyPositions())
}

// hideFuture lets each query see only the keys up to its own place. past has one element, or one for each item of the batch.
func (s *scoring) hideFuture(past *value) {
	s.keep(s.apply(op.LogicalGreaterThanOrEqual{}, s.distances(past), scalar(sizeType, 0)))
	s.scores.step.past = s.along(past, 0, 3)
}

// hideOutsideWindow is hideFuture for a sliding window, which holds a query's own key and those just before it.
func (s *scoring) hideOutsideWindow(past *value, window int) {
	distances := s.distances(past)
	isPast := s.apply(op.LogicalGreaterThanOrEqual{}, distances, scalar(sizeType, 0))
	isNear := s.apply(op.LogicalLessThan{}, distances, scalar(sizeType, float64(window)))
	s.keep(s.apply(op.LogicalAnd{}, isPast, isNear))
	s.scores.step.past = s.along(past, 0, 3)
	s.scores.step.window = min(window, sym.MaxSize)
}

// weigh returns the weighted values, and the weights, with an axis of heads.
func (s *scoring) weigh(v *value) (y, weights *value) {
	weights = s.apply(op.Softmax{Axes: []int{4}}, s.scores)
	y = s.matMul(s.cast(weights, v.Elem), s.unsqueeze(v, 2))
	if s.isBlind != nil {
		y = s.apply(op.If{}, s.isBlind, scalar(y.Elem, 0), y)
		weights = s.apply(op.If{}, s.isBlind, scalar(weights.Elem, 0), weights)
	}
	return s.ungrouped(y), s.ungrouped(weights)
}

func standardAttention(c *call) []*value {
	q := c.heads(c.in(0), c.int("q_num_heads", 0))
	fresh := c.heads(c.in(1), c.int("kv_num_heads", 0))
	k := c.afterPast(c.optional(4), fresh)
	v := c.afterPast(c.optional(5), c.heads(c.in(2), c.int("kv_num_heads", 0)))
	s := c.score(q, k)
	mask := c.additiveMask(q.Elem, k.Shape[2])
	sight := s.sightAfter(k.Shape[2].Sub(fresh.Shape[2]))
	s.isBlind = sight.blindRows(s, mask)
	hide := func(mask *value) {
		s.bias(mask)
		sight.hide(s)
	}
	products := s.scores
	hide(mask)
	masked := s.scores
	if c.float("softcap", 0) != 0 {
		// ONNX adds the mask first, but the cap would give a hidden key some weight again.
		var bias *value
		if zero := scalar(q.Elem, 0); mask != nil {
			hides := c.apply(op.LogicalLessThanOrEqual{}, mask, scalar(q.Elem, hiddenScore))
			bias = c.apply(op.If{}, hides, zero, mask)
			mask = c.apply(op.If{}, hides, mask, zero)
		}
		s.scores = products
		s.bias(bias)
		s.softCap()
		hide(mask)
	}
	y, weights := s.weigh(v)
	if c.in(0).rank() == 3 {
		y = c.joinHeads(y)
	}
	stages := []*value{s.ungrouped(products), s.ungrouped(masked), s.ungrouped(s.scores), weights}
	return []*value{y, k, v, stages[c.axis(c.int("qk_matmul_output_mode", 0), len(stages))]}
}

// hiddenScore is the highest of the numbers that models add to a score to hide its key.
const hiddenScore = -10000

// additiveMask returns Attention's attn_mask, if there is one, as what to add to the scores of all the keys.
func (c *call) additiveMask(t tensor.DType, keys sym.Expr) *value {
	mask, lowest := c.optional(3), scalar(t, math.Inf(-1))
	if mask == nil {
		return nil
	} else if mask.Elem == boolType {
		mask = c.apply(op.If{}, mask, scalar(t, 0), lowest)
	}
	mask = c.cast(mask, t)
	if c.version < 24 || mask.rank() == 0 { // Later, a short mask hides the keys that it lacks.
		return mask
	}
	none, last := make([]sym.Expr, mask.rank()), mask.rank()-1
	missing := loop.Replace(none, last, c.max(keys.Sub(mask.Shape[last]), sym.Expr{}))
	return c.apply(lower.Pad{Start: none, End: missing}, mask, lowest)
}

// embedRotations is RotaryEmbedding. Without positions, cos and sin are [batch, length, pairs].
func (c *call) embedRotations(x, cos, sin, positions *value, heads int) *value {
	if positions != nil {
		rows := func(table *value) *value {
			return c.once(sharing{what: "rows", inputs: [2]*value{table, positions}}, func() *value { return c.gather(table, positions, 0) })
		}
		cos, sin = rows(cos), rows(sin)
	}
	c.check(cos.rank() == 3, "the cosines are %v; they must give [batch length pairs]", cos.Type)
	pairs := c.static(cos.Shape[2])[0]
	if rotated := c.int("rotary_embedding_dim", 0); rotated > 0 {
		pairs = rotated / 2
	}
	isInterleaved := c.flag("interleaved") || c.flag("rotary_interleaved")
	y := c.formula(func(l *lower.Context, in []*loop.Tensor) *loop.Tensor {
		l.Check(in[0].Type.IsFloat() && pairs > 0, "it must rotate at least one pair of floats")
		l.AtMost(sym.Const(2*pairs), in[0].Shape[3], "it rotates %d elements, more than a head has", 2*pairs)
		l.AtMost(sym.Const(pairs), in[1].Shape[2], "it has too few cosines for %d pairs", pairs)
		l.SameShape("the table of sines", in[2].Shape, in[1].Shape)
		tokens := []sym.Expr{in[0].Shape[0], in[0].Shape[2]}
		l.SameShape("the list of positions", l.BroadcastShape(in[1].Shape[:2], tokens), tokens)
		return rotate(in[0], in[1], in[2], pairs, isInterleaved)
	}, c.heads(x, heads), cos, sin)
	if x.rank() == 3 {
		return c.joinHeads(y)
	}
	return y
}

func rotate(x, cos, sin *loop.Tensor, pairs int, isInterleaved bool) *loop.Tensor {
	return loop.Map(x.Type, x.Shape, func(i []sym.Expr) *loop.Expr {
		pair := i[3].ModInt(pairs)
		side := i[3].DivInt(pairs)
		gap := pairs
		if isInterleaved {
			pair, side, gap = i[3].DivInt(2), i[3].ModInt(2), 1
		}
		angle := []sym.Expr{i[0], i[2], pair}
		towards := side.MulInt(2).AddInt(-1)
		partner := x.At(loop.Replace(i, 3, i[3].Sub(towards.MulInt(gap)))...).Mul(loop.Number(x.Type, towards))
		turned := x.At(i...).Mul(cos.Broadcast(angle).Convert(x.Type)).Add(partner.Mul(sin.Broadcast(angle).Convert(x.Type)))
		return loop.If(loop.Below(i[3], sym.Const(2*pairs)), turned, x.At(i...))
	})
}
