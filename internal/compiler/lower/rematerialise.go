package lower

import (
	"slices"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
)

// The most that a reader does again, and the shortest axis along which that saves memory. These are judgements.
const (
	rematerialisedParts = 48
	rematerialisedDepth = 6
	shortestBroadcast   = 64
)

// rematerialised returns x as a tensor that is never stored, if a little arithmetic gives it from far smaller
// ones, and otherwise x. The gradient that a loss sends to its log-probabilities is such: it is one number a row.
func rematerialised(x *loop.Tensor) *loop.Tensor {
	if x.Rank() < 2 || sym.AtMost(x.Shape[x.Rank()-1], sym.Const(shortestBroadcast-1)) {
		return x
	}
	axes := sym.NewIndices("i", x.Shape)
	along := axes[len(axes)-1]
	e := x.At(sym.Exprs(axes)...)
	for range rematerialisedDepth {
		parts, isCheap := 0, true
		var large []*loop.Expr
		e.Walk(func(part *loop.Expr) {
			parts++
			isCheap = isCheap && part.Kind != loop.Fold && part.Kind != loop.Function
			if part.Kind == loop.Element && part.DependsOn(along) {
				large = append(large, part)
			}
		})
		if !isCheap || parts > rematerialisedParts || slices.ContainsFunc(large, isInMemory) {
			return x
		}
		if len(large) == 0 {
			return loop.Inline(x.Type, x.Shape, func(i []sym.Expr) *loop.Expr { return e.Substitute(sym.Bind(axes, i)) })
		}
		for _, read := range large {
			def := read.Tensor.Def.(*loop.Mapping)
			e = loop.Replacing(read, def.Body.Substitute(sym.Bind(def.Axes, read.Index))).Expr(e)
		}
	}
	return x
}

func isInMemory(read *loop.Expr) bool {
	_, isMapping := read.Tensor.Def.(*loop.Mapping)
	return !isMapping || read.Tensor.Strides != nil
}
