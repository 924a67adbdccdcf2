package vulkan

import (
	"cmp"
	"fmt"
	"slices"
	"time"
	"unsafe"

	"github.com/weft/weft/internal/runtime/backend"
	"github.com/weft/weft/internal/runtime/backend/pacing"
	"github.com/weft/weft/internal/runtime/backend/vulkan/vk"
)

// recording has a command buffer with all its commands, which serves the runs that are short.
// A long run goes through a second one, a few pieces at a time.
type recording struct {
	*pacing.Runner[*commandBuffer]
	device      *device
	api         *vk.Commands
	steps       []step         // of each command
	whole, part *commandBuffer // part is made when it is first needed
	descriptors vk.DescriptorPool
	queries     vk.QueryPool
	timestamps  uint32
	owned       []backend.Memory
	cut         backend.Memory // the flag of spirv.Module.ReportsCut, or nil
}

// step is a command that has been checked and bound.
type step struct {
	count  [3]int                             // of the piece that is all of it
	encode func(*commandBuffer, pacing.Piece) // nil if there is nothing to do
}

func (d *device) Record(commands []backend.Command) (backend.Recording, error) {
	if err := d.Lost(); err != nil {
		return nil, err
	}
	r := &recording{device: d, api: d.api}
	if err := r.prepare(commands); err != nil {
		r.Release()
		return nil, err
	}
	pacer := pacing.New(d.adapter, commands, func(k backend.Kernel) *pacing.Pace { return k.(*computePipeline).pace })
	r.Runner = pacing.NewRunner(pacer, pacing.Queue[*commandBuffer]{
		Whole:  r.whole,
		Part:   r.encodePart,
		Submit: func(c *commandBuffer) (uint64, error) { return d.submit(c.handle) },
		Wait:   d.wait,
		Lost:   d.Lost,
	})
	if r.cut != nil {
		r.WatchLoops(r.cut.Bytes(), d.adapter.Name)
	}
	return r, nil
}

func (r *recording) prepare(commands []backend.Command) (err error) {
	if err := r.makePools(commands); err != nil {
		return err
	}
	pieces := make([]pacing.Piece, len(commands))
	var query uint32
	for i, command := range commands {
		var s step
		switch c := command.(type) {
		case backend.Copy:
			s, err = r.copyStep(c)
		case backend.Timestamp:
			s = r.timestampStep(query)
			query++
		case backend.Dispatch:
			if s, err = r.dispatchStep(c); err != nil {
				err = fmt.Errorf("kernel %q: %w", c.Kernel.(*computePipeline).name, err)
			}
		}
		if err != nil {
			return err
		}
		r.steps = append(r.steps, s)
		pieces[i] = pacing.Piece{Command: i, Count: s.count}
	}
	if r.whole, err = r.device.newCommandBuffer(); err != nil {
		return err
	}
	isCopy := func(c backend.Command) bool { _, ok := c.(backend.Copy); return ok }
	r.whole.onlyDispatches = !slices.ContainsFunc(commands, isCopy)
	return r.encode(r.whole, pieces)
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

// encode replaces the commands of a buffer with pieces of the recording's.
func (r *recording) encode(c *commandBuffer, pieces []pacing.Piece) error {
	return c.record(func() {
		for _, piece := range pieces {
			if s := r.steps[piece.Command]; s.encode != nil {
				s.encode(c, piece)
			}
		}
	})
}

// encodePart returns the second command buffer, with some pieces in it.
func (r *recording) encodePart(pieces []pacing.Piece) (_ *commandBuffer, err error) {
	if r.part == nil {
		if r.part, err = r.device.newCommandBuffer(); err != nil {
			return nil, err
		}
	}
	return r.part, r.encode(r.part, pieces)
}

func (r *recording) copyStep(c backend.Copy) (step, error) {
	if err := cmp.Or(r.device.checkSpan(c.From, 0), r.device.checkSpan(c.To, c.From.Size)); err != nil {
		return step{}, fmt.Errorf("a copy: %w", err)
	}
	encode := func(buffer *commandBuffer, p pacing.Piece) {
		buffer.copy(c.To.Slice(p.First[0], p.Count[0]), c.From.Slice(p.First[0], p.Count[0]))
	}
	return step{[3]int{c.From.Size, 1, 1}, encode}, nil
}

func (r *recording) timestampStep(query uint32) step {
	return step{encode: func(c *commandBuffer, _ pacing.Piece) {
		if query == 0 {
			r.api.CmdResetQueryPool(c.handle, r.queries, 0, r.timestamps)
		}
		c.barrier() // Or else the next command would start before its time is counted.
		r.api.CmdWriteTimestamp(c.handle, vk.PipelineStageBottomOfPipeBit, r.queries, query)
	}}
}

// allocate returns memory that lasts as long as the recording.
func (r *recording) allocate(bytes int, place backend.Place) (backend.Memory, error) {
	m, err := r.device.Allocate(bytes, place)
	if err == nil {
		r.owned = append(r.owned, m)
	}
	return m, err
}

func (r *recording) Timestamps() ([]time.Duration, error) {
	if err := r.device.Lost(); err != nil || r.timestamps == 0 {
		return nil, err
	}
	if err := r.CheckTimestamps(); err != nil {
		return nil, err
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
		r.whole.destroy()
		r.part.destroy()
		r.api.DestroyDescriptorPool(r.device.handle, r.descriptors)
		r.api.DestroyQueryPool(r.device.handle, r.queries)
	})
	for _, m := range r.owned {
		m.Release()
	}
}
