package cuda

import (
	"errors"
	"fmt"
	"unsafe"

	"github.com/weft/weft/internal/backend"
)

type memory struct {
	device  *device
	address uintptr // as kernels see it
	host    *byte   // the mapping of pinned host memory
	size    int
}

const hostAllocDeviceMap = 2

// Allocate gives pinned host memory for both mappable places: CUDA cannot map device memory.
func (d *device) Allocate(bytes int, place backend.Place) (backend.Memory, error) {
	if bytes < 0 {
		return nil, fmt.Errorf("cuda: cannot allocate %d bytes", bytes)
	}
	var m *memory
	err := d.inContext(func() (err error) {
		m, err = d.allocate(bytes, place)
		return err
	})
	if errors.Is(err, backend.ErrOutOfMemory) {
		free, _ := d.FreeBytes()
		return nil, fmt.Errorf("cuda: %w: cannot allocate %d bytes; %s has %d free", backend.ErrOutOfMemory, bytes, d.adapter.Name, free)
	} else if err != nil {
		return nil, err
	}
	return m, nil
}

func (d *device) allocate(bytes int, place backend.Place) (*memory, error) {
	m := &memory{device: d, size: bytes}
	size := uintptr(max(bytes, 1)) // The driver refuses 0.
	if place == backend.OnDevice {
		return m, d.call(cuMemAlloc, uintptr(unsafe.Pointer(&m.address)), size)
	}
	if err := d.call(cuMemHostAlloc, uintptr(unsafe.Pointer(&m.host)), size, hostAllocDeviceMap); err != nil {
		return nil, err
	}
	if err := d.call(cuMemHostGetDevicePointer, uintptr(unsafe.Pointer(&m.address)), uintptr(unsafe.Pointer(m.host)), 0); err != nil {
		return nil, errors.Join(err, m.free())
	}
	return m, nil
}

func (m *memory) Size() int { return m.size }

func (m *memory) Bytes() []byte {
	if m.host == nil {
		return nil
	}
	return unsafe.Slice(m.host, m.size)
}

func (m *memory) Release() { m.device.release(m.free) }

func (m *memory) free() error {
	if m.host != nil {
		return m.device.call(cuMemFreeHost, uintptr(unsafe.Pointer(m.host)))
	}
	return m.device.call(cuMemFree, m.address)
}

// addressOf returns where a span starts, if it holds at least so many bytes of this device's memory.
func (d *device) addressOf(s backend.Span, bytes int) (uintptr, error) {
	m, ok := s.Memory.(*memory)
	switch {
	case !ok || m.device != d:
		return 0, errors.New("cuda: the memory belongs to another device")
	case s.Offset < 0 || s.Size < 0 || s.Size > m.size-s.Offset:
		return 0, fmt.Errorf("cuda: %d bytes at offset %d lie outside a memory of %d", s.Size, s.Offset, m.size)
	case bytes > s.Size:
		return 0, fmt.Errorf("cuda: %d bytes do not fit a span of %d", bytes, s.Size)
	}
	return m.address + uintptr(s.Offset), nil
}
