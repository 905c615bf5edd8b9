"""`BufferView`: a buffer with a shape, an element type and an encoding."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from hal_explore.abi import view_text
from hal_explore.abi.element_type import ElementType
from hal_explore.abi.encoding import Encoding, ViewType, integers
from hal_explore.abi.memory import BufferUsage, MemoryType
from hal_explore.api.display import Shown
from hal_explore.errors import Error
from hal_explore.limits import require_memory
from hal_explore.paths import as_path
from hal_explore.progress import working
from hal_explore.runtime import files
from hal_explore.runtime.buffer import (
    ANY_USAGE,
    HOST_MEMORY,
    Allocator,
    Buffer,
    View,
    unchecked_view,
)
from hal_explore.runtime.views import as_array, view_of_array, view_of_file, view_of_text

if TYPE_CHECKING:
    from hal_explore.views.live.panel import Explorer

Shape = Iterable[int] | int
TypeName = ElementType | str | int
EncodingName = Encoding | str | int

_DENSE = Encoding.DENSE_ROW_MAJOR
_TEXT_BYTES_PER_ELEMENT = 200


class BufferView(Shown, View):
    """A buffer with a shape, an element type and an encoding. `np.asarray(view)` gives its elements.

    Args:
        array: A NumPy array or DLPack tensor. Its memory is shared if it is dense row-major
            already, and copied otherwise.
        element_type: Chooses between the types that one NumPy type can hold, such as "si32" for
            int32 or "i1_packed" for bool. It converts nothing.
        encoding: Dense row-major by default.

    Example:
        >>> view = hx.BufferView.parse("2x2xf32=[1 2][3 4]")
        >>> view.offset((1, 0)), view.range((1, 0), (1, 2))
        (8, (8, 8))
    """

    def __init__(
        self,
        array: object,
        element_type: TypeName | None = None,
        encoding: EncodingName | None = None,
    ) -> None:
        if isinstance(array, View) and element_type is None:
            type = array.type
            if encoding is not None:
                type = ViewType(type.shape, type.element_type, Encoding.parse(encoding))
            super().__init__(array.buffer, type)
            return
        values = as_array(array)
        element = None if element_type is None else _element(element_type)
        view = view_of_array(
            values, element, Encoding.parse(_DENSE if encoding is None else encoding)
        )
        self.buffer, self.type = view.buffer, view.type

    @classmethod
    def of(cls, buffer: Buffer, type: ViewType) -> "BufferView":
        """`from_buffer`, for a shape, element type and encoding that come as one, such as another view's `.type`."""
        return public_view(View(buffer, type))

    @classmethod
    def from_buffer(
        cls, buffer: Buffer, shape: Shape, element_type: TypeName, encoding: EncodingName = _DENSE
    ) -> "BufferView":
        """A view of the start of a buffer. `Allocator` wraps or clones memory to make one."""
        if not isinstance(buffer, Buffer):  # pyright: ignore[reportUnnecessaryIsInstance]
            raise Error(
                f"expected a Buffer, not {type(buffer).__name__}",
                hint="make one with hx.Allocator().wrap(data)",
            )
        return cls.of(buffer, _view_type(shape, element_type, encoding))

    @classmethod
    def allocate(
        cls,
        shape: Shape,
        element_type: TypeName,
        encoding: EncodingName = _DENSE,
        memory_type: MemoryType = HOST_MEMORY,
        usage: BufferUsage = ANY_USAGE,
    ) -> "BufferView":
        """A view of a new buffer of zeros."""
        type = _view_type(shape, element_type, encoding)
        return cls.of(Allocator().allocate(type.byte_length, memory_type, usage), type)

    @classmethod
    def parse(cls, text: str) -> "BufferView":
        """Read `iree-run-module`'s text: `2x2xf32=[1 2][3 4]`, `4xi32=0`, `@a.npy`, `4xf32=@a.bin`."""
        if not isinstance(text, str):  # pyright: ignore[reportUnnecessaryIsInstance]
            raise Error(f"expected text such as '2xf32=1 2', not {type(text).__name__}")
        return public_view(view_of_text(text))

    @classmethod
    def load(cls, path: str | os.PathLike[str], type: str | None = None) -> "BufferView":
        """Read a `.npy` file or, given a `type` such as "2x3xf32", a file of raw bytes."""
        wanted = None if type is None else view_text.parse_view_type(type)
        return public_view(view_of_file(as_path(path), wanted))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a `.npy` file if the name ends so, and the raw bytes otherwise."""
        files.write(as_path(path), self.type, self.buffer.read()[: self.byte_length])

    @property
    def shape(self) -> tuple[int, ...]:
        """The extent of each dimension."""
        return self.type.shape

    @property
    def element_type(self) -> ElementType:
        """The type of each element."""
        return self.type.element_type

    @property
    def encoding(self) -> Encoding:
        """How the elements are arranged in the buffer."""
        return self.type.encoding

    @property
    def storage(self) -> "BufferView":
        """The same bytes as a dense view: for a tiled tensor, its tiles with their padding."""
        return self.of(self.buffer, self.type.storage)

    def offset(self, indices: Shape) -> int:
        """The byte at which an element starts, counted from the start of the view."""
        return self.type.offset(integers(indices, "indices"))

    def range(self, indices: Shape, lengths: Shape) -> tuple[int, int]:
        """The byte offset and length of the elements from `indices` on, which must be contiguous."""
        return self.type.range(integers(indices, "indices"), integers(lengths, "lengths"))

    def subview(self, indices: Shape, lengths: Shape) -> "BufferView":
        """A view of a `range`, which shares this one's memory."""
        if self.type.layout:
            self.type.require_dense("subviews")
        shape = integers(lengths, "lengths")
        return self.of(
            self.buffer.subspan(*self.range(indices, shape)), replace(self.type, shape=shape)
        )

    def reshape(self, *shape: Shape) -> "BufferView":
        """The same elements in another shape. One extent may be -1."""
        if self.type.layout:
            self.type.require_dense("other shape")
        extents = [extent for part in shape for extent in integers(part, "extents")]
        known = int(np.prod([extent for extent in extents if extent != -1], dtype=object))
        if extents.count(-1) == 1 and known > 0:
            extents[extents.index(-1)] = self.type.count // known
        type = replace(self.type, shape=tuple(extents))
        if type.count != self.type.count:
            raise Error(
                f"cannot reshape {self.type} to {type}: they have {self.type.count:,} and {type.count:,} elements"
            )
        return self.of(self.buffer, type)

    def __dlpack__(self, **options: object) -> object:
        if self.element_type.is_packed or self.element_type.dtype.isbuiltin != 1:
            raise BufferError(
                f"NumPy's DLPack has no type for {self.element_type}; use np.asarray(view)"
            )
        return cast(Any, np.asarray(self)).__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return np.empty(0).__dlpack_device__()

    @working("Printing a view")
    def __str__(self) -> str:
        require_memory(
            min(self.type.count, 8 * self.byte_length) * _TEXT_BYTES_PER_ELEMENT,
            "the text of this view",
        )
        return view_text.format_view(self.type, self.buffer.read())

    def __repr__(self) -> str:
        from hal_explore.views.buffer_view import view_text

        return view_text(self.type, self.buffer)

    def _html(self) -> str:
        from hal_explore.views.buffer_view import view_picture

        return view_picture(self.type, self.buffer).html

    def explore(self) -> "Explorer":
        """A widget that ties each element to its bytes, and shows the byte range of a slice."""
        from hal_explore.views.live.buffer_view import explore_view

        return explore_view(self.type, self.buffer)


def _element(name: TypeName) -> ElementType:
    return ElementType.from_code(name) if isinstance(name, int) else ElementType.parse(name)


def _view_type(shape: Shape, element_type: TypeName, encoding: EncodingName) -> ViewType:
    return ViewType(integers(shape, "extents"), _element(element_type), Encoding.parse(encoding))


def as_public(value: object) -> object:
    """A view as a `BufferView`, and anything else as it is."""
    return public_view(value) if isinstance(value, View) else value


def public_view(view: View) -> BufferView:
    return unchecked_view(BufferView, view.buffer, view.type)


def one_or_tuple(views: Sequence[View]) -> BufferView | tuple[BufferView, ...]:
    """What a call of an export returns."""
    return public_view(views[0]) if len(views) == 1 else tuple(map(public_view, views))
