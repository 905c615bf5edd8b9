"""Checks the values of the ops that are read from their text, whose types no verifier has seen."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from xdsl.dialects.builtin import AnyFloat
from xdsl.ir import Attribute, Operation, SSAValue

from hal_explore.dialects.forms import Form
from hal_explore.dialects.shapes import integer_bits
from hal_explore.errors import Error, counted
from hal_explore.host.commands import Fence
from hal_explore.runtime.buffer import Buffer, View

Read = Callable[[SSAValue], Any]
_KINDS: dict[str, Any] = {
    "an integer": int,
    "a number": int | np.generic,
    "a resource": Buffer,
    "a buffer or a view": Buffer | View,
    "a view": View,
    "a fence": Fence | None,
}
_TYPES: dict[str, Any] = {"!hal.buffer_view": View | None, "!hal.buffer": Buffer | None}
_ROLES = {
    **dict.fromkeys(("size", "offset", "start", "dims", "workload", "constants"), "an integer"),
    **dict.fromkeys(("index", "alignment", "util.align value"), "an integer"),
    **dict.fromkeys(("util.range.min values", "util.range.max values"), "an integer"),
    **dict.fromkeys(("stream.cmd.fill value", "stream.resource.store value"), "a number"),
    **dict.fromkeys(("resource", "resources", "source"), "a resource"),
    "stream.tensor.import source": "a buffer or a view",
    "fence": "a fence",
    **dict.fromkeys(("actual", "expected"), "a view"),
}
"""What each part of a form must be, in one op or in all."""


def checked(value: SSAValue, wanted: str, read: Read) -> Any:
    if not isinstance(found := read(value), _KINDS[wanted]):
        name = f"%{value.name_hint}" if value.name_hint else "an operand"
        raise Error(f"{name} is of type {value.type}, where this op takes {wanted}")
    return found


def check_operands(form: Form, read: Read) -> None:
    for part in form.parts:
        if wanted := _ROLES.get(f"{form.op.name} {part}") or _ROLES.get(part):
            for each in form.operands(part):
                checked(each, wanted, read)


def _kind_of(type: Attribute) -> Any:
    if integer_bits(type):
        return int
    return np.generic if isinstance(type, AnyFloat) else _TYPES.get(str(type), object)


def checked_results(op: Operation, values: Sequence[Any]) -> Sequence[Any]:
    """The reader takes the type of such an op's result from its uses, which may be wrong."""
    if len(values) != len(op.results):
        raise Error(f"this op has {counted(len(values), 'result')}, not {len(op.results)}")
    for result, value in zip(op.results, values, strict=True):
        if not isinstance(value, _kind_of(result.type)):
            raise Error(f"its result is used as {result.type}, which it is not")
    return values
