package compiler

import (
	"slices"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/node"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/tensor"
)

// A run that fails must leave the inputs that it replaces as they were. So it has two phases, as a transaction has.
// First come the steps that may raise a fault. One small kernel, the verdict, then reads their error words, and the
// stores that replace an input are predicated on it. That takes no copy of the inputs, and no trip to the host.

const (
	// ErrorWordStride is the distance between two error words, in uint32s: the least between two bindings in one memory.
	// The first place holds how many follow.
	ErrorWordStride = 4
	// mostErrorWords only bounds an index. Each word belongs to a launch, and no run has so many.
	mostErrorWords = 1 << 26
)

// commit is the second phase of a run.
type commit struct {
	first       int          // the position of its first step
	succeeded   *loop.Tensor // one uint32, which the verdict writes
	bufferLimit int
}

func mayFail(step Step) bool {
	return slices.ContainsFunc(Nests([]Step{step}), func(n *loop.Nest) bool { return n.Contains(loop.Assertion) })
}

// startCommit puts first the steps that may fail, and those that they wait for, and then the verdict.
// It returns nil if the run cannot fail, or has nothing to lose.
func (p *Plan) startCommit(g *node.Graph, bufferLimit int) *commit {
	if !slices.ContainsFunc(g.Outputs, node.Output.Overwrites) || !slices.ContainsFunc(p.Run, mayFail) {
		return nil
	}
	tasks := p.tasks()
	isEarly := map[*task]bool{}
	for _, t := range slices.Backward(tasks) {
		isEarly[t] = mayFail(t.Step) || slices.ContainsFunc(t.followers, func(follower *task) bool { return isEarly[follower] })
	}
	var early, late []Step
	for _, t := range tasks {
		if mayFail(t.Step) {
			t.rank = 0 // In any later order it runs as soon as it can, or every gradient would be kept until then.
		}
		if isEarly[t] {
			early = append(early, t.Step)
		} else {
			late = append(late, t.Step)
		}
	}
	c := &commit{first: len(early) + 1, succeeded: loop.NewBuffer("succeeded", tensor.Uint32, sym.Const(1)), bufferLimit: bufferLimit}
	p.Run = slices.Concat(early, []Step{p.verdict(c.succeeded)}, late)
	return c
}

// verdict returns the step that sets succeeded to 1 if no error word is set, and otherwise to 0.
func (p *Plan) verdict(succeeded *loop.Tensor) Step {
	words := loop.NewBuffer("error words", tensor.Uint32, sym.Const(ErrorWordStride*mostErrorWords))
	p.Homes[words] = Home{Role: ErrorWords}
	p.ReadsErrorWords = true
	count := loop.AsIndex(words.At(sym.Expr{}), sym.Const(mostErrorWords))
	highest := loop.Reduce(ir.Max, []sym.Expr{count}, func(i []sym.Expr) *loop.Expr {
		return words.At(i[0].AddInt(1).MulInt(ErrorWordStride))
	})
	store := loop.Store{Buffer: succeeded, Value: highest.Eq(highest.Like(0)).Convert(tensor.Uint32)}
	return Step{Nest: &loop.Nest{Name: "verdict", Stores: []loop.Store{store}}, isVerdict: true}
}

// takes reports whether the stores to a buffer by the nest at a position can be predicated on the verdict.
func (c *commit) takes(position int, n *loop.Nest, buffer *loop.Tensor) bool {
	if position < c.first || n == nil {
		return false
	}
	isScatter := len(n.Serial) > 0 && n.Scan == nil && n.Sort == nil && n.While == nil
	return (isElementWise(n) || isScatter) && canBind(c.predicated(n, buffer), c.bufferLimit)
}

// predicated returns n, changed to leave a buffer as it is in a run that has failed.
func (c *commit) predicated(n *loop.Nest, buffer *loop.Tensor) *loop.Nest {
	succeeded := c.succeeded.At(sym.Expr{}).Convert(tensor.Bool)
	reads := n.Reads()
	changed := *n
	changed.Stores = slices.Clone(n.Stores)
	for i, store := range n.Stores {
		if store.Buffer != buffer {
			continue
		}
		old := buffer.At(store.Offset)
		hasOld := slices.ContainsFunc(reads, func(read *loop.Expr) bool { return read.Key() == old.Key() })
		if hasOld && store.When == nil && len(n.Serial) == 0 { // As in an optimiser, which so keeps its plain stores.
			changed.Stores[i].Value = loop.Select(succeeded, store.Value, old)
		} else {
			changed.Stores[i].When = succeeded.And(store.Condition())
		}
	}
	return &changed
}
