// Package freelist shares out the bytes of one allocation, by best fit.
package freelist

import (
	"cmp"
	"slices"
)

// List holds the free extents in order, none touching the next.
type List struct{ extents []extent }

// extent is the bytes from start up to end.
type extent struct{ start, end int }

// New returns the list of an allocation that is all free.
func New(size int) List { return List{[]extent{{0, size}}} }

// Take cuts size bytes from the smallest extent that has them.
func (l *List) Take(size int) (start int, ok bool) {
	var best *extent
	for i, e := range l.extents {
		if n := e.end - e.start; n >= size && (best == nil || n < best.end-best.start) {
			best = &l.extents[i]
		}
	}
	if best == nil {
		return 0, false
	}
	start = best.start
	best.start += size
	l.extents = slices.DeleteFunc(l.extents, func(e extent) bool { return e.start == e.end })
	return start, true
}

// Give returns bytes that were taken.
func (l *List) Give(start, size int) {
	e := extent{start, start + size}
	from, _ := slices.BinarySearchFunc(l.extents, start, func(x extent, start int) int { return cmp.Compare(x.start, start) })
	to := from
	if from > 0 && l.extents[from-1].end == e.start {
		from--
		e.start = l.extents[from].start
	}
	if to < len(l.extents) && l.extents[to].start == e.end {
		e.end = l.extents[to].end
		to++
	}
	l.extents = slices.Replace(l.extents, from, to, e)
}

// Spare counts the free bytes.
func (l *List) Spare() (bytes int) {
	for _, e := range l.extents {
		bytes += e.end - e.start
	}
	return bytes
}
