"""Finds the smallest program that real IREE still gets wrong in the way that a verdict describes."""

import time
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hal_explore.abi.tolerance import Values
from hal_explore.backends.iree import compiler
from hal_explore.backends.iree.compiled import NoDevice
from hal_explore.backends.iree.failures import Failure
from hal_explore.backends.iree.runtime import RuntimeDevice
from hal_explore.diagnosis.reduction.case import Case
from hal_explore.diagnosis.reduction.search import reduce_case
from hal_explore.diagnosis.reduction.starts import case_of_function, case_of_kernel
from hal_explore.diagnosis.verdict.facts import VerdictFacts
from hal_explore.diagnosis.verdict.investigation import diagnose_model
from hal_explore.diagnosis.verdict.model import Model
from hal_explore.diagnosis.verdict.phases import Reference, earliest_reference
from hal_explore.errors import Error
from hal_explore.progress import working
from hal_explore.reader.verify import verify
from hal_explore.runtime.buffer import View

_SECONDS_FOR_EACH = 30.0
"""A smaller program that takes IREE longer than this is no better."""


class Reproducer(NamedTuple):
    model: Model
    facts: VerdictFacts
    """Of a diagnosis of this model."""


def device_for(model: Model) -> RuntimeDevice | None:
    with suppress(NoDevice):
        return model.compiled.device
    return None


def reproducers(model: Model, facts: VerdictFacts, seconds: float) -> Iterator[Reproducer]:
    """Programs that have the same verdict, the smallest first, and last the model itself."""
    if facts.culprit != "model" and seconds > 0:
        yield from _Reducer(model, facts).reduced(time.monotonic() + seconds)
    yield Reproducer(model, facts)


def _fault_in(facts: VerdictFacts) -> object:
    """What two verdicts share if they are of one fault."""
    searched = facts.searched
    wrong = searched.search.first_wrong if searched else None
    name = searched.name(wrong) if searched and wrong else None
    return facts.culprit, facts.phase, name, facts.difference and facts.difference.kind


class _Reducer:
    def __init__(self, model: Model, facts: VerdictFacts) -> None:
        self._model, self._facts, self._device = model, facts, device_for(model)
        self._confirmed: dict[Case, Reproducer] = {}

    def reduced(self, deadline: float) -> Iterator[Reproducer]:
        for start in self._starts():
            if not self._fails(start):
                continue
            with working("Reducing"):
                history = reduce_case(start, self._fails, self._run, deadline)
                # That asked only whether IREE is wrong, and may have strayed to another fault.
                last = self._last_confirmed(history)
                if last is not None and last is not history[-1]:
                    last = reduce_case(last, self._is_confirmed, self._run, deadline)[-1]
            if last is not None:
                yield self._confirmed[last]

    def _starts(self) -> Iterator[Case]:
        suspect = self._facts.suspect
        export = suspect and suspect.command.export
        if suspect and export and (case := case_of_kernel(export, suspect.dispatch)):
            yield case
            yield replace(case, has_leftovers=True)
        model, (reference, _) = self._model, earliest_reference(self._model)
        if reference and all(isinstance(argument, View) for argument in model.arguments):
            arrays = [np.array(argument) for argument in model.arguments]
            if case := case_of_function(
                model.module_at(reference.phase).op, model.function, arrays
            ):
                yield case

    def _last_confirmed(self, history: Sequence[Case]) -> Case | None:
        if self._is_confirmed(history[-1]):
            return history[-1]
        first_stray = bisect_left(history[:-1], True, key=lambda case: not self._is_confirmed(case))
        return history[first_stray - 1] if first_stray else None

    def _is_confirmed(self, case: Case) -> bool:
        """Whether a whole diagnosis of it, as IREE prints it, gives the same verdict."""
        if not self._fails(case):
            return False
        with suppress(Error), working("Confirming the fault"):
            model = self._model_of(case)
            model = replace(model, text=compiler.reprinted(model.text).decode())
            if _fault_in(facts := diagnose_model(model, None)) == _fault_in(self._facts):
                self._confirmed[case] = Reproducer(model, facts)
        return case in self._confirmed

    def _model_of(self, case: Case) -> Model:
        text, inputs = case.written
        return replace(
            self._model,
            name="repro.mlir",
            text=text,
            given_function=case.name,
            inputs=inputs,
            seconds=_SECONDS_FOR_EACH,
        )

    def _run(self, case: Case) -> Sequence[Values]:
        model = self._model_of(replace(case, has_leftovers=False))
        return model.results_in(model.module_at(model.phases[0]))

    def _fails(self, case: Case) -> bool:
        try:
            verify(case.module)
            model = self._model_of(case)
            reference = Reference(model, model.phases[0])
            if self._device is None:
                return _fault_in(diagnose_model(model, None)) == _fault_in(self._facts)
            try:
                theirs = model.results_in_iree(self._device, model.phases[0])
            except Failure:
                return self._facts.is_failure
            return not self._facts.is_failure and reference.difference(theirs) is not None
        except Error:  # Most often the move has made the program invalid.
            return False
