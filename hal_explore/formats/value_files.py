"""The values of `iree-run-module`'s flags, where one file may hold several in a row."""

import os
import re
import shutil
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple

from hal_explore.abi.encoding import ViewType
from hal_explore.abi.view_text import parse_view_type
from hal_explore.paths import Writer, as_path, write_files
from hal_explore.runtime import files
from hal_explore.runtime.buffer import Allocator, View

_FROM_START, _NEXT, _ALL_THE_REST = "@", "+", "*"


class _Reference(NamedTuple):
    mode: str
    path: Path
    header: str | None


def read_values(texts: Sequence[str]) -> list[str | View]:
    """The views that come from files of several, and the other texts as they are."""
    references = [_reference(text) for text in texts]
    positions = {found.path: 0 for found in references if found and found.mode != _FROM_START}
    values: list[str | View] = []

    def read_next(path: Path, type: ViewType | None) -> None:
        stored = files.read_at(path, type, positions[path])
        positions[path] = stored.end
        values.append(View(Allocator().wrap(stored.data), stored.type))

    for text, reference in zip(texts, references, strict=True):
        if reference is None or reference.path not in positions:
            values.append(text.strip())
            continue
        mode, path, header = reference
        if mode == _FROM_START:
            positions[path] = 0
        if mode == _ALL_THE_REST:
            while not path.is_file() or positions[path] < path.stat().st_size:
                read_next(path, None)  # This names a file that is missing.
        else:
            read_next(path, parse_view_type(header) if header else None)
    return values


def _reference(text: str) -> _Reference | None:
    """`+1` is a number, and `2xf32=+1 +2` has numbers too, unless there is such a file."""
    text = text.strip()
    header = None
    if not text.startswith((_FROM_START, _NEXT, _ALL_THE_REST)):
        header, _, text = text.partition("=")
    mode, name = text[:1], text[1:]
    if mode == _NEXT and _starts_with_number(name) and not os.path.isfile(name):
        return None
    if mode in (_FROM_START, _NEXT) or (mode == _ALL_THE_REST and header is None):
        return _Reference(mode, as_path(name), header)
    return None


def _starts_with_number(text: str) -> bool:
    return bool(re.match(r"[\d.]*\d|(inf|nan)\b(?!\.)", text, re.IGNORECASE))


def save_values(outputs: Sequence[tuple[str, View]]) -> None:
    """Each place is `@FILE`, which starts the file anew, or `+FILE`, which adds to it."""
    parts: dict[Path, list[Writer]] = {}
    for place, view in outputs:
        path = as_path(place[1:])
        if place.startswith(_FROM_START):
            parts[path] = []
        elif path not in parts:
            parts[path] = [partial(_copy_if_present, path)]
        parts[path].append(files.writer(path, view.type, view.buffer.read()[: view.byte_length]))
    write_files({path: partial(_write_all, writers) for path, writers in parts.items()})


def _copy_if_present(path: Path, file: IO[bytes]) -> None:
    if path.is_file():
        with path.open("rb") as old:
            shutil.copyfileobj(old, file)


def _write_all(writers: Sequence[Writer], file: IO[bytes]) -> None:
    for write in writers:
        write(file)
