"""Pauses Python's garbage collector while IR is built.

IR is many small objects in cycles, which the collector would walk again and again as it grows.
"""

import gc
from collections.abc import Generator
from contextlib import contextmanager


@contextmanager
def collector_paused() -> Generator[None]:
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
