package importer

import (
	"errors"
	"slices"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/lower"
	"github.com/weft/weft/internal/compiler/node"
	"github.com/weft/weft/internal/compiler/sym"
)

// region collects the steps of one node.Graph: the model's, or a body that the
// device decides whether to run. Only steps that an output needs are emitted,
// so a rewrite just adds its step and leaves the ones that it replaces.
type region struct {
	*builder
	outer    *region
	repeats  bool // it is the body of a loop
	steps    []*step
	adopted  []*step    // constant steps of outer regions, which it does again
	path     *path      // if it is the body of a loop, or part of one
	sizes    []*sym.Var // that its steps find
	measured map[*value]*value
	shared   map[sharing]*value
}

// step is a node to be.
type step struct {
	node.Node
	inputs, outputs []*value
	needed          bool
	isConstant      bool
	// past, if set, says that the step hides from query i each key after past+i.
	past *value
	// window, if not 0, says that it also hides all but so many keys up to that one.
	window int
}

// add applies an operator. If the host knows the inputs and the results are small, it computes them.
func (r *region) add(operator any, declared []node.Type, inputs ...*value) []*value {
	s := &step{Node: node.Node{Op: operator, Name: r.current.label(), Declared: declared}, inputs: inputs}
	f := &folder{inputs: map[*loop.Tensor][]*loop.Expr{}, staysWithin: r.staysWithin}
	allKnown := true
	standIns := make([]*loop.Tensor, len(inputs))
	for i, v := range inputs {
		if v == nil {
			continue
		}
		r.check(v.Elem != 0, "a sequence is given where a tensor is needed")
		if shape, _ := sym.Ints(v.Shape); v.data != nil {
			standIns[i] = loop.NewConstant(v.Elem, shape, v.data)
			continue
		}
		standIns[i] = loop.NewInput(v.Elem, v.Shape, nil, loop.Input{})
		f.inputs[standIns[i]] = v.symbolic
		allKnown = allKnown && v.isKnown()
	}
	results, requirements, err := lower.Node(&s.Node, standIns)
	if symbolic, ok := errors.AsType[*lower.SymbolicError](err); ok {
		return r.add(operator, declared, r.withStatic(symbolic.Size, inputs)...)
	} else if err != nil {
		panic(failure{err})
	}
	for _, need := range requirements {
		s.needed = !r.require(need) || s.needed
	}
	for _, x := range results {
		v := &value{}
		if x != nil {
			v.Type = node.Type{Elem: x.Type, Shape: x.Shape}
		}
		if v.isSmall() && (allKnown || v.count().Is(0)) {
			if folded := f.tensor(x); folded != nil {
				v = folded
			}
		}
		s.outputs = append(s.outputs, v)
	}
	if len(requirements) > 0 {
		return r.record(s)
	}
	return r.homeFor(s).record(s)
}

// defines reports whether the inputs or r's own steps give all of vars.
func (r *region) defines(vars []*sym.Var) bool {
	return !slices.ContainsFunc(vars, func(v *sym.Var) bool { return r.names[v] == "" && !slices.Contains(r.sizes, v) })
}

// sharing identifies something that each layer of a model would compute alike.
type sharing struct {
	what   string
	inputs [2]*value
	size   sym.Key
}

// once returns what compute gave the first time for this key.
func (r *region) once(key sharing, compute func() *value) *value {
	if r.shared == nil {
		r.shared = map[sharing]*value{}
	}
	if r.shared[key] == nil {
		r.shared[key] = compute()
	}
	return r.shared[key]
}

func (r *region) record(s *step) []*value {
	for _, v := range s.outputs {
		v.name, v.step, v.home = s.Name, s, r
	}
	s.isConstant = s.readsOnlyConstants()
	r.steps = append(r.steps, s)
	return slices.Clone(s.outputs)
}

// captures marks the steps that outputs need, and returns the values of outer regions that those read.
func (r *region) captures(outputs []*value) (outer []*value) {
	use := func(values []*value) {
		for _, v := range values {
			switch {
			case v == nil || v.isKnown():
			case v.home != r && v.step != nil && v.step.isConstant:
				r.adopt(v.step)
			case v.home != r && !slices.Contains(outer, v):
				outer = append(outer, v)
			case v.home == r && v.step != nil:
				v.step.needed = true
			}
		}
	}
	use(outputs)
	for _, s := range slices.Backward(r.steps) {
		if s.needed {
			use(s.inputs)
		}
	}
	return outer
}

// emit returns the graph of the steps that captures has marked.
func (r *region) emit(inputs, outputs []*value) *node.Graph {
	g, placed := &node.Graph{}, map[*value]*node.Value{}
	for _, v := range inputs {
		placed[v] = g.AddInput(v.name, v.Type).Value
	}
	place := func(values []*value) []*node.Value {
		found := make([]*node.Value, len(values))
		for i, v := range values {
			if v != nil && placed[v] == nil {
				placed[v] = emitKnown(g, v)
			}
			found[i] = placed[v]
		}
		return found
	}
	own := slices.DeleteFunc(slices.Clone(r.steps), func(s *step) bool { return !s.needed })
	for _, s := range slices.Concat(r.adopted, own) {
		n, types := s.Node, make([]node.Type, len(s.outputs))
		for i, v := range s.outputs {
			types[i] = v.Type
		}
		n.Inputs = place(s.inputs)
		for i, result := range g.Append(&n, types...) {
			if !s.outputs[i].isKnown() {
				placed[s.outputs[i]] = result
			}
		}
	}
	g.AddOutputs(place(outputs)...)
	return g
}

func emitKnown(g *node.Graph, v *value) *node.Value {
	if shape, _ := sym.Ints(v.Shape); v.data != nil {
		return g.AddConstant(v.name, v.Elem, shape, v.data)
	}
	sizes := lower.Formula{Name: "Sizes", Rule: func(*lower.Context) []*loop.Tensor {
		return []*loop.Tensor{loop.Inline(v.Elem, v.Shape, func(i []sym.Expr) *loop.Expr {
			e := v.symbolic[0]
			for n := 1; n < len(v.symbolic); n++ {
				e = loop.Select(loop.Below(sym.Flatten(i, v.Shape), sym.Const(n)), e, v.symbolic[n])
			}
			return e
		})}
	}}
	return g.Append(&node.Node{Op: sizes, Name: v.name}, v.Type)[0]
}
