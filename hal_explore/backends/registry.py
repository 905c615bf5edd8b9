"""Finds back ends by name. A back end's folder is imported only when it is asked for."""

from collections.abc import Sequence
from functools import cache
from importlib import import_module

from hal_explore.backends.base import Backend
from hal_explore.errors import Error, suggest

KINDS = ("cpu", "vulkan")
"""Each is a folder here, whose `backend.py` has a function `find_backends`."""
IREE = "iree"
"""Likewise, but no device of ours, and so not listed with them."""


@cache
def backends_of_kind(kind: str) -> Sequence[Backend]:
    """Best first, and named "vulkan", "vulkan:1" and so on. It raises if there is none."""
    return import_module(f"hal_explore.backends.{kind}.backend").find_backends()


def backend_named(name: object) -> Backend:
    known: dict[str, Backend | None] = dict.fromkeys((*KINDS, IREE))
    for kind in filter(str(name).startswith, list(known)):
        known |= {backend.name: backend for backend in backends_of_kind(kind)}
    if found := known.get(str(name).removesuffix(":0")):
        return found
    raise Error(f"unknown device {name!r}", hint=suggest(str(name), known))
