package vulkan

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"unsafe"

	"github.com/weft/weft/internal/runtime/backend"
	"github.com/weft/weft/internal/runtime/backend/pacing"
	"github.com/weft/weft/internal/runtime/backend/vulkan/vk"
	"github.com/weft/weft/internal/target/spirv"
)

// dispatch is a kernel with its buffers.
type dispatch struct {
	*computePipeline
	groups   [3]int
	accesses []access
	bound    []vk.DescriptorSet
	push     []uint32
}

func (r *recording) dispatchStep(c backend.Dispatch) (step, error) {
	if min(c.Groups[0], c.Groups[1], c.Groups[2]) <= 0 {
		return step{}, nil
	}
	k := c.Kernel.(*computePipeline)
	for i, span := range c.Buffers {
		if err := r.device.checkSpan(span, 0); err != nil {
			return step{}, fmt.Errorf("buffer %d: %w", i, err)
		}
	}
	var err error
	if k.reportsCut {
		if r.cut == nil {
			if r.cut, err = r.allocate(4, backend.OnHost); err != nil {
				return step{}, err
			}
		}
		c.Buffers = append(slices.Clip(c.Buffers), backend.Whole(r.cut))
	}
	if err := c.CheckBuffers(len(k.writes)); err != nil {
		return step{}, err
	}
	var windows []window
	var push []uint32
	if k.foreign {
		windows, err = r.device.moduleWindows(k, c)
		for word := range slices.Chunk(c.Push, 4) {
			push = append(push, binary.LittleEndian.Uint32(word))
		}
	} else {
		windows, push, err = r.arguments(k, c.Buffers)
		push = append(make([]uint32, spirv.GridWords), push...)
	}
	if err != nil {
		return step{}, err
	}
	d := &dispatch{computePipeline: k, groups: c.Groups, push: push}
	for i, w := range windows {
		d.accesses = append(d.accesses, access{w, k.writes[i]})
	}
	d.bound, err = r.describeBuffers(k, windows)
	return step{c.Groups, d.encode}, err
}

// encode adds a box of the groups to a command buffer, as dispatches that the driver accepts.
func (d *dispatch) encode(c *commandBuffer, box pacing.Piece) {
	c.order(d.accesses...)
	c.api.CmdBindPipeline(c.handle, vk.PipelineBindPointCompute, d.pipeline)
	if len(d.bound) > 0 {
		c.api.CmdBindDescriptorSets(c.handle, vk.PipelineBindPointCompute, d.layout, 0, uint32(len(d.bound)), &d.bound[0], 0, nil)
	}
	var cover func(axis int, counts [3]uint32)
	cover = func(axis int, counts [3]uint32) {
		if axis == len(counts) {
			if len(d.push) > 0 {
				c.api.CmdPushConstants(c.handle, d.layout, vk.ShaderStageComputeBit, 0, uint32(4*len(d.push)), unsafe.Pointer(&d.push[0]))
			}
			c.api.CmdDispatch(c.handle, counts[0], counts[1], counts[2])
			return
		}
		limit := int(d.device.limits.MaxComputeWorkGroupCount[axis])
		end := box.First[axis] + box.Count[axis]
		for first := box.First[axis]; first < end; first += limit {
			if !d.foreign { // whose dispatches are never cut
				d.push[axis] = uint32(first)
				d.push[3+axis] = uint32(d.groups[axis])
			}
			counts[axis] = uint32(min(limit, end-first))
			cover(axis+1, counts)
		}
	}
	cover(0, [3]uint32{})
}

// arguments returns the bytes that a kernel can reach, and the push constants that lead it to them.
func (r *recording) arguments(k *computePipeline, buffers []backend.Span) (windows []window, words []uint32, err error) {
	d := r.device
	for _, span := range buffers {
		w := windowOf(span)
		if d.target.Addresses {
			address := w.address + uint64(w.start)
			words = append(words, uint32(address), uint32(address>>32))
		} else {
			// A descriptor starts at the driver's alignment, and holds a whole number of the widest units.
			start := min(w.start, w.size-16) &^ int(d.limits.MinStorageBufferOffsetAlignment-1)
			words = append(words, uint32(w.start-start))
			w.extent = extent{start, max((w.end+15)&^15, start+16)}
		}
		if size := w.end - w.start; !d.target.Addresses && size > int(min(d.limits.MaxStorageBufferRange, math.MaxInt32)) {
			return nil, nil, fmt.Errorf("a buffer of %d bytes is %w: the driver lacks bufferDeviceAddress, and its maxStorageBufferRange is %d",
				span.Size, backend.ErrUnsupported, d.limits.MaxStorageBufferRange)
		} else if !d.target.Int64 && size > math.MaxInt32 {
			return nil, nil, fmt.Errorf("a buffer of %d bytes is %w: the driver lacks shaderInt64", span.Size, backend.ErrUnsupported)
		}
		windows = append(windows, w)
	}
	if k.binding != spirv.ByTable {
		return windows, words, nil
	}
	table, err := r.allocate(4*len(words), backend.OnBoth)
	if err != nil {
		return nil, nil, err
	}
	_, err = binary.Encode(table.Bytes(), binary.LittleEndian, words)
	w := windowOf(backend.Whole(table))
	address := w.address + uint64(w.start)
	return windows, []uint32{uint32(address), uint32(address >> 32)}, err
}

// describeBuffers returns the descriptor sets that bind a kernel to windows.
func (r *recording) describeBuffers(k *computePipeline, windows []window) ([]vk.DescriptorSet, error) {
	if len(k.sets) == 0 {
		return nil, nil
	}
	d, sets := r.device, make([]vk.DescriptorSet, len(k.sets))
	info := vk.New(vk.DescriptorSetAllocateInfo{DescriptorPool: r.descriptors, DescriptorSetCount: uint32(len(sets)), PSetLayouts: &k.sets[0]})
	if err := d.check(r.api.AllocateDescriptorSets(d.handle, info, &sets[0]), "binding buffers"); err != nil {
		return nil, err
	}
	writes := make([]vk.WriteDescriptorSet, len(windows))
	for i, w := range windows {
		slot := k.descriptors[i]
		writes[i] = *vk.New(vk.WriteDescriptorSet{
			DstSet: sets[slot.Set], DstBinding: uint32(slot.Binding), DescriptorCount: 1, DescriptorType: descriptorType(slot),
			PBufferInfo: &vk.DescriptorBufferInfo{Buffer: w.buffer, Offset: uint64(w.start), Range: uint64(w.end - w.start)},
		})
	}
	r.api.UpdateDescriptorSets(d.handle, uint32(len(writes)), &writes[0], 0, nil)
	return sets, nil
}
