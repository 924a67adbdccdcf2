package weft_test

import (
	"context"
	"log/slog"
	"testing"
	"time"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/test/require"
	"github.com/weft/weft/internal/test/wefttest"
	"github.com/weft/weft/op"
	"github.com/weft/weft/tensor"
)

func (r rig) expectState(list *weft.CommandList, want weft.ListState) {
	r.Helper()
	if got := list.State(); got != want {
		r.Errorf("the list is %v, want %v", got, want)
	}
}

func (r rig) copier(usage weft.ListUsage, to, from weft.Range) *weft.CommandList {
	list := r.recording(usage)
	require.NoError(r.T, list.Copy(to, from), list.End())
	return list
}

func TestListStates(t *testing.T) {
	eachRig(t, func(r rig) {
		from, to := r.upload(7), r.buffer(4).All()
		list := wefttest.Closing(r.T, must(r.dev.NewCommandList(weft.Reusable)))
		r.expectState(list, weft.Initial)
		wefttest.Refused(r.T, list.Copy(to, from), weft.ErrInvalid, "Initial", "Recording")
		require.NoError(r.T, list.Begin(), list.Copy(to, from))
		wefttest.Refused(r.T, list.Run(r.Context()), weft.ErrInvalid, "Recording", "Executable")
		require.NoError(r.T, list.End())

		var gate weft.Fence
		fence := must(list.Submit(r.Context(), &gate))
		r.expectState(list, weft.Pending)
		wefttest.Refused(r.T, list.Run(r.Context()), weft.ErrInvalid, "Pending")
		for _, err := range []error{list.Reset(), list.Close(), from.Buffer.Close(), errorOf(list.Timestamps())} {
			wefttest.Refused(r.T, err, weft.ErrBusy)
		}
		brief, cancel := context.WithTimeout(r.Context(), time.Millisecond)
		defer cancel()
		wefttest.Refused(r.T, fence.Wait(brief), context.DeadlineExceeded)
		gate.Signal()
		require.NoError(r.T, fence.Wait(r.Context()), fence.Wait(brief))
		r.expectState(list, weft.Executable)
		r.expect(to, 7)

		once := r.copier(weft.OneTime, from, to)
		require.NoError(r.T, once.Run(r.Context()), from.Buffer.Close())
		r.expectState(once, weft.Invalid)
		wefttest.Refused(r.T, list.Run(r.Context()), weft.ErrClosed, "buffer")
		r.expectState(list, weft.Invalid)
		require.NoError(r.T, list.Reset(), list.Begin(), list.End(), list.Run(r.Context()))
	})
}

func TestFenceResets(t *testing.T) {
	var fence weft.Fence
	for range 2 {
		before := fence.Signaled()
		fence.Signal()
		if fence.Signal(); before || !fence.Signaled() || fence.Wait(t.Context()) != nil {
			t.Errorf("signalled before: %t, after: %t", before, fence.Signaled())
		}
		fence.Reset()
	}
}

func TestSubmissionsKeepTheirOrderPastACancelledOne(t *testing.T) {
	r := cpuRig(t)
	a, b, c := r.upload(1), r.upload(2), r.upload(3)
	var gate weft.Fence
	ctx, cancel := context.WithCancel(t.Context())
	cancelled := r.copier(weft.Reusable, a, c)
	must(r.copier(weft.OneTime, b, a).Submit(t.Context(), &gate))
	second := must(cancelled.Submit(ctx))
	third := must(r.copier(weft.OneTime, c, b).Submit(t.Context()))
	cancel()
	wefttest.Refused(t, second.Wait(t.Context()), context.Canceled)
	r.expectState(cancelled, weft.Invalid)
	gate.Signal()
	require.NoError(t, third.Wait(t.Context()))
	r.expect(c, 1)
}

func TestMappedMemoryAndTimestamps(t *testing.T) {
	eachRig(t, func(r rig) {
		for _, kind := range []weft.MemoryKind{weft.HostMemory, weft.SharedMemory} {
			memory := must(r.dev.NewMemory(512, kind))
			staging, result, onDevice := wefttest.Closing(r.T, must(memory.NewBuffer(0, 8))), wefttest.Closing(r.T, must(memory.NewBuffer(256, 8))), r.buffer(8)
			wefttest.Refused(r.T, errorOf(memory.NewBuffer(16, 8)), weft.ErrInvalid, "multiple of 256")
			wefttest.Refused(r.T, errorOf(memory.NewBuffer(256, 257)), weft.ErrInvalid, "outside")
			wefttest.Refused(r.T, errorOf(onDevice.Map()), weft.ErrInvalid, "DeviceMemory")
			require.NoError(r.T, memory.Close())
			copy(must(staging.Map()), tensor.Vector[float32](-1, 2).Bytes())
			abs := r.ready(r.compile(op.Abs{}, descs(f32(2)), f32(2), 0), []weft.Range{onDevice.All()}, result.All())

			list := r.recording(weft.OneTime)
			wefttest.Refused(r.T, list.Copy(onDevice.Slice(2, 4), onDevice.Slice(0, 4)), weft.ErrInvalid, "overlap")
			wefttest.Refused(r.T, list.Copy(onDevice.Slice(4, 4), staging.All()), weft.ErrInvalid, "destination", "at least 8")
			require.NoError(r.T, list.Timestamp(), list.Copy(onDevice.All(), staging.All()), list.Barrier(), list.Dispatch(abs), list.Timestamp(), list.End())
			wefttest.Refused(r.T, errorOf(list.Timestamps()), weft.ErrInvalid, "no submission")
			require.NoError(r.T, list.Run(r.Context()))
			wefttest.Holds(r.T, must(tensor.FromBytes(tensor.Float32, []int{2}, must(result.Map()))), []float64{1, 2}, 2)
			if times := must(list.Timestamps()); len(times) != 2 || times[0] != 0 || times[1] < 0 {
				r.Errorf("got the timestamps %v", times)
			}
		}
	})
}

func TestDebugModeFindsMissingBarriers(t *testing.T) {
	r := cpuRig(t, weft.WithDebug(slog.New(slog.DiscardHandler)))
	a, b, c := r.buffer(64), r.buffer(64), r.buffer(64)
	b.SetName("middle")
	for _, test := range []struct {
		barriers []weft.Range
		to, from weft.Range
		want     string
	}{
		{nil, c.All(), b.All(), `command 1 (Copy) reads bytes 0 to 64 of buffer "middle"`},
		{nil, a.All(), c.All(), "which command 0 (Copy) reads"},
		{[]weft.Range{b.Slice(0, 32), c.All()}, c.All(), b.All(), "which command 0 (Copy) writes"},
		{[]weft.Range{b.Slice(16, 16), b.Slice(0, 16), b.Slice(32, 32)}, c.All(), b.All(), ""},
		{nil, c.All(), a.All(), ""},
	} {
		list := r.recording(weft.OneTime)
		require.NoError(t, list.Copy(b.All(), a.All()))
		for _, ordered := range test.barriers {
			require.NoError(t, list.Barrier(ordered))
		}
		if require.NoError(t, list.Copy(test.to, test.from)); test.want == "" {
			require.NoError(t, list.End(), list.Run(t.Context()))
		} else {
			wefttest.Refused(t, list.End(), weft.ErrInvalid, test.want, "Barrier")
		}
	}
}

func TestAnEmptySliceCopiesNothing(t *testing.T) {
	r := cpuRig(t)
	from, to, list := r.upload(1, 2), r.upload(3, 4), r.recording(weft.OneTime)
	require.NoError(t, list.Copy(to.Buffer.Slice(0, 0), from.Buffer.Slice(0, 0)), list.End(), list.Run(t.Context()))
	r.expect(to, 3, 4)
}
