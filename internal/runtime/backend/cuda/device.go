package cuda

import (
	"errors"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/weft/weft/internal/runtime/backend"
)

type device struct {
	*library
	card
	context uintptr
	primary bool // the context is ours to release
	lost    atomic.Pointer[error]

	signals signalPage

	stagingLock sync.Mutex
	staging     *staging // made by the first large transfer

	mutex     sync.Mutex
	idle      []*stream
	abandoned []uintptr      // events that follow the work of cancelled runs
	postponed []func() error // releases that wait for those events
}

func open(lib *library, c card, native uintptr) (backend.Device, error) {
	d := &device{library: lib, card: c, context: native, primary: native == 0}
	if d.primary {
		if err := d.call(cuDevicePrimaryCtxRetain, uintptr(unsafe.Pointer(&d.context)), uintptr(c.handle)); err != nil {
			return nil, err
		}
		return d, nil
	}
	var owner int32
	if err := d.inContext(func() error { return d.call(cuCtxGetDevice, uintptr(unsafe.Pointer(&owner))) }); err != nil {
		return nil, err
	}
	if owner != c.handle {
		return nil, fmt.Errorf("cuda: the context belongs to GPU %d; expected one of GPU %d", owner, c.handle)
	}
	return d, nil
}

// inContext runs work with the device's context current. A context belongs to an
// OS thread, so the goroutine is held to its own, which is left as it was found.
func (d *device) inContext(work func() error) error {
	if err := d.Lost(); err != nil {
		return err
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	err := d.call(cuCtxPushCurrent, d.context)
	if err == nil {
		err = d.relaxed(work)
		_ = d.call(cuCtxPopCurrent, uintptr(unsafe.Pointer(new(uintptr)))) // It fails only on an empty stack.
	}
	if errors.Is(err, backend.ErrDeviceLost) {
		lost := fmt.Errorf("%w: %w", backend.ErrDeviceLost, err)
		d.lost.CompareAndSwap(nil, &lost)
		return d.Lost()
	}
	return err
}

// relaxed runs work with the thread exempt from other libraries' stream
// captures. Otherwise allocating or waiting during one would fail, and spoil it.
func (d *device) relaxed(work func() error) error {
	mode := int32(captureRelaxed)
	if err := d.call(cuThreadExchangeStreamCaptureMode, uintptr(unsafe.Pointer(&mode))); err != nil {
		return err
	}
	err := work()
	_ = d.call(cuThreadExchangeStreamCaptureMode, uintptr(unsafe.Pointer(&mode))) // It fails only for what is no mode.
	return err
}

func (d *device) Adapter() backend.Adapter { return d.adapter }

func (d *device) Native() uintptr { return d.context }

func (d *device) Lost() error {
	if err := d.lost.Load(); err != nil {
		return *err
	}
	return nil
}

func (d *device) FreeBytes() (int64, error) {
	var free, total uint64
	err := d.inContext(func() error {
		return errors.Join(d.collect(), d.call(cuMemGetInfo, uintptr(unsafe.Pointer(&free)), uintptr(unsafe.Pointer(&total))))
	})
	return int64(free), err
}

// release frees an object, once no cancelled run can still be using it. A
// failure can only mean that the device is lost, which Lost then reports.
func (d *device) release(free func() error) {
	d.mutex.Lock()
	d.postponed = append(d.postponed, free)
	d.mutex.Unlock()
	_ = d.inContext(d.collect)
}

// collect forgets abandoned work that has ended, and with the last of it does
// the postponed releases. Those wait for the whole GPU, so they hold no lock.
func (d *device) collect() (err error) {
	var due []func() error
	d.mutex.Lock()
	for done := true; done && err == nil && len(d.abandoned) > 0; {
		if done, err = d.finished(cuEventQuery, d.abandoned[0]); done && err == nil {
			err, d.abandoned = d.call(cuEventDestroy, d.abandoned[0]), d.abandoned[1:]
		}
	}
	if len(d.abandoned) == 0 {
		due, d.postponed = d.postponed, nil
	}
	d.mutex.Unlock()
	for _, free := range due {
		err = errors.Join(err, free())
	}
	return err
}

// Close returns at once, and the primary context outlives a cancelled run that is
// still going. In the caller's own context it waits, for the caller may destroy that next.
func (d *device) Close() error {
	d.release(func() error {
		err := errors.Join(d.staging.destroy(d), d.signals.free())
		for _, s := range d.idle {
			err = errors.Join(err, d.call(cuStreamDestroy, s.handle))
		}
		return err
	})
	if d.primary && d.isDraining() {
		go func() { _ = d.drain() }()
		return nil
	}
	return d.drain()
}

func (d *device) isDraining() bool { return len(d.postponed) > 0 && d.Lost() == nil }

// drain gives up the context once the postponed releases are done. It polls, since the driver would spin.
func (d *device) drain() error {
	for d.isDraining() {
		time.Sleep(5 * time.Millisecond)
		_ = d.inContext(d.collect)
	}
	if !d.primary {
		return nil
	}
	if err := d.call(cuDevicePrimaryCtxRelease, uintptr(d.handle)); d.Lost() == nil {
		return err
	}
	return nil
}
