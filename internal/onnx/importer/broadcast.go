package importer

import (
	"slices"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/lower"
	"github.com/weft/weft/internal/compiler/sym"
)

// An operator's rule stretches only a fixed size of 1. Where a size of the inputs is 1, a variant fixes it.
// This file stretches the others: those that the run computes, and those within an If or a Loop.

// maxBroadcastAtoms bounds the formula of a broadcast size, which grows fourfold with each operand.
const maxBroadcastAtoms = 32

// broadcast returns the inputs stretched against each other, but for their last few axes, wherever a rule would not.
func (c *call) broadcast(kept int, inputs ...*value) []*value {
	if len(inputs) < 2 || !allTensors(inputs) {
		return inputs
	}
	shapes := make([][]sym.Expr, len(inputs))
	for i, v := range inputs {
		shapes[i] = slices.Clone(v.Shape)
	}
	c.broadcastShapes(kept, shapes...)
	stretched := make([]*value, len(inputs))
	for i, v := range inputs {
		stretched[i] = c.stretch(v, shapes[i])
	}
	return stretched
}

func expand(c *call) *value {
	x, shape := c.in(0), c.sizesOf(c.in(1))
	own := slices.Clone(x.Shape)
	c.broadcastShapes(0, own, shape)
	return c.apply(lower.Expand{Shape: shape}, c.stretch(x, own))
}

// broadcastShapes changes the sizes of shapes as broadcast does.
func (c *call) broadcastShapes(kept int, shapes ...[]sym.Expr) {
	rank := len(slices.MaxFunc(shapes, func(a, b []sym.Expr) int { return len(a) - len(b) }))
	for fromEnd := kept + 1; fromEnd <= rank; fromEnd++ {
		var places []*sym.Expr
		var sizes []sym.Expr
		for _, shape := range shapes {
			axis := len(shape) - fromEnd
			if axis < 0 || shape[axis].Is(1) {
				continue
			}
			places = append(places, &shape[axis])
			if !slices.ContainsFunc(sizes, shape[axis].Equal) {
				sizes = append(sizes, shape[axis])
			}
		}
		if len(sizes) < 2 || c.variantsCheck(sizes...) || mayBeEqual(sizes) && c.takesUsualCase() {
			continue
		}
		size := c.broadcastSize(sizes)
		for _, place := range places {
			*place = size
		}
	}
}

// variantsCheck reports whether a requirement on sizes is met before the run, by the choice of a variant.
func (r *region) variantsCheck(sizes ...sym.Expr) bool {
	vars, fromInputs := r.unknowns(sizes...)
	return len(vars) == 0 || fromInputs && r.outer == nil
}

func mayBeEqual(sizes []sym.Expr) bool {
	return !slices.ContainsFunc(sizes, func(size sym.Expr) bool {
		return sym.AtMost(size.AddInt(1), sizes[0]) || sym.AtMost(sizes[0].AddInt(1), size)
	})
}

// broadcastSize returns the size that each of sizes must have, unless it is 1.
func (c *call) broadcastSize(sizes []sym.Expr) sym.Expr {
	one := sym.Const(1)
	largest, unlessEmpty := sizes[0], one
	for _, size := range sizes {
		largest = sym.Max(largest, size)
		unlessEmpty = sym.Min(unlessEmpty, size)
	}
	result := largest.Mul(unlessEmpty)
	if at := slices.IndexFunc(sizes, func(size sym.Expr) bool { return len(unknownsOf(size)) == 0 }); at >= 0 {
		result = sizes[at]
	} else if sym.Exceeds(maxBroadcastAtoms, result) {
		result = c.readBack(numbers(nil, result), 0)[0]
	}
	for _, size := range sizes {
		misfit := sym.Min(differs(size, one), differs(size, result))
		c.atMost(misfit, sym.Expr{}, "sizes %v do not broadcast; they must be equal, or 1", sizes)
	}
	return result
}

// stretch returns x in a shape that differs from its own only where it has size 1 in the run.
func (c *call) stretch(x *value, shape []sym.Expr) *value {
	if sym.EqualAll(x.Shape, shape) {
		return x
	}
	return c.view(x, shape, func(i []sym.Expr) []sym.Expr {
		for axis, size := range x.Shape {
			if !size.Equal(shape[axis]) {
				i = loop.Replace(i, axis, sym.Min(i[axis], size.AddInt(-1)))
			}
		}
		return i
	})
}

// broadcastsByOwnRule holds the operators that broadcast some operand in another way than numpy's, and the first such.
var broadcastsByOwnRule = map[string]int{
	"Attention": 3, "Einsum": 0, "Gemm": 2, "LayerNormalization": 1, "RMSNormalization": 1,
	"DequantizeLinear": 1, "MatMulInteger": 0, "QLinearMatMul": 0, "QuantizeLinear": 1,
	"com.microsoft.MultiHeadAttention": 4,
}

// fixOnes gives such operands a fixed size wherever the run finds it to be 1.
func (c *call) fixOnes() {
	first, isListed := broadcastsByOwnRule[c.node.FullName()]
	if !isListed {
		return
	}
	for slot, v := range c.inputs {
		if slot < first || !isTensor(v) {
			continue
		}
		shape := slices.Clone(v.Shape)
		for axis, size := range shape {
			if !c.variantsCheck(size) && !c.takesUsualCase() && c.isOne(size) {
				shape[axis] = sym.Const(1)
			}
		}
		c.inputs[slot] = c.reshape(v, shape...)
	}
}
