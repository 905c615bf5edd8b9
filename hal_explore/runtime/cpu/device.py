"""Runs an entry point over a grid of workgroups, on as many threads as the work deserves."""

import ctypes
import math
import os
import platform
import threading
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from functools import cache

from hal_explore.abi.entry_point import FAULT_VALUES, SYMBOL, Word
from hal_explore.abi.machine import Machine
from hal_explore.abi.packing import Bytes
from hal_explore.runtime.buffer import address_of, zeroed
from hal_explore.runtime.cpu.jit import NativeFunction, compile_function, host_features
from hal_explore.runtime.launch import Bound, Fault, Launch
from hal_explore.runtime.limits import require_memory, worker_count

_STEPS_FOR_ONE_THREAD = 1 << 18
"""Under this, waking a second thread costs more than it saves."""
_STEPS_FOR_THE_CALLER = 1 << 28
"""Over this, the caller only waits, so that an interrupt reaches it at once."""
_SCRATCH_KEPT = 1 << 24
_BATCHES_PER_WORKER = 32
_SECONDS_BETWEEN_INTERRUPTS = 0.02
_INTERRUPTED = -1


def _word(name: str, position: int, type: str = "i64") -> str:
    return f"%{name}.at = getelementptr i64, ptr %launch, i64 {position}\n  %{name} = load {type}, ptr %{name}.at"


_WORKER = f"""
define void @work(ptr %launch, ptr %scratch, i64 %scratch.length) {{
start:
  {_word("entry", Word.ENTRY, "ptr")}
  {_word("constants", Word.CONSTANTS, "ptr")}
  {_word("constants.length", Word.CONSTANT_COUNT)}
  {_word("batch", Word.BATCH)}
  {" ".join(_word(f"size.{axis}", Word.WORKGROUP_SIZE + i) for i, axis in enumerate("xyz"))}
  {" ".join(_word(f"count.{axis}", Word.WORKGROUP_COUNT + i) for i, axis in enumerate("xyz"))}
  %plane = mul i64 %count.x, %count.y
  %total = mul i64 %plane, %count.z
  %next = getelementptr i64, ptr %launch, i64 {Word.NEXT_WORKGROUP}
  br label %claim
claim:
  %first = atomicrmw add ptr %next, i64 %batch monotonic
  %end = add i64 %first, %batch
  br label %test
test:
  %number = phi i64 [%first, %claim], [%following, %run]
  %stop = load atomic i64, ptr %launch monotonic, align 8
  %running = icmp eq i64 %stop, 0
  %exists = icmp ult i64 %number, %total
  %go = and i1 %running, %exists
  br i1 %go, label %run, label %done
run:
  %x = urem i64 %number, %count.x
  %row = udiv i64 %number, %count.x
  %y = urem i64 %row, %count.y
  %z = udiv i64 %row, %count.y
  call void %entry(
      ptr %scratch, i64 %scratch.length, ptr %constants, i64 %constants.length, ptr %launch,
      i64 %x, i64 %y, i64 %z, i64 %size.x, i64 %size.y, i64 %size.z,
      i64 %count.x, i64 %count.y, i64 %count.z)
  %following = add i64 %number, 1
  %more = icmp ult i64 %following, %end
  br i1 %more, label %test, label %claim
done:
  ret void
}}
"""


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(worker_count(), "hal_explore")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


def _finish(work: Future[None]) -> None:
    """An interrupt that another thread receives does not end a wait, so wait a little at a time."""
    while not work.done():
        with suppress(TimeoutError):
            work.result(_SECONDS_BETWEEN_INTERRUPTS)
    work.result()


class CpuDevice:
    name = "cpu"

    def __init__(self) -> None:
        features, is_arm = host_features(), platform.machine().lower() in ("arm64", "aarch64")
        bits = 512 if "avx512bw" in features else 256 if "avx2" in features else 128
        self.machine = Machine(bits, 32 if bits == 512 or is_arm else 16, workers=worker_count())
        self.narrow_floats = ("f16",) if is_arm or "f16c" in features else ()
        self._worker = compile_function(_WORKER, "work")
        self._work = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64)(
            self._worker.address
        )
        self._local = threading.local()

    def load(self, llvm_ir: str) -> NativeFunction:
        return compile_function(llvm_ir, SYMBOL)

    def run(self, entry: NativeFunction, launch: Launch, bindings: Sequence[Bound]) -> Fault | None:
        total = math.prod(launch.workgroup_count)
        is_shared = launch.steps >= _STEPS_FOR_ONE_THREAD and not launch.is_serial
        threads = min(worker_count(), total) if is_shared else 1
        require_memory(launch.scratch_bytes * threads, "the kernel's scratch memory")
        record = _Record(
            entry, launch, bindings, max(total // (threads * _BATCHES_PER_WORKER or 1), 1)
        )
        helps = launch.steps < _STEPS_FOR_THE_CALLER
        others: list[Future[None]] = []
        try:
            for _ in range(threads - helps):
                others.append(_pool().submit(self._take_workgroups, record))
            if helps:
                self._take_workgroups(record)
            for other in others:
                if not (helps and other.cancel()):
                    _finish(other)
        except BaseException:
            record.words[Word.STOP] = _INTERRUPTED
            wait([other for other in others if not other.cancel()])
            raise
        check = record.words[Word.STOP]
        return (
            Fault(check - 1, record.words[Word.FAULT_VALUES : Word.FAULT_VALUES + FAULT_VALUES])
            if check
            else None
        )

    def _take_workgroups(self, record: "_Record") -> None:
        size = record.scratch_bytes
        scratch: tuple[Bytes, int] | None = getattr(self._local, "scratch", None)
        if scratch is None or scratch[0].size < size:
            data = zeroed(size, "the kernel's scratch memory")
            scratch = data, address_of(data)
            if size <= _SCRATCH_KEPT:
                self._local.scratch = scratch
        self._work(record.words, scratch[1], size)


class _Record:
    """The launch record. A thread that holds it keeps alive all that it points to."""

    def __init__(
        self, entry: NativeFunction, launch: Launch, bindings: Sequence[Bound], batch: int
    ) -> None:
        constants = (ctypes.c_uint32 * len(launch.constants))(*launch.constants)
        self._alive = entry, constants, bindings
        self.scratch_bytes = launch.scratch_bytes
        self.words = words = (ctypes.c_int64 * (Word.BINDINGS + 2 * len(bindings)))()
        head = entry.address, ctypes.addressof(constants), len(constants)
        words[Word.ENTRY : Word.BATCH + 1] = (
            *head,
            *launch.workgroup_size,
            *launch.workgroup_count,
            batch,
        )
        words[Word.BINDINGS :] = [
            word
            for data, start, _ in bindings
            for word in (address_of(data) - start, data.size + start)
        ]


@cache
def cpu_device() -> CpuDevice:
    return CpuDevice()
