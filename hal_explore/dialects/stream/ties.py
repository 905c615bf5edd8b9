"""Tied operands before memory is allocated, and whether an op on one overwrites it.

Until IREE has materialized copy-on-write, a resource is a value, and an op's tied result is a new one.
From then on the op updates its operand in place. The two are written alike.
"""

from collections.abc import Sequence
from enum import StrEnum
from typing import ClassVar
from weakref import WeakKeyDictionary

from xdsl.dialects.builtin import StringAttr
from xdsl.ir import Operation
from xdsl.irdl import IRDLOperation

from hal_explore.dialects.signatures import UNTIED
from hal_explore.dialects.stream.types import UNKNOWN_LIFETIME, ResourceType

COPY_ON_WRITE = "iree-stream-materialize-copy-on-write"
_MARK = "hal_explore.updates"


class UnallocatedOp(IRDLOperation):
    """A `stream` op that is gone once IREE has given each resource its place in memory."""

    IS_ON_TENSORS: ClassVar[bool] = False
    WRITES_TIED_OPERANDS: ClassVar[bool] = False

    @property
    def ties(self) -> Sequence[int]:
        """For each result, the place in `operands` of the one that it is tied to, or `UNTIED`."""
        return [UNTIED] * len(self.results)


class Updates(StrEnum):
    BY_VALUE = "by value"
    IN_PLACE = "in place"
    UNKNOWN = "unknown"


def mark_updates(function: Operation, updates: Updates) -> None:
    """Record what a log says of a function or an initializer."""
    function.attributes[_MARK] = StringAttr(updates.value)


_decided: WeakKeyDictionary[Operation, Updates] = WeakKeyDictionary()


def updates_in(function: Operation) -> Updates:
    if function not in _decided:
        _decided[function] = _decide(function)
    return _decided[function]


def _decide(function: Operation) -> Updates:
    ops = [op for op in function.walk() if isinstance(op, UnallocatedOp)]
    if any(op.IS_ON_TENSORS for op in ops):  # They are lowered before copy-on-write.
        return Updates.BY_VALUE
    if isinstance(mark := function.attributes.get(_MARK), StringAttr) and mark.data in [*Updates]:
        return Updates(mark.data)
    # Lifetimes are chosen after copy-on-write, and regions are formed after that.
    types = (type for op in ops for type in (*op.operand_types, *op.result_types))
    if any(op.regions for op in ops) or ResourceType(UNKNOWN_LIFETIME) not in types:
        return Updates.IN_PLACE
    return Updates.UNKNOWN
