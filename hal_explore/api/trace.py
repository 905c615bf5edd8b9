"""`Trace` and `Stage`: lowering, pass by pass, from our own pipelines or from IREE's logs."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, overload

from xdsl.dialects.builtin import ModuleOp

from hal_explore.abi.encoding import integers
from hal_explore.abi.tolerance import Tolerance
from hal_explore.analysis.logs.diff import Diff, op_count
from hal_explore.analysis.logs.history import Event, subspan_history
from hal_explore.analysis.logs.text_history import text_history
from hal_explore.api.buffer_view import as_public
from hal_explore.api.check import Check
from hal_explore.api.device import device_named
from hal_explore.api.display import Shown
from hal_explore.diagnosis.sources import TraceSource
from hal_explore.errors import Error, UnknownName, counted, suggest
from hal_explore.execution.loaded_module import LoadedModule
from hal_explore.progress import working

if TYPE_CHECKING:
    from hal_explore.api.checked_run import CheckedRun
    from hal_explore.api.module import Module
    from hal_explore.diagnosis.check import LoweringRunner, StageCall
    from hal_explore.diagnosis.log_runner import LogRunner
    from hal_explore.views.explorer.pages import Page
    from hal_explore.views.live.panel import Explorer

OpenModule = Callable[[ModuleOp], "Module"]
"""The class `Module`. A module makes traces and a stage makes modules, so it is passed and not imported."""


class Stage(Shown):
    """The IR after one pass or, in a log of `--mlir-print-ir-before-all`, before it.

    Attributes:
        index: Its place in `.trace`.
        name, title, options: The pass as a pipeline names it, its class in a log, and its options.
        is_before, failed, is_cut: Whether it was dumped before its pass, the pass failed, or the log ends in it.
        diagnostics: What was printed about it.

    Example:
        >>> stage = list(hx.example("mlp").exports.values())[2].lower("cpu")["kernel-bufferize"]
        >>> stage.changed, stage.run("8x10xf32=0").shape
        (True, (8, 10))
    """

    def __init__(self, trace: "Trace", index: int) -> None:
        self.trace, self.index = trace, index
        self._source, self._open_module = trace._source, trace._open_module  # pyright: ignore[reportPrivateUsage]
        self._stages = self._source.stages
        dump = self._stages.dumps[index]
        self.name, self.title, self.options = dump.name, dump.title, dump.options
        self.is_before, self.failed, self.is_cut = dump.is_before, dump.failed, dump.is_cut
        self.diagnostics, self.language = dump.diagnostics, dump.language

    @property
    def text(self) -> str:
        """The IR as it was printed."""
        return self._stages.dumps[self.index].read().lstrip("\n")

    @property
    def scope(self) -> str:
        """The op that the pass ran on, such as "func.func @main"."""
        return self._stages.scope(self.index)

    @property
    def explanation(self) -> str:
        """For one of our passes, what holds after it."""
        return self._source.explanation(self.index)

    @property
    def changed(self) -> bool:
        """Whether it differs, by more than names and locations, from when its scope was last seen."""
        return self._stages.changed(self.index)

    @property
    def ambiguity(self) -> str:
        """What the log leaves open about its pass or its diff. Empty if nothing."""
        return self._stages.ambiguity(self.index)

    @property
    def cause(self) -> str:
        """The pass that made the change: its own or, for a dump from before a pass, an earlier one."""
        return (
            self.trace[self._stages.last_related(self.index)].name if self.is_before else self.name
        )

    @property
    def diff(self) -> Diff:
        """`str()` of it has the lines that changed."""
        return Diff(self._stages.before(self.index), self._stages.text(self.index))

    @property
    def op_count(self) -> int:
        """Its ops or, past MLIR, its lines."""
        text = self._stages.text(self.index)
        return op_count(text) if self.language == "mlir" else text.count("\n")

    @cached_property
    def module(self) -> "Module":
        """It as a `Module`. A kernel that was dumped alone gets an export with its layout."""
        return self._open_module(self._source.module(self.index))

    def edit(self, old: str, new: str | None = None) -> "Trace":
        """Change this stage's IR, and run the passes that follow again.

        Args:
            old, new: Text to replace, and what with. With `old` alone, it is all the new IR.

        Returns:
            A new trace. This one is unchanged.
        """
        if not (isinstance(old, str) and isinstance(new, str | None)):  # pyright: ignore[reportUnnecessaryIsInstance]
            raise Error("edit takes text")
        if new is not None and old not in self.text:
            raise Error(f"stage {self.index} does not have {old!r:.80}")
        text = old if new is None else self.text.replace(old, new)
        return Trace(self._source.edited(self.index, text), self._open_module)

    def run(self, *inputs: object, name: str | None = None, **options: Any) -> Any:
        """Run it as it is written: lower it the rest of the way, and call it.

        Args:
            *inputs: As the export's source, or the host function, takes them. The results are as
                theirs too. A `Command` stands for the bytes, constants and export that it had.
            name: The export, its executable or the host function, if there are several.
            **options: A call's, such as `constants=` and `device=`.
        """
        call = _stage_call(self._source, name, inputs, options)
        results = [*map(as_public, self.trace._runner.run(self.index, call))]  # pyright: ignore[reportPrivateUsage]
        return results[0] if len(results) == 1 else tuple(results) or None

    @working("Checking each access")
    def inspect(self, *inputs: object, name: str | None = None, **options: Any) -> "CheckedRun":
        """As `Export.inspect`, for a kernel at this stage. The arguments are as for `run`."""
        from hal_explore.api.checked_run import CheckedRun

        call = _stage_call(self._source, name, inputs, options)
        return CheckedRun(self.trace._runner.inspect(self.index, call))  # pyright: ignore[reportPrivateUsage]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Stage) and (self.trace, self.index) == (other.trace, other.index)

    def __hash__(self) -> int:
        return hash((id(self.trace), self.index))

    def __str__(self) -> str:
        return self.text

    def __repr__(self) -> str:
        from hal_explore.views.trace import stage_text

        return stage_text(self)

    def _html(self) -> str:
        from hal_explore.views.trace import stage_html

        return stage_html(self)

    def _pages(self) -> Sequence["Page"]:
        from hal_explore.views.explorer.log import LogPage

        return [LogPage(self.trace, self.index)]

    def explore(self) -> "Explorer":
        """The trace's widget, at this stage."""
        return self.trace.explore(self.index)


class HistoryEntry(Stage):
    """A stage in a history. `.kind` and `.form` say what happened there."""

    def __init__(self, trace: "Trace", event: Event) -> None:
        super().__init__(trace, event.stage)
        self.kind, self.form, self.line = event.kind, event.form, event.line


class History(Shown, Sequence[HistoryEntry]):
    """The stages at which something changed. `trace.history` and `trace.find` make one.

    Example:
        >>> hx.example("matmuls.log").find("linalg.matmul")[0].kind
        'appears'
    """

    def __init__(self, trace: "Trace", subject: str, events: Sequence[Event]) -> None:
        self.trace, self.subject = trace, subject
        self._entries = [HistoryEntry(trace, event) for event in events]

    def __len__(self) -> int:
        return len(self._entries)

    @overload
    def __getitem__(self, index: int) -> HistoryEntry: ...
    @overload
    def __getitem__(self, index: slice) -> list[HistoryEntry]: ...
    def __getitem__(self, index: int | slice) -> HistoryEntry | list[HistoryEntry]:
        return self._entries[index]

    def __repr__(self) -> str:
        from hal_explore.views.trace import history_text

        return history_text(self.subject, self)

    def _html(self) -> str:
        from hal_explore.views.trace import history_html

        return history_html(self.subject, self)

    def explore(self) -> "Explorer":
        """The trace's widget, with just these stages listed."""
        from hal_explore.views.live.trace import explore_trace

        return explore_trace(self.trace, self[0].index if self else 0, self)


class Trace(Shown, Sequence[Stage]):
    """A sequence of stages. `trace["cse"]` is the first with that name.

    `module.lower`, `hx.read_log` and `hx.iree.trace` make one.

    Attributes:
        error: If a pass failed, why. That pass is the last stage.

    Example:
        >>> list(hx.example("mlp").exports.values())[2].lower("cpu")[-1].name
        'assembly'
    """

    def __init__(self, source: TraceSource, open_module: OpenModule) -> None:
        self._source, self._open_module, self._stages = source, open_module, source.stages
        self.name, self.error = source.name, source.error
        self._made: dict[int, Stage] = {}

    def __len__(self) -> int:
        return len(self._stages.dumps)

    def __iter__(self) -> Iterator[Stage]:
        return (self[number] for number in range(len(self)))

    @overload
    def __getitem__(self, index: int | str) -> Stage: ...
    @overload
    def __getitem__(self, index: slice) -> list[Stage]: ...
    def __getitem__(self, index: int | str | slice) -> Stage | list[Stage]:
        if isinstance(index, slice):
            return [self[number] for number in range(len(self))[index]]
        if isinstance(index, str):
            dumps = self._stages.dumps
            if found := next(
                (
                    self[number]
                    for number, dump in enumerate(dumps)
                    if index in (dump.name, dump.title)
                ),
                None,
            ):
                return found
            raise UnknownName(
                f"no stage is called {index!r}",
                hint=suggest(index, self._ipython_key_completions_()),
            )
        (index,) = integers([index], "stage numbers")
        if not -len(self) <= index < len(self):
            raise NoSuchStage(
                f"the trace has {counted(len(self), 'stage')}, so none is number {index}"
            )
        number = index % len(self)
        return self._made.get(number) or self._made.setdefault(number, Stage(self, number))

    def _ipython_key_completions_(self) -> list[str]:
        return list(dict.fromkeys(dump.name for dump in self._stages.dumps))

    @working("Searching the stages")
    def history(self, export: object, binding: int, set: int = 0) -> History:
        """The stages that gave a subspan a new form. `export` names an export or an executable."""
        binding, set = integers((binding, set), "a binding's set and ordinal")
        name = str(getattr(export, "name", export))
        subject = (
            f"set {set}, binding {binding} of {name}" if set else f"binding {binding} of {name}"
        )
        return History(self, subject, subspan_history(self._stages, name, set, binding))

    @working("Searching the stages")
    def find(self, text: str) -> History:
        """The stages at which an op's name, or any text, appears in a function or goes from it."""
        if not (text := str(text)).strip():
            raise Error("there is no text to find")
        return History(self, repr(text), text_history(self._stages, text))

    @working("Checking each stage")
    def check(
        self, *inputs: object, name: str | None = None, every: bool = False, **options: Any
    ) -> Check:
        """Find the first stage whose results differ from those of the first that can run.

        In one of IREE's logs this bisects, and the stage before the one that it names has run and agreed.

        Args:
            *inputs, name: As for `Stage.run`.
            every: Run all of a log's stages in turn, which also finds a fault that a later pass hides.
            **options: A call's, and `rtol=` and `atol=` as for `hx.compare`.

        Returns:
            The stages that ran, and `.first_difference`, which is a stage or None.
        """
        tolerance = Tolerance(options.pop("rtol", None), options.pop("atol", None))
        call = _stage_call(self._source, name, inputs, options)
        return Check(self, self._runner.check(call, tolerance, every=every))

    @cached_property
    def _runner(self) -> "LoweringRunner | LogRunner":
        from hal_explore.diagnosis.check import LoweringRunner
        from hal_explore.diagnosis.log_runner import LogRunner
        from hal_explore.diagnosis.logs import LogSource

        def load(op: ModuleOp) -> LoadedModule:
            return open_module(op)._loaded  # pyright: ignore[reportPrivateUsage]

        source, open_module = self._source, self._open_module
        return (
            LogRunner(source, load)
            if isinstance(source, LogSource)
            else LoweringRunner(source, load)
        )

    def __repr__(self) -> str:
        from hal_explore.views.trace import trace_text

        return trace_text(self)

    def _html(self) -> str:
        from hal_explore.views.trace import trace_html

        return trace_html(self)

    def _pages(self) -> Sequence["Page"]:
        from hal_explore.views.explorer.log import LogPage

        return [LogPage(self)]

    def explore(self, stage: int = 0) -> "Explorer":
        """A widget that steps through the stages, filters and searches them, and follows a subspan."""
        from hal_explore.views.live.trace import explore_trace

        return explore_trace(self, self[stage].index)


def _stage_call(
    source: TraceSource, name: str | None, inputs: Sequence[object], options: dict[str, Any]
) -> "StageCall":
    from hal_explore.diagnosis.check import StageCall
    from hal_explore.execution.snapshots import Recorded, snapshot_of

    device = options.pop("device", None)
    backend = source.backend if device is None else device_named(device).backend
    backend = backend or device_named("cpu").backend
    if not any(isinstance(given, Recorded) for given in inputs):
        return StageCall(name, inputs, options, backend)
    command, *others = inputs
    if others or options or not isinstance(command, Recorded):
        raise Error("a command stands for all the inputs and constants, so give it alone")
    snapshot = snapshot_of(command)
    if (dispatch := snapshot.dispatch) is None:
        raise Error("this command is a fill or a copy, which has no kernel")
    options = {"constants": dispatch.words, "workload": dispatch.workload or None}
    views = [value.view for value in snapshot.inputs]
    return StageCall(name or dispatch.export, views, options, backend, dispatch)


class NoSuchStage(Error, IndexError):
    pass
