package reliability

import (
	"fmt"
	"math/rand/v2"
	"os"
	"runtime"
	"runtime/debug"
	"strings"
	"testing"
	"time"

	"github.com/weft/weft/internal/runtime/backend"
	"github.com/weft/weft/internal/runtime/exec"
	"github.com/weft/weft/internal/test/devicetest"
	"github.com/weft/weft/internal/test/require"
	"github.com/weft/weft/internal/test/wefttest"
	"github.com/weft/weft/onnx"
)

// usage is what the process and its device hold. Resident, Code and Threads are known only on Linux.
type usage struct{ Heap, Resident, Code, Threads, Goroutines, Device, Objects int64 }

func measure(l *ledger) usage {
	runtime.GC()
	debug.FreeOSMemory()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	u := usage{Heap: int64(stats.HeapAlloc), Goroutines: int64(runtime.NumGoroutine()), Device: l.bytes(), Objects: l.held.Load()}
	status, _ := os.ReadFile("/proc/self/status")
	for line := range strings.Lines(string(status)) {
		if _, err := fmt.Sscanf(line, "VmRSS: %d", &u.Resident); err == nil {
			u.Resident *= 1024
		}
		_, _ = fmt.Sscanf(line, "Threads: %d", &u.Threads)
	}
	mappings, _ := os.ReadFile("/proc/self/maps")
	for line := range strings.Lines(string(mappings)) {
		var start, end int64
		if _, err := fmt.Sscanf(line, "%x-%x r-xp", &start, &end); err == nil && len(strings.Fields(line)) == 5 { // It has no file.
			u.Code += end - start
		}
	}
	return u
}

// expectFlat calls work count times, and compares the end with the point where a fifth was done.
// The drivers' allocators level off in steps, but a leak goes on. So resident memory gets further rounds to be flat in.
func expectFlat(t *testing.T, l *ledger, count int, work func()) {
	const rounds = 3
	warmUp := count/5 + 1
	for range warmUp {
		work()
	}
	before := measure(l)
	spareThreads := int64(runtime.GOMAXPROCS(0)) + 4
	for range rounds {
		for range count - warmUp {
			work()
		}
		after := measure(l)
		t.Logf("%d times\nbefore %+v\nafter  %+v", count, before, after)
		// The collector moves a little; what weft counts itself must not.
		if after.Heap > before.Heap+256<<10 || after.Code > before.Code+256<<10 ||
			after.Threads > before.Threads+spareThreads || after.Goroutines > before.Goroutines+2 ||
			after.Device > before.Device || after.Objects > before.Objects+4 {
			t.Fatal("usage grew")
		}
		if after.Resident <= before.Resident+16<<20 {
			return
		}
		before = after
	}
	t.Error("resident memory grew in every round")
}

// length is how often to repeat something: little on a software GPU, which is slow.
func length(d *exec.Device, short, full int) int {
	if *long {
		short = full
	}
	if d.Adapter().Kind == backend.Software {
		return max(short/50, 5)
	}
	return short
}

func TestChangingShapesLeaveMemoryFlat(t *testing.T) {
	devicetest.Each(t, func(t *testing.T, shared *exec.Device) {
		dev, l := newLedger(t, shared)
		model, random := load(t, wefttest.Closing(t, dev), encoder), rand.New(rand.NewPCG(1, 2))
		run := func(in inputs) {
			task := &task{}
			runOnDevice(t.Context(), task, model, in)
			require.NoError(t, task.end())
		}
		batches, lengths := 1, 4
		if *long && shared.Adapter().Kind != backend.Software {
			batches, lengths = 4, 32
		}
		var shapes []inputs
		for i := range batches * lengths { // Each class of sizes gets its kernels once.
			shapes = append(shapes, tokens(1+i/lengths, 1+i%lengths))
			run(shapes[i])
		}
		expectFlat(t, l, length(shared, 3000, 100_000), func() { run(shapes[random.IntN(len(shapes))]) })
	})
}

func TestLoadingAndClosingLeavesMemoryFlat(t *testing.T) {
	devicetest.Each(t, func(t *testing.T, shared *exec.Device) {
		dev, l := newLedger(t, shared)
		wefttest.Closing(t, dev)
		expectFlat(t, l, length(shared, 25, 1000), func() {
			model := require.Must(onnx.Load(dev, encoder))
			require.NoError(t, errorOf(model.Run(t.Context(), tokens(1, 3))), model.Close())
		})
	})
}

func TestAForgottenModelIsFreed(t *testing.T) {
	devicetest.Each(t, func(t *testing.T, shared *exec.Device) {
		dev, l := newLedger(t, shared)
		runOnDevice(t.Context(), &task{}, require.Must(onnx.Load(dev, counter)), turns(2))
		if l.bytes() == 0 {
			t.Fatal("the model held nothing")
		}
		for attempt := 0; l.bytes() != 0 || l.held.Load() != 0; attempt++ {
			if runtime.GC(); attempt == 500 {
				t.Fatalf("%d bytes and %d kernels or recordings are left", l.bytes(), l.held.Load())
			}
			time.Sleep(10 * time.Millisecond)
		}
	})
}
