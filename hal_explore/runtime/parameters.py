"""A model's weights: named bytes that a program loads from outside its IR."""

import mmap
import os
import weakref
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hal_explore.abi.encoding import ViewType
from hal_explore.abi.packing import Bytes
from hal_explore.errors import Error, listed, suggest


class ParameterName(NamedTuple):
    scope: str
    """Empty for IREE's anonymous scope."""
    key: str

    def __str__(self) -> str:
        return f"{self.scope}::{self.key}" if self.scope else self.key


class MappedFile:
    """A file whose bytes are read where the system maps them, and are never written."""

    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self._descriptor = os.open(path, os.O_RDONLY)
        weakref.finalize(self, os.close, self._descriptor)
        self._version = self._current_version()
        self.memory = mmap.mmap(self._descriptor, 0, access=mmap.ACCESS_READ)

    def read(self, offset: int, size: int) -> Bytes:
        """The pages leave this process's memory again when nothing refers to the result."""
        data = np.frombuffer(self.memory, np.uint8, size, offset)
        if size and hasattr(mmap, "MADV_DONTNEED"):
            start = offset - offset % mmap.PAGESIZE
            advice = mmap.MADV_DONTNEED, start, offset + size - start
            weakref.finalize(data, self.memory.madvise, *advice)
        return data

    def require_unchanged(self) -> None:
        """To touch a page that the file has since lost would kill the process."""
        if self._current_version() != self._version:
            raise Error(
                f"{self.path} has changed since it was opened", hint="load the module again"
            )

    def _current_version(self) -> tuple[int, int]:
        status = os.fstat(self._descriptor)
        return status.st_size, status.st_mtime_ns


class Parameter(NamedTuple):
    size: int
    read: Callable[[], Bytes]
    type: ViewType | None = None
    """If its source says."""
    file: MappedFile | None = None


@dataclass(frozen=True)
class Parameters:
    """What a user gave as `parameters=`."""

    scopes: Mapping[str, Mapping[str, Parameter]] = field(
        default_factory=dict[str, dict[str, Parameter]]
    )
    in_any_scope: Mapping[str, Parameter] = field(default_factory=dict[str, Parameter])
    files: Sequence[MappedFile] = ()

    def in_scope(self, scope: str) -> dict[str, Parameter]:
        return {**self.in_any_scope, **self.scopes.get(scope, {})}

    def find(self, name: ParameterName) -> Parameter:
        known = self.in_scope(name.scope)
        if name.key in known:
            return known[name.key]
        if known:
            hint = suggest(name.key, known)
        elif self.scopes:
            hint = (
                f"its scope is {name.scope!r}, and those given are {listed(map(repr, self.scopes))}"
            )
        else:
            flag = f"{name.scope}=FILE" if name.scope else "FILE"
            hint = f"pass parameters={{{name.scope!r}: FILE}}, or --parameters={flag}"
        raise Error(f"the parameter {name} is missing", hint=hint)

    def require_unchanged(self) -> None:
        for file in self.files:
            file.require_unchanged()


NO_PARAMETERS = Parameters()
