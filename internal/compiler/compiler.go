// Package compiler turns a graph of operator nodes into loop nests over
// buffers. It drives three stages: lower turns operators into expressions, fusion
// decides what shares a kernel, and layout how each stored tensor lies in memory.
// None of them depends on the value of a symbolic size; schedules and memory
// plans, which do, come later.
package compiler

import (
	"fmt"
	"slices"

	"github.com/weft/weft/internal/compiler/fusion"
	"github.com/weft/weft/internal/compiler/layout"
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/lower"
	"github.com/weft/weft/internal/compiler/node"
	"github.com/weft/weft/internal/compiler/precision"
	"github.com/weft/weft/internal/compiler/schedule"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/fault"
)

// Plan is a compiled graph.
type Plan struct {
	// Init runs once, before the first Run.
	Init, Run []Step
	// Homes says where each buffer lives. Those that it lacks are temporary.
	Homes        map[*loop.Tensor]Home
	Requirements []lower.Requirement
	// ReadsErrorWords says that a buffer has the role ErrorWords.
	ReadsErrorWords bool
	// HasBranches says that many steps could run beside their neighbours, as the gradients of weights can on a GPU.
	HasBranches bool

	replaced map[int]int // for the slot of an output, that of the input whose memory it takes
}

// Step is one nest, or else Body for each value of Counter.
type Step struct {
	Nest    *loop.Nest
	Counter *sym.Var
	Body    []Step

	rank      int  // the number of the node that it mostly does the work of
	isVerdict bool // it reads the error words
}

// Role is a kind of memory that outlives a run's temporaries.
type Role uint8

// The roles. Persistent memory is written by Init and read by Run.
// ErrorWords holds those of all the run's launches, as [ErrorWordStride] says.
const (
	Input Role = iota + 1
	Output
	Constant
	Persistent
	ErrorWords
)

// Home is where a buffer lives.
type Home struct {
	Role Role
	Slot int    // of an Input or Output
	Data []byte // of a Constant
}

// Options are the choices that do not follow from a graph and a device.
type Options struct {
	// Unfused stores every tensor that is not a view.
	Unfused   bool
	Precision precision.Level
}

// Compile plans a graph that has no steps of the host.
func Compile(g *node.Graph, scheduler schedule.Scheduler, o Options) (plan *Plan, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fault.Internal(cause)
		}
	}()
	plan = &Plan{Homes: map[*loop.Tensor]Home{}}
	fuse := !o.Unfused
	nodes := g.Nodes
	if fuse {
		nodes = fusion.MergeSiblings(g)
	}
	ranks := map[*loop.Tensor]int{}
	outputs, err := lowerGraph(g, nodes, scheduler, plan, ranks)
	if err != nil {
		return nil, err
	}
	var results []*loop.Tensor
	for _, out := range outputs {
		results = append(results, out.Tensor)
	}
	precision.Reduce(results, o.Precision)
	graph := fusion.Partition(outputs, scheduler, fuse)
	buffers := layout.New(graph)
	spreadRanks(ranks, graph)
	plan.addSteps(graph, buffers, ranks)
	plan.addHomes(graph, buffers)
	if fuse {
		plan.mergeRecurrentSteps(scheduler.BufferLimit())
		plan.keepRecurrencesWhole(scheduler)
	}
	trains := slices.ContainsFunc(nodes, lower.IsGradient)
	if fuse && !trains {
		plan.joinGates(scheduler)
		plan.joinPrologues(scheduler)
	}
	plan.replaceInputs(g, scheduler.BufferLimit())
	if fuse && trains {
		plan.storePiecesInPlace()
		plan.propagateCopies()
		plan.orderForMemory()
		plan.mergeSiblings(scheduler.BufferLimit())
		if _, takesBundles := scheduler.(schedule.Bundler); takesBundles {
			plan.bundleLightNests()
			plan.HasBranches = true
		}
	}
	return plan, nil
}

// lowerGraph returns the loops of g's outputs, which nodes compute. It notes in ranks which node makes which tensor.
func lowerGraph(
	g *node.Graph, nodes []*node.Node, scheduler schedule.Scheduler, plan *Plan, ranks map[*loop.Tensor]int,
) ([]fusion.Output, error) {
	tensors := map[*node.Value]*loop.Tensor{}
	isReplaced := map[*node.Input]bool{}
	for _, out := range g.Outputs {
		isReplaced[out.Replaces] = true
	}
	for slot, in := range g.Inputs {
		def := loop.Input{Slot: slot, Fixed: in.Fixed, Parameter: in.Parameter, Replaced: isReplaced[in]}
		x := loop.NewInput(in.Elem, in.Shape, in.Strides, def)
		x.Name = in.Name
		if in.Fixed {
			x = loop.Copy(x) // Only Init sees the caller's memory.
		}
		tensors[in.Value] = x
	}
	for number, n := range nodes {
		if constant, ok := n.Op.(node.Constant); ok {
			shape, _ := sym.Ints(n.Outputs[0].Shape)
			x := loop.NewConstant(n.Outputs[0].Elem, shape, constant.Data)
			x.Name = n.Name
			tensors[n.Outputs[0]] = x
			continue
		}
		inputs := make([]*loop.Tensor, len(n.Inputs))
		for i, v := range n.Inputs {
			inputs[i] = tensors[v]
		}
		if _, flushes := scheduler.(schedule.Flusher); flushes {
			flushParameters(n, inputs)
		}
		results, requirements, err := lower.Node(n, inputs)
		if err != nil {
			return nil, err
		}
		plan.Requirements = append(plan.Requirements, requirements...)
		for i, v := range n.Outputs {
			tensors[v] = results[i]
			noteRank(ranks, results[i], number)
		}
	}
	outputs := make([]fusion.Output, len(g.Outputs))
	for i, out := range g.Outputs {
		x := tensors[out.Value]
		if x == nil {
			return nil, fmt.Errorf("output %d (%q) is not a value of this graph", i, out.Name)
		}
		strides := out.Strides
		if strides == nil {
			strides = sym.Strides(x.Shape)
		}
		if loop.IsPacked(x.Type) {
			x = loop.Pack(x, strides)
			strides = sym.Consts(1)
		}
		x = loop.Copy(x)
		x.Strides = strides
		outputs[i] = fusion.Output{Tensor: x, Replaces: out.Replaces != nil}
	}
	return outputs, nil
}
