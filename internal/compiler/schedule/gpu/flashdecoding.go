package gpu

import (
	"slices"

	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/ir/maths"
)

// Flash-decoding is split-K for attention. When few queries meet many keys, several
// groups each take a share of the keys, and a second kernel merges their softmaxes.

// The stores of the first kernel.
const (
	splitOutputStore = iota // the weighted values, not yet divided
	splitMaxStore
	splitSumStore
)

// keySplits returns how many groups should share the keys of a block of queries,
// if a multiprocessor wants so many resident groups.
func (a *attention) keySplits(resident int) int {
	const minKeys = 256 // in a split
	const maxSplits = 16
	if a.guards.AtMost(a.Key.Size, 2*minKeys) || !a.guards.AtMost(a.Query.Size, wgmmaRows) {
		return 1
	}
	toFill := resident * a.caps.Multiprocessors / a.sizeClass(a.Batch)
	return floorPower(min(toFill, a.guards.Class(a.Key.Size)/minKeys, maxSplits))
}

func (a *attention) flashDecoding(splits int, build func(*attention) *emit.Launch) []*emit.Launch {
	split := sym.NewIndex("split", sym.Const(splits))
	rows := slices.Concat([]*sym.Var{split}, a.Batch, []*sym.Var{a.Query})
	nest := *a.nest
	nest.Stores = []loop.Store{
		splitOutputStore: scratchStore("partial outputs", append(slices.Clone(rows), a.Feature), a.Result),
		splitMaxStore:    scratchStore("row maxima", rows, a.Result),
		splitSumStore:    scratchStore("row sums", rows, a.Result),
	}
	partial := *a
	partial.nest = &nest
	partial.split = split

	output := storedElement(nest.Stores[splitOutputStore])
	rowMax := storedElement(nest.Stores[splitMaxStore])
	rowSum := storedElement(nest.Stores[splitSumStore])
	highest := loop.Reduce(ir.Max, sym.Consts(splits), func(other []sym.Expr) *loop.Expr {
		return rowMax.Substitute(sym.Bindings{split: other[0]})
	})
	correction := loop.Call(maths.Exp2, rowMax.Sub(highest).Times(a.log2Scale()))
	merge := func(e *loop.Expr) *loop.Expr {
		return loop.Reduction{Op: ir.Add, Body: correction.Mul(e)}.Fold([]*sym.Var{split})
	}
	merged := merge(output).Div(merge(rowSum))
	return []*emit.Launch{build(&partial), a.elementWise(a.nest.StoresWith(a.Axes(), a.Result, merged))}
}

// outputStores returns the stores that are done for each feature.
func (a *attention) outputStores() []loop.Store {
	if a.split != nil {
		return a.nest.Stores[splitOutputStore:][:1]
	}
	return a.nest.Stores
}

// storeSplitState stores the softmax state of the row that scope binds.
func (a *attention) storeSplitState(scope *emit.Scope, rowMax, rowSum *ir.Value) {
	scope.Given(a.Result, rowMax).Store(a.nest.Stores[splitMaxStore])
	scope.Given(a.Result, rowSum).Store(a.nest.Stores[splitSumStore])
}
