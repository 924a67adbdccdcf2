package weft

import (
	"slices"

	"github.com/weft/weft/internal/runtime/backend"
)

// unordered is bytes that a step touched, and that no barrier has ordered since.
type unordered struct {
	step int
	use  use
	span backend.Span
}

// checkBarriers finds, in debug mode, two commands that conflict with no barrier between them.
func (l *CommandList) checkBarriers() error {
	if !l.Device().core().Debug() {
		return nil
	}
	var open []unordered
	for n, s := range l.steps {
		if s.barrier {
			open = afterBarrier(open, s.uses)
			continue
		}
		for _, u := range s.uses {
			for _, earlier := range open {
				if earlier.span.Overlaps(u.span()) && (u.writes || earlier.use.writes) {
					return invalid("command %d (%s) %s %v as %s, which command %d (%s) %s as %s; a Barrier must come between them",
						n, s.name, u.verb(), u.Range, u.label, earlier.step, l.steps[earlier.step].name, earlier.use.verb(), earlier.use.label)
				}
			}
		}
		for _, u := range s.uses {
			open = append(open, unordered{n, u, u.span()})
		}
	}
	return nil
}

func (u use) verb() string {
	if u.writes {
		return "writes"
	}
	return "reads"
}

// afterBarrier returns what is left of open once the ranges of a barrier are cut out.
func afterBarrier(open []unordered, ordered []use) []unordered {
	if len(ordered) == 0 {
		return nil
	}
	for _, u := range ordered {
		var left []unordered
		for _, o := range open {
			cut := u.span()
			if !o.span.Overlaps(cut) {
				left = append(left, o)
				continue
			}
			before, after := max(cut.Offset-o.span.Offset, 0), min(cut.Offset+cut.Size-o.span.Offset, o.span.Size)
			left = append(left, unordered{o.step, o.use, o.span.Slice(0, before)}, unordered{o.step, o.use, o.span.Slice(after, o.span.Size-after)})
		}
		open = slices.DeleteFunc(left, func(o unordered) bool { return o.span.Size == 0 })
	}
	return open
}
