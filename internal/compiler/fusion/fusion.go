// Package fusion decides which tensors are stored and which share a kernel.
//
// It is producer-consumer (vertical) fusion by inlining. Walking from the outputs backwards, a
// tensor joins the group that reads it if only that group does, at one index, and no more often
// than it has elements. Three more rules shape the groups:
//
//   - Epilogue fusion: a product or an attention, the group's anchor, joins the element-wise
//     work that follows it.
//   - Reduction fusion: a reduction joins the group that reads it back along the same rows, as
//     in a softmax or a normalisation.
//   - Horizontal fusion: outputs of one shape that share work are one group, and layers over one
//     input are one wider product (MergeSiblings).
//
// No group needs more buffers than the device lets one kernel bind.
package fusion

import (
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/schedule"
	"github.com/weft/weft/internal/compiler/sym"
)

// Graph is the tensors that some outputs need, each either stored or inlined into a Group.
type Graph struct {
	// Values lists each after those that it reads. Outputs come last, and last of all those that replace an input.
	Values      []*Value
	Recurrences []*Recurrence

	byTensor map[*loop.Tensor]*Value
}

// Of returns the value of a tensor, or nil if no output needs it.
func (g *Graph) Of(x *loop.Tensor) *Value { return g.byTensor[x] }

// Value is what the compiler knows of one tensor.
type Value struct {
	*loop.Tensor
	Readers []*Value // once for each read

	// It is computed at initialisation if Constant, else in each step of Within if that is set, else once a run.
	Constant bool
	Within   *Recurrence

	// A value may be written into another's memory, at the leading indices Prefix.
	Into   *Value
	Prefix []sym.Expr
	// Output is 1 + its slot for an output of the graph, and otherwise 0.
	Output int

	// Stored says that the value is kept in memory. If not, its group computes it where it is read.
	Stored bool
	// Group computes the value. It is nil for what is in memory already, such as an input.
	Group *Group

	position  int    // in Graph.Values
	sites     []site // where its definition reads other tensors
	size      int    // of its expression, in operations
	hasFold   bool   // its expression holds a reduction
	hasAssert bool   // its expression may raise a fault

	// anchor is the product or attention that it follows element by element, or is itself.
	anchor *Value
	// followsState says that it is a parameter which the run replaces, or follows one element by element.
	followsState bool
	// rowLength is the length of the reduction that it follows element by element, or is itself.
	rowLength *sym.Expr
	// accesses are its reads by the groups formed so far.
	accesses []access
}

// RunsWith reports whether v and w are computed in the same phase, and so could share a kernel.
func (v *Value) RunsWith(w *Value) bool { return v.Constant == w.Constant && v.Within == w.Within }

// Recurrence is a loop on the device.
type Recurrence struct {
	*loop.Recurrence
	// End is the last value of a step.
	End *Value
}

// Output is a tensor that a graph gives, defined by a loop.Mapping of its own.
type Output struct {
	Tensor *loop.Tensor
	// Replaces says that it overwrites an input.
	Replaces bool
}

// Partition returns the graph of what outputs need, in groups that scheduler can make kernels of.
// With fuse false, every tensor that is not a view is stored.
func Partition(outputs []Output, scheduler schedule.Scheduler, fuse bool) *Graph {
	g := collect(outputs, scheduler)
	for _, v := range g.Values {
		v.findAnchor()
	}
	formGroups(g, bufferLimit(scheduler.BufferLimit()), fuse)
	return g
}
