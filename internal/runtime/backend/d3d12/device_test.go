//go:build windows || vkd3d

package d3d12

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"flag"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/runtime/backend"
	"github.com/weft/weft/internal/test/backendtest"
	"github.com/weft/weft/internal/test/require"
)

var thorough = flag.Bool("thorough", false, "test vectors too")

func open(t *testing.T) *device {
	t.Helper()
	d := require.Must(Driver{}.Open(0, backend.Options{})).(*device)
	t.Cleanup(func() { require.NoError(t, d.Close()) })
	return d
}

func TestConformance(t *testing.T) {
	d := open(t)
	t.Logf("%s, %+v", d.adapter.Name, d.target)
	options := backendtest.Options{Lanes: []int{1}, FlushesSubnormals: true, NoLongAtomics: true}
	if *thorough {
		options.Lanes = nil
	}
	options.Run(t, d)
}

func allocate(t *testing.T, d *device, size int) backend.Span {
	m := require.Must(d.Allocate(size, backend.OnDevice))
	t.Cleanup(m.Release)
	require.NoError(t, d.Write(backend.Whole(m), make([]byte, size)))
	return backend.Whole(m)
}

func wordsOf(t *testing.T, d *device, span backend.Span) []uint32 {
	data := make([]byte, span.Size)
	require.NoError(t, d.Read(data, span))
	words := make([]uint32, span.Size/4)
	require.Must(binary.Decode(data, binary.LittleEndian, words))
	return words
}

func build(t *testing.T, d *device, body func(b *ir.Builder)) backend.Kernel {
	b := ir.NewBuilder(t.Name(), ir.Threads, d.adapter.Caps)
	body(b)
	k := require.Must(d.Load([]*ir.Kernel{b.Finish()}))[0]
	t.Cleanup(k.Release)
	return k
}

func run(ctx context.Context, d *device, commands ...backend.Command) error {
	r, err := d.Record(commands)
	if err != nil {
		return err
	}
	defer r.Release()
	return r.Run(ctx)
}

func wordsIn(b *ir.Builder) ir.Access { return ir.Access{Memory: b.Buffer(false), Elem: ir.I32.Elem} }

var once = [3]int{1, 1, 1}

func TestGridsAndGroupsPastTheLimits(t *testing.T) {
	const groups, depth = 70000, 65
	d := open(t)
	k := build(t, d, func(b *ir.Builder) {
		b.Kernel.GroupSize = [3]int{1, 2, depth}
		isLast := b.Both(b.OpInt(ir.Eq, b.Position(ir.ThreadID, 1), 1), b.OpInt(ir.Eq, b.Position(ir.ThreadID, 2), depth-1))
		group := b.Position(ir.GroupID, 1)
		b.Store(wordsIn(b), group, b.Add(group, b.Position(ir.GroupCount, 1)), isLast)
	})
	out := allocate(t, d, 4*groups)
	require.NoError(t, run(t.Context(), d, backend.Dispatch{Kernel: k, Buffers: []backend.Span{out}, Groups: [3]int{1, groups, 1}}))
	for i, got := range wordsOf(t, d, out) {
		if int(got) != i+groups {
			t.Fatalf("group %d wrote %d", i, got)
		}
	}
}

func TestTheMostBuffers(t *testing.T) {
	d := open(t)
	most := d.adapter.Caps.MaxBuffers
	out := allocate(t, d, 16*most)
	var buffers []backend.Span
	k := build(t, d, func(b *ir.Builder) {
		for i := range most {
			at := wordsIn(b)
			// A loop, as it takes one buffer more on a driver that cuts them.
			b.Each(b.Int(ir.I32, 0), b.Int(ir.I32, 4), 1, func(j *ir.Value) { b.Store(at, j, b.OpInt(ir.Add, j, 4*i), nil) })
			buffers = append(buffers, out.Slice(16*i, 16))
		}
	})
	require.NoError(t, run(t.Context(), d, backend.Dispatch{Kernel: k, Buffers: buffers, Groups: once}))
	for i, got := range wordsOf(t, d, out) {
		if int(got) != i {
			t.Fatalf("word %d is %d", i, got)
		}
	}
}

func TestLongCopyWithinOneResource(t *testing.T) {
	const size = 9<<20 + 3 // more than is staged or bounced at once
	d := open(t)
	span := allocate(t, d, 2*size)
	data := bytes.Repeat([]byte("0123456"), size)[:size]
	require.NoError(t, d.Write(span, data))
	require.NoError(t, run(t.Context(), d, backend.Copy{To: span.Slice(size, size), From: span.Slice(0, size)}))
	got := make([]byte, size)
	require.NoError(t, d.Read(got, span.Slice(size, size)))
	if !bytes.Equal(got, data) {
		t.Error("the copy differs")
	}
}

// churn is a kernel whose threads take so many turns, and then add 1 to a word.
func churn(t *testing.T, d *device, turns int64) backend.Kernel {
	return build(t, d, func(b *ir.Builder) {
		zero := b.Int(ir.I32, 0)
		odd := b.For(zero, b.Int(ir.I32, turns), b.Int(ir.I32, 1), []*ir.Value{b.Position(ir.GroupID, 0)}, func(_ *ir.Value, x []*ir.Value) []*ir.Value {
			return []*ir.Value{b.OpInt(ir.Or, b.Mul(x[0], b.OpInt(ir.Shr, x[0], 3)), 1)}
		})[0]
		b.Atomic(ir.Add, wordsIn(b), zero, b.Convert(b.OpInt(ir.Ne, odd, 0), ir.I32.Elem))
	})
}

func TestALongRunIsCutAndCanBeCancelled(t *testing.T) {
	const groups = 1 << 30
	d := open(t)
	count := allocate(t, d, 16)
	ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
	defer cancel()
	err := run(ctx, d, backend.Dispatch{Kernel: churn(t, d, 20000), Buffers: []backend.Span{count}, Groups: [3]int{groups, 1, 1}})
	if done := wordsOf(t, d, count)[0]; !errors.Is(err, context.DeadlineExceeded) || done == 0 || done >= groups {
		t.Errorf("it ended with %v after %d groups", err, done)
	}
}

func TestALoopIsFinishedOrReported(t *testing.T) {
	d := open(t)
	err := run(t.Context(), d, backend.Dispatch{Kernel: churn(t, d, 70000), Buffers: []backend.Span{allocate(t, d, 16)}, Groups: once})
	if errors.Is(err, backend.ErrUnsupported) != d.target.CutsLoops || err != nil && !d.target.CutsLoops {
		t.Errorf("with %+v the error is %v", d.target, err)
	}
}

func TestSpansAreChecked(t *testing.T) {
	d := open(t)
	span := allocate(t, d, 32)
	for want, err := range map[string]error{
		"33 bytes do not fit": d.Write(span, make([]byte, 33)),
		"lie outside":         d.Read(nil, span.Slice(16, 32)),
		"another Direct3D 12": d.Read(nil, allocate(t, open(t), 32)),
		"32 bytes do not fit": run(t.Context(), d, backend.Copy{To: span.Slice(16, 16), From: span}),
		"no multiple of 16":   run(t.Context(), d, backend.Dispatch{Kernel: churn(t, d, 1), Buffers: []backend.Span{span.Slice(4, 8)}, Groups: once}),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestElementsThatNoViewCanHaveAreRefused(t *testing.T) {
	_, err := open(t).loadContainer(backend.Container{Bindings: []backend.ContainerBinding{{Class: 'u', Stride: 2052}}})
	if !errors.Is(err, backend.ErrUnsupported) || !strings.Contains(err.Error(), "2052 bytes") {
		t.Errorf("got %v", err)
	}
}

func TestFreedBlocksAreGivenBack(t *testing.T) {
	d := open(t)
	before := len(d.allocator.blocks)
	var memories []backend.Memory
	for _, size := range append(slices.Repeat([]int{blockBytes / 2}, 5), 2*blockBytes) {
		memories = append(memories, require.Must(d.Allocate(size, backend.OnDevice)))
	}
	for _, m := range memories {
		m.Release()
	}
	if left := len(d.allocator.blocks) - before; left != 1 {
		t.Errorf("%d blocks are left, and one is to be kept", left)
	}
}
