package interp

import (
	"errors"
	"fmt"
	"iter"
	"sync/atomic"

	"github.com/weft/weft/internal/fault"
	"github.com/weft/weft/internal/ir"
)

// ErrStopped is the error of a run that was told to stop.
var ErrStopped = errors.New("the kernel was stopped")

// Memory is the bytes behind an ir.Memory. Private memory holds each thread's bytes in turn.
type Memory struct {
	Bytes   []byte
	Watcher Watcher // may be nil
}

// Watcher sees each access to a memory before it happens, and may refuse it.
// Threads are numbered within their group.
type Watcher interface {
	Read(thread, offset, size int) error
	// Write is given the new bytes.
	Write(thread, offset int, data []byte) error
	Atomic(thread, offset, size int) error
	// Invalidate is a write of undefined bytes.
	Invalidate(thread, offset, size int) error
}

// Machine runs the groups or chunks of a program, one at a time.
type Machine struct {
	Buffers, Locals []Memory     // as in the kernel; the caller fills in Buffers
	Stop            *atomic.Bool // once it is true, loops end the run; may be nil
	Noted           error        // the first thing that a step reported without ending the run

	program       *Program
	batches       []*Batch
	group, groups [3]int
	chunk         [2]int64
	epoch         uint64
	arrived       int // batches that wait at the barrier
	barriers      int // barriers passed
	states        map[any]any
}

// NewMachine allocates the registers and local memories that a group needs.
func (p *Program) NewMachine() *Machine {
	k, threads := p.kernel, groupThreads(p.kernel)
	m := &Machine{program: p, Buffers: make([]Memory, len(k.Buffers)), Locals: make([]Memory, len(k.Locals)), states: map[any]any{}}
	for i, local := range k.Locals {
		if local.Space == ir.Private {
			m.Locals[i].Bytes = make([]byte, local.Bytes*threads)
		} else {
			m.Locals[i].Bytes = make([]byte, local.Bytes)
		}
	}
	for first := 0; first < threads; first += p.batchThreads {
		m.batches = append(m.batches, newBatch(m, first, min(p.batchThreads, threads-first)))
	}
	return m
}

// Run does the work items [begin, end) of a Range kernel. stop may be nil.
func (p *Program) Run(buffers [][]byte, begin, end int64, stop *atomic.Bool) error {
	m, ok := p.idle.Get().(*Machine)
	if !ok {
		m = p.NewMachine()
	}
	defer p.idle.Put(m)
	defer clear(m.Buffers)
	for i := range m.Buffers {
		m.Buffers[i].Bytes = buffers[i]
	}
	m.Stop = stop
	return m.RunChunk(begin, end)
}

// RunChunk does the work items [begin, end) of a Range kernel.
func (m *Machine) RunChunk(begin, end int64) error {
	m.chunk = [2]int64{begin, end}
	return m.run()
}

// RunGroup runs one of the groups of a Threads kernel.
func (m *Machine) RunGroup(group, groups [3]int) error {
	m.group, m.groups = group, groups
	return m.run()
}

// Epoch grows by one when a group or chunk starts, and whenever its threads synchronise.
func (m *Machine) Epoch() uint64 { return m.epoch }

// ThreadPosition returns a thread's place in its group.
func (m *Machine) ThreadPosition(thread int) [3]int {
	size := m.program.kernel.GroupSize
	return [3]int{thread % size[0], thread / size[0] % size[1], thread / (size[0] * size[1])}
}

// abort is the panic that unwinds the steps of a batch.
type abort struct{ err error }

func (m *Machine) run() error {
	m.epoch++
	m.arrived = 0
	clear(m.states)
	if len(m.batches) == 1 {
		return m.batches[0].run(func(struct{}) bool { return false })
	}
	var err error
	waiting := map[*Batch]func() (struct{}, bool){}
	for _, b := range m.batches {
		resume, stop := iter.Pull(func(yield func(struct{}) bool) {
			if own := b.run(yield); err == nil {
				err = own
			}
		})
		defer stop()
		waiting[b], b.ready = resume, nil
	}
	for err == nil && len(waiting) > 0 {
		var stuck *Batch
		moved := false
		for _, b := range m.batches {
			switch resume := waiting[b]; {
			case resume == nil || err != nil:
			case b.ready != nil && !b.ready():
				stuck = b
			default:
				moved = true
				if _, waits := resume(); !waits {
					delete(waiting, b)
				}
			}
		}
		if !moved {
			err = stuck.deadlock()
		}
	}
	return err
}

// Batch is threads of one group that run in step.
type Batch struct {
	First, Threads int     // the group's threads First to First+Threads
	Active         []int32 // those that run the current instruction, counted from First, in order

	machine    *Machine
	words      []uint64
	masks      [][]int32 // a list for each depth of control flow; the first holds all threads
	scratch    []byte
	fences     atomic.Uint32
	yield      func(struct{}) bool
	ready      func() bool
	waitingFor string
}

func newBatch(m *Machine, first, threads int) *Batch {
	b := &Batch{First: first, Threads: threads, machine: m, words: make([]uint64, m.program.registers*threads)}
	for range m.program.masks {
		b.masks = append(b.masks, make([]int32, threads))
	}
	for t := range b.masks[0] {
		b.masks[0][t] = int32(t)
	}
	return b
}

func (b *Batch) run(yield func(struct{}) bool) (err error) {
	defer func() {
		switch r := recover().(type) {
		case nil:
		case abort:
			err = r.err
		default:
			err = fault.Internal(r)
		}
	}()
	b.Active, b.yield = b.masks[0], yield
	b.machine.program.body(b)
	return nil
}

// Lanes returns a value's bits, zero-extended: lane l of thread t is at l*Threads+t.
// A cooperative matrix has as many lanes as it takes for a subgroup to hold all its elements.
func (b *Batch) Lanes(r Register) []uint64 {
	return b.words[r.first*b.Threads : (r.first+r.lanes)*b.Threads]
}

// Fault ends the run with an error that names the kernel and thread t of the batch.
func (b *Batch) Fault(t int32, format string, args ...any) {
	panic(abort{b.errorf(t, format, args...)})
}

// Note is Fault for something that the run carries on after.
func (b *Batch) Note(t int32, format string, args ...any) {
	if b.machine.Noted == nil {
		b.machine.Noted = b.errorf(t, format, args...)
	}
}

func (b *Batch) errorf(t int32, format string, args ...any) error {
	m := b.machine
	k := m.program.kernel
	where := fmt.Sprintf("work items %d to %d", m.chunk[0], m.chunk[1])
	if k.Model == ir.Threads {
		where = fmt.Sprintf("thread %v of group %v", m.ThreadPosition(b.First+int(t)), m.group)
	}
	return fmt.Errorf("kernel %q, %s: %w", k.Name, where, fmt.Errorf(format, args...))
}

// Wait lets the group's other batches run until ready holds. If none of them
// can, the run ends with an error that says what is waited for.
func (b *Batch) Wait(what string, ready func() bool) {
	if ready() {
		return
	}
	b.waitingFor, b.ready = what, ready
	if !b.yield(struct{}{}) {
		panic(abort{b.deadlock()})
	}
}

func (b *Batch) deadlock() error {
	return b.errorf(b.Active[0], "deadlock: it waits for %s", b.waitingFor)
}

// Synchronise tells the watchers that the group's accesses so far come before all that follow.
func (b *Batch) Synchronise() { b.machine.epoch++ }

// State returns the group's value of type T, which is zero when the group starts.
func State[T any](b *Batch) *T {
	key := (*T)(nil)
	state, ok := b.machine.states[key].(*T)
	if !ok {
		state = new(T)
		b.machine.states[key] = state
	}
	return state
}

func (b *Batch) stopIfAsked() {
	if stop := b.machine.Stop; stop != nil && stop.Load() {
		panic(abort{ErrStopped})
	}
}
