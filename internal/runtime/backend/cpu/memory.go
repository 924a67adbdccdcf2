package cpu

import (
	"fmt"
	"unsafe"

	"github.com/weft/weft/internal/runtime/backend"
)

const (
	memoryAlign = 256
	// mappedFrom is the size from which memory comes straight from the system. There it
	// does not count towards the collector's goal, and running out of it is an error.
	mappedFrom = 64 << 10
)

type memory struct {
	data  []byte
	pages []byte // the mapping that holds data, if it is not on the Go heap
}

func (m *memory) Size() int     { return len(m.data) }
func (m *memory) Bytes() []byte { return m.data }

func (m *memory) Release() {
	if m.pages != nil {
		freePages(m.pages)
	}
	*m = memory{}
}

func address(b []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(b))) }

// aligned returns size bytes of b that start at a multiple of align.
func aligned(b []byte, size int, align uintptr) []byte {
	return b[-address(b)%align:][:size:size]
}

func (d *device) Allocate(bytes int, _ backend.Place) (backend.Memory, error) {
	if bytes < 0 {
		return nil, fmt.Errorf("cannot allocate %d bytes", bytes)
	}
	if bytes < mappedFrom {
		return &memory{data: aligned(make([]byte, bytes+memoryAlign), bytes, memoryAlign)}, nil
	}
	pages, err := allocatePages(bytes)
	if err != nil {
		return nil, fmt.Errorf("%w: %d bytes: %w", backend.ErrOutOfMemory, bytes, err)
	}
	preferHugePages(pages)
	return &memory{data: pages, pages: pages}, nil
}

func (d *device) Wrap(data []byte) backend.Memory { return &memory{data: data} }

// bytesOf returns the first bytes of a span.
func bytesOf(s backend.Span, bytes int) ([]byte, error) {
	m, err := backend.MemoryOf[*memory](s, bytes)
	if err != nil {
		return nil, err
	}
	return m.data[s.Offset:][:bytes], nil
}

func (d *device) Write(to backend.Span, from []byte) error {
	data, err := bytesOf(to, len(from))
	copy(data, from)
	return err
}

func (d *device) Read(to []byte, from backend.Span) error {
	data, err := bytesOf(from, len(to))
	copy(to, data)
	return err
}
