"""The stages of passes that run here, which can be edited and run."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from hal_explore.analysis.logs.stages import Stages
from hal_explore.backends.base import Backend
from hal_explore.backends.kernels import kernel_function
from hal_explore.diagnosis.sources import TraceSource
from hal_explore.dialects.collector import collector_paused
from hal_explore.dialects.hal.executable import exports_in, is_entry_point
from hal_explore.dialects.spirv.environment import shader_of
from hal_explore.errors import Error, InternalError
from hal_explore.passes.hal.from_vmvx import restore_interfaces
from hal_explore.passes.pipelines import ToSpirv, spirv_preparation
from hal_explore.passes.running import run_passes
from hal_explore.passes.tracing import PassResult, traced
from hal_explore.progress import working
from hal_explore.reader.dump import Part, root_of
from hal_explore.reader.log import Dump
from hal_explore.reader.printer import print_ir
from hal_explore.reader.text import read_text


def lower(
    name: str, op: ModuleOp, passes: Sequence[ModulePass], backend: Backend | None
) -> TraceSource:
    return _LoweringSource(
        name, passes, backend, [PassResult("input", "The IR as it was given.", op)]
    )


class _LoweringSource:
    def __init__(
        self,
        name: str,
        passes: Sequence[ModulePass],
        backend: Backend | None,
        done: Sequence[PassResult],
    ) -> None:
        """`done` has the input and the results of the first passes. The others run now."""
        self.name, self._passes, self.backend = name, passes, backend
        self._results = list(done)
        self._raised: dict[ModuleOp, ModuleOp] = {}
        with working("Lowering"), collector_paused():
            self._results += traced(self.module(len(done) - 1), passes[len(done) - 1 :])
            if backend and not self._results[-1].error:
                self._results += backend.listings(self.module(len(self._results) - 1))
            text_of = cache(_text_of)  # A pass that changes nothing has the last one's result.
            self.stages = Stages(
                [_dump(result, text_of(result.result)) for result in self._results]
            )
        self.error = self._results[-1].error

    def module(self, number: int) -> ModuleOp:
        """Past MLIR, it is the last MLIR that there was."""
        earlier = (result.result for result in reversed(self._results[: number + 1]))
        return next(result for result in earlier if isinstance(result, ModuleOp))

    def explanation(self, number: int) -> str:
        return self._results[number].explanation

    def edited(self, number: int, text: str) -> TraceSource:
        if (old := self._results[number]).language != "mlir":
            raise Error(f"stage {number} is past MLIR, and cannot be edited")
        op = read_text(text, f"<stage {number}, edited>", None)
        new = replace(old, result=op, error=None, explanation=f"Edited. {old.explanation}")
        return _LoweringSource(
            self.name, self._passes, self.backend, [*self._results[:number], new]
        )

    def obstacle(self, number: int) -> Error | None:
        if not self._is_mlir(number):
            last = max(filter(self._is_mlir, range(number)), default=0)
            return Error(
                f"stage {number}, {self._results[number].name}, cannot run on its own",
                hint=f"the last that can is {last}, {self._results[last].name}",
            )
        try:
            self.runnable(number)
        except InternalError:
            raise
        except Error as error:
            return error
        return None

    def failure(self, number: int) -> Error | None:
        return self._results[number].error

    def _is_mlir(self, number: int) -> bool:
        stage = self._results[number]
        return isinstance(stage.result, ModuleOp) and not stage.error

    def runnable(self, number: int) -> ModuleOp:
        module = self.module(number)
        functions = [export.function for export in exports_in(module)]
        if all(function and not is_entry_point(function) for function in functions):
            return module
        if module not in self._raised:
            self._raised[module] = _raised(module, self._conversions_before(number))
        return self._raised[module]

    def _conversions_before(self, number: int) -> list[tuple[ModuleOp, ToSpirv]]:
        """Each `convert-to-spirv`, with what it was given."""
        passes = enumerate(self._passes[:number])
        return [(self.module(n), current) for n, current in passes if isinstance(current, ToSpirv)]


def _raised(stage: ModuleOp, conversions: Sequence[tuple[ModuleOp, ToSpirv]]) -> ModuleOp:
    """A copy of a stage that is past the HAL's interface, in a form that runs."""
    restore_interfaces(module := stage.clone())
    for given, conversion in conversions:
        from hal_explore.execution.own_shader import attach_kernels  # The CPU's has no need of it.

        run_passes(
            prepared := given.clone(), spirv_preparation(conversion) if conversion.prepare else ()
        )
        attach_kernels(module, prepared, conversion)
    for export in exports_in(module):
        if shader_of(export) is None:
            kernel_function(export)  # If there is none, it says why.
    return module


def _text_of(result: ModuleOp | str) -> str:
    return f"\n{result if isinstance(result, str) else print_ir(result)}"


def _dump(stage: PassResult, text: str) -> Dump:
    root = root_of(text)[0] if stage.language == "mlir" else Part("", "", 1, len(text), 0)
    return Dump(
        stage.name,
        read=lambda: text,
        content=object(),
        root=root,
        options=stage.options,
        failed=bool(stage.error),
        scope=stage.scope,
        diagnostics=str(stage.error or ""),
        language=stage.language,
    )
