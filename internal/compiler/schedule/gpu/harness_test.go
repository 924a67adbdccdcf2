package gpu

import (
	"encoding/binary"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/weft/weft/internal/compiler/emit"
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/schedule"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/runtime/backend"
	"github.com/weft/weft/internal/runtime/backend/cuda"
	"github.com/weft/weft/internal/runtime/backend/reference"
	"github.com/weft/weft/internal/target/ptx"
	"github.com/weft/weft/internal/test/ptxtest"
	"github.com/weft/weft/internal/test/require"
	"github.com/weft/weft/tensor"
)

const simulatedProcessors = 2

// simulated returns a reference device with so few multiprocessors that small nests crowd it.
func simulated(arch ptx.Arch) backend.Device {
	caps := ptxtest.Capabilities(arch)
	caps.Multiprocessors = simulatedProcessors
	return reference.New(caps)
}

func isSimulated(d backend.Device) bool { return d.Adapter().Kind == backend.Software }

// modest returns a reference device with the least that Vulkan promises.
func modest(subgroup int) backend.Device {
	return reference.New(ir.Capabilities{
		Model: ir.Threads, SubgroupSize: subgroup, MaxGroupThreads: 128, MaxSharedBytes: 16 << 10,
		MaxGroups: [3]int{5, 65535, 65535}, Multiprocessors: 1,
	})
}

func card(t testing.TB, arch ptx.Arch) backend.Device {
	d, err := cuda.Driver{Arch: arch}.Open(0, backend.Options{})
	if err != nil {
		t.Skipf("needs a GPU: %v", err)
	}
	t.Cleanup(func() { require.Must(0, d.Close()) })
	return d
}

// trial holds a nest's buffers on a device. It compares schedules with the plain
// one, which the operators' own tests hold to values from outside.
type trial struct {
	testing.TB
	job
	device backend.Device
	nest   *loop.Nest
	sizes  sym.Values
	spans  map[*loop.Tensor]backend.Span
	want   [][]byte
	slack  float64 // multiplies the tolerance, for nests that allow less precision
}

func (r *trial) scheduled() []*emit.Launch { return New(r.caps).Schedule(r.nest, r.guards) }

func newTrial(t testing.TB, d backend.Device, n *loop.Nest, sizes sym.Values) *trial {
	r := &trial{TB: t, device: d, nest: n, sizes: sizes, slack: 1, spans: map[*loop.Tensor]backend.Span{}}
	r.job = job{d.Adapter().Caps, sym.NewGuards(sizes)}
	random := rand.New(rand.NewPCG(1, 2))
	for _, read := range n.Reads() {
		if _, made := r.spans[read.Tensor]; !made {
			span := r.span(read.Tensor)
			require.Must(0, d.Write(span, noise(random, read.Tensor.Type, span.Size)))
		}
	}
	return r
}

// noise returns values near 0. Long buffers repeat with an odd period.
func noise(random *rand.Rand, t tensor.DType, bytes int) []byte {
	var data []byte
	for len(data) < min(bytes, t.Bytes(100003)) {
		bits := uint64(random.IntN(7))
		if t.IsFloat() {
			bits = ir.FloatBits(loop.Widened(t), random.NormFloat64())
		}
		if t.Bits() < 32 {
			bits = ir.Narrow(t, bits)
		}
		data = binary.LittleEndian.AppendUint64(data, bits)[:len(data)+t.Bytes(1)]
	}
	return slices.Repeat(data, bytes/max(len(data), 1)+1)[:bytes]
}

func (r *trial) allocate(bytes int) backend.Span {
	m := require.Must(r.device.Allocate(bytes, backend.OnDevice))
	r.Cleanup(m.Release)
	return backend.Whole(m)
}

func (r *trial) span(buffer *loop.Tensor) backend.Span {
	if _, made := r.spans[buffer]; !made {
		r.spans[buffer] = r.allocate(buffer.Type.Bytes(r.sizes.Of(buffer.Count())))
	}
	return r.spans[buffer]
}

func (r *trial) commands(launches []*emit.Launch) (commands []backend.Command) {
	for _, l := range launches {
		if err := ir.Verify(l.Kernel, r.caps); err != nil {
			r.Fatal(err)
		}
		loaded := require.Must(r.device.Load([]*ir.Kernel{l.Kernel}))[0]
		d := backend.Dispatch{Kernel: loaded, Groups: [3]int(r.sizes.OfAll(l.Groups[:]))}
		r.Cleanup(d.Kernel.Release)
		for i, buffer := range l.Buffers {
			if i != l.ParamsAt {
				d.Buffers = append(d.Buffers, r.span(buffer))
				continue
			}
			var params []byte
			for _, value := range r.sizes.OfAll(l.Params) {
				params = binary.LittleEndian.AppendUint64(params, uint64(value))
			}
			d.Buffers = append(d.Buffers, r.allocate(len(params)))
			require.Must(0, r.device.Write(d.Buffers[i], params))
		}
		commands = append(commands, d)
	}
	return commands
}

// outputs runs commands over spoilt outputs, and returns those.
func (r *trial) outputs(commands []backend.Command) (outputs [][]byte) {
	for _, store := range r.nest.Stores {
		outputs = append(outputs, slices.Repeat([]byte{0x77}, r.span(store.Buffer).Size))
		require.Must(0, r.device.Write(r.span(store.Buffer), last(outputs)))
	}
	recording := require.Must(r.device.Record(commands))
	defer recording.Release()
	if err := recording.Run(r.Context()); err != nil {
		r.Fatal(err)
	}
	for i, store := range r.nest.Stores {
		require.Must(0, r.device.Read(outputs[i], r.span(store.Buffer)))
	}
	return outputs
}

func numberAt(t tensor.DType, data []byte) float64 {
	var word [8]byte
	copy(word[:t.Bytes(1)], data)
	bits := binary.LittleEndian.Uint64(word[:])
	if t.Bits() < 32 {
		bits = ir.Widen(t, bits)
	}
	return ir.FloatOf(tensor.Float64, ir.Eval(ir.Convert, loop.Widened(t), tensor.Float64, bits, 0, 0))
}

var tolerances = map[tensor.DType]float64{
	tensor.Float16: 2e-3, tensor.BFloat16: 2e-2, tensor.Float32: 1e-4, tensor.Float64: 1e-12,
}

// check fails the test unless commands give what the plain schedule does.
func (r *trial) check(what any, commands []backend.Command) {
	r.Helper()
	if r.want == nil {
		var plain []*emit.Launch
		for _, n := range plainNests(r.nest) {
			plain = append(plain, schedule.Plain(r.caps).Schedule(n, r.guards)...)
		}
		r.want = r.outputs(r.commands(plain))
	}
	for i, got := range r.outputs(commands) {
		t := r.nest.Stores[i].Buffer.Type
		tolerance := r.slack * tolerances[t]
		stride := t.Bytes(len(got)>>20 | 1) // Only benchmarks are large enough to be sampled.
		for at := 0; at < len(got); at += stride {
			if g, w := numberAt(t, got[at:]), numberAt(t, r.want[i][at:]); !(math.Abs(g-w) <= tolerance*(1+math.Abs(w))) {
				r.Errorf("%v: element %d of output %d is %v, want %v", what, at/t.Bytes(1), i, g, w)
				break
			}
		}
	}
}
