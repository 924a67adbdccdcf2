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

// resize works out the frame for new sizes. Recordings stay if only their parameters change.
func (in *instance) resize(sizes sym.Values) error {
	if in.frame != nil && maps.Equal(sizes, in.frame.sizes) {
		return nil
	}
	f, err := in.segment.run.frame(sizes, in.frame)
	if err != nil {
		return err
	}
	if !f.sameCalls(in.frame) {
		in.forget(0)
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
	if len(data) < wrapBytes {
		p.wrapped = nil
	} else if p.wrapped == nil || p.wrapped.Size() != len(data) || unsafe.SliceData(p.wrapped.Bytes()) != unsafe.SliceData(data) {
		p.wrapped = d.wrap(data, x.DType().Bytes(1))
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
	if at < 0 {
		recording, err := in.segment.device.Record(in.commands(inputs))
		if err != nil {
			return err
		}
		in.forget(maxRecordings - 1)
		at, in.recorded = len(in.recorded), append(in.recorded, recorded{recording, slices.Clone(in.spans)})
	}
	latest := in.recorded[at]
	copy(in.recorded[1:], in.recorded[:at])
	in.recorded[0] = latest
	return latest.Run(ctx)
}

// forget releases all but the latest keep recordings.
func (in *instance) forget(keep int) {
	keep = min(keep, len(in.recorded))
	for _, r := range in.recorded[keep:] {
		r.Release()
	}
	in.recorded = slices.Delete(in.recorded, keep, len(in.recorded))
}

func (in *instance) close() {
	in.forget(0)
	in.temporary.release()
	in.control.release()
	for i := range in.ports {
		in.ports[i].staging.release()
	}
}
