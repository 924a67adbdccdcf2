package cuda

import (
	"slices"
	"unsafe"
)

// A graph need not be a chain. Where dispatches allow it, each follows only those with which it shares memory that
// either writes. A weight's gradient then fills the multiprocessors that another product leaves idle.

const (
	// mostOvertaken is how many steps a step may start ahead of.
	mostOvertaken = 16
	// Steps further back than this are ancestors of the first that cannot be overtaken.
	mostLookedBack = 2*mostOvertaken + 1
)

// ancestry is the steps that end before a step starts. Bit n stands for the one n+1 places before it.
type ancestry uint64

func (a ancestry) has(distance int) bool { return a>>(distance-1)&1 == 1 }

// branches is the edges of a graph. Its lists have one more entry than there are steps, for the end, which follows all.
type branches struct {
	parents   [][]int
	ancestors []ancestry
}

// findBranches returns nil if the steps are a chain. The result keeps every order that an old one, if given, has.
func findBranches(steps []step, old *branches) *branches {
	if !slices.ContainsFunc(steps, func(s step) bool { return s.launch != nil && s.launch.mayOvertake }) {
		return nil
	}
	b := &branches{parents: make([][]int, len(steps)+1), ancestors: make([]ancestry, len(steps)+1)}
	for i := range b.parents {
		for distance := 1; distance <= min(i, mostLookedBack); distance++ {
			if b.ancestors[i].has(distance) {
				continue
			}
			earlier := i - distance
			isFixed := i == len(steps) || distance > mostOvertaken || old != nil && old.ancestors[i].has(distance)
			if isFixed || steps[i].launch.awaits(steps[earlier].launch) {
				b.parents[i] = append(b.parents[i], earlier)
				b.ancestors[i] |= (b.ancestors[earlier]<<1 | 1) << (distance - 1)
			}
		}
	}
	return b
}

func (b *branches) equal(other *branches) bool {
	if b == nil || other == nil {
		return b == other
	}
	return slices.Equal(b.ancestors, other.ancestors)
}

// awaits reports whether l must follow an earlier launch. Either is nil for a copy or a timestamp.
func (l *launch) awaits(earlier *launch) bool {
	if l == nil || earlier == nil || !l.mayOvertake || !earlier.mayOvertake {
		return true
	}
	return l.writesFor(earlier) || earlier.writesFor(l)
}

// writesFor reports whether l may write a byte that another launch binds.
func (l *launch) writesFor(other *launch) bool {
	for _, w := range l.kernel.written {
		for i, address := range other.addresses {
			if address < l.ends[w] && l.addresses[w] < other.ends[i] {
				return true
			}
		}
	}
	return false
}

// followParents has what the stream captures next depend on the parents of a step, and on nothing else.
func (r *recording) followParents(step int, on *stream) error {
	const replaceDependencies = 1 // CU_STREAM_SET_CAPTURE_DEPENDENCIES
	if r.branches == nil || step == 0 {
		return nil
	}
	var nodes []uintptr
	for _, parent := range r.branches.parents[step] {
		nodes = append(nodes, r.nodes[parent])
	}
	return r.device.call(cuStreamUpdateCaptureDependencies, on.handle,
		uintptr(unsafe.Pointer(unsafe.SliceData(nodes))), uintptr(len(nodes)), replaceDependencies)
}
