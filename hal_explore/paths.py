"""Users' paths, and writing to them without losing what was there."""

import os
import secrets
import shutil
from collections.abc import Callable, Generator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO

from hal_explore.errors import Error

Writer = Callable[[IO[bytes]], object]


def as_path(given: object, hint: str | None = None) -> Path:
    if not isinstance(given, str | os.PathLike):
        raise Error(f"expected a path, not {type(given).__name__}", hint=hint)
    return Path(os.path.expanduser(given))  # pyright: ignore[reportUnknownArgumentType]


def has_suffix(path: object, *suffixes: str) -> bool:
    """Whether a name ends in one of these, in capitals or not."""
    return str(path).lower().endswith(suffixes)


def text_writer(text: str) -> Writer:
    return lambda file: file.write(text.encode())


def make_folder(folder: Path) -> None:
    with _naming(folder):
        folder.mkdir(parents=True, exist_ok=True)


def write_text(path: Path, text: str) -> None:
    write_files({path: text_writer(text)})


def write_files(writers: Mapping[Path, Writer]) -> None:
    """Write all of the files or, on an error, leave all as they were.

    Each is written to a draft beside it, and the drafts are renamed once all are complete. The old
    file must last until then: the disk may fill up, or the new data may be mapped from it.
    """
    with ExitStack() as cleanup:
        drafts: dict[Path, Path] = {}
        for path, write in writers.items():
            with _naming(path):
                if path.exists() and not (path.is_file() and os.access(path, os.W_OK)):
                    with path.open("wb") as file:  # A pipe or a device, or else an error.
                        write(file)
                    continue
                draft = drafts[path] = _new_name_beside(path.resolve())
                with draft.open("xb") as file:
                    cleanup.callback(draft.unlink, missing_ok=True)
                    write(file)
                if path.exists():
                    shutil.copymode(path, draft)
        _put_in_place(drafts)


def _put_in_place(drafts: Mapping[Path, Path]) -> None:
    """Rename the drafts over their files. If one fails, as for an open file on Windows, undo the rest."""
    set_aside: list[Path] = []
    with ExitStack() as undo:
        for number, (path, draft) in enumerate(drafts.items(), start=1):
            with _naming(path):
                target = path.resolve()
                if not target.exists():
                    undo.callback(target.unlink, missing_ok=True)
                elif number < len(drafts):
                    old = target.replace(_new_name_beside(target))
                    undo.callback(old.replace, target)
                    set_aside.append(old)
                draft.replace(target)
        undo.pop_all()
    for old in set_aside:
        old.unlink()


def _new_name_beside(path: Path) -> Path:
    return path.with_name(f".hal_explore-{secrets.token_hex(8)}")


@contextmanager
def _naming(path: Path) -> Generator[None]:
    """Turn a failure to write into an `Error` that names the path."""
    try:
        yield
    except (OSError, ValueError) as error:
        raise Error(f"cannot write {path}: {getattr(error, 'strerror', None) or error}") from None
