// Code generated from vk.xml by go generate. DO NOT EDIT.

package vk

// Vulkan's constants.
const (
	AMDShaderCoreProperties2ExtensionName               = "VK_AMD_shader_core_properties2"          // VK_AMD_SHADER_CORE_PROPERTIES_2_EXTENSION_NAME
	AccessHostReadBit                                   = 1 << 13                                   // VK_ACCESS_HOST_READ_BIT
	AccessHostWriteBit                                  = 1 << 14                                   // VK_ACCESS_HOST_WRITE_BIT
	AccessShaderReadBit                                 = 1 << 5                                    // VK_ACCESS_SHADER_READ_BIT
	AccessShaderWriteBit                                = 1 << 6                                    // VK_ACCESS_SHADER_WRITE_BIT
	AccessTransferReadBit                               = 1 << 11                                   // VK_ACCESS_TRANSFER_READ_BIT
	AccessTransferWriteBit                              = 1 << 12                                   // VK_ACCESS_TRANSFER_WRITE_BIT
	AccessUniformReadBit                                = 1 << 3                                    // VK_ACCESS_UNIFORM_READ_BIT
	BufferUsageShaderDeviceAddressBit                   = 1 << 17                                   // VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT
	BufferUsageStorageBufferBit                         = 1 << 5                                    // VK_BUFFER_USAGE_STORAGE_BUFFER_BIT
	BufferUsageTransferDstBit                           = 1 << 1                                    // VK_BUFFER_USAGE_TRANSFER_DST_BIT
	BufferUsageTransferSrcBit                           = 1 << 0                                    // VK_BUFFER_USAGE_TRANSFER_SRC_BIT
	BufferUsageUniformBufferBit                         = 1 << 4                                    // VK_BUFFER_USAGE_UNIFORM_BUFFER_BIT
	ComponentTypeFloat16KHR                             = 0                                         // VK_COMPONENT_TYPE_FLOAT16_KHR
	ComponentTypeFloat32KHR                             = 1                                         // VK_COMPONENT_TYPE_FLOAT32_KHR
	DebugUtilsMessageSeverityErrorBitEXT                = 1 << 12                                   // VK_DEBUG_UTILS_MESSAGE_SEVERITY_ERROR_BIT_EXT
	DebugUtilsMessageSeverityWarningBitEXT              = 1 << 8                                    // VK_DEBUG_UTILS_MESSAGE_SEVERITY_WARNING_BIT_EXT
	DebugUtilsMessageTypeValidationBitEXT               = 1 << 1                                    // VK_DEBUG_UTILS_MESSAGE_TYPE_VALIDATION_BIT_EXT
	DescriptorTypeStorageBuffer                         = 7                                         // VK_DESCRIPTOR_TYPE_STORAGE_BUFFER
	DescriptorTypeUniformBuffer                         = 6                                         // VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER
	DriverIDMesaLlvmpipe                                = 13                                        // VK_DRIVER_ID_MESA_LLVMPIPE
	DriverIDNvidiaProprietary                           = 4                                         // VK_DRIVER_ID_NVIDIA_PROPRIETARY
	EXTDebugUtilsExtensionName                          = "VK_EXT_debug_utils"                      // VK_EXT_DEBUG_UTILS_EXTENSION_NAME
	EXTMemoryBudgetExtensionName                        = "VK_EXT_memory_budget"                    // VK_EXT_MEMORY_BUDGET_EXTENSION_NAME
	EXTSubgroupSizeControlExtensionName                 = "VK_EXT_subgroup_size_control"            // VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME
	EXTValidationFeaturesExtensionName                  = "VK_EXT_validation_features"              // VK_EXT_VALIDATION_FEATURES_EXTENSION_NAME
	ErrorDeviceLost                                     = -4                                        // VK_ERROR_DEVICE_LOST
	ErrorIncompatibleDriver                             = -9                                        // VK_ERROR_INCOMPATIBLE_DRIVER
	ErrorInitializationFailed                           = -3                                        // VK_ERROR_INITIALIZATION_FAILED
	ErrorLayerNotPresent                                = -6                                        // VK_ERROR_LAYER_NOT_PRESENT
	ErrorMemoryMapFailed                                = -5                                        // VK_ERROR_MEMORY_MAP_FAILED
	ErrorOutOfDeviceMemory                              = -2                                        // VK_ERROR_OUT_OF_DEVICE_MEMORY
	ErrorOutOfHostMemory                                = -1                                        // VK_ERROR_OUT_OF_HOST_MEMORY
	ErrorTooManyObjects                                 = -10                                       // VK_ERROR_TOO_MANY_OBJECTS
	InstanceCreateEnumeratePortabilityBitKHR            = 1 << 0                                    // VK_INSTANCE_CREATE_ENUMERATE_PORTABILITY_BIT_KHR
	KHRCooperativeMatrixExtensionName                   = "VK_KHR_cooperative_matrix"               // VK_KHR_COOPERATIVE_MATRIX_EXTENSION_NAME
	KHRPortabilityEnumerationExtensionName              = "VK_KHR_portability_enumeration"          // VK_KHR_PORTABILITY_ENUMERATION_EXTENSION_NAME
	KHRPortabilitySubsetExtensionName                   = "VK_KHR_portability_subset"               // VK_KHR_PORTABILITY_SUBSET_EXTENSION_NAME
	KHRWorkgroupMemoryExplicitLayoutExtensionName       = "VK_KHR_workgroup_memory_explicit_layout" // VK_KHR_WORKGROUP_MEMORY_EXPLICIT_LAYOUT_EXTENSION_NAME
	MemoryAllocateDeviceAddressBit                      = 1 << 1                                    // VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT
	MemoryHeapDeviceLocalBit                            = 1 << 0                                    // VK_MEMORY_HEAP_DEVICE_LOCAL_BIT
	MemoryPropertyDeviceLocalBit                        = 1 << 0                                    // VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT
	MemoryPropertyHostCachedBit                         = 1 << 3                                    // VK_MEMORY_PROPERTY_HOST_CACHED_BIT
	MemoryPropertyHostCoherentBit                       = 1 << 2                                    // VK_MEMORY_PROPERTY_HOST_COHERENT_BIT
	MemoryPropertyHostVisibleBit                        = 1 << 1                                    // VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT
	NVShaderSMBuiltinsExtensionName                     = "VK_NV_shader_sm_builtins"                // VK_NV_SHADER_SM_BUILTINS_EXTENSION_NAME
	PhysicalDeviceTypeCPU                               = 4                                         // VK_PHYSICAL_DEVICE_TYPE_CPU
	PhysicalDeviceTypeDiscreteGPU                       = 2                                         // VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU
	PhysicalDeviceTypeIntegratedGPU                     = 1                                         // VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU
	PipelineBindPointCompute                            = 1                                         // VK_PIPELINE_BIND_POINT_COMPUTE
	PipelineShaderStageCreateRequireFullSubgroupsBit    = 1 << 1                                    // VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT
	PipelineStageBottomOfPipeBit                        = 1 << 13                                   // VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT
	PipelineStageComputeShaderBit                       = 1 << 11                                   // VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT
	PipelineStageHostBit                                = 1 << 14                                   // VK_PIPELINE_STAGE_HOST_BIT
	PipelineStageTransferBit                            = 1 << 12                                   // VK_PIPELINE_STAGE_TRANSFER_BIT
	QueryResult64Bit                                    = 1 << 0                                    // VK_QUERY_RESULT_64_BIT
	QueryResultWaitBit                                  = 1 << 1                                    // VK_QUERY_RESULT_WAIT_BIT
	QueryTypeTimestamp                                  = 2                                         // VK_QUERY_TYPE_TIMESTAMP
	QueueComputeBit                                     = 1 << 1                                    // VK_QUEUE_COMPUTE_BIT
	ScopeSubgroupKHR                                    = 3                                         // VK_SCOPE_SUBGROUP_KHR
	SemaphoreTypeTimeline                               = 1                                         // VK_SEMAPHORE_TYPE_TIMELINE
	ShaderFloatControlsIndependence32BitOnly            = 0                                         // VK_SHADER_FLOAT_CONTROLS_INDEPENDENCE_32_BIT_ONLY
	ShaderFloatControlsIndependenceAll                  = 1                                         // VK_SHADER_FLOAT_CONTROLS_INDEPENDENCE_ALL
	ShaderStageComputeBit                               = 1 << 5                                    // VK_SHADER_STAGE_COMPUTE_BIT
	SubgroupFeatureBallotBit                            = 1 << 3                                    // VK_SUBGROUP_FEATURE_BALLOT_BIT
	SubgroupFeatureBasicBit                             = 1 << 0                                    // VK_SUBGROUP_FEATURE_BASIC_BIT
	SubgroupFeatureShuffleBit                           = 1 << 4                                    // VK_SUBGROUP_FEATURE_SHUFFLE_BIT
	Success                                             = 0                                         // VK_SUCCESS
	ValidationFeatureEnableSynchronizationValidationEXT = 4                                         // VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT
	WholeSize                                           = 1<<64 - 1                                 // VK_WHOLE_SIZE
)
