"""IREE's `--flagfile=PATH`, which stands for the flags in that file, one on each line."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from hal_explore.errors import Error, Place
from hal_explore.paths import as_path
from hal_explore.reader.text import read_file_text

_FLAG = "--flagfile"


def with_flagfiles_expanded(arguments: Sequence[str]) -> list[str]:
    return list(_expanded(iter(arguments), ()))


def _expanded(arguments: Iterator[str], open_files: tuple[Path, ...]) -> Iterator[str]:
    for argument in arguments:
        flag, equals, value = argument.partition("=")
        if flag != _FLAG:
            yield argument
            continue
        if not (name := value if equals else next(arguments, "")):
            raise Error(f"{_FLAG} needs a path")
        path = as_path(name)
        text = read_file_text(path, "a file of flags")
        if path.resolve() in open_files:
            raise Error(f"the flagfile {path} includes itself")
        yield from _expanded(_flags_in(path, text), (*open_files, path.resolve()))


def _flags_in(path: Path, text: str) -> Iterator[str]:
    for number, line in enumerate(text.splitlines(), start=1):
        if not line.strip() or line.lstrip().startswith(("#", "//")):
            continue
        flag, _, value = (part.strip() for part in line.partition("="))
        if not flag.startswith("--"):
            place = Place(str(path), number, 1, line)
            raise Error("expected a flag", place, "write one --name=value on each line")
        if len(value) > 1 and value[0] == value[-1] == '"':
            value = value[1:-1]
        yield f"{flag}={value}"
