"""`BufferView`: a buffer with a shape, an element type and an encoding."""

import os
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import NDArray

from hal_explore.abi import packing, view_text
from hal_explore.abi.element_type import ElementType
from hal_explore.abi.encoding import Encoding, ViewType, integers
from hal_explore.abi.memory import BufferUsage, MemoryType
from hal_explore.api.display import Shown
from hal_explore.errors import Error
from hal_explore.limits import require_memory
from hal_explore.paths import as_path
from hal_explore.progress import working
from hal_explore.runtime import files
from hal_explore.runtime.buffer import ANY_USAGE, HOST_MEMORY, Allocator, Buffer, View
from hal_explore.runtime.memory import Resident

if TYPE_CHECKING:
    from hal_explore.views.live.panel import Explorer

Shape = Iterable[int] | int
TypeName = ElementType | str | int
EncodingName = Encoding | str | int

_DENSE = Encoding.DENSE_ROW_MAJOR
_TEXT_BYTES_PER_ELEMENT = 200


class BufferView(Shown):
    """A buffer with a shape, an element type and an encoding.

    `BufferView(array)` shares the memory of a NumPy array or DLPack tensor where it is already
    dense row-major, and copies it otherwise. `np.asarray(view)` goes back.

    >>> view = BufferView.parse("2x2xf32=[1 2][3 4]")
    >>> view.offset((1, 0)), view.range((1, 0), (1, 2))
    (8, (8, 8))

    `element_type` chooses between the types that one NumPy type can hold, such as "si32" for
    int32 or "i1_packed" for bool. It converts nothing.
    """

    buffer: Buffer
    type: ViewType

    def __init__(
        self, array: Any, element_type: TypeName | None = None, encoding: EncodingName | None = None
    ) -> None:
        if isinstance(array, BufferView) and element_type is None:
            type = replace(
                array.type,
                encoding=Encoding.parse(array.encoding if encoding is None else encoding),
            )
            self.buffer, self.type = View(array.buffer, type).buffer, type
            return
        values = as_array(array)
        element = natural = ElementType.from_dtype(values.dtype)
        if (
            element_type is not None
            and ElementType.from_dtype((element := _element(element_type)).dtype).signless
            != natural.signless
        ):
            raise Error(
                f"an array of {values.dtype} does not hold {element}",
                hint=f"use .astype({element.dtype.name!r})",
            )
        self.type = ViewType(
            values.shape, element, Encoding.parse(_DENSE if encoding is None else encoding)
        )
        if not packing.is_dense_already(values, element):
            require_memory(values.nbytes, "a dense copy of this array")
        self.buffer = Allocator().wrap(packing.pack(values, element))

    @classmethod
    def of(cls, buffer: Buffer, type: ViewType) -> "BufferView":
        """`from_buffer`, for a shape, element type and encoding that come as one."""
        View(buffer, type)
        return cls.unchecked(buffer, type)

    @classmethod
    def unchecked(cls, buffer: Buffer, type: ViewType) -> "BufferView":
        """For tools: `of`, where the buffer is known to be large enough."""
        view = cls.__new__(cls)
        view.buffer, view.type = buffer, type
        return view

    @cached_property
    def signature(self) -> str:
        """For tools: all that a call may depend on, but for its contents and its address."""
        buffer, held = self.buffer, self.buffer.allocation
        where = (id(held.owner.device), buffer.address % 16) if isinstance(held, Resident) else ()
        rules = buffer.byte_length, int(buffer.memory_type), int(buffer.usage), int(buffer.access)
        return f"{self.type} {int(self.encoding.value)} {rules} {where}"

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
    @working("Reading a view")
    def parse(cls, text: str) -> "BufferView":
        """Read `iree-run-module`'s text: `2x2xf32=[1 2][3 4]`, `4xi32=0`, `@a.npy`, `4xf32=@a.bin`."""
        if not isinstance(text, str):  # pyright: ignore[reportUnnecessaryIsInstance]
            raise Error(f"expected text such as '2xf32=1 2', not {type(text).__name__}")
        parts = view_text.ViewText.split(text)
        if parts.path is not None:
            return cls._from_file(as_path(parts.path), parts.type)
        assert parts.type is not None
        data = view_text.parse_contents(parts.contents, parts.type)
        buffer = Allocator().allocate(parts.type.byte_length if parts.type.is_dense else data.size)
        packing.repeat_into(buffer.data, data)
        return cls.of(buffer, parts.type)

    @classmethod
    def load(cls, path: str | os.PathLike[str], type: str | None = None) -> "BufferView":
        """Read a `.npy` file or, given a `type` such as "2x3xf32", a file of raw bytes."""
        return cls._from_file(
            as_path(path), None if type is None else view_text.parse_view_type(type)
        )

    @classmethod
    def _from_file(cls, path: Path, type: ViewType | None) -> "BufferView":
        data, found = files.read(path, type)
        return cls.of(Allocator().wrap(data), found)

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
    def byte_length(self) -> int:
        """The bytes of the elements. An opaque encoding has no computed size, so it has all its buffer's."""
        return View(self.buffer, self.type).byte_length

    def offset(self, indices: Shape) -> int:
        """The byte at which an element starts, counted from the start of the view."""
        return self.type.offset(integers(indices, "indices"))

    def range(self, indices: Shape, lengths: Shape) -> tuple[int, int]:
        """The byte offset and length of the elements from `indices` on, which must be contiguous."""
        return self.type.range(integers(indices, "indices"), integers(lengths, "lengths"))

    def subview(self, indices: Shape, lengths: Shape) -> "BufferView":
        """A view of a `range`, which shares this one's memory."""
        shape = integers(lengths, "lengths")
        return self.of(
            self.buffer.subspan(*self.range(indices, shape)), replace(self.type, shape=shape)
        )

    def reshape(self, *shape: Shape) -> "BufferView":
        """The same elements in another shape. One extent may be -1."""
        extents = [extent for each in shape for extent in integers(each, "extents")]
        known = int(np.prod([each for each in extents if each != -1], dtype=object))
        if extents.count(-1) == 1 and known > 0:
            extents[extents.index(-1)] = self.type.count // known
        type = replace(self.type, shape=tuple(extents))
        if type.count != self.type.count:
            raise Error(
                f"cannot reshape {self.type} to {type}: they have {self.type.count:,} and {type.count:,} elements"
            )
        return self.of(self.buffer, type)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False and not self.buffer.memory_type & MemoryType.HOST_VISIBLE:
            raise ValueError("the host cannot see this view's memory, so this needs a copy")
        if self.element_type.is_packed:
            if copy is False:
                raise ValueError(
                    f"NumPy gives each {self.element_type} a whole byte, so this needs a copy"
                )
            require_memory(2 * self.type.count, "unpacking this view")
        return np.array(packing.unpack(self.buffer.read(), self.type), dtype, copy=copy)

    def __dlpack__(self, **options: Any) -> Any:
        if self.element_type.is_packed or self.element_type.dtype.isbuiltin != 1:
            raise BufferError(
                f"NumPy's DLPack has no type for {self.element_type}; use np.asarray(view)"
            )
        return np.asarray(self).__dlpack__(**options)

    def __dlpack_device__(self) -> Any:
        return np.empty(0).__dlpack_device__()

    def __bytes__(self) -> bytes:
        return self.buffer.read()[: self.byte_length].tobytes()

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


def as_array(value: Any) -> NDArray[Any]:
    if isinstance(value, np.ma.MaskedArray):
        raise Error("a masked array has no buffer view", hint="use .filled(value)")
    if packing.is_array(value) or isinstance(value, np.generic | BufferView):
        return np.asarray(cast(Any, value))
    if hasattr(value, "__dlpack__"):
        try:
            return np.from_dlpack(value)
        except (BufferError, RuntimeError) as error:
            raise Error(f"cannot take this tensor through DLPack: {error}") from None
    hint = (
        "use BufferView.parse for text"
        if isinstance(value, str)
        else "say its type with np.array(values, np.float32)"
    )
    raise Error(f"expected an array or a BufferView, not {type(value).__name__}", hint=hint)


def as_view(value: Any) -> BufferView:
    """An input to a call: a view, an array or text."""
    if isinstance(value, BufferView):
        return value
    return BufferView.parse(value) if isinstance(value, str) else BufferView(value)
