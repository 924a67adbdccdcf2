package cuda

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
	"unsafe"

	"github.com/weft/weft/internal/backend"
	"github.com/weft/weft/internal/ir"
)

// destroyers pairs each call that makes something with the one that ends it.
var destroyers = map[function]function{
	cuDevicePrimaryCtxRetain: cuDevicePrimaryCtxRelease, cuCtxPushCurrent: cuCtxPopCurrent,
	cuMemAlloc: cuMemFree, cuMemHostAlloc: cuMemFreeHost, cuLibraryLoadData: cuLibraryUnload,
	cuStreamCreate: cuStreamDestroy, cuEventCreate: cuEventDestroy, cuStreamBeginCapture: cuStreamEndCapture,
	cuStreamEndCapture: cuGraphDestroy, cuGraphInstantiateWithFlags: cuGraphExecDestroy,
}

func store[T any](address uintptr, value T) { **(**T)(unsafe.Pointer(&address)) = value }

// pretendDriver is one card of the given compute capability, which does no work.
func pretendDriver(major int32) func(function, []uintptr) status {
	pinned, node := make([]byte, 2*pieceBytes), uintptr(1)
	return func(f function, args []uintptr) status {
		switch f {
		case cuGetErrorString:
			return 1
		case cuDeviceGetCount:
			store(args[0], int32(1))
		case cuDeviceGetAttribute:
			store(args[0], map[uintptr]int32{attributeMajor: major, attributeMostSharedBytes: 99 << 10}[args[1]])
		case cuMemHostAlloc:
			store(args[0], &pinned[0])
		case cuStreamEndCapture:
			store(args[1], node)
		case cuStreamGetCaptureInfo:
			store(args[4], &node)
			store(args[5], node)
		case cuDevicePrimaryCtxRetain, cuMemAlloc, cuLibraryLoadData, cuStreamCreate, cuEventCreate, cuGraphInstantiateWithFlags:
			store(args[0], node)
		}
		return 0
	}
}

// saboteur fails one call to a driver, and counts what has been made and not ended.
type saboteur struct {
	driver  func(function, []uintptr) status
	failure status
	cancel  func() // is called when a run first waits

	mutex     sync.Mutex
	countdown int
	failed    function
	live      map[function]int
}

func (s *saboteur) enter(f function, args []uintptr) status {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	ends := slices.Contains(slices.Collect(maps.Values(destroyers)), f)
	if s.countdown--; s.countdown == 0 {
		s.failed = f
	}
	if s.countdown == 0 && !ends {
		return s.failure
	}
	if f == cuStreamQuery {
		s.cancel()
		return statusNotReady
	}
	result := s.driver(f, args)
	if destroyer, makes := destroyers[f]; makes && result == 0 {
		s.live[destroyer]++
	}
	if ends {
		s.live[f]--
	}
	if s.countdown == 0 {
		return s.failure
	}
	return result
}

// leak waits for what a closed device does in the background, and names what is left.
func (s *saboteur) leak() (name string) {
	for range 1000 {
		s.mutex.Lock()
		name = ""
		for f, count := range s.live {
			if count != 0 {
				name = symbols[f]
			}
		}
		s.mutex.Unlock()
		if name == "" {
			break
		}
		time.Sleep(time.Millisecond)
	}
	return name
}

// useEverything makes every kind of call, as a caller who releases what it was given.
func useEverything(cancelled context.Context, lib *library, host []byte) (d backend.Device, err error) {
	cards, err := Driver{}.cards(lib)
	if err != nil {
		return nil, err
	}
	if d, err = open(lib, cards[0], 0); err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, d.Close()) }()
	m, err := d.Allocate(len(host), backend.OnDevice)
	if err != nil {
		return d, err
	}
	defer m.Release()
	b := ir.NewBuilder("idle", ir.Threads, d.Adapter().Caps)
	b.Buffer(false)
	b.Local(ir.Shared, d.Adapter().Caps.MaxSharedBytes)
	kernels, err := d.Load([]*ir.Kernel{b.Finish()})
	if err != nil {
		return d, err
	}
	defer kernels[0].Release()
	all := backend.Whole(m)
	commands := func(groups int) []backend.Command {
		dispatch := backend.Dispatch{Kernel: kernels[0], Buffers: []backend.Span{all}, Groups: [3]int{groups, 1, 1}}
		return []backend.Command{backend.Timestamp{}, dispatch, backend.Copy{To: all.Slice(0, 4), From: all.Slice(4, 4)}}
	}
	r, err := d.Record(commands(1))
	if err != nil {
		return d, err
	}
	defer r.Release()
	for _, step := range []func() error{
		func() error { return d.Write(all, host) },
		func() error { return r.(backend.Revisable).Revise(commands(2)) },
		func() error { return r.Run(context.Background()) },
		func() error { _, err := r.Timestamps(); return err },
		func() error { _, err := d.FreeBytes(); return err },
		func() error { return d.Read(host, all) },
		func() error {
			var failure *driverError
			if err := r.Run(cancelled); errors.As(err, &failure) {
				return err
			}
			return d.Read(host[:4], all)
		},
	} {
		if err := step(); err != nil {
			return d, err
		}
	}
	return d, nil
}

func failEachCall(t *testing.T, driver func(function, []uintptr) status, failure status) {
	host := make([]byte, stagedBytes)
	for call, clean := 1, false; !clean; call++ {
		ctx, cancel := context.WithCancel(t.Context())
		s := &saboteur{driver: driver, failure: failure, cancel: cancel, countdown: call, live: map[function]int{}}
		d, err := useEverything(ctx, &library{enter: s.enter, version: overlapVersion}, host)
		if failure.isSticky() && d != nil && d.Lost() != nil {
			if _, err := d.Allocate(1, backend.OnDevice); !errors.Is(err, backend.ErrDeviceLost) || !strings.Contains(err.Error(), symbols[s.failed]) {
				t.Errorf("after %s lost the device, a call gave %v", symbols[s.failed], err)
			}
		} else if name := s.leak(); name != "" {
			t.Errorf("when call %d, %s, fails, a %s is missing", call, symbols[s.failed], name)
		}
		// Releasing returns no error, so the calls that it makes may fail unheard.
		quiet := slices.Contains(append(slices.Collect(maps.Values(destroyers)), cuCtxPushCurrent, cuEventQuery), s.failed)
		if clean = s.countdown > 0; clean && err != nil || !clean && !quiet && (err == nil || !strings.Contains(err.Error(), symbols[s.failed])) {
			t.Errorf("call %d, %s: got %v", call, symbols[s.failed], err)
		}
	}
}

func TestEachDriverCallMayFail(t *testing.T) {
	const invalidValue, illegalAddress = 1, 700
	t.Run("pretended", func(t *testing.T) { failEachCall(t, pretendDriver(9), invalidValue) })
	t.Run("lost", func(t *testing.T) { failEachCall(t, pretendDriver(9), illegalAddress) })
	t.Run("cuda", func(t *testing.T) {
		failEachCall(t, openOrSkip(t, Driver{}, backend.Options{}).(*device).enter, invalidValue)
	})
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
