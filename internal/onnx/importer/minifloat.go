package importer

import (
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/lower"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/op"
	"github.com/weft/weft/tensor"
)

// encoded casts x to a float8 or float4 type, as the node's attributes say.
func (c *call) encoded(x *value, t tensor.DType) *value {
	roundings := map[string]lower.PowerRounding{"up": lower.PowerAbove, "down": lower.PowerBelow}
	rounding := roundings[c.choice("round_mode", "up", "down", "nearest")]
	return c.apply(lower.Encode{Type: t, Overflow: c.int("saturate", 1) == 0, Rounding: rounding}, x)
}

// hasMinifloats reports whether a QuantizeLinear or DequantizeLinear with a result of type t involves float8 or float4.
func (c *call) hasMinifloats(t tensor.DType) bool {
	return t.IsMinifloat() || c.in(0).Elem.IsMinifloat() || c.in(1).Elem.IsMinifloat()
}

// minifloatQuantization is QuantizeLinear or DequantizeLinear where hasMinifloats holds.
func (c *call) minifloatQuantization(t tensor.DType) *value {
	x := c.in(0)
	scale := c.spread(c.in(1), x)
	zero := scalar(tensor.Float32, 0)
	if c.optional(2) != nil {
		zero = c.spread(c.in(2), x)
	}
	if c.node.Operator == "DequantizeLinear" {
		if t.IsMinifloat() { // It has taken the scale's type.
			t = tensor.Float32
		}
		c.check(t.IsFloat(), "its result is %v; it must hold floats", t)
		return c.formula(func(_ *lower.Context, in []*loop.Tensor) *loop.Tensor {
			return loop.Inline(t, in[0].Shape, func(i []sym.Expr) *loop.Expr {
				number := func(slot int) *loop.Expr { return lower.Decoded(in[slot]).Broadcast(i).Convert(t) }
				return number(0).Sub(number(2)).Mul(number(1))
			})
		}, x, scale, zero)
	}
	steps := c.div(c.cast(x, tensor.Float32), c.cast(scale, tensor.Float32))
	if !t.IsMinifloat() {
		return c.applyAs(t, nil, op.QuantizeLinear{}, steps, scalar(tensor.Float32, 1), c.cast(zero, t))
	}
	if c.optional(2) != nil {
		steps = c.plus(steps, c.cast(zero, tensor.Float32))
	}
	return c.encoded(steps, t)
}

// spread returns a scale or a zero point, which is for the whole of x, for an axis or for blocks, so that it broadcasts to x.
func (c *call) spread(parameter, x *value) *value {
	if c.in(1).count().Is(1) {
		return c.reshape(parameter)
	}
	axis := c.axis(c.int("axis", 1), x.rank())
	if c.int("block_size", 0) == 0 {
		c.agree(parameter.count(), x.Shape[axis], "%q must have an element for each index of axis %d", parameter.name, axis)
		return c.along(parameter, axis, x.rank())
	}
	block := c.extent("block_size")
	grid := loop.Replace(x.Shape, axis, x.Shape[axis].CeilDivInt(block))
	return c.view(c.reshape(parameter, grid...), x.Shape, func(i []sym.Expr) []sym.Expr {
		return loop.Replace(i, axis, i[axis].DivInt(block))
	})
}
