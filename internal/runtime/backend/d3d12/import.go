package d3d12

import (
	"fmt"

	"github.com/weft/weft/internal/fault"
	"github.com/weft/weft/internal/runtime/backend"
	"github.com/weft/weft/internal/runtime/backend/d3d12/com"
)

var errImported = fault.Invalidf("the residency of an ID3D12Resource is its owner's to manage")

// imported is the caller's buffer. All imports of it give one memory, so that their spans are seen to overlap.
type imported struct {
	memory *memory
	count  int
}

func (d *device) Import(handle uintptr) (backend.Memory, error) {
	if err := d.Lost(); err != nil {
		return nil, err
	}
	resource, result := com.Query[com.Resource](handle)
	if result.Failed() {
		return nil, fault.Invalidf("the object at %#x is no ID3D12Resource", handle)
	}
	size, err := d.checkImport(resource)
	if err != nil {
		com.Release(resource)
		return nil, err
	}
	a := &d.allocator
	a.mutex.Lock()
	defer a.mutex.Unlock()
	if a.imported == nil {
		a.imported = map[*com.Resource]*imported{}
	}
	if a.imported[resource] == nil {
		b := &block{size: size, resource: resource, address: resource.Address()}
		a.imported[resource] = &imported{memory: &memory{device: d, block: b, size: size}}
	}
	a.imported[resource].count++
	return a.imported[resource].memory, nil
}

func (d *device) checkImport(resource *com.Resource) (size int, err error) {
	switch desc := resource.Desc(); {
	case !resource.IsOf(d.api):
		return 0, fault.Invalidf("the ID3D12Resource is of another device")
	case desc.Dimension != com.BufferDimension:
		return 0, fmt.Errorf("an ID3D12Resource that is a texture is %w; copy it to a buffer", backend.ErrUnsupported)
	case desc.Flags&com.AllowUnorderedAccess == 0:
		return 0, fault.Invalidf("the ID3D12Resource lacks D3D12_RESOURCE_FLAG_ALLOW_UNORDERED_ACCESS")
	case desc.Width%4 != 0: // Kernels move whole words.
		return 0, fault.Invalidf("the ID3D12Resource has %d bytes; it must have a multiple of 4", desc.Width)
	case desc.Width > uint64(d.adapter.MaxAllocation):
		return 0, fmt.Errorf("an ID3D12Resource of %d bytes is %w; the most is %d", desc.Width, backend.ErrUnsupported, d.adapter.MaxAllocation)
	default:
		return int(desc.Width), nil
	}
}

// forget undoes one Import.
func (d *device) forget(resource *com.Resource) {
	a := &d.allocator
	a.mutex.Lock()
	defer a.mutex.Unlock()
	a.imported[resource].count--
	if a.imported[resource].count == 0 {
		delete(a.imported, resource)
	}
	com.Release(resource)
}
