"""Runs jobs on as many threads as each deserves. Helpers spin for a moment after one, then sleep."""

import ctypes
import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from functools import cache, partial

from hal_explore.abi.entry_point import SYMBOL
from hal_explore.abi.machine import Machine
from hal_explore.abi.packing import Bytes
from hal_explore.backends.cpu.driver import native
from hal_explore.backends.cpu.driver.jit import Library, host_features
from hal_explore.backends.cpu.driver.job import Job
from hal_explore.backends.cpu.driver.target import HOST, after_fork
from hal_explore.limits import require_memory, worker_count
from hal_explore.progress import working
from hal_explore.runtime.memory import Located, address_of, zeroed
from hal_explore.runtime.steps import Fault, Step

_STEPS_FOR_THE_CALLER = 1 << 30
"""Over this, the caller only waits, so that an interrupt reaches it at once."""
_SCRATCH_KEPT = 1 << 24
_SECONDS_BETWEEN_INTERRUPTS = 0.02
_INTERRUPTED = -1


class CpuDevice:
    name = "cpu"

    def __init__(self) -> None:
        features, is_arm = host_features(), HOST.is_arm
        bits = 512 if "avx512bw" in features else 256 if "avx2" in features else 128
        self.machine = Machine(bits, 32 if bits == 512 or is_arm else 16, workers=worker_count())
        self.narrow_floats = ("f16",) if is_arm or "f16c" in features else ()
        self._builtins = own = Library(native.text_for(HOST), ("run_job", "help", "fill", "copy"))
        self._run_job = ctypes.CFUNCTYPE(ctypes.c_int64)(own["run_job"])
        self._run_job.argtypes = None  # pyright: ignore[reportAttributeAccessIssue]  # Arrays then pass as they are, which is the fastest.
        self._help = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64)(own["help"])
        self._start()
        after_fork(self._start)

    def _start(self) -> None:
        self._pool = (ctypes.c_int64 * (native.Pool.SCRATCH + worker_count()))()
        self._lock = threading.Lock()
        self._scratch: list[Bytes] = []
        self._scratch_bytes = 0
        self._helpers, self._sleepers = 0, list[threading.Event]()

    def load(self, llvm_ir: str) -> Library:
        return Library(llvm_ir, (SYMBOL,))

    def prepare(self, steps: Sequence[Step], bases: int) -> "CpuRunner":
        return CpuRunner(self, Job(steps, bases, self._builtins))

    def run(self, job: Job, bases: Sequence[Located]) -> Fault | None:
        with self._lock:
            addresses = job.bases
            for number, (_, address) in enumerate(bases):
                addresses[number] = address
            if job.scratch_bytes and not (
                job.scratch_bytes <= self._scratch_bytes and job.threads <= len(self._scratch)
            ):
                self._set_scratch(job.scratch_bytes, job.threads)
            if job.threads > 1 and (self._sleepers or self._helpers < job.threads - 1):
                self._wake(job.threads)
            try:
                if job.steps < _STEPS_FOR_THE_CALLER and self._scratch_bytes <= _SCRATCH_KEPT:
                    stopped = self._run_job(self._pool, job.words)
                else:
                    stopped = self._run_long(job)
                if not stopped:
                    return None
                fault = job.fault(stopped - 1)
                job.set_stop(0)
                return fault
            except BaseException:  # An interrupt must not leave this run's fault to the next.
                job.set_stop(0)
                raise

    def _set_scratch(self, size: int, threads: int) -> None:
        """Small blocks only grow, so that jobs which take turns do not each allocate."""
        if 0 < size <= _SCRATCH_KEPT:
            size, threads = max(size, self._scratch_bytes), max(threads, len(self._scratch))
        require_memory(size * threads, "the kernel's scratch memory")
        scratch = [zeroed(size, "the kernel's scratch memory") for _ in range(threads)]
        self._scratch_bytes = 0
        self._pool[native.Pool.SCRATCH : native.Pool.SCRATCH + threads] = [
            *map(address_of, scratch)
        ]
        self._scratch, self._pool[native.Pool.SCRATCH_BYTES] = scratch, size
        self._scratch_bytes = size

    def _wake(self, threads: int) -> None:
        while self._helpers < threads - 1:
            self._helpers += 1
            threading.Thread(
                target=self._be_helper, args=[self._helpers], name="hal_explore", daemon=True
            ).start()
        while self._sleepers:
            self._sleepers.pop().set()

    def _be_helper(self, thread: int) -> None:
        pool, sleepers = self._pool, self._sleepers
        while True:
            self._help(pool, thread)
            if (
                not pool[native.Pool.TICKET] % 2
            ):  # A job may have opened while this waited for Python.
                sleepers.append(woken := threading.Event())
                woken.wait()

    @working("Running on the CPU")
    def _run_long(self, job: Job) -> int:
        with ThreadPoolExecutor(1, "hal_explore") as stand_in:
            work = stand_in.submit(self._run_job, self._pool, job.words)
            try:
                # An interrupt that another thread receives does not end a wait.
                while not wait([work], _SECONDS_BETWEEN_INTERRUPTS).done:
                    pass
            except BaseException:
                job.set_stop(_INTERRUPTED)
                while not work.done():
                    with suppress(KeyboardInterrupt):
                        wait([work])
                raise
            finally:
                if self._scratch_bytes > _SCRATCH_KEPT:
                    self._set_scratch(0, 0)
            return work.result()


class CpuRunner:
    def __init__(self, device: CpuDevice, job: Job) -> None:
        self.run = partial(device.run, job)  # A method would add a Python call to every run.

    def timed(self, bases: Sequence[Located]) -> tuple[Fault | None, float]:
        start = time.perf_counter()
        return self.run(bases), time.perf_counter() - start


@cache
def cpu_device() -> CpuDevice:
    return CpuDevice()
