package exec

import (
	"context"
	"maps"
	"sync"

	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/runtime/backend"
)

// growth is the sizes of two runs in a row.
type growth struct{ before, now sym.Values }

// after returns the sizes some runs later, if each has gained 0 or 1.
func (g growth) after(steps int) (later sym.Values, ok bool) {
	later = make(sym.Values, len(g.now))
	for v, n := range g.now {
		gain := n - g.before[v]
		if gain != 0 && gain != 1 {
			return nil, false
		}
		later[v] = n + gain*steps
	}
	return later, true
}

// lookAhead makes the kernels and the layout that the coming runs need, unless that is done.
func (in *instance) lookAhead(ctx context.Context, g growth, steps int) error {
	const farthest = 4096
	steps = min(steps, farthest)
	if in.foreseen > 0 && g.continues(in.last) {
		in.foreseen, in.last = in.foreseen-1, g
		return nil
	}
	last, ok := g.after(steps)
	if !ok {
		return nil
	}
	coming := make([]sym.Values, steps+1)
	for i := range coming {
		coming[i], _ = g.after(i)
	}
	if err := in.segment.run.prepare(ctx, coming); err != nil {
		return err
	}
	f, err := in.segment.run.frame(ctx, last, in.layout)
	if err == nil {
		in.layout, in.foreseen, in.last = f.layout, steps, g
	}
	return err
}

// continues reports whether g is the next step of earlier.
func (g growth) continues(earlier growth) bool {
	next, _ := earlier.after(1)
	return maps.Equal(next, g.now)
}

// workAhead works out the next run's frame while a GPU does this one. The function that it returns waits for that.
func (in *instance) workAhead(ctx context.Context, stepsAhead int) (wait func()) {
	if _, busy := in.segment.device.Device.(backend.HostDevice); busy || stepsAhead == 0 || in.foreseen == 0 {
		return func() {}
	}
	sizes, _ := in.last.after(1)
	var group sync.WaitGroup
	group.Go(func() { in.next, _ = in.segment.run.frame(ctx, sizes, in.layout) }) // The run that needs it meets any error again.
	return group.Wait
}
