// Package vulkan runs kernels on any driver of Vulkan 1.2 or later.
package vulkan

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/weft/weft/internal/backend"
	"github.com/weft/weft/internal/backend/vulkan/vk"
)

// Driver is the Vulkan back end.
type Driver struct {
	// Disable names optional features to do without, separated by commas, as if
	// the driver lacked them. WEFT_VULKAN_DISABLE adds to it.
	Disable string
}

// Name returns "vulkan".
func (Driver) Name() string { return "vulkan" }

// Adapters lists the usable adapters, discrete GPUs first and software last.
func (d Driver) Adapters() ([]backend.Adapter, error) {
	in, err := sharedInstance()
	if err != nil {
		return nil, err
	}
	found, err := d.physicalDevices(in)
	var adapters []backend.Adapter
	for _, p := range found {
		adapters = append(adapters, p.adapter)
	}
	return adapters, err
}

// Open opens an adapter. With options.Debug, what the validation layers find
// comes back as an error from the call that caused it or from a later one.
func (d Driver) Open(index int, options backend.Options) (_ backend.Device, err error) {
	if options.Native != 0 {
		return nil, fmt.Errorf("working in the caller's own VkDevice is %w", backend.ErrUnsupported)
	}
	in, err := sharedInstance()
	if err == nil && options.Debug {
		if in, err = newInstance(true); err == nil {
			defer func() {
				if err != nil {
					in.closeIfDebug()
				}
			}()
		}
	}
	if err != nil {
		return nil, err
	}
	found, err := d.physicalDevices(in)
	if err != nil {
		return nil, err
	}
	if index < 0 || index >= len(found) {
		return nil, fmt.Errorf("there is no Vulkan adapter %d; the last is %d", index, len(found)-1)
	}
	return openDevice(in, found[index])
}

func (d Driver) physicalDevices(in *instance) ([]*physical, error) {
	disabled := strings.FieldsFunc(d.Disable+","+os.Getenv("WEFT_VULKAN_DISABLE"), func(r rune) bool { return r == ',' || r == ' ' })
	handles, result := vk.List(0, func(n *uint32, first *vk.PhysicalDevice) vk.Result {
		return in.api.EnumeratePhysicalDevices(in.handle, n, first)
	})
	if len(handles) == 0 && (result >= 0 || result == vk.ErrorInitializationFailed) {
		return nil, errors.New("no installed Vulkan driver found a device of its own")
	} else if result < 0 {
		return nil, failure(result, "listing adapters")
	}
	var found []*physical
	var reasons []error
	for _, handle := range handles {
		p, err := query(in.api, handle)
		if err != nil {
			reasons = append(reasons, err)
			continue
		}
		if err := p.disable(disabled); err != nil {
			return nil, err
		}
		p.describe()
		found = append(found, p)
	}
	if found == nil {
		return nil, errors.Join(reasons...)
	}
	order := []backend.Kind{backend.Discrete, backend.Integrated, backend.Virtual, backend.Software}
	slices.SortStableFunc(found, func(a, b *physical) int {
		return cmp.Compare(slices.Index(order, a.adapter.Kind), slices.Index(order, b.adapter.Kind))
	})
	return found, nil
}

type instance struct {
	api        *vk.Commands
	handle     vk.Instance
	validation *validation // nil outside the debug mode
}

// sharedInstance lasts as long as the process. Making one starts every driver, which is slow.
var sharedInstance = sync.OnceValues(func() (*instance, error) { return newInstance(false) })

const (
	version12 = 1<<22 | 2<<12
	version13 = 1<<22 | 3<<12
)

func newInstance(debug bool) (*instance, error) {
	api, err := vk.Load(0)
	if err != nil {
		return nil, err
	}
	info := vk.New(vk.InstanceCreateInfo{PApplicationInfo: vk.New(vk.ApplicationInfo{PEngineName: vk.CString("weft"), ApiVersion: version13})})
	var extensions []string
	offered := extensionNames(func(n *uint32, first *vk.ExtensionProperties) vk.Result {
		return api.EnumerateInstanceExtensionProperties(nil, n, first)
	})
	if slices.Contains(offered, vk.KHRPortabilityEnumerationExtensionName) { // MoltenVK is hidden otherwise.
		extensions = append(extensions, vk.KHRPortabilityEnumerationExtensionName)
		info.Flags = vk.InstanceCreateEnumeratePortabilityBitKHR
	}
	if debug {
		extensions = append(extensions, askForValidation(info)...)
	}
	info.EnabledExtensionCount, info.PpEnabledExtensionNames = vk.CStrings(extensions)
	in := &instance{}
	switch result := api.CreateInstance(info, &in.handle); {
	case result == vk.ErrorIncompatibleDriver:
		return nil, errors.New("the Vulkan loader found no driver; install the GPU maker's, or Mesa's (mesa-vulkan-drivers)")
	case result == vk.ErrorLayerNotPresent && debug:
		return nil, ErrNoValidation
	case result < 0:
		return nil, failure(result, "starting Vulkan")
	}
	if in.api, err = vk.Load(in.handle); err == nil && debug {
		if in.validation, err = listen(in); err != nil {
			in.closeIfDebug()
		}
	}
	return in, err
}

func (in *instance) closeIfDebug() {
	if in.validation != nil {
		in.validation.close(in)
		in.api.DestroyInstance(in.handle)
	}
}

func extensionNames(enumerate func(*uint32, *vk.ExtensionProperties) vk.Result) (names []string) {
	list, _ := vk.List(vk.ExtensionProperties{}, enumerate)
	for _, e := range list {
		names = append(names, vk.Text(e.ExtensionName[:]))
	}
	return names
}

// failure returns the error for a result, or nil.
func failure(result vk.Result, doing string) error {
	switch {
	case result >= 0:
		return nil
	case result == vk.ErrorOutOfDeviceMemory, result == vk.ErrorOutOfHostMemory, result == vk.ErrorTooManyObjects:
		return fmt.Errorf("vulkan: %s: %w (%v)", doing, backend.ErrOutOfMemory, result)
	case result == vk.ErrorDeviceLost:
		return fmt.Errorf("vulkan: %s: %w", doing, backend.ErrDeviceLost)
	}
	return fmt.Errorf("vulkan: %s: %v", doing, result)
}
