package weights

import (
	"maps"
	"slices"

	"github.com/weft/weft/internal/compiler"
	"github.com/weft/weft/internal/compiler/loop"
)

// Packer runs the Init steps of a plan. spans has a place for each of its constants and persistent buffers.
type Packer func(plan *compiler.Plan, spans Spans) error

// pack computes the given persistent buffers of a plan, at their places in spans.
func (s *Store) pack(d Device, plan *compiler.Plan, wanted []*loop.Tensor, spans Spans, run Packer) error {
	part := sliceFor(plan, wanted)
	if len(part.Init) == 0 {
		return nil
	}
	// The constants that only packing reads leave the device again.
	raw := slices.DeleteFunc(Buffers(part, part.Init, compiler.Constant), func(buffer *loop.Tensor) bool {
		_, placed := spans[buffer]
		return placed
	})
	spans = maps.Clone(spans)
	memory, err := spans.Place(d, part, raw, s.Spent)
	if err != nil {
		return err
	}
	defer memory.Release()
	return run(part, spans)
}

// sliceFor returns the backward slice of a plan's initialisation: the steps that the wanted buffers depend on.
// All else that they write is a temporary there, so that no weight which another program may be reading is written again.
func sliceFor(plan *compiler.Plan, wanted []*loop.Tensor) *compiler.Plan {
	part := &compiler.Plan{Homes: map[*loop.Tensor]compiler.Home{}}
	live := map[*loop.Tensor]bool{}
	for _, buffer := range wanted {
		live[buffer] = true
		part.Homes[buffer] = plan.Homes[buffer]
	}
	writesLive := func(n *loop.Nest) bool {
		return slices.ContainsFunc(n.Stores, func(store loop.Store) bool { return live[store.Buffer] })
	}
	for _, step := range slices.Backward(plan.Init) {
		nests := compiler.Nests([]compiler.Step{step})
		if !slices.ContainsFunc(nests, writesLive) {
			continue
		}
		part.Init = append(part.Init, step)
		for _, n := range nests {
			for _, buffer := range n.Buffers() {
				live[buffer] = true
				if home := plan.Homes[buffer]; home.Role == compiler.Constant {
					part.Homes[buffer] = home
				}
			}
		}
	}
	slices.Reverse(part.Init)
	return part
}
