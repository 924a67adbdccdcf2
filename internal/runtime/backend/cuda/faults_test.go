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

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/runtime/backend"
	"github.com/weft/weft/tensor"
)

// destroyers pairs each call that makes something with the one that ends it.
var destroyers = map[function]function{
	cuDevicePrimaryCtxRetain: cuDevicePrimaryCtxRelease, cuCtxPushCurrent: cuCtxPopCurrent,
	cuMemAlloc: cuMemFree, cuMemHostAlloc: cuMemFreeHost, cuLibraryLoadData: cuLibraryUnload,
	cuStreamCreate: cuStreamDestroy, cuEventCreate: cuEventDestroy, cuStreamBeginCapture: cuStreamEndCapture,
	cuStreamEndCapture: cuGraphDestroy, cuGraphInstantiateWithFlags: cuGraphExecDestroy,
}

func store[T any](address uintptr, value T) { **(**T)(unsafe.Pointer(&address)) = value }

func load[T any](address uintptr) T { return **(**T)(unsafe.Pointer(&address)) }

// pretendDriver is one card of the given compute capability, which does no work.
func pretendDriver(major int32) func(function, []uintptr) status {
	pinned, node := make([]byte, 2*pieceBytes), uintptr(1)
	return func(f function, args []uintptr) status {
		switch f {
		case cuGetErrorString:
			return 1
		case cuDriverGetVersion:
			store(args[0], int32(overlapVersion))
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
// To whoever polls, launched work seems to go on until someone waits for it.
type saboteur struct {
	driver  func(function, []uintptr) status
	failure status
	cancel  func() // is called when a run polls

	mutex        sync.Mutex
	countdown    int
	failed       function
	previous     function
	isSavingTime bool // the calls under way, but for launching and waiting, are some that a run can do without
	failedToSave bool
	live         map[function]int
	running      bool
	tooSoon      string // what was freed while work was running
}

func ends(f function) bool { return slices.Contains(slices.Collect(maps.Values(destroyers)), f) }

func (s *saboteur) enter(f function, args []uintptr) status {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if f == cuStreamQuery && s.previous == f { // How often a run polls depends on the clock.
		return statusNotReady
	}
	s.previous = f
	if s.countdown--; s.countdown == 0 {
		s.failed = f
		isCaptured := s.live[cuStreamEndCapture] > 0
		isNeeded := !isCaptured && slices.Contains([]function{cuLaunchKernelEx, cuGraphLaunch, cuStreamQuery, cuStreamSynchronize}, f)
		isOptional := f == cuStreamWriteValue32 || s.isSavingTime && !isNeeded
		s.failedToSave = isOptional && !s.failure.isSticky()
	}
	// What ends an object or restores the thread is done all the same, for nothing could try it again.
	restores := f == cuThreadExchangeStreamCaptureMode && load[int32](args[0]) != captureRelaxed
	if s.countdown == 0 && !ends(f) && !restores {
		return s.failure
	}
	switch f {
	case cuGraphLaunch:
		s.running = true
	case cuStreamSynchronize, cuEventSynchronize:
		s.running = false
	case cuStreamWriteValue32:
		return 0
	case cuStreamQuery:
		s.cancel()
		return statusNotReady
	case cuEventQuery:
		if s.running {
			return statusNotReady
		}
	case cuMemFree, cuMemFreeHost, cuLibraryUnload, cuDevicePrimaryCtxRelease:
		if s.running {
			s.tooSoon = symbols[f]
		}
	}
	result := s.driver(f, args)
	if destroyer, makes := destroyers[f]; makes && result == 0 {
		s.live[destroyer]++
	}
	if ends(f) {
		s.live[f]--
	}
	if s.countdown == 0 {
		return s.failure
	}
	return result
}

// leak lets running work end, waits for what a closed device does in the background, and names what is left.
func (s *saboteur) leak() (name string) {
	for range 5000 {
		s.mutex.Lock()
		name, s.running = "", false
		for f, count := range s.live {
			if count != 0 {
				name = symbols[f]
			}
		}
		closed := s.live[cuDevicePrimaryCtxRelease] == 0
		s.mutex.Unlock()
		if closed {
			break
		}
		time.Sleep(time.Millisecond)
	}
	return name
}

// useEverything makes every kind of call, as a caller who releases what it was given.
func useEverything(s *saboteur, host []byte) (d backend.Device, err error) {
	lib, err := initialise(s.enter)
	if err != nil {
		return nil, err
	}
	cards, err := Driver{}.cards(lib)
	if err != nil {
		return nil, err
	}
	if d, err = open(lib, cards[0], 0); err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, d.Close()) }()
	guest, err := open(lib, cards[0], d.Native())
	if err == nil {
		err = guest.Close()
	}
	if err != nil {
		return d, err
	}
	m, err := d.Allocate(len(host), backend.OnDevice)
	if err != nil {
		return d, err
	}
	defer m.Release()
	b := ir.NewBuilder("idle", ir.Threads, d.Adapter().Caps)
	b.Buffer(false)
	b.Local(ir.Shared, d.Adapter().Caps.MaxSharedBytes)
	if d.Adapter().Caps.GroupMatrix {
		tile := ir.TensorMap{Elem: tensor.Float16, Sizes: []int{64, 8}, Strides: []int{1, 64}, Box: []int{64, 8}}
		b.Kernel.Attr = ir.Launch{TensorMaps: []ir.TensorMap{tile}}
	}
	kernels, err := d.Load([]*ir.Kernel{b.Finish()})
	if err != nil {
		return d, err
	}
	defer kernels[0].Release()
	all := backend.Whole(m)
	commands := func(groups int) []backend.Command {
		dispatch := backend.Dispatch{Kernel: kernels[0], Buffers: []backend.Span{all}, Groups: [3]int{groups, 1, 1}}
		dispatch.MayOvertake = true
		return []backend.Command{backend.Timestamp{}, dispatch, dispatch, backend.Copy{To: all.Slice(0, 4), From: all.Slice(4, 4)}}
	}
	r, err := d.Record(commands(1))
	if err != nil {
		return d, err
	}
	defer r.Release()
	single, err := d.Record(commands(1)[1:2])
	if err != nil {
		return d, err
	}
	defer single.Release()
	runSingle := func() error {
		s.isSavingTime = true
		defer func() { s.isSavingTime = false }()
		return single.Run(context.Background())
	}
	s.cancel = func() {}
	abandon := func() error {
		ctx, cancel := context.WithCancel(context.Background())
		defer cancel()
		s.cancel = cancel
		err := r.Run(ctx)
		if _, failed := errors.AsType[*driverError](err); failed {
			return err
		}
		return nil
	}
	for _, step := range []func() error{
		func() error { return d.Write(all, host) },
		runSingle, runSingle, runSingle, // The first takes a signal, and the last makes a graph.
		func() error { return r.(backend.Revisable).Revise(commands(2)) },
		func() error { return r.Run(context.Background()) },
		func() error { _, err := r.Timestamps(); return err },
		func() error { _, err := d.FreeBytes(); return err },
		func() error { return d.Read(host, all) },
		abandon,
		func() error { return d.Read(host[:4], all) },
		abandon, // The device is closed with this one running.
	} {
		if err := step(); err != nil {
			return d, err
		}
	}
	return d, nil
}

// failEachCall returns the functions that it made fail.
func failEachCall(t *testing.T, driver func(function, []uintptr) status, failure status) (failed [functionCount]bool) {
	host := make([]byte, stagedBytes)
	for call := 1; ; call++ {
		s := &saboteur{driver: driver, failure: failure, countdown: call, live: map[function]int{}}
		d, err := useEverything(s, host)
		s.mutex.Lock()
		heard := s.countdown <= 0 // or else the failure, if any, comes after Close has returned
		s.mutex.Unlock()
		leak := s.leak()
		name, lost := symbols[s.failed], d != nil && d.Lost() != nil
		switch {
		case lost:
			if _, err := d.Allocate(1, backend.OnDevice); !errors.Is(err, backend.ErrDeviceLost) || !strings.Contains(err.Error(), name) {
				t.Errorf("after %s lost the device, a call gave %v", name, err)
			}
		case leak != "":
			t.Errorf("when call %d, %s, fails, a %s is missing", call, name, leak)
		case s.tooSoon != "":
			t.Errorf("when call %d, %s, fails, %s comes while a kernel runs", call, name, s.tooSoon)
		}
		// Releasing returns no error, so the calls that it makes may fail unheard.
		quiet := ends(s.failed) || s.failedToSave || slices.Contains([]function{cuCtxPushCurrent, cuThreadExchangeStreamCaptureMode, cuEventQuery}, s.failed)
		if !heard && err != nil || heard && !quiet && (err == nil || !strings.Contains(err.Error(), name)) {
			t.Errorf("call %d, %s: got %v", call, name, err)
		}
		if s.countdown > 0 {
			return failed
		}
		failed[s.failed] = true
	}
}

func TestEachDriverCallMayFail(t *testing.T) {
	const invalidValue, illegalAddress = 1, 700
	t.Run("pretended", func(t *testing.T) {
		for f, failed := range failEachCall(t, pretendDriver(9), invalidValue) {
			isUnused := function(f) == cuStreamWriteValue32 && !hasSignals
			if !failed && !isUnused && function(f) != cuGetErrorString { // That one never succeeds here.
				t.Errorf("%s was never made to fail", symbols[f])
			}
		}
	})
	t.Run("lost", func(t *testing.T) { failEachCall(t, pretendDriver(9), illegalAddress) })
	t.Run("cuda", func(t *testing.T) {
		failEachCall(t, openOrSkip(t, Driver{}, backend.Options{}).(*device).enter, invalidValue)
	})
}
