"""Between NumPy arrays and dense row-major bytes. Packed elements fill a byte from its low bits."""

from collections.abc import Sequence
from typing import TypeGuard, TypeVar

import numpy as np
from numpy.typing import NDArray

from hal_explore.abi.element_type import ElementType
from hal_explore.abi.encoding import ViewType, bytes_for
from hal_explore.abi.storage import StorageLayout

Bytes = NDArray[np.uint8]
_Element = TypeVar("_Element", bound=np.generic)


def is_array(value: object) -> TypeGuard[NDArray[np.generic]]:
    return isinstance(value, np.ndarray)


def is_dense_already(values: NDArray[np.generic], element_type: ElementType) -> bool:
    """Whether the array's own memory is its dense row-major form."""
    return values.flags.c_contiguous and values.dtype.isnative and not element_type.is_packed


def pack(values: NDArray[np.generic], element_type: ElementType) -> Bytes:
    """The bytes of an array: its own memory if it `is_dense_already`, otherwise a copy."""
    native = values.dtype if values.dtype.isnative else values.dtype.newbyteorder()
    data = np.ascontiguousarray(values, native).reshape(-1).view(np.uint8)
    if not element_type.is_packed:
        return data
    bits = element_type.bits
    packed = np.zeros(bytes_for(data.size, bits), np.uint8)
    for lane in range(8 // bits):
        fields = data[lane :: 8 // bits]
        packed[: fields.size] |= (fields & np.uint8(2**bits - 1)) << np.uint8(lane * bits)
    return packed


def unpack(data: Bytes, type: ViewType) -> NDArray[np.generic]:
    """The array that `data` holds. It shares that memory unless its elements are packed or tiled."""
    if type.layout:
        return from_storage(unpack(data, type.storage), type.layout, type.shape)
    type.require_dense("elements to read")
    data = data[: type.byte_length]
    bits = type.element_type.bits
    if type.element_type.is_packed:
        fields = data[:, None] >> np.arange(0, 8, bits, dtype=np.uint8)
        data = (fields & np.uint8(2**bits - 1)).reshape(-1)[: type.count]
    return data.view(type.element_type.dtype).reshape(type.shape)


def from_storage(
    storage: NDArray[_Element], layout: StorageLayout, shape: Sequence[int]
) -> NDArray[_Element]:
    """The elements of a tensor of this shape, out of its tiles."""
    return storage[_stored_at(layout, shape)]


def to_storage(values: NDArray[np.generic], layout: StorageLayout) -> NDArray[np.generic]:
    """An array's elements in their tiles, with zeros for padding."""
    storage = np.zeros(layout.storage_shape(values.shape), values.dtype)
    storage[_stored_at(layout, values.shape)] = values
    return storage


def _stored_at(layout: StorageLayout, shape: Sequence[int]) -> tuple[NDArray[np.int64], ...]:
    """The index that takes a tensor's elements from its storage."""
    return tuple(layout.storage_index(np.indices(shape, np.int64, sparse=True)))


def repeat_into(target: Bytes, pattern: Bytes) -> None:
    """Fill memory that is all zeros with copies of a pattern."""
    if target.size and pattern.any():
        whole = target.size // pattern.size * pattern.size
        target[:whole].reshape(-1, pattern.size)[:] = pattern
        target[whole:] = pattern[: target.size - whole]
