"""Encodings, and where the elements of a shape lie in memory.

The formulas take ints, or values whose operators build IR. So the runtime and the passes that
expand the HAL's ops share one definition of each.
"""

import math
import operator
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, Generic, SupportsIndex, TypeVar

import numpy as np

from hal_explore.abi.element_type import ElementType
from hal_explore.abi.storage import StorageLayout
from hal_explore.errors import Error, counted, suggest

MAX_RANK = 32
MAX_EXTENT = 2**62

Number = TypeVar("Number", bound=Any)
"""An int, or any value with an int's arithmetic. The latter's types live in higher layers."""


def linear_index(indices: Sequence[Number], shape: Sequence[Number]) -> Number | int:
    """The position of an element in row-major order."""
    position: Number | int = 0
    for index, extent in zip(indices, shape, strict=True):
        position = position * extent + index
    return position


def bytes_for(count: Number, bits: Number | int) -> Number:
    """The bytes that hold `count` elements of `bits` bits each."""
    if isinstance(bits, int) and bits % 8 == 0:
        return count * (bits // 8)
    return (count * bits + 7) // 8


def round_up(size: Number, alignment: int) -> Number:
    return (size + (alignment - 1)) // alignment * alignment


@dataclass(frozen=True)
class BoxSpan(Generic[Number]):
    """Where a box of elements lies in row-major order. It is contiguous if `spanned == elements`."""

    first: Number | int
    """The position of its first element."""
    elements: Number | int
    spanned: Number | int
    """The distance from its first element to just past its last."""


def box_span(
    indices: Sequence[Number], lengths: Sequence[Number], shape: Sequence[Number]
) -> BoxSpan[Number]:
    """The span of the box that starts at `indices` and has these `lengths`."""
    spanned = linear_index([length - 1 for length in lengths], shape) + 1
    return BoxSpan(linear_index(indices, shape), math.prod(lengths), spanned)


class Encoding(IntEnum):
    """How a view's elements are arranged in its bytes."""

    OPAQUE = 0
    DENSE_ROW_MAJOR = 1

    @staticmethod
    def parse(encoding: "str | int") -> "Encoding":
        """The encoding with this name or code."""
        for member in Encoding:
            if encoding in (member.value, str(member), member.name):
                return member
        hint = suggest(str(encoding), map(str, Encoding))
        raise Error(f"unknown encoding {encoding!r}", hint=hint)

    def __str__(self) -> str:
        return self.name.lower()


def integers(values: Iterable[SupportsIndex] | SupportsIndex, what: str) -> tuple[int, ...]:
    """A user's shape or index as a tuple of ints."""
    try:
        return tuple(map(operator.index, values if isinstance(values, Iterable) else [values]))
    except TypeError:
        raise Error(f"{what} must be integers, not {values!r:.60}") from None


def shaped_name(shape: Iterable[int | None], element_type: object) -> str:
    """A shape and an element type as MLIR writes them, such as `2x?xf32`."""
    return "x".join(
        [*("?" if extent is None else str(extent) for extent in shape), f"{element_type}"]
    )


@dataclass(frozen=True)
class ViewType:
    """The shape, element type and encoding of a buffer view."""

    shape: tuple[int, ...]
    element_type: ElementType
    encoding: Encoding = Encoding.DENSE_ROW_MAJOR
    layout: StorageLayout | None = None
    """The tiles or padding of an encoded tensor. To the HAL, its encoding is opaque."""

    @staticmethod
    def of_tensor(
        shape: Iterable[int], element_type: ElementType, layout: StorageLayout | None
    ) -> "ViewType":
        encoding = Encoding.OPAQUE if layout else Encoding.DENSE_ROW_MAJOR
        return ViewType(tuple(shape), element_type, encoding, layout)

    def __post_init__(self) -> None:
        if len(self.shape) > MAX_RANK:
            raise Error(f"rank {len(self.shape)} is over the limit of {MAX_RANK}")
        if any(extent < 0 for extent in self.shape):
            raise Error(f"the shape {self.shape} has a negative extent")
        if math.prod(filter(None, self.shape)) * self.element_type.bytes >= MAX_EXTENT:
            raise Error(f"the shape {self.shape} is too large to address")

    def __str__(self) -> str:
        return shaped_name(self.shape, self.element_type)

    @property
    def count(self) -> int:
        return math.prod(self.shape)

    @property
    def is_dense(self) -> bool:
        return self.encoding == Encoding.DENSE_ROW_MAJOR

    @property
    def is_located(self) -> bool:
        """Whether we know where the elements lie."""
        return self.encoding == Encoding.DENSE_ROW_MAJOR or self.layout is not None

    def require_dense(self, wanted: str) -> None:
        if self.layout:
            raise Error(
                f"a view of {self} {self.layout} has no {wanted}",
                hint="np.asarray(view) gives its elements in row-major order",
            )
        if not self.is_dense:
            raise Error(
                f"a view with {self.encoding} encoding has no {wanted}",
                hint="only dense_row_major says where the elements lie",
            )

    def require_located(self, wanted: str) -> None:
        if not self.is_located:
            self.require_dense(wanted)

    @property
    def storage(self) -> "ViewType":
        """The dense type of the same bytes, with any padding."""
        if self.layout is None:
            return self
        return ViewType(tuple(self.layout.storage_shape(self.shape)), self.element_type)

    def position(self, indices: Sequence[Number]) -> Number | int:
        """How many elements, of padding too, are stored before the one at these indices."""
        stored_at = self.layout.storage_index(indices) if self.layout else indices
        return linear_index(stored_at, self.storage.shape)

    @property
    def byte_length(self) -> int:
        if self.layout:
            return self.storage.byte_length
        self.require_dense("computed size")
        return bytes_for(self.count, self.element_type.bits)

    @property
    def bit_strides(self) -> tuple[int, ...]:
        self.require_dense("strides")
        bits = self.element_type.bits
        return tuple(math.prod(self.shape[axis + 1 :]) * bits for axis in range(len(self.shape)))

    def offset(self, indices: Sequence[int]) -> int:
        """The byte at which an element starts."""
        self.require_located("element offsets")
        self._check_box(indices, [1] * len(indices))
        return self._whole_bytes(self.position(indices), f"element {indices} starts")

    def range(self, indices: Sequence[int], lengths: Sequence[int]) -> tuple[int, int]:
        """The byte offset and length of a box of elements that lie next to each other."""
        first, count = self.positions(indices, lengths)
        if count == 0:
            return min(bytes_for(first, self.element_type.bits), self.byte_length), 0
        start = self._whole_bytes(first, "the range starts")
        # Nothing but padding follows the last element, so the last byte need not be full.
        at_end = first + count == self.storage.count
        end = self.byte_length if at_end else self._whole_bytes(first + count, "the range ends")
        return start, end - start

    def positions(self, indices: Sequence[int], lengths: Sequence[int]) -> tuple[int, int]:
        """The first position and the number of a box of elements that lie next to each other."""
        self.require_located("byte ranges")
        self._check_box(indices, lengths)
        span = self._span(indices, lengths)
        if span.elements and span.spanned != span.elements:
            rule = "after the first length over 1, a range must span whole dimensions"
            raise Error(
                f"the range at {indices} with lengths {lengths} is not contiguous: "
                f"its {counted(span.elements, 'element')} are spread over {span.spanned:,}",
                hint=f"the elements lie {self.layout}" if self.layout else rule,
            )
        return span.first, span.elements

    def _span(self, indices: Sequence[int], lengths: Sequence[int]) -> BoxSpan[int]:
        if self.layout is None:
            return box_span(indices, lengths, self.shape)
        # A position is a sum with one term for each dimension, and so are its extremes.
        first = last = 0
        for axis, (start, length) in enumerate(zip(indices, lengths, strict=True)):
            along = [np.zeros(1, np.int64)] * len(indices)
            along[axis] = start + np.arange(max(length, 1))
            terms = np.asarray(self.position(along))
            first, last = first + int(terms.min()), last + int(terms.max())
        return BoxSpan(first, math.prod(lengths), last - first + 1)

    def _check_box(self, indices: Sequence[int], lengths: Sequence[int]) -> None:
        for what, given in (("indices", indices), ("lengths", lengths)):
            if len(given) != len(self.shape):
                raise Error(f"{self} has rank {len(self.shape)}, but the {what} are {given}")
        for axis, (index, length) in enumerate(zip(indices, lengths, strict=True)):
            if index < 0 or length < 0 or index + length > self.shape[axis]:
                what = f"index {index}" if length == 1 else f"the range {index}:{index + length}"
                raise Error(f"{what} is out of bounds for dimension {axis} of {self}")

    def _whole_bytes(self, position: int, subject: str) -> int:
        byte, bit = divmod(position * self.element_type.bits, 8)
        if bit:
            raise Error(
                f"{subject} at bit {bit} of byte {byte}, not on a byte boundary",
                hint=f"{8 // self.element_type.bits} elements of {self.element_type} share a byte",
            )
        return byte
