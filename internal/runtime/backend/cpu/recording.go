package cpu

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/weft/weft/internal/runtime/backend"
)

// How work is cut up, in processor cycles.
const (
	leastShared     = 12_000  // less is done before another core could join in
	leastChunk      = 3_000   // hides the cost of claiming it
	mostChunk       = 400_000 // bounds the wait for a cancellation
	mostSharedChunk = 30_000  // bounds the wait for the last thread; with 400,000, 16 threads took 12% longer
	chunksPerThread = 8       // evens out threads that run at different speeds
)

// step is a command cut into chunks. Without a kernel it copies buffers[1] to
// buffers[0], and without buffers too it is a timestamp.
type step struct {
	kernel        runnable
	buffers       [][]byte
	items, chunks int
}

type recording struct {
	pool        *pool
	steps       []step
	times       []time.Duration
	interpreted bool

	// The state of a run. Workers read ctx only while they hold a chunk.
	ctx     context.Context
	failure atomic.Pointer[error]
	stopped atomic.Bool
	_       [cacheLine]byte
	pending atomic.Int64 // chunks of the current step that are not finished
	_       [cacheLine]byte
	shares  []share // for each thread
}

func (d *device) Record(commands []backend.Command) (backend.Recording, error) {
	if len(commands) >= 1<<stepBits {
		return nil, fmt.Errorf("cannot record %d commands; the most is %d", len(commands), 1<<stepBits-1)
	}
	r := &recording{pool: d.pool, shares: make([]share, d.pool.threads), interpreted: d.target == nil}
	for i, command := range commands {
		if err := r.add(command); err != nil {
			return nil, fmt.Errorf("command %d: %w", i, err)
		}
	}
	return r, nil
}

func (r *recording) add(command backend.Command) error {
	var s step
	var spans []backend.Span
	var cycles float64
	switch c := command.(type) {
	case backend.Timestamp:
		r.steps, r.times = append(r.steps, step{}), append(r.times, 0)
		return nil
	case backend.Copy:
		if c.To.Size < c.From.Size {
			return fmt.Errorf("cannot copy %d bytes to a span of %d", c.From.Size, c.To.Size)
		}
		const bytesPerCycle = 8
		s.items, spans, cycles = c.From.Size, []backend.Span{c.To, c.From}, float64(c.From.Size)/bytesPerCycle
	case backend.Dispatch:
		k, ok := c.Kernel.(runnable)
		switch {
		case !ok:
			return fmt.Errorf("the kernel is a %T, and not of this device", c.Kernel)
		case len(c.Buffers) != k.bindings():
			return fmt.Errorf("the kernel takes %d buffers, not %d", k.bindings(), len(c.Buffers))
		case slices.Contains(c.Groups[:], 0):
			return nil
		case c.Groups[0] < 0 || c.Groups[1] != 1 || c.Groups[2] != 1:
			return fmt.Errorf("work items are counted as [n 1 1], not %v", c.Groups)
		}
		s.kernel, s.items, spans = k, c.Groups[0], c.Buffers
		cycles = float64(s.items) * float64(max(c.ItemCost, 1))
	}
	for _, span := range spans {
		data, err := bytesOf(span, span.Size)
		if err != nil {
			return err
		}
		s.buffers = append(s.buffers, data)
	}
	if s.items > 0 {
		s.chunks = countChunks(s.items, cycles, r.pool.threads)
		r.steps = append(r.steps, s)
	}
	return nil
}

func countChunks(items int, cycles float64, threads int) int {
	wanted := cycles/mostChunk + 1
	if threads > 1 && cycles >= leastShared {
		wanted = max(wanted, min(cycles/leastChunk, float64(threads*chunksPerThread)), cycles/mostSharedChunk)
		wanted += float64(threads - 1 - (int(wanted)+threads-1)%threads) // Equal shares.
	}
	return min(items, int(min(wanted, 1<<chunkBits-1)))
}

// start returns the first work item of a chunk.
func (s *step) start(chunk int) int {
	return s.items/s.chunks*chunk + s.items%s.chunks*chunk/s.chunks
}

func (r *recording) Run(ctx context.Context) error {
	r.ctx = ctx
	r.failure.Store(nil)
	r.stopped.Store(false)
	if r.interpreted {
		defer r.stopWith(ctx)()
	}
	caller := r.pool.enter(r)
	var first time.Time
	times := r.times
	for i := 0; i < len(r.steps) && !r.shouldStop(); i++ {
		switch s := &r.steps[i]; {
		case s.chunks == 0:
			now := time.Now()
			if first.IsZero() {
				first = now
			}
			times[0], times = now.Sub(first), times[1:]
		case s.chunks > 1 && caller.seat != nil:
			r.share(i, caller.scratch)
		default:
			for chunk := range s.chunks {
				r.runChunk(s, chunk, caller.scratch)
			}
		}
	}
	r.pool.leave(caller)
	r.ctx = nil
	if r.stopped.Load() && ctx.Err() != nil {
		return ctx.Err()
	} else if err := r.failure.Load(); err != nil {
		return *err
	}
	return nil
}

// stopWith sets stopped when ctx ends, for the interpreter, which looks at nothing else. It returns how to undo that.
func (r *recording) stopWith(ctx context.Context) func() {
	done := make(chan struct{})
	undo := context.AfterFunc(ctx, func() { r.stopped.Store(true); close(done) })
	return func() {
		if !undo() {
			<-done // or it could stop the next run
		}
	}
}

func (r *recording) shouldStop() bool {
	if r.ctx.Err() != nil {
		r.stopped.Store(true)
	}
	return r.stopped.Load()
}

func (r *recording) runChunk(s *step, chunk int, scratch *scratch) {
	if r.shouldStop() {
		return
	}
	begin, end := s.start(chunk), s.start(chunk+1)
	if s.kernel == nil {
		copy(s.buffers[0][begin:end], s.buffers[1][begin:end])
	} else if err := s.kernel.run(r, scratch, s.buffers, begin, end); err != nil {
		r.fail(err)
	}
}

func (r *recording) fail(err error) {
	r.failure.CompareAndSwap(nil, &err)
	r.stopped.Store(true)
}

func (r *recording) Timestamps() ([]time.Duration, error) { return slices.Clone(r.times), nil }

func (r *recording) Release() {}
