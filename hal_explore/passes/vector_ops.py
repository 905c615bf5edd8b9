"""Builds ops of the `vector` dialect, for the passes that come before `kernel-lower-vectors`."""

import math
from collections.abc import Iterable, Sequence

from xdsl.dialects.builtin import ArrayAttr, BoolAttr, VectorType
from xdsl.ir import Attribute, SSAValue

from hal_explore.dialects.builder import Builder, Extent, Term
from hal_explore.dialects.registry import OPS
from hal_explore.dialects.shapes import element_of, is_tensor, is_vector, shape_of
from hal_explore.dialects.slices import integer_array, segmented
from hal_explore.dialects.upstream import vector
from hal_explore.passes.structured import empty


def size_of(value: SSAValue | Term) -> int:
    return math.prod(shape_of(value.type))


def reshaped(b: Builder, value: Term, shape: Sequence[int]) -> Term:
    """A scalar or vector as a vector of this shape."""
    type = VectorType(element_of(value.type), shape)
    if value.type == type:
        return value
    return b.op(
        "vector.shape_cast" if is_vector(value.type) else "vector.broadcast", value, type=type
    )


def flattened(b: Builder, value: Term) -> Term:
    return reshaped(b, value, [size_of(value)])


def typed_as(b: Builder, flat: Term, type: Attribute) -> Term:
    """The inverse of `flattened`, for a value that had this type."""
    if is_vector(type):
        return reshaped(b, flat, shape_of(type))
    return b.op("vector.extract", flat, type=type, static_position=integer_array([0]))


def shuffled(b: Builder, first: Term, second: Term, picks: Iterable[int]) -> Term:
    mask = list(picks)
    type = VectorType(element_of(first.type), [len(mask)])
    return b.op("vector.shuffle", first, second, type=type, mask=integer_array(mask))


def _whole(b: Builder, type: Attribute) -> tuple[list[SSAValue], dict[str, Attribute]]:
    """The indices and properties of a transfer of a whole tensor."""
    rank = len(shape_of(type))
    return [b.value(0)] * rank, {"in_bounds": ArrayAttr([BoolAttr.from_bool(True)] * rank)}


def as_vector(b: Builder, value: SSAValue) -> Term:
    """A static tensor as a vector. Any other value stays as it is."""
    if not is_tensor(value.type):
        return b.term(value)
    element = element_of(value.type)
    corner, properties = _whole(b, value.type)
    operands = [value, corner, b.value(0, element), None]
    types = [VectorType(element, shape_of(value.type))]
    return b.term(b.insert(segmented(vector.TransferReadOp, operands, properties, types)).vector)


def as_tensor(b: Builder, value: SSAValue, target: SSAValue | None = None) -> SSAValue:
    """A vector as a tensor, written over `target` if there is one. A tensor stays as it is."""
    if is_tensor(value.type):
        return value
    target = target or empty(b, shape_of(value.type), element_of(value.type))
    corner, properties = _whole(b, value.type)
    write = segmented(
        vector.TransferWriteOp, [value, target, corner, None], properties, [target.type]
    )
    return b.insert(write).results[0]


def load_vector(b: Builder, memory: SSAValue, at: Sequence[Extent], size: int) -> Term:
    """Neighbouring elements, by an op that is yet to be guarded."""
    type = VectorType(element_of(memory.type), [size])
    op = OPS["vector.load"].create(operands=[memory, *map(b.value, at)], result_types=[type])
    return b.term(b.insert(op).results[0])


def store_vector(b: Builder, value: Term, memory: SSAValue, at: Sequence[Extent]) -> None:
    b.insert(OPS["vector.store"].create(operands=[value.value, memory, *map(b.value, at)]))
