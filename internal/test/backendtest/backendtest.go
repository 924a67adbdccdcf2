// Package backendtest is the conformance suite that every back end passes. It
// builds a few large kernels in the device's own model, because compiling costs
// more than running.
package backendtest

import (
	"encoding/binary"
	"slices"
	"testing"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/runtime/backend"
)

// Options say where a device is known to differ from ir.Eval, or from the usual.
type Options struct {
	// Lanes lists the vector widths to try. The default is 1 and VectorLanes
	// for Range, and 1 and 4 for Threads.
	Lanes []int
	// FlushesSubnormals lets subnormal operands and results be zero.
	FlushesSubnormals bool
	// NoLongAtomics leaves out atomics on 64-bit integers.
	NoLongAtomics bool
}

// Run tests a device that follows the IR exactly.
func Run(t *testing.T, device backend.Device) { Options{}.Run(t, device) }

// Run tests a device.
func (o Options) Run(t *testing.T, device backend.Device) {
	s := o.start(t, device)
	s.part("Transfers", suite.transfers)
	s.part("Recordings", suite.recordings)
	s.part("Code", suite.code)
	s.part("Concurrency", suite.concurrency)
	s.part("LaneWise", suite.laneWise)
	s.part("Vectors", suite.vectors)
	s.part("Maths", suite.maths)
	s.part("Memory", suite.memory)
	s.part("Locals", suite.locals)
	s.part("Atomics", suite.atomics)
	s.part("Control", suite.control)
	if s.caps.Model == ir.Range || s.caps.ByteDot != "" {
		s.part("Dots", suite.dots)
	}
	if s.caps.Model == ir.Threads {
		s.part("Positions", suite.positions)
		s.part("Barriers", suite.barriers)
		s.part("Subgroups", suite.subgroups)
	} else {
		s.part("LoadsIntoProducts", suite.loadsIntoProducts)
		s.part("Pauses", suite.pauses)
		s.part("Tiles", suite.tiles)
		s.part("Cancellation", suite.cancellation)
	}
	s.part("Random", suite.random)
}

// RunArithmetic is the part of Run that computes.
func (o Options) RunArithmetic(t *testing.T, device backend.Device) {
	s := o.start(t, device)
	s.part("LaneWise", func(s suite) {
		for _, t := range s.types() {
			if t.Elem.IsFloat() {
				s.laneWiseOf(t)
			}
		}
	})
	s.part("Maths", suite.maths)
}

// RunMemory is the part of Run that loads and stores each type.
func (o Options) RunMemory(t *testing.T, device backend.Device) {
	s := o.start(t, device)
	s.part("Memory", suite.memory)
	s.part("Locals", suite.locals)
}

func (o Options) start(t *testing.T, device backend.Device) suite {
	caps := device.Adapter().Caps
	if o.Lanes == nil && caps.Model == ir.Range {
		o.Lanes = slices.Compact([]int{1, caps.VectorLanes})
	} else if o.Lanes == nil {
		o.Lanes = []int{1, 4}
	}
	return suite{T: t, Options: o, device: device, caps: caps}
}

type suite struct {
	*testing.T
	Options
	device backend.Device
	caps   ir.Capabilities
}

func (s suite) part(name string, test func(suite)) {
	s.T.Run(name, func(t *testing.T) {
		s.T = t
		test(s)
	})
}

func (s suite) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

// types lists the types that the device computes in.
func (s suite) types() []ir.Type {
	types := []ir.Type{ir.Bool, ir.I32, ir.U32, ir.F32}
	if !s.caps.NoInt64 {
		types = append(types, ir.I64, ir.U64)
	}
	if !s.caps.NoFloat64 {
		types = append(types, ir.F64)
	}
	return types
}

func (s suite) builder() *ir.Builder { return ir.NewBuilder(s.Name(), s.caps.Model, s.caps) }

// launch is a kernel with its count of work.
type launch struct {
	kernel *ir.Kernel
	groups [3]int
}

// forItems finishes a kernel that runs body once for each int32 below count.
func forItems(b *ir.Builder, count int, body func(item *ir.Value)) launch {
	if b.Kernel.Model == ir.Range {
		begin, end := b.Chunk(ir.I32.Elem)
		b.Each(begin, end, 1, body)
		return launch{b.Finish(), [3]int{count, 1, 1}}
	}
	const threads = 64
	b.Kernel.GroupSize[0] = threads
	item := b.Add(b.OpInt(ir.Mul, b.Position(ir.GroupID, 0), threads), b.Position(ir.ThreadID, 0))
	b.If(b.OpInt(ir.Lt, item, count), func() { b.Pin(); body(item) })
	return launch{b.Finish(), [3]int{(count + threads - 1) / threads, 1, 1}}
}

func (s suite) allocate(bytes int, place backend.Place) backend.Span {
	m, err := s.device.Allocate(bytes, place)
	s.must(err)
	s.Cleanup(m.Release)
	return backend.Whole(m)
}

func (s suite) upload(data []byte) backend.Span {
	span := s.allocate(len(data), backend.OnDevice)
	s.must(s.device.Write(span, data))
	return span
}

func (s suite) download(span backend.Span) []byte {
	data := make([]byte, span.Size)
	s.must(s.device.Read(data, span))
	return data
}

func (s suite) load(l launch, buffers ...backend.Span) backend.Dispatch {
	s.must(ir.Verify(l.kernel, s.caps))
	kernels, err := s.device.Load([]*ir.Kernel{l.kernel})
	s.must(err)
	s.Cleanup(kernels[0].Release)
	return backend.Dispatch{Kernel: kernels[0], Buffers: buffers, Groups: l.groups, ItemCost: 5000}
}

func (s suite) record(commands ...backend.Command) backend.Recording {
	r, err := s.device.Record(commands)
	s.must(err)
	s.Cleanup(r.Release)
	return r
}

// execute runs a kernel on copies of buffers, and returns them as it leaves
// them. It checks that the bytes around each are untouched.
func (s suite) execute(l launch, buffers ...[]byte) [][]byte {
	guard := slices.Repeat([]byte{0xa5}, 48)
	var wholes, spans []backend.Span
	for _, data := range buffers {
		whole := s.upload(slices.Concat(guard, data, guard))
		wholes, spans = append(wholes, whole), append(spans, whole.Slice(len(guard), len(data)))
	}
	s.must(s.record(s.load(l, spans...)).Run(s.Context()))
	after := make([][]byte, len(buffers))
	for i, whole := range wholes {
		data := s.download(whole)
		after[i] = data[len(guard) : len(data)-len(guard)]
		if !slices.Equal(data, slices.Concat(guard, after[i], guard)) {
			s.Errorf("bytes outside buffer %d were written", i)
		}
	}
	return after
}

// pack lays out the low size bytes of each word.
func pack(size int, words []uint64) []byte {
	var data []byte
	for _, w := range words {
		data = binary.LittleEndian.AppendUint64(data, w)[:len(data)+size]
	}
	return data
}

// word returns element i of what pack made.
func word(data []byte, size, i int) uint64 {
	var bytes [8]byte
	copy(bytes[:size], data[i*size:])
	return binary.LittleEndian.Uint64(bytes[:])
}

func sizeOf(t ir.Type) int { return t.Elem.Bits() / 8 }

func at(m *ir.Memory, t ir.Type) ir.Access { return ir.Access{Memory: m, Elem: t.Elem} }
