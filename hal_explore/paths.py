"""Users' paths, and writing to them without losing what was there."""

import os
import secrets
import shutil
from collections.abc import Generator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from hal_explore.errors import Error


def as_path(given: Any, hint: str | None = None) -> Path:
    if not isinstance(given, str | os.PathLike):
        raise Error(f"expected a path, not {type(given).__name__}", hint=hint)
    return Path(os.path.expanduser(given))  # pyright: ignore


@contextmanager
def writing(path: Path) -> Generator[IO[bytes]]:
    """The old file stays whole until the new one is: the data may be mapped from it, or the disk full."""
    try:
        if path.exists() and not (path.is_file() and os.access(path, os.W_OK)):
            with path.open("wb") as file:  # A pipe or a device, or else an error.
                yield file
            return
        target = path.resolve()
        draft = target.with_name(f".hal_explore-{secrets.token_hex(8)}")
        try:
            with draft.open("xb") as file:
                yield file
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except (OSError, ValueError) as error:
        raise Error(f"cannot write {path}: {getattr(error, 'strerror', None) or error}") from None


def write_text(path: Path, text: str) -> None:
    with writing(path) as file:
        file.write(text.encode())
