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

	"github.com/weft/weft/internal/runtime/backend"
	"github.com/weft/weft/internal/runtime/backend/vulkan/vk"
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
func (d Driver) Open(index int, options backend.Options) (backend.Device, error) {
	if options.Native != 0 {
		return nil, fmt.Errorf("working in the caller's own VkDevice is %w", backend.ErrUnsupported)
	}
	in, err := sharedInstance()
	if err == nil && options.Debug {
		in, err = newInstance(in.api.Of(0), true)
	}
	if err != nil {
		return nil, err
	}
	return d.openIn(in, index)
}

// openIn gives a debug instance to the device, or else closes it.
func (d Driver) openIn(in *instance, index int) (_ backend.Device, err error) {
	defer func() {
		if err != nil {
			in.closeIfDebug()
		}
	}()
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
		p, err := query(in.api, handle, disabled)
		if _, skip := errors.AsType[unusable](err); skip {
			reasons = append(reasons, err)
			continue
		} else if err != nil { // Going on would give this adapter's number to another.
			return nil, err
		}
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
var sharedInstance = sync.OnceValues(func() (*instance, error) {
	loader, err := vk.Load()
	if err != nil {
		return nil, err
	}
	return newInstance(loader, false)
})

const (
	version10 = 1 << 22
	version12 = 1<<22 | 2<<12
	version13 = 1<<22 | 3<<12
)

// unusable is the error for a loader or an adapter that lacks what weft needs.
type unusable struct{ error }

func checkVersion(subject string, version uint32) error {
	if version < version12 {
		return unusable{fmt.Errorf("%s has Vulkan %d.%d, and 1.2 is needed", subject, version>>22, version>>12&0x3ff)}
	}
	return nil
}

// checkLoader refuses an old loader, which lacks commands that a new driver has.
func checkLoader(loader *vk.Commands) error {
	var version uint32
	if result := loader.EnumerateInstanceVersion(&version); result == vk.ErrorIncompatibleDriver { // The command came with 1.1.
		version = version10
	} else if result < 0 {
		return failure(result, "starting Vulkan")
	}
	return checkVersion("the Vulkan loader", version)
}

func newInstance(loader *vk.Commands, debug bool) (*instance, error) {
	if err := checkLoader(loader); err != nil {
		return nil, err
	}
	offered, err := extensionNames(func(n *uint32, first *vk.ExtensionProperties) vk.Result {
		return loader.EnumerateInstanceExtensionProperties(nil, n, first)
	})
	if err != nil {
		return nil, err
	}
	info := vk.New(vk.InstanceCreateInfo{PApplicationInfo: vk.New(vk.ApplicationInfo{PEngineName: vk.CString("weft"), ApiVersion: version13})})
	var extensions []string
	if slices.Contains(offered, vk.KHRPortabilityEnumerationExtensionName) { // MoltenVK is hidden otherwise.
		extensions = append(extensions, vk.KHRPortabilityEnumerationExtensionName)
		info.Flags = vk.InstanceCreateEnumeratePortabilityBitKHR
	}
	if debug {
		extensions = append(extensions, askForValidation(info)...)
	}
	info.EnabledExtensionCount, info.PpEnabledExtensionNames = vk.CStrings(extensions)
	in := &instance{}
	switch result := loader.CreateInstance(info, &in.handle); {
	case result == vk.ErrorIncompatibleDriver:
		return nil, errors.New("the Vulkan loader found no driver; install the GPU maker's, or Mesa's (mesa-vulkan-drivers)")
	case result == vk.ErrorLayerNotPresent && debug:
		return nil, ErrNoValidation
	case result < 0:
		return nil, failure(result, "starting Vulkan")
	}
	if in.api = loader.Of(in.handle); debug {
		if in.validation, err = listen(in); err != nil {
			in.closeIfDebug()
			return nil, err
		}
	}
	return in, nil
}

func (in *instance) closeIfDebug() {
	if in.validation != nil {
		in.validation.close(in)
		in.api.DestroyInstance(in.handle)
	}
}

func extensionNames(enumerate func(*uint32, *vk.ExtensionProperties) vk.Result) (names []string, err error) {
	list, result := vk.List(vk.ExtensionProperties{}, enumerate)
	for _, e := range list {
		names = append(names, vk.Text(e.ExtensionName[:]))
	}
	return names, failure(result, "listing extensions")
}

// failure returns the error for a result, or nil.
func failure(result vk.Result, doing string) error {
	switch {
	case result >= 0:
		return nil
	case result == vk.ErrorOutOfDeviceMemory, result == vk.ErrorOutOfHostMemory, result == vk.ErrorTooManyObjects, result == vk.ErrorMemoryMapFailed:
		return fmt.Errorf("vulkan: %s: %w (%v)", doing, backend.ErrOutOfMemory, result)
	case result == vk.ErrorDeviceLost:
		return fmt.Errorf("vulkan: %s: %w", doing, backend.ErrDeviceLost)
	}
	return fmt.Errorf("vulkan: %s: %v", doing, result)
}
