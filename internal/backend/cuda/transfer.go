package cuda

import (
	"errors"
	"slices"
	"sync"
	"unsafe"

	"github.com/weft/weft/internal/backend"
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

func (s *stream) stage() error {
	if s.staging != nil {
		return nil
	}
	buffer, err := s.device.allocate(2*pieceBytes, backend.OnHost)
	if err != nil {
		return err
	}
	made := &staging{buffer: buffer}
	for i := range made.moved {
		if made.moved[i], err = s.device.newEvent(eventWithoutTime); err != nil {
			return errors.Join(err, made.destroy(s.device))
		}
	}
	s.staging = made
	return nil
}

func (s *staging) destroy(d *device) error {
	if s == nil {
		return nil
	}
	return errors.Join(s.buffer.free(), d.call(cuEventDestroy, s.moved[0]), d.call(cuEventDestroy, s.moved[1]))
}

func (d *device) Write(to backend.Span, from []byte) error {
	return d.transfer(to, from, (*stream).write)
}

func (d *device) Read(to []byte, from backend.Span) error {
	return d.transfer(from, to, (*stream).read)
}

func (d *device) transfer(span backend.Span, host []byte, move func(*stream, uintptr, []byte) error) error {
	address, err := d.addressOf(span, len(host))
	if err != nil || len(host) == 0 {
		return err
	}
	return d.withStream(func(s *stream) error {
		return errors.Join(move(s, address, host), d.call(cuStreamSynchronize, s.handle))
	})
}

func (s *stream) write(to uintptr, from []byte) error {
	d := s.device
	if len(from) < stagedBytes || s.stage() != nil {
		return d.call(cuMemcpyAsync, to, uintptr(unsafe.Pointer(&from[0])), uintptr(len(from)), s.handle)
	}
	for i, piece := range slices.Collect(slices.Chunk(from, pieceBytes)) {
		half, moved := i%2*pieceBytes, s.staging.moved[i%2]
		if err := d.call(cuEventSynchronize, moved); err != nil {
			return err
		}
		copyInParallel(s.staging.buffer.Bytes()[half:], piece)
		if err := s.move(to+uintptr(i*pieceBytes), s.staging.buffer.address+uintptr(half), len(piece), moved); err != nil {
			return err
		}
	}
	return nil
}

func (s *stream) read(from uintptr, to []byte) error {
	d := s.device
	if len(to) < stagedBytes || s.stage() != nil {
		return d.call(cuMemcpyAsync, uintptr(unsafe.Pointer(&to[0])), from, uintptr(len(to)), s.handle)
	}
	pieces := slices.Collect(slices.Chunk(to, pieceBytes))
	start := func(i int) error {
		if i == len(pieces) {
			return nil
		}
		return s.move(s.staging.buffer.address+uintptr(i%2*pieceBytes), from+uintptr(i*pieceBytes), len(pieces[i]), s.staging.moved[i%2])
	}
	err := start(0)
	for i := 0; i < len(pieces) && err == nil; i++ {
		if err = errors.Join(start(i+1), d.call(cuEventSynchronize, s.staging.moved[i%2])); err == nil {
			copyInParallel(pieces[i], s.staging.buffer.Bytes()[i%2*pieceBytes:][:len(pieces[i])])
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
