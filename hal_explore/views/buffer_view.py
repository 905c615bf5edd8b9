"""A buffer view: its logical grid above its linear bytes. Only the window on show is ever read."""

import itertools
import math
import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from markupsafe import Markup

from hal_explore.abi.element_text import format_elements
from hal_explore.abi.element_type import BITS_MASK, KIND_SHIFT, ElementType
from hal_explore.abi.encoding import ViewType
from hal_explore.abi.memory import flag_names
from hal_explore.abi.packing import Bytes, unpack
from hal_explore.abi.view_text import nested
from hal_explore.errors import counted
from hal_explore.runtime.buffer import Buffer
from hal_explore.runtime.memory import on_host
from hal_explore.views.html import (
    LINE,
    MONO,
    MUTED,
    SMALL,
    WARNING,
    Child,
    Picture,
    binding_colour,
    div,
    frame,
    join,
    note,
    size_text,
    span,
    tint,
)

Index = tuple[int, ...]
_Box = tuple[Index, Index]
"""A first index and lengths."""
_ROWS, _ROW_BYTES, _PLANES = 8, 32, 4
"""The size of the window."""
_MOST_CELLS = 96
_MOST_PADDING = 4
"""How far past the end of a dimension its padding is shown."""
_TEXT_CELLS = 64
_OPAQUE_BYTES = 64
_CELL = f"{MONO}display:inline-block;text-align:center;white-space:nowrap;overflow:hidden;vertical-align:top;"


def _peek(buffer: Buffer, offset: int, most: int) -> Bytes:
    """Read at most `most` bytes, so that a large device buffer is not copied to the host."""
    return on_host(buffer.memory[offset : offset + most])


def window_shape(type: ViewType, cells: int = _MOST_CELLS) -> Index:
    """How many elements along each dimension are shown at once."""
    shape = type.shape
    columns = min(max(_ROW_BYTES // type.element_type.bytes, 4), 16)
    limits = (
        [*[_PLANES] * len(shape), _ROWS, columns][-len(shape) :]
        if len(shape) > 1
        else [cells // 3] * len(shape)
    )
    window: list[int] = []
    for extent, limit in reversed(list(zip(shape, limits, strict=True))):
        window.insert(0, min(extent, limit, max(cells // max(math.prod(window), 1), 1)))
    return tuple(window)


@dataclass(frozen=True)
class Window:
    """The box of elements that is shown: `shape` of them, from the index `start`."""

    type: ViewType
    buffer: Buffer | None
    """Without one, there are no values, and the picture shows only where the elements lie."""
    start: Index
    shape: Index

    def rows(self) -> Iterator[list[Index]]:
        """The indices in the window, as one list for each row of the last dimension."""
        ranges = [
            range(a, min(a + n, extent))
            for a, n, extent in zip(self.start, self.shape, self.type.shape, strict=True)
        ]
        for outer in itertools.product(*ranges[:-1]) if self.type.count else ():
            yield [(*outer, last) for last in ranges[-1]] if ranges else [()]

    def position(self, index: Index) -> int:
        return self.type.position(index)

    def padding(self) -> list[int]:
        """The positions of the padding in the window's rows and columns, up to `_MOST_CELLS`."""
        if (layout := self.type.layout) is None:
            return []
        last = layout.tensor_index([extent - 1 for extent in self.type.storage.shape])
        ranges = [
            range(a, a + n if a + n < extent else min(end + 1, extent + _MOST_PADDING))
            for a, n, extent, end in zip(self.start, self.shape, self.type.shape, last, strict=True)
        ]
        outside = (
            self.position(index)
            for index in itertools.product(*ranges)
            if any(map(operator.ge, index, self.type.shape))
        )
        return sorted(outside)[:_MOST_CELLS]

    def words(self, row: Sequence[Index]) -> list[str]:
        if self.buffer is None:
            return [str(self.position(index)) for index in row]
        runs = [[index] for index in row] if self.type.layout else [row]
        return [word for run in runs for word in self._neighbours(self.buffer, run)]

    def _neighbours(self, buffer: Buffer, run: Sequence[Index]) -> list[str]:
        element = self.type.element_type
        first, skipped = divmod(self.position(run[0]) * element.bits, 8)
        skipped //= element.bits
        part = ViewType((skipped + len(run),), element)
        values = unpack(_peek(buffer, first, part.byte_length), part)[skipped:]
        return format_elements(values, element)


def first_window(type: ViewType, buffer: Buffer | None, cells: int = _MOST_CELLS) -> Window:
    return Window(type, buffer, (0,) * len(type.shape), window_shape(type, cells))


def _brief(word: str, element: ElementType) -> str:
    """Shorten a long float to four significant digits, to fit a cell of the grid."""
    try:
        return (
            word
            if len(word) <= 7 or not element.is_float or word.lstrip("-").isdigit()
            else f"{float(word):.4g}"
        )
    except ValueError:
        return word


def view_text(type: ViewType, buffer: Buffer) -> str:
    """The abridged text that `repr(view)` gives. `str(view)` has every element."""
    if not type.is_located:
        shown = _peek(buffer, 0, 16).tobytes().hex(" ")
        size = counted(buffer.byte_length, "byte")
        more = " ..." if buffer.byte_length > 16 else ""
        return f"{type} with {type.encoding} encoding: {size}, {shown}{more}"
    whole = Window(type, buffer, (0,) * len(type.shape), type.shape)
    window = whole if type.count <= _TEXT_CELLS else first_window(type, buffer, _TEXT_CELLS // 2)
    words = [word for row in window.rows() for word in window.words(row)]
    how = f" {type.layout}" if type.layout else ""
    if window is whole or not words:
        return f"{type}={nested(words, type.shape)}{how}"
    shape = window.shape
    words = [_brief(word, type.element_type) for word in words]
    if shape[-1] < type.shape[-1]:
        for row_end in range(shape[-1] - 1, len(words), shape[-1]):
            words[row_end] += " ..."
    more_rows = "..." if shape[:-1] != type.shape[:-1] else ""
    return f"{type}={nested(words, shape)}{more_rows}{how}"


def _colour(index: Index) -> str:
    """An element's colour, which is its row's, in the grid and among the bytes alike."""
    return binding_colour(sum(index[-2:-1]))


def _marks(window: Window, index: Index) -> dict[str, str]:
    return {
        "data_cell": ",".join(map(str, index)),
        "title": f"{list(index)} is element {window.position(index):,}",
    }


def _paint(index: Index, selected: bool) -> str:
    return f"background-color:{tint(_colour(index), 0.55 if selected else 0.15)};"


def _is_selected(index: Index, box: _Box | None) -> bool:
    return box is not None and all(a <= i < a + n for i, a, n in zip(index, *box, strict=True))


def _grid(window: Window, box: _Box | None) -> Markup:
    rows = [(row, window.words(row)) for row in window.rows()]
    longest = max(
        (len(_brief(word, window.type.element_type)) for _, words in rows for word in words),
        default=1,
    )
    labels = max((len(str(index[-1])) for row, _ in rows for index in row if index), default=1)
    cell = f"{_CELL}width:{max(longest, labels, 3) * 0.62 + 0.9:.1f}em;margin:0 2px 2px 0;"
    digits = max(len(str(row[0][-2:-1])) for row, _ in rows)
    label = f"{_CELL}{MUTED}text-align:right;padding-right:6px;width:{digits * 0.62:.1f}em;"
    layout = window.type.layout
    *_, tile_rows, tile_columns = (1, 1, *(layout.tile if layout else ()))

    def parted(side: str, position: int, tile: int) -> str:
        """Space between the tiles."""
        return f"margin-{side}:7px;" if tile > 1 and position and position % tile == 0 else ""

    def column(index: Index) -> str:
        return cell + parted("left", sum(index[-1:]), tile_columns)

    planes: list[Markup] = []
    for plane, group in itertools.groupby(rows, lambda row_and_words: row_and_words[0][0][:-2]):
        lines: list[Markup] = []
        for row, words in group:
            if not lines and row[0]:
                lines.append(
                    div(
                        "",
                        span(label, ""),
                        (span(column(index) + MUTED, str(index[-1])) for index in row),
                    )
                )
            cells = (
                span(
                    f"{column(index)}{_paint(index, _is_selected(index, box))}border-radius:3px;{_special(word)}",
                    _brief(word, window.type.element_type),
                    tabindex="-1",
                    **_marks(window, index)
                    | ({"title": f"{list(index)} = {word}"} if window.buffer else {}),
                )
                for index, word in zip(row, words, strict=True)
            )
            more = (
                span(MUTED, " …") if row[-1] and row[-1][-1] + 1 < window.type.shape[-1] else None
            )
            above = parted("top", sum(row[0][-2:-1]), tile_rows)
            lines.append(div(above, span(label, "".join(map(str, row[0][-2:-1]))), cells, more))
        title = div(SMALL, f"[{', '.join(map(str, plane))}, :, :]") if plane else None
        planes.append(
            div(
                "display:inline-block;vertical-align:top;margin:0 14px 4px 0;"
                + ("white-space:nowrap;" if len(window.shape) > 1 else ""),
                title,
                lines,
            )
        )
    return div("overflow:auto;", planes, data_grid="")


def _special(word: str) -> str:
    return f"color:{WARNING};font-weight:bold;" if "nan" in word or "inf" in word else ""


def _byte_box(offset: int | None, *children: Child) -> Markup:
    label = div(
        f"{SMALL}font-size:10px;border-left:1px solid {LINE};padding-left:2px;",
        "" if offset is None else f"{offset:,}",
    )
    return div(
        "display:inline-block;vertical-align:top;margin:0 3px 3px 0;",
        div("white-space:nowrap;", *children),
        label,
    )


def _gap(size: int) -> Markup:
    return _byte_box(None, span(f"{SMALL}padding:0 4px;", f"… {size_text(size)} …"))


def _bytes(window: Window, box: _Box | None) -> Iterator[Markup]:
    """One box for each element or, where elements are packed, for each byte, high bits first."""
    element = window.type.element_type
    shown = {window.position(index): index for row in window.rows() for index in row}
    per_box = max(8 // element.bits, 1)
    layout = window.type.layout
    per_tile = math.prod(layout.tile) if layout else 1
    end = 0
    for group in sorted({position // per_box for position in (*shown, *window.padding())}):
        offset = group * element.bytes
        if offset > end:
            yield _gap(offset - end) if per_tile > 1 else join(_gap(offset - end), div(""))
        if per_tile > 1 and end and group * per_box % per_tile == 0:
            yield span("display:inline-block;width:10px;")
        end = offset + element.bytes
        positions = range(group * per_box, (group + 1) * per_box)
        fields = [
            _field(window, position, shown.get(position), box) for position in reversed(positions)
        ]
        yield _byte_box(offset, fields)
    if end < window.type.byte_length:
        yield _gap(window.type.byte_length - end)


def _field(window: Window, position: int, index: Index | None, box: _Box | None) -> Markup:
    """The bits of one stored element. `index` is None for padding, and outside the window."""
    element = window.type.element_type
    if window.buffer is None:
        text = "·" if index is None else ",".join(map(str, index))
    else:
        offset, shift = divmod(position * element.bits, 8)
        data = _peek(window.buffer, offset, element.bytes)
        if element.is_packed:
            text = f"{int(data[0]) >> shift & 2**element.bits - 1:0{element.bits}b}"
        else:
            text = data.tobytes().hex(" ")
    style = f"{_CELL}font-size:11px;padding:0 3px;margin-right:1px;"
    if index is None:
        return span(style + MUTED, text)
    return span(style + _paint(index, _is_selected(index, box)), text, **_marks(window, index))


def _within_allocation(type: ViewType, buffer: Buffer) -> Markup | None:
    total, start = buffer.allocation.size, buffer.byte_offset
    length = type.byte_length if type.is_located else buffer.byte_length
    if length == total:
        return None
    width = max(100 * length / total, 0.8)
    mark = f"margin-left:{min(100 * start / total, 100 - width):.2f}%;width:{width:.2f}%;"
    mark += f"height:14px;background-color:{tint(binding_colour(0), 0.7)};"
    bar = div(f"border:1px solid {LINE};border-radius:3px;max-width:560px;", div(mark))
    return join(
        _title("In its allocation", f"bytes {start:,} to {start + length:,} of {total:,}"), bar
    )


def _title(title: str, detail: str) -> Markup:
    return div(
        "margin:8px 0 3px;", span("font-weight:bold;margin-right:8px;", title), span(SMALL, detail)
    )


def _storage_text(type: ViewType) -> str:
    return f"{type.storage}, with {counted(type.storage.count - type.count, 'element')} of padding"


def _facts(type: ViewType, buffer: Buffer) -> Markup:
    element = type.element_type
    kind = element.kind.name.lower().replace("_", " ")
    parts = f"{element.code >> KIND_SHIFT:#04x} ({kind}) << {KIND_SHIFT} | {element.code & BITS_MASK} bits"
    code = f"{element.code:#010x} = {parts}"
    facts = {
        "type code": code + f"; {element.code_2021:#010x} in 2021"
        if element.code_2021 not in (None, element.code)
        else code
    }
    if type.is_dense and type.shape:
        unit, size = ("bits", 1) if element.is_packed else ("bytes", 8)
        facts["strides"] = f"{', '.join(str(stride // size) for stride in type.bit_strides)} {unit}"
    if type.layout:
        facts["stored as"] = _storage_text(type)
    facts["buffer"] = ", ".join(map(flag_names, (buffer.memory_type, buffer.usage, buffer.access)))
    return join(
        div(
            "font-size:11px;",
            span(f"{MUTED}display:inline-block;width:64px;", key),
            span(f"{MONO}font-size:11px;", value),
        )
        for key, value in facts.items()
    )


def view_html(window: Window, box: _Box | None = None, remark: Child = None) -> Markup:
    type, buffer = window.type, window.buffer
    assert buffer is not None
    if not type.is_located:
        data = _peek(buffer, 0, _OPAQUE_BYTES)
        boxes = (
            _byte_box(
                i, span(f"{_CELL}font-size:11px;padding:0 3px;", data[i : i + 8].tobytes().hex(" "))
            )
            for i in range(0, data.size, 8)
        )
        rest = _gap(buffer.byte_length - data.size) if buffer.byte_length > data.size else None
        body = (
            note("An opaque encoding does not say where the elements lie, so there is no grid."),
            div("", boxes, rest),
        )
        size = buffer.byte_length
    else:
        shown = sum(map(len, window.rows()))
        size = type.byte_length
        order = (
            "each byte from its high bit to its low; the first element is lowest"
            if type.element_type.is_packed
            else "hex, low byte first"
        )
        if type.storage.count > type.count:
            order += "; padding is grey"
        body = (
            _title("Elements", f"{shown:,} of {type.count:,}" if shown < type.count else ""),
            _grid(window, box) if shown else note("There are none."),
            remark,
            (_title("Bytes", order), div("", _bytes(window, box))) if shown else None,
        )
    return frame(
        "buffer view",
        str(type),
        [str(type.layout or type.encoding), size_text(size)],
        _facts(type, buffer),
        body,
        _within_allocation(type, buffer),
    )


def view_picture(type: ViewType, buffer: Buffer) -> Picture:
    return Picture(view_text(type, buffer), view_html(first_window(type, buffer)))


def _spread_text(type: ViewType, buffer: Buffer) -> str:
    """The range of all its elements, since a grid shows only the first."""
    values = unpack(buffer.data, type)
    if not (type.element_type.is_integer or type.element_type.is_float) or values.dtype == np.bool_:
        return ""
    finite = values[np.isfinite(values)]
    nans = int(np.count_nonzero(np.isnan(values)))
    parts = [f"from {finite.min()!s} to {finite.max()!s}"] if finite.size else []
    for count, what in ((nans, "NaN"), (values.size - finite.size - nans, "infinite")):
        if count:
            parts.append(f"{count:,} {what}")
    return ", ".join(parts)


def values_html(title: str, type: ViewType, buffer: Buffer) -> Markup:
    """Just the first elements and the range of all, for a small pane."""
    if not type.is_located or not type.count:
        return _title(title, view_text(type, buffer))
    window = first_window(type, buffer)
    shown = sum(map(len, window.rows()))
    part = f"{shown:,} of {type.count:,} shown" if shown < type.count else ""
    facts = filter(None, (str(type), _spread_text(type, buffer), part))
    return join(_title(title, " · ".join(facts)), _grid(window, None))


def layout_html(type: ViewType) -> Markup:
    """The same picture with no values: where a tiled or padded tensor's elements lie."""
    window = first_window(type, None)
    part = f"{sum(map(len, window.rows())):,} of {type.count:,}"
    return join(
        _title("Elements", f"{part}, each with its position in memory"),
        _grid(window, None),
        _title("Bytes", f"stored as {_storage_text(type)} (·)"),
        div("", _bytes(window, None)),
    )
