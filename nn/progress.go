package nn

import (
	"github.com/weft/weft/internal/fault"
	"github.com/weft/weft/tensor"
)

// progress counts the work done on one weight. Each has its own, as trainers may take turns with different weights.
type progress struct {
	updates int64 // that AdamW's moments have seen
	pending int64 // batches whose gradients await the next update
}

// pending returns how many batches await the next update.
func (s *step) pending() (int64, error) {
	pending := s.parameters.progress[s.names[0]].pending
	for _, name := range s.names {
		if s.parameters.progress[name].pending != pending {
			return 0, fault.Invalidf("another trainer has left gradients that await an update for only one of %q and %q",
				s.names[0], name)
		}
	}
	if pending >= int64(s.Accumulate) {
		return 0, fault.Invalidf("Accumulate is %d, but the gradients of %d batches await an update", s.Accumulate, pending)
	}
	return pending, nil
}

// splitCohorts divides each cohort by the updates that its weights have had.
func (s *step) splitCohorts() (cohortOf []int, leaders []string) {
	type key struct {
		cohort  int
		updates int64
	}
	numbers := map[key]int{}
	for i, name := range s.names {
		k := key{s.cohortOf[i], s.parameters.progress[name].updates}
		if _, isKnown := numbers[k]; !isKnown {
			numbers[k] = len(leaders)
			leaders = append(leaders, name)
		}
		cohortOf = append(cohortOf, numbers[k])
	}
	return cohortOf, leaders
}

// nextSchedules returns the value of schedules for the next update.
func (s *step) nextSchedules(rate float64) *tensor.Tensor {
	length := s.scheduleLength()
	numbers := make([]float32, len(s.names)*length)
	for i, leader := range s.leaders {
		copy(numbers[i*length:], s.Optimiser.schedule(rate, s.parameters.progress[leader].updates+1))
	}
	return tensor.Vector(numbers...)
}

// count notes a batch, and how many now await an update.
func (s *step) count(pending int64) {
	s.parameters.batches++
	for _, name := range s.names {
		done := s.parameters.progress[name]
		done.pending = pending
		if pending == 0 && s.Optimiser.countsUpdates() {
			done.updates++
		}
		s.parameters.progress[name] = done
	}
}
