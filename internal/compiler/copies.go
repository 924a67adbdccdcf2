package compiler

import (
	"slices"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
)

// This file is copy elision for a backward pass, which has copies that fusion cannot see to be needless.

// piece is a buffer that a nest copies whole into some columns of its result.
type piece struct {
	buffer      *loop.Tensor
	left, width int
}

// storePiecesInPlace has the gradient of attention store dQ, dK and dV side by side, where one layer has
// given the queries, keys and values. The gradient of that layer's split then has nothing to do.
func (p *Plan) storePiecesInPlace() {
	uses := usesOf(p.Run)
	for at, step := range p.Run {
		pieces := piecesOf(step.Nest)
		if pieces == nil {
			continue
		}
		whole := step.Nest.Stores[0].Buffer
		isPinned := func(x piece) bool { return !p.canMove(x.buffer, at, uses) }
		if !p.isPlainTemporary(whole, uses) || slices.ContainsFunc(pieces, isPinned) {
			continue
		}
		rowLength := step.Nest.Axes[1].Size
		for _, x := range pieces {
			stores := p.Run[uses.writes[x.buffer][0]].Nest.Stores
			store := &stores[slices.IndexFunc(stores, func(s loop.Store) bool { return s.Buffer == x.buffer })]
			store.Buffer = whole
			store.Offset = store.Offset.DivInt(x.width).Mul(rowLength).Add(store.Offset.ModInt(x.width)).AddInt(x.left)
		}
		p.Run[at] = Step{}
	}
	p.dropEmptySteps()
}

// canMove reports whether a temporary has one reader, and is written by a gradient of attention.
func (p *Plan) canMove(buffer *loop.Tensor, reader int, uses uses) bool {
	isOther := func(at int) bool { return at != reader }
	if !p.isPlainTemporary(buffer, uses) || slices.ContainsFunc(uses.reads[buffer], isOther) {
		return false
	}
	writer := p.Run[uses.writes[buffer][0]].Nest
	return writer != nil && writer.Attention != nil && writer.Attention.Gradient != nil
}

// piecesOf returns the pieces of a nest over rows and columns that does nothing but copy them, or nil.
func piecesOf(n *loop.Nest) (pieces []piece) {
	if n == nil || !storesEveryPoint(n) || len(n.Axes) != 2 || len(n.Stores) != 1 || !storesInOrder(n) {
		return nil
	}
	row, column := n.Axes[0], n.Axes[1]
	store := n.Stores[0]
	edges := columnEdges(n)
	for i := 1; i < len(edges); i++ {
		x := piece{left: edges[i-1], width: edges[i] - edges[i-1]}
		within := sym.NewIndex("column", sym.Const(x.width))
		value := withoutZeros(store.Value.Substitute(sym.Bindings{column: within.Expr().AddInt(x.left)}))
		if value.Kind != loop.Element || !value.Index[0].Equal(row.Expr().MulInt(x.width).Add(within.Expr())) {
			return nil
		}
		x.buffer = value.Tensor
		isRepeated := slices.ContainsFunc(pieces, func(other piece) bool { return other.buffer == x.buffer })
		if isRepeated || x.buffer.Type != store.Buffer.Type || !x.buffer.Count().Equal(row.Size.MulInt(x.width)) {
			return nil
		}
		pieces = append(pieces, x)
	}
	return pieces
}

// columnEdges returns the columns at which a condition of n changes, with the first and the end, in order.
func columnEdges(n *loop.Nest) []int {
	column := n.Axes[1]
	end, isFixed := column.Size.Int()
	if !isFixed {
		return nil
	}
	edges := []int{0, end}
	n.Walk(func(e *loop.Expr) {
		if e.Kind != loop.NonNegative {
			return
		}
		if edge, ok := column.Expr().Sub(e.Index[0]).Int(); ok { // column >= edge
			edges = append(edges, min(max(edge, 0), end))
		} else if last, ok := column.Expr().Add(e.Index[0]).Int(); ok { // column <= last
			edges = append(edges, min(max(last+1, 0), end))
		}
	})
	slices.Sort(edges)
	return slices.Compact(edges)
}

// withoutZeros returns what e adds zeros to, or e.
func withoutZeros(e *loop.Expr) *loop.Expr {
	if e.Kind != loop.Arithmetic || e.Op != ir.Add {
		return e
	}
	isZero := func(x *loop.Expr) bool { return x.Kind == loop.Literal && x.Bits == 0 }
	a, b := withoutZeros(e.Args[0]), withoutZeros(e.Args[1])
	switch {
	case isZero(a):
		return b
	case isZero(b):
		return a
	}
	return e
}

// isWholeCopy is isCopy for a nest that copies every element, into a buffer of the same type and size.
func isWholeCopy(n *loop.Nest, from *loop.Tensor) bool {
	if !isCopy(n, from) {
		return false
	}
	to := n.Stores[0].Buffer
	return from.Type == to.Type && from.Count().Equal(to.Count()) && to.Count().Equal(sym.Count(n.Axes))
}

// propagateCopies drops each copy of one whole temporary into another, and has its readers read the first.
// Such a copy is left where a convolution asks for the layout that its operand turns out to have.
func (p *Plan) propagateCopies() {
	uses := usesOf(p.Run)
	isOpaque := func(at int) bool {
		n := p.Run[at].Nest
		return n == nil || n.External != nil || n.Repetition != nil
	}
	for at := range p.Run {
		n := p.Run[at].Nest
		if n == nil || !storesEveryPoint(n) || n.Stores[0].Value.Kind != loop.Element {
			continue
		}
		from, to := n.Stores[0].Value.Tensor, n.Stores[0].Buffer
		if !isWholeCopy(n, from) || !storesInOrder(n) {
			continue
		}
		if !p.isPlainTemporary(from, uses) || !p.isPlainTemporary(to, uses) || slices.ContainsFunc(uses.reads[to], isOpaque) {
			continue
		}
		for _, reader := range slices.Compact(uses.reads[to]) {
			p.Run[reader].Nest = readingThrough(p.Run[reader].Nest, to, from)
		}
		p.Run[at] = Step{}
	}
	p.dropEmptySteps()
}
