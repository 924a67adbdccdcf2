package cuda

import (
	"errors"
	"fmt"
	"unsafe"

	"github.com/weft/weft/internal/runtime/backend"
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
		if err = d.collect(); err == nil {
			m, err = d.allocate(bytes, place)
		}
		return err
	})
	switch {
	case err == nil:
		return m, nil
	case !errors.Is(err, backend.ErrOutOfMemory):
		return nil, err
	case place != backend.OnDevice:
		return nil, fmt.Errorf("cuda: %w: cannot pin %d bytes of the host's memory", backend.ErrOutOfMemory, bytes)
	}
	free, _ := d.FreeBytes()
	return nil, fmt.Errorf("cuda: %w: cannot allocate %d bytes; %s has %d free", backend.ErrOutOfMemory, bytes, d.adapter.Name, free)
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
	m, err := backend.MemoryOf[*memory](s, bytes)
	if err != nil {
		return 0, fmt.Errorf("cuda: %w", err)
	} else if m.device != d {
		return 0, errors.New("cuda: the memory belongs to another device")
	}
	return m.address + uintptr(s.Offset), nil
}
