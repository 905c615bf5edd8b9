"""A shader, and the compute pipeline that a driver makes of it."""

import ctypes
from collections.abc import Mapping
from dataclasses import dataclass

from hal_explore.abi.layout import CONSTANT_BYTES, Slot
from hal_explore.backends.vulkan.driver.api import array, output, vk
from hal_explore.backends.vulkan.driver.context import Context, Memory, Owner

_STORAGE, _COMPUTE = vk.VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, vk.VK_SHADER_STAGE_COMPUTE_BIT

Range = tuple[Memory, int, int]
"""A buffer, and an offset and a length in bytes."""


@dataclass(frozen=True)
class Shader:
    code: bytes
    entry: str
    slots: tuple[Slot, ...]
    """The set and binding of each descriptor that it uses."""
    constants: int


class Pipeline(Owner):
    def __init__(self, context: Context, shader: Shader) -> None:
        super().__init__(context)
        self.shader = shader
        with self.building():
            sets = range(max((set for set, _ in shader.slots), default=-1) + 1)
            self._sets = array([self._set_layout(set) for set in sets])
            pushed = vk.VkPushConstantRange(
                stageFlags=_COMPUTE, size=shader.constants * CONSTANT_BYTES
            )
            info = vk.VkPipelineLayoutCreateInfo(
                setLayoutCount=len(sets),
                pSetLayouts=self._sets,
                pushConstantRangeCount=1 if shader.constants else 0,
                pPushConstantRanges=pushed,
            )
            self._layout = self.make(vk.vkCreatePipelineLayout, vk.vkDestroyPipelineLayout, info)
            info = vk.VkShaderModuleCreateInfo(codeSize=len(shader.code), pCode=shader.code)
            module = self.make(vk.vkCreateShaderModule, vk.vkDestroyShaderModule, info)
            stage = vk.VkPipelineShaderStageCreateInfo(
                stage=_COMPUTE, module=module, pName=shader.entry.encode()
            )
            info = vk.VkComputePipelineCreateInfo(
                flags=vk.VK_PIPELINE_CREATE_DISPATCH_BASE_BIT, stage=stage, layout=self._layout
            )
            self._handle = self.make(vk.vkCreateComputePipelines, vk.vkDestroyPipeline, 0, 1, info)

    def _set_layout(self, set: int) -> int:
        bindings = [
            vk.VkDescriptorSetLayoutBinding(
                binding=binding, descriptorType=_STORAGE, descriptorCount=1, stageFlags=_COMPUTE
            )
            for owner_set, binding in self.shader.slots
            if owner_set == set
        ]
        info = vk.VkDescriptorSetLayoutCreateInfo(
            bindingCount=len(bindings), pBindings=array(bindings)
        )
        return self.make(vk.vkCreateDescriptorSetLayout, vk.vkDestroyDescriptorSetLayout, info)

    def bind(
        self, owner: Owner, commands: int, ranges: Mapping[Slot, Range], constants: tuple[int, ...]
    ) -> None:
        """Bind the pipeline, push constants and descriptors. `owner` keeps the descriptor sets."""
        point = vk.VK_PIPELINE_BIND_POINT_COMPUTE
        vk.vkCmdBindPipeline(commands, point, self._handle)
        if constants:
            words = array(constants, ctypes.c_uint32)
            vk.vkCmdPushConstants(commands, self._layout, _COMPUTE, 0, ctypes.sizeof(words), words)
        if not self.shader.slots:
            return
        size = vk.VkDescriptorPoolSize(type=_STORAGE, descriptorCount=len(self.shader.slots))
        info = vk.VkDescriptorPoolCreateInfo(
            maxSets=len(self._sets), poolSizeCount=1, pPoolSizes=size
        )
        pool = owner.make(vk.vkCreateDescriptorPool, vk.vkDestroyDescriptorPool, info)
        sets = [self._allocate(pool, layout) for layout in self._sets]
        for set, binding in self.shader.slots:
            memory, offset, length = ranges[set, binding]
            write = vk.VkWriteDescriptorSet(
                dstSet=sets[set],
                dstBinding=binding,
                descriptorCount=1,
                descriptorType=_STORAGE,
                pBufferInfo=vk.VkDescriptorBufferInfo(
                    buffer=memory.buffer, offset=offset, range=length
                ),
            )
            vk.vkUpdateDescriptorSets(self.context.device, 1, write, 0, None)
        vk.vkCmdBindDescriptorSets(
            commands, point, self._layout, 0, len(sets), array(sets), 0, None
        )

    def _allocate(self, pool: int, layout: int) -> int:
        info = vk.VkDescriptorSetAllocateInfo(
            descriptorPool=pool, descriptorSetCount=1, pSetLayouts=array([layout])
        )
        return output(vk.vkAllocateDescriptorSets, self.context.device, info)
