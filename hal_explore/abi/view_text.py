"""`iree-run-module`'s text for a buffer view, such as `2x2xf32=[1 2][3 4]`."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hal_explore.abi.element_text import format_elements, parse_elements
from hal_explore.abi.element_type import ElementType, Kind
from hal_explore.abi.encoding import Encoding, ViewType
from hal_explore.abi.packing import Bytes, pack, unpack
from hal_explore.errors import Error, counted

_HEADER = re.compile(r"((?:[0-9]{1,20}\s*[x×]\s*)*+)(.*)", re.DOTALL)
_BRACKETS = re.compile(r"[\[\]]|[^\[\]]+")
_OPAQUE_SUFFIX = ":opaque"
_MAX_EMPTY_BRACKETS = 1 << 12


@dataclass(frozen=True)
class ViewText:
    """A view's text split into its type and its contents, which are not parsed yet."""

    type: ViewType | None
    """None if the text is just `@path`, and the file has the type."""
    contents: str

    @staticmethod
    def split(text: str) -> "ViewText":
        text = text.removeprefix("\ufeff").strip()
        if len(text) > 1 and text[0] == text[-1] and text[0] in "\"'":
            text = text[1:-1].strip()
        if text.startswith("@"):
            return ViewText(None, text)
        header, _, contents = text.partition("=")
        return ViewText(parse_view_type(header), contents.strip())

    @property
    def path(self) -> str | None:
        return self.contents[1:].strip() if self.contents.startswith("@") else None


def parse_view_type(header: str) -> ViewType:
    """Read `2x2xf32`. IREE has no text for an encoding; ours is the suffix `:opaque`."""
    header = re.sub(r"^(?:tensor|memref)<(.*)>$", r"\1", header.strip().removeprefix("&"))
    match = _HEADER.fullmatch(header.removesuffix(_OPAQUE_SUFFIX))
    assert match is not None
    if not match[2] or re.match(r"[-?\[\d]", match[2]):
        raise Error(
            f"expected a shape and an element type, not '{header[:60]}'",
            hint="put a number in place of each ?"
            if "?" in header
            else "write it like 2x3xf32=1 2 3 4 5 6",
        )
    encoding = Encoding.OPAQUE if header.endswith(_OPAQUE_SUFFIX) else Encoding.DENSE_ROW_MAJOR
    return ViewType(
        tuple(map(int, re.findall(r"[0-9]+", match[1]))), ElementType.parse(match[2]), encoding
    )


def _reads_as_hex(element: ElementType) -> bool:
    """Whether IREE reads and writes the type as bytes rather than as numbers."""
    return (
        element.is_packed
        or element.kind in (Kind.BOOLEAN, Kind.COMPLEX)
        or element.dtype.type is np.void
    )


def parse_contents(contents: str, type: ViewType) -> Bytes:
    """The view's bytes or, for a splat, a few bytes to repeat until it is full."""
    words = contents.replace("[", " ").replace("]", " ").replace(",", " ").split()
    if not type.is_dense:
        return _from_hex("".join(words))
    if not words:
        _check_brackets(contents, None)
        return np.zeros(1, np.uint8)
    element, size = type.element_type, type.element_type.bytes
    is_hex = _reads_as_hex(element) and all(
        re.fullmatch(f"[0-9a-fA-F]{{{2 * size}}}", w) for w in words
    )
    if is_hex and len(words) in (1, type.byte_length // size) and type.count:
        _check_brackets(contents, None if element.is_packed else type)
        return _from_hex("".join(words))
    if len(words) not in (1, type.count) or not type.count:
        hint = (
            f"or give its {counted(type.byte_length, 'byte')} in hex" if element.is_packed else None
        )
        raise Error(
            f"{type} has {counted(type.count, 'element')}, but the text has {len(words):,}",
            hint=hint,
        )
    _check_brackets(contents, type if len(words) > 1 else None)
    values = parse_elements(words, element)
    return pack(np.repeat(values, min(8, type.count)) if len(words) == 1 else values, element)


def _from_hex(digits: str) -> Bytes:
    try:
        return np.frombuffer(bytes.fromhex(digits), np.uint8)
    except ValueError:
        raise Error(f"expected bytes in hex, not '{digits[:40]}'") from None


def _check_brackets(contents: str, type: ViewType | None) -> None:
    """Brackets must pair up and, given a type, each pair must hold whole dimensions of it."""
    sizes: dict[int, int] = {}
    counts = [0]
    holds_words = set[int]()
    for piece in _BRACKETS.findall(contents):
        if piece == "[":
            counts.append(0)
        elif piece != "]":
            if words := len(piece.replace(",", " ").split()):
                counts[-1] += words
                holds_words.add(len(counts))
        elif len(counts) == 1:
            raise Error("a ']' closes nothing")
        else:
            count = counts.pop()
            counts[-1] += count
            if type and (
                sizes.setdefault(len(counts), count) != count
                or count not in _block_sizes(type.shape)
            ):
                raise Error(
                    f"the brackets do not match {type}: one pair holds {counted(count, 'element')}"
                )
    if len(counts) > 1:
        raise Error("a '[' is never closed")
    if type and len(holds_words) > 1:
        raise Error(
            f"the brackets do not match {type}: the elements are nested to different depths"
        )


def _block_sizes(shape: Sequence[int]) -> list[int]:
    return [math.prod(shape[axis:]) for axis in range(len(shape) or 1)]


def format_view(type: ViewType, data: Bytes, limit: int | None = None) -> str:
    """A view as text, with no bit lost. IREE reads it too, if it has a syntax for the type.

    Past `limit` elements, or bytes where it shows bytes, each row ends in `...`, as IREE's do.
    """
    element = type.element_type
    if type.layout:
        return format_view(ViewType(type.shape, element), pack(unpack(data, type), element), limit)
    if not type.is_dense:
        return f"{type}{_OPAQUE_SUFFIX}={_hex_bytes(data, limit)}"
    if element.is_packed:
        return f"{type}={_hex_bytes(data[: type.byte_length], limit).upper()}"
    count = type.count if limit is None else min(limit, type.count)
    if _reads_as_hex(element):
        words = data[: count * element.bytes].tobytes().hex(" ", -element.bytes).upper().split()
    else:
        words = format_elements(unpack(data, type).reshape(-1)[:count], element)
    if count == type.count:
        return f"{type}={nested(words, type.shape)}"
    *outer, width = type.shape or (1,)
    rows = [
        " ".join(words[start : start + width]) + ("..." if start + width > count else "")
        for start in range(0, type.count, width)
    ]
    return f"{type}={nested(rows, (*outer, 1))}"


def _hex_bytes(data: Bytes, limit: int | None) -> str:
    shown = data[:limit]
    return shown.tobytes().hex(" ") + ("..." if shown.size < data.size else "")


def nested(words: Sequence[str], shape: Sequence[int]) -> str:
    """Words in IREE's brackets, which leave out the outermost pair."""
    if not words:
        outer = shape[: list(shape).index(0)]
        if not outer or math.prod(outer) > _MAX_EMPTY_BRACKETS:
            return ""
        words, shape = [""] * math.prod(outer), (*outer, 1)
    separator = " "
    for extent in reversed(shape[1:]):
        words = [f"[{separator.join(words[i : i + extent])}]" for i in range(0, len(words), extent)]
        separator = ""
    return separator.join(words)
