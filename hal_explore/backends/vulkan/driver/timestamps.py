"""Times part of a command buffer on the device's own clock."""

import ctypes

from hal_explore.backends.vulkan.driver.api import vk
from hal_explore.backends.vulkan.driver.context import CommandBuffer
from hal_explore.errors import Error


class Timestamps:
    """Two queries, which last as long as the command buffer that is being recorded."""

    def __init__(self, commands: CommandBuffer, handle: int) -> None:
        self._context, self._handle = commands.context, handle
        if not self._context.adapter.reported["timestampValidBits"]:
            raise Error("this Vulkan device has no timestamps, so its commands cannot be timed")
        info = vk.VkQueryPoolCreateInfo(queryType=vk.VK_QUERY_TYPE_TIMESTAMP, queryCount=2)
        self._pool = commands.make(vk.vkCreateQueryPool, vk.vkDestroyQueryPool, info)
        vk.vkCmdResetQueryPool(handle, self._pool, 0, 2)

    def start(self) -> None:
        self._write(0)

    def stop(self) -> None:
        self._write(1)

    def _write(self, query: int) -> None:
        """It is written when all the commands before it have finished."""
        stage = vk.VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT
        vk.vkCmdWriteTimestamp(self._handle, stage, self._pool, query)

    def seconds(self) -> float:
        """Of the last run, which must have ended."""
        ticks, reported = (ctypes.c_uint64 * 2)(), self._context.adapter.reported
        flags = vk.VK_QUERY_RESULT_64_BIT | vk.VK_QUERY_RESULT_WAIT_BIT
        vk.vkGetQueryPoolResults(self._context.device, self._pool, 0, 2, 16, ticks, 8, flags)
        elapsed = (ticks[1] - ticks[0]) % 2 ** reported["timestampValidBits"]
        return elapsed * reported["timestampPeriod"] / 1e9
