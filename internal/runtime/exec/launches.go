package exec

import (
	"context"
	"encoding/binary"
	"fmt"
	"maps"
	"slices"

	"github.com/weft/weft/internal/compiler"
	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/runtime/backend"
	"github.com/weft/weft/internal/runtime/jit"
	"github.com/weft/weft/internal/runtime/weights"
)

const (
	slotBytes      = 16 // the least distance between two bindings in one memory
	paramBytes     = 8  // each parameter is an int64
	errorWordBytes = 4
)

// launchList is a routine worked out for one set of sizes, but not yet bound to any memory.
type launchList struct {
	routine    *jit.Routine
	sizes      sym.Values
	dispatches []dispatch
	params     []byte
	faults     [][]*loop.Fault // what each error word can mean
	scratch    []int           // the bytes that each step needs
	memory     *memoryPlan
}

// dispatch is one launch of one nest.
type dispatch struct {
	nest *jit.Nest
	*sizedLaunch
	errorWord int
}

// sizedLaunch is a launch with its numbers. The nests of a class share it.
type sizedLaunch struct {
	launch       *emit.Launch
	kernel       backend.Kernel
	groups       [3]int
	itemCost     int
	params       extent
	scratch      map[*loop.Tensor]extent // within its step's
	scratchBytes int
}

// listLaunches works a routine out, and compiles what it lacks. It keeps an old memory plan, if given, where it can.
func listLaunches(ctx context.Context, r *jit.Routine, sizes sym.Values, old *memoryPlan) (*launchList, error) {
	l := &launchList{routine: r, sizes: sym.Values{}, dispatches: make([]dispatch, 0, len(r.Nests))}
	maps.Copy(l.sizes, sizes)
	specialisations, err := r.Specialise(ctx, l.sizes)
	if err != nil {
		return nil, err
	}
	l.scratch = make([]int, len(r.Steps))
	l.addSteps(r.Steps, r.Nests, specialisations, maps.Clone(l.sizes))
	l.memory = planMemory(r, sizes, l.scratch, old)
	if l.memory.bytes >= maxBytes {
		return nil, fmt.Errorf("%w: the intermediate tensors take more than %d bytes", backend.ErrOutOfMemory, maxBytes)
	}
	return l, nil
}

// addSteps appends the dispatches of steps, whose nests are the first of nests. It unrolls repeated steps.
func (l *launchList) addSteps(steps []compiler.Step, nests []jit.Nest, chosen []*jit.Specialisation, values sym.Values) {
	sized := map[int][]sizedLaunch{} // of each class
	for _, step := range steps {
		if step.Nest == nil {
			for turn := range values.Of(step.Counter.Size) {
				values[step.Counter] = turn
				l.addSteps(step.Body, nests, chosen, values)
			}
			nests = nests[len(step.Body):]
			continue
		}
		n := &nests[0]
		nests = nests[1:]
		if sized[n.Class] == nil && chosen[n.Class] != nil {
			sized[n.Class] = l.size(chosen[n.Class], values)
		}
		for i := range sized[n.Class] {
			s := &sized[n.Class][i]
			l.dispatches = append(l.dispatches, dispatch{n, s, len(l.faults)})
			l.scratch[n.Position] = max(l.scratch[n.Position], s.scratchBytes)
			if s.launch.StatusAt >= 0 {
				l.faults = append(l.faults, s.launch.Faults)
			}
		}
	}
}

// size gives the launches of a specialisation their numbers, and appends their parameters to the list's.
func (l *launchList) size(s *jit.Specialisation, values sym.Values) []sizedLaunch {
	scratch := map[*loop.Tensor]extent{}
	offset := 0
	for _, buffer := range s.Scratch {
		scratch[buffer] = extent{offset, bytesOf(buffer, values)}
		offset += compiler.Align(scratch[buffer].bytes)
	}

	sized := make([]sizedLaunch, len(s.Launches))
	for i, launch := range s.Launches {
		sized[i] = sizedLaunch{
			launch:       launch,
			kernel:       s.Kernels[i],
			itemCost:     values.Of(launch.ItemCost),
			params:       extent{len(l.params), paramBytes * len(launch.Params)},
			scratch:      scratch,
			scratchBytes: offset,
		}
		for axis, groups := range launch.Groups {
			sized[i].groups[axis] = values.Of(groups)
		}
		for _, param := range launch.Params {
			l.params = binary.LittleEndian.AppendUint64(l.params, uint64(values.Of(param)))
		}
		padding := len(l.params) % slotBytes // none, or half a slot
		l.params = append(l.params, make([]byte, padding)...)
	}
	return sized
}

// memories are what a launch list is bound to.
type memories struct {
	inputs, outputs []backend.Span
	weights         weights.Spans
	workspace       []backend.Span // its banks
	mailbox         *mailbox
}

// commands binds the whole list.
func (l *launchList) commands(m memories) []backend.Command {
	commands := make([]backend.Command, len(l.dispatches))
	for i, d := range l.dispatches {
		commands[i] = l.command(d, m)
	}
	return commands
}

func (l *launchList) command(d dispatch, m memories) backend.Command {
	spans := make([]backend.Span, len(d.launch.Buffers))
	for i, buffer := range d.launch.Buffers {
		switch i {
		case d.launch.ParamsAt:
			spans[i] = d.params.of(m.mailbox.params.span())
		case d.launch.StatusAt:
			spans[i] = m.mailbox.status.span().Slice(errorWordAt(d.errorWord), errorWordBytes)
		default:
			spans[i] = l.span(buffer, d, m)
		}
	}
	return backend.Dispatch{
		Kernel: d.kernel, Buffers: spans, Groups: d.groups, ItemCost: d.itemCost, MayOvertake: l.routine.HasBranches,
	}
}

func (l *launchList) span(buffer *loop.Tensor, d dispatch, m memories) backend.Span {
	if e, ok := d.scratch[buffer]; ok {
		return l.memory.span(extent{l.memory.scratch[d.nest.Position].offset + e.offset, e.bytes}, m.workspace)
	}
	buffer = l.routine.Buffer(d.nest, buffer)
	switch home := l.routine.Homes[buffer]; home.Role {
	case compiler.Input:
		return m.inputs[home.Slot]
	case compiler.Output:
		return m.outputs[home.Slot]
	case compiler.Constant, compiler.Persistent:
		return m.weights[buffer]
	case compiler.ErrorWords:
		return m.mailbox.status.span()
	}
	return l.memory.span(l.memory.extents[buffer], m.workspace)
}

// sameKernels reports whether two lists dispatch the same kernels for the same nests.
func (l *launchList) sameKernels(other *launchList) bool {
	same := func(a, b dispatch) bool { return a.nest == b.nest && a.launch == b.launch }
	return l == other || slices.EqualFunc(l.dispatches, other.dispatches, same)
}

// serves reports whether the command made for s also does other, which has the same launch, given its parameters.
func (s *sizedLaunch) serves(other *sizedLaunch) bool {
	// The cost only decides how work is shared out, so it may be off by a factor of two.
	similarCost := s.itemCost/2 <= other.itemCost && other.itemCost/2 <= s.itemCost
	return s.groups == other.groups && similarCost && maps.Equal(s.scratch, other.scratch)
}
