package cuda

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"
	"unsafe"
	"weak"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/runtime/backend"
	"github.com/weft/weft/internal/test/require"
)

func openPretended(enter func(function, []uintptr) status) backend.Device {
	lib := require.Must(initialise(enter))
	return require.Must(open(lib, require.Must(Driver{}.cards(lib))[0], 0))
}

func TestMemoryOfACancelledRunIsThereToAllocateOnceItEnds(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	s := &saboteur{driver: pretendDriver(9), cancel: cancel, live: map[function]int{}}
	d := openPretended(s.enter)
	r, m := require.Must(d.Record([]backend.Command{backend.Timestamp{}})), require.Must(d.Allocate(1, backend.OnDevice))
	if err := r.Run(ctx); !errors.Is(err, context.Canceled) {
		t.Fatal(err)
	}
	m.Release()
	s.running = false
	if require.Must(d.Allocate(1, backend.OnDevice)); s.live[cuMemFree] != 1 || s.tooSoon != "" {
		t.Errorf("%d memories are held, want only the new one", s.live[cuMemFree])
	}
}

func TestCloseLeavesNothingToDoInTheCallersContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	s := &saboteur{driver: pretendDriver(9), cancel: cancel, live: map[function]int{}}
	lib := require.Must(initialise(s.enter))
	d := require.Must(open(lib, require.Must(Driver{}.cards(lib))[0], 1))
	r := require.Must(d.Record([]backend.Command{backend.Timestamp{}}))
	if err := r.Run(ctx); !errors.Is(err, context.Canceled) {
		t.Fatal(err)
	}
	r.Release()
	time.AfterFunc(20*time.Millisecond, func() { s.enter(cuStreamSynchronize, nil) })
	require.Must(0, d.Close())
	if name := s.leak(); name != "" {
		t.Errorf("a %s is still to come", name)
	}
}

func TestWrittenBytesLiveUntilTheCopyHasEnded(t *testing.T) {
	var bytes weak.Pointer[byte]
	driver := pretendDriver(9)
	d := openPretended(func(f function, args []uintptr) status {
		if f == cuStreamSynchronize {
			if runtime.GC(); bytes.Value() == nil {
				t.Error("the bytes were collected while the driver could still read them")
			}
		}
		return driver(f, args)
	})
	to, from := backend.Whole(require.Must(d.Allocate(4096, backend.OnDevice))), make([]byte, 4096)
	bytes = weak.Make(&from[0])
	require.Must(0, d.Write(to, from))
}

func TestMisalignedBufferIsRefused(t *testing.T) {
	d := openPretended(pretendDriver(9))
	b := ir.NewBuilder("idle", ir.Threads, d.Adapter().Caps)
	b.Buffer(false)
	k, span := require.Must(d.Load([]*ir.Kernel{b.Finish()}))[0], backend.Whole(require.Must(d.Allocate(32, backend.OnDevice))).Slice(4, 16)
	_, err := d.Record([]backend.Command{backend.Dispatch{Kernel: k, Buffers: []backend.Span{span}, Groups: [3]int{1, 1, 1}}})
	if err == nil || !strings.Contains(err.Error(), "buffer 0 starts at byte 4") {
		t.Errorf("got %v", err)
	}
}

func TestOldCardIsNamed(t *testing.T) {
	if _, err := (Driver{}).cards(&library{enter: pretendDriver(5)}); err == nil || !strings.Contains(err.Error(), "5.0; expected 6.0") {
		t.Errorf("got %v", err)
	}
}

// The figures are sizeof and offsetof in CUDA 12's cuda.h.
func TestStructsMatchTheHeader(t *testing.T) {
	var (
		config    launchConfig
		attribute launchAttribute
		node      kernelNodeParams
	)
	got := []uintptr{
		unsafe.Sizeof(config), unsafe.Offsetof(config.stream), unsafe.Offsetof(config.attributeCount),
		unsafe.Sizeof(attribute), unsafe.Offsetof(attribute.value), unsafe.Sizeof(node), unsafe.Offsetof(node.params),
	}
	if want := []uintptr{56, 32, 48, 72, 8, 72, 40}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
