package exec

import (
	"context"
	"slices"

	"github.com/weft/weft/internal/runtime/backend"
)

// maxRecordings leaves room for the alignments that a growing length passes
// through, and for outputs that feed the next run.
const maxRecordings = 8

// recordings caches those made lately over one memory plan, the most recently used first.
type recordings []*recorded

// recorded is a recording, with what it was made from.
type recorded struct {
	backend.Recording
	launches *launchList
	spans    []backend.Span
	commands []backend.Command
	madeFor  []*sizedLaunch // of each command
}

// run does l over m, with as little new recording as it can. spans lists the memories that can differ between runs.
func (rs *recordings) run(ctx context.Context, d *Device, l *launchList, m memories, spans []backend.Span) error {
	if len(l.dispatches) == 0 {
		return ctx.Err()
	}
	r, stale := rs.take(l, spans)
	*rs = slices.Insert(*rs, 0, r)
	if r.update(l, m, stale) {
		r.spans = append(r.spans[:0], spans...)
		if err := r.record(d); err != nil {
			return err
		}
	}
	return r.Run(ctx)
}

// take removes a recording of l's kernels from the cache, or gives an empty one. It is stale unless it has these spans.
func (rs *recordings) take(l *launchList, spans []backend.Span) (r *recorded, stale bool) {
	list := *rs
	at := slices.IndexFunc(list, func(r *recorded) bool { return slices.Equal(r.spans, spans) && l.sameKernels(r.launches) })
	if at >= 0 {
		r = list[at]
		*rs = slices.Delete(list, at, at+1)
		return r, false
	}
	if len(list) == maxRecordings {
		// Revising a recording is several times as quick as making one.
		for at, r := range slices.Backward(list) {
			if l.sameKernels(r.launches) {
				*rs = slices.Delete(list, at, at+1)
				return r, true
			}
		}
		*rs = list[:len(list)-1]
		list[len(list)-1].release()
	}
	count := len(l.dispatches)
	return &recorded{commands: make([]backend.Command, count), madeFor: make([]*sizedLaunch, count)}, true
}

// update makes the commands that do not serve l anew, or all if they are stale, and reports whether there were any.
func (r *recorded) update(l *launchList, m memories, stale bool) (changed bool) {
	if r.launches == l && !stale {
		return false
	}
	r.launches = l
	for i, d := range l.dispatches {
		if stale || !r.madeFor[i].serves(d.sizedLaunch) {
			r.commands[i] = l.command(d, m)
			r.madeFor[i] = d.sizedLaunch
			changed = true
		}
	}
	return changed
}

func (r *recorded) record(d *Device) error {
	commands := slices.Clone(r.commands) // A back end may keep the list.
	if revisable, ok := r.Recording.(backend.Revisable); ok {
		return revisable.Revise(commands)
	}
	recording, err := d.Record(commands)
	if err != nil {
		return err
	}
	r.release()
	r.Recording = recording
	return nil
}

func (r *recorded) release() {
	if r.Recording != nil {
		r.Release()
	}
}

// forget releases those that name a memory which no run will bind again, as they would keep it from the collector.
func (rs *recordings) forget(m backend.Memory) {
	*rs = slices.DeleteFunc(*rs, func(r *recorded) bool {
		dead := slices.Contains(r.spans, backend.Whole(m))
		if dead {
			r.release()
		}
		return dead
	})
}

func (rs *recordings) release() {
	for _, r := range *rs {
		r.release()
	}
	*rs = nil
}
