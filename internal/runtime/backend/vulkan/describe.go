package vulkan

import (
	"cmp"
	"math"
	"slices"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/runtime/backend"
	"github.com/weft/weft/internal/runtime/backend/vulkan/vk"
	"github.com/weft/weft/internal/target/spirv"
	"github.com/weft/weft/internal/target/spirv/spv"
)

// PCI vendor IDs.
const (
	vendorApple = 0x106b
	vendorIntel = 0x8086
)

// describe fills adapter and target.
func (p *physical) describe() {
	kinds := map[uint32]backend.Kind{
		vk.PhysicalDeviceTypeDiscreteGPU: backend.Discrete, vk.PhysicalDeviceTypeIntegratedGPU: backend.Integrated,
		vk.PhysicalDeviceTypeCPU: backend.Software,
	}
	p.adapter.Driver = vk.Text(p.limits12.DriverName[:]) + " " + vk.Text(p.limits12.DriverInfo[:])
	p.adapter.Vendor = p.properties.VendorID
	p.adapter.Model = p.properties.DeviceID
	p.adapter.UUID = p.limits11.DeviceUUID
	p.adapter.Kind = cmp.Or(kinds[p.properties.DeviceType], backend.Virtual)
	for _, heap := range p.memory.MemoryHeaps[:p.memory.MemoryHeapCount] {
		if heap.Flags&vk.MemoryHeapDeviceLocalBit != 0 {
			p.adapter.MemoryBytes = max(p.adapter.MemoryBytes, int64(heap.Size))
		}
	}
	p.adapter.MaxAllocation = p.maxAllocation()
	p.describeTarget()
	p.describeCapabilities()
}

func (p *physical) maxAllocation() int {
	var heapBytes uint64
	for _, heap := range p.memory.MemoryHeaps {
		heapBytes = max(heapBytes, heap.Size)
	}
	return int(min(p.limits11.MaxMemoryAllocationSize, cmp.Or(p.bufferLimits.MaxBufferSize, heapBytes), heapBytes) &^ (granule - 1))
}

func (p *physical) describeTarget() {
	f, f12, views := &p.features.Features, p.features12, p.sharedViews
	software := p.adapter.Kind == backend.Software
	isMetal := p.limits12.DriverID == vk.DriverIDMoltenvk || p.isDisabled("no-contraction")
	p.target = spirv.Target{
		Addresses:    all(f12.BufferDeviceAddress),
		Int64:        all(f.ShaderInt64),
		Int64Atomics: all(f12.ShaderBufferInt64Atomics, f12.ShaderSharedInt64Atomics),
		Float64:      all(f.ShaderFloat64),
		Narrow:       all(f12.ShaderInt8, f.ShaderInt16, f12.StorageBuffer8BitAccess, p.features11.StorageBuffer16BitAccess),
		SharedViews:  all(views.WorkgroupMemoryExplicitLayout, views.WorkgroupMemoryExplicitLayout8BitAccess, views.WorkgroupMemoryExplicitLayout16BitAccess),
		Controls:     p.floatControls(),
		ByteDots:     all(p.dotProducts.ShaderIntegerDotProduct, p.dotLimits.IntegerDotProduct4x8BitPackedSignedAccelerated),
		TrustsOrder:  isMetal, CallsMulExtended: isMetal,
		// A software driver may fuse in one kernel and not in the next, so no probe can tell.
		SplitsFMA32: software, SplitsFMA64: software,
		DividesExactly: software, FoldsZeros: software, EmulatesRounding: software,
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
	if p.isDisabled("fma") { // The probe is to find that out. Without one, it is taken as told.
		told := p.isDisabled("probes")
		p.target.SplitsFMA32, p.target.SplitsFMA64 = told, told
		p.target.NeverFuses = !told
		p.target.DividesExactly = false
	}
}

// describeCapabilities tells the schedules of the target.
func (p *physical) describeCapabilities() {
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
		SplitsFMA:         p.target.SplitsFMA32 || p.target.SplitsFMA64,
		ThreadRegisters:   p.adapter.ThreadRegisters(),
	}
	p.adapter.Caps.Matrices = p.warpProducts(p.adapter.Caps.CooperativeMatrix)
	if p.target.ByteDots || p.adapter.Kind == backend.Software { // Written out, they are no slower on a processor.
		p.adapter.Caps.ByteDot = ir.DotS8S8
	}
	if p.target.ExactSubgroups {
		p.adapter.Caps.MaxThreadsWithoutSubgroups = p.adapter.Caps.MaxGroupThreads
		p.adapter.Caps.MaxGroupThreads = min(p.adapter.Caps.MaxGroupThreads, int(p.sizeLimits.MaxComputeWorkgroupSubgroups)*p.target.SubgroupSize)
		if usual := int(min(p.limits11.SubgroupSize, p.sizeLimits.MaxSubgroupSize, 64)); usual > p.target.SubgroupSize {
			p.adapter.Caps.WideSubgroupSize = usual
		}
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
	case p.adapter.Vendor == vendorApple: // Its GPUs have 32. MoltenVK says that they may have as few as 4.
		return int(l.SubgroupSize)
	case p.canFixSubgroups() && p.adapter.Vendor == vendorIntel: // A subgroup shares 128 registers of a fixed size.
		return int(p.sizeLimits.MinSubgroupSize)
	case p.canFixSubgroups():
		return int(max(min(l.SubgroupSize, p.sizeLimits.MaxSubgroupSize, 64), p.sizeLimits.MinSubgroupSize))
	default:
		return int(cmp.Or(p.sizeLimits.MinSubgroupSize, l.SubgroupSize))
	}
}
