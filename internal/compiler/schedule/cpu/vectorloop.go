package cpu

import (
	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/tensor"
)

const (
	// functionInstructions is roughly the length of one function of package maths, such as exp.
	functionInstructions = 20
	// maxUnrolledLanes and maxUnrolledInstructions bound the code of one turn of a vector loop.
	maxUnrolledLanes        = 64
	maxUnrolledInstructions = 400
	// turnsToHideTail is how many turns make the time of a loop's remainder unimportant.
	turnsToHideTail = 8
	// longestJoined is the longest index that shares a vector with the one before it.
	// Joined indices may need a gather, which a longer one does not repay.
	longestJoined = 4
)

// instructionCount returns roughly how many instructions a nest's code has for one register.
func instructionCount(n *loop.Nest) int {
	count := 0
	n.Walk(func(e *loop.Expr) {
		switch {
		case e.Kind == loop.Function:
			count += functionInstructions
		case e.Kind != loop.Literal:
			count++
		}
	})
	return count
}

// unrolledLanes returns how many lanes to do in one turn of a loop, in up to maxRegisters registers.
// A target splits a vector of several registers and interleaves the parts, which
// hides the latency of long chains such as a polynomial or a sum.
func (b *builder) unrolledLanes(size sym.Expr, maxRegisters int) int {
	if anyPart(b.nest, func(e *loop.Expr) bool { return e.Kind == loop.Arithmetic && e.Type.Bits() == 64 }) {
		return b.lanes
	}
	length, known := size.Int()
	instructions := instructionCount(b.nest)
	lanes := b.lanes
	for registers := 2; registers <= maxRegisters; registers *= 2 {
		wider := registers * b.lanes
		tooMuchCode := wider > maxUnrolledLanes || registers*instructions > maxUnrolledInstructions
		tailMatters := known && length%wider != 0 && length < turnsToHideTail*wider
		if tooMuchCode || tailMatters {
			break
		}
		lanes = wider
	}
	return lanes
}

// vectorLoop is a strip-mined loop: a main loop of unrolled vectors, and then a tail of single registers.
type vectorLoop struct {
	b        *builder
	size     sym.Expr
	unrolled int  // lanes in one turn of the main loop
	masked   bool // the last register may be partly filled
}

func (b *builder) newVectorLoop(size sym.Expr, unrolled int) vectorLoop {
	return vectorLoop{b: b, size: size, unrolled: unrolled, masked: !size.ModInt(b.lanes).Is(0)}
}

// turns counts the turns of the main loop.
func (l vectorLoop) turns() sym.Expr { return l.size.DivInt(l.unrolled) }

func (l vectorLoop) hasTail() bool { return !l.size.ModInt(l.unrolled).Is(0) }

// at returns the positions in a turn of the main loop.
func (l vectorLoop) at(turn sym.Expr) sym.Expr {
	return turn.MulInt(l.unrolled).Add(l.b.Lane(l.unrolled))
}

// tail returns the range of the tail, in registers.
func (l vectorLoop) tail() (first, end sym.Expr) {
	return l.turns().MulInt(l.unrolled / l.b.lanes), l.size.CeilDivInt(l.b.lanes)
}

// inTail returns s with the lanes past the end turned off, and the positions in a register of the tail.
func (l vectorLoop) inTail(s *emit.Scope, register sym.Expr) (*emit.Scope, sym.Expr) {
	b := l.b
	first := register.MulInt(b.lanes)
	if l.masked {
		s = s.Tail(b.firstLanes(b.lanes, l.size.Sub(first)))
	}
	return s, first.Add(b.Lane(b.lanes))
}

func (l vectorLoop) eachInTail(s *emit.Scope, body func(s *emit.Scope, position sym.Expr)) {
	if !l.hasTail() {
		return
	}
	first, end := l.tail()
	l.b.Between(first, end, end, func(register sym.Expr) { body(l.inTail(s, register)) })
}

// each runs body for the main loop and the tail.
func (l vectorLoop) each(s *emit.Scope, body func(s *emit.Scope, position sym.Expr)) {
	l.b.Loop(l.turns(), func(turn sym.Expr) { body(s, l.at(turn)) })
	l.eachInTail(s, body)
}

// firstLanes returns the mask of the first count lanes of a vector, or nil if that is all of them.
func (b *builder) firstLanes(lanes int, count sym.Expr) *ir.Value {
	if n, known := count.Int(); known && n >= lanes {
		return nil
	}
	laneNumbers := b.Iota(ir.I32.WithLanes(lanes))
	limit := b.Index(sym.Min(count, sym.Const(lanes)))
	return b.Op(ir.Lt, laneNumbers, b.Convert(limit, tensor.Int32))
}

// splitVectorised parts indices into outer ones and the last few, which a vector runs along.
// The last is joined by those before it while they fill no more than half a register.
func (b *builder) splitVectorised(vars []*sym.Var) (outer, vectorised []*sym.Var) {
	first := len(vars) - 1
	for ; first > 0; first-- {
		length, known := sym.Count(vars[first:]).Int()
		if !known || length > min(b.lanes/2, longestJoined) {
			break
		}
	}
	return vars[:first], vars[first:]
}
