"""A list of steps as one command buffer: copy in, run each step, copy out."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hal_explore.abi.layout import Slot
from hal_explore.abi.shader_launch import INVOCATIONS, BindingWord, Word, binding_word
from hal_explore.backends.vulkan.driver.api import vk
from hal_explore.backends.vulkan.driver.context import CommandBuffer, Context, Memory
from hal_explore.backends.vulkan.driver.device import VulkanDevice
from hal_explore.backends.vulkan.driver.pipeline import Range, Shader
from hal_explore.backends.vulkan.driver.placement import (
    ALIGNMENT,
    Transfer,
    aligned,
    merged,
    place_in_arena,
)
from hal_explore.errors import Error
from hal_explore.runtime.launch import Bound, Triple, Usage
from hal_explore.runtime.memory import Resident, on_host
from hal_explore.runtime.steps import Copy, Fault, Fill, Place, Run, Step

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


def _own_bytes(step: Step) -> int:
    """What a step needs in the records buffer: a launch record or a pattern."""
    if isinstance(step, Run):
        return 4 * binding_word(step.launch.bindings) + len(step.launch.ending)
    return _PATTERN_BYTES if isinstance(step, Fill) else 0


class Job:
    def __init__(self, steps: Sequence[Step]) -> None:
        self.steps, self.starts = steps, [0]
        written: dict[int, bool] = {}
        for step in steps:
            self.starts.append(aligned(self.starts[-1] + _own_bytes(step)))
            for place, writes in _uses(step):
                written[place.base] = written.get(place.base, False) or writes
        self.usages = [Usage(base, (0, 0), writes) for base, writes in written.items()]
        runs = [each.launch for each in steps if isinstance(each, Run)]
        moved = [x.target.size for x in steps if isinstance(x, Copy) and x.overlaps]
        self.scratch_bytes: int = max([4, *(x.scratch_bytes for x in runs), *moved])  # pyright: ignore
        self.may_fail = [n for n, x in enumerate(steps) if isinstance(x, Run) and x.launch.can_fail]


def _uses(step: Step) -> Iterator[tuple[Place, bool]]:
    if not isinstance(step, Run):
        yield from [(step.source, False)] if isinstance(step, Copy) else ()
        yield step.target, True
        return
    launch: ShaderLaunch = step.launch
    for index, (set, binding), writes in launch.usages:
        if (size := step.bindings[index].size) > step.launch.most_binding_bytes:
            raise Error(
                f"set {set}, binding {binding} has {size:,} bytes, "
                f"but this device's storage range is {step.launch.most_binding_bytes:,}"
            )
        yield step.bindings[index], writes


@dataclass(frozen=True)
class Runner:
    device: VulkanDevice

    def prepare(self, steps: Sequence[Step], bases: int) -> Job:
        return Job(steps)

    def run(self, job: Job, bound: Sequence[Bound]) -> Fault | None:
        """A base that is `Resident` must be on this device. One that is blank is not copied in."""
        device = self.device
        transfers, size = place_in_arena(bound, job.usages)
        with device.exclusive() as context:
            staging, arena = (
                device.working(context, "staging", size),
                device.working(context, "arena", size),
            )
            scratch = device.working(context, "scratch", job.scratch_bytes)
            records = device.working(context, "records", job.starts[-1])
            places = {each.base: (arena, each.offset) for each in transfers}
            for base, *_ in job.usages:
                if isinstance(data := bound[base].data, Resident):
                    held: Any = data.owner
                    places[base] = held.memory, data.offset
            key = (
                job,
                staging.serial,
                arena.serial,
                scratch.serial,
                records.serial,
                transfers,
                *((m.serial, n) for m, n in places.values()),
            )
            commands: _Recorded = device.commands(
                key,
                lambda: _Recorded(
                    device, context, job, places, transfers, (staging, arena, scratch, records)
                ),
            )
            mapped = staging.mapped
            records.mapped[: job.starts[-1]] = commands.records
            for each in transfers:
                if not each.is_blank:
                    mapped[each.offset : each.offset + each.size] = on_host(bound[each.base].data)
            context.run(commands)
            for each in transfers:
                if each.is_written:
                    target: Any = bound[each.base].data
                    target[:] = mapped[each.offset : each.offset + each.size]
            for step in job.may_fail:
                fault = records.mapped[job.starts[step] :][:_FAULT_BYTES]
                if check := int(fault[:4].view(np.uint32)[0]):
                    return Fault(step, check - 1, fault[4:].view(np.int64).tolist())
        return None


class _Recorded(CommandBuffer):
    def __init__(
        self,
        device: VulkanDevice,
        context: Context,
        job: Job,
        places: dict[int, tuple[Memory, int]],
        transfers: Sequence[Transfer],
        working: tuple[Memory, ...],
    ) -> None:
        super().__init__(context)
        (staging, arena, self._scratch, self._records), self._places = working, places
        self.records = np.zeros(job.starts[-1], np.uint8)
        self.pipelines = {
            x.launch.shader: device.pipeline(context, x.launch.shader)
            for x in job.steps
            if isinstance(x, Run)
        }
        with self.recording() as handle:
            for offset, size in (uploads := merged([x for x in transfers if not x.is_blank])):
                self.copy(staging, offset, arena, offset, size)
            for number, (step, start) in enumerate(zip(job.steps, job.starts, strict=False)):
                if number or uploads:
                    both = (step, job.steps[number - 1] if number else None)
                    self.barrier(between_dispatches=all(isinstance(x, Run) for x in both))
                if isinstance(step, Run):
                    self._dispatch(handle, step.launch, step.bindings, start)
                elif isinstance(step, Fill):
                    self._fill(handle, step, start)
                elif step.overlaps:
                    self.copy(*self._where(step.source), self._scratch, 0, step.target.size)
                    self.barrier()
                    self.copy(self._scratch, 0, *self._where(step.target), step.target.size)
                else:
                    self.copy(
                        *self._where(step.source), *self._where(step.target), step.target.size
                    )
            if downloads := merged([x for x in transfers if x.is_written]):
                self.barrier()
            for offset, size in downloads:
                self.copy(arena, offset, staging, offset, size)

    def _where(self, place: Place) -> tuple[Memory, int]:
        memory, offset = self._places[place.base]
        return memory, offset + place.offset

    def _fill(self, handle: int, step: Fill, start: int) -> None:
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
        record = self.records[start:][: 4 * binding_word(launch.bindings) + len(launch.ending)]
        record[record.size - len(launch.ending) :] = np.frombuffer(launch.ending, np.uint8)
        words, batch = record.view(np.uint32), max(launch.batches, default=1)
        words[Word.TOTAL : Word.BINDINGS] = (
            math.prod(launch.count),
            *launch.count,
            batch,
            launch.fuel,
            2,
        )
        ranges: dict[Slot, Range] = {
            launch.own_slots[0]: (self._records, start, record.size),
            launch.own_slots[1]: (self._scratch, 0, launch.scratch_bytes),
        }
        for index, slot, _ in launch.usages:
            (memory, offset), place = self._where(bindings[index]), bindings[index]
            base, skipped = offset - offset % ALIGNMENT, offset % ALIGNMENT
            ranges[slot] = memory, base, aligned(max(skipped + place.size, 1), 4)
            address = memory.address + base if launch.uses_addresses else 0
            own = words[binding_word(index) :]
            own[BindingWord.SHIFT] = (skipped - place.start) % 2**32
            own[BindingWord.LENGTH : BindingWord.SIZE].view(np.uint64)[:] = (
                place.start + place.size,
                address,
            )
        self.pipelines[launch.shader].bind(self, handle, ranges, launch.constants)
        for number, size in enumerate(launch.batches):
            if number:
                self.barrier(between_dispatches=True)
            vk.vkCmdDispatchBase(handle, 0, number, 0, -(-size // INVOCATIONS), 1, 1)
