"""Runs a compute shader on a Vulkan driver's own textures and samplers, as a peer for weft's.

It needs `pip install vulkan`. It is for short scripts, and frees nothing.
"""

import time
from typing import Any

import vulkan as vk

FORMATS = {
    "r8": "R8_UNORM", "rg8": "R8G8_UNORM", "rgba8": "R8G8B8A8_UNORM", "rgba8_srgb": "R8G8B8A8_SRGB",
    "rgba8_snorm": "R8G8B8A8_SNORM", "rgba16": "R16G16B16A16_UNORM", "rgba16f": "R16G16B16A16_SFLOAT",
    "rgba32f": "R32G32B32A32_SFLOAT", "bgra8": "B8G8R8A8_UNORM", "rgb10_a2": "A2B10G10R10_UNORM_PACK32",
    "r11f_g11f_b10f": "B10G11R11_UFLOAT_PACK32", "rgb9_e5": "E5B9G9R9_UFLOAT_PACK32", "b5g6r5": "R5G6B5_UNORM_PACK16",
    "bgr5_a1": "A1R5G5B5_UNORM_PACK16", "rgba8i": "R8G8B8A8_SINT", "rg16ui": "R16G16_UINT", "d32f": "D32_SFLOAT",
}  # fmt: skip
ADDRESS_MODES = ["wrap", "mirror", "clamp", "border", "mirror_once"]  # in the order of Vulkan's numbers
COMPARISONS = ["never", "less", "equal", "less_equal", "greater", "not_equal", "greater_equal", "always"]
BORDERS = {"0:0:0:0": vk.VK_BORDER_COLOR_FLOAT_TRANSPARENT_BLACK, "1:1:1:1": vk.VK_BORDER_COLOR_FLOAT_OPAQUE_WHITE}
GENERAL = vk.VK_IMAGE_LAYOUT_GENERAL
EVERY_STAGE = vk.VK_PIPELINE_STAGE_ALL_COMMANDS_BIT
EVERY_ACCESS = vk.VK_ACCESS_MEMORY_READ_BIT | vk.VK_ACCESS_MEMORY_WRITE_BIT

Object = Any  # a handle or a struct of cffi's
Descriptor = tuple[int, Object]  # its type, and what it is written from


class Device:
    """The first discrete GPU, or else the first device."""

    def __init__(self) -> None:
        application = vk.VkApplicationInfo(apiVersion=vk.VK_MAKE_VERSION(1, 3, 0))
        instance = vk.vkCreateInstance(vk.VkInstanceCreateInfo(pApplicationInfo=application), None)
        discrete = vk.VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU
        adapters = vk.vkEnumeratePhysicalDevices(instance)
        self.adapter = min(adapters, key=lambda a: vk.vkGetPhysicalDeviceProperties(a).deviceType != discrete)
        self.name = vk.vkGetPhysicalDeviceProperties(self.adapter).deviceName
        info = vk.VkDeviceCreateInfo(
            pQueueCreateInfos=[vk.VkDeviceQueueCreateInfo(queueFamilyIndex=0, pQueuePriorities=[1.0])],
            pEnabledFeatures=vk.vkGetPhysicalDeviceFeatures(self.adapter),
            ppEnabledExtensionNames=["VK_KHR_sampler_mirror_clamp_to_edge"],
        )
        self.device = vk.vkCreateDevice(self.adapter, info, None)
        self.queue = vk.vkGetDeviceQueue(self.device, 0, 0)
        self.pool = vk.vkCreateCommandPool(self.device, vk.VkCommandPoolCreateInfo(queueFamilyIndex=0), None)

    def _allocate(self, needs: Object, flags: int) -> Object:
        memory = vk.vkGetPhysicalDeviceMemoryProperties(self.adapter)
        types = range(memory.memoryTypeCount)
        index = next(
            i for i in types if needs.memoryTypeBits >> i & 1 and memory.memoryTypes[i].propertyFlags & flags == flags
        )
        return vk.vkAllocateMemory(
            self.device, vk.VkMemoryAllocateInfo(allocationSize=needs.size, memoryTypeIndex=index), None
        )

    def _begin(self) -> Object:
        info = vk.VkCommandBufferAllocateInfo(commandPool=self.pool, commandBufferCount=1)
        commands = vk.vkAllocateCommandBuffers(self.device, info)[0]
        vk.vkBeginCommandBuffer(commands, vk.VkCommandBufferBeginInfo())
        return commands

    def _barrier(self, commands: Object) -> None:
        barrier = vk.VkMemoryBarrier(srcAccessMask=EVERY_ACCESS, dstAccessMask=EVERY_ACCESS)
        vk.vkCmdPipelineBarrier(commands, EVERY_STAGE, EVERY_STAGE, 0, 1, [barrier], 0, None, 0, None)

    def run(self, commands: Object) -> float:
        """Returns the seconds that the commands took."""
        submission = vk.VkSubmitInfo(pCommandBuffers=[commands])
        start = time.perf_counter()
        vk.vkQueueSubmit(self.queue, 1, [submission], None)
        vk.vkQueueWaitIdle(self.queue)
        return time.perf_counter() - start

    def _buffer(self, data: bytes) -> tuple[Object, Object]:
        usage = vk.VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | vk.VK_BUFFER_USAGE_UNIFORM_BUFFER_BIT
        usage |= vk.VK_BUFFER_USAGE_TRANSFER_SRC_BIT
        buffer = vk.vkCreateBuffer(self.device, vk.VkBufferCreateInfo(size=len(data), usage=usage), None)
        flags = vk.VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | vk.VK_MEMORY_PROPERTY_HOST_COHERENT_BIT
        memory = self._allocate(vk.vkGetBufferMemoryRequirements(self.device, buffer), flags)
        vk.vkBindBufferMemory(self.device, buffer, memory, 0)
        mapped = vk.vkMapMemory(self.device, memory, 0, len(data), 0)
        mapped[:] = data
        return buffer, mapped

    def buffer(self, data: bytes, uniform: bool = False) -> tuple[Descriptor, Object]:
        """Also returns the buffer's mapped bytes."""
        buffer, mapped = self._buffer(data)
        kind = vk.VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER if uniform else vk.VK_DESCRIPTOR_TYPE_STORAGE_BUFFER
        return (kind, vk.VkDescriptorBufferInfo(buffer=buffer, range=len(data))), mapped

    def texture(
        self, view: str, t: dict[str, Any], data: bytes, writable: bool = False
    ) -> tuple[Descriptor, Descriptor]:
        """Takes a view such as "2D_ARRAY" and weft's Texture. Returns descriptors to read and to write."""
        format_ = getattr(vk, "VK_FORMAT_" + FORMATS[t["format"]])
        aspect = vk.VK_IMAGE_ASPECT_DEPTH_BIT if t["format"] == "d32f" else vk.VK_IMAGE_ASPECT_COLOR_BIT
        sizes = [[max(t[axis] >> n, 1) for axis in ("width", "height", "depth")] for n in range(t["levels"])]
        storage = vk.VK_IMAGE_USAGE_STORAGE_BIT * writable
        info = vk.VkImageCreateInfo(
            flags=vk.VK_IMAGE_CREATE_CUBE_COMPATIBLE_BIT * view.startswith("CUBE"),
            imageType=getattr(vk, "VK_IMAGE_TYPE_" + view.replace("CUBE", "2D")[:2]),
            format=format_, extent=vk.VkExtent3D(*sizes[0]), mipLevels=t["levels"], arrayLayers=t["layers"], samples=1,
            usage=vk.VK_IMAGE_USAGE_SAMPLED_BIT | vk.VK_IMAGE_USAGE_TRANSFER_DST_BIT | storage,
        )  # fmt: skip
        image = vk.vkCreateImage(self.device, info, None)
        needs = vk.vkGetImageMemoryRequirements(self.device, image)
        vk.vkBindImageMemory(self.device, image, self._allocate(needs, vk.VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT), 0)
        whole = vk.VkImageSubresourceRange(aspect, 0, t["levels"], 0, t["layers"])
        commands = self._begin()
        barrier = vk.VkImageMemoryBarrier(
            dstAccessMask=EVERY_ACCESS, newLayout=GENERAL, image=image, subresourceRange=whole
        )
        vk.vkCmdPipelineBarrier(commands, EVERY_STAGE, EVERY_STAGE, 0, 0, None, 0, None, 1, [barrier])
        staging, _ = self._buffer(data)
        counts = [width * height * depth for width, height, depth in sizes]
        for n, size in enumerate(sizes):
            region = vk.VkBufferImageCopy(
                bufferOffset=len(data) * sum(counts[:n]) // sum(counts),
                imageSubresource=vk.VkImageSubresourceLayers(aspect, n, 0, t["layers"]),
                imageExtent=vk.VkExtent3D(*size),
            )
            vk.vkCmdCopyBufferToImage(commands, staging, image, GENERAL, 1, [region])
        self._barrier(commands)
        vk.vkEndCommandBuffer(commands)
        self.run(commands)
        view_type = getattr(vk, "VK_IMAGE_VIEW_TYPE_" + view)
        info = vk.VkImageViewCreateInfo(image=image, viewType=view_type, format=format_, subresourceRange=whole)
        seen = vk.VkDescriptorImageInfo(imageView=vk.vkCreateImageView(self.device, info, None), imageLayout=GENERAL)
        return (vk.VK_DESCRIPTOR_TYPE_SAMPLED_IMAGE, seen), (vk.VK_DESCRIPTOR_TYPE_STORAGE_IMAGE, seen)

    def sampler(self, state: dict[str, str]) -> Descriptor:
        """Takes each of the settings of weft's Sampler by itself: min, mag, mip, u, v, w, color, and any others."""
        info = vk.VkSamplerCreateInfo(
            minFilter=state["min"] == "linear", magFilter=state["mag"] == "linear", mipmapMode=state["mip"] == "linear",
            addressModeU=ADDRESS_MODES.index(state["u"]), addressModeV=ADDRESS_MODES.index(state["v"]),
            addressModeW=ADDRESS_MODES.index(state["w"]), borderColor=BORDERS[state["color"]],
            compareEnable="compare" in state, compareOp=COMPARISONS.index(state.get("compare", "never")),
            mipLodBias=float(state.get("bias", 0)),
            minLod=float(state.get("min_lod", -1000)), maxLod=float(state.get("max_lod", 1000)),
        )  # fmt: skip
        return vk.VK_DESCRIPTOR_TYPE_SAMPLER, vk.VkDescriptorImageInfo(
            sampler=vk.vkCreateSampler(self.device, info, None)
        )

    def _descriptor_set(self, layout: Object, bound: dict[int, Descriptor]) -> Object:
        sizes = [vk.VkDescriptorPoolSize(kind, 1) for kind, _ in bound.values()]
        pool = vk.vkCreateDescriptorPool(self.device, vk.VkDescriptorPoolCreateInfo(maxSets=1, pPoolSizes=sizes), None)
        info = vk.VkDescriptorSetAllocateInfo(descriptorPool=pool, pSetLayouts=[layout])
        descriptors = vk.vkAllocateDescriptorSets(self.device, info)[0]
        for number, (kind, source) in bound.items():
            is_buffer = kind in (vk.VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER, vk.VK_DESCRIPTOR_TYPE_STORAGE_BUFFER)
            field = {"pBufferInfo" if is_buffer else "pImageInfo": [source]}
            write = vk.VkWriteDescriptorSet(
                dstSet=descriptors, dstBinding=number, descriptorCount=1, descriptorType=kind, **field
            )
            vk.vkUpdateDescriptorSets(self.device, 1, [write], 0, None)
        return descriptors

    def record(
        self, code: bytes, entry: str, groups: tuple[int, int, int], passes: list[dict[int, Descriptor]]
    ) -> Object:
        """Returns the commands for one dispatch of each pass, which has descriptors by binding number."""
        compute = vk.VK_SHADER_STAGE_COMPUTE_BIT
        bindings = [
            vk.VkDescriptorSetLayoutBinding(number, kind, 1, compute) for number, (kind, _) in passes[0].items()
        ]
        set_layout = vk.vkCreateDescriptorSetLayout(
            self.device, vk.VkDescriptorSetLayoutCreateInfo(pBindings=bindings), None
        )
        layout = vk.vkCreatePipelineLayout(self.device, vk.VkPipelineLayoutCreateInfo(pSetLayouts=[set_layout]), None)
        module = vk.vkCreateShaderModule(self.device, vk.VkShaderModuleCreateInfo(codeSize=len(code), pCode=code), None)
        stage = vk.VkPipelineShaderStageCreateInfo(stage=compute, module=module, pName=entry)
        info = vk.VkComputePipelineCreateInfo(stage=stage, layout=layout)
        pipeline = vk.vkCreateComputePipelines(self.device, vk.VK_NULL_HANDLE, 1, [info], None)[0]
        commands = self._begin()
        vk.vkCmdBindPipeline(commands, vk.VK_PIPELINE_BIND_POINT_COMPUTE, pipeline)
        for bound in passes:
            descriptors = self._descriptor_set(set_layout, bound)
            vk.vkCmdBindDescriptorSets(
                commands, vk.VK_PIPELINE_BIND_POINT_COMPUTE, layout, 0, 1, [descriptors], 0, None
            )
            vk.vkCmdDispatch(commands, *groups)
            self._barrier(commands)
        vk.vkEndCommandBuffer(commands)
        return commands
