"""A list of steps as the launch records that native threads work through."""

import ctypes
import math
from collections.abc import Sequence

import numpy as np

from hal_explore.abi.entry_point import FAULT_VALUES, Word
from hal_explore.backends.cpu.driver import native
from hal_explore.backends.cpu.driver.jit import Library
from hal_explore.backends.cpu.driver.launch import CpuLaunch
from hal_explore.limits import how_many_fit, worker_count
from hal_explore.runtime.steps import Fault, FillStep, LaunchStep, Place, Step

_STEPS_FOR_A_THREAD = 1 << 13
"""With less to do, handing it over costs more than it saves."""
_BATCHES_PER_THREAD = 32
_BYTES_PER_STEP = 32


_Words = ctypes.Array[ctypes.c_int64]


def _words(values: Sequence[int]) -> _Words:
    return (ctypes.c_int64 * len(values))(*values)


def _as_launch(step: Step, builtins: Library) -> tuple[CpuLaunch, Sequence[Place]]:
    """A fill or a copy is a launch of a built-in kernel, whose first binding is its target."""
    if isinstance(step, LaunchStep):
        assert isinstance(step.launch, CpuLaunch)
        return step.launch, step.bindings
    target = step.target
    count = -(-target.size // native.BYTES_PER_WORKGROUP)
    if isinstance(step, FillStep):
        words = np.frombuffer(step.pattern * (64 // len(step.pattern)), np.uint32).tolist()
        name, places = "fill", [target]
    else:
        name, places, words = "copy", [target, step.source], list[int]()
        count = 1 if step.overlaps else count
    steps = target.size // _BYTES_PER_STEP
    launch = CpuLaunch(
        builtins, name, tuple(words), (count, 1, 1), (1, 1, 1), scratch_bytes=0, steps=steps
    )
    # Only a kernel counts from before a place's first byte.
    return launch, [place._replace(start=0) for place in places]


class Job:
    """The words that `native.py` works through. Whatever holds it keeps alive all that they point to."""

    def __init__(self, steps: Sequence[Step], bases: int, builtins: Library) -> None:
        launches = [_as_launch(step, builtins) for step in steps]
        self._alive: list[object] = [launches]
        self._moves: list[int] = []
        self.scratch_bytes = max((launch.scratch_bytes for launch, _ in launches), default=0)
        self._most_threads = how_many_fit(self.scratch_bytes, worker_count())
        self.records = [self._record(launch, places) for launch, places in launches]
        self.threads = max((record[Word.THREADS] for record in self.records), default=1)
        self.steps = sum(launch.steps for launch, _ in launches)
        lists = [*map(ctypes.addressof, self.records), 0], [*self._moves, 0]
        self.words = _words(
            [*(self._kept(_words(words)) for words in lists), self.threads > 1, *[0] * bases]
        )
        self.bases = memoryview(self.words).cast("B").cast("q")[native.JobWord.BASES :]
        """The caller puts the address of each here."""

    def _kept(self, array: _Words | ctypes.Array[ctypes.c_uint32]) -> int:
        self._alive.append(array)
        return ctypes.addressof(array)

    def _record(self, launch: CpuLaunch, bindings: Sequence[Place]) -> _Words:
        total = math.prod(launch.workgroup_count)
        wanted = (
            1
            if launch.is_serial
            else min(self._most_threads, total, launch.steps / _STEPS_FOR_A_THREAD)
        )
        threads = max(int(wanted), 1)
        record = (ctypes.c_int64 * (Word.BINDINGS + 2 * len(bindings)))()
        record[Word.ENTRY : Word.BINDINGS] = (
            launch.library[launch.symbol],
            self._kept((ctypes.c_uint32 * len(launch.constants))(*launch.constants)),
            len(launch.constants),
            *launch.workgroup_size,
            *launch.workgroup_count,
            max(total // (threads * _BATCHES_PER_THREAD if threads > 1 else 1), 1),
            threads,
            self._kept((ctypes.c_int64 * (native.LINE * (threads + 2)))()) + 8 * native.LINE // 2,
        )
        for number, (base, offset, size, start) in enumerate(bindings):
            word = Word.BINDINGS + 2 * number
            record[word + 1] = start + size
            self._moves += [ctypes.addressof(record) + 8 * word, base, offset - start]
        return record

    def set_stop(self, word: int) -> None:
        for record in self.records:
            record[Word.STOP] = word

    def fault(self, step: int) -> Fault:
        record = self.records[step]
        values = record[Word.FAULT_VALUES : Word.FAULT_VALUES + FAULT_VALUES]
        return Fault(step, record[Word.STOP] - 1, values)
