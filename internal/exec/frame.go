package exec

import (
	"encoding/binary"
	"fmt"
	"maps"
	"slices"

	"github.com/weft/weft/internal/backend"
	"github.com/weft/weft/internal/compiler"
	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/loop"
	"github.com/weft/weft/internal/sym"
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
	layout  *layout
}

type call struct {
	*member
	launch  *emit.Launch
	kernel  *kernel
	groups  [3]int
	cost    int
	params  extent
	status  int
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
	return buffer.Type.Bytes(min(max(sizes.Of(buffer.Shape[0]), 0), maxBytes))
}

// frame works the routine out. It keeps the previous frame's layout, if given, unless a buffer outgrows it.
func (r *routine) frame(sizes sym.Values, previous *frame) (*frame, error) {
	f := &frame{routine: r, sizes: maps.Clone(sizes)}
	if f.sizes == nil {
		f.sizes = sym.Values{}
	}
	variants, err := r.choose(f.sizes)
	if err != nil {
		return nil, err
	}
	scratch := f.addCalls(r.steps, r.members, variants, maps.Clone(f.sizes))
	var old *layout
	if previous != nil {
		old = previous.layout
	}
	if f.layout = r.place(sizes, scratch, old); f.layout.bytes >= maxBytes {
		return nil, fmt.Errorf("%w: the intermediate tensors take more than %d bytes", backend.ErrOutOfMemory, maxBytes)
	}
	return f, nil
}

// addCalls appends the calls of steps, whose nests begin members, and returns the most scratch that one needs.
func (f *frame) addCalls(steps []compiler.Step, members []member, variants []*variant, values sym.Values) (scratch int) {
	for _, step := range steps {
		if step.Nest != nil {
			scratch, members = max(scratch, f.addNest(&members[0], variants[members[0].form], values)), members[1:]
			continue
		}
		for turn := range values.Of(step.Counter.Size) {
			values[step.Counter] = turn
			scratch = max(scratch, f.addCalls(step.Body, members, variants, values))
		}
		members = members[len(step.Body):]
	}
	return scratch
}

func (f *frame) addNest(m *member, v *variant, values sym.Values) (scratch int) {
	if v == nil {
		return 0
	}
	var extents map[*loop.Tensor]extent
	for _, buffer := range v.scratch {
		if extents == nil {
			extents = map[*loop.Tensor]extent{}
		}
		extents[buffer] = extent{scratch, bytesOf(buffer, values)}
		scratch += compiler.Align(extents[buffer].bytes)
	}
	for i, launch := range v.launches {
		c := call{member: m, launch: launch, kernel: v.kernels[i], cost: values.Of(launch.ItemCost), status: len(f.faults), scratch: extents}
		for axis, groups := range launch.Groups {
			c.groups[axis] = values.Of(groups)
		}
		c.params = extent{len(f.params), 8 * len(launch.Params)}
		for _, param := range launch.Params {
			f.params = binary.LittleEndian.AppendUint64(f.params, uint64(values.Of(param)))
		}
		f.params = append(f.params, make([]byte, len(f.params)%slotBytes)...)
		if launch.StatusAt >= 0 {
			f.faults = append(f.faults, launch.Faults)
		}
		f.calls = append(f.calls, c)
	}
	return scratch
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
		spans := make([]backend.Span, len(c.launch.Buffers))
		for j, buffer := range c.launch.Buffers {
			switch j {
			case c.launch.ParamsAt:
				spans[j] = c.params.of(m.params)
			case c.launch.StatusAt:
				spans[j] = m.status.Slice(c.status*slotBytes, 4)
			default:
				spans[j] = f.span(buffer, c, m)
			}
		}
		commands[i] = backend.Dispatch{Kernel: c.kernel.Kernel, Buffers: spans, Groups: c.groups, ItemCost: c.cost}
	}
	return commands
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

// sameKernels reports whether f and g dispatch the same kernels over the same layout.
func (f *frame) sameKernels(g *frame) bool {
	return g != nil && f.layout == g.layout && slices.EqualFunc(f.calls, g.calls, func(a, b call) bool { return a.member == b.member && a.launch == b.launch })
}

// sameWork reports, of frames with the same kernels, whether a recording of one also does the other, given its parameters.
func (f *frame) sameWork(g *frame) bool {
	return f == g || slices.EqualFunc(f.calls, g.calls, func(a, b call) bool {
		return a.groups == b.groups && a.cost/2 <= b.cost && b.cost/2 <= a.cost && maps.Equal(a.scratch, b.scratch)
	})
}

// control is the small memories through which the host and a frame's kernels talk.
type control struct{ params, status block }

// load makes the memories ready for f.
func (c *control) load(d *Device, f *frame) error {
	if len(f.params) > 0 {
		if err := c.params.reserve(d, len(f.params), backend.OnDevice); err != nil {
			return err
		}
		if err := d.Write(c.params.span().Slice(0, len(f.params)), f.params); err != nil {
			return err
		}
	}
	if len(f.faults) > 0 {
		// The host reads the error words after every run, so they live in its memory.
		if err := c.status.reserve(d, len(f.faults)*slotBytes, backend.OnHost); err != nil {
			return err
		}
		clear(c.status.memory.Bytes())
	}
	return nil
}

// FaultError is raised by a kernel that met a value it cannot use, such as an index out of range.
type FaultError struct{ Message string }

func (e *FaultError) Error() string { return e.Message }

// fault returns the first error that f's last run raised, and clears them all.
func (c *control) fault(f *frame) error {
	for i, faults := range f.faults {
		words := c.status.memory.Bytes()
		if code := binary.LittleEndian.Uint32(words[i*slotBytes:]); code != 0 {
			clear(words)
			return &FaultError{faults[code-1].Message}
		}
	}
	return nil
}

func (c *control) release() {
	c.params.release()
	c.status.release()
}

// block is memory that only grows.
type block struct{ memory backend.Memory }

func (b *block) reserve(d *Device, bytes int, place backend.Place) (err error) {
	if b.memory != nil {
		if b.memory.Size() >= bytes {
			return nil
		}
		bytes = sizeClass(bytes)
	}
	b.release()
	if b.memory, err = d.Allocate(bytes, place); err != nil {
		b.memory = nil
	}
	return err
}

func (b *block) span() backend.Span {
	if b.memory == nil {
		return backend.Span{}
	}
	return backend.Whole(b.memory)
}

func (b *block) release() {
	if b.memory != nil {
		b.memory.Release()
		b.memory = nil
	}
}
