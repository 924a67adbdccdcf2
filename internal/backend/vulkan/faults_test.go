package vulkan

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/weft/weft/internal/backend"
	"github.com/weft/weft/internal/backend/vulkan/vk"
	"github.com/weft/weft/internal/ir"
)

// saboteur fails one call of those that can, and counts the objects that are alive.
type saboteur struct {
	mutex     sync.Mutex
	countdown int
	result    vk.Result
	failed    string
	alive     map[string]int
}

func (s *saboteur) intercept(command string, args []uintptr, proceed func() uintptr) uintptr {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	begins := func(prefixes ...string) bool {
		return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(command, prefix) })
	}
	if begins("Create", "Allocate", "Bind", "Map", "Begin", "End", "Reset", "Queue", "Wait", "DeviceWait", "GetQuery", "GetPipelineCache") {
		if s.countdown--; s.countdown == 0 {
			s.failed = command
			return uintptr(s.result)
		}
	}
	result := proceed()
	kind := strings.NewReplacer("CreateComputePipelines", "Pipeline", "Create", "", "Destroy", "", "Allocate", "", "Free", "").Replace(command)
	switch {
	case begins("Create", "AllocateMemory") && vk.Result(result) >= 0:
		s.alive[kind]++
	case command == "DestroyDevice", begins("Destroy", "FreeMemory") && args[1] != 0:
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

func TestEveryDriverCallCanFail(t *testing.T) {
	const driver = "addresses,mapping" // which take the most calls
	in := open(t, "").instance
	failed := map[string]bool{}
	for turn := 1; ; turn++ {
		s := &saboteur{countdown: turn, result: vk.ErrorOutOfHostMemory, alive: map[string]int{}}
		found, err := Driver{Disable: driver}.physicalDevices(in)
		must(t, err)
		found[0].adapter.Kind = backend.Software // It does not poll, so its calls can be counted.
		d, err := openDevice(&instance{api: in.api.Through(s.intercept), handle: in.handle}, found[0])
		if err == nil {
			if err = exercise(t, d.(*device)); err != nil {
				must(t, exercise(t, d.(*device))) // The device stays usable.
			}
			must(t, d.Close())
		}
		// Allocation tries again with less, and Close gets by.
		harmless := []string{"", "CreateBuffer", "AllocateMemory", "BindBufferMemory", "MapMemory", "DeviceWaitIdle", "GetPipelineCacheData"}
		if !errors.Is(err, backend.ErrOutOfMemory) && (err != nil || !slices.Contains(harmless, s.failed)) {
			t.Errorf("call %d, %s, failed and the error is %v", turn, s.failed, err)
		}
		for kind, count := range s.alive {
			if count != 0 {
				t.Errorf("call %d, %s, failed and left %d of %s", turn, s.failed, count, kind)
			}
		}
		if err := in.validation.take(); err != nil {
			t.Errorf("call %d, %s, failed: %v", turn, s.failed, err)
		}
		if s.failed == "" {
			break
		}
		failed[s.failed] = true
	}
	if len(failed) < 20 {
		t.Errorf("only these failed: %v", failed)
	}
}

func TestLostDeviceStaysLost(t *testing.T) {
	d := open(t, "")
	span := allocate(t, d, 8, 1, 2)
	r, err := record(t, d, scramble(d), once, span)
	must(t, err)
	d.api = d.api.Through((&saboteur{countdown: 1, result: vk.ErrorDeviceLost, alive: map[string]int{}}).intercept)
	run := r.Run(t.Context())
	_, allocation := d.Allocate(1, backend.OnDevice)
	_, load := d.Load(nil)
	_, recording := d.Record(nil)
	_, free := d.FreeBytes()
	for i, err := range []error{run, d.Lost(), allocation, load, recording, free, r.Run(t.Context()), d.Write(span, []byte{1}), d.Read([]byte{1}, span)} {
		if !errors.Is(err, backend.ErrDeviceLost) {
			t.Errorf("call %d gave %v", i, err)
		}
	}
}

func TestBadCacheDoesNoHarm(t *testing.T) {
	folder := t.TempDir()
	for _, variable := range []string{"XDG_CACHE_HOME", "HOME", "LocalAppData"} {
		t.Setenv(variable, folder)
	}
	var path string
	use := func(name string) {
		t.Run(name, func(t *testing.T) {
			d := open(t, "")
			must(t, exercise(t, d))
			path, d.cache.size = d.cache.path, 0 // lavapipe's cache never grows, and would not be saved
		})
	}
	if use("empty"); path == "" {
		t.Skip("needs a Vulkan driver")
	}
	saved := readSealed(path)
	if saved == nil {
		t.Fatal("no cache was saved")
	}
	use("warm")
	must(t, os.Truncate(path, int64(len(saved))))
	if readSealed(path) != nil {
		t.Error("a file that was cut short is taken")
	}
	use("cut short")
	must(t, os.RemoveAll(filepath.Dir(path)))
	must(t, os.WriteFile(filepath.Dir(path), nil, 0o400))
	use("unwritable")
}

func TestCacheOfManyWritersIsWholeOrIgnored(t *testing.T) {
	path := filepath.Join(t.TempDir(), "cache")
	var writers sync.WaitGroup
	for i := range 4 {
		writers.Go(func() {
			for range 20 {
				_ = writeSealed(path, bytes.Repeat([]byte{byte(i)}, 50000*(i+1)))
				if got := readSealed(path); got != nil && !bytes.Equal(got, bytes.Repeat(got[:1], 50000*int(got[0]+1))) {
					t.Error("a mixture was taken")
				}
			}
		})
	}
	writers.Wait()
}
