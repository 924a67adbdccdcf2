package gpu

import (
	"slices"

	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
)

// rowSplits returns how many groups should share each row. There are more than
// one when the rows are so few and long that most multiprocessors would idle.
func (j job) rowSplits(n *loop.Nest, l rowLayout) int {
	const (
		minVectors              = 16 // of a thread in one split
		minSplits               = 4  // that repay the further kernels
		groupsPerMultiprocessor = 4
	)
	groups := sym.Count(n.Axes).CeilDivInt(l.rowSets * l.rowLanes)
	vectors := j.sizeClass(n.Inner) / (l.rowThreads * l.innerLanes)
	if vectors < minSplits*minVectors || !j.guards.AtMost(groups, j.caps.Multiprocessors/2) {
		return 1
	}
	toFill := groupsPerMultiprocessor * j.caps.Multiprocessors / j.guards.Class(groups)
	return floorPower(min(vectors/minVectors, toFill, j.guards.Class(n.Inner[0].Size)))
}

// splitRows is the two-pass reduction. Each reduction gets a kernel for the
// splits and one that combines them, and then the stores are done element by element.
func (j job) splitRows(n *loop.Nest, l rowLayout, splits int) []*emit.Launch {
	// The outermost index of a row is cut, between whole vectors.
	cut := n.Inner[0]
	unit := j.guards.Alignment(cut.Size, maxLanes)
	if len(n.Inner) > 1 {
		unit = 1
	}
	split := sym.NewIndex("split", sym.Const(splits))
	within := sym.NewIndex(cut.Name, cut.Size.CeilDivInt(unit*splits).MulInt(unit))
	position := split.Expr().Mul(within.Size).Add(within.Expr())
	inside := loop.Below(position.DivInt(unit), cut.Size.DivInt(unit))

	var launches []*emit.Launch
	// reduce adds a kernel that reduces body into scratch memory, and returns the element there.
	reduce := func(op ir.Op, axes, inner []*sym.Var, body *loop.Expr) *loop.Expr {
		result := loop.NewPlaceholder(body.Type, axes)
		store := scratchStore("partial results", axes, result)
		step := &loop.Nest{Name: n.Name, Step: n.Step, Axes: axes, Inner: inner, Stores: []loop.Store{store}}
		step.Reductions = []loop.Reduction{{Op: op, Body: body, Result: result}}
		launches = append(launches, j.rowsInOneKernel(step, j.layOutRows(step)))
		return storedElement(store)
	}
	results := map[sym.Key]*loop.Expr{}
	readResult := func(e *loop.Expr, _ []sym.Expr) *loop.Expr { return results[e.Key()] }
	for _, r := range n.Reductions {
		inSplit := loop.Rewriter{Bindings: sym.Bindings{cut: position}, Leaf: readResult}
		body := loop.If(inside, inSplit.Expr(r.Body), loop.Identity(r.Op, r.Body.Type))
		axes := slices.Concat([]*sym.Var{split}, n.Axes)
		inner := slices.Concat([]*sym.Var{within}, n.Inner[1:])
		partial := reduce(r.Op, axes, inner, body)
		results[r.Result.Key()] = reduce(r.Op, n.Axes, []*sym.Var{split}, partial)
	}

	finish := func(axes []*sym.Var, stores []loop.Store) {
		if len(stores) > 0 {
			step := &loop.Nest{Name: n.Name, Step: n.Step, Axes: axes, Stores: stores}
			launches = append(launches, j.elementWise(step.Rewrite(&loop.Rewriter{Leaf: readResult})))
		}
	}
	elements := slices.Concat(n.Axes, n.Inner)
	if l.columnwise {
		elements = slices.Concat(n.Inner, n.Axes)
	}
	perRow, perElement := emit.SplitStores(n)
	finish(n.Axes, perRow)
	finish(elements, perElement)
	return launches
}

// scratchStore returns a store of value to new scratch memory that has the given axes.
func scratchStore(name string, axes []*sym.Var, value *loop.Expr) loop.Store {
	return loop.Store{
		Buffer: loop.NewBuffer(name, value.Type, sym.Count(axes)),
		Offset: sym.Flatten(sym.Exprs(axes), sym.Sizes(axes)),
		Value:  value,
	}
}

// storedElement returns the element that s writes, for a later kernel to read.
func storedElement(s loop.Store) *loop.Expr { return s.Buffer.At(s.Offset) }
