"""`diff`: what changed between two compiles."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from hal_explore.analysis.program.changes import UNCHANGED, changes_between
from hal_explore.api.command import Command
from hal_explore.api.display import Shown
from hal_explore.api.function import Function, parts_of
from hal_explore.api.module import Module
from hal_explore.api.recording import Recording
from hal_explore.dialects.hal.fence import FenceType
from hal_explore.errors import Error, listed
from hal_explore.execution.declared_arguments import record_declared, with_unused_filled
from hal_explore.progress import working
from hal_explore.views.changes import changes_picture, whole_changes_html
from hal_explore.views.kernel_names import kernel_label

if TYPE_CHECKING:
    from hal_explore.views.explorer.pages import Page
    from hal_explore.views.live.panel import Explorer

Side = Module | Function | Recording


class Match(NamedTuple):
    """Commands of two calls that stand for each other. One that is "added" or "gone" has an empty side."""

    kind: str
    before: tuple[Command, ...]
    after: tuple[Command, ...]
    remark: str

    def __repr__(self) -> str:
        sides = (listed(command.name for command in side) for side in (self.before, self.after))
        return f"{self.kind}: {' → '.join(sides)}"


class Diff(Shown):
    """The commands of two calls, paired by what they compute. `hx.diff` makes one.

    Attributes:
        before, after: The two `Recording`s.
        matches: All of their commands in groups, in program order. Each has `.before`, `.after`, a
            `.remark` and a `.kind`: "same", "changed", "added", "gone", "fused", "split", "regrouped"
            or, for compiled kernels, "same name".
    """

    def __init__(self, before: Recording, after: Recording) -> None:
        self.before, self.after = before, after
        self.facts = changes_between(before.facts, after.facts, kernel_label)
        self.matches: Sequence[Match] = tuple(
            Match(
                kind,
                tuple(before.commands[number] for number in old),
                tuple(after.commands[number] for number in new),
                remark,
            )
            for kind, old, new, remark in self.facts.matches
        )

    @property
    def changes(self) -> Sequence[Match]:
        """The matches that are not "same" or "same name"."""
        return [match for match in self.matches if match.kind not in UNCHANGED]

    def __repr__(self) -> str:
        return changes_picture(self.facts).text

    def _html(self) -> str:
        return changes_picture(self.facts).html

    def _pages(self) -> Sequence["Page"]:
        from hal_explore.views.explorer.pages import PicturePage

        return [PicturePage("Diff", whole_changes_html(self.facts))]

    def explore(self) -> "Explorer":
        """A widget with every row. Click one for the diff of its kernels."""
        from hal_explore.views.live.changes import explore_changes

        return explore_changes(self.facts)


@working("Matching dispatches")
def diff(before: Side, after: Side) -> Diff:
    """Find the dispatches that were added, removed, fused or changed, with bytes, memory and times.

    Args:
        before, after: Each is a module, one of a module's functions, or a recording. A function is
            recorded on the shapes that it declares. Times come from `function.profile`.

    Example:
        >>> hx.diff(hx.example("mlp"), hx.example("mlp")).changes
        []
    """
    recordings = [_recording_of(side) for side in (before, after)]
    for name, recording in zip(("before", "after"), recordings, strict=True):
        if stop := recording.facts.stop:
            raise Error(f"of {name}, {stop}", stop.error.place, stop.error.hint)
    return Diff(*recordings)


def _recording_of(side: Side) -> Recording:
    if isinstance(side, Recording):
        return side
    if isinstance(side, Module):
        side = _only_function(side)
    if not isinstance(side, Function):  # pyright: ignore[reportUnnecessaryIsInstance]
        hint = "use hx.load or hx.iree.sources" if not isinstance(side, Shown) else None
        raise Error(
            f"diff takes modules, functions or recordings, not {type(side).__name__}", hint=hint
        )
    caller, exports = parts_of(side)
    return Recording(record_declared(caller, with_unused_filled(caller.function)), exports)


def _only_function(module: Module) -> Function:
    """Torch gives each function an asynchronous twin, which is not the one that people call."""
    functions = list(module.functions.values())
    plain = [
        function
        for function in functions
        if FenceType() not in parts_of(function)[0].function.function_type.inputs
    ]
    if len(plain or functions) != 1:
        raise Error(
            f"diff needs one host function of each module, and this has {listed(module.functions)}",
            hint='choose one, as in hx.diff(before["main"], after["main"])' if functions else None,
        )
    return (plain or functions)[0]
