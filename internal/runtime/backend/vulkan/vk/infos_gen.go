// Code generated from vk.xml by go generate. DO NOT EDIT.

package vk

import "unsafe"

// ApplicationInfo is VkApplicationInfo.
type ApplicationInfo struct {
	SType              uint32
	PNext              unsafe.Pointer
	PApplicationName   *byte
	ApplicationVersion uint32
	PEngineName        *byte
	EngineVersion      uint32
	ApiVersion         uint32
}

func (ApplicationInfo) structureType() uint32 { return 0 }

// BufferCreateInfo is VkBufferCreateInfo.
type BufferCreateInfo struct {
	SType                 uint32
	PNext                 unsafe.Pointer
	Flags                 uint32
	Size                  uint64
	Usage                 uint32
	SharingMode           uint32
	QueueFamilyIndexCount uint32
	PQueueFamilyIndices   *uint32
}

func (BufferCreateInfo) structureType() uint32 { return 12 }

// BufferDeviceAddressInfo is VkBufferDeviceAddressInfo.
type BufferDeviceAddressInfo struct {
	SType  uint32
	PNext  unsafe.Pointer
	Buffer Buffer
}

func (BufferDeviceAddressInfo) structureType() uint32 { return 1000244001 }

// CommandBufferAllocateInfo is VkCommandBufferAllocateInfo.
type CommandBufferAllocateInfo struct {
	SType              uint32
	PNext              unsafe.Pointer
	CommandPool        CommandPool
	Level              uint32
	CommandBufferCount uint32
}

func (CommandBufferAllocateInfo) structureType() uint32 { return 40 }

// CommandBufferBeginInfo is VkCommandBufferBeginInfo.
type CommandBufferBeginInfo struct {
	SType            uint32
	PNext            unsafe.Pointer
	Flags            uint32
	PInheritanceInfo *CommandBufferInheritanceInfo
}

func (CommandBufferBeginInfo) structureType() uint32 { return 42 }

// CommandBufferInheritanceInfo is VkCommandBufferInheritanceInfo.
type CommandBufferInheritanceInfo struct {
	SType                uint32
	PNext                unsafe.Pointer
	RenderPass           RenderPass
	Subpass              uint32
	Framebuffer          Framebuffer
	OcclusionQueryEnable Bool
	QueryFlags           uint32
	PipelineStatistics   uint32
}

func (CommandBufferInheritanceInfo) structureType() uint32 { return 41 }

// CommandPoolCreateInfo is VkCommandPoolCreateInfo.
type CommandPoolCreateInfo struct {
	SType            uint32
	PNext            unsafe.Pointer
	Flags            uint32
	QueueFamilyIndex uint32
}

func (CommandPoolCreateInfo) structureType() uint32 { return 39 }

// ComputePipelineCreateInfo is VkComputePipelineCreateInfo.
type ComputePipelineCreateInfo struct {
	SType              uint32
	PNext              unsafe.Pointer
	Flags              uint32
	Stage              PipelineShaderStageCreateInfo
	Layout             PipelineLayout
	BasePipelineHandle Pipeline
	BasePipelineIndex  int32
}

func (ComputePipelineCreateInfo) structureType() uint32 { return 29 }

// DebugUtilsMessengerCreateInfoEXT is VkDebugUtilsMessengerCreateInfoEXT.
type DebugUtilsMessengerCreateInfoEXT struct {
	SType           uint32
	PNext           unsafe.Pointer
	Flags           uint32
	MessageSeverity uint32
	MessageType     uint32
	PfnUserCallback uintptr
	PUserData       unsafe.Pointer
}

func (DebugUtilsMessengerCreateInfoEXT) structureType() uint32 { return 1000128004 }

// DebugUtilsObjectNameInfoEXT is VkDebugUtilsObjectNameInfoEXT.
type DebugUtilsObjectNameInfoEXT struct {
	SType        uint32
	PNext        unsafe.Pointer
	ObjectType   uint32
	ObjectHandle uint64
	PObjectName  *byte
}

func (DebugUtilsObjectNameInfoEXT) structureType() uint32 { return 1000128000 }

// DescriptorBufferInfo is VkDescriptorBufferInfo.
type DescriptorBufferInfo struct {
	Buffer Buffer
	Offset uint64
	Range  uint64
}

// DescriptorImageInfo is VkDescriptorImageInfo.
type DescriptorImageInfo struct {
	Sampler     Sampler
	ImageView   ImageView
	ImageLayout uint32
}

// DescriptorPoolCreateInfo is VkDescriptorPoolCreateInfo.
type DescriptorPoolCreateInfo struct {
	SType         uint32
	PNext         unsafe.Pointer
	Flags         uint32
	MaxSets       uint32
	PoolSizeCount uint32
	PPoolSizes    *DescriptorPoolSize
}

func (DescriptorPoolCreateInfo) structureType() uint32 { return 33 }

// DescriptorSetAllocateInfo is VkDescriptorSetAllocateInfo.
type DescriptorSetAllocateInfo struct {
	SType              uint32
	PNext              unsafe.Pointer
	DescriptorPool     DescriptorPool
	DescriptorSetCount uint32
	PSetLayouts        *DescriptorSetLayout
}

func (DescriptorSetAllocateInfo) structureType() uint32 { return 34 }

// DescriptorSetLayoutCreateInfo is VkDescriptorSetLayoutCreateInfo.
type DescriptorSetLayoutCreateInfo struct {
	SType        uint32
	PNext        unsafe.Pointer
	Flags        uint32
	BindingCount uint32
	PBindings    *DescriptorSetLayoutBinding
}

func (DescriptorSetLayoutCreateInfo) structureType() uint32 { return 32 }

// DeviceCreateInfo is VkDeviceCreateInfo.
type DeviceCreateInfo struct {
	SType                   uint32
	PNext                   unsafe.Pointer
	Flags                   uint32
	QueueCreateInfoCount    uint32
	PQueueCreateInfos       *DeviceQueueCreateInfo
	EnabledLayerCount       uint32
	PpEnabledLayerNames     **byte
	EnabledExtensionCount   uint32
	PpEnabledExtensionNames **byte
	PEnabledFeatures        *PhysicalDeviceFeatures
}

func (DeviceCreateInfo) structureType() uint32 { return 3 }

// DeviceQueueCreateInfo is VkDeviceQueueCreateInfo.
type DeviceQueueCreateInfo struct {
	SType            uint32
	PNext            unsafe.Pointer
	Flags            uint32
	QueueFamilyIndex uint32
	QueueCount       uint32
	PQueuePriorities *float32
}

func (DeviceQueueCreateInfo) structureType() uint32 { return 2 }

// InstanceCreateInfo is VkInstanceCreateInfo.
type InstanceCreateInfo struct {
	SType                   uint32
	PNext                   unsafe.Pointer
	Flags                   uint32
	PApplicationInfo        *ApplicationInfo
	EnabledLayerCount       uint32
	PpEnabledLayerNames     **byte
	EnabledExtensionCount   uint32
	PpEnabledExtensionNames **byte
}

func (InstanceCreateInfo) structureType() uint32 { return 1 }

// MemoryAllocateFlagsInfo is VkMemoryAllocateFlagsInfo.
type MemoryAllocateFlagsInfo struct {
	SType      uint32
	PNext      unsafe.Pointer
	Flags      uint32
	DeviceMask uint32
}

func (MemoryAllocateFlagsInfo) structureType() uint32 { return 1000060000 }

// MemoryAllocateInfo is VkMemoryAllocateInfo.
type MemoryAllocateInfo struct {
	SType           uint32
	PNext           unsafe.Pointer
	AllocationSize  uint64
	MemoryTypeIndex uint32
}

func (MemoryAllocateInfo) structureType() uint32 { return 5 }

// PipelineCacheCreateInfo is VkPipelineCacheCreateInfo.
type PipelineCacheCreateInfo struct {
	SType           uint32
	PNext           unsafe.Pointer
	Flags           uint32
	InitialDataSize uintptr
	PInitialData    unsafe.Pointer
}

func (PipelineCacheCreateInfo) structureType() uint32 { return 17 }

// PipelineExecutableInfoKHR is VkPipelineExecutableInfoKHR.
type PipelineExecutableInfoKHR struct {
	SType           uint32
	PNext           unsafe.Pointer
	Pipeline        Pipeline
	ExecutableIndex uint32
}

func (PipelineExecutableInfoKHR) structureType() uint32 { return 1000269003 }

// PipelineLayoutCreateInfo is VkPipelineLayoutCreateInfo.
type PipelineLayoutCreateInfo struct {
	SType                  uint32
	PNext                  unsafe.Pointer
	Flags                  uint32
	SetLayoutCount         uint32
	PSetLayouts            *DescriptorSetLayout
	PushConstantRangeCount uint32
	PPushConstantRanges    *PushConstantRange
}

func (PipelineLayoutCreateInfo) structureType() uint32 { return 30 }

// PipelineShaderStageCreateInfo is VkPipelineShaderStageCreateInfo.
type PipelineShaderStageCreateInfo struct {
	SType               uint32
	PNext               unsafe.Pointer
	Flags               uint32
	Stage               uint32
	Module              ShaderModule
	PName               *byte
	PSpecializationInfo *SpecializationInfo
}

func (PipelineShaderStageCreateInfo) structureType() uint32 { return 18 }

// PipelineShaderStageRequiredSubgroupSizeCreateInfo is VkPipelineShaderStageRequiredSubgroupSizeCreateInfo.
type PipelineShaderStageRequiredSubgroupSizeCreateInfo struct {
	SType                uint32
	PNext                unsafe.Pointer
	RequiredSubgroupSize uint32
}

func (PipelineShaderStageRequiredSubgroupSizeCreateInfo) structureType() uint32 { return 1000225001 }

// QueryPoolCreateInfo is VkQueryPoolCreateInfo.
type QueryPoolCreateInfo struct {
	SType              uint32
	PNext              unsafe.Pointer
	Flags              uint32
	QueryType          uint32
	QueryCount         uint32
	PipelineStatistics uint32
}

func (QueryPoolCreateInfo) structureType() uint32 { return 11 }

// SemaphoreCreateInfo is VkSemaphoreCreateInfo.
type SemaphoreCreateInfo struct {
	SType uint32
	PNext unsafe.Pointer
	Flags uint32
}

func (SemaphoreCreateInfo) structureType() uint32 { return 9 }

// SemaphoreSignalInfo is VkSemaphoreSignalInfo.
type SemaphoreSignalInfo struct {
	SType     uint32
	PNext     unsafe.Pointer
	Semaphore Semaphore
	Value     uint64
}

func (SemaphoreSignalInfo) structureType() uint32 { return 1000207005 }

// SemaphoreTypeCreateInfo is VkSemaphoreTypeCreateInfo.
type SemaphoreTypeCreateInfo struct {
	SType         uint32
	PNext         unsafe.Pointer
	SemaphoreType uint32
	InitialValue  uint64
}

func (SemaphoreTypeCreateInfo) structureType() uint32 { return 1000207002 }

// SemaphoreWaitInfo is VkSemaphoreWaitInfo.
type SemaphoreWaitInfo struct {
	SType          uint32
	PNext          unsafe.Pointer
	Flags          uint32
	SemaphoreCount uint32
	PSemaphores    *Semaphore
	PValues        *uint64
}

func (SemaphoreWaitInfo) structureType() uint32 { return 1000207004 }

// ShaderModuleCreateInfo is VkShaderModuleCreateInfo.
type ShaderModuleCreateInfo struct {
	SType    uint32
	PNext    unsafe.Pointer
	Flags    uint32
	CodeSize uintptr
	PCode    *uint32
}

func (ShaderModuleCreateInfo) structureType() uint32 { return 16 }

// SpecializationInfo is VkSpecializationInfo.
type SpecializationInfo struct {
	MapEntryCount uint32
	PMapEntries   *SpecializationMapEntry
	DataSize      uintptr
	PData         unsafe.Pointer
}

// SubmitInfo is VkSubmitInfo.
type SubmitInfo struct {
	SType                uint32
	PNext                unsafe.Pointer
	WaitSemaphoreCount   uint32
	PWaitSemaphores      *Semaphore
	PWaitDstStageMask    *uint32
	CommandBufferCount   uint32
	PCommandBuffers      *CommandBuffer
	SignalSemaphoreCount uint32
	PSignalSemaphores    *Semaphore
}

func (SubmitInfo) structureType() uint32 { return 4 }

// TimelineSemaphoreSubmitInfo is VkTimelineSemaphoreSubmitInfo.
type TimelineSemaphoreSubmitInfo struct {
	SType                     uint32
	PNext                     unsafe.Pointer
	WaitSemaphoreValueCount   uint32
	PWaitSemaphoreValues      *uint64
	SignalSemaphoreValueCount uint32
	PSignalSemaphoreValues    *uint64
}

func (TimelineSemaphoreSubmitInfo) structureType() uint32 { return 1000207003 }
