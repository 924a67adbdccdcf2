package cuda

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sync/errgroup"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/runtime/backend"
	"github.com/weft/weft/internal/target/ptx"
	"github.com/weft/weft/internal/test/backendtest"
	"github.com/weft/weft/internal/test/require"
)

func openOrSkip(t testing.TB, driver Driver, options backend.Options) backend.Device {
	if _, err := driver.Adapters(); err != nil {
		t.Skipf("needs a GPU: %v", err)
	}
	d := require.Must(driver.Open(0, options))
	t.Cleanup(func() {
		if err := d.Close(); err != nil {
			t.Error(err)
		}
	})
	return d
}

func TestMissingDriverIsNamed(t *testing.T) {
	_, err := openLibrary("no-such-cuda-library")
	if err == nil || !strings.Contains(err.Error(), "no-such-cuda-library") || !strings.Contains(err.Error(), "version 525") {
		t.Errorf("got %v, want the library's name and the driver that is expected", err)
	}
}

func TestConformance(t *testing.T) {
	for _, arch := range []ptx.Arch{0, ptx.Pascal} {
		t.Run(fmt.Sprint("arch", arch), func(t *testing.T) {
			backendtest.Run(t, openOrSkip(t, Driver{Arch: arch}, backend.Options{}))
		})
	}
}

func TestChainsOfIntegerArithmetic(t *testing.T) {
	backendtest.Chains(t, openOrSkip(t, Driver{}, backend.Options{}))
}

// stepper records a kernel that steps a generator so many times and stores its state at an index.
func stepper(t testing.TB, d backend.Device, turns, index int64, repeats int) (backend.Recording, backend.Span) {
	b := ir.NewBuilder("stepper", ir.Threads, d.Adapter().Caps)
	state := b.For(b.Int(ir.I64, 0), b.Int(ir.I64, turns), b.Int(ir.I64, 1), []*ir.Value{b.Int(ir.U32, 7)}, func(_ *ir.Value, x []*ir.Value) []*ir.Value {
		return []*ir.Value{b.OpInt(ir.Add, b.Mul(x[0], x[0]), 1)}
	})
	b.Store(ir.Access{Memory: b.Buffer(false), Elem: ir.U32.Elem}, b.Int(ir.I64, index), state[0], nil)
	k, m := require.Must(d.Load([]*ir.Kernel{b.Finish()}))[0], require.Must(d.Allocate(4, backend.OnDevice))
	var commands []backend.Command
	for range repeats {
		commands = append(commands, backend.Dispatch{Kernel: k, Buffers: []backend.Span{backend.Whole(m)}, Groups: [3]int{1, 1, 1}})
	}
	r := require.Must(d.Record(commands))
	t.Cleanup(func() { r.Release(); k.Release(); m.Release() })
	return r, backend.Whole(m)
}

func TestCancelledRunReturnsAndLaterWorkFollowsIt(t *testing.T) {
	d := openOrSkip(t, Driver{}, backend.Options{})
	r, state := stepper(t, d, 1<<26, 0, 1)
	spare, got := require.Must(d.Allocate(16, backend.OnDevice)), make([]byte, 4)
	if err := d.Write(state, got); err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Millisecond)
	defer cancel()
	if err := r.Run(ctx); !errors.Is(err, context.DeadlineExceeded) {
		t.Fatalf("got %v, want the context's error", err)
	}
	spare.Release()
	if len(d.(*device).postponed) != 1 {
		t.Error("memory was freed under a running kernel")
	}
	if err := d.Read(got, state); err != nil || bytes.Equal(got, make([]byte, 4)) {
		t.Errorf("read %v, %v: want what the abandoned kernel stores last", got, err)
	}
}

func TestLargeTransfersAreStaged(t *testing.T) {
	d := openOrSkip(t, Driver{}, backend.Options{})
	sent := make([]byte, 3*pieceBytes+12345)
	require.Must(rand.NewChaCha8([32]byte{}).Read(sent))
	m, got := require.Must(d.Allocate(len(sent)+3, backend.OnDevice)), make([]byte, len(sent))
	defer m.Release()
	span := backend.Whole(m).Slice(3, len(sent))
	if err := errors.Join(d.Write(span, sent), d.Read(got, span)); err != nil || !bytes.Equal(got, sent) {
		t.Errorf("the bytes changed on the way: %v", err)
	}
	if err := d.Write(span.Slice(1, len(sent)), sent); err == nil {
		t.Error("a write past the end was taken")
	}
}

func TestNativeContextIsSharedAndLeftOpen(t *testing.T) {
	owner := openOrSkip(t, Driver{}, backend.Options{})
	guest := require.Must(Driver{}.Open(0, backend.Options{Native: owner.Native()}))
	if guest.Native() != owner.Native() {
		t.Error("the device has a context of its own")
	}
	r, _ := stepper(t, owner, 1, 0, 1)
	if err := errors.Join(guest.Close(), r.Run(t.Context())); err != nil {
		t.Error(err)
	}
}

// PyTorch captures in global mode, which forbids much to every other thread.
func TestAnotherLibrarysCaptureIsNotDisturbed(t *testing.T) {
	d := openOrSkip(t, Driver{}, backend.Options{}).(*device)
	const captureGlobal = 0
	var graph uintptr
	err := d.withStream(func(s *stream) error {
		require.Must(0, d.call(cuStreamBeginCapture, s.handle, captureGlobal))
		var other errgroup.Group // This goroutine holds its thread, so that one gets another.
		other.Go(func() error {
			m, err := d.Allocate(4, backend.OnDevice)
			if err != nil {
				return err
			}
			t.Cleanup(m.Release)
			return d.Write(backend.Whole(m), make([]byte, 4))
		})
		return errors.Join(other.Wait(), d.call(cuStreamEndCapture, s.handle, uintptr(unsafe.Pointer(&graph))), d.call(cuGraphDestroy, graph))
	})
	if err != nil {
		t.Error(err)
	}
}

func isChild() bool { return os.Getenv("WEFT_TEST_CHILD") != "" }

// runAgain runs the test in a child process.
func runAgain(t *testing.T, environment ...string) {
	child := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	child.Env = slices.Concat(os.Environ(), environment, []string{"WEFT_TEST_CHILD=1"})
	if output, err := child.CombinedOutput(); err != nil {
		t.Errorf("%v: %v\n%s", environment, err, output)
	}
}

func TestDriverCacheMayBeSharedDamagedOrUnwritable(t *testing.T) {
	d := openOrSkip(t, Driver{}, backend.Options{})
	if isChild() {
		r, state := stepper(t, d, 2, 0, 1)
		got := make([]byte, 4)
		if err := errors.Join(r.Run(t.Context()), d.Read(got, state)); err != nil || binary.LittleEndian.Uint32(got) != 50*50+1 {
			t.Errorf("got %v, %v", got, err)
		}
		return
	}
	cache := t.TempDir()
	var writers sync.WaitGroup
	for range 2 {
		writers.Go(func() { runAgain(t, "CUDA_CACHE_PATH="+cache) })
	}
	writers.Wait()
	entries := require.Must(filepath.Glob(filepath.Join(cache, "*", "*", "*")))
	if len(entries) == 0 {
		t.Fatal("the driver kept nothing")
	}
	for _, damage := range []func([]byte) []byte{
		func(data []byte) []byte { return data[:len(data)/2] },
		func(data []byte) []byte { return make([]byte, len(data)) },
		func(data []byte) []byte { clear(data[len(data)/2:]); return data },
	} {
		for _, entry := range append(entries, filepath.Join(cache, "index")) {
			require.Must(0, os.WriteFile(entry, damage(require.Must(os.ReadFile(entry))), 0o600))
		}
		runAgain(t, "CUDA_CACHE_PATH="+cache)
	}
	runAgain(t, "CUDA_CACHE_PATH="+filepath.Join(entries[0], "under a file"))
}

// A fault ends all use of the GPU by its process, so this test starts one of its own.
func TestFaultLosesTheDevice(t *testing.T) {
	d := openOrSkip(t, Driver{}, backend.Options{})
	if !isChild() {
		runAgain(t)
		return
	}
	r, _ := stepper(t, d, 1, 1<<40, 1)
	if err := r.Run(t.Context()); !errors.Is(err, backend.ErrDeviceLost) || !errors.Is(d.Lost(), backend.ErrDeviceLost) {
		t.Errorf("the run gave %v and the device says %v, want ErrDeviceLost", err, d.Lost())
	}
}

func TestRevisedRecordingRunsTheNewCommands(t *testing.T) {
	d := openOrSkip(t, Driver{}, backend.Options{})
	b := ir.NewBuilder("count", ir.Threads, d.Adapter().Caps)
	b.Atomic(ir.Add, ir.Access{Memory: b.Buffer(false), Elem: ir.I32.Elem}, b.Int(ir.I32, 0), b.Int(ir.I32, 1))
	k, m := require.Must(d.Load([]*ir.Kernel{b.Finish()}))[0], require.Must(d.Allocate(64, backend.OnHost))
	defer k.Release()
	defer m.Release()
	counter := func(i int) backend.Span { return backend.Whole(m).Slice(16*i, 4) }
	commands := func(first, groups, copied int) []backend.Command {
		return []backend.Command{
			backend.Dispatch{Kernel: k, Buffers: []backend.Span{counter(first)}, Groups: [3]int{1, 1, 1}},
			backend.Dispatch{Kernel: k, Buffers: []backend.Span{counter(2)}, Groups: [3]int{groups, 1, 1}},
			backend.Copy{To: counter(3), From: counter(copied)},
		}
	}
	r := require.Must(d.Record(commands(0, 2, 2))).(backend.Revisable)
	defer r.Release()
	for _, c := range [][3]int{{0, 2, 2}, {1, 5, 2}, {0, 0, 2}, {1, 7, 0}, {0, 3, 0}} {
		var want [4]byte
		want[c[0]], want[2] = 1, byte(c[1])
		want[3] = want[c[2]]
		clear(m.Bytes())
		err := errors.Join(r.Revise(commands(c[0], c[1], c[2])), r.Run(t.Context()))
		if got := m.Bytes(); err != nil || [4]byte{got[0], got[16], got[32], got[48]} != want {
			t.Errorf("%v: counted %v, %v; want %v", c, got, err, want)
		}
	}
}

func TestCompilerFailureIsExplained(t *testing.T) {
	d := openOrSkip(t, Driver{}, backend.Options{}).(*device)
	k := &loadedFunction{device: d, program: &ptx.Program{Entry: "f", Text: ".version 6.0\n.target sm_60\n.entry f() { nonsense; }"}}
	if err := d.inContext(k.compile); err == nil || !strings.Contains(err.Error(), "nonsense") || d.Lost() != nil {
		t.Errorf("got %v, want the compiler's own words", err)
	}
}

func BenchmarkRun(b *testing.B) {
	d := openOrSkip(b, Driver{}, backend.Options{})
	for _, kernels := range []int{1, 2, 100} {
		r, _ := stepper(b, d, 1, 0, kernels)
		for name, ctx := range map[string]context.Context{"cancellable": b.Context(), "background": context.Background()} {
			b.Run(fmt.Sprint(kernels, "/", name), func(b *testing.B) {
				for b.Loop() {
					if err := r.Run(ctx); err != nil {
						b.Fatal(err)
					}
				}
			})
		}
	}
}

func BenchmarkTransfer(b *testing.B) {
	d := openOrSkip(b, Driver{}, backend.Options{})
	for _, size := range []int{stagedBytes - 1, stagedBytes, 256 << 20} {
		m, host := require.Must(d.Allocate(size, backend.OnDevice)), make([]byte, size)
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			b.SetBytes(int64(2 * size))
			for b.Loop() {
				if err := errors.Join(d.Write(backend.Whole(m), host), d.Read(host, backend.Whole(m))); err != nil {
					b.Fatal(err)
				}
			}
		})
		m.Release()
	}
}
