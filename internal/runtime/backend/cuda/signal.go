package cuda

import (
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/weft/weft/internal/runtime/backend"
)

// The driver takes some microseconds to report that work has ended, which is as long as a
// small kernel runs. So the GPU writes a number to pinned memory after the work, and a run watches that.

// signal is a word of pinned memory that one stream writes.
type signal struct {
	word    *atomic.Uint32
	address uintptr // as the GPU sees it
	count   uint32  // the number that was last asked for
}

// signalPage holds the words of a device's streams.
type signalPage struct {
	memory *memory // made for the first stream
	used   int     // bytes
}

// take returns a new signal, or nil once the page is full.
func (p *signalPage) take(d *device) (*signal, error) {
	const pageBytes, wordBytes = 4096, 4
	if p.memory == nil {
		m, err := d.allocate(pageBytes, backend.OnHost)
		if err != nil {
			return nil, err
		}
		clear(m.Bytes())
		p.memory = m
	}
	if p.used == pageBytes {
		return nil, nil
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

// watch waits a short while for the stream's work, and reports whether it is over. Work that failed is.
func (s *stream) watch() (done bool, err error) {
	const (
		// Beside longer work the driver's delay is nothing, and its wait lets other goroutines run.
		watchTime = time.Millisecond
		// A query notices a fault, after which nothing is written, and has Windows submit the work that it holds back.
		queryInterval = 50 * time.Microsecond
	)
	if s.signal == nil {
		return false, nil
	}
	s.signal.count++
	// The write follows a fence, so the host then sees all that the kernels wrote.
	result := s.device.enter(cuStreamWriteValue32, []uintptr{s.handle, s.signal.address, uintptr(s.signal.count), 0})
	if result == statusNotSupported {
		s.signal = nil
		return false, nil
	} else if result != 0 {
		return false, s.device.check(cuStreamWriteValue32, result)
	}
	for start := time.Now(); !done && time.Since(start) < watchTime; {
		if s.signal.arrivesWithin(queryInterval) {
			return true, nil
		}
		done, err = s.device.finished(cuStreamQuery, s.handle)
	}
	return done, err
}

func (s *signal) arrivesWithin(limit time.Duration) bool {
	for start := time.Now(); time.Since(start) < limit; {
		if s.word.Load() == s.count {
			return true
		}
	}
	return false
}
