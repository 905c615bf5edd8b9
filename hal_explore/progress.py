"""Says what is going on once work has taken a second: in a notebook's cell, or on a terminal."""

import sys
import threading
import time
import uuid
from collections.abc import Callable, Generator
from contextlib import contextmanager
from typing import Any

_SECONDS_BEFORE, _SECONDS_BETWEEN = 1.0, 0.25
_local = threading.local()


@contextmanager
def working(activity: str) -> Generator[None]:
    """Work inside other work adds its words to the same line, which is gone at the end."""
    activities: list[str] = _local.__dict__.setdefault("activities", [])
    reporter = None if activities else _Reporter.start_for(activities)
    activities.append(activity)
    try:
        yield
    finally:
        activities.pop()
        if reporter:
            reporter.done.set()
            reporter.join()


class _Reporter(threading.Thread):
    def __init__(
        self, activities: list[str], open_line: Callable[[], Callable[[str], Any]]
    ) -> None:
        super().__init__(name="hal_explore progress", daemon=True)
        self._activities, self._open_line, self.done = activities, open_line, threading.Event()

    @classmethod
    def start_for(cls, activities: list[str]) -> "_Reporter | None":
        ipython: Any = sys.modules.get("IPython")
        in_notebook = ipython and hasattr(ipython.get_ipython(), "kernel")
        if not in_notebook and not (sys.stderr and sys.stderr.isatty()):
            return None
        (reporter := cls(activities, _line_in_cell if in_notebook else _line_on_terminal)).start()
        return reporter

    def run(self) -> None:
        start = time.monotonic()
        if self.done.wait(_SECONDS_BEFORE):
            return
        show = self._open_line()
        while not self.done.is_set():
            words = "".join(filter(str.isprintable, ": ".join(self._activities)))
            show(f"{time.monotonic() - start:.0f} s  {words}…")
            self.done.wait(_SECONDS_BETWEEN)
        show("")


def _line_in_cell() -> Callable[[str], Any]:
    """It begins and ends empty, so nbval and saved notebooks get nothing that depends on speed."""
    publish, where = (
        sys.modules["IPython"].display.publish_display_data,
        {"display_id": uuid.uuid4().hex},
    )
    publish({}, transient=where)
    return lambda text: publish({"text/plain": text} if text else {}, transient=where, update=True)


def _line_on_terminal() -> Callable[[str], Any]:
    return lambda text: print(f"\r\x1b[K{text[:78]}", end="", file=sys.stderr, flush=True)
