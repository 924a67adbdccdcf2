package exec

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/weft/weft/internal/compiler/node"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/runtime/backend"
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
	*compiled
	graph                              *node.Graph
	initTemporaryBytes, temporaryBytes int

	mu     sync.Mutex
	phases [2]phase
}

// The positions of the phases.
const (
	initialization = iota
	execution
)

type phase struct {
	frame     *frame // nil while evicted
	control   control
	constants block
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
	c, err := compile(d, g, o)
	if err != nil {
		return nil, err
	}
	f := &Fixed{compiled: c, graph: g}
	if err := f.MakeResident(); err != nil {
		return nil, err
	}
	f.initTemporaryBytes, f.temporaryBytes = f.phases[initialization].frame.layout.bytes, f.phases[execution].frame.layout.bytes
	return f, nil
}

// PersistentBytes is the size of what Initialize writes and Execute reads.
func (f *Fixed) PersistentBytes() int { return f.weights.persistentBytes }

// TemporaryBytes is the scratch that Execute needs.
func (f *Fixed) TemporaryBytes() int { return f.temporaryBytes }

// InitTemporaryBytes is the scratch that Initialize needs.
func (f *Fixed) InitTemporaryBytes() int { return f.initTemporaryBytes }

// Initialize returns the commands that fill the persistent memory from the Fixed inputs and the constants.
func (f *Fixed) Initialize(b Bindings) ([]backend.Command, error) {
	return f.commands(initialization, b)
}

// Execute returns the commands that compute the outputs. They are valid until Evict or Close.
func (f *Fixed) Execute(b Bindings) ([]backend.Command, error) { return f.commands(execution, b) }

func (f *Fixed) commands(which int, b Bindings) ([]backend.Command, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	p := &f.phases[which]
	if p.frame == nil {
		return nil, errEvicted
	}
	return p.frame.commands(memories{b, &f.weights, p.control.params.span(), p.control.status.span()}), nil
}

// MakeResident loads the kernels and the constants, unless they are loaded.
func (f *Fixed) MakeResident() (err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for i, r := range []*routine{f.init, f.run} {
		p := &f.phases[i]
		if p.frame != nil {
			continue
		}
		if err := firstError(
			func() error { p.frame, err = r.frame(context.Background(), nil, nil); return err },
			func() error { return p.control.load(f.device, p.frame) },
			func() error { return f.upload(r, &p.constants) },
		); err != nil {
			f.evict()
			return err
		}
	}
	return nil
}

// Evict frees all that the program holds on the device.
func (f *Fixed) Evict() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.evict()
}

func (f *Fixed) evict() {
	for i, r := range []*routine{f.init, f.run} {
		r.unload()
		f.phases[i].control.release()
		f.phases[i].frame = nil
		f.phases[i].constants.release()
	}
	clear(f.weights.constants)
}

// Close frees the program.
func (f *Fixed) Close() { f.Evict() }

// RunOnHost initialises and executes the program on copies of memory images, and copies the outputs back.
func (f *Fixed) RunOnHost(ctx context.Context, inputs, outputs [][]byte) error {
	d, images := f.device, slices.Concat(inputs, outputs)
	blocks, spans := make([]block, len(images)+2), make([]backend.Span, len(images))
	defer func() {
		for i := range blocks {
			blocks[i].release()
		}
	}()
	for i, image := range images {
		if err := blocks[i].reserve(d, len(image), backend.OnDevice); err != nil {
			return err
		}
		spans[i] = blocks[i].span()
		if err := d.Write(spans[i], image); err != nil {
			return err
		}
	}
	persistent, temporary := &blocks[len(images)], &blocks[len(images)+1]
	err := errors.Join(persistent.reserve(d, f.PersistentBytes(), backend.OnDevice), temporary.reserve(d, max(f.temporaryBytes, f.initTemporaryBytes), backend.OnDevice))
	b := Bindings{Inputs: spans[:len(inputs)], Outputs: spans[len(inputs):], Persistent: persistent.span(), Temporary: temporary.span()}
	for i, out := range f.graph.Outputs {
		if out.Replaces != nil {
			b.Outputs[i] = b.Inputs[slices.Index(f.graph.Inputs, out.Replaces)]
		}
	}
	for which := 0; which < len(f.phases) && err == nil; which++ {
		err = f.runPhase(ctx, which, b)
	}
	for i := 0; i < len(outputs) && err == nil; i++ {
		err = d.Read(outputs[i], b.Outputs[i].Slice(0, len(outputs[i])))
	}
	return err
}

// runPhase binds only the inputs that the explicit layer's callers do: Fixed ones to initialise, and the others to execute.
func (f *Fixed) runPhase(ctx context.Context, which int, b Bindings) error {
	b.Inputs = slices.Clone(b.Inputs)
	for i, in := range f.graph.Inputs {
		if in.Fixed != (which == initialization) {
			b.Inputs[i] = backend.Span{}
		}
	}
	commands, err := f.commands(which, b)
	if err != nil {
		return err
	}
	if err := f.device.runOnce(ctx, commands); err != nil {
		return err
	}
	return f.phases[which].control.fault(f.phases[which].frame)
}
