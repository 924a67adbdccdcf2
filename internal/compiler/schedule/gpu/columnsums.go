package gpu

import (
	"slices"

	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
)

// columnSums takes long column reductions that give only their results, as the gradients of biases and the
// statistics of batch normalisation do, or returns nil. Groups share the length, and do all the reductions in one
// pass over it. A second kernel combines their results.
func (j job) columnSums(n *loop.Nest) []*emit.Launch {
	const (
		groupThreads            = 256
		runThreads              = 16 // neighbours that read one run of memory
		groupsPerMultiprocessor = 4
		shortest                = 512 // which repays the second kernel
	)
	_, perElement := emit.SplitStores(n)
	if len(perElement) > 0 || !isColumnwise(n) || j.sizeClass(n.Inner) < shortest {
		return nil
	}
	if dependent := slices.IndexFunc(n.Reductions, needsEarlierResults); dependent >= 0 {
		return j.columnSumsInTurn(n, dependent)
	}
	l := rowLayout{columnwise: true, innerLanes: 1, rowLanes: j.alignedLanes(n, n.Axes)}
	threads := j.groupThreads(min(groupThreads, j.caps.MaxSharedBytes/partialBytes(n, l.rowLanes)))
	l.rowSets = min(ceilPower(ceilDiv(j.sizeClass(n.Axes), l.rowLanes)), runThreads, threads)
	l.rowThreads = threads / l.rowSets
	across := ceilDiv(j.sizeClass(n.Axes), l.rowSets*l.rowLanes)
	perRound := l.rowThreads * usualRowVectors
	splits := min(groupsPerMultiprocessor*j.caps.Multiprocessors/across, j.sizeClass(n.Inner)/perRound)
	if splits < 2 || !j.canBind(n, len(n.Reductions)) {
		return nil
	}

	split := sym.NewIndex("split", sym.Const(splits))
	first, second := *n, *n
	first.Stores = nil
	second.Inner = []*sym.Var{split}
	second.Reductions = slices.Clone(n.Reductions)
	for i, r := range n.Reductions {
		store := scratchStore("partial results", slices.Concat(second.Inner, n.Axes), r.Result)
		first.Stores = append(first.Stores, store)
		second.Reductions[i].Body = storedElement(store)
	}
	return []*emit.Launch{j.partialColumnSums(&first, l, split), j.rowsInOneKernel(&second, j.layOutRows(&second))}
}

func needsEarlierResults(r loop.Reduction) bool { return r.Body.Contains(loop.Placeholder) }

// columnSumsInTurn does the first so many reductions before the others, as a mean comes before its variance.
func (j job) columnSumsInTurn(n *loop.Nest, count int) []*emit.Launch {
	first, rest := *n, *n
	first.Reductions = n.Reductions[:count]
	first.Stores = nil
	rest.Reductions = n.Reductions[count:]
	results := map[sym.Key]*loop.Expr{}
	for _, r := range first.Reductions {
		store := scratchStore("results", n.Axes, r.Result)
		first.Stores = append(first.Stores, store)
		results[r.Result.Key()] = storedElement(store)
	}
	readResult := func(e *loop.Expr, _ []sym.Expr) *loop.Expr { return results[e.Key()] }
	before := j.columnSums(&first)
	after := j.columnSums(rest.Rewrite(&loop.Rewriter{Leaf: readResult}))
	if before == nil || after == nil {
		return nil
	}
	return append(before, after...)
}

// partialColumnSums gives each split every so-manyth round of the length, so that the groups read neighbouring memory together.
func (j job) partialColumnSums(n *loop.Nest, l rowLayout, split *sym.Var) *emit.Launch {
	r := &rowKernel{kernelBuilder: j.newKernel(n, l.rowThreads*l.rowSets), rowLayout: l, nest: n}
	r.member = r.thread.DivInt(l.rowSets)
	r.set = r.thread.ModInt(l.rowSets)
	across := sym.Count(n.Axes).CeilDivInt(l.rowSets * l.rowLanes)
	allRounds := sym.Count(n.Inner).CeilDivInt(l.rowThreads * usualRowVectors)

	return r.eachGroup(across.Mul(split.Size), func(group sym.Expr) {
		own := group.Div(across)
		firstRow := group.Mod(across).MulInt(l.rowSets).Add(r.set).MulInt(l.rowLanes)
		row := r.bind(r.Scope().With(split, own), n.Axes, firstRow, l.rowLanes)
		var totals []*ir.Value
		for _, reduction := range n.Reductions {
			row.ComputeInvariants(reduction.Body, n.Inner)
			totals = append(totals, r.Identity(reduction.Op, reduction.Body.Type, l.rowLanes))
		}
		totals = r.Repeat(allRounds.CeilDiv(split.Size), totals, func(round sym.Expr, totals []*ir.Value) []*ir.Value {
			totals = slices.Clone(totals)
			for vector := range usualRowVectors {
				s := r.vector(row, round.Mul(split.Size).Add(own).MulInt(usualRowVectors).AddInt(vector))
				for i, reduction := range n.Reductions {
					next := s.Accumulate(reduction.Op, totals[i], reduction.Body)
					if mask := s.Mask(l.rowLanes); mask != nil {
						next = r.Select(mask, next, totals[i])
					}
					totals[i] = next
				}
			}
			return totals
		})
		for i, reduction := range n.Reductions {
			row = row.Given(reduction.Result, r.allReduceColumns(reduction.Op, totals[i]))
		}
		row.Masked(r.isZero(r.member)).Store(n.Stores...)
	})
}
