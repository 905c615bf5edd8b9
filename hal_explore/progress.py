"""A status line for work that takes over a second, in a notebook's cell or on a terminal.

The outermost `working` block starts a thread, which waits a second and then keeps the line up to
date until the block ends.
"""

import sys
import threading
import time
import uuid
from collections.abc import Callable, Generator
from contextlib import contextmanager

_SECONDS_BEFORE, _SECONDS_BETWEEN = 1.0, 0.25
_local = threading.local()


@contextmanager
def working(activity: str) -> Generator[None]:
    """Show `activity` while the block runs. Nested blocks add their text to the same line."""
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
        self, activities: list[str], open_line: Callable[[], Callable[[str], object]]
    ) -> None:
        super().__init__(name="hal_explore progress", daemon=True)
        self._activities = activities
        self._open_line = open_line
        self.done = threading.Event()

    @classmethod
    def start_for(cls, activities: list[str]) -> "_Reporter | None":
        ipython = sys.modules.get("IPython")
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


def _line_in_cell() -> Callable[[str], object]:
    """Open a display that starts and ends empty, so saved outputs do not depend on timing."""
    publish = sys.modules["IPython"].display.publish_display_data
    where = {"display_id": uuid.uuid4().hex}
    publish({}, transient=where)
    return lambda text: publish({"text/plain": text} if text else {}, transient=where, update=True)


def _line_on_terminal() -> Callable[[str], object]:
    return lambda text: print(f"\r\x1b[K{text[:78]}", end="", file=sys.stderr, flush=True)
