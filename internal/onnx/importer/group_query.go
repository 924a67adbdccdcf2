package importer

import (
	"cmp"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/lower"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/op"
	"github.com/weft/weft/tensor"
)

func init() { define(microsoft+"GroupQueryAttention", groupQueryAttention) }

// The inputs of GroupQueryAttention. Each one for keys is followed by the one for values, or the cosines by the sines.
const (
	gqaPastKeys   = 3
	gqaLastPlaces = 5 // seqlens_k: each item's length, less one
	gqaTotal      = 6
	gqaCosines    = 7
	gqaPositions  = 9
	gqaBias       = 10
	gqaSinks      = 11
	gqaKeyScale   = 12
	gqaQueryNorm  = 14
	gqaKeyNorm    = 15
)

// groupQuery is a GroupQueryAttention node.
type groupQuery struct {
	*call
	queries sym.Expr
	window  int    // or 0 for none
	past    *value // [batch]: how many tokens come before the new ones
	held    *value // [batch]: how many of those the cache holds
}

func groupQueryAttention(c *call) []*value {
	q, k, v := c.queriesKeysAndValues()
	g := &groupQuery{call: c, queries: q.Shape[2], window: max(c.int("local_window_size", 0), 0)}
	// A first prompt that is padded on the right has no past either.
	g.past = c.once(sharing{"past", [2]*value{c.in(gqaLastPlaces)}, g.queries.Key()}, func() *value {
		lastPlaces := c.cast(c.flat(c.in(gqaLastPlaces)), sizeType)
		return c.apply(op.Max{}, c.plus(lastPlaces, numbers(nil, sym.Const(1).Sub(g.queries))), scalar(sizeType, 0))
	})
	g.held = g.past
	if g.slides() {
		g.held = g.heldOf(g.past)
	}
	q = g.positioned(q, gqaQueryNorm)
	k = g.positioned(k, gqaKeyNorm)

	k, presentKeys := g.throughCache(k, 0, "k_quant_type")
	v, presentValues := g.throughCache(v, 1, "v_quant_type")
	y, scores := g.attend(q, k, v)
	return []*value{c.joinHeads(y), presentKeys, presentValues, scores}
}

func (c *call) queriesKeysAndValues() (q, k, v *value) {
	heads := c.extent("num_heads")
	keyHeads := c.extent("kv_num_heads")
	if c.optional(1) != nil {
		return c.heads(c.in(0), heads), c.heads(c.in(1), keyHeads), c.heads(c.in(2), keyHeads)
	}
	parts := c.pieces(c.heads(c.in(0), heads+2*keyHeads), 1, sym.Consts(heads, keyHeads, keyHeads)...)
	return parts[0], parts[1], parts[2]
}

// placesAfter returns [batch, queries]: where the new tokens lie after each item's count of others.
func (g *groupQuery) placesAfter(count *value) *value {
	return g.once(sharing{what: "places", inputs: [2]*value{count}}, func() *value {
		return g.plus(g.unsqueeze(count, 1), g.positions(g.queries))
	})
}

// positioned normalises and rotates queries or keys, if the node asks for that.
func (g *groupQuery) positioned(x *value, normSlot int) *value {
	if weight := g.optional(normSlot); weight != nil {
		x = g.apply(op.MeanVarianceNormalization{SkipMean: true, Epsilon: g.float("qk_norm_epsilon", 1e-6)}, x, weight)
	}
	if !g.flag("do_rotary") {
		return x
	}
	positions := cmp.Or(g.optional(gqaPositions), g.placesAfter(g.past))
	return g.embedRotations(x, g.ranked(gqaCosines, 2), g.ranked(gqaCosines+1, 2), positions, 0)
}

func (g *groupQuery) total() sym.Expr {
	total, ok := sizeOf(only(g.call, gqaTotal, g.measure(g.in(gqaTotal)).elements()))
	g.check(ok, "total_sequence_length must be an integer")
	return total
}

// slides reports whether the cache holds only the latest tokens. One that grows in place holds them all.
func (g *groupQuery) slides() bool {
	return g.flag("sliding_window_cache") && g.ranked(gqaPastKeys, 4).prefix.buffer == nil
}

// heldOf returns how many of count tokens a sliding cache holds. Like ONNX Runtime's, it fills up and then falls back to one window.
func (g *groupQuery) heldOf(count *value) *value {
	window := sym.Const(g.window)
	capacity := g.in(gqaPastKeys).Shape[2]
	g.check(g.window > 0, "sliding_window_cache needs a local_window_size")
	g.atMost(window, capacity, "its cache must hold a window of %d", g.window)
	beyond := g.sub(count, numbers(nil, capacity.AddInt(1)))
	refilled := g.apply(op.ModulusFloor{}, beyond, numbers(nil, capacity.Sub(window).AddInt(1)))
	return g.apply(op.If{}, g.apply(op.LogicalLessThan{}, beyond, scalar(sizeType, 0)), count, g.plus(refilled, numbers(nil, window)))
}

// throughCache adds new keys (side 0) or values (side 1) to the past. It returns what the queries attend to, and the next cache.
func (g *groupQuery) throughCache(x *value, side int, quantization string) (all, present *value) {
	isQuantized := g.choice(quantization, "NONE", "PER_TENSOR", "PER_CHANNEL") != "NONE"
	if g.optional(gqaPastKeys+side) == nil && !isQuantized {
		return x, x
	}
	past := g.ranked(gqaPastKeys+side, 4)
	stored := x
	var scale *value
	if isQuantized {
		scale = g.floating(gqaKeyScale + side)
		if scale.count().Is(1) {
			scale = g.reshape(scale)
		} else {
			scale = g.reshape(scale, x.Shape[1], sym.Const(1), x.Shape[3])
		}
		stored = g.quantizeForCache(x, scale, past.Elem)
	}
	if g.slides() {
		all = g.storeAt(past, stored, g.placesAfter(g.held), past.Shape[2].Add(g.queries))
		present = g.latestOf(all, past.Shape)
	} else {
		present = g.storeAt(past, stored, g.placesAfter(g.past), g.total())
		all = present
	}
	if isQuantized {
		all = g.dequantizeCache(all, scale, x.Elem)
	}
	return all, present
}

// latestOf returns the next sliding cache, of the given shape, from the held tokens followed by the new ones. Zeros fill it.
func (g *groupQuery) latestOf(all *value, shape []sym.Expr) *value {
	added := numbers(nil, g.queries)
	kept := g.heldOf(g.plus(g.past, added))
	dropped := g.sub(g.plus(g.held, added), kept)
	places := g.along(g.positions(shape[2]), 2, 4)
	latest := g.apply(op.GatherElements{Axis: 2}, all, g.fill(shape, g.plus(g.along(dropped, 0, 4), places)))
	isKept := g.apply(op.LogicalLessThan{}, places, g.along(kept, 0, 4))
	return g.each(all.Elem, func(x ...*loop.Expr) *loop.Expr { return loop.Select(x[0], x[1], x[1].Like(0)) }, isKept, latest)
}

// A cache of uint8 has two 4-bit elements in a byte, each with this added.
const nibbleOffset = 8

func (g *groupQuery) quantizeForCache(x, scale *value, t tensor.DType) *value {
	x = g.cast(x, scale.Elem)
	if t.IsMinifloat() {
		return g.encoded(g.div(x, scale), t)
	}
	g.check(t == tensor.Int8 || t == tensor.Uint8 && g.int("kv_cache_bit_width", 0) == 4,
		"its cache is %v; a quantised one must be int8, float8, or uint8 with kv_cache_bit_width 4", t)
	if t == tensor.Int8 {
		return g.applyAs(t, nil, op.QuantizeLinear{}, x, scale)
	}
	nibbles := g.apply(op.QuantizeLinear{}, x, scale, constant("", tensor.Uint4, nil, []byte{nibbleOffset}))
	return g.formula(func(_ *lower.Context, in []*loop.Tensor) *loop.Tensor {
		return loop.Map(t, loop.Replace(in[0].Shape, 3, in[0].Shape[3].DivInt(2)), func(i []sym.Expr) *loop.Expr {
			half := func(n int) *loop.Expr { return in[0].At(loop.Replace(i, 3, i[3].MulInt(2).AddInt(n))...) }
			return half(0).Or(half(1).Times(16))
		})
	}, nibbles)
}

// dequantizeCache returns a cache's numbers, which attention computes as it reads them.
func (g *groupQuery) dequantizeCache(cache, scale *value, t tensor.DType) *value {
	offset := 0.0
	if cache.Elem == tensor.Uint8 {
		cache = g.unpack(cache, cache.Shape, 4, cache.Shape[3].MulInt(2))
		offset = nibbleOffset
	}
	return g.formula(func(_ *lower.Context, in []*loop.Tensor) *loop.Tensor {
		return loop.Inline(t, in[0].Shape, func(i []sym.Expr) *loop.Expr {
			steps := lower.Decoded(in[0]).At(i...).Convert(t).Plus(-offset)
			return steps.Mul(in[1].Broadcast(i).Convert(t))
		})
	}, cache, scale)
}

// attend returns the weighted values, and the scores or the weights if qk_output asks for them.
func (g *groupQuery) attend(q, k, v *value) (y, shown *value) {
	bias := g.optional(gqaBias)
	showsScores := g.int("qk_output", 0) != 0 && g.wants(3)
	switch {
	case g.slides() && showsScores:
		g.refuse(ErrUnsupported, "attribute qk_output with sliding_window_cache")
	case g.slides() && bias != nil:
		bias = g.biasOfHeld(g.ranked(gqaBias, 4), k.Shape[2])
	case bias != nil || showsScores: // They end with the longest item, and the cache may be longer.
		k = g.narrow(k, 2, sym.Expr{}, g.total())
		v = g.narrow(v, 2, sym.Expr{}, g.total())
	}

	// A sink is a key before all others, with a score of its own and a value of zeros.
	sinks := g.optional(gqaSinks)
	if sinks == nil && g.int("smooth_softmax", 0) == 1 {
		sinks = scalar(q.Elem, 0)
	}
	extra := sym.Expr{}
	if sinks != nil {
		extra = sym.Const(1)
		k = g.afterZeros(k, 2)
		v = g.afterZeros(v, 2)
		if bias != nil {
			last := g.ranked(gqaBias, 1).rank() - 1
			bias = g.afterZeros(g.fill(loop.Replace(bias.Shape, last, k.Shape[2].Sub(extra)), bias), last)
		}
	}
	s := g.score(q, k)
	s.softCap()
	s.bias(bias)
	g.hide(s, sinks)
	y, weights := s.weigh(v)
	if !showsScores {
		return y, nil
	}
	shown = weights
	if g.int("qk_output", 0) == 1 { // ONNX Runtime shows 0 for a hidden key.
		scores := s.ungrouped(s.scores)
		shown = g.apply(op.If{}, g.apply(op.IsInfinity{InfinityMode: op.NegativeInfinity}, scores), scalar(q.Elem, 0), scores)
	}
	return y, g.narrow(shown, 3, extra, k.Shape[2].Sub(extra))
}

// biasOfHeld returns the columns of a bias that belong to the keys of a sliding cache.
func (g *groupQuery) biasOfHeld(bias *value, keys sym.Expr) *value {
	columns := g.plus(g.along(g.sub(g.past, g.held), 0, 4), g.positions(keys))
	rows := loop.Replace(bias.Shape, 0, columns.Shape[0])
	return g.apply(op.GatherElements{Axis: 3}, g.fill(rows, bias), g.fill(loop.Replace(rows, 3, keys), columns))
}

// afterZeros returns x with one slice of zeros before the others along an axis. It copies nothing.
func (c *call) afterZeros(x *value, axis int) *value {
	return c.formula(func(_ *lower.Context, in []*loop.Tensor) *loop.Tensor {
		x := in[0]
		return loop.Inline(x.Type, loop.Replace(x.Shape, axis, x.Shape[axis].AddInt(1)), func(i []sym.Expr) *loop.Expr {
			return x.AtOr(loop.Int(x.Type, 0), loop.Replace(i, axis, i[axis].AddInt(-1))...)
		})
	}, x)
}

// hide leaves each query the keys that it sees. If there are sinks, the first key is theirs.
func (g *groupQuery) hide(s *scoring, sinks *value) {
	before := g.held
	if sinks != nil {
		before = g.plus(before, scalar(sizeType, 1))
		if g.window > 0 {
			s.keep(g.apply(op.LogicalLessThan{}, s.distances(before), scalar(sizeType, float64(g.window))))
		}
		isSink := g.apply(op.LogicalEquals{}, s.keyPositions(), scalar(sizeType, 0))
		s.scores = g.apply(op.If{}, isSink, s.grouped(g.along(g.cast(sinks, s.scores.Elem), 0, 3)), s.scores)
	}
	switch {
	case g.int("causal", 1) == 0:
		g.check(g.window == 0, "local_window_size needs causal attention")
		lastKeys := g.plus(g.cast(g.flat(g.in(gqaLastPlaces)), sizeType), g.sub(before, g.held))
		s.keep(g.apply(op.LogicalLessThanOrEqual{}, s.keyPositions(), g.along(lastKeys, 0, 5)))
	case g.window > 0 && sinks == nil:
		s.hideOutsideWindow(before, g.window)
	default:
		s.hideFuture(before)
	}
}
