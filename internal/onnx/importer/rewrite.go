package importer

import (
	"slices"

	"github.com/weft/weft/internal/lower"
	"github.com/weft/weft/op"
)

// foldIntoConvolution returns the batch normalisation of x as a convolution with
// other weights, if x is one with constant weights that nothing else reads.
func (c *call) foldIntoConvolution(x, scale, bias, mean, variance *value) *value {
	fitted, in, _ := madeBy[lower.Fitted](x)
	convolution, ok := fitted.Op.(op.Convolution)
	if !ok || convolution.Direction != op.Forward || c.readers[c.node.Inputs[0]] != 1 || c.int("spatial", 1) == 0 {
		return nil
	}
	// In 16 bits the scaled weights could overflow or vanish.
	if slices.ContainsFunc([]*value{in[1], scale, bias, mean, variance}, func(v *value) bool { return v.data == nil || v.Elem != x.Elem }) || x.Elem.Bits() < 32 {
		return nil
	}
	factor := c.div(scale, c.apply(op.Sqrt{}, c.plus(variance, scalar(x.Elem, c.epsilon()))))
	offset := c.apply(op.Negate{}, mean)
	if len(in) > 2 {
		offset = c.plus(offset, c.along(in[2], 1, x.rank()))
	}
	return c.apply(fitted, in[0], c.mul(in[1], c.along(factor, 0, x.rank())), c.plus(c.mul(offset, factor), bias))
}
