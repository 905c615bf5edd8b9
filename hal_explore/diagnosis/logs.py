"""The stages of one of IREE's logs."""

from collections.abc import Sequence
from functools import cached_property

from xdsl.dialects.builtin import ModuleOp

from hal_explore.analysis.kernel.lone_kernels import in_executable
from hal_explore.analysis.logs.kernels import LoggedKernel, kernels_in
from hal_explore.analysis.logs.stages import Stages
from hal_explore.backends.base import Backend
from hal_explore.diagnosis.sources import TraceSource
from hal_explore.dialects.hal.executable import exports_in
from hal_explore.dialects.hal.interface import LayoutUser
from hal_explore.dialects.spirv import structure as spirv
from hal_explore.errors import Error
from hal_explore.reader.log import Dump
from hal_explore.reader.text import read_leniently


class LogSource:
    def __init__(self, name: str, dumps: Sequence[Dump], error: Error | None = None) -> None:
        """`error` is what the compiler said, for a failure that no dump shows."""
        self.name, self.stages = name, Stages(dumps)
        self.backend: Backend | None = None
        failed = next((number for number, dump in enumerate(dumps) if dump.failed), None)
        self.error = error if failed is None else self.failure(failed)

    def module(self, number: int) -> ModuleOp:
        if (dump := self.stages.dumps[number]).is_cut:
            is_last = number == len(self.stages.dumps) - 1
            cause = "the log ends" if is_last else "the next header comes"
            raise Error(
                f"{cause} in the middle of stage {number}", hint="its .text has what there is"
            )
        op = read_leniently(dump.read()[1:], f"<stage {number}: {dump.name}>")
        if any(exports_in(op)):
            return op
        # Only these may hold a kernel, and a long log takes a moment to search for its export.
        if not any(isinstance(inner, LayoutUser | spirv.FuncOp) for inner in op.walk()):
            return op
        exports = [kernel.export(number, op) for kernel in self.kernels if number in kernel]
        return in_executable(exports, op) if exports else op

    @cached_property
    def kernels(self) -> list[LoggedKernel]:
        return kernels_in(self.stages)

    def runnable(self, number: int) -> ModuleOp:
        return self.module(number)

    def explanation(self, number: int) -> str:
        return ""

    def edited(self, number: int, text: str) -> TraceSource:
        raise Error(
            "the passes of a log are IREE's, and cannot run here",
            hint='stage.module.lower("cpu") takes a stage on through ours',
        )

    def obstacle(self, number: int) -> Error | None:
        """Only an attempt shows whether one of IREE's stages can run."""

    def failure(self, number: int) -> Error | None:
        dump = self.stages.dumps[number]
        return Error(f"{dump.name} failed\n{dump.diagnostics}".strip()) if dump.failed else None
