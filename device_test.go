package weft_test

import (
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/runtime/backend"
	"github.com/weft/weft/internal/runtime/drivers"
	"github.com/weft/weft/internal/runtime/exec"
	"github.com/weft/weft/internal/runtime/lifetime"
	"github.com/weft/weft/internal/test/require"
	"github.com/weft/weft/internal/test/wefttest"
	"github.com/weft/weft/op"
	"github.com/weft/weft/tensor"
)

func TestOpenChoosesAndExplains(t *testing.T) {
	t.Setenv("WEFT_DEVICE", "")
	adapters, missing := weft.Adapters()
	if best := wefttest.Open(t, "").Adapter(); best.ID != adapters[0].ID || best.Kind == weft.Software {
		t.Errorf("opened %v of %v", best, adapters)
	}
	for name, why := range missing {
		wefttest.Refused(t, errorOf(weft.Open(weft.WithAdapter(name))), weft.ErrNoAdapter, name, why.Error())
	}
	t.Setenv("WEFT_DEVICE", "reference")
	if got := []string{wefttest.Open(t, "").Adapter().ID, wefttest.Open(t, "cpu").Adapter().ID}; !slices.Equal(got, []string{"reference:0", "cpu:0"}) {
		t.Errorf("opened %v", got)
	}
	t.Setenv("WEFT_DEVICE", "cpu:3")
	wefttest.Refused(t, errorOf(weft.Open()), weft.ErrNoAdapter, "WEFT_DEVICE", "cpu:3", "cpu:0")
	wefttest.Refused(t, errorOf(weft.Open(weft.WithAdapter("gpu"))), weft.ErrNoAdapter, `"gpu"`, "cuda, vulkan, d3d12, cpu, reference")
	wefttest.Refused(t, errorOf(weft.Open(weft.WithThreads(-1))), weft.ErrInvalid, "threads")
	wefttest.Refused(t, errorOf(weft.Open(weft.WithAdapter("cpu"), weft.WithCUDAContext(1))), weft.ErrInvalid, "CUDA context")
}

func TestFeatureLevels(t *testing.T) {
	wefttest.Refused(t, errorOf(weft.Open(weft.WithMinLevel(weft.Level4_0), weft.WithMaxLevel(weft.Level3_1))), weft.ErrUnsupported, "4_0", "3_1")
	wefttest.Refused(t, errorOf(weft.Open(weft.WithMinLevel(0x7000))), weft.ErrUnsupported, "6_4")
	wefttest.Refused(t, errorOf(weft.Open(weft.WithMaxLevel(0x1234))), weft.ErrInvalid, "0x1234")

	full, capped := wefttest.Open(t, "cpu", weft.WithMinLevel(weft.Level6_4)), wefttest.Open(t, "cpu", weft.WithMaxLevel(weft.Level2_1))
	levels := []weft.FeatureLevel{full.FeatureLevel(), capped.FeatureLevel(), capped.HighestLevel(weft.Level1_0, weft.Level5_0, weft.Level2_0), capped.HighestLevel(weft.Level3_0)}
	if !slices.Equal(levels, []weft.FeatureLevel{weft.Level6_4, weft.Level2_1, weft.Level2_0, 0}) {
		t.Errorf("got the levels %v", levels)
	}
	if !full.Supports(tensor.Int4) || !full.Supports(tensor.BFloat16) || capped.Supports(tensor.Int64) || !capped.Supports(tensor.Float16) || full.Supports(0) {
		t.Error("a device supports the wrong types")
	}
	for needed, c := range map[string]struct {
		op   op.Operator
		desc tensor.Desc
	}{
		"5_1": {op.Gelu{}, f32(1, 1, 2, 2)},
		"3_0": {op.Abs{}, f32(1, 1, 1, 1, 1, 2)},
		"4_1": {op.Identity{}, tensor.Describe(tensor.Int64, 1, 1, 2, 2)},
	} {
		wefttest.Refused(t, errorOf(capped.NewOperator(c.op, descs(c.desc), descs(c.desc))), weft.ErrUnsupported, "capped at level 2_1", "needs level "+needed)
		require.NoError(t, errorOf(full.NewOperator(c.op, descs(c.desc), descs(c.desc))))
	}
}

func TestChildrenOutliveTheirDevice(t *testing.T) {
	eachRig(t, func(r rig) {
		x, uploaded := r.upload(-4), must(r.dev.Upload(tensor.Vector[int8](5)))
		list := r.list(r.ready(r.compile(op.Abs{}, descs(f32(1)), f32(1), 0), []weft.Range{x}, x))
		r.dev.SetName("main")
		require.NoError(r.T, r.dev.RemovedReason(), r.dev.Close(), list.Run(r.Context()))
		r.expect(x, 4)
		wefttest.Holds(r.T, uploaded, []float64{5}, 1)
		wefttest.Refused(r.T, r.dev.Close(), weft.ErrClosed, `"main"`)
		wefttest.Refused(r.T, errorOf(r.dev.NewBuffer(4, weft.DeviceMemory)), weft.ErrClosed)
		require.NoError(r.T, uploaded.Close())
		wefttest.Refused(r.T, errors.Join(uploaded.Close(), errorOf(uploaded.Host())), weft.ErrClosed, "tensor int8[1]")
		if list.Device() != r.dev {
			r.Error("the list has another device")
		}
	})
}

func TestFailedAllocationLeavesTheDeviceUsable(t *testing.T) {
	eachRig(t, func(r rig) {
		wefttest.Refused(r.T, errorOf(r.dev.NewBuffer(1<<47, weft.DeviceMemory)), weft.ErrOutOfMemory, "140737488355328")
		wefttest.Refused(r.T, errorOf(r.dev.NewBuffer(-1, weft.DeviceMemory)), weft.ErrInvalid, "-1")
		wefttest.Refused(r.T, errorOf(r.dev.NewTensor(tensor.Float32, tensor.Dynamic)), weft.ErrInvalid, "fixed")
		r.expect(r.upload(1), 1)
	})
}

func TestMemoryBudget(t *testing.T) {
	const budget = 1 << 20
	eachRig(t, func(r rig) {
		large := r.buffer(budget - 100)
		wefttest.Refused(r.T, errorOf(r.dev.NewBuffer(200, weft.HostMemory)), weft.ErrOutOfMemory, "200 bytes", "100 of the budget")
		wefttest.Refused(r.T, errorOf(r.dev.NewTensor(tensor.Float32, 1000)), weft.ErrOutOfMemory)
		require.NoError(r.T, large.Close())
		if free := must(r.dev.FreeBytes()); free != budget {
			r.Errorf("%d bytes are free after the failures, want all %d", free, budget)
		}
		copied := r.buffer(8).All()
		require.NoError(r.T, r.copier(weft.OneTime, copied, r.upload(1, 2)).Run(r.Context()))
		r.expect(r.once(wefttest.Closing(r.T, must(r.dev.CompileGraph(r.negatedSum(10, 20), 0))), weft.Range{}, copied), -11, -22)
	}, weft.WithMemoryBudget(budget))
}

// losable is a back end's device that a test can lose.
type losable struct {
	backend.Device
	reason error
	closed bool
}

func (d *losable) Lost() error  { return d.reason }
func (d *losable) Close() error { d.closed = true; return d.Device.Close() }

func TestLostDeviceGivesItsReasonAndStillCloses(t *testing.T) {
	adapter := must(drivers.All().Choose("reference"))
	hardware := &losable{Device: must(adapter.Open(backend.Options{}))}
	r := rig{t, (*weft.Device)(lifetime.NewDevice(adapter, exec.NewDevice(hardware), 0, nil))}
	to, from := r.upload(1), r.upload(2)
	list := r.copier(weft.Reusable, to, from)
	hardware.reason = fmt.Errorf("%w: unplugged", weft.ErrDeviceLost)
	for _, err := range []error{r.dev.RemovedReason(), list.Run(t.Context()), to.Buffer.Read(0, nil), errorOf(r.dev.NewInitializer())} {
		wefttest.Refused(t, err, weft.ErrDeviceLost, "unplugged")
	}
	require.NoError(t, r.dev.Close(), to.Buffer.Close(), from.Buffer.Close())
	early := hardware.closed
	if require.NoError(t, list.Close()); early || !hardware.closed {
		t.Errorf("the back end's device was closed before its last child: %t, and after it: %t", early, hardware.closed)
	}
}

func TestOpenInACallersContext(t *testing.T) {
	eachRig(t, func(r rig) {
		name, handle := r.dev.Adapter().Backend, r.dev.NativeHandle()
		if hasDriver := name != "cpu" && name != "reference"; hasDriver != (handle != 0) {
			r.Errorf("the native handle is %#x", handle)
		}
		if name == "cuda" {
			guest := rig{r.T, wefttest.Open(r.T, "", weft.WithCUDAContext(handle))}
			if guest.expect(guest.once(guest.compile(op.Abs{}, descs(f32(1)), f32(1), 0), guest.upload(-2)), 2); guest.dev.NativeHandle() != handle {
				r.Error("the device works in another context")
			}
		}
	})
}

type lineWriter chan string

func (w lineWriter) Write(line []byte) (int, error) { w <- string(line); return len(line), nil }

func TestDebugModeReportsAForgottenClose(t *testing.T) {
	lines := make(lineWriter, 10)
	dev := wefttest.Open(t, "cpu", weft.WithDebug(slog.New(slog.NewTextHandler(lines, nil))))
	require.NoError(t, must(dev.NewBuffer(4, weft.DeviceMemory)).Close())
	must(dev.NewBuffer(4, weft.DeviceMemory)).SetName("forgotten")
	runtime.GC()
	select {
	case line := <-lines:
		if !strings.Contains(line, "never closed") || !strings.Contains(line, "forgotten") {
			t.Errorf("got %s", line)
		}
	case <-time.After(time.Minute):
		t.Error("nothing was reported")
	}
}

func TestManyGoroutinesShareAnOperator(t *testing.T) {
	eachRig(t, func(r rig) {
		compiled := wefttest.Closing(r.T, must(r.dev.CompileGraph(r.negatedSum(10, 20), 0)))
		setup, table := r.tables(compiled)
		require.NoError(r.T, r.list(setup).Run(r.Context()))
		var group sync.WaitGroup
		for i := range 16 {
			output := r.buffer(8).All()
			require.NoError(r.T, table.BindInputs(weft.Range{}, r.upload(float32(i), 0)), table.BindOutputs(output))
			list := r.list(table)
			group.Go(func() {
				for done := 0; done < 4; runtime.Gosched() {
					if i == 0 && compiled.Evict() == nil {
						if err := compiled.MakeResident(); err != nil {
							panic(err) // The others would wait for ever.
						}
					}
					if err := list.Run(r.Context()); err == nil {
						done++
					} else if !strings.Contains(err.Error(), "is evicted") {
						r.Error(err)
						return
					}
				}
				r.expect(output, float32(-10-i), -20)
			})
		}
		group.Wait()
	})
}
