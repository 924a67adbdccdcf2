package gpu

import (
	"slices"

	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
)

// operand is one side of a product: a matrix of outer by depth, each flattened.
// A convolution's input is one whose value reads a shifted, masked element.
type operand struct {
	value        *loop.Expr
	outer, depth []*sym.Var
	transposed   bool // its memory runs along outer
}

func newOperand(value *loop.Expr, outer, depth []*sym.Var) operand {
	o := operand{value: value, outer: outer, depth: depth}
	runs := func(vars []*sym.Var) (found bool) {
		value.Walk(func(e *loop.Expr) {
			found = found || e.Kind == loop.Element && e.DependsOn(outer...) && e.DependsOn(depth...) && runsAlong(e.Index[0], vars...)
		})
		return found
	}
	o.transposed = runs(outer) && !runs(depth)
	return o
}

// orderOuter puts the outer indices in the order of the operand's memory, where
// they may then be one axis. The order of a result's rows costs nothing.
func (o *operand) orderOuter() {
	element, _, plain := o.value.Read()
	strides := map[*sym.Var]int{}
	for _, v := range o.outer {
		if !plain {
			return
		}
		step, _, linear := element.Index[0].Linear(v)
		strides[v], plain = step.Int()
		plain = plain && linear && strides[v] > 0
	}
	if plain && !o.transposed {
		o.outer = slices.SortedStableFunc(slices.Values(o.outer), func(v, w *sym.Var) int { return strides[w] - strides[v] })
	}
}

// orient swaps a pair between the orders (outer, depth) and (across memory, along memory).
func orient[T any](o operand, first, second T) (T, T) {
	if o.transposed {
		return second, first
	}
	return first, second
}

// at returns the scope of lanes elements along memory, from a multiple of lanes.
func (o operand) at(k *kernel, s *emit.Scope, outer, depth sym.Expr, lanes int) *emit.Scope {
	outerLanes, depthLanes := orient(o, 1, lanes)
	return k.bind(k.bind(s, o.outer, outer, outerLanes), o.depth, depth, depthLanes)
}

// load is the load hook. It computes lanes elements along memory, with zeros outside the matrix.
func (o operand) load(k *kernel, s *emit.Scope, outer, depth sym.Expr, lanes int) *ir.Value {
	s = o.at(k, s, outer, depth, lanes)
	value := k.Splat(s.Value(o.value), lanes)
	element, _, plain := o.value.Read()
	if mask := s.Mask(lanes); mask != nil && (!plain || slices.ContainsFunc(slices.Concat(o.outer, o.depth), func(v *sym.Var) bool { return !element.DependsOn(v) })) {
		return k.Select(mask, value, k.Bits(value.Type, 0))
	}
	return value // A masked load is zero already.
}
