package graph

import (
	"slices"

	"github.com/weft/weft/internal/compiler/lower"
	"github.com/weft/weft/internal/compiler/node"
)

// Grad returns, for each of xs, the gradient of the sum of y's elements. It works
// in reverse mode, so all of them together cost about what y does.
//
// y and xs have float types. An x may be an input, a parameter or any expression
// in between, and its gradient has its type and sizes. Gradients are expressions
// like any other, and fuse with what uses them.
//
// Nothing flows through integers, comparisons or rounding to whole numbers, and
// the gradient of an x that y does not depend on is zeros. Equal maxima share a
// gradient; Relu and Clip give 0 on their bounds.
func Grad(y Expr, xs ...Expr) []Expr {
	g, ok := graphOf(y, xs...)
	gradients := slices.Repeat([]Expr{{graph: g}}, len(xs))
	if !ok {
		return gradients
	}
	values := make([]*node.Value, len(xs))
	for i, x := range xs {
		if values[i] = x.value; x.value == nil {
			g.failf("Grad: xs[%d] is the zero Expr; it must come from the graph", i)
			return gradients
		}
	}
	values, err := lower.Grad(&g.nodes, y.value, nil, values)
	if err != nil {
		g.fail(err)
	}
	for i, value := range values {
		gradients[i] = g.wrap(value)
	}
	return gradients
}

// Detach returns x's value as something that [Grad] takes for a constant.
func (x Expr) Detach() Expr { return x.apply(lower.Detach{}) }
