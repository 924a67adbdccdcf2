package cpu

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

const cacheLine = 128 // two lines on x86, which fetches them in pairs

// pool is the goroutines that help whoever calls Run. A caller can always finish
// alone, so it never waits for a worker to start, only for a chunk to end.
type pool struct {
	threads int                         // the workers and one caller
	seats   []atomic.Pointer[recording] // the runs that workers look at; any more go without help
	asleep  atomic.Int32
	wake    chan struct{}
	quit    chan struct{}
	workers sync.WaitGroup

	mutex sync.Mutex
	spare []*scratch // for callers
}

func newPool(threads int) *pool {
	p := &pool{threads: threads, seats: make([]atomic.Pointer[recording], threads-1), wake: make(chan struct{}, threads), quit: make(chan struct{})}
	for thread := 1; thread < threads; thread++ {
		p.workers.Go(func() { p.work(thread) })
	}
	return p
}

func (p *pool) close() {
	close(p.quit)
	p.workers.Wait()
}

// caller is what a run borrows from the pool.
type caller struct {
	seat    *atomic.Pointer[recording] // nil if there was none
	scratch *scratch
}

func (p *pool) enter(r *recording) (c caller) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if n := len(p.spare); n > 0 {
		c.scratch, p.spare = p.spare[n-1], p.spare[:n-1]
	} else {
		c.scratch = new(scratch)
	}
	for i := range p.seats {
		if p.seats[i].CompareAndSwap(nil, r) {
			c.seat = &p.seats[i]
			break
		}
	}
	return c
}

func (p *pool) leave(c caller) {
	if c.seat != nil {
		c.seat.Store(nil)
	}
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.spare = append(p.spare, c.scratch)
}

// work takes one chunk from each run in turn, so that they share the workers fairly.
func (p *pool) work(thread int) {
	var scratch scratch
	help := func() (helped bool) {
		for i := range p.seats {
			if r := p.seats[i].Load(); r != nil && r.help(thread, &scratch) {
				helped = true
			}
		}
		return helped
	}
	for {
		// A caller that shares work after this sees the sleeper, and help sees what was shared before.
		p.asleep.Add(1)
		if !help() {
			select {
			case <-p.wake:
			case <-p.quit:
				return
			}
		}
		p.asleep.Add(-1)
		for wait := (spinner{}); wait.spin(); {
			if help() {
				wait = spinner{}
			}
		}
	}
}

func (p *pool) wakeWorkers(most int) {
	for range min(int(p.asleep.Load()), most) {
		select {
		case p.wake <- struct{}{}:
		default:
		}
	}
}

// spinner paces a busy wait.
type spinner struct {
	turns int
	since time.Time
}

const (
	spinTime           = 500 * time.Microsecond // several times what waking a thread takes
	turnsBetweenYields = 1 << 12
)

// spin lets other goroutines run now and then, and reports whether it is worth going on.
func (s *spinner) spin() bool {
	if s.turns++; s.turns%turnsBetweenYields != 0 {
		return true
	}
	runtime.Gosched()
	if s.since.IsZero() {
		s.since = time.Now()
	}
	return time.Since(s.since) < spinTime
}

// share is the chunks of a step that are left to one thread: the step's number,
// the first chunk and the end, in one word. A thread gets the same part of each
// step, and so finds in its cache much of what the step before wrote.
type share struct {
	left atomic.Uint64
	_    [cacheLine - 8]byte
}

const (
	chunkBits = 20
	stepBits  = 64 - 2*chunkBits
)

// claim takes the first chunk of a share for its owner, or the last for another thread.
func (s *share) claim(own bool) (step, chunk int, ok bool) {
	const mask = 1<<chunkBits - 1
	for {
		left := s.left.Load()
		first, end := left>>chunkBits&mask, left&mask
		if first == end {
			return 0, 0, false
		}
		taken, next := end-1, left-1
		if own {
			taken, next = first, left+1<<chunkBits
		}
		if s.left.CompareAndSwap(left, next) {
			return int(left >> (2 * chunkBits)), int(taken), true
		}
	}
}

// share runs a step with the workers' help.
func (r *recording) share(step int, scratch *scratch) {
	chunks := r.steps[step].chunks
	r.pending.Store(int64(chunks))
	threads := min(len(r.shares), chunks)
	for t := threads - 1; t >= 0; t-- {
		first, end := uint64(t*chunks/threads), uint64((t+1)*chunks/threads)
		r.shares[t].left.Store(uint64(step)<<(2*chunkBits) | first<<chunkBits | end)
	}
	r.pool.wakeWorkers(threads - 1)
	for r.help(0, scratch) {
	}
	for wait := (spinner{}); r.pending.Load() != 0; {
		if !wait.spin() {
			time.Sleep(spinTime / 10)
		}
	}
}

// help runs one chunk, if any is left.
func (r *recording) help(thread int, scratch *scratch) bool {
	for i := range r.shares {
		if step, chunk, ok := r.shares[(thread+i)%len(r.shares)].claim(i == 0); ok {
			r.runChunk(&r.steps[step], chunk, scratch)
			r.pending.Add(-1)
			return true
		}
	}
	return false
}
