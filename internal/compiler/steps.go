package compiler

import (
	"github.com/weft/weft/internal/compiler/fusion"
	"github.com/weft/weft/internal/compiler/layout"
	"github.com/weft/weft/internal/compiler/loop"
)

// Nests returns the nests of steps, each once, in order.
func Nests(steps []Step) []*loop.Nest {
	var nests []*loop.Nest
	for _, step := range steps {
		nests = append(nests, Nests(step.Body)...)
		if step.Nest != nil {
			nests = append(nests, step.Nest)
		}
	}
	return nests
}

// addSteps gives the plan a nest for each group, in the phase that it belongs to.
func (p *Plan) addSteps(graph *fusion.Graph, l *layout.Layout, ranks map[*loop.Tensor]int) {
	bodies := map[*fusion.Recurrence][]Step{}
	rootsSeen := map[*fusion.Group]int{}
	for _, v := range graph.Values {
		var n *loop.Nest
		if g := v.Group; v.Stored && g != nil {
			rootsSeen[g]++
			if rootsSeen[g] == len(g.Roots) { // A group with several roots runs in the place of the last.
				n = l.Nest(g)
			}
		}
		switch {
		case n == nil:
		case v.Constant:
			p.Init = append(p.Init, Step{Nest: n})
		case v.Within != nil:
			n.Step = v.Within.Step
			bodies[v.Within] = append(bodies[v.Within], Step{Nest: n})
		default:
			p.Run = append(p.Run, Step{Nest: n, rank: rankOf(ranks, v.Group)})
		}
		for _, r := range graph.Recurrences {
			if r.End == v {
				p.Run = append(p.Run, Step{Counter: r.Step, Body: bodies[r], rank: ranks[v.Tensor]})
			}
		}
	}
}

// addHomes says where the buffers live that outlast a run's temporaries.
func (p *Plan) addHomes(graph *fusion.Graph, l *layout.Layout) {
	for _, v := range graph.Values {
		buffer := l.Buffer(v)
		if buffer == nil {
			continue
		}
		switch def := v.Def.(type) {
		case *loop.Input:
			p.Homes[buffer] = Home{Role: Input, Slot: def.Slot}
		case *loop.Constant:
			p.Homes[buffer] = Home{Role: Constant, Data: def.Data}
		}
		if v.Output > 0 {
			p.Homes[buffer] = Home{Role: Output, Slot: v.Output - 1}
		}
	}
	for _, n := range Nests(p.Run) {
		for _, read := range n.Reads() {
			if _, housed := p.Homes[read.Tensor]; !housed && read.Tensor.Def.(*loop.Buffer).Settled {
				p.Homes[read.Tensor] = Home{Role: Persistent}
			}
		}
	}
}
