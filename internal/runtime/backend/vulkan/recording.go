package vulkan

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"
	"unsafe"

	"github.com/weft/weft/internal/runtime/backend"
	"github.com/weft/weft/internal/runtime/backend/vulkan/vk"
	"github.com/weft/weft/internal/target/spirv"
)

type recording struct {
	*commandBuffer
	descriptors vk.DescriptorPool
	queries     vk.QueryPool
	timestamps  uint32
	owned       []backend.Memory
	cut         backend.Memory // the flag of spirv.Module.ReportsCut, or nil
	unfinished  uint64         // the serial number of a cancelled run
	hasRun      bool
}

func (d *device) Record(commands []backend.Command) (backend.Recording, error) {
	if err := d.Lost(); err != nil {
		return nil, err
	}
	buffer, err := d.newCommandBuffer()
	if err != nil {
		return nil, err
	}
	r := &recording{commandBuffer: buffer}
	if err = r.makePools(commands); err == nil {
		err = r.record(func() error { return r.encode(commands) })
	}
	if err != nil {
		r.Release()
		return nil, err
	}
	return r, nil
}

func (r *recording) makePools(commands []backend.Command) error {
	var sets, buffers uint32
	for _, command := range commands {
		switch c := command.(type) {
		case backend.Timestamp:
			r.timestamps++
		case backend.Dispatch:
			k := c.Kernel.(*computePipeline)
			sets, buffers = sets+uint32(len(k.sets)), buffers+uint32(len(k.descriptors))
		}
	}
	d, result := r.device, vk.Result(vk.Success)
	if r.timestamps > 0 {
		if d.timestampBits == 0 {
			return fmt.Errorf("timestamps are %w by %s", backend.ErrUnsupported, d.adapter.Name)
		}
		result = r.api.CreateQueryPool(d.handle, vk.New(vk.QueryPoolCreateInfo{QueryType: vk.QueryTypeTimestamp, QueryCount: r.timestamps}), &r.queries)
	}
	if sets > 0 && result >= 0 {
		sizes := []vk.DescriptorPoolSize{
			{Type: vk.DescriptorTypeStorageBuffer, DescriptorCount: buffers},
			{Type: vk.DescriptorTypeUniformBuffer, DescriptorCount: buffers},
		}
		info := vk.New(vk.DescriptorPoolCreateInfo{MaxSets: sets, PoolSizeCount: uint32(len(sizes)), PPoolSizes: &sizes[0]})
		result = r.api.CreateDescriptorPool(d.handle, info, &r.descriptors)
	}
	return d.check(result, "recording")
}

func (r *recording) encode(commands []backend.Command) error {
	if r.timestamps > 0 {
		r.api.CmdResetQueryPool(r.handle, r.queries, 0, r.timestamps)
	}
	var query uint32
	for _, command := range commands {
		switch c := command.(type) {
		case backend.Copy:
			if err := cmp.Or(r.device.checkSpan(c.From, 0), r.device.checkSpan(c.To, c.From.Size)); err != nil {
				return fmt.Errorf("a copy: %w", err)
			}
			r.copy(c.To, c.From)
		case backend.Timestamp:
			r.barrier() // Or else the next command would start before its time is counted.
			r.api.CmdWriteTimestamp(r.handle, vk.PipelineStageBottomOfPipeBit, r.queries, query)
			query++
		case backend.Dispatch:
			if err := r.dispatch(c); err != nil {
				return fmt.Errorf("kernel %q: %w", c.Kernel.(*computePipeline).name, err)
			}
		}
	}
	return nil
}

func (r *recording) dispatch(c backend.Dispatch) error {
	if min(c.Groups[0], c.Groups[1], c.Groups[2]) <= 0 {
		return nil
	}
	k := c.Kernel.(*computePipeline)
	for i, span := range c.Buffers {
		if err := r.device.checkSpan(span, 0); err != nil {
			return fmt.Errorf("buffer %d: %w", i, err)
		}
	}
	if k.reportsCut {
		if r.cut == nil {
			flag, err := r.allocate(4, backend.OnHost)
			if err != nil {
				return err
			}
			r.cut = flag
		}
		c.Buffers = append(slices.Clip(c.Buffers), backend.Whole(r.cut))
	}
	if err := c.CheckBuffers(len(k.writes)); err != nil {
		return err
	} else if k.foreign {
		return r.dispatchModule(k, c)
	}
	windows, arguments, err := r.arguments(k, c.Buffers)
	if err != nil {
		return err
	}
	if err := r.bind(k, windows); err != nil {
		return err
	}
	r.launch(k, c.Groups, arguments)
	return nil
}

// launch cuts a grid into dispatches that the driver accepts.
func (r *recording) launch(k *computePipeline, groups [3]int, arguments []uint32) {
	push := append(make([]uint32, spirv.GridWords), arguments...)
	limit := r.device.limits.MaxComputeWorkGroupCount
	var cover func(axis int, counts [3]uint32)
	cover = func(axis int, counts [3]uint32) {
		if axis == len(counts) {
			r.api.CmdPushConstants(r.handle, k.layout, vk.ShaderStageComputeBit, 0, uint32(4*len(push)), unsafe.Pointer(&push[0]))
			r.api.CmdDispatch(r.handle, counts[0], counts[1], counts[2])
			return
		}
		for first, total := 0, groups[axis]; first < total; first += int(limit[axis]) {
			push[axis], push[3+axis], counts[axis] = uint32(first), uint32(total), min(limit[axis], uint32(total-first))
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

// allocate returns memory that lasts as long as the recording.
func (r *recording) allocate(bytes int, place backend.Place) (backend.Memory, error) {
	m, err := r.device.Allocate(bytes, place)
	if err == nil {
		r.owned = append(r.owned, m)
	}
	return m, err
}

// bind readies a kernel to run on windows.
func (r *recording) bind(k *computePipeline, windows []window) error {
	accesses := make([]access, len(windows))
	for i, w := range windows {
		accesses[i] = access{w, k.writes[i]}
	}
	r.order(accesses...)
	r.api.CmdBindPipeline(r.handle, vk.PipelineBindPointCompute, k.pipeline)
	if len(k.sets) == 0 {
		return nil
	}
	d, sets := r.device, make([]vk.DescriptorSet, len(k.sets))
	info := vk.New(vk.DescriptorSetAllocateInfo{DescriptorPool: r.descriptors, DescriptorSetCount: uint32(len(sets)), PSetLayouts: &k.sets[0]})
	if err := d.check(r.api.AllocateDescriptorSets(d.handle, info, &sets[0]), "binding buffers"); err != nil {
		return err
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
	r.api.CmdBindDescriptorSets(r.handle, vk.PipelineBindPointCompute, k.layout, 0, uint32(len(sets)), &sets[0], 0, nil)
	return nil
}

func (r *recording) Run(ctx context.Context) (err error) {
	if r.unfinished != 0 { // A command buffer cannot be queued twice.
		err = r.device.wait(ctx, r.unfinished)
	}
	if err = cmp.Or(err, ctx.Err()); err != nil {
		return err
	}
	r.hasRun = false
	if r.cut != nil {
		clear(r.cut.Bytes())
	}
	if r.unfinished, err = r.device.submit(r.handle); err != nil {
		return err
	}
	if err = r.device.wait(ctx, r.unfinished); err != nil {
		return err
	}
	r.unfinished, r.hasRun = 0, true
	if r.cut != nil && r.cut.Bytes()[0] != 0 {
		return fmt.Errorf("so long a loop is %w: %s stops a thread after 65535 turns; use the cpu device", backend.ErrUnsupported, r.device.adapter.Name)
	}
	return nil
}

func (r *recording) Timestamps() ([]time.Duration, error) {
	if err := r.device.Lost(); err != nil || r.timestamps == 0 {
		return nil, err
	} else if !r.hasRun {
		return nil, errors.New("there are no timestamps until a run has finished")
	}
	d, ticks := r.device, make([]uint64, r.timestamps)
	result := r.api.GetQueryPoolResults(d.handle, r.queries, 0, r.timestamps, uintptr(8*len(ticks)), unsafe.Pointer(&ticks[0]), 8,
		vk.QueryResult64Bit|vk.QueryResultWaitBit)
	if err := d.check(result, "reading timestamps"); err != nil {
		return nil, err
	}
	times := make([]time.Duration, len(ticks))
	for i, tick := range ticks {
		times[i] = time.Duration(float64((tick-ticks[0])&(1<<d.timestampBits-1)) * float64(d.limits.TimestampPeriod))
	}
	return times, nil
}

func (r *recording) Release() {
	r.device.release(func() {
		r.destroy()
		r.api.DestroyDescriptorPool(r.device.handle, r.descriptors)
		r.api.DestroyQueryPool(r.device.handle, r.queries)
	})
	for _, m := range r.owned {
		m.Release()
	}
}
