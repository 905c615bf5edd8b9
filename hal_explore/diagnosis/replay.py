"""Runs the calls of a YAML trace, and compares their results with the trace's."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from yaml import Node

from hal_explore.backends.base import Backend
from hal_explore.diagnosis.expected import difference
from hal_explore.errors import Error, counted, suggest
from hal_explore.execution.loaded_module import LoadedModule
from hal_explore.formats.call_trace import event_type, module_parameters, module_path
from hal_explore.formats.call_trace_items import Reader
from hal_explore.reader import reuse
from hal_explore.reader.text import read_file, read_file_text
from hal_explore.runtime.buffer import View


class ReplayedCall(NamedTuple):
    function: str
    arguments: Sequence[object]
    results: Sequence[object]
    is_checked: bool


def replay(path: Path, backend: Backend) -> Iterator[ReplayedCall]:
    reader, modules = Reader(path, read_file_text(path, "a YAML trace")), list[LoadedModule]()
    for event in reader.documents():
        with reader.blaming(event):
            kind = event_type(reader, event)
            if kind == "context_load":
                modules = []
            elif kind == "call":
                yield _call(reader, event, modules, backend)
            elif file := module_path(reader, event):
                reuse.remember(op := read_file(file, None))
                modules.append(LoadedModule(op, module_parameters(reader, event)))


def _call(
    reader: Reader, event: Node, modules: Sequence[LoadedModule], backend: Backend
) -> ReplayedCall:
    name = reader.text(reader.field(event, "function"))
    holders = {function: module for module in modules for function in module.functions}
    own = name if name in holders else name.partition(".")[2]
    if own not in holders:
        raise Error(f"no module that is loaded has {name}", hint=suggest(own or name, holders))
    arguments = [reader.item(node) for node in reader.entries(event, "args")]
    results = holders[own].caller(holders[own].functions[own]).call(arguments, backend)
    is_checked = reader.optional(event, "results") is not None
    expected = reader.entries(event, "results")
    if is_checked and len(expected) != len(results):
        raise Error(
            f"{name} gave {counted(len(results), 'result')}, but the trace has {len(expected)}"
        )
    for number, (result, node) in enumerate(zip(results, expected, strict=False)):
        with reader.blaming(node):
            if reason := _difference(reader, node, result):
                raise Error(f"result {number} of {name} is not the trace's: {reason}")
    return ReplayedCall(name, arguments, results, is_checked)


def _difference(reader: Reader, node: Node, result: object) -> str | None:
    if (wanted := reader.item(node)) is None:
        return None
    if isinstance(wanted, View) and isinstance(result, View) and not reader.has_contents(node):
        # Only its type is checked, so it is compared with its own bytes.
        is_same_shape = result.type.shape == wanted.type.shape
        wanted = View(result.buffer, wanted.type) if is_same_shape else wanted
    return difference(result, wanted)
