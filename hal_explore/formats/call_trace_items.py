"""The arguments and results of a YAML call trace. Nodes keep their text, so YAML guesses no type."""

import base64
import binascii
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import yaml
from xdsl.ir import Attribute
from yaml import Node

from hal_explore.abi.element_type import ElementType
from hal_explore.abi.encoding import Encoding, ViewType
from hal_explore.abi.view_text import ViewText, format_view, parse_view_type
from hal_explore.errors import Error, Place
from hal_explore.paths import as_path
from hal_explore.runtime.buffer import Allocator, Buffer, View
from hal_explore.runtime.views import view_of_bytes, view_of_file, view_of_text

_BINARY = "tag:yaml.org,2002:binary"
_KINDS = ("hal.buffer_view", "hal.buffer", "value", "null")
_MOST_AS_TEXT = 64


class Reader:
    def __init__(self, path: Path, text: str) -> None:
        self._path, self._text = path, text

    def _place(self, mark: yaml.Mark) -> Place:
        lines = self._text.split("\n")
        line = min(mark.line, len(lines) - 1)
        return Place(str(self._path), line + 1, mark.column + 1, lines[line].rstrip())

    def documents(self) -> Iterator[Node]:
        try:
            nodes: list[Node] = [*yaml.compose_all(self._text, yaml.CSafeLoader)]  # pyright: ignore[reportUnknownMemberType]
        except yaml.MarkedYAMLError as error:
            place, hint = self._place(error.problem_mark or yaml.Mark("", 0, 0, 0, None, 0)), None
            if place.text.lstrip(" ").startswith("\t") or "\N{NO-BREAK SPACE}" in self._text:
                hint = "put plain spaces in place of its tabs or no-break spaces"
            raise Error(f"this is not YAML: {error.problem}", place, hint) from None
        except yaml.YAMLError as error:
            raise Error(f"{self._path} is not YAML: {error}") from None
        if not (events := [node for node in nodes if node.value]):
            raise Error(f"{self._path} has no events")
        return iter(events)

    @contextmanager
    def blaming(self, node: Node) -> Generator[None]:
        try:
            yield
        except Error as error:
            place = self._place(node.start_mark)
            if error.place is None:
                raise Error(error.message, place, error.hint) from None
            if error.place.file == place.file:
                raise
            raise Error(
                f"{error.message} (from line {place.line} of {place.file})", error.place, error.hint
            ) from None

    def optional(self, node: Node, key: str) -> Node | None:
        if not isinstance(node, yaml.MappingNode):
            raise Error(f"expected a mapping with '{key}:'", self._place(node.start_mark))
        found = [value for name, value in node.value if name.value == key]
        if len(found) > 1:
            raise Error(
                f"'{key}' is given twice",
                self._place(found[1].start_mark),
                "put '---' between events",
            )
        return found[0] if found else None

    def field(self, node: Node, key: str) -> Node:
        if (found := self.optional(node, key)) is None:
            raise Error(f"this has no '{key}:'", self._place(node.start_mark))
        return found

    def text(self, node: Node) -> str:
        if not isinstance(node, yaml.ScalarNode):
            raise Error("expected one value, not a list or mapping", self._place(node.start_mark))
        return node.value.strip()

    def entries(self, node: Node, key: str) -> Sequence[Node]:
        found = self.optional(node, key)
        if found is not None and found.value and not isinstance(found, yaml.SequenceNode):
            raise Error(f"'{key}' must be a list", self._place(found.start_mark))
        return found.value or () if found else ()

    def beside(self, name: str) -> Path:
        return self._path.parent / as_path(name)

    def has_contents(self, node: Node) -> bool:
        if isinstance(node, yaml.ScalarNode):
            return "=" in node.value or "@" in node.value
        return (
            self.optional(node, "contents") is not None
            or self.text(self.field(node, "type")) == "value"
        )

    def item(self, node: Node) -> View | Buffer | None:
        """A view, a buffer or None. A scalar is a view of rank 0."""
        with self.blaming(node):
            is_inline = isinstance(node, yaml.ScalarNode)
            kind = node.tag.removeprefix("!") if is_inline else self.text(self.field(node, "type"))
            if kind not in _KINDS or (is_inline and kind == "value"):
                shown = (
                    "a value with no tag"
                    if kind.startswith("tag:")
                    else f"an item of type '{kind}'"
                )
                raise Error(f"cannot read {shown}", hint="write it like !hal.buffer_view 2xf32=1 2")
            if kind == "null":
                return None
            if kind == "value":
                return self._scalar(node)
            view = self._inline(node.value) if is_inline else self._view(node)
            return view.buffer if kind == "hal.buffer" else view

    def _scalar(self, node: Node) -> View:
        typed = [(self.text(key), value) for key, value in node.value if key.value != "type"]
        if len(typed) != 1:
            raise Error(
                "a value has one type and number", hint="write it like {type: value, i32: 7}"
            )
        return view_of_text(f"{typed[0][0]}={self.text(typed[0][1])}")

    def _inline(self, text: str) -> View:
        parts = ViewText.split(text)
        if parts.path is None:
            return view_of_text(text)
        return view_of_file(self.beside(parts.path), parts.type)

    def _view(self, node: Node) -> View:
        if self.optional(node, "contents_generator"):
            raise Error("cannot read 'contents_generator'", hint="give 'contents'")
        shape, encoding, contents = (
            self.optional(node, key) for key in ("shape", "encoding_type", "contents")
        )
        name = self.text(self.field(node, "element_type"))
        element = (
            ElementType.from_code(_number(name)) if name[:1].isdigit() else ElementType.parse(name)
        )
        extents = (
            [*map(self.text, shape.value)]
            if isinstance(shape, yaml.SequenceNode)
            else [shape and self.text(shape)]
        )
        sized = parse_view_type("x".join((*filter(None, extents), "i8")))
        code = self.text(encoding) if encoding else "1"
        type = ViewType(
            sized.shape, element, Encoding.parse(_number(code) if code[:1].isdigit() else code)
        )
        if contents is None or contents.tag != _BINARY:
            dense = view_of_text(f"{ViewType(type.shape, element)}={self._words(contents)}")
            return View(dense.buffer, type)
        try:
            data = base64.b64decode("".join(self.text(contents).split()), validate=True)
        except (binascii.Error, ValueError):
            raise Error("the contents are not base64") from None
        if type.is_dense and len(data) != type.byte_length:
            raise Error(f"{type} is {type.byte_length:,} bytes, but the contents are {len(data):,}")
        return View(Allocator().clone(data), type)

    def _words(self, contents: Node | None) -> str:
        """Text in brackets is a list to YAML."""
        if isinstance(contents, yaml.SequenceNode):
            return self._text[contents.start_mark.index : contents.end_mark.index].replace(
                "- ", " "
            )
        return self.text(contents) if contents else ""


def _number(text: str) -> int:
    try:
        return int(text, 0)
    except ValueError:
        raise Error(f"expected a number, not '{text[:40]}'") from None


def item_of(value: object, type: Attribute) -> dict[str, object] | None:
    """None for what a call may leave out."""
    if isinstance(value, int | float | np.generic):
        return {"type": "value", str(type): f"{int(value) if isinstance(value, bool) else value!s}"}
    if isinstance(value, Buffer):
        return {
            **(item_of(view_of_bytes(value), type) or {}),
            "type": "hal.buffer",
        }
    if not isinstance(value, View):
        return None
    is_short = value.type.is_dense and value.type.count <= _MOST_AS_TEXT
    return {
        "type": "hal.buffer_view",
        "shape": list(value.type.shape),
        "element_type": value.type.element_type.code,
        "encoding_type": value.type.encoding.value,
        "contents": format_view(value.type, value.buffer.read()).partition("=")[2]
        if is_short
        else bytes(value),
    }
