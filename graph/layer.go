package graph

import (
	"slices"

	"github.com/weft/weft/internal/compiler/node"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/op"
	"github.com/weft/weft/tensor"
)

// None stands for an optional operand that is absent, such as a convolution's bias.
func None() Expr { return Expr{} }

// applyShaped returns the result of an operator that is told the shape which describe makes from x's.
func (x Expr) applyShaped(describe func(g *Graph, shape []sym.Expr) []sym.Expr, operator any, more ...Expr) Expr {
	g, ok := graphOf(x, more...)
	if !ok {
		return Expr{graph: g}
	}
	return x.applyAs(node.Type{Shape: describe(g, slices.Clone(x.value.Shape))}, operator, more...)
}

// applyLike returns the result of an operator that is told to give the sizes of like.
func (x Expr) applyLike(like Expr, operator any, more ...Expr) Expr {
	return x.applyShaped(func(g *Graph, _ []sym.Expr) []sym.Expr { return append([]sym.Expr{}, g.shapeLike(like)...) }, operator, more...)
}

// MatMul returns the matrix product of x and y, as numpy's matmul does.
func (x Expr) MatMul(y Expr) Expr { return x.apply(op.Gemm{}, y) }

// Gemm returns the matrix product of x and y plus the optional c, transposed, scaled and activated as o says.
func (x Expr) Gemm(y, c Expr, o op.Gemm) Expr { return x.apply(o, y, c) }

// Convolution convolves the image x with filter, forward or backward, and adds the optional bias.
func (x Expr) Convolution(filter, bias Expr, o op.Convolution) Expr { return x.apply(o, filter, bias) }

// Unfold copies each window of the image x to a column.
func (x Expr) Unfold(o op.Unfold) Expr { return x.apply(o) }

// Fold adds the columns x back into an image with the given spatial sizes.
func (x Expr) Fold(o op.Fold, sizes ...int) Expr {
	return x.applyShaped(func(g *Graph, shape []sym.Expr) []sym.Expr {
		if len(shape) != 3 {
			g.failf("Fold of %v: the columns must be [batch, channels*window, windows]", x)
			return nil
		}
		channels := shape[1].Div(sym.Product(sym.Consts(o.WindowSizes...)))
		return append([]sym.Expr{shape[0], channels}, g.shapeOf("Fold", tensor.Desc{Sizes: sizes})...)
	}, o)
}

// AveragePooling returns the mean of each window of the image x. Without a WindowSize it is global.
func (x Expr) AveragePooling(o op.AveragePooling) Expr { return x.apply(o) }

// LpPooling returns the norm of each window of the image x.
func (x Expr) LpPooling(o op.LpPooling) Expr { return x.apply(o) }

// MaxPooling returns the greatest element of each window of the image x.
func (x Expr) MaxPooling(o op.MaxPooling) Expr { return x.apply(o) }

// MaxPoolingWithIndices also returns where in x each maximum lies, as a row-major uint32 position.
func (x Expr) MaxPoolingWithIndices(o op.MaxPooling) (maxima, indices Expr) { return x.applyTwo(o) }

// MaxUnpooling puts the maxima x back at their indices, among zeros with the sizes of image.
func (x Expr) MaxUnpooling(indices, image Expr) Expr {
	return x.applyLike(image, op.MaxUnpooling{}, indices)
}

// BatchNormalization normalises x with given statistics. All four parameters broadcast to x.
func (x Expr) BatchNormalization(mean, variance, scale, bias Expr, o op.BatchNormalization) Expr {
	return x.apply(o, mean, variance, scale, bias)
}

// BatchNormalizationTraining normalises x with its own statistics over the axes
// where scale has size 1, and adds the optional residual before any activation.
func (x Expr) BatchNormalizationTraining(scale, bias, residual Expr, o op.BatchNormalizationTraining) (y, mean, variance Expr) {
	return x.applyThree(o, scale, bias, residual)
}

// MeanVarianceNormalization is layer, instance, group or RMS normalisation. scale and bias are optional.
func (x Expr) MeanVarianceNormalization(scale, bias Expr, o op.MeanVarianceNormalization) Expr {
	return x.apply(o, scale, bias)
}

// LocalResponseNormalization divides x by a power of the energy of its neighbours.
func (x Expr) LocalResponseNormalization(o op.LocalResponseNormalization) Expr { return x.apply(o) }

// LpNormalization divides x by its norm along an axis.
func (x Expr) LpNormalization(o op.LpNormalization) Expr { return x.apply(o) }

// Resample resizes x to the given sizes, one for each axis, of which a Dynamic
// one (-1) keeps x's. Without sizes, o.Scales gives them.
func (x Expr) Resample(o op.Resample, sizes ...int) Expr {
	if len(sizes) == 0 {
		return x.apply(o)
	}
	return x.applyShaped(func(g *Graph, shape []sym.Expr) []sym.Expr {
		if err := tensor.Describe(tensor.Bool, sizes...).Validate(); err != nil {
			g.failf("Resample of %v: %v", x, err)
		}
		resized := sym.Consts(sizes...)
		for axis := range min(len(sizes), len(shape)) {
			if sizes[axis] == tensor.Dynamic {
				resized[axis] = shape[axis]
			}
		}
		return resized
	}, o)
}

// Upsample2D enlarges the last two axes of x by whole factors.
func (x Expr) Upsample2D(o op.Upsample2D) Expr { return x.apply(o) }

// ValueScale2D returns scale*x plus a bias for each channel of the image x.
func (x Expr) ValueScale2D(scale float64, bias ...float64) Expr {
	return x.apply(op.ValueScale2D{Scale: scale, Bias: bias})
}

// ROIPooling returns the maxima of the bins of regions of the image x.
func (x Expr) ROIPooling(regions Expr, o op.ROIPooling) Expr { return x.apply(o, regions) }

// ROIAlign resamples regions of the image x to o.PooledSize.
func (x Expr) ROIAlign(regions, batchIndices Expr, o op.ROIAlign) Expr {
	return x.apply(o, regions, batchIndices)
}
