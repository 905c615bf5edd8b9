"""Keeps one process for IREE's runtime, and starts another when that has died."""

import atexit
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Generator, Mapping
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path

from hal_explore.backends.iree import failures
from hal_explore.backends.iree.messages import Request, Task
from hal_explore.errors import Error

_START_SECONDS = 120


def runtime_tool_path(name: str) -> str:
    """One of the binaries that come with IREE's runtime, such as `iree-run-module`."""
    spec = find_spec("iree") and find_spec("iree._runtime_libs")
    if not (spec and spec.origin):
        raise Error(
            "IREE's runtime is not installed",
            hint="pip install 'iree-base-runtime==3.14.*', or, if you use start.py, run `python3 start.py iree`",
        )
    return str(Path(spec.origin).with_name(name))


class Worker:
    """One process. It takes a request at a time, and is of no more use once one has not finished."""

    def __init__(self) -> None:
        runtime_tool_path("iree-run-module")  # It raises if there is no runtime.
        self.unused: list[int] = []
        """The contexts that nothing refers to. They are freed with the next request."""
        self._said = tempfile.TemporaryFile()  # noqa: SIM115
        self._owner = os.getpid()
        # In a group of its own, an idle worker outlives an interrupt of some other work. It stays in
        # our session, so that the system ends it if we die while it is suspended.
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "hal_explore.backends.iree.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._said,
            process_group=0,
            env={**os.environ, "OPENBLAS_NUM_THREADS": "1"},  # It only copies arrays.
        )

    @property
    def is_usable(self) -> bool:
        """In a forked child it is not, since its pipes are the parent's."""
        return self._owner == os.getpid() and self._process.poll() is None

    def ask(
        self, task: Task, activity: str, seconds: float, environment: Mapping[str, str]
    ) -> object:
        """The answer. It raises a `Crash` or a `Timeout`, which say that it was in `activity`."""
        requests, answers = self._process.stdin, self._process.stdout
        assert requests is not None and answers is not None  # noqa: PT018
        unused = [self.unused.pop() for _ in range(len(self.unused))]
        self._said.seek(0)
        self._said.truncate()
        is_late = threading.Event()

        def give_up() -> None:
            is_late.set()
            self._process.kill()

        timer = threading.Timer(seconds, give_up)
        timer.daemon = True
        try:
            timer.start()
            self._suspend(is_idle=False)
            request = Request(task, seconds, environment, unused)
            pickle.dump(request, requests, pickle.HIGHEST_PROTOCOL)
            requests.flush()
            answer = pickle.load(answers)
            self._suspend(is_idle=True)
            return answer
        except (OSError, EOFError, pickle.UnpicklingError):
            status = self._process.wait()  # The timer still bounds this.
            self._said.seek(0)
            said = self._said.read().decode(errors="replace")
            self.stop()
            if is_late.is_set():
                raise failures.timeout(activity, seconds) from None
            raise failures.crash(activity, status, said) from None
        except BaseException:
            self.stop()
            raise
        finally:
            timer.cancel()

    def _suspend(self, *, is_idle: bool) -> None:
        """IREE's Vulkan device has threads that wait for work, and on Mesa's drivers each spins a core."""
        if sys.platform != "win32":
            self._process.send_signal(signal.SIGSTOP if is_idle else signal.SIGCONT)

    def stop(self) -> None:
        if self._owner != os.getpid():
            return
        self._process.kill()
        self._process.wait()
        for file in filter(None, (self._process.stdin, self._process.stdout, self._said)):
            with suppress(OSError):  # What was not yet written has no reader.
                file.close()


_lock = threading.RLock()
_kept: list[Worker] = []


@contextmanager
def worker() -> Generator[Worker]:
    """The running worker, which no other thread uses during the block."""
    with _lock:
        if not (_kept and _kept[0].is_usable):
            stop_worker()
            started = Worker()
            # Its start does not count against the time limit of whatever comes first.
            started.ask(None, "starting", _START_SECONDS, {})
            _kept.append(started)
        yield _kept[0]


@atexit.register
def stop_worker() -> None:
    while _kept:
        _kept.pop().stop()
