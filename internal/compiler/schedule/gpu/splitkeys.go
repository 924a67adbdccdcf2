package gpu

import (
	"math"
	"slices"

	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/ir/maths"
	"github.com/weft/weft/tensor"
)

// keyParts returns how many groups should share the keys of a block of queries.
// There are more than one when few queries meet many keys, as in decoding.
func (a *attention) keyParts() int {
	const leastKeys, mostParts = 256, 16
	if a.guards.AtMost(a.Key.Size, 2*leastKeys) || !a.guards.AtMost(a.Query.Size, groupRows) {
		return 1
	}
	return floorPower(min(a.caps.Multiprocessors/a.class(a.Batch), a.guards.Class(a.Key.Size)/leastKeys, mostParts))
}

// inParts has each part store its sums and its tally, and a second kernel weigh the parts against each other.
func (a *attention) inParts(parts int, build func(*attention) *emit.Launch) []*emit.Launch {
	part := sym.NewIndex("part", sym.Const(parts))
	scratch := func(name string, axes ...*sym.Var) loop.Store {
		axes = slices.Concat([]*sym.Var{part}, a.Batch, axes)
		return loop.Store{
			Buffer: loop.NewBuffer(name, tensor.Float32, sym.Count(axes)), Value: a.Result,
			Offset: sym.Flatten(sym.Exprs(axes), sym.Sizes(axes)),
		}
	}
	sums, peaks, totals := scratch("partial sums", a.Query, a.Feature), scratch("peaks", a.Query), scratch("totals", a.Query)
	partial, nest := *a, *a.nest
	partial.nest, partial.part, nest.Stores = &nest, part, []loop.Store{sums, peaks, totals}

	over := func(op ir.Op, e *loop.Expr) *loop.Expr { return loop.Reduction{Op: op, Body: e}.Fold([]*sym.Var{part}) }
	read := func(s loop.Store) *loop.Expr { return s.Buffer.At(s.Offset) }
	highest := loop.Reduce(ir.Max, sym.Consts(parts), func(other []sym.Expr) *loop.Expr {
		return read(peaks).Substitute(sym.Bindings{part: other[0]})
	})
	factor, _ := a.scale()
	weight := loop.Call(maths.Exp2, read(peaks).Sub(highest).Times(factor*math.Log2E))
	whole := over(ir.Add, weight.Mul(read(sums))).Div(over(ir.Add, weight.Mul(read(totals))))
	return []*emit.Launch{build(&partial), a.elementWise(a.nest.StoresWith(a.Axes(), a.Result, whole))}
}

// storeTally stores the peak and the total of each of a thread's rows.
func (s *sweep) storeTally(row sym.Expr, peaks, totals [2]*ir.Value) {
	k := s.kernel
	for half := range 2 {
		scope := k.bind(s.scope, s.q.outer, s.first.Add(row).Add(k.stripRow(half)), 1).Masked(k.isZero(k.thread.ModInt(4)))
		scope.Given(s.Result, peaks[half]).Store(s.nest.Stores[1])
		scope.Given(s.Result, totals[half]).Store(s.nest.Stores[2])
	}
}
