package layout

import (
	"cmp"
	"math"
	"slices"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
)

const (
	// shortestVector is the least that splitting leaves of the innermost loop: the float32 lanes of AVX2.
	shortestVector = 8
	// nominalSize stands for every symbolic size where only an order is wanted. It has
	// many divisors, so that sizes which are quotients come out whole.
	nominalSize = 60
)

// indexList picks one of a nest's lists of indices.
type indexList func(*loop.Nest) *[]*sym.Var

var (
	productLists = []indexList{
		func(n *loop.Nest) *[]*sym.Var { return &n.Product.Batch },
		func(n *loop.Nest) *[]*sym.Var { return &n.Product.Rows },
		func(n *loop.Nest) *[]*sym.Var { return &n.Product.Columns },
		func(n *loop.Nest) *[]*sym.Var { return &n.Product.Depth },
	}
	plainLists = []indexList{
		func(n *loop.Nest) *[]*sym.Var { return &n.Axes },
		func(n *loop.Nest) *[]*sym.Var { return &n.Inner },
	}
)

// ArrangeLoops interchanges a nest's loops into the order of memory, splits them where that
// saves divisions, and coalesces neighbours. A product's loops are only coalesced.
func ArrangeLoops(n *loop.Nest) *loop.Nest {
	if n.Product != nil {
		for _, list := range productLists {
			n = reindex(n, list, loop.CoalesceIndices)
		}
		return n
	}
	split := func(vars []*sym.Var, exprs []sym.Expr) ([]*sym.Var, sym.Bindings) {
		return loop.SplitIndex(vars, exprs, shortestVector)
	}
	for _, list := range plainLists {
		offsets := append([]sym.Expr{n.Stores[0].Offset}, readOffsets(n)...)
		vars := *list(n)
		*list(n) = loop.Pick(vars, memoryOrder(vars, offsets))
		n = reindex(n, list, split)
		n = reindex(n, list, loop.CoalesceIndices)
	}
	return n
}

// reindex applies step to one of n's lists until it finds nothing more to do.
func reindex(n *loop.Nest, list indexList, step func([]*sym.Var, []sym.Expr) ([]*sym.Var, sym.Bindings)) *loop.Nest {
	for len(*list(n)) > 0 {
		vars, old := step(*list(n), n.IndexExprs())
		if old == nil {
			break
		}
		n = n.Rewrite(&loop.Rewriter{Bindings: old})
		*list(n) = vars
	}
	return n
}

// nominal evaluates e with nominalSize for each size, the index at at position, and all other indices at 0.
func nominal(e sym.Expr, at *sym.Var, position int) int {
	return e.Eval(func(v *sym.Var) int {
		switch {
		case v == at || isCoordinateOf(v, at):
			return position
		case v.IsIndex():
			return 0
		}
		return nominalSize
	})
}

// isCoordinateOf reports whether v is an index that is computed from that one alone, as those of a resampling are.
func isCoordinateOf(v, index *sym.Var) bool {
	data, isComputed := v.Data.(*loop.Expr)
	return isComputed && slices.Equal(data.Indices(), []*sym.Var{index}) && !data.Contains(loop.Element)
}

// readOffsets returns the offsets that n reads, those of the largest buffers first.
func readOffsets(n *loop.Nest) []sym.Expr {
	reads := n.Reads()
	slices.SortStableFunc(reads, func(a, b *loop.Expr) int {
		return cmp.Compare(nominal(b.Tensor.Count(), nil, 0), nominal(a.Tensor.Count(), nil, 0))
	})
	offsets := make([]sym.Expr, len(reads))
	for i, read := range reads {
		offsets[i] = read.Index[0]
	}
	return offsets
}

// memoryOrder returns the positions of vars from outermost to innermost, as
// they move through the first of offsets that all of them move.
func memoryOrder(vars []*sym.Var, offsets []sym.Expr) []int {
	order := loop.RowMajor(len(vars))
	for _, offset := range offsets {
		strides := make([]float64, len(vars))
		for i, v := range vars {
			strides[i] = meanStride(offset, v)
		}
		if !slices.Contains(strides, 0) {
			slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(strides[b], strides[a]) })
			break
		}
	}
	return order
}

// meanStride returns how far a step of v moves offset. An index that takes no step counts as outermost.
func meanStride(offset sym.Expr, v *sym.Var) float64 {
	last := nominal(v.Size, nil, 0) - 1
	if last <= 0 {
		return math.Inf(1)
	}
	distance := nominal(offset, v, last) - nominal(offset, v, 0)
	return math.Abs(float64(distance)) / float64(last)
}
