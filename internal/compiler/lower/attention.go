package lower

import (
	"cmp"
	"slices"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/op"
	"github.com/weft/weft/tensor"
)

func init() {
	define(multiheadAttention)
}

// The inputs of op.MultiheadAttention, after Query, Key and Value.
const (
	slotStackedQueryKey = iota + 3
	slotStackedKeyValue
	slotStackedQueryKeyValue
	slotAttentionBias
	slotMask
	slotPositionBias
	slotPastKey
	slotPastValue
	slotPastLengths
)

// headsOf returns the queries (part 0), keys (1) or values (2) as [batch, heads, length, size], from whichever input holds them.
func (c *Context) headsOf(part, heads int) *loop.Tensor {
	name := []string{"Query", "Key", "Value"}[part]
	count := sym.Const(heads)
	var sources []*loop.Tensor
	if x := c.fitRank(name, c.checkFloat(name, c.Optional(part)), 3); x != nil {
		size := x.Shape[2].Div(count)
		c.Equal(size.Mul(count), x.Shape[2],
			"%s has width %v; it must be a multiple of its %d heads", name, x.Shape[2], heads)
		sources = append(sources, loop.Reshape(x, []sym.Expr{x.Shape[0], x.Shape[1], count, size}))
	}
	for _, stack := range []struct {
		name               string
		slot, first, parts int
	}{{"StackedQueryKey", slotStackedQueryKey, 0, 2}, {"StackedKeyValue", slotStackedKeyValue, 1, 2}, {"StackedQueryKeyValue", slotStackedQueryKeyValue, 0, 3}} {
		x := c.fitRank(stack.name, c.checkFloat(stack.name, c.Optional(stack.slot)), 5)
		if x == nil || part < stack.first || part >= stack.first+stack.parts {
			continue
		}
		c.SameShape(stack.name, x.Shape, []sym.Expr{x.Shape[0], x.Shape[1], count, sym.Const(stack.parts), x.Shape[4]})
		sources = append(sources, loop.View(x, []sym.Expr{x.Shape[0], x.Shape[1], count, x.Shape[4]}, func(i []sym.Expr) []sym.Expr {
			return []sym.Expr{i[0], i[1], i[2], sym.Const(part - stack.first), i[3]}
		}))
	}
	c.Check(len(sources) == 1, "%d inputs hold the %s; exactly one must", len(sources), name)
	return loop.Transpose(sources[0], []int{0, 2, 1, 3})
}

// attentionOperands returns the new queries, keys and values, with their biases.
func (c *Context) attentionOperands(o op.MultiheadAttention) (q, k, v *loop.Tensor) {
	heads := cmp.Or(o.HeadCount, 1)
	shared := cmp.Or(o.KeyValueHeadCount, heads)
	c.Check(heads > 0 && shared > 0 && heads%shared == 0,
		"HeadCount is %d and KeyValueHeadCount %d; the second must be positive and divide the first", heads, shared)
	parts := []*loop.Tensor{c.headsOf(0, heads), c.headsOf(1, shared), c.headsOf(2, shared)}
	q = parts[0]
	k = c.checkLike("Key", parts[1], parts[0])
	v = c.checkLike("Value", parts[2], parts[0])
	c.SameShape("Key, split into heads,", k.Shape, []sym.Expr{q.Shape[0], k.Shape[1], k.Shape[2], q.Shape[3]})
	c.SameShape("Value, split into heads,", v.Shape, loop.Replace(k.Shape, 3, v.Shape[3]))
	if bias := c.fitRank("Bias", c.checkLike("Bias", c.Optional(slotAttentionBias), q), 1); bias != nil {
		var start sym.Expr
		for n, x := range parts {
			parts[n] = loop.Map(x.Type, x.Shape, func(i []sym.Expr) *loop.Expr {
				return x.At(i...).Add(bias.At(start.Add(i[1].Mul(x.Shape[3])).Add(i[3])))
			})
			start = start.Add(x.Shape[1].Mul(x.Shape[3]))
		}
		c.SameShape("Bias", bias.Shape, []sym.Expr{start})
	}
	return parts[0], parts[1], parts[2]
}

// pastOf returns the past keys or values that go before x, or nil.
func (c *Context) pastOf(slot int, name string, x *loop.Tensor) *loop.Tensor {
	past := c.fitRank(name, c.checkLike(name, c.Optional(slot), x), 4)
	if past != nil {
		c.SameShape(name, past.Shape, loop.Replace(x.Shape, 2, past.Shape[2]))
	}
	return past
}

// cacheCapacity returns how many keys the cache holds.
func (c *Context) cacheCapacity(pastKey *loop.Tensor) sym.Expr {
	for output := 1; output <= 2; output++ {
		if shape := c.Declared(output).Shape; len(shape) >= 4 {
			return shape[len(shape)-2]
		}
	}
	c.Check(pastKey != nil, "with PastSequenceLengths, PastKey or the sizes of OutputPresentKey are required")
	return pastKey.Shape[2]
}

// intoCache returns past, lengthened with zeros to capacity, with x written at each item's offset.
func intoCache(past, x *loop.Tensor, capacity sym.Expr, offset func(item sym.Expr) sym.Expr) *loop.Tensor {
	shape := loop.Replace(x.Shape, 2, capacity)
	cache := zeros(x.Type, shape)
	if past != nil {
		cache = loop.Map(x.Type, shape, func(i []sym.Expr) *loop.Expr { return past.AtOr(loop.Int(x.Type, 0), i...) })
	}
	return loop.Updated(cache, x.Shape, nil, func(_ *loop.Tensor, i, _ []sym.Expr) []loop.Write {
		at := offset(i[0]).Add(i[2])
		return []loop.Write{{Index: loop.Replace(i, 2, at), Value: x.At(i...), When: loop.Below(at, capacity)}}
	})
}

// attentionMask returns whether the mask keeps the score at an index of [batch, heads, queries, keys].
func (c *Context) attentionMask(kind op.MaskType, scores []sym.Expr) elementAt {
	checkChoice(c, "MaskType", kind, op.MaskBoolean)
	if kind == op.MaskNone {
		c.Check(c.Optional(slotMask) == nil, "Mask is given; MaskType must say how to read it")
		return func([]sym.Expr) *loop.Expr { return loop.Truth(true) }
	}
	mask, batch := c.Input(slotMask, "Mask"), scores[0]
	if kind == op.MaskBoolean {
		mask = c.fitRank("Mask", mask, 4)
		c.checkStretches("Mask", mask, scores)
		return func(i []sym.Expr) *loop.Expr { return mask.Broadcast(i).Convert(tensor.Bool) }
	}
	bounds := flattened(c.checkInteger("Mask", mask))
	want := map[op.MaskType]sym.Expr{
		op.MaskKeySequenceLength: batch, op.MaskKeySequenceEndStart: batch.MulInt(2), op.MaskKeyQuerySequenceLengthStartEnd: batch.MulInt(3).AddInt(2),
	}[kind]
	c.Equal(bounds.Shape[0], want, "Mask has sizes %v; for this MaskType it must have %v elements", mask.Shape, want)
	return func(i []sym.Expr) *loop.Expr {
		key := loop.Number(bounds.Type, i[3])
		keep := key.Lt(bounds.At(i[0]))
		if kind == op.MaskKeySequenceEndStart {
			keep = keep.And(key.Ge(bounds.At(batch.Add(i[0]))))
		}
		return keep
	}
}

func multiheadAttention(c *Context, o op.MultiheadAttention) []*loop.Tensor {
	q, k, v := c.attentionOperands(o)
	pastKey := c.pastOf(slotPastKey, "PastKey", k)
	pastValue := c.pastOf(slotPastValue, "PastValue", v)
	c.Check((pastKey == nil) == (pastValue == nil), "only one of PastKey and PastValue is given; both or neither must be")
	var past sym.Expr
	if pastKey != nil {
		past = c.Equal(pastKey.Shape[2], pastValue.Shape[2], "PastKey and PastValue must have one length")
	}
	offset := func(sym.Expr) sym.Expr { return past }
	if lengths := c.fitShape("PastSequenceLengths", c.checkInteger("PastSequenceLengths", c.Optional(slotPastLengths)), q.Shape[0]); lengths != nil {
		capacity := c.cacheCapacity(pastKey)
		o.Causal = true
		offset = func(item sym.Expr) sym.Expr { return loop.ClampedIndex(lengths.At(item), capacity.AddInt(1)) }
		k = intoCache(pastKey, k, capacity, offset)
		v = intoCache(pastValue, v, capacity, offset)
	} else if pastKey != nil {
		k = c.Apply(op.Join{Axis: 2}, []*loop.Tensor{pastKey, k})[0]
		v = c.Apply(op.Join{Axis: 2}, []*loop.Tensor{pastValue, v})[0]
	}
	return []*loop.Tensor{c.fit(0, c.groupHeads(o, q, k, v, offset).attend()), c.fit(1, k), c.fit(2, v)}
}

// groupHeads describes attention over whole keys and values.
// offset gives the number of keys that come before an item's first query.
func (c *Context) groupHeads(o op.MultiheadAttention, q, k, v *loop.Tensor, offset func(item sym.Expr) sym.Expr) groupedHeads {
	scores := loop.Replace(q.Shape, 3, k.Shape[2])
	keeps := c.attentionMask(o.MaskType, scores)
	bias := c.fitRank("RelativePositionBias", c.checkFloat("RelativePositionBias", c.Optional(slotPositionBias)), 4)
	c.checkStretches("RelativePositionBias", bias, scores)
	scale := loop.Float(q.Type, o.Scale)
	if o.Scale == 0 {
		scale = scale.Like(1).Div(loop.Number(q.Type, q.Shape[3]).Sqrt())
	}
	shared := k.Shape[1]
	group := q.Shape[1].Div(shared)
	grouped := func(x *loop.Tensor, size sym.Expr) *loop.Tensor {
		return loop.Reshape(x, slices.Concat([]sym.Expr{x.Shape[0], shared, size}, x.Shape[2:]))
	}
	scoring := loop.Scoring{Score: func(dot *loop.Expr, batch []sym.Expr, query, key sym.Expr) *loop.Expr {
		i := []sym.Expr{batch[0], batch[1].Mul(group).Add(batch[2]), query, key}
		score := addOptional(dot.Mul(scale), bias, i)
		return loop.Select(keeps(i), score, score.Plus(cmp.Or(o.MaskFilterValue, -10000)))
	}}
	if o.Causal {
		scoring.Keys = func(batch []sym.Expr, query sym.Expr) sym.Expr {
			return sym.Min(offset(batch[0]).Add(query).AddInt(1), k.Shape[2])
		}
	}
	return groupedHeads{grouped(q, group), grouped(k, sym.Const(1)), grouped(v, sym.Const(1)), scoring}
}
