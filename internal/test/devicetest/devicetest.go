// Package devicetest runs a test on every device.
package devicetest

import (
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/weft/weft/internal/runtime/backend"
	"github.com/weft/weft/internal/runtime/backend/cpu"
	"github.com/weft/weft/internal/runtime/backend/cuda"
	"github.com/weft/weft/internal/runtime/backend/d3d12"
	"github.com/weft/weft/internal/runtime/backend/reference"
	"github.com/weft/weft/internal/runtime/backend/vulkan"
	"github.com/weft/weft/internal/runtime/exec"
)

// Opening a GPU takes long, so the tests of one binary share each device.
var devices = []struct {
	name, missing string
	open          func() (*exec.Device, error)
}{
	{"cpu", "", opener(cpu.Driver{})},
	{"reference", "", opener(reference.Driver{})},
	{"cuda", "needs a GPU", opener(cuda.Driver{})},
	{"vulkan", "needs a Vulkan driver", opener(vulkan.Driver{})},
	{"d3d12", "needs a GPU", opener(d3d12.Driver{})},
}

func opener(driver backend.Driver) func() (*exec.Device, error) {
	return sync.OnceValues(func() (*exec.Device, error) {
		d, err := driver.Open(0, backend.Options{})
		if err != nil {
			return nil, err
		}
		return exec.NewDevice(d), nil
	})
}

// Each runs test once for each device, and skips by name those that the machine
// lacks. WEFT_TEST_DEVICES, such as "cpu,cuda", narrows the list, and makes a missing device a failure.
func Each(t *testing.T, test func(t *testing.T, d *exec.Device)) {
	only := os.Getenv("WEFT_TEST_DEVICES")
	for _, device := range devices {
		if only != "" && !slices.Contains(strings.Split(only, ","), device.name) {
			continue
		}
		if only == "" && device.name == "d3d12" && runtime.GOOS != "windows" {
			continue
		}
		t.Run(device.name, func(t *testing.T) {
			d, err := device.open()
			if err != nil && only == "" && device.missing != "" {
				t.Skipf("%s: %v", device.missing, err)
			} else if err != nil {
				t.Fatal(err)
			}
			test(t, d)
		})
	}
}
