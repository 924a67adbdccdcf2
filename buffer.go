package weft

import (
	"github.com/weft/weft/internal/runtime/backend"
	"github.com/weft/weft/internal/runtime/exec"
)

// The alignments that offsets must have, in bytes.
const (
	TensorAlignment   = 16  // of an input's or an output's range
	ResourceAlignment = 256 // of a buffer in its memory, and of a temporary or persistent range
)

// MemoryKind says who reaches a memory quickly. Kernels can use every kind.
type MemoryKind uint8

// The kinds of memory.
const (
	DeviceMemory MemoryKind = iota // fastest for kernels; cannot be mapped
	HostMemory                     // can be mapped; for staging
	SharedMemory                   // can be mapped, and lies on the device where the hardware allows
)

// allocation is a span of memory, as both a Memory and a Buffer are.
type allocation struct {
	object
	span backend.Span
	kind MemoryKind
}

// Memory is one allocation, in which buffers are placed. Its buffers keep it alive.
type Memory struct{ allocation }

// Buffer is bytes that commands work on. Buffers of one [Memory] may overlap.
type Buffer struct{ allocation }

// NewMemory allocates size bytes, whose contents are undefined.
func (d *Device) NewMemory(size int, kind MemoryKind) (*Memory, error) {
	a, err := d.allocate("memory", size, kind)
	if err != nil {
		return nil, err
	}
	return &Memory{a}, nil
}

// NewBuffer returns a buffer with memory of its own, whose contents are undefined.
func (d *Device) NewBuffer(size int, kind MemoryKind) (*Buffer, error) {
	a, err := d.allocate("buffer", size, kind)
	if err != nil {
		return nil, err
	}
	return &Buffer{a}, nil
}

func (d *Device) allocate(what string, size int, kind MemoryKind) (a allocation, err error) {
	place, ok := map[MemoryKind]backend.Place{DeviceMemory: backend.OnDevice, HostMemory: backend.OnHost, SharedMemory: backend.OnBoth}[kind]
	if !ok {
		return a, invalid("the %s's kind is %d; it must be DeviceMemory, HostMemory or SharedMemory", what, kind)
	} else if size < 0 {
		return a, invalid("the %s's size is %d; it must not be negative", what, size)
	}
	a.kind = kind
	a.life, err = d.core().NewObject(what, func(device *exec.Device) (func() error, error) {
		memory, err := device.Allocate(size, place)
		a.span = backend.Span{Memory: memory, Size: size}
		return func() error { memory.Release(); return nil }, err
	})
	return a, err
}

// NewBuffer returns a buffer bound to size bytes of m from offset, a multiple of [ResourceAlignment].
func (m *Memory) NewBuffer(offset, size int) (*Buffer, error) {
	life, err := m.life.NewChild("buffer", func() (func() error, error) {
		if offset%ResourceAlignment != 0 {
			return nil, invalid("the offset in %v is %d; it must be a multiple of %d", m, offset, ResourceAlignment)
		}
		return func() error { return nil }, m.checkInside(offset, size)
	})
	if err != nil {
		return nil, err
	}
	return &Buffer{allocation{object{life}, m.span.Slice(offset, size), m.kind}}, nil
}

// Size returns the number of bytes.
func (a *allocation) Size() int { return a.span.Size }

// Kind returns the kind of the memory.
func (a *allocation) Kind() MemoryKind { return a.kind }

// Map returns the bytes of HostMemory or SharedMemory, which kernels see with no
// further call. They must not be touched while submitted work uses them, nor after Close.
func (a *allocation) Map() (data []byte, err error) {
	err = a.life.Do(func() error {
		if a.kind == DeviceMemory {
			return invalid("%v is DeviceMemory; only HostMemory and SharedMemory can be mapped", a)
		}
		a.life.Pin()
		end := a.span.Offset + a.span.Size
		data = a.span.Memory.Bytes()[a.span.Offset:end:end]
		return nil
	})
	return data, err
}

// Overlaps reports whether two buffers share bytes, as those that lie in one [Memory] can.
func (b *Buffer) Overlaps(other *Buffer) bool { return b.All().span().Overlaps(other.All().span()) }

func (a *allocation) checkInside(offset, size int) error {
	if offset < 0 || size < 0 || size > a.span.Size-offset {
		return invalid("%d bytes from offset %d lie outside %v, which has %d", size, offset, a, a.span.Size)
	}
	return nil
}

// Write copies data into b from offset on, and waits for the copy. It does not wait for submitted work.
func (b *Buffer) Write(offset int, data []byte) error {
	return b.transfer(offset, len(data), func(device *exec.Device, span backend.Span) error { return device.Write(span, data) })
}

// Read fills data from b, from offset on. It does not wait for submitted work.
func (b *Buffer) Read(offset int, data []byte) error {
	return b.transfer(offset, len(data), func(device *exec.Device, span backend.Span) error { return device.Read(data, span) })
}

func (b *Buffer) transfer(offset, size int, move func(*exec.Device, backend.Span) error) error {
	return b.life.Do(func() error {
		if err := b.checkInside(offset, size); err != nil {
			return err
		}
		return move(b.life.Device().Exec(), b.span.Slice(offset, size))
	})
}
