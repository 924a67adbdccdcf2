package compiler

import (
	"slices"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
)

// This is loop fusion for the bodies of recurrences, where a launch costs more than its work. A cell's new
// states, and their copies into the state and the results, become one nest. So does the gradient of a cell.

// mostGates are those of an LSTM.
const mostGates = 4

// stepFuser merges the nests of one plan's recurrences.
type stepFuser struct {
	*Plan
	bufferLimit int
	readers     map[*loop.Tensor]int // how many nests read each buffer
}

func (p *Plan) mergeRecurrentSteps(bufferLimit int) {
	if !slices.ContainsFunc(p.Run, func(step Step) bool { return step.Body != nil }) {
		return
	}
	f := &stepFuser{Plan: p, bufferLimit: bufferLimit, readers: map[*loop.Tensor]int{}}
	for _, n := range Nests(p.Run) {
		f.count(n, 1)
	}
	for i, step := range p.Run {
		nests := Nests(step.Body)
		cell := cellAxes(nests)
		var body []*loop.Nest
		for _, n := range nests {
			if !f.joinEarlier(body, n, cell) && !f.elideCopy(body, n) {
				body = append(body, n)
			}
		}
		p.Run[i].Body = nil
		for _, n := range body {
			p.Run[i].Body = append(p.Run[i].Body, Step{Nest: n})
		}
	}
}

func buffersRead(n *loop.Nest) (buffers []*loop.Tensor) {
	for _, read := range n.Reads() {
		if !slices.Contains(buffers, read.Tensor) {
			buffers = append(buffers, read.Tensor)
		}
	}
	return buffers
}

// count adds n to the readers of its buffers, or with -1 takes it away.
func (f *stepFuser) count(n *loop.Nest, change int) {
	for _, buffer := range buffersRead(n) {
		f.readers[buffer] += change
	}
}

// joinEarlier merges n into the first nest of a body that can take it, and reports whether there was one.
func (f *stepFuser) joinEarlier(body []*loop.Nest, n *loop.Nest, cell []*sym.Var) bool {
	first := len(body) - 1
	for first > 0 && !dependent(body[first], n) {
		first--
	}
	for at := max(first, 0); at < len(body); at++ {
		both := merged(body[at], n)
		if both == nil {
			both = merged(byGates(body[at], cell), byGates(n, cell))
		}
		if both != nil && f.replace(body[at], n, both) {
			body[at] = both
			return true
		}
	}
	return false
}

// replace drops the stores of both that only its two parts read. It reports whether one kernel can do the rest.
func (f *stepFuser) replace(first, second, both *loop.Nest) bool {
	recount := func(change int) {
		f.count(first, -change)
		f.count(second, -change)
	}
	recount(1)
	ownReads := buffersRead(both)
	isDead := func(store loop.Store) bool {
		_, housed := f.Homes[store.Buffer]
		return !housed && f.readers[store.Buffer] == 0 && !slices.Contains(ownReads, store.Buffer)
	}
	if live := slices.DeleteFunc(slices.Clone(both.Stores), isDead); len(live) > 0 {
		both.Stores = live
	}
	if len(both.Stores) > mostStores || !canBind(both, f.bufferLimit) {
		recount(-1)
		return false
	}
	f.count(both, 1)
	return true
}

// elideCopy has a product that ends a body store where n would copy its result to, if nothing else needs that.
func (f *stepFuser) elideCopy(body []*loop.Nest, n *loop.Nest) bool {
	if len(body) == 0 || len(body[len(body)-1].Stores) != 1 || !storesEveryPoint(n) {
		return false
	}
	last := body[len(body)-1]
	from, to := last.Stores[0].Buffer, n.Stores[0].Buffer
	if last.Product == nil || !isWholeCopy(n, from) {
		return false
	}
	fillsResult := sym.Count(last.Points()).Equal(from.Count())
	_, housed := f.Homes[from]
	if !fillsResult || housed || f.readers[from] > 1 || slices.Contains(last.Buffers(), to) {
		return false
	}
	last.Stores[0].Buffer = to
	return true
}

// dependent reports whether either of two nests uses a buffer that the other writes.
func dependent(a, b *loop.Nest) bool {
	writesFor := func(writer, user *loop.Nest) bool {
		used := user.Buffers()
		return slices.ContainsFunc(writer.Stores, func(s loop.Store) bool { return slices.Contains(used, s.Buffer) })
	}
	return writesFor(a, b) || writesFor(b, a)
}

// storesEveryPoint reports whether n is element-wise, with a place of its own for each point.
func storesEveryPoint(n *loop.Nest) bool {
	scatters := slices.ContainsFunc(n.Stores, func(s loop.Store) bool { return s.When != nil || loop.IsComputed(s.Offset) })
	return isElementWise(n) && len(n.Reductions) == 0 && !scatters
}

// cellAxes returns the axes of a body's state: those of its smallest element-wise nest that has the shortest rows.
// They are nil if it has none.
func cellAxes(body []*loop.Nest) (cell []*sym.Var) {
	width := func(axes []*sym.Var) sym.Expr { return axes[len(axes)-1].Size }
	for _, n := range body {
		switch {
		case !storesEveryPoint(n) || len(n.Axes) == 0:
		case cell == nil:
			cell = n.Axes
		case sym.Count(n.Axes).Equal(sym.Count(cell)):
			if len(n.Axes) > 1 && sym.AtMost(width(n.Axes), width(cell)) {
				cell = n.Axes
			}
		case sym.AtMost(sym.Count(n.Axes), sym.Count(cell)):
			cell = n.Axes
		}
	}
	return cell
}

// byGates returns a nest that has several gates side by side in each row as one over the cell, which stores
// each gate. It returns any other as it is.
func byGates(n *loop.Nest, cell []*sym.Var) *loop.Nest {
	if cell == nil || !storesEveryPoint(n) {
		return n
	}
	ratio, isExact := sym.Count(n.Axes).DivExactly(sym.Count(cell))
	gates, isFixed := ratio.Int()
	if !isExact || !isFixed || gates < 2 || gates > mostGates {
		return n
	}
	lines, column := cell[:len(cell)-1], cell[len(cell)-1]
	line := sym.Flatten(sym.Exprs(lines), sym.Sizes(lines))
	split := &loop.Nest{Name: n.Name, Axes: cell, Step: n.Step}
	for gate := range gates {
		position := line.MulInt(gates).AddInt(gate).Mul(column.Size).Add(column.Expr())
		point := sym.Unflatten(position, sym.Sizes(n.Axes))
		split.Stores = append(split.Stores, n.Rewrite(&loop.Rewriter{Bindings: sym.Bind(n.Axes, point)}).Stores...)
	}
	return split
}

// merged returns one nest that does first and then second, or nil unless
// each point of second depends on just the same point of first.
func merged(first, second *loop.Nest) *loop.Nest {
	if !storesEveryPoint(first) || !storesEveryPoint(second) || !sym.Count(first.Axes).Equal(sym.Count(second.Axes)) {
		return nil
	}
	axes := first.Axes
	if len(second.Axes) > len(axes) {
		axes = second.Axes
	}
	first = over(first, axes)
	second = over(second, axes)
	if conflicts(first, second) || conflicts(second, first) {
		return nil
	}
	second = second.Rewrite(&loop.Rewriter{Leaf: func(e *loop.Expr, _ []sym.Expr) *loop.Expr {
		if i := storeOf(first, e); i >= 0 {
			return first.Stores[i].Value.Cast(e.Tensor.Type)
		}
		return nil
	}})
	first.Stores = append(first.Stores, second.Stores...)
	return first
}

// storeOf returns the position of n's store to the element that e reads, or -1.
func storeOf(n *loop.Nest, e *loop.Expr) int {
	return slices.IndexFunc(n.Stores, func(s loop.Store) bool { return s.Buffer == e.Tensor && s.Offset.Equal(e.Index[0]) })
}

// over returns a copy of n that counts its points, in the same order, with other indices.
func over(n *loop.Nest, axes []*sym.Var) *loop.Nest {
	point := sym.Unflatten(sym.Flatten(sym.Exprs(axes), sym.Sizes(axes)), sym.Sizes(n.Axes))
	if sym.EqualAll(sym.Sizes(axes), sym.Sizes(n.Axes)) {
		point = sym.Exprs(axes)
	}
	moved := n.Rewrite(&loop.Rewriter{Bindings: sym.Bind(n.Axes, point)})
	moved.Axes = axes
	return moved
}

// conflicts reports whether other writes a buffer that writer writes, or reads it at another point.
func conflicts(writer, other *loop.Nest) bool {
	reads := other.Reads()
	for _, store := range writer.Stores {
		writesToo := func(s loop.Store) bool { return s.Buffer == store.Buffer }
		readsElsewhere := func(e *loop.Expr) bool { return e.Tensor == store.Buffer && storeOf(writer, e) < 0 }
		if slices.ContainsFunc(other.Stores, writesToo) || slices.ContainsFunc(reads, readsElsewhere) {
			return true
		}
	}
	return false
}
