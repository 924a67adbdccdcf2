package vulkan

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/runtime/backend"
	"github.com/weft/weft/internal/runtime/backend/vulkan/vk"
	"github.com/weft/weft/internal/target/spirv"
	"github.com/weft/weft/internal/target/spirv/spv"
	"github.com/weft/weft/tensor"
)

// physical is what an adapter offers. A struct of an extension that it lacks is zero.
type physical struct {
	handle       vk.PhysicalDevice
	properties   vk.PhysicalDeviceProperties
	limits       *vk.PhysicalDeviceLimits
	limits11     *vk.PhysicalDeviceVulkan11Properties
	limits12     *vk.PhysicalDeviceVulkan12Properties
	sizeLimits   *vk.PhysicalDeviceSubgroupSizeControlProperties
	bufferLimits *vk.PhysicalDeviceMaintenance4Properties
	memory       vk.PhysicalDeviceMemoryProperties
	processors   uint32
	matrices     []vk.CooperativeMatrixPropertiesKHR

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
	noMapping   bool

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
	p := &physical{handle: handle}
	api.GetPhysicalDeviceProperties(handle, &p.properties)
	p.limits, p.adapter.Name = &p.properties.Limits, vk.Text(p.properties.DeviceName[:])
	if err := checkVersion("the driver of "+p.adapter.Name, p.properties.ApiVersion); err != nil {
		return nil, err
	}
	families, _ := vk.List(vk.QueueFamilyProperties{}, func(n *uint32, first *vk.QueueFamilyProperties) vk.Result {
		api.GetPhysicalDeviceQueueFamilyProperties(handle, n, first)
		return vk.Success
	})
	family := slices.IndexFunc(families, func(f vk.QueueFamilyProperties) bool { return f.QueueFlags&vk.QueueComputeBit != 0 })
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
	if slices.Contains(disabled, "matrices") { // Old validation layers object to the extension itself.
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
	if err := cmp.Or(failure(result, "listing cooperative matrices"), p.disable(disabled)); err != nil {
		return nil, err
	}
	p.describe()
	return p, nil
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
	nvidia := extendIf[vk.PhysicalDeviceShaderSMBuiltinsPropertiesNV](slices.Contains(offered, vk.NVShaderSMBuiltinsExtensionName), properties)
	amd := extendIf[vk.PhysicalDeviceShaderCoreProperties2AMD](slices.Contains(offered, vk.AMDShaderCoreProperties2ExtensionName), properties)
	api.GetPhysicalDeviceProperties2(p.handle, properties)
	p.processors = max(nvidia.ShaderSMCount, amd.ActiveComputeUnitCount)
}

func (p *physical) disable(names []string) error {
	switches := map[string]func(){
		"addresses":    func() { p.features12.BufferDeviceAddress = 0 },
		"int64":        func() { p.features.Features.ShaderInt64 = 0 },
		"float64":      func() { p.features.Features.ShaderFloat64 = 0 },
		"float16":      func() { p.features12.ShaderFloat16 = 0 },
		"narrow":       func() { p.features12.StorageBuffer8BitAccess, p.features11.StorageBuffer16BitAccess = 0, 0 },
		"shared-views": func() { p.sharedViews.WorkgroupMemoryExplicitLayout16BitAccess = 0 },
		"matrices":     func() {}, // query has left them out
		"mapping":      func() { p.noMapping = true },
	}
	for _, name := range names {
		if switches[name] == nil {
			return fmt.Errorf("WEFT_VULKAN_DISABLE has %q, which is none of %s", name, strings.Join(slices.Sorted(maps.Keys(switches)), ", "))
		}
		switches[name]()
	}
	return nil
}

func all(features ...vk.Bool) bool { return !slices.Contains(features, 0) }

// describe fills adapter and target.
func (p *physical) describe() {
	kinds := map[uint32]backend.Kind{
		vk.PhysicalDeviceTypeDiscreteGPU: backend.Discrete, vk.PhysicalDeviceTypeIntegratedGPU: backend.Integrated,
		vk.PhysicalDeviceTypeCPU: backend.Software,
	}
	p.adapter.Vendor = p.properties.VendorID
	p.adapter.UUID = p.limits11.DeviceUUID
	p.adapter.Kind = cmp.Or(kinds[p.properties.DeviceType], backend.Virtual)
	for _, heap := range p.memory.MemoryHeaps[:p.memory.MemoryHeapCount] {
		if heap.Flags&vk.MemoryHeapDeviceLocalBit != 0 {
			p.adapter.MemoryBytes = max(p.adapter.MemoryBytes, int64(heap.Size))
		}
	}
	f, f12, views, software := &p.features.Features, p.features12, p.sharedViews, p.adapter.Kind == backend.Software
	p.target = spirv.Target{
		Addresses:    all(f12.BufferDeviceAddress),
		Int64:        all(f.ShaderInt64),
		Int64Atomics: all(f12.ShaderBufferInt64Atomics, f12.ShaderSharedInt64Atomics),
		Float64:      all(f.ShaderFloat64),
		Narrow:       all(f12.ShaderInt8, f.ShaderInt16, f12.StorageBuffer8BitAccess, p.features11.StorageBuffer16BitAccess),
		SharedViews:  all(views.WorkgroupMemoryExplicitLayout, views.WorkgroupMemoryExplicitLayout8BitAccess, views.WorkgroupMemoryExplicitLayout16BitAccess),
		Controls:     p.floatControls(),
		SplitsFMA:    software, DividesExactly: software, FoldsZeros: software, EmulatesRounding: software,
		MiscompilesLongs: p.limits12.DriverID == vk.DriverIDNvidiaProprietary, // seen in 580
		SubgroupSize:     p.subgroupSize(), ExactSubgroups: p.canFixSubgroups(),
		PushConstantMax: int(p.limits.MaxPushConstantsSize),
	}
	if p.limits12.DriverID == vk.DriverIDMesaLlvmpipe {
		p.target.CutsLoops, p.target.Lockstep, p.target.CannotJoinWords = true, true, p.target.SubgroupSize >= 16
		if p.target.SubgroupSize != 8 { // It offers them at any size, and crashes.
			p.matrices = nil
		}
	}
	p.target.Float16 = all(f12.ShaderFloat16) && slices.Contains(p.target.Controls, spirv.FloatControl{Mode: spv.ExecutionModeRoundingModeRTE, Bits: 16})
	p.adapter.Caps = ir.Capabilities{
		Model: ir.Threads, NoFloat64: !p.target.Float64, Estimates: true,
		Atomics64:       p.target.Int64 && p.target.Int64Atomics,
		SubgroupSize:    p.target.SubgroupSize,
		MaxGroupThreads: int(min(p.limits.MaxComputeWorkGroupInvocations, p.limits.MaxComputeWorkGroupSize[0])),
		MaxSharedBytes:  int(p.limits.MaxComputeSharedMemorySize),
		MaxGroups:       [3]int{math.MaxInt32, math.MaxInt32, math.MaxInt32},
		// Only NVIDIA and AMD tell. The guess decides how finely work is cut, and nothing else.
		Multiprocessors:   cmp.Or(int(p.processors), map[backend.Kind]int{backend.Discrete: 32, backend.Software: 2}[p.adapter.Kind], 8),
		CooperativeMatrix: p.matrixShapes(),
	}
	if p.canFixSubgroups() {
		p.adapter.Caps.MaxThreadsWithoutSubgroups = p.adapter.Caps.MaxGroupThreads
		p.adapter.Caps.MaxGroupThreads = min(p.adapter.Caps.MaxGroupThreads, int(p.sizeLimits.MaxComputeWorkgroupSubgroups)*p.target.SubgroupSize)
	}
	if !p.target.Addresses {
		p.adapter.Caps.MaxBuffers = int(min(p.limits.MaxPerStageDescriptorStorageBuffers, p.limits.MaxDescriptorSetStorageBuffers,
			p.limits.MaxPerStageResources, p.limits.MaxPushConstantsSize/4-spirv.GridWords))
		if p.target.CutsLoops {
			p.adapter.Caps.MaxBuffers--
		}
	}
}

// floatControls asks for IEEE 754's behaviour in each width where the driver has it.
func (p *physical) floatControls() (controls []spirv.FloatControl) {
	l := p.limits12
	for _, c := range []struct {
		mode, independence uint32
		has                [3]vk.Bool
	}{
		{spv.ExecutionModeSignedZeroInfNanPreserve, vk.ShaderFloatControlsIndependenceAll,
			[3]vk.Bool{l.ShaderSignedZeroInfNanPreserveFloat16, l.ShaderSignedZeroInfNanPreserveFloat32, l.ShaderSignedZeroInfNanPreserveFloat64}},
		{spv.ExecutionModeRoundingModeRTE, l.RoundingModeIndependence,
			[3]vk.Bool{l.ShaderRoundingModeRTEFloat16, l.ShaderRoundingModeRTEFloat32, l.ShaderRoundingModeRTEFloat64}},
		{spv.ExecutionModeDenormPreserve, l.DenormBehaviorIndependence,
			[3]vk.Bool{l.ShaderDenormPreserveFloat16, l.ShaderDenormPreserveFloat32, l.ShaderDenormPreserveFloat64}},
	} {
		for i, has := range c.has {
			alone := c.independence == vk.ShaderFloatControlsIndependenceAll ||
				c.independence == vk.ShaderFloatControlsIndependence32BitOnly && (i == 1 || all(c.has[0], c.has[2]))
			if all(has) && (alone || all(c.has[:]...)) {
				controls = append(controls, spirv.FloatControl{Mode: c.mode, Bits: 16 << i})
			}
		}
	}
	return controls
}

func (p *physical) hasShuffles() bool {
	const needed = vk.SubgroupFeatureBasicBit | vk.SubgroupFeatureShuffleBit | vk.SubgroupFeatureBallotBit
	return p.limits11.SubgroupSupportedOperations&needed == needed && p.limits11.SubgroupSupportedStages&vk.ShaderStageComputeBit != 0
}

// canFixSubgroups reports whether a pipeline can demand a subgroup size, and has a use for one.
func (p *physical) canFixSubgroups() bool {
	return p.hasShuffles() && all(p.sizeControl.SubgroupSizeControl, p.sizeControl.ComputeFullSubgroups) &&
		p.sizeLimits.RequiredSubgroupSizeStages&vk.ShaderStageComputeBit != 0
}

// subgroupSize is the driver's usual one if that can be demanded. If not, it is
// the least that the driver may pick: shuffles of fewer lanes work in more.
func (p *physical) subgroupSize() int {
	switch l := p.limits11; {
	case !p.hasShuffles():
		return 1
	case p.canFixSubgroups():
		return int(max(min(l.SubgroupSize, p.sizeLimits.MaxSubgroupSize, 64), p.sizeLimits.MinSubgroupSize))
	default:
		return int(cmp.Or(p.sizeLimits.MinSubgroupSize, l.SubgroupSize))
	}
}

func (p *physical) matrixShapes() (shapes []ir.MatrixShape) {
	if !p.canFixSubgroups() || !all(p.features12.VulkanMemoryModel, p.features12.ShaderFloat16) {
		return nil
	}
	for _, m := range p.matrices {
		if m.Scope == vk.ScopeSubgroupKHR && m.AType == vk.ComponentTypeFloat16KHR && m.BType == m.AType &&
			m.CType == vk.ComponentTypeFloat32KHR && m.ResultType == m.CType && m.SaturatingAccumulation == 0 {
			shapes = append(shapes, ir.MatrixShape{M: int(m.MSize), N: int(m.NSize), K: int(m.KSize), Operand: tensor.Float16, Accumulator: tensor.Float32})
		}
	}
	return shapes
}
