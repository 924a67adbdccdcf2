package com

import "unsafe"

// ListType is D3D12_COMMAND_LIST_TYPE.
type ListType uint32

// The types of queue and list that can dispatch.
const (
	Direct  ListType = 0
	Compute ListType = 2
)

type queueDesc struct {
	listType ListType
	_, _, _  uint32 // priority, flags and node
}

// State is D3D12_RESOURCE_STATES.
type State uint32

// The states of a buffer.
const (
	Common          State = 0
	UnorderedAccess State = 0x8
	ShaderRead      State = 0x41 // as a constant buffer, or as a resource of a compute shader
	CopyDest        State = 0x400
	CopySource      State = 0x800
)

// HeapProperties is D3D12_HEAP_PROPERTIES.
type HeapProperties struct {
	heapType, pageProperty, pool uint32
	_, _                         uint32 // nodes
}

var (
	// DefaultHeap is the device's own memory.
	DefaultHeap = HeapProperties{heapType: 1}
	// CachedHeap is a custom heap of the host's memory, with write-back pages. Unlike an
	// upload or a readback heap, it may hold UAVs.
	CachedHeap = HeapProperties{heapType: 4, pageProperty: 3, pool: 1}
)

type heapDesc struct {
	size       uint64
	properties HeapProperties
	alignment  uint64
	flags      uint32
}

// HeapAlignment is that of a buffer in a heap, and so of a heap's size.
const HeapAlignment = 64 << 10

// ResourceDesc is D3D12_RESOURCE_DESC.
type ResourceDesc struct {
	Dimension        uint32
	alignment        uint64
	Width            uint64
	height           uint32
	depth, mipLevels uint16
	format           uint32
	samples, _       uint32
	layout           uint32
	Flags            uint32
}

// Values of ResourceDesc's fields.
const (
	BufferDimension      = 1
	AllowUnorderedAccess = 0x4
)

// Options is the start of D3D12_FEATURE_DATA_D3D12_OPTIONS.
type Options struct {
	Doubles     uint32
	_           [3]uint32
	BindingTier uint32
	_           [10]uint32
}

// Barrier is D3D12_RESOURCE_BARRIER.
type Barrier struct {
	barrierType, _ uint32
	resource       *Resource
	subresource    uint32
	before, after  State
}

// Transition returns the barrier that changes a resource's state.
func Transition(r *Resource, before, after State) Barrier {
	const allSubresources = 0xffffffff
	return Barrier{resource: r, subresource: allSubresources, before: before, after: after}
}

// UAVBarrier orders all earlier unordered accesses before all later ones.
var UAVBarrier = Barrier{barrierType: 2}

// RootParameter is D3D12_ROOT_PARAMETER, visible to every stage.
type RootParameter struct {
	parameterType uint32
	union         [2]uint64
	_             uint32
}

// RootConstants returns a parameter of so many words, in a register of space 0.
func RootConstants(register, words int) RootParameter {
	return RootParameter{parameterType: 1, union: [2]uint64{uint64(register), uint64(words)}}
}

// RootUAV returns a parameter that is a raw buffer's address, in a register of space 0.
func RootUAV(register int) RootParameter {
	return RootParameter{parameterType: 4, union: [2]uint64{uint64(register)}}
}

// RootTable returns a parameter that is a table of descriptors. ranges must be
// pinned, since the parameter holds their address as a number.
func RootTable(ranges []Range) RootParameter {
	start := uintptr(unsafe.Pointer(unsafe.SliceData(ranges)))
	return RootParameter{union: [2]uint64{uint64(len(ranges)), uint64(start)}}
}

// Range is D3D12_DESCRIPTOR_RANGE.
type Range struct {
	Type                   ViewType
	Count, Register, Space uint32
	Offset                 uint32 // in descriptors, from the start of the table
}

// ViewType is D3D12_DESCRIPTOR_RANGE_TYPE.
type ViewType uint32

// The types of view.
const (
	SRV ViewType = iota
	UAV
	CBV
)

type rootSignatureDesc struct {
	count      uint32
	parameters *RootParameter
	_          uint32 // static samplers
	_          uintptr
	_          uint32 // flags
}

type pipelineDesc struct {
	signature *RootSignature
	code      *byte
	size      uintptr
	_         uint32     // node
	_         [2]uintptr // a cached pipeline
	_         uint32     // flags
}

// View is a part of a buffer, as a shader sees it.
type View struct {
	Type         ViewType
	Resource     *Resource
	Offset, Size int // in bytes
	Stride       int // 0 unless it is structured
}

// srvDesc and uavDesc are D3D12_SHADER_RESOURCE_VIEW_DESC and D3D12_UNORDERED_ACCESS_VIEW_DESC, for a buffer.
type srvDesc struct {
	format, dimension, mapping uint32
	first                      uint64
	count, stride, flags       uint32
}

type uavDesc struct {
	format, dimension uint32
	first             uint64
	count, stride     uint32
	_                 uint64 // the counter's offset
	flags             uint32
}
