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
	"github.com/weft/weft/tensor"
)

// slotBytes is the least distance between two bindings in one memory.
const slotBytes = 16

// frame is a routine worked out for one set of sizes, but not yet for any memory.
type frame struct {
	routine *routine
	sizes   sym.Values
	calls   []call
	params  []byte
	faults  [][]*loop.Fault // of each error word
	scratch int             // the most that one nest needs
	layout  *layout
}

// call is one dispatch.
type call struct {
	*member
	*work
	status int
}

// work is a launch with its numbers. The nests of a form share it.
type work struct {
	launch  *emit.Launch
	kernel  *kernel
	groups  [3]int
	cost    int
	params  extent
	scratch map[*loop.Tensor]extent
}

type extent struct{ offset, bytes int }

func (e extent) of(s backend.Span) backend.Span { return s.Slice(e.offset, e.bytes) }

// layout places a routine's temporaries, and after them the scratch that its nests share.
type layout struct {
	extents        map[*loop.Tensor]extent
	scratch, bytes int
}

// maxBytes keeps sums of sizes far from overflow. No machine has that much.
const maxBytes = 1 << 48

func bytesOf(buffer *loop.Tensor, sizes sym.Values) int {
	return bytesFor(buffer.Type, sizes.Of(buffer.Shape[0]))
}

func bytesFor(t tensor.DType, elements int) int { return t.Bytes(min(max(elements, 0), maxBytes)) }

// frame works the routine out. It keeps an old layout, if given, unless a buffer outgrows it.
func (r *routine) frame(ctx context.Context, sizes sym.Values, old *layout) (*frame, error) {
	f := &frame{routine: r, sizes: maps.Clone(sizes), calls: make([]call, 0, len(r.members))}
	if f.sizes == nil {
		f.sizes = sym.Values{}
	}
	variants, err := r.choose(ctx, f.sizes)
	if err != nil {
		return nil, err
	}
	f.addCalls(r.steps, r.members, variants, maps.Clone(f.sizes))
	if f.layout = r.place(sizes, f.scratch, old); f.layout.bytes >= maxBytes {
		return nil, fmt.Errorf("%w: the intermediate tensors take more than %d bytes", backend.ErrOutOfMemory, maxBytes)
	}
	return f, nil
}

// addCalls appends the calls of steps, whose nests begin members.
func (f *frame) addCalls(steps []compiler.Step, members []member, variants []*variant, values sym.Values) {
	works := map[int][]work{} // of each form
	for _, step := range steps {
		if step.Nest == nil {
			for turn := range values.Of(step.Counter.Size) {
				values[step.Counter] = turn
				f.addCalls(step.Body, members, variants, values)
			}
			members = members[len(step.Body):]
			continue
		}
		m := &members[0]
		if members = members[1:]; works[m.form] == nil && variants[m.form] != nil {
			works[m.form] = f.workOf(variants[m.form], values)
		}
		for i := range works[m.form] {
			w := &works[m.form][i]
			if f.calls = append(f.calls, call{m, w, len(f.faults)}); w.launch.StatusAt >= 0 {
				f.faults = append(f.faults, w.launch.Faults)
			}
		}
	}
}

func (f *frame) workOf(v *variant, values sym.Values) []work {
	extents, scratch := map[*loop.Tensor]extent{}, 0
	for _, buffer := range v.scratch {
		extents[buffer] = extent{scratch, bytesOf(buffer, values)}
		scratch += compiler.Align(extents[buffer].bytes)
	}
	f.scratch = max(f.scratch, scratch)
	works := make([]work, len(v.launches))
	for i, launch := range v.launches {
		works[i] = work{launch: launch, kernel: v.kernels[i], cost: values.Of(launch.ItemCost), params: extent{len(f.params), 8 * len(launch.Params)}, scratch: extents}
		for axis, groups := range launch.Groups {
			works[i].groups[axis] = values.Of(groups)
		}
		for _, param := range launch.Params {
			f.params = binary.LittleEndian.AppendUint64(f.params, uint64(values.Of(param)))
		}
		f.params = append(f.params, make([]byte, len(f.params)%slotBytes)...)
	}
	return works
}

func (r *routine) place(sizes sym.Values, scratch int, old *layout) *layout {
	bytes, grown := make([]int, len(r.temporaries)), old == nil || old.scratch+scratch > old.bytes
	for i, t := range r.temporaries {
		bytes[i] = bytesOf(t.Buffer, sizes)
		if old == nil {
			continue
		}
		had := old.extents[t.Buffer].bytes
		if bytes[i] > had {
			bytes[i], grown = max(bytes[i], had+had/2), true // What has grown once will likely grow again.
		}
		bytes[i] = max(bytes[i], had)
	}
	if !grown {
		return old
	}
	if old != nil {
		scratch = max(scratch, old.bytes-old.scratch)
	}
	offsets, total := compiler.Place(r.temporaries, bytes)
	l := &layout{extents: make(map[*loop.Tensor]extent, len(bytes)), scratch: total, bytes: total + scratch}
	for i, t := range r.temporaries {
		l.extents[t.Buffer] = extent{offsets[i], bytes[i]}
	}
	return l
}

// memories are what a frame is bound to.
type memories struct {
	Bindings
	weights        *weights
	params, status backend.Span
}

// commands binds the frame.
func (f *frame) commands(m memories) []backend.Command {
	commands := make([]backend.Command, len(f.calls))
	for i, c := range f.calls {
		commands[i] = f.command(c, m)
	}
	return commands
}

func (f *frame) command(c call, m memories) backend.Command {
	spans := make([]backend.Span, len(c.launch.Buffers))
	for i, buffer := range c.launch.Buffers {
		switch i {
		case c.launch.ParamsAt:
			spans[i] = c.params.of(m.params)
		case c.launch.StatusAt:
			spans[i] = m.status.Slice(c.status*slotBytes, 4)
		default:
			spans[i] = f.span(buffer, c, m)
		}
	}
	return backend.Dispatch{Kernel: c.kernel.Kernel, Buffers: spans, Groups: c.groups, ItemCost: c.cost}
}

func (f *frame) span(buffer *loop.Tensor, c call, m memories) backend.Span {
	if e, ok := c.scratch[buffer]; ok {
		return m.Temporary.Slice(f.layout.scratch+e.offset, e.bytes)
	}
	buffer = c.buffers[slices.Index(f.routine.forms[c.form].buffers, buffer)]
	switch home := f.routine.homes[buffer]; home.Role {
	case compiler.Input:
		return m.Inputs[home.Slot]
	case compiler.Output:
		return m.Outputs[home.Slot]
	case compiler.Constant:
		return m.weights.constants[buffer]
	case compiler.Persistent:
		return m.weights.persistent[buffer].of(m.Persistent)
	}
	return f.layout.extents[buffer].of(m.Temporary)
}

// sameKernels reports whether f and g dispatch the same kernels for the same nests.
func (f *frame) sameKernels(g *frame) bool {
	return f == g || slices.EqualFunc(f.calls, g.calls, func(a, b call) bool { return a.member == b.member && a.launch == b.launch })
}

// serves reports whether the command made for w also does other, which has the same launch, given its parameters.
func (w *work) serves(other *work) bool {
	return w.groups == other.groups && w.cost/2 <= other.cost && other.cost/2 <= w.cost && maps.Equal(w.scratch, other.scratch)
}
