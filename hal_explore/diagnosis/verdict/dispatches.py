"""Finds the dispatch at fault, once IREE's executable sources are known to be right."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from hal_explore.abi.tolerance import Values
from hal_explore.backends.cpu.backend import CPU
from hal_explore.backends.iree.failures import Failure
from hal_explore.backends.iree.runtime import RuntimeDevice
from hal_explore.diagnosis.compare import Differences, compare_backends
from hal_explore.diagnosis.differences import Difference, WrongElements
from hal_explore.diagnosis.kernel_call import LEFTOVER
from hal_explore.diagnosis.verdict.codegen import CompiledKernel
from hal_explore.diagnosis.verdict.facts import State, Suspect, VerdictFacts
from hal_explore.diagnosis.verdict.kernel_faults import blame_kernel, our_twin
from hal_explore.diagnosis.verdict.model import Model
from hal_explore.diagnosis.verdict.trail import Trail, first_line, short_name
from hal_explore.diagnosis.whole_program import are_identical, results_on
from hal_explore.errors import counted
from hal_explore.execution.recording import RecordedCall, record
from hal_explore.progress import working

_MOST_NOTES = 3


def in_dispatches(
    trail: Trail,
    model: Model,
    device: RuntimeDevice,
    theirs: Sequence[Values],
    in_results: Callable[[], Difference | None],
) -> VerdictFacts | None:
    """None if each dispatch and the whole program are right. `in_results` judges IREE's results."""
    recorded, found = _compared(model, leftover=0)
    if wrong := _first_wrong(recorded, found):
        return blame_kernel(trail, CompiledKernel(model, wrong[0]), device, wrong[1])
    if (difference := in_results()) is None:
        return None
    # IREE's allocators do not clear memory, and a kernel may depend on what is there.
    if wrong := _first_wrong(*_compared(model, leftover=LEFTOVER)):
        trail.notes.append("It is right if the memory that it is given holds zeros.")
        return blame_kernel(trail, CompiledKernel(model, wrong[0]), device, wrong[1])
    if stop := recorded.facts.stop:
        trail.notes.append(
            f"Only {counted(stop.finished, 'command')} could be compared: {stop.error}"
        )
        trail.device(State.WRONG, device)
        verdict = trail.conclude("unknown", "IREE's results are wrong, and we cannot tell why.")
        return replace(verdict, difference=difference)
    trail.step(State.RIGHT, "dispatches", "each on its own")
    in_turn = results_on(model.sources, model.arguments, model.iree)
    trail.device(State.WRONG, device)
    if found.saw_every_byte and are_identical(theirs, in_turn):
        sentence = (
            "IREE's results differ by more than we can explain by rounding, though no dispatch alone "
            "does. Either the model magnifies rounding, or a fault is as small as rounding may be."
        )
        trail.notes.append("With rtol= and atol=, a diagnosis allows only that much.")
        return replace(trail.conclude("unknown", sentence), difference=difference)
    return replace(_between_dispatches(trail, recorded), difference=difference)


def _compared(model: Model, leftover: int) -> tuple[RecordedCall, Differences]:
    with working("Comparing each dispatch"):
        backends = CPU, model.iree
        return compare_backends(model.sources, model.arguments, backends, model.tolerance, leftover)


def _first_wrong(recorded: RecordedCall, found: Differences) -> tuple[Suspect, Difference] | None:
    if marked := found.difference or found.stray:
        elements = WrongElements(f"binding {marked.binding}", marked.where, *marked.values)
        difference = Difference(marked.remark or str(elements), elements)
        return Suspect(recorded, marked.command, marked.before), difference
    stop = recorded.facts.stop
    if stop and isinstance(stop.error, Failure) and (suspect := _suspect(recorded, stop.finished)):
        return suspect, Difference(stop.error.message)
    return None


def _suspect(recorded: RecordedCall, number: int) -> Suspect | None:
    """A command of a recording with the bytes that it had, if it is a dispatch."""
    if number >= len(recorded.facts.commands):
        return None
    dispatch = recorded.snapshot(number).dispatch
    return dispatch and Suspect(recorded, recorded.facts.commands[number], dispatch)


def _between_dispatches(trail: Trail, recorded: RecordedCall) -> VerdictFacts:
    """Every kernel is right from the same bytes, and the whole program is not."""
    trail.notes += map(str, recorded.facts.findings[:_MOST_NOTES])
    kinds = {finding.kind for finding in recorded.facts.findings}
    if "hazard" in kinds:
        sentence = "Each dispatch is right, but IREE lets two that share bytes run at once."
        return replace(trail.conclude("compiler", sentence), phase="stream")
    if "uninitialized-read" in kinds:
        sentence = "Each dispatch is right, but the program reads memory that nothing has written."
        return trail.conclude("unknown", sentence)
    return trail.conclude(
        "unknown",
        "Each dispatch is right on its own, and the whole program is not. That leaves the hal and vm "
        "phases, which we cannot run, IREE's runtime, padding, and dispatches that run at once.",
    )


def in_stages_alone(trail: Trail, model: Model, failing: RuntimeDevice | None) -> VerdictFacts:
    """With no answer from IREE, check each kernel's last stage. `failing` is the device that gave none."""
    recorded, ours = record(model.sources, model.arguments), our_twin(failing)
    commands = [command for command in recorded.facts.commands if command.export]
    distinct = {(command.export, command.constants): command for command in reversed(commands)}
    unchecked, misfits = list[str](), dict[str, None]()
    for place, number in enumerate(sorted(command.number for command in distinct.values()), 1):
        with working(f"Checking kernel {place} of {len(distinct)}"):
            suspect = _suspect(recorded, number)
            assert suspect is not None
            kernel = CompiledKernel(model, suspect)
            if (search := kernel.searched.search).first_wrong is not None:
                return blame_kernel(trail, kernel, failing, None)
            if search.obstacles:
                last = search.obstacles[max(search.obstacles)]
                unchecked.append(f"{suspect.command.name}: {first_line(last)}")
            misfits |= dict.fromkeys(kernel.misfits(ours) if ours else ())
    state = State.UNKNOWN if unchecked else State.RIGHT
    trail.step(state, "last stages of", counted(len(distinct), "kernel"))
    trail.notes += [
        f"We cannot run the last stages of {cause}." for cause in unchecked[:_MOST_NOTES]
    ]
    if failing:
        trail.device(State.WRONG, failing)
        if misfits:
            sentence = f"IREE's code does not fit {short_name(failing)}: {'; '.join(misfits)}."
            return trail.conclude("driver", sentence)
        sentence = (
            f"IREE gave no result on {short_name(failing)}, and no stage that we can run is wrong. "
            "That leaves its host code, its runtime and the driver."
        )
        return trail.conclude("unknown" if unchecked else "driver", sentence)
    trail.step(State.UNKNOWN, "device", "none here")
    if unchecked:
        return trail.conclude("unknown", "No stage that we can run is wrong, but some cannot run.")
    return trail.conclude(
        None, "Each kernel is right at its last stage that we can run. No device has run it."
    )
