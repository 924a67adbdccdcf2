package exec

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/weft/weft/internal/compiler"
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/node"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/runtime/backend"
	"github.com/weft/weft/internal/runtime/jit"
	"github.com/weft/weft/internal/runtime/weights"
)

// Bindings are the caller's memory for a Fixed program. A span that is not needed may be left empty.
type Bindings struct {
	Inputs, Outputs       []backend.Span
	Persistent, Temporary backend.Span
}

var errEvicted = errors.New("the operator is evicted")

// Fixed is a graph of fixed sizes with no host steps. It gives commands to
// record, over memory that the caller provides. It is safe for concurrent use.
type Fixed struct {
	device     *Device
	graph      *node.Graph
	plan       *compiler.Plan
	persistent []*loop.Tensor // in their order in the caller's memory

	mu                        sync.Mutex
	initialization, execution phase
	constants                 weights.Spans // nil while evicted
	constantMemory            weights.Allocations
}

// phase is the initialisation or the execution of a Fixed program.
type phase struct {
	routine        *jit.Routine
	launches       *launchList
	mailbox        mailbox
	temporaryBytes int
}

// CompileFixed prepares g and all its kernels.
func CompileFixed(d *Device, g *node.Graph, o Options) (*Fixed, error) {
	if i := slices.IndexFunc(g.Nodes, isHostStep); i >= 0 {
		return nil, fmt.Errorf("node %q needs the host between kernels, so the graph cannot be recorded", g.Nodes[i].Name)
	}
	for _, in := range g.Inputs {
		if _, ok := sym.Ints(in.Shape); !ok {
			return nil, fmt.Errorf("input %q is %v; a recorded graph needs fixed sizes", in.Name, in.Type)
		}
	}
	c := jit.NewCompiler(d.kernels, o.Plain, o.Precision)
	plan, err := c.Plan(g)
	if err != nil {
		return nil, err
	}
	f := &Fixed{device: d, graph: g, plan: plan, persistent: weights.Buffers(plan, plan.Run, compiler.Persistent)}
	f.initialization.routine = c.NewRoutine(plan, plan.Init)
	f.execution.routine = c.NewRoutine(plan, plan.Run)
	if err := f.MakeResident(); err != nil {
		return nil, err
	}
	for _, p := range f.phases() {
		p.temporaryBytes = p.launches.memory.bytes
	}
	return f, nil
}

func (f *Fixed) phases() []*phase { return []*phase{&f.initialization, &f.execution} }

// PersistentBytes is the size of what Initialize writes and Execute reads.
func (f *Fixed) PersistentBytes() int { return weights.TotalBytes(f.persistent) }

// TemporaryBytes is the scratch that Execute needs.
func (f *Fixed) TemporaryBytes() int { return f.execution.temporaryBytes }

// InitTemporaryBytes is the scratch that Initialize needs.
func (f *Fixed) InitTemporaryBytes() int { return f.initialization.temporaryBytes }

// Initialize returns the commands that fill the persistent memory from the Fixed inputs and the constants.
func (f *Fixed) Initialize(b Bindings) ([]backend.Command, error) {
	return f.commands(&f.initialization, b)
}

// Execute returns the commands that compute the outputs. They are valid until Evict or Close.
func (f *Fixed) Execute(b Bindings) ([]backend.Command, error) { return f.commands(&f.execution, b) }

func (f *Fixed) commands(p *phase, b Bindings) ([]backend.Command, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.constants == nil {
		return nil, errEvicted
	}
	spans := maps.Clone(f.constants)
	spans.Arrange(f.persistent, b.Persistent)
	m := memories{inputs: b.Inputs, outputs: b.Outputs, weights: spans, mailbox: &p.mailbox}
	for i, bytes := range p.launches.memory.banks {
		m.workspace = append(m.workspace, b.Temporary.Slice(i*p.launches.memory.bankBytes, bytes))
	}
	return p.launches.commands(m), nil
}

// MakeResident loads the kernels and the constants, unless they are loaded.
func (f *Fixed) MakeResident() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.constants != nil {
		return nil
	}
	err := f.load()
	if err != nil {
		f.evict()
	}
	return err
}

func (f *Fixed) load() (err error) {
	for _, p := range f.phases() {
		p.launches, err = listLaunches(context.Background(), p.routine, nil, nil)
		if err != nil {
			return err
		}
		if err := p.mailbox.load(f.device, p.launches); err != nil {
			return err
		}
	}
	constants := weights.Buffers(f.plan, slices.Concat(f.plan.Init, f.plan.Run), compiler.Constant)
	f.constants = weights.Spans{}
	f.constantMemory, err = f.constants.Place(f.device, f.plan, constants, nil)
	return err
}

// Evict frees all that the program holds on the device.
func (f *Fixed) Evict() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.evict()
}

func (f *Fixed) evict() {
	for _, p := range f.phases() {
		p.routine.Unload()
		p.mailbox.release()
		p.launches = nil
	}
	f.constantMemory.Release()
	f.constantMemory = nil
	f.constants = nil
}

// Close frees the program.
func (f *Fixed) Close() { f.Evict() }
