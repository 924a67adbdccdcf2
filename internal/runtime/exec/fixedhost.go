package exec

import (
	"context"
	"slices"

	"github.com/weft/weft/internal/runtime/backend"
)

// RunOnHost initialises and executes the program on copies of memory images, and copies the outputs back.
func (f *Fixed) RunOnHost(ctx context.Context, inputs, outputs [][]byte) error {
	d := f.device
	images := slices.Concat(inputs, outputs)
	sizes := []int{f.PersistentBytes(), max(f.TemporaryBytes(), f.InitTemporaryBytes())}
	for _, image := range images {
		sizes = append(sizes, len(image))
	}
	var spans []backend.Span
	for _, size := range sizes {
		memory, err := d.Allocate(size, backend.OnDevice)
		if err != nil {
			return err
		}
		defer memory.Release()
		spans = append(spans, backend.Whole(memory))
	}
	ports := spans[2:]
	for i, image := range images {
		if err := d.Write(ports[i], image); err != nil {
			return err
		}
	}

	b := Bindings{Persistent: spans[0], Temporary: spans[1], Inputs: ports[:len(inputs)], Outputs: ports[len(inputs):]}
	for i, out := range f.graph.Outputs {
		if out.Replaces != nil {
			b.Outputs[i] = b.Inputs[slices.Index(f.graph.Inputs, out.Replaces)]
		}
	}
	for _, p := range f.phases() {
		if err := f.runPhase(ctx, p, b); err != nil {
			return err
		}
	}
	for i, image := range outputs {
		if err := d.Read(image, b.Outputs[i].Slice(0, len(image))); err != nil {
			return err
		}
	}
	return nil
}

// runPhase binds only the inputs that the explicit layer's callers do: Fixed ones to initialise, and the others to execute.
func (f *Fixed) runPhase(ctx context.Context, p *phase, b Bindings) error {
	b.Inputs = slices.Clone(b.Inputs)
	for i, in := range f.graph.Inputs {
		if in.Fixed != (p == &f.initialization) {
			b.Inputs[i] = backend.Span{}
		}
	}
	commands, err := f.commands(p, b)
	if err != nil {
		return err
	}
	if err := f.device.runOnce(ctx, commands); err != nil {
		return err
	}
	return p.mailbox.fault(p.launches)
}
