package vulkan

import (
	"errors"
	"maps"
	"math"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"unsafe"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/runtime/backend"
	"github.com/weft/weft/internal/runtime/backend/vulkan/vk"
	"github.com/weft/weft/internal/test/require"
)

// argument returns the pointer among an intercepted call's arguments.
func argument[T any](args []uintptr, i int) *T { return *(**T)(unsafe.Pointer(&args[i])) }

// after changes what a command leaves in its arguments.
func after(name string, change func(args []uintptr)) vk.Interceptor {
	return func(command string, args []uintptr, proceed func() uintptr) uintptr {
		result := proceed()
		if command == name {
			change(args)
		}
		return result
	}
}

// fallible returns the commands that give a result.
func fallible() map[string]bool {
	commands := map[string]bool{}
	for method := range reflect.TypeFor[*vk.Commands]().Methods() {
		if method.Type.NumOut() == 1 && method.Type.Out(0) == reflect.TypeFor[vk.Result]() {
			commands[method.Name] = true
		}
	}
	return commands
}

// saboteur fails one call of those that can, and counts the objects that are alive.
type saboteur struct {
	mutex     sync.Mutex
	countdown int
	result    vk.Result
	failed    string
	alive     map[string]int
}

func newSaboteur(call int, result vk.Result) *saboteur {
	return &saboteur{countdown: call, result: result, alive: map[string]int{}}
}

func (s *saboteur) intercept(command string, args []uintptr, proceed func() uintptr) uintptr {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if command == "WaitSemaphores" {
		args[2] = math.MaxInt // Without polling, the calls are the same each time.
	}
	if fallible()[command] {
		if s.countdown--; s.countdown == 0 {
			s.failed = command
		}
	}
	// A lost device still takes work and ends it, and says each time that it is lost.
	onQueue := slices.Contains([]string{"QueueSubmit", "WaitSemaphores", "DeviceWaitIdle"}, command)
	switch {
	case s.failed != "" && s.result == vk.ErrorDeviceLost && onQueue:
		proceed()
		return uintptr(s.result)
	case s.countdown == 0 && fallible()[command]:
		if strings.HasPrefix(command, "Create") || command == "AllocateMemory" {
			*argument[uintptr](args, len(args)-1) = 0xbad // Outputs are undefined after a failure.
		} else if command == "EnumeratePhysicalDevices" {
			*argument[uint32](args, 1) = math.MaxUint32
		}
		return uintptr(s.result)
	}
	result := proceed()
	kind := strings.NewReplacer("CreateComputePipelines", "Pipeline", "Create", "", "Destroy", "", "Allocate", "", "Free", "").Replace(command)
	switch {
	case (strings.HasPrefix(command, "Create") || command == "AllocateMemory") && vk.Result(result) >= 0:
		s.alive[kind]++
	case command == "DestroyDevice", command == "DestroyInstance", (strings.HasPrefix(command, "Destroy") || command == "FreeMemory") && args[1] != 0:
		s.alive[kind]--
	}
	return result
}

// exercise makes every kind of call, and stops at the first error.
func exercise(t *testing.T, d *device) error {
	m, err := d.Allocate(8, backend.OnDevice)
	if err != nil {
		return err
	}
	defer m.Release()
	span := backend.Whole(m)
	if err := d.Write(span, []byte{1, 0, 0, 0, 3, 0, 0, 0}); err != nil {
		return err
	}
	kernels, err := d.Load([]*ir.Kernel{scramble(d).Finish()})
	if err != nil {
		return err
	}
	defer kernels[0].Release()
	r, err := d.Record([]backend.Command{backend.Timestamp{}, backend.Dispatch{Kernel: kernels[0], Buffers: []backend.Span{span}, Groups: once}})
	if err != nil {
		return err
	}
	defer r.Release()
	if err := r.Run(t.Context()); err != nil {
		return err
	}
	if _, err := r.Timestamps(); err != nil {
		return err
	}
	got := make([]byte, 8)
	if err = d.Read(got, span); err == nil && got[4] != 3*3+7 {
		t.Errorf("the kernel gave %v", got)
	}
	return err
}

// session goes from making an instance to destroying it. It returns the first error.
func session(t *testing.T, loader *vk.Commands, disable string, debug bool) error {
	in, err := newInstance(loader, debug)
	if err != nil {
		return err
	} else if !debug {
		defer in.api.DestroyInstance(in.handle)
	}
	defer func() { require.NoError(t, in.validation.take()) }()
	d, err := Driver{Disable: disable}.openIn(in, 0)
	if err != nil {
		return err
	}
	if err = exercise(t, d.(*device)); err != nil {
		// The device stays usable, or stays lost.
		if again := exercise(t, d.(*device)); !errors.Is(again, d.Lost()) || errors.Is(err, backend.ErrDeviceLost) != (again != nil) {
			t.Errorf("after %v, the next use gives %v", err, again)
		}
	}
	require.NoError(t, d.Close())
	return err
}

func TestEveryDriverCallCanFail(t *testing.T) {
	healthy := open(t, "")
	debug, untried := healthy.instance.validation != nil, fallible()
	for _, c := range []struct {
		disable string
		result  vk.Result
		want    error
	}{{"addresses,mapping,probes", vk.ErrorOutOfHostMemory, backend.ErrOutOfMemory}, {"mapping", vk.ErrorDeviceLost, backend.ErrDeviceLost}} {
		harmless := []string{"", "DeviceWaitIdle", "GetPipelineCacheData"} // Close gets by without these.
		if c.result != vk.ErrorDeviceLost {
			harmless = append(harmless, "CreateBuffer", "AllocateMemory", "BindBufferMemory", "MapMemory") // It tries again with less.
		}
		for call := 1; ; call++ {
			s := newSaboteur(call, c.result)
			err := session(t, healthy.api.Of(0).Through(s.intercept), c.disable, debug)
			if !errors.Is(err, c.want) && (err != nil || !slices.Contains(harmless, s.failed)) {
				t.Errorf("call %d, %s, gave %v and the error is %v", call, s.failed, c.result, err)
			}
			if maps.DeleteFunc(s.alive, func(_ string, count int) bool { return count == 0 }); len(s.alive) > 0 {
				t.Errorf("call %d, %s, gave %v and left %v", call, s.failed, c.result, s.alive)
			}
			if delete(untried, s.failed); s.failed == "" {
				break
			}
		}
	}
	for command, applies := range map[string]bool{
		"FlushMappedMemoryRanges": false, "InvalidateMappedMemoryRanges": false, "GetPipelineExecutableStatisticsKHR": false,
		"SignalSemaphore": false, "CreateDebugUtilsMessengerEXT": debug, "GetSemaphoreCounterValue": healthy.adapter.Kind == backend.Software,
		"GetPhysicalDeviceCooperativeMatrixPropertiesKHR": healthy.cooperative.CooperativeMatrix != 0,
	} {
		if !applies {
			delete(untried, command)
		}
	}
	if len(untried) > 0 {
		t.Errorf("these never failed: %v", untried)
	}
}

func TestLostDeviceStaysLost(t *testing.T) {
	d := open(t, "")
	span := allocate(t, d, 8, 1, 2)
	r, err := record(t, d, scramble(d), once, span)
	require.NoError(t, err)
	d.api = d.api.Through(newSaboteur(1, vk.ErrorDeviceLost).intercept)
	run := r.Run(t.Context())
	_, allocation := d.Allocate(1, backend.OnDevice)
	_, load := d.Load(nil)
	_, recording := d.Record(nil)
	_, free := d.FreeBytes()
	_, times := r.Timestamps()
	for i, err := range []error{run, d.Lost(), allocation, load, recording, free, times, r.Run(t.Context()), d.Write(span, []byte{1}), d.Read([]byte{1}, span)} {
		if !errors.Is(err, backend.ErrDeviceLost) {
			t.Errorf("call %d gave %v", i, err)
		}
	}
}

// A wait on a lost device may return success.
func TestResetUnderARunIsALoss(t *testing.T) {
	d := open(t, "")
	d.adapter.Kind = backend.Software // It sleeps at once, as a GPU's long wait does.
	r, err := record(t, d, scramble(d), once, allocate(t, d, 8, 1, 2))
	require.NoError(t, err)
	d.api = d.api.Through(after("GetSemaphoreCounterValue", func(args []uintptr) { *argument[uint64](args, 2) = math.MaxUint64 }))
	if err := r.Run(t.Context()); !errors.Is(err, backend.ErrDeviceLost) || d.Lost() == nil {
		t.Errorf("the run gave %v", err)
	}
}

func TestOldLoaderIsNamed(t *testing.T) {
	loader := open(t, "").api.Of(0)
	for version, old := range map[string]vk.Interceptor{
		"1.0": newSaboteur(1, vk.ErrorIncompatibleDriver).intercept, // as a missing command gives
		"1.1": after("EnumerateInstanceVersion", func(args []uintptr) { *argument[uint32](args, 0) = 1<<22 | 1<<12 | 130 }),
	} {
		if _, err := newInstance(loader.Through(old), false); err == nil || !strings.Contains(err.Error(), "loader has Vulkan "+version) {
			t.Errorf("a loader of %s gives %v", version, err)
		}
	}
}
