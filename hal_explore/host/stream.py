"""The `stream` ops. A resource is a `Buffer`."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

from xdsl.dialects.builtin import DYNAMIC_INDEX
from xdsl.ir import Attribute, Operation, SSAValue

from hal_explore.abi.encoding import ViewType
from hal_explore.dialects.forms import Form
from hal_explore.dialects.opaque import cannot_run
from hal_explore.dialects.shapes import shape_of, stored_type
from hal_explore.errors import Error
from hal_explore.host import imports, scalars
from hal_explore.host.commands import Command, Copy, Dispatch, Fence, Fill, Queue, Span, Timepoint
from hal_explore.host.operands import Read, checked
from hal_explore.reader.text import read_type
from hal_explore.runtime.buffer import View

_TRACED = re.compile(r"(%\d+):(tensor<.*?>)(\{[%\d,]*\})?in!")
_plain_type = lru_cache(1 << 10)(read_type)


def _type(text: str, op: Operation) -> Attribute:
    with suppress(Error):
        return _plain_type(text)
    return read_type(text, op)


def command_of(form: Form, read: Read, get: Callable[[str], Any]) -> Command | None:
    """`get` gives the value of the operand with a name."""
    match form.op.name:
        case "stream.cmd.fill":
            pattern = scalars.to_bytes(get("value"), _type(form.text("type"), form.op))
            return Fill(Span(get("resource"), get("offset"), get("size")), pattern)
        case "stream.cmd.copy" | "stream.file.read":
            return Copy(
                Span(get("source"), get("start"), get("size")),
                Span(get("resource"), get("offset"), get("size")),
            )
        case "stream.cmd.dispatch":
            return _dispatch(form, read)
        case _:
            return None


def evaluate(
    form: Form, read: Read, get: Callable[[str], Any], queue: Queue, then: Timepoint
) -> Sequence[Any]:
    """An op that is no command. `then` is when all that it waits for has finished."""
    match form.op.name.removeprefix("stream."):
        case "resource.alloc" | "resource.alloca":
            return [queue.allocate(get("size"), form.text("lifetime")), then][
                : len(form.op.results)
            ]
        case "resource.size":
            return [get("resource").byte_length]
        case "resource.subview":
            return [get("resource").subspan(get("offset"), get("size"))]
        case "resource.try_map":
            return [-1, queue.constant(get("source").subspan(get("offset"), get("size")))]
        case "resource.load":
            type = _type(form.text("type"), form.op)
            return [
                scalars.from_bytes(
                    imports.read(get("resource"), get("offset"), scalars.size_of(type)), type
                )
            ]
        case "resource.store":
            imports.write(
                get("resource"),
                get("offset"),
                scalars.to_bytes(get("value"), _type(form.text("type"), form.op)),
            )
            return ()
        case "file.constant":
            return [get("source").subspan(get("offset"), get("size"))]
        case "tensor.import":
            source = get("source")
            _check_import(form, read, get("size"), queue)
            return [(source.buffer if isinstance(source, View) else source).subspan(0, get("size"))]
        case "tensor.export":
            resource = get("resource")
            return [
                resource
                if form.text("into") == "!hal.buffer"
                else View(resource, _view_type(form, form.text("type"), form.text("dims"), read))
            ]
        case "timepoint.await":
            return [*map(read, form.operands("resources"))]
        case "timepoint.export" | "hal.fence.create" | "hal.fence.join":
            return [Fence(then)]
        case "timepoint.chain_external" | "hal.fence.signal":
            (get("fence") or Fence()).reached = then
            return ()
        case "hal.fence.await" | "hal.fence.query":
            return [0]
        case "tensor.trace":
            if queue.runs_checks:
                imports.trace(form.names("key")[0], [*_traced(form, read)])
            return ()
        case "timepoint.barrier":
            return [get("resource"), then]
        case _:  # The rest only order commands, or free what the collector frees.
            return [then] * len(form.op.results)


def _check_import(form: Form, read: Read, size: int, queue: Queue) -> None:
    """Flags that narrow a program's types can leave the caller's type on an import of the narrow size."""
    try:
        type = _view_type(form, form.text("type"), form.text("dims"), read)
    except Error:  # Its encoding decides its size.
        return
    if size < type.byte_length:
        message = (
            f"this imports {size:,} bytes, but a tensor of {type} has {type.byte_length:,}, "
            "so the kernels would read it as another type"
        )
        queue.fault("short-import", message, form.op)


def _traced(form: Form, read: Read) -> Iterator[View]:
    for resource, type, dims in _TRACED.findall(form.text("tensors")):
        yield View(read(*form.operands_in(resource)), _view_type(form, type, dims, read))


def _view_type(form: Form, text: str, sizes: str, read: Read) -> ViewType:
    type, dims = _type(text, form.op), map(read, form.operands_in(sizes))
    element = stored_type(type)
    if element is None or ("#" in text and "packed_storage" not in text):
        raise cannot_run(form.op, f"on {type}")
    return ViewType(
        tuple(next(dims, -1) if each == DYNAMIC_INDEX else each for each in shape_of(type)), element
    )


def dispatch_bindings(form: Form) -> list[Sequence[SSAValue]]:
    """The resource, offset and length of each binding of a `stream.cmd.dispatch`."""
    ranges = re.findall(r"(?:ro|wo|rw)(%\d+\[%\d+for%\d+\])", form.text("bindings"))
    if len(ranges) != form.text("bindings").count("["):
        raise cannot_run(form.op, "in this form")
    return [form.operands_in(text) for text in ranges]


def _dispatch(form: Form, read: Read) -> Dispatch:
    if len(names := form.names("symbols")) < 2:
        raise Error("a dispatch names an export as @executable::@variant::@export")
    if set(form.text("types").split(",")) - {"", "i32"}:
        raise Error(
            "this dispatch's operands are not yet 32-bit words",
            hint="use --compile-to=executable-sources",
        )
    kinds = "a resource", "an integer", "an integer"
    bindings = [
        Span(*map(checked, operands, kinds, [read] * 3)) for operands in dispatch_bindings(form)
    ]
    workload, constants = ([*map(read, form.operands(each))] for each in ("workload", "constants"))
    return Dispatch(names[0], names[-1], workload, constants, bindings)
