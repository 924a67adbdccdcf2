package vulkan

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"unsafe"

	"github.com/weft/weft/internal/runtime/backend/vulkan/vk"
)

// ErrNoValidation is what opening a device in the debug mode gives without the layers.
var ErrNoValidation = errors.New("the debug mode needs VK_LAYER_KHRONOS_validation; install vulkan-validationlayers or the Vulkan SDK")

// validation collects what the validation layers say.
type validation struct {
	messenger vk.DebugUtilsMessengerEXT
	mutex     sync.Mutex
	messages  []string
}

// Callbacks are few and never freed, so one serves all instances. It finds its
// validation through listeners, which also keeps that alive.
var (
	listeners sync.Map
	callback  = sync.OnceValue(func() uintptr {
		return vk.NewCallback(func(_, _ uintptr, data *vk.DebugUtilsMessengerCallbackDataEXT, key unsafe.Pointer) uintptr {
			if listener, ok := listeners.Load(key); ok {
				listener.(*validation).note(vk.GoString(data.PMessage))
			}
			return 0
		})
	})
)

// askForValidation adds the layer to info, and returns the extensions that go with it.
func askForValidation(info *vk.InstanceCreateInfo) []string {
	info.EnabledLayerCount, info.PpEnabledLayerNames = vk.CStrings([]string{"VK_LAYER_KHRONOS_validation"})
	vk.Extend(info, vk.ValidationFeaturesEXT{
		EnabledValidationFeatureCount: 1,
		PEnabledValidationFeatures:    new(uint32(vk.ValidationFeatureEnableSynchronizationValidationEXT)),
	})
	return []string{vk.EXTDebugUtilsExtensionName, vk.EXTValidationFeaturesExtensionName}
}

func listen(in *instance) (*validation, error) {
	v := &validation{}
	listeners.Store(unsafe.Pointer(v), v)
	return v, failure(in.api.CreateDebugUtilsMessengerEXT(in.handle, vk.New(vk.DebugUtilsMessengerCreateInfoEXT{
		MessageSeverity: vk.DebugUtilsMessageSeverityWarningBitEXT | vk.DebugUtilsMessageSeverityErrorBitEXT,
		MessageType:     vk.DebugUtilsMessageTypeValidationBitEXT,
		PfnUserCallback: callback(),
		PUserData:       unsafe.Pointer(v),
	}), &v.messenger), "listening to the validation layers")
}

func (v *validation) note(message string) {
	const enough = 8
	if strings.Contains(message, "vkGetDeviceProcAddr") { // weft never calls it. A loader older than the layers does, wrongly.
		return
	}
	v.mutex.Lock()
	defer v.mutex.Unlock()
	if len(v.messages) < enough {
		v.messages = append(v.messages, message)
	}
}

// take returns what was said since the last call. v may be nil.
func (v *validation) take() error {
	if v == nil {
		return nil
	}
	v.mutex.Lock()
	defer v.mutex.Unlock()
	if v.messages == nil {
		return nil
	}
	defer func() { v.messages = nil }()
	return fmt.Errorf("vulkan validation: %s", strings.Join(v.messages, "\n"))
}

func (v *validation) close(in *instance) {
	in.api.DestroyDebugUtilsMessengerEXT(in.handle, v.messenger)
	listeners.Delete(unsafe.Pointer(v))
}
