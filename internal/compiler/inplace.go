package compiler

import (
	"math"
	"slices"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/node"
	"github.com/weft/weft/internal/compiler/sym"
)

// replaceInputs makes it safe for outputs to share the memory of the inputs that they replace. One that would
// overwrite something still needed, or that the run may yet fail after, is computed aside and copied when all else is done.
func (p *Plan) replaceInputs(g *node.Graph, bufferLimit int) {
	type slot struct {
		role Role
		slot int
	}
	buffers := map[slot]*loop.Tensor{}
	for buffer, home := range p.Homes {
		buffers[slot{home.Role, home.Slot}] = buffer
	}
	ofRun := p.startCommit(g, bufferLimit)
	uses := usesOf(p.Run)
	p.replaced = map[int]int{}
	for i, out := range g.Outputs {
		if out.Replaces == nil {
			continue
		}
		p.replaced[i] = slices.Index(g.Inputs, out.Replaces)
		from := buffers[slot{Input, p.replaced[i]}]
		to := buffers[slot{Output, i}]
		var c *commit
		if out.Overwrites() {
			c = ofRun
		}
		if to != nil && !p.writeInPlace(from, to, uses, c) {
			p.copyLast(to, c)
		}
	}
	p.dropEmptySteps()
}

func (p *Plan) dropEmptySteps() {
	p.Run = slices.DeleteFunc(p.Run, func(s Step) bool { return s.Nest == nil && s.Counter == nil })
}

// writeInPlace lets the output to overwrite the input from, if that is safe. It leaves a step that it drops empty.
// from is nil if nothing reads the input, and c if the writes need not wait for a verdict.
func (p *Plan) writeInPlace(from, to *loop.Tensor, uses uses, c *commit) bool {
	reads := uses.reads[from]
	writes := uses.writes[to]
	// An update starts with a copy of the old value, which is there already.
	startsWithCopy := from != nil && len(writes) > 0 && isCopy(p.Run[writes[0]].Nest, from)
	if startsWithCopy {
		writes = writes[1:]
	}
	if len(writes) > 0 && !p.isDoneWith(from, to, reads, writes[0]) {
		return false
	}
	if c != nil && slices.ContainsFunc(writes, func(at int) bool { return !c.takes(at, p.Run[at].Nest, to) }) {
		return false
	}
	if startsWithCopy {
		p.Run[uses.writes[to][0]] = Step{}
	}
	if len(writes) > 0 && slices.Contains(reads, writes[0]) {
		step := &p.Run[writes[0]]
		step.Nest = readingThrough(step.Nest, from, to)
	}
	if c != nil {
		for _, at := range slices.Compact(slices.Clone(writes)) {
			p.Run[at].Nest = c.predicated(p.Run[at].Nest, to)
		}
	}
	return true
}

// copyLast makes an output's buffer temporary, and adds a last step that copies it to its home. c may be nil.
func (p *Plan) copyLast(output *loop.Tensor, c *commit) {
	final := loop.NewBuffer(output.Name, output.Type, output.Count())
	p.Homes[final] = p.Homes[output]
	delete(p.Homes, output)
	i := sym.NewIndex("i", output.Count())
	store := loop.Store{Buffer: final, Offset: i.Expr(), Value: output.At(i.Expr())}
	copying := &loop.Nest{Name: output.Name, Axes: sym.Varying([]*sym.Var{i}), Stores: []loop.Store{store}}
	if c != nil {
		copying = c.predicated(copying, final)
	}
	p.Run = append(p.Run, Step{Nest: copying, rank: math.MaxInt})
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
	if n == nil || len(n.Stores) != 1 {
		return false
	}
	store := n.Stores[0]
	return store.When == nil && store.Value.Key() == from.At(store.Offset).Key()
}

// isDoneWith reports whether every read of from comes before the step that
// first writes to, or else is that step's own read of the element that it writes.
func (p *Plan) isDoneWith(from, to *loop.Tensor, reads []int, write int) bool {
	if len(reads) == 0 || reads[len(reads)-1] < write {
		return true
	}
	n := p.Run[write].Nest
	if reads[len(reads)-1] > write || n == nil || !isElementWise(n) {
		return false
	}
	store := n.Stores[slices.IndexFunc(n.Stores, func(s loop.Store) bool { return s.Buffer == to })]
	readsElsewhere := func(read *loop.Expr) bool { return read.Tensor == from && !read.Index[0].Equal(store.Offset) }
	return !slices.ContainsFunc(n.Reads(), readsElsewhere)
}

func isElementWise(n *loop.Nest) bool {
	return n.Product == nil && n.Attention == nil && n.External == nil && n.Repetition == nil &&
		len(n.Inner)+len(n.Serial) == 0
}

// isPlainTemporary reports whether a buffer does not outlive the run, and has one store.
func (p *Plan) isPlainTemporary(buffer *loop.Tensor, uses uses) bool {
	_, isHoused := p.Homes[buffer]
	return !isHoused && len(uses.writes[buffer]) == 1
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
