package exec

import (
	"context"
	"slices"
	"sync"

	"github.com/weft/weft/internal/compiler/lower"
	"github.com/weft/weft/internal/compiler/node"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/fault"
	"github.com/weft/weft/internal/runtime/jit"
	"github.com/weft/weft/internal/runtime/weights"
	"github.com/weft/weft/tensor"
)

// segment is a part of a program that the device does without the host. It has
// an instance for each run that is in progress.
type segment struct {
	device       *Device
	shared       *Shared
	graph        *node.Graph
	requirements []lower.Requirement
	routine      *jit.Routine
	weights      *weights.Lease
	outputsRead  map[int]bool
	overwrites   bool  // some input
	replaced     []int // as replacedSlots gives them

	mu   sync.Mutex
	idle []*instance
}

func newSegment(d *Device, g *node.Graph, o Options) (*segment, error) {
	compiler := jit.NewCompiler(d.kernels, o.Plain, o.Precision)
	plan, err := compiler.Plan(g)
	if err != nil {
		return nil, err
	}
	s := &segment{device: d, shared: o.Shared, graph: g, requirements: plan.Requirements}
	s.routine = compiler.NewRoutine(plan, plan.Run)
	s.outputsRead = outputsRead(s.routine)
	s.overwrites = slices.ContainsFunc(g.Outputs, node.Output.Overwrites)
	s.replaced = replacedSlots(g)
	store := &o.Shared.Weights
	s.weights, err = store.Acquire(d, plan, d.packer(compiler, store.Spent))
	if err != nil {
		return nil, err
	}
	return s, nil
}

// execute fills outputs, which the caller has made and checked.
func (s *segment) execute(ctx context.Context, sizes sym.Values, inputs, outputs []*tensor.Tensor, o RunOptions) error {
	in := s.takeInstance()
	in.workspace = s.shared.workspaces.take(in.workspace)
	err := fault.Guard(func() error { return in.execute(ctx, sizes, inputs, outputs, o) })
	if err != nil {
		// The device may still be at work in this memory, so no other run may have it.
		in.close()
		in.workspace.release()
		return err
	}
	s.shared.workspaces.put(in.workspace)
	s.putInstance(in)
	return nil
}

func (s *segment) takeInstance() *instance {
	s.mu.Lock()
	defer s.mu.Unlock()
	last := len(s.idle) - 1
	if last < 0 {
		return &instance{segment: s, ports: make([]port, len(s.graph.Inputs)+len(s.graph.Outputs))}
	}
	in := s.idle[last]
	s.idle = s.idle[:last]
	return in
}

func (s *segment) putInstance(in *instance) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.idle) < mostIdle() {
		s.idle = append(s.idle, in)
	} else {
		in.close()
	}
}

func (s *segment) close() {
	for _, in := range s.idle {
		in.close()
	}
	s.idle = nil
	s.routine.Unload()
	s.weights.Release()
	s.shared.workspaces.drain() // They may have grown for this segment's sake.
}
