package job

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/weft/weft"
)

// Plan is a graph that is ready to run. Concurrent runs take turns.
type Plan struct {
	device   *weft.Device
	order    []string
	extents  map[*Buffer]extent
	heapSize int
	buffers  map[*Buffer]*weft.Buffer
	stages   []*stage

	mu     sync.Mutex
	owned  []io.Closer
	closed bool
}

// stage is a host job, or else the device's jobs between two of those.
type stage struct {
	jobs []*Job
	list *weft.CommandList
	data [][]byte // for a host job
}

// Compile orders and records the jobs. The graph may go on growing, and be compiled again.
func (g *Graph) Compile(ctx context.Context) (*Plan, error) {
	if g.err != nil {
		return nil, g.err
	}
	p := &Plan{device: g.device, buffers: map[*Buffer]*weft.Buffer{}}
	if err := p.build(ctx, g.jobs); err != nil {
		return nil, errors.Join(err, p.Close())
	}
	return p, nil
}

// own makes what was just created the plan's to close.
func own[C io.Closer](p *Plan, create func() (C, error)) (C, error) {
	c, err := create()
	if err == nil {
		p.owned = append(p.owned, c)
	}
	return c, err
}

func (p *Plan) build(ctx context.Context, jobs []*Job) error {
	ordered, err := order(jobs)
	if err != nil {
		return err
	}
	for i, j := range ordered {
		if p.order = append(p.order, j.name); j.operator == nil {
			continue
		} else if ordered[i], err = p.program(ctx, j); err != nil {
			return fmt.Errorf("job %v: %w", j, err)
		}
	}
	p.extents, p.heapSize = place(ordered)
	heap, err := own(p, func() (*weft.Memory, error) { return p.device.NewMemory(p.heapSize, weft.DeviceMemory) })
	if err != nil {
		return err
	}
	for b, e := range p.extents {
		if p.buffers[b], err = own(p, func() (*weft.Buffer, error) { return heap.NewBuffer(e.start, b.size) }); err != nil {
			return err
		}
		p.buffers[b].SetName(b.name)
	}
	for _, j := range ordered {
		if n := len(p.stages); n == 0 || j.host != nil || p.stages[n-1].jobs[0].host != nil {
			p.stages = append(p.stages, &stage{})
		}
		last := p.stages[len(p.stages)-1]
		last.jobs = append(last.jobs, j)
	}
	for _, s := range p.stages {
		if s.jobs[0].host != nil {
			continue
		} else if s.list, err = own(p, func() (*weft.CommandList, error) { return p.device.NewCommandList(weft.Reusable) }); err != nil {
			return err
		} else if err := p.record(s); err != nil {
			return err
		}
	}
	return nil
}

func (p *Plan) buffer(u Use) *weft.Buffer {
	if u.buffer.imported != nil {
		return u.buffer.imported
	}
	return p.buffers[u.buffer]
}

func (p *Plan) record(s *stage) error {
	if err := errors.Join(s.list.Reset(), s.list.Begin()); err != nil {
		return err
	}
	var unordered []Use
	for _, j := range s.jobs {
		var ranges []weft.Range
		var err error
		for _, u := range j.uses {
			ranges = append(ranges, p.buffer(u).All())
			if slices.ContainsFunc(unordered, func(earlier Use) bool { return conflicts(p.extents, earlier, u) }) {
				unordered, err = nil, s.list.Barrier()
			}
		}
		if err := errors.Join(err, j.record(s.list, ranges)); err != nil {
			return fmt.Errorf("job %v: %w", j, err)
		}
		unordered = append(unordered, j.uses...)
	}
	return s.list.End()
}

// Order returns the jobs' names in the order that they run.
func (p *Plan) Order() []string { return slices.Clone(p.order) }

// TransientBytes returns the device memory that the transient buffers share.
func (p *Plan) TransientBytes() int { return p.heapSize }

// Run runs every job once. After an error the plan can be run again.
func (p *Plan) Run(ctx context.Context) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return fmt.Errorf("job plan: %w", weft.ErrClosed)
	}
	var report error
	for _, s := range p.stages {
		if err := p.runStage(ctx, s); errors.Is(err, weft.ErrOutOfRange) && s.list != nil {
			report = errors.Join(report, err)
		} else if err != nil {
			return err
		}
	}
	return report
}

func (p *Plan) runStage(ctx context.Context, s *stage) (err error) {
	if err := ctx.Err(); err != nil {
		return err
	}
	if s.list == nil {
		err = p.runHost(ctx, s)
	} else if s.list.State() == weft.Invalid {
		err = p.record(s)
	}
	if s.list != nil && err == nil {
		err = s.list.Run(ctx)
	}
	if err != nil {
		return fmt.Errorf("jobs %v: %w", s.jobs, err)
	}
	return nil
}

func (p *Plan) runHost(ctx context.Context, s *stage) error {
	j := s.jobs[0]
	for i, u := range j.uses {
		if i == len(s.data) {
			s.data = append(s.data, make([]byte, u.buffer.size))
		}
		if u.mode == creates {
			clear(s.data[i])
		} else if err := p.buffer(u).Read(0, s.data[i]); err != nil {
			return err
		}
	}
	if err := j.host(ctx, slices.Clone(s.data)); err != nil {
		return err
	}
	for i, u := range j.uses {
		if u.mode == reads {
			continue
		} else if err := p.buffer(u).Write(0, s.data[i]); err != nil {
			return err
		}
	}
	return nil
}

// Close frees the plan's memory. Its kernels and imported buffers stay open.
// During a run it gives [weft.ErrBusy].
func (p *Plan) Close() (err error) {
	if !p.mu.TryLock() {
		return fmt.Errorf("job plan: %w", weft.ErrBusy)
	}
	defer p.mu.Unlock()
	if p.closed {
		return fmt.Errorf("job plan: %w", weft.ErrClosed)
	}
	p.closed = true
	for _, c := range slices.Backward(p.owned) {
		err = errors.Join(err, c.Close())
	}
	return err
}
