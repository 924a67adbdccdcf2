package com

import "unsafe"

// Device is ID3D12Device.
type Device struct{ Unknown }

// Objects that are only passed around.
type (
	// Heap is ID3D12Heap.
	Heap struct{ Unknown }
	// RootSignature is ID3D12RootSignature.
	RootSignature struct{ Unknown }
	// Pipeline is ID3D12PipelineState.
	Pipeline struct{ Unknown }
	// QueryHeap is ID3D12QueryHeap.
	QueryHeap struct{ Unknown }
)

// CreateQueue is CreateCommandQueue.
func (d *Device) CreateQueue(t ListType) (*Queue, Result) {
	return create[Queue](&d.Unknown, 8, idQueue, uintptr(unsafe.Pointer(&queueDesc{listType: t})))
}

// CreateAllocator is CreateCommandAllocator.
func (d *Device) CreateAllocator(t ListType) (*Allocator, Result) {
	return create[Allocator](&d.Unknown, 9, idAllocator, uintptr(t))
}

// CreatePipeline is CreateComputePipelineState.
func (d *Device) CreatePipeline(signature *RootSignature, code []byte) (*Pipeline, Result) {
	desc := pipelineDesc{signature: signature, code: unsafe.SliceData(code), size: uintptr(len(code))}
	return create[Pipeline](&d.Unknown, 11, idPipeline, uintptr(unsafe.Pointer(&desc)))
}

// CreateList is CreateCommandList. The list is open.
func (d *Device) CreateList(t ListType, a *Allocator) (*List, Result) {
	return create[List](&d.Unknown, 12, idList, 0, uintptr(t), a.Handle(), 0)
}

// Options is CheckFeatureSupport for D3D12_FEATURE_D3D12_OPTIONS.
func (d *Device) Options() (options Options, result Result) {
	result = Result(d.call(13, 0, uintptr(unsafe.Pointer(&options)), unsafe.Sizeof(options)))
	return options, result
}

// IsUMA is CheckFeatureSupport for D3D12_FEATURE_ARCHITECTURE: whether all of the device's memory is the host's.
func (d *Device) IsUMA() (bool, Result) {
	var architecture struct{ _, _, uma, _ uint32 }
	result := Result(d.call(13, 1, uintptr(unsafe.Pointer(&architecture)), unsafe.Sizeof(architecture)))
	return architecture.uma != 0, result
}

// CreateRootSignature takes what Library.SerializeRootSignature made.
func (d *Device) CreateRootSignature(blob []byte) (*RootSignature, Result) {
	return create[RootSignature](&d.Unknown, 16, idRootSignature, 0, uintptr(unsafe.Pointer(&blob[0])), uintptr(len(blob)))
}

// CreateHeap makes a heap for buffers. size is a multiple of HeapAlignment.
func (d *Device) CreateHeap(size int, properties HeapProperties) (*Heap, Result) {
	const onlyBuffers = 0xc0
	desc := heapDesc{size: uint64(size), properties: properties, alignment: HeapAlignment, flags: onlyBuffers}
	return create[Heap](&d.Unknown, 28, idHeap, uintptr(unsafe.Pointer(&desc)))
}

// CreateBuffer is CreatePlacedResource, for a buffer at the start of a heap, in the state Common.
func (d *Device) CreateBuffer(heap *Heap, size int, flags uint32) (*Resource, Result) {
	const rowMajor = 1
	desc := ResourceDesc{
		Dimension: BufferDimension, Width: uint64(size), Flags: flags,
		height: 1, depth: 1, mipLevels: 1, samples: 1, layout: rowMajor,
	}
	return create[Resource](&d.Unknown, 29, idResource, heap.Handle(), 0, uintptr(unsafe.Pointer(&desc)), uintptr(Common), 0)
}

// MakeResident returns when the heap is back in the device's reach.
func (d *Device) MakeResident(heap *Heap) Result {
	return Result(d.call(34, 1, uintptr(unsafe.Pointer(&heap))))
}

// Evict lets the system page a heap out. Its contents are kept.
func (d *Device) Evict(heap *Heap) Result {
	return Result(d.call(35, 1, uintptr(unsafe.Pointer(&heap))))
}

// CreateFence makes a fence whose value is 0.
func (d *Device) CreateFence() (*Fence, Result) { return create[Fence](&d.Unknown, 36, idFence, 0, 0) }

// RemovedReason is GetDeviceRemovedReason.
func (d *Device) RemovedReason() Result { return Result(d.call(37)) }

// CreateTimestampHeap is CreateQueryHeap for timestamps.
func (d *Device) CreateTimestampHeap(count int) (*QueryHeap, Result) {
	const timestampHeap = 1
	desc := [3]uint32{timestampHeap, uint32(count)}
	return create[QueryHeap](&d.Unknown, 39, idQueryHeap, uintptr(unsafe.Pointer(&desc)))
}

// AdapterLUID is GetAdapterLuid. A method returns a struct through a first argument.
func (d *Device) AdapterLUID() (id LUID) {
	d.call(43, uintptr(unsafe.Pointer(&id)))
	return id
}

// Child is ID3D12DeviceChild.
type Child struct{ Unknown }

// IsOf reports whether d made the object.
func (c *Child) IsOf(d *Device) bool {
	parent, result := create[Device](&c.Unknown, 7, idDevice) // GetDevice
	defer Release(parent)
	return !result.Failed() && IsSame(&parent.Unknown, &d.Unknown)
}

// Resource is ID3D12Resource.
type Resource struct{ Child }

// Map returns the bytes of a buffer, which stay mapped for its life.
func (r *Resource) Map(size int) ([]byte, Result) {
	var start *byte
	result := Result(r.call(8, 0, 0, uintptr(unsafe.Pointer(&start))))
	if result.Failed() {
		return nil, result
	}
	return unsafe.Slice(start, size), result
}

// byteRange is D3D12_RANGE.
type byteRange struct{ begin, end uintptr }

// Flush writes a range of a mapped buffer out of the processor's cache, if the device cannot see it there.
func (r *Resource) Flush(begin, end int) Result {
	return r.remap(byteRange{}, byteRange{uintptr(begin), uintptr(end)})
}

// Invalidate drops a range of a mapped buffer from the processor's cache, if the device cannot update it there.
func (r *Resource) Invalidate(begin, end int) Result {
	return r.remap(byteRange{uintptr(begin), uintptr(end)}, byteRange{})
}

// remap is Map and then Unmap. Calls of them nest, so the buffer keeps its address.
func (r *Resource) remap(read, written byteRange) Result {
	var start uintptr
	result := Result(r.call(8, 0, uintptr(unsafe.Pointer(&read)), uintptr(unsafe.Pointer(&start))))
	if !result.Failed() {
		r.call(9, 0, uintptr(unsafe.Pointer(&written)))
	}
	return result
}

// Desc is GetDesc.
func (r *Resource) Desc() (desc ResourceDesc) {
	r.call(10, uintptr(unsafe.Pointer(&desc)))
	return desc
}

// Address is GetGPUVirtualAddress.
func (r *Resource) Address() uint64 { return uint64(r.call(11)) }
