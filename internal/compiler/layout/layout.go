// Package layout gives each stored tensor an order of axes and a buffer, and writes each
// fusion group out as a loop nest over those buffers, with its loops in the order of memory.
package layout

import (
	"slices"

	"github.com/weft/weft/internal/compiler/fusion"
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
)

// Layout holds the buffers of a graph's stored values.
type Layout struct {
	graph   *fusion.Graph
	buffers map[*fusion.Value]*loop.Tensor
	pieces  map[*fusion.Value]piece // the values that lie in a concatenation
}

// New starts the layout of a graph. It takes the groups away from the values whose copies it elides.
func New(graph *fusion.Graph) *Layout {
	l := &Layout{graph: graph, buffers: map[*fusion.Value]*loop.Tensor{}, pieces: map[*fusion.Value]piece{}}
	for _, v := range graph.Values {
		l.elideCopy(v)
	}
	for _, v := range graph.Values {
		l.elideConcatenation(v)
	}
	return l
}

// Buffer returns v's own buffer, or nil if no nest so far has needed one.
func (l *Layout) Buffer(v *fusion.Value) *loop.Tensor { return l.buffers[v] }

// elideCopy lets the stored value that v copies be computed in v's memory:
// an output's, or that of an update which alone reads it.
func (l *Layout) elideCopy(v *fusion.Value) {
	from := l.graph.Of(v.Copied())
	if from == nil || !from.Stored || from.Group == nil || from.Into != nil {
		return
	}
	if !v.Stored || !from.RunsWith(v) || len(v.Group.Roots) > 1 {
		return
	}
	strides := v.Strides
	if v.Output == 0 {
		if v.Into == nil || belongsToRecurrence(v.Into) || len(from.Readers) > 1 {
			return
		}
		strides = sym.Strides(v.Shape)
	}
	if from.Strides == nil || sym.EqualAll(from.Strides, strides) {
		from.Into = v
		v.Group = nil
	}
}

func belongsToRecurrence(v *fusion.Value) bool {
	switch v.Def.(type) {
	case *loop.State, *loop.Repeated:
		return true
	}
	return false
}

// place returns the buffer and offset of a stored value's element. A value with no layout yet becomes row-major.
func (l *Layout) place(v *fusion.Value, index []sym.Expr) (*loop.Tensor, sym.Expr) {
	if p, ok := l.pieces[v]; ok {
		return l.place(v.Into, p.indexInWhole(index))
	}
	if v.Into != nil {
		return l.place(v.Into, slices.Concat(v.Prefix, index))
	}
	if v.Strides == nil {
		v.Strides = sym.Strides(v.Shape)
	}
	if l.buffers[v] == nil {
		buffer := loop.NewBuffer(v.Name, v.Type, loop.Extent(v.Shape, v.Strides))
		buffer.Def.(*loop.Buffer).Settled = v.Constant
		_, buffer.Def.(*loop.Buffer).IsInput = v.Def.(*loop.Input)
		l.buffers[v] = buffer
	}
	return l.buffers[v], sym.Dot(index, v.Strides)
}
