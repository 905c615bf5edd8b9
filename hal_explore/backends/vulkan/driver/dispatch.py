"""Runs a list of steps as one command buffer.

A base in the host's memory is written to the *staging* buffer, and the command buffer copies it to
the *arena* on the device, runs each step, and copies back what was written. A base that is on the
device already is used where it is. The *records* buffer has each launch's record, through which
a failed check also comes back. A command buffer is recorded again only if one of these has moved.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hal_explore.abi.layout import Slot
from hal_explore.abi.packing import Bytes
from hal_explore.abi.shader_launch import INVOCATIONS, BindingWord, Word, binding_word
from hal_explore.backends.vulkan.driver.api import vk
from hal_explore.backends.vulkan.driver.context import CommandBuffer, Context, Memory
from hal_explore.backends.vulkan.driver.device import VulkanDevice, memory_of
from hal_explore.backends.vulkan.driver.pipeline import Range, Shader
from hal_explore.backends.vulkan.driver.placement import (
    ALIGNMENT,
    WIDEST_ACCESS,
    Transfer,
    aligned,
    merged,
    place_in_arena,
)
from hal_explore.backends.vulkan.driver.timestamps import Timestamps
from hal_explore.runtime.buffer import Allocator
from hal_explore.runtime.launch import Triple, Usage, slot_name
from hal_explore.runtime.memory import Located, Resident, on_host
from hal_explore.runtime.steps import (
    Base,
    CopyStep,
    Fault,
    FillStep,
    LaunchStep,
    Place,
    Step,
    StepRefused,
)

_FAULT_BYTES, _PATTERN_BYTES = 4 * Word.TOTAL, 256


@dataclass(frozen=True, eq=False)
class ShaderLaunch:
    shader: Shader
    usages: tuple[Usage, ...]
    own_slots: tuple[Slot, Slot]
    uses_addresses: bool
    constants: tuple[int, ...]
    count: Triple
    batches: Sequence[int]
    """How many workgroups of each dispatch have work. Those of one share the scratch buffer."""
    scratch_bytes: int
    fuel: int
    most_binding_bytes: int
    ending: bytes
    """What follows the bindings in the record."""
    bindings: int
    can_fail: bool

    @property
    def record_bytes(self) -> int:
        return 4 * binding_word(self.bindings) + len(self.ending)

    def fill_record(self, record: Bytes) -> None:
        """All but the bindings' entries."""
        record[record.size - len(self.ending) :] = np.frombuffer(self.ending, np.uint8)
        batch = max(self.batches, default=1)
        words = math.prod(self.count), *self.count, batch, self.fuel, 2
        record.view(np.uint32)[Word.TOTAL : Word.BINDINGS] = words


def place_binding(record: Bytes, flat_index: int, *, shift: int, length: int, address: int) -> None:
    entry = record.view(np.uint32)[binding_word(flat_index) :]
    entry[BindingWord.SHIFT] = shift % 2**32
    entry[BindingWord.LENGTH : BindingWord.SIZE].view(np.uint64)[:] = length, address


def fault_in(record: Bytes, step: int) -> Fault | None:
    check = int(record[:4].view(np.uint32)[0])
    return Fault(step, check - 1, record[4:_FAULT_BYTES].view(np.int64).tolist()) if check else None


def _launch_of(step: LaunchStep) -> ShaderLaunch:
    assert isinstance(step.launch, ShaderLaunch)
    return step.launch


def _record_bytes(step: Step) -> int:
    """What a step needs in the records buffer: a launch record or a pattern."""
    if isinstance(step, LaunchStep):
        return _launch_of(step).record_bytes
    return _PATTERN_BYTES if isinstance(step, FillStep) else 0


def _uses(step: Step, number: int) -> Iterator[tuple[Place, bool]]:
    """Each place that a step uses, and whether it writes there."""
    if isinstance(step, CopyStep):
        yield step.source, False
    if not isinstance(step, LaunchStep):
        yield step.target, True
        return
    launch = _launch_of(step)
    for index, slot, writes in launch.usages:
        if (size := step.bindings[index].size) > launch.most_binding_bytes:
            message = (
                f"{slot_name(slot)} has {size:,} bytes, "
                f"but this device's storage range is {launch.most_binding_bytes:,}"
            )
            raise StepRefused(message, number)
        yield step.bindings[index], writes


class _Working(NamedTuple):
    staging: Memory
    arena: Memory
    scratch: Memory
    records: Memory


class VulkanRunner:
    def __init__(self, device: VulkanDevice, steps: Sequence[Step], bases: Sequence[Base]) -> None:
        self.device, self.steps, self._bases = device, steps, bases
        self.starts = [0]
        """Where each step's record is, and then the end of the last."""
        self._is_written: dict[int, bool] = {}
        self._scratch_bytes = 4
        self._may_fail: list[int] = []
        for number, step in enumerate(steps):
            self.starts.append(aligned(self.starts[-1] + _record_bytes(step)))
            for place, writes in _uses(step, number):
                self._is_written[place.base] = self._is_written.get(place.base, False) or writes
            if isinstance(step, CopyStep) and step.overlaps:
                self._scratch_bytes = max(self._scratch_bytes, step.target.size)
            elif isinstance(step, LaunchStep):
                self._scratch_bytes = max(self._scratch_bytes, _launch_of(step).scratch_bytes)
                if _launch_of(step).can_fail:
                    self._may_fail.append(number)

    def timed(self, bases: Sequence[Located]) -> tuple[Fault | None, float]:
        times: list[float] = []
        return self.run(bases, times), times[0]

    def run(self, bases: Sequence[Located], times: list[float] | None = None) -> Fault | None:
        """If there is a list of `times`, the steps' seconds on the device are added to it."""
        memories = [*map(_as_bytes, bases, self._bases)]
        transfers, size = place_in_arena(memories, self._bases, self._is_written)
        device = self.device
        with device.exclusive() as context:
            working = _Working(
                device.working(context, "staging", size),
                device.working(context, "arena", size),
                device.working(context, "scratch", self._scratch_bytes),
                device.working(context, "records", self.starts[-1]),
            )
            places = {transfer.base: (working.arena, transfer.offset) for transfer in transfers}
            for base in self._is_written:
                if isinstance(resident := memories[base], Resident):
                    places[base] = memory_of(resident), resident.offset
            key = (
                self,
                is_timed := times is not None,
                transfers,
                *[memory.serial for memory in working],
                *[(memory.serial, offset) for memory, offset in places.values()],
            )
            commands = device.commands(
                key,
                lambda: _RecordedSteps(
                    self, context, places, transfers, working, is_timed=is_timed
                ),
            )
            staged, records = working.staging.mapped, working.records.mapped
            records[: self.starts[-1]] = commands.records
            for base, offset, length, is_blank, _ in transfers:
                if not is_blank:
                    staged[offset : offset + length] = on_host(memories[base])
            context.run(commands)
            if times is not None and commands.timestamps:
                times.append(commands.timestamps.seconds())
            for base, offset, length, _, is_written in transfers:
                if is_written:
                    on_host(memories[base])[:] = staged[offset : offset + length]
            for step in self._may_fail:
                if fault := fault_in(records[self.starts[step] :], step):
                    return fault
        return None


def _as_bytes(located: Located, base: Base) -> Bytes | Resident:
    memory, address = located
    if isinstance(memory, Resident):
        return memory
    data = memory.reshape(-1).view(np.uint8)
    # The arena keeps each base's alignment, so one that must be aligned there is aligned here.
    return Allocator().clone(data).data if base.must_align and address % WIDEST_ACCESS else data


class _RecordedSteps(CommandBuffer):
    def __init__(
        self,
        runner: VulkanRunner,
        context: Context,
        places: dict[int, tuple[Memory, int]],
        transfers: Sequence[Transfer],
        working: _Working,
        *,
        is_timed: bool,
    ) -> None:
        super().__init__(context)
        staging, arena, self._scratch, self._records = working
        self._places, steps = places, runner.steps
        self.records = np.zeros(runner.starts[-1], np.uint8)
        shaders = [_launch_of(step).shader for step in steps if isinstance(step, LaunchStep)]
        self.pipelines = {shader: runner.device.pipeline(context, shader) for shader in shaders}
        uploads = merged([transfer for transfer in transfers if not transfer.is_blank])
        downloads = merged([transfer for transfer in transfers if transfer.is_written])
        with self.recording() as handle:
            for offset, size in uploads:
                self.copy(staging, offset, arena, offset, size)
            self.timestamps = Timestamps(self, handle) if is_timed else None
            for number, (step, start) in enumerate(zip(steps, runner.starts, strict=False)):
                if number or uploads:
                    follows_launch = number > 0 and isinstance(steps[number - 1], LaunchStep)
                    self.barrier(between_dispatches=follows_launch and isinstance(step, LaunchStep))
                if self.timestamps and not number:
                    self.timestamps.start()
                if isinstance(step, LaunchStep):
                    self._dispatch(handle, _launch_of(step), step.bindings, start)
                elif isinstance(step, FillStep):
                    self._fill(handle, step, start)
                else:
                    self._copy_step(step)
            if self.timestamps:
                self.timestamps.stop()
            if downloads:
                self.barrier()
            for offset, size in downloads:
                self.copy(arena, offset, staging, offset, size)

    def _copy_step(self, step: CopyStep) -> None:
        source, target, size = self._where(step.source), self._where(step.target), step.target.size
        if step.overlaps:  # Vulkan does not copy between ranges that overlap.
            self.copy(*source, self._scratch, 0, size)
            self.barrier()
            self.copy(self._scratch, 0, *target, size)
        else:
            self.copy(*source, *target, size)

    def _where(self, place: Place) -> tuple[Memory, int]:
        memory, offset = self._places[place.base]
        return memory, offset + place.offset

    def _fill(self, handle: int, step: FillStep, start: int) -> None:
        """Vulkan fills only whole words with a word. The rest is copied from the pattern, and then doubled."""
        (memory, offset), size = self._where(step.target), step.target.size
        pattern = np.frombuffer(step.pattern * (_PATTERN_BYTES // len(step.pattern)), np.uint8)
        self.records[start : start + _PATTERN_BYTES] = pattern
        words, done = pattern.view(np.uint32), min(size, _PATTERN_BYTES)
        if words[0] == words[1] and not offset % 4 and size > 3:
            vk.vkCmdFillBuffer(handle, memory.buffer, offset, size - size % 4, int(words[0]))
            return self.copy(self._records, start, memory, offset + size - size % 4, size % 4)
        self.copy(self._records, start, memory, offset, done)
        while done < size:
            self.barrier()
            self.copy(memory, offset, memory, offset + done, min(done, size - done))
            done *= 2
        return None

    def _dispatch(
        self, handle: int, launch: ShaderLaunch, bindings: Sequence[Place], start: int
    ) -> None:
        record = self.records[start:][: launch.record_bytes]
        launch.fill_record(record)
        ranges: dict[Slot, Range] = {
            launch.own_slots[0]: (self._records, start, record.size),
            launch.own_slots[1]: (self._scratch, 0, launch.scratch_bytes),
        }
        for index, slot, _ in launch.usages:
            (memory, offset), place = self._where(bindings[index]), bindings[index]
            base, skipped = offset - offset % ALIGNMENT, offset % ALIGNMENT
            ranges[slot] = memory, base, aligned(max(skipped + place.size, 1), 4)
            address = memory.address + base if launch.uses_addresses else 0
            shift, length = skipped - place.start, place.start + place.size
            place_binding(record, index, shift=shift, length=length, address=address)
        self.pipelines[launch.shader].bind(self, handle, ranges, launch.constants)
        for number, size in enumerate(launch.batches):
            if number:
                self.barrier(between_dispatches=True)
            vk.vkCmdDispatchBase(handle, 0, number, 0, -(-size // INVOCATIONS), 1, 1)
