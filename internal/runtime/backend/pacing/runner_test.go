package pacing

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/weft/weft/internal/runtime/backend"
	"github.com/weft/weft/internal/test/require"
)

// loggingQueue notes what a runner asks of it.
type loggingQueue struct {
	calls     []string
	submitted uint64
	onWait    func()
}

// runner returns one for a recording that is always submitted whole.
func (q *loggingQueue) runner() *Runner[string] {
	return NewRunner(simulate(backend.Timestamp{}).Pacer, Queue[string]{
		Whole: "whole",
		Submit: func(list string) (uint64, error) {
			q.calls = append(q.calls, "submit "+list)
			q.submitted++
			return q.submitted, nil
		},
		Wait: func(ctx context.Context, serial uint64) error {
			q.calls = append(q.calls, fmt.Sprint("wait ", serial))
			q.onWait()
			return ctx.Err()
		},
		Finish: func(list string) error {
			q.calls = append(q.calls, "finish "+list)
			return nil
		},
		Lost: func() error { return nil },
	})
}

func TestRunWaitsForACancelledOne(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	q := &loggingQueue{onWait: cancel}
	r := q.runner()
	if err := r.Run(ctx); !errors.Is(err, context.Canceled) {
		t.Fatalf("the cancelled run gave %v", err)
	}
	if r.CheckTimestamps() == nil {
		t.Error("the cancelled run has timestamps")
	}
	require.NoError(t, r.Run(t.Context()))
	require.NoError(t, r.CheckTimestamps())
	want := []string{"submit whole", "wait 1", "wait 1", "submit whole", "wait 2", "finish whole"}
	if !slices.Equal(q.calls, want) {
		t.Errorf("the calls are %q, want %q", q.calls, want)
	}
}

func TestCutLoopFailsOnlyItsOwnRun(t *testing.T) {
	flag := make([]byte, 4)
	q := &loggingQueue{onWait: func() { flag[0] = 1 }}
	r := q.runner()
	r.WatchLoops(flag, "the driver")
	if err := r.Run(t.Context()); !errors.Is(err, backend.ErrUnsupported) {
		t.Errorf("the run with a cut loop gave %v", err)
	}
	q.onWait = func() {}
	require.NoError(t, r.Run(t.Context()))
}
