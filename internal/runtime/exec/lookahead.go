package exec

import (
	"context"
	"maps"
	"sync"

	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/fault"
)

// mostStepsAhead bounds the time and the memory that one look ahead takes.
const mostStepsAhead = 4096

// forecast is what an instance expects of the runs to come, when their sizes grow as a decoder's do.
type forecast struct {
	last     growth
	prepared int         // how many of the runs after last have their kernels and their memory plan
	next     *launchList // of the likely next run
}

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

// continues reports whether g is the next step of earlier.
func (g growth) continues(earlier growth) bool {
	next, _ := earlier.after(1)
	return maps.Equal(next, g.now)
}

// lookAhead makes the kernels and the memory plan that the coming runs need, unless that is done.
func (in *instance) lookAhead(ctx context.Context, g growth, steps int) error {
	f := &in.forecast
	if f.prepared > 0 && g.continues(f.last) {
		f.prepared--
		f.last = g
		return nil
	}
	steps = min(steps, mostStepsAhead)
	farthest, ok := g.after(steps)
	if !ok {
		return nil
	}
	coming := make([]sym.Values, steps+1)
	for i := range coming {
		coming[i], _ = g.after(i)
	}
	if err := in.segment.routine.Prepare(ctx, coming); err != nil {
		return err
	}
	l, err := listLaunches(ctx, in.segment.routine, farthest, in.memory)
	if err != nil {
		return err
	}
	in.memory = l.memory
	f.prepared = steps
	f.last = g
	return nil
}

// workAhead works out the next run's launches while a GPU does this one. The function that it returns waits for that.
func (in *instance) workAhead(ctx context.Context, stepsAhead int) (wait func()) {
	if in.segment.device.isHost() || stepsAhead == 0 || in.forecast.prepared == 0 {
		return func() {}
	}
	sizes, _ := in.forecast.last.after(1)
	var group sync.WaitGroup
	group.Go(func() {
		// The run that needs the list meets any error again. A panic here would end the process.
		_ = fault.Guard(func() (err error) {
			in.forecast.next, err = listLaunches(ctx, in.segment.routine, sizes, in.memory)
			return err
		})
	})
	return group.Wait
}
