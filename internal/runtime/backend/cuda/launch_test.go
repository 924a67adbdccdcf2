package cuda

import (
	"testing"

	"github.com/weft/weft/internal/runtime/backend"
)

func TestAKernelOverlapsNoneThatWritesWhatItReadsEarly(t *testing.T) {
	weights, workspace := backend.Whole(&memory{}), backend.Whole(&memory{})
	k := &loadedFunction{settled: []int{0}, written: []int{1}}
	ahead := overlapping{}
	for i, step := range []struct {
		early, written backend.Span
		overlaps       bool
	}{
		{backend.Whole(&memory{}), weights, false}, // the first, which packs the weights
		{backend.Whole(&memory{}), workspace, true},
		{weights, workspace, false},
		{weights, workspace, true},
	} {
		dispatch := backend.Dispatch{Buffers: []backend.Span{step.early, step.written}}
		if got := ahead.admit(k, dispatch); got != step.overlaps {
			t.Errorf("kernel %d overlaps: %v; want %v", i, got, step.overlaps)
		}
	}
}

// The second kernel need not follow the first, so its start says nothing of what the first writes.
func TestAKernelOverlapsNoBranches(t *testing.T) {
	k := &loadedFunction{settled: []int{0}, written: []int{1}}
	ahead := overlapping{}
	for i, mayOvertake := range []bool{true, true, false} {
		buffers := []backend.Span{backend.Whole(&memory{}), backend.Whole(&memory{})}
		if ahead.admit(k, backend.Dispatch{Buffers: buffers, MayOvertake: mayOvertake}) {
			t.Errorf("kernel %d overlaps", i)
		}
	}
}
