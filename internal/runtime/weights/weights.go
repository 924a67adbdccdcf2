// Package weights keeps a model's weights on the device, once, however many programs are compiled from the model.
//
// A weight is a buffer that no run writes: a constant as the model gives it, or what the
// initialisation of a plan computes from constants, such as a matrix packed for a kernel.
package weights

import (
	"sync"

	"github.com/weft/weft/internal/compiler"
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/runtime/backend"
)

// Store holds the weights of one model on one device. The zero value is ready, and it is safe for concurrent use.
type Store struct {
	// Spent, if set, is told of a constant's bytes once they have been copied or
	// packed, so that a mapped file's pages can leave memory. They must stay readable.
	Spent func(data []byte)

	filling sync.Mutex // held for long, so that two plans do not both make a weight
	mu      sync.Mutex // guards entries, and the blocks' users
	entries map[key]entry
}

type entry struct {
	span  backend.Span
	block *block
}

// block is the weights that one plan has added. They share allocations, since GPU drivers allocate slowly and coarsely.
type block struct {
	memory Allocations // nil if all are borrowed from the host
	keys   []key
	// constants keeps alive the data whose addresses went into the keys, so that no other data can take those addresses.
	constants [][]byte
	users     int
}

// Lease is the weights of one plan. They stay on the device until Release.
type Lease struct {
	Spans  Spans
	store  *Store
	blocks map[*block]bool
}

// Acquire returns the weights that the Run steps of a plan read. It copies, or computes with run, only those that the store lacks.
func (s *Store) Acquire(d Device, plan *compiler.Plan, run Packer) (*Lease, error) {
	keys := keysOf(plan)
	buffers := Buffers(plan, plan.Run, compiler.Constant, compiler.Persistent)
	lease := &Lease{Spans: Spans{}, store: s, blocks: map[*block]bool{}}
	complete := false
	defer func() {
		if !complete {
			lease.Release()
		}
	}()

	s.filling.Lock()
	defer s.filling.Unlock()
	if missing := lease.take(buffers, keys); len(missing) > 0 {
		if err := lease.add(d, plan, missing, keys, run); err != nil {
			return nil, err
		}
		lease.take(buffers, keys) // Some may be equal to one that was missing.
	}
	complete = true
	return lease, nil
}

// take leases those of the buffers that the store has. It returns one buffer for each key that the store lacks.
func (l *Lease) take(buffers []*loop.Tensor, keys map[*loop.Tensor]key) (missing []*loop.Tensor) {
	l.store.mu.Lock()
	defer l.store.mu.Unlock()
	listed := map[key]bool{}
	for _, buffer := range buffers {
		e, found := l.store.entries[keys[buffer]]
		if found {
			l.Spans[buffer] = e.span
			l.hold(e.block)
		} else if !listed[keys[buffer]] {
			listed[keys[buffer]] = true
			missing = append(missing, buffer)
		}
	}
	return missing
}

func (l *Lease) hold(b *block) {
	if !l.blocks[b] {
		l.blocks[b] = true
		b.users++
	}
}

// add makes a block of the missing weights, and enters them in the store once they are whole.
func (l *Lease) add(d Device, plan *compiler.Plan, missing []*loop.Tensor, keys map[*loop.Tensor]key, run Packer) error {
	s := l.store
	memory, err := l.Spans.Place(d, plan, missing, s.Spent)
	if err != nil {
		return err
	}
	b := &block{memory: memory}
	l.hold(b)

	var computed []*loop.Tensor
	for _, buffer := range missing {
		if plan.Homes[buffer].Role == compiler.Persistent {
			computed = append(computed, buffer)
		}
	}
	if err := s.pack(d, plan, computed, l.Spans, run); err != nil {
		return err
	}

	for _, home := range plan.Homes {
		if len(home.Data) > mostHashedBytes {
			b.constants = append(b.constants, home.Data)
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.entries == nil {
		s.entries = map[key]entry{}
	}
	for _, buffer := range missing {
		s.entries[keys[buffer]] = entry{l.Spans[buffer], b}
		b.keys = append(b.keys, keys[buffer])
	}
	return nil
}

// Release frees the weights that no other lease holds.
func (l *Lease) Release() {
	l.store.mu.Lock()
	defer l.store.mu.Unlock()
	for b := range l.blocks {
		b.users--
		if b.users > 0 {
			continue
		}
		for _, k := range b.keys {
			delete(l.store.entries, k)
		}
		b.memory.Release()
	}
	clear(l.blocks)
}
