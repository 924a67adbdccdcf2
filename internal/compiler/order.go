package compiler

import (
	"cmp"
	"container/heap"
	"math"
	"slices"

	"github.com/weft/weft/internal/compiler/fusion"
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
)

// Fusion leaves the steps in depth-first order from the outputs. In a training step that runs the whole backward
// pass for the first weight's gradient, and keeps every activation for the others. This file has a list scheduler
// that follows the order of the graph's nodes instead, and lets an optimiser consume each gradient at once.

const (
	// nominalSize stands for every symbolic size where memory is only compared.
	nominalSize = 64
	// worthFreeing is the least that a step must free to run early. Smaller updates stay together, to share a kernel.
	worthFreeing = 1 << 18
)

func nominalBytes(buffer *loop.Tensor) int {
	const most = 1 << 40 // keeps sums far from overflow
	count := buffer.Count().Eval(func(*sym.Var) int { return nominalSize })
	return buffer.Type.Bytes(min(max(count, 0), most))
}

// noteRank gives a node's number to its result, or to what that is a view of, unless an earlier node made it.
func noteRank(ranks map[*loop.Tensor]int, result *loop.Tensor, number int) {
	if result == nil {
		return
	}
	element := result.At(sym.Exprs(sym.NewIndices("i", result.Shape))...)
	if _, isRanked := ranks[element.Tensor]; element.Kind == loop.Element && !isRanked {
		ranks[element.Tensor] = number
	}
}

// spreadRanks gives each tensor within an operator the rank of its first reader.
func spreadRanks(ranks map[*loop.Tensor]int, graph *fusion.Graph) {
	earlier := func(x *loop.Tensor, rank int) {
		if old, isRanked := ranks[x]; !isRanked || rank < old {
			ranks[x] = rank
		}
	}
	for _, v := range slices.Backward(graph.Values) {
		earlier(v.Tensor, math.MaxInt)
		for _, reader := range v.Readers {
			if rank, isRanked := ranks[reader.Tensor]; isRanked {
				earlier(v.Tensor, rank)
			}
		}
		if v.Into != nil {
			if rank, isRanked := ranks[v.Into.Tensor]; isRanked {
				earlier(v.Tensor, rank)
			}
		}
		if part, isPart := v.Def.(*loop.Part); isPart {
			earlier(part.Of, ranks[v.Tensor])
		}
	}
}

// rankOf returns the rank of a group's main work.
func rankOf(ranks map[*loop.Tensor]int, g *fusion.Group) int {
	switch {
	case g.Anchor != nil:
		return ranks[g.Anchor.Tensor]
	case len(g.Reductions) > 0:
		return ranks[g.Reductions[0].Tensor]
	}
	return ranks[g.Roots[0].Tensor]
}

// task is a step in the graph of what must come before what.
type task struct {
	Step
	position    int
	temporaries []*loop.Tensor
	followers   []*task
	awaits      int // how many steps it still waits for
}

// memoryOf returns one key for the buffers that share memory: an output and the input that it replaces.
func (p *Plan) memoryOf(buffer *loop.Tensor) any {
	home, isHoused := p.Homes[buffer]
	switch {
	case isHoused && home.Role == Input:
		return home.Slot
	case isHoused && home.Role == Output:
		if slot, replaces := p.replaced[home.Slot]; replaces {
			return slot
		}
	}
	return buffer
}

// tasks links each two steps that use one memory, if either writes it, and the verdict to the steps that may fail.
func (p *Plan) tasks() []*task {
	tasks := make([]*task, len(p.Run))
	writer := map[any]*task{}
	readers := map[any][]*task{} // since the last write
	for i, step := range p.Run {
		t := &task{Step: step, position: i}
		tasks[i] = t
		follow := func(earlier *task) {
			if earlier != nil && earlier != t {
				earlier.followers = append(earlier.followers, t)
				t.awaits++
			}
		}
		if step.isVerdict {
			for _, earlier := range tasks[:i] {
				if mayFail(earlier.Step) {
					follow(earlier)
				}
			}
		}
		for _, n := range Nests([]Step{step}) {
			for _, buffer := range n.Buffers() {
				memory := p.memoryOf(buffer)
				follow(writer[memory])
				readers[memory] = append(readers[memory], t)
				if _, isHoused := p.Homes[buffer]; !isHoused && !slices.Contains(t.temporaries, buffer) {
					t.temporaries = append(t.temporaries, buffer)
				}
			}
			for _, store := range n.Stores {
				memory := p.memoryOf(store.Buffer)
				for _, reader := range readers[memory] {
					follow(reader)
				}
				writer[memory] = t
				readers[memory] = nil
			}
		}
	}
	return tasks
}

// readyTasks is a heap with the lowest rank first.
type readyTasks []*task

func (r readyTasks) Len() int      { return len(r) }
func (r readyTasks) Swap(i, j int) { r[i], r[j] = r[j], r[i] }
func (r readyTasks) Less(i, j int) bool {
	return cmp.Or(cmp.Compare(r[i].rank, r[j].rank), cmp.Compare(r[i].position, r[j].position)) < 0
}
func (r *readyTasks) Push(t any) { *r = append(*r, t.(*task)) }
func (r *readyTasks) Pop() any {
	t := (*r)[len(*r)-1]
	*r = (*r)[:len(*r)-1]
	return t
}

// inNodeOrder returns the steps by rank, as far as their dependences allow. One that only frees memory goes first.
func (p *Plan) inNodeOrder() []Step {
	tasks := p.tasks()
	usesLeft := map[*loop.Tensor]int{}
	isLive := map[*loop.Tensor]bool{}
	for _, t := range tasks {
		for _, buffer := range t.temporaries {
			usesLeft[buffer]++
		}
	}
	var ready readyTasks
	release := func(t *task) {
		freed := 0
		for _, buffer := range t.temporaries {
			if !isLive[buffer] {
				freed -= nominalBytes(buffer)
			} else if usesLeft[buffer] == 1 {
				freed += nominalBytes(buffer)
			}
		}
		if freed >= worthFreeing {
			t.rank = -1
		}
		heap.Push(&ready, t)
	}
	for _, t := range tasks {
		if t.awaits == 0 {
			release(t)
		}
	}
	var steps []Step
	for len(ready) > 0 {
		t := heap.Pop(&ready).(*task)
		steps = append(steps, t.Step)
		for _, buffer := range t.temporaries {
			isLive[buffer] = true
			usesLeft[buffer]--
		}
		for _, follower := range t.followers {
			follower.awaits--
			if follower.awaits == 0 {
				release(follower)
			}
		}
	}
	return steps
}

// nominalLive returns the memory that the temporaries hold at each of some steps, and after the last.
func (p *Plan) nominalLive(steps []Step) []int {
	lifetimes := p.Temporaries(steps)
	bytes := make([]int, len(lifetimes))
	for i, lifetime := range lifetimes {
		bytes[i] = nominalBytes(lifetime.Buffer)
	}
	return liveBytes(lifetimes, bytes, len(steps))
}

// orderForMemory takes the order of the nodes if that needs less memory.
func (p *Plan) orderForMemory() {
	if steps := p.inNodeOrder(); slices.Max(p.nominalLive(steps)) < slices.Max(p.nominalLive(p.Run)) {
		p.Run = steps
	}
}
