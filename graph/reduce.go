package graph

import (
	"github.com/weft/weft/internal/compiler/node"
	"github.com/weft/weft/op"
)

// applyTwo returns the first two results of an operator.
func (x Expr) applyTwo(operator any, more ...Expr) (first, second Expr) {
	results := x.applyAll(make([]node.Type, 2), operator, more...)
	return results[0], results[1]
}

// applyThree returns the first three results of an operator.
func (x Expr) applyThree(operator any, more ...Expr) (first, second, third Expr) {
	results := x.applyAll(make([]node.Type, 3), operator, more...)
	return results[0], results[1], results[2]
}

// Reduce combines x over the given axes, or over all of them. Those axes keep a
// size of 1, so the result broadcasts against x.
func (x Expr) Reduce(function op.ReduceFunction, axes ...int) Expr {
	return x.apply(op.Reduce{Function: function, Axes: axes})
}

// Sum is [Expr.Reduce] with op.ReduceSum.
func (x Expr) Sum(axes ...int) Expr { return x.Reduce(op.ReduceSum, axes...) }

// Mean is [Expr.Reduce] with op.ReduceAverage.
func (x Expr) Mean(axes ...int) Expr { return x.Reduce(op.ReduceAverage, axes...) }

// ArgMax returns, as uint32, the row-major position within axes of the first
// largest element. Axes are as for [Expr.Reduce].
func (x Expr) ArgMax(axes ...int) Expr { return x.apply(op.ArgMax{Axes: axes}) }

// ArgMin is [Expr.ArgMax] for the smallest element.
func (x Expr) ArgMin(axes ...int) Expr { return x.apply(op.ArgMin{Axes: axes}) }

// CumulativeSum returns the running sum of x.
func (x Expr) CumulativeSum(o op.CumulativeSummation) Expr { return x.apply(o) }

// CumulativeProduct returns the running product of x.
func (x Expr) CumulativeProduct(o op.CumulativeProduct) Expr { return x.apply(o) }

// TopK returns the K largest or smallest elements along an axis, sorted, and their uint32 positions.
func (x Expr) TopK(o op.TopK) (values, indices Expr) { return x.applyTwo(o) }

// NonZeroCoordinates returns how many elements of x are not zero, and a row for
// each element of x, of which the first count hold their coordinates.
func (x Expr) NonZeroCoordinates() (count, coordinates Expr) {
	return x.applyTwo(op.NonZeroCoordinates{})
}
