"""Turns what a user has, be it text, bytecode, a path or an ONNX file, into MLIR text."""

import os
import re
import sys
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import cast

from xdsl.dialects.builtin import ModuleOp

from hal_explore.backends.iree.compiler import run_tool, tool_path
from hal_explore.dialects.origin import position_of
from hal_explore.errors import Error
from hal_explore.paths import as_path, has_suffix
from hal_explore.reader import reuse
from hal_explore.reader.text import BYTECODE, decode, read_file_bytes, read_text, without_fence

_PATH = re.compile(r"[^\n{}]+\.(mlir|mlirbc|onnx|vmfb)", re.IGNORECASE)


def mlir_text(data: bytes, name: str) -> str:
    """MLIR text as it is, and bytecode as IREE prints it."""
    if data.startswith(BYTECODE):
        try:
            printer = tool_path("iree-opt")
        except Error as missing:
            raise Error(
                f"{name} is MLIR bytecode, and {missing.message}", hint=missing.hint
            ) from None
        data = run_tool([printer, "-"], data, f"IREE cannot read the bytecode in {name}")
    return decode(data, name)


def program_text(program: object) -> str:
    """The MLIR of a program that is to be compiled."""
    if isinstance(program, bytes):
        return mlir_text(program, "the program")
    if isinstance(program, str) and not _PATH.fullmatch(program):
        return without_fence(program.removeprefix("\ufeff"))
    if not isinstance(program, str | os.PathLike):
        raise Error(f"expected MLIR text or a path, not {type(program).__name__}")
    path = as_path(program)  # pyright: ignore[reportUnknownArgumentType]
    if has_suffix(path, ".onnx"):
        return _imported_onnx(path)
    return without_fence(mlir_text(read_file_bytes(path), str(path)))


def program_name(program: object) -> str:
    """What errors and pictures call it."""
    is_path = isinstance(program, os.PathLike) or (
        isinstance(program, str) and _PATH.fullmatch(program)
    )
    return as_path(cast(object, program)).name if is_path else "<program>"


def _imported_onnx(path: Path) -> str:
    tool_path("iree-compile")  # The importer comes with it.
    if find_spec("onnx") is None:
        raise Error(
            f"IREE's importer needs the onnx package to read {path}", hint="pip install onnx"
        )
    if not path.is_file():
        raise Error(f"cannot read {path}: there is no such file")
    # -P keeps files in the working folder from standing in for the packages that it imports.
    importer = [sys.executable, "-P", "-X", "utf8", "-m", "iree.compiler.tools.import_onnx"]
    try:
        return run_tool([*importer, str(path.absolute())], b"", "").decode()
    except Error as error:
        cause = error.message.rpartition("\n  ")[2].partition("\n")[2]  # After Python's traceback.
        raise Error(f"IREE's importer refused {path}:\n{cause or error.message}") from None


def read_sources(text: str | bytes, flags: Sequence[str]) -> ModuleOp:
    """Read what IREE compiled with some flags, which `device="iree"` then goes on with."""
    op = read_text(text if isinstance(text, str) else text.decode(), "<executable sources>")
    reuse.remember(op)
    if position := position_of(op):
        position.source.compile_flags = tuple(flags)
    return op
