// Code generated from vk.xml by go generate. DO NOT EDIT.

package vk

import "unsafe"

type entryPoints struct {
	vkAllocateCommandBuffers                          uintptr
	vkAllocateDescriptorSets                          uintptr
	vkAllocateMemory                                  uintptr
	vkBeginCommandBuffer                              uintptr
	vkBindBufferMemory                                uintptr
	vkCmdBindDescriptorSets                           uintptr
	vkCmdBindPipeline                                 uintptr
	vkCmdCopyBuffer                                   uintptr
	vkCmdDispatch                                     uintptr
	vkCmdPipelineBarrier                              uintptr
	vkCmdPushConstants                                uintptr
	vkCmdResetQueryPool                               uintptr
	vkCmdWriteTimestamp                               uintptr
	vkCreateBuffer                                    uintptr
	vkCreateCommandPool                               uintptr
	vkCreateComputePipelines                          uintptr
	vkCreateDebugUtilsMessengerEXT                    uintptr
	vkCreateDescriptorPool                            uintptr
	vkCreateDescriptorSetLayout                       uintptr
	vkCreateDevice                                    uintptr
	vkCreateInstance                                  uintptr
	vkCreatePipelineCache                             uintptr
	vkCreatePipelineLayout                            uintptr
	vkCreateQueryPool                                 uintptr
	vkCreateSemaphore                                 uintptr
	vkCreateShaderModule                              uintptr
	vkDestroyBuffer                                   uintptr
	vkDestroyCommandPool                              uintptr
	vkDestroyDebugUtilsMessengerEXT                   uintptr
	vkDestroyDescriptorPool                           uintptr
	vkDestroyDescriptorSetLayout                      uintptr
	vkDestroyDevice                                   uintptr
	vkDestroyInstance                                 uintptr
	vkDestroyPipeline                                 uintptr
	vkDestroyPipelineCache                            uintptr
	vkDestroyPipelineLayout                           uintptr
	vkDestroyQueryPool                                uintptr
	vkDestroySemaphore                                uintptr
	vkDestroyShaderModule                             uintptr
	vkDeviceWaitIdle                                  uintptr
	vkEndCommandBuffer                                uintptr
	vkEnumerateDeviceExtensionProperties              uintptr
	vkEnumerateInstanceExtensionProperties            uintptr
	vkEnumerateInstanceVersion                        uintptr
	vkEnumeratePhysicalDevices                        uintptr
	vkFlushMappedMemoryRanges                         uintptr
	vkFreeMemory                                      uintptr
	vkGetBufferDeviceAddress                          uintptr
	vkGetBufferMemoryRequirements                     uintptr
	vkGetDeviceQueue                                  uintptr
	vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR uintptr
	vkGetPhysicalDeviceFeatures2                      uintptr
	vkGetPhysicalDeviceMemoryProperties               uintptr
	vkGetPhysicalDeviceMemoryProperties2              uintptr
	vkGetPhysicalDeviceProperties                     uintptr
	vkGetPhysicalDeviceProperties2                    uintptr
	vkGetPhysicalDeviceQueueFamilyProperties          uintptr
	vkGetPipelineCacheData                            uintptr
	vkGetPipelineExecutableStatisticsKHR              uintptr
	vkGetQueryPoolResults                             uintptr
	vkGetSemaphoreCounterValue                        uintptr
	vkInvalidateMappedMemoryRanges                    uintptr
	vkMapMemory                                       uintptr
	vkQueueSubmit                                     uintptr
	vkResetCommandPool                                uintptr
	vkSignalSemaphore                                 uintptr
	vkUpdateDescriptorSets                            uintptr
	vkWaitSemaphores                                  uintptr
}

func findEntryPoints(find func(string) uintptr) entryPoints {
	return entryPoints{
		vkAllocateCommandBuffers:                          find("vkAllocateCommandBuffers"),
		vkAllocateDescriptorSets:                          find("vkAllocateDescriptorSets"),
		vkAllocateMemory:                                  find("vkAllocateMemory"),
		vkBeginCommandBuffer:                              find("vkBeginCommandBuffer"),
		vkBindBufferMemory:                                find("vkBindBufferMemory"),
		vkCmdBindDescriptorSets:                           find("vkCmdBindDescriptorSets"),
		vkCmdBindPipeline:                                 find("vkCmdBindPipeline"),
		vkCmdCopyBuffer:                                   find("vkCmdCopyBuffer"),
		vkCmdDispatch:                                     find("vkCmdDispatch"),
		vkCmdPipelineBarrier:                              find("vkCmdPipelineBarrier"),
		vkCmdPushConstants:                                find("vkCmdPushConstants"),
		vkCmdResetQueryPool:                               find("vkCmdResetQueryPool"),
		vkCmdWriteTimestamp:                               find("vkCmdWriteTimestamp"),
		vkCreateBuffer:                                    find("vkCreateBuffer"),
		vkCreateCommandPool:                               find("vkCreateCommandPool"),
		vkCreateComputePipelines:                          find("vkCreateComputePipelines"),
		vkCreateDebugUtilsMessengerEXT:                    find("vkCreateDebugUtilsMessengerEXT"),
		vkCreateDescriptorPool:                            find("vkCreateDescriptorPool"),
		vkCreateDescriptorSetLayout:                       find("vkCreateDescriptorSetLayout"),
		vkCreateDevice:                                    find("vkCreateDevice"),
		vkCreateInstance:                                  find("vkCreateInstance"),
		vkCreatePipelineCache:                             find("vkCreatePipelineCache"),
		vkCreatePipelineLayout:                            find("vkCreatePipelineLayout"),
		vkCreateQueryPool:                                 find("vkCreateQueryPool"),
		vkCreateSemaphore:                                 find("vkCreateSemaphore"),
		vkCreateShaderModule:                              find("vkCreateShaderModule"),
		vkDestroyBuffer:                                   find("vkDestroyBuffer"),
		vkDestroyCommandPool:                              find("vkDestroyCommandPool"),
		vkDestroyDebugUtilsMessengerEXT:                   find("vkDestroyDebugUtilsMessengerEXT"),
		vkDestroyDescriptorPool:                           find("vkDestroyDescriptorPool"),
		vkDestroyDescriptorSetLayout:                      find("vkDestroyDescriptorSetLayout"),
		vkDestroyDevice:                                   find("vkDestroyDevice"),
		vkDestroyInstance:                                 find("vkDestroyInstance"),
		vkDestroyPipeline:                                 find("vkDestroyPipeline"),
		vkDestroyPipelineCache:                            find("vkDestroyPipelineCache"),
		vkDestroyPipelineLayout:                           find("vkDestroyPipelineLayout"),
		vkDestroyQueryPool:                                find("vkDestroyQueryPool"),
		vkDestroySemaphore:                                find("vkDestroySemaphore"),
		vkDestroyShaderModule:                             find("vkDestroyShaderModule"),
		vkDeviceWaitIdle:                                  find("vkDeviceWaitIdle"),
		vkEndCommandBuffer:                                find("vkEndCommandBuffer"),
		vkEnumerateDeviceExtensionProperties:              find("vkEnumerateDeviceExtensionProperties"),
		vkEnumerateInstanceExtensionProperties:            find("vkEnumerateInstanceExtensionProperties"),
		vkEnumerateInstanceVersion:                        find("vkEnumerateInstanceVersion"),
		vkEnumeratePhysicalDevices:                        find("vkEnumeratePhysicalDevices"),
		vkFlushMappedMemoryRanges:                         find("vkFlushMappedMemoryRanges"),
		vkFreeMemory:                                      find("vkFreeMemory"),
		vkGetBufferDeviceAddress:                          find("vkGetBufferDeviceAddress"),
		vkGetBufferMemoryRequirements:                     find("vkGetBufferMemoryRequirements"),
		vkGetDeviceQueue:                                  find("vkGetDeviceQueue"),
		vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR: find("vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR"),
		vkGetPhysicalDeviceFeatures2:                      find("vkGetPhysicalDeviceFeatures2"),
		vkGetPhysicalDeviceMemoryProperties:               find("vkGetPhysicalDeviceMemoryProperties"),
		vkGetPhysicalDeviceMemoryProperties2:              find("vkGetPhysicalDeviceMemoryProperties2"),
		vkGetPhysicalDeviceProperties:                     find("vkGetPhysicalDeviceProperties"),
		vkGetPhysicalDeviceProperties2:                    find("vkGetPhysicalDeviceProperties2"),
		vkGetPhysicalDeviceQueueFamilyProperties:          find("vkGetPhysicalDeviceQueueFamilyProperties"),
		vkGetPipelineCacheData:                            find("vkGetPipelineCacheData"),
		vkGetPipelineExecutableStatisticsKHR:              find("vkGetPipelineExecutableStatisticsKHR"),
		vkGetQueryPoolResults:                             find("vkGetQueryPoolResults"),
		vkGetSemaphoreCounterValue:                        find("vkGetSemaphoreCounterValue"),
		vkInvalidateMappedMemoryRanges:                    find("vkInvalidateMappedMemoryRanges"),
		vkMapMemory:                                       find("vkMapMemory"),
		vkQueueSubmit:                                     find("vkQueueSubmit"),
		vkResetCommandPool:                                find("vkResetCommandPool"),
		vkSignalSemaphore:                                 find("vkSignalSemaphore"),
		vkUpdateDescriptorSets:                            find("vkUpdateDescriptorSets"),
		vkWaitSemaphores:                                  find("vkWaitSemaphores"),
	}
}

// AllocateCommandBuffers calls vkAllocateCommandBuffers.
func (c *Commands) AllocateCommandBuffers(device Device, pAllocateInfo *CommandBufferAllocateInfo, pCommandBuffers *CommandBuffer) Result {
	return Result(c.call("AllocateCommandBuffers", c.vkAllocateCommandBuffers, uintptr(device), uintptr(unsafe.Pointer(pAllocateInfo)), uintptr(unsafe.Pointer(pCommandBuffers))))
}

// AllocateDescriptorSets calls vkAllocateDescriptorSets.
func (c *Commands) AllocateDescriptorSets(device Device, pAllocateInfo *DescriptorSetAllocateInfo, pDescriptorSets *DescriptorSet) Result {
	return Result(c.call("AllocateDescriptorSets", c.vkAllocateDescriptorSets, uintptr(device), uintptr(unsafe.Pointer(pAllocateInfo)), uintptr(unsafe.Pointer(pDescriptorSets))))
}

// AllocateMemory calls vkAllocateMemory.
func (c *Commands) AllocateMemory(device Device, pAllocateInfo *MemoryAllocateInfo, pMemory *DeviceMemory) Result {
	return made(pMemory, Result(c.call("AllocateMemory", c.vkAllocateMemory, uintptr(device), uintptr(unsafe.Pointer(pAllocateInfo)), 0, uintptr(unsafe.Pointer(pMemory)))))
}

// BeginCommandBuffer calls vkBeginCommandBuffer.
func (c *Commands) BeginCommandBuffer(commandBuffer CommandBuffer, pBeginInfo *CommandBufferBeginInfo) Result {
	return Result(c.call("BeginCommandBuffer", c.vkBeginCommandBuffer, uintptr(commandBuffer), uintptr(unsafe.Pointer(pBeginInfo))))
}

// BindBufferMemory calls vkBindBufferMemory.
func (c *Commands) BindBufferMemory(device Device, buffer Buffer, memory DeviceMemory, memoryOffset uint64) Result {
	return Result(c.call("BindBufferMemory", c.vkBindBufferMemory, uintptr(device), uintptr(buffer), uintptr(memory), uintptr(memoryOffset)))
}

// CmdBindDescriptorSets calls vkCmdBindDescriptorSets.
func (c *Commands) CmdBindDescriptorSets(commandBuffer CommandBuffer, pipelineBindPoint uint32, layout PipelineLayout, firstSet uint32, descriptorSetCount uint32, pDescriptorSets *DescriptorSet, dynamicOffsetCount uint32, pDynamicOffsets *uint32) {
	c.call("CmdBindDescriptorSets", c.vkCmdBindDescriptorSets, uintptr(commandBuffer), uintptr(pipelineBindPoint), uintptr(layout), uintptr(firstSet), uintptr(descriptorSetCount), uintptr(unsafe.Pointer(pDescriptorSets)), uintptr(dynamicOffsetCount), uintptr(unsafe.Pointer(pDynamicOffsets)))
}

// CmdBindPipeline calls vkCmdBindPipeline.
func (c *Commands) CmdBindPipeline(commandBuffer CommandBuffer, pipelineBindPoint uint32, pipeline Pipeline) {
	c.call("CmdBindPipeline", c.vkCmdBindPipeline, uintptr(commandBuffer), uintptr(pipelineBindPoint), uintptr(pipeline))
}

// CmdCopyBuffer calls vkCmdCopyBuffer.
func (c *Commands) CmdCopyBuffer(commandBuffer CommandBuffer, srcBuffer Buffer, dstBuffer Buffer, regionCount uint32, pRegions *BufferCopy) {
	c.call("CmdCopyBuffer", c.vkCmdCopyBuffer, uintptr(commandBuffer), uintptr(srcBuffer), uintptr(dstBuffer), uintptr(regionCount), uintptr(unsafe.Pointer(pRegions)))
}

// CmdDispatch calls vkCmdDispatch.
func (c *Commands) CmdDispatch(commandBuffer CommandBuffer, groupCountX uint32, groupCountY uint32, groupCountZ uint32) {
	c.call("CmdDispatch", c.vkCmdDispatch, uintptr(commandBuffer), uintptr(groupCountX), uintptr(groupCountY), uintptr(groupCountZ))
}

// CmdPipelineBarrier calls vkCmdPipelineBarrier.
func (c *Commands) CmdPipelineBarrier(commandBuffer CommandBuffer, srcStageMask uint32, dstStageMask uint32, dependencyFlags uint32, memoryBarrierCount uint32, pMemoryBarriers *MemoryBarrier, bufferMemoryBarrierCount uint32, pBufferMemoryBarriers *BufferMemoryBarrier, imageMemoryBarrierCount uint32, pImageMemoryBarriers *ImageMemoryBarrier) {
	c.call("CmdPipelineBarrier", c.vkCmdPipelineBarrier, uintptr(commandBuffer), uintptr(srcStageMask), uintptr(dstStageMask), uintptr(dependencyFlags), uintptr(memoryBarrierCount), uintptr(unsafe.Pointer(pMemoryBarriers)), uintptr(bufferMemoryBarrierCount), uintptr(unsafe.Pointer(pBufferMemoryBarriers)), uintptr(imageMemoryBarrierCount), uintptr(unsafe.Pointer(pImageMemoryBarriers)))
}

// CmdPushConstants calls vkCmdPushConstants.
func (c *Commands) CmdPushConstants(commandBuffer CommandBuffer, layout PipelineLayout, stageFlags uint32, offset uint32, size uint32, pValues unsafe.Pointer) {
	c.call("CmdPushConstants", c.vkCmdPushConstants, uintptr(commandBuffer), uintptr(layout), uintptr(stageFlags), uintptr(offset), uintptr(size), uintptr(pValues))
}

// CmdResetQueryPool calls vkCmdResetQueryPool.
func (c *Commands) CmdResetQueryPool(commandBuffer CommandBuffer, queryPool QueryPool, firstQuery uint32, queryCount uint32) {
	c.call("CmdResetQueryPool", c.vkCmdResetQueryPool, uintptr(commandBuffer), uintptr(queryPool), uintptr(firstQuery), uintptr(queryCount))
}

// CmdWriteTimestamp calls vkCmdWriteTimestamp.
func (c *Commands) CmdWriteTimestamp(commandBuffer CommandBuffer, pipelineStage uint32, queryPool QueryPool, query uint32) {
	c.call("CmdWriteTimestamp", c.vkCmdWriteTimestamp, uintptr(commandBuffer), uintptr(pipelineStage), uintptr(queryPool), uintptr(query))
}

// CreateBuffer calls vkCreateBuffer.
func (c *Commands) CreateBuffer(device Device, pCreateInfo *BufferCreateInfo, pBuffer *Buffer) Result {
	return made(pBuffer, Result(c.call("CreateBuffer", c.vkCreateBuffer, uintptr(device), uintptr(unsafe.Pointer(pCreateInfo)), 0, uintptr(unsafe.Pointer(pBuffer)))))
}

// CreateCommandPool calls vkCreateCommandPool.
func (c *Commands) CreateCommandPool(device Device, pCreateInfo *CommandPoolCreateInfo, pCommandPool *CommandPool) Result {
	return made(pCommandPool, Result(c.call("CreateCommandPool", c.vkCreateCommandPool, uintptr(device), uintptr(unsafe.Pointer(pCreateInfo)), 0, uintptr(unsafe.Pointer(pCommandPool)))))
}

// CreateComputePipelines calls vkCreateComputePipelines.
func (c *Commands) CreateComputePipelines(device Device, pipelineCache PipelineCache, createInfoCount uint32, pCreateInfos *ComputePipelineCreateInfo, pPipelines *Pipeline) Result {
	return made(pPipelines, Result(c.call("CreateComputePipelines", c.vkCreateComputePipelines, uintptr(device), uintptr(pipelineCache), uintptr(createInfoCount), uintptr(unsafe.Pointer(pCreateInfos)), 0, uintptr(unsafe.Pointer(pPipelines)))))
}

// CreateDebugUtilsMessengerEXT calls vkCreateDebugUtilsMessengerEXT.
func (c *Commands) CreateDebugUtilsMessengerEXT(instance Instance, pCreateInfo *DebugUtilsMessengerCreateInfoEXT, pMessenger *DebugUtilsMessengerEXT) Result {
	return made(pMessenger, Result(c.call("CreateDebugUtilsMessengerEXT", c.vkCreateDebugUtilsMessengerEXT, uintptr(instance), uintptr(unsafe.Pointer(pCreateInfo)), 0, uintptr(unsafe.Pointer(pMessenger)))))
}

// CreateDescriptorPool calls vkCreateDescriptorPool.
func (c *Commands) CreateDescriptorPool(device Device, pCreateInfo *DescriptorPoolCreateInfo, pDescriptorPool *DescriptorPool) Result {
	return made(pDescriptorPool, Result(c.call("CreateDescriptorPool", c.vkCreateDescriptorPool, uintptr(device), uintptr(unsafe.Pointer(pCreateInfo)), 0, uintptr(unsafe.Pointer(pDescriptorPool)))))
}

// CreateDescriptorSetLayout calls vkCreateDescriptorSetLayout.
func (c *Commands) CreateDescriptorSetLayout(device Device, pCreateInfo *DescriptorSetLayoutCreateInfo, pSetLayout *DescriptorSetLayout) Result {
	return made(pSetLayout, Result(c.call("CreateDescriptorSetLayout", c.vkCreateDescriptorSetLayout, uintptr(device), uintptr(unsafe.Pointer(pCreateInfo)), 0, uintptr(unsafe.Pointer(pSetLayout)))))
}

// CreateDevice calls vkCreateDevice.
func (c *Commands) CreateDevice(physicalDevice PhysicalDevice, pCreateInfo *DeviceCreateInfo, pDevice *Device) Result {
	return made(pDevice, Result(c.call("CreateDevice", c.vkCreateDevice, uintptr(physicalDevice), uintptr(unsafe.Pointer(pCreateInfo)), 0, uintptr(unsafe.Pointer(pDevice)))))
}

// CreateInstance calls vkCreateInstance.
func (c *Commands) CreateInstance(pCreateInfo *InstanceCreateInfo, pInstance *Instance) Result {
	return made(pInstance, Result(c.call("CreateInstance", c.vkCreateInstance, uintptr(unsafe.Pointer(pCreateInfo)), 0, uintptr(unsafe.Pointer(pInstance)))))
}

// CreatePipelineCache calls vkCreatePipelineCache.
func (c *Commands) CreatePipelineCache(device Device, pCreateInfo *PipelineCacheCreateInfo, pPipelineCache *PipelineCache) Result {
	return made(pPipelineCache, Result(c.call("CreatePipelineCache", c.vkCreatePipelineCache, uintptr(device), uintptr(unsafe.Pointer(pCreateInfo)), 0, uintptr(unsafe.Pointer(pPipelineCache)))))
}

// CreatePipelineLayout calls vkCreatePipelineLayout.
func (c *Commands) CreatePipelineLayout(device Device, pCreateInfo *PipelineLayoutCreateInfo, pPipelineLayout *PipelineLayout) Result {
	return made(pPipelineLayout, Result(c.call("CreatePipelineLayout", c.vkCreatePipelineLayout, uintptr(device), uintptr(unsafe.Pointer(pCreateInfo)), 0, uintptr(unsafe.Pointer(pPipelineLayout)))))
}

// CreateQueryPool calls vkCreateQueryPool.
func (c *Commands) CreateQueryPool(device Device, pCreateInfo *QueryPoolCreateInfo, pQueryPool *QueryPool) Result {
	return made(pQueryPool, Result(c.call("CreateQueryPool", c.vkCreateQueryPool, uintptr(device), uintptr(unsafe.Pointer(pCreateInfo)), 0, uintptr(unsafe.Pointer(pQueryPool)))))
}

// CreateSemaphore calls vkCreateSemaphore.
func (c *Commands) CreateSemaphore(device Device, pCreateInfo *SemaphoreCreateInfo, pSemaphore *Semaphore) Result {
	return made(pSemaphore, Result(c.call("CreateSemaphore", c.vkCreateSemaphore, uintptr(device), uintptr(unsafe.Pointer(pCreateInfo)), 0, uintptr(unsafe.Pointer(pSemaphore)))))
}

// CreateShaderModule calls vkCreateShaderModule.
func (c *Commands) CreateShaderModule(device Device, pCreateInfo *ShaderModuleCreateInfo, pShaderModule *ShaderModule) Result {
	return made(pShaderModule, Result(c.call("CreateShaderModule", c.vkCreateShaderModule, uintptr(device), uintptr(unsafe.Pointer(pCreateInfo)), 0, uintptr(unsafe.Pointer(pShaderModule)))))
}

// DestroyBuffer calls vkDestroyBuffer.
func (c *Commands) DestroyBuffer(device Device, buffer Buffer) {
	c.call("DestroyBuffer", c.vkDestroyBuffer, uintptr(device), uintptr(buffer), 0)
}

// DestroyCommandPool calls vkDestroyCommandPool.
func (c *Commands) DestroyCommandPool(device Device, commandPool CommandPool) {
	c.call("DestroyCommandPool", c.vkDestroyCommandPool, uintptr(device), uintptr(commandPool), 0)
}

// DestroyDebugUtilsMessengerEXT calls vkDestroyDebugUtilsMessengerEXT.
func (c *Commands) DestroyDebugUtilsMessengerEXT(instance Instance, messenger DebugUtilsMessengerEXT) {
	c.call("DestroyDebugUtilsMessengerEXT", c.vkDestroyDebugUtilsMessengerEXT, uintptr(instance), uintptr(messenger), 0)
}

// DestroyDescriptorPool calls vkDestroyDescriptorPool.
func (c *Commands) DestroyDescriptorPool(device Device, descriptorPool DescriptorPool) {
	c.call("DestroyDescriptorPool", c.vkDestroyDescriptorPool, uintptr(device), uintptr(descriptorPool), 0)
}

// DestroyDescriptorSetLayout calls vkDestroyDescriptorSetLayout.
func (c *Commands) DestroyDescriptorSetLayout(device Device, descriptorSetLayout DescriptorSetLayout) {
	c.call("DestroyDescriptorSetLayout", c.vkDestroyDescriptorSetLayout, uintptr(device), uintptr(descriptorSetLayout), 0)
}

// DestroyDevice calls vkDestroyDevice.
func (c *Commands) DestroyDevice(device Device) {
	c.call("DestroyDevice", c.vkDestroyDevice, uintptr(device), 0)
}

// DestroyInstance calls vkDestroyInstance.
func (c *Commands) DestroyInstance(instance Instance) {
	c.call("DestroyInstance", c.vkDestroyInstance, uintptr(instance), 0)
}

// DestroyPipeline calls vkDestroyPipeline.
func (c *Commands) DestroyPipeline(device Device, pipeline Pipeline) {
	c.call("DestroyPipeline", c.vkDestroyPipeline, uintptr(device), uintptr(pipeline), 0)
}

// DestroyPipelineCache calls vkDestroyPipelineCache.
func (c *Commands) DestroyPipelineCache(device Device, pipelineCache PipelineCache) {
	c.call("DestroyPipelineCache", c.vkDestroyPipelineCache, uintptr(device), uintptr(pipelineCache), 0)
}

// DestroyPipelineLayout calls vkDestroyPipelineLayout.
func (c *Commands) DestroyPipelineLayout(device Device, pipelineLayout PipelineLayout) {
	c.call("DestroyPipelineLayout", c.vkDestroyPipelineLayout, uintptr(device), uintptr(pipelineLayout), 0)
}

// DestroyQueryPool calls vkDestroyQueryPool.
func (c *Commands) DestroyQueryPool(device Device, queryPool QueryPool) {
	c.call("DestroyQueryPool", c.vkDestroyQueryPool, uintptr(device), uintptr(queryPool), 0)
}

// DestroySemaphore calls vkDestroySemaphore.
func (c *Commands) DestroySemaphore(device Device, semaphore Semaphore) {
	c.call("DestroySemaphore", c.vkDestroySemaphore, uintptr(device), uintptr(semaphore), 0)
}

// DestroyShaderModule calls vkDestroyShaderModule.
func (c *Commands) DestroyShaderModule(device Device, shaderModule ShaderModule) {
	c.call("DestroyShaderModule", c.vkDestroyShaderModule, uintptr(device), uintptr(shaderModule), 0)
}

// DeviceWaitIdle calls vkDeviceWaitIdle.
func (c *Commands) DeviceWaitIdle(device Device) Result {
	return Result(c.call("DeviceWaitIdle", c.vkDeviceWaitIdle, uintptr(device)))
}

// EndCommandBuffer calls vkEndCommandBuffer.
func (c *Commands) EndCommandBuffer(commandBuffer CommandBuffer) Result {
	return Result(c.call("EndCommandBuffer", c.vkEndCommandBuffer, uintptr(commandBuffer)))
}

// EnumerateDeviceExtensionProperties calls vkEnumerateDeviceExtensionProperties.
func (c *Commands) EnumerateDeviceExtensionProperties(physicalDevice PhysicalDevice, pLayerName *byte, pPropertyCount *uint32, pProperties *ExtensionProperties) Result {
	return Result(c.call("EnumerateDeviceExtensionProperties", c.vkEnumerateDeviceExtensionProperties, uintptr(physicalDevice), uintptr(unsafe.Pointer(pLayerName)), uintptr(unsafe.Pointer(pPropertyCount)), uintptr(unsafe.Pointer(pProperties))))
}

// EnumerateInstanceExtensionProperties calls vkEnumerateInstanceExtensionProperties.
func (c *Commands) EnumerateInstanceExtensionProperties(pLayerName *byte, pPropertyCount *uint32, pProperties *ExtensionProperties) Result {
	return Result(c.call("EnumerateInstanceExtensionProperties", c.vkEnumerateInstanceExtensionProperties, uintptr(unsafe.Pointer(pLayerName)), uintptr(unsafe.Pointer(pPropertyCount)), uintptr(unsafe.Pointer(pProperties))))
}

// EnumerateInstanceVersion calls vkEnumerateInstanceVersion.
func (c *Commands) EnumerateInstanceVersion(pApiVersion *uint32) Result {
	return Result(c.call("EnumerateInstanceVersion", c.vkEnumerateInstanceVersion, uintptr(unsafe.Pointer(pApiVersion))))
}

// EnumeratePhysicalDevices calls vkEnumeratePhysicalDevices.
func (c *Commands) EnumeratePhysicalDevices(instance Instance, pPhysicalDeviceCount *uint32, pPhysicalDevices *PhysicalDevice) Result {
	return Result(c.call("EnumeratePhysicalDevices", c.vkEnumeratePhysicalDevices, uintptr(instance), uintptr(unsafe.Pointer(pPhysicalDeviceCount)), uintptr(unsafe.Pointer(pPhysicalDevices))))
}

// FlushMappedMemoryRanges calls vkFlushMappedMemoryRanges.
func (c *Commands) FlushMappedMemoryRanges(device Device, memoryRangeCount uint32, pMemoryRanges *MappedMemoryRange) Result {
	return Result(c.call("FlushMappedMemoryRanges", c.vkFlushMappedMemoryRanges, uintptr(device), uintptr(memoryRangeCount), uintptr(unsafe.Pointer(pMemoryRanges))))
}

// FreeMemory calls vkFreeMemory.
func (c *Commands) FreeMemory(device Device, memory DeviceMemory) {
	c.call("FreeMemory", c.vkFreeMemory, uintptr(device), uintptr(memory), 0)
}

// GetBufferDeviceAddress calls vkGetBufferDeviceAddress.
func (c *Commands) GetBufferDeviceAddress(device Device, pInfo *BufferDeviceAddressInfo) uint64 {
	return uint64(c.call("GetBufferDeviceAddress", c.vkGetBufferDeviceAddress, uintptr(device), uintptr(unsafe.Pointer(pInfo))))
}

// GetBufferMemoryRequirements calls vkGetBufferMemoryRequirements.
func (c *Commands) GetBufferMemoryRequirements(device Device, buffer Buffer, pMemoryRequirements *MemoryRequirements) {
	c.call("GetBufferMemoryRequirements", c.vkGetBufferMemoryRequirements, uintptr(device), uintptr(buffer), uintptr(unsafe.Pointer(pMemoryRequirements)))
}

// GetDeviceQueue calls vkGetDeviceQueue.
func (c *Commands) GetDeviceQueue(device Device, queueFamilyIndex uint32, queueIndex uint32, pQueue *Queue) {
	c.call("GetDeviceQueue", c.vkGetDeviceQueue, uintptr(device), uintptr(queueFamilyIndex), uintptr(queueIndex), uintptr(unsafe.Pointer(pQueue)))
}

// GetPhysicalDeviceCooperativeMatrixPropertiesKHR calls vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR.
func (c *Commands) GetPhysicalDeviceCooperativeMatrixPropertiesKHR(physicalDevice PhysicalDevice, pPropertyCount *uint32, pProperties *CooperativeMatrixPropertiesKHR) Result {
	return Result(c.call("GetPhysicalDeviceCooperativeMatrixPropertiesKHR", c.vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR, uintptr(physicalDevice), uintptr(unsafe.Pointer(pPropertyCount)), uintptr(unsafe.Pointer(pProperties))))
}

// GetPhysicalDeviceFeatures2 calls vkGetPhysicalDeviceFeatures2.
func (c *Commands) GetPhysicalDeviceFeatures2(physicalDevice PhysicalDevice, pFeatures *PhysicalDeviceFeatures2) {
	c.call("GetPhysicalDeviceFeatures2", c.vkGetPhysicalDeviceFeatures2, uintptr(physicalDevice), uintptr(unsafe.Pointer(pFeatures)))
}

// GetPhysicalDeviceMemoryProperties calls vkGetPhysicalDeviceMemoryProperties.
func (c *Commands) GetPhysicalDeviceMemoryProperties(physicalDevice PhysicalDevice, pMemoryProperties *PhysicalDeviceMemoryProperties) {
	c.call("GetPhysicalDeviceMemoryProperties", c.vkGetPhysicalDeviceMemoryProperties, uintptr(physicalDevice), uintptr(unsafe.Pointer(pMemoryProperties)))
}

// GetPhysicalDeviceMemoryProperties2 calls vkGetPhysicalDeviceMemoryProperties2.
func (c *Commands) GetPhysicalDeviceMemoryProperties2(physicalDevice PhysicalDevice, pMemoryProperties *PhysicalDeviceMemoryProperties2) {
	c.call("GetPhysicalDeviceMemoryProperties2", c.vkGetPhysicalDeviceMemoryProperties2, uintptr(physicalDevice), uintptr(unsafe.Pointer(pMemoryProperties)))
}

// GetPhysicalDeviceProperties calls vkGetPhysicalDeviceProperties.
func (c *Commands) GetPhysicalDeviceProperties(physicalDevice PhysicalDevice, pProperties *PhysicalDeviceProperties) {
	c.call("GetPhysicalDeviceProperties", c.vkGetPhysicalDeviceProperties, uintptr(physicalDevice), uintptr(unsafe.Pointer(pProperties)))
}

// GetPhysicalDeviceProperties2 calls vkGetPhysicalDeviceProperties2.
func (c *Commands) GetPhysicalDeviceProperties2(physicalDevice PhysicalDevice, pProperties *PhysicalDeviceProperties2) {
	c.call("GetPhysicalDeviceProperties2", c.vkGetPhysicalDeviceProperties2, uintptr(physicalDevice), uintptr(unsafe.Pointer(pProperties)))
}

// GetPhysicalDeviceQueueFamilyProperties calls vkGetPhysicalDeviceQueueFamilyProperties.
func (c *Commands) GetPhysicalDeviceQueueFamilyProperties(physicalDevice PhysicalDevice, pQueueFamilyPropertyCount *uint32, pQueueFamilyProperties *QueueFamilyProperties) {
	c.call("GetPhysicalDeviceQueueFamilyProperties", c.vkGetPhysicalDeviceQueueFamilyProperties, uintptr(physicalDevice), uintptr(unsafe.Pointer(pQueueFamilyPropertyCount)), uintptr(unsafe.Pointer(pQueueFamilyProperties)))
}

// GetPipelineCacheData calls vkGetPipelineCacheData.
func (c *Commands) GetPipelineCacheData(device Device, pipelineCache PipelineCache, pDataSize *uintptr, pData unsafe.Pointer) Result {
	return Result(c.call("GetPipelineCacheData", c.vkGetPipelineCacheData, uintptr(device), uintptr(pipelineCache), uintptr(unsafe.Pointer(pDataSize)), uintptr(pData)))
}

// GetPipelineExecutableStatisticsKHR calls vkGetPipelineExecutableStatisticsKHR.
func (c *Commands) GetPipelineExecutableStatisticsKHR(device Device, pExecutableInfo *PipelineExecutableInfoKHR, pStatisticCount *uint32, pStatistics *PipelineExecutableStatisticKHR) Result {
	return Result(c.call("GetPipelineExecutableStatisticsKHR", c.vkGetPipelineExecutableStatisticsKHR, uintptr(device), uintptr(unsafe.Pointer(pExecutableInfo)), uintptr(unsafe.Pointer(pStatisticCount)), uintptr(unsafe.Pointer(pStatistics))))
}

// GetQueryPoolResults calls vkGetQueryPoolResults.
func (c *Commands) GetQueryPoolResults(device Device, queryPool QueryPool, firstQuery uint32, queryCount uint32, dataSize uintptr, pData unsafe.Pointer, stride uint64, flags uint32) Result {
	return Result(c.call("GetQueryPoolResults", c.vkGetQueryPoolResults, uintptr(device), uintptr(queryPool), uintptr(firstQuery), uintptr(queryCount), dataSize, uintptr(pData), uintptr(stride), uintptr(flags)))
}

// GetSemaphoreCounterValue calls vkGetSemaphoreCounterValue.
func (c *Commands) GetSemaphoreCounterValue(device Device, semaphore Semaphore, pValue *uint64) Result {
	return Result(c.call("GetSemaphoreCounterValue", c.vkGetSemaphoreCounterValue, uintptr(device), uintptr(semaphore), uintptr(unsafe.Pointer(pValue))))
}

// InvalidateMappedMemoryRanges calls vkInvalidateMappedMemoryRanges.
func (c *Commands) InvalidateMappedMemoryRanges(device Device, memoryRangeCount uint32, pMemoryRanges *MappedMemoryRange) Result {
	return Result(c.call("InvalidateMappedMemoryRanges", c.vkInvalidateMappedMemoryRanges, uintptr(device), uintptr(memoryRangeCount), uintptr(unsafe.Pointer(pMemoryRanges))))
}

// MapMemory calls vkMapMemory.
func (c *Commands) MapMemory(device Device, memory DeviceMemory, offset uint64, size uint64, flags uint32, ppData *unsafe.Pointer) Result {
	return Result(c.call("MapMemory", c.vkMapMemory, uintptr(device), uintptr(memory), uintptr(offset), uintptr(size), uintptr(flags), uintptr(unsafe.Pointer(ppData))))
}

// QueueSubmit calls vkQueueSubmit.
func (c *Commands) QueueSubmit(queue Queue, submitCount uint32, pSubmits *SubmitInfo, fence Fence) Result {
	return Result(c.call("QueueSubmit", c.vkQueueSubmit, uintptr(queue), uintptr(submitCount), uintptr(unsafe.Pointer(pSubmits)), uintptr(fence)))
}

// ResetCommandPool calls vkResetCommandPool.
func (c *Commands) ResetCommandPool(device Device, commandPool CommandPool, flags uint32) Result {
	return Result(c.call("ResetCommandPool", c.vkResetCommandPool, uintptr(device), uintptr(commandPool), uintptr(flags)))
}

// SignalSemaphore calls vkSignalSemaphore.
func (c *Commands) SignalSemaphore(device Device, pSignalInfo *SemaphoreSignalInfo) Result {
	return Result(c.call("SignalSemaphore", c.vkSignalSemaphore, uintptr(device), uintptr(unsafe.Pointer(pSignalInfo))))
}

// UpdateDescriptorSets calls vkUpdateDescriptorSets.
func (c *Commands) UpdateDescriptorSets(device Device, descriptorWriteCount uint32, pDescriptorWrites *WriteDescriptorSet, descriptorCopyCount uint32, pDescriptorCopies *CopyDescriptorSet) {
	c.call("UpdateDescriptorSets", c.vkUpdateDescriptorSets, uintptr(device), uintptr(descriptorWriteCount), uintptr(unsafe.Pointer(pDescriptorWrites)), uintptr(descriptorCopyCount), uintptr(unsafe.Pointer(pDescriptorCopies)))
}

// WaitSemaphores calls vkWaitSemaphores.
func (c *Commands) WaitSemaphores(device Device, pWaitInfo *SemaphoreWaitInfo, timeout uint64) Result {
	return Result(c.call("WaitSemaphores", c.vkWaitSemaphores, uintptr(device), uintptr(unsafe.Pointer(pWaitInfo)), uintptr(timeout)))
}
