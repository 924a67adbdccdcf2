package compiler

import (
	"slices"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/node"
	"github.com/weft/weft/internal/compiler/sym"
)

// replaceInputs makes it safe for outputs to share the memory of the inputs
// that they replace. One that would overwrite something still needed is
// computed aside, and copied when all else is done.
func (c *compilation) replaceInputs(g *node.Graph) {
	buffers := map[[2]int]*loop.Tensor{}
	for buffer, home := range c.plan.Homes {
		buffers[[2]int{int(home.Role), home.Slot}] = buffer
	}
	uses := usesOf(c.plan.Run)
	for slot, out := range g.Outputs {
		from, to := buffers[[2]int{int(Input), slices.Index(g.Inputs, out.Replaces)}], buffers[[2]int{int(Output), slot}]
		if out.Replaces == nil || from == nil || to == nil {
			continue
		}
		writes, needless := uses.writes[to], -1
		if len(writes) > 0 && isCopy(c.plan.Run[writes[0]].Nest, from) {
			writes, needless = writes[1:], writes[0]
		}
		if len(writes) == 0 || c.isDoneWith(from, to, uses.reads[from], writes[0]) {
			if needless >= 0 {
				c.plan.Run[needless] = Step{}
			}
			if len(writes) > 0 && slices.Contains(uses.reads[from], writes[0]) {
				step := &c.plan.Run[writes[0]]
				step.Nest = readingThrough(step.Nest, from, to)
			}
			continue
		}
		final := loop.NewBuffer(to.Name, to.Type, to.Count())
		c.plan.Homes[final] = c.plan.Homes[to]
		delete(c.plan.Homes, to)
		i := sym.NewIndex("i", to.Count())
		store := loop.Store{Buffer: final, Offset: i.Expr(), Value: to.At(i.Expr())}
		c.plan.Run = append(c.plan.Run, Step{Nest: &loop.Nest{Name: to.Name, Axes: sym.Varying([]*sym.Var{i}), Stores: []loop.Store{store}}})
	}
	c.plan.Run = slices.DeleteFunc(c.plan.Run, func(s Step) bool { return s.Nest == nil && s.Counter == nil })
}

// readingThrough returns n reading from's elements through to, which is the same
// memory. A buffer that a kernel only reads is one that does not change under it.
func readingThrough(n *loop.Nest, from, to *loop.Tensor) *loop.Nest {
	return n.Rewrite(&loop.Rewriter{Leaf: func(e *loop.Expr, index []sym.Expr) *loop.Expr {
		if e.Tensor != from {
			return nil
		}
		return to.At(index...)
	}})
}

// isCopy reports whether n does nothing but repeat from's elements at their own offsets.
func isCopy(n *loop.Nest, from *loop.Tensor) bool {
	return n != nil && len(n.Stores) == 1 && n.Stores[0].When == nil && n.Stores[0].Value.Key() == from.At(n.Stores[0].Offset).Key()
}

// isDoneWith reports whether every read of from comes before the step that
// first writes to, or else is that step's own read of the element that it writes.
func (c *compilation) isDoneWith(from, to *loop.Tensor, reads []int, write int) bool {
	if len(reads) == 0 || reads[len(reads)-1] < write {
		return true
	}
	n := c.plan.Run[write].Nest
	if reads[len(reads)-1] > write || n == nil || n.Product != nil || n.Attention != nil || n.External != nil || len(n.Inner)+len(n.Serial) > 0 {
		return false
	}
	store := n.Stores[slices.IndexFunc(n.Stores, func(s loop.Store) bool { return s.Buffer == to })]
	return !slices.ContainsFunc(n.Reads(), func(read *loop.Expr) bool { return read.Tensor == from && !read.Index[0].Equal(store.Offset) })
}

// uses lists, for each buffer, the steps that read it and those that write it.
type uses struct{ reads, writes map[*loop.Tensor][]int }

func usesOf(steps []Step) uses {
	u := uses{map[*loop.Tensor][]int{}, map[*loop.Tensor][]int{}}
	for i := range steps {
		for _, n := range Nests(steps[i : i+1]) {
			for _, read := range n.Reads() {
				u.reads[read.Tensor] = append(u.reads[read.Tensor], i)
			}
			for _, store := range n.Stores {
				u.writes[store.Buffer] = append(u.writes[store.Buffer], i)
			}
		}
	}
	return u
}
