package exec

import (
	"maps"

	"github.com/weft/weft/internal/sym"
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
func (in *instance) lookAhead(g growth, steps int) error {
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
	if _, err := in.segment.run.choose(coming...); err != nil {
		return err
	}
	f, err := in.segment.run.frame(last, in.layout)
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
