package exec

import (
	"context"
	"maps"
	"slices"
	"unsafe"

	"github.com/weft/weft/internal/backend"
	"github.com/weft/weft/internal/sym"
	"github.com/weft/weft/tensor"
)

const (
	// A host tensor smaller than this is copied even where the device could use
	// it as it is, because memory that stays the same keeps the recording.
	wrapBytes = 128 << 10
	// Two recordings serve outputs that feed the next run; a few more serve a pool of buffers.
	maxRecordings = 4
)

// instance is the memory and the recordings that one run of a segment at a time uses.
type instance struct {
	segment   *segment
	frame     *frame
	temporary block
	control   control
	ports     []port // the inputs, then the outputs
	spans     []backend.Span
	recorded  []recorded // the latest first
}

// port carries a host tensor to or from the device.
type port struct {
	staging block
	staged  bool // whether this run uses staging
	wrapped backend.Memory
}

type recorded struct {
	backend.Recording
	spans []backend.Span
	frame *frame
}

func (in *instance) execute(ctx context.Context, sizes sym.Values, inputs, outputs []*tensor.Tensor, profile func(KernelRun)) error {
	if err := in.resize(sizes); err != nil {
		return err
	}
	if err := in.bind(inputs, outputs); err != nil {
		return err
	}
	var err error
	if profile != nil {
		err = in.frame.profile(ctx, in.commands(len(inputs)), profile)
	} else {
		err = in.replay(ctx, len(inputs))
	}
	if err != nil {
		return err
	}
	if err := in.control.fault(in.frame); err != nil {
		return err
	}
	for i, x := range outputs {
		if at := len(inputs) + i; in.ports[at].staged {
			if err := in.segment.device.Read(x.Bytes(), in.spans[at].Slice(0, len(x.Bytes()))); err != nil {
				return err
			}
		}
	}
	return nil
}

// resize works out the frame for new sizes. Recordings stay if the kernels do.
func (in *instance) resize(sizes sym.Values) error {
	if in.frame != nil && maps.Equal(sizes, in.frame.sizes) {
		return nil
	}
	f, err := in.segment.run.frame(sizes, in.frame)
	if err != nil {
		return err
	}
	if !f.sameKernels(in.frame) {
		in.forget()
	}
	in.frame = f
	if err := in.temporary.reserve(in.segment.device, f.layout.bytes, backend.OnDevice); err != nil {
		return err
	}
	return in.control.load(in.segment.device, f)
}

func (in *instance) bind(inputs, outputs []*tensor.Tensor) error {
	d, g := in.segment.device, in.segment.graph
	in.spans = in.spans[:0]
	for i, x := range inputs {
		span, err := in.ports[i].bind(d, x)
		if err == nil && in.ports[i].staged {
			err = d.Write(span.Slice(0, len(x.Bytes())), x.Bytes())
		}
		if err != nil {
			return err
		}
		in.spans = append(in.spans, span)
	}
	for i, x := range outputs {
		p := &in.ports[len(inputs)+i]
		if replaced := g.Outputs[i].Replaces; replaced != nil {
			at := slices.Index(g.Inputs, replaced)
			in.spans, p.staged = append(in.spans, in.spans[at]), in.ports[at].staged
			continue
		}
		span, err := p.bind(d, x)
		if err != nil {
			return err
		}
		in.spans = append(in.spans, span)
	}
	return nil
}

func (p *port) bind(d *Device, x *tensor.Tensor) (backend.Span, error) {
	p.staged = false
	if s, ok := x.Storage().(*storage); ok {
		p.wrapped = nil
		return backend.Whole(s.memory), nil
	}
	data := x.Bytes()
	if host, ok := d.Device.(backend.HostDevice); !ok || len(data) < wrapBytes {
		p.wrapped = nil
	} else if p.wrapped == nil || p.wrapped.Size() != len(data) || unsafe.SliceData(p.wrapped.Bytes()) != unsafe.SliceData(data) {
		p.wrapped = host.Wrap(data)
	}
	if p.wrapped != nil {
		return backend.Whole(p.wrapped), nil
	}
	p.staged = len(data) > 0
	err := p.staging.reserve(d, len(data), backend.OnDevice)
	return p.staging.span(), err
}

func (in *instance) commands(inputs int) []backend.Command {
	s := in.segment
	bindings := Bindings{Inputs: in.spans[:inputs], Outputs: in.spans[inputs:], Persistent: s.persistent.span(), Temporary: in.temporary.span()}
	return in.frame.commands(memories{bindings, &s.weights, in.control.params.span(), in.control.status.span()})
}

func (in *instance) replay(ctx context.Context, inputs int) error {
	if len(in.frame.calls) == 0 {
		return ctx.Err()
	}
	at := slices.IndexFunc(in.recorded, func(r recorded) bool { return slices.Equal(r.spans, in.spans) })
	current := at >= 0 && in.frame.sameWork(in.recorded[at].frame)
	if at < 0 {
		if len(in.recorded) < maxRecordings {
			in.recorded = append(in.recorded, recorded{})
		}
		at = len(in.recorded) - 1
	}
	latest := in.recorded[at]
	copy(in.recorded[1:], in.recorded[:at])
	in.recorded[0] = latest
	if !current {
		if err := in.recorded[0].record(in.segment.device, in.commands(inputs)); err != nil {
			return err
		}
		in.recorded[0].spans = slices.Clone(in.spans)
	}
	in.recorded[0].frame = in.frame
	return in.recorded[0].Run(ctx)
}

func (r *recorded) record(d *Device, commands []backend.Command) error {
	if revisable, ok := r.Recording.(backend.Revisable); ok {
		return revisable.Revise(commands)
	}
	recording, err := d.Record(commands)
	if err == nil {
		r.release()
		r.Recording = recording
	}
	return err
}

func (r *recorded) release() {
	if r.Recording != nil {
		r.Release()
	}
}

func (in *instance) forget() {
	for i := range in.recorded {
		in.recorded[i].release()
	}
	in.recorded = nil
}

func (in *instance) close() {
	in.forget()
	in.temporary.release()
	in.control.release()
	for i := range in.ports {
		in.ports[i].staging.release()
	}
}
