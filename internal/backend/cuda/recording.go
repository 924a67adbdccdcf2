package cuda

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
	"unsafe"

	"github.com/weft/weft/internal/backend"
)

// recording is a CUDA graph, or a single step, which starts sooner by itself.
type recording struct {
	device *device
	steps  []func(*stream) error
	graph  uintptr
	events []uintptr // one for each timestamp
}

const (
	captureRelaxed      = 2 // other threads may call the driver meanwhile
	eventRecordExternal = 1 // the event is really recorded by each run of the graph
)

func (d *device) Record(commands []backend.Command) (backend.Recording, error) {
	r := &recording{device: d}
	err := d.inContext(func() error {
		if err := r.translate(commands); err != nil || len(r.steps) <= 1 && len(r.events) == 0 {
			return err
		}
		return r.capture()
	})
	if err != nil {
		r.Release()
		return nil, err
	}
	return r, nil
}

func (r *recording) translate(commands []backend.Command) error {
	d := r.device
	afterKernel := false
	for _, command := range commands {
		switch c := command.(type) {
		case backend.Dispatch:
			if slices.Contains(c.Groups[:], 0) {
				continue
			}
			l, err := d.prepare(c, afterKernel)
			if err != nil {
				return err
			}
			r.steps = append(r.steps, l.issue)
		case backend.Copy:
			to, errTo := d.addressOf(c.To, c.From.Size)
			from, errFrom := d.addressOf(c.From, 0)
			if err := errors.Join(errTo, errFrom); err != nil {
				return err
			} else if c.From.Size == 0 {
				continue
			}
			r.steps = append(r.steps, func(s *stream) error { return d.call(cuMemcpyAsync, to, from, uintptr(c.From.Size), s.handle) })
		case backend.Timestamp:
			event, err := d.newEvent(0)
			if err != nil {
				return err
			}
			r.events = append(r.events, event)
			r.steps = append(r.steps, func(s *stream) error { return d.call(cuEventRecordWithFlags, event, s.handle, eventRecordExternal) })
		default:
			return fmt.Errorf("cuda: %w: the command %T", backend.ErrUnsupported, command)
		}
		_, afterKernel = command.(backend.Dispatch)
	}
	return nil
}

func (r *recording) issue(s *stream) error {
	for _, step := range r.steps {
		if err := step(s); err != nil {
			return err
		}
	}
	return nil
}

// capture turns the steps into a graph, and makes launching it the only step.
func (r *recording) capture() error {
	d := r.device
	return d.withStream(func(s *stream) error {
		if err := d.call(cuStreamBeginCapture, s.handle, captureRelaxed); err != nil {
			return err
		}
		var captured uintptr
		err := r.issue(s)
		if err = errors.Join(err, d.call(cuStreamEndCapture, s.handle, uintptr(unsafe.Pointer(&captured)))); err == nil {
			err = d.call(cuGraphInstantiateWithFlags, uintptr(unsafe.Pointer(&r.graph)), captured, 0)
		}
		r.steps = []func(*stream) error{func(s *stream) error { return d.call(cuGraphLaunch, r.graph, s.handle) }}
		if captured != 0 {
			err = errors.Join(err, d.call(cuGraphDestroy, captured))
		}
		return err
	})
}

func (r *recording) Run(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	return r.device.withStream(func(s *stream) error {
		if err := r.issue(s); err != nil {
			return err
		}
		return s.wait(ctx)
	})
}

func (r *recording) Timestamps() ([]time.Duration, error) {
	times := make([]time.Duration, len(r.events))
	err := r.device.inContext(func() error {
		for i, event := range r.events {
			var milliseconds float32
			if err := r.device.call(cuEventElapsedTime, uintptr(unsafe.Pointer(&milliseconds)), r.events[0], event); err != nil {
				return err
			}
			times[i] = time.Duration(float64(milliseconds) * float64(time.Millisecond))
		}
		return nil
	})
	return times, err
}

func (r *recording) Release() {
	r.device.release(func() (err error) {
		if r.graph != 0 {
			err = r.device.call(cuGraphExecDestroy, r.graph)
		}
		for _, event := range r.events {
			err = errors.Join(err, r.device.call(cuEventDestroy, event))
		}
		return err
	})
}
