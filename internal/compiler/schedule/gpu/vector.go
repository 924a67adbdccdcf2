package gpu

import (
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/tensor"
)

const (
	vectorBits = 128 // of the widest load or store
	maxLanes   = 8   // of a vector: its elements are widened to 32 bits, and more would take too many registers
)

// access is an element that a nest reads or writes.
type access struct {
	buffer *loop.Tensor
	offset sym.Expr
}

func accessesOf(n *loop.Nest) []access {
	var all []access
	for _, read := range n.Reads() {
		all = append(all, access{read.Tensor, read.Index[0]})
	}
	for _, store := range n.Stores {
		all = append(all, access{store.Buffer, store.Offset})
	}
	return all
}

// isContiguous reports whether offset moves one element with each step of the last of vars.
func isContiguous(offset sym.Expr, vars ...*sym.Var) bool {
	return len(vars) > 0 && offset.MovesByOne(last(vars))
}

// vectorLanes returns the lanes along the last of vars that give the narrowest type in n the widest accesses.
func vectorLanes(n *loop.Nest, vars []*sym.Var) int {
	lanes := 1
	for _, a := range accessesOf(n) {
		// Bytes may hold two 4-bit elements each, and then advance by half a step.
		mayBePacked := a.buffer.Type == tensor.Uint8 && len(vars) > 0 && a.offset.DependsOn(last(vars))
		if isContiguous(a.offset, vars...) || mayBePacked {
			lanes = max(lanes, min(vectorBits/a.buffer.Type.Bits(), maxLanes))
		}
	}
	// Neighbouring threads should not write far apart, as they would with long vectors of 64-bit results.
	for _, store := range n.Stores {
		if isContiguous(store.Offset, vars...) && store.Buffer.Type.Bits() == 64 {
			lanes = min(lanes, 2*vectorBits/64)
		}
	}
	return lanes
}

// alignedLanes is vectorLanes, lessened until the last of vars is a whole number of vectors.
func (j job) alignedLanes(n *loop.Nest, vars []*sym.Var) int {
	const fewElements = 1 << 14 // not worth compiling a kernel for each alignment of a symbolic size
	if len(vars) == 0 {
		return 1
	}
	_, fixed := last(vars).Size.Int()
	elements := sym.Count(n.Axes).Mul(sym.Count(n.Inner))
	if !fixed && j.guards.AtMost(elements, fewElements) {
		return 1
	}
	return j.guards.Alignment(last(vars).Size, vectorLanes(n, vars))
}
