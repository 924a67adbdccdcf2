package legalise_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/ir/legalise"
	"github.com/weft/weft/internal/runtime/backend"
	"github.com/weft/weft/internal/runtime/backend/reference"
	"github.com/weft/weft/internal/test/backendtest"
	"github.com/weft/weft/internal/test/require"
	"github.com/weft/weft/tensor"
)

// pass is a rewriting, and the instructions that it must leave none of.
type pass struct {
	run     func(*ir.Kernel) (*ir.Kernel, error)
	removes func(*ir.Instr) bool
}

var (
	splitInt64 = pass{legalise.SplitInt64, func(in *ir.Instr) bool {
		return slices.ContainsFunc(in.Results, func(v *ir.Value) bool {
			return v.Type.Elem.IsInteger() && v.Type.Elem.Bits() == 64
		})
	}}
	widenAccesses = pass{infallible(legalise.WidenAccesses), func(in *ir.Instr) bool {
		return in.Access.Memory != nil && in.Access.Elem.Bits() < 32
	}}
	softenToHalf = pass{infallible(legalise.SoftenToHalf), func(in *ir.Instr) bool {
		return in.Op == ir.ToHalf || in.Op == ir.Store && in.Access.Elem == tensor.Float16
	}}
)

func infallible(run func(*ir.Kernel) *ir.Kernel) func(*ir.Kernel) (*ir.Kernel, error) {
	return func(k *ir.Kernel) (*ir.Kernel, error) { return run(k), nil }
}

// lacking is a reference device that offers every type, and interprets kernels as its passes leave them.
type lacking struct {
	backend.Device
	passes []pass
}

func without(noInt64 bool, passes ...pass) lacking {
	caps := reference.GPU()
	caps.NoInt64 = noInt64
	return lacking{reference.New(caps), passes}
}

func (d lacking) Adapter() backend.Adapter {
	adapter := d.Device.Adapter()
	adapter.Caps.NoInt64 = false
	return adapter
}

func (d lacking) Load(kernels []*ir.Kernel) ([]backend.Kernel, error) {
	kernels = slices.Clone(kernels)
	for i, original := range kernels {
		before := original.String()
		k, err := d.legalise(original)
		if err != nil {
			return nil, err
		}
		if original.String() != before {
			return nil, errors.New("a pass changed the kernel that it was given")
		}
		kernels[i] = k
	}
	return d.Device.Load(kernels)
}

func (d lacking) legalise(k *ir.Kernel) (_ *ir.Kernel, err error) {
	for _, p := range d.passes {
		if k, err = p.run(k); err != nil {
			return nil, err
		}
	}
	k.Body.Walk(func(in *ir.Instr) {
		if slices.ContainsFunc(d.passes, func(p pass) bool { return p.removes(in) }) {
			err = fmt.Errorf("the passes left a %s", in.Op)
		}
	})
	return k, err
}

// Record rounds each buffer up to whole words, as WidenAccesses asks.
func (d lacking) Record(commands []backend.Command) (backend.Recording, error) {
	commands = slices.Clone(commands)
	for i, c := range commands {
		if dispatch, ok := c.(backend.Dispatch); ok {
			dispatch.Buffers = slices.Clone(dispatch.Buffers)
			for j := range dispatch.Buffers {
				dispatch.Buffers[j].Size = (dispatch.Buffers[j].Size + 3) &^ 3
			}
			commands[i] = dispatch
		}
	}
	return d.Device.Record(commands)
}

func TestSplitInt64Conforms(t *testing.T) {
	backendtest.Options{Lanes: []int{2}, NoLongAtomics: true}.Run(t, without(true, splitInt64))
}

func TestWidenAccessesConforms(t *testing.T) {
	backendtest.Options{Lanes: []int{1, 2, 8}}.RunMemory(t, without(false, widenAccesses))
}

func TestSoftenToHalfConforms(t *testing.T) {
	backendtest.Options{}.RunMemory(t, without(false, softenToHalf))
}

func TestAllPassesTogetherConform(t *testing.T) {
	device := without(true, splitInt64, widenAccesses, softenToHalf)
	backendtest.Options{Lanes: []int{1}, NoLongAtomics: true}.Run(t, device)
}

func TestLongAtomicIsRefused(t *testing.T) {
	b := ir.NewBuilder("count", ir.Threads, ir.Capabilities{})
	b.Atomic(ir.Add, ir.Access{Memory: b.Buffer(false), Elem: tensor.Int64}, b.Int(ir.I32, 0), b.Int(ir.I64, 1))
	if _, err := legalise.SplitInt64(b.Finish()); !errors.Is(err, legalise.ErrLongAtomic) {
		t.Errorf("got %v, want ErrLongAtomic", err)
	}
}

// copyOf returns a kernel that copies count elements, whose place is known to be a multiple of align.
func copyOf(elem tensor.DType, count, align int) *ir.Kernel {
	b := ir.NewBuilder("copy", ir.Threads, ir.Capabilities{})
	from := ir.Access{Memory: b.Buffer(true), Elem: elem, Align: align}
	to := ir.Access{Memory: b.Buffer(false), Elem: elem, Align: align}
	index := b.OpInt(ir.Mul, b.Position(ir.ThreadID, 0), max(count, align))
	b.Store(to, index, b.Load(from, count, index, nil), nil)
	return b.Finish()
}

func TestAlignedCopyOfHalvesConvertsNothing(t *testing.T) {
	for _, p := range []pass{widenAccesses, softenToHalf} {
		k, _ := p.run(copyOf(tensor.Float16, 8, 8))
		counts := map[ir.Op]int{}
		k.Body.Walk(func(in *ir.Instr) { counts[in.Op]++ })
		if counts[ir.Load] != 1 || counts[ir.Store] != 1 || counts[ir.Atomic]+counts[ir.FromHalf]+counts[ir.Select] != 0 {
			t.Errorf("want one load, one store and no conversion in\n%v", k)
		}
	}
}

// The conformance suite has no run that ends inside a word, nor any that copies what it loaded.
func TestCopiesOfEveryLengthAndAlignment(t *testing.T) {
	const threads = 3
	device := without(false, widenAccesses, softenToHalf)
	for _, elem := range []tensor.DType{tensor.Int8, tensor.Uint16, tensor.Float16, tensor.BFloat16} {
		for _, c := range []struct{ count, align int }{{1, 1}, {3, 1}, {1, 2}, {2, 2}, {6, 2}, {3, 4}, {7, 8}} {
			k := copyOf(elem, c.count, c.align)
			k.GroupSize[0] = threads
			from := make([]byte, 64)
			want := slices.Repeat([]byte{0xA5}, len(from))
			got := slices.Clone(want)
			for i := range from {
				from[i] = byte(i*37) &^ 4 // No float16 is NaN, whose payload need not survive.
			}
			for thread := range threads {
				start := elem.Bytes(thread * max(c.count, c.align))
				copy(want[start:], from[start:][:elem.Bytes(c.count)])
			}
			runOnce(t, device, k, from, got)
			if !slices.Equal(got, want) {
				t.Errorf("%v %+v: got %x, want %x", elem, c, got, want)
			}
		}
	}
}

// runOnce runs one group of k, and leaves its results in buffers.
func runOnce(t *testing.T, d backend.Device, k *ir.Kernel, buffers ...[]byte) {
	t.Helper()
	kernels, err := d.Load([]*ir.Kernel{k})
	require.NoError(t, err)
	dispatch := backend.Dispatch{Kernel: kernels[0], Groups: [3]int{1, 1, 1}}
	for _, data := range buffers {
		span := backend.Whole(require.Must(d.Allocate(len(data), backend.OnDevice)))
		require.NoError(t, d.Write(span, data))
		dispatch.Buffers = append(dispatch.Buffers, span)
	}
	recording, err := d.Record([]backend.Command{dispatch})
	require.NoError(t, err)
	require.NoError(t, recording.Run(t.Context()))
	for i, data := range buffers {
		require.NoError(t, d.Read(data, dispatch.Buffers[i]))
	}
}
