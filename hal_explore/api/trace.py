"""`Trace` and `Stage`: lowering, pass by pass, from our own pipelines or from IREE's logs."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol, overload

from hal_explore.abi.encoding import integers
from hal_explore.analysis.logs.diff import Diff, op_count
from hal_explore.analysis.logs.history import Event, subspan_history
from hal_explore.analysis.logs.stages import Stages
from hal_explore.analysis.logs.text_history import text_history
from hal_explore.api.display import Shown
from hal_explore.errors import Error, UnknownName, counted, suggest
from hal_explore.progress import working
from hal_explore.reader.log import Dump

if TYPE_CHECKING:
    from hal_explore.api.lowering import Check
    from hal_explore.api.module import Module
    from hal_explore.views.live.panel import Explorer


class Origin(Protocol):
    """What only the maker of a trace knows."""

    def module(self, stages: Stages, number: int) -> "Module": ...
    def explanation(self, number: int) -> str: ...
    def edit(self, number: int, text: str) -> "Trace": ...
    def run(self, stage: "Stage", inputs: Sequence[Any], options: dict[str, Any]) -> Any: ...
    def check(self, trace: "Trace", inputs: Sequence[Any], options: dict[str, Any]) -> "Check": ...


class Stage(Shown):
    """The IR after one pass or, in a log of `--mlir-print-ir-before-all`, before it.

    `.name` is the pass as a pipeline names it, `.title` its class in a log, and `.options` its options.
    """

    def __init__(self, trace: "Trace", index: int) -> None:
        self.trace, self.index, dump = trace, index, trace.stages.dumps[index]
        self.name, self.title, self.options = dump.name, dump.title, dump.options
        self.is_before, self.failed, self.is_cut = dump.is_before, dump.failed, dump.is_cut
        self.diagnostics, self.language = dump.diagnostics, dump.language

    @property
    def text(self) -> str:
        """The IR as it was printed."""
        return self.trace.stages.dumps[self.index].read().lstrip("\n")

    @property
    def scope(self) -> str:
        """The op that the pass ran on, such as "func.func @main"."""
        return self.trace.stages.scope(self.index)

    @property
    def explanation(self) -> str:
        """For one of our passes, what holds after it."""
        return self.trace.origin.explanation(self.index)

    @property
    def changed(self) -> bool:
        """Whether it differs, by more than names and locations, from when its scope was last seen."""
        return self.trace.stages.changed(self.index)

    @property
    def ambiguity(self) -> str:
        """What the log leaves open about its pass or its diff. Empty if nothing."""
        return self.trace.stages.ambiguity(self.index)

    @property
    def cause(self) -> str:
        """The pass that made the change: its own or, for a dump from before a pass, an earlier one."""
        return (
            self.trace[self.trace.stages.last_related(self.index)].name
            if self.is_before
            else self.name
        )

    @property
    def diff(self) -> Diff:
        """`str()` of it has the lines that changed."""
        return Diff(self.trace.stages.before(self.index), self.trace.stages.text(self.index))

    @property
    def op_count(self) -> int:
        """Its ops or, past MLIR, its lines."""
        text = self.trace.stages.text(self.index)
        return op_count(text) if self.language == "mlir" else text.count("\n")

    @cached_property
    def module(self) -> "Module":
        """It as a `Module`. A kernel that was dumped alone gets an export with its layout."""
        return self.trace.origin.module(self.trace.stages, self.index)

    def edit(self, old: str, new: str | None = None) -> "Trace":
        """The trace that follows if `old` is replaced with `new` here, or if `old` is all the IR."""
        if not (isinstance(old, str) and isinstance(new, str | None)):  # pyright: ignore[reportUnnecessaryIsInstance]
            raise Error("edit takes text")
        if new is not None and old not in self.text:
            raise Error(f"stage {self.index} does not have {old!r:.80}")
        return self.trace.origin.edit(
            self.index, old if new is None else self.text.replace(old, new)
        )

    def run(self, *inputs: Any, name: str | None = None, **options: Any) -> Any:
        """Lower it the rest of the way and call it, with inputs and results as at the first stage.

        `name` picks the export or host function, if there are several. Other options are a call's.
        """
        return self.trace.origin.run(self, inputs, {"name": name, **options})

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

    def explore(self) -> "Explorer":
        """The trace's widget, at this stage."""
        return self.trace.explore(self.index)


class HistoryEntry(Stage):
    """A stage in a history. `.kind` and `.form` say what happened there."""

    def __init__(self, trace: "Trace", event: Event) -> None:
        super().__init__(trace, event.stage)
        self.kind, self.form = event.kind, event.form


class History(Shown, Sequence[HistoryEntry]):
    """The stages at which something changed."""

    def __init__(self, trace: "Trace", subject: str, events: Sequence[Event]) -> None:
        self.trace, self.subject = trace, subject
        self._moments = [HistoryEntry(trace, each) for each in events]

    def __len__(self) -> int:
        return len(self._moments)

    def __getitem__(self, index: Any) -> Any:
        moments: Any = self._moments
        return moments[index]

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

    If a pass failed, it is the last stage, and `.error` says why.
    """

    def __init__(
        self, name: str, dumps: Sequence[Dump], origin: Origin, error: Error | None = None
    ) -> None:
        self.name, self.stages, self.origin, self.error = name, Stages(dumps), origin, error
        self._made: dict[int, Stage] = {}

    def __len__(self) -> int:
        return len(self.stages.dumps)

    def __iter__(self) -> Iterator[Stage]:
        return (self[each] for each in range(len(self)))

    @overload
    def __getitem__(self, index: int | str) -> Stage: ...
    @overload
    def __getitem__(self, index: slice) -> list[Stage]: ...
    def __getitem__(self, index: int | str | slice) -> Stage | list[Stage]:
        if isinstance(index, slice):
            return [self[each] for each in range(len(self))[index]]
        if isinstance(index, str):
            dumps = self.stages.dumps
            if found := next(
                (self[n] for n, x in enumerate(dumps) if index in (x.name, x.title)), None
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
        return list(dict.fromkeys(each.name for each in self.stages.dumps))

    @working("Searching the stages")
    def history(self, export: Any, binding: int, set: int = 0) -> History:
        """The stages that gave a subspan a new form. `export` names an export or an executable."""
        binding, set = integers((binding, set), "a binding's set and ordinal")
        name = str(getattr(export, "name", export))
        subject = f"{f'set {set}, ' * bool(set)}binding {binding} of {name}"
        return History(self, subject, subspan_history(self.stages, name, set, binding))

    @working("Searching the stages")
    def find(self, text: str) -> History:
        """The stages at which an op's name, or any text, appears in a function or goes from it."""
        if not (text := str(text)).strip():
            raise Error("there is no text to find")
        return History(self, repr(text), text_history(self.stages, text))

    def check(self, *inputs: Any, name: str | None = None, **options: Any) -> "Check":
        """`run` each stage that can run. `.first_difference` is the first whose results differ, or None."""
        return self.origin.check(self, inputs, {"name": name, **options})

    def __repr__(self) -> str:
        from hal_explore.views.trace import trace_text

        return trace_text(self)

    def _html(self) -> str:
        from hal_explore.views.trace import trace_html

        return trace_html(self)

    def explore(self, stage: int = 0) -> "Explorer":
        """A widget that steps through the stages, filters and searches them, and follows a subspan."""
        from hal_explore.views.live.trace import explore_trace

        return explore_trace(self, self[stage].index)


class NoSuchStage(Error, IndexError):
    pass
