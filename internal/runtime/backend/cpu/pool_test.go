package cpu

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/runtime/backend"
	"github.com/weft/weft/tensor"
)

func open(t testing.TB, driver Driver, threads int) backend.HostDevice {
	t.Helper()
	d, err := driver.Open(0, backend.Options{Threads: threads})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = d.Close() })
	return d.(backend.HostDevice)
}

func record(t testing.TB, d backend.HostDevice, k *ir.Kernel, items, cost int, buffers ...[]byte) backend.Recording {
	t.Helper()
	loaded, err := d.Load([]*ir.Kernel{k})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(loaded[0].Release)
	dispatch := backend.Dispatch{Kernel: loaded[0], Groups: [3]int{items, 1, 1}, ItemCost: cost}
	for _, b := range buffers {
		dispatch.Buffers = append(dispatch.Buffers, backend.Whole(d.Wrap(b)))
	}
	r, err := d.Record([]backend.Command{dispatch})
	if err != nil {
		t.Fatal(err)
	}
	return r
}

// increment adds one to the byte of each work item.
func increment() *ir.Kernel {
	b := ir.NewBuilder("increment", ir.Range, ir.Capabilities{})
	at := ir.Access{Memory: b.Buffer(false), Elem: tensor.Uint8}
	begin, end := b.Chunk(tensor.Int64)
	b.Each(begin, end, 1, func(i *ir.Value) { b.Store(at, i, b.OpInt(ir.Add, b.Load(at, 1, i, nil), 1), nil) })
	return b.Finish()
}

func endless() *ir.Kernel {
	b := ir.NewBuilder("endless", ir.Range, ir.Capabilities{})
	b.While(nil, func([]*ir.Value) (*ir.Value, []*ir.Value) { return b.Bits(ir.Bool, 1), nil })
	return b.Finish()
}

func TestConcurrentRunsDoEachItemOnce(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(4))
	d := open(t, Driver{}, 1)
	d.(*device).pool.close()
	d.(*device).pool = newPool(4) // Open would give no more threads than there are cores.
	const runs = 50
	var callers sync.WaitGroup
	for _, items := range []int{1, 2, 3, 31, 1000, 4099} {
		counts := make([]byte, items)
		r := record(t, d, increment(), items, 10_000, counts)
		callers.Go(func() {
			for range runs {
				if err := r.Run(t.Context()); err != nil {
					t.Error(err)
				}
			}
			for i, n := range counts {
				if n != runs {
					t.Errorf("item %d of %d was done %d times in %d runs", i, items, n, runs)
					return
				}
			}
		})
	}
	callers.Wait()
}

func TestAnEndlessKernelLetsTheCollectorRunAndIsCancelled(t *testing.T) {
	for _, driver := range []Driver{{}, {Interpret: true}} {
		r := record(t, open(t, driver, 2), endless(), 2, 1e6)
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(10*time.Millisecond, func() { runtime.GC(); cancel() })
		if err := r.Run(ctx); !errors.Is(err, context.Canceled) {
			t.Errorf("%+v: got %v, want the cancellation", driver, err)
		}
	}
}

func TestARunAllocatesNothing(t *testing.T) {
	r := record(t, open(t, Driver{}, 2), increment(), 1000, 1000, make([]byte, 1000))
	if n := testing.AllocsPerRun(20, func() { _ = r.Run(t.Context()) }); n != 0 && len(targets) > 0 {
		t.Errorf("a run made %v allocations", n)
	}
}

func TestNoMoreThreadsThanCores(t *testing.T) {
	cores := runtime.NumCPU()
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(4 * cores))
	for _, asked := range []int{0, 2 * cores} {
		if got := open(t, Driver{}, asked).(*device).pool.threads; got != cores {
			t.Errorf("asked for %d threads, and got %d on %d cores", asked, got, cores)
		}
	}
}

func TestIdleWorkersSleep(t *testing.T) {
	d := open(t, Driver{}, 2)
	if err := record(t, d, increment(), 1000, 1000, make([]byte, 1000)).Run(t.Context()); err != nil {
		t.Fatal(err)
	}
	p := d.(*device).pool
	for deadline := time.Now().Add(time.Minute); int(p.asleep.Load()) != p.threads-1; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("a worker is still awake")
		}
	}
}

func TestTooMuchMemoryIsAnError(t *testing.T) {
	if _, err := open(t, Driver{}, 1).Allocate(1<<60, backend.OnDevice); !errors.Is(err, backend.ErrOutOfMemory) {
		t.Errorf("got %v, want ErrOutOfMemory", err)
	}
}
