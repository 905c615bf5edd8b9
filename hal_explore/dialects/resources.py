"""Constants whose bytes are in the `dialect_resources` at the end of their file."""

import math
import re
from collections.abc import Collection, Iterator
from weakref import WeakKeyDictionary

import numpy as np
from xdsl.ir import Attribute, Operation

from hal_explore.abi.encoding import ViewType, bytes_for
from hal_explore.abi.packing import Bytes, unpack
from hal_explore.dialects.dense import dense_attr
from hal_explore.dialects.opaque import cannot_run
from hal_explore.dialects.origin import Source, error_at, position_of
from hal_explore.dialects.shapes import shape_of, stored_bits, stored_type

RESOURCE = re.compile(r"dense_resource<([^>]*)>\s*:\s*(.*)", re.DOTALL)
_USE = re.compile(r"dense_resource<([^>]*)>")
_KEY = re.compile(r'(?<=[\s{,])("[^"]*"|[^\s{},:"]+)\s*:\s*"0x')
_ENTRIES: WeakKeyDictionary[Source, dict[str, tuple[str, int, int]]] = WeakKeyDictionary()
_ALIGNMENT_DIGITS = 8
"""The bytes come after a word that gives their alignment."""


def resource_bytes(op: Operation, name: str, type: Attribute) -> Bytes:
    """The data of a `dense_resource`, checked against the size of its type."""
    position = position_of(op)
    size = bytes_for(math.prod(shape_of(type)), stored_bits(type) or 0)
    found = _entries(position.source) if position else {}
    try:
        section, start, end = found[name]
        data = np.frombuffer(bytes.fromhex(section[start + _ALIGNMENT_DIGITS : end]), np.uint8)
    except (KeyError, ValueError):
        raise error_at(
            op,
            f"the data of the resource {name} is {'not hex bytes' if name in found else 'not in this file'}",
            "print the IR without eliding resources",
        ) from None
    if data.size != size:
        raise error_at(
            op, f"the resource {name} has {data.size:,} bytes, but {type} needs {size:,}"
        )
    return data


def resource_values(op: Operation, name: str, type: Attribute) -> Attribute:
    """A `dense_resource` as a dense attribute of a tensor's type."""
    if (element := stored_type(type)) is None:
        raise cannot_run(op, "with this kind of value")
    data = resource_bytes(op, name, type)
    return dense_attr(type, unpack(data, ViewType(shape_of(type), element)))


def names_used_in(text: str) -> set[str]:
    return set(_USE.findall(text))


def section_with(names: Collection[str], file: str) -> str:
    """A section for the end of another text, with those of these resources that a file has."""
    section = file.partition("\n{-#")[2]
    entries = (
        f'{name}: "0x{section[start:end]}"' for name, start, end in _scan(section) if name in names
    )
    return f"\n{{-# dialect_resources: {{ builtin: {{ {', '.join(entries)} }} }} #-}}\n"


def _entries(source: Source) -> dict[str, tuple[str, int, int]]:
    if source not in _ENTRIES:
        _ENTRIES[source] = found = dict[str, tuple[str, int, int]]()
        for section in source.metadata:
            for name, start, end in _scan(section):
                found.setdefault(name, (section, start, end))
    return _ENTRIES[source]


def _scan(section: str) -> Iterator[tuple[str, int, int]]:
    """Where each resource's digits are. They may be a gigabyte, so no pattern reads through them."""
    end = 0
    while (match := _KEY.search(section, end)) and (end := section.find('"', match.end())) > 0:
        yield match[1], match.end(), end
        end += 1
