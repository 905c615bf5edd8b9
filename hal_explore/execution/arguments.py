"""Between what users pass to a host function, or get from it, and what the interpreter holds."""

import numbers
import re
from collections.abc import Collection, Generator, Sequence
from contextlib import contextmanager
from typing import cast

import numpy as np
from xdsl.dialects.builtin import DYNAMIC_INDEX
from xdsl.ir import Attribute

from hal_explore.abi.element_type import ElementType
from hal_explore.abi.encoding import ViewType
from hal_explore.abi.packing import unpack
from hal_explore.dialects import vm
from hal_explore.dialects.forms import form_of
from hal_explore.dialects.hal.executable import Function
from hal_explore.dialects.origin import error_at
from hal_explore.dialects.shapes import integer_bits, is_tensor, shape_of, stored_type
from hal_explore.errors import Error, counted
from hal_explore.execution.value_semantics import buffer_of
from hal_explore.host import scalars
from hal_explore.host.imports import HOST_DEVICE
from hal_explore.runtime.buffer import Allocator, Buffer, View
from hal_explore.runtime.memory import Resident
from hal_explore.runtime.views import as_array, as_view

_SUPPLIED = {"hal.allocator": Allocator(), "hal.device": HOST_DEVICE, "hal.fence": None}
_BUFFERS = ("hal.buffer", "util.buffer", "util.byte_buffer", "vm.buffer")


def to_host(function: Function, arguments: Sequence[object]) -> list[object]:
    passed, values = by_position(function, arguments), list[object]()
    for number, type in enumerate(_input_types(function)):
        try:
            values.append(
                _convert(passed[number], type) if number in passed else _SUPPLIED[_name(type)]
            )
        except Error as error:
            raise error_at(function, f"argument {number}: {error.message}", error.hint) from None
    return values


def by_position(function: Function, arguments: Sequence[object]) -> dict[int, object]:
    """The caller's arguments by their numbers, which skip any allocator or fence that is left out."""
    types = _input_types(function)
    if len(arguments) == len(types):
        return dict(enumerate(arguments))
    needed = {number: type for number, type in enumerate(types) if _name(type) not in _SUPPLIED}
    if len(arguments) != len(needed):
        wanted = ", ".join(map(str, needed.values())) or "nothing"
        cause = f"@{function.sym_name.data} takes {counted(len(needed), 'argument')}, not {len(arguments)}"
        raise error_at(function, cause, f"in order: {wanted}")
    return dict(zip(needed, arguments, strict=True))


def _input_types(function: Function) -> list[Attribute]:
    return [
        type.target if isinstance(type, vm.RefType) else type
        for type in function.function_type.inputs
    ]


@contextmanager
def outputs_filled(
    function: Function,
    outputs: Collection[int],
    arguments: Sequence[object],
    given: Sequence[object],
) -> Generator[None]:
    """An output array that is not dense was given to the program as a copy, which goes back after it."""
    passed = by_position(function, arguments)
    arrays = {
        number: as_array(passed[number])
        for number in outputs
        if not isinstance(passed[number], str | bytes | bytearray | Buffer | View)
    }
    copies: dict[int, Buffer] = {}
    for number, array in arrays.items():
        if not array.flags.writeable:
            cause = f"argument {number} is an output, but the array given for it is read-only"
            raise error_at(function, cause, "pass a copy")
        if any(np.shares_memory(array, arrays[other]) for other in arrays if other != number):
            cause = f"argument {number} is an output, and shares memory with another"
            raise error_at(function, cause, "give each its own")
        buffer = buffer_of(given[number])
        if buffer and not np.may_share_memory(array, buffer.data):
            copies[number] = buffer
    yield
    for number, buffer in copies.items():
        array = arrays[number]
        array[...] = unpack(buffer.data, ViewType(array.shape, ElementType.from_dtype(array.dtype)))


def _name(type: Attribute) -> str:
    return str(type).removeprefix("!")


def _convert(value: object, type: Attribute) -> object:
    if _name(type) in _SUPPLIED:
        if not isinstance(value, _SUPPLIED[_name(type)].__class__):
            raise Error(f"expected a {type}, not {value!r:.40}", hint="leave it out")
        return value
    if type.name in _BUFFERS:
        if isinstance(value, Buffer):
            return value
        return (
            Allocator().wrap(value)
            if isinstance(value, bytes | bytearray)
            else as_view(value).buffer
        )
    if type.name == "hal.buffer_view" or is_tensor(type):
        view = as_view(value)
        if is_tensor(type):
            _check_tensor(view, type)
        return view
    return _scalar(value, type)


def _check_tensor(view: View, type: Attribute) -> None:
    view.type.require_dense("tensor")
    shape, element = shape_of(type), stored_type(type)
    fits = len(shape) == len(view.type.shape) and all(
        a in (DYNAMIC_INDEX, b) for a, b in zip(shape, view.type.shape, strict=True)
    )
    if not fits or element is None or element.signless != view.type.element_type.signless:
        raise Error(f"expected {type}, not {view.type}")


def _scalar(value: object, type: Attribute) -> object:
    if isinstance(value, str | View | np.ndarray | np.generic):
        text = f"{type}={value}" if isinstance(value, str) and "=" not in value else None
        view = as_view(text or value)
        value = view if view.type.shape else np.asarray(view).item()
    bits = integer_bits(type)
    if not isinstance(value, numbers.Integral if bits else numbers.Real):
        raise Error(
            f"expected {'an integer' if bits else 'a number'} for {type}, not {value!r:.40}"
        )
    if bits and not -(1 << bits - 1) <= cast(int, value) < 1 << bits:
        raise Error(f"{value} does not fit in {type}")
    try:
        return scalars.scalar(value if bits else float(value), type)
    except OverflowError:
        raise Error(f"this number is too large for {type}") from None


def static_arguments(function: Function) -> list[str] | None:
    shapes: list[str] = []
    for argument in function.body.blocks[0].args:
        users = (use.operation for use in argument.uses)
        imported = [form_of(op).text("type") for op in users if op.name == "stream.tensor.import"]
        if _name(argument.type) not in _SUPPLIED:
            if not imported or not (match := re.fullmatch(r"tensor<(\w+)>", imported[0])):
                return None
            shapes.append(match[1])
    return shapes


def as_passed(value: object) -> object:
    """What a planned call takes for one of the interpreter's values. None if it is left out."""
    if isinstance(value, np.generic):
        return float(value.item())
    return value if isinstance(value, int | Buffer | View) else None


def is_resident(value: object) -> bool:
    return isinstance(value, View) and isinstance(value.buffer.allocation, Resident)


def fetched(value: object) -> object:
    """A view in the host's memory."""
    if isinstance(value, View) and is_resident(value):
        return View(Allocator().wrap(value.buffer.data), value.type)
    return value


def argument_text(value: object) -> str | None:
    """Its shape or its number, or None if a call may leave it out."""
    if isinstance(value, View | Buffer):
        return str(value.type) if isinstance(value, View) else f"{value.byte_length}xi8"
    return f"{value!s}" if isinstance(value, int | np.generic) else None


def from_host(value: object, type: Attribute) -> object:
    """A scalar as a Python number. The interpreter holds every integer signed."""
    bits = integer_bits(type)
    if bits == 1:
        return bool(value)
    if isinstance(value, int) and str(type).startswith("ui"):
        return value % (1 << (bits or 0))
    return value.item() if isinstance(value, np.generic) else value
