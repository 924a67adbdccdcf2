package loop

import (
	"slices"

	"github.com/weft/weft/internal/compiler/sym"
)

// Update is a tensor that starts as Start and is then written in place.
type Update struct {
	Start            *Tensor
	Parallel, Serial []*sym.Var
	While            *Expr // nil if every step is taken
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
// same element, either wins. Scatters have this form.
func Updated(start *Tensor, parallel, serial []sym.Expr, step func(self *Tensor, p, s []sym.Expr) []Write) *Tensor {
	u := &Update{Start: start, Parallel: sym.NewIndices("p", parallel), Serial: sym.NewIndices("s", serial)}
	self := New(start.Type, start.Shape, u)
	u.Writes = step(self, sym.Exprs(u.Parallel), sym.Exprs(u.Serial))
	return self
}

// Searched is Updated for threads that may stop early, as those of a greedy search do. Each
// ends before the first of its steps for which step's condition is false.
func Searched(
	start *Tensor, parallel []sym.Expr, steps sym.Expr,
	step func(self *Tensor, p []sym.Expr, s sym.Expr) (while *Expr, writes []Write),
) *Tensor {
	return Updated(start, parallel, []sym.Expr{steps}, func(self *Tensor, p, s []sym.Expr) []Write {
		while, writes := step(self, p, s[0])
		self.Def.(*Update).While = while
		return writes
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
	next, each := body(r.Step.Expr(), slices.Clone(r.State))
	r.Next = next
	for _, x := range each {
		stacked = append(stacked, r.Keep(x))
	}
	return slices.Clone(r.Last), stacked
}

// Keep returns the values that a tensor of the body has had in all the steps, stacked on a new first axis.
func (r *Recurrence) Keep(x *Tensor) *Tensor {
	if at := slices.Index(r.Each, x); at >= 0 {
		return r.Accumulated[at]
	}
	stacked := New(x.Type, append([]sym.Expr{r.Step.Size}, x.Shape...), &Repeated{r})
	r.Each = append(r.Each, x)
	r.Accumulated = append(r.Accumulated, stacked)
	return stacked
}
