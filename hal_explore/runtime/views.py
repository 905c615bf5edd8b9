"""Makes views of what users pass: arrays, DLPack tensors, text and files."""

from pathlib import Path
from typing import cast

import numpy as np
from numpy.typing import NDArray

from hal_explore.abi import packing, view_text
from hal_explore.abi.element_type import ElementType
from hal_explore.abi.encoding import Encoding, ViewType
from hal_explore.errors import Error
from hal_explore.limits import require_memory
from hal_explore.paths import as_path
from hal_explore.progress import working
from hal_explore.runtime import files
from hal_explore.runtime.buffer import Allocator, Buffer, View, unchecked_view

_BYTE = ElementType.parse("i8")


def as_view(value: object) -> View:
    """An input to a call: a view, an array or text."""
    if isinstance(value, View):
        return value
    return view_of_text(value) if isinstance(value, str) else view_of_array(as_array(value))


def as_array(value: object) -> NDArray[np.generic]:
    if isinstance(value, np.ma.MaskedArray):
        raise Error("a masked array has no buffer view", hint="use .filled(value)")
    if packing.is_array(value) or isinstance(value, np.generic | View):
        return np.asarray(cast(object, value))
    if hasattr(value, "__dlpack__"):
        try:
            return np.from_dlpack(value)  # pyright: ignore[reportArgumentType]
        except (BufferError, RuntimeError) as error:
            raise Error(f"cannot take this tensor through DLPack: {error}") from None
    hint = (
        "use BufferView.parse for text"
        if isinstance(value, str)
        else "say its type with np.array(values, np.float32)"
    )
    raise Error(f"expected an array or a BufferView, not {type(value).__name__}", hint=hint)


def view_of_array(
    values: NDArray[np.generic],
    element: ElementType | None = None,
    encoding: Encoding = Encoding.DENSE_ROW_MAJOR,
) -> View:
    """It shares the array's memory if that is dense row-major already."""
    natural = ElementType.from_dtype(values.dtype)
    if element is None:
        element = natural
    elif ElementType.from_dtype(element.dtype).signless != natural.signless:
        raise Error(
            f"an array of {values.dtype} does not hold {element}",
            hint=f"use .astype({element.dtype.name!r})",
        )
    type = ViewType(values.shape, element, encoding)
    if not packing.is_dense_already(values, element):
        require_memory(values.nbytes, "a dense copy of this array")
    return unchecked_view(View, Allocator().wrap(packing.pack(values, element)), type)


@working("Reading a view")
def view_of_text(text: str) -> View:
    parts = view_text.ViewText.split(text)
    if parts.path is not None:
        return view_of_file(as_path(parts.path), parts.type)
    assert parts.type is not None
    data = view_text.parse_contents(parts.contents, parts.type)
    buffer = Allocator().allocate(parts.type.byte_length if parts.type.is_dense else data.size)
    packing.repeat_into(buffer.data, data)
    return View(buffer, parts.type)


def view_of_file(path: Path, type: ViewType | None) -> View:
    data, found = files.read(path, type)
    return View(Allocator().wrap(data), found)


def view_of_bytes(buffer: Buffer, length: int | None = None) -> View:
    """A view of i8, of all the buffer or of its first `length` bytes."""
    return View(buffer, ViewType((buffer.byte_length if length is None else length,), _BYTE))


def host_copy(view: View) -> View:
    return View(Allocator().clone(view.buffer.read()[: view.byte_length]), view.type)
