package exec

import (
	"context"
	"errors"
	"maps"
	"unsafe"

	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/runtime/backend"
	"github.com/weft/weft/internal/runtime/devicetensor"
	"github.com/weft/weft/tensor"
)

// A host tensor smaller than leastBorrowedBytes is copied even where the device could use
// it as it is, because memory that stays the same keeps the recording.
const leastBorrowedBytes = 128 << 10

// instance is the memory and the recordings that one run of a segment at a time uses.
type instance struct {
	segment    *segment
	launches   *launchList // of the last run
	memory     *memoryPlan
	workspace  *workspace // the instance's only during a run
	mailbox    mailbox
	parcel     parcel
	ports      []port         // the inputs, then the outputs
	spans      []backend.Span // of the ports, then of the workspace and the mailbox
	recordings recordings
	forecast   forecast
}

// port carries a host tensor to or from the device.
type port struct {
	staging  block
	staged   bool // whether this run uses staging
	borrowed backend.Memory
	mapped   block // for a small output
	isMapped bool  // whether this run uses that
}

func (in *instance) execute(ctx context.Context, sizes sym.Values, inputs, outputs []*tensor.Tensor, o RunOptions) error {
	if err := in.prepare(ctx, sizes, o.StepsAhead); err != nil {
		return err
	}
	if err := in.bind(inputs, outputs); err != nil {
		return err
	}
	if in.segment.overwrites { // Once an input may have been touched, the end of the context no longer stops the run.
		if err := ctx.Err(); err != nil {
			return err
		}
		ctx = context.WithoutCancel(ctx)
	}
	wait := in.workAhead(ctx, o.StepsAhead)
	defer wait()
	if err := in.launch(ctx, o.Profile); err != nil {
		return err
	}
	return in.readBack(outputs)
}

// prepare makes the launches, the workspace and the mailbox ready for a run with the given sizes.
func (in *instance) prepare(ctx context.Context, sizes sym.Values, stepsAhead int) error {
	d := in.segment.device
	planned := in.memory != nil
	resized := in.launches == nil || !maps.Equal(sizes, in.launches.sizes)
	if resized {
		if err := in.resize(ctx, sizes, stepsAhead); err != nil {
			return err
		}
	}
	err := in.workspace.reserve(d, in.memory.banks)
	if errors.Is(err, backend.ErrOutOfMemory) && planned {
		// A fresh plan has no room to grow, and may fit.
		in.launches = nil
		in.memory = nil
		return in.prepare(ctx, sizes, 0)
	}
	if err != nil || !resized {
		return err
	}
	return in.mailbox.load(d, in.launches)
}

// resize works out the launches for new sizes.
func (in *instance) resize(ctx context.Context, sizes sym.Values, stepsAhead int) error {
	before := in.memory
	if in.launches != nil && stepsAhead > 0 {
		if err := in.lookAhead(ctx, growth{in.launches.sizes, sizes}, stepsAhead); err != nil {
			return err
		}
	}
	l := in.forecast.next
	in.forecast.next = nil
	if l == nil || l.memory != in.memory || !maps.Equal(sizes, l.sizes) {
		var err error
		l, err = listLaunches(ctx, in.segment.routine, sizes, in.memory)
		if err != nil {
			return err
		}
	}
	in.launches = l
	in.memory = l.memory
	if in.memory != before {
		in.recordings.release()
	}
	return nil
}

// bind finds the memory of every port, and copies the staged inputs there.
func (in *instance) bind(inputs, outputs []*tensor.Tensor) error {
	in.spans = in.spans[:0]
	parcelled, err := in.parcel.send(in.segment, inputs)
	if err != nil {
		return err
	}
	for i, x := range inputs {
		if parcelled[i].Memory != nil {
			in.spans = append(in.spans, parcelled[i])
			continue
		}
		span, err := in.bindPort(&in.ports[i], x)
		if err == nil && in.ports[i].staged {
			err = in.segment.device.Write(span.Slice(0, len(x.Bytes())), x.Bytes())
		}
		if err != nil {
			return err
		}
		in.spans = append(in.spans, span)
	}
	for i, x := range outputs {
		p := &in.ports[len(inputs)+i]
		if at := in.segment.replaced[i]; at >= 0 {
			p.staged = in.ports[at].staged
			in.spans = append(in.spans, in.spans[at])
			continue
		}
		var span backend.Span
		p.isMapped = in.segment.device.isSmallOnHost(x, mostMappedBytes) && !in.segment.outputsRead[i]
		if p.isMapped {
			err = p.mapped.reserve(in.segment.device, mostMappedBytes, backend.OnHost)
			span = p.mapped.span()
		} else {
			span, err = in.bindPort(p, x)
		}
		if err != nil {
			return err
		}
		in.spans = append(in.spans, span)
	}
	in.spans = append(in.spans, in.workspace.spans...)
	in.spans = append(in.spans, in.mailbox.params.span(), in.mailbox.status.span())
	return nil
}

func (in *instance) bindPort(p *port, x *tensor.Tensor) (backend.Span, error) {
	d := in.segment.device
	s, onDevice := devicetensor.StorageOf(x).(*storage)
	var data []byte
	if !onDevice {
		data = x.Bytes()
	}
	if p.borrowed != nil && !isSameSlice(p.borrowed.Bytes(), data) {
		in.recordings.forget(p.borrowed)
		p.borrowed = nil
	}
	if p.borrowed == nil && len(data) >= leastBorrowedBytes {
		p.borrowed = d.Borrow(data)
	}
	p.staged = false
	switch {
	case onDevice:
		return backend.Whole(s.memory), nil
	case p.borrowed != nil:
		return backend.Whole(p.borrowed), nil
	}
	p.staged = len(data) > 0
	err := p.staging.reserve(d, len(data), backend.OnDevice)
	return p.staging.span(), err
}

func isSameSlice(a, b []byte) bool {
	return len(a) == len(b) && unsafe.SliceData(a) == unsafe.SliceData(b)
}

// launch runs the kernels and waits for them. It tells profile of each, unless that is nil.
func (in *instance) launch(ctx context.Context, profile func(KernelRun)) error {
	s := in.segment
	inputs := len(s.graph.Inputs)
	m := memories{
		inputs:    in.spans[:inputs],
		outputs:   in.spans[inputs:len(in.ports)],
		weights:   s.weights.Spans,
		workspace: in.workspace.spans,
		mailbox:   &in.mailbox,
	}
	var err error
	if profile != nil {
		err = in.launches.profile(ctx, s.device, m, profile)
	} else {
		err = in.recordings.run(ctx, s.device, in.launches, m, in.spans)
	}
	if err != nil {
		return err
	}
	return in.mailbox.fault(in.launches)
}

// readBack copies the staged outputs to the host.
func (in *instance) readBack(outputs []*tensor.Tensor) error {
	for i, x := range outputs {
		at := len(in.segment.graph.Inputs) + i
		if in.ports[at].isMapped {
			copy(x.Bytes(), in.ports[at].mapped.memory.Bytes())
		}
		if in.ports[at].isMapped || !in.ports[at].staged {
			continue
		}
		if err := in.segment.device.Read(x.Bytes(), in.spans[at].Slice(0, len(x.Bytes()))); err != nil {
			return err
		}
	}
	return nil
}

func (in *instance) close() {
	in.recordings.release()
	in.mailbox.release()
	in.parcel.release()
	for i := range in.ports {
		in.ports[i].staging.release()
		in.ports[i].mapped.release()
	}
}
