"""Runs `iree-compile`."""

import hashlib
import io
import os
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from importlib import import_module
from pathlib import Path

from hal_explore.backends.iree import failures
from hal_explore.caches import Cache
from hal_explore.errors import Error
from hal_explore.reader.log import Dump, read_dumps

_REFUSED = "IREE refused this program"
_GENERIC_CPU = (
    "--iree-hal-target-device=local",
    "--iree-hal-local-target-device-backends=llvm-cpu",
    "--iree-llvmcpu-target-cpu=generic",
)
_binaries: Cache[tuple[object, ...], bytes] = Cache("binaries")


def compile_to(phase: str, program: str, flags: Sequence[str], *, start: str | None) -> bytes:
    """The program's IR at one of `--compile-to`'s phases. `start` is the phase that it is at."""
    command = _command(flags, start)
    command += [f"--compile-to={phase}", "--mlir-print-op-on-diagnostic=false"]
    return run_tool(command, program.encode(), _REFUSED)


def compile_vmfb(
    program: str,
    flags: Sequence[str],
    *,
    start: str | None,
    seconds: float = failures.SECONDS_ALLOWED,
) -> bytes:
    """The program as a `.vmfb`, for `runtime.py`. `start` is the phase that it is at.

    The same text and flags are not compiled twice. It raises as `run_tool` does.
    """
    command = [*_command(flags, start), "--mlir-print-op-on-diagnostic=false"]
    source = program.encode()
    return _binaries.get_or_make(
        (hashlib.sha256(source).digest(), *command),
        lambda: run_tool(command, source, _REFUSED, seconds=seconds),
    )


def run_tool(
    command: Sequence[str],
    given: bytes,
    failure: str,
    *,
    seconds: float | None = None,
    environment: Mapping[str, str] = {},
) -> bytes:
    """Its output. If it fails, the error is `failure` and then its diagnostics.

    Raises:
        Crash: If a signal ends it.
        Timeout: If it takes over `seconds`.
    """
    activity = f"running {Path(command[0]).name}"
    try:
        done = subprocess.run(
            command,
            input=given,
            capture_output=True,
            check=False,
            timeout=seconds,
            env={**os.environ, **environment},
        )
    except subprocess.TimeoutExpired:
        raise failures.timeout(activity, seconds) from None
    if done.returncode < 0:
        raise failures.crash(activity, done.returncode, done.stderr.decode(errors="replace"))
    if done.returncode:
        raise _refusal(failure, done.stderr.decode(errors="replace"))
    return done.stdout


def pass_dumps(
    program: str, flags: Sequence[str], *, start: str | None, preface: str | None = None
) -> tuple[Sequence[Dump], Error | None]:
    """The IR after each pass of a compile, and IREE's diagnostics if that failed.

    With `preface`, the first dump has that name, and is the program itself as IREE prints it.
    """
    first = b""
    if preface:
        first = f"// -----// IR Dump After {preface} //----- //\n".encode() + reprinted(program)
    command = _command(flags, start)
    printing = ("--mlir-print-ir-after", "--mlir-print-ir-before")
    if not any(flag.startswith(printing) for flag in command):
        command.append("--mlir-print-ir-after-all")
    command += ["--mlir-disable-threading", "-o", os.devnull]
    # Through a file, since a pipe would fill while the log is not being read.
    with tempfile.TemporaryFile() as source:
        source.write(program.encode())
        source.seek(0)
        with subprocess.Popen(command, stdin=source, stderr=subprocess.PIPE) as process:
            assert process.stderr is not None
            try:
                dumps, remarks = read_dumps([io.BytesIO(first), process.stderr], "IREE's log")
            except BaseException:
                process.kill()
                raise
    error = _refusal(_REFUSED, remarks) if process.returncode else None
    if not dumps:
        raise error or Error("with these flags IREE dumped no IR")
    return dumps, error


def reprinted(program: str) -> bytes:
    """In IREE's own spelling, and without locations."""
    return run_tool([tool_path("iree-opt"), "-"], program.encode(), _REFUSED)


def tool_path(name: str) -> str:
    try:
        binaries = import_module("iree.compiler.tools.binaries")
    except ImportError:
        raise Error(
            "IREE's compiler is not installed",
            hint="pip install 'iree-base-compiler==3.14.*', or, if you use start.py, run `python3 start.py iree`",
        ) from None
    return binaries.find_tool(name)


def flag_list(flags: Sequence[str]) -> list[str]:
    """Flags as a user may give them: a list, or one text."""
    try:
        return _words(flags) if isinstance(flags, str) else [*map(str, flags or ())]
    except (TypeError, ValueError) as error:
        raise Error(f"cannot read flags={flags!r:.60}: {error}") from None


def later_flags(flags: Sequence[str]) -> tuple[str, ...]:
    """Those that still apply when a compile that they began goes on."""
    spent = ("compile-from=", "compile-to=")
    return tuple(flag for flag in flag_list(flags) if not flag.lstrip("-").startswith(spent))


def all_flags(flags: Sequence[str], start: str | None) -> list[str]:
    """A user's flags, with a generic CPU unless they name a target, and the phase to start from."""
    given = flag_list(flags)
    has_target = any(flag.startswith("--iree-hal-target-") for flag in given)
    # Unless it is told, IREE takes IR of a later phase for a model, and silently drops its dispatches.
    if start and not any(flag.lstrip("-").startswith("compile-from") for flag in given):
        given.append(f"--compile-from={start}")
    return [*(() if has_target else _GENERIC_CPU), *given]


def _command(flags: Sequence[str], start: str | None) -> list[str]:
    """`iree-compile` on its standard input."""
    return [tool_path("iree-compile"), "-", *all_flags(flags, start)]


def _words(flags: str) -> list[str]:
    """As a shell splits them. On Windows a backslash is part of a path, and escapes nothing."""
    lexer = shlex.shlex(flags, posix=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    if sys.platform == "win32":
        lexer.escape = ""
    return list(lexer)


def _refusal(failure: str, diagnostics: str) -> Error:
    return Error(f"{failure}:\n{diagnostics.strip()}")
