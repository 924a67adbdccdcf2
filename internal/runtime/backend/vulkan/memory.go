package vulkan

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"unsafe"

	"github.com/weft/weft/internal/runtime/backend"
	"github.com/weft/weft/internal/runtime/backend/freelist"
	"github.com/weft/weft/internal/runtime/backend/vulkan/vk"
)

// Drivers allow as few as 4096 allocations, so small memories share blocks.
const (
	blockBytes = 32 << 20
	granule    = 256
)

type allocator struct {
	mutex  sync.Mutex
	blocks []*block
}

// block is one allocation of the driver, with one buffer over all of it.
type block struct {
	place      backend.Place
	memoryType int
	size       int
	allocation vk.DeviceMemory
	buffer     vk.Buffer
	address    uint64
	mapping    []byte
	free       freelist.List
}

// extent is the bytes from start up to end.
type extent struct{ start, end int }

func (b *block) isUnused() bool { return b.free.Spare() == b.size }

// usage returns the bytes of the chosen blocks, and how many of them are free.
func (a *allocator) usage(chosen func(*block) bool) (reserved, spare int64) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	for _, b := range a.blocks {
		if chosen(b) {
			reserved += int64(b.size)
			spare += int64(b.free.Spare())
		}
	}
	return reserved, spare
}

type memory struct {
	device      *device
	block       *block
	start, size int
}

func (m *memory) Size() int { return m.size }

func (m *memory) Bytes() []byte {
	if m.block.mapping == nil {
		return nil
	}
	return m.block.mapping[m.start : m.start+m.size : m.start+m.size]
}

// reserved is never 0, so that even an empty memory has an address.
func reserved(size int) int { return (max(size, 1) + granule - 1) &^ (granule - 1) }

// Release keeps one unused block of each place, so that a short-lived memory costs no allocation.
func (m *memory) Release() {
	m.device.release(func() {
		a, b := &m.device.allocator, m.block
		a.mutex.Lock()
		defer a.mutex.Unlock()
		b.free.Give(m.start, reserved(m.size))
		isSpare := func(other *block) bool { return other != b && other.place == b.place && other.isUnused() }
		if b.isUnused() && (b.size != blockBytes || slices.ContainsFunc(a.blocks, isSpare)) {
			a.blocks = slices.DeleteFunc(a.blocks, func(other *block) bool { return other == b })
			m.device.destroyBlock(b)
		}
	})
}

func (d *device) Allocate(bytes int, place backend.Place) (backend.Memory, error) {
	if err := d.Lost(); err != nil {
		return nil, err
	}
	if limit := d.adapter.MaxAllocation; bytes < 0 || bytes > limit {
		return nil, fmt.Errorf("%w: %d bytes are wanted in one piece, and the Vulkan driver allows %d", backend.ErrOutOfMemory, bytes, limit)
	}
	if place == backend.OnDevice && bytes <= mostSmallBytes && d.adapter.Kind == backend.Discrete {
		place = smallOnDevice
	}
	d.collect() // Cancelled runs may have ended, and left memory to free.
	a, size := &d.allocator, reserved(bytes)
	a.mutex.Lock()
	defer a.mutex.Unlock()
	for _, b := range a.blocks {
		if b.place == place {
			if start, ok := b.free.Take(size); ok {
				return &memory{d, b, start, bytes}, nil
			}
		}
	}
	if most := d.limits.MaxMemoryAllocationCount; len(a.blocks) >= int(most) {
		return nil, fmt.Errorf("%w: %d bytes are wanted, and the Vulkan driver allows only %d allocations", backend.ErrOutOfMemory, bytes, most)
	}
	var b *block
	err := backend.ErrOutOfMemory
	if size <= blockBytes/2 && place != forStaging {
		b, err = d.newBlock(blockBytes, place)
	}
	if errors.Is(err, backend.ErrOutOfMemory) {
		b, err = d.newBlock(size, place)
	}
	if err != nil {
		return nil, err
	}
	a.blocks = append(a.blocks, b)
	start, _ := b.free.Take(size)
	return &memory{d, b, start, bytes}, nil
}

const (
	local    = vk.MemoryPropertyDeviceLocalBit
	mappable = vk.MemoryPropertyHostVisibleBit | vk.MemoryPropertyHostCoherentBit
	cached   = vk.MemoryPropertyHostCachedBit
)

// Places of the back end's own.
const (
	// forStaging is like OnHost, but the host's cache matters more than coherence.
	forStaging = backend.OnBoth + 1 + iota
	// smallOnDevice is a discrete GPU's memory that the host can map, if it has any. A run's sizes
	// and its smallest inputs and outputs then need no submissions of their own.
	smallOnDevice
)

const mostSmallBytes = 64 << 10

// memoryTypes returns those of the allowed types that can serve a place, best first.
// Of the types that have some properties, a driver lists the plainest and fastest first.
// But for staging, all that the host maps are coherent, and need no flushing.
func (p *physical) memoryTypes(place backend.Place, allowed uint32) (types []int) {
	choices := []uint32{mappable | cached, mappable}
	switch {
	case place == forStaging: // Meteor Lake has no type that is both. Reading uncached memory is many times slower.
		choices = []uint32{mappable | cached, vk.MemoryPropertyHostVisibleBit | cached, mappable}
	case place == smallOnDevice:
		choices = []uint32{mappable | local, local}
	case place == backend.OnBoth:
		choices = []uint32{mappable | local, mappable}
	case place == backend.OnDevice && p.adapter.Kind == backend.Discrete:
		choices = []uint32{local}
	case place == backend.OnDevice: // All its memory is the host's, though the driver may call only a little of it local.
		choices = []uint32{local | mappable | cached, local, 0}
	}
	for _, needed := range choices {
		for i, t := range p.memory.MemoryTypes[:p.memory.MemoryTypeCount] {
			ordinary := t.PropertyFlags&^(local|mappable|cached) == 0
			if allowed>>i&1 != 0 && ordinary && t.PropertyFlags&needed == needed && !slices.Contains(types, i) {
				types = append(types, i)
			}
		}
	}
	return types
}

func (d *device) newBlock(size int, place backend.Place) (_ *block, err error) {
	b := &block{place: place, size: size, free: freelist.New(size)}
	defer func() {
		if err != nil {
			d.destroyBlock(b)
		}
	}()
	doing := fmt.Sprintf("allocating %d bytes", size)
	info := vk.New(vk.BufferCreateInfo{Size: uint64(size), Usage: vk.BufferUsageStorageBufferBit | vk.BufferUsageUniformBufferBit |
		vk.BufferUsageTransferSrcBit | vk.BufferUsageTransferDstBit})
	request := vk.New(vk.MemoryAllocateInfo{})
	if d.target.Addresses {
		info.Usage |= vk.BufferUsageShaderDeviceAddressBit
		vk.Extend(request, vk.MemoryAllocateFlagsInfo{Flags: vk.MemoryAllocateDeviceAddressBit})
	}
	if err := d.check(d.api.CreateBuffer(d.handle, info, &b.buffer), doing); err != nil {
		return nil, err
	}
	var needs vk.MemoryRequirements
	d.api.GetBufferMemoryRequirements(d.handle, b.buffer, &needs)
	result := vk.Result(vk.ErrorOutOfDeviceMemory)
	for _, b.memoryType = range d.memoryTypes(place, needs.MemoryTypeBits) {
		if needs.Size > d.memory.MemoryHeaps[d.memory.MemoryTypes[b.memoryType].HeapIndex].Size {
			continue
		}
		request.AllocationSize, request.MemoryTypeIndex = needs.Size, uint32(b.memoryType)
		if result = d.api.AllocateMemory(d.handle, request, &b.allocation); result >= 0 {
			result = d.api.BindBufferMemory(d.handle, b.buffer, b.allocation, 0)
		}
		if b.allocation != 0 || result == vk.ErrorDeviceLost {
			break
		}
	}
	if result >= 0 && d.maps(b) {
		var start unsafe.Pointer
		if result = d.api.MapMemory(d.handle, b.allocation, 0, vk.WholeSize, 0, &start); result >= 0 {
			b.mapping = unsafe.Slice((*byte)(start), size)
		}
	}
	if result >= 0 && d.target.Addresses {
		b.address = d.api.GetBufferDeviceAddress(d.handle, vk.New(vk.BufferDeviceAddressInfo{Buffer: b.buffer}))
	}
	return b, d.check(result, doing)
}

// maps reports whether the host should have a mapping of a block.
func (d *device) maps(b *block) bool {
	switch b.place {
	case backend.OnDevice:
		return d.hasProperties(b, mappable|cached) && !d.isDisabled("mapping")
	case smallOnDevice:
		return d.hasProperties(b, mappable) && !d.isDisabled("mapping")
	}
	return true
}

func (d *device) hasProperties(b *block, flags uint32) bool {
	return d.memory.MemoryTypes[b.memoryType].PropertyFlags&flags == flags
}

// makeCoherent flushes what the host has written to a memory, or else makes it see what the device has.
func (d *device) makeCoherent(m backend.Memory, bytes int, hostWrote bool) error {
	w := windowOf(backend.Whole(m))
	if d.hasProperties(w.block, mappable) {
		return nil
	}
	// No driver's nonCoherentAtomSize is above granule.
	part := vk.New(vk.MappedMemoryRange{Memory: w.allocation, Offset: uint64(w.start), Size: uint64(reserved(bytes))})
	if hostWrote {
		return d.check(d.api.FlushMappedMemoryRanges(d.handle, 1, part), "flushing the cache")
	}
	return d.check(d.api.InvalidateMappedMemoryRanges(d.handle, 1, part), "invalidating the cache")
}

func (d *device) destroyBlock(b *block) {
	d.api.DestroyBuffer(d.handle, b.buffer)
	d.api.FreeMemory(d.handle, b.allocation)
}

// window is a span, as a part of its block.
type window struct {
	*block
	extent
}

// checkSpan reports a span that is not this device's, or has no room for so many bytes.
func (d *device) checkSpan(s backend.Span, bytes int) error {
	m, err := backend.MemoryOf[*memory](s, bytes)
	if err == nil && m.device != d {
		return errors.New("the memory is of another Vulkan device")
	}
	return err
}

// windowOf takes a span that was checked.
func windowOf(s backend.Span) window {
	m := s.Memory.(*memory)
	return window{m.block, extent{m.start + s.Offset, m.start + s.Offset + s.Size}}
}
