package weft

import (
	"fmt"

	"github.com/weft/weft/internal/runtime/backend"
	"github.com/weft/weft/internal/runtime/backend/d3d12"
	"github.com/weft/weft/internal/runtime/drivers"
	"github.com/weft/weft/internal/runtime/exec"
)

// WithD3D12Device opens weft on the caller's own ID3D12Device, and submits to its ID3D12CommandQueue,
// a direct or a compute one. For a queue of 0 weft makes its own. It holds a reference to each until it is freed.
func WithD3D12Device(device, queue uintptr) Option {
	return func(s *settings) {
		s.Native = device
		s.NativeQueue = queue
		s.nativeBackend = "d3d12"
	}
}

func (s *settings) adapterOfD3D12Device() (drivers.Adapter, error) {
	if _, err := drivers.All().Choose("d3d12"); err != nil {
		return drivers.Adapter{}, err
	}
	index, err := d3d12.Driver{}.IndexOf(s.Native)
	if err != nil {
		return drivers.Adapter{}, err
	}
	id := fmt.Sprint("d3d12:", index)
	if s.adapter != "" {
		driver, named, err := drivers.All().Parse(s.adapter)
		if err != nil {
			return drivers.Adapter{}, err
		} else if driver.Name() != "d3d12" || named >= 0 && named != index {
			return drivers.Adapter{}, invalid("the adapter is %s; the ID3D12Device is of %s", s.adapter, id)
		}
	}
	return drivers.All().Choose(id)
}

// ImportD3D12Resource returns the caller's ID3D12Resource as a buffer of [DeviceMemory], with no copy, and
// holds a reference to it until that is closed. It must be a buffer of d's ID3D12Device that allows unordered
// access. It needs no barrier, since buffers decay to the common state between submissions.
func (d *Device) ImportD3D12Resource(resource uintptr) (*Buffer, error) {
	b := &Buffer{}
	life, err := d.core().NewObject("buffer", func(device *exec.Device) (func() error, error) {
		importer, ok := backend.Unwrap(device.Device).(backend.Importer)
		if !ok {
			return nil, fmt.Errorf("an ID3D12Resource is %w except on d3d12", ErrUnsupported)
		} else if resource == 0 {
			return nil, invalid("the ID3D12Resource is null")
		}
		memory, err := importer.Import(resource)
		if err != nil {
			return nil, err
		}
		b.span = backend.Whole(memory)
		return func() error { memory.Release(); return nil }, nil
	})
	if err != nil {
		return nil, err
	}
	b.life = life
	return b, nil
}

// Evict lets Windows page DeviceMemory out of the GPU, and keeps its contents. It waits for the work that
// has reached the GPU, and acts on the whole [Memory] that a buffer lies in. Other back ends than d3d12 give [ErrUnsupported].
func (a *allocation) Evict() error { return a.page(backend.Pageable.Evict) }

// MakeResident undoes Evict. Any use does that too, but only this call tells ahead of [ErrOutOfMemory].
func (a *allocation) MakeResident() error { return a.page(backend.Pageable.MakeResident) }

func (a *allocation) page(move func(backend.Pageable) error) error {
	return a.life.Do(func() error {
		pageable, ok := backend.AsPageable(a.span.Memory)
		if !ok {
			return fmt.Errorf("paging memory is %w except on d3d12", ErrUnsupported)
		} else if a.kind != DeviceMemory {
			return invalid("%v is not DeviceMemory, which alone can be paged", a)
		}
		return move(pageable)
	})
}
