package cpu

import (
	"maps"
	"slices"

	"github.com/weft/weft/internal/compiler/layout"
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
)

// leastPointsToFix is the least work, in points of the other indices, that repays a kernel for one value of a size.
const leastPointsToFix = 1024

// withShortAxisFixed returns n with numbers for the symbolic sizes of the index that vectors would run along,
// if that is now too short to fill them. Its loops can then merge as if the sizes were fixed. Otherwise it returns nil.
func withShortAxisFixed(n *loop.Nest, guards *sym.Guards) *loop.Nest {
	indices := slices.Concat(n.Inner, n.Axes)
	if len(n.Inner) > 0 && vectorisesAlongRows(n) {
		indices = slices.Concat(n.Axes, n.Inner)
	}
	if len(indices) < 2 {
		return nil
	}
	length, others := last(indices).Size, sym.Count(indices[:len(indices)-1])
	if _, isFixed := length.Int(); isFixed || sym.AtMost(others, sym.Const(leastPointsToFix)) {
		return nil
	}
	if !guards.AtMost(length, longestJoined) || guards.AtMost(others, leastPointsToFix) || guards.AtMost(length, 0) {
		return nil
	}
	sizes := sym.Bindings{}
	for a := range length.Atoms() {
		if a.Var == nil {
			continue
		}
		// Each value gets a kernel, so there must be few.
		if !a.Expr().IsNonNegative() || !guards.AtMost(a.Expr(), longestJoined) {
			return nil
		}
		sizes[a.Var] = sym.Const(smallValue(a.Expr(), guards))
	}
	return layout.ArrangeLoops(withSizes(n, sizes))
}

// smallValue returns the value of a size that is known to be small, and guards it.
func smallValue(size sym.Expr, guards *sym.Guards) int {
	value := 0
	for !guards.AtMost(size, value) {
		value++
	}
	return value
}

// withSizes returns n with numbers for some symbolic sizes.
func withSizes(n *loop.Nest, sizes sym.Bindings) *loop.Nest {
	bindings := maps.Clone(sizes)
	resized := func(indices []*sym.Var) []*sym.Var {
		indices = slices.Clone(indices)
		for i, index := range indices {
			indices[i] = sym.NewIndex(index.Name, sizes.Apply(index.Size))
			bindings[index] = indices[i].Expr()
		}
		return indices
	}
	axes, inner := resized(n.Axes), resized(n.Inner)
	keep := func(*loop.Expr, []sym.Expr) *loop.Expr { return nil } // With a Leaf, every part is visited.
	n = n.Rewrite(&loop.Rewriter{Bindings: bindings, Leaf: keep})
	n.Axes = sym.Varying(axes)
	n.Inner = sym.Varying(inner)
	// A reduction of one term is that term.
	for len(n.Inner) == 0 && len(n.Reductions) > 0 {
		first := n.Reductions[0]
		n.Reductions = n.Reductions[1:]
		n = n.Rewrite(loop.Replacing(first.Result, first.Body))
	}
	return n
}
