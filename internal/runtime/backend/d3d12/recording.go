package d3d12

import (
	"encoding/binary"
	"fmt"
	"time"

	"github.com/weft/weft/internal/runtime/backend"
	"github.com/weft/weft/internal/runtime/backend/d3d12/com"
	"github.com/weft/weft/internal/runtime/backend/pacing"
)

// recording has a command list with all its commands, which serves the runs that are short.
// A long run goes through a second one, a few pieces at a time.
type recording struct {
	*pacing.Runner[*commandList]
	device      *device
	steps       []step       // of each command
	whole, part *commandList // part is made when it is first needed

	descriptors *com.DescriptorHeap // for kernels from LoadContainer
	viewsMade   int

	queries    *com.QueryHeap
	timestamps int
	ticks      *memory

	owned  []*memory
	bounce *memory // for copies within one resource
	cut    *memory // the flag of dxbc.Shader.ReportsCut, or nil
}

// step is a command that has been checked and bound.
type step struct {
	count  [3]int                           // of the piece that is all of it
	encode func(*commandList, pacing.Piece) // nil if there is nothing to do
}

const tickBytes = 8

func (d *device) Record(commands []backend.Command) (backend.Recording, error) {
	if err := d.Lost(); err != nil {
		return nil, err
	}
	r := &recording{device: d}
	if err := r.prepare(commands); err != nil {
		r.Release()
		return nil, err
	}
	pacer := pacing.New(d.adapter, commands, func(k backend.Kernel) *pacing.Pace { return k.(*pipeline).pace })
	r.Runner = pacing.NewRunner(pacer, pacing.Queue[*commandList]{
		Whole:  r.whole,
		Part:   r.encodePart,
		Submit: d.submit,
		Wait:   d.wait,
		Finish: func(c *commandList) error { return c.handOver(window.toHost) },
		Lost:   d.Lost,
	})
	if r.cut != nil {
		r.WatchLoops(r.cut.Bytes(), "the driver")
	}
	return r, nil
}

func (r *recording) prepare(commands []backend.Command) (err error) {
	if err := r.makeHeaps(commands); err != nil {
		return err
	}
	pieces := make([]pacing.Piece, len(commands))
	query := 0
	for i, command := range commands {
		var s step
		switch c := command.(type) {
		case backend.Copy:
			if s, err = r.copyStep(c); err != nil {
				return fmt.Errorf("a copy: %w", err)
			}
		case backend.Timestamp:
			s = r.timestampStep(query)
			query++
		case backend.Dispatch:
			if s, err = r.dispatchStep(c); err != nil {
				return fmt.Errorf("kernel %q: %w", c.Kernel.(*pipeline).name, err)
			}
		}
		r.steps = append(r.steps, s)
		pieces[i] = pacing.Piece{Command: i, Count: s.count}
	}
	if r.whole, err = r.device.newCommandList(); err != nil {
		return err
	}
	return r.encode(r.whole, pieces)
}

func (r *recording) makeHeaps(commands []backend.Command) (err error) {
	views := 0
	for _, command := range commands {
		switch c := command.(type) {
		case backend.Timestamp:
			r.timestamps++
		case backend.Dispatch:
			views += len(c.Kernel.(*pipeline).bindings)
		}
	}
	d := r.device
	var result com.Result
	if r.timestamps > 0 {
		if r.ticks, err = r.allocate(tickBytes*r.timestamps, backend.OnHost); err != nil {
			return err
		}
		r.queries, result = d.api.CreateTimestampHeap(r.timestamps)
	}
	if views > 0 && !result.Failed() {
		r.descriptors, result = d.api.CreateDescriptorHeap(views)
	}
	return d.check(result, "recording")
}

// encode replaces the commands of a list with pieces of the recording's.
func (r *recording) encode(c *commandList, pieces []pacing.Piece) error {
	return c.record(func() {
		for _, piece := range pieces {
			if s := r.steps[piece.Command]; s.encode != nil {
				s.encode(c, piece)
			}
		}
	})
}

// encodePart returns the second command list, with some pieces in it.
func (r *recording) encodePart(pieces []pacing.Piece) (_ *commandList, err error) {
	if r.part == nil {
		if r.part, err = r.device.newCommandList(); err != nil {
			return nil, err
		}
	}
	return r.part, r.encode(r.part, pieces)
}

func (r *recording) copyStep(command backend.Copy) (step, error) {
	size := command.From.Size
	from, err := r.device.windowOf(command.From, 0)
	if err != nil {
		return step{}, err
	}
	to, err := r.device.windowOf(command.To, size)
	if err != nil {
		return step{}, err
	}
	if to.resource() != from.resource() {
		return step{[3]int{size, 1, 1}, func(c *commandList, p pacing.Piece) {
			c.copy(to.slice(p.First[0], p.Count[0]), from.slice(p.First[0], p.Count[0]))
		}}, nil
	}
	const bounceBytes = 8 << 20
	if wanted := min(size, bounceBytes); r.bounce == nil || r.bounce.size < wanted {
		if r.bounce, err = r.allocate(wanted, forReading); err != nil {
			return step{}, err
		}
	}
	bounce := r.bounce.window()
	return step{[3]int{size, 1, 1}, func(c *commandList, p pacing.Piece) {
		for at, end := p.First[0], p.First[0]+p.Count[0]; at < end; at += bounce.size() {
			n := min(bounce.size(), end-at)
			c.copy(bounce.slice(0, n), from.slice(at, n))
			c.copy(to.slice(at, n), bounce.slice(0, n))
		}
	}}, nil
}

func (r *recording) timestampStep(query int) step {
	return step{encode: func(c *commandList, _ pacing.Piece) {
		c.barrier() // Or else the next command would start before its time is counted.
		c.list.Timestamp(r.queries, query)
		if query == r.timestamps-1 {
			to := r.ticks.window()
			c.inState(com.CopyDest, []window{to}, func() { c.list.ResolveTimestamps(r.queries, r.timestamps, to.resource(), to.start) })
		}
	}}
}

// allocate returns memory that lasts as long as the recording.
func (r *recording) allocate(bytes int, place backend.Place) (*memory, error) {
	m, err := r.device.Allocate(bytes, place)
	if err != nil {
		return nil, err
	}
	r.owned = append(r.owned, m.(*memory))
	return m.(*memory), nil
}

func (r *recording) Timestamps() ([]time.Duration, error) {
	if err := r.device.Lost(); err != nil || r.timestamps == 0 {
		return nil, err
	}
	if err := r.CheckTimestamps(); err != nil {
		return nil, err
	}
	frequency, result := r.device.queue.api.TimestampFrequency()
	if err := r.device.check(result, "reading timestamps"); err != nil {
		return nil, err
	}
	tick := func(i int) uint64 { return binary.LittleEndian.Uint64(r.ticks.Bytes()[tickBytes*i:]) }
	times := make([]time.Duration, r.timestamps)
	for i := range times {
		times[i] = time.Duration(float64(tick(i)-tick(0)) / float64(frequency) * float64(time.Second))
	}
	return times, nil
}

func (r *recording) Release() {
	r.device.release(func() {
		r.whole.destroy()
		r.part.destroy()
		com.Release(r.descriptors)
		com.Release(r.queries)
	})
	for _, m := range r.owned {
		m.Release()
	}
}
