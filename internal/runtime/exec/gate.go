package exec

import (
	"context"
	"fmt"
)

// gate is a lock that a run stops waiting for when its context ends.
type gate chan struct{}

func newGate() gate { return make(gate, 1) }

func (g gate) lock()   { g <- struct{}{} }
func (g gate) unlock() { <-g }

func (g gate) lockUnlessDone(ctx context.Context) error {
	select {
	case g <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// unlockAfter does slow work, and then unlocks. If ctx ends first it returns at
// once, but the work goes on: otherwise runs whose deadlines are shorter than
// the compilation would each start it again, and none would ever succeed.
func (g gate) unlockAfter(ctx context.Context, work func() error) error {
	done := make(chan error, 1)
	go func() {
		defer g.unlock()
		defer func() { // The caller cannot recover from this goroutine's panic.
			if cause := recover(); cause != nil {
				done <- fmt.Errorf("internal error: %v", cause)
			}
		}()
		done <- work()
	}()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}
