package cuda

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
	"unsafe"

	"github.com/weft/weft/internal/runtime/backend"
)

// recording is a CUDA graph, or a single step that has none yet.
type recording struct {
	device          *device
	steps           []step
	events          []uintptr // one for each timestamp
	captured, graph uintptr   // the graph as it was recorded, and as it runs
	nodes           []uintptr // of captured, for each step
	branches        *branches // nil if each step follows the one before
	runs            int       // of a single launch without a graph; past capturedRun, the driver has refused one
}

// step is a launch, a copy, or with neither a timestamp.
type step struct {
	launch   *launch
	copy     backend.Copy
	to, from uintptr
}

const (
	captureRelaxed      = 2 // other threads may call the driver meanwhile
	eventRecordExternal = 1 // the event is really recorded by each run of the graph
)

func (d *device) Record(commands []backend.Command) (backend.Recording, error) {
	r := &recording{device: d}
	if err := r.Revise(commands); err != nil {
		r.Release()
		return nil, err
	}
	return r, nil
}

// Revise changes the launches that differ in place. Any other change makes a new graph.
func (r *recording) Revise(commands []backend.Command) error {
	d := r.device
	return d.inContext(func() error {
		steps, err := d.translate(commands)
		if err != nil {
			return err
		}
		isAlike := r.graph != 0 && slices.EqualFunc(steps, r.steps, step.resembles)
		var old *branches
		if isAlike {
			old = r.branches
		}
		found := findBranches(steps, old)
		if !isAlike || !found.equal(old) {
			r.Release()
			*r = recording{device: d, steps: steps, branches: found}
			if len(steps) == 0 || len(steps) == 1 && !steps[0].isTimestamp() {
				return nil
			}
			return d.withStream(r.capture)
		}
		for i, s := range steps {
			if s.launch != nil {
				err = errors.Join(err, s.launch.replace(r.steps[i].launch, r.graph, r.nodes[i]))
			}
		}
		r.steps = steps
		return err
	})
}

func (s step) isTimestamp() bool { return s == step{} }

func (s step) resembles(other step) bool {
	if s.launch == nil || other.launch == nil {
		return s == other
	}
	return s.launch.kernel == other.launch.kernel && s.launch.config.attributeCount == other.launch.config.attributeCount
}

// translate leaves out the commands that do nothing.
func (d *device) translate(commands []backend.Command) ([]step, error) {
	steps := make([]step, 0, len(commands))
	ahead := overlapping{}
	for _, command := range commands {
		var s step
		var err, errFrom error
		switch c := command.(type) {
		case backend.Dispatch:
			if slices.Contains(c.Groups[:], 0) {
				continue
			}
			s.launch, err = d.prepare(c, ahead)
		case backend.Copy:
			if c.From.Size == 0 {
				continue
			}
			s.copy = c
			s.to, err = d.addressOf(c.To, c.From.Size)
			s.from, errFrom = d.addressOf(c.From, 0)
		case backend.Timestamp:
		default:
			err = fmt.Errorf("cuda: %w: the command %T", backend.ErrUnsupported, command)
		}
		if err = errors.Join(err, errFrom); err != nil {
			return nil, err
		}
		if s.launch == nil {
			clear(ahead)
		}
		steps = append(steps, s)
	}
	return steps, nil
}

func (s step) issue(on *stream) error {
	if s.launch != nil {
		return s.launch.issue(on)
	}
	return on.device.call(cuMemcpyAsync, s.to, s.from, uintptr(s.copy.From.Size), on.handle)
}

// capture turns the steps into a graph.
func (r *recording) capture(on *stream) error {
	d := r.device
	err := d.call(cuStreamBeginCapture, on.handle, captureRelaxed)
	if err != nil {
		return err
	}
	for i := 0; i < len(r.steps) && err == nil; i++ {
		err = r.followParents(i, on)
		if err == nil {
			err = r.captureStep(r.steps[i], on)
		}
	}
	if err == nil {
		err = r.followParents(len(r.steps), on)
	}
	if err = errors.Join(err, d.call(cuStreamEndCapture, on.handle, uintptr(unsafe.Pointer(&r.captured)))); err != nil {
		return err
	}
	return d.call(cuGraphInstantiateWithFlags, uintptr(unsafe.Pointer(&r.graph)), r.captured, 0)
}

func (r *recording) captureTimestamp(on *stream) error {
	event, err := r.device.newEvent(0)
	if err != nil {
		return err
	}
	r.events = append(r.events, event)
	return r.device.call(cuEventRecordWithFlags, event, on.handle, eventRecordExternal)
}

func (r *recording) captureStep(s step, on *stream) (err error) {
	if s.isTimestamp() {
		err = r.captureTimestamp(on)
	} else {
		err = s.issue(on)
	}
	if err != nil {
		return err
	}
	// What the stream's next work would follow is the node that was just made.
	var (
		state  int32
		newest *uintptr
		count  uintptr
	)
	if err := r.device.call(cuStreamGetCaptureInfo, on.handle, uintptr(unsafe.Pointer(&state)), 0, 0, uintptr(unsafe.Pointer(&newest)), uintptr(unsafe.Pointer(&count))); err != nil {
		return err
	} else if count != 1 {
		return fmt.Errorf("cuda: a captured command ends in %d nodes; expected 1", count)
	}
	r.nodes = append(r.nodes, *newest)
	return nil
}

func (r *recording) Run(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	return r.device.withStream(func(s *stream) (err error) {
		if err := errors.Join(s.seekSignal(), r.captureIfRepeated(s)); err != nil {
			return err
		}
		if r.graph != 0 {
			err = r.device.call(cuGraphLaunch, r.graph, s.handle)
		} else if len(r.steps) > 0 {
			err = r.steps[0].issue(s)
		}
		if err != nil {
			return err
		}
		return s.wait(ctx)
	})
}

// captureIfRepeated makes a graph of a single launch that keeps being run. A graph starts
// about 3 µs sooner on an H200, but it would cost a launch that runs once far more than that.
func (r *recording) captureIfRepeated(on *stream) error {
	const capturedRun = 3
	if r.graph != 0 || len(r.steps) == 0 || r.steps[0].launch == nil {
		return nil
	}
	r.runs++
	if r.runs != capturedRun {
		return nil
	}
	err := r.capture(on)
	if err != nil {
		r.Release()
		*r = recording{device: r.device, steps: r.steps, branches: r.branches, runs: r.runs}
	}
	return ifFatal(err)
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
	old, d := *r, r.device // Revise reuses r, and the release may be postponed.
	d.release(func() (err error) {
		if old.graph != 0 {
			err = d.call(cuGraphExecDestroy, old.graph)
		}
		if old.captured != 0 {
			err = errors.Join(err, d.call(cuGraphDestroy, old.captured))
		}
		for _, event := range old.events {
			err = errors.Join(err, d.call(cuEventDestroy, event))
		}
		return err
	})
}
