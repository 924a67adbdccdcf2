package vulkan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/weft/weft/internal/runtime/backend"
	"github.com/weft/weft/internal/runtime/backend/vulkan/vk"
	"github.com/weft/weft/internal/target/spirv"
)

// physical is what an adapter offers. A struct of an extension that it lacks is zero.
type physical struct {
	handle            vk.PhysicalDevice
	properties        vk.PhysicalDeviceProperties
	limits            *vk.PhysicalDeviceLimits
	limits11          *vk.PhysicalDeviceVulkan11Properties
	limits12          *vk.PhysicalDeviceVulkan12Properties
	sizeLimits        *vk.PhysicalDeviceSubgroupSizeControlProperties
	bufferLimits      *vk.PhysicalDeviceMaintenance4Properties
	dotLimits         *vk.PhysicalDeviceShaderIntegerDotProductProperties
	memory            vk.PhysicalDeviceMemoryProperties
	processors        uint32
	warpsPerProcessor uint32 // if it is NVIDIA's
	matrices          []vk.CooperativeMatrixPropertiesKHR

	family        uint32 // of the queue
	timestampBits uint32

	// The chain that the query filled is the one that the device is made with.
	extensions  []string
	features    *vk.PhysicalDeviceFeatures2
	features11  *vk.PhysicalDeviceVulkan11Features
	features12  *vk.PhysicalDeviceVulkan12Features
	sizeControl *vk.PhysicalDeviceSubgroupSizeControlFeatures
	sharedViews *vk.PhysicalDeviceWorkgroupMemoryExplicitLayoutFeaturesKHR
	cooperative *vk.PhysicalDeviceCooperativeMatrixFeaturesKHR
	bfloat16    *vk.PhysicalDeviceShaderBfloat16FeaturesKHR
	dotProducts *vk.PhysicalDeviceShaderIntegerDotProductFeatures
	executables *vk.PhysicalDevicePipelineExecutablePropertiesFeaturesKHR
	disabled    []string // by the user

	adapter backend.Adapter
	target  spirv.Target
}

// extendIf adds a blank S to a chain if the adapter has it.
func extendIf[S, H vk.Structure](has bool, head *H) *S {
	var blank S
	if has {
		return vk.Extend(head, blank)
	}
	return &blank
}

func query(api *vk.Commands, handle vk.PhysicalDevice, disabled []string) (*physical, error) {
	p := &physical{handle: handle, disabled: disabled}
	api.GetPhysicalDeviceProperties(handle, &p.properties)
	p.limits, p.adapter.Name = &p.properties.Limits, vk.Text(p.properties.DeviceName[:])
	if err := checkVersion("the driver of "+p.adapter.Name, p.properties.ApiVersion); err != nil {
		return nil, err
	}
	families, _ := vk.List(vk.QueueFamilyProperties{}, func(n *uint32, first *vk.QueueFamilyProperties) vk.Result {
		api.GetPhysicalDeviceQueueFamilyProperties(handle, n, first)
		return vk.Success
	})
	family := chooseFamily(families)
	if family < 0 {
		return nil, unusable{fmt.Errorf("%s has no compute queue", p.adapter.Name)}
	}
	p.family, p.timestampBits = uint32(family), families[family].TimestampValidBits
	api.GetPhysicalDeviceMemoryProperties(handle, &p.memory)

	offered, err := extensionNames(func(n *uint32, first *vk.ExtensionProperties) vk.Result {
		return api.EnumerateDeviceExtensionProperties(handle, nil, n, first)
	})
	if err != nil {
		return nil, err
	}
	if p.isDisabled("matrices") { // Old validation layers object to the extension itself.
		offered = slices.DeleteFunc(offered, func(name string) bool { return name == vk.KHRCooperativeMatrixExtensionName })
	}
	p.queryFeatures(api, offered)
	p.queryLimits(api, offered)
	result := vk.Result(vk.Success)
	if p.cooperative.CooperativeMatrix != 0 {
		p.matrices, result = vk.List(*vk.New(vk.CooperativeMatrixPropertiesKHR{}), func(n *uint32, first *vk.CooperativeMatrixPropertiesKHR) vk.Result {
			return api.GetPhysicalDeviceCooperativeMatrixPropertiesKHR(handle, n, first)
		})
	}
	if err := cmp.Or(failure(result, "listing cooperative matrices"), p.disableFeatures()); err != nil {
		return nil, err
	}
	p.describe()
	return p, nil
}

// chooseFamily returns the family of queues to work on, or -1. One that cannot draw
// runs beside the desktop's work, and amdgpu may give it more time before a reset.
func chooseFamily(families []vk.QueueFamilyProperties) int {
	computes := func(f vk.QueueFamilyProperties) bool { return f.QueueFlags&vk.QueueComputeBit != 0 }
	onlyComputes := func(f vk.QueueFamilyProperties) bool {
		return computes(f) && f.QueueFlags&vk.QueueGraphicsBit == 0 && f.TimestampValidBits != 0
	}
	if family := slices.IndexFunc(families, onlyComputes); family >= 0 {
		return family
	}
	return slices.IndexFunc(families, computes)
}

func (p *physical) knowsSubgroupSizes() bool {
	return p.properties.ApiVersion >= version13 || slices.Contains(p.extensions, vk.EXTSubgroupSizeControlExtensionName)
}

// queryFeatures also chooses the extensions.
func (p *physical) queryFeatures(api *vk.Commands, offered []string) {
	use := func(extension string) bool {
		has := slices.Contains(offered, extension)
		if has {
			p.extensions = append(p.extensions, extension)
		}
		return has
	}
	use(vk.KHRPortabilitySubsetExtensionName)
	use(vk.EXTMemoryBudgetExtensionName)
	if p.properties.ApiVersion < version13 {
		use(vk.EXTSubgroupSizeControlExtensionName)
	}

	p.features = vk.New(vk.PhysicalDeviceFeatures2{})
	p.features11 = vk.Extend(p.features, vk.PhysicalDeviceVulkan11Features{})
	p.features12 = vk.Extend(p.features, vk.PhysicalDeviceVulkan12Features{})
	p.sizeControl = extendIf[vk.PhysicalDeviceSubgroupSizeControlFeatures](p.knowsSubgroupSizes(), p.features)
	p.sharedViews = extendIf[vk.PhysicalDeviceWorkgroupMemoryExplicitLayoutFeaturesKHR](use(vk.KHRWorkgroupMemoryExplicitLayoutExtensionName), p.features)
	p.cooperative = extendIf[vk.PhysicalDeviceCooperativeMatrixFeaturesKHR](use(vk.KHRCooperativeMatrixExtensionName), p.features)
	hasBFloat16 := slices.Contains(p.extensions, vk.KHRCooperativeMatrixExtensionName) && use(vk.KHRShaderBfloat16ExtensionName)
	p.bfloat16 = extendIf[vk.PhysicalDeviceShaderBfloat16FeaturesKHR](hasBFloat16, p.features)
	hasDotProducts := p.properties.ApiVersion >= version13 || use(vk.KHRShaderIntegerDotProductExtensionName)
	p.dotProducts = extendIf[vk.PhysicalDeviceShaderIntegerDotProductFeatures](hasDotProducts, p.features)
	wantsStatistics := dumpFolder() != "" && use(vk.KHRPipelineExecutablePropertiesExtensionName)
	p.executables = extendIf[vk.PhysicalDevicePipelineExecutablePropertiesFeaturesKHR](wantsStatistics, p.features)
	api.GetPhysicalDeviceFeatures2(p.handle, p.features)
	// With the memory model alone, no kernel could have atomics that span the device.
	p.features12.VulkanMemoryModel &= p.features12.VulkanMemoryModelDeviceScope
	// These cost time or address space even when nothing uses them.
	p.features12.BufferDeviceAddressCaptureReplay, p.features12.BufferDeviceAddressMultiDevice = 0, 0
	p.cooperative.CooperativeMatrixRobustBufferAccess = 0
	p.features.Features = vk.PhysicalDeviceFeatures{
		ShaderFloat64: p.features.Features.ShaderFloat64,
		ShaderInt64:   p.features.Features.ShaderInt64, ShaderInt16: p.features.Features.ShaderInt16,
	}
}

func (p *physical) queryLimits(api *vk.Commands, offered []string) {
	properties := vk.New(vk.PhysicalDeviceProperties2{})
	p.limits11 = vk.Extend(properties, vk.PhysicalDeviceVulkan11Properties{})
	p.limits12 = vk.Extend(properties, vk.PhysicalDeviceVulkan12Properties{})
	p.sizeLimits = extendIf[vk.PhysicalDeviceSubgroupSizeControlProperties](p.knowsSubgroupSizes(), properties)
	p.bufferLimits = extendIf[vk.PhysicalDeviceMaintenance4Properties](p.properties.ApiVersion >= version13, properties)
	p.dotLimits = extendIf[vk.PhysicalDeviceShaderIntegerDotProductProperties](p.dotProducts.ShaderIntegerDotProduct != 0, properties)
	nvidia := extendIf[vk.PhysicalDeviceShaderSMBuiltinsPropertiesNV](slices.Contains(offered, vk.NVShaderSMBuiltinsExtensionName), properties)
	amd := extendIf[vk.PhysicalDeviceShaderCoreProperties2AMD](slices.Contains(offered, vk.AMDShaderCoreProperties2ExtensionName), properties)
	api.GetPhysicalDeviceProperties2(p.handle, properties)
	p.warpsPerProcessor = nvidia.ShaderWarpsPerSM
	p.processors = max(nvidia.ShaderSMCount, amd.ActiveComputeUnitCount)
}

// switches lists what WEFT_VULKAN_DISABLE can name, and the feature that each takes away at once, if any.
func (p *physical) switches() map[string][]*vk.Bool {
	return map[string][]*vk.Bool{
		"addresses":    {&p.features12.BufferDeviceAddress},
		"int64":        {&p.features.Features.ShaderInt64},
		"float64":      {&p.features.Features.ShaderFloat64},
		"float16":      {&p.features12.ShaderFloat16},
		"narrow":       {&p.features12.StorageBuffer8BitAccess, &p.features11.StorageBuffer16BitAccess},
		"shared-views": {&p.sharedViews.WorkgroupMemoryExplicitLayout16BitAccess},
		"dot-products": {&p.dotProducts.ShaderIntegerDotProduct},
		"matrices":     nil, "fragments": nil, "mapping": nil, "fma": nil, "no-contraction": nil, "probes": nil,
	}
}

func (p *physical) isDisabled(name string) bool { return slices.Contains(p.disabled, name) }

func (p *physical) disableFeatures() error {
	switches := p.switches()
	for _, name := range p.disabled {
		features, known := switches[name]
		if !known {
			return fmt.Errorf("WEFT_VULKAN_DISABLE has %q, which is none of %s", name, strings.Join(slices.Sorted(maps.Keys(switches)), ", "))
		}
		for _, feature := range features {
			*feature = 0
		}
	}
	return nil
}

func all(features ...vk.Bool) bool { return !slices.Contains(features, 0) }
