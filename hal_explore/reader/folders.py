"""The folders that `iree-compile` dumps: one of phases, or one of executables."""

import re
from collections.abc import Sequence
from pathlib import Path

from xdsl.dialects.builtin import ModuleOp

from hal_explore.dialects.origin import Position, Source, location_at
from hal_explore.errors import Error, listed, suggest
from hal_explore.reader.phases import CONFIGURATIONS, PHASES, SOURCES, phase_of
from hal_explore.reader.text import read_file_text, read_text
from hal_explore.reader.verify import verify

_PHASE_FILE = re.compile(rf"(.*)\.\d+\.({'|'.join(PHASES)})\.mlir")
_BARE_EXECUTABLE = re.compile(r'^"?hal\.executable[ "]', re.MULTILINE)


def read_folder(folder: Path, phase: str | None) -> ModuleOp:
    """The IR at a phase: by default executable sources or, if the compile ended sooner, the last."""
    files = sorted(folder.glob("*.mlir"), key=_in_numeric_order)
    if dumps := [match for file in files if (match := _PHASE_FILE.fullmatch(file.name))]:
        if len(programs := {match[1] for match in dumps}) > 1:
            raise Error(
                f"{folder} has the phases of several programs: {listed(sorted(programs))}",
                hint="load one of its files",
            )
        by_phase = {match[2]: folder / match[0] for match in dumps}
        file = by_phase[_chosen(folder, phase, [*by_phase])]
        module = read_text(read_file_text(file), str(file))
        if phase == "hal" and phase_of(module) != "hal":
            raise Error(
                f"{file} is not at the hal phase, whatever its name",
                hint="IREE writes that file even when --compile-to stops sooner; compile further",
            )
        return module
    return _read_executables(folder, files, phase)


def _in_numeric_order(file: Path) -> list[str]:
    return [part.zfill(12) if part.isdigit() else part for part in re.split(r"(\d+)", file.name)]


def _chosen(folder: Path, phase: str | None, present: Sequence[str]) -> str:
    if phase is None:
        return SOURCES if SOURCES in present else present[-1]
    if phase not in present:
        raise Error(f"{folder} has no phase {phase!r}", hint=suggest(str(phase), present))
    return phase


def _read_executables(folder: Path, files: Sequence[Path], phase: str | None) -> ModuleOp:
    """Each is in a file of its own, which its ops still name as their origin."""
    by_phase: dict[str, dict[Path, str]] = {}
    benchmarks = [file for file in files if file.name.endswith("_benchmark.mlir")]
    for file in files:
        if file not in benchmarks and _BARE_EXECUTABLE.search(text := read_file_text(file)):
            own = CONFIGURATIONS if file.name.startswith("configured_") else SOURCES
            by_phase.setdefault(own, {})[file] = text
    if not by_phase:
        hint = "load takes those of --dump-compilation-phases-to and --iree-hal-dump-executable-files-to"
        if benchmarks:
            hint = f"each benchmark is a program of its own; load one, such as {benchmarks[0]}"
        raise Error(f"{folder} is a folder with no phases or executables from IREE", hint=hint)
    texts = by_phase[_chosen(folder, phase, [*by_phase])]
    ops = [op for file, text in texts.items() for op in read_text(text, str(file)).ops]
    for op in ops:
        op.detach()
    module = ModuleOp(ops)
    module.location = location_at(Position(Source(str(folder), ""), 0))
    verify(module)
    return module
