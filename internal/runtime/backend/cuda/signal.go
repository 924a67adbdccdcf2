package cuda

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/weft/weft/internal/runtime/backend"
)

// The driver takes some microseconds to report that work has ended, which is as long as a
// small kernel runs. So the GPU writes a number to pinned memory after the work, and a run watches that.

// hasSignals is false on Windows, which holds work back until the driver is asked, and whose clock is too coarse to time a watch.
const hasSignals = runtime.GOOS != "windows"

// signal is a word of pinned memory that one stream writes.
type signal struct {
	word    *atomic.Uint32
	address uintptr // as the GPU sees it
	count   uint32  // the number that was last asked for
}

// signalPage holds the words of a device's streams.
type signalPage struct {
	mutex  sync.Mutex
	memory *memory // made for the first run
	used   int     // bytes
}

// take returns a new signal, or nil if there is none to be had. An error means that the device is lost.
func (p *signalPage) take(d *device) (*signal, error) {
	const pageBytes, wordBytes = 4096, 4
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if !hasSignals || p.used == pageBytes {
		return nil, nil
	}
	if p.memory == nil {
		m, err := d.allocate(pageBytes, backend.OnHost)
		if err != nil {
			return nil, ifFatal(err)
		}
		clear(m.Bytes())
		p.memory = m
	}
	word := (*atomic.Uint32)(unsafe.Pointer(&p.memory.Bytes()[p.used]))
	s := &signal{word: word, address: p.memory.address + uintptr(p.used)}
	p.used += wordBytes
	return s, nil
}

func (p *signalPage) free() error {
	if p.memory == nil {
		return nil
	}
	return p.memory.free()
}

// ifFatal returns err only if it loses the device. It is for a call that saves time, and that a run can do without.
func ifFatal(err error) error {
	if errors.Is(err, backend.ErrDeviceLost) {
		return err
	}
	return nil
}

// seekSignal gives the stream a signal, the first time that it is called. One that gets none goes on without.
func (s *stream) seekSignal() (err error) {
	if !s.hasSoughtSignal {
		s.hasSoughtSignal = true
		s.signal, err = s.device.signals.take(s.device)
	}
	return err
}

// watch waits a short while for the stream's work, and reports whether it has ended.
func (s *stream) watch(ctx context.Context) (done bool, err error) {
	const (
		// Longer work is left to the driver: its delay no longer matters, and other goroutines can run meanwhile.
		watchTime = time.Millisecond
		// A query notices a fault, after which nothing is written.
		queryInterval = 50 * time.Microsecond
	)
	if s.signal == nil {
		return false, nil
	}
	s.signal.count++
	// The write follows a fence, so the host then sees all that the kernels wrote.
	if err := s.device.call(cuStreamWriteValue32, s.handle, s.signal.address, uintptr(s.signal.count), 0); err != nil {
		s.signal = nil
		return false, ifFatal(err)
	}
	for start := time.Now(); !done && ctx.Err() == nil && time.Since(start) < watchTime; {
		if s.signal.arrivesWithin(queryInterval) {
			return true, nil
		}
		done, err = s.device.finished(cuStreamQuery, s.handle)
	}
	return done, err
}

func (s *signal) arrivesWithin(limit time.Duration) bool {
	for start := time.Now(); s.word.Load() != s.count; {
		if time.Since(start) > limit {
			return false
		}
	}
	return true
}
