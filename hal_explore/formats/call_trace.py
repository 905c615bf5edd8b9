"""IREE's YAML call traces: their events, and saving a call as one."""

import os
from collections.abc import Sequence
from pathlib import Path

import yaml
from xdsl.dialects.builtin import ModuleOp

from hal_explore.backends.base import Backend
from hal_explore.dialects.hal.executable import Function
from hal_explore.errors import Error, suggest
from hal_explore.execution.arguments import from_host, to_host
from hal_explore.execution.loaded_module import LoadedModule
from hal_explore.formats.call_trace_items import Reader, item_of
from hal_explore.formats.parameters import open_parameters, parameter_files
from hal_explore.paths import Writer, text_writer, write_files
from hal_explore.reader.printer import print_ir
from hal_explore.runtime.parameters import Parameters

FORMAT, _FORMAT_KEY = 1, "hal_explore_format"
_EVENTS = ("context_load", "module_load", "call")


def event_type(reader: Reader, event: yaml.Node) -> str:
    """One of `_EVENTS`, of a trace in a format that this release reads."""
    kind = reader.text(reader.field(event, "type"))
    if kind not in _EVENTS:
        raise Error(f"cannot replay an event of type '{kind}'", hint=suggest(kind, _EVENTS))
    version = reader.optional(event, _FORMAT_KEY) if kind == "context_load" else None
    if version and reader.text(version) != str(FORMAT):
        raise Error(
            f"this trace has format {reader.text(version)}, and this release reads {FORMAT}",
            hint="upgrade hal_explore",
        )
    return kind


def module_path(reader: Reader, event: yaml.Node) -> Path | None:
    """The file of a `module_load` event. None for a module that is built in."""
    module = reader.field(event, "module")
    if reader.text(reader.field(module, "type")) == "builtin":
        return None
    return reader.beside(reader.text(reader.field(module, "path")))


def module_parameters(reader: Reader, event: yaml.Node) -> Parameters:
    """Those that a `module_load` event names. A file with no scope serves any."""
    scopes, in_any_scope = dict[str, list[Path]](), list[Path]()
    for entry in reader.entries(reader.field(event, "module"), "parameters"):
        scope = reader.optional(entry, "scope")
        paths = scopes.setdefault(reader.text(scope), []) if scope else in_any_scope
        paths.append(reader.beside(reader.text(reader.field(entry, "path"))))
    scoped, rest = open_parameters(scopes), open_parameters({"": in_any_scope})
    return Parameters(scoped.scopes, rest.scopes[""], (*scoped.files, *rest.files))


def _parameter_entries(
    parameters: Parameters, trace: Path
) -> tuple[list[dict[str, str]], dict[Path, Writer]]:
    """What the trace says of them, and the files to write for those that are arrays."""
    entries, writers = list[dict[str, str]](), dict[Path, Writer]()
    for scope, path, writer in parameter_files(parameters, trace):
        place = {"path": os.path.relpath(path, trace.parent)}
        entries.append(place if scope is None else {"scope": scope, **place})
        if writer:
            writers[path] = writer
    return entries, writers


def save_trace(
    function: Function,
    parameters: Parameters,
    path: Path,
    arguments: Sequence[object],
    backend: Backend,
) -> None:
    """The call is on a module with fresh globals, as a replay's will be."""
    root, signature = function.get_toplevel_object(), function.function_type
    assert isinstance(root, ModuleOp)
    values = map(from_host, to_host(function, arguments), signature.inputs)
    given = [*filter(None, map(item_of, values, signature.inputs))]
    results = LoadedModule(root, parameters).caller(function).call(arguments, backend)
    ir = path.with_name(f"{path.name}.mlir")
    module: dict[str, object] = {"type": "bytecode", "name": "module", "path": ir.name}
    entries, beside = _parameter_entries(parameters, path)
    if entries:
        module["parameters"] = entries
    events = [
        {"type": "context_load", _FORMAT_KEY: FORMAT},
        {"type": "module_load", "module": {"type": "builtin", "name": "hal"}},
        {"type": "module_load", "module": module},
        {
            "type": "call",
            "function": f"module.{function.sym_name.data}",
            "args": given,
            "results": [
                item_of(result, type) or {"type": "null"}
                for result, type in zip(results, signature.outputs, strict=True)
            ],
        },
    ]
    text = yaml.dump_all(events, Dumper=yaml.CSafeDumper, sort_keys=False, default_flow_style=None)
    write_files({**beside, ir: text_writer(str(print_ir(root))), path: text_writer(text)})
