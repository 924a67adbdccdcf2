package exec

import (
	"context"
	"slices"

	"github.com/weft/weft/internal/runtime/backend"
)

// maxRecordings leaves room for the alignments that a growing length passes
// through, and for outputs that feed the next run.
const maxRecordings = 8

// recordings are those made lately over one layout, the latest first.
type recordings []*recorded

type recorded struct {
	backend.Recording
	frame    *frame
	spans    []backend.Span
	commands []backend.Command
	works    []*work // that each command was made for
}

// run does f over m, whose spans that can change are given, with the least new recording.
func (rs *recordings) run(ctx context.Context, f *frame, m memories, spans []backend.Span) error {
	if len(f.calls) == 0 {
		return ctx.Err()
	}
	r, stale := rs.take(f, spans)
	*rs = slices.Insert(*rs, 0, r)
	if r.frame != f || stale {
		changed := false
		for i, c := range f.calls {
			if stale || !r.works[i].serves(c.work) {
				r.commands[i], r.works[i], changed = f.command(c, m), c.work, true
			}
		}
		if r.frame = f; changed {
			r.spans = append(r.spans[:0], spans...)
			if err := r.record(f.routine.device); err != nil {
				return err
			}
		}
	}
	return r.Run(ctx)
}

// take removes a recording of f's kernels from the list, or gives an empty one. It is stale unless it has these spans.
func (rs *recordings) take(f *frame, spans []backend.Span) (r *recorded, stale bool) {
	list := *rs
	if i := slices.IndexFunc(list, func(r *recorded) bool { return slices.Equal(r.spans, spans) && f.sameKernels(r.frame) }); i >= 0 {
		r = list[i]
		*rs = slices.Delete(list, i, i+1)
		return r, false
	}
	if len(list) == maxRecordings {
		if r, *rs = list[len(list)-1], list[:len(list)-1]; f.sameKernels(r.frame) {
			return r, true
		}
		r.release()
	}
	return &recorded{commands: make([]backend.Command, len(f.calls)), works: make([]*work, len(f.calls))}, true
}

func (r *recorded) record(d *Device) error {
	commands := slices.Clone(r.commands) // A back end may keep the list.
	if revisable, ok := r.Recording.(backend.Revisable); ok {
		return revisable.Revise(commands)
	}
	recording, err := d.Record(commands)
	if err == nil {
		r.release()
		r.Recording = recording
	}
	return err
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
