package weft

import (
	"context"
	"sync"
)

// Fence is a binary signal between the host and submitted work. The zero value
// is ready for use, and not signalled.
type Fence struct {
	mu    sync.Mutex
	event *event
}

// event is one turn of a fence from unsignalled to signalled.
type event struct {
	done      chan struct{}
	signalled bool
	err       error
}

// current must be called with mu held.
func (f *Fence) current() *event {
	if f.event == nil {
		f.event = &event{done: make(chan struct{})}
	}
	return f.event
}

// Signal releases all that wait on f.
func (f *Fence) Signal() { f.signal(nil) }

func (f *Fence) signal(err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if e := f.current(); !e.signalled {
		e.signalled, e.err = true, err
		close(e.done)
	}
}

// Signaled reports whether Wait would return at once.
func (f *Fence) Signaled() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.current().signalled
}

// Reset makes a signalled fence unsignalled again.
func (f *Fence) Reset() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.current().signalled {
		f.event = nil
	}
}

// Wait blocks until f is signalled, and returns the error of the work that
// signalled it. If ctx ends first it returns ctx's error, and the work goes on:
// context.WithTimeout gives a time-out.
func (f *Fence) Wait(ctx context.Context) error {
	f.mu.Lock()
	e := f.current()
	signalled := e.signalled
	f.mu.Unlock()
	if signalled {
		return e.err
	}
	select {
	case <-e.done:
		return e.err
	case <-ctx.Done():
		return ctx.Err()
	}
}
