package reference

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/runtime/backend"
	"github.com/weft/weft/internal/target/interp"
)

type recording struct {
	steps  []func(stop *atomic.Bool) error
	stamps []time.Time
}

func (d *device) Record(commands []backend.Command) (backend.Recording, error) {
	r := &recording{}
	for i, command := range commands {
		var err error
		switch c := command.(type) {
		case backend.Dispatch:
			err = r.addDispatch(c, d.caps)
		case backend.Copy:
			err = r.addCopy(c)
		case backend.Timestamp:
			r.steps = append(r.steps, func(*atomic.Bool) error { r.stamps = append(r.stamps, time.Now()); return nil })
		default:
			err = fmt.Errorf("%w: a %T", backend.ErrUnsupported, c)
		}
		if err != nil {
			return nil, fmt.Errorf("command %d: %w", i, err)
		}
	}
	return r, nil
}

func (r *recording) addCopy(c backend.Copy) error {
	from, err := view(c.From, c.From.Size)
	if err != nil {
		return err
	}
	to, err := view(c.To, c.From.Size)
	if err != nil {
		return err
	}
	if c.To.Slice(0, c.From.Size).Overlaps(c.From) {
		return fmt.Errorf("a copy of %d bytes from byte %d to byte %d overlaps itself", c.From.Size, c.From.Offset, c.To.Offset)
	}
	r.steps = append(r.steps, func(*atomic.Bool) error { to.copyFrom(from); return nil })
	return nil
}

func (r *recording) addDispatch(d backend.Dispatch, caps ir.Capabilities) error {
	k, ok := d.Kernel.(*checkedProgram)
	if !ok {
		return fmt.Errorf("a %T is no kernel of the reference device", d.Kernel)
	}
	if err := k.check(d, caps); err != nil {
		return fmt.Errorf("kernel %q: %w", k.source.Name, err)
	}
	if spans := slices.Clone(d.Buffers); !slices.Contains(d.Groups[:], 0) {
		r.steps = append(r.steps, func(stop *atomic.Bool) error { return k.run(spans, d.Groups, stop) })
	}
	return nil
}

func (k *checkedProgram) check(d backend.Dispatch, caps ir.Capabilities) error {
	if err := d.CheckBuffers(len(k.source.Buffers)); err != nil {
		return err
	}
	for i, span := range d.Buffers {
		if _, err := view(span, span.Size); err != nil {
			return fmt.Errorf("buffer %d: %w", i, err)
		}
		for j, other := range d.Buffers {
			if k.source.Buffers[i].ReadOnly && !k.source.Buffers[j].ReadOnly && span.Overlaps(other) {
				return fmt.Errorf("buffer %d is read-only, and shares bytes with buffer %d, which is not", i, j)
			}
		}
	}
	limits := caps.MaxGroups
	if k.source.Model == ir.Range {
		limits = [3]int{0, 1, 1}
	}
	for axis, count := range d.Groups {
		if count < 0 || limits[axis] > 0 && count > limits[axis] {
			return fmt.Errorf("it cannot run %v groups: the limits are %v", d.Groups, limits)
		}
	}
	return nil
}

func (k *checkedProgram) run(spans []backend.Span, groups [3]int, stop *atomic.Bool) error {
	m := k.program.NewMachine()
	m.Stop = stop
	checks := newChecker(k, m, spans)
	if k.source.Model == ir.Range {
		// Uneven chunks show a kernel that depends on where they are cut.
		n := int64(groups[0])
		cuts := slices.Compact([]int64{0, min(1, n), max(1, n*3/7), n})
		for i := len(cuts) - 1; i > 0; i-- {
			checks.startGroup()
			if err := m.RunChunk(cuts[i-1], cuts[i]); err != nil {
				return err
			}
		}
		return m.Noted
	}
	for i := range groups[0] * groups[1] * groups[2] {
		if stop.Load() {
			return interp.ErrStopped
		}
		checks.startGroup()
		if err := m.RunGroup([3]int{i % groups[0], i / groups[0] % groups[1], i / (groups[0] * groups[1])}, groups); err != nil {
			return err
		}
	}
	return m.Noted
}

func (r *recording) Run(ctx context.Context) error {
	var stop atomic.Bool
	defer context.AfterFunc(ctx, func() { stop.Store(true) })()
	r.stamps = r.stamps[:0]
	var noted error
	for _, step := range r.steps {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := step(&stop); errors.Is(err, ErrOutOfRange) {
			noted = cmp.Or(noted, err)
		} else if err != nil && !stop.Load() {
			return err
		}
	}
	return cmp.Or(ctx.Err(), noted)
}

func (r *recording) Timestamps() ([]time.Duration, error) {
	since := make([]time.Duration, len(r.stamps))
	for i, stamp := range r.stamps {
		since[i] = stamp.Sub(r.stamps[0])
	}
	return since, nil
}

func (r *recording) Release() {}
