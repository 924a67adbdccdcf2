package lifetime

import (
	"cmp"
	"context"
	"math"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"github.com/weft/weft/internal/runtime/devicetensor"
	"github.com/weft/weft/internal/runtime/devicetensor/hook"
)

// Each device tensor has a readers-writer lock, so that nobody sees a training step half done.
// The lock is a semaphore, because a run must stop waiting for it when its context ends.

// The weights in that semaphore of a reader and of a writer.
const (
	reading = 1
	writing = math.MaxInt32
)

// tensorLock guards the elements of a device tensor.
type tensorLock struct {
	*semaphore.Weighted
	rank uint64 // Everyone takes locks in this order, so there is no deadlock.
}

var lastRank atomic.Uint64

func newTensorLock() tensorLock { return tensorLock{semaphore.NewWeighted(writing), lastRank.Add(1)} }

// access is the wish to read or to write a tensor.
type access struct {
	tensorLock
	weight int64
}

// lockAll waits until it has all the accesses, of which several may be to one tensor.
func lockAll(ctx context.Context, wanted []access) (unlock func(), err error) {
	slices.SortFunc(wanted, func(a, b access) int {
		return cmp.Or(cmp.Compare(a.rank, b.rank), cmp.Compare(b.weight, a.weight))
	})
	wanted = slices.CompactFunc(wanted, func(a, b access) bool { return a.rank == b.rank })
	for i, a := range wanted {
		if err := a.Acquire(ctx, a.weight); err != nil {
			unlockAll(wanted[:i])
			return nil, err
		}
	}
	return func() { unlockAll(wanted) }, nil
}

func unlockAll(held []access) {
	for _, a := range held {
		a.Release(a.weight)
	}
}

func (s *storage) readLocked(to []byte) error {
	return s.object.Do(func() error { return s.inner.Read(to) })
}

func init() { hook.ReadTogether = readTogether }

// readTogether copies users' device tensors to the host, with no run writing any of them in between.
func readTogether(storages []devicetensor.Storage, to [][]byte) (failed int, err error) {
	var wanted []access
	for _, s := range storages {
		if s, ok := s.(*storage); ok {
			wanted = append(wanted, access{s.lock, reading})
		}
	}
	unlock, err := lockAll(context.Background(), wanted)
	if err != nil {
		return 0, err
	}
	defer unlock()
	for i, s := range storages {
		read := s.Read
		if s, ok := s.(*storage); ok {
			read = s.readLocked
		}
		if err := read(to[i]); err != nil {
			return i, err
		}
	}
	return 0, nil
}
