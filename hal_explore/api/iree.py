"""The functions of `hx.iree`."""

import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from importlib import import_module
from typing import TYPE_CHECKING, Any

from hal_explore.api.module import Module, parse
from hal_explore.errors import Error
from hal_explore.progress import working
from hal_explore.reader.text import without_fence

if TYPE_CHECKING:
    from hal_explore.api.trace import Trace

_CPU = (
    "--iree-hal-target-device=local",
    "--iree-hal-local-target-device-backends=llvm-cpu",
    "--iree-llvmcpu-target-cpu=generic",
)


def _words(flags: str) -> list[str]:
    """As a shell splits them. On Windows a backslash is part of a path, and escapes nothing."""
    lexer = shlex.shlex(flags, posix=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    if sys.platform == "win32":
        lexer.escape = ""
    return list(lexer)


def _command(text: str | bytes, flags: Sequence[str]) -> tuple[list[str], bytes]:
    """`iree-compile` with its flags, and what it is to read."""
    try:
        binaries: Any = import_module("iree.compiler.tools.binaries")
    except ImportError:
        raise Error(
            "IREE's compiler is not installed",
            hint="pip install 'iree-base-compiler==3.14.*', or, if you use start.py, run `python3 start.py iree`",
        ) from None
    text = str(text) if isinstance(text, Module) else text
    if not isinstance(text, str | bytes):  # pyright: ignore[reportUnnecessaryIsInstance]
        raise Error(f"expected MLIR text, not {type(text).__name__}")
    if isinstance(text, str) and re.fullmatch(r"\S+\.mlir(bc)?", text, re.IGNORECASE):
        raise Error(f"'{text}' is a path, not MLIR text", hint="pass Path(...).read_bytes()")
    try:
        given = _words(flags) if isinstance(flags, str) else [*map(str, flags or ())]
    except (TypeError, ValueError) as error:
        raise Error(f"cannot read flags={flags!r:.60}: {error}") from None
    target = () if any(each.startswith("--iree-hal-target-") for each in given) else _CPU
    data = without_fence(text.removeprefix("\ufeff")).encode() if isinstance(text, str) else text
    return [binaries.find_tool("iree-compile"), "-", *target, *given], data


def _refusal(diagnostics: str) -> Error:
    return Error(f"IREE refused this program:\n{diagnostics.strip()}")


@working("IREE is compiling")
def sources(text: str | bytes, flags: Sequence[str] = ()) -> Module:
    """Compile StableHLO, TOSA, Torch or linalg as far as executable sources.

    `flags` go to `iree-compile`. The target is a generic CPU unless they name a device.
    """
    command, data = _command(text, flags)
    options = "--compile-to=executable-sources", "--mlir-print-op-on-diagnostic=false"
    done = subprocess.run([*command, *options], input=data, capture_output=True, check=False)
    if done.returncode:
        raise _refusal(done.stderr.decode(errors="replace"))
    return parse(done.stdout, name="<executable sources>")


@working("IREE is compiling")
def trace(text: str | bytes, flags: Sequence[str] = ()) -> "Trace":
    """Compile a program all the way, and give IREE's passes as a `Trace`. `flags` are as for `sources`.

    If a pass fails, the trace ends there, and its `.error` has IREE's diagnostics.
    """
    from hal_explore.api.log import trace_of
    from hal_explore.reader.log import read_dumps

    command, data = _command(text, flags)
    chosen = any(
        each.startswith(("--mlir-print-ir-after", "--mlir-print-ir-before")) for each in command
    )
    command += [
        "--mlir-disable-threading",
        "-o",
        os.devnull,
        *["--mlir-print-ir-after-all"] * (not chosen),
    ]
    with tempfile.TemporaryFile() as source:
        source.write(data)
        source.seek(0)
        with subprocess.Popen(command, stdin=source, stderr=subprocess.PIPE) as process:
            assert process.stderr is not None
            try:
                dumps, remarks = read_dumps([process.stderr], "IREE's log")
            except BaseException:
                process.kill()
                raise
    if not dumps:
        raise (
            _refusal(remarks) if process.returncode else Error("with these flags IREE dumped no IR")
        )
    return trace_of("iree-compile", dumps, _refusal(remarks) if process.returncode else None)
