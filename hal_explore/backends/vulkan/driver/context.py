"""A logical device: its queue, and every object made on it.

Each Vulkan object belongs to an `Owner`, which destroys it, and each owner to a `Context`. Closing
the context closes all of its owners. One command buffer runs at a time, and `run` waits for it.
"""

import ctypes
import itertools
import time
from collections.abc import Generator
from contextlib import ExitStack, contextmanager
from enum import Enum
from functools import cached_property

import numpy as np

from hal_explore.abi.packing import Bytes
from hal_explore.backends.vulkan.driver.adapter import Adapter
from hal_explore.backends.vulkan.driver.api import EntryPoint, Struct, array, output, vk
from hal_explore.errors import Error
from hal_explore.limits import require_memory
from hal_explore.progress import working

_NANOSECONDS_BETWEEN_INTERRUPTS = 20_000_000
_SECONDS_POLLED = 0.01
"""How long to poll a GPU before blocking. Waking a thread takes as long as a small kernel."""
_HOST = vk.VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | vk.VK_MEMORY_PROPERTY_HOST_COHERENT_BIT
_LOCAL = vk.VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT
_USAGE = (
    vk.VK_BUFFER_USAGE_STORAGE_BUFFER_BIT
    | vk.VK_BUFFER_USAGE_TRANSFER_SRC_BIT
    | vk.VK_BUFFER_USAGE_TRANSFER_DST_BIT
)
_serials = itertools.count(1)


class Home(Enum):
    """Where a buffer lives. The value lists the memory properties to look for, best first."""

    DEVICE = _LOCAL, 0
    HOST = _HOST | vk.VK_MEMORY_PROPERTY_HOST_CACHED_BIT, _HOST
    BOTH = _HOST | _LOCAL, _HOST
    """For the few words that the host writes before each run, and that every invocation reads."""


class Owner:
    """Destroys the objects that it made, last first, when it or its context is closed."""

    def __init__(self, context: "Context") -> None:
        self.context = context
        self._stack = ExitStack()
        context.owners[self] = None

    @contextmanager
    def building(self) -> Generator[None]:
        """Close this owner if the body raises, so that a half-built one leaks nothing."""
        try:
            yield
        except BaseException:
            self.close()
            raise

    def make(self, create: EntryPoint, destroy: EntryPoint, *arguments: object) -> int:
        """Create an object on the device, to be destroyed by `close`."""
        handle = output(create, self.context.device, *arguments, None)
        self._stack.callback(destroy, self.context.device, handle, None)
        return handle

    def close(self) -> None:
        self.context.owners.pop(self, None)
        self._stack.close()


class Memory(Owner):
    """A buffer with an allocation of its own, on the device or where the host can map it."""

    def __init__(self, context: "Context", size: int, home: Home = Home.DEVICE) -> None:
        super().__init__(context)
        self.size = size
        self.serial = next(_serials)
        reported = context.adapter.reported
        if size > reported["maxMemoryAllocationSize"]:
            self.close()
            raise Error(
                f"the Vulkan device is out of memory: this needs {size:,} bytes in one piece, "
                f"and it allocates at most {reported['maxMemoryAllocationSize']:,}"
            )
        addressable = bool(reported["bufferDeviceAddress"]) and home is Home.DEVICE
        usage = _USAGE
        if addressable:
            usage |= vk.VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT
        with self.building():
            if home is Home.HOST or context.adapter.kind == "CPU":
                require_memory(size, "a Vulkan buffer")
            info = vk.VkBufferCreateInfo(size=size, usage=usage)
            self.buffer = self.make(vk.vkCreateBuffer, vk.vkDestroyBuffer, info)
            vk.vkGetBufferMemoryRequirements(
                context.device, self.buffer, needs := vk.VkMemoryRequirements()
            )
            flags = vk.VkMemoryAllocateFlagsInfo(flags=vk.VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT)
            info = vk.VkMemoryAllocateInfo(
                pNext=flags if addressable else None,
                allocationSize=needs.size,
                memoryTypeIndex=context.memory_type(needs.memoryTypeBits, home),
            )
            self._memory = self.make(vk.vkAllocateMemory, vk.vkFreeMemory, info)
            vk.vkBindBufferMemory(context.device, self.buffer, self._memory, 0)

    @cached_property
    def address(self) -> int:
        info = vk.VkBufferDeviceAddressInfo(buffer=self.buffer)
        return vk.vkGetBufferDeviceAddress(self.context.device, info)

    @cached_property
    def mapped(self) -> Bytes:
        """Valid until `close`, so nothing that a user holds may point into it."""
        address = output(vk.vkMapMemory, self.context.device, self._memory, 0, self.size, 0)
        return np.ctypeslib.as_array((ctypes.c_uint8 * self.size).from_address(address))


class CommandBuffer(Owner):
    """A command buffer, which is recorded once and may be submitted many times."""

    @contextmanager
    def recording(self) -> Generator[int]:
        with self.building():
            info = vk.VkCommandPoolCreateInfo(queueFamilyIndex=self.context.adapter.queue_family)
            pool = self.make(vk.vkCreateCommandPool, vk.vkDestroyCommandPool, info)
            info = vk.VkCommandBufferAllocateInfo(commandPool=pool, commandBufferCount=1)
            self._handle = output(vk.vkAllocateCommandBuffers, self.context.device, info)
            self.submission = vk.VkSubmitInfo(
                commandBufferCount=1, pCommandBuffers=array([self._handle], ctypes.c_void_p)
            )
            vk.vkBeginCommandBuffer(self._handle, vk.VkCommandBufferBeginInfo())
            yield self._handle
            self.barrier(to_host=True)
            vk.vkEndCommandBuffer(self._handle)

    def barrier(self, *, to_host: bool = False, between_dispatches: bool = False) -> None:
        """Make earlier writes visible to later commands, or to the host.

        `between_dispatches` leaves transfers out.
        """
        stages = vk.VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT
        writes, reads = vk.VK_ACCESS_SHADER_WRITE_BIT, vk.VK_ACCESS_SHADER_READ_BIT
        if not between_dispatches:
            stages |= vk.VK_PIPELINE_STAGE_TRANSFER_BIT
            writes |= vk.VK_ACCESS_TRANSFER_WRITE_BIT
            reads |= vk.VK_ACCESS_TRANSFER_READ_BIT
        then = vk.VK_ACCESS_HOST_READ_BIT if to_host else reads | writes
        memory = vk.VkMemoryBarrier(srcAccessMask=writes, dstAccessMask=then)
        later = vk.VK_PIPELINE_STAGE_HOST_BIT if to_host else stages
        vk.vkCmdPipelineBarrier(self._handle, stages, later, 0, 1, memory, 0, None, 0, None)

    def copy(self, source: Memory, start: int, target: Memory, to: int, size: int) -> None:
        if size:
            region = vk.VkBufferCopy(srcOffset=start, dstOffset=to, size=size)
            vk.vkCmdCopyBuffer(self._handle, source.buffer, target.buffer, 1, region)


class Context:
    def __init__(self, adapter: Adapter, is_robust: bool) -> None:
        self.adapter = adapter
        self.device = adapter.open(is_robust=is_robust)
        self.is_open = True
        self.owners: dict[Owner, None] = {}
        self._queue = output(vk.vkGetDeviceQueue, self.device, adapter.queue_family, 0)
        fence = Owner(self).make(vk.vkCreateFence, vk.vkDestroyFence, vk.VkFenceCreateInfo())
        self._fences = array([fence])
        self._is_busy = False

    @cached_property
    def _memory(self) -> Struct:
        properties = vk.VkPhysicalDeviceMemoryProperties()
        vk.vkGetPhysicalDeviceMemoryProperties(self.adapter.handle, properties)
        return properties

    @cached_property
    def own_bytes(self) -> int:
        """The memory that the device does not share with the host."""
        heaps = self._memory.memoryHeaps[: self._memory.memoryHeapCount]
        is_apart = len(heaps) > 1 and self.adapter.kind != "CPU"
        return max((heap.size for heap in heaps if heap.flags & 1), default=0) if is_apart else 0

    def memory_type(self, allowed: int, home: Home) -> int:
        """The first allowed type that suits `home`. Of two equal ones, drivers list the faster first."""
        types = self._memory.memoryTypes[: self._memory.memoryTypeCount]
        return next(
            index
            for wanted in home.value
            for index, memory_type in enumerate(types)
            if allowed >> index & 1 and memory_type.propertyFlags & wanted == wanted
        )

    def run(self, commands: CommandBuffer) -> None:
        vk.vkResetFences(self.device, 1, self._fences)
        try:
            vk.vkQueueSubmit(self._queue, 1, commands.submission, self._fences[0])
            self._is_busy = True
        except KeyboardInterrupt:  # It is not known whether the work went in.
            vk.vkDeviceWaitIdle(self.device)
            raise
        self.wait()

    @property
    def is_busy(self) -> bool:
        return self._is_busy

    def wait(self) -> None:
        """Wait for the submitted work. An interrupt ends only the wait, so wait again after one."""
        polls_until = time.monotonic() + (0 if self.adapter.kind == "CPU" else _SECONDS_POLLED)
        while self._is_busy and time.monotonic() < polls_until:
            self._wait_for(0)
        if self._is_busy and not self._wait_for(_NANOSECONDS_BETWEEN_INTERRUPTS):
            with working("Running on Vulkan"):
                while not self._wait_for(_NANOSECONDS_BETWEEN_INTERRUPTS):
                    pass

    def _wait_for(self, nanoseconds: int) -> bool:
        status = vk.vkWaitForFences(self.device, 1, self._fences, 1, nanoseconds)
        self._is_busy = status == vk.VK_TIMEOUT
        return not self._is_busy

    def close(self) -> None:
        self.is_open = False
        for owner in reversed(list(self.owners)):
            owner.close()
        vk.vkDestroyDevice(self.device, None)
