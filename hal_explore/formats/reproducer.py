"""One dispatch of a program as a program of its own."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from hal_explore.abi.element_type import ElementType, Kind
from hal_explore.abi.encoding import ViewType, shaped_name
from hal_explore.analysis.kernel.outline import ExportFacts
from hal_explore.analysis.program.commands import ByteRange, CommandFacts
from hal_explore.backends.iree.dispatch_functions import module_of_executable, text_with
from hal_explore.backends.iree.targets import driver_of
from hal_explore.dialects.semantics import signed
from hal_explore.dialects.stream.dispatch import DispatchOp
from hal_explore.errors import Error
from hal_explore.execution.snapshots import BindingValue, Snapshot
from hal_explore.paths import Writer, make_folder, text_writer, write_files
from hal_explore.runtime import files
from hal_explore.runtime.buffer import View
from hal_explore.runtime.views import view_of_bytes

_HEADER = """// {name} on its own. In this folder:
//   hal-explore run --module=dispatch.mlir --device={device} {flags}
//   iree-compile --compile-from=executable-sources dispatch.mlir -o dispatch.vmfb
//   iree-run-module --module=dispatch.vmfb --device={driver} --function=main {flags}
"""
_NAN_NOTE = (
    "// The result has a NaN in a type that is compared as bytes, where two NaNs may differ.\n"
)
_PADDING_NOTE = "// The result is compared with its padding, which IREE need not fill as we do.\n"


def save_reproducer(
    export: ExportFacts, command: CommandFacts, snapshot: Snapshot, folder: Path
) -> Path:
    if export.as_written:
        raise Error(
            f"cannot save {command.name}: a reproducer is an executable with a layout, and this IR has none yet",
            hint="record the output of --compile-to=executable-sources",
        )
    if not isinstance(command.op, DispatchOp):
        raise Error(
            f"cannot save {command.name}: a reproducer needs the stream.cmd.dispatch that gives its workload",
            hint="record the output of --compile-to=executable-sources",
        )
    kept = [value for value in snapshot.overwritten if not _is_all_written(command, value)]
    inputs = [_as_input(value) for value in (*kept, *snapshot.inputs)]
    main = _main(command, inputs, [_as_result(value) for value in snapshot.overwritten])
    writers: dict[Path, Writer] = {}
    flags: list[str] = []
    for flag, stem, values in (
        ("--input", "input", inputs),
        ("--expected_output", "expected", [_as_result(value) for value in snapshot.outputs]),
    ):
        for number, (_, _, view) in enumerate(values):
            is_npy = _fits_npy(view.type.element_type)
            file = folder / f"{stem}{number}.{'npy' if is_npy else 'bin'}"
            writers[file] = files.writer(file, view.type, view.buffer.read())
            flags.append(f"{flag}=@{file.name}" if is_npy else f"{flag}={view.type}=@{file.name}")
    header = _HEADER.format(
        name=" ".join(command.name.split()),
        device=snapshot.device,
        driver=driver_of(export.target),
        flags=" ".join(flags),
    )
    if any(_has_nan_as_bytes(value) for value in snapshot.outputs):
        header += _NAN_NOTE
    if any(view.type.storage.count > view.type.count for _, _, view in snapshot.outputs):
        header += _PADDING_NOTE
    path = folder / "dispatch.mlir"
    make_folder(folder)
    text = header + text_with(module_of_executable(export.op), main)
    write_files(writers | {path: text_writer(text)})
    return path


def _place(command: CommandFacts, value: BindingValue) -> ByteRange:
    buffer, start, _ = command.bindings[value.binding]
    return ByteRange(buffer, start + value.offset, value.view.byte_length)


def _is_all_written(command: CommandFacts, value: BindingValue) -> bool:
    own = _place(command, value)
    return command.is_exact and any(
        written.buffer == own.buffer and written.offset <= own.offset and written.end >= own.end
        for written in command.writes
    )


def _fits_npy(element: ElementType) -> bool:
    return element.dtype.isbuiltin == 1 and not element.is_packed


def _as_stored(value: BindingValue) -> BindingValue:
    """A tiled tensor goes in and out as its tiles."""
    return value._replace(view=View(value.view.buffer, value.view.type.storage))


def _as_input(value: BindingValue) -> BindingValue:
    """As bytes, if `.npy` has no name for the type."""
    value = _as_stored(value)
    view = value.view
    if _fits_npy(view.type.element_type):
        return value
    return value._replace(view=view_of_bytes(view.buffer, view.byte_length))


def _as_result(value: BindingValue) -> BindingValue:
    """In a type that IREE compares as floats, if there is one. In bytes, two NaNs may differ."""
    value = _as_stored(value)
    view, element = value.view, value.view.type.element_type
    if element.kind == Kind.BRAIN_FLOAT:
        return value
    if element.kind == Kind.COMPLEX:
        part = ElementType.parse(f"f{element.bits // 2}")
        parts = View(view.buffer, ViewType((*view.type.shape, 2), part))
        return value._replace(view=parts)
    return _as_input(value)


def _has_nan_as_bytes(value: BindingValue) -> bool:
    is_as_bytes = (
        value.view.type.element_type.is_float
        and not _as_result(value).view.type.element_type.is_float
    )
    return is_as_bytes and bool(np.isnan(np.asarray(value.view)).any())


def _main(
    command: CommandFacts, inputs: Sequence[BindingValue], outputs: Sequence[BindingValue]
) -> str:
    """Each buffer of the program is one here too, so that offsets and overlaps are the same."""
    numbers = dict[str, str]()

    def number(value: int, type: str = "index") -> str:
        name = f"%c{value}{'' if type == 'index' else f'_{type}'}"
        numbers[name] = f"{name} = arith.constant {value} : {type}"
        return name

    sizes = {f"input{i}": value.view.byte_length for i, value in enumerate(inputs)}
    memories = {
        binding.buffer: binding.buffer.name.replace(" ", "") for binding in command.bindings
    }
    for binding in command.bindings:
        sizes[memories[binding.buffer]] = max(sizes.get(memories[binding.buffer], 0), binding.end)
    sizes |= {f"output{i}": value.view.byte_length for i, value in enumerate(outputs)}
    types = {name: f"!stream.resource<external>{{{number(size)}}}" for name, size in sizes.items()}

    def copy(source: str, start: int, target: str, to: int, length: int) -> str:
        ranges = f"%{source}[{number(start)}], %{target}[{number(to)}], {number(length)}"
        return f"stream.cmd.copy {ranges} : {types[source]} -> {types[target]}"

    def span(name: str, offset: int, length: int) -> str:
        return f"%{name}[{number(offset)} for {number(length)}]"

    steps = [
        f"stream.cmd.fill {number(0, 'i8')}, {span(name, 0, sizes[name])} : i8 -> {types[name]}"
        for name in memories.values()
    ]
    for i, (buffer, offset, length) in enumerate(_place(command, value) for value in inputs):
        steps.append(copy(f"input{i}", 0, memories[buffer], offset, length))
    assert isinstance(command.op, DispatchOp)
    entry_points = ", ".join(map(str, command.op.entry_points))
    workload = ", ".join(map(number, command.workload))
    words = ", ".join(number(signed(word, 32), "i32") for word in command.constants)
    bindings = ",\n".join(
        f"        rw {span(memories[buffer], offset, length)} : {types[memories[buffer]]}"
        for buffer, offset, length in command.bindings
    )
    dispatch = f"stream.cmd.dispatch {{{entry_points}}}"
    if workload:
        dispatch += f"[{workload}]"
    if words:
        dispatch += f"({words} : {', '.join(['i32'] * len(command.constants))})"
    steps.append(f"{dispatch} {{\n{bindings}\n      }}")
    for i, (buffer, offset, length) in enumerate(_place(command, value) for value in outputs):
        steps.append(copy(memories[buffer], offset, f"output{i}", 0, length))

    given = {f"input{i}": _tensor_text(value.view.type) for i, value in enumerate(inputs)}
    results = {f"output{i}": _tensor_text(value.view.type) for i, value in enumerate(outputs)}
    lines = [
        *numbers.values(),
        *(
            f"%{name}_all = stream.tensor.import %{name}_view : !hal.buffer_view -> {given[name]} in {type}"
            if name in given
            else f"%{name}_all = stream.resource.alloc uninitialized : {type}"
            for name, type in types.items()
        ),
        f"%done = stream.cmd.execute with({', '.join(f'%{n}_all as %{n}: {t}' for n, t in types.items())}) {{",
        *(f"  {step}" for step in steps),
        "} => !stream.timepoint",
    ]
    for name, tensor in results.items():
        lines += [
            f"%{name}_ready = stream.timepoint.await %done => %{name}_all : {types[name]}",
            f"%{name}_view = stream.tensor.export %{name}_ready : {tensor} in {types[name]} -> !hal.buffer_view",
        ]
    returned = ", ".join(["!hal.buffer_view"] * len(results))
    lines.append(
        f"util.return {', '.join(f'%{n}_view' for n in results)}{returned and f' : {returned}'}"
    )
    parameters = ", ".join(f"%{name}_view: !hal.buffer_view" for name in given)
    body = "".join(f"    {line}\n" for line in lines)
    return f"  util.func public @main({parameters}) -> ({returned}) {{\n{body}  }}"


def _tensor_text(type: ViewType) -> str:
    """The tensor type of a view, which must not be packed. Integers are signed, as a `.npy` file's are to IREE."""
    element = type.element_type.signless
    name = f"complex<f{element.bits // 2}>" if element.kind == Kind.COMPLEX else element
    name = f"s{name}" if element.dtype.kind == "i" else name
    return f"tensor<{shaped_name(type.shape, name)}>"
