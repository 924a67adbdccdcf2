// Code generated from vk.xml by go generate. DO NOT EDIT.

package vk

import "unsafe"

// PhysicalDevice is VkPhysicalDevice.
type PhysicalDevice uintptr

// PhysicalDeviceCooperativeMatrixFeaturesKHR is VkPhysicalDeviceCooperativeMatrixFeaturesKHR.
type PhysicalDeviceCooperativeMatrixFeaturesKHR struct {
	SType                               uint32
	PNext                               unsafe.Pointer
	CooperativeMatrix                   Bool
	CooperativeMatrixRobustBufferAccess Bool
}

func (PhysicalDeviceCooperativeMatrixFeaturesKHR) structureType() uint32 { return 1000506000 }

// PhysicalDeviceFeatures is VkPhysicalDeviceFeatures.
type PhysicalDeviceFeatures struct {
	RobustBufferAccess                      Bool
	FullDrawIndexUint32                     Bool
	ImageCubeArray                          Bool
	IndependentBlend                        Bool
	GeometryShader                          Bool
	TessellationShader                      Bool
	SampleRateShading                       Bool
	DualSrcBlend                            Bool
	LogicOp                                 Bool
	MultiDrawIndirect                       Bool
	DrawIndirectFirstInstance               Bool
	DepthClamp                              Bool
	DepthBiasClamp                          Bool
	FillModeNonSolid                        Bool
	DepthBounds                             Bool
	WideLines                               Bool
	LargePoints                             Bool
	AlphaToOne                              Bool
	MultiViewport                           Bool
	SamplerAnisotropy                       Bool
	TextureCompressionETC2                  Bool
	TextureCompressionASTC_LDR              Bool
	TextureCompressionBC                    Bool
	OcclusionQueryPrecise                   Bool
	PipelineStatisticsQuery                 Bool
	VertexPipelineStoresAndAtomics          Bool
	FragmentStoresAndAtomics                Bool
	ShaderTessellationAndGeometryPointSize  Bool
	ShaderImageGatherExtended               Bool
	ShaderStorageImageExtendedFormats       Bool
	ShaderStorageImageMultisample           Bool
	ShaderStorageImageReadWithoutFormat     Bool
	ShaderStorageImageWriteWithoutFormat    Bool
	ShaderUniformBufferArrayDynamicIndexing Bool
	ShaderSampledImageArrayDynamicIndexing  Bool
	ShaderStorageBufferArrayDynamicIndexing Bool
	ShaderStorageImageArrayDynamicIndexing  Bool
	ShaderClipDistance                      Bool
	ShaderCullDistance                      Bool
	ShaderFloat64                           Bool
	ShaderInt64                             Bool
	ShaderInt16                             Bool
	ShaderResourceResidency                 Bool
	ShaderResourceMinLod                    Bool
	SparseBinding                           Bool
	SparseResidencyBuffer                   Bool
	SparseResidencyImage2D                  Bool
	SparseResidencyImage3D                  Bool
	SparseResidency2Samples                 Bool
	SparseResidency4Samples                 Bool
	SparseResidency8Samples                 Bool
	SparseResidency16Samples                Bool
	SparseResidencyAliased                  Bool
	VariableMultisampleRate                 Bool
	InheritedQueries                        Bool
}

// PhysicalDeviceFeatures2 is VkPhysicalDeviceFeatures2.
type PhysicalDeviceFeatures2 struct {
	SType    uint32
	PNext    unsafe.Pointer
	Features PhysicalDeviceFeatures
}

func (PhysicalDeviceFeatures2) structureType() uint32 { return 1000059000 }

// PhysicalDeviceLimits is VkPhysicalDeviceLimits.
type PhysicalDeviceLimits struct {
	MaxImageDimension1D                             uint32
	MaxImageDimension2D                             uint32
	MaxImageDimension3D                             uint32
	MaxImageDimensionCube                           uint32
	MaxImageArrayLayers                             uint32
	MaxTexelBufferElements                          uint32
	MaxUniformBufferRange                           uint32
	MaxStorageBufferRange                           uint32
	MaxPushConstantsSize                            uint32
	MaxMemoryAllocationCount                        uint32
	MaxSamplerAllocationCount                       uint32
	BufferImageGranularity                          uint64
	SparseAddressSpaceSize                          uint64
	MaxBoundDescriptorSets                          uint32
	MaxPerStageDescriptorSamplers                   uint32
	MaxPerStageDescriptorUniformBuffers             uint32
	MaxPerStageDescriptorStorageBuffers             uint32
	MaxPerStageDescriptorSampledImages              uint32
	MaxPerStageDescriptorStorageImages              uint32
	MaxPerStageDescriptorInputAttachments           uint32
	MaxPerStageResources                            uint32
	MaxDescriptorSetSamplers                        uint32
	MaxDescriptorSetUniformBuffers                  uint32
	MaxDescriptorSetUniformBuffersDynamic           uint32
	MaxDescriptorSetStorageBuffers                  uint32
	MaxDescriptorSetStorageBuffersDynamic           uint32
	MaxDescriptorSetSampledImages                   uint32
	MaxDescriptorSetStorageImages                   uint32
	MaxDescriptorSetInputAttachments                uint32
	MaxVertexInputAttributes                        uint32
	MaxVertexInputBindings                          uint32
	MaxVertexInputAttributeOffset                   uint32
	MaxVertexInputBindingStride                     uint32
	MaxVertexOutputComponents                       uint32
	MaxTessellationGenerationLevel                  uint32
	MaxTessellationPatchSize                        uint32
	MaxTessellationControlPerVertexInputComponents  uint32
	MaxTessellationControlPerVertexOutputComponents uint32
	MaxTessellationControlPerPatchOutputComponents  uint32
	MaxTessellationControlTotalOutputComponents     uint32
	MaxTessellationEvaluationInputComponents        uint32
	MaxTessellationEvaluationOutputComponents       uint32
	MaxGeometryShaderInvocations                    uint32
	MaxGeometryInputComponents                      uint32
	MaxGeometryOutputComponents                     uint32
	MaxGeometryOutputVertices                       uint32
	MaxGeometryTotalOutputComponents                uint32
	MaxFragmentInputComponents                      uint32
	MaxFragmentOutputAttachments                    uint32
	MaxFragmentDualSrcAttachments                   uint32
	MaxFragmentCombinedOutputResources              uint32
	MaxComputeSharedMemorySize                      uint32
	MaxComputeWorkGroupCount                        [3]uint32
	MaxComputeWorkGroupInvocations                  uint32
	MaxComputeWorkGroupSize                         [3]uint32
	SubPixelPrecisionBits                           uint32
	SubTexelPrecisionBits                           uint32
	MipmapPrecisionBits                             uint32
	MaxDrawIndexedIndexValue                        uint32
	MaxDrawIndirectCount                            uint32
	MaxSamplerLodBias                               float32
	MaxSamplerAnisotropy                            float32
	MaxViewports                                    uint32
	MaxViewportDimensions                           [2]uint32
	ViewportBoundsRange                             [2]float32
	ViewportSubPixelBits                            uint32
	MinMemoryMapAlignment                           uintptr
	MinTexelBufferOffsetAlignment                   uint64
	MinUniformBufferOffsetAlignment                 uint64
	MinStorageBufferOffsetAlignment                 uint64
	MinTexelOffset                                  int32
	MaxTexelOffset                                  uint32
	MinTexelGatherOffset                            int32
	MaxTexelGatherOffset                            uint32
	MinInterpolationOffset                          float32
	MaxInterpolationOffset                          float32
	SubPixelInterpolationOffsetBits                 uint32
	MaxFramebufferWidth                             uint32
	MaxFramebufferHeight                            uint32
	MaxFramebufferLayers                            uint32
	FramebufferColorSampleCounts                    uint32
	FramebufferDepthSampleCounts                    uint32
	FramebufferStencilSampleCounts                  uint32
	FramebufferNoAttachmentsSampleCounts            uint32
	MaxColorAttachments                             uint32
	SampledImageColorSampleCounts                   uint32
	SampledImageIntegerSampleCounts                 uint32
	SampledImageDepthSampleCounts                   uint32
	SampledImageStencilSampleCounts                 uint32
	StorageImageSampleCounts                        uint32
	MaxSampleMaskWords                              uint32
	TimestampComputeAndGraphics                     Bool
	TimestampPeriod                                 float32
	MaxClipDistances                                uint32
	MaxCullDistances                                uint32
	MaxCombinedClipAndCullDistances                 uint32
	DiscreteQueuePriorities                         uint32
	PointSizeRange                                  [2]float32
	LineWidthRange                                  [2]float32
	PointSizeGranularity                            float32
	LineWidthGranularity                            float32
	StrictLines                                     Bool
	StandardSampleLocations                         Bool
	OptimalBufferCopyOffsetAlignment                uint64
	OptimalBufferCopyRowPitchAlignment              uint64
	NonCoherentAtomSize                             uint64
}

// PhysicalDeviceMaintenance4Properties is VkPhysicalDeviceMaintenance4Properties.
type PhysicalDeviceMaintenance4Properties struct {
	SType         uint32
	PNext         unsafe.Pointer
	MaxBufferSize uint64
}

func (PhysicalDeviceMaintenance4Properties) structureType() uint32 { return 1000413001 }

// PhysicalDeviceMemoryBudgetPropertiesEXT is VkPhysicalDeviceMemoryBudgetPropertiesEXT.
type PhysicalDeviceMemoryBudgetPropertiesEXT struct {
	SType      uint32
	PNext      unsafe.Pointer
	HeapBudget [16]uint64
	HeapUsage  [16]uint64
}

func (PhysicalDeviceMemoryBudgetPropertiesEXT) structureType() uint32 { return 1000237000 }

// PhysicalDeviceMemoryProperties is VkPhysicalDeviceMemoryProperties.
type PhysicalDeviceMemoryProperties struct {
	MemoryTypeCount uint32
	MemoryTypes     [32]MemoryType
	MemoryHeapCount uint32
	MemoryHeaps     [16]MemoryHeap
}

// PhysicalDeviceMemoryProperties2 is VkPhysicalDeviceMemoryProperties2.
type PhysicalDeviceMemoryProperties2 struct {
	SType            uint32
	PNext            unsafe.Pointer
	MemoryProperties PhysicalDeviceMemoryProperties
}

func (PhysicalDeviceMemoryProperties2) structureType() uint32 { return 1000059006 }

// PhysicalDevicePipelineExecutablePropertiesFeaturesKHR is VkPhysicalDevicePipelineExecutablePropertiesFeaturesKHR.
type PhysicalDevicePipelineExecutablePropertiesFeaturesKHR struct {
	SType                  uint32
	PNext                  unsafe.Pointer
	PipelineExecutableInfo Bool
}

func (PhysicalDevicePipelineExecutablePropertiesFeaturesKHR) structureType() uint32 {
	return 1000269000
}

// PhysicalDeviceProperties is VkPhysicalDeviceProperties.
type PhysicalDeviceProperties struct {
	ApiVersion        uint32
	DriverVersion     uint32
	VendorID          uint32
	DeviceID          uint32
	DeviceType        uint32
	DeviceName        [256]byte
	PipelineCacheUUID [16]uint8
	Limits            PhysicalDeviceLimits
	SparseProperties  PhysicalDeviceSparseProperties
}

// PhysicalDeviceProperties2 is VkPhysicalDeviceProperties2.
type PhysicalDeviceProperties2 struct {
	SType      uint32
	PNext      unsafe.Pointer
	Properties PhysicalDeviceProperties
}

func (PhysicalDeviceProperties2) structureType() uint32 { return 1000059001 }

// PhysicalDeviceShaderBfloat16FeaturesKHR is VkPhysicalDeviceShaderBfloat16FeaturesKHR.
type PhysicalDeviceShaderBfloat16FeaturesKHR struct {
	SType                           uint32
	PNext                           unsafe.Pointer
	ShaderBFloat16Type              Bool
	ShaderBFloat16DotProduct        Bool
	ShaderBFloat16CooperativeMatrix Bool
}

func (PhysicalDeviceShaderBfloat16FeaturesKHR) structureType() uint32 { return 1000141000 }

// PhysicalDeviceShaderCoreProperties2AMD is VkPhysicalDeviceShaderCoreProperties2AMD.
type PhysicalDeviceShaderCoreProperties2AMD struct {
	SType                  uint32
	PNext                  unsafe.Pointer
	ShaderCoreFeatures     uint32
	ActiveComputeUnitCount uint32
}

func (PhysicalDeviceShaderCoreProperties2AMD) structureType() uint32 { return 1000227000 }

// PhysicalDeviceShaderIntegerDotProductFeatures is VkPhysicalDeviceShaderIntegerDotProductFeatures.
type PhysicalDeviceShaderIntegerDotProductFeatures struct {
	SType                   uint32
	PNext                   unsafe.Pointer
	ShaderIntegerDotProduct Bool
}

func (PhysicalDeviceShaderIntegerDotProductFeatures) structureType() uint32 { return 1000280000 }

// PhysicalDeviceShaderIntegerDotProductProperties is VkPhysicalDeviceShaderIntegerDotProductProperties.
type PhysicalDeviceShaderIntegerDotProductProperties struct {
	SType                                                                         uint32
	PNext                                                                         unsafe.Pointer
	IntegerDotProduct8BitUnsignedAccelerated                                      Bool
	IntegerDotProduct8BitSignedAccelerated                                        Bool
	IntegerDotProduct8BitMixedSignednessAccelerated                               Bool
	IntegerDotProduct4x8BitPackedUnsignedAccelerated                              Bool
	IntegerDotProduct4x8BitPackedSignedAccelerated                                Bool
	IntegerDotProduct4x8BitPackedMixedSignednessAccelerated                       Bool
	IntegerDotProduct16BitUnsignedAccelerated                                     Bool
	IntegerDotProduct16BitSignedAccelerated                                       Bool
	IntegerDotProduct16BitMixedSignednessAccelerated                              Bool
	IntegerDotProduct32BitUnsignedAccelerated                                     Bool
	IntegerDotProduct32BitSignedAccelerated                                       Bool
	IntegerDotProduct32BitMixedSignednessAccelerated                              Bool
	IntegerDotProduct64BitUnsignedAccelerated                                     Bool
	IntegerDotProduct64BitSignedAccelerated                                       Bool
	IntegerDotProduct64BitMixedSignednessAccelerated                              Bool
	IntegerDotProductAccumulatingSaturating8BitUnsignedAccelerated                Bool
	IntegerDotProductAccumulatingSaturating8BitSignedAccelerated                  Bool
	IntegerDotProductAccumulatingSaturating8BitMixedSignednessAccelerated         Bool
	IntegerDotProductAccumulatingSaturating4x8BitPackedUnsignedAccelerated        Bool
	IntegerDotProductAccumulatingSaturating4x8BitPackedSignedAccelerated          Bool
	IntegerDotProductAccumulatingSaturating4x8BitPackedMixedSignednessAccelerated Bool
	IntegerDotProductAccumulatingSaturating16BitUnsignedAccelerated               Bool
	IntegerDotProductAccumulatingSaturating16BitSignedAccelerated                 Bool
	IntegerDotProductAccumulatingSaturating16BitMixedSignednessAccelerated        Bool
	IntegerDotProductAccumulatingSaturating32BitUnsignedAccelerated               Bool
	IntegerDotProductAccumulatingSaturating32BitSignedAccelerated                 Bool
	IntegerDotProductAccumulatingSaturating32BitMixedSignednessAccelerated        Bool
	IntegerDotProductAccumulatingSaturating64BitUnsignedAccelerated               Bool
	IntegerDotProductAccumulatingSaturating64BitSignedAccelerated                 Bool
	IntegerDotProductAccumulatingSaturating64BitMixedSignednessAccelerated        Bool
}

func (PhysicalDeviceShaderIntegerDotProductProperties) structureType() uint32 { return 1000280001 }

// PhysicalDeviceShaderSMBuiltinsPropertiesNV is VkPhysicalDeviceShaderSMBuiltinsPropertiesNV.
type PhysicalDeviceShaderSMBuiltinsPropertiesNV struct {
	SType            uint32
	PNext            unsafe.Pointer
	ShaderSMCount    uint32
	ShaderWarpsPerSM uint32
}

func (PhysicalDeviceShaderSMBuiltinsPropertiesNV) structureType() uint32 { return 1000154001 }

// PhysicalDeviceSparseProperties is VkPhysicalDeviceSparseProperties.
type PhysicalDeviceSparseProperties struct {
	ResidencyStandard2DBlockShape            Bool
	ResidencyStandard2DMultisampleBlockShape Bool
	ResidencyStandard3DBlockShape            Bool
	ResidencyAlignedMipSize                  Bool
	ResidencyNonResidentStrict               Bool
}

// PhysicalDeviceSubgroupSizeControlFeatures is VkPhysicalDeviceSubgroupSizeControlFeatures.
type PhysicalDeviceSubgroupSizeControlFeatures struct {
	SType                uint32
	PNext                unsafe.Pointer
	SubgroupSizeControl  Bool
	ComputeFullSubgroups Bool
}

func (PhysicalDeviceSubgroupSizeControlFeatures) structureType() uint32 { return 1000225002 }

// PhysicalDeviceSubgroupSizeControlProperties is VkPhysicalDeviceSubgroupSizeControlProperties.
type PhysicalDeviceSubgroupSizeControlProperties struct {
	SType                        uint32
	PNext                        unsafe.Pointer
	MinSubgroupSize              uint32
	MaxSubgroupSize              uint32
	MaxComputeWorkgroupSubgroups uint32
	RequiredSubgroupSizeStages   uint32
}

func (PhysicalDeviceSubgroupSizeControlProperties) structureType() uint32 { return 1000225000 }

// PhysicalDeviceVulkan11Features is VkPhysicalDeviceVulkan11Features.
type PhysicalDeviceVulkan11Features struct {
	SType                              uint32
	PNext                              unsafe.Pointer
	StorageBuffer16BitAccess           Bool
	UniformAndStorageBuffer16BitAccess Bool
	StoragePushConstant16              Bool
	StorageInputOutput16               Bool
	Multiview                          Bool
	MultiviewGeometryShader            Bool
	MultiviewTessellationShader        Bool
	VariablePointersStorageBuffer      Bool
	VariablePointers                   Bool
	ProtectedMemory                    Bool
	SamplerYcbcrConversion             Bool
	ShaderDrawParameters               Bool
}

func (PhysicalDeviceVulkan11Features) structureType() uint32 { return 49 }

// PhysicalDeviceVulkan11Properties is VkPhysicalDeviceVulkan11Properties.
type PhysicalDeviceVulkan11Properties struct {
	SType                             uint32
	PNext                             unsafe.Pointer
	DeviceUUID                        [16]uint8
	DriverUUID                        [16]uint8
	DeviceLUID                        [8]uint8
	DeviceNodeMask                    uint32
	DeviceLUIDValid                   Bool
	SubgroupSize                      uint32
	SubgroupSupportedStages           uint32
	SubgroupSupportedOperations       uint32
	SubgroupQuadOperationsInAllStages Bool
	PointClippingBehavior             uint32
	MaxMultiviewViewCount             uint32
	MaxMultiviewInstanceIndex         uint32
	ProtectedNoFault                  Bool
	MaxPerSetDescriptors              uint32
	MaxMemoryAllocationSize           uint64
}

func (PhysicalDeviceVulkan11Properties) structureType() uint32 { return 50 }

// PhysicalDeviceVulkan12Features is VkPhysicalDeviceVulkan12Features.
type PhysicalDeviceVulkan12Features struct {
	SType                                              uint32
	PNext                                              unsafe.Pointer
	SamplerMirrorClampToEdge                           Bool
	DrawIndirectCount                                  Bool
	StorageBuffer8BitAccess                            Bool
	UniformAndStorageBuffer8BitAccess                  Bool
	StoragePushConstant8                               Bool
	ShaderBufferInt64Atomics                           Bool
	ShaderSharedInt64Atomics                           Bool
	ShaderFloat16                                      Bool
	ShaderInt8                                         Bool
	DescriptorIndexing                                 Bool
	ShaderInputAttachmentArrayDynamicIndexing          Bool
	ShaderUniformTexelBufferArrayDynamicIndexing       Bool
	ShaderStorageTexelBufferArrayDynamicIndexing       Bool
	ShaderUniformBufferArrayNonUniformIndexing         Bool
	ShaderSampledImageArrayNonUniformIndexing          Bool
	ShaderStorageBufferArrayNonUniformIndexing         Bool
	ShaderStorageImageArrayNonUniformIndexing          Bool
	ShaderInputAttachmentArrayNonUniformIndexing       Bool
	ShaderUniformTexelBufferArrayNonUniformIndexing    Bool
	ShaderStorageTexelBufferArrayNonUniformIndexing    Bool
	DescriptorBindingUniformBufferUpdateAfterBind      Bool
	DescriptorBindingSampledImageUpdateAfterBind       Bool
	DescriptorBindingStorageImageUpdateAfterBind       Bool
	DescriptorBindingStorageBufferUpdateAfterBind      Bool
	DescriptorBindingUniformTexelBufferUpdateAfterBind Bool
	DescriptorBindingStorageTexelBufferUpdateAfterBind Bool
	DescriptorBindingUpdateUnusedWhilePending          Bool
	DescriptorBindingPartiallyBound                    Bool
	DescriptorBindingVariableDescriptorCount           Bool
	RuntimeDescriptorArray                             Bool
	SamplerFilterMinmax                                Bool
	ScalarBlockLayout                                  Bool
	ImagelessFramebuffer                               Bool
	UniformBufferStandardLayout                        Bool
	ShaderSubgroupExtendedTypes                        Bool
	SeparateDepthStencilLayouts                        Bool
	HostQueryReset                                     Bool
	TimelineSemaphore                                  Bool
	BufferDeviceAddress                                Bool
	BufferDeviceAddressCaptureReplay                   Bool
	BufferDeviceAddressMultiDevice                     Bool
	VulkanMemoryModel                                  Bool
	VulkanMemoryModelDeviceScope                       Bool
	VulkanMemoryModelAvailabilityVisibilityChains      Bool
	ShaderOutputViewportIndex                          Bool
	ShaderOutputLayer                                  Bool
	SubgroupBroadcastDynamicId                         Bool
}

func (PhysicalDeviceVulkan12Features) structureType() uint32 { return 51 }

// PhysicalDeviceVulkan12Properties is VkPhysicalDeviceVulkan12Properties.
type PhysicalDeviceVulkan12Properties struct {
	SType                                                uint32
	PNext                                                unsafe.Pointer
	DriverID                                             uint32
	DriverName                                           [256]byte
	DriverInfo                                           [256]byte
	ConformanceVersion                                   ConformanceVersion
	DenormBehaviorIndependence                           uint32
	RoundingModeIndependence                             uint32
	ShaderSignedZeroInfNanPreserveFloat16                Bool
	ShaderSignedZeroInfNanPreserveFloat32                Bool
	ShaderSignedZeroInfNanPreserveFloat64                Bool
	ShaderDenormPreserveFloat16                          Bool
	ShaderDenormPreserveFloat32                          Bool
	ShaderDenormPreserveFloat64                          Bool
	ShaderDenormFlushToZeroFloat16                       Bool
	ShaderDenormFlushToZeroFloat32                       Bool
	ShaderDenormFlushToZeroFloat64                       Bool
	ShaderRoundingModeRTEFloat16                         Bool
	ShaderRoundingModeRTEFloat32                         Bool
	ShaderRoundingModeRTEFloat64                         Bool
	ShaderRoundingModeRTZFloat16                         Bool
	ShaderRoundingModeRTZFloat32                         Bool
	ShaderRoundingModeRTZFloat64                         Bool
	MaxUpdateAfterBindDescriptorsInAllPools              uint32
	ShaderUniformBufferArrayNonUniformIndexingNative     Bool
	ShaderSampledImageArrayNonUniformIndexingNative      Bool
	ShaderStorageBufferArrayNonUniformIndexingNative     Bool
	ShaderStorageImageArrayNonUniformIndexingNative      Bool
	ShaderInputAttachmentArrayNonUniformIndexingNative   Bool
	RobustBufferAccessUpdateAfterBind                    Bool
	QuadDivergentImplicitLod                             Bool
	MaxPerStageDescriptorUpdateAfterBindSamplers         uint32
	MaxPerStageDescriptorUpdateAfterBindUniformBuffers   uint32
	MaxPerStageDescriptorUpdateAfterBindStorageBuffers   uint32
	MaxPerStageDescriptorUpdateAfterBindSampledImages    uint32
	MaxPerStageDescriptorUpdateAfterBindStorageImages    uint32
	MaxPerStageDescriptorUpdateAfterBindInputAttachments uint32
	MaxPerStageUpdateAfterBindResources                  uint32
	MaxDescriptorSetUpdateAfterBindSamplers              uint32
	MaxDescriptorSetUpdateAfterBindUniformBuffers        uint32
	MaxDescriptorSetUpdateAfterBindUniformBuffersDynamic uint32
	MaxDescriptorSetUpdateAfterBindStorageBuffers        uint32
	MaxDescriptorSetUpdateAfterBindStorageBuffersDynamic uint32
	MaxDescriptorSetUpdateAfterBindSampledImages         uint32
	MaxDescriptorSetUpdateAfterBindStorageImages         uint32
	MaxDescriptorSetUpdateAfterBindInputAttachments      uint32
	SupportedDepthResolveModes                           uint32
	SupportedStencilResolveModes                         uint32
	IndependentResolveNone                               Bool
	IndependentResolve                                   Bool
	FilterMinmaxSingleComponentFormats                   Bool
	FilterMinmaxImageComponentMapping                    Bool
	MaxTimelineSemaphoreValueDifference                  uint64
	FramebufferIntegerColorSampleCounts                  uint32
}

func (PhysicalDeviceVulkan12Properties) structureType() uint32 { return 52 }

// PhysicalDeviceWorkgroupMemoryExplicitLayoutFeaturesKHR is VkPhysicalDeviceWorkgroupMemoryExplicitLayoutFeaturesKHR.
type PhysicalDeviceWorkgroupMemoryExplicitLayoutFeaturesKHR struct {
	SType                                          uint32
	PNext                                          unsafe.Pointer
	WorkgroupMemoryExplicitLayout                  Bool
	WorkgroupMemoryExplicitLayoutScalarBlockLayout Bool
	WorkgroupMemoryExplicitLayout8BitAccess        Bool
	WorkgroupMemoryExplicitLayout16BitAccess       Bool
}

func (PhysicalDeviceWorkgroupMemoryExplicitLayoutFeaturesKHR) structureType() uint32 {
	return 1000336000
}
