package d3d12

import (
	"context"
	"sync"

	"github.com/weft/weft/internal/runtime/backend"
)

// staging carries bytes to and from memory that the host cannot map.
type staging struct {
	mutex    sync.Mutex
	memory   *memory
	commands *commandList
}

const stagingBytes = 8 << 20

func (d *device) Write(to backend.Span, from []byte) error { return d.transfer(to, from, true) }

func (d *device) Read(to []byte, from backend.Span) error { return d.transfer(from, to, false) }

func (d *device) transfer(span backend.Span, host []byte, write bool) error {
	w, err := d.windowOf(span, len(host))
	if err != nil {
		return err
	}
	mapping := span.Memory.Bytes()
	if mapping == nil {
		return d.stage(w, host, write)
	}
	if err := d.settle(); err != nil {
		return err
	}
	if err := w.slice(0, len(host)).toHost(); err != nil { // A cancelled run has not handed it back.
		return err
	}
	if write {
		copy(mapping[span.Offset:], host)
	} else {
		copy(host, mapping[span.Offset:])
	}
	return nil
}

func (d *device) stage(w window, host []byte, write bool) error {
	s := &d.staging
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if err := s.open(d); err != nil {
		return err
	}
	for done := 0; done < len(host); done += stagingBytes {
		piece := host[done:min(done+stagingBytes, len(host))]
		to := s.memory.window().slice(0, len(piece))
		from := w.slice(done, len(piece))
		if write {
			copy(s.memory.Bytes(), piece)
			to, from = from, to
		}
		if err := s.copy(d, to, from); err != nil {
			return err
		}
		if !write {
			copy(piece, s.memory.Bytes())
		}
	}
	return d.Lost()
}

func (s *staging) open(d *device) (err error) {
	if s.memory == nil {
		m, err := d.Allocate(stagingBytes, forStaging)
		if err != nil {
			return err
		}
		s.memory = m.(*memory)
	}
	if s.commands == nil {
		s.commands, err = d.newCommandList()
	}
	return err
}

func (s *staging) copy(d *device, to, from window) error {
	if err := s.commands.record(func() { s.commands.copy(to, from) }); err != nil {
		return err
	}
	serial, err := d.submit(s.commands)
	if err != nil {
		return err
	}
	if err := d.wait(context.Background(), serial); err != nil {
		return err
	}
	return to.toHost()
}
