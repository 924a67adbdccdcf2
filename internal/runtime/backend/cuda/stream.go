package cuda

import (
	"context"
	"errors"
	"time"
	"unsafe"

	"github.com/weft/weft/internal/runtime/backend"
)

// stream is a queue of work that one caller holds at a time, so that callers
// wait only for their own work.
type stream struct {
	device          *device
	handle          uintptr
	signal          *signal // nil if only the driver can tell when its work has ended
	hasSoughtSignal bool
}

const (
	streamNonBlocking = 1
	eventWithoutTime  = 2
)

// withStream lends work a stream, on which it follows whatever cancelled runs left behind.
func (d *device) withStream(work func(s *stream) error) error {
	return d.inContext(func() error {
		s, err := d.takeStream()
		if s == nil {
			return err
		}
		if err == nil {
			err = work(s)
		}
		d.mutex.Lock()
		defer d.mutex.Unlock()
		d.idle = append(d.idle, s)
		return err
	})
}

func (d *device) takeStream() (*stream, error) {
	err := d.collect()
	d.mutex.Lock()
	defer d.mutex.Unlock()
	var s *stream
	if last := len(d.idle) - 1; last >= 0 {
		s, d.idle = d.idle[last], d.idle[:last]
	} else {
		s = &stream{device: d}
		if err := d.call(cuStreamCreate, uintptr(unsafe.Pointer(&s.handle)), streamNonBlocking); err != nil {
			return nil, err
		}
	}
	for _, event := range d.abandoned {
		err = errors.Join(err, d.call(cuStreamWaitEvent, s.handle, event, 0))
	}
	return s, err
}

func (d *device) newEvent(flags uintptr) (event uintptr, err error) {
	err = d.call(cuEventCreate, uintptr(unsafe.Pointer(&event)), flags)
	return event, err
}

// spinTime is how long a wait keeps its processor. A sleep can overshoot by a
// millisecond, which is too much for shorter work.
const spinTime = 20 * time.Millisecond

// wait returns when the stream's work is over or ctx ends.
func (s *stream) wait(ctx context.Context) error {
	err := s.poll(ctx)
	if err == nil || errors.Is(err, backend.ErrDeviceLost) {
		return err
	}
	return errors.Join(err, s.abandon())
}

func (s *stream) poll(ctx context.Context) error {
	if done, err := s.watch(ctx); done || err != nil {
		return err
	}
	if ctx.Done() == nil {
		return s.device.call(cuStreamSynchronize, s.handle)
	}
	for start := time.Now(); ctx.Err() == nil; {
		if done, err := s.device.finished(cuStreamQuery, s.handle); done {
			return err
		}
		if time.Since(start) > spinTime {
			time.Sleep(100 * time.Microsecond)
		}
	}
	return ctx.Err()
}

// abandon notes that work, which nothing can stop, goes on with no one waiting
// for it. If that fails it waits after all, or memory could be freed under a kernel.
func (s *stream) abandon() error {
	d := s.device
	event, err := d.newEvent(eventWithoutTime)
	if err != nil {
		return errors.Join(err, d.call(cuStreamSynchronize, s.handle))
	}
	if err := d.call(cuEventRecordWithFlags, event, s.handle, 0); err != nil {
		return errors.Join(err, d.call(cuEventDestroy, event), d.call(cuStreamSynchronize, s.handle))
	}
	d.mutex.Lock()
	defer d.mutex.Unlock()
	d.abandoned = append(d.abandoned, event)
	return nil
}
