package graph

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/compiler/node"
	"github.com/weft/weft/internal/fault"
	"github.com/weft/weft/internal/runtime/exec"
	"github.com/weft/weft/internal/runtime/lifetime"
	"github.com/weft/weft/tensor"
)

// Assign returns value as the next contents of x, which is a [Graph.Parameter].
// A program that has the result among its outputs updates the parameter in place
// at each run. Every expression of that run still reads the old contents.
//
// Such a run updates all its parameters or none. One that fails, as on an index out of range, leaves them as they
// were, and once its kernels have started, the end of its context does not stop it. Other runs and reads of the
// parameters come before it or after it.
func (x Expr) Assign(value Expr) Expr {
	g, ok := graphOf(x, value)
	if !ok {
		return Expr{graph: g}
	}
	parameter := g.sources[x.value]
	if parameter == nil || parameter.tensor == nil {
		return g.failf("Assign to %v: it is no Parameter", x)
	} else if next := value.Desc(); next.Type != parameter.desc.Type || !slices.Equal(next.Sizes, parameter.desc.Sizes) {
		return g.failf("Assign to %q: the value is %v; it must be %v", x.value.Name, next, parameter.desc)
	}
	return Expr{graph: g, value: value.value, assigns: parameter}
}

// Program is compiled expressions. Kernels are made when sizes first need them.
type Program struct {
	program    *lifetime.Program
	inputs     []*source
	parameters []*tensor.Tensor
	assigned   []*tensor.Tensor // for each output, the parameter that it replaces, or nil
}

// Compile returns the program that computes outputs from all the graph's inputs,
// or the graph's first error. The graph may go on growing, and be compiled again.
func (g *Graph) Compile(outputs ...Expr) (*Program, error) {
	values, err := g.valuesOf(outputs)
	if err != nil {
		return nil, err
	}
	p := &Program{inputs: slices.Clone(g.inputs), assigned: make([]*tensor.Tensor, len(outputs))}
	compiled, inputs := &node.Graph{}, map[*node.Value]*node.Input{}
	input := func(v *node.Value) *node.Input {
		if inputs[v] == nil {
			inputs[v] = compiled.AddInput(v.Name, v.Type)
			if parameter := g.sources[v].tensor; parameter != nil {
				p.parameters = append(p.parameters, parameter)
				inputs[v].Parameter = true
			}
		}
		return inputs[v]
	}
	for _, s := range g.inputs {
		input(s.value)
	}
	compiled.AddOutputs(copyNodes(compiled, g.needed(values), values, func(v *node.Value) *node.Value { return input(v).Value })...)
	for i, x := range outputs {
		if x.assigns == nil {
			continue
		} else if slices.Contains(p.assigned, x.assigns.tensor) {
			return nil, fault.Invalidf("output %d assigns to %q again; a program may do that once", i, x.assigns.value.Name)
		}
		compiled.Outputs[i].Replaces = input(x.assigns.value)
		p.assigned[i] = x.assigns.tensor
	}
	if p.program, err = g.core().Compile(compiled, "", exec.Options{Shared: g.shared, Precision: g.precision}); err != nil {
		return nil, err
	}
	return p, nil
}

func (g *Graph) valuesOf(outputs []Expr) ([]*node.Value, error) {
	if g.err != nil {
		return nil, g.err
	} else if len(outputs) == 0 {
		return nil, fault.Invalidf("there are no outputs; there must be at least one")
	}
	values := make([]*node.Value, len(outputs))
	for i, x := range outputs {
		if x.graph != nil && x.graph.err != nil {
			return nil, x.graph.err
		} else if x.graph != g {
			return nil, fault.Invalidf("output %d is the zero Expr or another graph's; it must come from this one", i)
		}
		values[i] = x.value
	}
	return values, nil
}

// needed returns the nodes that values depend on, in the order that they were built.
func (g *Graph) needed(values []*node.Value) (nodes []*node.Node) {
	live := map[*node.Node]bool{}
	mark := func(values []*node.Value) {
		for _, v := range values {
			if v != nil {
				live[v.Node] = true
			}
		}
	}
	mark(values)
	for _, n := range slices.Backward(g.nodes.Nodes) {
		if live[n] {
			nodes = append(nodes, n)
			mark(n.Inputs)
		}
	}
	slices.Reverse(nodes)
	return nodes
}

// copyNodes appends copies of nodes to g, and returns the copies of values. outside gives those that the nodes do not make.
func copyNodes(g *node.Graph, nodes []*node.Node, values []*node.Value, outside func(*node.Value) *node.Value) []*node.Value {
	copies := map[*node.Value]*node.Value{nil: nil}
	copiesOf := func(values []*node.Value) []*node.Value {
		found := make([]*node.Value, len(values))
		for i, v := range values {
			if _, made := copies[v]; !made {
				copies[v] = outside(v)
			}
			found[i] = copies[v]
		}
		return found
	}
	for _, n := range nodes {
		types := make([]node.Type, len(n.Outputs))
		for i, v := range n.Outputs {
			types[i] = v.Type
		}
		for i, v := range g.Append(&node.Node{Op: n.Op, Name: n.Name, Inputs: copiesOf(n.Inputs), Declared: n.Declared}, types...) {
			copies[n.Outputs[i]] = v
		}
	}
	return copiesOf(values)
}

// Run computes the outputs from a host or device tensor for each input. The
// results are new host tensors, but that of an Assign is its parameter's own tensor.
func (p *Program) Run(ctx context.Context, inputs ...*tensor.Tensor) ([]*tensor.Tensor, error) {
	return p.RunWith(ctx, weft.RunOptions{}, inputs...)
}

// RunWith is Run with options, such as results that stay on the device.
func (p *Program) RunWith(ctx context.Context, options weft.RunOptions, inputs ...*tensor.Tensor) ([]*tensor.Tensor, error) {
	if len(inputs) > len(p.inputs) {
		return nil, fault.Invalidf("%v was given %d inputs; it takes %d", p.program, len(inputs), len(p.inputs))
	} else if len(options.Into) > len(p.assigned) {
		return nil, fault.Invalidf("%v was given %d tensors to write into; it has %d outputs", p.program, len(options.Into), len(p.assigned))
	}
	for i, s := range p.inputs {
		if i >= len(inputs) || inputs[i] == nil {
			return nil, fault.Invalidf("%v: input %d, %q, is missing; it must be %v", p.program, i, s.value.Name, s.desc)
		}
	}
	into := slices.Clone(p.assigned)
	for i, x := range options.Into {
		if x != nil && into[i] != nil {
			return nil, fault.Invalidf("%v: output %d is an Assign; its entry of Into must be nil", p.program, i)
		} else if x != nil {
			into[i] = x
		}
	}
	run := exec.RunOptions{
		Into:     into,
		OnDevice: options.OnDevice,
		Profile:  lifetime.Profile(options.Profile),
	}
	outputs, err := p.program.Run(ctx, slices.Concat(inputs, p.parameters), run)
	if _, misshapen := errors.AsType[*exec.SizeError](err); misshapen {
		err = fmt.Errorf("%v: %w", p.program, err)
	}
	return outputs, err
}

// Name returns what SetName gave.
func (p *Program) Name() string { return p.program.Name() }

// SetName gives the program a name, which errors and debug reports use.
func (p *Program) SetName(name string) { p.program.SetName(name) }

// Close frees the program, but not its parameters. It fails with [weft.ErrBusy] during a run.
func (p *Program) Close() error { return p.program.Close() }
