"""Between what users pass to a host function, or get from it, and what the interpreter holds."""

import numbers
from collections.abc import Collection, Generator, Sequence
from contextlib import contextmanager
from typing import cast

import numpy as np
from xdsl.dialects.builtin import DYNAMIC_INDEX, IntegerType, Signedness
from xdsl.ir import Attribute

from hal_explore.abi.element_type import ElementType
from hal_explore.abi.encoding import ViewType
from hal_explore.abi.packing import is_array, unpack
from hal_explore.analysis.program.argument_uses import RAW_BUFFERS
from hal_explore.dialects import vm
from hal_explore.dialects.hal.attributes import DeviceType
from hal_explore.dialects.hal.executable import Function
from hal_explore.dialects.hal.fence import FenceType
from hal_explore.dialects.hal.host_op import AllocatorType, BufferViewType
from hal_explore.dialects.origin import error_at
from hal_explore.dialects.shapes import integer_bits, is_tensor, shape_of, stored_type
from hal_explore.errors import Error, counted
from hal_explore.execution.value_semantics import buffer_of
from hal_explore.interpreter import scalars
from hal_explore.interpreter.values import HOST_DEVICE, HostValue, Scalar
from hal_explore.runtime.buffer import Allocator, Buffer, View
from hal_explore.runtime.memory import Resident
from hal_explore.runtime.views import as_array, as_view

_SUPPLIED: dict[type[Attribute], HostValue] = {
    AllocatorType: Allocator(),
    DeviceType: HOST_DEVICE,
    FenceType: None,
}
"""What a call is given for each type of argument that may be left out."""


def to_host(function: Function, arguments: Sequence[object]) -> list[HostValue]:
    passed, values = by_position(function, arguments), list[HostValue]()
    for number, wanted in enumerate(_input_types(function)):
        try:
            is_given = number in passed
            values.append(_convert(passed[number], wanted) if is_given else _SUPPLIED[type(wanted)])
        except Error as error:
            raise error_at(function, f"argument {number}: {error.message}", error.hint) from None
    return values


def by_position(function: Function, arguments: Sequence[object]) -> dict[int, object]:
    """The caller's arguments by their numbers, which skip any allocator or fence that is left out."""
    types = _input_types(function)
    if len(arguments) == len(types):
        return dict(enumerate(arguments))
    needed = {
        number: wanted for number, wanted in enumerate(types) if type(wanted) not in _SUPPLIED
    }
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
    given: Sequence[HostValue],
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


def _convert(value: object, wanted: Attribute) -> HostValue:
    if type(wanted) in _SUPPLIED:
        if not isinstance(value, type(_SUPPLIED[type(wanted)])):
            raise Error(f"expected a {wanted}, not {value!r:.40}", hint="leave it out")
        return cast(HostValue, value)
    if isinstance(wanted, RAW_BUFFERS):
        if isinstance(value, Buffer):
            return value
        if isinstance(value, bytes | bytearray):
            return Allocator().wrap(value)
        return as_view(value).buffer
    if is_tensor(wanted):
        _check_tensor(view := as_view(value), wanted)
        return view
    return as_view(value) if isinstance(wanted, BufferViewType) else _scalar(value, wanted)


def _check_tensor(view: View, type: Attribute) -> None:
    view.type.require_dense("tensor")
    shape, element = shape_of(type), stored_type(type)
    fits = len(shape) == len(view.type.shape) and all(
        wanted in (DYNAMIC_INDEX, given)
        for wanted, given in zip(shape, view.type.shape, strict=True)
    )
    if not fits or element is None or element.signless != view.type.element_type.signless:
        raise Error(f"expected {type}, not {view.type}")


def _scalar(value: object, type: Attribute) -> Scalar:
    if isinstance(value, str | View | np.generic) or is_array(value):
        is_bare_number = isinstance(value, str) and "=" not in value
        view = as_view(f"{type}={value}" if is_bare_number else cast(object, value))
        value = view if view.type.shape else np.asarray(view).item()
    if bits := integer_bits(type):
        if not isinstance(value, numbers.Integral):
            raise Error(f"expected an integer for {type}, not {_shown(value)}")
        if not -(1 << bits - 1) <= int(value) < 1 << bits:
            raise Error(f"{value} does not fit in {type}")
        return scalars.scalar(int(value), type)
    if not isinstance(value, numbers.Real):
        raise Error(f"expected a number for {type}, not {_shown(value)}")
    try:
        return scalars.scalar(float(value), type)
    except OverflowError:
        raise Error(f"this number is too large for {type}") from None


def _shown(value: object) -> str:
    return f"a view of {value.type}" if isinstance(value, View) else f"{value!r:.40}"


def may_be_left_out(argument_type: Attribute) -> bool:
    return type(argument_type) in _SUPPLIED


def as_passed(value: HostValue) -> object:
    """What a planned call takes for one of the interpreter's values. None if it is left out."""
    if isinstance(value, np.generic):
        return float(value.item())
    return value if isinstance(value, int | Buffer | View) else None


def is_resident(value: HostValue) -> bool:
    return isinstance(value, View) and isinstance(value.buffer.allocation, Resident)


def fetched(value: HostValue) -> HostValue:
    """A view in the host's memory."""
    if isinstance(value, View) and is_resident(value):
        return View(Allocator().wrap(value.buffer.data), value.type)
    return value


def argument_text(value: HostValue) -> str | None:
    """Its shape or its number, or None if a call may leave it out."""
    if isinstance(value, View | Buffer):
        return str(value.type) if isinstance(value, View) else f"{value.byte_length}xi8"
    return f"{value!s}" if isinstance(value, int | np.generic) else None


def from_host(value: HostValue, type: Attribute) -> object:
    """A scalar as a Python number. The interpreter holds every integer signed."""
    bits = integer_bits(type)
    if bits == 1:
        return bool(value)
    is_unsigned = (
        isinstance(type, IntegerType)
        and cast(IntegerType, type).signedness.data == Signedness.UNSIGNED
    )
    if isinstance(value, int) and is_unsigned:
        return value % (1 << (bits or 0))
    return value.item() if isinstance(value, np.generic) else value
