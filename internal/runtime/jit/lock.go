package jit

import (
	"context"

	"github.com/weft/weft/internal/fault"
)

// Lock guards compilation. It is a mutex that a run stops waiting for when its context ends.
type Lock chan struct{}

// NewLock returns an unlocked lock.
func NewLock() Lock { return make(Lock, 1) }

// Lock waits for the lock, however long that takes.
func (l Lock) Lock() { l <- struct{}{} }

// Unlock gives the lock up.
func (l Lock) Unlock() { <-l }

// LockContext waits for the lock, or returns the error of a context that ends first.
func (l Lock) LockContext(ctx context.Context) error {
	select {
	case l <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// UnlockAfter does slow work, and then unlocks. If ctx ends first it returns at
// once, but the work goes on: otherwise runs whose deadlines are shorter than
// the compilation would each start it again, and none would ever succeed.
func (l Lock) UnlockAfter(ctx context.Context, work func() error) error {
	done := make(chan error, 1)
	go func() {
		defer l.Unlock()
		done <- fault.Guard(work) // The caller cannot recover from this goroutine's panic.
	}()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}
