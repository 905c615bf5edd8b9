"""Whose code runs on each side of a comparison, and all that a comparison found."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from hal_explore.analysis.program.recording import Stop
from hal_explore.backends.base import Backend
from hal_explore.backends.iree.backend import IreeBackend
from hal_explore.diagnosis.compare import Differences
from hal_explore.diagnosis.whole_program import WholeProgram
from hal_explore.execution.caller import Caller


class Side(NamedTuple):
    name: str
    is_iree: bool
    code: str
    """Whose code it is, and where it runs."""


@dataclass(frozen=True)
class ComparisonFacts:
    name: str
    sides: Sequence[Side]
    differences: Differences
    stop: Stop | None
    whole: WholeProgram | None
    """None if IREE is on neither side, or if a dispatch differs or did not run."""


def sides_of(caller: Caller, backends: Sequence[Backend]) -> list[Side]:
    """This has IREE compile the program, so that its refusal is not taken for one command's."""
    sides = [_side(caller, backend) for backend in backends]
    if all(side.is_iree for side in sides):
        return [side._replace(name=f"{side.name} {i}") for i, side in enumerate(sides, 1)]
    return sides


def _side(caller: Caller, backend: Backend) -> Side:
    if not isinstance(backend, IreeBackend):
        if any(export.lowered for export in caller.selectors.exports):
            return Side(backend.name, False, "the IR's compiled kernels, on hal_explore's runtime")
        return Side(backend.name, False, "hal_explore's kernels and runtime")
    compiled = caller.selectors.iree.on(backend)
    device = compiled.fresh_program().device
    code = f"IREE's kernels and runtime, on {device.driver}: {device.name}"
    flags = f", with {' '.join(compiled.flags)}" if compiled.flags else ""
    return Side(backend.name, True, code + flags)
