// Package lifetime is what the public packages share and users must not see: the
// opened device behind a weft.Device, and the life cycle of all that it makes.
package lifetime

import (
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"sync"

	"github.com/weft/weft/internal/fault"
)

// Errors that callers tell apart.
var (
	ErrClosed = errors.New("already closed")
	ErrBusy   = errors.New("in use by work that has not finished")
)

// Object is the life cycle of something that holds a device's resources. They
// are freed once it is closed, or forgotten, and its children are gone too.
type Object struct {
	device *Device
	life   *life
}

// life is apart from Object so that a cleanup can hold it without keeping the Object reachable.
type life struct {
	kind   string
	parent *life
	log    *slog.Logger // nil outside debug mode

	mu         sync.Mutex
	name       string
	free       func() error
	references int // its own until it is closed, its users' and its children's
	users      int
	closed     bool
	pinned     bool
}

func newObject(device *Device, parent *life, kind string, free func() error) *Object {
	o := &Object{device, &life{kind: kind, parent: parent, log: device.log, free: free, references: 1}}
	runtime.AddCleanup(o, (*life).forget, o.life)
	return o
}

// NewChild returns an object that keeps o's resources alive. create makes the
// child's own resources, and returns what frees them.
func (o *Object) NewChild(kind string, create func() (free func() error, err error)) (*Object, error) {
	if err := o.retain(0); err != nil {
		return nil, err
	}
	var free func() error
	err := fault.Guard(func() (err error) {
		free, err = create()
		return err
	})
	if err != nil {
		return nil, errors.Join(err, o.life.release())
	}
	return newObject(o.device, o.life, kind, free), nil
}

func (o *Object) retain(users int) error {
	defer runtime.KeepAlive(o)
	if o == nil {
		return fault.Invalidf("the device or object is nil or a zero value; it must come from weft.Open or from a device")
	}
	l := o.life
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := o.usable(); err != nil {
		return err
	}
	l.references++
	l.users += users
	return nil
}

func (o *Object) usable() error {
	if o.life.closed {
		return fmt.Errorf("%s: %w", o.life.describe(), ErrClosed)
	}
	return o.device.exec.Lost()
}

func (l *life) release() error {
	l.mu.Lock()
	l.references--
	last := l.references == 0
	l.mu.Unlock()
	if !last {
		return nil
	}
	err := fault.Guard(l.free)
	if l.parent != nil {
		err = errors.Join(err, l.parent.release())
	}
	return err
}

// releaseUnattended is release where no caller could take the error.
func (l *life) releaseUnattended() {
	if err := l.release(); err != nil && l.log != nil {
		l.log.Error("weft: freeing failed", "kind", l.kind, "error", err)
	}
}

func (l *life) forget() {
	l.mu.Lock()
	closed, pinned, what := l.closed, l.pinned, l.describe()
	l.closed = true
	l.mu.Unlock()
	if closed {
		return
	}
	if l.log != nil {
		l.log.Warn("weft: an object was never closed", "object", what)
	}
	if !pinned {
		l.releaseUnattended()
	}
}

// Pin stops a forgotten o from being freed, as users hold pointers into its memory.
func (o *Object) Pin() {
	o.life.mu.Lock()
	defer o.life.mu.Unlock()
	o.life.pinned = true
}

// Check returns an error if o is closed or its device lost.
func (o *Object) Check() error {
	err := o.retain(0)
	if err == nil {
		o.life.releaseUnattended()
	}
	return err
}

// Use starts work with o, which cannot be closed until Done.
func (o *Object) Use() error { return o.retain(1) }

// Done ends the work that a successful Use started.
func (o *Object) Done() {
	o.life.mu.Lock()
	o.life.users--
	o.life.mu.Unlock()
	o.life.releaseUnattended()
}

// Do calls f between Use and Done.
func (o *Object) Do(f func() error) error {
	if err := o.Use(); err != nil {
		return err
	}
	defer o.Done()
	return fault.Guard(f)
}

// Alone calls f while no work uses o, or returns ErrBusy. f must not call o's methods.
func (o *Object) Alone(f func() error) error {
	if err := o.retain(0); err != nil {
		return err
	}
	l := o.life
	defer l.releaseUnattended()
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.users > 0 {
		return fmt.Errorf("%s: %w", l.describe(), ErrBusy)
	}
	return fault.Guard(f)
}

// Close ends o's life. It fails, and changes nothing, if o is closed or in use.
func (o *Object) Close() error {
	defer runtime.KeepAlive(o)
	if o == nil {
		return o.Check()
	}
	if err := o.life.markClosed(); err != nil {
		return err
	}
	return o.life.release()
}

func (l *life) markClosed() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return fmt.Errorf("%s: %w", l.describe(), ErrClosed)
	} else if l.users > 0 {
		return fmt.Errorf("%s: %w", l.describe(), ErrBusy)
	}
	l.closed = true
	return nil
}

// Device returns the device that made o.
func (o *Object) Device() *Device { return o.device }

// Name returns what SetName gave.
func (o *Object) Name() string {
	o.life.mu.Lock()
	defer o.life.mu.Unlock()
	return o.life.name
}

// SetName gives o a name for errors and reports.
func (o *Object) SetName(name string) {
	o.life.mu.Lock()
	defer o.life.mu.Unlock()
	o.life.name = name
}

// String returns o's kind and name.
func (o *Object) String() string {
	o.life.mu.Lock()
	defer o.life.mu.Unlock()
	return o.life.describe()
}

func (l *life) describe() string { return Label(l.kind, l.name) }

// Label returns how messages refer to something of a kind, whose name may be empty.
func Label(kind, name string) string {
	if name == "" {
		return kind
	}
	return fmt.Sprintf("%s %q", kind, name)
}
