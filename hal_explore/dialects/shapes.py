"""What a type says about shapes and elements."""

import math
from typing import Any, cast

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
from hal_explore.abi.encoding import ViewType
from hal_explore.errors import Error

MAX_VECTOR_ELEMENTS = 4096
_SHAPED = (TensorType, MemRefType, VectorType)


def is_tensor(type: Attribute) -> bool:
    return isinstance(type, TensorType)


def is_memref(type: Attribute) -> bool:
    return isinstance(type, MemRefType)


def is_vector(type: Attribute) -> bool:
    return isinstance(type, VectorType)


def shape_of(type: Attribute) -> tuple[int, ...]:
    """The shape, with xDSL's `DYNAMIC_INDEX` for each `?`. A scalar's is empty."""
    return cast(TensorType[Attribute], type).get_shape() if isinstance(type, _SHAPED) else ()


def element_of(type: Attribute) -> Attribute:
    return cast(TensorType[Attribute], type).element_type if isinstance(type, _SHAPED) else type


def part_of(type: Attribute) -> Attribute | None:
    """The type of a complex number's two parts, and None for any other type."""
    return cast(ComplexType[Any], type).element_type if isinstance(type, ComplexType) else None


def integer_bits(type: Attribute) -> int | None:
    """The width of an integer or index, and None for any other type."""
    if isinstance(type, IntegerType):
        return cast(IntegerType[Any], type).width.data
    return 64 if isinstance(type, IndexType) else None


def tensor_text(type: ViewType) -> str:
    """The tensor type of a view, which must not be packed. Integers are signed, as a `.npy` file's are to IREE."""
    element = type.element_type.signless
    name = f"complex<f{element.bits // 2}>" if element.kind == Kind.COMPLEX else element
    name = f"s{name}" if element.dtype.kind == "i" else name
    return f"tensor<{''.join(f'{each}x' for each in type.shape)}{name}>"


def stored_bits(type: Attribute) -> int | None:
    """The bits that one element of a tensor or memref takes. The element may be a vector."""
    element = element_of(type)
    stored = stored_type(element if is_vector(element) else type)
    return stored and stored.bits * math.prod(shape_of(element))


def stored_type(type: Attribute) -> ElementType | None:
    """How a shaped type's elements are stored in a buffer, if the HAL has a name for that."""
    element, encoding = element_of(type), getattr(type, "encoding", "")
    if integer_bits(element) == 1 and "packed_storage" in str(encoding):
        return ElementType(Kind.INTEGER, 1)
    try:
        return ElementType.parse(str(element))
    except Error:
        return None
