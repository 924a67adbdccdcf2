package vulkan

import (
	"context"
	"encoding/binary"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/runtime/backend"
	"github.com/weft/weft/internal/runtime/backend/vulkan/vk"
	"github.com/weft/weft/internal/test/require"
	"github.com/weft/weft/tensor"
)

func allocate(t *testing.T, d *device, bytes int, words ...uint32) backend.Span {
	t.Helper()
	m, err := d.Allocate(bytes, backend.OnDevice)
	require.NoError(t, err)
	t.Cleanup(m.Release)
	data, _ := binary.Append(nil, binary.LittleEndian, words)
	require.NoError(t, d.Write(backend.Whole(m).Slice(0, len(data)), data))
	return backend.Whole(m)
}

func readWords(t *testing.T, d *device, span backend.Span) []uint32 {
	t.Helper()
	data, words := make([]byte, span.Size), make([]uint32, span.Size/4)
	require.NoError(t, d.Read(data, span))
	_, _ = binary.Decode(data, binary.LittleEndian, words)
	return words
}

func record(t *testing.T, d *device, b *ir.Builder, groups [3]int, buffers ...backend.Span) (backend.Recording, error) {
	t.Helper()
	require.NoError(t, ir.Verify(b.Finish(), b.Caps))
	kernels, err := d.Load([]*ir.Kernel{b.Kernel})
	if err != nil {
		return nil, err
	}
	t.Cleanup(kernels[0].Release)
	r, err := d.Record([]backend.Command{backend.Dispatch{Kernel: kernels[0], Buffers: buffers, Groups: groups}})
	if err == nil {
		t.Cleanup(r.Release)
	}
	return r, err
}

func run(t *testing.T, d *device, b *ir.Builder, groups [3]int, buffers ...backend.Span) error {
	t.Helper()
	r, err := record(t, d, b, groups, buffers...)
	if err != nil {
		return err
	}
	return r.Run(t.Context())
}

var once = [3]int{1, 1, 1}

func builder(d *device) *ir.Builder { return ir.NewBuilder("test", ir.Threads, d.adapter.Caps) }

func wordsOf(m *ir.Memory) ir.Access { return ir.Access{Memory: m, Elem: tensor.Uint32} }

func wantRefusal(t *testing.T, err error, name string) {
	t.Helper()
	if !errors.Is(err, backend.ErrUnsupported) || !strings.Contains(err.Error(), name) {
		t.Errorf("got %v, want a refusal that names %s", err, name)
	}
}

func TestBufferPastTheDescriptorRange(t *testing.T) {
	for _, disable := range []string{"", "int64", "addresses"} {
		t.Run("without "+disable, func(t *testing.T) {
			d := open(t, disable)
			d.limits.MaxStorageBufferRange = min(d.limits.MaxStorageBufferRange, 128<<20)
			span := allocate(t, d, int(d.limits.MaxStorageBufferRange)+4096, 41)
			b := builder(d)
			at := wordsOf(b.Buffer(false))
			b.Store(at, b.Int(ir.I64, int64(span.Size/4-1)), b.OpInt(ir.Add, b.Load(at, 1, b.Int(ir.I32, 0), nil), 1), nil)
			err := run(t, d, b, once, span)
			if !d.target.Addresses {
				wantRefusal(t, err, "bufferDeviceAddress")
				return
			}
			require.NoError(t, err)
			if got := readWords(t, d, span.Slice(span.Size-4, 4)); got[0] != 42 {
				t.Errorf("the last word is %d, want 42", got[0])
			}
		})
	}
}

func TestMoreBuffersThanPushConstantsHold(t *testing.T) {
	for _, disable := range []string{"", "int64"} {
		d := open(t, disable)
		d.target.PushConstantMax = 128
		b, spans := builder(d), []backend.Span{allocate(t, d, 4)}
		out, zero, sum := b.Buffer(false), b.Int(ir.I32, 0), b.Int(ir.U32, 0)
		for i := range uint32(40) {
			spans = append(spans, allocate(t, d, 4, i))
			sum = b.Add(sum, b.OpInt(ir.Mul, b.Load(wordsOf(b.Buffer(true)), 1, zero, nil), int(i)))
		}
		b.Store(wordsOf(out), zero, sum, nil)
		require.NoError(t, run(t, d, b, once, spans...))
		if got := readWords(t, d, spans[0]); got[0] != 39*40*79/6 {
			t.Errorf("without %q the sum of squares is %d", disable, got[0])
		}
	}
}

func TestGridLargerThanOneDispatch(t *testing.T) {
	d := open(t, "")
	d.limits.MaxComputeWorkGroupCount = [3]uint32{4, 2, 3}
	b, groups := builder(d), [3]int{9, 5, 4}
	flat := b.Int(ir.I32, 0)
	for axis := range groups {
		flat = b.Add(b.Mul(flat, b.Position(ir.GroupCount, axis)), b.Position(ir.GroupID, axis))
	}
	b.Atomic(ir.Add, wordsOf(b.Buffer(false)), flat, b.Int(ir.U32, 1))
	span := allocate(t, d, 4*180, make([]uint32, 180)...)
	require.NoError(t, run(t, d, b, groups, span))
	if got := readWords(t, d, span); slices.Min(got) != 1 || slices.Max(got) != 1 {
		t.Errorf("the groups ran %v times, want once each", got)
	}
}

func TestAllOfSharedMemoryCanBeUsed(t *testing.T) {
	for _, disable := range []string{"", "shared-views"} {
		d := open(t, disable)
		b, out := builder(d), allocate(t, d, 8)
		result := wordsOf(b.Buffer(false))
		for i, size := range []int{4, d.adapter.Caps.MaxSharedBytes - 4} {
			at, last := wordsOf(b.Local(ir.Shared, size)), b.Int(ir.I32, int64(size/4-1))
			b.Store(at, last, b.Int(ir.U32, int64(i+5)), nil)
			b.Barrier()
			b.Store(result, b.Int(ir.I32, int64(i)), b.Load(at, 1, last, nil), nil)
		}
		require.NoError(t, run(t, d, b, once, out))
		if got := readWords(t, d, out); !slices.Equal(got, []uint32{5, 6}) {
			t.Errorf("without %q got %v, want [5 6]", disable, got)
		}
	}
}

func TestTooMuchSharedMemoryIsRefused(t *testing.T) {
	d := open(t, "")
	b := builder(d)
	at := wordsOf(b.Local(ir.Shared, d.adapter.Caps.MaxSharedBytes+4))
	b.Store(at, b.Int(ir.I32, 0), b.Int(ir.U32, 1), nil)
	if _, err := d.Load([]*ir.Kernel{b.Finish()}); !errors.Is(err, backend.ErrUnsupported) {
		t.Errorf("got %v, want a refusal", err)
	}
}

func TestMissingFloat64IsRefusedByName(t *testing.T) {
	d := open(t, "float64")
	if !d.adapter.Caps.NoFloat64 {
		t.Error("the capabilities offer float64")
	}
	b := ir.NewBuilder("test", ir.Threads, ir.Capabilities{})
	b.Store(ir.Access{Memory: b.Buffer(false), Elem: tensor.Float64}, b.Int(ir.I32, 0), b.Float(ir.F64, 1), nil)
	wantRefusal(t, run(t, d, b, once, allocate(t, d, 8)), "float64")
}

// scramble is a kernel that takes word 1 through as many turns as word 0 says.
func scramble(d *device) *ir.Builder {
	b := builder(d)
	at, zero, one := wordsOf(b.Buffer(false)), b.Int(ir.I32, 0), b.Int(ir.I32, 1)
	turns := b.Bitcast(b.Load(at, 1, zero, nil), tensor.Int32)
	b.Store(at, one, b.For(zero, turns, one, []*ir.Value{b.Load(at, 1, one, nil)}, func(_ *ir.Value, x []*ir.Value) []*ir.Value {
		return []*ir.Value{b.OpInt(ir.Add, b.Mul(x[0], x[0]), 7)}
	})[0], nil)
	return b
}

func TestLongLoopIsRightOrRefused(t *testing.T) {
	d := open(t, "")
	for _, turns := range []uint32{60000, 70000} {
		span, want := allocate(t, d, 8, turns, 0), uint32(0)
		for range turns {
			want = want*want + 7
		}
		if err := run(t, d, scramble(d), once, span); err != nil && turns > 65535 {
			wantRefusal(t, err, "65535")
		} else if got := readWords(t, d, span)[1]; err != nil || got != want {
			t.Errorf("%d turns gave %d and %v, want %d", turns, got, err, want)
		}
	}
}

// gate holds the queue until the function that it returns is called.
func gate(t *testing.T, d *device) (open func()) {
	var semaphore vk.Semaphore
	info := vk.New(vk.SemaphoreCreateInfo{})
	vk.Extend(info, vk.SemaphoreTypeCreateInfo{SemaphoreType: vk.SemaphoreTypeTimeline})
	require.NoError(t, failure(d.api.CreateSemaphore(d.handle, info, &semaphore), "gating"))
	submit := vk.New(vk.SubmitInfo{WaitSemaphoreCount: 1, PWaitSemaphores: &semaphore, PWaitDstStageMask: new(uint32(workStages))})
	vk.Extend(submit, vk.TimelineSemaphoreSubmitInfo{WaitSemaphoreValueCount: 1, PWaitSemaphoreValues: new(uint64(1))})
	require.NoError(t, failure(d.api.QueueSubmit(d.queue, 1, submit, 0), "gating"))
	t.Cleanup(func() { d.api.DeviceWaitIdle(d.handle); d.api.DestroySemaphore(d.handle, semaphore) })
	return func() {
		d.api.SignalSemaphore(d.handle, vk.New(vk.SemaphoreSignalInfo{Semaphore: semaphore, Value: 1}))
	}
}

func TestCancelledRunKeepsItsMemory(t *testing.T) {
	d := open(t, "")
	span := allocate(t, d, 8, 1, 2)
	spare, err := d.Allocate(2*blockBytes, backend.OnDevice)
	require.NoError(t, err)
	r, err := record(t, d, scramble(d), once, span)
	require.NoError(t, err)
	resume, blocks := gate(t, d), len(d.allocator.blocks)
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Millisecond)
	defer cancel()
	if err := r.Run(ctx); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("the run ended with %v, want the context's error", err)
	}
	if spare.Release(); len(d.garbage) != 1 || len(d.allocator.blocks) != blocks {
		t.Error("memory was freed under running work")
	}
	resume()
	d.api.DeviceWaitIdle(d.handle)
	small, err := d.Allocate(1, backend.OnDevice)
	require.NoError(t, err)
	defer small.Release()
	if len(d.allocator.blocks) != blocks-1 {
		t.Error("memory that the ended work held is not there to allocate")
	}
	require.NoError(t, r.Run(t.Context()))
	if got := readWords(t, d, span)[1]; got != 11*11+7 || len(d.garbage) != 0 {
		t.Errorf("two runs gave %d and left %d things to free, want 128 and none", got, len(d.garbage))
	}
}

func TestStagingOfSeveralPieces(t *testing.T) {
	d := open(t, "mapping")
	words := make([]uint32, (2*slotBytes+1000)/4)
	for i := range words {
		words[i] = uint32(i)
	}
	if got := readWords(t, d, allocate(t, d, 4*len(words), words...)); !slices.Equal(got, words) {
		t.Error("what was read differs from what was written")
	}
}

// Meteor Lake's memory is either cached or coherent.
func TestStagingThroughIncoherentMemory(t *testing.T) {
	d := open(t, "mapping")
	for i := range d.memory.MemoryTypes {
		if flags := &d.memory.MemoryTypes[i].PropertyFlags; *flags&cached != 0 {
			*flags &^= vk.MemoryPropertyHostCoherentBit
		}
	}
	var calls []string
	d.api = d.api.Through(func(command string, _ []uintptr, proceed func() uintptr) uintptr {
		if command == "QueueSubmit" || strings.HasSuffix(command, "MappedMemoryRanges") {
			calls = append(calls, command)
		}
		return proceed()
	})
	got := readWords(t, d, allocate(t, d, 12, 5, 6, 7))
	want := []string{"FlushMappedMemoryRanges", "QueueSubmit", "QueueSubmit", "InvalidateMappedMemoryRanges"}
	if !slices.Equal(got, []uint32{5, 6, 7}) || !slices.Equal(calls, want) {
		t.Errorf("read %v after %v", got, calls)
	}
}

// The code for GPUs, which correct the hardware's estimates, also runs on a software driver here.
func TestDivisionAndRootRoundCorrectly(t *testing.T) {
	d := open(t, "")
	d.target.DividesExactly = false
	checkDivisionAndRoot(t, d)
}

func checkDivisionAndRoot(t *testing.T, d *device) {
	const count = 1 << 15
	random, words := rand.New(rand.NewPCG(1, 1)), make([]uint32, 2*count)
	specials := []float32{0, float32(math.Copysign(0, -1)), 1, 3, -6, 287, 41, 0x1p-126, math.MaxFloat32, float32(math.Inf(1)), float32(math.NaN())}
	for i := range words {
		// The hardest fractions are nearly all zeros or all ones.
		fraction := [3]uint32{random.Uint32(), random.Uint32N(4), ^random.Uint32N(4)}[random.IntN(3)] & (1<<23 - 1)
		words[i] = random.Uint32()&(1<<31) | (1+random.Uint32N(254))<<23 | fraction
	}
	for i := range len(specials) * len(specials) {
		words[2*i], words[2*i+1] = math.Float32bits(specials[i%len(specials)]), math.Float32bits(specials[i/len(specials)])
	}
	b := builder(d)
	at, index := ir.Access{Memory: b.Buffer(false), Elem: tensor.Float32}, b.OpInt(ir.Mul, b.Position(ir.GroupID, 0), 2)
	pair := b.Load(at, 2, index, nil)
	b.Store(at, index, b.Pack(b.Op(ir.Div, b.Extract(pair, 0), b.Extract(pair, 1)), b.Op(ir.Sqrt, b.Extract(pair, 0))), nil)
	span := allocate(t, d, 4*len(words), words...)
	require.NoError(t, run(t, d, b, [3]int{count, 1, 1}, span))
	for i, bits := range readWords(t, d, span) {
		x, y, got := math.Float32frombits(words[i&^1]), math.Float32frombits(words[i|1]), math.Float32frombits(bits)
		exact := [2]float64{float64(x) / float64(y), math.Sqrt(float64(x))}[i%2]
		want := float32(exact)
		mayBeFlushed := want != 0 && math.Abs(exact) < 0x1p-126
		isNaN := math.IsNaN(exact)
		if bits != math.Float32bits(want) && !mayBeFlushed && !isNaN || isNaN != math.IsNaN(float64(got)) {
			t.Fatalf("result %d of %g and %g is %g, want %g", i%2, x, y, got, want)
		}
	}
}

func TestWidenedIntegerAgainstConstant(t *testing.T) {
	d := open(t, "")
	b, words := builder(d), []uint32{0, 5, 6, 7, 1 << 31, 1<<32 - 1}
	at, item := wordsOf(b.Buffer(false)), b.Position(ir.GroupID, 0)
	x, bits, want := b.Load(at, 1, item, nil), b.Int(ir.U32, 0), make([]uint32, len(words))
	for _, types := range [][2]tensor.DType{{tensor.Int32, tensor.Int64}, {tensor.Uint32, tensor.Uint64}} {
		wide := b.Convert(b.Bitcast(x, types[0]), types[1])
		for _, op := range []ir.Op{ir.Eq, ir.Ne, ir.Lt, ir.Le} {
			for _, c := range []uint64{6, 1<<64 - 1} {
				constant := b.Bits(wide.Type, c)
				for side, holds := range []*ir.Value{b.Op(op, wide, constant), b.Op(op, constant, wide)} {
					bits = b.Add(b.Add(bits, bits), b.Convert(holds, tensor.Uint32))
					for i, word := range words {
						pair := [2]uint64{ir.Eval(ir.Convert, types[0], types[1], uint64(word), 0, 0), c}
						want[i] = 2*want[i] + uint32(ir.Eval(op, types[1], tensor.Bool, pair[side], pair[1-side], 0))
					}
				}
			}
		}
	}
	b.Store(at, item, bits, nil)
	span := allocate(t, d, 4*len(words), words...)
	require.NoError(t, run(t, d, b, [3]int{len(words), 1, 1}, span))
	if got := readWords(t, d, span); !slices.Equal(got, want) {
		t.Errorf("the comparisons gave %x, want %x", got, want)
	}
}

func TestSubgroupsSpanTheRowsOfAGroup(t *testing.T) {
	d := open(t, "")
	b, size, wave := builder(d), [3]int{3, 8, 4}, min(d.adapter.Caps.SubgroupSize, 32)
	b.Kernel.GroupSize = size
	place := b.Int(ir.I32, 0)
	for axis := range size {
		place = b.Add(b.OpInt(ir.Mul, place, 10), b.Position(ir.ThreadID, axis))
	}
	index := b.ThreadIndex()
	next := b.Shuffle(b.Bitcast(place, tensor.Uint32), b.OpInt(ir.Add, index, 1), b.Int(ir.U32, 1<<wave-1))
	b.Store(wordsOf(b.Buffer(false)), b.Bitcast(index, tensor.Int32), next, nil)
	span := allocate(t, d, 4*96)
	require.NoError(t, run(t, d, b, once, span))
	for i, got := range readWords(t, d, span) {
		if n := i/wave*wave + (i+1)%wave; int(got) != n%3*100+n/3%8*10+n/24 {
			t.Fatalf("thread %d read from the thread at %03d, want thread %d", i, got, n)
		}
	}
}
