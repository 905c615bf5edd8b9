"""The questions of a diagnosis, in order, as far as the model's phases. Each gives a verdict, or None to go on."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hal_explore.abi.tolerance import Values
from hal_explore.backends.iree.compiled import NoDevice
from hal_explore.backends.iree.failures import Failure
from hal_explore.diagnosis.verdict.dispatches import in_dispatches, in_stages_alone
from hal_explore.diagnosis.verdict.facts import State, VerdictFacts
from hal_explore.diagnosis.verdict.model import START, Model
from hal_explore.diagnosis.verdict.phases import (
    Reference,
    earliest_reference,
    search_passes,
    search_phases,
)
from hal_explore.diagnosis.verdict.trail import Trail, first_line, phase_text
from hal_explore.errors import Error, KernelFault, counted

_NARROWS_FLOATS = (
    "iree-input-conversion-demote-f64-to-f32",
    "iree-input-conversion-demote-f32-to-f16",
)


def diagnose_model(model: Model, expected: Sequence[Values] | None) -> VerdictFacts:
    _ = model.arguments  # Bad arguments are the caller's error, and no phase's.
    trail, (reference, obstacles) = Trail(), earliest_reference(model)
    if reference is None:
        return _without_reference(trail, model, *list(obstacles.items())[-1])
    if expected is not None:
        expected = like_results(expected, reference)
        return _against_expected(trail, reference, expected) or _on_device(
            trail, reference, expected
        )
    if obstacles:
        trail.phase(State.UNKNOWN, model.phases[0])
    trail.phase(State.RIGHT, reference.phase)
    found = _on_device(trail, reference, None)
    found = _past_narrowing(model, found) or found
    if found.culprit is None and obstacles:
        unseen = (
            f"We cannot run the model before the {reference.phase} phase, so a fault that "
            "IREE has made by then would go unseen. Give expected= to rule that out."
        )
        return replace(found, notes=(*found.notes, unseen))
    return found


def like_results(expected: Sequence[Values], reference: Reference) -> list[Values]:
    """In the results' own types: values in float64 are right once they are rounded to those."""
    results, function = reference.results, reference.model.function
    if len(expected) != len(results):
        raise Error(
            f"expected= has {counted(len(expected), 'result')}, but @{function} has {len(results)}"
        )
    for number, (given, result) in enumerate(zip(expected, results, strict=True)):
        if given.shape != result.shape:
            raise Error(
                f"result {number} has the shape {result.shape}, but expected= has {given.shape}"
            )
    return [given.astype(result.dtype) for given, result in zip(expected, results, strict=True)]


def _without_reference(trail: Trail, model: Model, phase: str, error: Error) -> VerdictFacts:
    trail.notes.append(str(error))
    if not isinstance(error, KernelFault):
        trail.phase(State.UNKNOWN, phase)
        return trail.conclude("unknown", "We cannot run this model at any phase.")
    trail.phase(State.WRONG, phase)
    whose = "The model" if phase == model.phases[0] else "The model, as IREE imports it,"
    found = trail.conclude("model", f"{whose} is at fault on these inputs: {first_line(error)}.")
    return replace(found, phase=None if phase == START else phase)


def _against_expected(
    trail: Trail, reference: Reference, expected: Sequence[Values]
) -> VerdictFacts | None:
    difference = reference.difference(reference.results, expected)
    trail.phase(State.WRONG if difference else State.RIGHT, reference.phase)
    if difference is None:
        return None
    if _iree_gives(expected, reference):
        trail.notes.append(
            f"Our own run of {phase_text(reference.phase)} does not: {difference.reason}. "
            "Either the model's result is not defined for these inputs, or we are wrong."
        )
        return trail.conclude(None, "IREE gives the expected results.")
    if reference.phase == reference.model.phases[0]:
        sentence = (
            "The model itself does not give the expected results, before IREE changes it. "
            "The fault is in the model, in its export, or in the inputs or expected results."
        )
        return replace(trail.conclude("model", sentence), difference=difference)
    sentence = (
        f"The {reference.phase} phase, the first that we can run, already differs from the "
        "expected results. The fault is in IREE's import or in the model."
    )
    return replace(
        trail.conclude("unknown", sentence), phase=reference.phase, difference=difference
    )


def _iree_gives(expected: Sequence[Values], reference: Reference) -> bool:
    try:
        theirs = reference.model.results_in_iree(reference.model.compiled.device)
    except (NoDevice, Failure):
        return False
    return reference.difference(theirs, expected) is None


def _on_device(
    trail: Trail, reference: Reference, expected: Sequence[Values] | None
) -> VerdictFacts:
    model = reference.model
    try:
        device = model.compiled.device
    except NoDevice as missing:
        trail.notes.append(f"{missing.message}, so only the stages of its compiler were checked.")
        return _in_phases(trail, reference) or in_stages_alone(trail, model, None)
    try:
        theirs = model.results_in_iree(device)
    except Failure as failure:
        trail.notes.append(failure.message)
        found = _in_phases(trail, reference) or in_stages_alone(trail, model, device)
        return replace(found, is_failure=True)
    right_ones = (
        "the expected ones"
        if expected
        else f"those of our own run of {phase_text(reference.phase)}"
    )
    if theirs and all(map(np.array_equal, theirs, expected or reference.results)):
        trail.device(State.RIGHT, device)
        return trail.conclude(None, f"IREE's results are exactly {right_ones}.")
    # Rounding can hide a fault in a whole model, where it cannot in one dispatch.
    found = _in_phases(trail, reference) or in_dispatches(
        trail, model, device, theirs, lambda: reference.difference(theirs, expected)
    )
    if found:
        return found
    trail.device(State.RIGHT, device)
    return trail.conclude(None, f"IREE's results are {right_ones}, but for rounding.")


def _in_phases(trail: Trail, reference: Reference) -> VerdictFacts | None:
    phases, search = reference.model.phases, search_phases(reference)
    right = phases[search.last_right]
    if right != reference.phase:
        trail.phase(State.RIGHT, right)
    for number, obstacle in search.obstacles.items():
        trail.phase(State.UNKNOWN, phases[number])
        trail.notes.append(f"We cannot run the {phases[number]} phase: {first_line(obstacle)}.")
    if search.first_wrong is None:
        return None
    wrong = phases[search.first_wrong]
    trail.phase(State.WRONG, wrong)
    searched = search_passes(reference, right, wrong)
    where = f"by the {wrong} phase" if search.obstacles else f"in the {wrong} phase"
    if searched.search.first_wrong is None:
        trail.notes.append("No pass that we can run in its log shows the difference.")
        found = trail.conclude("compiler", f"IREE's compiler changes the results {where}.")
        return replace(found, phase=wrong, difference=search.difference)
    return replace(trail.blame_pass(searched, "the results", where), phase=wrong)


def _past_narrowing(model: Model, found: VerdictFacts) -> VerdictFacts | None:
    """Narrower floats are rounding that IREE's flags ask for, and may hide a later fault."""
    searched = found.searched
    if searched is None or searched.stage is None or found.phase is None:
        return None
    if (name := searched.name(searched.stage)) not in _NARROWS_FLOATS:
        return None
    trail = Trail()
    trail.phase(State.RIGHT, found.phase)
    trail.notes.append(
        f"IREE's pass {name} narrows the model's floats on purpose, and that changes its "
        f"results. So the reference is the {found.phase} phase."
    )
    return _on_device(trail, Reference(model, found.phase), None)
