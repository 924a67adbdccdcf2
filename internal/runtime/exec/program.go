package exec

import (
	"context"
	"maps"

	"github.com/weft/weft/internal/compiler/node"
	"github.com/weft/weft/internal/compiler/precision"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/runtime/jit"
)

// Options are the choices made when a graph is compiled.
type Options struct {
	// Plain turns off fusion and the tuned schedules.
	Plain bool
	// Precision is that of float32 layers.
	Precision precision.Level
	// Shared, if set, lets the program share weights and workspaces with the others of its model.
	Shared *Shared
}

// Program is a compiled graph. Several goroutines may run it at once.
type Program struct {
	device   *Device
	graph    *node.Graph
	options  Options
	replaced []int // as replacedSlots gives them

	compiling jit.Lock
	stages    []stage // nil until it is compiled
}

// stage is a segment and the host step that follows it. The last stage has no
// step, and its segment gives the program's outputs.
type stage struct {
	segment *segment // nil if there is nothing to compute or to check
	step    *node.Node
	regions []*Program
}

// Compile prepares g, whose inputs and outputs are packed, and puts its weights
// on the device. Kernels are made when a run first needs them.
func Compile(d *Device, g *node.Graph, o Options) (*Program, error) {
	p := Deferred(d, g, o)
	if err := p.compile(); err != nil {
		return nil, err
	}
	return p, nil
}

// Deferred is Compile, left to the first run. A failure, such as a lack of memory, is not kept.
func Deferred(d *Device, g *node.Graph, o Options) *Program {
	if o.Shared == nil {
		o.Shared = &Shared{}
	}
	return &Program{device: d, graph: g, options: o, replaced: replacedSlots(g), compiling: jit.NewLock()}
}

// ready compiles the program, unless that is done.
func (p *Program) ready(ctx context.Context) error {
	if err := p.compiling.LockContext(ctx); err != nil {
		return err
	}
	if p.stages == nil {
		return p.compiling.UnlockAfter(ctx, p.compile)
	}
	p.compiling.Unlock()
	return nil
}

func (p *Program) compile() error {
	graphs, steps := split(p.graph)
	stages := make([]stage, len(graphs))
	defer func() {
		if p.stages == nil { // After a panic too, or their weights would outlive the model.
			closeStages(stages)
		}
	}()
	for i, part := range graphs {
		stages[i].step = steps[i]
		if err := stages[i].compile(p.device, part, p.options); err != nil {
			return err
		}
	}
	p.stages = stages
	return nil
}

func (s *stage) compile(d *Device, g *node.Graph, o Options) (err error) {
	if len(g.Nodes)+len(g.Outputs) > 0 {
		s.segment, err = newSegment(d, g, o)
		if err != nil {
			return err
		}
	}
	if s.step == nil {
		return nil
	}
	for _, region := range s.step.Regions {
		p, err := Compile(d, region, o)
		if err != nil {
			return err
		}
		s.regions = append(s.regions, p)
	}
	return nil
}

// Close frees the program, after any compilation that a cancelled run has left behind. No run may be in progress.
func (p *Program) Close() {
	p.compiling.Lock()
	defer p.compiling.Unlock()
	closeStages(p.stages)
	p.stages = nil
}

func closeStages(stages []stage) {
	for _, s := range stages {
		if s.segment != nil {
			s.segment.close()
		}
		for _, region := range s.regions {
			region.Close()
		}
	}
}

// Kernels describes the kernels that a run with the given sizes dispatches.
// Regions are listed once each, and sizes that only a run can tell count as 1.
func (p *Program) Kernels(sizes sym.Values) ([]KernelRun, error) {
	ctx := context.Background()
	if err := p.ready(ctx); err != nil {
		return nil, err
	}
	var runs []KernelRun
	known := sym.Values{}
	maps.Copy(known, sizes)
	for _, in := range p.graph.Inputs {
		assumeOne(known, in.Shape)
	}
	for _, s := range p.stages {
		if s.segment != nil {
			l, err := listLaunches(ctx, s.segment.routine, known, nil)
			if err != nil {
				return nil, err
			}
			for _, d := range l.dispatches {
				runs = append(runs, l.describe(d))
			}
		}
		for _, region := range s.regions {
			inner, err := region.Kernels(known)
			if err != nil {
				return nil, err
			}
			runs = append(runs, inner...)
		}
		if s.step == nil {
			continue
		}
		if measure, ok := s.step.Op.(node.Measure); ok {
			assumeOne(known, sym.Exprs(measure.Sizes))
		}
		for _, out := range s.step.Outputs {
			assumeOne(known, out.Shape)
		}
	}
	return runs, nil
}

func assumeOne(known sym.Values, shape []sym.Expr) {
	for _, size := range shape {
		if _, ok := known[size.Var()]; !ok && size.Var() != nil {
			known[size.Var()] = 1
		}
	}
}
