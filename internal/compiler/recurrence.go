package compiler

import (
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/schedule"
)

// keepRecurrencesWhole makes one nest of each recurrence that the scheduler can do in one kernel.
func (p *Plan) keepRecurrencesWhole(scheduler schedule.Scheduler) {
	repeater, ok := scheduler.(schedule.Repeater)
	if !ok {
		return
	}
	for i, step := range p.Run {
		r := &loop.Repetition{Counter: step.Counter, Body: Nests(step.Body)}
		if len(r.Body) > 0 && canBind(r.Nest(), scheduler.BufferLimit()) && repeater.RepeatsWhole(r) {
			p.Run[i] = Step{Nest: r.Nest()}
		}
	}
}

func canBind(n *loop.Nest, bufferLimit int) bool {
	const otherBindings = 2 // the parameters and the error word
	return bufferLimit == 0 || len(n.Buffers())+otherBindings <= bufferLimit
}
