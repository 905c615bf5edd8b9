"""Runs SPIR-V that we did not make. It has no guards, so it gets a process of its own."""

import os
import pickle
import subprocess
import sys
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from hal_explore.abi.layout import Slot
from hal_explore.abi.packing import Bytes
from hal_explore.backends.vulkan.driver.adapter import Adapter, adapters
from hal_explore.backends.vulkan.driver.api import vk
from hal_explore.backends.vulkan.driver.context import CommandBuffer
from hal_explore.backends.vulkan.driver.device import VulkanDevice, memory_of
from hal_explore.backends.vulkan.driver.pipeline import Pipeline, Shader
from hal_explore.backends.vulkan.driver.placement import aligned
from hal_explore.errors import Error
from hal_explore.runtime.launch import Triple

SECONDS_ALLOWED = 30


class BoundBuffer(NamedTuple):
    """The contents of one Vulkan buffer, and the bytes that each binding has of it."""

    data: Bytes
    bindings: Mapping[Slot, slice]


def run_apart(
    adapter: Adapter,
    shader: Shader,
    constants: tuple[int, ...],
    count: Triple,
    buffers: Sequence[BoundBuffer],
) -> dict[Slot, Bytes]:
    """The bytes of each binding afterwards."""
    request = pickle.dumps((adapters().index(adapter), shader, constants, count, buffers))
    try:
        child = subprocess.run(
            [sys.executable, "-P", "-m", __name__],
            input=request,
            capture_output=True,
            timeout=SECONDS_ALLOWED,
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise Error(f"the shader was stopped after {SECONDS_ALLOWED} seconds") from None
    if child.returncode:
        said = child.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise Error(
            f"the driver could not run this shader (status {child.returncode}) {said}".strip()
        )
    return pickle.loads(child.stdout)


def _run_here(
    number: int,
    shader: Shader,
    constants: tuple[int, ...],
    count: Triple,
    buffers: Sequence[BoundBuffer],
) -> dict[Slot, Bytes]:
    device = VulkanDevice(adapters()[number], is_robust=True)
    held = [device.allocate(buffer.data.size) for buffer in buffers]
    for allocation, buffer in zip(held, buffers, strict=True):
        allocation.upload(buffer.data)
    with device.exclusive() as context:
        ranges = {
            slot: (memory_of(allocation), place.start, aligned(place.stop - place.start or 1, 4))
            for allocation, buffer in zip(held, buffers, strict=True)
            for slot, place in buffer.bindings.items()
        }
        pipeline, commands = Pipeline(context, shader), CommandBuffer(context)
        with commands.recording() as handle:
            pipeline.bind(commands, handle, ranges, constants)
            vk.vkCmdDispatch(handle, *count)
        context.run(commands)
    after: dict[Slot, Bytes] = {}
    for allocation, buffer in zip(held, buffers, strict=True):
        data = allocation.download()
        after |= {slot: data[place] for slot, place in buffer.bindings.items()}
    return after


if __name__ == "__main__":
    answer = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Drivers and layers print.
    with answer:
        pickle.dump(_run_here(*pickle.load(sys.stdin.buffer)), answer)
