"""Traces from IREE's logs."""

import os
from collections.abc import Sequence
from typing import Any, NoReturn

from hal_explore.analysis.logs.lone_kernels import with_exports
from hal_explore.analysis.logs.stages import Stages
from hal_explore.api.module import Module
from hal_explore.api.trace import Stage, Trace
from hal_explore.dialects.hal.executable import exports_in
from hal_explore.errors import Error
from hal_explore.paths import as_path
from hal_explore.progress import working
from hal_explore.reader.log import Dump, read_log_at
from hal_explore.reader.text import read_leniently


@working("Reading the log")
def read_log(path: str | os.PathLike[str]) -> Trace:
    """Read what `--mlir-print-ir-after-all`, `-before-all`, `-after-change` or `-after-failure` printed.

    It may be gzipped or cut off, or be the folder of `--mlir-print-ir-tree-dir`.
    """
    file = as_path(path)
    if not (dumps := read_log_at(file)):
        hint = (
            "the dumps go to standard error: iree-compile --mlir-print-ir-after-all 2> passes.log"
        )
        raise Error(f"{file} has no line like '// -----// IR Dump After'", hint=hint)
    return trace_of(file.name, dumps)


def trace_of(name: str, dumps: Sequence[Dump], error: Error | None = None) -> Trace:
    if failed := next((each for each in dumps if each.failed), None):
        error = Error(f"{failed.name} failed\n{failed.diagnostics}".strip())
    return Trace(name, dumps, _FromLog(), error)


class _FromLog:
    def module(self, stages: Stages, number: int) -> Module:
        if (dump := stages.dumps[number]).is_cut:
            is_last = number == len(stages.dumps) - 1
            cause = "the log ends" if is_last else "the next header comes"
            raise Error(
                f"{cause} in the middle of stage {number}", hint="its .text has what there is"
            )
        op = read_leniently(dump.read()[1:], f"<stage {number}: {dump.name}>")
        return Module(op if any(exports_in(op)) else with_exports(op, stages, number))

    def explanation(self, number: int) -> str:
        return ""

    def _refuse(self) -> NoReturn:
        raise Error(
            "the passes of a log are IREE's, and cannot run here",
            hint='stage.module.lower("cpu") takes a stage on through ours',
        )

    def edit(self, number: int, text: str) -> Trace:
        self._refuse()

    def run(self, stage: Stage, inputs: Sequence[Any], options: dict[str, Any]) -> Any:
        self._refuse()

    def check(self, trace: Trace, inputs: Sequence[Any], options: dict[str, Any]) -> Any:
        self._refuse()
