"""One dispatch of a program as a program of its own."""

from collections.abc import Sequence
from pathlib import Path

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block

from hal_explore.abi.element_type import Kind
from hal_explore.abi.encoding import ViewType, shaped_name
from hal_explore.analysis.commands import ByteRange, RecordedCommand
from hal_explore.analysis.outline import ExportFacts
from hal_explore.api.buffer_view import BufferView
from hal_explore.api.snapshots import Held, Snapshot
from hal_explore.dialects.forms import form_of, has_form, text_of
from hal_explore.dialects.semantics import signed
from hal_explore.errors import Error
from hal_explore.paths import write_text
from hal_explore.reader.printer import print_ir

_HEADER = """// {name} on its own. In this folder:
//   hal-explore run --module=dispatch.mlir{flags}
//   iree-compile --compile-from=executable-sources dispatch.mlir -o dispatch.vmfb
//   iree-run-module --module=dispatch.vmfb --function=main{flags}
"""


def save_reproducer(
    export: ExportFacts, command: RecordedCommand, snapshot: Snapshot, folder: Path
) -> Path:
    kept = [each for each in snapshot.overwritten if not _is_all_written(command, each)]
    inputs = [_for_npy(each) for each in (*kept, *snapshot.inputs)]
    files = {f"input{i}.npy": each for i, each in enumerate(inputs)}
    files |= {f"expected{i}.npy": _for_npy(each) for i, each in enumerate(snapshot.outputs)}
    flags = "".join(
        f" --{'input' if name.startswith('input') else 'expected_output'}=@{name}" for name in files
    )
    main = _main(command, inputs, [*map(_for_npy, snapshot.overwritten)])
    header = _HEADER.format(name=" ".join(command.name.split()), flags=flags)
    path = folder / "dispatch.mlir"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise Error(f"cannot write {path}: {error.strerror}") from None
    write_text(path, header + _module(export, main))
    for name, each in files.items():
        each.view.save(path.parent / name)
    return path


def _place(command: RecordedCommand, held: Held) -> ByteRange:
    buffer, start, _ = command.bindings[held.binding]
    return ByteRange(buffer, start + held.offset, held.view.byte_length)


def _is_all_written(command: RecordedCommand, held: Held) -> bool:
    own = _place(command, held)
    return command.is_exact and any(
        each.buffer == own.buffer and each.offset <= own.offset and each.end >= own.end
        for each in command.writes
    )


def _for_npy(held: Held) -> Held:
    """As bytes, if `.npy` has no name for the type."""
    element, view = held.view.element_type, held.view
    if element.dtype.isbuiltin == 1 and not element.is_packed:
        return held
    return held._replace(view=BufferView.from_buffer(view.buffer, view.byte_length, "i8"))


def _module(export: ExportFacts, main: str) -> str:
    """The executable and the devices of the export's module, and then `main`."""
    executable = export.op
    while not isinstance(outer := executable.parent_op(), ModuleOp):
        assert outer is not None
        executable = outer
    module = outer.clone_without_regions()
    devices = [
        op
        for op in outer.ops
        if op.name == "util.global" and has_form(op) and "!hal.device" in text_of(op)  # pyright: ignore
    ]
    module.body.add_block(Block(each.clone() for each in (*devices, executable)))
    printed = print_ir(module)
    body, _, ending = printed.body.rpartition("\n}")
    trailer = printed.trailer * ("dense_resource" in body)
    return f"{printed.preamble}{body}\n{main}\n}}{ending}\n{trailer}"


def _main(command: RecordedCommand, inputs: Sequence[Held], outputs: Sequence[Held]) -> str:
    """Each buffer of the program is one here too, so that offsets and overlaps are the same."""
    numbers = dict[str, str]()

    def number(value: int, type: str = "index") -> str:
        name = f"%c{value}{'' if type == 'index' else f'_{type}'}"
        numbers[name] = f"{name} = arith.constant {value} : {type}"
        return name

    sizes = {f"input{i}": each.view.byte_length for i, each in enumerate(inputs)}
    memories = {each.buffer: each.buffer.name.replace(" ", "") for each in command.bindings}
    for each in command.bindings:
        sizes[memories[each.buffer]] = max(sizes.get(memories[each.buffer], 0), each.end)
    sizes |= {f"output{i}": each.view.byte_length for i, each in enumerate(outputs)}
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
    for i, (buffer, offset, length) in enumerate(_place(command, each) for each in inputs):
        steps.append(copy(f"input{i}", 0, memories[buffer], offset, length))
    workload = ", ".join(map(number, command.workload))
    words = ", ".join(number(signed(each, 32), "i32") for each in command.constants)
    bindings = ",\n".join(
        f"        rw {span(memories[buffer], offset, length)} : {types[memories[buffer]]}"
        for buffer, offset, length in command.bindings
    )
    steps.append(
        f"stream.cmd.dispatch {{{form_of(command.op).text('symbols')}}}{workload and f'[{workload}]'}"
        + f"({words} : {', '.join(['i32'] * len(command.constants))})" * bool(words)
        + f" {{\n{bindings}\n      }}"
    )
    for i, (buffer, offset, length) in enumerate(_place(command, each) for each in outputs):
        steps.append(copy(memories[buffer], offset, f"output{i}", 0, length))

    given = {f"input{i}": _tensor_text(each.view.type) for i, each in enumerate(inputs)}
    results = {f"output{i}": _tensor_text(each.view.type) for i, each in enumerate(outputs)}
    lines = [
        *numbers.values(),
        *(
            f"%{name}_all = stream.tensor.import %{name}_view : !hal.buffer_view -> {given[name]} in {type}"
            if name in given
            else f"%{name}_all = stream.resource.alloc uninitialized : {type}"
            for name, type in types.items()
        ),
        f"%done = stream.cmd.execute with({', '.join(f'%{n}_all as %{n}: {t}' for n, t in types.items())}) {{",
        *(f"  {each}" for each in steps),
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
    body = "".join(f"    {each}\n" for each in lines)
    return f"  util.func public @main({parameters}) -> ({returned}) {{\n{body}  }}"


def _tensor_text(type: ViewType) -> str:
    """The tensor type of a view, which must not be packed. Integers are signed, as a `.npy` file's are to IREE."""
    element = type.element_type.signless
    name = f"complex<f{element.bits // 2}>" if element.kind == Kind.COMPLEX else element
    name = f"s{name}" if element.dtype.kind == "i" else name
    return f"tensor<{shaped_name(type.shape, name)}>"
