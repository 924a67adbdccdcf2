package com

import "unsafe"

// Queue is ID3D12CommandQueue.
type Queue struct{ Child }

// Execute is ExecuteCommandLists for one list.
func (q *Queue) Execute(l *List) { q.call(10, 1, uintptr(unsafe.Pointer(&l))) }

// Signal sets a fence once all that was queued has finished.
func (q *Queue) Signal(f *Fence, value uint64) Result {
	return Result(q.call(14, f.Handle(), uintptr(value)))
}

// TimestampFrequency returns the ticks in a second.
func (q *Queue) TimestampFrequency() (frequency uint64, result Result) {
	result = Result(q.call(16, uintptr(unsafe.Pointer(&frequency))))
	return frequency, result
}

// Type is a field of GetDesc.
func (q *Queue) Type() ListType {
	var desc queueDesc
	q.call(18, uintptr(unsafe.Pointer(&desc)))
	return desc.listType
}

// Fence is ID3D12Fence.
type Fence struct{ Unknown }

// Value is GetCompletedValue. It is the greatest number once the device is removed.
func (f *Fence) Value() uint64 { return uint64(f.call(8)) }

// Wait is SetEventOnCompletion with no event, which blocks until the fence reaches value.
func (f *Fence) Wait(value uint64) Result { return Result(f.call(9, uintptr(value), 0)) }

// Allocator is ID3D12CommandAllocator.
type Allocator struct{ Unknown }

// Reset frees the commands, which the device must have finished.
func (a *Allocator) Reset() Result { return Result(a.call(8)) }

// List is ID3D12GraphicsCommandList.
type List struct{ Unknown }

// Close ends recording, and reports any command that was wrong.
func (l *List) Close() Result { return Result(l.call(9)) }

// Reset starts recording again.
func (l *List) Reset(a *Allocator) Result { return Result(l.call(10, a.Handle(), 0)) }

// Dispatch runs groups of the current pipeline.
func (l *List) Dispatch(groups [3]int) {
	l.call(14, uintptr(groups[0]), uintptr(groups[1]), uintptr(groups[2]))
}

// Copy is CopyBufferRegion.
func (l *List) Copy(to *Resource, toOffset int, from *Resource, fromOffset, size int) {
	l.call(15, to.Handle(), uintptr(toOffset), from.Handle(), uintptr(fromOffset), uintptr(size))
}

// SetPipeline is SetPipelineState.
func (l *List) SetPipeline(p *Pipeline) { l.call(25, p.Handle()) }

// Barrier is ResourceBarrier.
func (l *List) Barrier(barriers ...Barrier) {
	if len(barriers) > 0 {
		l.call(26, uintptr(len(barriers)), uintptr(unsafe.Pointer(&barriers[0])))
	}
}

// SetDescriptorHeap is SetDescriptorHeaps for one heap.
func (l *List) SetDescriptorHeap(heap *DescriptorHeap) { l.call(28, 1, uintptr(unsafe.Pointer(&heap))) }

// SetRootSignature is SetComputeRootSignature.
func (l *List) SetRootSignature(s *RootSignature) { l.call(29, s.Handle()) }

// SetTable is SetComputeRootDescriptorTable.
func (l *List) SetTable(parameter int, first Descriptor) {
	l.call(31, uintptr(parameter), uintptr(first.device))
}

// SetConstants is SetComputeRoot32BitConstants.
func (l *List) SetConstants(parameter int, words []uint32) {
	l.call(35, uintptr(parameter), uintptr(len(words)), uintptr(unsafe.Pointer(&words[0])), 0)
}

// SetUAV is SetComputeRootUnorderedAccessView.
func (l *List) SetUAV(parameter int, address uint64) {
	l.call(41, uintptr(parameter), uintptr(address))
}

const timestampQuery = 2

// Timestamp is EndQuery for a timestamp.
func (l *List) Timestamp(heap *QueryHeap, index int) {
	l.call(53, heap.Handle(), timestampQuery, uintptr(index))
}

// ResolveTimestamps is ResolveQueryData for the first count of a heap.
func (l *List) ResolveTimestamps(heap *QueryHeap, count int, to *Resource, offset int) {
	l.call(54, heap.Handle(), timestampQuery, 0, uintptr(count), to.Handle(), uintptr(offset))
}
