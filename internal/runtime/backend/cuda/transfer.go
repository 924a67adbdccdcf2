package cuda

import (
	"errors"
	"runtime"
	"slices"
	"sync"
	"unsafe"

	"github.com/weft/weft/internal/runtime/backend"
)

// A large transfer goes in pieces through two pinned buffers, so that the bus
// moves one piece while several cores copy the next. One core is slower than the bus.
const (
	pieceBytes    = 8 << 20
	stagedBytes   = 2 * pieceBytes // the least that gains
	copiersAtOnce = 4
)

type staging struct {
	buffer *memory
	moved  [2]uintptr // events: the bus is done with each half
}

func (d *device) newStaging() (*staging, error) {
	buffer, err := d.allocate(2*pieceBytes, backend.OnHost)
	if err != nil {
		return nil, err
	}
	made := &staging{buffer: buffer}
	for i := range made.moved {
		if made.moved[i], err = d.newEvent(eventWithoutTime); err != nil {
			return nil, errors.Join(err, made.destroy(d))
		}
	}
	return made, nil
}

func (s *staging) destroy(d *device) error {
	if s == nil {
		return nil
	}
	err := s.buffer.free()
	for _, event := range s.moved {
		if event != 0 {
			err = errors.Join(err, d.call(cuEventDestroy, event))
		}
	}
	return err
}

func (d *device) Write(to backend.Span, from []byte) error {
	return d.transfer(to, from, (*stream).writeInPieces, func(s *stream, address uintptr) error {
		return d.call(cuMemcpyAsync, address, uintptr(unsafe.Pointer(&from[0])), uintptr(len(from)), s.handle)
	})
}

func (d *device) Read(to []byte, from backend.Span) error {
	return d.transfer(from, to, (*stream).readInPieces, func(s *stream, address uintptr) error {
		return d.call(cuMemcpyAsync, uintptr(unsafe.Pointer(&to[0])), address, uintptr(len(to)), s.handle)
	})
}

// transfer leaves the staging to the driver for a small transfer, and while another has the pinned buffers.
func (d *device) transfer(span backend.Span, host []byte, inPieces func(*stream, uintptr, []byte) error, whole func(*stream, uintptr) error) error {
	address, err := d.addressOf(span, len(host))
	if err != nil || len(host) == 0 {
		return err
	}
	defer runtime.KeepAlive(unsafe.SliceData(host)) // The driver may use it until the stream has been waited for.
	return d.withStream(func(s *stream) (err error) {
		if len(host) < stagedBytes || !d.stagingLock.TryLock() {
			return errors.Join(whole(s, address), d.call(cuStreamSynchronize, s.handle))
		}
		defer d.stagingLock.Unlock()
		if d.staging == nil {
			if d.staging, err = d.newStaging(); err != nil {
				return err
			}
		}
		return errors.Join(inPieces(s, address, host), d.call(cuStreamSynchronize, s.handle))
	})
}

func (s *stream) writeInPieces(to uintptr, from []byte) error {
	d := s.device
	for i, piece := range slices.Collect(slices.Chunk(from, pieceBytes)) {
		half, moved := i%2*pieceBytes, d.staging.moved[i%2]
		if err := d.call(cuEventSynchronize, moved); err != nil {
			return err
		}
		copyInParallel(d.staging.buffer.Bytes()[half:], piece)
		if err := s.move(to+uintptr(i*pieceBytes), d.staging.buffer.address+uintptr(half), len(piece), moved); err != nil {
			return err
		}
	}
	return nil
}

func (s *stream) readInPieces(from uintptr, to []byte) error {
	d := s.device
	pieces := slices.Collect(slices.Chunk(to, pieceBytes))
	start := func(i int) error {
		if i == len(pieces) {
			return nil
		}
		return s.move(d.staging.buffer.address+uintptr(i%2*pieceBytes), from+uintptr(i*pieceBytes), len(pieces[i]), d.staging.moved[i%2])
	}
	err := start(0)
	for i := 0; i < len(pieces) && err == nil; i++ {
		if err = errors.Join(start(i+1), d.call(cuEventSynchronize, d.staging.moved[i%2])); err == nil {
			copyInParallel(pieces[i], d.staging.buffer.Bytes()[i%2*pieceBytes:][:len(pieces[i])])
		}
	}
	return err
}

// move starts a copy, and has an event mark its end.
func (s *stream) move(to, from uintptr, bytes int, event uintptr) error {
	return errors.Join(
		s.device.call(cuMemcpyAsync, to, from, uintptr(bytes), s.handle),
		s.device.call(cuEventRecordWithFlags, event, s.handle, 0))
}

func copyInParallel(to, from []byte) {
	const share = pieceBytes / copiersAtOnce
	var copiers sync.WaitGroup
	for at := 0; at < len(from); at += share {
		copiers.Go(func() { copy(to[at:], from[at:min(at+share, len(from))]) })
	}
	copiers.Wait()
}
