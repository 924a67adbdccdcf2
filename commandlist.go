package weft

import (
	"cmp"
	"fmt"
	"sync"
	"time"

	"github.com/weft/weft/internal/runtime/backend"
	"github.com/weft/weft/internal/runtime/exec"
	"github.com/weft/weft/internal/runtime/lifetime"
)

// ListState is where a command list is in its life.
type ListState uint8

// The states of a command list.
const (
	Initial    ListState = iota // empty; Begin makes it Recording
	Recording                   // taking commands; End makes it Executable
	Executable                  // Submit makes it Pending
	Pending                     // submitted; it becomes Executable again, or Invalid, when its work ends
	Invalid                     // used up or failed; Reset makes it Initial
)

// String returns the constant's name.
func (s ListState) String() string {
	if s > Invalid {
		return fmt.Sprintf("ListState(%d)", uint8(s))
	}
	return [...]string{"Initial", "Recording", "Executable", "Pending", "Invalid"}[s]
}

// ListUsage says how often a command list is submitted.
type ListUsage uint8

// The usages of a command list.
const (
	Reusable ListUsage = iota
	OneTime
)

// CommandList is commands that are recorded once and submitted together. A
// command that is refused leaves the list as it was.
//
// A list does not keep open what it refers to: once one of its buffers or
// operators is closed, Submit fails and the list is Invalid.
type CommandList struct {
	object
	usage ListUsage

	mu       sync.Mutex
	state    ListState
	steps    []step
	recorded *recorded
}

// step is one command of a list.
type step struct {
	name string
	// uses are the ranges that the step touches or, for a barrier, those that it orders.
	uses []use
	// objects are in use, like the buffers of uses, while the list is Pending.
	objects []*lifetime.Object
	calls   []operatorCall
	// commands may be called again whenever the list is submitted. It is nil for a barrier.
	commands func(*recorded) ([]backend.Command, error)
	barrier  bool
	volatile *volatileBinding
}

// use is a range that a step reads, or writes.
type use struct {
	label string
	Range
	writes bool
}

// recorded is a list in the back end's form, and what that needs on the device.
type recorded struct {
	device      *exec.Device
	recording   backend.Recording // nil until the first Submit, and once it is stale
	memories    []backend.Memory
	generations int  // the sum of its operators' generations
	finished    bool // its last run succeeded
}

// scratch returns memory that lasts as long as the recording.
func (r *recorded) scratch(size int) (backend.Span, error) {
	memory, err := r.device.Allocate(size, backend.OnDevice)
	if err != nil {
		return backend.Span{}, err
	}
	r.memories = append(r.memories, memory)
	return backend.Whole(memory), nil
}

func (r *recorded) release() {
	if r.recording != nil {
		r.recording.Release()
	}
	for _, memory := range r.memories {
		memory.Release()
	}
	*r = recorded{device: r.device}
}

// NewCommandList returns a list in the state Initial.
func (d *Device) NewCommandList(usage ListUsage) (*CommandList, error) {
	if usage > OneTime {
		return nil, invalid("the command list's usage is %d; it must be Reusable or OneTime", usage)
	}
	r := &recorded{}
	life, err := d.core().NewObject("command list", func(device *exec.Device) (func() error, error) {
		r.device = device
		return func() error { r.release(); return nil }, nil
	})
	if err != nil {
		return nil, err
	}
	return &CommandList{object: object{life}, usage: usage, recorded: r}, nil
}

// State returns the list's present state.
func (l *CommandList) State() ListState {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.state
}

// locked calls f while the list is open and nobody else changes it.
func (l *CommandList) locked(f func() error) error {
	return l.life.Do(func() error {
		l.mu.Lock()
		defer l.mu.Unlock()
		return about(l, f())
	})
}

func (l *CommandList) expect(call string, state ListState) error {
	if l.state != state {
		return invalid("the state is %v; for %s it must be %v", l.state, call, state)
	}
	return nil
}

// Begin starts recording.
func (l *CommandList) Begin() error {
	return l.locked(func() error {
		err := l.expect("Begin", Initial)
		if err == nil {
			l.state = Recording
		}
		return err
	})
}

// End finishes recording. In debug mode a missing barrier is an error, which makes the list Invalid.
func (l *CommandList) End() error {
	return l.locked(func() error {
		if err := l.expect("End", Recording); err != nil {
			return err
		}
		err := l.checkBarriers()
		if l.state = Executable; err != nil {
			l.state = Invalid
		}
		return err
	})
}

// Reset empties the list and makes it Initial. It fails with [ErrBusy] while the list is Pending.
func (l *CommandList) Reset() error {
	return l.locked(func() error {
		if l.state == Pending {
			return ErrBusy
		}
		l.recorded.release()
		l.state, l.steps = Initial, nil
		return nil
	})
}

// record appends the step that describe returns. Every command goes through it.
func (l *CommandList) record(describe func() (step, error)) error {
	return l.locked(func() error {
		if err := l.expect("recording a command", Recording); err != nil {
			return err
		}
		s, err := describe()
		if err == nil {
			l.steps = append(l.steps, s)
		}
		return err
	})
}

func fixedCommand(command backend.Command) func(*recorded) ([]backend.Command, error) {
	return func(*recorded) ([]backend.Command, error) { return []backend.Command{command}, nil }
}

// Copy records a copy of all of from to the start of to. They must not overlap.
func (l *CommandList) Copy(to, from Range) error {
	return l.record(func() (step, error) {
		if err := from.check(l.Device(), 0, 1); err != nil {
			return step{}, about("Copy's source", err)
		} else if err := to.check(l.Device(), from.size(), 1); err != nil {
			return step{}, about("Copy's destination", err)
		} else if from.size() == 0 {
			return step{name: "Copy"}, nil
		}
		to.Size = from.size()
		if to.span().Overlaps(from.span()) {
			return step{}, invalid("Copy's source is %v, and its destination is %v; they must not overlap", from, to)
		}
		uses := []use{{"the source", from, false}, {"the destination", to, true}}
		return step{name: "Copy", uses: uses, commands: fixedCommand(backend.Copy{To: to.span(), From: from.span()})}, nil
	})
}

// Barrier records that later commands wait for earlier ones on the given ranges
// or, if there are none, on all memory. It belongs between any two commands of
// which one writes what the other touches; debug mode reports where it is missing.
func (l *CommandList) Barrier(ranges ...Range) error {
	return l.record(func() (s step, err error) {
		for _, r := range ranges {
			s.uses, err = append(s.uses, use{Range: r}), cmp.Or(err, r.check(l.Device(), 0, 1))
		}
		s.name, s.barrier = "Barrier", true
		return s, about("Barrier", err)
	})
}

// Timestamp records a note of the time at which the commands before it have finished.
func (l *CommandList) Timestamp() error {
	return l.record(func() (step, error) {
		return step{name: "Timestamp", commands: fixedCommand(backend.Timestamp{})}, nil
	})
}

// Timestamps returns the timestamps of the last finished submission, counted from the first of them.
func (l *CommandList) Timestamps() (times []time.Duration, err error) {
	err = l.locked(func() error {
		if l.state == Pending {
			return ErrBusy
		} else if !l.recorded.finished {
			return invalid("no submission has finished; Timestamps needs one")
		}
		times, err = l.recorded.recording.Timestamps()
		return err
	})
	return times, err
}
