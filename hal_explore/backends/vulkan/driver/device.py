"""Runs shaders, and keeps what can be used again: pipelines, command buffers and memory."""

import threading
import weakref
from collections import deque
from collections.abc import Callable, Generator, Hashable
from contextlib import contextmanager
from copy import copy
from typing import NamedTuple, TypeVar, cast

from hal_explore.abi.packing import Bytes
from hal_explore.backends.vulkan.driver.adapter import Adapter
from hal_explore.backends.vulkan.driver.api import DriverError, forked, vk
from hal_explore.backends.vulkan.driver.context import CommandBuffer, Context, Home, Memory
from hal_explore.backends.vulkan.driver.pipeline import Pipeline, Shader
from hal_explore.backends.vulkan.driver.placement import aligned
from hal_explore.caches import Cache
from hal_explore.errors import Error
from hal_explore.progress import working
from hal_explore.runtime.memory import Resident, zeroed

_SPARES_KEPT = 16
_BYTES_KEPT = 1 << 28
"""Of each working buffer, and of the spare buffers together; or else an eighth of a GPU's own memory."""
_TRANSFER_BYTES = 1 << 26
_HOMES = {"staging": Home.HOST, "records": Home.BOTH, "arena": Home.DEVICE, "scratch": Home.DEVICE}
_Recorded = TypeVar("_Recorded", bound=CommandBuffer)


class DeviceBytes:
    """An allocation that users hold. When they let go, its memory is the device's again."""

    def __init__(self, device: "VulkanDevice", memory: Memory) -> None:
        self.device, self._memory = device, memory
        self.address = -memory.serial << 48
        weakref.finalize(self, device.give_back, memory).atexit = False

    @property
    def memory(self) -> Memory:
        if not self._memory.context.is_open:
            raise Error("this view's contents were lost with its device", hint="upload it again")
        return self._memory

    def read(self, offset: int, size: int) -> Bytes:
        self.device.transfer(
            self, offset, data := zeroed(size, "a copy on the host"), is_upload=False
        )
        return data

    def write(self, offset: int, data: Bytes) -> None:
        self.device.transfer(self, offset, data, is_upload=True)


def memory_of(resident: Resident) -> Memory:
    assert isinstance(resident.owner, DeviceBytes)
    return resident.owner.memory


class _SharedPipeline(NamedTuple):
    pipeline: Pipeline
    users: weakref.WeakValueDictionary[int, Shader]
    """The equal shaders that are still in use, by identity."""


class VulkanDevice:
    def __init__(self, adapter: Adapter, is_robust: bool = False) -> None:
        self.adapter, self._is_robust = adapter, is_robust
        self._lock = threading.Lock()
        self._context: Context | None = None
        self._pipelines: dict[Shader, _SharedPipeline] = {}
        self._commands: Cache[Hashable, CommandBuffer] = Cache(
            "command buffers", CommandBuffer.close
        )
        self._working: dict[str, Memory] = {}
        self._spares: list[Memory] = []
        self._returned: deque[Memory] = deque()

    @contextmanager
    def exclusive(self) -> Generator[Context]:
        """Sole use of an idle device. After a loss, the next use opens the device anew."""
        if forked.is_set():
            hint = 'start processes with multiprocessing.get_context("spawn")'
            raise Error(
                "Vulkan cannot be used after a fork, if the parent had loaded it", hint=hint
            )
        with self._lock:
            context = self._context = self._context or Context(self.adapter, self._is_robust)
            try:
                context.wait()
                yield context
            except DriverError as error:
                if error.is_lost:
                    self.close()
                raise
            finally:
                self._tidy()

    def close(self) -> None:
        if self._context:
            self._context.close()
        self._context = None
        for kept in (self._pipelines, self._commands, self._working, self._spares):
            kept.clear()

    def give_back(self, memory: Memory) -> None:
        """The collector calls this at any moment, even while the device is in use."""
        self._returned.append(memory)
        if not forked.is_set() and self._lock.acquire(blocking=False):
            try:
                self._tidy()
            finally:
                self._lock.release()

    def _tidy(self) -> None:
        if self._context and self._context.is_busy:
            return
        while self._returned:
            if (memory := self._returned.popleft()).context.is_open:
                self._spares.append(memory)
        kept = max(_BYTES_KEPT, self._context.own_bytes // 8 if self._context else 0)
        spares = self._spares
        while len(spares) > _SPARES_KEPT or sum(spare.size for spare in spares) > kept:
            spares.pop(0).close()
        for name, memory in list(self._working.items()):
            if memory.size > (kept if _HOMES[name] is Home.DEVICE else _BYTES_KEPT):
                self._working.pop(name).close()

    def _allocate(self, context: Context, size: int, home: Home = Home.DEVICE) -> Memory:
        try:
            return Memory(context, size, home)
        except DriverError as error:
            if not (error.is_out_of_memory and self._spares):
                raise
        while self._spares:
            self._spares.pop().close()
        return Memory(context, size, home)

    def working(self, context: Context, name: str, size: int) -> Memory:
        """One of the buffers in `_HOMES`, with at least this size."""
        if name in self._working and self._working[name].size < size:
            self._working.pop(name).close()
        if name not in self._working:
            roomy = max(size, min(1 << max(size - 1, 1 << 16).bit_length(), _BYTES_KEPT))
            self._working[name] = self._allocate(context, roomy, _HOMES[name])
        return self._working[name]

    def pipeline(self, context: Context, shader: Shader) -> Pipeline:
        """It lasts as long as `shader` does, so commands that use it must hold `shader`."""
        if shader not in self._pipelines:
            for unused in [key for key, shared in self._pipelines.items() if not shared.users]:
                self._pipelines.pop(unused).pipeline.close()
            twin = copy(shader)  # The shader itself would never be freed.
            with working(f"The driver is compiling @{shader.entry}"):
                pipeline = Pipeline(context, twin)
            self._pipelines[twin] = _SharedPipeline(pipeline, weakref.WeakValueDictionary())
        shared = self._pipelines[shader]
        shared.users[id(shader)] = shader
        return shared.pipeline

    def commands(self, key: Hashable, record: Callable[[], _Recorded]) -> _Recorded:
        """The key must name each buffer by its serial, which no later buffer has."""
        return cast(_Recorded, self._commands.get_or_make(key, record))

    def allocate(self, size: int) -> Resident:
        """Device-local memory, with whatever it held before."""
        with self.exclusive() as context:
            padded = aligned(size + 1)
            spare = next((old for old in reversed(self._spares) if old.size == padded), None)
            if spare:
                self._spares.remove(spare)
            return Resident(DeviceBytes(self, spare or self._allocate(context, padded)), 0, size)

    def zeros(self, size: int) -> Resident:
        made = self.allocate(size)
        with self.exclusive() as context:
            memory = memory_of(made)

            def record() -> CommandBuffer:
                with (commands := CommandBuffer(context)).recording() as handle:
                    vk.vkCmdFillBuffer(handle, memory.buffer, 0, memory.size, 0)
                return commands

            context.run(self.commands(("zeros", memory.serial), record))
        return made

    def transfer(self, held: DeviceBytes, offset: int, data: Bytes, *, is_upload: bool) -> None:
        with self.exclusive() as context:
            for start in range(0, data.size, _TRANSFER_BYTES):
                part = data[start : start + _TRANSFER_BYTES]
                staging = self.working(context, "staging", part.size)
                ends = (staging, 0), (held.memory, offset + start)
                source, target = ends if is_upload else ends[::-1]
                if is_upload:
                    staging.mapped[: part.size] = part
                context.run(self._copy(context, source, target, part.size))
                if not is_upload:
                    part[:] = staging.mapped[: part.size]

    def _copy(
        self, context: Context, source: tuple[Memory, int], target: tuple[Memory, int], size: int
    ) -> CommandBuffer:
        def record() -> CommandBuffer:
            with (commands := CommandBuffer(context)).recording():
                commands.copy(*source, *target, size)
            return commands

        return self.commands(
            (source[0].serial, source[1], target[0].serial, target[1], size), record
        )
