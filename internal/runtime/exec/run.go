package exec

import (
	"context"
	"maps"

	"github.com/weft/weft/internal/compiler/node"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/fault"
	"github.com/weft/weft/internal/runtime/devicetensor"
	"github.com/weft/weft/tensor"
)

// RunOptions are the choices made for one run.
type RunOptions struct {
	// Into holds the caller's tensors for the outputs; nil entries are made.
	// An output that replaces an input is that input's tensor.
	Into []*tensor.Tensor
	// OnDevice leaves the outputs that are made on the device.
	OnDevice bool
	// Profile, if set, is told of each kernel, which makes the run slower.
	Profile func(KernelRun)
	// StepsAhead says that up to this many runs follow, in each of which the sizes
	// grow as they did since the last run, as a decoder's do. Their kernels and
	// memory are then made at once.
	StepsAhead int
}

// Run computes the outputs from host or device tensors, in the graph's order.
func (p *Program) Run(ctx context.Context, inputs []*tensor.Tensor, o RunOptions) ([]*tensor.Tensor, error) {
	if len(inputs) != len(p.graph.Inputs) {
		return nil, fault.Invalidf("%d inputs were given; the graph takes %d", len(inputs), len(p.graph.Inputs))
	}
	if o.Into != nil && len(o.Into) != len(p.graph.Outputs) {
		return nil, fault.Invalidf("%d output tensors were given; the graph has %d outputs", len(o.Into), len(p.graph.Outputs))
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if err := p.ready(ctx); err != nil {
		return nil, err
	}
	return p.run(ctx, nil, inputs, o)
}

// run is the state of one run of a program.
type run struct {
	*Program
	ctx     context.Context
	inner   RunOptions // for all but the last segment
	sizes   sym.Values
	tensors map[*node.Value]*tensor.Tensor
	owned   []*tensor.Tensor
}

func (p *Program) run(ctx context.Context, outer sym.Values, inputs []*tensor.Tensor, o RunOptions) ([]*tensor.Tensor, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	r := &run{
		Program: p,
		ctx:     ctx,
		inner:   RunOptions{OnDevice: true, Profile: o.Profile, StepsAhead: o.StepsAhead},
		sizes:   sym.Values{},
		tensors: make(map[*node.Value]*tensor.Tensor, len(inputs)),
	}
	defer func() { closeAll(r.owned) }()
	maps.Copy(r.sizes, outer)
	values := make([]*node.Value, len(inputs))
	for i, in := range p.graph.Inputs {
		values[i] = in.Value
	}
	if err := r.accept("input", values, inputs); err != nil {
		return nil, err
	}
	if err := p.checkReplaced(inputs); err != nil {
		return nil, err
	}
	last := len(p.stages) - 1
	for _, s := range p.stages[:last] {
		results, err := r.segment(s.segment, r.inner)
		r.owned = append(r.owned, results...)
		if err != nil {
			return nil, err
		}
		for i, x := range results {
			r.tensors[s.segment.graph.Outputs[i].Value] = x
		}
		if err := r.hostStep(s); err != nil {
			return nil, err
		}
	}
	return r.segment(p.stages[last].segment, o)
}

func closeAll(tensors []*tensor.Tensor) {
	for _, x := range tensors {
		if x != nil && devicetensor.StorageOf(x) != nil {
			_ = devicetensor.StorageOf(x).Close() // Giving memory back to the pool cannot fail.
		}
	}
}

func (r *run) segment(s *segment, o RunOptions) ([]*tensor.Tensor, error) {
	if s == nil {
		return nil, nil
	}
	if err := checkRequirements(s.requirements, r.sizes); err != nil {
		return nil, err
	}
	inputs := make([]*tensor.Tensor, len(s.graph.Inputs))
	for i, in := range s.graph.Inputs {
		inputs[i] = r.tensors[in.Value]
	}
	outputs, err := r.givenOutputs(s.graph, inputs, o.Into)
	if err != nil {
		return nil, err
	}
	made, err := r.makeOutputs(s.graph, outputs, o.OnDevice)
	if err == nil {
		err = s.execute(r.ctx, r.sizes, inputs, outputs, o)
	}
	if err != nil {
		closeAll(made)
		return nil, err
	}
	return outputs, nil
}

// givenOutputs returns the caller's tensors for g's outputs, and nil for the others.
func (r *run) givenOutputs(g *node.Graph, inputs, into []*tensor.Tensor) ([]*tensor.Tensor, error) {
	outputs := make([]*tensor.Tensor, len(g.Outputs))
	copy(outputs, into)
	for i, out := range g.Outputs {
		switch x := outputs[i]; {
		case out.Replaces != nil:
			outputs[i] = r.tensors[out.Replaces.Value]
			if x != nil && !shareMemory(x, outputs[i]) {
				return nil, fault.Invalidf("output %q replaces input %q, so it cannot go to another tensor",
					out.Name, out.Replaces.Name)
			}
		case x != nil:
			if err := r.check("output", out.Value, x); err != nil {
				return nil, err
			}
			if sharesAny(x, inputs) || sharesAny(x, outputs[:i]) {
				return nil, fault.Invalidf("output %q shares its memory with another tensor of the run; it needs its own",
					out.Name)
			}
		}
	}
	return outputs, nil
}

// makeOutputs fills in the outputs that are nil, and returns those that it has made, even after an error.
func (r *run) makeOutputs(g *node.Graph, outputs []*tensor.Tensor, onDevice bool) (made []*tensor.Tensor, err error) {
	hostBytes := 0
	for i, out := range g.Outputs {
		if outputs[i] != nil {
			continue
		}
		shape := r.sizes.OfAll(out.Shape)
		if onDevice {
			outputs[i], err = r.device.NewTensor(out.Elem, shape)
		} else {
			hostBytes += bytesFor(out.Elem, r.sizes.Of(sym.Product(sym.Consts(shape...))))
			err = r.device.checkHostResults(hostBytes)
			if err == nil {
				outputs[i], err = tensor.Zeros(out.Elem, shape...)
			}
		}
		if err != nil {
			return made, err
		}
		made = append(made, outputs[i])
	}
	return made, nil
}
