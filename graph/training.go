package graph

import "github.com/weft/weft/op"

// These are DirectML's gradient operators, for a backward pass that is written
// by hand. In each, x is the input of the forward operator, o is that operator,
// and g is the gradient of its output.

// ReluGrad returns the gradient of x, given the gradient g of x.Relu().
func (x Expr) ReluGrad(g Expr) Expr { return x.apply(op.ReluGrad{}, g) }

// ClipGrad returns the gradient of x, given the gradient g of x.Clip(low, high).
func (x Expr) ClipGrad(g Expr, low, high float64) Expr {
	return x.apply(op.ClipGrad{Min: op.Float(low), Max: op.Float(high)}, g)
}

// SliceGrad returns the gradient of x, given the gradient g of x.Slice(o).
func (x Expr) SliceGrad(g Expr, o op.Slice) Expr { return g.applyLike(x, op.SliceGrad(o)) }

// AveragePoolingGrad returns the gradient of x, given the gradient g of x.AveragePooling(o).
func (x Expr) AveragePoolingGrad(g Expr, o op.AveragePooling) Expr {
	return g.applyLike(x, op.AveragePoolingGrad(o))
}

// MaxPoolingGrad returns the gradient of x, given the gradient g of x.MaxPooling(o).
func (x Expr) MaxPoolingGrad(g Expr, o op.MaxPooling) Expr { return x.apply(op.MaxPoolingGrad(o), g) }

// ResampleGrad returns the gradient of x, given the gradient g of x.Resample(o).
func (x Expr) ResampleGrad(g Expr, o op.Resample) Expr { return g.applyLike(x, op.ResampleGrad(o)) }

// LocalResponseNormalizationGrad returns the gradient of x, given the gradient g of x.LocalResponseNormalization(o).
func (x Expr) LocalResponseNormalizationGrad(g Expr, o op.LocalResponseNormalization) Expr {
	return x.apply(op.LocalResponseNormalizationGrad(o), g)
}

// BatchNormalizationGrad returns the gradients of x, scale and bias, given the gradient g of [Expr.BatchNormalization].
func (x Expr) BatchNormalizationGrad(g, mean, variance, scale Expr, epsilon float64) (dx, dScale, dBias Expr) {
	return x.applyThree(op.BatchNormalizationGrad{Epsilon: epsilon}, g, mean, variance, scale)
}

// BatchNormalizationTrainingGrad is [Expr.BatchNormalizationGrad] for [Expr.BatchNormalizationTraining].
func (x Expr) BatchNormalizationTrainingGrad(g, mean, variance, scale Expr, epsilon float64) (dx, dScale, dBias Expr) {
	return x.applyThree(op.BatchNormalizationTrainingGrad{Epsilon: epsilon}, g, mean, variance, scale)
}

// ROIAlignGrad returns the gradients of x and regions, given the gradient g of [Expr.ROIAlign].
func (x Expr) ROIAlignGrad(g, regions, batchIndices Expr, o op.ROIAlign) (dx, dRegions Expr) {
	return x.applyTwo(op.ROIAlignGrad(o), g, regions, batchIndices)
}

// Adam returns the parameters x and their two moments after one step of the optimiser. step counts from 1.
func (x Expr) Adam(first, second, gradient, step Expr, o op.AdamOptimizer) (next, nextFirst, nextSecond Expr) {
	return x.applyThree(o, first, second, gradient, step)
}
