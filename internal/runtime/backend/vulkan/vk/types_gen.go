// Code generated from vk.xml by go generate. DO NOT EDIT.

package vk

import "unsafe"

// Buffer is VkBuffer.
type Buffer uintptr

// BufferCopy is VkBufferCopy.
type BufferCopy struct {
	SrcOffset uint64
	DstOffset uint64
	Size      uint64
}

// BufferMemoryBarrier is VkBufferMemoryBarrier.
type BufferMemoryBarrier struct {
	SType               uint32
	PNext               unsafe.Pointer
	SrcAccessMask       uint32
	DstAccessMask       uint32
	SrcQueueFamilyIndex uint32
	DstQueueFamilyIndex uint32
	Buffer              Buffer
	Offset              uint64
	Size                uint64
}

func (BufferMemoryBarrier) structureType() uint32 { return 44 }

// BufferView is VkBufferView.
type BufferView uintptr

// CommandBuffer is VkCommandBuffer.
type CommandBuffer uintptr

// CommandPool is VkCommandPool.
type CommandPool uintptr

// ConformanceVersion is VkConformanceVersion.
type ConformanceVersion struct {
	Major    uint8
	Minor    uint8
	Subminor uint8
	Patch    uint8
}

// CooperativeMatrixPropertiesKHR is VkCooperativeMatrixPropertiesKHR.
type CooperativeMatrixPropertiesKHR struct {
	SType                  uint32
	PNext                  unsafe.Pointer
	MSize                  uint32
	NSize                  uint32
	KSize                  uint32
	AType                  uint32
	BType                  uint32
	CType                  uint32
	ResultType             uint32
	SaturatingAccumulation Bool
	Scope                  uint32
}

func (CooperativeMatrixPropertiesKHR) structureType() uint32 { return 1000506001 }

// CopyDescriptorSet is VkCopyDescriptorSet.
type CopyDescriptorSet struct {
	SType           uint32
	PNext           unsafe.Pointer
	SrcSet          DescriptorSet
	SrcBinding      uint32
	SrcArrayElement uint32
	DstSet          DescriptorSet
	DstBinding      uint32
	DstArrayElement uint32
	DescriptorCount uint32
}

func (CopyDescriptorSet) structureType() uint32 { return 36 }

// DebugUtilsLabelEXT is VkDebugUtilsLabelEXT.
type DebugUtilsLabelEXT struct {
	SType      uint32
	PNext      unsafe.Pointer
	PLabelName *byte
	Color      [4]float32
}

func (DebugUtilsLabelEXT) structureType() uint32 { return 1000128002 }

// DebugUtilsMessengerCallbackDataEXT is VkDebugUtilsMessengerCallbackDataEXT.
type DebugUtilsMessengerCallbackDataEXT struct {
	SType            uint32
	PNext            unsafe.Pointer
	Flags            uint32
	PMessageIdName   *byte
	MessageIdNumber  int32
	PMessage         *byte
	QueueLabelCount  uint32
	PQueueLabels     *DebugUtilsLabelEXT
	CmdBufLabelCount uint32
	PCmdBufLabels    *DebugUtilsLabelEXT
	ObjectCount      uint32
	PObjects         *DebugUtilsObjectNameInfoEXT
}

func (DebugUtilsMessengerCallbackDataEXT) structureType() uint32 { return 1000128003 }

// DebugUtilsMessengerEXT is VkDebugUtilsMessengerEXT.
type DebugUtilsMessengerEXT uintptr

// DescriptorPool is VkDescriptorPool.
type DescriptorPool uintptr

// DescriptorPoolSize is VkDescriptorPoolSize.
type DescriptorPoolSize struct {
	Type            uint32
	DescriptorCount uint32
}

// DescriptorSet is VkDescriptorSet.
type DescriptorSet uintptr

// DescriptorSetLayout is VkDescriptorSetLayout.
type DescriptorSetLayout uintptr

// DescriptorSetLayoutBinding is VkDescriptorSetLayoutBinding.
type DescriptorSetLayoutBinding struct {
	Binding            uint32
	DescriptorType     uint32
	DescriptorCount    uint32
	StageFlags         uint32
	PImmutableSamplers *Sampler
}

// Device is VkDevice.
type Device uintptr

// DeviceMemory is VkDeviceMemory.
type DeviceMemory uintptr

// ExtensionProperties is VkExtensionProperties.
type ExtensionProperties struct {
	ExtensionName [256]byte
	SpecVersion   uint32
}

// Extent3D is VkExtent3D.
type Extent3D struct {
	Width  uint32
	Height uint32
	Depth  uint32
}

// Fence is VkFence.
type Fence uintptr

// Framebuffer is VkFramebuffer.
type Framebuffer uintptr

// Image is VkImage.
type Image uintptr

// ImageMemoryBarrier is VkImageMemoryBarrier.
type ImageMemoryBarrier struct {
	SType               uint32
	PNext               unsafe.Pointer
	SrcAccessMask       uint32
	DstAccessMask       uint32
	OldLayout           uint32
	NewLayout           uint32
	SrcQueueFamilyIndex uint32
	DstQueueFamilyIndex uint32
	Image               Image
	SubresourceRange    ImageSubresourceRange
}

func (ImageMemoryBarrier) structureType() uint32 { return 45 }

// ImageSubresourceRange is VkImageSubresourceRange.
type ImageSubresourceRange struct {
	AspectMask     uint32
	BaseMipLevel   uint32
	LevelCount     uint32
	BaseArrayLayer uint32
	LayerCount     uint32
}

// ImageView is VkImageView.
type ImageView uintptr

// Instance is VkInstance.
type Instance uintptr

// MappedMemoryRange is VkMappedMemoryRange.
type MappedMemoryRange struct {
	SType  uint32
	PNext  unsafe.Pointer
	Memory DeviceMemory
	Offset uint64
	Size   uint64
}

func (MappedMemoryRange) structureType() uint32 { return 6 }

// MemoryBarrier is VkMemoryBarrier.
type MemoryBarrier struct {
	SType         uint32
	PNext         unsafe.Pointer
	SrcAccessMask uint32
	DstAccessMask uint32
}

func (MemoryBarrier) structureType() uint32 { return 46 }

// MemoryHeap is VkMemoryHeap.
type MemoryHeap struct {
	Size  uint64
	Flags uint32
}

// MemoryRequirements is VkMemoryRequirements.
type MemoryRequirements struct {
	Size           uint64
	Alignment      uint64
	MemoryTypeBits uint32
}

// MemoryType is VkMemoryType.
type MemoryType struct {
	PropertyFlags uint32
	HeapIndex     uint32
}

// Pipeline is VkPipeline.
type Pipeline uintptr

// PipelineCache is VkPipelineCache.
type PipelineCache uintptr

// PipelineExecutableStatisticKHR is VkPipelineExecutableStatisticKHR.
type PipelineExecutableStatisticKHR struct {
	SType       uint32
	PNext       unsafe.Pointer
	Name        [256]byte
	Description [256]byte
	Format      uint32
	Value       uint64
}

func (PipelineExecutableStatisticKHR) structureType() uint32 { return 1000269004 }

// PipelineLayout is VkPipelineLayout.
type PipelineLayout uintptr

// PushConstantRange is VkPushConstantRange.
type PushConstantRange struct {
	StageFlags uint32
	Offset     uint32
	Size       uint32
}

// QueryPool is VkQueryPool.
type QueryPool uintptr

// Queue is VkQueue.
type Queue uintptr

// QueueFamilyProperties is VkQueueFamilyProperties.
type QueueFamilyProperties struct {
	QueueFlags                  uint32
	QueueCount                  uint32
	TimestampValidBits          uint32
	MinImageTransferGranularity Extent3D
}

// RenderPass is VkRenderPass.
type RenderPass uintptr

// Sampler is VkSampler.
type Sampler uintptr

// Semaphore is VkSemaphore.
type Semaphore uintptr

// ShaderModule is VkShaderModule.
type ShaderModule uintptr

// SpecializationMapEntry is VkSpecializationMapEntry.
type SpecializationMapEntry struct {
	ConstantID uint32
	Offset     uint32
	Size       uintptr
}

// ValidationFeaturesEXT is VkValidationFeaturesEXT.
type ValidationFeaturesEXT struct {
	SType                          uint32
	PNext                          unsafe.Pointer
	EnabledValidationFeatureCount  uint32
	PEnabledValidationFeatures     *uint32
	DisabledValidationFeatureCount uint32
	PDisabledValidationFeatures    *uint32
}

func (ValidationFeaturesEXT) structureType() uint32 { return 1000247000 }

// WriteDescriptorSet is VkWriteDescriptorSet.
type WriteDescriptorSet struct {
	SType            uint32
	PNext            unsafe.Pointer
	DstSet           DescriptorSet
	DstBinding       uint32
	DstArrayElement  uint32
	DescriptorCount  uint32
	DescriptorType   uint32
	PImageInfo       *DescriptorImageInfo
	PBufferInfo      *DescriptorBufferInfo
	PTexelBufferView *BufferView
}

func (WriteDescriptorSet) structureType() uint32 { return 35 }
