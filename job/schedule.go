package job

import (
	"cmp"
	"slices"
	"strings"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/fault"
)

// dependencies returns the jobs that each must wait for.
func dependencies(jobs []*Job) (map[*Job][]*Job, error) {
	type history struct {
		creator, writer *Job
		readers         []*Job // since writer
	}
	buffers, needs := map[*Buffer]*history{}, map[*Job][]*Job{}
	for _, j := range jobs {
		for _, u := range j.uses {
			h := cmp.Or(buffers[u.buffer], &history{})
			if buffers[u.buffer] = h; u.mode != creates {
				continue
			} else if h.creator != nil {
				return nil, fault.Invalidf("the buffer %q is created by job %v and again by job %v", u.buffer.name, h.creator, j)
			}
			h.creator, h.writer = j, j
		}
	}
	for _, j := range jobs {
		if slices.ContainsFunc(j.after, func(other *Job) bool { return !slices.Contains(jobs, other) }) {
			return nil, fault.Invalidf("job %v waits for a job that is not in its graph", j)
		}
		needs[j] = slices.Clone(j.after)
		for _, u := range j.uses {
			h := buffers[u.buffer]
			if h.creator == nil && u.buffer.imported == nil {
				return nil, fault.Invalidf("job %v uses the buffer %q, which no job creates", j, u.buffer.name)
			} else if u.mode == creates {
				continue
			}
			if h.writer != nil && (h.writer != j || h.creator == j) {
				needs[j] = append(needs[j], h.writer)
			}
			if u.mode == reads {
				h.readers = append(h.readers, j)
				continue
			}
			needs[j] = append(needs[j], slices.DeleteFunc(h.readers, func(reader *Job) bool { return reader == j })...)
			h.writer, h.readers = j, nil
		}
	}
	return needs, nil
}

// order returns the jobs as they were added, but for each that had to come forward.
func order(jobs []*Job) (ordered []*Job, err error) {
	needs, err := dependencies(jobs)
	done := map[*Job]bool{}
	var visit func(j *Job, path []*Job)
	visit = func(j *Job, path []*Job) {
		if start := slices.Index(path, j); start >= 0 && err == nil {
			var names []string
			for _, waiting := range append(path[start:], j) {
				names = append(names, waiting.String())
			}
			err = fault.Invalidf("the jobs form a cycle: %s", strings.Join(names, " waits for "))
		}
		if err != nil || done[j] {
			return
		}
		for _, other := range needs[j] {
			visit(other, append(path, j))
		}
		done[j], ordered = true, append(ordered, j)
	}
	for _, j := range jobs {
		visit(j, nil)
	}
	return ordered, err
}

// extent is the part of the heap that a transient buffer has.
type extent struct{ start, end int }

// place gives each transient buffer the lowest room that is free while it lives, and returns the heap's size.
func place(ordered []*Job) (extents map[*Buffer]extent, size int) {
	last := map[*Buffer]*Job{}
	for _, j := range ordered {
		for _, u := range j.uses {
			last[u.buffer] = j
		}
	}
	extents = map[*Buffer]extent{}
	var live []*Buffer // from the lowest up
	for _, j := range ordered {
		for _, u := range j.uses {
			if u.mode != creates || u.buffer.imported != nil {
				continue
			}
			start, i := 0, 0
			for ; i < len(live) && extents[live[i]].start < start+u.buffer.size; i++ {
				start = max(start, (extents[live[i]].end+weft.ResourceAlignment-1)&^(weft.ResourceAlignment-1))
			}
			extents[u.buffer], live = extent{start, start + u.buffer.size}, slices.Insert(live, i, u.buffer)
			size = max(size, start+u.buffer.size)
		}
		live = slices.DeleteFunc(live, func(b *Buffer) bool { return last[b] == j })
	}
	return extents, size
}

// conflicts reports whether a barrier must come between two uses. Transient buffers may be the same bytes.
func conflicts(extents map[*Buffer]extent, a, b Use) bool {
	x, y := extents[a.buffer], extents[b.buffer]
	return (a.mode != reads || b.mode != reads) && (a.buffer == b.buffer || max(x.start, y.start) < min(x.end, y.end))
}
