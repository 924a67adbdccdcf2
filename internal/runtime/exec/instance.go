package exec

import (
	"context"
	"errors"
	"maps"
	"slices"
	"unsafe"

	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/runtime/backend"
	"github.com/weft/weft/internal/runtime/devicetensor"
	"github.com/weft/weft/tensor"
)

// A host tensor smaller than wrapBytes is copied even where the device could use
// it as it is, because memory that stays the same keeps the recording.
const wrapBytes = 128 << 10

// instance is the memory and the recordings that one run of a segment at a time uses.
type instance struct {
	segment    *segment
	frame      *frame
	temporary  block
	control    control
	ports      []port         // the inputs, then the outputs
	spans      []backend.Span // of the ports, then of the instance's own memory
	layout     *layout
	recordings recordings
	// The runs that follow last have been prepared for, this many of them.
	last     growth
	foreseen int
	next     *frame // the likely frame of the next run
}

// port carries a host tensor to or from the device.
type port struct {
	staging block
	staged  bool // whether this run uses staging
	wrapped backend.Memory
}

func (in *instance) execute(ctx context.Context, sizes sym.Values, inputs, outputs []*tensor.Tensor, o RunOptions) error {
	if err := in.resize(ctx, sizes, o.StepsAhead); err != nil {
		return err
	}
	if err := in.bind(inputs, outputs); err != nil {
		return err
	}
	defer in.workAhead(ctx, o.StepsAhead)()
	var err error
	if o.Profile != nil {
		err = in.frame.profile(ctx, in.frame.commands(in.memories()), o.Profile)
	} else {
		err = in.recordings.run(ctx, in.frame, in.memories(), in.spans)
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

// resize works out the frame for new sizes.
func (in *instance) resize(ctx context.Context, sizes sym.Values, stepsAhead int) error {
	if in.frame != nil && maps.Equal(sizes, in.frame.sizes) {
		return nil
	}
	r, old := in.segment.run, in.layout
	if in.frame != nil && stepsAhead > 0 {
		if err := in.lookAhead(ctx, growth{in.frame.sizes, sizes}, stepsAhead); err != nil {
			return err
		}
	}
	f := in.next
	if in.next = nil; f == nil || f.layout != in.layout || !maps.Equal(sizes, f.sizes) {
		var err error
		if f, err = r.frame(ctx, sizes, in.layout); err != nil {
			return err
		}
	}
	if in.frame, in.layout = f, f.layout; in.layout != old {
		in.recordings.release()
	}
	if err := in.temporary.reserve(r.device, f.layout.bytes, backend.OnDevice); errors.Is(err, backend.ErrOutOfMemory) && old != nil {
		in.frame, in.layout = nil, nil // A fresh plan has no room to grow, and may fit.
		return in.resize(ctx, sizes, 0)
	} else if err != nil {
		return err
	}
	return in.control.load(r.device, f)
}

func (in *instance) bind(inputs, outputs []*tensor.Tensor) error {
	d, g := in.segment.device, in.segment.graph
	in.spans = in.spans[:0]
	for i, x := range inputs {
		span, err := in.bindPort(&in.ports[i], x)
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
		span, err := in.bindPort(p, x)
		if err != nil {
			return err
		}
		in.spans = append(in.spans, span)
	}
	in.spans = append(in.spans, in.temporary.span(), in.control.params.span(), in.control.status.span())
	return nil
}

func (in *instance) bindPort(p *port, x *tensor.Tensor) (backend.Span, error) {
	d := in.segment.device
	s, onDevice := devicetensor.StorageOf(x).(*storage)
	var data []byte
	if !onDevice {
		data = x.Bytes()
	}
	if p.wrapped != nil && (p.wrapped.Size() != len(data) || unsafe.SliceData(p.wrapped.Bytes()) != unsafe.SliceData(data)) {
		in.recordings.forget(p.wrapped)
		p.wrapped = nil
	}
	if host, ok := d.Device.(backend.HostDevice); ok && p.wrapped == nil && len(data) >= wrapBytes {
		p.wrapped = host.Wrap(data)
	}
	if p.staged = false; onDevice {
		return backend.Whole(s.memory), nil
	} else if p.wrapped != nil {
		return backend.Whole(p.wrapped), nil
	}
	p.staged = len(data) > 0
	err := p.staging.reserve(d, len(data), backend.OnDevice)
	return p.staging.span(), err
}

func (in *instance) memories() memories {
	s, inputs := in.segment, len(in.segment.graph.Inputs)
	bindings := Bindings{Inputs: in.spans[:inputs], Outputs: in.spans[inputs:len(in.ports)], Persistent: s.persistent.span(), Temporary: in.temporary.span()}
	return memories{bindings, &s.weights, in.control.params.span(), in.control.status.span()}
}

func (in *instance) close() {
	in.recordings.release()
	in.temporary.release()
	in.control.release()
	for i := range in.ports {
		in.ports[i].staging.release()
	}
}
