package d3d12

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/weft/weft/internal/runtime/backend"
	"github.com/weft/weft/internal/runtime/backend/d3d12/com"
	"github.com/weft/weft/internal/runtime/backend/freelist"
)

// A resource takes 64 KiB at least, so small memories share blocks.
const (
	blockBytes = 32 << 20
	granule    = 256
)

// A resource is in one state at a time, so it cannot be both ends of a copy, nor a shader's
// SRV and its UAV. Such data go through memory in these places, whose blocks are apart from all others.
const (
	forReading = backend.OnBoth + 1 + iota
	forWriting
	forStaging // on the host
)

type allocator struct {
	mutex    sync.Mutex
	blocks   []*block
	imported map[*com.Resource]*imported
}

// block is a heap with one buffer over all of it, or else the caller's own buffer.
type block struct {
	place    backend.Place
	size     int
	heap     *com.Heap
	resource *com.Resource
	address  uint64
	mapping  []byte
	free     freelist.List
	residency
}

func (b *block) isUnused() bool { return b.free.Spare() == b.size }

func (b *block) destroy() {
	com.Release(b.resource)
	com.Release(b.heap)
}

// spare counts the free bytes of the device's own memory in all blocks.
func (a *allocator) spare() (bytes int64) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	for _, b := range a.blocks {
		if b.place == backend.OnDevice {
			bytes += int64(b.free.Spare())
		}
	}
	return bytes
}

type memory struct {
	device      *device
	block       *block
	start, size int
	isEvicted   bool
}

func (m *memory) Size() int { return m.size }

func (m *memory) Bytes() []byte {
	if m.block.mapping == nil {
		return nil
	}
	return m.block.mapping[m.start : m.start+m.size : m.start+m.size]
}

func roundUp(n, unit int) int { return (n + unit - 1) / unit * unit }

// reserved is never 0, so that even an empty memory has an address.
func reserved(size int) int { return roundUp(max(size, 1), granule) }

func (m *memory) Release() {
	m.device.release(func() {
		if m.block.heap == nil {
			m.device.forget(m.block.resource)
		} else {
			m.free()
		}
	})
}

// free keeps one unused block of each place, so that a short-lived memory costs no allocation.
func (m *memory) free() {
	a, b := &m.device.allocator, m.block
	a.mutex.Lock()
	defer a.mutex.Unlock()
	if !m.isEvicted {
		b.wanted.Add(-1)
	}
	b.free.Give(m.start, reserved(m.size))
	isSpare := func(other *block) bool { return other != b && other.place == b.place && other.isUnused() }
	if b.isUnused() && (b.size > blockBytes || slices.ContainsFunc(a.blocks, isSpare)) {
		a.blocks = slices.DeleteFunc(a.blocks, func(other *block) bool { return other == b })
		b.destroy()
	}
}

func (d *device) Allocate(bytes int, place backend.Place) (backend.Memory, error) {
	if err := d.Lost(); err != nil {
		return nil, err
	}
	if limit := d.adapter.MaxAllocation; bytes < 0 || bytes > limit {
		return nil, fmt.Errorf("%w: %d bytes are wanted in one piece, and d3d12 allows %d", backend.ErrOutOfMemory, bytes, limit)
	}
	if place == backend.OnBoth { // Mapping a discrete GPU's memory needs a newer system than Direct3D 12 does.
		place = backend.OnHost
	}
	d.collect() // Cancelled runs may have ended, and left memory to free.
	a := &d.allocator
	a.mutex.Lock()
	defer a.mutex.Unlock()
	for _, b := range a.blocks {
		if b.place == place {
			if m := d.take(b, bytes); m != nil {
				return m, nil
			}
		}
	}
	var b *block
	err := backend.ErrOutOfMemory
	if bytes <= blockBytes/2 && place != forStaging {
		b, err = d.newBlock(blockBytes, place)
	}
	if errors.Is(err, backend.ErrOutOfMemory) {
		b, err = d.newBlock(roundUp(reserved(bytes), com.HeapAlignment), place)
	}
	if err != nil {
		return nil, err
	}
	a.blocks = append(a.blocks, b)
	return d.take(b, bytes), nil
}

// take returns a memory in b, or nil if there is no room.
func (d *device) take(b *block, bytes int) *memory {
	start, ok := b.free.Take(reserved(bytes))
	if !ok {
		return nil
	}
	b.wanted.Add(1)
	return &memory{device: d, block: b, start: start, size: bytes}
}

func (d *device) newBlock(size int, place backend.Place) (*block, error) {
	isOnHost := place == backend.OnHost || place == forStaging
	properties := com.DefaultHeap
	if isOnHost {
		properties = com.CachedHeap
	}
	b := &block{place: place, size: size, free: freelist.New(size)}
	var result com.Result
	b.heap, result = d.api.CreateHeap(size, properties)
	if !result.Failed() {
		b.resource, result = d.api.CreateBuffer(b.heap, size, com.AllowUnorderedAccess)
	}
	if !result.Failed() && isOnHost {
		b.mapping, result = b.resource.Map(size)
	}
	if result.Failed() {
		b.destroy()
		return nil, d.check(result, fmt.Sprintf("allocating %d bytes", size))
	}
	b.address = b.resource.Address()
	return b, nil
}

// window is a span, as a part of its block.
type window struct {
	memory     *memory
	start, end int
}

func (w window) resource() *com.Resource { return w.memory.block.resource }

func (w window) size() int { return w.end - w.start }

func (w window) slice(offset, size int) window {
	return window{w.memory, w.start + offset, w.start + offset + size}
}

func (w window) overlaps(other window) bool {
	return w.resource() == other.resource() && w.start < other.end && other.start < w.end
}

// windowOf refuses a span that is not this device's, or has no room for so many bytes.
func (d *device) windowOf(s backend.Span, bytes int) (window, error) {
	m, err := backend.MemoryOf[*memory](s, bytes)
	if err != nil {
		return window{}, err
	}
	if m.device != d {
		return window{}, errors.New("the memory is of another Direct3D 12 device")
	}
	return m.window().slice(s.Offset, s.Size), nil
}

func (m *memory) window() window { return window{m, m.start, m.start + m.size} }
