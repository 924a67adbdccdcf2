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
		if got := ahead.admit(k, []backend.Span{step.early, step.written}); got != step.overlaps {
			t.Errorf("kernel %d overlaps: %v; want %v", i, got, step.overlaps)
		}
	}
}
