"""A program that IREE gets wrong as files: the program, its values, its commands and a report."""

import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

from hal_explore.abi.view_text import format_view
from hal_explore.backends.iree import compiler
from hal_explore.backends.iree.runtime import RuntimeDevice, run_module
from hal_explore.formats.parameters import parameter_files
from hal_explore.paths import Writer, text_writer, write_files
from hal_explore.runtime import files
from hal_explore.runtime.buffer import View
from hal_explore.runtime.parameters import Parameters

PROGRAM = "repro.mlir"
_MOST_INLINE = 64
"""Elements of a value in a command. A larger one goes in a file."""
_LONGEST_QUOTE = 6000


@dataclass(frozen=True)
class FailingProgram:
    text: str
    flags: Sequence[str]
    """All that `iree-compile` needs."""
    function: str
    inputs: Sequence[View | int | float]
    expected: Sequence[View]
    parameters: Parameters
    driver: str

    @cached_property
    def _values(self) -> tuple[list[str], dict[str, Writer]]:
        """The flags of `iree-run-module` for them, and the files that those name."""
        flags, writers = list[str](), dict[str, Writer]()
        for flag, stem, values in (
            ("--input", "input", self.inputs),
            ("--expected_output", "expected", self.expected),
        ):
            for number, value in enumerate(values):
                if not isinstance(value, View):
                    flags.append(f"{flag}={value}")
                elif 0 < value.type.count <= _MOST_INLINE and value.type.element_type.bits >= 8:
                    flags.append(f"{flag}={format_view(value.type, value.buffer.read())}")
                else:
                    name = f"{stem}{number}.bin"
                    writers[name] = files.writer(Path(name), value.type, value.buffer.read())
                    flags.append(f"{flag}={value.type}=@{name}")
        for scope, path, writer in parameter_files(self.parameters, Path("parameters")):
            flags.append(
                f"--parameters={f'{scope}=' if scope else ''}{path if writer else path.absolute()}"
            )
            if writer:
                writers[path.name] = writer
        return flags, writers

    @property
    def commands(self) -> str:
        compiling = shlex.join(["iree-compile", PROGRAM, *self.flags, "-o", "repro.vmfb"])
        module = ["--module=repro.vmfb", f"--device={self.driver}", f"--function={self.function}"]
        lines = [shlex.join(["iree-run-module", *module]), *map(shlex.quote, self._values[0])]
        return f"{compiling}\n" + " \\\n  ".join(lines)

    @property
    def files(self) -> dict[str, Writer]:
        script = f'#!/bin/sh\nset -e\ncd "$(dirname "$0")"\n{self.commands}\n'
        return {PROGRAM: text_writer(self.text), "repro.sh": text_writer(script), **self._values[1]}

    def failure_on(self, device: RuntimeDevice, seconds: float) -> str | None:
        """What its commands print in failing, or None if they succeed."""
        vmfb = compiler.compile_vmfb(self.text, self.flags, start=None, seconds=seconds)
        with TemporaryDirectory() as folder:
            write_files({Path(folder, name): writer for name, writer in self._values[1].items()})
            flags = [f"--function={self.function}", *self._values[0]]
            return run_module(vmfb, device, flags, Path(folder), seconds)


def report_text(
    program: FailingProgram, title: str, facts: Sequence[str], quotes: Mapping[str, tuple[str, str]]
) -> str:
    """Markdown for IREE's issue tracker. `quotes` has a language and a text under each heading."""
    parts = [f"# {_plain(title)}", "\n".join(f"- {_plain(fact)}" for fact in facts)]
    own = {
        f"`{PROGRAM}`": ("mlir", program.text),
        "Steps to reproduce": ("sh", program.commands),
    }
    for heading, (language, text) in {**own, **quotes}.items():
        parts += [f"## {heading}", _quoted(language, text.strip("\n"))]
    return "\n\n".join(parts) + "\n"


def _plain(text: str) -> str:
    """Names come from the user's IR, and must not be read as markup."""
    return re.sub(r"([\\`*<>\[\]#@]|(?<![^\W_])_|_(?![^\W_]))", r"\\\1", " ".join(text.split()))


def _quoted(language: str, text: str) -> str:
    rest = ""
    if len(text) > _LONGEST_QUOTE:
        cut = text[:_LONGEST_QUOTE].rpartition("\n")[0]
        text, rest = (
            cut,
            f"\n\nThe other {text.count(chr(10), len(cut)):,} lines are in the attached files.",
        )
    fence = "`" * max(3, *(len(run) + 1 for run in re.findall("`*", text)))
    return f"{fence}{language}\n{text}\n{fence}{rest}"
