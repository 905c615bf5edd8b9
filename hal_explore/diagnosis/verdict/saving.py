"""Writes a verdict's reproducer, once its commands have been seen to fail."""

from collections.abc import Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import SupportsFloat, cast

import numpy as np

from hal_explore.abi.tolerance import Values
from hal_explore.analysis.logs.diff import Diff
from hal_explore.backends.iree import compiler
from hal_explore.backends.iree.runtime import RuntimeDevice
from hal_explore.backends.iree.targets import CPU_DRIVER, driver_of_module
from hal_explore.diagnosis.verdict.facts import VerdictFacts
from hal_explore.diagnosis.verdict.investigation import like_results
from hal_explore.diagnosis.verdict.model import Model
from hal_explore.diagnosis.verdict.phases import earliest_reference
from hal_explore.diagnosis.verdict.reproduce import Reproducer, device_for, reproducers
from hal_explore.formats.bug_report import PROGRAM, FailingProgram, report_text
from hal_explore.paths import Writer, make_folder, text_writer, write_files
from hal_explore.progress import working
from hal_explore.reader.phases import SOURCES
from hal_explore.runtime.buffer import Buffer, View
from hal_explore.runtime.parameters import NO_PARAMETERS
from hal_explore.runtime.views import as_view, view_of_bytes

_LONGEST_LINE = 160
"""Of the diff in a report. The files beside it have all."""


def save_verdict(
    model: Model,
    facts: VerdictFacts,
    expected: Sequence[Values] | None,
    folder: Path,
    seconds: float,
    more: Mapping[str, str],
) -> Path:
    """`more` has other files to write, by name."""
    make_folder(folder)  # Before the long work, in case it cannot be.
    device = device_for(model)
    for found in reproducers(model, facts, seconds):
        program = _program(found.model, expected if found.model is model else None, device)
        with working("Running the reproducer's commands"):
            failure = device and program.failure_on(device, model.time_limit)
        if failure or device is None:
            break
    else:
        found, program, failure = Reproducer(model, facts), _program(model, expected, device), None
    quotes, writers = _about_the_pass(found.facts)
    if failure:
        quotes = {"What that prints": ("", failure), **quotes}
    title = found.facts.sentence.partition(". ")[0].removesuffix(".")
    report = report_text(program, title, _facts(found, device, failure), quotes)
    writers |= program.files | {name: text_writer(text) for name, text in more.items()}
    writers["report.md"] = text_writer(report)
    write_files({folder / name: writer for name, writer in writers.items()})
    return folder / PROGRAM


def _program(
    model: Model, expected: Sequence[Values] | None, device: RuntimeDevice | None
) -> FailingProgram:
    reference, _ = earliest_reference(model)
    results = reference.results if reference else ()
    if expected is not None and reference:
        results = like_results(expected, reference)
    has_parameters = "parameter.named" in model.text or "io_parameters." in model.text
    return FailingProgram(
        model.text,
        compiler.all_flags(model.flags, model.start),
        model.function,
        [value for value in map(_as_input, model.arguments) if value is not None],
        [as_view(values) for values in results],
        model.parameters if has_parameters else NO_PARAMETERS,
        device.driver if device else driver_of_module(model.module_at(SOURCES).op) or CPU_DRIVER,
    )


def _as_input(argument: object) -> View | int | float | None:
    """None for what `iree-run-module` supplies itself, such as a fence."""
    if isinstance(argument, Buffer):
        return view_of_bytes(argument)
    if isinstance(argument, np.floating):
        return float(cast(SupportsFloat, argument))
    return argument if isinstance(argument, View | int) else None


def _about_the_pass(facts: VerdictFacts) -> tuple[dict[str, tuple[str, str]], dict[str, Writer]]:
    if not facts.searched or (number := facts.searched.stage) is None:
        return {}, {}
    stages = facts.searched.log.stages
    before, after = stages.before(number), stages.text(number)
    verb, language, text = "changes", "diff", str(Diff(before, after))
    if not stages.changed(number):
        verb, language, text = "leaves unchanged", "mlir", after
    lines = (line[:_LONGEST_LINE] for line in text.split("\n"))
    quotes = {f"What `{facts.searched.name(number)}` {verb}": (language, "\n".join(lines))}
    texts = {"before.mlir": before or "", "after.mlir": after}
    return quotes, {name: text_writer(f"{text}\n") for name, text in texts.items()}


def _facts(found: Reproducer, device: RuntimeDevice | None, failure: str | None) -> list[str]:
    facts = found.facts
    lines = [
        *filter(None, [facts.sentence.partition(". ")[2]]),  # The title has the first.
        f"IREE {version('iree-base-compiler')}" + (f", on {device.name}" if device else ""),
    ]
    if facts.difference:
        lines.append(f"Where it is first seen: {facts.difference.reason}")
    lines += facts.notes
    if facts.searched:
        lines.append(
            f"hal_explore {version('hal-explore')} found this by running the IR between passes on "
            "its own CPU back end."
        )
    if device is None:
        lines.append("The commands below have not been run, for want of a device.")
    elif not failure:
        lines.append(
            "The commands below succeeded when they were run, so the fault may come and go."
        )
    return lines
