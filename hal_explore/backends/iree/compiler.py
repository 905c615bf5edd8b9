"""Runs `iree-compile`."""

import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from importlib import import_module

from hal_explore.errors import Error
from hal_explore.reader.log import Dump, read_dumps
from hal_explore.reader.text import without_fence

_GENERIC_CPU = (
    "--iree-hal-target-device=local",
    "--iree-hal-local-target-device-backends=llvm-cpu",
    "--iree-llvmcpu-target-cpu=generic",
)


def compile_to(phase: str, program: object, flags: Sequence[str]) -> bytes:
    """The program's IR at one of `--compile-to`'s phases."""
    command = _command(flags)
    command += [f"--compile-to={phase}", "--mlir-print-op-on-diagnostic=false"]
    done = subprocess.run(command, input=_as_bytes(program), capture_output=True, check=False)
    if done.returncode:
        raise _refusal(done.stderr.decode(errors="replace"))
    return done.stdout


def pass_dumps(program: object, flags: Sequence[str]) -> tuple[Sequence[Dump], Error | None]:
    """The IR after each pass of a whole compile, and IREE's diagnostics if that failed."""
    command = _command(flags)
    printing = ("--mlir-print-ir-after", "--mlir-print-ir-before")
    if not any(flag.startswith(printing) for flag in command):
        command.append("--mlir-print-ir-after-all")
    command += ["--mlir-disable-threading", "-o", os.devnull]
    # Through a file, since a pipe would fill while the log is not being read.
    with tempfile.TemporaryFile() as source:
        source.write(_as_bytes(program))
        source.seek(0)
        with subprocess.Popen(command, stdin=source, stderr=subprocess.PIPE) as process:
            assert process.stderr is not None
            try:
                dumps, remarks = read_dumps([process.stderr], "IREE's log")
            except BaseException:
                process.kill()
                raise
    error = _refusal(remarks) if process.returncode else None
    if not dumps:
        raise error or Error("with these flags IREE dumped no IR")
    return dumps, error


def _command(flags: Sequence[str]) -> list[str]:
    """`iree-compile` on its standard input, for a generic CPU unless the flags name a target."""
    try:
        binaries = import_module("iree.compiler.tools.binaries")
    except ImportError:
        raise Error(
            "IREE's compiler is not installed",
            hint="pip install 'iree-base-compiler==3.14.*', or, if you use start.py, run `python3 start.py iree`",
        ) from None
    try:
        given = _words(flags) if isinstance(flags, str) else [*map(str, flags or ())]
    except (TypeError, ValueError) as error:
        raise Error(f"cannot read flags={flags!r:.60}: {error}") from None
    has_target = any(flag.startswith("--iree-hal-target-") for flag in given)
    return [binaries.find_tool("iree-compile"), "-", *(() if has_target else _GENERIC_CPU), *given]


def _words(flags: str) -> list[str]:
    """As a shell splits them. On Windows a backslash is part of a path, and escapes nothing."""
    lexer = shlex.shlex(flags, posix=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    if sys.platform == "win32":
        lexer.escape = ""
    return list(lexer)


def _as_bytes(program: object) -> bytes:
    if isinstance(program, bytes):
        return program
    if not isinstance(program, str):
        raise Error(f"expected MLIR text, not {type(program).__name__}")
    if re.fullmatch(r"\S+\.mlir(bc)?", program, re.IGNORECASE):
        raise Error(f"'{program}' is a path, not MLIR text", hint="pass Path(...).read_bytes()")
    return without_fence(program.removeprefix("\ufeff")).encode()


def _refusal(diagnostics: str) -> Error:
    return Error(f"IREE refused this program:\n{diagnostics.strip()}")
