package loop

import (
	"slices"

	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
)

// Update is a tensor that starts as Start and is then written in place.
type Update struct {
	Start            *Tensor
	Parallel, Serial []*sym.Var
	Writes           []Write
}

// Write sets one element. When may be nil for "always"; where it is false, Index and Value are not needed.
type Write struct {
	Index []sym.Expr
	Value *Expr
	When  *Expr
}

// Updated returns start after the writes that step gives for every index. One
// thread for each index p below parallel takes the indices s below serial in
// row-major order. A step reads self as the steps before it left it, and then
// writes. No thread may read an element that another writes; if two write the
// same element, either wins. Scatters, scans and greedy searches have this form.
func Updated(start *Tensor, parallel, serial []sym.Expr, step func(self *Tensor, p, s []sym.Expr) []Write) *Tensor {
	u := &Update{Start: start, Parallel: sym.NewIndices("p", parallel), Serial: sym.NewIndices("s", serial)}
	self := New(start.Type, start.Shape, u)
	u.Writes = step(self, sym.Exprs(u.Parallel), sym.Exprs(u.Serial))
	return self
}

// A line of more than longScan elements gets a blocked scan: each thread scans scanBlock
// elements, the blocks' totals are scanned in turn, and a last step adds them in.
const (
	scanBlock = 256
	longScan  = 4 * scanBlock
)

// Scan returns the running op of body along an axis of shape, each element included, in body's type.
func Scan(op ir.Op, shape []sym.Expr, axis int, body func(index []sym.Expr) *Expr) *Tensor {
	values := mapOwnType(shape, body)
	if length, ok := shape[axis].Int(); ok && length > longScan {
		return scanInBlocks(op, values, axis)
	}
	steps := sym.Max(shape[axis].AddInt(-1), sym.Expr{})
	lines := Replace(shape, axis, sym.Const(1))
	return Updated(values, lines, []sym.Expr{steps}, func(self *Tensor, p, s []sym.Expr) []Write {
		before := Replace(p, axis, s[0])
		here := Replace(p, axis, s[0].AddInt(1))
		return []Write{{Index: here, Value: Apply(op, self.At(before...), self.At(here...))}}
	})
}

func scanInBlocks(op ir.Op, values *Tensor, axis int) *Tensor {
	last := values.Rank()
	identity := Identity(op, values.Type)
	blocks := Replace(values.Shape, axis, values.Shape[axis].CeilDivInt(scanBlock))
	within := Scan(op, append(slices.Clone(blocks), sym.Const(scanBlock)), last, func(i []sym.Expr) *Expr {
		return values.AtOr(identity, Replace(i[:last], axis, i[axis].MulInt(scanBlock).Add(i[last]))...)
	})
	totals := Scan(op, blocks, axis, func(i []sym.Expr) *Expr {
		return within.At(append(slices.Clone(i), sym.Const(scanBlock-1))...)
	})
	return Map(values.Type, values.Shape, func(i []sym.Expr) *Expr {
		block := i[axis].DivInt(scanBlock)
		before := totals.AtOr(identity, Replace(i, axis, block.AddInt(-1))...)
		return Apply(op, before, within.At(append(Replace(i, axis, block), i[axis].ModInt(scanBlock))...))
	})
}

// Recurrence is a set of kernels that the device runs Step.Size times over.
type Recurrence struct {
	Step              *sym.Var
	Start, State      []*Tensor
	Next, Each        []*Tensor
	Last, Accumulated []*Tensor
}

// State is the definition of a recurrence's state, as a step finds it.
type State struct{ Of *Recurrence }

// Repeated is the definition of a recurrence's results.
type Repeated struct{ Of *Recurrence }

// Repeat runs body count times with no trip to the host. body gives the next
// state, of start's shapes and types, and any tensors to keep from each step.
// Repeat returns the last state, and the kept tensors stacked on a new first
// axis. Shapes must not depend on the step, and Repeats do not nest. What body
// reads from outside is computed once, beforehand.
func Repeat(
	count sym.Expr, start []*Tensor, body func(step sym.Expr, state []*Tensor) (next, each []*Tensor),
) (last, stacked []*Tensor) {
	r := &Recurrence{Step: sym.NewIndex("step", count), Start: start}
	for _, x := range start {
		r.State = append(r.State, New(x.Type, x.Shape, &State{r}))
		r.Last = append(r.Last, New(x.Type, x.Shape, &Repeated{r}))
	}
	r.Next, r.Each = body(r.Step.Expr(), slices.Clone(r.State))
	for _, x := range r.Each {
		r.Accumulated = append(r.Accumulated, New(x.Type, append([]sym.Expr{count}, x.Shape...), &Repeated{r}))
	}
	return slices.Clone(r.Last), slices.Clone(r.Accumulated)
}
