package reliability

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/runtime/backend"
	"github.com/weft/weft/internal/runtime/drivers"
	"github.com/weft/weft/internal/runtime/exec"
	"github.com/weft/weft/internal/runtime/lifetime"
	"github.com/weft/weft/internal/test/devicetest"
	"github.com/weft/weft/internal/test/require"
	"github.com/weft/weft/internal/test/wefttest"
)

var errInjected = fmt.Errorf("injected failure: %w", weft.ErrOutOfMemory)

// ledger is a back end's device that counts what is held of it, and can make one call fail.
type ledger struct {
	backend.Device // under a budget, which counts the bytes
	calls, failAt  atomic.Int64
	held           atomic.Int64 // kernels and recordings

	loads            atomic.Int64 // calls of Load
	allocationFailed atomic.Bool
}

const ledgerBytes = 1 << 30

// newLedger returns a new device on top of a shared one. Closing it leaves the shared one open.
func newLedger(t *testing.T, shared *exec.Device) (*weft.Device, *ledger) {
	l := &ledger{Device: drivers.WithBudget(unbounded{shared.Device}, ledgerBytes)}
	var device backend.Device = l
	if host, ok := shared.Device.(backend.HostDevice); ok {
		device = hostLedger{l, host}
	}
	adapter := require.Must(drivers.All().Choose(path.Base(t.Name())))
	return (*weft.Device)(lifetime.NewDevice(adapter, exec.NewDevice(device), 0, nil)), l
}

// unbounded hides the hardware's free memory, so that the budget reports its own.
type unbounded struct{ backend.Device }

func (unbounded) FreeBytes() (int64, error) { return 0, nil }
func (unbounded) Close() error              { return nil }

type hostLedger struct {
	*ledger
	host backend.HostDevice
}

func (l hostLedger) Wrap(data []byte) backend.Memory { return l.host.Wrap(data) }

func (l *ledger) bytes() int64 { return ledgerBytes - require.Must(l.FreeBytes()) }

func call[T any](l *ledger, real func() (T, error)) (none T, err error) {
	if l.calls.Add(1) == l.failAt.Load() {
		return none, errInjected
	}
	return real()
}

func (l *ledger) try(real func() error) error {
	return errorOf(call(l, func() (bool, error) { return true, real() }))
}

func (l *ledger) Allocate(bytes int, place backend.Place) (backend.Memory, error) {
	memory, err := call(l, func() (backend.Memory, error) { return l.Device.Allocate(bytes, place) })
	if err != nil {
		l.allocationFailed.Store(true)
	}
	return memory, err
}

func (l *ledger) Write(to backend.Span, from []byte) error {
	return l.try(func() error { return l.Device.Write(to, from) })
}

func (l *ledger) Read(to []byte, from backend.Span) error {
	return l.try(func() error { return l.Device.Read(to, from) })
}

type heldKernel struct {
	backend.Kernel
	ledger *ledger
}

func (k heldKernel) Release() { k.ledger.held.Add(-1); k.Kernel.Release() }

func (l *ledger) Load(sources []*ir.Kernel) ([]backend.Kernel, error) {
	l.loads.Add(1)
	kernels, err := call(l, func() ([]backend.Kernel, error) { return l.Device.Load(sources) })
	for i, k := range kernels {
		kernels[i] = heldKernel{k, l}
		l.held.Add(1)
	}
	return kernels, err
}

func realKernels(commands []backend.Command) []backend.Command {
	commands = slices.Clone(commands)
	for i, command := range commands {
		if dispatch, ok := command.(backend.Dispatch); ok {
			dispatch.Kernel = dispatch.Kernel.(heldKernel).Kernel
			commands[i] = dispatch
		}
	}
	return commands
}

type heldRecording struct {
	backend.Recording
	ledger *ledger
}

func (r heldRecording) Release() { r.ledger.held.Add(-1); r.Recording.Release() }

func (r heldRecording) Run(ctx context.Context) error {
	return r.ledger.try(func() error { return r.Recording.Run(ctx) })
}

func (r heldRecording) Timestamps() ([]time.Duration, error) {
	return call(r.ledger, r.Recording.Timestamps)
}

type heldRevisable struct{ heldRecording }

func (r heldRevisable) Revise(commands []backend.Command) error {
	return r.ledger.try(func() error { return r.Recording.(backend.Revisable).Revise(realKernels(commands)) })
}

func (l *ledger) Record(commands []backend.Command) (backend.Recording, error) {
	recording, err := call(l, func() (backend.Recording, error) { return l.Device.Record(realKernels(commands)) })
	if err != nil {
		return nil, err
	}
	l.held.Add(1)
	if _, ok := recording.(backend.Revisable); ok {
		return heldRevisable{heldRecording{recording, l}}, nil
	}
	return heldRecording{recording, l}, nil
}

func TestEveryFailedCallIsAnErrorAndLeaksNothing(t *testing.T) {
	for name, work := range map[string]func(context.Context, *weft.Device) error{"model": useModel, "loop": useLoop, "operator": useOperator, "kernel": useKernel} {
		t.Run(name, func(t *testing.T) {
			devicetest.Each(t, func(t *testing.T, shared *exec.Device) {
				for n := int64(1); ; n++ {
					dev, l := newLedger(t, shared)
					l.failAt.Store(n)
					err := work(t.Context(), dev)
					reached := l.calls.Load() >= n
					if !reached || err == nil && l.allocationFailed.Load() {
						// A failed allocation is tried again once spare memory is freed, so the work may succeed.
						require.NoError(t, err)
					} else {
						wefttest.Refused(t, err, errInjected)
					}
					if require.NoError(t, dev.Close()); l.bytes() != 0 || l.held.Load() != 0 {
						t.Errorf("after call %d failed with %v, %d bytes and %d kernels or recordings are left", n, err, l.bytes(), l.held.Load())
					}
					if !reached {
						t.Log(l.calls.Load(), "calls")
						return
					}
				}
			})
		})
	}
}

func TestAModelOutlivesAFailedRun(t *testing.T) {
	devicetest.Each(t, func(t *testing.T, shared *exec.Device) {
		dev, l := newLedger(t, shared)
		model, in := load(t, wefttest.Closing(t, dev), encoder), tokens(1, 3)
		want := require.Must(require.Must(load(t, dev, encoder).Run(t.Context(), in))["y"].Float64s())
		// Each attempt gets one call further than the last, from the first compilation on.
		for n := int64(1); ; n++ {
			l.failAt.Store(l.calls.Load() + n)
			got, err := model.Run(t.Context(), in)
			if err == nil {
				wefttest.Holds(t, got["y"], want, 1, 3, 8)
				return
			} else if !errors.Is(err, errInjected) {
				t.Fatal(err)
			}
		}
	})
}
