"""What a type says about shapes and elements."""

import math
from functools import lru_cache
from typing import cast

from xdsl.dialects.builtin import (
    ComplexType,
    IndexType,
    IntegerType,
    MemRefType,
    TensorType,
    VectorType,
)
from xdsl.ir import Attribute

from hal_explore.abi.element_type import ElementType, Kind
from hal_explore.dialects.encoding_attributes import has_packed_storage
from hal_explore.errors import Error

MAX_VECTOR_ELEMENTS = 4096
_SHAPED = frozenset((TensorType, MemRefType, VectorType))
"""Classes are compared directly: passes ask about every value, and `isinstance` is slow on xDSL's."""


def is_tensor(type: Attribute) -> bool:
    return type.__class__ is TensorType


def is_memref(type: Attribute) -> bool:
    return type.__class__ is MemRefType


def is_vector(type: Attribute) -> bool:
    return type.__class__ is VectorType


def shape_of(type: Attribute) -> tuple[int, ...]:
    """The shape, with xDSL's `DYNAMIC_INDEX` for each `?`. A scalar's is empty."""
    if type.__class__ not in _SHAPED:
        return ()
    return tuple([extent.data for extent in cast("TensorType", type).shape.data])


def element_of(type: Attribute) -> Attribute:
    """The element type of a tensor, memref or vector. A scalar type is its own."""
    return cast("TensorType", type).element_type if type.__class__ in _SHAPED else type


def part_of(type: Attribute) -> Attribute | None:
    """The type of a complex number's two parts, and None for any other type."""
    return cast("ComplexType", type).element_type if type.__class__ is ComplexType else None


def integer_bits(type: Attribute) -> int | None:
    """The width of an integer or index, and None for any other type."""
    if type.__class__ is IntegerType:
        return cast("IntegerType", type).width.data
    return 64 if type.__class__ is IndexType else None


def stored_bits(type: Attribute) -> int | None:
    """The bits that one element of a tensor or memref takes. The element may be a vector."""
    element = element_of(type)
    stored = stored_type(element if is_vector(element) else type)
    return stored and stored.bits * math.prod(shape_of(element))


def stored_type(type: Attribute) -> ElementType | None:
    """How a shaped type's elements are stored in a buffer, if the HAL has a name for that."""
    element = element_of(type)
    if integer_bits(element) == 1 and has_packed_storage(type):
        return ElementType(Kind.INTEGER, 1)
    return _named(element)


@lru_cache(256)
def _named(element: Attribute) -> ElementType | None:
    try:
        return ElementType.parse(str(element))
    except Error:
        return None
