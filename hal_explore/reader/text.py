"""From a user's text or file to a verified module."""

import re
from collections.abc import Callable
from numbers import Integral
from pathlib import Path
from typing import TypeVar

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute, Operation
from xdsl.utils.exceptions import ParseError

from hal_explore.dialects.collector import collector_paused
from hal_explore.dialects.origin import Source, place_at, position_of
from hal_explore.errors import Error, InternalError, counted
from hal_explore.limits import read_whole
from hal_explore.reader.blame import is_our_bug
from hal_explore.reader.parser import Reader
from hal_explore.reader.verify import verify

_Parsed = TypeVar("_Parsed")
BYTECODE = b"ML\xefR"
_SPLIT = re.compile(r"^[ \t]*// ?-----[ \t]*\r?$", re.MULTILINE)
TERMINAL_COLOUR = re.compile(r"\x1b\[[0-9;]*[mK]")
_OPENING_FENCE = re.compile(r"\s*(`{3,}|~{3,})[^`\r\n]*")
_OP_OF_LINE = re.compile(r'\s*(?:%[^=]*=\s*)?"?([a-z_]\w*\.[\w.]+)')
_TO_TEXT = "iree-compile --compile-to=executable-sources"
_BINARY_FORMATS = (
    (rb"ML\xefR", "MLIR bytecode", "convert it with: iree-opt FILE -o FILE.mlir"),
    (
        rb"PK\x03\x04|.{4,8}IREE",
        "a compiled module (.vmfb)",
        f"it holds no IR; open the output of {_TO_TEXT}",
    ),
    (rb"\x03\x02\x23\x07", "a SPIR-V binary", f"open the output of {_TO_TEXT}"),
    (rb"\x1f\x8b", "compressed with gzip", "unpack it first"),
    (
        rb"\xff\xfe|\xfe\xff",
        "UTF-16",
        "save it as UTF-8, or have the tool write it with -o in place of >",
    ),
)


def decode(data: bytes, name: str, wanted: str = "MLIR text") -> str:
    """UTF-8 text. Other bytes become U+FFFD, which only a comment or a string may hold."""
    if b"\0" in data[:64] or data.startswith((BYTECODE, b"\x1f\x8b")):
        for magic, what, hint in _BINARY_FORMATS:
            if re.match(magic, data, re.DOTALL):
                raise Error(f"{name} is {what}, not {wanted}", hint=hint)
        raise Error(f"{name} is binary data, not {wanted}")
    return data.decode("utf-8-sig", errors="replace")


def without_fence(text: str) -> str:
    """What a Markdown code block holds, with its lines numbered as before. Other text is unchanged."""
    if not (opening := _OPENING_FENCE.match(text)):
        return text
    body = text[opening.end() :].rstrip()
    if body.endswith(fence := opening[1]):
        body = body.rstrip(fence[0])
    return "\n" * opening[0].count("\n") + body


def read_file(path: Path, part: int | None = None) -> ModuleOp:
    return read_text(read_file_text(path), str(path), part)


def read_file_text(path: Path, wanted: str = "MLIR text") -> str:
    return without_fence(decode(read_file_bytes(path), str(path), wanted))


def read_file_bytes(path: Path) -> bytes:
    try:
        return read_whole(path)
    except (OSError, ValueError) as error:
        is_text = "\n" in str(path)
        cause = getattr(error, "strerror", None) or error
        raise Error(
            "that is text, not a path" if is_text else f"cannot read {path}: {cause}",
            hint="use hx.parse for IR in a string" if is_text else None,
        ) from None


def read_text(text: str, name: str, part: int | None = None) -> ModuleOp:
    if "\0" in text[:64]:
        decode(text[:64].replace("\ufffd", "\xef").encode("latin-1", errors="replace"), name)
    text = without_fence(TERMINAL_COLOUR.sub("", text.removeprefix("\ufeff")))
    source = Source(name, text.replace("\r\n", "\n").replace("\r", "\n"))
    cuts = [0, *(match.end() for match in _SPLIT.finditer(source.text)), len(source.text)]
    parts = len(cuts) - 1
    if part is not None and (not isinstance(part, Integral) or part not in range(parts)):
        raise Error(
            f"{name} has {counted(parts, 'part')}, numbered from 0, so there is no part {part!r}"
        )
    try:
        return _read(source, *((0, cuts[-1]) if part is None else cuts[part : part + 2]))
    except InternalError:
        raise
    except Error as error:
        if "// -----// IR Dump " in source.text:
            hint = "this is a log of passes; open it with hx.read_log"
            raise Error(error.message, error.place, hint) from None
        if part is None and parts > 1:
            hint = f"the text has {parts} parts, split by '// -----'; pick one with part=0 to {parts - 1}"
            raise Error(error.message, error.place, hint) from None
        raise


def count_parts(text: str) -> int:
    return len(_SPLIT.findall(text)) + 1


def read_leniently(text: str, name: str) -> ModuleOp:
    """Read IR that a compiler printed. If an op fails to parse or verify, retry with it opaque."""
    opaque = frozenset[str]()
    while True:
        try:
            return _read(Source(name, text, opaque=opaque), 0, len(text))
        except Error as error:
            blamed = error.place and _OP_OF_LINE.match(error.place.text)
            if not blamed or blamed[1] in opaque:
                raise
            opaque |= {blamed[1]}


def read_type(text: str, within: Operation | None = None) -> Attribute:
    """`within` is the op whose text it is part of, and whose file's aliases it may use."""
    return read_fragment(text, Reader.parse_type, within)


def read_attribute(text: str, within: Operation | None = None) -> Attribute:
    return read_fragment(text, Reader.parse_attribute, within)


def read_fragment(
    text: str, parse: Callable[[Reader], _Parsed], within: Operation | None
) -> _Parsed:
    """What `parse` makes of a text, all of which it must take."""
    source = Source("<text>", text.strip())
    position = position_of(within)
    try:
        reader = Reader(source, 0, len(source.text))
        reader.attribute_aliases.update(position.source.alias_values if position else {})
        found = parse(reader)
        if reader.pos < len(source.text):
            reader.raise_error("expected nothing more")
    except ParseError as error:
        place = place_at(position) or source.place(error.span.start, error.span.len)
        raise Error(error.msg, place) from None
    except Error as error:
        raise Error(error.message, place_at(position) or error.place, error.hint) from None
    return found


@collector_paused()
def _read(source: Source, start: int, end: int) -> ModuleOp:
    reader = None
    try:
        reader = Reader(source, start, end)
        module = reader.read()
    except ParseError as error:
        message = error.msg[:1].lower() + error.msg[1:].rstrip("!.")
        raise Error(message, source.place(error.span.start, error.span.len)) from None
    except Error:
        raise
    except Exception as error:
        place = source.place(reader.pos if reader else start)
        if is_our_bug(error):
            raise InternalError.during("reading IR", error, place) from error
        cause = "this is nested too deeply" if isinstance(error, RecursionError) else str(error)
        raise Error(cause, place) from None
    verify(module)
    source.module = module
    return module
