"""`diagnose`: from "IREE's answer is wrong" to the dispatch, the pass and a reproducer."""

import os
from collections.abc import Sequence
from functools import partial
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, cast

import numpy as np

from hal_explore.abi.tolerance import Tolerance, Values
from hal_explore.api.check import Check
from hal_explore.api.command import Command
from hal_explore.api.device import Device, device_named
from hal_explore.api.display import Shown
from hal_explore.api.export import Kernels
from hal_explore.api.module import Module
from hal_explore.api.recording import Recording
from hal_explore.api.trace import Stage, Trace
from hal_explore.backends.iree import compiler
from hal_explore.backends.iree.backend import IreeBackend
from hal_explore.backends.iree.programs import program_name, program_text
from hal_explore.diagnosis.verdict.facts import VerdictFacts
from hal_explore.diagnosis.verdict.investigation import diagnose_model
from hal_explore.diagnosis.verdict.model import Model
from hal_explore.errors import Error
from hal_explore.formats.parameters import GivenParameters, open_parameters
from hal_explore.paths import as_path
from hal_explore.progress import working
from hal_explore.reader.phases import SOURCES
from hal_explore.runtime.views import as_view

if TYPE_CHECKING:
    from hal_explore.views.explorer.pages import Page
    from hal_explore.views.html import Picture
    from hal_explore.views.live.panel import Explorer


class Verdict(Shown):
    """Whether IREE gets a model right and, if not, where it goes wrong. `hx.diagnose` makes one.

    Attributes:
        ok: Whether no fault was found.
        culprit: None, "compiler", "driver" (anything after the last stage that we can run), "model"
            or "unknown".
        sentence, notes: The verdict in words, and what else is known or was not looked at.
        phase: The first wrong `--compile-to` phase, which for code generation is "executable-targets".
        command: The first wrong dispatch, or None.
        stage: The first wrong pass, or None. The stage before it has run and agreed.
        check: The search of IREE's log for that pass, or None.
    """

    def __init__(
        self, model: Model, facts: VerdictFacts, expected: Sequence[Values] | None
    ) -> None:
        self._model, self.facts, self._expected = model, facts, expected
        self.ok, self.culprit, self.phase = facts.culprit is None, facts.culprit, facts.phase
        self.sentence, self.notes = facts.sentence, facts.notes
        self.command: Command | None = None
        self.stage: Stage | None = None
        self.check: Check | None = None
        self._stages: Sequence[Stage] = ()
        open_module = partial(Module, parameters=model.parameters)
        if suspect := facts.suspect:
            kernels = Kernels({}, model.module_at(SOURCES), open_module)
            self.command = Recording(suspect.recorded, kernels).commands[suspect.command.number]
        if searched := facts.searched:
            self._stages = Trace(searched.log, open_module)
            self.check = Check(self._stages, searched.search)
            self.stage = None if searched.stage is None else self._stages[searched.stage]

    @working("Saving a reproducer")
    def save(self, folder: str | os.PathLike[str], *, seconds: float = 60) -> Path:
        """Reduce the model, and write `repro.mlir`, whose path is returned, `repro.sh` and `report.md`.

        The reduced program has been diagnosed again, with the same verdict, and its commands have been run.

        Args:
            folder: It is made if it does not exist.
            seconds: How long to spend on making the program smaller. With 0, it is the model as given.
        """
        from hal_explore.diagnosis.verdict.saving import save_verdict
        from hal_explore.views.explorer.report import report_html

        if self.ok:
            raise Error("no fault was found, so there is nothing to reproduce")
        if not isinstance(seconds, Real) or not seconds >= 0:
            raise Error(f"seconds= takes a number from 0 up, not {seconds!r:.40}")
        more = {"verdict.html": report_html("Verdict", self._pages())}
        return save_verdict(self._model, self.facts, self._expected, as_path(folder), seconds, more)

    def _picture(self) -> "Picture":
        from hal_explore.views.verdict import verdict_picture

        return verdict_picture(self._model.name, self._model.flags, self.facts, self._stages)

    def __repr__(self) -> str:
        from hal_explore.views.verdict import verdict_text

        return verdict_text(self.facts)

    def _html(self) -> str:
        return self._picture().html

    def _pages(self) -> Sequence["Page"]:
        """The verdict, the model at the first wrong dispatch, and IREE's log at the first wrong pass."""
        from hal_explore.views.explorer.model import Focus
        from hal_explore.views.explorer.subjects import call_page
        from hal_explore.views.findings import Mark

        pages = [*super()._pages()]
        if suspect := self.facts.suspect:
            mark = Mark("first wrong dispatch", self.sentence, suspect.command.number)
            outline = self._model.module_at(SOURCES).outline
            pages.append(call_page(suspect.recorded, outline, Focus("recording", marks=[mark])))
        if check := self.check:
            pages += (self.stage or check.first_difference or check.last_right)._pages()  # pyright: ignore[reportPrivateUsage]
        return pages

    def explore(self) -> "Explorer":
        """The widget for IREE's log, at the first wrong pass. With no log, that for the model's kernels."""
        if self.check:
            return self.check.explore()
        return Module(self._model.module_at(SOURCES).op, self._model.parameters).explore()


@working("Diagnosing")
def diagnose(
    program: str | bytes | os.PathLike[str],
    *inputs: object,
    flags: Sequence[str] = (),
    function: str | None = None,
    expected: object = None,
    parameters: GivenParameters = None,
    device: str | Device = "iree",
    rtol: float | None = None,
    atol: float | None = None,
) -> Verdict:
    """Run a model in real IREE and, if its answer is wrong, find the phase, the dispatch and the pass.

    Args:
        program: What `iree-compile` takes, as text, bytecode or a path; or the path of an ONNX file.
        *inputs: As for a call of the function.
        flags: Your own flags for `iree-compile`. Without a target, it is a generic CPU.
        function: Its name, if there are several.
        expected: The right result, or a list of them. The default is our run of the earliest phase.
        parameters: As for `hx.load`.
        device: From `hx.iree.device`, for another of IREE's devices or another time limit.
        rtol, atol: As for `hx.compare`.

    Example:
        >>> verdict = hx.diagnose("model.mlir", x, flags=["--iree-hal-target-device=vulkan"])  # doctest: +SKIP
        >>> verdict.culprit, verdict.stage.name  # doctest: +SKIP
        ('compiler', 'iree-convert-to-spirv')
    """
    if not isinstance(iree := device_named(device).backend, IreeBackend):
        raise Error(f"diagnose runs real IREE, not {iree.name}", hint="use hx.iree.device(DRIVER)")
    model = Model(
        program_name(program),
        program_text(program),
        compiler.later_flags([*compiler.flag_list(flags), *iree.flags]),
        function,
        inputs,
        open_parameters(parameters),
        Tolerance(rtol, atol),
        iree.driver,
        iree.seconds,
    )
    right = None if expected is None else _values(expected)
    return Verdict(model, diagnose_model(model, right), right)


def _values(expected: object) -> list[Values]:
    is_several = isinstance(expected, list | tuple)
    given = cast(Sequence[object], expected) if is_several else [expected]
    return [np.asarray(x if isinstance(x, int | float) else as_view(x)) for x in given]
