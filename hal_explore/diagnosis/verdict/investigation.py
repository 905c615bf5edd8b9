"""The questions of a diagnosis, in order. Each method gives a verdict, or None to go on.

Every sentence here is shown to someone who will act on it, so each says only what a run has shown.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hal_explore.abi.tolerance import Values
from hal_explore.analysis.program.locations import source_lines
from hal_explore.backends.base import Backend
from hal_explore.backends.cpu.backend import CPU
from hal_explore.backends.iree.compiled import NoDevice
from hal_explore.backends.iree.failures import Failure
from hal_explore.backends.iree.runtime import RuntimeDevice
from hal_explore.backends.registry import backend_named
from hal_explore.diagnosis.compare import compare_backends
from hal_explore.diagnosis.differences import Difference, WrongElements
from hal_explore.diagnosis.kernel_call import LEFTOVER
from hal_explore.diagnosis.verdict.codegen import CompiledKernel, distinct_dispatches, suspect_at
from hal_explore.diagnosis.verdict.device_faults import blame_device
from hal_explore.diagnosis.verdict.facts import (
    Culprit,
    SearchedLog,
    State,
    Step,
    Suspect,
    VerdictFacts,
)
from hal_explore.diagnosis.verdict.model import START, Model
from hal_explore.diagnosis.verdict.phases import (
    Reference,
    earliest_reference,
    search_passes,
    search_phases,
)
from hal_explore.diagnosis.whole_program import are_identical, results_on
from hal_explore.dialects.stream.ties import COPY_ON_WRITE
from hal_explore.errors import Error, KernelFault, counted, listed
from hal_explore.execution.recording import RecordedCall
from hal_explore.progress import working
from hal_explore.reader.phases import SOURCES, TARGETS

_NARROWS_FLOATS = (
    "iree-input-conversion-demote-f64-to-f32",
    "iree-input-conversion-demote-f32-to-f16",
)


def diagnose_model(model: Model, expected: Sequence[Values] | None) -> VerdictFacts:
    return _Investigation(model, expected).verdict()


class _Investigation:
    def __init__(self, model: Model, expected: Sequence[Values] | None) -> None:
        self.model, self.expected = model, expected
        self.path: list[Step] = []
        self.notes: list[str] = []

    def verdict(self) -> VerdictFacts:
        _ = self.model.arguments  # Bad arguments are the caller's error, and no phase's.
        reference, obstacles = earliest_reference(self.model)
        if reference is None:
            return self._without_reference(obstacles)
        if obstacles and self.expected is None:
            self.path.append(Step(State.UNKNOWN, *_phase_label(self.model.phases[0])))
        found = self._against_expected(reference) or self._on_device(reference)
        found = self._past_narrowing(found) or found
        if found.culprit is None and obstacles and self.expected is None:
            unseen = (
                f"We cannot run the model before the {reference.phase} phase, so a fault that "
                "IREE has made by then would go unseen. Give expected= to rule that out."
            )
            return replace(found, notes=(*found.notes, unseen))
        return found

    def _past_narrowing(self, found: VerdictFacts) -> VerdictFacts | None:
        """Narrower floats are rounding that IREE's flags ask for, and may hide a later fault."""
        searched = found.searched
        if self.expected is not None or searched is None or searched.stage is None:
            return None
        if (name := searched.name(searched.stage)) not in _NARROWS_FLOATS:
            return None
        assert found.phase is not None
        self.path = [Step(State.RIGHT, *_phase_label(found.phase))]
        self.notes = [
            f"IREE's pass {name} narrows the model's floats on purpose, and that changes its "
            f"results. So the reference is the {found.phase} phase."
        ]
        return self._on_device(Reference(self.model, found.phase))

    def _conclude(self, culprit: Culprit | None, sentence: str) -> VerdictFacts:
        return VerdictFacts(culprit, sentence, tuple(self.path), tuple(self.notes))

    def _without_reference(self, obstacles: dict[str, Error]) -> VerdictFacts:
        phase, error = list(obstacles.items())[-1]
        if not isinstance(error, KernelFault):
            self.path.append(Step(State.UNKNOWN, *_phase_label(phase)))
            self.notes.append(str(error))
            return self._conclude("unknown", "We cannot run this model at any phase.")
        self.path.append(Step(State.WRONG, *_phase_label(phase)))
        self.notes.append(str(error))
        whose = "The model" if phase == self.model.phases[0] else "The model, as IREE imports it,"
        sentence = f"{whose} is at fault on these inputs: {_first_line(error)}."
        return replace(self._conclude("model", sentence), phase=None if phase == START else phase)

    def _against_expected(self, reference: Reference) -> VerdictFacts | None:
        if self.expected is not None:
            _check_like(self.expected, reference.results, self.model.function)
            # A reference in float64 is right once it is rounded to the result's type.
            pairs = zip(self.expected, reference.results, strict=True)
            self.expected = [given.astype(result.dtype) for given, result in pairs]
        difference = (
            reference.difference(reference.results, self.expected) if self.expected else None
        )
        self.path.append(
            Step(State.WRONG if difference else State.RIGHT, *_phase_label(reference.phase))
        )
        if not difference:
            return None
        if self._iree_gives_expected(reference):
            self.notes.append(
                f"Our own run of {_phase_text(reference.phase)} does not: {difference.reason}. "
                "Either the model's result is not defined for these inputs, or we are wrong."
            )
            return self._conclude(None, "IREE gives the expected results.")
        if reference.phase == self.model.phases[0]:
            sentence = (
                "The model itself does not give the expected results, before IREE changes it. "
                "The fault is in the model, in its export, or in the inputs or expected results."
            )
            return replace(self._conclude("model", sentence), difference=difference)
        sentence = (
            f"The {reference.phase} phase, the first that we can run, already differs from the "
            "expected results. The fault is in IREE's import or in the model."
        )
        found = self._conclude("unknown", sentence)
        return replace(found, phase=reference.phase, difference=difference)

    def _iree_gives_expected(self, reference: Reference) -> bool:
        try:
            theirs = self.model.results_in_iree(self.model.compiled.device)
        except (NoDevice, Failure):
            return False
        return reference.difference(theirs, self.expected) is None

    def _on_device(self, reference: Reference) -> VerdictFacts:
        try:
            device = self.model.compiled.device
        except NoDevice as missing:
            self.notes.append(
                f"{missing.message}, so only the stages of its compiler were checked."
            )
            return self._in_phases(reference) or self._in_stages_alone(None, None)
        try:
            theirs = self.model.results_in_iree(device)
        except Failure as failure:
            self.notes.append(failure.message)
            found = self._in_phases(reference) or self._in_stages_alone(device, failure)
            return replace(found, is_failure=True)
        if theirs and all(map(np.array_equal, theirs, self.expected or reference.results)):
            return self._right(device, f"IREE's results are exactly {self._right_ones(reference)}.")
        # Rounding can hide a fault in a whole model, where it cannot in one dispatch.
        return self._in_phases(reference) or self._in_dispatches(reference, device, theirs)

    def _right_ones(self, reference: Reference) -> str:
        if self.expected is not None:
            return "the expected ones"
        return f"those of our own run of {_phase_text(reference.phase)}"

    def _right(self, device: RuntimeDevice, sentence: str) -> VerdictFacts:
        self.path.append(Step(State.RIGHT, device.driver, device.name))
        return self._conclude(None, sentence)

    def _in_phases(self, reference: Reference) -> VerdictFacts | None:
        phases, search = self.model.phases, search_phases(reference)
        right = phases[search.last_right]
        if right != reference.phase:
            self.path.append(Step(State.RIGHT, *_phase_label(right)))
        for number, obstacle in search.obstacles.items():
            self.path.append(Step(State.UNKNOWN, *_phase_label(phases[number])))
            self.notes.append(f"We cannot run the {phases[number]} phase: {_first_line(obstacle)}.")
        if search.first_wrong is None:
            return None
        wrong = phases[search.first_wrong]
        self.path.append(Step(State.WRONG, *_phase_label(wrong)))
        searched = search_passes(reference, right, wrong)
        where = f"in the {wrong} phase" if not search.obstacles else f"by the {wrong} phase"
        if searched.search.first_wrong is None:
            self.notes.append("No pass that we can run in its log shows the difference.")
            found = self._conclude("compiler", f"IREE's compiler changes the results {where}.")
            return replace(found, phase=wrong, difference=search.difference)
        return replace(self._blame_pass(searched, "the results", where), phase=wrong)

    def _blame_pass(self, searched: SearchedLog, victim: str, where: str) -> VerdictFacts:
        search = searched.search
        assert search.first_wrong is not None
        last = searched.name(search.first_wrong)
        if search.obstacles:
            first, count = searched.name(min(search.obstacles)), len(search.obstacles) + 1
            reasons = listed(dict.fromkeys(map(_first_line, search.obstacles.values())), limit=3)
            self.path.append(Step(State.WRONG, f"one of {count} passes", f"{first} … {last}"))
            self.notes.append(f"The stages between cannot run: {reasons}.")
            sentence = f"One of {count} passes {where}, from {first} to {last}, breaks {victim}."
        else:
            self.path.append(Step(State.WRONG, "pass", last))
            sentence = f"IREE's pass {last}, {where}, breaks {victim}."
            if last == COPY_ON_WRITE:
                self.notes.append(
                    "From this pass on, an op overwrites its tied operands, so the pass must copy "
                    "any whose old contents are still needed."
                    + (
                        ""
                        if searched.log.stages.changed(search.first_wrong)
                        else " It copies none."
                    )
                )
        found = self._conclude("compiler", sentence)
        return replace(found, difference=search.difference, searched=searched)

    def _in_dispatches(
        self, reference: Reference, device: RuntimeDevice, theirs: Sequence[Values]
    ) -> VerdictFacts:
        model = self.model
        recorded, suspect, difference = self._first_wrong_dispatch(leftover=0)
        if suspect is None:
            difference = reference.difference(theirs, self.expected)
            if difference is None:
                sentence = f"IREE's results are {self._right_ones(reference)}, but for rounding."
                return self._right(device, sentence)
            # IREE's allocators do not clear memory, and a kernel may depend on what is there.
            recorded, suspect, on_leftovers = self._first_wrong_dispatch(leftover=LEFTOVER)
            if suspect:
                self.notes.append("It is right if the memory that it is given holds zeros.")
                difference = on_leftovers
        if suspect:
            return self._in_kernel(suspect, device, difference)
        if stop := recorded.facts.stop:
            self.notes.append(
                f"Only {counted(stop.finished, 'command')} could be compared: {stop.error}"
            )
            self.path.append(Step(State.WRONG, device.driver, device.name))
            found = self._conclude("unknown", "IREE's results are wrong, and we cannot tell why.")
            return replace(found, difference=difference)
        self.path.append(Step(State.RIGHT, "dispatches", "each on its own"))
        if are_identical(theirs, results_on(model.sources, model.arguments, model.iree)):
            sentence = (
                "Each of IREE's dispatches is right, but for rounding. "
                "The model magnifies that rounding, and so the results differ."
            )
            return replace(self._right(device, sentence), difference=difference)
        return replace(self._between_dispatches(recorded, device), difference=difference)

    def _first_wrong_dispatch(
        self, leftover: int
    ) -> tuple[RecordedCall, Suspect | None, Difference | None]:
        model = self.model
        with working("Comparing each dispatch"):
            recorded, found = compare_backends(
                model.sources, model.arguments, (CPU, model.iree), model.tolerance, leftover
            )
        if marked := found.difference or found.stray:
            elements = WrongElements(f"binding {marked.binding}", marked.where, *marked.values)
            difference = Difference(marked.remark or str(elements), elements)
            return recorded, Suspect(recorded, marked.command, marked.before), difference
        stop = recorded.facts.stop
        if stop and isinstance(stop.error, Failure):
            return recorded, suspect_at(recorded, stop.finished), Difference(stop.error.message)
        return recorded, None, None

    def _between_dispatches(self, recorded: RecordedCall, device: RuntimeDevice) -> VerdictFacts:
        """Every kernel is right from the same bytes, and the whole program is not."""
        self.path.append(Step(State.WRONG, device.driver, device.name))
        self.notes += map(str, recorded.facts.findings[:3])
        kinds = {finding.kind for finding in recorded.facts.findings}
        if "hazard" in kinds:
            sentence = "Each dispatch is right, but IREE lets two that share bytes run at once."
            return replace(self._conclude("compiler", sentence), phase="stream")
        if "uninitialized-read" in kinds:
            sentence = (
                "Each dispatch is right, but the program reads memory that nothing has written."
            )
            return self._conclude("unknown", sentence)
        return self._conclude(
            "unknown",
            "Each dispatch is right on its own, and the whole program is not. That leaves the hal "
            "and vm phases, which we cannot run, IREE's runtime, and dispatches that run at once.",
        )

    def _in_stages_alone(
        self, device: RuntimeDevice | None, failure: Failure | None
    ) -> VerdictFacts:
        """With no answer from IREE to go by, check each kernel's last stage."""
        recorded, numbers = distinct_dispatches(self.model)
        ours = _our_twin(device)
        unchecked: list[str] = []
        misfits: list[str] = []
        for place, number in enumerate(numbers, 1):
            with working(f"Checking kernel {place} of {len(numbers)}"):
                suspect = suspect_at(recorded, number)
                assert suspect is not None
                kernel = self._kernel_of(suspect)
                if (search := kernel.searched.search).first_wrong is not None:
                    return self._in_kernel(suspect, device, None, kernel)
                if search.obstacles:
                    last = search.obstacles[max(search.obstacles)]
                    unchecked.append(f"{suspect.command.name}: {_first_line(last)}")
                misfits += kernel.misfits(ours) if ours else ()
        kernels = counted(len(numbers), "dispatch").replace("dispatchs", "dispatches")
        self.path.append(Step(State.UNKNOWN if unchecked else State.RIGHT, "stages", kernels))
        self.notes += [f"We cannot run the last stages of {cause}." for cause in unchecked[:3]]
        if device and failure:
            self.path.append(Step(State.WRONG, device.driver, device.name))
            if misfits:
                reasons = "; ".join(dict.fromkeys(misfits))
                return self._conclude(
                    "driver", f"IREE's code does not fit {_short(device)}: {reasons}."
                )
            sentence = (
                f"IREE gave no result on {_short(device)}, and no stage that we can run is wrong."
            )
            return self._conclude("unknown" if unchecked else "driver", sentence)
        self.path.append(Step(State.UNKNOWN, "device", "none here"))
        if unchecked:
            return self._conclude(
                "unknown", "No stage that we can run is wrong, but some cannot run."
            )
        return self._conclude(
            None, "Each kernel is right at its last stage that we can run. No device has run it."
        )

    def _kernel_of(self, suspect: Suspect) -> CompiledKernel:
        assert suspect.command.export is not None
        return CompiledKernel(self.model, suspect.command.export, suspect.dispatch)

    def _in_kernel(
        self,
        suspect: Suspect,
        device: RuntimeDevice | None,
        on_device: Difference | None,
        kernel: CompiledKernel | None = None,
    ) -> VerdictFacts:
        command, kernel = suspect.command, kernel or self._kernel_of(suspect)
        self.path.append(Step(State.WRONG, f"dispatch {command.number}", command.name))
        victim = f"dispatch {command.number}, {command.name}"
        searched = kernel.searched
        if searched.search.first_wrong is not None:
            found = replace(self._blame_pass(searched, victim, "in code generation"), phase=TARGETS)
        elif device and (overreaching := kernel.past_the_end()):
            self.notes.append(
                "That pass reaches narrow elements through 32-bit words, and IREE's runtime does not "
                "round a binding up to one. With bindings that are rounded up, IREE is right."
            )
            found = replace(
                self._blame_pass(overreaching, victim, "in code generation"), phase=TARGETS
            )
            assert found.difference is not None
            elements = on_device and on_device.elements
            found = replace(found, difference=replace(found.difference, elements=elements))
        elif findings := kernel.source_findings:
            sentence = f"The source of {victim}, has a fault already: {findings[0]}."
            found = replace(self._conclude("unknown", sentence), phase=SOURCES)
            found = replace(found, difference=Difference(str(findings[0]), None, findings))
        else:
            assert device is not None
            blame = blame_device(kernel, device, _our_twin(device))
            self.path += blame.path
            self.notes += blame.notes
            sentence = f"On {_short(device)}, {victim}, is wrong. {blame.sentence}"
            found = replace(
                self._conclude(blame.culprit, sentence), difference=on_device, searched=searched
            )
        origins = source_lines(command.op, self.model.name, self.model.text)
        return replace(found, suspect=suspect, origins=origins)


def _check_like(expected: Sequence[Values], results: Sequence[Values], function: str) -> None:
    if len(expected) != len(results):
        raise Error(
            f"expected= has {counted(len(expected), 'result')}, but @{function} has {len(results)}"
        )
    for number, (given, result) in enumerate(zip(expected, results, strict=True)):
        if given.shape != result.shape:
            raise Error(
                f"result {number} has the shape {result.shape}, but expected= has {given.shape}"
            )


def _short(device: RuntimeDevice) -> str:
    """Without the versions that drivers add to a name."""
    return device.name.partition(" (")[0]


def _our_twin(device: RuntimeDevice | None) -> Backend | None:
    """Our own back end for the Vulkan device that IREE uses."""
    return backend_named(device.ours) if device and device.ours else None


def _phase_label(phase: str) -> tuple[str, str]:
    return ("model", "as given") if phase == START else ("phase", phase)


def _phase_text(phase: str) -> str:
    return "the model as it was given" if phase == START else f"the {phase} phase"


def _first_line(error: Error) -> str:
    return error.message.partition("\n")[0].rstrip(".")
