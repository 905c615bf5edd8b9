"""The explorer's page for a module, and for one call."""

from collections.abc import Sequence
from functools import partial

from hal_explore.analysis.kernel.outline import Outline
from hal_explore.dialects.hal.executable import Function
from hal_explore.dialects.hal.fence import FenceType
from hal_explore.dialects.host_tensors import program_ops
from hal_explore.dialects.origin import line_of
from hal_explore.execution.declared_arguments import declared_arguments, record_declared
from hal_explore.execution.loaded_module import LoadedModule
from hal_explore.execution.recording import RecordedCall, Replayable, record
from hal_explore.views.explorer.model import Entry, Focus, ModelPage


def _uses_a_device(outline: Outline) -> bool:
    """A program that only computes on the host has no commands, and need not run to show that."""
    dialects = (op.dialect_name() for op in program_ops(outline.module))
    return any(name in ("flow", "stream", "hal") for name in dialects) or bool(outline.host_kernels)


def module_page(name: str, module: LoadedModule) -> ModelPage:
    def entry(name: str, function: Function) -> Entry:
        declared = declared_arguments(function)

        def first_recording() -> RecordedCall:
            return record_declared(module.caller(function), declared)

        def record_with(arguments: Sequence[str]) -> RecordedCall:
            return record(module.caller(function), arguments)

        return Entry(name, line_of(function), declared, first_recording, record_with)

    # Torch gives each function an asynchronous twin, which is not the one that people call.
    functions = sorted(
        module.outline.functions.items(),
        key=lambda item: FenceType() in item[1].function_type.inputs,
    )
    entries = [entry(*item) for item in functions] if _uses_a_device(module.outline) else []
    return ModelPage(name, module.outline, entries)


def call_page(call: Replayable, outline: Outline | None, focus: Focus | None = None) -> ModelPage:
    """A call from one of IREE's files takes no other arguments, and may have no module."""
    facts = call.facts
    entry = Entry(facts.name, None, facts.arguments, first_recording=lambda: call, record=None)
    if isinstance(call, RecordedCall):
        entry = entry._replace(
            line=line_of(call.caller.function), record=partial(record, call.caller)
        )
    focus = focus or Focus("profile" if facts.timing else "recording")
    return ModelPage(facts.title, outline, [entry], focus)
