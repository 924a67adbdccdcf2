package gpu

import (
	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
)

// groupWork estimates the instructions of one group of a launch, as if that did all of n, or returns 0.
// Back ends size their submissions by it, so it must grow with the loops whose lengths are parameters.
func groupWork(n *loop.Nest, l *emit.Launch) sym.Expr {
	const perScore = 3 // for each feature: two multiply-adds, and a share of the softmax
	var perPoint sym.Expr
	switch {
	case n.Repetition != nil:
		return sym.Expr{}
	case n.Attention != nil:
		perPoint = n.Attention.Key.Size.MulInt(perScore)
	case n.Product != nil:
		perPoint = sym.Count(n.Product.Depth)
	default:
		perPoint = emit.Cost(n)
	}
	return perPoint.Mul(sym.Count(n.Points()).CeilDiv(sym.Product(l.Groups[:])))
}
