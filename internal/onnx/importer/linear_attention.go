package importer

import (
	"math"
	"slices"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/lower"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/op"
	"github.com/weft/weft/tensor"
)

// These are the layers that carry a state of fixed size from token to token, as in Gated DeltaNet and Mamba.
func init() {
	for _, domain := range []string{"", microsoft} {
		define(domain+"LinearAttention", linearAttention)
		define(domain+"CausalConvWithState", causalConvolution)
	}
	define(microsoft+"LinearAttentionGate", func(c *call) []*value {
		shifted := c.plus(c.cast(c.in(0), tensor.Float32), c.in(1))
		decay := c.cast(c.mul(c.apply(op.Softplus{}, shifted), c.in(2)), c.in(0).Elem)
		if !c.wants(1) {
			return []*value{decay}
		}
		return []*value{decay, c.apply(op.Sigmoid{}, c.in(3))}
	})
}

func linearAttention(c *call) []*value {
	c.without("state_window")
	rule := c.choice("update_rule", "gated_delta", "linear", "gated", "delta")
	queryHeads := sym.Const(c.extent("q_num_heads"))
	stateHeads := sym.Const(c.extent("kv_num_heads"))
	batch, length := c.ranked(0, 3).Shape[0], c.in(0).Shape[1]
	depth := c.in(0).Shape[2].Div(queryHeads)
	// perHead returns an input as [batch, length, heads, size].
	perHead := func(slot int, heads sym.Expr) *value {
		x := c.cast(c.ranked(slot, 3), tensor.Float32)
		return c.reshape(x, batch, length, heads, x.Shape[2].Div(heads))
	}
	q := perHead(0, queryHeads)
	k := perHead(1, c.ranked(1, 3).Shape[2].Div(depth))
	v := perHead(2, stateHeads)
	var decay, rate *value
	if rule == "gated" || rule == "gated_delta" {
		decay = c.apply(op.Exp{}, perHead(4, stateHeads))
		decay = c.fill([]sym.Expr{batch, length, stateHeads, depth}, decay)
	}
	if rule == "delta" || rule == "gated_delta" {
		c.check(c.in(5).rank() == 3, "beta is %v; it must have 3 axes", c.in(5).Type)
		rate = c.fill([]sym.Expr{batch, length, stateHeads}, c.cast(c.in(5), tensor.Float32))
	}
	stateShape := []sym.Expr{batch, stateHeads, depth, v.Shape[3]}
	stateType := c.in(0).Elem
	state := c.fill(stateShape, scalar(tensor.Float32, 0))
	if past := c.optional(3); past != nil {
		stateType = past.Elem
		state = c.reshape(c.cast(past, tensor.Float32), stateShape...)
	}
	results := c.add(lower.Formula{Name: c.node.Operator, Rule: deltaRule}, nil, q, k, v, state, decay, rate)

	scale := c.float("scale", 0)
	if scale == 0 {
		scale = 1 / math.Sqrt(float64(c.static(depth)[0]))
	}
	y := c.mul(c.transpose(results[0], 1, 0, 2, 3), scalar(tensor.Float32, scale))
	y = c.reshape(y, batch, length, y.Shape[2].Mul(y.Shape[3]))
	return []*value{c.cast(y, c.in(0).Elem), c.cast(results[1], stateType)}
}

// deltaRule runs linear attention a token at a time. Its inputs are queries, keys and values [batch, length, heads,
// size], the state [batch, heads, depth, features], and the optional decay and rate. Each may have its own count of
// heads. Its results are the outputs [length, batch, heads, features] and the last state.
func deltaRule(l *lower.Context) []*loop.Tensor {
	q, k, v := l.Inputs[0], l.Inputs[1], l.Inputs[2]
	start, decay, rate := l.Inputs[3], l.Inputs[4], l.Inputs[5]
	batch, heads, features := start.Shape[0], start.Shape[1], start.Shape[3]
	outputHeads := sym.Max(heads, q.Shape[2])
	// shared returns which of a few heads serves the given one of many.
	shared := func(head, many, few sym.Expr) sym.Expr {
		l.Equal(many.Div(few).Mul(few), many, "%v heads cannot share %v", many, few)
		return head.Div(many.Div(few))
	}
	// overDepth sums over the depth, for each item, head and feature.
	overDepth := func(heads sym.Expr, term func(i []sym.Expr) *loop.Expr) *loop.Tensor {
		return loop.ReduceAxes(ir.Add, loop.Replace(start.Shape, 1, heads), []int{2}, term)
	}
	last, outputs := loop.Repeat(q.Shape[1], []*loop.Tensor{start}, func(t sym.Expr, state []*loop.Tensor) (next, each []*loop.Tensor) {
		key := func(i []sym.Expr) *loop.Expr { return k.At(i[0], t, shared(i[1], heads, k.Shape[2]), i[2]) }
		decayed := func(i []sym.Expr) *loop.Expr {
			if decay == nil {
				return state[0].At(i...)
			}
			return state[0].At(i...).Mul(decay.At(i[0], t, i[1], i[2]))
		}
		recalled := overDepth(heads, func(i []sym.Expr) *loop.Expr { return decayed(i).Mul(key(i)) })
		updated := loop.Map(start.Type, start.Shape, func(i []sym.Expr) *loop.Expr {
			written := v.At(i[0], t, i[1], i[3])
			if rate != nil {
				written = written.Sub(recalled.Broadcast(i)).Mul(rate.At(i[0], t, i[1]))
			}
			return decayed(i).Add(key(i).Mul(written))
		})
		read := overDepth(outputHeads, func(i []sym.Expr) *loop.Expr {
			query := q.At(i[0], t, shared(i[1], outputHeads, q.Shape[2]), i[2])
			return query.Mul(updated.At(loop.Replace(i, 1, shared(i[1], outputHeads, heads))...))
		})
		return []*loop.Tensor{updated}, []*loop.Tensor{loop.Reshape(read, []sym.Expr{batch, outputHeads, features})}
	})
	return []*loop.Tensor{outputs[0], last[0]}
}

func causalConvolution(c *call) []*value {
	c.without("state_window")
	if c.int("ndim", 1) != 1 {
		c.refuse(ErrUnsupported, "attribute ndim other than 1")
	}
	x := c.ranked(0, 3)
	filter := c.ranked(1, 3)
	past := c.optional(3)
	isChannelsLast := c.flag("channels_last")
	if isChannelsLast {
		channelsFirst := func(x *value) *value {
			return c.transpose(c.reshape(x, x.Shape[0], x.Shape[1], filter.Shape[0]), 0, 2, 1)
		}
		x = channelsFirst(x)
		if past != nil {
			past = channelsFirst(c.ranked(3, 3))
		}
	}
	dilation := c.int("dilation", 1)
	c.check(dilation > 0 && dilation <= math.MaxInt32, "attribute dilation is %d; it must be positive", dilation)
	carried := filter.Shape[2].AddInt(-1).MulInt(dilation)
	stateShape := loop.Replace(x.Shape, 2, carried)
	if past == nil {
		past = c.fill(stateShape, scalar(x.Elem, 0))
	}
	whole := c.concat(2, c.reshape(past, stateShape...), x)
	convolution := op.Convolution{Dilations: []int{dilation}, GroupCount: c.static(filter.Shape[0])[0]}
	y := c.apply(convolution, whole, filter, c.optional(2))
	if c.choice("activation", "none", "silu", "swish") != "none" {
		y = c.silu(y)
	}
	results := []*value{y, c.narrow(whole, 2, x.Shape[2], carried)}
	for i, result := range results {
		if isChannelsLast {
			shape := slices.Concat([]sym.Expr{result.Shape[0], result.Shape[2]}, c.in(0).Shape[2:])
			results[i] = c.reshape(c.transpose(result, 0, 2, 1), shape...)
		}
	}
	return results
}
