package com

import "unsafe"

// DescriptorHeap is ID3D12DescriptorHeap.
type DescriptorHeap struct{ Unknown }

// Descriptor is a place in a descriptor heap, as the host and as the device reach it.
type Descriptor struct {
	host   uintptr
	device uint64
}

const viewHeap = 0 // D3D12_DESCRIPTOR_HEAP_TYPE_CBV_SRV_UAV

// CreateDescriptorHeap makes a heap of views that shaders can see.
func (d *Device) CreateDescriptorHeap(count int) (*DescriptorHeap, Result) {
	const shaderVisible = 1
	desc := [4]uint32{viewHeap, uint32(count), shaderVisible}
	return create[DescriptorHeap](&d.Unknown, 14, idDescriptorHeap, uintptr(unsafe.Pointer(&desc)))
}

// Descriptor returns a place in a heap.
func (d *Device) Descriptor(heap *DescriptorHeap, index int) Descriptor {
	var start Descriptor
	heap.call(9, uintptr(unsafe.Pointer(&start.host)))
	heap.call(10, uintptr(unsafe.Pointer(&start.device)))
	offset := index * int(uint32(d.call(15, viewHeap))) // GetDescriptorHandleIncrementSize
	return Descriptor{start.host + uintptr(offset), start.device + uint64(offset)}
}

// CreateView writes a descriptor. A view of no elements reads as zeros.
func (d *Device) CreateView(to Descriptor, v View) {
	if v.Type == CBV {
		desc := [2]uint64{v.Resource.Address() + uint64(v.Offset), uint64(v.Size)}
		d.call(17, uintptr(unsafe.Pointer(&desc)), to.host)
		return
	}
	const (
		typeless32      = 39 // DXGI_FORMAT_R32_TYPELESS
		bufferDimension = 1
		rawFlag         = 1
		identityMapping = 0x1688
	)
	desc := uavDesc{dimension: bufferDimension, stride: uint32(v.Stride)}
	unit := v.Stride
	if v.Stride == 0 {
		unit = 4
		desc.format = typeless32
		desc.flags = rawFlag
	}
	desc.first = uint64(v.Offset / unit)
	desc.count = uint32(v.Size / unit)
	resource := uintptr(unsafe.Pointer(v.Resource))
	if desc.count == 0 {
		resource = 0
	}
	if v.Type == UAV {
		d.call(19, resource, 0, uintptr(unsafe.Pointer(&desc)), to.host)
		return
	}
	readOnly := srvDesc{desc.format, desc.dimension, identityMapping, desc.first, desc.count, desc.stride, desc.flags}
	d.call(18, resource, uintptr(unsafe.Pointer(&readOnly)), to.host)
}
