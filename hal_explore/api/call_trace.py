"""IREE's YAML call traces: replaying one, and saving a call as one."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import yaml
from xdsl.dialects.builtin import ModuleOp

from hal_explore.api.buffer_view import BufferView
from hal_explore.api.device import Device, as_device
from hal_explore.api.function import Function
from hal_explore.api.module import Module, load
from hal_explore.diagnosis.expected import difference, results_of
from hal_explore.dialects.hal import executable
from hal_explore.errors import Error, counted, suggest
from hal_explore.execution.arguments import from_host
from hal_explore.formats.call_trace_items import Node, Reader, item_of
from hal_explore.paths import as_path, text_writer, write_files
from hal_explore.progress import working
from hal_explore.reader.printer import print_ir
from hal_explore.reader.text import read_file_text

FORMAT, _FORMAT_KEY = 1, "hal_explore_format"
_EVENTS = ("context_load", "module_load", "call")


class Call(NamedTuple):
    """One call of a trace. `is_checked` says whether the trace had results to compare."""

    function: str
    arguments: tuple[Any, ...]
    results: tuple[Any, ...]
    is_checked: bool

    def __repr__(self) -> str:
        given, results = (
            ", ".join(str(each.type if isinstance(each, BufferView) else each) for each in side)
            for side in (self.arguments, self.results)
        )
        return f"{self.function}({given}) -> ({results}){', as the trace says' * self.is_checked}"


@working("Replaying")
def replay(path: str | os.PathLike[str], device: str | Device = "cpu") -> list[Call]:
    """Run the calls of a YAML trace, and raise `hx.Error` at the first whose `results` differ.

    Its modules are executable sources as text. Each call that is returned has `.function`,
    `.arguments` and `.results`.
    """
    file, on = as_path(path), as_device(device)
    reader = Reader(file, read_file_text(file, "a YAML trace"))
    modules, calls = list[Module](), list[Call]()
    for event in reader.documents():
        with reader.blaming(event):
            match kind := reader.text(reader.field(event, "type")):
                case "context_load":
                    _check_format(reader, event)
                    modules = []
                case "module_load":
                    modules += _modules(reader, reader.field(event, "module"))
                case "call":
                    calls.append(_call(reader, event, modules, on))
                case _:
                    raise Error(
                        f"cannot replay an event of type '{kind}'", hint=suggest(kind, _EVENTS)
                    )
    return calls


def _check_format(reader: Reader, event: Node) -> None:
    if (node := reader.optional(event, _FORMAT_KEY)) and reader.text(node) != str(FORMAT):
        raise Error(
            f"this trace has format {reader.text(node)}, and this release reads {FORMAT}",
            hint="upgrade hal_explore",
        )


def _modules(reader: Reader, node: Node) -> list[Module]:
    if reader.text(reader.field(node, "type")) == "builtin":
        return []
    return [load(reader.beside(reader.text(reader.field(node, "path"))))]


def _call(reader: Reader, event: Node, modules: Sequence[Module], on: Device) -> Call:
    name = reader.text(reader.field(event, "function"))
    functions = {key: each for module in modules for key, each in module.functions.items()}
    own = name if name in functions else name.partition(".")[2]
    if own not in functions:
        raise Error(f"no module that is loaded has {name}", hint=suggest(own or name, functions))
    arguments = tuple(reader.item(each) for each in reader.entries(event, "args"))
    results = results_of(functions[own](*arguments, device=on))
    is_checked = reader.optional(event, "results") is not None
    expected = reader.entries(event, "results")
    if is_checked and len(expected) != len(results):
        raise Error(
            f"{name} gave {counted(len(results), 'result')}, but the trace has {len(expected)}"
        )
    for number, (result, node) in enumerate(zip(results, expected, strict=False)):
        with reader.blaming(node):
            wanted = reader.item(node)
            if isinstance(wanted, BufferView) and not reader.has_contents(node):
                is_same = isinstance(result, BufferView) and result.shape == wanted.shape
                wanted = wanted if not is_same else BufferView.of(result.buffer, wanted.type)
            if wanted is not None and (reason := difference(result, wanted)):
                raise Error(f"result {number} of {name} is not the trace's: {reason}")
    return Call(name, arguments, tuple(results), is_checked)


def save_trace(
    function: Function, op: executable.Function, path: Path, arguments: Sequence[Any], on: Device
) -> None:
    """The call is on a fresh copy of the module, as a replay's will be."""
    root = op.get_toplevel_object()
    assert isinstance(root, ModuleOp)
    signature = op.function_type
    values = map(from_host, function.host_arguments(arguments), signature.inputs)
    given = [*filter(None, map(item_of, values, signature.inputs))]
    results = results_of(Module(root).functions[function.name](*arguments, device=on))
    ir = path.with_name(f"{path.name}.mlir")
    events = [
        {"type": "context_load", _FORMAT_KEY: FORMAT},
        {"type": "module_load", "module": {"type": "builtin", "name": "hal"}},
        {"type": "module_load", "module": {"type": "bytecode", "name": "module", "path": ir.name}},
        {
            "type": "call",
            "function": f"module.{function.name}",
            "args": given,
            "results": [
                item_of(*pair) or {"type": "null"}
                for pair in zip(results, signature.outputs, strict=True)
            ],
        },
    ]
    text = yaml.dump_all(events, Dumper=yaml.CSafeDumper, sort_keys=False, default_flow_style=None)
    write_files({ir: text_writer(str(print_ir(root))), path: text_writer(text)})
